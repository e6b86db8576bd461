"""SC and BC: VBench-Long's four encoders, or one encoder for both halves."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamav_utils._evaluators.other_encoders import OtherEncoder
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, unscored
from streamav_utils.media import View, Views
from streamav_utils.metrics.consistency import CLIP_FRAMES, FPS, SlowFast, clip_starts, slow_fast
from streamav_utils.models.catalogue import DINOV2_SMALL, VBENCH_LONG, models_for
from streamav_utils.models.handles import Handle, all_or_none, handle
from streamav_utils.timeline import Span

SMALL_VIEW = View(256, "bicubic-antialiased", rounded=True)
VBENCH_VIEWS = {
    "SC": (View(224, "bilinear", crop=False, rounded=True), View(256, "bicubic-antialiased")),
    "BC": (View(224, "bicubic"), View(None, "bicubic-antialiased")),
}
_SMALL_TOKENS = {"SC": "class_token", "BC": "patch_mean"}
_FRAMES_AT_ONCE = 60


def plan(job: Job) -> Iterator[Planned]:
    """The benchmark has SC and BC for progressive cases alone, since a switch may ask for a change."""
    for planned in _plan(job):
        yield _across_switches(planned) if job.rollout.case.updates else planned


def _across_switches(planned: Planned) -> Planned:
    def score(*values: Value) -> Score:
        result = planned.score(*values)
        assert isinstance(result, Score)
        return replace(
            result, reason="across prompt switches, which is outside the protocol", flag="off_track"
        )

    return replace(planned, score=score, stand_in=True)


def _plan(job: Job) -> Iterator[Planned]:
    whole, intervals = job.timeline.whole, job.timeline.intervals
    for metric in filter(job.wants, ("SC", "BC")):
        if not (name := getattr(job.tools.profile.evaluators, metric)):
            continue
        models = models_for(job.tools.profile, metric)
        other = None if models else OtherEncoder(job.tools, name)
        evaluator = " + ".join(
            one.evaluator for one in (other, *map(partial(handle, job.tools), models)) if one
        )
        indices = _sampled(job, whole)
        if len(indices) <= CLIP_FRAMES:
            why = f"too short: two clips need 2.5 s, and {whole.duration_s:g} s is scored"
            yield unscored(metric, whole, evaluator, NotApplicable(why))
        elif name == "vbench-long":
            yield _plan_vbench(job, metric, evaluator, indices)
        else:
            features = tuple(
                other.embeddings(job, _sampled(job, span)) if other else small_embeddings(job, span)
                for span in intervals
            )
            output = "embeddings" if other else _SMALL_TOKENS[metric]
            score = partial(_score_one_encoder, metric, output, len(indices))
            yield Planned(metric, "whole", whole, evaluator, features, score)


def small_embeddings(job: Job, span: Span) -> Feature:
    """DINOv2-small on a span's frames at 2 fps. The value has `times`, `class_token` and `patch_mean`."""
    indices = _sampled(job, span)
    times = job.media.frame_times[indices]

    def split(tokens: np.ndarray) -> Value:
        return {"times": times, "class_token": tokens[:, 0], "patch_mean": tokens[:, 1]}

    return handle(job.tools, DINOV2_SMALL).feature(
        "tokens", [Views(tuple(indices), SMALL_VIEW)], lambda run, pictures: split(run(pictures))
    )


def _sampled(job: Job, span: Span) -> np.ndarray:
    """A span's share of the whole video's 2 fps frames, so that scores do not depend on the interval."""
    return job.media.resampled(Span(*(math.ceil(edge * FPS - 1e-6) / FPS for edge in span)), FPS)


def _score_one_encoder(metric: str, output: str, count: int, *intervals: Value) -> Score:
    times, tokens = (_joined(intervals, name)[:count] for name in ("times", output))
    return _as_score(metric, times, slow_fast(tokens))


def _plan_vbench(job: Job, metric: str, evaluator: str, indices: np.ndarray) -> Planned:
    fast, slow, table = (handle(job.tools, model) for model in VBENCH_LONG[metric])
    fast_view, slow_view = VBENCH_VIEWS[metric]
    frames = _embeddings(fast, fast_view, indices)
    first_frames = _embeddings(slow, slow_view, indices[clip_starts(len(indices))])

    def score(*values: Value) -> Score:
        halves = values[: len(frames)], values[len(frames) : -1]
        within, across = (_joined(half, "embeddings") for half in halves)
        return _as_score(
            metric, job.media.frame_times[indices], slow_fast(within, across, values[-1]["table"])
        )

    features = all_or_none([*frames, *first_frames, table.feature("table", [], dict)])
    return Planned(metric, "whole", job.timeline.whole, evaluator, tuple(features), score)


def _embeddings(encoder: Handle, view: View, indices: np.ndarray) -> list[Feature]:
    def class_tokens(output: np.ndarray) -> Value:
        return {"embeddings": output[:, 0] if output.ndim == 3 else output}

    return [
        encoder.feature(
            "vbench", [Views(tuple(piece), view)], lambda run, pictures: class_tokens(run(pictures))
        )
        for piece in np.split(indices, range(_FRAMES_AT_ONCE, len(indices), _FRAMES_AT_ONCE))
    ]


def _joined(values: tuple[Value, ...], name: str) -> np.ndarray:
    return np.concatenate([value[name] for value in values])


def _as_score(metric: str, times: np.ndarray, result: SlowFast) -> Score:
    starts = times[clip_starts(len(times))]
    return Score(
        result.score,
        detail={"fast": result.fast, "slow": result.slow, "mapped_slow": result.mapped_slow},
        series={metric: (starts, result.in_clip), f"{metric}-slow": (starts[1:], result.across_clips)},
    )
