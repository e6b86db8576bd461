"""Clicks: peaks of at most 10 ms, far over the local level and over every other peak within 50 ms.

A tick, a raindrop or a smack of the lips is all that too. But a click is a break in the waveform, so
it reaches the top of the band, where little else does, and no room makes it ring on.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from streamav_utils.metrics.detectors.events import Event, grade, runs
from streamav_utils.metrics.detectors.sound import SoundLevels, decibels

_LONGEST_S, _ALONE_S, _LOCAL_S, _NEARBY_S, _FAR_S = 0.01, 0.05, 0.25, 0.4, 2.0
_ALONE_DB, _OVER_DB, _QUIETEST_DB = 8.0, 13.0, -55.0
_DIGITAL_DB, _FULL_DECAY_DB, _TOWERING_DB = -8.0, 30.0, 4.0
_DEAD_DB, _RING_DB, _DULL_DB = 20.0, 3.0, -35.0
_CRACKLE_GAP_S, _CRACKLE_CLICKS, _CRACKLE_DB = 0.3, 6, -8.0


class _Peak(NamedTuple):
    """One short peak in the sound, measured in decibels.

    `crispness` adds how much of the peak is treble to half of how fast that dies.
    """

    start_s: float
    end_s: float
    over: float
    db_above_nearby_treble: float
    crispness: float
    db_above_recent_peaks: float

    @property
    def is_click(self) -> bool:
        return (
            self.db_above_nearby_treble + self.crispness > _DIGITAL_DB
            or self.db_above_recent_peaks > _TOWERING_DB
        )


def clicks(audio: SoundLevels) -> tuple[list[Event], int]:
    """Return the click events, and how many clicks they hold. A stream of clicks is one `crackle`."""
    peaks = [peak for peak in _peaks(audio) if peak.is_click or peak.crispness > _CRACKLE_DB]
    alone = np.array([peak.is_click for peak in peaks])
    events, count = [], 0
    for first, last in runs(np.diff([peak.start_s for peak in peaks]) < _CRACKLE_GAP_S):
        if (held := last + 1 - first) >= _CRACKLE_CLICKS:
            start_s, end_s = peaks[first].start_s, peaks[last].end_s
            severity = grade(held / (end_s - start_s), 10)
            events.append(Event("crackle", start_s, end_s, severity, f"{held} clicks"))
            alone[first : last + 1], count = False, count + held
    for peak in compress(peaks, alone):
        note = f"{peak.over:.0f} dB over the local level"
        events.append(Event("click", peak.start_s, peak.end_s, grade(peak.over, 40), note))
    return events, count + int(alone.sum())


def _peaks(audio: SoundLevels) -> Iterator[_Peak]:
    guard, reach = audio.hops(_LONGEST_S), audio.hops(_ALONE_S)
    alone = np.maximum(_standing(audio.peak, guard, reach), _standing(audio.treble_peak, guard, reach))
    for first, last in runs(alone > _ALONE_DB, bridge=guard):
        if peak := _measured(audio, first, last, alone[first:last].max()):
            yield peak


def _measured(audio: SoundLevels, first: int, last: int, alone_db: float) -> _Peak | None:
    """Return a peak's measures, or None if it cannot be a click.

    That is a peak that is faint or dull, that rings on, or that only opens or ends a longer sound.
    """
    at, guard = first + int(audio.treble_peak[first:last].argmax()), audio.hops(_LONGEST_S)

    def sides(signal: np.ndarray, reach_s: float) -> np.ndarray:
        reach = audio.hops(reach_s)
        return np.concatenate([signal[max(0, at - reach) : at - guard], signal[at + guard + 1 : at + reach]])

    peak_db, treble_db = (decibels(one[at - 3 : at + 4].max()) for one in (audio.peak, audio.treble_peak))
    over_db = peak_db - decibels(sides(audio.power, _LOCAL_S).mean())
    before, after = np.array_split(sides(audio.power, _ALONE_S), 2)
    if (
        peak_db < _QUIETEST_DB
        or over_db < _OVER_DB
        or treble_db - peak_db < _DULL_DB
        or abs(decibels(after.mean()) - decibels(before.mean())) > alone_db
    ):
        return None
    lead_db = treble_db - decibels(sides(audio.treble_peak, _NEARBY_S).max())
    run_up, own, tail = decibels(audio.treble_power[at - 7 : at + 8].reshape(3, -1).sum(axis=1))
    # A codec smears a click to both sides. A struck thing and its room sound only afterwards.
    if own - tail < _DEAD_DB and tail - run_up > _RING_DB:
        return None
    crispness_db = treble_db - peak_db + min(own - tail, _FULL_DECAY_DB) / 2
    tower_db = peak_db - decibels(sides(audio.peak, _FAR_S).max())
    return _Peak(
        first * audio.hop_s, last * audio.hop_s, *map(float, (over_db, lead_db, crispness_db, tower_db))
    )


def _standing(peaks: np.ndarray, guard: int, reach: int) -> np.ndarray:
    """Return the decibels over the highest peak from `guard` to `reach` hops away. Nothing stands out at the ends."""
    from scipy.ndimage import maximum_filter1d

    side = maximum_filter1d(np.pad(peaks, reach + 1, constant_values=np.inf), reach - guard)
    shift = (reach + guard) // 2 + 1
    rivals = np.maximum(side[reach + 1 - shift :][: len(peaks)], side[reach + 1 + shift :][: len(peaks)])
    return decibels(peaks) - decibels(rivals)
