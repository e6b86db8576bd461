"""The two plain taps: chosen frames as RGB, and a span of sound."""

from dataclasses import dataclass

import numpy as np

from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame, Size
from streamav_utils.media.info import MediaInfo
from streamav_utils.timeline import Span


@dataclass(frozen=True)
class Frames(Tap):
    """Source frames by ascending index, as (frames, height, width, 3) uint8, at `size` or the source's.

    Get indices from times with `MediaInfo.nearest` or `resampled`. The result is held whole, so ask
    for a bounded number at a time.
    """

    indices: tuple[int, ...]
    size: Size | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "indices", tuple(map(int, self.indices)))

    def open(self, media: MediaInfo) -> Sink:
        return _FrameSink(self)


class _FrameSink(Sink):
    def __init__(self, tap: Frames) -> None:
        self.frames = tap.indices
        self._size = tap.size
        self._pictures: list[np.ndarray] = []

    def add_frame(self, frame: Frame) -> None:
        self._pictures.append(frame.rgb(self._size))

    def finish(self) -> np.ndarray:
        pictures, self._pictures = self._pictures, []
        return np.stack(pictures)


@dataclass(frozen=True)
class Sound(Tap):
    """A span as (channels, samples) float32 at the source rate; shorter where the sound ends early."""

    span: Span
    listens = True

    def open(self, media: MediaInfo) -> Sink:
        return _SoundSink(self.span, media.usable_audio(self.span).channels)


class _SoundSink(Sink):
    def __init__(self, span: Span, channels: int) -> None:
        self.sound = span
        self._blocks = [np.zeros((channels, 0), np.float32)]

    def add_sound(self, samples: np.ndarray) -> None:
        self._blocks.append(samples)

    def finish(self) -> np.ndarray:
        blocks, self._blocks = self._blocks, []
        return np.concatenate(blocks, axis=1)
