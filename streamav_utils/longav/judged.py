"""The metrics that rest on the judge, with the signals that some of them blend in."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from streamav_utils._evaluators.judged_parts import judged_rows
from streamav_utils.cache import Value
from streamav_utils.features import Planned, Score
from streamav_utils.judge.asking import evaluator
from streamav_utils.judge.questions import Verdict
from streamav_utils.longav import formulas, questions as ask, signals as _signals, sound
from streamav_utils.longav.cases import Event
from streamav_utils.longav.job import EventJob


def plan(job: EventJob) -> Iterator[Planned]:
    whole, rows = job.timeline.whole, partial(judged_rows, job)
    for event, span in job.events:
        part = event.event_id
        yield from rows(part, span, {"VQA": partial(_fulfilment, job, event)}, ask.fulfilment, event, span)
        yield from rows(part, span, {"VQ": partial(_rated, "VQ")}, ask.visual_quality, event, span)
        yield from rows(part, span, {"AVS": _av_sync, "AudQ": _audio_quality}, ask.event_audio, event, span)
    for boundary in job.boundaries:
        yield from rows(boundary.boundary_id, boundary.span, {"Trans": _transition}, ask.transition, boundary)
    if not job.boundaries and job.wants("Trans"):
        lone = Score(5, _signals.NO_BOUNDARY, flag="no boundary")
        yield Planned("Trans", "whole", whole, evaluator(job.tools), (), lambda: lone)
    yield from rows("whole", whole, {"Cont": partial(_rated, "Cont")}, ask.continuity)
    yield from rows("whole", whole, {"Hol": _presentation}, ask.presentation)
    yield from rows("whole", whole, {"AudL": _long_audio}, ask.long_audio)
    first, opening = job.script.events[0].event_id, ask.opening(job)
    if not job.official:
        yield from rows(first, opening, {"IV1": _anchoring}, ask.anchoring)
    yield from rows(first, opening, {"Continuation": partial(_rated, "Continuation")}, ask.continuation)


def _fulfilment(job: EventJob, event: Event, verdict: Verdict) -> Score:
    questions, source = ask.checklist(job, event)
    replies = {reply["id"].strip(): reply for reply in verdict["answers"]}
    rows: list[dict[str, Any]] = []
    reasons = []
    for question in questions:
        reply = replies.get(question.id, {"answer": "unanswered", "reason": "left out of the reply"})
        credit = formulas.answer_credit(reply["answer"], "yes" if job.official else question.expected_answer)
        rows.append(vars(question) | {"answer": reply["answer"], "credit": credit})
        reasons.append(f"{question.question} {reply['answer']} ({reply['reason']})")
    value = formulas.fulfilment([row["credit"] for row in rows], [row["weight"] for row in rows])
    detail: dict[str, object] = {"questions": rows, "questions_from": source}
    if unanswered := any(row["answer"].strip().lower() not in ask.ANSWERS for row in rows):
        reasons.insert(0, "a question without a proper answer earned 0.5, as officially")
    return Score(value, "; ".join(reasons), detail, flag="unanswered" if unanswered else "")


def _rated(metric: str, verdict: Verdict) -> Score:
    ratings = {item: verdict[item] for item in formulas.WEIGHTS[metric]}
    return Score(formulas.weighted_rating(metric, ratings), verdict["reason"], ratings)


def _presentation(verdict: Verdict) -> Score:
    """`corrected` mode's `completeness` takes the weight of the advert's."""
    rated = _rated("Hol", {"commercial_completeness": verdict.get("completeness")} | verdict)
    return replace(rated, detail={item: rating for item, rating in verdict.items() if item != "reason"})


def _anchoring(verdict: Verdict) -> Score:
    return Score(verdict["first_frame_anchoring"], verdict["reason"])


def _transition(samples: Value, verdict: Verdict) -> Score:
    detector, rating = _signals.detector_score(samples), verdict["transition_stability"]
    flags = {name: verdict[name] for name in ask.TRANSITION_FLAGS}
    detail = {"detector": detector.value, "rating": rating} | flags
    return Score(formulas.transition_stability(detector.value, rating), verdict["reason"], detail)


def _av_sync(signal: Value, verdict: Verdict) -> Score:
    rating, correlation = verdict["av_sync"], signal["correlation"]
    detail = {"rating": rating, "correlation": correlation}
    return Score(sound.av_sync(rating, correlation), verdict["reason"], detail)


def _audio_quality(signal: Value, verdict: Verdict) -> Score:
    rated, quality = _rated("AudQ", verdict), signal["quality"]
    value = sound.audio_quality(rated.value, quality)
    return replace(rated, value=value, detail=rated.detail | {"quality": quality})


def _long_audio(signal: Value, verdict: Verdict) -> Score:
    rated = _rated("AudL", verdict)
    return replace(rated, value=sound.audio_long_range(rated.value, **signal), detail=rated.detail | signal)
