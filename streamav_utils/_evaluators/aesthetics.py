"""VA and its drift: LAION's linear head on CLIP embeddings."""

from collections.abc import Iterator

import numpy as np

from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.other_encoders import OtherEncoder
from streamav_utils.cache import Value
from streamav_utils.errors import Unscored
from streamav_utils.features import Feature, Job, Planned, Score
from streamav_utils.media import View, Views
from streamav_utils.metrics.quality import aesthetics, caption_preference
from streamav_utils.models.catalogue import AESTHETIC_HEADS, CLIP
from streamav_utils.models.handles import all_or_none, handle
from streamav_utils.timeline import Span

CLIP_VIEW = View(224, "bicubic-antialiased", rounded=True)
_STEP_S = 0.5
_CAPTIONS = ("a beautiful photo.", "an ugly photo.")


def plan(job: Job) -> Iterator[Planned]:
    name = job.tools.profile.evaluators.VA
    if not (name and job.wants("VA", "VA-D")):
        return
    if name not in CLIP:
        yield from _plan_other(job, OtherEncoder(job.tools, name))
        return
    encoder, head = handle(job.tools, CLIP[name]), handle(job.tools, AESTHETIC_HEADS[name])

    def features(span: Span) -> list[Feature]:
        return all_or_none([clip_embeddings(job, span, name), head.feature("table", [], dict)])

    yield from per_interval(job, "VA", f"{encoder.evaluator} + {head.evaluator}", features, _score)


def _plan_other(job: Job, encoder: OtherEncoder) -> Iterator[Planned]:
    """LAION's heads fit OpenAI's CLIP alone. Another model compares two captions, and a file gives scores."""
    captions = [] if encoder.is_own_code else [encoder.texts(_CAPTIONS)]

    def score(frames: Value, said: Value | None = None) -> Score:
        output = frames["embeddings"]
        if said is None and output.shape[1] != 1:
            raise Unscored(f"for VA, {encoder.evaluator} must give each frame one score from 0 to 1")
        scores = output[:, 0] if said is None else caption_preference(output, said["embeddings"])
        return Score(float(scores.mean()), series={"VA": (frames["times"], scores)})

    yield from per_interval(
        job,
        "VA",
        encoder.evaluator,
        lambda span: [encoder.embeddings(job, _sampled(job, span)), *captions],
        score,
    )


def _sampled(job: Job, span: Span) -> np.ndarray:
    return job.media.nearest(np.arange(span.start_s, span.end_s - 1e-6, _STEP_S))


def clip_embeddings(job: Job, span: Span, name: str) -> Feature:
    """A CLIP model on the frames nearest to every half second. The value has `times` and `embeddings`."""
    indices = _sampled(job, span)
    times = job.media.frame_times[indices]
    return handle(job.tools, CLIP[name]).feature(
        "embeddings",
        [Views(tuple(indices), CLIP_VIEW)],
        lambda run, pictures: {"times": times, "embeddings": run(pictures)},
    )


def _score(frames: Value, head: Value) -> Score:
    scores = aesthetics(frames["embeddings"], head["weight"], head["bias"])
    return Score(float(scores.mean()), series={"VA": (frames["times"], scores)})
