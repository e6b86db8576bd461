"""The boundary detector behind NBC and PVC, on 8 fps samples that went through MJPEG.

`luma` is each sample's mean on 0-1. `change` is the mean absolute difference between neighbours,
so it has one value fewer.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

SAMPLE_FPS = 8
HALF_WINDOW_S = 2.0
BLACK_BELOW = 0.05
DUPLICATE_BELOW = 0.01
FLASH_ABOVE = 0.45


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


def scorable(boundaries_s: np.ndarray, duration_s: float) -> np.ndarray:
    """The boundaries that have a whole window on both sides."""
    inside = (boundaries_s >= HALF_WINDOW_S - 1e-6) & (boundaries_s <= duration_s - HALF_WINDOW_S + 1e-6)
    return boundaries_s[inside]


def scores_at(
    boundaries_s: np.ndarray, times: np.ndarray, luma: np.ndarray, change: np.ndarray
) -> list[BoundaryScore]:
    """Score the window around each boundary, within one run of samples."""
    starts = np.searchsorted(times, boundaries_s - HALF_WINDOW_S - 1e-6)
    ends = np.searchsorted(times, boundaries_s + HALF_WINDOW_S - 1e-6)
    return [boundary_score(luma[a:b], change[a : b - 1]) for a, b in zip(starts, ends, strict=True)]
