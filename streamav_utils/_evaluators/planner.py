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
from streamav_utils._evaluators.selection import Selection
from streamav_utils._evaluators.sound import flag_partial_sound
from streamav_utils.errors import NotApplicable, Unavailable
from streamav_utils.features import Job, Planned, unscored
from streamav_utils.metrics.table import Metric
from streamav_utils.models.handles import with_cached_precision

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
_LISTENING = ("PQ", "AVAlign", "AVSync")


def plan(job: Job, selection: Selection) -> list[Planned]:
    """At least one observation for each of the job's metrics, in the table's order."""
    by_metric: dict[str, list[Planned]] = {name: [] for name in selection.table if name in job.metrics}
    for planner in (*(evaluator.plan for evaluator in _EVALUATORS), *selection.planners):
        for planned in planner(job):
            listens = planned.metric.partition("-")[0] in _LISTENING
            by_metric.get(planned.metric, []).append(flag_partial_sound(job, planned) if listens else planned)
    return [
        with_cached_precision(job, planned)
        for name, found in by_metric.items()
        for planned in found or [_unplanned(job, selection.table[name])]
    ]


def _unplanned(job: Job, definition: Metric) -> Planned:
    metric = definition.name
    if definition.track == "interactive" and len(job.timeline.windows) == 1:
        return unscored(metric, job.timeline.whole, "none", NotApplicable("no switch falls within the video"))
    why = Unavailable(f"the {job.tools.profile.name} profile has no evaluator for {metric}")
    return unscored(metric, job.timeline.whole, "none", why)
