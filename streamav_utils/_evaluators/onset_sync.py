"""The `laptop` AVSync, which needs no model and answers only where an offset stands out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.sound import flag_partial_sound, is_silent
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, require_sound
from streamav_utils.media import RegionChange, Sound
from streamav_utils.metrics.detectors.region_sync import Match, match, picture_cues, sound_cues
from streamav_utils.timeline import Span

# The profile's word for it is part of the protocol, and is older than the method that the rows name.
_IN_PROFILE, _EVALUATOR = "onset-motion", "region-bands"
_SHORTEST_S, _FEWEST_FRAMES, _STILL = 2.0, 4, 1e-3


def plan(job: Job) -> Iterator[Planned]:
    def features(span: Span) -> list[Feature]:
        require_sound(job, span, shortest_s=_SHORTEST_S)
        times = job.media.frame_times[job.media.within(span)] - span.start_s
        compute = partial(_matched, times, job.media.usable_audio(span).rate)
        return [Feature({"feature": _EVALUATOR}, (Sound(span), RegionChange(span)), compute)]

    if job.tools.profile.evaluators.AVSync == _IN_PROFILE:
        for planned in per_interval(job, "AVSync", _EVALUATOR, features, _score):
            yield flag_partial_sound(job, planned)


def _matched(times: np.ndarray, rate: int, sound: np.ndarray, regions: Value) -> Value:
    mono = sound.mean(axis=0)
    if is_silent(mono):
        return {"refusal": "nothing to align: the sound is silent"}
    if len(times) < _FEWEST_FRAMES or regions["changes"].max() < _STILL:
        return {"refusal": "nothing to align: the picture is still"}
    heard = sound_cues(mono, rate)
    seen = picture_cues(times, regions["levels"], regions["changes"], heard.shape[1])
    return match(seen, heard)._asdict()


def _score(value: Value) -> Score:
    if "refusal" in value:
        raise NotApplicable(value["refusal"])
    found = Match(**value)
    if found.doubt:
        raise NotApplicable(f"cannot tell: {found.doubt}")
    detail = {
        "offset_s": found.offset_s,
        "standing": round(found.standing, 2),
        "rival": round(found.rival, 2),
    }
    return Score(abs(found.offset_s), detail=detail)
