"""Taps that reduce each frame to its brightness and its change from the one before."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from streamav_utils.cache import Value
from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame
from streamav_utils.media.info import MediaInfo
from streamav_utils.timeline import Span

SAMPLE_FPS = 8
_WIDTH = 160


@dataclass(frozen=True)
class BoundaryWindow(Tap):
    """The detector's `times`, `luma` and `change` for a span, sampled as ffmpeg's fps filter does (PVC).

    `via_fps` resamples to that rate first, as LongAV-Compass does, which repeats frames if it is under 8.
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
    """The same through one encoder, with the first sample on the span's start (NBC)."""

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
    """Grey, then scaled, then through ffmpeg's default MJPEG.

    The codec's noise decides whether slow motion counts as a freeze, so every setting here, and the
    rate control's memory of earlier frames, moves scores by several points.
    """

    def __init__(self, media: MediaInfo) -> None:
        self._size = media.scaled(width=_WIDTH)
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
