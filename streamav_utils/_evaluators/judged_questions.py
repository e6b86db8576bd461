"""StreamAV-Bench's questions: the media, context and reply of each, as in the official evaluator.

Each `earlier` schema is the first release's, with the reason first. It only finds that release's verdicts.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from streamav_utils.features import Tools
from streamav_utils.judge.asking import settings_of
from streamav_utils.judge.checks import WORDS, choice, each_once, one_each
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    Excerpt,
    Question,
    Schema,
    fields,
    nullable,
)
from streamav_utils.judge.rubric_files import earlier_rubric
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


class Criterion(NamedTuple):
    criterion_id: str
    dimension: str
    modality: str
    question: str


def question(
    tools: Tools, name: str, schema: Schema, *media: Excerpt, earlier: Schema | None = None, **rest: Any
) -> Question:
    found = settings_of(tools).loaded_rubrics[name]
    if earlier:
        rest["earlier"] = (
            tools.once(("earlier rubric", name), lambda: earlier_rubric(name, found)).text,
            earlier,
        )
    return found.question(name, schema, *media, **rest)


def quality(tools: Tools, name: str, span: Span) -> Question:
    """VQ or AQ."""
    schema = fields(**dict.fromkeys(QUALITIES[name], _RATING), reason=WORDS)
    earlier = fields(reason=TEXT, **dict.fromkeys(QUALITIES[name], SCORE))
    return question(tools, name, schema, Excerpt(span, "V" if name == "VQ" else "AV"), earlier=earlier)


def adherence(tools: Tools, name: str, clip: Excerpt, criteria: Sequence[Criterion]) -> Question:
    """VIF, AIF, or one end of VID or AID. The generation prompt is not sent."""
    ids = [criterion.criterion_id for criterion in criteria]
    answer = fields(id=WORDS, reason=WORDS, score=_RATING)
    return question(
        tools,
        name,
        fields(answers={"type": "array", "items": answer, "minItems": 1}),
        clip,
        earlier=fields(answers=one_each("id", ids, reason=TEXT, score=SCORE)),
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
    earlier = fields(
        metric=choice([name]),
        evidence=TEXT,
        started=FLAG,
        **dict.fromkeys(times, nullable(seconds)),
        fulfillment_score=SCORE,
    )
    return question(
        tools,
        name,
        schema,
        clip,
        earlier=earlier,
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
    schema, earlier = fields(score=_RATING, **flags, reason=WORDS), fields(reason=TEXT, **flags, score=SCORE)
    context = {"update": update, "update_at_s": round(update_s - span.start_s, 3)}
    return question(tools, name, schema, clip, earlier=earlier, context=context)


def retention(tools: Tools, name: str, previous: Span, current: Span, update: str) -> Question:
    """VSR or ASR."""
    if name == "VSR":
        kept = ("subject_retention", "environment_retention")
        schema = fields(**dict.fromkeys(kept, fields(score=_RATING, reason=WORDS)))
        earlier = fields(**dict.fromkeys(kept, fields(reason=TEXT, score=SCORE)))
    else:
        schema = fields(audio_retention_score=_RATING, reason=WORDS)
        earlier = fields(reason=TEXT, audio_retention_score=SCORE)
    clips = [Excerpt(span, "V" if name == "VSR" else "A") for span in (previous, current)]
    return question(tools, name, schema, *clips, earlier=earlier, context={"update": update})


def dependency(tools: Tools, source: Excerpt, current: Excerpt, source_prompt: str, update: str) -> Question:
    """HDF, with whether its source was established."""
    return question(
        tools,
        "HDF",
        fields(source_state_established=FLAG, dependency_following_score=nullable(_RATING), reason=WORDS),
        source,
        current,
        earlier=fields(
            reason=TEXT, source_state_established=FLAG, dependency_following_score=nullable(SCORE)
        ),
        context={"source_prompt": source_prompt, "update": update},
        check=lambda verdict: check_dependency(
            verdict["source_state_established"], verdict["dependency_following_score"]
        ),
    )
