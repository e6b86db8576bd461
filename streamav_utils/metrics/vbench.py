"""VBench-Long's seven quality dimensions and its Quality Score, as `eval_long.py --dev_flag` computes them.

Each has its own models under every profile. `clip.features["clips"]` has a row of values for each 2 s clip, and
`clip.features["times"]` the times of that clip's frames.
"""

from functools import partial
from typing import Any

import numpy as np

from streamav_utils.metrics import vbench_clips as clips
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import VBENCH, metric, metrics_among
from streamav_utils.metrics.extractors import Extractor, joined
from streamav_utils.metrics.stability import fused, similarities
from streamav_utils.metrics.vbench_scale import QUALITY_SCALES, SEMANTIC_SCALES, metric_name, weighted_score
from streamav_utils.models.handles import Handle

FAST_FLOW = 6.0
"""In 256ths of the picture's short side."""


def suite_of(clip: Clip) -> set[str]:
    """Return the dimensions for which VBench's own list has this prompt. It is empty for any other prompt."""
    return set(str(clip.case.taxonomy.get("dimension")).split(", ")) & {*QUALITY_SCALES, *SEMANTIC_SCALES}


def _not_its_prompt(dimensions: set[str], clip: Clip) -> str | None:
    if (suite := suite_of(clip)) and not dimensions <= suite:
        return "VBench's list gives each dimension its own prompts, and this one is for another"
    return None


def scored_as(*dimensions: str) -> dict[str, Any]:
    """Return the arguments of `@metric` for a score that stands for some of VBench's dimensions."""
    return {
        "family": VBENCH,
        "by_default": False,
        "per": "whole",
        "direction": "higher",
        "range": (0, 1),
        "senses": "picture",
        "reads": ["precision"],
        "skip": partial(_not_its_prompt, set(dimensions)),
    }


def mean_of_clips(times: np.ndarray, scores: np.ndarray) -> Result:
    """Return the mean of (clips, frames) scores, with their curve. Frames in two clips count twice, as upstream."""
    moments, first = np.unique(times, return_index=True)
    return Result(scores.mean(), curve=(moments, scores.ravel()[first]))


def long_consistency(clip: Clip, curve_name: str) -> Result:
    """Return the mean of the consistency within clips and, on the same scale, that across their first frames."""
    features = clip.features
    starts, in_clip = features["times"][:, 0], features["clips"].mean(axis=1)
    if len(starts) == 1:
        return Result(in_clip[0], {curve_name: (starts, in_clip)}, detail={"fast": in_clip[0]})
    found = fused(in_clip, similarities(joined(features["first_frames"])), features["table"]["table"])
    return found.result(curve_name, starts)


@metric(**scored_as("subject_consistency"), features=clips.SUBJECT_SIMILARITIES)
def SubjectConsistency(clip: Clip) -> Result:
    """VBench-Long's subject consistency.

    SC's formula under `paper`, on every frame.
    """
    return long_consistency(clip, "SubjectConsistency")


@metric(**scored_as("background_consistency"), features=clips.BACKGROUND_SIMILARITIES)
def BackgroundConsistency(clip: Clip) -> Result:
    """VBench-Long's background consistency.

    BC's formula under `paper`, on every frame.
    """
    return long_consistency(clip, "BackgroundConsistency")


@metric(**scored_as("temporal_flickering"), features=clips.FRAME_DIFFERENCES)
def TemporalFlickering(clip: Clip) -> Result:
    """Temporal flickering.

    1 − the mean absolute difference between consecutive frames. Motion lowers it too.
    """
    result = mean_of_clips(clip.features["times"][:, 1:], 1 - clip.features["clips"] / 255)
    if suite_of(clip):
        reason = "over all clips, where VBench-Long's own script keeps only static ones"
        return Result(result.value, result.curve, reason, flag="unfiltered")
    return result


@metric(**scored_as("motion_smoothness"), features=clips.INTERPOLATION_ERRORS)
def MotionSmoothness(clip: Clip) -> Result:
    """Motion smoothness.

    1 − the mean absolute error of AMT-S, as it rebuilds every second frame from its neighbours.
    """
    return mean_of_clips(clip.features["times"][:, 1:-1:2], 1 - clip.features["clips"] / 255)


@metric(**scored_as("dynamic_degree"), features=clips.FASTEST_FLOWS)
def DynamicDegree(clip: Clip) -> Result:
    """Dynamic degree.

    The share of 2 s clips in which RAFT finds fast motion for a quarter of the time.
    """
    times, flows = clip.features["times"], clip.features["clips"]
    moving = (flows > FAST_FLOW).sum(axis=1) >= round(times.shape[1] / 4)
    curves = {
        "DynamicDegree": (times[:, 0], moving),
        "DynamicDegree flow": mean_of_clips(times[:, 1:], flows).curve,
    }
    return Result(moving.mean(), curves)


@metric(**scored_as("aesthetic_quality"), features=clips.AESTHETIC_SCORES)
def AestheticQuality(clip: Clip) -> Result:
    """Aesthetic quality.

    LAION's linear head over CLIP ViT-L/14's embedding of every frame, divided by 10.
    """
    return mean_of_clips(clip.features["times"], clip.features["clips"])


@metric(**scored_as("imaging_quality"), features=clips.MUSIQ_SCORES)
def ImagingQuality(clip: Clip) -> Result:
    """Imaging quality.

    MUSIQ's score of every frame at no more than 512 pixels a side, divided by 100.
    """
    return mean_of_clips(clip.features["times"], clip.features["clips"] / 100)


_DIMENSIONS = {name: metrics_among(globals())[metric_name(name)] for name in QUALITY_SCALES}
_EXTRACTORS = {name: one.options.features for name, one in _DIMENSIONS.items()}


def _features_of_all(clip: Clip, *handles: Handle) -> dict[str, Any]:
    by_model = {handle.model: handle for handle in handles}
    return {name: one.request(clip, *map(by_model.get, one.models)) for name, one in _EXTRACTORS.items()}


def _scores_of_all(clip: Clip, features: dict[str, Any]) -> dict[str, Any]:
    given = {
        name: Clip.of(case=clip.case, **one.supply(clip, features[name])) for name, one in _EXTRACTORS.items()
    }
    return {"scores": {name: dimension(given[name]).value for name, dimension in _DIMENSIONS.items()}}


ALL_DIMENSIONS = Extractor(
    _features_of_all,
    tuple(model for one in _EXTRACTORS.values() for model in one.models),
    supply=_scores_of_all,
)


# A dimension can lie beyond the ends of its scale, and VBench does not clip it.
@metric(**scored_as(*QUALITY_SCALES) | {"range": (None, None)}, features=ALL_DIMENSIONS)
def QualityScore(clip: Clip) -> Result:
    """VBench-Long's Quality Score.

    The mean of the seven on VBench's scales, with DynamicDegree at half weight. It is about 0 to 1.
    """
    return Result(weighted_score(clip.scores, QUALITY_SCALES))
