"""What the metrics that listen through a model have in common."""

from dataclasses import replace

import numpy as np

from streamav_utils.features import Job
from streamav_utils.metrics.clip import Result
from streamav_utils.timeline import Span


def as_16_bit(sound: np.ndarray) -> np.ndarray:
    """Return sound as a 16-bit WAV file would hold it, which is how the official evaluator passes it on."""
    return np.clip(np.rint(sound * 32768), -32768, 32767) / np.float32(32768)


def is_silent(*sounds: np.ndarray) -> bool:
    return not any(as_16_bit(sound).any() for sound in sounds)


def until_sound_ends(job: Job, span: Span) -> Span:
    assert job.media.audio
    return Span(span.start_s, min(span.end_s, job.media.audio.end_s))


def flag_silence(result: Result, silent: bool) -> Result:
    """Return a result, flagged if its sound was silent. Models give silence a plausible score, which is kept."""
    return replace(result, reason="the sound is digital silence", flag="silent") if silent else result
