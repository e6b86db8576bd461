"""What the expert models that listen have in common."""

from dataclasses import replace

import numpy as np

from streamav_utils._cache import Value
from streamav_utils._planning import Job, Score
from streamav_utils.timeline import Span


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
    return replace(score, reason="the sound is digital silence", detail=score.detail | {"flag": "silent"})
