"""What every way of making rollouts has in common."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt, field_validator

from streamav_utils.cases import Case
from streamav_utils.generation.foley import Foley
from streamav_utils.generation.job import Job, Settings
from streamav_utils.generation.streaming import Recording
from streamav_utils.media import MAX_DURATION_S
from streamav_utils.systems import System, load_system
from streamav_utils.timeline import PAPER_DURATION_S

_NOT_IN_THE_VIDEO = {"seeds", "duration_s", "foley", "warning"}


class Recipe(Settings):
    """A system's `recipe`. `duration_s` is the length of a case that states none.

    `foley` holds Foley's settings, or names the system file that does.
    """

    kind: str
    seeds: tuple[NonNegativeInt, ...] = Field((0,), min_length=1)
    duration_s: float = Field(PAPER_DURATION_S, gt=0, le=MAX_DURATION_S)
    foley: Foley | None = None
    warning: str | None = None

    @field_validator("foley", mode="before")
    @classmethod
    def _shared_settings(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        settings = (load_system(value).recipe or {}).get("foley")
        if not isinstance(settings, dict):
            raise ValueError("that file holds no `recipe.foley` settings")
        return settings

    def jobs(self, system: System, case: Case, out: Path) -> list[Job]:
        case = replace(case, duration_s=case.duration_s or self.duration_s)
        return [Job(system, case, seed, out) for seed in dict.fromkeys(self.seeds)]

    def to_fill_in(self) -> list[str]:
        """What the user must set before anything can run."""
        return []

    def cannot(self, job: Job) -> str | None:
        """Why this case is beyond the system."""
        return None

    def notes(self, job: Job) -> list[str]:
        return []

    def prepare(self, jobs: list[Job]) -> None:
        """Called once before a run, with every case."""

    def waits_for(self, job: Job) -> str | None:
        """What a person has yet to supply."""
        return None

    def identity(self, job: Job) -> object:
        """Whatever changes the video, besides its case and seed."""
        return self.model_dump(mode="json", exclude=_NOT_IN_THE_VIDEO, exclude_defaults=True)

    def describe(self, job: Job) -> str:
        raise NotImplementedError

    def make(self, job: Job, before: Recording) -> Recording:
        """Write `job.video`."""
        raise NotImplementedError
