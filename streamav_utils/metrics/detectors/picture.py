"""Sudden faults in the picture: black, white flashes, freezes and cuts.

Grey levels run from 0 to 255, on frames averaged down to 128x72, which removes most codec noise.
"""

from dataclasses import dataclass

import numpy as np

from streamav_utils.media.regions import regions
from streamav_utils.metrics.detectors.events import Event, around, covered, grade, runs

_BLACK_PEAK = 24
_SHORTEST_BLACK_S = 0.1
_WHITE_MEAN, _WHITE_DARKEST = 215, 170
_LONGEST_FLASH_S = 1.1
_SHORTEST_HOLD_S, _SHORTEST_FREEZE_S = 0.29, 0.42
_STILL, _NEARLY_STILL = 0.35, 2.5
_CODEC_BLIP, _KEYFRAME_BLIP = 1.0, 5.0
_SMEAR, _SMEAR_S = 1.6, 0.13
_CUT_CHANGE, _CUT_RATIO, _CUT_LIKENESS = 12.0, 4.0, 0.7
_REPEAT, _LONGEST_REPEAT_S = 0.2, 0.26


@dataclass(frozen=True, eq=False)
class PictureLevels:
    """Frame i shows from `edges[i]` to `edges[i + 1]`. The last four fields are sampled twice a second."""

    edges: np.ndarray
    keyframes: np.ndarray
    tiles: np.ndarray
    peak: np.ndarray
    change: np.ndarray
    tile_change: np.ndarray
    sample_times: np.ndarray
    motion: np.ndarray
    palettes: np.ndarray
    detail: np.ndarray

    @property
    def times(self) -> np.ndarray:
        return self.edges[:-1]

    @property
    def frame_s(self) -> float:
        """How long a frame usually shows."""
        return float(np.median(np.diff(self.edges)[np.diff(self.edges) > 0]))

    @property
    def brightness(self) -> np.ndarray:
        return self.tiles.mean(axis=1, dtype=np.float32)


def frame_signals(greys: np.ndarray) -> dict[str, np.ndarray]:
    """Return the per-frame fields of `PictureLevels` for all but the first of (frames, 72, 128) uint8.

    `tiles` are the mean levels of a 16x9 grid and `peak` the brightest pixel. `change` is the mean
    absolute difference from the frame before, and `tile_change` that in the tile where it is largest.
    """
    grid = regions(greys)
    return {
        "tiles": grid["levels"].astype(np.float16),
        "peak": greys[1:].max(axis=(1, 2)),
        "change": grid["changes"].mean(axis=1),
        "tile_change": grid["changes"].max(axis=1),
    }


def black(picture: PictureLevels) -> list[Event]:
    """Return the stretches in which even the brightest pixel is dark, so a lit figure on a dark stage is not one."""
    spans = [picture.edges[list(run)] for run in runs(picture.peak < _BLACK_PEAK)]
    return [Event("black", a, b, grade(b - a, 2)) for a, b in spans if b - a >= _SHORTEST_BLACK_S]


def flashes(picture: PictureLevels) -> list[Event]:
    """Return the white flashes.

    The whole frame leaps to near white and back within about a second. Lightning leaves dark parts.
    """
    level, darkest = picture.brightness, picture.tiles.min(axis=1).astype(np.float32)
    white = (level > _WHITE_MEAN) & (darkest > _WHITE_DARKEST)
    # A scene that is itself nearly white is told from its flash by the step between them.
    leaps = np.flatnonzero(white[1:] & (np.diff(level) > np.maximum(8, (255 - level[:-1]) / 2))) + 1
    frame_s, events, stop = picture.frame_s, [], 0
    for first in leaps:
        if first < stop:
            continue
        earlier = level[max(0, first - 3) : first].min()
        limit = np.searchsorted(picture.edges, picture.edges[first] + max(_LONGEST_FLASH_S, 2 * frame_s))
        over = np.flatnonzero(level[first:limit] < (earlier + level[first]) / 2)
        if len(over) or limit >= len(level):
            stop = first + over[0] if len(over) else len(level)
            rise = level[first:stop].max() - earlier
            events.append(Event("flash", picture.edges[first], picture.edges[stop], grade(rise, 200)))
    return events


def freezes(picture: PictureLevels) -> list[Event]:
    """Return the stretches of about half a second or more in which no part of the picture moves.

    A codec goes on refining a held frame, the more so in a lively scene, so the limit on a frame's
    change follows the motion nearby. A slow pan can be under it, but its changes add up.
    """
    change, frame_s = picture.tile_change, picture.frame_s
    lively = np.quantile(around(change, max(1, round(1 / frame_s))), 0.8, axis=1)
    still = change < np.clip(lively / 5, _STILL, _NEARLY_STILL)
    # A keyframe redraws a held frame with fresh codec noise.
    still[1:-1] |= (picture.keyframes & (change < _KEYFRAME_BLIP))[1:-1] & (still[:-2] | still[2:])
    still[1:-1] |= still[:-2] & still[2:] & (change[1:-1] < _CODEC_BLIP)
    still[0] = False
    starts = np.flatnonzero(~still)
    stops = np.append(starts[1:], len(still))
    long_enough = picture.edges[stops] - picture.edges[starts] >= max(_SHORTEST_HOLD_S, 3.5 * frame_s)
    events = []
    for first, last in zip(starts[long_enough], stops[long_enough], strict=True):
        if not _is_held(picture, first, last, max(1, round(0.2 / frame_s)), lively[[first, last - 1]].max()):
            continue
        start_s, end_s = picture.edges[[first, last]]
        # In a slow scene a codec blends a freeze's first and last frames with their moving neighbours.
        reach = int(_SMEAR_S / frame_s)
        blended = [change[last : last + reach], change[max(1, first + 1 - reach) : first + 1][::-1]]
        smeared_s = frame_s * sum(np.cumprod(side < _SMEAR).sum() for side in blended)
        if end_s - start_s + smeared_s >= _SHORTEST_FREEZE_S:
            events.append(Event("freeze", start_s, end_s, grade(end_s - start_s, 4)))
    blank = covered(picture.times, _blank(picture))
    return [event for event in events if not blank[np.searchsorted(picture.times, event.start_s)]]


def _is_held(picture: PictureLevels, first: int, last: int, lag: int, lively: float) -> bool:
    if last - first <= lag:
        return True
    tiles = picture.tiles[first:last].astype(np.float32)
    creep = np.median(np.abs(tiles[lag:] - tiles[:-lag]).max(axis=1))
    limit = np.clip(lively / 10, 0.2, 1)
    return bool(np.median(picture.tile_change[first + 1 : last]) < limit and creep < 2 * limit)


def _blank(picture: PictureLevels) -> list[Event]:
    return black(picture) + flashes(picture)


def cuts(picture: PictureLevels) -> list[Event]:
    """Return the hard cuts.

    One frame breaks with the last far more than those nearby do, and the layout stays changed.

    At a low frame rate a fast subject changes the pixels almost as much as a cut does. It leaves most
    regions as they were, though, so the median region is asked as well.
    """
    change, reach = picture.change, max(2, round(0.5 / picture.frame_s))
    blank = covered(picture.times, _blank(picture))
    events: list[Event] = []
    for index in np.flatnonzero(change > _CUT_CHANGE).tolist():
        if blank[index - 1 : index + 1].any():
            continue
        before, after = picture.tiles[max(0, index - reach) : index], picture.tiles[index : index + reach]
        likeness = (_layouts(before) @ _layouts(after).T).max()
        if likeness < _CUT_LIKENESS and _breaks(picture, index, reach):
            events.append(
                Event("cut", picture.edges[index], picture.edges[index + 1], grade(1 - likeness, 1))
            )
    return events


def _breaks(picture: PictureLevels, index: int, reach: int) -> bool:
    """Return whether a frame's change, or that of its median region, is several times that of the frames around it."""
    nearby = np.arange(max(1, index - reach), min(index + reach + 1, len(picture.change)))
    nearby = nearby[nearby != index]
    if not len(nearby):
        return False
    # Frames that a rate conversion repeated would make every new one stand out.
    fresh = nearby[picture.change[nearby] >= _REPEAT * np.quantile(picture.change[nearby], 0.9)]
    if len(fresh) * _LONGEST_REPEAT_S >= len(nearby) * picture.frame_s:
        nearby = fresh
    frames = np.append(index, nearby)
    median = np.median(np.abs(picture.tiles[frames] - picture.tiles[frames - 1].astype(np.float32)), axis=1)
    return any(
        signal[0] > max(_CUT_CHANGE, _CUT_RATIO * np.quantile(signal[1:], 0.75))
        for signal in (picture.change[frames], median)
    )


def _layouts(tiles: np.ndarray) -> np.ndarray:
    centred = tiles - tiles.mean(axis=1, keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1)
