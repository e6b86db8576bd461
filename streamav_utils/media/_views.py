"""Frames resized for an encoder as they are decoded, so that memory does not grow with the source's size."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from PIL import Image

from streamav_utils.errors import NotApplicable
from streamav_utils.media._decode import Sink, Tap
from streamav_utils.media._frame import Frame, Size
from streamav_utils.media._probe import MediaInfo

SIDE = 224
_LONGEST_SHAPE = 8


@dataclass(frozen=True)
class View:
    """Resize the short side, or squash to a square if it is None; then `crop` the central 224 pixels.

    Each upstream resizes in its own way, and the ways give different scores. `pillow` is bicubic on
    uint8; the others are torch's on float32, of which only `bicubic-antialiased` averages when shrinking.
    """

    short_side: int | None
    method: Literal["pillow", "bilinear", "bicubic", "bicubic-antialiased"]
    crop: bool = True

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        """One (height, width, 3) uint8 picture, prepared; values stay on the scale of 0-255."""
        height, width = picture.shape[:2]
        short, side = min(width, height), self.short_side
        tall, wide = (side * height // short, side * width // short) if side else (SIDE, SIDE)
        rows, columns = (_middle(tall), _middle(wide)) if self.crop else (range(tall), range(wide))
        if self.method == "pillow":
            x, y = width / wide, height / tall
            box = (
                columns.start * x,
                rows.start * y,
                min(columns.stop * x, width),
                min(rows.stop * y, height),
            )
            size = (len(columns), len(rows))
            return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC, box))
        (down, used_rows), (across, used_columns) = (
            _resampler(self.method, height, tall, rows, 1),
            _resampler(self.method, width, wide, columns, 3),
        )
        shorter = down @ picture.reshape(height, -1)[used_rows, used_columns].astype(np.float32)
        return (across @ shorter.T).T.reshape(len(rows), len(columns), 3)


def _middle(length: int) -> range:
    start = round((length - SIDE) / 2)
    return range(start, start + SIDE)


def central(picture: np.ndarray) -> np.ndarray:
    top, left = (_middle(length).start for length in picture.shape[:2])
    return picture[top : top + SIDE, left : left + SIDE].copy()


@lru_cache(maxsize=32)
def _resampler(method: str, length: int, resized: int, kept: range, channels: int) -> tuple[Any, slice]:
    """torch's resizing of one axis as a sparse matrix, and the part of the axis that it reads.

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
    interleaved = sparse.kron(
        matrix[:, first:last], sparse.eye_array(channels, dtype=np.float32), format="csr"
    )
    return interleaved, slice(first * channels, last * channels)


@dataclass(frozen=True)
class Views(Tap):
    """Source frames by index, in any order and with repeats, as (frames, height, width, 3).

    With `view` None, each is the centre of ffmpeg's bicubic scaling to a short side of 256.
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
        self._pictures: list[np.ndarray] = []

    def add_frame(self, frame: Frame) -> None:
        self._pictures.append(self._view(frame.rgb()) if self._view else central(frame.rgb(self._scaled)))

    def finish(self) -> np.ndarray:
        pictures, self._pictures = self._pictures, []
        return np.stack([pictures[place] for place in self._order])
