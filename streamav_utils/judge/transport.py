"""What the two remote back ends have in common: the request that goes out, the reply, and the key."""

import json
import os
from dataclasses import dataclass, field
from typing import Any

from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings, Route


@dataclass(frozen=True)
class Attachment:
    """One file to send. `position` is its medium's place in the question, from 1."""

    position: int
    mime_type: str
    data: bytes = field(repr=False)
    fps: float | None = None


@dataclass(frozen=True)
class Request:
    """`repeat` counts from 0. `problems` says why each earlier reply to this request was invalid."""

    question: Question
    attachments: list[Attachment]
    repeat: int = 0
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reply:
    """`fault` says why the text is no answer: blocked, cut short. Output tokens include thinking."""

    text: str
    raw: Any
    model_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    fault: str | None = None

    def cost_usd(self, settings: JudgeSettings, route: Route, estimate: float) -> float:
        """By the reported usage, or the estimate if there is none."""
        if self.input_tokens is None:
            return estimate
        return settings.cost_usd(self.input_tokens, self.output_tokens or 0, route)


def user_turn(question: Question) -> str:
    if question.media:
        return "Judge the attached media as instructed, and reply with the JSON alone."
    return "Do as instructed, and reply with the JSON alone."


def key_variable(settings: JudgeSettings) -> str | None:
    """A server or Vertex AI gets a key only if the profile names one: the usual keys are for other hosts."""
    usual = "GEMINI_API_KEY" if settings.backend == "gemini" and not settings.vertex else None
    return settings.api_key_env or usual


def api_key(settings: JudgeSettings) -> str:
    return os.environ.get(key_variable(settings) or "", "").strip()


def key_problem(settings: JudgeSettings) -> str | None:
    variable, key = key_variable(settings), api_key(settings)
    if variable and not key:
        return f"the judge needs a key: set {variable}"
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds characters that no key has; copy the key again"
    return None


def without_key(settings: JudgeSettings, value: Any) -> Any:
    """JSON with the key masked, since servers echo it. A placeholder such as `none` is no secret."""
    key = api_key(settings)
    if len(key) < 8:
        return value
    return json.loads(json.dumps(value).replace(json.dumps(key)[1:-1], "[key]"))
