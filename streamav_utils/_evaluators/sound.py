"""What the expert models that listen have in common."""

from dataclasses import replace

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.features import Job, Planned, Score
from streamav_utils.timeline import TOLERANCE_S, Span


def as_16_bit(sound: np.ndarray) -> np.ndarray:
    """The official evaluator hands its models 16-bit WAV files, which clip and have a floor."""
    return np.clip(np.rint(sound * 32768), -32768, 32767) / np.float32(32768)


def is_silent(*sounds: np.ndarray) -> bool:
    return not any(as_16_bit(sound).any() for sound in sounds)


def heard(job: Job, span: Span) -> Span:
    """A span, up to where the sound ends."""
    assert job.media.audio
    return Span(span.start_s, min(span.end_s, job.media.audio.end_s))


def flag_silence(score: Score, *values: Value) -> Score:
    """Models give silence a plausible score, which the official evaluator keeps."""
    if not all(value["silent"] for value in values):
        return score
    return replace(score, reason="the sound is digital silence", flag="silent")


def flag_partial_sound(job: Job, planned: Planned) -> Planned:
    """Where the sound covers only part of the video, every part's score says so, since their mean does too."""
    audio, length_s = job.media.audio, min(job.timeline.whole.end_s, job.media.duration_s)
    if not audio or (audio.start_s <= TOLERANCE_S and audio.end_s >= length_s - TOLERANCE_S):
        return planned
    covered = f"{max(audio.start_s, 0):.1f} to {min(audio.end_s, length_s):.1f} s"

    def score(*values: Value) -> Score:
        result = planned.score(*values)
        result = result if isinstance(result, Score) else Score(result)
        reason = "; ".join(
            filter(None, [result.reason, f"the sound covers only {covered} of {length_s:.1f} s"])
        )
        return replace(result, reason=reason, flag=result.flag or "partial_sound")

    return replace(planned, score=score, stand_in=True)
