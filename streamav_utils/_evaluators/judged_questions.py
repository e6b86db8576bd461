"""StreamAV-Bench's questions: the media, context and reply of each, as in the official evaluator."""

import math
from collections.abc import Sequence

from streamav_utils.features import Tools
from streamav_utils.judge.asking import question
from streamav_utils.judge.questions import (
    FLAG,
    WORDS,
    Excerpt,
    Question,
    Schema,
    choice,
    each_once,
    fields,
    nullable,
)
from streamav_utils.judge.written_cases import Criterion
from streamav_utils.metrics.response import LATENCY_STEP_S, check_response
from streamav_utils.metrics.retention import check_dependency
from streamav_utils.timeline import Span

QUALITIES = {
    "VQ": ("visual_fidelity", "subject_integrity", "motion_naturalness", "visual_artifacts"),
    "AQ": ("audio_naturalness", "audio_artifacts"),
}
FLAGS = {
    "PVC": ("generation_break", "deformation", "object_disappear"),
    "PAC": ("audio_break", "audio_artifact"),
}

_RATING: Schema = {"type": "integer", "enum": [1, 2, 3, 4, 5]}


def quality(tools: Tools, name: str, span: Span) -> Question:
    """VQ or AQ."""
    schema = fields(**dict.fromkeys(QUALITIES[name], _RATING), reason=WORDS)
    return question(tools, name, schema, Excerpt(span, "V" if name == "VQ" else "AV"))


def adherence(tools: Tools, name: str, clip: Excerpt, criteria: Sequence[Criterion]) -> Question:
    """VIF, AIF, or one end of VID or AID. The generation prompt is not sent."""
    ids = [criterion.criterion_id for criterion in criteria]
    answer = fields(id=WORDS, reason=WORDS, score=_RATING)
    return question(
        tools,
        name,
        fields(answers={"type": "array", "items": answer, "minItems": 1}),
        clip,
        context={"criteria": [criterion._asdict() for criterion in criteria]},
        check=each_once("answers", "id", ids),
    )


def response(tools: Tools, name: str, clip: Excerpt, update: str) -> Question:
    """VUF or AUF, with the latencies, which the update's window bounds."""
    latest_s = max(math.ceil(round(clip.span.duration_s / LATENCY_STEP_S, 6)) - 1, 0) * LATENCY_STEP_S
    seconds = {"type": "number", "minimum": 0, "maximum": latest_s}
    times = ("onset_latency_s", "target_achievement_latency_s")
    schema = fields(
        metric=choice([name]),
        started=FLAG,
        fulfillment_score=_RATING,
        **dict.fromkeys(times, nullable(seconds | {"multipleOf": LATENCY_STEP_S})),
        evidence=WORDS,
        reason=WORDS,
    )
    return question(
        tools,
        name,
        schema,
        clip,
        context={"update": update, "latest_time_s": latest_s},
        check=lambda verdict: check_response(
            verdict["started"],
            verdict["onset_latency_s"],
            verdict["target_achievement_latency_s"],
            verdict["fulfillment_score"],
        ),
    )


def continuity(tools: Tools, name: str, span: Span, update: str, update_s: float) -> Question:
    """PVC's judged part, or PAC."""
    clip = Excerpt(span, "V", fps=6, max_width=480) if name == "PVC" else Excerpt(span, "A")
    flags = dict.fromkeys(FLAGS[name], FLAG)
    schema = fields(score=_RATING, **flags, reason=WORDS)
    context = {"update": update, "update_at_s": round(update_s - span.start_s, 3)}
    return question(tools, name, schema, clip, context=context)


def retention(tools: Tools, name: str, previous: Span, current: Span, update: str) -> Question:
    """VSR or ASR."""
    if name == "VSR":
        kept = ("subject_retention", "environment_retention")
        schema = fields(**dict.fromkeys(kept, fields(score=_RATING, reason=WORDS)))
    else:
        schema = fields(audio_retention_score=_RATING, reason=WORDS)
    clips = [Excerpt(span, "V" if name == "VSR" else "A") for span in (previous, current)]
    return question(tools, name, schema, *clips, context={"update": update})


def dependency(tools: Tools, source: Excerpt, current: Excerpt, source_prompt: str, update: str) -> Question:
    """HDF, with whether its source was established."""
    return question(
        tools,
        "HDF",
        fields(source_state_established=FLAG, dependency_following_score=nullable(_RATING), reason=WORDS),
        source,
        current,
        context={"source_prompt": source_prompt, "update": update},
        check=lambda verdict: check_dependency(
            verdict["source_state_established"], verdict["dependency_following_score"]
        ),
    )
