"""What the two remote back ends have in common: the attachments that go out and the reply that returns."""

import io
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Protocol

import PIL.Image

from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings


@dataclass(frozen=True)
class Attachment:
    """One file to send. `position` is its medium's place in the question, from 1."""

    position: int
    mime_type: str
    data: bytes = field(repr=False)
    fps: float | None = None


@dataclass(frozen=True)
class Reply:
    """`fault` says why the text is no answer: blocked, cut short. Output tokens include thinking."""

    text: str
    raw: Any
    model_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    fault: str | None = None


class CallFailed(Exception):
    """No reply came. `status` is HTTP's, or None for a timeout or a broken connection.

    However a service words them, a bad key is 401 and a used-up quota 402.
    """

    def __init__(
        self, message: str, status: int | None = None, retry_after_s: float = 0, *, sent: bool = True
    ) -> None:
        super().__init__(message)
        self.status, self.retry_after_s, self.sent = status, retry_after_s, sent


class Transport(Protocol):
    def send(self, question: Question, attachments: list[Attachment]) -> Reply:
        """One attempt, with no retry. Raises `CallFailed`."""


def user_turn(question: Question) -> str:
    if question.media:
        return "Judge the attached media as instructed, and reply with the JSON alone."
    return "Do as instructed, and reply with the JSON alone."


def key_variable(settings: JudgeSettings) -> str | None:
    """A server gets a key only if the profile names one: OPENAI_API_KEY is meant for another host."""
    return settings.api_key_env or ("GEMINI_API_KEY" if settings.backend == "gemini" else None)


def api_key(settings: JudgeSettings) -> str:
    return os.environ.get(key_variable(settings) or "", "").strip()


def retry_after_s(headers: Mapping[str, str]) -> float:
    """The wait that a Retry-After header asks for, given in seconds or as a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0


def jpeg(image: PIL.Image.Image) -> bytes:
    """The pixels alone, with none of the file's tags."""
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=92, comment=b"")
    return file.getvalue()
