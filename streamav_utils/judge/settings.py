"""The `judge` section of a profile. docs/judge.md explains each setting."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from streamav_utils.files import digest
from streamav_utils.judge.earlier import first_rubric
from streamav_utils.judge.rubric_files import Rubric, load_rubrics

Route = Literal["standard", "flex", "batch"]


class _Vertex(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    project: str = Field(min_length=1)
    location: str = "global"


class JudgeSettings(BaseModel):
    """Which model judges, how it is reached, and its prices and limits."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    backend: Literal["gemini", "openai"]
    model: str = Field(min_length=1)
    revision: str | None = None
    rubrics: Path | None = None
    repeats: PositiveInt = 1
    temperature: NonNegativeFloat | None = None
    reask_earlier: bool = False

    # None takes the back end's own ability: see `can`.
    sees: bool | None = None
    hears: bool | None = None
    writes: bool | None = None

    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: PositiveInt = 4
    requests_per_minute: PositiveFloat | None = None
    requests_per_day: PositiveInt | None = None
    timeout_s: PositiveFloat = 180
    attempts: PositiveInt = 5
    invalid_attempts: PositiveInt = 3
    backoff_s: NonNegativeFloat = 2
    max_cost_usd: NonNegativeFloat | None = None
    budget: str = "default"
    usd_per_million_input_tokens: NonNegativeFloat = 0
    usd_per_million_output_tokens: NonNegativeFloat = 0
    tokens_per_frame: NonNegativeFloat = 70
    tokens_per_audio_second: NonNegativeFloat = 32
    output_tokens_per_call: NonNegativeFloat = 1000

    # Gemini.
    route: Route = "standard"
    vertex: _Vertex | None = None
    batch_enqueued_tokens: PositiveInt | None = None
    batch_storage_gb: PositiveFloat = 18
    api_version: str = "v1beta"
    inline_limit_mib: NonNegativeFloat = 14

    # OpenAI-compatible servers.
    video_as: Literal["video_url", "frames"] = "video_url"
    extra_body: dict[str, Any] = {}
    max_frames: int = Field(64, ge=2)

    @field_validator("backend", mode="before")
    @classmethod
    def _not_removed(cls, backend: object) -> object:
        if backend == "transformers":
            raise ValueError("this judge was removed; delete `judge:` and the lines indented under it")
        return backend

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.backend == "openai" and not self.base_url:
            raise ValueError("the openai back end needs base_url, such as http://localhost:8000/v1")
        if self.base_url:
            url = urlsplit(self.base_url)
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError("base_url must start with http:// or https://")
            if url.username or url.password or url.query:
                raise ValueError(
                    "base_url is saved with the results, so put its key in api_key_env's variable"
                )
        if self.api_key_env and not (self.api_key_env.isidentifier() and self.api_key_env.isupper()):
            raise ValueError("api_key_env is the name of a variable, such as JUDGE_KEY, and not the key")
        if self.backend != "gemini" and (self.vertex or self.route != "standard"):
            raise ValueError("route and vertex are for the gemini back end")
        if self.vertex and self.route == "batch":
            raise ValueError("batch jobs are not supported with vertex; route: flex costs as little")
        if self.vertex and self.route == "flex" and self.vertex.location != "global":
            raise ValueError("Vertex AI has Flex only in the location global")
        priced = self.usd_per_million_input_tokens or self.usd_per_million_output_tokens
        if self.max_cost_usd is not None and not priced:
            raise ValueError("max_cost_usd needs usd_per_million_input_tokens and _output_tokens")
        _ = self.loaded_rubrics  # A bad folder is refused with the profile.
        return self

    @cached_property
    def loaded_rubrics(self) -> dict[str, Rubric]:
        """The rubrics by name. They are read once, so the text that is sent is the text that is hashed."""
        return load_rubrics(self.rubrics)

    @cached_property
    def first_rubrics(self) -> dict[str, Rubric]:
        """The rubrics as the first release worded them. An edited one is as it was loaded."""
        return {name: first_rubric(name, rubric) for name, rubric in self.loaded_rubrics.items()}

    def can(self, ability: Literal["sees", "hears", "writes"]) -> bool:
        """Return whether the judge has an ability, as the profile states or else as its back end has."""
        # A server may drop sound without an error, so it is taken to be deaf.
        own = {"sees": True, "hears": self.backend == "gemini", "writes": True}
        stated = getattr(self, ability)
        return own[ability] if stated is None else stated

    @property
    def can_batch(self) -> bool:
        """Whether the service offers batch jobs."""
        return self.backend == "gemini" and not self.vertex

    @property
    def direct_route(self) -> Route:
        """The route of a call that is not left to a batch job."""
        return "flex" if self.route == "flex" else "standard"

    @property
    def daily_calls(self) -> float | None:
        """The most direct calls in a day. Vertex AI has no daily quota."""
        quota = None if self.vertex else self.requests_per_day
        paced = 24 * 60 * (self.requests_per_minute or 0)
        return min(filter(None, [quota, paced]), default=None)

    @property
    def frame_limit(self) -> int | None:
        """The most frames of a clip that a server is sent, if it takes them as pictures."""
        return self.max_frames if self.backend == "openai" and self.video_as == "frames" else None

    def cost_usd(self, input_tokens: float, output_tokens: float, route: Route = "standard") -> float:
        """Return the dollars for these tokens at the profile's prices. Flex and Batch cost half."""
        usd = (
            input_tokens * self.usd_per_million_input_tokens
            + output_tokens * self.usd_per_million_output_tokens
        ) / 1e6
        return usd if route == "standard" else usd / 2

    def model_identity(self) -> dict[str, Any]:
        """Return the settings that say which model answers, and in what form it is shown the clips."""
        identity: dict[str, Any] = {"backend": self.backend, "model": self.model, "revision": self.revision}
        if self.backend == "openai":
            # A server may answer to any model name, so its address names the weights unless `revision` does.
            identity["revision"] = self.revision or str(self.base_url).rstrip("/")
            identity["max_frames"] = self.frame_limit
            identity["extra_body"] = self.extra_body
        return identity

    def identity(self) -> dict[str, Any]:
        """Return the settings that can change a verdict.

        Unedited rubrics are hashed as the first release worded them, so that new systems can join its results
        folders. The scores that rest on its verdicts are flagged instead.
        """
        return self.model_identity() | {
            "rubrics": digest(self.first_rubrics)[:16],
            "repeats": self.repeats,
            "temperature": self.temperature,
            "abilities": [self.can("sees"), self.can("hears"), self.can("writes")],
        }
