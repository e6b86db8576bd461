"""Loops: the picture or sound repeats an earlier stretch, almost exactly, for two seconds or more."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamav_utils.metrics.detectors.events import Event, grade, runs
from streamav_utils.metrics.detectors.picture import PictureLevels
from streamav_utils.metrics.detectors.sound import SoundLevels

LONGEST_PERIOD_S = 60.0

_SHORTEST_PERIOD_S, _WINDOW_S = 0.7, 1.0


def picture_loops(picture: PictureLevels) -> list[Event]:
    ticks = np.arange(picture.edges[0], picture.edges[-1] - picture.frame_s / 4, picture.frame_s)
    shown = np.searchsorted(picture.times, ticks + picture.frame_s / 4) - 1
    return _loops(picture.tiles[shown], picture.frame_s, liveliest_still=0.3, mismatch=0.1, what="picture")


def sound_loops(audio: SoundLevels) -> list[Event]:
    """Return the stretches in which the sound repeats an earlier one.

    Compares each spectrum's shape, not its level: the same drum struck in time over fresh noise is none.
    """
    shapes = audio.spectra - audio.spectra.mean(axis=1, keepdims=True)
    return _loops(shapes, audio.spectrum_s, liveliest_still=1.0, mismatch=0.3, what="sound")


def _loops(
    rows: np.ndarray, step_s: float, liveliest_still: float, mismatch: float, what: str
) -> list[Event]:
    """Return the stretches of a signal that repeat an earlier one.

    Each second is matched with every earlier one, and its error weighed against its own variation.

    Something still therefore never loops, and a slow pan is further from its past than from its mean.
    """
    size, shortest = max(4, round(_WINDOW_S / step_s)), max(4, round(_SHORTEST_PERIOD_S / step_s))
    starts = np.arange(shortest, len(rows) - size + 1, size)

    def errors_by_lag(start: int) -> np.ndarray:
        window = rows[start : start + size]
        centre = window.mean(axis=0)
        if (window - centre).std() <= liveliest_still:
            return np.full(1, np.inf)
        past = rows[max(0, start - round(LONGEST_PERIOD_S / step_s)) : start + size - shortest]
        return _errors(window - centre, past - centre)[::-1]

    rows = rows.astype(np.float32)
    # A window repeats if, at one lag, its next does too.
    lags = [_shared_lag(one, other, mismatch) for one, other in pairwise(map(errors_by_lag, starts.tolist()))]
    events: list[Event] = []
    for first, last in runs(np.array([lag is not None for lag in lags]), bridge=2):
        opening, closing = ((lags[index] or 0) + shortest for index in (first, last - 1))
        start, stop = starts[first], starts[last] + size
        earlier = np.arange(start - 1, max(opening, start - size) - 1, -1)
        later = np.arange(stop, min(stop + size, len(rows)))
        start_s = step_s * (start - _still_matching(rows, earlier, opening, rows[start:][:size], mismatch))
        end_s = step_s * (stop + _still_matching(rows, later, closing, rows[:stop][-size:], mismatch))
        note = f"the {what} repeats that of {opening * step_s:.1f} s before"
        events.append(Event("loop", start_s, end_s, grade(end_s - start_s, 10), note))
    return events


def _still_matching(
    rows: np.ndarray, outward: np.ndarray, lag: int, window: np.ndarray, mismatch: float
) -> int:
    """Return how many of the rows that lead outward from a repeated window are repeats too."""
    errors = np.square(rows[outward] - rows[outward - lag]).sum(axis=1)
    allowed = 2 * mismatch * window.var(axis=0).sum()
    return int(np.cumsum([0, *(allowed - errors)]).argmax())


def _errors(window: np.ndarray, past: np.ndarray) -> np.ndarray:
    """Return the squared distance of a centred window from each stretch of the past, over its own variation."""
    size, width = window.shape
    # Not `@`, whose threads would burn several times the CPU on products this small.
    matched = np.einsum("ij,j->i", sliding_window_view(past.ravel(), window.size)[::width], window.ravel())
    totals = np.concatenate([[0], np.einsum("ij,ij->i", past, past).cumsum(dtype=np.float64)])
    return 1 + (totals[size:] - totals[:-size] - 2 * matched) / np.square(window).sum()


def _shared_lag(one: np.ndarray, other: np.ndarray, mismatch: float) -> int | None:
    count = min(len(one), len(other))
    worse = np.maximum(one[:count], other[:count])
    matches = runs(worse < mismatch)
    return matches[0][0] + int(worse[slice(*matches[0])].argmin()) if matches else None
