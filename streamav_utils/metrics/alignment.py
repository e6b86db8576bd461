"""Whether the sound fits the picture: AVAlign, and AVAlign-Dense, from ImageBind's embeddings."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, require_sound
from streamav_utils.media import MediaInfo, Sound, View, Views
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import DENSE, QUALITY, metric
from streamav_utils.metrics.extractors import (
    Extractor,
    as_16_bit,
    flag_silence,
    is_silent,
    joined,
    until_sound_ends,
)
from streamav_utils.metrics.quality import unit
from streamav_utils.models.catalogue import IMAGEBIND
from streamav_utils.models.handles import Handle
from streamav_utils.profiles import Profile
from streamav_utils.timeline import TOLERANCE_S, Span

WINDOW_S = 2.0
IMAGEBIND_VIEW = View(224, "bilinear", crop=False)
_PICTURE_WINDOWS, _SOUND_WINDOWS = 5, 3
_WINDOWS_AT_ONCE = 5
_READS = ("interval", "AVAlign evaluator", "precision")


def imagebind(request: Callable[..., Any], profile: Profile) -> Extractor | None:
    """Return ImageBind's embeddings as `request` samples them, if the profile has the model."""
    return Extractor(request, (IMAGEBIND,), hears=True) if profile.evaluators.AVAlign else None


def official_windows(clip: Clip, model: Handle) -> list[Feature]:
    """Request the embeddings of five windows of picture and three of sound, spread over a clip."""
    job, span = clip.job, clip.span
    require_window(job, span, WINDOW_S, "ImageBind takes clips")
    return [
        _picture_embeddings(job, model, spread(_shown(job.media, span), WINDOW_S, _PICTURE_WINDOWS)),
        _sound_embeddings(job, model, spread(until_sound_ends(job, span), WINDOW_S, _SOUND_WINDOWS)),
    ]


@metric(
    family=QUALITY,
    direction="higher",
    range=(-1, 1),
    senses="both",
    features=partial(imagebind, official_windows),
    reads=_READS,
)
def AVAlign(clip: Clip) -> Result:
    """Audio-video alignment.

    The cosine between ImageBind's mean embedding of five 2 s windows of picture and that of three of sound.
    """
    picture, sound = clip.features
    return flag_silence(Result(alignment(picture["embeddings"], sound["embeddings"])), sound["silent"])


def alignment(video: np.ndarray, audio: np.ndarray) -> float:
    """Return the cosine between the mean unit embedding of the picture's views and that of the sound's.

    Both are (..., size), and need not have as many rows.
    """
    seen, heard = (unit(unit(x).reshape(-1, x.shape[-1]).mean(axis=0)) for x in (video, audio))
    return float(seen @ heard)


def covering_windows(clip: Clip, model: Handle) -> list[Feature]:
    """Request the embeddings of windows that leave no gap: the picture's and the sound's in turn."""
    require_window(clip.job, clip.span, WINDOW_S, "ImageBind takes clips")
    windows = covering(clip.span, WINDOW_S)
    return [
        embeddings(clip.job, model, windows[start : start + _WINDOWS_AT_ONCE])
        for start in range(0, len(windows), _WINDOWS_AT_ONCE)
        for embeddings in (_picture_embeddings, _sound_embeddings)
    ]


@metric(
    name="AVAlign-Dense",
    family=DENSE,
    direction="higher",
    range=(-1, 1),
    senses="both",
    features=partial(imagebind, covering_windows),
    reads=_READS,
    by_default=False,
)
def AVAlign_Dense(clip: Clip) -> Result:
    """AVAlign over every second.

    AVAlign on 2 s windows that cover the whole interval, with each window's value as a curve.
    """
    pictures, sounds = clip.features[::2], clip.features[1::2]
    seen, heard = joined(pictures), joined(sounds)
    times = np.mean(covering(clip.span, WINDOW_S), axis=1)
    curve = [alignment(*window) for window in zip(seen, heard, strict=True)]
    result = Result(alignment(seen, heard), curve={"AVAlign-Dense": (times, curve)})
    return flag_silence(result, all(sound["silent"] for sound in sounds))


def require_window(job: Job, span: Span, length_s: float, model_takes: str) -> None:
    """Raise `NotApplicable` unless a span holds one of a model's windows, with its sound."""
    require_sound(job, span, min(length_s, span.duration_s) - TOLERANCE_S)
    if span.duration_s < length_s - 1e-6:
        raise NotApplicable(f"too short: {model_takes} of {length_s:g} s, and this is {span.duration_s:g} s")


@lru_cache  # The videos of a study have the same intervals.
def spread(span: Span, length_s: float, count: int) -> tuple[Span, ...]:
    """Return evenly spaced windows, the first at the span's start and the last at its end."""
    starts = np.linspace(span.start_s, max(span.end_s - length_s, span.start_s), count)
    return tuple(Span(round(start, 9), round(start + length_s, 9)) for start in starts.tolist())


def covering(span: Span, length_s: float) -> tuple[Span, ...]:
    """Return the fewest evenly spaced windows that leave no gap."""
    return spread(span, length_s, math.ceil(span.duration_s / length_s - 1e-6))


def end_frames(frame_times: np.ndarray, windows: Sequence[Span]) -> np.ndarray:
    """Return the index of each window's first frame and of its last, in turn."""
    edges = np.searchsorted(frame_times, np.array(windows) - 1e-6)
    last = np.maximum(edges[:, 1] - 1, 0)
    return np.stack([np.minimum(edges[:, 0], last), last], axis=1).ravel()


def _shown(media: MediaInfo, span: Span) -> Span:
    """Return the time from a span's first frame to the end of its last, which cutting it out would give."""
    times = media.frame_times[media.within(span)]
    return Span(float(times[0]), float(times[-1]) + 1 / media.fps) if len(times) else span


def _picture_embeddings(job: Job, model: Handle, windows: Sequence[Span]) -> Feature:
    """Request `embeddings` of (windows, 3 crops, size)."""

    def arrange(pairs: np.ndarray) -> list[np.ndarray]:
        from streamav_utils.models.imagebind import crops

        return [crops(pairs)]

    def compute(run: Any, views: np.ndarray) -> Value:
        return {"embeddings": run(views).reshape(len(windows), 3, -1)}

    pairs = Views(tuple(end_frames(job.media.frame_times, windows)), IMAGEBIND_VIEW)
    return model.feature("picture", [pairs], compute, arrange)


def _sound_embeddings(job: Job, model: Handle, windows: Sequence[Span]) -> Feature:
    """Request `embeddings` of (windows, size), and whether they are all `silent`."""

    def arrange(*sounds: np.ndarray) -> tuple[np.ndarray, bool]:
        from streamav_utils.models.imagebind import filterbank

        assert job.media.audio
        mels = np.stack([filterbank(as_16_bit(sound), job.media.audio.rate) for sound in sounds])
        return mels, is_silent(*(sound[:1] for sound in sounds))

    def compute(run: Any, mels: np.ndarray, silent: bool) -> Value:
        return {"embeddings": run(mels, forward=run.network.audio), "silent": silent}

    return model.feature("sound", [Sound(window) for window in windows], compute, arrange)
