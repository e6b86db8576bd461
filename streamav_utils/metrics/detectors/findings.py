"""What the detectors find in one rollout's signals. Several diagnostics read each finding."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamav_utils.metrics.clip import Result
from streamav_utils.metrics.detectors import drift, picture as seen, sound as heard
from streamav_utils.metrics.detectors.events import Event, apart_from, covered
from streamav_utils.timeline import Span

SAME_MOMENT_S = 0.15
_ASKED_FOR_S = 1.0


@dataclass(frozen=True)
class Schedule:
    """What is known of a rollout's timing beforehand. `boundaries_s` is None where its chunks are not."""

    intervals: Sequence[Span]
    updates_s: Sequence[float] = ()
    boundaries_s: Sequence[float] | None = None


class PictureFindings:
    """A picture's `levels`, and its sudden faults as lists of events.

    `shown` is the frame at each half-second sample, and `blank` marks the samples that are black or a flash.
    """

    def __init__(self, levels: seen.PictureLevels, schedule: Schedule) -> None:
        self.levels, self.schedule = levels, schedule
        self.duration_s = float(levels.edges[-1] - levels.edges[0])
        self.black, self.flashes, self.freezes = (
            seen.black(levels),
            seen.flashes(levels),
            seen.freezes(levels),
        )
        # The leap with which a freeze ends is part of the freeze.
        self.cuts = apart_from(seen.cuts(levels), self.freezes, SAME_MOMENT_S)
        self.shown = np.searchsorted(levels.times, levels.sample_times + 1e-6) - 1
        self.blank = covered(levels.times, self.black + self.flashes)[self.shown]


class SoundFindings:
    """A sound's `levels` and its `gaps`. A sudden change is `expected` at a gap, and just after an update."""

    def __init__(self, levels: heard.SoundLevels, schedule: Schedule) -> None:
        self.levels, self.schedule = levels, schedule
        self.duration_s = len(levels.power) * levels.hop_s
        dropouts = heard.dropouts(levels)
        self.gaps = dropouts + apart_from(heard.silences(levels), dropouts, SAME_MOMENT_S)
        updates = [Event("update", time_s, time_s + _ASKED_FOR_S, 0) for time_s in schedule.updates_s]
        self.expected = self.gaps + updates


def share_of_time(events: list[Event], duration_s: float) -> Result:
    return Result(min(1.0, sum(event.end_s - event.start_s for event in events) / duration_s), events=events)


def per_minute(events: list[Event], duration_s: float) -> Result:
    return Result(60 * len(events) / duration_s, events=events)


def drift_from_opening(
    kind: drift.Drift, times: np.ndarray, samples: np.ndarray, blank: np.ndarray, schedule: Schedule
) -> Result:
    """Return the distance of the last interval's samples from the first's, with a curve and events.

    The curve and events look back to the first 5 s at most, since a rollout can break within 30.
    `blank` samples are left out: black and flashes are events of their own, and would count again.
    """
    kept = ~blank | blank.all()
    times, samples = times[kept], samples[kept]
    if len(times) < 2:
        return Result(None, reason="too short: a drift needs two samples")
    first, last = drift.ends(schedule.intervals)
    opening = Span(times[0], times[0] + min(first.duration_s, drift.OPENING_S))
    curve = kind.curve(times, samples, opening, schedule.updates_s)
    value = kind.between(times, samples, first, last)
    return Result(value, {kind.kind: (times, curve)}, events=kind.events(times, curve))
