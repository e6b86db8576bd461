"""The `laptop` AVSync: librosa's onsets against the fall in frame-to-frame motion."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamav_utils._cache import Value
from streamav_utils._evaluators._intervals import per_interval, require_sound
from streamav_utils._planning import Feature, Job, Planned, Score
from streamav_utils.errors import NotApplicable
from streamav_utils.media import FrameChange, Sound
from streamav_utils.metrics.sync import RATE_HZ, estimate_offset, motion_fall
from streamav_utils.timeline import Span

_EVALUATOR = "onset-motion"
_SAMPLE_RATE = 16_000


def plan(job: Job) -> Iterator[Planned]:
    def features(span: Span) -> list[Feature]:
        require_sound(job, span, shortest_s=1.0)
        assert job.media.audio
        compute = partial(_curves, span, job.media.audio.rate)
        return [Feature({"feature": _EVALUATOR}, (Sound(span), FrameChange(span)), compute)]

    if job.tools.profile.evaluators.AVSync == _EVALUATOR:
        yield from per_interval(job, "AVSync", _EVALUATOR, features, _score)


def _curves(span: Span, rate: int, sound: np.ndarray, motion: Value) -> Value:
    import librosa

    mono = librosa.resample(sound.mean(axis=0), orig_sr=rate, target_sr=_SAMPLE_RATE)
    frames: dict[str, Any] = {"sr": _SAMPLE_RATE, "hop_length": _SAMPLE_RATE // RATE_HZ, "n_fft": 512}
    # Perceived loudness, not decibels, in which faint sounds would count as much as impacts.
    loudness = librosa.feature.melspectrogram(y=mono, n_mels=64, **frames) ** 0.3
    onsets = librosa.onset.onset_strength(S=loudness, **frames)
    return {
        "onsets": onsets,
        "falls": motion_fall(motion["times"] - span.start_s, motion["change"], len(onsets)),
    }


def _score(curves: Value) -> Score:
    offset = estimate_offset(curves["onsets"], curves["falls"])
    if offset is None:
        raise NotApplicable("nothing to align: the sound is silent or the picture still")
    detail = {"offset_s": offset.offset_s, "peak": round(offset.peak, 4), "rival": round(offset.rival, 4)}
    flag = {"flag": "ambiguous"} if offset.ambiguity else {}
    return Score(abs(offset.offset_s), offset.ambiguity, detail | flag)
