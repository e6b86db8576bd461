"""Clicks: peaks of at most 10 ms, far over the local level and over every other peak within 50 ms.

A knock or a drum rings on after its peak, and is not one. A tick, a raindrop or a smack of the lips
can be as short as a digital click, but is duller.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamav_utils.metrics._diagnostics.events import Event, grade, runs
from streamav_utils.metrics._diagnostics.sound import Audio, decibels

_LONGEST_S, _ALONE_S, _LOCAL_S, _PROMINENT_S = 0.01, 0.05, 0.25, 0.4
_ALONE_DB, _OVER_DB, _BOTH_DB, _QUIETEST_DB = 9.5, 13.0, 27.0, -55.0
_DULL_DB, _PROMINENT_DB = 2.0, 4.0
_CRACKLE_GAP_S, _CRACKLE_PEAKS, _UNLIKE_DB = 0.7, 6, 7.0


class _Peak(NamedTuple):
    """`sharp_db` is its second difference over itself: 6 for one sample, negative for a dull sound."""

    start_s: float
    end_s: float
    over_db: float
    sharp_db: float
    prominent: bool


def clicks(audio: Audio) -> tuple[list[Event], int]:
    """The events, and how many clicks they hold. A stream of clicks is one `crackle`."""
    peaks, events, count = list(_peaks(audio)), [], 0
    near = np.diff([peak.start_s for peak in peaks]) < _CRACKLE_GAP_S
    singles = [peak.sharp_db > _DULL_DB or peak.prominent for peak in peaks]
    for first, last in runs(near):
        stream = peaks[first : last + 1]
        usual_db = np.median([peak.sharp_db for peak in stream])
        if len(stream) >= _CRACKLE_PEAKS and (usual_db < _DULL_DB or _rate(stream) > 3):
            singles[first : last + 1] = [peak.sharp_db > usual_db + _UNLIKE_DB for peak in stream]
            start_s, end_s, note = stream[0].start_s, stream[-1].end_s, f"{len(stream)} clicks"
            events.append(Event("crackle", start_s, end_s, grade(_rate(stream), 10), note))
            count += len(stream) - sum(singles[first : last + 1])
    for peak in (peak for peak, single in zip(peaks, singles, strict=True) if single):
        note = f"{peak.over_db:.0f} dB over the local level"
        events.append(Event("click", peak.start_s, peak.end_s, grade(peak.over_db, 40), note))
    return events, int(count + sum(singles))


def _rate(stream: list[_Peak]) -> float:
    return len(stream) / (stream[-1].end_s - stream[0].start_s)


def _peaks(audio: Audio) -> Iterator[_Peak]:
    guard, reach, local, wide = map(audio.hops, (_LONGEST_S, _ALONE_S, _LOCAL_S, _PROMINENT_S))
    alone = np.maximum(_standing(audio.peak, guard, reach), _standing(audio.sharp_peak, guard, reach))
    overall_db = decibels(audio.power.mean())
    for first, last in runs(alone > _ALONE_DB, bridge=guard):
        own = slice(first - 1, last + 1)
        peak_db, sharp_db = decibels(audio.peak[own].max()), decibels(audio.sharp_peak[own].max())
        earlier, later = _sides(audio.power, first, last, guard, local)
        over_db = peak_db - decibels(np.concatenate([earlier, later]).mean())
        ring_db = decibels(later[:guard].mean()) - decibels(earlier[-reach:].mean())
        alone_db = alone[first:last].max()
        if peak_db > _QUIETEST_DB and over_db > max(_OVER_DB, _BOTH_DB - alone_db) and ring_db < alone_db:
            lead_db = max(
                own_db - decibels(np.concatenate(_sides(signal, first, last, guard, wide)).max())
                for own_db, signal in ((peak_db, audio.peak), (sharp_db, audio.sharp_peak))
            )
            prominent = min(lead_db, peak_db - overall_db) > _PROMINENT_DB
            yield _Peak(first * audio.hop_s, last * audio.hop_s, over_db, sharp_db - peak_db, prominent)


def _sides(
    signal: np.ndarray, first: int, last: int, guard: int, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    return signal[max(0, first - reach) : first - guard], signal[last + guard : last + reach]


def _standing(peaks: np.ndarray, guard: int, reach: int) -> np.ndarray:
    """Decibels over the highest peak from `guard` to `reach` hops away. Nothing stands out at the ends."""
    from scipy.ndimage import maximum_filter1d

    side = maximum_filter1d(np.pad(peaks, reach + 1, constant_values=np.inf), reach - guard)
    shift = (reach + guard) // 2 + 1
    rivals = np.maximum(side[reach + 1 - shift :][: len(peaks)], side[reach + 1 + shift :][: len(peaks)])
    return decibels(peaks) - decibels(rivals)
