"""Instruction adherence (paper, B.3): the judge rates a clip against each criterion of its case's checklist."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Literal

from streamav_utils.features import Job, require_sound
from streamav_utils.judge.asking import question
from streamav_utils.judge.questions import WORDS, Excerpt, Verdict, each_once, fields
from streamav_utils.judge.written_cases import criteria
from streamav_utils.metrics.asking import RATING, Asked
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import ADHERENCE, metric, needs_two_intervals
from streamav_utils.timeline import Span

_Modality = Literal["video", "audio"]
_ANSWERS = fields(
    answers={"type": "array", "items": fields(id=WORDS, reason=WORDS, score=RATING), "minItems": 1}
)


def ask_checklist(rubric: str, modality: _Modality, clip: Clip) -> Asked:
    """Ask about each criterion of a modality, over the whole clip. The generation prompt is not sent."""
    return _checklist_questions(rubric, modality, clip.job, clip.span)


def ask_checklist_at_both_ends(rubric: str, modality: _Modality, clip: Clip) -> Asked:
    """Ask about each criterion of a modality twice: in the first interval, and in the last."""
    if len(clip.intervals) < 2:
        raise needs_two_intervals(clip.span)
    return _checklist_questions(rubric, modality, clip.job, clip.intervals[0], clip.intervals[-1])


def _checklist_questions(rubric: str, modality: _Modality, job: Job, *spans: Span) -> Asked:
    for span in spans if modality == "audio" else ():
        require_sound(job, span)
    listed, note = criteria(job, modality)
    excerpts = [Excerpt(span, "AV" if modality == "audio" else "V") for span in spans]
    if spans[0] == job.timeline.whole and len(job.timeline.intervals) > 1:
        excerpts = [replace(excerpts[0], max_width=480, crf=28, sound_bit_rate=96_000)]
    context = {"criteria": [criterion._asdict() for criterion in listed]}
    check = each_once("answers", "id", [criterion.criterion_id for criterion in listed])
    return Asked(
        [question(job.tools, rubric, _ANSWERS, one, context=context, check=check) for one in excerpts], note
    )


_FULFILMENT = {
    "family": ADHERENCE,
    "track": "progressive",
    "per": "whole",
    "direction": "higher",
    "range": (1, 5),
}
_DRIFT = _FULFILMENT | {"direction": "lower", "range": (0, 4)}


@metric(**_FULFILMENT, senses="picture", ask=partial(ask_checklist, "VIF", "video"))
def VIF(clip: Clip) -> Result:
    """Video instruction fulfilment.

    The mean of the judge's ratings of the checklist's picture criteria, over the whole video.
    """
    return fulfilment(clip.verdict)


@metric(**_FULFILMENT, senses="both", ask=partial(ask_checklist, "AIF", "audio"))
def AIF(clip: Clip) -> Result:
    """Audio instruction fulfilment.

    The mean of the judge's ratings of the checklist's sound criteria, over the whole video.
    """
    return fulfilment(clip.verdict)


def fulfilment(verdict: Verdict) -> Result:
    """Return the mean of a verdict's ratings, with each criterion's rating and reason."""
    ratings = _ratings(verdict)
    return Result(fmean(ratings.values()), reason=_reasons(verdict), detail=ratings)


@metric(**_DRIFT, senses="picture", ask=partial(ask_checklist_at_both_ends, "VID", "video"))
def VID(clip: Clip) -> Result:
    """Video instruction drift.

    The mean over the picture criteria of the absolute change in rating from the first interval to the last.
    """
    return instruction_drift(*clip.verdicts)


@metric(**_DRIFT, senses="both", ask=partial(ask_checklist_at_both_ends, "AID", "audio"))
def AID(clip: Clip) -> Result:
    """Audio instruction drift.

    The mean over the sound criteria of the absolute change in rating from the first interval to the last.
    """
    return instruction_drift(*clip.verdicts)


def instruction_drift(first: Verdict, last: Verdict) -> Result:
    """Return how far the criteria's ratings moved between two verdicts, with each one's change."""
    early, late = _ratings(first), _ratings(last)
    changes = {name: late[name] - early[name] for name in early}
    ends = {"early": fmean(early.values()), "late": fmean(late.values())}
    return Result(
        mean_absolute_change(early, late),
        reason=f"First interval: {_reasons(first)}. Last interval: {_reasons(last)}",
        detail=ends | {"signed": ends["late"] - ends["early"]} | changes,
    )


def mean_absolute_change(early: Mapping[str, float], late: Mapping[str, float]) -> float:
    """Return the mean over criteria of the absolute change (A2), so that a gain on one cancels no loss on another."""
    return fmean(abs(late[name] - early[name]) for name in early)


def opening_prompt(job: Job) -> Mapping[str, Span]:
    """Return the time before the first update."""
    return {"P0": job.timeline.windows["P0"]}


_OPENING = _FULFILMENT | {"track": "interactive", "per": opening_prompt}


@metric(**_OPENING, name="Initial-VIF", comes_with="VIF", senses="picture", ask=VIF.options.ask)
def Initial_VIF(clip: Clip) -> Result:
    """Video fulfilment of the opening prompt.

    VIF of an interactive case, up to its first update.
    """
    return fulfilment(clip.verdict)


@metric(**_OPENING, name="Initial-AIF", comes_with="AIF", senses="both", ask=AIF.options.ask)
def Initial_AIF(clip: Clip) -> Result:
    """Audio fulfilment of the opening prompt.

    AIF of an interactive case, up to its first update.
    """
    return fulfilment(clip.verdict)


def _ratings(verdict: Verdict) -> dict[str, float]:
    return {answer["id"]: answer["score"] for answer in verdict["answers"]}


def _reasons(verdict: Verdict) -> str:
    return "; ".join(f"{answer['id']}: {answer['reason']}" for answer in verdict["answers"])
