"""Clips for a judge, encoded from the one decode.

Picture and sound are separate taps, so a span's picture is encoded once and serves both its muted
clip and, through `mux`, its clip with sound. No clip carries a name or tag from the source file.
"""

import io
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, Literal

import av
import numpy as np
from av.container import OutputContainer

from streamav_utils.errors import NotApplicable
from streamav_utils.media._decode import Sink, Tap
from streamav_utils.media._frame import Frame
from streamav_utils.media._probe import MediaInfo, open_media
from streamav_utils.media._taps import NO_SOUND
from streamav_utils.timeline import Span

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_SMPTE_170M, _LIMITED_RANGE = 6, 1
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
        self._count = 0

    def _start(self) -> None:
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp4")
        # ultrafast alone turns deblocking off, and a judge of quality would see the blocks.
        options = {"preset": "ultrafast", "crf": str(self._tap.crf), "x264-params": "deblock=0,0:threads=1"}
        rate = Fraction(self._tap.fps).limit_denominator(1001)
        self._stream: Any = self._container.add_stream("libx264", rate=rate, options=options)
        self._stream.width, self._stream.height = self._size
        self._stream.pix_fmt = "yuv420p"
        self._stream.codec_context.colorspace = _SMPTE_170M
        self._stream.codec_context.color_range = _LIMITED_RANGE

    def add_frame(self, frame: Frame) -> None:
        if not self._count:
            self._start()
        picture = av.VideoFrame.from_ndarray(frame.yuv(self._size), format="yuv420p")
        picture.pts = self._count
        self._container.mux(self._stream.encode(picture))
        self._count += 1

    def finish(self) -> bytes:
        self._container.mux(self._stream.encode(None))
        self._container.close()
        clip = self._file.getvalue()
        del self._stream, self._container, self._file
        return clip


@dataclass(frozen=True)
class Soundtrack(Tap):
    """A span's sound as AAC in MP4, or as 16-bit WAV (bytes), with silence where the source has none.

    `rate` and `mono` convert it. Without them, a source that is plain AAC is copied packet by
    packet, which loses nothing and costs almost nothing; `bit_rate` then has no effect.
    """

    span: Span
    format: Literal["aac", "wav"] = "aac"
    bit_rate: int = 192_000
    rate: int | None = None
    mono: bool = False

    def open(self, media: MediaInfo) -> Sink:
        if media.audio is None:
            raise NotApplicable(NO_SOUND)
        span = Span(self.span.start_s, min(self.span.end_s, media.duration_s))
        unconverted = self.format == "aac" and self.rate is None and not self.mono
        covered = media.audio.start_s <= span.start_s and span.end_s <= media.audio.end_s + 2 * _JITTER_S
        if unconverted and covered and _aac_packets(media):
            return _CopiedSound(span, media)
        return _EncodedSound(self, span, media)


@lru_cache(maxsize=1)
def _aac_packets(media: MediaInfo) -> list[tuple[float, bytes]]:
    """Each packet's time and data, if the sound is gapless mono or stereo AAC-LC; otherwise nothing."""
    assert media.audio is not None
    origin_s = 0.0 if media.audio_path else media.origin_s
    with open_media(media.audio_path or media.video_path) as container:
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
        rate, layout = tap.rate or audio.rate, "mono" if tap.mono or audio.channels == 1 else "stereo"
        self._file = io.BytesIO()
        container = av.open(self._file, "w", format="wav" if tap.format == "wav" else "mp4")
        if tap.format == "wav":
            self._stream: Any = container.add_stream("pcm_s16le", rate=rate, layout=layout)
        else:
            rate = rate if rate in _AAC_RATES else 48000
            self._stream = container.add_stream(
                "aac", rate=rate, layout=layout, options={"aac_coder": "fast"}
            )
            # AAC holds at most 6 bits a sample, and its encoder labours when asked for nearly that.
            self._stream.bit_rate = min(tap.bit_rate, 4 * rate * self._stream.channels)
        return container

    def add_sound(self, samples: np.ndarray) -> None:
        self._container = self._container or self._start()
        if not samples.size:
            return
        if len(samples) > 2:
            samples = samples.mean(axis=0, keepdims=True)
        planes = np.ascontiguousarray(np.nan_to_num(samples), np.float32)
        frame = av.AudioFrame.from_ndarray(planes, "fltp", "mono" if len(planes) == 1 else "stereo")
        frame.rate, frame.pts, frame.time_base = (
            self._audio.rate,
            self._position,
            Fraction(1, self._audio.rate),
        )
        self._container.mux(self._stream.encode(frame))
        self._position += planes.shape[1]

    def finish(self) -> bytes:
        self.add_sound(np.zeros((self._audio.channels, max(self._length - self._position, 0)), np.float32))
        assert self._container is not None
        self._container.mux(self._stream.encode(None))
        self._container.close()
        return self._file.getvalue()


def mux(picture: bytes, sound: bytes) -> bytes:
    """One MP4 from a `Picture` and an AAC `Soundtrack`, with nothing encoded again."""
    file = io.BytesIO()
    with (
        av.open(io.BytesIO(picture), "r", format="mp4") as pictures,
        av.open(io.BytesIO(sound), "r", format="mp4") as sounds,
        av.open(file, "w", format="mp4", options={"max_interleave_delta": "0"}) as container,
    ):
        sources = (pictures, sounds)
        streams = [container.add_stream_from_template(source.streams[0]) for source in sources]
        for source, stream in zip(sources, streams, strict=True):
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    container.mux_one(packet)
    return file.getvalue()
