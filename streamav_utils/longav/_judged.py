"""The metrics that rest on the judge, with the signals that some of them blend in."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from streamav_utils._cache import Value
from streamav_utils._evaluators._intervals import require_sound
from streamav_utils._evaluators.judged_rows import Asked, Scoring, judged_rows
from streamav_utils._planning import Feature, Planned, Score
from streamav_utils.judge._asking import evaluator, settings_of
from streamav_utils.judge.questions import Question, Verdict
from streamav_utils.longav import _formulas as formulas
from streamav_utils.longav import _questions, _signals
from streamav_utils.longav import _sound as sound
from streamav_utils.longav._cases import Event
from streamav_utils.longav._job import EventJob
from streamav_utils.timeline import Span

_QUESTION_NOTES = {"judge": "model-written questions", "generic": "no questions, so one generic one"}


def plan(job: EventJob) -> Iterator[Planned]:
    whole = job.timeline.whole
    for event, span in job.events:
        name = event.event_id
        if job.wants("VQA"):
            asking = partial(_ask_fulfilment, job, event, span)
            yield from judged_rows(job, name, span, asking, {"VQA": partial(_fulfilment, job, event)})
        asked = partial(_questions.visual_quality, job, event, span)
        yield from _rows(job, name, span, asked, {"VQ": partial(_rated, "VQ")})
        asked = partial(_with_sound, job, span, partial(_questions.event_audio, job, event, span))
        scores: dict[str, Scoring] = {"AVS": _av_sync, "AudQ": _audio_quality}
        yield from _rows(job, name, span, asked, scores, _signals.event_sound(job, span))
    for boundary in job.boundaries:
        asked, detector = partial(_questions.transition, job, boundary), _signals.boundary(job, boundary.span)
        yield from _rows(job, boundary.boundary_id, boundary.span, asked, {"Trans": _transition}, detector)
    if not job.boundaries:
        lone = Score(5, _signals.NO_BOUNDARY, {"flag": "no boundary"})
        yield Planned("Trans", "whole", whole, evaluator(job.tools), (), lambda: lone)
    yield from _rows(
        job, "whole", whole, partial(_questions.continuity, job), {"Cont": partial(_rated, "Cont")}
    )
    yield from _rows(job, "whole", whole, partial(_questions.presentation, job), {"Hol": _presentation})
    asked = partial(_with_sound, job, whole, partial(_questions.long_audio, job))
    yield from _rows(job, "whole", whole, asked, {"AudL": _long_audio}, _signals.whole_sound(job))
    first, opening = job.script.events[0].event_id, _questions.opening(job)
    if not job.official:
        yield from _rows(job, first, opening, partial(_questions.anchoring, job), {"IV1": _anchoring})
    scores = {"Continuation": partial(_rated, "Continuation")}
    yield from _rows(job, first, opening, partial(_questions.continuation, job), scores)


def _rows(
    job: EventJob,
    part: str,
    span: Span,
    question: Callable[[], Question],
    scores: dict[str, Scoring],
    *features: Feature,
) -> list[Planned]:
    if not job.wants(*scores):
        return []
    return judged_rows(job, part, span, lambda: Asked([question()], features=features), scores)


def _with_sound(job: EventJob, span: Span, question: Callable[[], Question]) -> Question:
    """A silent system is `not_applicable` under any profile, so that it is never counted as incomplete."""
    require_sound(job, span)
    return question()


def _ask_fulfilment(job: EventJob, event: Event, span: Span) -> Asked:
    settings_of(job.tools)
    questions, source = _questions.checklist(job, event)
    return Asked([_questions.fulfilment(job, event, span, questions)], _QUESTION_NOTES.get(source, ""))


def _fulfilment(job: EventJob, event: Event, verdict: Verdict) -> Score:
    questions, source = _questions.checklist(job, event)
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
    if any(row["answer"].strip().lower() not in _questions.ANSWERS for row in rows):
        detail["flag"] = "unanswered"
        reasons.insert(0, "a question without a proper answer earned 0.5, as officially")
    return Score(value, "; ".join(reasons), detail)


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
    flags = {name: verdict[name] for name in _questions.TRANSITION_FLAGS}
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
