"""The diagnostics' results as the cache holds them.

A rollout's signals are too large to cache. So all the diagnostics of one sense run together as one feature, whose
value holds each result as JSON under its metric's name, and each curve as an array under its own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.features import Job
from streamav_utils.metrics.clip import Result
from streamav_utils.metrics.detectors.events import Event
from streamav_utils.metrics.detectors.findings import Schedule
from streamav_utils.metrics.detectors.outline import OUTLINE, outline
from streamav_utils.metrics.extractors import chunk_boundaries

_AT_UPDATE_S = 1.0


def schedule_of(job: Job) -> Schedule:
    boundaries = chunk_boundaries(job)
    updates_s = [window.start_s for window in job.timeline.updates.values()]
    return Schedule(job.timeline.intervals, updates_s, None if boundaries is None else boundaries.tolist())


def to_stored(results: Mapping[str, Result], schedule: Schedule) -> Value:
    """Return some diagnostics' results as one value for the cache."""
    value: Value = {}
    for name, result in results.items():
        curves = result.curve or {}
        value |= {signal: np.array(curve) for signal, curve in curves.items()}
        value[name] = {
            "value": result.value,
            "remark": result.reason,
            "detail": result.detail | {"interval_s": schedule.intervals[0].duration_s},
            "signals": list(curves),
            "events": [_event_record(name, Event(*event), schedule) for event in result.events],
        }
    return value


def _event_record(metric: str, event: Event, schedule: Schedule) -> dict[str, Any]:
    numbers = {name: round(float(getattr(event, name)), 3) for name in ("start_s", "end_s", "severity")}
    at_update = any(abs(event.start_s - time_s) <= _AT_UPDATE_S for time_s in schedule.updates_s)
    return event._asdict() | numbers | {"metric": metric, "at_update": at_update}


def from_stored(stored: Value, name: str, job: Job) -> Result:
    """Return one diagnostic's result from a cached value."""
    own = stored[name]
    # A drift's last sample stands for a whole step, which the video may not last.
    events = [event | {"end_s": min(event["end_s"], job.timeline.whole.end_s)} for event in own["events"]]
    detail = own["detail"] | {"events": events}
    # The picture's outline is long, so only the first of a rollout's rows holds it.
    valued = (one for one in stored if one in job.metrics and stored[one]["value"] is not None)
    if "brightness" in stored and name == next(valued, None):
        detail[OUTLINE] = outline(stored)
    curves = {signal: tuple(stored[signal]) for signal in own["signals"]}
    return Result(own["value"], curves, own["remark"], detail=detail)
