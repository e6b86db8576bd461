"""Planning that the per-interval metrics and their drifts share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Feature, Job, Planned, Score, unscored
from streamav_utils.metrics.stability import endpoint_change
from streamav_utils.timeline import Span


def per_interval(
    job: Job,
    metric: str,
    evaluator: str,
    features: Callable[[Span], Sequence[Feature]],
    score: Callable[..., Score | float],
) -> Iterator[Planned]:
    """A metric on every interval, and its drift `<metric>-D`. `features` may raise `Unscored`."""
    if not job.wants(metric, f"{metric}-D"):
        return
    intervals = []
    for number, span in enumerate(job.timeline.intervals, start=1):
        try:
            intervals.append(Planned(metric, str(number), span, evaluator, tuple(features(span)), score))
        except Unscored as why:
            intervals.append(unscored(metric, span, evaluator, why, part=str(number)))
    yield from intervals
    if job.wants(f"{metric}-D"):
        yield drift(job, intervals)


def drift(job: Job, intervals: list[Planned]) -> Planned:
    """The absolute change of a metric from its first interval to its last."""
    first = intervals[0]
    needed = tuple(feature for interval in intervals for feature in interval.features)
    score = partial(_drift, intervals)
    return Planned(f"{first.metric}-D", "whole", job.timeline.whole, first.evaluator, needed, score)


def needs_two_intervals(whole: Span) -> NotApplicable:
    suggestion = max(1, int(whole.duration_s // 6))
    return NotApplicable(
        f"drift needs two intervals, and {whole.duration_s:g} s holds one; try --interval {suggestion}"
    )


def _drift(intervals: list[Planned], *values: Value) -> Score:
    """As officially, a drift needs every interval scored, though it compares only the first and last."""
    remaining = iter(values)
    results = [interval.score(*(next(remaining) for _ in interval.features)) for interval in intervals]
    if len(results) < 2:
        raise needs_two_intervals(intervals[0].span)
    scores = [result if isinstance(result, Score) else Score(result) for result in results]
    change = endpoint_change([score.value for score in scores])
    flagged = next((score for score in (scores[0], scores[-1]) if score.flag), Score(0))
    return Score(abs(change), flagged.reason, {"signed": change}, flag=flagged.flag)
