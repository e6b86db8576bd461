"""What is measured with no model: the boundary detector, the sound's statistics and ObjVQ."""

import io
import wave
from collections.abc import Iterator

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Planned, Score, unscored
from streamav_utils.longav import sound
from streamav_utils.longav.formulas import objective_quality
from streamav_utils.longav.job import EventJob
from streamav_utils.media import BoundaryWindow, Soundtrack
from streamav_utils.metrics.continuity import boundary_score
from streamav_utils.timeline import Span

NO_BOUNDARY = "one event, so no boundary"

_DETECTOR = "boundary-detector"
_JUDGE_CLIP_FPS = 6


def plan(job: EventJob) -> Iterator[Planned]:
    whole = job.timeline.whole
    for name, span, _, _ in job.boundaries:
        yield Planned("Trans-Detector", name, span, _DETECTOR, (boundary(job, span),), detector_score)
    if not job.boundaries:
        yield unscored("Trans-Detector", whole, _DETECTOR, NotApplicable(NO_BOUNDARY))
    look = Feature({"longav look": 1}, (job.each_second(whole, 256, most=12),), objective_quality)
    yield Planned("ObjVQ", "whole", whole, "frame-statistics", (look,), _objective_quality)


def boundary(job: EventJob, span: Span) -> Feature:
    """Officially the detector reads the judge's 6 fps clip at 8 fps, and so finds duplicates in any video."""
    return Feature(
        {"feature": _DETECTOR}, (BoundaryWindow(span, _JUDGE_CLIP_FPS if job.official else None),), dict
    )


def detector_score(samples: Value) -> Score:
    result = boundary_score(samples["luma"], samples["change"])
    return Score(result.score, detail=result._asdict())


def event_sound(job: EventJob, span: Span) -> Feature:
    return Feature({"longav event sound": 1}, (_soundtrack(span), job.each_second(span, 160)), _event_sound)


def whole_sound(job: EventJob) -> Feature:
    return Feature({"longav whole sound": 1}, (_soundtrack(job.timeline.whole),), _whole_sound)


def _soundtrack(span: Span) -> Soundtrack:
    return Soundtrack(span, "wav", rate=sound.RATE, mono=True)


def _samples(wav: bytes) -> np.ndarray:
    with wave.open(io.BytesIO(wav)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def _event_sound(wav: bytes, frames: np.ndarray) -> Value:
    samples, grey = _samples(wav), frames @ [0.299, 0.587, 0.114]
    return {"quality": sound.signal_quality(samples), "correlation": sound.sync_correlation(grey, samples)}


def _whole_sound(wav: bytes) -> Value:
    samples = _samples(wav)
    return {
        "quality": sound.signal_quality(samples),
        "coherence": sound.coherence(samples),
        "temporal": sound.temporal_score(samples),
    }


def _objective_quality(value: Value) -> Score:
    return Score(value["score"], detail={"technical": value["technical"], "look": value["look"]})
