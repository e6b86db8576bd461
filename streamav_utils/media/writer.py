"""Writing MP4 files: encoding H.264 and sound, and copying streams that are already encoded."""

import io
import math
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorRange, Colorspace, Interpolation, VideoReformatter

from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import open_media

_EXACT = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.BITEXACT
# `twoloop` is the official evaluator's coder. In PyAV 19, it and the default can hang on digital silence.
AAC_OPTIONS = {"aac_coder": "twoloop" if av.__version__.startswith("18.") else "fast"}


class Colours(NamedTuple):
    """A stream's colour tags, as ffmpeg numbers them. The defaults state nothing."""

    colorspace: int = 2
    color_primaries: int = 2
    color_trc: int = 2
    color_range: int = ColorRange.UNSPECIFIED


BT709 = Colours(1, 1, 1, ColorRange.MPEG)
BT601 = Colours(colorspace=6, color_range=ColorRange.MPEG)


@dataclass(frozen=True)
class Encoding:
    """The encoder's settings. Scores follow the pixels, so changing a setting that is in use changes scores.

    Without `cpu-independent` and a fixed number of threads, x264's pixels depend on the machine.
    FLAC keeps every sample where it was put.
    """

    crf: int = 18
    preset: str = "veryfast"
    x264: str = "cpu-independent=1"
    threads: int = 1
    colours: Colours = BT709
    sound: Literal["flac", "aac"] = "flac"


def _open_mp4(target: Path | IO[bytes], **options: str) -> OutputContainer:
    """Open an MP4 for writing. One on disk gets its index in front, so that a browser plays it as it loads."""
    if not isinstance(target, Path):
        return av.open(target, "w", "mp4", container_options=options)
    options |= {"fflags": "+bitexact", "movflags": "+faststart"}
    return av.open(f"file:{target}", "w", "mp4", container_options=options)


class VideoWriter:
    """Writes an MP4 to a path or an open file; use it in a `with` block.

    `size` is an even (width, height). `channels` is 1 or 2 at `rate` Hz, or 0 for no sound.
    """

    def __init__(
        self,
        target: Path | IO[bytes],
        size: tuple[int, int],
        fps: float,
        rate: int = 0,
        channels: int = 0,
        encoding: Encoding = Encoding(),  # noqa: B008 - frozen
    ) -> None:
        self.frames = self.samples = 0
        self._encoding, self._scaler, self._file = encoding, VideoReformatter(), _open_mp4(target)
        options = {"crf": str(encoding.crf), "preset": encoding.preset, "x264-params": encoding.x264}
        self._video = self._file.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        codec = self._video.codec_context
        codec.width, codec.height = size
        codec.thread_count = encoding.threads
        if encoding.threads > 1:
            codec.thread_type = "FRAME"
        codec.colorspace, codec.color_primaries, codec.color_trc, codec.color_range = encoding.colours
        self._audio: Any = None
        if channels:
            form, options = ("s16", {}) if encoding.sound == "flac" else ("fltp", AAC_OPTIONS)
            self._audio = self._file.add_stream(
                encoding.sound, rate, options, layout=layout_of(channels), format=form
            )

    def add_frames(self, frames: np.ndarray | list[np.ndarray]) -> None:
        """Append (frames, height, width, 3) uint8 RGB."""
        exact: dict[str, Any] = {}
        if self._encoding.colours == BT709:
            exact = {"dst_colorspace": Colorspace.ITU709, "dst_color_range": ColorRange.MPEG}
            exact["interpolation"] = _EXACT
        for picture in frames:
            rgb = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            self._encode(self._scaler.reformat(rgb, format="yuv420p", **exact))

    def add_planes(self, planes: np.ndarray) -> None:
        """Append one (height * 3 / 2, width) yuv420p picture that is already in the encoding's colours."""
        self._encode(av.VideoFrame.from_ndarray(planes, format="yuv420p"))

    def _encode(self, frame: av.VideoFrame) -> None:
        frame.pts, self.frames = self.frames, self.frames + 1
        self._file.mux(self._video.encode(frame))

    def add_sound(self, sound: np.ndarray) -> None:
        """Append (channels, samples) floats, clipped to [-1, 1]."""
        if not sound.size:
            return
        if self._encoding.sound == "flac":
            data = np.clip(np.rint(sound.T * 32768.0), -32768, 32767).astype(np.int16).reshape(1, -1)
        else:
            data = sound.clip(-1, 1).astype(np.float32)
        audio = self._audio.codec_context
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(data), audio.format.name, audio.layout.name)
        frame.rate, frame.pts = audio.rate, self.samples
        self.samples += sound.shape[1]
        self._file.mux(self._audio.encode(frame))

    def close(self) -> None:
        with self._file:
            for stream in filter(None, (self._video, self._audio)):
                self._file.mux(stream.encode(None))

    def __enter__(self) -> "VideoWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def layout_of(channels: int) -> str:
    """Return ffmpeg's name for the layout of one channel, or else of two."""
    return "mono" if channels == 1 else "stereo"


def mux(picture: bytes, sound: bytes) -> bytes:
    """Return one MP4 from a `Picture` and an AAC `Soundtrack`, with nothing encoded again."""
    file = io.BytesIO()
    copy_streams(file, picture, sound)
    return file.getvalue()


def copy_streams(target: Path | IO[bytes], *sources: bytes | MediaInfo, end_s: float = math.inf) -> None:
    """Write one MP4 from single-stream MP4s and videos' pictures, with no tags and nothing encoded again."""
    with ExitStack() as stack:
        copies: list[tuple[Any, Any, float]] = []
        container = stack.enter_context(_open_mp4(target, max_interleave_delta="0"))
        for source in sources:
            if isinstance(source, bytes):
                stream = stack.enter_context(av.open(io.BytesIO(source), "r", "mp4")).streams[0]
                origin_s = 0.0
            else:
                stream = stack.enter_context(open_media(source.video_path)).streams[source.stream]
                origin_s = source.origin_s
            copies.append((stream, container.add_stream_from_template(stream, opaque=True), origin_s))
        for stream, copy, origin_s in copies:
            tick = float(stream.time_base or 1)
            shift = round(origin_s / tick)
            for packet in stream.container.demux(stream):
                if shift:
                    packet.pts, packet.dts = (t if t is None else t - shift for t in (packet.pts, packet.dts))
                if packet.size and (packet.dts or 0) * tick < end_s:
                    packet.stream = copy
                    container.mux_one(packet)


def through_aac(sound: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """Return the sound encoded at `new_rate` with the official evaluator's AAC coder, and decoded again.

    It is (channels, samples) float32, mono or stereo.
    """
    frame = av.AudioFrame.from_ndarray(sound, format="fltp", layout=layout_of(len(sound)))
    frame.rate, frame.pts = rate, 0
    encoder, decoder = av.AudioCodecContext.create("aac", "w"), av.AudioCodecContext.create("aac", "r")
    encoder.sample_rate, encoder.layout, encoder.format = new_rate, frame.layout, "fltp"
    encoder.options = dict(AAC_OPTIONS)
    _priming, *packets = *encoder.encode(frame), *encoder.encode(None)
    decoder.extradata = encoder.extradata
    return np.concatenate(
        [block.to_ndarray() for packet in packets for block in decoder.decode(packet)], axis=1
    )
