"""Our own diagnostics: one feature for the picture, one for the sound, and embeddings for identity."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial
from typing import Any, cast

import numpy as np

from streamav_utils._evaluators import consistency
from streamav_utils._evaluators.continuity import boundaries
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unavailable, Unscored
from streamav_utils.features import Feature, Job, Planned, Score, require_sound, unscored
from streamav_utils.media import Tap, Views
from streamav_utils.metrics.detectors.drift import IDENTITY
from streamav_utils.metrics.detectors.events import Event, covered
from streamav_utils.metrics.detectors.findings import (
    Finding,
    Schedule,
    diagnose_drift,
    diagnose_picture,
    diagnose_sound,
)
from streamav_utils.metrics.detectors.signals import PictureSignals, SoundSignals
from streamav_utils.metrics.shared_picture import OUTLINE, layouts, outline
from streamav_utils.metrics.table import DIAGNOSTICS, SOUND_DIAGNOSTICS, family
from streamav_utils.models.catalogue import models_for
from streamav_utils.models.handles import handle

_EVALUATOR = "signals"
# Part of the cache key: raise it whenever a detector or threshold changes.
_REVISION = 4
_IDENTITY, _DETAIL = "IdentityDrift", "DetailLoss"
_PICTURE = [name for name in family(DIAGNOSTICS) if name not in (*SOUND_DIAGNOSTICS, _IDENTITY)]
_AT_UPDATE_S = 1.0


def plan(job: Job) -> Iterator[Planned]:
    if not job.wants(*_PICTURE, *SOUND_DIAGNOSTICS, _IDENTITY):
        return
    whole, schedule = job.timeline.whole, _schedule(job)
    picture = _feature(PictureSignals(whole), diagnose_picture, schedule)
    # Revision 3 missed cuts, and its drift curves ignored updates. Its other values are still right.
    if not job.wants("Cuts") and not (schedule.updates_s and job.wants("ColourDrift", _DETAIL)):
        picture = replace(picture, earlier=(picture.identity | {"revision": 3},))
    sources = dict.fromkeys(_PICTURE, picture)
    try:
        require_sound(job, whole)
        job.media.usable_audio(whole)
        sources |= dict.fromkeys(SOUND_DIAGNOSTICS, _feature(SoundSignals(whole), diagnose_sound, schedule))
    except Unscored as why:
        yield from (unscored(name, whole, _EVALUATOR, why) for name in SOUND_DIAGNOSTICS)
    for name, feature in sources.items():
        yield Planned(name, "whole", whole, _EVALUATOR, (feature,), partial(_score, job, name))
    if job.wants(_IDENTITY):
        yield _plan_identity(job, schedule, picture)


def _plan_identity(job: Job, schedule: Schedule, picture: Feature) -> Planned:
    """From the DINOv2 class tokens that the profile's SC makes, so it costs nothing beside SC."""
    whole, profile = job.timeline.whole, job.tools.profile
    encoders = models_for(profile, _IDENTITY)
    if not encoders:
        why = f"it uses SC's encoder, and the {profile.name} profile has none"
        return unscored(_IDENTITY, whole, "none", Unavailable(why))
    evaluator = handle(job.tools, encoders[0]).evaluator
    (subject,) = consistency.plan(replace(job, metrics=frozenset({"SC"})))
    if subject.refusal:
        return unscored(_IDENTITY, whole, evaluator, subject.refusal)
    embedded = [feature for feature in subject.features if feature.identity["model"] == encoders[0].name]
    times = job.media.frame_times[np.concatenate([cast(Views, one.taps[0]).indices for one in embedded])]

    def score(signals: Value, *pieces: Value) -> Score:
        tokens = np.concatenate(
            [piece["class_token" if "class_token" in piece else "embeddings"] for piece in pieces]
        )
        blanks = [event for name in ("Black", "Flashes") for event in signals[name]["events"]]
        # Stored times are rounded to the millisecond.
        blank = covered(times + 1e-3, [Event(*map(event.get, Event._fields)) for event in blanks])
        unit = tokens / np.linalg.norm(tokens, axis=1, keepdims=True)
        finding = diagnose_drift(IDENTITY, times, unit, blank, schedule)
        return _score(job, _IDENTITY, signals | _stored({_IDENTITY: finding}, schedule))

    return Planned(_IDENTITY, "whole", whole, evaluator, (picture, *embedded), score)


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

    def compute(signals: Any) -> Value:
        value = _stored(diagnose(signals, schedule), schedule)
        return value | {"layouts": layouts(signals)} if isinstance(tap, PictureSignals) else value

    return Feature(identity, (tap,), compute)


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


def _score(job: Job, name: str, stored: Value) -> Score:
    own = stored[name]
    if own["value"] is None:
        raise NotApplicable(own["remark"])
    # A drift's last sample stands for a whole step, which the video may not last.
    events = [event | {"end_s": min(event["end_s"], job.timeline.whole.end_s)} for event in own["events"]]
    # The outline is long, so only one of a rollout's rows holds it.
    valued = (
        one
        for one in (*_PICTURE, _IDENTITY)
        if job.wants(one) and stored.get(one, {}).get("value") is not None
    )
    kept = {OUTLINE: outline(stored)} if name == next(valued, None) else {}
    curves = {signal: tuple(stored[signal]) for signal in own["signals"]}
    return Score(own["value"], own["remark"], own["detail"] | {"events": events} | kept, curves)
