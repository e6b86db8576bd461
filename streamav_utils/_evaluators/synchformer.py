"""The official AVSync and its drift: Synchformer on each interval's first and last 4.8 s."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamav_utils._evaluators.alignment import spread
from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.sound import flag_silence, is_silent
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, require_sound
from streamav_utils.media import MediaInfo, Sound, Views, through_aac
from streamav_utils.metrics.quality import likeliest_offsets
from streamav_utils.models.catalogue import SYNCHFORMER
from streamav_utils.models.handles import handle
from streamav_utils.timeline import TOLERANCE_S, Span

WINDOW_S = 4.8
_FPS, _FRAMES = 25, 125
_RATE = 16_000
# Officially 10 s, but the model reads under 5 and the encoder looks little further ahead.
_PADDED_S = 5.5


def plan(job: Job) -> Iterator[Planned]:
    if job.wants("AVSync", "AVSync-D") and job.tools.profile.evaluators.AVSync == SYNCHFORMER.name:
        evaluator = handle(job.tools, SYNCHFORMER).evaluator
        yield from per_interval(job, "AVSync", evaluator, partial(features, job, 2), score)


def features(job: Job, count: int, span: Span) -> list[Feature]:
    """Evenly spaced windows. Each value has `logits`, and `time_s` at the window's middle."""
    require_sound(job, span, min(WINDOW_S, span.duration_s) - TOLERANCE_S)
    if span.duration_s < WINDOW_S - 1e-6:
        raise NotApplicable(
            f"too short: Synchformer takes windows of {WINDOW_S:g} s, and this is {span.duration_s:g} s"
        )
    assert job.media.audio
    model = handle(job.tools, SYNCHFORMER)
    return [
        model.feature(
            "window",
            [Views(tuple(window_frames(job.media, window)), None), Sound(window)],
            partial(_window, job.media.audio.rate, window),
        )
        for window in spread(span, WINDOW_S, count)
    ]


def score(*windows: Value) -> Score:
    offsets, confidences = likeliest_offsets(np.stack([window["logits"] for window in windows]))
    detail = {"offsets_s": offsets, "confidences": confidences.astype(float).round(4)}
    # Silence in any window gives an offset that means nothing.
    silent = {"silent": any(window["silent"] for window in windows)}
    return flag_silence(Score(float(np.abs(offsets).mean()), detail=detail), silent)


def window_frames(media: MediaInfo, window: Span) -> np.ndarray:
    """The 125 frames that the official transcode to 25 fps gives, the window's last being held.

    Its reader ignores timestamps, so a window that opens between frames starts at the next one.
    """
    indices = media.within(window)
    if not len(indices):
        return np.repeat(media.resampled(window, _FPS)[0], _FRAMES)
    times = np.append(media.frame_times[indices], media.frame_times[indices[-1]] + 1 / media.fps)
    # Ties are common, and fall as ffmpeg rounds the start to the time scale that it gives an MP4 file.
    scale = media.fps * 2 ** math.ceil(math.log2(10_000 / media.fps))
    *ticks, end = np.floor((times - round(window.start_s * scale) / scale) * _FPS + 0.5 + 1e-6)
    wanted = np.minimum(ticks[0] + np.arange(_FRAMES), max(end - 1, ticks[0]))
    return indices[np.searchsorted(ticks, wanted, side="right") - 1]


def transcoded(sound: np.ndarray, rate: int) -> np.ndarray:
    """A window of (channels, samples) padded with silence, after the official trip through AAC at 16 kHz."""
    sound = sound if len(sound) <= 2 else sound.mean(axis=0, keepdims=True)
    padded = np.pad(sound, ((0, 0), (0, round(_PADDED_S * rate) - sound.shape[1])))
    return through_aac(padded, rate, _RATE)


def logits(run: Any, frames: np.ndarray, sound: np.ndarray) -> np.ndarray:
    """One window's 21 logits, from its frames at 25 fps and its sound at 16 kHz."""
    from streamav_utils.models import synchformer as models

    seen = run(models.picture_segments(frames))
    heard = run(models.sound_segments(sound), forward=run.network.audio)
    return run(seen[None], heard[None], forward=run.network.fusion)[0]


def _window(rate: int, window: Span, run: Any, frames: np.ndarray, sound: np.ndarray) -> Value:
    return {
        "logits": logits(run, frames, transcoded(sound, rate)),
        "time_s": window.start_s + WINDOW_S / 2,
        "silent": is_silent(sound),
    }
