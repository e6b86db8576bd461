"""Why a remote call failed, whether another try can help, and what to tell the user if it cannot."""

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import tenacity

from streamav_utils.judge.call_pool import pause
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import key_variable, without_key

T = TypeVar("T")

_LONGEST_WAIT_S = 600
_LONGEST_MESSAGE = 4000  # Only a proxy's error page is longer.


class CallFailed(Exception):
    """No reply came. `status` is HTTP's, or None for a timeout or a broken connection.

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
    def may_pass(self) -> bool:
        return not self.advice and (
            not self.status or self.status >= 500 or self.status in (408, 409, 425, 429)
        )

    def said(self, settings: JudgeSettings) -> str:
        """The whole message on one line, without the key."""
        return " ".join(without_key(settings, str(self)).split())[:_LONGEST_MESSAGE]


def with_retries(settings: JudgeSettings, call: Callable[[], T], sleep: Callable[[float], None] = pause) -> T:
    """Call again, with doubling waits, while it fails in a way that may pass. Raises the last failure."""
    return tenacity.Retrying(
        sleep=sleep,
        stop=tenacity.stop_after_attempt(settings.attempts),
        wait=tenacity.wait_exponential_jitter(settings.backoff_s, max=60, jitter=settings.backoff_s / 2),
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, CallFailed) and error.may_pass),
        reraise=True,
    )(call)


def refusal(
    settings: JudgeSettings, status: int, message: str, body: Any, headers: Mapping[str, str]
) -> CallFailed:
    """An HTTP error from either service. `body` is its JSON."""
    text = f"{message} {json.dumps(body)}"
    delay = re.search(r'"retryDelay": "(\d+\.?\d*)s"', text)
    wait_s = max(float(delay[1]) if delay else 0, _retry_after_s(headers))
    return CallFailed(
        f"HTTP {status}: {message}", status, wait_s, advice=_advice(settings, status, text, wait_s)
    )


def sign_in_advice(settings: JudgeSettings) -> str:
    if variable := key_variable(settings):
        return f"Set {variable} to a valid key that may use {settings.model}"
    if settings.vertex:
        return (
            "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS, "
            f"as an account that may use Vertex AI in the project {settings.vertex.project}"
        )
    return "Put the server's key in a variable, and name that variable as judge.api_key_env"


def _advice(settings: JudgeSettings, status: int, text: str, wait_s: float) -> str:
    """Gemini gives one status to many causes, and a wait of seconds with some that never pass."""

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
    """The wait that a Retry-After header asks for, given in seconds or as a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
