"""Our own diagnostics: one feature for the picture, one for the sound, and embeddings for identity."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from streamav_utils._cache import Value
from streamav_utils._evaluators._intervals import require_sound
from streamav_utils._evaluators.continuity import boundaries
from streamav_utils._planning import Feature, Job, Planned, Score, unscored
from streamav_utils.errors import NotApplicable
from streamav_utils.media import Tap
from streamav_utils.media._signals import PictureSignals, SoundSignals
from streamav_utils.metrics._diagnostics.events import Event
from streamav_utils.metrics._diagnostics.findings import (
    Finding,
    Schedule,
    diagnose_picture,
    diagnose_sound,
)

_EVALUATOR = "signals"
# Part of the cache key: raise it whenever a detector or threshold changes.
_REVISION = 1
_PICTURE = (
    "Seam",
    "ColourDrift",
    "Motion",
    "DetailLoss",
    "PictureLoop",
    "Freeze",
    "Black",
    "Flashes",
    "Cuts",
)
_SOUND = ("Dropouts", "Clicks", "Clipping", "LoudnessJumps", "SoundLoop", "AudioSeam")
_AT_UPDATE_S = 1.0


def plan(job: Job) -> Iterator[Planned]:
    """Any diagnostic brings the events of all that need no model.

    They cost next to nothing once the video is decoded, and a rollout's first failure should not
    depend on which of them was named.
    """
    if not job.wants(*_PICTURE, *_SOUND, "IdentityDrift"):
        return
    whole, schedule = job.timeline.whole, _schedule(job)
    features = [_feature(PictureSignals(whole), diagnose_picture, schedule)]
    names = list(_PICTURE)
    try:
        require_sound(job, whole)
        features.append(_feature(SoundSignals(whole), diagnose_sound, schedule))
        names += _SOUND
    except NotApplicable as why:
        yield from (unscored(name, whole, _EVALUATOR, why) for name in _SOUND)
    unnamed = [name for name in names if not job.wants(name)]
    for name in names:
        yield Planned(name, "whole", whole, _EVALUATOR, tuple(features), partial(_score, name, unnamed))


def _schedule(job: Job) -> Schedule:
    updates_s = [window.start_s for window in job.timeline.windows.values()][1:]
    try:
        return Schedule(job.timeline.intervals, updates_s, boundaries(job).tolist())
    except NotApplicable:
        return Schedule(job.timeline.intervals, updates_s)


def _feature(
    tap: Tap, diagnose: Callable[[Any, Schedule], dict[str, Finding]], schedule: Schedule
) -> Feature:
    identity = {"feature": "diagnostics", "revision": _REVISION} | asdict(schedule)
    return Feature(identity, (tap,), lambda signals: _stored(diagnose(signals, schedule), schedule))


def _stored(findings: dict[str, Finding], schedule: Schedule) -> Value:
    """Each finding as JSON under its name, and each curve as an array under its signal's."""
    value: Value = {}
    for name, finding in findings.items():
        value |= {signal: np.array(curve) for signal, curve in finding.series.items()}
        value[name] = {
            "value": finding.value,
            "remark": finding.remark,
            "detail": finding.detail | {"interval_s": schedule.intervals[0].duration_s},
            "signals": list(finding.series),
            "events": [_record(name, event, schedule) for event in finding.events],
        }
    return value


def _record(metric: str, event: Event, schedule: Schedule) -> dict[str, Any]:
    numbers = {name: round(float(getattr(event, name)), 3) for name in ("start_s", "end_s", "severity")}
    at_update = any(abs(event.start_s - time_s) <= _AT_UPDATE_S for time_s in schedule.updates_s)
    return event._asdict() | numbers | {"metric": metric, "at_update": at_update}


def _score(name: str, unnamed: list[str], *values: Value) -> Score:
    stored = {key: item for value in values for key, item in value.items()}
    own = stored[name]
    if own["value"] is None:
        raise NotApplicable(own["remark"])
    carried = [stored[metric] for metric in (name, *unnamed)]
    return Score(
        own["value"],
        own["remark"],
        own["detail"] | {"events": [event for finding in carried for event in finding["events"]]},
        {signal: tuple(stored[signal]) for finding in carried for signal in finding["signals"]},
    )
