"""Clips for a judge, encoded from the one decode.

Picture and sound are separate taps, so a span's picture is encoded once and serves both its muted
clip and, through `mux`, its clip with sound. No clip carries a name or tag from the source file.
"""

import io
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import IO, Any, Literal

import av
import numpy as np
from av.container import OutputContainer

from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.frame import Frame
from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import open_media, unchanged
from streamav_utils.media.writer import BT601, Encoding, VideoWriter, layout_of, open_mp4
from streamav_utils.timeline import Span

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_JITTER_S = 0.03


@dataclass(frozen=True)
class Picture(Tap):
    """A span as a muted H.264 MP4 (bytes), with the frames that ffmpeg's fps filter picks."""

    span: Span
    fps: float = 2
    max_width: int | None = None
    crf: int = 23

    def open(self, media: MediaInfo) -> Sink:
        return _PictureSink(self, media)


class _PictureSink(Sink):
    def __init__(self, tap: Picture, media: MediaInfo) -> None:
        self.frames = media.resampled(tap.span, tap.fps)
        self._tap = tap
        self._size = media.scaled(width=min(tap.max_width or media.width, media.width))
        self._file = io.BytesIO()
        self._writer: VideoWriter | None = None

    def add_frame(self, frame: Frame) -> None:
        if self._writer is None:
            # ultrafast alone turns deblocking off, and a judge of quality would see the blocks.
            encoding = Encoding(self._tap.crf, "ultrafast", "deblock=0,0", colours=BT601)
            self._writer = VideoWriter(self._file, self._size, self._tap.fps, encoding=encoding)
        self._writer.add_planes(frame.yuv(self._size))

    def finish(self) -> bytes:
        assert self._writer is not None
        self._writer.close()
        clip, self._writer, self._file = self._file.getvalue(), None, io.BytesIO()
        return clip


@dataclass(frozen=True)
class Soundtrack(Tap):
    """A span's sound as AAC or FLAC in MP4, or as 16-bit WAV (bytes), with silence where the source has none.

    `rate` and `mono` convert it. Without them, a source that is plain AAC is copied packet by
    packet, which loses nothing and costs almost nothing; `bit_rate` then has no effect.
    """

    span: Span
    format: Literal["aac", "flac", "wav"] = "aac"
    bit_rate: int = 192_000
    rate: int | None = None
    mono: bool = False
    listens = True

    def open(self, media: MediaInfo) -> Sink:
        audio = media.usable_audio(self.span)
        span = Span(self.span.start_s, min(self.span.end_s, media.duration_s))
        unconverted = self.format == "aac" and self.rate is None and not self.mono
        covered = audio.start_s <= span.start_s and span.end_s <= audio.end_s + 2 * _JITTER_S
        if unconverted and covered and not media.in_memory and _aac_packets(media):
            return _CopiedSound(span, media)
        return _EncodedSound(self, span, media)


@lru_cache(maxsize=1)
def _aac_packets(media: MediaInfo) -> list[tuple[float, bytes]]:
    """Each packet's time and data, if the sound is gapless mono or stereo AAC-LC; otherwise nothing."""
    assert media.audio is not None
    origin_s = 0.0 if media.audio_path else media.origin_s
    with unchanged(media), open_media(media.audio_path or media.video_path) as container:
        stream = container.streams[media.audio.stream]
        codec = stream.codec_context
        if (codec.name, codec.profile) != ("aac", "LC") or not codec.extradata or media.audio.channels > 2:
            return []
        tick = float(stream.time_base or 0)
        packets = [(p.pts * tick - origin_s, bytes(p)) for p in container.demux(stream) if p.pts is not None]
    lag = np.array([time_s for time_s, _ in packets]) - np.arange(len(packets)) * 1024 / media.audio.rate
    return packets if packets and np.ptp(lag) < _JITTER_S else []


class _CopiedSound(Sink):
    def __init__(self, span: Span, media: MediaInfo) -> None:
        self._span, self._media = span, media

    def finish(self) -> bytes:
        media, span = self._media, self._span
        assert media.audio is not None
        rate, file = media.audio.rate, io.BytesIO()
        # AAC needs the packet before the first one heard; the edit list hides what precedes zero.
        earliest_s, length = span.start_s - 2048 / rate, round(span.duration_s * rate)
        kept = [packet for packet in _aac_packets(media) if earliest_s < packet[0] < span.end_s]
        first, tick = round((kept[0][0] - span.start_s) * rate), Fraction(1, rate)
        with (
            open_media(media.audio_path or media.video_path) as source,
            av.open(file, "w", format="mp4") as container,
        ):
            stream = container.add_stream_from_template(source.streams[media.audio.stream])
            for pts, (_, data) in zip(range(first, length, 1024), kept, strict=False):
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, tick, True
                packet.pts, packet.dts, packet.duration = pts, pts, min(1024, length - pts)
                container.mux_one(packet)
        return file.getvalue()


class _EncodedSound(Sink):
    def __init__(self, tap: Soundtrack, span: Span, media: MediaInfo) -> None:
        assert media.audio is not None
        self.sound = span
        self._tap, self._audio = tap, media.audio
        self._length = round(span.duration_s * media.audio.rate)
        self._position = 0
        self._container: OutputContainer | None = None

    def _start(self) -> OutputContainer:
        tap, audio = self._tap, self._audio
        rate, layout = tap.rate or audio.rate, layout_of(1 if tap.mono else audio.channels)
        self._file = io.BytesIO()
        container = av.open(self._file, "w", format="wav" if tap.format == "wav" else "mp4")
        if tap.format != "aac":
            codec = "pcm_s16le" if tap.format == "wav" else "flac"
            self._stream: Any = container.add_stream(codec, rate=rate, layout=layout, format="s16")
        else:
            rate = rate if rate in _AAC_RATES else 48000
            self._stream = container.add_stream(
                "aac", rate=rate, layout=layout, options={"aac_coder": "fast"}
            )
            # AAC holds at most 6 bits a sample, and its encoder labours when asked for nearly that.
            encoder = self._stream.codec_context
            encoder.bit_rate = min(tap.bit_rate, 4 * rate * encoder.channels)
        return container

    def add_sound(self, samples: np.ndarray) -> None:
        self._container = self._container or self._start()
        if not samples.size:
            return
        if len(samples) > 2:
            samples = samples.mean(axis=0, keepdims=True)
        planes = np.ascontiguousarray(np.nan_to_num(samples), np.float32)
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout_of(len(planes)))
        frame.rate, frame.time_base = self._audio.rate, Fraction(1, self._audio.rate)
        frame.pts = self._position
        self._container.mux(self._stream.encode(frame))
        self._position += planes.shape[1]

    def finish(self) -> bytes:
        self.add_sound(np.zeros((self._audio.channels, max(self._length - self._position, 0)), np.float32))
        assert self._container is not None
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._file.getvalue()


def clip_frames(clip: bytes) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame of a `Picture`: its time in seconds, and (height, width, 3) uint8 RGB."""
    with av.open(io.BytesIO(clip), "r", "mp4") as container:
        for frame in container.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24")


def grey_clip(frames: int, fps: float = 2) -> bytes:
    """A tiny MP4 of grey frames, for trying a judge's server."""
    file = io.BytesIO()
    with VideoWriter(file, (64, 64), fps) as writer:
        writer.add_frames(np.full((frames, 64, 64, 3), 128, np.uint8))
    return file.getvalue()


def mux(picture: bytes, sound: bytes) -> bytes:
    """One MP4 from a `Picture` and an AAC `Soundtrack`, with nothing encoded again."""
    file = io.BytesIO()
    copy_streams(file, picture, sound)
    return file.getvalue()


def copy_streams(target: Path | IO[bytes], *sources: bytes | MediaInfo, end_s: float = math.inf) -> None:
    """Write one MP4 from single-stream MP4s and videos' pictures, with no tags and nothing encoded again."""
    with ExitStack() as stack:
        copies: list[tuple[Any, Any, float]] = []
        container = stack.enter_context(open_mp4(target, max_interleave_delta="0"))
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
