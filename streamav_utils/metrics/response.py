"""Response to a prompt update (paper, B.5 and D.4).

A latency is in seconds of video from the update, and is None where the judge never sees it happen.
"""

import math

from streamav_utils.errors import NotApplicable
from streamav_utils.judge.asking import question
from streamav_utils.judge.questions import FLAG, WORDS, Excerpt, Question, Verdict, choice, fields, nullable
from streamav_utils.judge.written_cases import described
from streamav_utils.metrics.asking import PICTURE_ONLY, RATING, Asked, is_heard, not_applicable
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.continuity import around_updates, boundary_score, window_samples
from streamav_utils.metrics.definition import RESPONSE, metric

LATENCY_STEP_S = 0.5
PICTURE_BREAKS = ("generation_break", "deformation", "object_disappear")
SOUND_BREAKS = ("audio_break", "audio_artifact")
_ONSET, _TARGET = "onset_latency_s", "target_achievement_latency_s"


def ask_visual_response(clip: Clip) -> Asked:
    """Ask how well, and how soon, the picture follows an update."""
    update, note = described(clip.job, clip.update, "modality")
    if update.modality == "Audio-only":
        raise not_applicable("the update asks nothing of the picture", note)
    heard = is_heard(clip.job, clip.span)
    asked = _response_question(clip, "VUF", update.visual_prompt or update.prompt, heard)
    return Asked([asked], note, "" if heard else PICTURE_ONLY)


def ask_audio_response(clip: Clip) -> Asked:
    """Ask how well, and how soon, the sound follows an update."""
    update, note = described(clip.job, clip.update, "modality")
    if update.modality == "Video-only":
        raise not_applicable("the update asks nothing of the sound", note)
    return Asked([_response_question(clip, "AUF", update.audio_prompt or update.prompt, heard=True)], note)


def _response_question(clip: Clip, rubric: str, update: str, heard: bool) -> Question:
    latest_s = max(math.ceil(round(clip.span.duration_s / LATENCY_STEP_S, 6)) - 1, 0) * LATENCY_STEP_S
    latency = nullable({"type": "number", "minimum": 0, "maximum": latest_s, "multipleOf": LATENCY_STEP_S})
    schema = fields(
        metric=choice([rubric]),
        started=FLAG,
        fulfillment_score=RATING,
        **{_ONSET: latency, _TARGET: latency},
        evidence=WORDS,
        reason=WORDS,
    )
    excerpt, context = (
        Excerpt(clip.span, "AV" if heard else "V"),
        {"update": update, "latest_time_s": latest_s},
    )
    return question(clip.job.tools, rubric, schema, excerpt, context=context, check=check_response)


def check_response(verdict: Verdict) -> None:
    """Raise `ValueError` for a verdict on an update that contradicts itself, by the official rules."""
    started, onset_s, target_s = verdict["started"], verdict[_ONSET], verdict[_TARGET]
    if not started and (onset_s is not None or target_s is not None):
        raise ValueError("the change never started, yet has a latency")
    if started and onset_s is None:
        raise ValueError("the change started, yet has no onset")
    if onset_s is not None and target_s is not None and target_s < onset_s:
        raise ValueError("the target is achieved before the onset")
    if target_s is not None and verdict["fulfillment_score"] < 3:
        raise ValueError("the target is achieved, yet scores under 3")
    if any(time_s and time_s % LATENCY_STEP_S for time_s in (onset_s, target_s)):
        raise ValueError(f"a latency is not a multiple of {LATENCY_STEP_S} s")


_VISUAL = {"family": RESPONSE, "per": "update", "senses": "picture", "ask": ask_visual_response}
_AUDIO = {
    "family": RESPONSE,
    "per": "update",
    "senses": "sound",
    "needs": ["sound"],
    "ask": ask_audio_response,
}
_LATENCY = {"direction": "lower", "range": (0, None), "unit": "seconds"}
_AT_UPDATES = {"family": RESPONSE, "track": "interactive", "per": around_updates}


@metric(**_VISUAL, direction="higher", range=(1, 5))
def VUF(clip: Clip) -> Result:
    """Video update fulfilment.

    The judge's rating of how well an update's picture part is carried out in its window.
    """
    return update_fulfilment(clip.verdict)


@metric(**_AUDIO, direction="higher", range=(1, 5))
def AUF(clip: Clip) -> Result:
    """Audio update fulfilment.

    The judge's rating of how well an update's sound part is carried out in its window.
    """
    return update_fulfilment(clip.verdict)


def update_fulfilment(verdict: Verdict) -> Result:
    """Return a verdict's rating, with its evidence and timing."""
    timing = {name: verdict[name] for name in ("started", _ONSET, _TARGET)}
    said = dict.fromkeys(verdict[name] for name in ("evidence", "reason") if name in verdict)
    return Result(verdict["fulfillment_score"], reason=" ".join(said), detail=timing)


def ask_visual_continuity(clip: Clip) -> Question:
    return _continuity_question(clip, "PVC", PICTURE_BREAKS, Excerpt(clip.span, "V", fps=6, max_width=480))


def ask_audio_continuity(clip: Clip) -> Question:
    return _continuity_question(clip, "PAC", SOUND_BREAKS, Excerpt(clip.span, "A"))


def _continuity_question(clip: Clip, rubric: str, breaks: tuple[str, ...], excerpt: Excerpt) -> Question:
    schema = fields(score=RATING, **dict.fromkeys(breaks, FLAG), reason=WORDS)
    context = {"update": clip.update.prompt, "update_at_s": round(clip.update.start_s - clip.span.start_s, 3)}
    return question(clip.job.tools, rubric, schema, excerpt, context=context)


@metric(
    **_AT_UPDATES,
    direction="higher",
    range=(1, 5),
    senses="picture",
    features=window_samples,
    ask=ask_visual_continuity,
)
def PVC(clip: Clip) -> Result:
    """Visual continuity at updates.

    0.7 × NBC's formula, put on 1 to 5, + 0.3 × the judge's rating, within ±2 s of an update (paper, A4).
    """
    verdict, detected = clip.verdict, boundary_score(clip.features["luma"], clip.features["change"])
    detail = {"algorithm_score": detected.algorithm_score, "judge_score": verdict.score}
    detail |= {name: verdict[name] for name in PICTURE_BREAKS}
    return Result(
        visual_continuity(detected.algorithm_score, verdict.score), reason=verdict.reason, detail=detail
    )


def visual_continuity(algorithm_score: float, judge_score: float) -> float:
    """Return PVC at one update from two scores of 1 to 5, rounded as officially."""
    return round(0.7 * algorithm_score + 0.3 * judge_score, 4)


@metric(
    **_AT_UPDATES, direction="higher", range=(1, 5), senses="sound", needs=["sound"], ask=ask_audio_continuity
)
def PAC(clip: Clip) -> Result:
    """Audio continuity at updates.

    The judge's rating of the sound's continuity within ±2 s of an update.
    """
    verdict = clip.verdict
    return Result(verdict.score, reason=verdict.reason, detail={name: verdict[name] for name in SOUND_BREAKS})


@metric(**_VISUAL, direction="higher", range=(0, 1), unit="rate")
def PVUAR(clip: Clip) -> bool:
    """Visual update achievement.

    The share of picture updates for which the judge gives a time of achievement, which needs a rating of 3.
    """
    return clip.verdict.target_achievement_latency_s is not None


@metric(**_AUDIO, direction="higher", range=(0, 1), unit="rate")
def PAUAR(clip: Clip) -> bool:
    """Audio update achievement.

    The share of sound updates for which the judge gives a time of achievement, which needs a rating of 3.
    """
    return clip.verdict.target_achievement_latency_s is not None


@metric(**_VISUAL, **_LATENCY, conditional=True)
def PVRL(clip: Clip) -> float:
    """Visual response latency.

    The time from a picture update to its achievement, over the updates that were achieved.
    """
    return latency(clip.verdict)


@metric(**_AUDIO, **_LATENCY, conditional=True)
def PARL(clip: Clip) -> float:
    """Audio response latency.

    The time from a sound update to its achievement, over the updates that were achieved.
    """
    return latency(clip.verdict)


def latency(verdict: Verdict) -> float:
    """Return when an update was achieved, or abstain if it never was."""
    if verdict[_TARGET] is None:
        raise NotApplicable("the update was not achieved")
    return verdict[_TARGET]


@metric(**_VISUAL, **_LATENCY, name="SA-PVRL", comes_with="PVRL")
def SA_PVRL(clip: Clip) -> float:
    """Visual response latency, counting missed updates.

    PVRL over every picture update, where an unachieved one counts as its whole window (paper, A6).
    """
    return success_adjusted_latency(clip.verdict.target_achievement_latency_s, clip.span.duration_s)


@metric(**_AUDIO, **_LATENCY, name="SA-PARL", comes_with="PARL")
def SA_PARL(clip: Clip) -> float:
    """Audio response latency, counting missed updates.

    PARL over every sound update, where an unachieved one counts as its whole window (paper, A6).
    """
    return success_adjusted_latency(clip.verdict.target_achievement_latency_s, clip.span.duration_s)


def success_adjusted_latency(latency_s: float | None, window_s: float) -> float:
    return window_s if latency_s is None else latency_s
