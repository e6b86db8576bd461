"""A judge behind an API: retries, validation, the rate limit, the spending cap and stopping."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from streamav_utils._disk import Value, digest
from streamav_utils._engine import Job, Tools, pause
from streamav_utils.errors import Stopped, Unavailable, Unscored
from streamav_utils.judge._attachments import attach, describe, frame_count, input_tokens, media_taps
from streamav_utils.judge._batch import PENDING, Batches
from streamav_utils.judge._calls import Call, Caveat
from streamav_utils.judge._ledger import Ledger
from streamav_utils.judge._refusals import CallFailed, with_retries
from streamav_utils.judge._transport import Reply, Request, key_problem, user_turn, without_key
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings, _Route
from streamav_utils.media import Tap

if TYPE_CHECKING:
    from streamav_utils.judge._gemini import Gemini
    from streamav_utils.judge._openai import Server

T = TypeVar("T")

_OUTAGE_CALLS = 20
_SAME_REFUSALS = 8
_VLLM_FRAMES = 32  # What vLLM keeps of a video unless it is started otherwise.
_ALL_FRAMES = (
    """start it with --media-io-kwargs '{"video":{"num_frames":-1}}', or set judge.video_as to frames"""
)


class RemoteJudge:
    def __init__(self, tools: Tools, settings: JudgeSettings) -> None:
        self._tools, self._settings, self.name = tools, settings, settings.model
        self._ledger = Ledger(tools.cache.folder, settings)
        self._batches = Batches(settings, tools.cache, self._gemini)
        self._why_stopped = ""
        self._first_call = threading.Lock()
        self._tried = self._reached = self._answered = False
        self._failures_in_a_row = 0
        self._refusals: list[str] = []
        self._given_up: dict[str, str] = {}
        self._frames_seen: dict[int, bool | None] = {}
        tools.at_finish.append(self._finish)

    def taps(self, job: Job, question: Question) -> tuple[Tap, ...]:
        return tuple(media_taps(question, job.media, self._settings))

    def identities(self, job: Job | None, question: Question) -> list[dict[str, Any]]:
        now = self._identity(question) | ({"frame_rate_sent": True} if self._video_frames(question) else {})
        earlier = self._identity(question._as_earlier())
        return [now] if earlier == now else [now, earlier]

    def _identity(self, question: Question) -> dict[str, Any]:
        return self._settings._model_identity() | {
            "system": question.instruction,
            "user": user_turn(question),
            "media": [describe(item) for item in question.media],
            "schema": question.schema,
            "temperature": question.temperature,
        }

    def _video_frames(self, question: Question) -> int:
        """The frames in the longest clip that goes to a server as a video."""
        as_video = self._settings.backend == "openai" and self._settings.video_as == "video_url"
        return frame_count(question) if as_video else 0

    def caveat(self, call: Call, value: Value) -> Caveat | None:
        settings, needed = self._settings, frame_count(call.question)
        again = "set judge.reask_earlier to ask again"
        earlier = digest(value["request"]) != digest(self.identities(call.job, call.question)[0])
        if needed > (settings._frame_limit or needed):
            return Caveat(
                "few_frames", f"shown {settings.max_frames} of {needed} frames; raise judge.max_frames"
            )
        if self._video_frames(call.question) > _VLLM_FRAMES and not value.get("all_frames_seen"):
            why = again if earlier else "it does not count their tokens"
            return Caveat(
                "few_frames", f"the server may have kept only {_VLLM_FRAMES} of {needed} frames; {why}"
            )
        if earlier:
            how = "with the earlier field order" if call.question.earlier else "without the frame rate"
            return Caveat("earlier_question", f"asked {how}; {again}")
        return None

    def receive(self, call: Call) -> None:
        """Put a reply that a batch job has brought into the cache, or leave the question to be asked again."""
        settings, batches = self._settings, self._batches
        if settings.backend != "gemini":
            return
        if not key_problem(settings):
            batches.collect()
        if not (replies := batches.arrived(call.key)):
            return
        try:
            if (value := self._value(call, replies, "batch")) is None:
                batches.keep_replies(call.key, replies, read=len(replies))
                return
            self._tools.cache.put(call.key, value)
        except Unscored as why:
            self._given_up[call.key] = str(why)
        batches.keep_replies(call.key, [], read=0)

    def ready(self, call: Call) -> None:
        self._check_running()
        if call.key in self._given_up:
            raise Unscored(self._given_up[call.key])
        if call.key:  # Whatever the route now is, a question in a job has been paid for.
            self._batches.admit(call.key)
        if (frames := self._video_frames(call.question)) > _VLLM_FRAMES:
            if frames not in self._frames_seen:
                self._frames_seen[frames] = self._sees_all(frames)
            if self._frames_seen[frames] is False:
                raise Unavailable(f"the server drops frames from a clip of {frames}; {_ALL_FRAMES}")

    def answer(self, call: Call, tapped: Sequence[Any]) -> Value:
        self.ready(call)
        settings, question = self._settings, call.question
        request = Request(question, list(attach(question, tapped, settings)), call.repeat)
        # Text calls go directly, since the other questions cannot be planned without their answers.
        if settings.route == "batch" and call.key:
            line = self._gemini().batch_line(call.key, request)
            self._batches.add(
                call.key, line, input_tokens(question, settings), self._estimate(question, "batch")
            )
            raise Stopped(PENDING)
        replies: list[Reply] = []
        while True:
            replies.append(self._persist(partial(self._attempt, request)))
            if value := self._value(call, replies, settings._direct_route):
                seen = self._frames_seen.get(self._video_frames(question))
                return value | ({"all_frames_seen": True} if seen else {})
            problem = self._read(question, replies[-1])["problem"]
            request = replace(request, problems=(*request.problems, problem))

    def _finish(self) -> None:
        self._batches.finish()
        self._given_up.clear()

    def _read(self, question: Question, reply: Reply) -> Value:
        """A reply's record, with its `verdict` or its `problem`."""
        try:
            if reply.fault or not reply.text.strip():
                raise ValueError(reply.fault or "the reply is empty")
            found: Value = {"verdict": question.parse(reply.text)}
        except ValueError as error:
            found = {"problem": str(error)}
        usage = {"input_tokens": reply.input_tokens, "output_tokens": reply.output_tokens}
        return without_key(
            self._settings, found | {"reply": reply.raw, "model_version": reply.model_version, "usage": usage}
        )

    def _value(self, call: Call, replies: list[Reply], route: _Route) -> Value | None:
        """What to cache if the last reply is valid, or None if it is worth another try. Else raises `Unscored`."""
        *rejected, last = (self._read(call.question, reply) for reply in replies)
        asked = {"request": self.identities(call.job, call.question)[0]}
        if "verdict" in last:
            estimate = self._estimate(call.question, route)
            cost = {"cost_usd": sum(reply.cost_usd(self._settings, route, estimate) for reply in replies)}
            return call.about | last | asked | cost | ({"rejected": rejected} if rejected else {})
        media_hash = call.job and call.job.media.content_hash
        self._ledger.keep_rejected({"question": call.question.name, "media_hash": media_hash} | asked | last)
        if len(replies) >= self._settings.invalid_attempts:
            raise Unscored(f"the judge gave no valid verdict in {len(replies)} tries: {last['problem']}")
        return None

    def _sees_all(self, frames: int) -> bool | None:
        """Whether a server reads a clip this long whole, or None if its token counts do not tell."""

        def tokens(count: int) -> int:
            return self._persist(partial(self._server().prompt_tokens, count))

        # It does if a shorter clip counts fewer tokens: two frames shorter, since Qwen takes them in pairs.
        if (whole := tokens(frames)) > tokens(frames - 2):
            return True
        counts_frames = whole > tokens(2)
        return False if counts_frames else None

    def _persist(self, attempt: Callable[[], T]) -> T:
        """The result of an attempt, after any failures that may pass."""
        settings = self._settings

        def once() -> T:
            # The first request goes alone, so that a bad key costs one request and not one a thread.
            with self._first_call:
                if not self._tried:
                    try:
                        return self._in_turn(attempt)
                    finally:
                        self._tried = True
            return self._in_turn(attempt)

        try:
            return with_retries(settings, once, self._wait)
        except CallFailed as failure:
            said, may_pass = failure.said(settings), failure.may_pass
        if not may_pass:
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

    def _in_turn(self, attempt: Callable[[], T]) -> T:
        """One attempt under the rate limit, noting what its outcome says of the judge."""
        self._wait(0)
        while wait_s := self._ledger.take_turn():
            self._wait(wait_s)
        try:
            result = attempt()
        except CallFailed as failure:
            self._reached |= failure.sent
            if failure.advice:
                self._stop(f"the judge stopped ({failure.said(self._settings)}). {failure.advice}")
            if failure.wait_s > 0:
                self._ledger.hold(failure.wait_s)
            raise
        self._reached, self._failures_in_a_row = True, 0
        return result

    def _attempt(self, request: Request) -> Reply:
        """One request under the spending cap."""
        settings, route = self._settings, self._settings._direct_route
        transport = self._gemini() if settings.backend == "gemini" else self._server()
        estimate = self._estimate(request.question, route)
        try:
            self._ledger.reserve(estimate)
        except Stopped as why:
            self._stop(str(why))
        try:
            reply = transport.send(request)
        except CallFailed as failure:
            # A request that timed out may have been billed, so its estimate stays charged.
            if failure.status or not failure.sent:
                self._ledger.adjust(-estimate, self._ledger.budget)
            raise
        self._answered = True
        self._ledger.adjust(reply.cost_usd(settings, route, estimate) - estimate, self._ledger.budget)
        return reply

    def _estimate(self, question: Question, route: _Route) -> float:
        settings = self._settings
        return settings.cost_usd(input_tokens(question, settings), settings.output_tokens_per_call, route)

    def _wait(self, seconds: float) -> None:
        """Sleep, and raise as soon as the run is interrupted or the judge stops."""
        pause(seconds, self._check_running)

    def _check_running(self) -> None:
        if self._why_stopped:
            raise Stopped(self._why_stopped)
        if problem := key_problem(self._settings):
            raise Unavailable(problem)
        if withheld := self._tools.withheld:
            raise type(withheld)(str(withheld))

    def _stop(self, why: str) -> NoReturn:
        """Refuse this call and every later one."""
        self._why_stopped = why
        raise Stopped(why) from None

    def _gemini(self) -> "Gemini":
        from streamav_utils.judge._gemini import Gemini

        return self._tools.once("judge transport", partial(Gemini, self._settings))

    def _server(self) -> "Server":
        from streamav_utils.judge._openai import Server

        return self._tools.once("judge transport", partial(Server, self._settings))
