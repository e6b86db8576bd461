"""Frames and sound that wait in a temporary file, so that memory does not grow with a clip's length."""

import tempfile
import weakref
from dataclasses import dataclass

import numpy as np

from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame
from streamav_utils.media.info import MediaInfo
from streamav_utils.timeline import Span


class Spool:
    """An array that grows along its first axis."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._empty = np.empty((0, 1), np.float32)

    def add(self, rows: np.ndarray) -> None:
        self._empty = np.empty((0, *rows.shape[1:]), rows.dtype)
        self._file.write(rows.tobytes())
        self._file.flush()

    def array(self) -> np.ndarray:
        """Mapped copy-on-write: a metric that changes its frames changes no other's."""
        if not self._file.tell():
            return self._empty
        return np.asarray(np.memmap(self._file, self._empty.dtype, "c")).reshape(-1, *self._empty.shape[1:])


@dataclass(frozen=True)
class SpooledFrames(Tap):
    """Source frames by ascending index, at a (width, height), as (frames, height, width, 3) uint8."""

    indices: tuple[int, ...]
    size: tuple[int, int]

    def open(self, media: MediaInfo) -> Sink:
        sink = _SpoolSink(self.size)
        sink.frames = self.indices
        return sink


@dataclass(frozen=True)
class SpooledSound(Tap):
    """A span as (samples, channels) float32 at the source rate, mixed to one channel if `mono`."""

    span: Span
    mono: bool
    listens = True

    def open(self, media: MediaInfo) -> Sink:
        media.usable_audio(self.span)
        sink = _SpoolSink(mono=self.mono)
        sink.sound = self.span
        return sink


class _SpoolSink(Sink):
    def __init__(self, size: tuple[int, int] | None = None, mono: bool = False) -> None:
        self._size, self._mono = size, mono
        # Opened at the first call, since a long video has more intervals than a process may have files.
        self._spool: Spool | None = None

    def _add(self, rows: np.ndarray) -> None:
        self._spool = self._spool or Spool()
        self._spool.add(rows)

    def add_frame(self, frame: Frame) -> None:
        self._add(frame.rgb(self._size)[None])

    def add_sound(self, samples: np.ndarray) -> None:
        self._add((samples.mean(axis=0, keepdims=True) if self._mono else samples).T)

    def finish(self) -> Spool:
        spool, self._spool = self._spool, None
        return spool or Spool()
