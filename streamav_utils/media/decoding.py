"""The single pass over a rollout that feeds every tap."""

import math
from collections import defaultdict
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamav_utils.media.audio import sound_blocks
from streamav_utils.media.frame import Frame
from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import unchanged
from streamav_utils.media.pictures import all_frames
from streamav_utils.timeline import Span


class Sink:
    """Receives one tap's share of a decode. Hold nothing large before the first call.

    `frames` lists source frame indices in order; a repeated index is delivered again. `sound` is
    delivered as consecutive (channels, samples) float32 blocks at the source rate, and stops early
    where the stream does.
    """

    frames: Sequence[int] | np.ndarray = ()
    sound: Span | None = None

    def add_frame(self, frame: Frame) -> None:
        raise NotImplementedError

    def add_sound(self, samples: np.ndarray) -> None:
        raise NotImplementedError

    def finish(self) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Tap:
    """A request for part of a rollout. Subclasses are frozen dataclasses of plain values.

    Equal taps are read once, and a tap's class name and fields are part of its features' cache keys.
    """

    listens = False

    def open(self, media: MediaInfo) -> Sink:
        raise NotImplementedError


def read(media: MediaInfo, *taps: Tap) -> list[Any]:
    """Each tap's result, in the order given."""
    results = dict(decode(media, taps))
    return [results[tap] for tap in taps]


def decode(media: MediaInfo, taps: Iterable[Tap]) -> Generator[tuple[Tap, Any]]:
    """Yield each tap with its result as soon as the decode has passed it. Never seeks.

    Raises `MediaChanged`, rather than yield a result, once a file is not the one that `probe` hashed.
    """
    with unchanged(media) as check, closing(_results(media, taps)) as results:
        for result in results:
            check()
            yield result


def _results(media: MediaInfo, taps: Iterable[Tap]) -> Generator[tuple[Tap, Any]]:
    sinks = {tap: tap.open(media) for tap in dict.fromkeys(taps)}
    watchers: dict[int, list[Sink]] = defaultdict(list)
    for sink in sinks.values():
        for index in sink.frames:
            watchers[int(index)].append(sink)
    due = sorted(sinks, key=lambda tap: _end_s(media, sinks[tap]), reverse=True)
    listeners = _Listeners(media, sinks.values())
    last = max(watchers, default=-1)
    with closing(all_frames(media)) as frames, closing(listeners):
        for index, time_s in enumerate(media.frame_times):
            if not due:
                return
            if index <= last:
                frame = next(frames)
                for sink in watchers.pop(index, ()):
                    sink.add_frame(frame)
            listeners.advance(time_s)
            while due and _end_s(media, sinks[due[-1]]) <= time_s:
                tap = due.pop()
                yield tap, sinks.pop(tap).finish()
        listeners.advance(math.inf)
    for tap in reversed(due):
        yield tap, sinks.pop(tap).finish()


def _end_s(media: MediaInfo, sink: Sink) -> float:
    picture_end = media.frame_times[sink.frames[-1]] if len(sink.frames) else 0.0
    return max(picture_end, sink.sound.end_s if sink.sound else 0.0)


class _Listeners:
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
