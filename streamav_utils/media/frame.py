"""A decoded frame, and its conversions: colours, HDR to SDR, and resizing for a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, VideoReformatter

Size = tuple[int, int]

_CROP_SIDE = 224

# HDR is converted by the curves of BT.2100 and the reference white of BT.2408.
_WHITE_NITS = 203
_HLG_PEAK_NITS = 1000
_SDR_GAMMA = 2.4
_LEVELS = 2**16
_BT2020_LUMA = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


class Frame:
    """One decoded frame, turned upright, and converted on demand to RGB, grey or YUV at any size.

    Sizes are (width, height). Each conversion is made once and shared between taps, so do not write to it.
    """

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
        return _to_sdr(self._decoded, self._hdr, self._scaler("hdr")) if self._hdr else self._decoded

    def _scaler(self, form: Any) -> VideoReformatter:
        # Setting up a scaler costs more than using it, so each is kept for the whole decode.
        return self._scalers.get(form) or self._scalers.setdefault(form, VideoReformatter())

    @property
    def is_bt709(self) -> bool:
        return self._source.colorspace == Colorspace.ITU709

    def rgb(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """Return (height, width, 3) uint8, with the colours that ffmpeg gives."""
        return self._array("rgb24", size or self._size, interpolation)

    def grey(self, size: Size | None = None, interpolation: str = "BICUBIC") -> np.ndarray:
        """Return (height, width) uint8, at full range."""
        return self._array("gray", size or self._size, interpolation)

    def yuv(self, size: Size, interpolation: str = "BICUBIC") -> np.ndarray:
        """Return yuv420p planes of an even size as (height * 3 / 2, width) uint8, in BT.601 at limited range."""
        if self._turns or self._mirrored:
            upright = av.VideoFrame.from_ndarray(self.rgb(size, interpolation), format="rgb24")
            return upright.reformat(format="yuv420p").to_ndarray()
        return self._array("yuv420p", size, interpolation)

    def cropped_yuv(self, size: Size, box: Sequence[int], bt709: bool) -> np.ndarray:
        """Return the yuv420p planes of an even (left, top, width, height) of the picture at `size`.

        They are in BT.709 or BT.601. A source that has this size and these colours keeps its very samples.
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
        """Return the converted picture, not yet turned upright. YUV is in `colorspace` at limited range."""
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


@dataclass(frozen=True)
class View:
    """How a model wants its frames resized and cropped.

    The short side is resized to `short_side`; if that is None, the picture is squashed to a square of 224
    pixels. `crop` then takes the central 224 pixels.

    Each model's own code resizes in its own way, and the ways give different scores. The methods are torch's, of
    which only the `-antialiased` ones average when shrinking. `rounded` works in uint8, at a third of the
    cost of float32; rounded and antialiased is Pillow's bicubic.
    """

    short_side: int | None
    method: Literal["bilinear", "bilinear-antialiased", "bicubic", "bicubic-antialiased"]
    crop: bool = True
    rounded: bool = False

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """Return a (height, width, 3) uint8 picture resized and cropped; values stay on the scale of 0-255."""
        height, width = picture.shape[:2]
        short, side = min(width, height), self.short_side
        tall, wide = (side * height // short, side * width // short) if side else (_CROP_SIDE, _CROP_SIDE)
        if self.rounded:
            resized = _resize_uint8(picture, self.method, tall, wide)
            return central(resized) if self.crop else resized
        rows, columns = (_middle(tall), _middle(wide)) if self.crop else (range(tall), range(wide))
        down, used_rows = _resampler(self.method, height, tall, rows, 1)
        across, used_columns = _resampler(self.method, width, wide, columns, 3)
        shorter = down @ picture.reshape(height, -1)[used_rows, used_columns].astype(np.float32)
        return (across @ shorter.T).T.reshape(len(rows), len(columns), 3)


def _middle(length: int) -> range:
    start = round((length - _CROP_SIDE) / 2)
    return range(start, start + _CROP_SIDE)


def central(picture: np.ndarray) -> np.ndarray:
    """Return the central 224 by 224 pixels of a picture."""
    top, left = (_middle(length).start for length in picture.shape[:2])
    return picture[top : top + _CROP_SIDE, left : left + _CROP_SIDE]


def _resize_uint8(picture: np.ndarray, method: str, tall: int, wide: int) -> np.ndarray:
    """Return the picture resized in uint8, which torch does in SIMD on the calling thread."""
    import torch

    mode, _, antialias = method.partition("-")
    pixels = torch.from_numpy(np.require(picture, requirements=("C", "W")))[None].permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(pixels, (tall, wide), mode=mode, antialias=bool(antialias))
    return resized[0].permute(1, 2, 0).numpy()


@lru_cache(maxsize=32)
def _resampler(method: str, length: int, resized: int, kept: range, channels: int) -> tuple[Any, slice]:
    """Return torch's float resizing of one axis as a sparse matrix, and the part of the axis that it reads.

    Resizing every frame with torch would cost several times more, and wake its threads each time.
    """
    import torch
    from scipy import sparse

    mode, _, antialias = method.partition("-")
    weights = torch.nn.functional.interpolate(
        torch.eye(length)[None, None], (length, resized), mode=mode, antialias=bool(antialias)
    )
    matrix = sparse.csr_array(weights[0, 0, :, kept.start : kept.stop].numpy().T)
    first, last = matrix.indices.min(), matrix.indices.max() + 1
    each_channel = sparse.eye_array(channels, dtype=np.float32)
    interleaved = sparse.kron(matrix[:, first:last], each_channel, format="csr")
    return interleaved, slice(first * channels, last * channels)


@cache
def _light(curve: str) -> np.ndarray:
    """Return the light of each 16-bit level: PQ's on the display in nits, or HLG's in the scene, from 0 to 1."""
    level = np.linspace(0, 1, _LEVELS)
    if curve == "PQ":
        root = level ** (1 / 78.84375)
        light = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    else:
        bright = (np.exp((level - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(level <= 0.5, level**2 / 3, bright)
    return light.astype(np.float32)


def _to_sdr(source: av.VideoFrame, curve: str, scaler: VideoReformatter) -> av.VideoFrame:
    """Return a "PQ" or "HLG" picture in 8-bit BT.709 RGB. What is brighter than reference white is clipped."""
    # ffmpeg's scaler can do this too, but takes seconds to start and is several times further from the SDR original.
    levels = scaler.reformat(source, format="rgb48le", dst_color_range=ColorRange.JPEG, threads=1)
    light = _light(curve)[np.asarray(levels.to_ndarray(), np.uint16)]
    if curve == "HLG":
        light *= _HLG_PEAK_NITS * (light @ _BT2020_LUMA)[..., None] ** 0.2
    if source.color_primaries != ColorPrimaries.BT709:
        light = light @ _BT2020_TO_BT709.T
    pixels = np.rint(255 * (light / _WHITE_NITS).clip(0, 1) ** (1 / _SDR_GAMMA)).astype(np.uint8)
    return av.VideoFrame.from_ndarray(pixels, format="rgb24")
