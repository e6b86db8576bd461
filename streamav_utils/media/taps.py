"""The taps: what can be asked of the one decode of a video.

- Frames and sound in memory: `Frames` and `Sound`; resized for a model: `Views`.
- The same in a temporary file: `SpooledFrames` and `SpooledSound`.
- Measurements made while decoding: `BoundaryWindow`, `BoundaryStream`, `Cancellation` and `regions.RegionChange`.
- Clips for a judge: `clips.Picture` and `clips.Soundtrack`.
"""

import tempfile
import weakref
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame, Size, View, central
from streamav_utils.media.info import MediaInfo
from streamav_utils.timeline import Span

_LONGEST_SHAPE = 8

SAMPLE_FPS = 8
"""The frames a second that the boundary taps sample."""

_BOUNDARY_WIDTH = 160

# The power of the channels' sum, over the sum of their powers, is 1 for unrelated channels and 2 for equal ones.
_CANCELLED_BELOW, _AUDIBLE_POWER, _SHARE_OF_SPAN = 0.25, 1e-6, 0.25


@dataclass(frozen=True)
class Frames(Tap):
    """A tap for frames by ascending index, as (frames, height, width, 3) uint8, at `size` or the source's.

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
    """A tap for a span as (channels, samples) float32 at the source rate; shorter if the sound ends early."""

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


@dataclass(frozen=True)
class Views(Tap):
    """A tap for frames resized for a model, as (frames, height, width, 3). Indices may be in any order, and repeat.

    Each frame is resized as it is decoded, so memory does not grow with the source's size. With `view` None,
    each is the centre of ffmpeg's bicubic scaling, in yuv420p, to a short side of 256.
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


class Spool:
    """An array in a temporary file that grows along its first axis, so that a long clip needs little memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._empty = np.empty((0, 1), np.float32)

    def add(self, rows: np.ndarray) -> None:
        self._empty = np.empty((0, *rows.shape[1:]), rows.dtype)
        self._file.write(rows.tobytes())
        self._file.flush()

    def array(self) -> np.ndarray:
        """Return the array, mapped from its file."""
        if not self._file.tell():
            return self._empty
        # Copy-on-write, so that a metric that changes its frames changes no other's.
        return np.asarray(np.memmap(self._file, self._empty.dtype, "c")).reshape(-1, *self._empty.shape[1:])


@dataclass(frozen=True)
class SpooledFrames(Tap):
    """A tap for frames by ascending index at a (width, height), as a `Spool` of (height, width, 3) uint8."""

    indices: tuple[int, ...]
    size: tuple[int, int]

    def open(self, media: MediaInfo) -> Sink:
        sink = _SpoolSink(self.size)
        sink.frames = self.indices
        return sink


@dataclass(frozen=True)
class SpooledSound(Tap):
    """A tap for a span as a `Spool` of (samples, channels) float32 at the source rate; one channel if `mono`."""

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


@dataclass(frozen=True)
class BoundaryWindow(Tap):
    """A tap for the `times`, brightness (`luma`) and frame-to-frame `change` of a span, at `SAMPLE_FPS`.

    It samples the frames that ffmpeg's fps filter picks, as PVC needs. `via_fps` resamples to that rate
    first, as LongAV-Compass does, which repeats frames if it is under 8.
    """

    span: Span
    via_fps: float | None = None

    def open(self, media: MediaInfo) -> Sink:
        frames = media.resampled(self.span, self.via_fps or SAMPLE_FPS)
        if self.via_fps:
            step = self.via_fps / SAMPLE_FPS
            middles = (np.arange(max(1, int(len(frames) / step + 0.5))) + 0.5) * step
            frames = frames[np.ceil(middles).astype(int).clip(max=len(frames)) - 1]
        times = self.span.start_s + np.arange(len(frames)) / SAMPLE_FPS
        return _ChangeSink(frames, times, media)


@dataclass(frozen=True)
class BoundaryStream(Tap):
    """A tap for the same signals as `BoundaryWindow`, with the first sample on the span's start (NBC)."""

    span: Span

    def open(self, media: MediaInfo) -> Sink:
        times = np.arange(self.span.start_s, min(self.span.end_s, media.duration_s) - 1e-6, 1 / SAMPLE_FPS)
        return _ChangeSink(media.nearest(times), times, media)


class _ChangeSink(Sink):
    def __init__(self, frames: np.ndarray, times: np.ndarray, media: MediaInfo) -> None:
        self.frames = frames
        self._times = times
        self._shrink = _JpegRoundTrip(media)
        self._previous: np.ndarray | None = None
        self._luma: list[float] = []
        self._change: list[float] = []

    def add_frame(self, frame: Frame) -> None:
        picture = self._shrink(frame).astype(np.float32) / 255
        self._luma.append(float(picture.mean()))
        if self._previous is not None:
            self._change.append(float(np.abs(picture - self._previous).mean()))
        self._previous = picture

    def finish(self) -> Value:
        return {"times": self._times, "luma": np.array(self._luma), "change": np.array(self._change)}


class _JpegRoundTrip:
    """Makes each frame grey and small, then encodes and decodes it with ffmpeg's default MJPEG.

    The codec's noise decides whether slow motion counts as a freeze, so every setting here, and the
    rate control's memory of earlier frames, moves scores by several points.
    """

    def __init__(self, media: MediaInfo) -> None:
        self._size = media.scaled(width=_BOUNDARY_WIDTH)
        self._scaler = VideoReformatter()
        self._decoder = av.CodecContext.create("mjpeg", "r")
        self._encoder = av.CodecContext.create("mjpeg", "w")
        self._encoder.width, self._encoder.height = self._size
        self._encoder.pix_fmt = "yuvj444p"
        self._encoder.time_base = Fraction(1, SAMPLE_FPS)
        self._encoder.framerate = Fraction(SAMPLE_FPS)
        self._encoder.bit_rate = 200_000
        self._encoder.bit_rate_tolerance = 4_000_000
        self._encoder.thread_count = self._decoder.thread_count = 1
        self._count = 0

    def __call__(self, frame: Frame) -> np.ndarray:
        grey = av.VideoFrame.from_numpy_buffer(frame.grey(), format="gray")
        small = self._scaler.reformat(
            grey,
            *self._size,
            "yuvj444p",
            src_color_range=ColorRange.JPEG,
            dst_color_range=ColorRange.JPEG,
            interpolation="BICUBIC",
            threads=1,
        )
        small.pts = self._count
        self._count += 1
        (packet,) = self._encoder.encode(small)
        (decoded,) = self._decoder.decode(packet)
        return decoded.to_ndarray()[0]


@dataclass(frozen=True)
class Cancellation(Tap):
    """A tap that finds where the channels are in opposite phase, so that a mix to mono loses the sound.

    `audible` lists each audible stretch of about a second as [start in seconds, whether it cancels].
    """

    span: Span

    def open(self, media: MediaInfo) -> Sink:
        assert media.audio
        return _CancellationSink(self.span, media.audio.rate)


class _CancellationSink(Sink):
    def __init__(self, span: Span, rate: int) -> None:
        self.sound, self._rate, self._time_s = span, rate, span.start_s
        self._audible: list[tuple[float, bool]] = []

    def add_sound(self, samples: np.ndarray) -> None:
        if samples.size and (power := np.square(samples).sum(axis=0).mean()) > _AUDIBLE_POWER:
            mixed = np.square(samples.sum(axis=0)).mean()
            self._audible.append((self._time_s, bool(mixed < _CANCELLED_BELOW * power)))
        self._time_s += samples.shape[1] / self._rate

    def finish(self) -> Value:
        return {"audible": self._audible}


def cancels(found: Value, span: Span) -> bool:
    """Return whether a mix to mono loses much of a span's sound, by what `Cancellation` found."""
    inside = [cancelled for time_s, cancelled in found["audible"] if span.start_s <= time_s < span.end_s]
    return sum(inside) > _SHARE_OF_SPAN * len(inside)
