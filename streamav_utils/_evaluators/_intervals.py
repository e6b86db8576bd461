"""Planning that the per-interval metrics and their drifts share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from streamav_utils._cache import Value
from streamav_utils._planning import Feature, Job, Planned, Score, unscored
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.media._taps import NO_SOUND
from streamav_utils.metrics.stability import endpoint_change
from streamav_utils.timeline import Span

_SHORTEST_SOUND_S = 0.5


def require_sound(job: Job, span: Span, shortest_s: float = _SHORTEST_SOUND_S) -> None:
    """Raise `NotApplicable` unless the sound stream covers enough of a span to be scored."""
    audio = job.media.audio
    if audio is None:
        raise NotApplicable(NO_SOUND)
    heard_s = min(span.end_s, audio.end_s) - max(span.start_s, audio.start_s)
    if heard_s < shortest_s:
        raise NotApplicable(
            f"too short: {max(heard_s, 0):.2f} s of sound here, and {shortest_s:g} s is needed"
        )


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
        needed = tuple(feature for interval in intervals for feature in interval.features)
        yield Planned(
            f"{metric}-D", "whole", job.timeline.whole, evaluator, needed, partial(_drift, intervals)
        )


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
    flagged = [score.reason for score in (scores[0], scores[-1]) if score.detail.get("flag")]
    return Score(abs(change), flagged[0] if flagged else "", {"signed": change})
