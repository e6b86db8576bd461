"""An offset between two curves: sounds begin where motion stops. No score uses it; see `_region_sync`.

Offsets are in seconds, and positive means that the sound is early, as in Synchformer.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

RATE_HZ = 100
MAX_OFFSET_S = 2.0
WEAK_BELOW = 0.25
RIVAL_ABOVE = 0.85

_SMOOTHING_S = 0.02
_RIVAL_DISTANCE_S = 0.25


class Offset(NamedTuple):
    """The best offset, its correlation, that of the next best peak, and the curve behind them."""

    offset_s: float
    peak: float
    rival: float
    offsets_s: np.ndarray
    correlations: np.ndarray

    @property
    def ambiguity(self) -> str:
        """Why the offset should not be trusted; empty if it can be."""
        if self.peak < WEAK_BELOW:
            return "ambiguous: weak peak"
        return "ambiguous: near-equal peaks" if self.rival > RIVAL_ABOVE * self.peak else ""


def motion_fall(frame_times: np.ndarray, change: np.ndarray, length: int) -> np.ndarray:
    """How much motion drops at each frame, at RATE_HZ. `change[i]` is between frames i and i + 1.

    The root of the drop is taken, so that one large stop does not outvote the rest.
    """
    if len(change) < 2:
        return np.zeros(length)
    speed = change / np.maximum(np.diff(frame_times), 1e-3)
    fall = np.sqrt(np.maximum(speed[:-1] - speed[1:], 0))
    return np.interp(np.arange(length) / RATE_HZ, frame_times[1:-1], fall, left=0, right=0)


def estimate_offset(onsets: np.ndarray, falls: np.ndarray) -> Offset | None:
    """The peak of the two curves' cross-correlation, or None if either is flat."""
    if min(len(onsets), len(falls)) < 2 or min(onsets.std(), falls.std()) < 1e-6:
        return None
    heard, seen = _standardise(onsets), _standardise(falls)
    reach = min(round(MAX_OFFSET_S * RATE_HZ), len(heard) // 2)
    correlations = _correlations(heard, seen, reach)
    offsets_s = np.arange(-reach, reach + 1) / RATE_HZ
    best = int(correlations.argmax())
    rivals = correlations[np.abs(offsets_s - offsets_s[best]) > _RIVAL_DISTANCE_S]
    return Offset(
        float(offsets_s[best]),
        float(correlations[best]),
        float(rivals.max(initial=0)),
        offsets_s,
        correlations,
    )


def _correlations(heard: np.ndarray, seen: np.ndarray, reach: int) -> np.ndarray:
    """Pearson's r on the part that overlaps at each lag, discounted as that part shrinks."""

    def total(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.correlate(np.pad(second, reach), first, "valid")

    ones = np.ones(len(heard))
    count = total(ones, ones)
    heard_mean, seen_mean = total(heard, ones) / count, total(ones, seen) / count
    covariance = total(heard, seen) / count - heard_mean * seen_mean
    variances = (total(heard**2, ones) / count - heard_mean**2) * (
        total(ones, seen**2) / count - seen_mean**2
    )
    return covariance / np.sqrt(np.maximum(variances, 1e-6)) * np.sqrt(count / len(heard))


def _standardise(curve: np.ndarray) -> np.ndarray:
    # Frames place an impact only to within tens of milliseconds, so both curves are blurred a little.
    smooth = gaussian_filter1d(curve - curve.mean(), _SMOOTHING_S * RATE_HZ, mode="constant", truncate=3)
    return (smooth - smooth.mean()) / smooth.std()
