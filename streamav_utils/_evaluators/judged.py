"""The judged metrics. Quality and adherence are here, and those at updates in `judged_updates`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from statistics import fmean

from streamav_utils._evaluators import judged_questions, judged_updates
from streamav_utils._evaluators.intervals import needs_two_intervals
from streamav_utils._evaluators.judged_parts import Asked, judged_rows
from streamav_utils.features import Job, Planned, Score, require_sound
from streamav_utils.judge import written_cases
from streamav_utils.judge.questions import Excerpt, Verdict
from streamav_utils.metrics.adherence import fulfilment, instruction_drift
from streamav_utils.metrics.stability import endpoint_change
from streamav_utils.timeline import Span


def plan(job: Job) -> Iterator[Planned]:
    whole, intervals, opening = job.timeline.whole, job.timeline.intervals, job.timeline.windows["P0"]
    for name, drift in (("VQ", "VQ-D"), ("AQ", "AQ-D")):
        quality, change = partial(_quality, name), partial(_quality_drift, name)
        for number, span in enumerate(intervals, start=1):
            yield from judged_rows(job, str(number), span, {name: quality}, _ask_quality, name, span)
        yield from judged_rows(job, "whole", whole, {drift: change}, _ask_quality_drift, name)
    ends = intervals[0], intervals[-1]
    for name, initial, drift in (("VIF", "Initial-VIF", "VID"), ("AIF", "Initial-AIF", "AID")):
        yield from judged_rows(job, "whole", whole, {name: _fulfilment}, _ask_adherence, name, whole)
        yield from judged_rows(job, "P0", opening, {initial: _fulfilment}, _ask_adherence, name, opening)
        yield from judged_rows(job, "whole", whole, {drift: _instruction_drift}, _ask_adherence, drift, *ends)
    yield from judged_updates.plan(job)


def _ask_quality(job: Job, name: str, *spans: Span) -> Asked:
    for span in spans if name == "AQ" else ():
        require_sound(job, span)
    return Asked([judged_questions.quality(job.tools, name, span) for span in spans])


def _ask_quality_drift(job: Job, name: str) -> Asked:
    """As officially, a drift needs every interval scored, though it compares only the first and last."""
    if len(job.timeline.intervals) < 2:
        raise needs_two_intervals(job.timeline.whole)
    return _ask_quality(job, name, *job.timeline.intervals)


def _ask_adherence(job: Job, name: str, *spans: Span) -> Asked:
    heard = name.startswith("A")
    if len(set(spans)) < len(spans):
        raise needs_two_intervals(job.timeline.whole)
    for span in spans if heard else ():
        require_sound(job, span)
    criteria, note = written_cases.criteria(job, "audio" if heard else "video")
    clips = [Excerpt(span, "AV" if heard else "V") for span in spans]
    if spans[0] == job.timeline.whole and len(job.timeline.intervals) > 1:
        clips = [replace(clips[0], max_width=480, crf=28, sound_bit_rate=96_000)]
    return Asked([judged_questions.adherence(job.tools, name, clip, criteria) for clip in clips], note)


def _quality(name: str, verdict: Verdict) -> Score:
    scores = {quality: verdict[quality] for quality in judged_questions.QUALITIES[name]}
    return Score(fmean(scores.values()), verdict["reason"], scores)


def _quality_drift(name: str, *verdicts: Verdict) -> Score:
    change = endpoint_change([_quality(name, verdict).value for verdict in verdicts])
    return Score(abs(change), detail={"signed": change})


def _scores(verdict: Verdict) -> dict[str, float]:
    return {answer["id"]: answer["score"] for answer in verdict["answers"]}


def _reasons(verdict: Verdict) -> str:
    return "; ".join(f"{answer['id']}: {answer['reason']}" for answer in verdict["answers"])


def _fulfilment(verdict: Verdict) -> Score:
    return Score(fulfilment(_scores(verdict)), _reasons(verdict), _scores(verdict))


def _instruction_drift(first: Verdict, last: Verdict) -> Score:
    early, late = _scores(first), _scores(last)
    ends = {"early": fulfilment(early), "late": fulfilment(late)}
    return Score(
        instruction_drift(early, late),
        f"First interval: {_reasons(first)}. Last interval: {_reasons(last)}",
        ends | {"signed": ends["late"] - ends["early"]} | {name: late[name] - early[name] for name in early},
    )
