"""StreamAV-Bench's questions: the media, context and reply of each, as in the official evaluator."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from streamav_utils._planning import Tools
from streamav_utils.judge._asking import settings_of
from streamav_utils.judge._local import explain, fill
from streamav_utils.judge._rubrics import Rubric, load_rubrics
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    Clip,
    Probe,
    Question,
    Schema,
    Verdict,
    fields,
    nullable,
)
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
WHOLE_PROMPT = "prompt"


class Criterion(NamedTuple):
    criterion_id: str
    dimension: str
    modality: str
    question: str


def rubric(tools: Tools, name: str) -> Rubric:
    return tools.once("rubrics", lambda: load_rubrics(settings_of(tools).rubrics))[name]


def question(tools: Tools, name: str, schema: Schema, *media: Clip, **rest: Any) -> Question:
    """A question under a named rubric. Its probes are the rubric's, unless given."""
    found = rubric(tools, name)
    rest.setdefault("probes", {field: Probe(text) for field, text in found.probes.items()})
    return Question(name, found.text, schema, media, version=found.version, **rest)


def each_once(key: str, field: str, ids: Sequence[str]) -> Callable[[Verdict], None]:
    """A check that the list under `key` has one entry for each id."""

    def check(verdict: Verdict) -> None:
        if sorted(entry[field] for entry in verdict[key]) != sorted(ids):
            raise ValueError(f"{', '.join(ids)} must each be answered exactly once")

    return check


def quality(tools: Tools, name: str, span: Span) -> Question:
    """VQ or AQ."""
    schema = fields(reason=TEXT, **dict.fromkeys(QUALITIES[name], SCORE))
    return question(tools, name, schema, Clip(span, "V" if name == "VQ" else "AV"))


def adherence(tools: Tools, name: str, clip: Clip, criteria: Sequence[Criterion]) -> Question:
    """VIF, AIF, or one end of VID or AID. The generation prompt is not sent."""
    ids = [criterion.criterion_id for criterion in criteria]
    answer = fields(id={"type": "string", "enum": ids}, reason=TEXT, score=SCORE)
    whole = rubric(tools, "VIF").probes[WHOLE_PROMPT]
    return question(
        tools,
        name,
        fields(answers={"type": "array", "items": answer, "minItems": len(ids), "maxItems": len(ids)}),
        clip,
        context={"criteria": [criterion._asdict() for criterion in criteria]},
        check=each_once("answers", "id", ids),
        probes={
            id_: Probe(whole.replace("{prompt}", text) if dimension == WHOLE_PROMPT else text)
            for id_, dimension, _, text in criteria
        },
        read=_read_answers,
    )


def response(tools: Tools, name: str, clip: Clip, update: str) -> Question:
    """VUF or AUF, with the latencies, which the update's window bounds."""
    latest_s = max(math.ceil(round(clip.span.duration_s / LATENCY_STEP_S, 6)) - 1, 0) * LATENCY_STEP_S
    latency = nullable({"type": "number", "minimum": 0, "maximum": latest_s})
    schema = fields(
        metric={"type": "string", "enum": [name]},
        evidence=TEXT,
        started=FLAG,
        onset_latency_s=latency,
        target_achievement_latency_s=latency,
        fulfillment_score=SCORE,
    )
    shown = rubric(tools, "VUF").probes["shown"].replace("{update}", update)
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
        probes={"shown": Probe(shown, each_frame=True)},
        read=partial(_read_response, name),
    )


def continuity(tools: Tools, name: str, span: Span, update: str, update_s: float) -> Question:
    """PVC's judged part, or PAC."""
    clip = Clip(span, "V", fps=6, max_width=480) if name == "PVC" else Clip(span, "A")
    schema = fields(reason=TEXT, **dict.fromkeys(FLAGS[name], FLAG), score=SCORE)
    context = {"update": update, "update_at_s": round(update_s - span.start_s, 3)}
    return question(tools, name, schema, clip, context=context)


def retention(tools: Tools, name: str, previous: Span, current: Span, update: str) -> Question:
    """VSR or ASR."""
    if name == "VSR":
        rating = fields(reason=TEXT, score=SCORE)
        schema = fields(subject_retention=rating, environment_retention=rating)
    else:
        schema = fields(reason=TEXT, audio_retention_score=SCORE)
    clips = [Clip(span, "V" if name == "VSR" else "A") for span in (previous, current)]
    return question(tools, name, schema, *clips, context={"update": update})


def dependency(tools: Tools, source: Clip, current: Clip, source_prompt: str, update: str) -> Question:
    """HDF, with whether its source was established."""
    probes = rubric(tools, "HDF").probes
    return question(
        tools,
        "HDF",
        fields(reason=TEXT, source_state_established=FLAG, dependency_following_score=nullable(SCORE)),
        source,
        current,
        context={"source_prompt": source_prompt, "update": update},
        check=lambda verdict: check_dependency(
            verdict["source_state_established"], verdict["dependency_following_score"]
        ),
        probes={
            "established": Probe(probes["established"].replace("{source_prompt}", source_prompt), (0,)),
            "followed": Probe(probes["followed"].replace("{update}", update)),
        },
        read=_read_dependency,
    )


def _score(probability: float) -> float:
    return fill(SCORE, {"": probability}, "")


def _read_answers(readings: dict[str, float]) -> Verdict:
    return {
        "answers": [
            {"id": id_, "reason": f"P(yes) {probability:.2f}", "score": _score(probability)}
            for id_, probability in readings.items()
        ]
    }


def _read_response(name: str, readings: dict[str, list[list[float]]]) -> Verdict:
    """Achieved at the first frame that more likely than not shows the update; a beginning cannot be told."""
    frames = readings["shown"]
    first_s = next((t // LATENCY_STEP_S * LATENCY_STEP_S for t, yes in frames if yes >= 0.5), None)
    return {
        "metric": name,
        "evidence": explain({f"at {time_s:g} s": yes for time_s, yes in frames}),
        "started": first_s is not None,
        "onset_latency_s": first_s,
        "target_achievement_latency_s": first_s,
        "fulfillment_score": _score(max(yes for _, yes in frames)),
    }


def _read_dependency(readings: dict[str, float]) -> Verdict:
    established = readings["established"] >= 0.5
    return {
        "reason": explain(readings),
        "source_state_established": established,
        "dependency_following_score": _score(readings["followed"]) if established else None,
    }
