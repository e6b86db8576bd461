"""The cost and time of judging a study, and whether it can start. Nothing here makes a call."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from streamav_utils.errors import Stopped
from streamav_utils.features import Job, Planned, Tools
from streamav_utils.judge.asking import text_questions_of
from streamav_utils.judge.attachments import frame_count, input_tokens
from streamav_utils.judge.batch_records import TRIAL_QUESTIONS, BatchRecords
from streamav_utils.judge.earlier import estimate_note
from streamav_utils.judge.limits import Limits
from streamav_utils.judge.questions import Question
from streamav_utils.judge.remote import JudgeCall
from streamav_utils.judge.settings import JudgeSettings, Route
from streamav_utils.judge.transport import key_problem
from streamav_utils.messages import no_judge


@dataclass(frozen=True)
class Estimate:
    """What judging a study would still take.

    `calls` are those still to make, of which `text_calls` write checklists and update labels. Until those
    are written, every criterion is taken to apply and every update to be joint and dependent, so the count
    is then an upper bound. `pending` calls are in batch jobs, and paid for. `earlier` counts the verdicts
    stored only as the first release asked for them. `days` is None where the profile states no quota.
    """

    calls: int = 0
    text_calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0
    cap_left_usd: float | None = None
    days: int | None = None
    pending: int = 0
    earlier: int = 0
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        text = f"{'at most ' if self.text_calls else ''}{self.calls:,} judge calls ({self.cached:,} cached)"
        if self.text_calls:
            text += f", {self.text_calls:,} of them to write checklists and update labels"
        if self.input_tokens:
            text += f"; about {self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        text += f"; about ${self.cost_usd:,.2f} at the profile's prices" if self.cost_usd else "; no cost"
        if self.cap_left_usd is not None:
            enough = "" if self.cost_usd <= self.cap_left_usd else ", so the run would stop early"
            text += f"; ${self.cap_left_usd:,.2f} of the cap is left{enough}"
        return "\n  ".join([text, *self.notes])


class _Bill:
    """The price and the time of some calls. `texts` are never batched."""

    def __init__(
        self, settings: JudgeSettings, records: BatchRecords, verdicts: list[Question], texts: list[Question]
    ) -> None:
        self.settings, self.records, self.verdicts, self.texts = settings, records, verdicts, texts
        self.verdict_tokens = sum(input_tokens(question, settings) for question in verdicts)
        self.text_tokens = sum(input_tokens(question, settings) for question in texts)

    def usd(self, route: Route) -> float:
        def cost(tokens: float, calls: int, route: Route) -> float:
            return self.settings.cost_usd(
                round(tokens), round(calls * self.settings.output_tokens_per_call), route
            )

        direct = "standard" if route == "batch" else route
        return cost(self.verdict_tokens, len(self.verdicts), route) + cost(
            self.text_tokens, len(self.texts), direct
        )

    @cached_property
    def rounds(self) -> int:
        """How many times batch jobs must be submitted and collected, a small first job included."""
        tokens, kinds = round(self.verdict_tokens), Counter(question.kind for question in self.verdicts)
        trial = any(
            count > TRIAL_QUESTIONS and not self.records.is_proven(kind) for kind, count in kinds.items()
        )
        return trial + math.ceil(tokens / (self.settings.batch_enqueued_tokens or tokens or 1))

    def days(self, route: Route) -> int | None:
        """Return the days that the quotas allow, or None. A round of batch jobs counts as one day."""
        batched, per_day = route == "batch", self.settings.daily_calls
        direct = len(self.texts) + (0 if batched else len(self.verdicts))
        days = math.ceil(direct / per_day) if per_day else None
        return max(days or 0, self.rounds) if batched else days

    def time(self, route: Route) -> str:
        days = self.days(route)
        length = f"{days:,} day{'s' * (days != 1)}"
        if route == "batch":
            return f"up to {length}, in {self.rounds:,} round(s) of submitting and collecting"
        quota = f"{self.settings.daily_calls or 0:,.0f} calls a day"
        return f"{length} at {quota}" if days and days > 1 else f"within one day's {quota}"

    def notes(self) -> list[str]:
        """Return lines on the time that the calls take, and on cheaper or faster routes."""
        settings, route = self.settings, self.settings.route
        if not (self.verdicts or self.texts):
            return []
        notes = [f"Time: {self.time(route)} (the profile's quotas; set your own)"] if self.days(route) else []
        if settings.backend == "gemini" and self.usd(route):
            if route != "batch" and settings.can_batch:
                notes += [
                    f"With judge.route: batch, about ${self.usd('batch'):,.2f} and {self.time('batch')}"
                ]
            if route == "standard":
                notes += [f"With judge.route: flex, about ${self.usd('flex'):,.2f}, under the same quota"]
            if (self.days(route) or 0) > 1 and not settings.vertex:
                notes += ["With judge.vertex, there is no daily quota, and cloud credits apply"]
            notes += ["On StreamAV-Bench, --until-settled stops paying once a comparison is clear"]
        return notes


def estimate(tools: Tools, plans: Iterable[tuple[Job, Sequence[Planned]]]) -> Estimate:
    """Price dry plans, going through them all. A call that several rows or identical videos share is counted once."""
    settings, cache = tools.profile.judge, tools.cache
    calls: dict[str, JudgeCall] = {}
    texts: dict[str, Question] = {}
    for job, planned in plans:
        texts |= {key: question for key, question in text_questions_of(job).items() if not cache.has(key)}
        computes = (feature.compute for item in planned for feature in item.features)
        calls |= {call.key: call for call in computes if isinstance(call, JudgeCall)}
    if settings is None:
        return Estimate()
    absent = {key: call for key, call in calls.items() if not cache.has(key)}
    earlier = {key for key, call in absent.items() if call.earlier_key and cache.has(call.earlier_key())}
    wanted = absent.keys() - (() if settings.reask_earlier else earlier)
    records, pending, cap_left_usd = BatchRecords(tools, settings), set(), None
    with suppress(Stopped):  # `readiness` says why
        jobs = records.open_jobs()
        # A record with no name is of a run that was killed while submitting, and may have bought nothing.
        waiting = wanted & {key for job in jobs if job.name for key in job.usd}
        pending = waiting | wanted & records.keys_with_unread_replies()
        if settings.max_cost_usd is not None:
            # Open jobs are charged with a margin, which comes back when they are collected.
            held = sum(
                job.usd[key]
                for job in jobs
                if job.budget == settings.budget
                for key in wanted & job.usd.keys()
            )
            due = _Bill(settings, records, [calls[key].question for key in waiting], []).usd("batch")
            cap_left_usd = max(Limits(cache.folder, settings).left_usd() + max(held - due, 0), 0)
    bill = _Bill(settings, records, [calls[key].question for key in wanted - pending], list(texts.values()))
    by_question = Counter(sorted(calls[key].question.name for key in earlier - pending))
    call_count = len(bill.verdicts) + len(texts)
    notes = [
        f"{len(pending):,} more are in batch jobs, and paid for; any that fail there are asked, and paid for, again"
        if pending
        else "",
        estimate_note(by_question, settings.backend, settings.reask_earlier),
        _frames_note(settings, [call.question for call in calls.values()]),
        *bill.notes(),
    ]
    return Estimate(
        calls=call_count,
        text_calls=len(texts),
        cached=len(calls) - len(wanted),
        input_tokens=round(bill.verdict_tokens + bill.text_tokens),
        output_tokens=round(call_count * settings.output_tokens_per_call),
        cost_usd=bill.usd(settings.route),
        cap_left_usd=cap_left_usd,
        days=bill.days(settings.route),
        pending=len(pending),
        earlier=by_question.total(),
        notes=tuple(filter(None, notes)),
    )


def _frames_note(settings: JudgeSettings, questions: list[Question]) -> str:
    limit = settings.frame_limit
    names = sorted({one.name for one in questions if limit and frame_count(one) > limit})
    if not names:
        return ""
    most = max(map(frame_count, questions))
    return f"{', '.join(names)} need up to {most} frames, and judge.max_frames shows {settings.max_frames}"


def readiness(tools: Tools) -> list[str]:
    """Return what would keep the judge from answering, one line each."""
    settings = tools.profile.judge
    if settings is None:
        return [no_judge(tools.profile.name)]
    problems = [key_problem(settings)]
    try:
        BatchRecords(tools, settings).open_jobs()
        Limits(tools.cache.folder, settings).left_usd()
    except Stopped as damage:
        problems.append(str(damage))
    return list(filter(None, problems))
