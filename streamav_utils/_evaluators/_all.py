"""Every StreamAV-Bench evaluator, asked in turn."""

from streamav_utils._evaluators import (
    aesthetics,
    alignment,
    consistency,
    continuity,
    dense,
    diagnostics,
    efficiency,
    judged,
    onset_sync,
    production,
    synchformer,
)
from streamav_utils._planning import Job, Planned, unscored
from streamav_utils.errors import NotApplicable, Unavailable
from streamav_utils.metrics.table import METRICS

_EVALUATORS = (
    aesthetics,
    production,
    alignment,
    synchformer,
    onset_sync,
    continuity,
    efficiency,
    consistency,
    judged,
    dense,
    diagnostics,
)


def plan(job: Job) -> list[Planned]:
    """At least one observation for each of the job's metrics, in the table's order."""
    by_metric: dict[str, list[Planned]] = {name: [] for name in METRICS if name in job.metrics}
    for evaluator in _EVALUATORS:
        for planned in evaluator.plan(job):
            by_metric.get(planned.metric, []).append(planned)
    return [planned for name, found in by_metric.items() for planned in found or [_unplanned(job, name)]]


def _unplanned(job: Job, metric: str) -> Planned:
    if METRICS[metric].track == "interactive" and len(job.timeline.windows) == 1:
        return unscored(
            metric, job.timeline.whole, "none", NotApplicable("no switch falls in the scored part")
        )
    why = Unavailable(f"the {job.tools.profile.name} profile has no evaluator for {metric}")
    return unscored(metric, job.timeline.whole, "none", why)
