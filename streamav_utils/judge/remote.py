"""Calling the judge: retries, checking replies, the rate limit, the spending cap and stopping."""

import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from filelock import FileLock

from streamav_utils.cache import Value
from streamav_utils.errors import Stopped, Unavailable, Unscored
from streamav_utils.features import Tools
from streamav_utils.judge.attachments import VLLM_FRAMES, attach, input_tokens, server_video_frames
from streamav_utils.judge.batch import PENDING, Batches
from streamav_utils.judge.batch_records import ReplyOutcome
from streamav_utils.judge.call_pool import pause
from streamav_utils.judge.limits import Limits
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings, Route
from streamav_utils.judge.transport import CallFailed, Reply, Request, key_problem, with_retries, without_key

if TYPE_CHECKING:
    from streamav_utils.judge.gemini import Gemini
    from streamav_utils.judge.openai import OpenAIServer

T = TypeVar("T")

VERDICT_FORMAT = 1
_OUTAGE_CALLS = 20
_SAME_REFUSALS = 8
_ALL_FRAMES = (
    """start it with --media-io-kwargs '{"video":{"num_frames":-1}}', or set judge.video_as to frames"""
)


@dataclass(frozen=True)
class JudgeCall:
    """One repeat of a question, whose verdict is cached under `key`. It is its feature's `compute`.

    `request` is the JSON record of what is asked. `media_hash` is the rollout's, or None for a text question.
    `earlier_key` gives the key that the first release used, where that differs.
    """

    judge: "RemoteJudge"
    question: Question
    request: dict[str, Any]
    repeat: int
    key: str
    media_hash: str | None = None
    earlier_key: Callable[[], str] | None = None

    def __call__(self, *tapped: Any) -> Value:
        return self.judge.answer(self, tapped)


class RemoteJudge:
    """A profile's judge. Making one opens no connection, and once it has stopped it refuses all calls."""

    def __init__(self, tools: Tools, settings: JudgeSettings) -> None:
        self._tools, self.settings = tools, settings
        self._limits = Limits(tools.cache.folder, settings)
        self._batches = Batches(tools, settings, self._gemini)
        self._why_stopped = ""
        self._first_call = threading.Lock()
        self._tried = self._reached = self._answered = False
        self._failures_in_a_row = 0
        self._refusals: list[str] = []
        self._frames_seen: dict[int, bool | None] = {}
        tools.at_finish.append(self._batches.finish)

    def receive(self, call: JudgeCall) -> None:
        """Cache the verdict that a batch job has brought for a call, if there is a valid one."""
        settings, batches = self.settings, self._batches
        if settings.backend != "gemini":
            return
        if not key_problem(settings):
            batches.collect()
        if not (replies := batches.arrived(call.key)):
            return
        if value := self._verdict_record(call, replies, "batch"):
            self._tools.cache.put(call.key, value)
        if (last := replies[-1]).output_tokens != 0:  # Otherwise the model never saw the question.
            tokens = last.input_tokens or 0, last.output_tokens or settings.output_tokens_per_call
            batches.records.add_outcome(call.question.kind, call.key, ReplyOutcome(bool(value), *tokens))
        batches.records.keep_replies(call.key, [] if value else replies, read=len(replies))

    def ready(self, call: JudgeCall) -> None:
        """Raise `Unscored` if the call cannot be made: no key, no room, or the run has stopped."""
        self._check_running()
        self._admit(call)
        if (frames := server_video_frames(call.question, self.settings)) > VLLM_FRAMES:
            if frames not in self._frames_seen:
                self._frames_seen[frames] = self._reads_all_frames(frames)
            if self._frames_seen[frames] is False:
                raise Unavailable(f"the server drops frames from a clip of {frames}; {_ALL_FRAMES}")

    def _admit(self, call: JudgeCall) -> None:
        """Raise `Unscored` if a question is already in a batch job, or is to be batched and cannot be."""
        invalid = self._batches.records.history(call.key)[0]
        if self.settings.route == "batch" and len(invalid) >= self.settings.invalid_attempts:
            problem = self._parse_reply(call.question, invalid[-1])["problem"]
            why = (
                f"the judge gave no valid verdict in {len(invalid)} batch jobs: {problem}. "
                "To try again, raise judge.invalid_attempts, or set judge.route to flex"
            )
            if "blocked" not in problem:  # That is down to one video, and says nothing of the others.
                self._batches.end_trial(call.question.kind, why)
            raise Unscored(why)
        # A question on its second try keeps its place in a trial, so that a trial that fails comes to an end.
        self._batches.admit(call.key, call.question, take_place=bool(invalid))

    def answer(self, call: JudgeCall, tapped: Sequence[Any]) -> Value:
        """Return the verdict with its request and raw reply, or queue the call and raise `Stopped`."""
        self.ready(call)
        request = Request(call.question, list(attach(call.question, tapped, self.settings)), call.repeat)
        if self.settings.route == "batch":
            self._batches.add(call.key, call.question, self._gemini().batch_line(call.key, request))
            raise Stopped(PENDING)
        return self._paying_once(call.key, partial(self._ask_directly, call, request))

    def answer_text(self, call: JudgeCall) -> Value:
        """Ask a question that shows nothing of a rollout, and return the value to cache."""

        def ask() -> Value:
            self._check_running()
            images = list(attach(call.question, (), self.settings))
            return self._ask_directly(call, Request(call.question, images, call.repeat))

        # It is never batched, since other questions cannot be planned without its answer.
        return self._paying_once(call.key, ask)

    def _paying_once(self, key: str, ask: Callable[[], Value]) -> Value:
        """Return what `ask` gives, and cache it. If another process is asking the same, return its answer."""
        cache, records = self._tools.cache, self._batches.records
        lock = cache.folder / "judge" / "locks" / f"{key}.lock"
        with FileLock(lock):
            if any(key in job.usd for job in records.open_jobs()) or records.unread(key):
                raise Stopped(PENDING)
            value = cache.get(key) or ask()
            # On a full disk the caller stores it. Once it is cached, the lock is of no more use.
            with suppress(OSError):
                cache.put(key, value)
                lock.unlink()
        return value

    def _ask_directly(self, call: JudgeCall, request: Request) -> Value:
        """Ask directly, and again while the reply is invalid."""
        settings, route = self.settings, self.settings.direct_route
        send = self._gemini().send if settings.backend == "gemini" else self._server().send
        estimate = self._estimate_usd(call.question, route)
        replies: list[Reply] = []
        for _ in range(settings.invalid_attempts):
            replies.append(self._with_retries(partial(self._charged, partial(send, request), estimate)))
            self._answered = True
            if value := self._verdict_record(call, replies, route):
                seen = self._frames_seen.get(server_video_frames(call.question, self.settings))
                return value | ({"all_frames_seen": True} if seen else {})
            problem = self._parse_reply(call.question, replies[-1])["problem"]
            request = replace(request, problems=(*request.problems, problem))
        raise Unscored(f"the judge gave no valid verdict in {len(replies)} tries: {problem}")

    def _parse_reply(self, question: Question, reply: Reply) -> Value:
        """Return a reply's record, with its `verdict` or its `problem`."""
        try:
            if reply.fault or not reply.text.strip():
                raise ValueError(reply.fault or "the reply is empty")
            found: Value = {"verdict": question.parse(reply.text)}
        except ValueError as error:
            found = {"problem": str(error)}
        usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        return without_key(
            self.settings, found | {"reply": reply.raw, "model_version": reply.model_version, "usage": usage}
        )

    def _verdict_record(self, call: JudgeCall, replies: list[Reply], route: Route) -> Value | None:
        """Return the value to cache if the last reply is valid. Otherwise log it, and return None."""
        *rejected, last = (self._parse_reply(call.question, reply) for reply in replies)
        asked = {"request": call.request}
        if "verdict" in last:
            estimate = self._estimate_usd(call.question, route)
            return {
                "format": VERDICT_FORMAT,
                "question": call.question.name,
                "rubric_version": call.question.version,
                "repeat": call.repeat,
                **last,
                **asked,
                "cost_usd": sum(reply.cost_usd(self.settings, route, estimate) for reply in replies),
            } | ({"rejected": rejected} if rejected else {})
        self._log_rejected({"question": call.question.name, "media_hash": call.media_hash} | asked | last)
        return None

    def _log_rejected(self, exchange: dict[str, Any]) -> None:
        path = self._tools.cache.folder / "judge" / "rejected.jsonl"
        with FileLock(path.with_suffix(".lock")), path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"format": 1} | exchange) + "\n")

    def _reads_all_frames(self, frames: int) -> bool | None:
        """Return whether a server reads a clip this long whole, or None if its token counts do not tell."""

        def tokens(count: int) -> int:
            estimate = self.settings.cost_usd(count * self.settings.tokens_per_frame, 1)
            probe = partial(self._server().probe, count)
            return self._with_retries(partial(self._charged, probe, estimate)).input_tokens or 0

        # It does if a shorter clip counts fewer tokens: two frames shorter, since Qwen takes them in pairs.
        if (whole := tokens(frames)) > tokens(frames - 2):
            return True
        counts_frames = whole > tokens(2)
        return False if counts_frames else None

    def _with_retries(self, attempt: Callable[[], T]) -> T:
        """Return an attempt's result, retrying temporary failures. Too many failures stop the judge."""
        settings = self.settings

        def once() -> T:
            # The first request goes alone, so that a bad key costs one request and not one a thread.
            with self._first_call:
                if not self._tried:
                    try:
                        return self._rate_limited(attempt)
                    finally:
                        self._tried = True
            return self._rate_limited(attempt)

        try:
            return with_retries(settings, once, self._wait)
        except CallFailed as failure:
            said, temporary = failure.message(settings), failure.is_temporary
        if not temporary:
            self._refusals.append(said)
            if not self._answered and self._refusals.count(said) >= _SAME_REFUSALS:
                self._stop(
                    f"the judge refused {_SAME_REFUSALS} questions alike and answered none ({said}). "
                    "Mend what the message names, or leave out the metrics that it cannot answer"
                )
            raise Unscored(f"the judge refused the request ({said})")
        if not self._reached:
            self._stop(f"the judge cannot be reached: {said}; check the network or judge.base_url")
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= _OUTAGE_CALLS:
            self._stop(f"the judge failed {_OUTAGE_CALLS} calls in a row ({said}); run again later")
        raise Unscored(f"the judge failed {settings.attempts} times: {said}")

    def _rate_limited(self, attempt: Callable[[], T]) -> T:
        """Make one attempt when the rate limit allows. A failure that the user must mend stops the judge."""
        self._wait(0)
        while wait_s := self._limits.take_turn():
            self._wait(wait_s)
        try:
            result = attempt()
        except CallFailed as failure:
            self._reached |= failure.sent
            if failure.advice:
                self._stop(f"the judge stopped ({failure.message(self.settings)}). {failure.advice}")
            if failure.wait_s > 0:
                self._limits.hold(failure.wait_s)
            raise
        self._reached, self._failures_in_a_row = True, 0
        return result

    def _charged(self, send: Callable[[], Reply], estimate: float) -> Reply:
        """Send one request, charged at its estimate as it leaves and at its usage when it returns."""
        settings, limits = self.settings, self._limits
        with limits.in_flight(estimate, self._wait):
            try:
                limits.reserve(estimate)
            except Stopped as why:
                self._stop(str(why))
            try:
                reply = send()
            except CallFailed as failure:
                # A request that timed out may have been billed, so its estimate stays charged.
                if failure.status or not failure.sent:
                    limits.adjust(-estimate, limits.budget)
                raise
            limits.adjust(reply.cost_usd(settings, settings.direct_route, estimate) - estimate, limits.budget)
        return reply

    def _estimate_usd(self, question: Question, route: Route) -> float:
        settings = self.settings
        return settings.cost_usd(input_tokens(question, settings), settings.output_tokens_per_call, route)

    def _wait(self, seconds: float) -> None:
        """Sleep, and raise as soon as the run is interrupted or the judge stops."""
        pause(seconds, self._check_running)

    def _check_running(self) -> None:
        if self._why_stopped:
            raise Stopped(self._why_stopped)
        if problem := key_problem(self.settings):
            raise Unavailable(problem)
        if withheld := self._tools.withheld:
            raise type(withheld)(str(withheld))

    def _stop(self, why: str) -> NoReturn:
        """Refuse this call and every later one."""
        self._why_stopped = why
        raise Stopped(why) from None

    def _gemini(self) -> "Gemini":
        from streamav_utils.judge.gemini import Gemini

        return self._tools.once("judge transport", partial(Gemini, self.settings))

    def _server(self) -> "OpenAIServer":
        from streamav_utils.judge.openai import OpenAIServer

        return self._tools.once("judge transport", partial(OpenAIServer, self.settings))
