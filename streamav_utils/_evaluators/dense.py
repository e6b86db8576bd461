"""AVAlign and AVSync over every second, with their curves. They need ImageBind and Synchformer."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamav_utils._evaluators import alignment, synchformer
from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.sound import flag_silence
from streamav_utils.cache import Value
from streamav_utils.features import Feature, Job, Planned, Score
from streamav_utils.metrics import quality
from streamav_utils.models.catalogue import models_for
from streamav_utils.models.handles import handle
from streamav_utils.timeline import Span

_CLIPS_AT_ONCE = 5


def plan(job: Job) -> Iterator[Planned]:
    for metric, features, score in _METRICS:
        if job.wants(metric) and (models := models_for(job.tools.profile, metric)):
            evaluator = handle(job.tools, models[0]).evaluator
            for planned in per_interval(job, metric, evaluator, partial(features, job), score):
                yield replace(planned, score=partial(score, planned.span)) if planned.features else planned


def _covering(span: Span, length_s: float) -> int:
    """The fewest windows that leave no gap."""
    return math.ceil(span.duration_s / length_s - 1e-6)


def _sync_features(job: Job, span: Span) -> list[Feature]:
    """The first and last windows are the official ones, and share their cache entries."""
    return synchformer.features(job, _covering(span, synchformer.WINDOW_S), span)


def _sync_score(_: Span, *windows: Value) -> Score:
    score, times = synchformer.score(*windows), np.array([window["time_s"] for window in windows])
    curves = {"offset": score.detail["offsets_s"], "confidence": score.detail["confidences"]}
    return replace(score, series={f"AVSync-Dense {name}": (times, curve) for name, curve in curves.items()})


def _clips(span: Span) -> list[Span]:
    return alignment.spread(span, alignment.CLIP_S, _covering(span, alignment.CLIP_S))


def _alignment_features(job: Job, span: Span) -> list[Feature]:
    """The picture's and the sound's in turn, for each few clips."""
    alignment.require_clip(job, span)
    clips = _clips(span)
    return [
        embeddings(job, clips[start : start + _CLIPS_AT_ONCE])
        for start in range(0, len(clips), _CLIPS_AT_ONCE)
        for embeddings in (alignment.picture_embeddings, alignment.sound_embeddings)
    ]


def _alignment_score(span: Span, *values: Value) -> Score:
    seen, heard = (np.concatenate([value["embeddings"] for value in values[side::2]]) for side in (0, 1))
    curve = np.array([quality.alignment(*clip) for clip in zip(seen, heard, strict=True)])
    score = Score(
        quality.alignment(seen, heard), series={"AVAlign-Dense": (np.mean(_clips(span), axis=1), curve)}
    )
    return flag_silence(score, *values[1::2])


_METRICS: tuple[tuple[str, Callable[..., list[Feature]], Callable[..., Score]], ...] = (
    ("AVAlign-Dense", _alignment_features, _alignment_score),
    ("AVSync-Dense", _sync_features, _sync_score),
)
