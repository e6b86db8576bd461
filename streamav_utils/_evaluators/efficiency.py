"""FPS and TTFC, from the timing that was recorded at generation."""

from collections.abc import Iterator
from functools import partial

from streamav_utils.errors import NotApplicable
from streamav_utils.features import Job, Planned, Score
from streamav_utils.rollouts import Runtime

_EVALUATOR = "recorded-timing"
_UNTIMED = "no timing was recorded; give `runtime` in a manifest"


def plan(job: Job) -> Iterator[Planned]:
    for metric, score in (("FPS", _fps), ("TTFC", _ttfc)):
        yield Planned(
            metric, "whole", job.timeline.whole, _EVALUATOR, (), partial(score, job.rollout.runtime)
        )


def _fps(runtime: Runtime | None) -> Score:
    if runtime is None:
        raise NotApplicable(_UNTIMED)
    return Score(runtime.generated_video_frames / runtime.generation_time_seconds)


def _ttfc(runtime: Runtime | None) -> Score:
    if runtime is None or runtime.time_to_first_chunk_seconds is None:
        raise NotApplicable(_UNTIMED)
    if runtime.time_to_first_chunk_is_proxy:
        return Score(runtime.time_to_first_chunk_seconds, "proxy: read from a log line", flag="proxy")
    return Score(runtime.time_to_first_chunk_seconds)
