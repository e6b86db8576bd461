"""VA and its drift: LAION's linear head on CLIP embeddings."""

from collections.abc import Iterator

import numpy as np

from streamav_utils._cache import Value
from streamav_utils._evaluators._intervals import per_interval
from streamav_utils._planning import Feature, Job, Planned, Score
from streamav_utils.media._views import View, Views
from streamav_utils.metrics.quality import aesthetics
from streamav_utils.models._catalogue import AESTHETIC_HEADS, CLIP
from streamav_utils.models._model import all_or_none, handle
from streamav_utils.timeline import Span

CLIP_VIEW = View(224, "bicubic-antialiased", rounded=True)
_STEP_S = 0.5


def plan(job: Job) -> Iterator[Planned]:
    name = job.tools.profile.evaluators.VA
    if not (name and job.wants("VA", "VA-D")):
        return
    encoder, head = handle(job.tools, CLIP[name]), handle(job.tools, AESTHETIC_HEADS[name])

    def features(span: Span) -> list[Feature]:
        return all_or_none([clip_embeddings(job, span, name), head.feature("table", [], dict)])

    yield from per_interval(job, "VA", f"{encoder.evaluator} + {head.evaluator}", features, _score)


def clip_embeddings(job: Job, span: Span, name: str) -> Feature:
    """A CLIP model on the frames nearest to every half second. The value has `times` and `embeddings`."""
    indices = job.media.nearest(np.arange(span.start_s, span.end_s - 1e-6, _STEP_S))
    times = job.media.frame_times[indices]
    return handle(job.tools, CLIP[name]).feature(
        "embeddings",
        [Views(tuple(indices), CLIP_VIEW)],
        lambda run, pictures: {"times": times, "embeddings": run(pictures)},
    )


def _score(frames: Value, head: Value) -> Score:
    scores = aesthetics(frames["embeddings"], head["weight"], head["bias"])
    return Score(float(scores.mean()), series={"VA": (frames["times"], scores)})
