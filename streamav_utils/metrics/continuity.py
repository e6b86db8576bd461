"""Streaming continuity and efficiency: NBC, FPS and TTFC, and the boundary detector that PVC uses too.

The detector reads 8 fps samples that went through MJPEG. `luma` is each sample's mean on 0-1. `change` is the
mean absolute difference between neighbours, so it has one value fewer.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job
from streamav_utils.media import SAMPLE_FPS, BoundaryWindow
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import CONTINUITY, RESPONSE, metric
from streamav_utils.metrics.extractors import (
    DETECTOR,
    HALF_WINDOW_S,
    Extractor,
    detector_samples,
    scorable_boundaries,
)
from streamav_utils.timeline import Span

BLACK_BELOW = 0.05
DUPLICATE_BELOW = 0.01
FLASH_ABOVE = 0.45
_UNTIMED = "no timing was recorded; give `runtime` in a manifest"

whole_video_samples = Extractor(lambda clip: detector_samples(clip.job), method=DETECTOR)
window_samples = Extractor(
    lambda clip: Feature({"feature": DETECTOR}, (BoundaryWindow(clip.span),), dict), method=DETECTOR
)
recorded_timing = Extractor(lambda clip: clip.job.rollout.runtime, method="recorded-timing")


class BoundaryScore(NamedTuple):
    score: float
    black_ratio: float
    duplicate_ratio: float
    freeze_s: float
    flashes: int

    @property
    def algorithm_score(self) -> float:
        """The score on PVC's scale of 1 to 5."""
        return 1 + 4 * self.score / 100


def boundary_score(luma: np.ndarray, change: np.ndarray) -> BoundaryScore:
    """100 - 70 black - 45 duplicate - 12 freeze - 8 flashes, within 0-100 (paper, A1)."""
    black = float(np.mean(luma < BLACK_BELOW)) if len(luma) else 1.0
    still = np.asarray(change) < DUPLICATE_BELOW
    duplicate = float(still.mean()) if len(still) else 0.0
    freeze_s = max((len(list(run)) for frozen, run in groupby(still) if frozen), default=0) / SAMPLE_FPS
    flashes = int(np.sum(np.abs(np.diff(luma)) > FLASH_ABOVE))
    score = 100 - 70 * black - 45 * duplicate - 12 * freeze_s - 8 * flashes if len(luma) else 0.0
    return BoundaryScore(round(max(score, 0.0), 4), round(black, 4), round(duplicate, 4), freeze_s, flashes)


@metric(
    family=CONTINUITY,
    direction="higher",
    range=(0, 100),
    senses="picture",
    per="whole",
    features=whole_video_samples,
    reads=["chunk boundaries"],
)
def NBC(clip: Clip) -> Result:
    """Native boundary continuity.

    The mean over chunk boundaries of 100 − 70 black share − 45 duplicate share − 12 longest freeze (s) − 8
    flashes, within ±2 s at 8 fps.
    """
    samples, times = clip.features, scorable_boundaries(clip.job)
    starts = np.searchsorted(samples["times"], times - HALF_WINDOW_S - 1e-6)
    ends = np.searchsorted(samples["times"], times + HALF_WINDOW_S - 1e-6)
    scores = [
        boundary_score(samples["luma"][start:end], samples["change"][start : end - 1])
        for start, end in zip(starts, ends, strict=True)
    ]
    means = dict(zip(BoundaryScore._fields, np.mean(scores, axis=0).tolist(), strict=True))
    curve = {"NBC": (times, [one.score for one in scores])}
    return Result(means.pop("score"), curve, detail={"boundaries": len(times), **means})


_TIMED = {
    "family": CONTINUITY,
    "per": "whole",
    "range": (0, None),
    "features": recorded_timing,
    "reads": ["timing"],
}


@metric(**_TIMED, direction="higher", unit="frames_per_second")
def FPS(clip: Clip) -> float:
    """Generation speed.

    The frames generated, over the time that generating them took.
    """
    if (runtime := clip.features) is None:
        raise NotApplicable(_UNTIMED)
    return runtime.generated_video_frames / runtime.generation_time_seconds


@metric(**_TIMED, direction="lower", unit="seconds")
def TTFC(clip: Clip) -> Result:
    """Time to first chunk.

    The time from the start of generation until the first chunk is ready.
    """
    if (runtime := clip.features) is None or runtime.time_to_first_chunk_seconds is None:
        raise NotApplicable(_UNTIMED)
    if runtime.time_to_first_chunk_is_proxy:
        return Result(runtime.time_to_first_chunk_seconds, reason="proxy: read from a log line", flag="proxy")
    return Result(runtime.time_to_first_chunk_seconds)


def around_updates(job: Job) -> dict[str, Span]:
    """Return the 2 s on each side of every update, by its id."""
    end_s = job.timeline.whole.end_s
    return {
        name: Span(max(window.start_s - HALF_WINDOW_S, 0.0), min(window.start_s + HALF_WINDOW_S, end_s))
        for name, window in job.timeline.updates.items()
    }


@metric(
    name="PVC-Algorithm",
    family=RESPONSE,
    track="interactive",
    direction="higher",
    range=(1, 5),
    senses="picture",
    per=around_updates,
    features=window_samples,
    reads=["switch times"],
    comes_with="PVC",
)
def PVC_Algorithm(clip: Clip) -> Result:
    """Visual continuity at updates, without the judge.

    NBC's formula within ±2 s of an update, put on 1 to 5.
    """
    found = boundary_score(clip.features["luma"], clip.features["change"])
    return Result(found.algorithm_score, detail=found._asdict())
