"""What the detectors share: events, and runs in a signal."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Event(NamedTuple):
    """One failure. `severity` runs from 0 to 1, and orders the events of one kind."""

    kind: str
    start_s: float
    end_s: float
    severity: float
    note: str = ""


def runs(mask: np.ndarray, bridge: int = 0) -> list[tuple[int, int]]:
    """Return each [first, last) stretch of True, joined across gaps of at most `bridge`."""
    edges = np.flatnonzero(np.diff(mask.astype(np.int8), prepend=np.int8(0), append=np.int8(0)))
    starts, stops = edges[::2], edges[1::2]
    joined = np.flatnonzero(starts[1:] - stops[:-1] <= bridge)
    return list(zip(np.delete(starts, joined + 1).tolist(), np.delete(stops, joined).tolist(), strict=True))


def around(values: np.ndarray, reach: int) -> np.ndarray:
    """Return a (values, 2 * reach + 1) view of each value's neighbourhood, mirrored at the ends."""
    return sliding_window_view(np.pad(values, reach, mode="reflect"), 2 * reach + 1)


def covered(times: np.ndarray, events: Iterable[Event], margin_s: float = 0.0) -> np.ndarray:
    """Return which of the ascending times lie in [start - margin, end + margin) of an event."""
    mask = np.zeros(len(times), bool)
    for event in events:
        first, last = np.searchsorted(times, [event.start_s - margin_s, event.end_s + margin_s])
        mask[first:last] = True
    return mask


def apart_from(events: Iterable[Event], others: Sequence[Event], margin_s: float) -> list[Event]:
    """Return the events that do not start in or beside one of the others, which would explain them."""
    starts = np.array([other.start_s - margin_s for other in others])
    ends = np.array([other.end_s + margin_s for other in others])
    return [event for event in events if not ((starts <= event.start_s) & (event.start_s <= ends)).any()]


def grade(size: float, worst: float) -> float:
    """Return a severity: `size` as a share of the size from which it can get no worse."""
    return float(np.clip(size / worst, 0, 1))
