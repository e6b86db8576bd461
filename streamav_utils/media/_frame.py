"""A decoded picture, converted on demand and at most once for each form."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

Size = tuple[int, int]


class Frame:
    """An upright frame. Sizes are (width, height); the arrays are shared between taps, so read-only."""

    def __init__(self, source: av.VideoFrame, size: Size, scalers: dict[Any, VideoReformatter]) -> None:
        self._source = source
        self._size = size
        self._turns = round(source.rotation / 90) % 4
        self._scalers = scalers
        self._forms: dict[Any, np.ndarray] = {}

    def rgb(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height, width, 3) uint8, with the colours that ffmpeg gives."""
        return self._array("rgb24", size or self._size, interpolation)

    def grey(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height, width) uint8, full range."""
        return self._array("gray", size or self._size, interpolation)

    def yuv(self, size: Size, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height * 3 / 2, width) uint8 for an even size: yuv420p planes, BT.601 at limited range."""
        if self._turns:
            upright = av.VideoFrame.from_ndarray(self.rgb(size, interpolation), format="rgb24")
            return upright.reformat(format="yuv420p").to_ndarray()
        return self._array("yuv420p", size, interpolation)

    def _array(self, pixels: str, size: Size, interpolation: str) -> np.ndarray:
        form = (pixels, size, interpolation)
        if form not in self._forms:
            width, height = size[::-1] if self._turns % 2 else size
            # Setting up a scaler costs more than using it, so each is kept for the whole decode.
            scaler = self._scalers.get(form) or self._scalers.setdefault(form, VideoReformatter())
            limited = pixels == "yuv420p"
            converted = scaler.reformat(
                self._source,
                width,
                height,
                pixels,
                dst_colorspace=Colorspace.ITU601 if limited else None,
                dst_color_range=ColorRange.MPEG if limited else ColorRange.JPEG,
                interpolation=interpolation,
                threads=1,
            )
            self._forms[form] = np.ascontiguousarray(np.rot90(converted.to_ndarray(), self._turns))
        return self._forms[form]
