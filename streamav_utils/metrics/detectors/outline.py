"""A picture's outline: a few hundred bytes that a new encoding barely moves, by which it is recognised."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from streamav_utils.metrics.detectors.picture import PictureLevels

OUTLINE = "picture_outline"
STEP_S, LAYOUT_STEP_S = 0.5, 2.0
REGIONS = 12
CURVE_SCALES = {"brightness": 255, "motion": 1000, "colour_drift": 255, "detail_loss": 255}
"""How many stored levels make one unit of each curve."""


def layouts(picture: PictureLevels) -> np.ndarray:
    """Return the grey levels of a 4x3 grid every two seconds, each the mean of half a second's frames."""
    grid = picture.tiles.reshape(-1, 3, 3, 4, 4).mean(axis=(2, 4), dtype=np.float32).reshape(-1, REGIONS)
    starts_s = np.arange(0, picture.edges[-1], LAYOUT_STEP_S)
    bounds = np.searchsorted(picture.times, [starts_s + 1e-6, starts_s + STEP_S]).T
    return np.array([grid[max(first - 1, 0) : max(last, 1)].mean(axis=0) for first, last in bounds])


def outline(stored: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Return a picture's outline as hexadecimal text, from its (times, values) curves and any `layouts`."""
    times = stored["brightness"][0]
    curves = [
        np.interp(times, *stored[name]) * scale if len(stored.get(name, [[]])[0]) else np.zeros(len(times))
        for name, scale in CURVE_SCALES.items()
    ]
    parts: dict[str, ArrayLike] = {"curves": np.transpose(curves), "layouts": stored.get("layouts", [])}
    return {
        name: np.clip(part, 0, 255).round().astype(np.uint8).tobytes().hex() for name, part in parts.items()
    }
