"""AVAlign and its drift: ImageBind on 5 clips of picture and 3 of sound, each of 2 s."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.sound import as_16_bit, flag_silence, heard, is_silent
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, require_sound
from streamav_utils.media import MediaInfo, Sound, View, Views
from streamav_utils.metrics.quality import alignment
from streamav_utils.models.catalogue import IMAGEBIND
from streamav_utils.models.handles import handle
from streamav_utils.timeline import TOLERANCE_S, Span

CLIP_S = 2.0
VIEW = View(224, "bilinear", crop=False)
_PICTURE_CLIPS, _SOUND_CLIPS = 5, 3


def plan(job: Job) -> Iterator[Planned]:
    if job.wants("AVAlign", "AVAlign-D") and job.tools.profile.evaluators.AVAlign:
        evaluator = handle(job.tools, IMAGEBIND).evaluator
        yield from per_interval(job, "AVAlign", evaluator, partial(alignment_features, job), alignment_score)


def alignment_features(job: Job, span: Span) -> list[Feature]:
    """The picture's and the sound's, for `alignment_score`. Raises `NotApplicable` for a span that is mute or short."""
    require_clip(job, span)
    return [
        picture_embeddings(job, spread(seen(job.media, span), CLIP_S, _PICTURE_CLIPS)),
        sound_embeddings(job, spread(heard(job, span), CLIP_S, _SOUND_CLIPS)),
    ]


def alignment_score(picture: Value, sound: Value) -> Score:
    return flag_silence(Score(alignment(picture["embeddings"], sound["embeddings"])), sound)


def require_clip(job: Job, span: Span) -> None:
    require_sound(job, span, min(CLIP_S, span.duration_s) - TOLERANCE_S)
    if span.duration_s < CLIP_S - 1e-6:
        raise NotApplicable(
            f"too short: ImageBind takes clips of {CLIP_S:g} s, and this is {span.duration_s:g} s"
        )


def seen(media: MediaInfo, span: Span) -> Span:
    """From a span's first frame to the end of its last, which is what cutting it out would give."""
    times = media.frame_times[media.within(span)]
    return Span(float(times[0]), float(times[-1]) + 1 / media.fps) if len(times) else span


def spread(span: Span, length_s: float, count: int) -> list[Span]:
    """Evenly spaced windows, the first at the span's start and the last at its end."""
    starts = np.linspace(span.start_s, max(span.end_s - length_s, span.start_s), count)
    return [Span(round(start, 9), round(start + length_s, 9)) for start in starts.tolist()]


def end_frames(frame_times: np.ndarray, clips: Sequence[Span]) -> np.ndarray:
    """The index of each clip's first frame and of its last, in turn."""
    edges = np.searchsorted(frame_times, np.array(clips) - 1e-6)
    last = np.maximum(edges[:, 1] - 1, 0)
    return np.stack([np.minimum(edges[:, 0], last), last], axis=1).ravel()


def picture_embeddings(job: Job, clips: Sequence[Span]) -> Feature:
    """The value has `embeddings` of (clips, 3 crops, size)."""
    pairs = Views(tuple(end_frames(job.media.frame_times, clips)), VIEW)
    return handle(job.tools, IMAGEBIND).feature("picture", [pairs], _see)


def sound_embeddings(job: Job, clips: Sequence[Span]) -> Feature:
    """The value has `embeddings` of (clips, size)."""
    assert job.media.audio
    taps = [Sound(clip) for clip in clips]
    return handle(job.tools, IMAGEBIND).feature("sound", taps, partial(_hear, job.media.audio.rate))


def _see(run: Any, pairs: np.ndarray) -> Value:
    from streamav_utils.models import imagebind as models

    return {"embeddings": run(models.crops(pairs)).reshape(len(pairs) // 2, 3, -1)}


def _hear(rate: int, run: Any, *clips: np.ndarray) -> Value:
    from streamav_utils.models import imagebind as models

    mels = np.stack([models.filterbank(as_16_bit(clip), rate) for clip in clips])
    return {"embeddings": run(mels, forward=run.network.audio), "silent": is_silent(*(c[:1] for c in clips))}
