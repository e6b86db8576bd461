"""A decoded picture, converted on demand and at most once for each form."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from streamav_utils.media.hdr import to_sdr

Size = tuple[int, int]


class Frame:
    """An upright frame. Sizes are (width, height); the arrays are shared between taps, so read-only."""

    def __init__(
        self,
        source: av.VideoFrame,
        size: Size,
        scalers: dict[Any, VideoReformatter],
        hdr: str = "",
        mirrored: bool = False,
    ) -> None:
        self._decoded, self._hdr, self._mirrored = source, hdr, mirrored
        self._size = size
        self._turns = round(source.rotation / 90) % 4
        self._scalers = scalers
        self._forms: dict[Any, np.ndarray] = {}

    @cached_property
    def _source(self) -> av.VideoFrame:
        return to_sdr(self._decoded, self._hdr, self._scaler("hdr")) if self._hdr else self._decoded

    def _scaler(self, form: Any) -> VideoReformatter:
        # Setting up a scaler costs more than using it, so each is kept for the whole decode.
        return self._scalers.get(form) or self._scalers.setdefault(form, VideoReformatter())

    @property
    def _is_bt709(self) -> bool:
        return self._source.colorspace == Colorspace.ITU709

    def rgb(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height, width, 3) uint8, with the colours that ffmpeg gives."""
        return self._array("rgb24", size or self._size, interpolation)

    def grey(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height, width) uint8, full range."""
        return self._array("gray", size or self._size, interpolation)

    def yuv(self, size: Size, interpolation: str = "BICUBIC") -> np.ndarray:
        """(height * 3 / 2, width) uint8 for an even size: yuv420p planes, BT.601 at limited range."""
        if self._turns or self._mirrored:
            upright = av.VideoFrame.from_ndarray(self.rgb(size, interpolation), format="rgb24")
            return upright.reformat(format="yuv420p").to_ndarray()
        return self._array("yuv420p", size, interpolation)

    def _cropped(self, size: Size, box: Sequence[int], bt709: bool) -> np.ndarray:
        """As `yuv`, for an even (left, top, width, height) of the picture at `size`, in BT.709 or BT.601.

        A source that has this size and these colours keeps its very samples.
        """
        colorspace = Colorspace.ITU709 if bt709 else Colorspace.ITU601
        planes: Sequence[Any] = self._converted("yuv420p", size, "BICUBIC", colorspace).planes
        parts = []
        for plane, step in zip(planes, (1, 2, 2), strict=True):
            rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, : plane.width]
            left, top, width, height = (length // step for length in box)
            parts.append(self._upright(rows)[top : top + height, left : left + width].ravel())
        return np.concatenate(parts).reshape(-1, box[2])

    def _upright(self, pixels: np.ndarray) -> np.ndarray:
        return np.rot90(pixels[::-1] if self._mirrored else pixels, self._turns)

    def _array(self, pixels: str, size: Size, interpolation: str) -> np.ndarray:
        form = (pixels, size, interpolation)
        if form not in self._forms:
            converted = self._converted(pixels, size, interpolation)
            self._forms[form] = np.ascontiguousarray(self._upright(converted.to_ndarray()))
        return self._forms[form]

    def _converted(
        self, pixels: str, size: Size, interpolation: str, colorspace: Colorspace = Colorspace.ITU601
    ) -> av.VideoFrame:
        """The stored picture, not yet turned upright. YUV is in `colorspace` at limited range."""
        width, height = size[::-1] if self._turns % 2 else size
        is_yuv = pixels == "yuv420p"
        return self._scaler((pixels, size, interpolation, colorspace)).reformat(
            self._source,
            width,
            height,
            pixels,
            dst_colorspace=colorspace if is_yuv else None,
            dst_color_range=ColorRange.MPEG if is_yuv else ColorRange.JPEG,
            interpolation=interpolation,
            threads=1,
        )
