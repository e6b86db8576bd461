"""NBC at a system's chunk boundaries, and the detector's part of PVC at prompt switches."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, unscored
from streamav_utils.media import BoundaryStream, BoundaryWindow
from streamav_utils.metrics.continuity import (
    HALF_WINDOW_S,
    SAMPLE_FPS,
    boundary_score,
    scorable,
    scores_at,
)
from streamav_utils.timeline import Span

_EVALUATOR = "boundary-detector"


def plan(job: Job) -> Iterator[Planned]:
    if job.wants("NBC"):
        try:
            yield _plan_nbc(job)
        except NotApplicable as why:
            yield unscored("NBC", job.timeline.whole, _EVALUATOR, why)
    for prompt_id, window in list(job.timeline.windows.items())[1:]:
        feature = boundary_feature(job, window.start_s)
        yield Planned(
            "PVC-Algorithm", prompt_id, window_around(job, window.start_s), _EVALUATOR, (feature,), _pvc
        )


def boundaries(job: Job) -> np.ndarray:
    """The times at which the system's chunks begin, within the video."""
    times = job.rollout.boundaries(job.media.fps, min(job.timeline.whole.end_s, job.media.duration_s))
    if times is None:
        raise NotApplicable(
            "no chunk layout is known for this system and frame rate; give --chunks FIRST,NEXT"
        )
    return times


def boundary_feature(job: Job, time_s: float) -> Feature:
    """The detector's samples around one time, through an encoder of their own."""
    return Feature({"feature": _EVALUATOR}, (BoundaryWindow(window_around(job, time_s)),), dict)


def window_around(job: Job, time_s: float) -> Span:
    return Span(max(time_s - HALF_WINDOW_S, 0.0), min(time_s + HALF_WINDOW_S, job.timeline.whole.end_s))


def stream_feature(job: Job) -> Feature:
    """The detector's samples of the whole video, as `times`, `luma` and `change`."""
    # The samples fall on the first boundary, and so on all of them in the official layouts.
    phase_s = round(float(_scorable(job)[0] + 1e-9) % (1 / SAMPLE_FPS), 7)
    return Feature({"feature": _EVALUATOR}, (BoundaryStream(Span(phase_s, job.timeline.whole.end_s)),), dict)


def _scorable(job: Job) -> np.ndarray:
    times = scorable(boundaries(job), min(job.timeline.whole.end_s, job.media.duration_s))
    if not len(times):
        raise NotApplicable(f"no chunk boundary has {HALF_WINDOW_S:g} s of video on both sides")
    return times


def _plan_nbc(job: Job) -> Planned:
    score = partial(_nbc, _scorable(job))
    return Planned("NBC", "whole", job.timeline.whole, _EVALUATOR, (stream_feature(job),), score)


def _nbc(times: np.ndarray, samples: Value) -> Score:
    results = scores_at(times, samples["times"], samples["luma"], samples["change"])
    means = dict(zip(results[0]._fields, np.mean(results, axis=0).tolist(), strict=True))
    curve = np.array([result.score for result in results])
    return Score(
        means.pop("score"), detail={"boundaries": len(times), **means}, series={"NBC": (times, curve)}
    )


def _pvc(samples: Value) -> Score:
    result = boundary_score(samples["luma"], samples["change"])
    return Score(result.algorithm_score, detail=result._asdict())
