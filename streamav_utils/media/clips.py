"""Clips cut from a video, for a judge or for people to watch. None carries a name or tag of the source.

A judge's clips come from the one decode. Picture and sound are separate taps, so a span's picture is encoded
once and serves both its muted clip and, through `mux`, its clip with sound.

People get MP4 files of 8-bit H.264 and AAC, whatever the source holds, from `excerpt` and `write_playable`.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.container import OutputContainer
from PIL import Image, ImageDraw, ImageFont

from streamav_utils.errors import InputError
from streamav_utils.files import atomic
from streamav_utils.media.decoding import Sink, Tap, frames_at, read
from streamav_utils.media.frame import Frame, Size
from streamav_utils.media.info import JITTER_S, MediaInfo
from streamav_utils.media.opening import is_webp, open_media, unchanged
from streamav_utils.media.writer import BT601, Encoding, VideoWriter, copy_streams, layout_of, mux
from streamav_utils.timeline import Span

_AAC_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)


@dataclass(frozen=True)
class Picture(Tap):
    """A tap for a span as a muted H.264 MP4 (bytes), with the frames that ffmpeg's fps filter picks."""

    span: Span
    fps: float = 2
    max_width: int | None = None
    crf: int = 23

    def open(self, media: MediaInfo) -> Sink:
        return _PictureSink(self, media)


def _clip_encoding(crf: int, preset: str) -> Encoding:
    # The preset ultrafast turns deblocking off, and a judge of quality would see the blocks.
    return Encoding(crf, preset, x264="deblock=0,0", colours=BT601)


class _PictureSink(Sink):
    def __init__(self, tap: Picture, media: MediaInfo) -> None:
        self.frames = media.resampled(tap.span, tap.fps)
        self._tap = tap
        self._size = media.scaled(width=min(tap.max_width or media.width, media.width))
        self._file = io.BytesIO()
        self._writer: VideoWriter | None = None

    def add_frame(self, frame: Frame) -> None:
        if self._writer is None:
            encoding = _clip_encoding(self._tap.crf, "ultrafast")
            self._writer = VideoWriter(self._file, self._size, self._tap.fps, encoding=encoding)
        self._writer.add_planes(frame.yuv(self._size))

    def finish(self) -> bytes:
        assert self._writer is not None
        self._writer.close()
        clip, self._writer, self._file = self._file.getvalue(), None, io.BytesIO()
        return clip


@dataclass(frozen=True)
class Soundtrack(Tap):
    """A tap for a span's sound as AAC or FLAC in MP4, or as 16-bit WAV (bytes).

    It is silent where the source has no sound. `rate` and `mono` convert it. Without them, a source that is
    plain AAC is copied packet by packet, which loses nothing and costs almost nothing; `bit_rate` then has
    no effect.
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
        covered = audio.start_s <= span.start_s and span.end_s <= audio.end_s + 2 * JITTER_S
        if unconverted and covered and not media.in_memory and _aac_packets(media):
            return _CopiedSound(span, media)
        return _EncodedSound(self, span, media)


@lru_cache(maxsize=16)  # the most videos that are decoded at once
def _aac_packets(media: MediaInfo) -> list[tuple[float, bytes]]:
    """Return each packet's time and data, or nothing unless the sound is gapless mono or stereo AAC-LC."""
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
    return packets if packets and np.ptp(lag) < JITTER_S else []


class _CopiedSound(Sink):
    """Cuts a span out of the source's AAC packets, without decoding them."""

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
    """Encodes a span's samples in the tap's format."""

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
    """Yield each frame of a `Picture` clip: its time in seconds, and (height, width, 3) uint8 RGB."""
    with av.open(io.BytesIO(clip), "r", "mp4") as container:
        for frame in container.decode(video=0):
            yield frame.time, frame.to_ndarray(format="rgb24")


def grey_clip(frames: int, fps: float = 2) -> bytes:
    """Return a tiny MP4 of grey frames, for trying a judge's server."""
    file = io.BytesIO()
    with VideoWriter(file, (64, 64), fps) as writer:
        writer.add_frames(np.full((frames, 64, 64, 3), 128, np.uint8))
    return file.getvalue()


def excerpt(
    media: MediaInfo | Sequence[MediaInfo],
    span: Span,
    *,
    labels: Sequence[str] = (),
    side: int | None = None,
    fps: float | None = None,
    speed: float = 1,
    sound: bool | int = True,
    crf: int = 23,
    preset: str = "veryfast",
) -> bytes:
    """Return a span of one video, or of several side by side at the first one's height, as an MP4's bytes.

    `labels` are written above the videos. `side` is the most pixels on the first one's longer side, and
    `fps` defaults to the fastest one's. `sound` is False for none, True for that of the first video that
    has any, or a video's position in the list. A video that ends before the others is then black.
    A `speed` other than 1 plays it that many times as fast, without sound, and with the source's time after the labels.

    >>> both = excerpt([ours, theirs], Span(28, 34), labels=["Ours", "Theirs"], side=480)  # doctest: +SKIP
    """
    videos = [media] if isinstance(media, MediaInfo) else list(media)
    span = Span(max(0, span.start_s), min(span.end_s, max(video.duration_s for video in videos)))
    if span.duration_s <= 0:
        raise InputError(f"there is nothing to show from {span.start_s:g} s to {span.end_s:g} s")
    fps = fps or max(video.fps for video in videos)
    width, height = videos[0].fitted(side)
    sizes = [(width, height)]
    sizes += [(2 * max(1, round(height * other.width / other.height / 2)), height) for other in videos[1:]]
    shown: list[Any] = [
        video.resampled(span, fps / speed) if span.start_s < video.duration_s else [] for video in videos
    ]
    heading = _heading(labels, sizes)
    whole, file = (sum(width for width, _ in sizes), height + len(heading)), io.BytesIO()
    encoding = _clip_encoding(crf, preset)
    with ExitStack() as stack, VideoWriter(file, whole, fps, encoding=encoding) as writer:
        streams = [stack.enter_context(closing(frames_at(*pair))) for pair in zip(videos, shown, strict=True)]
        for number in range(max(map(len, shown))):
            frames = [next(stream, None) for stream in streams]
            if whole == sizes[0] and frames[0]:
                writer.add_planes(frames[0].yuv(whole))
                continue
            row = [
                frame.rgb(size) if frame else np.zeros((height, size[0], 3), np.uint8)
                for frame, size in zip(frames, sizes, strict=True)
            ]
            if labels and speed != 1:
                time_s, room = span.start_s + number * speed / fps, min(4 * len(heading), whole[0])
                heading[:, -room:] = _heading([f"at {time_s:.1f} s"], [(room, height)])
            writer.add_frames([np.vstack([heading, np.hstack(row)])])
    if sound is not False and speed == 1:
        for video in videos if sound is True else [videos[sound]]:
            if video.audio and span.start_s < video.duration_s:
                return mux(file.getvalue(), _playable_sound(video, span, 128_000))
    return file.getvalue()


def _heading(labels: Sequence[str], sizes: list[Size]) -> np.ndarray:
    """Return a black bar with each label over its video; it has no rows if there are no labels."""
    if not labels:
        return np.zeros((0, sum(width for width, _ in sizes), 3), np.uint8)
    from matplotlib.font_manager import findfont

    tall, bars = 2 * max(9, sizes[0][1] // 26), []
    font = ImageFont.truetype(findfont("DejaVu Sans"), round(0.65 * tall))
    for label, (width, _) in zip(labels, sizes, strict=True):
        bar, text = Image.new("RGB", (width, tall)), " ".join(label.split())
        scale = min(1, (width - 12) / (font.getlength(text) or 1))
        fitting = font.font_variant(size=max(9, font.size * scale))
        ImageDraw.Draw(bar).text((6, tall / 2), text, "white", fitting, anchor="lm")
        bars.append(np.asarray(bar))
    return np.hstack(bars)


def _playable_sound(media: MediaInfo, span: Span, bit_rate: int) -> bytes:
    """Return a span's sound as AAC, for `mux`."""
    assert media.audio is not None
    # NaN cannot be scored, but here it plays as silence.
    unchecked = replace(media, audio=replace(media.audio, not_finite=()))
    return read(unchecked, Soundtrack(span, bit_rate=bit_rate))[0]


def write_playable(media: MediaInfo, path: Path, end_s: float | None = None) -> None:
    """Write a video from its start as an MP4 that browsers play, with none of the source's tags.

    Plain H.264 is copied, so that viewers see the very pixels that were scored. The rest is encoded at CRF 16.
    """
    span = Span(0, min(end_s or media.duration_s, media.duration_s))
    sound = [_playable_sound(media, span, 192_000)] if media.audio else []
    with atomic(path) as scratch, unchanged(media):
        picture = media if _plays_as_it_is(media) else excerpt(media, span, sound=False, crf=16)
        copy_streams(scratch, picture, *sound, end_s=span.end_s)


def _plays_as_it_is(media: MediaInfo) -> bool:
    if media.in_memory or media.corrections or is_webp(media.video_path):
        return False
    with open_media(media.video_path) as container:
        codec = container.streams[media.stream].codec_context
        return (codec.name, getattr(codec, "pix_fmt", None)) == ("h264", "yuv420p") and 0 in media.keyframes
