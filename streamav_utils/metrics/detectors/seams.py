"""Seams: how much more the picture or sound changes where its pieces join than elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamav_utils.metrics.detectors.events import Event, around, grade
from streamav_utils.metrics.detectors.picture import PictureLevels
from streamav_utils.metrics.detectors.sound import SoundLevels

_NOISE_LEVELS, _NOISE_DB = 0.01, 0.5
# A change this many grey levels, and several times the usual, is no keyframe's doing.
_BEYOND_CODEC = 8.0
_REPEAT = 0.2
# Shorter rhythms come from codecs, frame-rate conversion and the four frames of a video latent.
_SHORTEST_CHUNK, _LONGEST_CHUNK_S = 7, 12.0
_FEWEST_CHUNKS, _LEAD = 4, 3.5
_STEP_S, _SIDE_STEPS = 0.1, 5
_SEGMENT_LENGTHS_S = np.arange(3, 30.1, 0.5)
_SEGMENT_CHANCE = 1e-4


@dataclass(frozen=True, eq=False)
class Seams:
    """How much a signal changes at joins.

    `ratio` is 1 if no more than elsewhere; `ratios` has one for each of `times`.
    """

    ratio: float
    times: np.ndarray
    ratios: np.ndarray
    events: list[Event]


def _usual(picture: PictureLevels) -> np.ndarray:
    return np.quantile(around(picture.change, max(3, round(0.5 / picture.frame_s))), 0.75, axis=1)


def _trusted(picture: PictureLevels) -> np.ndarray:
    """Return which frames' change is the video's own: a keyframe adds codec noise, and a repeated frame has none."""
    trusted = ~picture.keyframes | (picture.change > np.maximum(_BEYOND_CODEC, 3 * _usual(picture)))
    if picture.keyframes.mean() > 0.5:  # every frame is coded alike
        trusted[:] = True
    trusted[0] = False
    trusted &= picture.change >= _REPEAT * _usual(picture)
    return trusted


def picture_seams(picture: PictureLevels, boundaries_s: np.ndarray) -> Seams | None:
    """Return the mean change into a chunk's first frame over that inside chunks, with keyframes left out of both.

    None where no boundary is left to measure.
    """
    index = np.searchsorted(picture.times, boundaries_s - picture.frame_s / 2)
    at_join, trusted = np.isin(np.arange(len(picture.times)), index), _trusted(picture)
    joins, inside = np.flatnonzero(at_join & trusted), ~at_join & trusted
    if not len(joins) or not inside.any():
        return None
    change = picture.change + _NOISE_LEVELS
    reach = max(3, round(0.5 / picture.frame_s))
    nearby = (around(change * inside, reach)[joins].sum(axis=1) + _NOISE_LEVELS) / np.maximum(
        around(inside, reach)[joins].sum(axis=1), 1
    )
    standing_out = change / (_usual(picture) + _NOISE_LEVELS)
    events = [
        Event("seam", picture.edges[join], picture.edges[join + 1], grade(standing_out[join] - 1, 10))
        for join in joins
        if standing_out[join] > 3 and change[join] > 3
    ]
    ratio = float(change[joins].mean() / change[inside].mean())
    return Seams(ratio, picture.times[joins], change[joins] / nearby, events)


def infer_boundaries(picture: PictureLevels) -> tuple[float, np.ndarray] | None:
    """Return the chunk length in frames and the boundaries' times, if frame change peaks at a steady period.

    At the true period one phase stands clear of all others; at a multiple of it, two or more tie.
    Quarter frames are tried too, for a video that was recorded at another rate.
    """
    count, trusted = len(picture.times), _trusted(picture)
    longest = min(count / _FEWEST_CHUNKS, _LONGEST_CHUNK_S / picture.frame_s)
    if longest < _SHORTEST_CHUNK or not trusted.any():
        return None
    excess = np.log((picture.change + _NOISE_LEVELS) / (_usual(picture) + _NOISE_LEVELS)).clip(-0.5, 1.5)
    excess = np.where(trusted, excess - excess[trusted].mean(), 0)
    best, best_lead = None, _LEAD
    for period in (*np.arange(_SHORTEST_CHUNK, min(longest, 64), 0.25), *np.arange(64, longest)):
        phases = np.arange(0, period, 1 / float(period).as_integer_ratio()[1])
        combs = (phases[:, None] + period * np.arange(count // period)).astype(np.intp)
        teeth = excess[combs]
        means = teeth.mean(axis=1)
        top = means.argmax()
        apart = np.abs((phases - phases[top] + period / 2) % period - period / 2) >= 1
        error = max(teeth[top].std(), excess.std(), 0.02) / np.sqrt(teeth.shape[1])
        lead = (means[top] - means[apart].max()) / error
        if lead > best_lead:
            frames = np.arange(phases[top], count, period).astype(np.intp)
            best, best_lead = (float(period), picture.times[frames[frames > 0]]), lead
    return best


def spectral_change(audio: SoundLevels) -> tuple[np.ndarray, np.ndarray]:
    """Return times, and how many decibels the median spectra of the half seconds on either side differ by."""
    pool = round(_STEP_S / audio.spectrum_s)
    steps = len(audio.spectra) // pool
    if steps < 2 * _SIDE_STEPS:
        return np.empty(0), np.empty(0)
    pooled = audio.spectra[: steps * pool].reshape(steps, pool, -1).mean(axis=1, dtype=np.float32)
    sides = np.median(sliding_window_view(pooled, _SIDE_STEPS, axis=0), axis=2)
    change = np.abs(sides[_SIDE_STEPS:] - sides[:-_SIDE_STEPS]).mean(axis=1) + _NOISE_DB
    return (np.arange(len(change)) + _SIDE_STEPS) * pool * audio.spectrum_s, change


def _steps(times: np.ndarray, joins_s: Sequence[float] | np.ndarray) -> np.ndarray:
    if not len(times):
        return np.empty(0, np.intp)
    joins = np.asarray(joins_s, float)
    joins = joins[(joins > times[0] - _STEP_S / 2) & (joins < times[-1] + _STEP_S / 2)]
    return np.unique(np.searchsorted((times[1:] + times[:-1]) / 2, joins))


def _chance(ordered: np.ndarray, at_joins: np.ndarray) -> float:
    """Return how likely changes this large are at times chosen at random: Fisher's method on their ranks."""
    from scipy.special import gammaincc

    as_large = 1 - np.searchsorted(ordered, at_joins) / len(ordered)
    return float(gammaincc(len(at_joins), -np.log(as_large).sum()))


def infer_segment_s(times: np.ndarray, change: np.ndarray) -> float | None:
    """Return the length of the sound's segments, to half a second, if it changes at that length's multiples."""
    best, best_chance, ordered = None, _SEGMENT_CHANCE, np.sort(change)
    for length_s in _SEGMENT_LENGTHS_S if len(times) else ():
        steps = _steps(times, np.arange(length_s, times[-1], length_s))
        if len(steps) > 1 and (chance := _chance(ordered, change[steps])) < best_chance:
            best, best_chance = float(length_s), chance
    return best


def sound_seams(times: np.ndarray, change: np.ndarray, joins_s: Sequence[float] | np.ndarray) -> Seams | None:
    """Return the mean `spectral_change` at the joins over its mean elsewhere, or None if no join can be measured.

    A sound may start at one join by chance, so there are events only if the joins stand out together.
    """
    steps = _steps(times, joins_s)
    if not 0 < len(steps) < len(times):
        return None
    ratios = change[steps] / np.delete(change, steps).mean()
    systematic = _chance(np.sort(change), change[steps]) < 10 * _SEGMENT_CHANCE
    events = [
        Event("audio_seam", times[step], times[step] + _STEP_S, grade(ratio - 1, 5))
        for step, ratio in zip(steps, ratios, strict=True)
        if systematic and ratio > 2 and change[step] > 5
    ]
    return Seams(float(ratios.mean()), times[steps], ratios, events)
