"""Decoding a video's frames and sound.

`decode` and `read` go through a video once and feed every tap; all scoring uses them. `frames_at` and
`pictures_at` fetch a few frames of a long file by starting at its keyframes.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any

import av
import numpy as np

from streamav_utils.errors import MediaError, Unscored, attempt
from streamav_utils.media.frame import Frame, Size
from streamav_utils.media.info import JITTER_S, MediaInfo
from streamav_utils.media.opening import decoded_frames, is_webp, open_media, unchanged, webp_pictures
from streamav_utils.timeline import TOLERANCE_S, Span


class Sink:
    """Receives the frames and sound that one tap asked for, and turns them into the tap's result.

    `frames` lists source frame indices in order; a repeated index is delivered again. `sound` is
    delivered as consecutive (channels, samples) float32 blocks at the source rate, and stops early
    where the stream does. All sinks are opened at the start, so none should hold anything large until it is fed.
    """

    frames: Sequence[int] | np.ndarray = ()
    sound: Span | None = None

    def add_frame(self, frame: Frame) -> None:
        raise NotImplementedError

    def add_sound(self, samples: np.ndarray) -> None:
        raise NotImplementedError

    def finish(self) -> Any:
        """Return the tap's result, once all its frames and sound have been delivered."""
        raise NotImplementedError


@dataclass(frozen=True)
class Tap:
    """A request for some of a video's frames or sound. Subclasses are frozen dataclasses of plain values.

    Equal taps are read once. `listens` is true of a tap that delivers sound to be scored.
    A tap's class name and fields are part of cache keys, so renaming either makes users pay for verdicts again.
    """

    listens = False

    def open(self, media: MediaInfo) -> Sink:
        """Return the sink that will receive this tap's frames and sound."""
        raise NotImplementedError


class _GuardedSink(Sink):
    """A tap's sink, whose failure becomes its result, so that the decode goes on for the others."""

    def __init__(self, tap: Tap, media: MediaInfo) -> None:
        self._sink = attempt(tap.open, media)
        if isinstance(self._sink, Sink):
            self.frames, self.sound = self._sink.frames, self._sink.sound

    def _forward(self, method: str, *inputs: Any) -> Any:
        result = attempt(getattr(self._sink, method), *inputs) if isinstance(self._sink, Sink) else self._sink
        if isinstance(result, Unscored):
            self._sink = result
        return result

    def add_frame(self, frame: Frame) -> None:
        self._forward("add_frame", frame)

    def add_sound(self, samples: np.ndarray) -> None:
        self._forward("add_sound", samples)

    def finish(self) -> Any:
        return self._forward("finish")


def read(media: MediaInfo, *taps: Tap) -> list[Any]:
    """Decode the video once, and return each tap's result in the order given. Raises if one fails."""
    results = dict(decode(media, taps))
    if failures := [result for result in results.values() if isinstance(result, Unscored)]:
        raise failures[0]
    return [results[tap] for tap in taps]


def decode(
    media: MediaInfo, taps: Iterable[Tap], each_frame: Callable[[], None] = lambda: None
) -> Generator[tuple[Tap, Any]]:
    """Yield each tap with its result, or the `Unscored` that it failed with, once the decode has passed it.

    It never seeks. `each_frame` may raise, to stop the decode from another thread.
    Raises `MediaChanged`, rather than yield a result, once a file is not the one that `probe` hashed.
    """
    with unchanged(media) as check, closing(_feed_sinks(media, taps, each_frame)) as results:
        for result in results:
            check()
            yield result


def _feed_sinks(
    media: MediaInfo, taps: Iterable[Tap], each_frame: Callable[[], None]
) -> Generator[tuple[Tap, Any]]:
    sinks: dict[Tap, Sink] = {tap: _GuardedSink(tap, media) for tap in dict.fromkeys(taps)}
    watchers: dict[int, list[Sink]] = defaultdict(list)
    for sink in sinks.values():
        for index in sink.frames:
            watchers[int(index)].append(sink)
    due = sorted(sinks, key=lambda tap: _end_s(media, sinks[tap]), reverse=True)
    sound = _SoundFeeder(media, sinks.values())
    last = max(watchers, default=-1)
    with closing(all_frames(media)) as frames, closing(sound):
        for index, time_s in enumerate(media.frame_times):
            if not due:
                return
            each_frame()
            if index <= last:
                frame = next(frames)
                for sink in watchers.pop(index, ()):
                    sink.add_frame(frame)
            sound.advance(time_s)
            while due and _end_s(media, sinks[due[-1]]) <= time_s:
                tap = due.pop()
                yield tap, sinks.pop(tap).finish()
        sound.advance(math.inf)
    for tap in reversed(due):
        yield tap, sinks.pop(tap).finish()


def _end_s(media: MediaInfo, sink: Sink) -> float:
    """Return the time after which a sink needs nothing more."""
    picture_end = media.frame_times[sink.frames[-1]] if len(sink.frames) else 0.0
    return max(picture_end, sink.sound.end_s if sink.sound else 0.0)


class _SoundFeeder:
    """Hands each sink the samples of its span, decoding no further ahead than one block."""

    def __init__(self, media: MediaInfo, sinks: Iterable[Sink]) -> None:
        self._rate = media.audio.rate if media.audio else 0
        self._waiting = [
            (round(sink.sound.start_s * self._rate), round(sink.sound.end_s * self._rate), sink)
            for sink in sinks
            if sink.sound and media.audio
        ]
        self._blocks = sound_blocks(media)
        self._position = 0

    def advance(self, time_s: float) -> None:
        while self._waiting and self._position < time_s * self._rate:
            block = next(self._blocks, None)
            if block is None:
                self._waiting = []
                return
            start, self._position = self._position, self._position + block.shape[1]
            for first, last, sink in self._waiting:
                if first < self._position and last > start:
                    sink.add_sound(block[:, max(first - start, 0) : last - start])
            self._waiting = [entry for entry in self._waiting if entry[1] > self._position]

    def close(self) -> None:
        self._blocks.close()


def all_frames(media: MediaInfo) -> Generator[Frame]:
    """Yield one frame for each of `frame_times`. A neighbour stands in for up to 0.5 s that do not decode."""
    scalers: dict[Any, Any] = {}
    count = len(media.frame_times)
    # Where each stored picture begins among the frames.
    starts = np.arange(count + 1) if media.repeats is None else np.append(0, np.cumsum(media.repeats))
    times = media.frame_times[starts[:-1]]
    index, damaged, frame = 0, 0, None
    with closing(_stored_pictures(media)) as pictures:
        for decoded in chain(pictures, [None]):
            if decoded is None:
                position = len(times)
            else:
                frame = _frame(decoded, media, scalers)
                untimed = media.in_order or decoded.time is None
                stamped_s = -math.inf if untimed else decoded.time - media.origin_s
                position = max(index, int(np.searchsorted(times, stamped_s - 0.5 / media.fps)))
                damaged += decoded.is_corrupt
            damaged += position - index
            if frame is None or damaged / media.fps > TOLERANCE_S:
                raise MediaError(
                    f"corrupt_media: {media.video_path.name} has frames that cannot be decoded, "
                    f"at {times[min(index, len(times) - 1)]:.1f} s"
                )
            first, last = starts.take([index, position + 1], mode="clip")
            yield from repeat(frame, last - first)
            index = position + 1


def _frame(picture: av.VideoFrame, media: MediaInfo, scalers: dict[Any, Any]) -> Frame:
    return Frame(picture, (media.width, media.height), scalers, media.hdr, media.mirrored)


def _stored_pictures(media: MediaInfo) -> Generator[av.VideoFrame]:
    if media.pixels is not None:
        yield from (av.VideoFrame.from_ndarray(picture, format="rgb24") for picture in media.pixels)
    elif is_webp(media.video_path):
        yield from map(av.VideoFrame.from_image, webp_pictures(media.video_path))
    else:
        with open_media(media.video_path) as container:
            yield from decoded_frames(container, media.stream)


def pictures_at(
    media: MediaInfo, times: Sequence[float] | np.ndarray, size: Size | None = None
) -> np.ndarray:
    """Return what is on the screen at each time in seconds, as (times, height, width, 3) uint8 RGB.

    >>> first, later = pictures_at(media, [0, 42.5], media.fitted(320))  # doctest: +SKIP
    """
    indices, order = np.unique(media.shown_at(times), return_inverse=True)
    return np.stack([frame.rgb(size, "AREA") for frame in frames_at(media, indices)])[order]


def frames_at(media: MediaInfo, indices: Sequence[int] | np.ndarray) -> Generator[Frame]:
    """Yield the frames at ascending indices, repeats allowed: the same pictures that scoring sees.

    Decoding starts at the keyframe before each one. Where that cannot be relied on, it starts at the beginning.
    """
    pending = deque(map(int, indices))
    with unchanged(media):
        if not (media.in_memory or media.in_order or media.repeats is not None or is_webp(media.video_path)):
            with suppress(MediaError):
                yield from _from_keyframes(media, pending)
        if not pending:
            return
        with closing(all_frames(media)) as everything:
            for index, frame in enumerate(everything):
                yield from _take(pending, index, frame)
                if not pending:
                    return


def _take(pending: deque[int], index: int, frame: Frame) -> Iterator[Frame]:
    """Yield `frame` once for each time that its index is next in `pending`, and remove those."""
    while pending and pending[0] == index:
        pending.popleft()
        yield frame


def _from_keyframes(media: MediaInfo, pending: deque[int]) -> Iterator[Frame]:
    """Yield the pending frames, decoding only from the keyframes needed. It stops at any irregularity.

    Every packet is read, since seek indexes can be wrong. The first packet is always decoded: some encoders
    leave settings there that later keyframes need.
    """
    wanted, scalers = set(pending), dict[Any, Any]()
    limits = media.origin_s + media.frame_times - 0.5 / media.fps
    group_ends = np.append(media.keyframes, len(limits))
    group_end, decoding, restarted = group_ends[0], True, False
    with open_media(media.video_path) as container, ExitStack() as on_exit:
        stream = container.streams[media.stream]
        assert isinstance(stream, av.VideoStream)
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        codec.thread_type = "AUTO"
        # Freeing a decoder waits for its threads with the GIL held, and one that logs needs the GIL.
        # Flushing waits without it.
        on_exit.callback(codec.flush_buffers)

        def index_of(pts: int) -> int:
            return int(np.searchsorted(limits, pts * tick)) - 1

        for packet in container.demux(stream):
            if not pending or (packet.size and packet.pts is None):
                return
            if packet.pts is not None:
                index = index_of(packet.pts)
                if packet.is_keyframe:
                    group_end = group_ends[np.searchsorted(media.keyframes, index, side="right")]
                    if not decoding and pending[0] < group_end:
                        codec.flush_buffers()
                        decoding = restarted = True
                if not decoding:
                    continue
                codec.skip_frame = "DEFAULT" if index in wanted else "NONREF"
            for picture in packet.decode():
                if picture.pts is None or picture.is_corrupt or (restarted and not picture.key_frame):
                    return
                restarted, index = False, index_of(picture.pts)
                if pending and index > pending[0]:
                    return
                yield from _take(pending, index, _frame(picture, media, scalers))
                decoding = bool(pending) and pending[0] < group_end


def sound_blocks(media: MediaInfo) -> Generator[np.ndarray]:
    """Yield consecutive (channels, samples) float32 blocks of about a second, from time zero.

    A late start and gaps become silence; what precedes the first frame is dropped.
    """
    audio = media.audio
    assert audio is not None
    if media.samples is not None:
        yield from np.split(media.samples, range(audio.rate, media.samples.shape[1], audio.rate), axis=1)
        return
    path, origin_s = (media.audio_path, 0.0) if media.audio_path else (media.video_path, media.origin_s)
    with open_media(path, "corrupt_audio") as container:
        if "mp4" in container.format.name and not media.audio_path and 0 in media.keyframes[:1]:
            # The official cut seeks even to 0, which can pass over AAC's priming packet. The first
            # frame then fades in, and that alone moves a short interval's PQ by up to 0.13.
            # Without an opening keyframe, the seek would pass over real sound.
            with suppress(av.FFmpegError):
                container.seek(0)
        to_float = av.AudioResampler(format="fltp")
        held: list[np.ndarray] = []
        position = released = 0
        for decoded in decoded_frames(container, audio.stream):
            if (decoded.rate, decoded.layout.nb_channels) != (audio.rate, audio.channels):
                raise MediaError(f"corrupt_audio: the sound of {path.name} changes its rate or channels")
            gap = 0 if decoded.time is None else round((decoded.time - origin_s) * audio.rate) - position
            if position and abs(gap) < JITTER_S * audio.rate:
                gap = 0
            samples = [frame.to_ndarray() for frame in to_float.resample(decoded)]
            if gap > 0 and held:
                yield np.concatenate(held, axis=1)
                held, released = [], position
            while gap > 0:
                count = min(gap, audio.rate)
                yield np.zeros((audio.channels, count), np.float32)
                gap, position, released = gap - count, position + count, released + count
            for block in samples:
                held.append(block[:, -gap:])
                position, gap = position + held[-1].shape[1], min(0, gap + block.shape[1])
            if position - released >= audio.rate:
                yield np.concatenate(held, axis=1)
                held, released = [], position
        if held:
            yield np.concatenate(held, axis=1)
    if position / audio.rate < audio.end_s - TOLERANCE_S:
        raise MediaError(
            f"corrupt_audio: {path.name} has sound that cannot be decoded, at {position / audio.rate:.1f} s"
        )
