"""A judge behind an API: retries, validation, the rate limit, the spending cap and stopping."""

import json
import logging
import random
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

from streamav_utils._cache import Value
from streamav_utils._planning import Job, Tools
from streamav_utils.errors import Stopped, Unavailable, Unscored
from streamav_utils.judge._attachments import attach, describe, input_tokens, media_taps
from streamav_utils.judge._ledger import Ledger
from streamav_utils.judge._transport import (
    Attachment,
    CallFailed,
    Reply,
    Transport,
    api_key,
    key_variable,
    user_turn,
)
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.media import Tap

_LONGEST_WAIT_S = 600
_OUTAGE_CALLS = 20
_log = logging.getLogger(__name__)


def key_problem(settings: JudgeSettings) -> str | None:
    variable, key = key_variable(settings), api_key(settings)
    if variable and not key:
        return f"the judge needs a key: set {variable}, or use --profile laptop"
    if not (key.isascii() and key.isprintable()):
        return f"{variable} holds characters that no key has; copy the key again"
    return None


class RemoteJudge:
    def __init__(self, tools: Tools) -> None:
        assert tools.profile.judge is not None
        self._settings = tools.profile.judge
        self.name = self._settings.model
        self._tools = tools
        self._ledger = Ledger(tools.cache.folder, self._settings)
        self._stopped = threading.Event()
        self._why_stopped = ""
        self._first_call = threading.Lock()
        self._tried = self._reached = False
        self._failures_in_a_row = 0
        self._jitter = random.Random()

    def ready(self) -> None:
        if self._stopped.is_set():
            raise Stopped(self._why_stopped)
        if problem := key_problem(self._settings):
            raise Unavailable(problem)

    def taps(self, job: Job, question: Question) -> tuple[Tap, ...]:
        return tuple(media_taps(question, job.media, self._settings))

    def identity(self, job: Job | None, question: Question) -> dict[str, Any]:
        return self._settings.model_identity() | {
            "system": question.instruction,
            "user": user_turn(question),
            "media": [describe(item) for item in question.media],
            "schema": question.schema,
            "temperature": question.temperature,
        }

    def answer(self, job: Job | None, question: Question, tapped: Sequence[Any]) -> Value:
        self.ready()
        attachments = list(attach(question, tapped, self._settings))
        request, rejected, cost_usd = self.identity(job, question), [], 0.0
        for _ in range(self._settings.invalid_attempts):
            reply, cost = self._reply(question, attachments)
            cost_usd += cost
            exchange = self._without_key(
                {
                    "reply": reply.raw,
                    "model_version": reply.model_version,
                    "usage": {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens},
                }
            )
            try:
                if reply.fault or not reply.text.strip():
                    raise ValueError(reply.fault or "the reply is empty")
                verdict = self._without_key(question.parse(reply.text))
            except ValueError as error:
                rejected.append({"problem": self._without_key(str(error))} | exchange)
                about = {"question": question.name, "media_hash": job and job.media.content_hash}
                self._ledger.keep_rejected(about | {"request": request} | rejected[-1])
            else:
                return {"verdict": verdict, "request": request, **exchange, "cost_usd": cost_usd} | (
                    {"rejected": rejected} if rejected else {}
                )
        raise Unscored(f"the judge gave no valid verdict in {len(rejected)} tries: {rejected[-1]['problem']}")

    def _reply(self, question: Question, attachments: list[Attachment]) -> tuple[Reply, float]:
        """A reply and its cost, after any failures that may pass."""
        settings = self._settings
        for attempt in range(settings.attempts):
            try:
                # The first request goes alone, so that a bad key costs one request and not one a thread.
                with self._first_call:
                    if not self._tried:
                        try:
                            return self._attempt(question, attachments)
                        finally:
                            self._tried = True
                return self._attempt(question, attachments)
            except CallFailed as failure:
                said = self._said(failure)
            _log.info("judge: %s (attempt %d of %d)", said, attempt + 1, settings.attempts)
            if attempt + 1 < settings.attempts:
                self._stopped.wait(min(settings.backoff_s * 2**attempt, 60) * self._jitter.uniform(1, 1.25))
        if not self._reached:
            self._stop(f"the judge cannot be reached: {said}; check the network or judge.base_url")
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _OUTAGE_CALLS:
            self._stop(f"the judge failed {_OUTAGE_CALLS} calls in a row ({said}); run again later")
        raise Unscored(f"the judge failed {settings.attempts} times: {said}")

    def _attempt(self, question: Question, attachments: list[Attachment]) -> tuple[Reply, float]:
        """Raises `CallFailed` only for what is worth another try."""
        settings = self._settings
        self.ready()
        while wait_s := self._ledger.take_turn():
            self._stopped.wait(wait_s)
            self.ready()
        transport = self._tools.once("judge transport", self._connect)
        estimate = settings.cost_usd(input_tokens(question, settings), settings.output_tokens_per_call)
        try:
            self._ledger.reserve(estimate)
        except Stopped as why:
            self._stop(str(why))
        try:
            reply = transport.send(question, attachments)
        except CallFailed as failure:
            self._reached |= failure.sent
            # A request that timed out may have been billed, so its estimate stays charged.
            if failure.status or not failure.sent:
                self._ledger.adjust(-estimate)
            self._give_up_if_hopeless(failure)
            if failure.retry_after_s > 0:
                self._ledger.hold(failure.retry_after_s)
            raise
        self._reached, self._failures_in_a_row = True, 0
        cost = estimate
        if reply.input_tokens is not None:
            cost = settings.cost_usd(reply.input_tokens, reply.output_tokens or 0)
        self._ledger.adjust(cost - estimate)
        return reply, cost

    def _give_up_if_hopeless(self, failure: CallFailed) -> None:
        said, status = self._said(failure), failure.status
        if status in (401, 403):
            where = key_variable(self._settings) or "the variable that judge.api_key_env names"
            self._stop(f"the judge refused the key ({said}); set a valid key in {where}")
        if status == 404:
            self._stop(f"the judge was not found ({said}); check judge.model and judge.base_url")
        if status == 402:
            self._stop(f"the judge's quota is used up ({said}); run again once it is renewed")
        if failure.retry_after_s > _LONGEST_WAIT_S:
            minutes = failure.retry_after_s / 60
            self._stop(f"the judge's quota is used up ({said}); run again in {minutes:.0f} min")
        if status and status < 500 and status not in (408, 409, 425, 429):
            raise Unscored(f"the judge refused the request ({said})") from None

    def _stop(self, why: str) -> NoReturn:
        """Refuse this call and every later one."""
        self._why_stopped = why
        self._stopped.set()
        raise Stopped(why) from None

    def _connect(self) -> Transport:
        if self._settings.backend == "gemini":
            from streamav_utils.judge._gemini import Gemini

            return Gemini(self._settings)
        from streamav_utils.judge._openai import Server

        return Server(self._settings)

    def _said(self, failure: CallFailed) -> str:
        return " ".join(self._without_key(str(failure)).split())[:300]

    def _without_key(self, value: Any) -> Any:
        """Servers echo keys in their messages. A placeholder such as `none` is too short to be a secret."""
        key = api_key(self._settings)
        if len(key) < 8:
            return value
        return json.loads(json.dumps(value).replace(json.dumps(key)[1:-1], "[key]"))
