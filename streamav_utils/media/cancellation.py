"""Sound whose channels are in opposite phase, so that a mix to mono loses it."""

from dataclasses import dataclass

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.media.decoding import Sink, Tap
from streamav_utils.media.info import MediaInfo
from streamav_utils.timeline import Span

# The power of the channels' sum, over the sum of their powers, is 1 for unrelated channels and 2 for equal ones.
_CANCELLED_BELOW, _AUDIBLE_POWER, _SHARE_OF_SPAN = 0.25, 1e-6, 0.25


@dataclass(frozen=True)
class Cancellation(Tap):
    """The `audible` stretches of about a second, each as [start in seconds, whether it cancels]."""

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
    """Whether a mix to mono loses much of a span's sound, by what `Cancellation` found."""
    inside = [cancelled for time_s, cancelled in found["audible"] if span.start_s <= time_s < span.end_s]
    return sum(inside) > _SHARE_OF_SPAN * len(inside)
