"""HDR pictures as SDR, by the curves of BT.2100 and the reference white of BT.2408."""

from functools import cache

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, VideoReformatter

_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_SDR_GAMMA = 2.4
_LEVELS = 2**16
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


@cache
def _light(curve: str) -> np.ndarray:
    """For each 16-bit level: PQ's light on the display in nits, or HLG's in the scene, from 0 to 1."""
    level = np.linspace(0, 1, _LEVELS)
    if curve == "PQ":
        root = level ** (1 / 78.84375)
        light = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    else:
        bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(level <= 0.5, level**2 / 3, bright)
    return light.astype(np.float32)


def to_sdr(source: av.VideoFrame, curve: str, scaler: VideoReformatter) -> av.VideoFrame:
    """A "PQ" or "HLG" picture in 8-bit BT.709 RGB. What is brighter than reference white is clipped.

    ffmpeg's scaler can do this too, but takes seconds to start and is several times further from the SDR original.
    """
    levels = scaler.reformat(source, format="rgb48le", dst_color_range=ColorRange.JPEG, threads=1)
    light = _light(curve)[np.asarray(levels.to_ndarray(), np.uint16)]
    if curve == "HLG":
        light *= _HLG_PEAK_NITS * (light @ _BT2020_LUMA)[..., None] ** 0.2
    if source.color_primaries != ColorPrimaries.BT709:
        light = light @ _BT2020_TO_BT709.T
    pixels = np.rint(255 * (light / _WHITE_NITS).clip(0, 1) ** (1 / _SDR_GAMMA)).astype(np.uint8)
    return av.VideoFrame.from_ndarray(pixels, format="rgb24")
