"""What both back ends share: the request, the reply, the API key, and failures with their advice."""

import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import tenacity

from streamav_utils.judge.call_pool import pause
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings, Route

T = TypeVar("T")

_LONGEST_WAIT_S = 600
_LONGEST_MESSAGE = 4000  # Only a proxy's error page is longer.


@dataclass(frozen=True)
class Attachment:
    """One file to send. `position` is its medium's place in the question, from 1."""

    position: int
    mime_type: str
    data: bytes = field(repr=False)
    fps: float | None = None


@dataclass(frozen=True)
class Request:
    """A question with its files, ready to send.

    `repeat` counts from 0. `problems` says why each previous reply to it was invalid.
    """

    question: Question
    attachments: list[Attachment]
    repeat: int = 0
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reply:
    """What the service answered.

    `fault` says why the text is no answer, such as that it was blocked. Output tokens include thinking.
    """

    text: str
    raw: Any
    model_version: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    fault: str | None = None

    def cost_usd(self, settings: JudgeSettings, route: Route, estimate: float) -> float:
        """Return its cost by the reported usage, or `estimate` if none was reported."""
        if self.input_tokens is None:
            return estimate
        return settings.cost_usd(self.input_tokens, self.output_tokens or 0, route)


def user_turn(question: Question) -> str:
    """Return the text of the user's message, which follows the system instruction."""
    if question.media:
        return "Judge the attached media as instructed, and reply with the JSON alone."
    return "Do as instructed, and reply with the JSON alone."


def key_variable(settings: JudgeSettings) -> str | None:
    """Return the name of the environment variable that holds the API key, or None if none is sent."""
    # A server or Vertex AI gets a key only if the profile names one: the usual keys are for other hosts.
    usual = "GEMINI_API_KEY" if settings.backend == "gemini" and not settings.vertex else None
    return settings.api_key_env or usual


def api_key(settings: JudgeSettings) -> str:
    return os.environ.get(key_variable(settings) or "", "").strip()


def key_problem(settings: JudgeSettings) -> str | None:
    """Return why the API key cannot be used, or None."""
    variable, key = key_variable(settings), api_key(settings)
    if variable and not key:
        return f"the judge needs a key: set {variable}"
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds characters that no key has; copy the key again"
    return None


def without_key(settings: JudgeSettings, value: Any) -> Any:
    """Return JSON with the API key masked, since servers echo it."""
    key = api_key(settings)
    if len(key) < 8:  # A placeholder such as `none` is no secret.
        return value
    return json.loads(json.dumps(value).replace(json.dumps(key)[1:-1], "[key]"))


class CallFailed(Exception):
    """A call that got no answer. `status` is the HTTP status, or None for a timeout or a broken connection.

    `advice` is set when no call can succeed until the user acts or waits, and says what to do.
    """

    def __init__(
        self,
        message: str,
        status: int | None = None,
        wait_s: float = 0,
        *,
        sent: bool = True,
        advice: str = "",
    ) -> None:
        super().__init__(message)
        self.status, self.wait_s, self.sent, self.advice = status, wait_s, sent, advice

    @property
    def is_temporary(self) -> bool:
        return not self.advice and (
            not self.status or self.status >= 500 or self.status in (408, 409, 425, 429)
        )

    def message(self, settings: JudgeSettings) -> str:
        """Return the whole message on one line, without the API key."""
        return " ".join(without_key(settings, str(self)).split())[:_LONGEST_MESSAGE]


def with_retries(settings: JudgeSettings, call: Callable[[], T], sleep: Callable[[float], None] = pause) -> T:
    """Return a call's result, retrying temporary failures with doubling waits. Raises the last failure."""
    return tenacity.Retrying(
        sleep=sleep,
        stop=tenacity.stop_after_attempt(settings.attempts),
        wait=tenacity.wait_exponential_jitter(settings.backoff_s, max=60, jitter=settings.backoff_s / 2),
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, CallFailed) and error.is_temporary),
        reraise=True,
    )(call)


def http_failure(
    settings: JudgeSettings, status: int, message: str, body: Any, headers: Mapping[str, str]
) -> CallFailed:
    """Return the failure for an HTTP error from either service. `body` is its JSON."""
    text = f"{message} {json.dumps(body)}"
    delay = re.search(r'"retryDelay": "(\d+\.?\d*)s"', text)
    wait_s = max(float(delay[1]) if delay else 0, _retry_after_s(headers))
    return CallFailed(
        f"HTTP {status}: {message}", status, wait_s, advice=_advice(settings, status, text, wait_s)
    )


def sign_in_advice(settings: JudgeSettings) -> str:
    """Return what to do when the service refuses the credentials."""
    if variable := key_variable(settings):
        return f"Set {variable} to a valid key that may use {settings.model}"
    if settings.vertex:
        return (
            "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, "
            f"as an account that may use Vertex AI in the project {settings.vertex.project}"
        )
    return "Put the server's key in a variable, and name that variable as judge.api_key_env"


def _advice(settings: JudgeSettings, status: int, text: str, wait_s: float) -> str:
    """Return what the user must do about an HTTP error, or "" if other calls may still succeed."""

    # Gemini gives one status to many causes, and asks for a short wait with some that never pass.
    def says(pattern: str) -> bool:
        return status < 500 and bool(re.search(pattern, text, re.IGNORECASE))

    wait = f"in {wait_s / 3600:.1f} h" if wait_s >= 3 * 3600 else f"in {wait_s / 60:.0f} min"
    if says(r"\blimit: 0\b"):
        return (
            f"This key has no quota for {settings.model}, so waiting will not help. "
            "Enable billing for its project, or use a key that has it"
        )
    if says("spending cap"):
        return "Raise the spending cap at https://ai.studio/spend, or wait for the next month"
    if says("credits are depleted|insufficient_quota|BILLING_DISABLED") or status == 402:
        return "The account cannot pay for more calls: add credit, or check its billing"
    if status == 429 and says("per[_ ]?day"):
        when = wait if wait_s > _LONGEST_WAIT_S else "when it is renewed"
        other = ", or set judge.route to batch, which has its own" if settings.can_batch else ""
        return f"The daily quota is used up: run the same command {when}{other}"
    if says("location is not supported|not available in your (country|region)"):
        return "The service does not answer in this region: run from one where it does, or set judge.vertex"
    if status == 400 and settings.route == "flex" and says("flex|service_?tier"):
        return f"Flex is not offered for {settings.model} here: set judge.route to standard or batch"
    if says("trust-request-mm-kwargs"):  # vLLM, of the frame rate that goes with each clip.
        return "Start the server with --trust-request-mm-kwargs, or set judge.video_as to frames"
    if says("permission to access the File"):  # One upload has gone; the key is good.
        return ""
    if status in (401, 403) or (status == 400 and says("API[_ ]key")):
        return sign_in_advice(settings)
    if status == 404:
        return f"Check judge.model and judge.{'vertex' if settings.vertex else 'base_url'}"
    if says("FAILED_PRECONDITION"):
        return "The account is not set up for this request: mend what the message names"
    return f"The quota is used up: run the same command {wait}" if wait_s > _LONGEST_WAIT_S else ""


def _retry_after_s(headers: Mapping[str, str]) -> float:
    """Return the wait that a Retry-After header asks for, given in seconds or as a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
