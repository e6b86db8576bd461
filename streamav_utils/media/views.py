"""Frames resized for an encoder as they are decoded, so that memory does not grow with the source's size."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from streamav_utils.errors import NotApplicable
from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame, Size
from streamav_utils.media.info import MediaInfo

SIDE = 224
_LONGEST_SHAPE = 8


@dataclass(frozen=True)
class View:
    """Resize the short side, or squash to a square if it is None; then `crop` the central 224 pixels.

    Each upstream resizes in its own way, and the ways give different scores. The methods are torch's, of
    which only the `-antialiased` ones average when shrinking. `rounded` works in uint8, at a third of the
    cost of float32; rounded and antialiased is Pillow's bicubic.
    """

    short_side: int | None
    method: Literal["bilinear", "bilinear-antialiased", "bicubic", "bicubic-antialiased"]
    crop: bool = True
    rounded: bool = False

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """One (height, width, 3) uint8 picture, prepared; values stay on the scale of 0-255."""
        height, width = picture.shape[:2]
        short, side = min(width, height), self.short_side
        tall, wide = (side * height // short, side * width // short) if side else (SIDE, SIDE)
        if self.rounded:
            resized = _resize_uint8(picture, self.method, tall, wide)
            return central(resized) if self.crop else resized
        rows, columns = (_middle(tall), _middle(wide)) if self.crop else (range(tall), range(wide))
        down, used_rows = _resampler(self.method, height, tall, rows, 1)
        across, used_columns = _resampler(self.method, width, wide, columns, 3)
        shorter = down @ picture.reshape(height, -1)[used_rows, used_columns].astype(np.float32)
        return (across @ shorter.T).T.reshape(len(rows), len(columns), 3)


def _middle(length: int) -> range:
    start = round((length - SIDE) / 2)
    return range(start, start + SIDE)


def central(picture: np.ndarray) -> np.ndarray:
    top, left = (_middle(length).start for length in picture.shape[:2])
    return picture[top : top + SIDE, left : left + SIDE]


def _resize_uint8(picture: np.ndarray, method: str, tall: int, wide: int) -> np.ndarray:
    """With channels last, torch does this in SIMD on the calling thread."""
    import torch

    mode, _, antialias = method.partition("-")
    pixels = torch.from_numpy(np.require(picture, requirements=("C", "W")))[None].permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(pixels, (tall, wide), mode=mode, antialias=bool(antialias))
    return resized[0].permute(1, 2, 0).numpy()


@lru_cache(maxsize=32)
def _resampler(method: str, length: int, resized: int, kept: range, channels: int) -> tuple[Any, slice]:
    """torch's float resizing of one axis as a sparse matrix, and the part of the axis that it reads.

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


@dataclass(frozen=True)
class Views(Tap):
    """Source frames by index, in any order and with repeats, as (frames, height, width, 3).

    With `view` None, each is the centre of ffmpeg's bicubic scaling, in yuv420p, to a short side of 256.
    """

    indices: tuple[int, ...]
    view: View | None

    def __post_init__(self) -> None:
        object.__setattr__(self, "indices", tuple(map(int, self.indices)))

    def open(self, media: MediaInfo) -> Sink:
        if max(media.width, media.height) > _LONGEST_SHAPE * min(media.width, media.height):
            raise NotApplicable(
                f"{media.width}x{media.height} is too narrow for the encoders, which take up to {_LONGEST_SHAPE}:1"
            )
        return _ViewSink(self, media.scaled(short_side=256))


class _ViewSink(Sink):
    def __init__(self, tap: Views, scaled: Size) -> None:
        self.frames, self._order = np.unique(tap.indices, return_inverse=True)
        self._view, self._scaled = tap.view, scaled
        self._to_rgb = VideoReformatter()
        self._pictures = np.empty(0)
        self._done = 0

    def add_frame(self, frame: Frame) -> None:
        picture = self._view(frame.rgb()) if self._view else self._transcoded(frame)
        if not self._done:
            self._pictures = np.empty((len(self._order), *picture.shape), picture.dtype)
        self._pictures[self._order == self._done] = picture
        self._done += 1

    def _transcoded(self, frame: Frame) -> np.ndarray:
        small = av.VideoFrame.from_numpy_buffer(frame.yuv(self._scaled), format="yuv420p")
        return central(self._to_rgb.reformat(small, format="rgb24", threads=1).to_ndarray())

    def finish(self) -> np.ndarray:
        pictures, self._pictures = self._pictures, np.empty(0)
        return pictures
