"""What a file holds, from its packets: headers are often missing or wrong about the length."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from streamav_utils._cache import Cache, Value
from streamav_utils._files import digest, file_digest
from streamav_utils.errors import MediaError
from streamav_utils.timeline import TOLERANCE_S, Span

MAX_SIDE = 8192
MAX_DURATION_S = 6 * 3600

_EPSILON_S = 1e-6
# Playlists and scripts are left out: they could make ffmpeg open other files or URLs.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif,nut,yuv4mpegpipe,wav,w64,flac,mp3,aac,aiff"


@contextmanager
def open_media(path: Path, code: str = "corrupt_media") -> Iterator[InputContainer]:
    """Open a local media file; whatever ffmpeg then fails on is a `MediaError`."""
    options = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
    try:
        with av.open(f"file:{path}", container_options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        raise MediaError(f"{code}: {path.name} cannot be decoded ({error.strerror})") from error


def decoded_frames(container: InputContainer, stream: int) -> Iterator[Any]:
    """A stream's frames in order. Damaged packets are passed over; callers see the gap that they leave."""
    for packet in container.demux(container.streams[stream]):
        with suppress(av.InvalidDataError):
            yield from packet.decode()


@dataclass(frozen=True)
class AudioInfo:
    """The chosen sound stream. Its times are on the video's clock."""

    stream: int
    streams: int
    rate: int
    channels: int
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False)
class MediaInfo:
    """A rollout's media. Width and height are those of the upright picture."""

    video_path: Path
    audio_path: Path | None
    content_hash: str
    stream: int
    width: int
    height: int
    fps: float
    duration_s: float
    origin_s: float
    frame_times: np.ndarray
    keyframes: np.ndarray
    audio: AudioInfo | None

    def notes(self, scored: Span) -> list[str]:
        """What a reader of the scores should know about this file."""
        notes, audio = [], self.audio
        if self.duration_s - scored.end_s > TOLERANCE_S:
            notes.append(
                f"the last {self.duration_s - scored.end_s:.1f} s fill no interval and are not scored"
            )
        if audio is None:
            return [*notes, "no sound"]
        if self.audio_path:
            notes.append(f"sound from {self.audio_path.name}")
        if audio.streams > 1:
            notes.append(f"sound from stream {audio.stream}, one of {audio.streams}")
        if audio.start_s > 0.05:
            notes.append(f"the sound starts {audio.start_s:.2f} s after the picture")
        if self.duration_s - audio.end_s > 0.05:
            notes.append(f"the sound ends {self.duration_s - audio.end_s:.2f} s before the picture")
        return notes

    def nearest(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """The index of the frame nearest to each time; a tie takes the earlier."""
        midpoints = (self.frame_times[1:] + self.frame_times[:-1]) / 2
        return np.searchsorted(midpoints, np.asarray(times) - _EPSILON_S)

    def within(self, span: Span) -> np.ndarray:
        """The indices of the frames that start in a span."""
        return np.arange(*np.searchsorted(self.frame_times, np.asarray(span) - _EPSILON_S))

    def resampled(self, span: Span, fps: float) -> np.ndarray:
        """The frame indices that ffmpeg's fps filter gives on a span: the last before each tick's middle."""
        count = int((min(span.end_s, self.duration_s) - span.start_s) * fps + 0.5 + _EPSILON_S)
        limits = span.start_s + (np.arange(max(count, 1)) + 0.5) / fps - _EPSILON_S
        return np.maximum(
            np.searchsorted(self.frame_times, np.minimum(limits, span.end_s - _EPSILON_S)) - 1, 0
        )

    def scaled(self, *, width: int | None = None, short_side: int | None = None) -> tuple[int, int]:
        """An even (width, height) of the same shape, as ffmpeg's `scale=W:-2` gives."""
        scale = (
            (short_side / min(self.width, self.height)) if short_side else (width or self.width) / self.width
        )
        return max(2, 2 * int(self.width * scale / 2 + 0.5)), max(2, 2 * int(self.height * scale / 2 + 0.5))


def probe(
    video_path: str | Path, audio_path: str | Path | None = None, cache: Cache | None = None
) -> MediaInfo:
    """Describe a video and its sound, which a file at `audio_path` overrides."""
    video = Path(video_path).resolve()
    sidecar = Path(audio_path).resolve() if audio_path else None
    content_hash = digest([_hash(video, "video"), sidecar and _hash(sidecar, "audio")])
    key = digest(["probe", 2, content_hash])
    facts = cache.get(key) if cache else None
    if facts is None:
        facts = _scan_video(video)
        audio = (
            _scan_audio(sidecar, 0.0, "corrupt_audio") if sidecar else _scan_audio(video, facts["origin_s"])
        )
        if sidecar and not audio:
            raise MediaError(f"corrupt_audio: {sidecar.name} holds no sound")
        facts["audio"] = audio and asdict(audio)
        if cache:
            cache.put(key, facts)
    facts["audio"] = facts["audio"] and AudioInfo(**facts["audio"])
    return MediaInfo(video, sidecar, content_hash, **facts)


def _hash(path: Path, kind: str) -> str:
    if not path.is_file():
        raise MediaError(f"missing_{kind}: there is no file {path}")
    if path.stat().st_size == 0:
        raise MediaError(f"corrupt_{'media' if kind == 'video' else kind}: {path.name} is empty")
    try:
        return file_digest(path)
    except OSError as error:
        raise MediaError(f"missing_{kind}: {path} cannot be read ({error.strerror})") from None


def _packets(container: InputContainer, stream: Any) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(stream) if packet.size and not packet.is_discard)


def _scan_video(path: Path) -> Value:
    with open_media(path) as container:
        pictures = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not pictures or pictures[0].codec_context is None:
            raise MediaError(f"corrupt_media: {path.name} holds no video")
        # As ffmpeg chooses: the default stream, then the largest.
        stream = max(pictures, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))
        if max(stream.width, stream.height) > MAX_SIDE:
            raise MediaError(f"too_large: {stream.width}x{stream.height} is over {MAX_SIDE} pixels a side")
        tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or stream.average_rate or 25)
        stamps, keys, first = [], [], None
        for packet in container.demux(stream):
            if first is None:
                first = next(iter(packet.decode()), None)
            if packet.size and not packet.is_discard:
                stamps.append(np.nan if packet.pts is None else packet.pts * tick)
                keys.append(packet.is_keyframe)
        if first is None or not stamps:
            raise MediaError(f"corrupt_media: {path.name} holds no frame that can be decoded")
        index = stream.index
    times = np.arange(len(stamps)) / rate if np.isnan(stamps).any() else np.array(stamps)
    order = np.argsort(times, kind="stable")
    origin_s = float(times.min())
    times, fps = _regularise(times[order] - origin_s, rate, tick)
    duration_s = round(float(times[-1] + 1 / fps), 6)
    if duration_s > MAX_DURATION_S:
        raise MediaError(
            f"too_long: {duration_s / 3600:.1f} h is over the limit of {MAX_DURATION_S // 3600} h"
        )
    width, height = (
        (first.height, first.width) if round(first.rotation / 90) % 2 else (first.width, first.height)
    )
    return {
        "stream": index,
        "width": width,
        "height": height,
        "fps": fps,
        "duration_s": duration_s,
        "origin_s": origin_s,
        "frame_times": times,
        "keyframes": np.flatnonzero(np.array(keys)[order]),
    }


def _regularise(times: np.ndarray, rate: float, tick: float) -> tuple[np.ndarray, float]:
    """Undo a container's rounding of a constant rate, so that MKV and MP4 give the same samples."""
    grid = np.arange(len(times)) / rate
    if np.abs(times - grid).max() <= min(tick, 0.25 / rate) + _EPSILON_S or times[-1] == 0:
        return grid, rate
    mean_rate = float((len(times) - 1) / times[-1])
    # A dropped frame or two does not change a video's rate.
    return times, rate if abs(mean_rate / rate - 1) < 0.02 else mean_rate


def _scan_audio(path: Path, origin_s: float, code: str = "corrupt_media") -> AudioInfo | None:
    with open_media(path, code) as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
        if not streams:
            return None
        # As ffmpeg chooses: the default stream, then the most channels.
        stream = max(streams, key=lambda s: (bool(s.disposition & Disposition.default), s.channels))
        tick = float(stream.time_base or 0)
        spans = [(p.pts, p.pts + (p.duration or 0)) for p in _packets(container, stream) if p.pts is not None]
        if not spans or not stream.rate:
            return None
        start_s, end_s = spans[0][0] * tick - origin_s, max(end for _, end in spans) * tick - origin_s
        return AudioInfo(stream.index, len(streams), stream.rate, stream.channels, start_s, end_s)
