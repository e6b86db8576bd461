"""From a rollout's signals to each diagnostic's value, events and curves."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamav_utils.metrics.detectors import drift, picture as seen, seams, sound as heard
from streamav_utils.metrics.detectors.clicks import clicks
from streamav_utils.metrics.detectors.events import Event, apart_from, covered
from streamav_utils.metrics.detectors.loops import picture_loops, sound_loops
from streamav_utils.timeline import Span

_SAME_MOMENT_S = 0.15
_ASKED_FOR_S = 1.0


@dataclass(frozen=True)
class Finding:
    """`value` is None where there is nothing to measure, and `remark` then says why."""

    value: float | None
    events: list[Event] = field(default_factory=list)
    series: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    remark: str = ""
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Schedule:
    """What is known of a rollout beforehand. `boundaries_s` is None where its chunks are not."""

    intervals: Sequence[Span]
    updates_s: Sequence[float] = ()
    boundaries_s: Sequence[float] | None = None


def _share(events: list[Event], duration_s: float) -> Finding:
    return Finding(min(1.0, sum(event.end_s - event.start_s for event in events) / duration_s), events)


def _rate(events: list[Event], duration_s: float) -> Finding:
    return Finding(60 * len(events) / duration_s, events)


def diagnose_picture(picture: seen.Picture, schedule: Schedule) -> dict[str, Finding]:
    duration_s = float(picture.edges[-1] - picture.edges[0])
    black, flashes, freezes = seen.black(picture), seen.flashes(picture), seen.freezes(picture)
    # The leap with which a freeze ends is part of the freeze.
    cuts = apart_from(seen.cuts(picture), freezes, _SAME_MOMENT_S)
    times = picture.sample_times
    shown = np.searchsorted(picture.times, times + 1e-6) - 1
    blank = covered(picture.times, black + flashes)[shown]
    seam = _seam(picture, schedule.boundaries_s)
    motion = Finding(
        float(picture.motion[1:].mean()) if len(times) > 1 else None,
        series={
            "motion": (times[1:], picture.motion[1:]),
            "brightness": (times, picture.brightness[shown] / 255),
        },
        remark="" if len(times) > 1 else "too short: motion needs over half a second",
    )
    return {
        "Seam": replace(
            seam, events=apart_from(seam.events, black + flashes + freezes + cuts, _SAME_MOMENT_S)
        ),
        "ColourDrift": diagnose_drift(drift.COLOUR, times, picture.palettes, blank, schedule),
        "Motion": motion,
        "DetailLoss": diagnose_drift(drift.DETAIL, times, picture.detail, blank, schedule),
        "PictureLoop": _share(apart_from(picture_loops(picture), black + freezes, 0), duration_s),
        "Freeze": _share(freezes, duration_s),
        "Black": _share(black, duration_s),
        "Flashes": _rate(flashes, duration_s),
        "Cuts": _rate(cuts, duration_s),
    }


def diagnose_drift(
    kind: drift.Drift, times: np.ndarray, samples: np.ndarray, blank: np.ndarray, schedule: Schedule
) -> Finding:
    """The value compares the last interval with the first.

    The curve and events look back to the first 5 s at most, since a rollout can break within 30.
    `blank` samples are left out: black and flashes are events of their own, and would count again.
    """
    kept = ~blank | blank.all()
    times, samples = times[kept], samples[kept]
    if len(times) < 2:
        return Finding(None, remark="too short: a drift needs two samples")
    first, last = drift.ends(schedule.intervals)
    opening = Span(times[0], times[0] + min(first.duration_s, drift.OPENING_S))
    curve = kind.curve(times, samples, opening, schedule.updates_s)
    return Finding(
        kind.between(times, samples, first, last), kind.events(times, curve), {kind.kind: (times, curve)}
    )


def _seam(picture: seen.Picture, boundaries_s: Sequence[float] | None) -> Finding:
    remark, detail = "", {}
    if boundaries_s is not None:
        times = np.asarray(boundaries_s, float)
    elif inferred := seams.infer_boundaries(picture):
        period, times = inferred
        remark = f"chunks of {period:g} frames ({period * picture.frame_s:.2f} s), inferred from the video"
        detail = {"flag": "inferred", "period_frames": period, "period_s": period * picture.frame_s}
    else:
        why = "no chunk layout is known, and the video shows no chunk period; give --chunks FIRST,NEXT"
        return Finding(None, remark=why)
    found = seams.picture_seams(picture, times)
    if found is None:
        why = (
            "falls on a keyframe, whose codec noise would pass for a seam"
            if len(times)
            else "is past the end"
        )
        return Finding(None, remark=f"every chunk boundary {why}")
    curve = {"seam": (found.times, found.ratios)}
    return Finding(found.ratio, found.events, curve, remark, detail | {"boundaries": len(found.times)})


def diagnose_sound(audio: heard.Audio, schedule: Schedule) -> dict[str, Finding]:
    duration_s = len(audio.power) * audio.hop_s
    gaps = heard.dropouts(audio)
    gaps += apart_from(heard.silences(audio), gaps, _SAME_MOMENT_S)
    updates = [Event("update", time_s, time_s + _ASKED_FOR_S, 0) for time_s in schedule.updates_s]
    levels, step_s = audio.levels(0.5)
    click_events, click_count = clicks(audio)
    clipping, seam = heard.clipping(audio), _sound_seam(audio, schedule)
    findings = {
        "Dropouts": replace(
            _share(gaps, duration_s), series={"loudness": (np.arange(len(levels)) * step_s, levels)}
        ),
        "Clicks": Finding(60 * click_count / duration_s, click_events),
        "Clipping": _share(clipping, duration_s),
        "LoudnessJumps": _rate(apart_from(heard.loudness_jumps(audio), gaps + updates, 0.3), duration_s),
        "SoundLoop": _share(sound_loops(audio), duration_s),
        "AudioSeam": replace(seam, events=apart_from(seam.events, gaps + updates, 0.3)),
    }
    if heard.is_silent(audio):
        remark, detail = "the sound is silent", {"flag": "silent"}
        return {name: replace(finding, remark=remark, detail=detail) for name, finding in findings.items()}
    return findings


def _sound_seam(audio: heard.Audio, schedule: Schedule) -> Finding:
    """Sound that is added to a finished video has segments of its own, so those are looked for first."""
    times, change = seams.spectral_change(audio)
    candidates = {
        "prompt updates": schedule.updates_s,
        "chunk boundaries": schedule.boundaries_s or (),
        "interval edges": [span.start_s for span in schedule.intervals[1:]],
    }
    if length_s := seams.infer_segment_s(times, change):
        joins_s = np.arange(length_s, times[-1], length_s).tolist()
        candidates = {f"every {length_s:g} s, inferred from the sound": joins_s}
    for where, joins in candidates.items():
        if found := seams.sound_seams(times, change, joins):
            curve = {"audio_seam": (found.times, found.ratios)}
            return Finding(found.ratio, found.events, curve, f"joins: {where}", {"joins": where})
    return Finding(None, remark="no segment join is known, and the sound shows no segment length")
