"""Frames resized for an encoder as they are decoded, so that memory does not grow with the source's size."""

from dataclasses import dataclass
from typing import Literal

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
        short = min(width, height)
        side = self.short_side
        size = (side * width // short, side * height // short) if side else (SIDE, SIDE)
        resized = self._resize(picture, size)
        return central(resized) if self.crop else resized

    def _resize(self, picture: np.ndarray, size: Size) -> np.ndarray:
        if self.method == "pillow":
            return np.asarray(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))
        import torch

        mode, _, antialias = self.method.partition("-")
        pixels = torch.from_numpy(picture.astype(np.float32))[None].permute(0, 3, 1, 2)
        resized = torch.nn.functional.interpolate(pixels, size[::-1], mode=mode, antialias=bool(antialias))
        return resized[0].permute(1, 2, 0).numpy()


def central(picture: np.ndarray) -> np.ndarray:
    top, left = (round((length - SIDE) / 2) for length in picture.shape[:2])
    return picture[top : top + SIDE, left : left + SIDE].copy()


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
