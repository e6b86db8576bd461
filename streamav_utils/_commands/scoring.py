"""What `score` and `longav` both do, once each has read its source."""

import argparse
import sys
from collections.abc import Sequence
from typing import Any

from streamav_utils._commands.check import plans_of
from streamav_utils._disk import Ledger
from streamav_utils._engine import Run, publish, score_runs
from streamav_utils.judge import estimate, readiness
from streamav_utils.models import device_lines, needed_weights
from streamav_utils.scorer import Scorer
from streamav_utils.timeline import late_switches

_WARNINGS_SHOWN = 20


def warn(*texts: str) -> None:
    for text in texts:
        print(f"warning: {text}", file=sys.stderr)


def announce_device(scorer: Scorer) -> None:
    functions = scorer._selection.models
    if needed_weights(scorer.profile, scorer.metrics) or functions.keys() & set(scorer.metrics):
        print(*device_lines(scorer.profile), sep="\n", file=sys.stderr)


def announce_cost(runs: Sequence[Run]) -> None:
    """Say what a priced judge is about to cost, while there is still time to interrupt."""
    scorer = runs[0].scorer
    judge, judged = scorer.profile.judge, [name for name in scorer.metrics if scorer.table[name].judged]
    if judged and judge and judge.cost_usd(1, 1) and not readiness(scorer._tools):
        due = estimate(scorer._tools, plans_of(scorer, [rollout for run in runs for rollout in run.rollouts]))
        if due.calls or due.pending or due.earlier:
            print(f"Judge: {due}", file=sys.stderr)


def warn_of_late_switches(runs: Sequence[Run]) -> None:
    switched = [rollout for run in runs for rollout in run.rollouts if rollout.case.updates]
    late: dict[str, str] = {}
    for job, _ in plans_of(runs[0].scorer, switched, []):
        late.setdefault(job.rollout.case.case_id, late_switches(job.rollout.case, job.timeline))
    warn(*[f"{case_id}: {text}" for case_id, text in late.items() if text][:_WARNINGS_SHOWN])


def score_all(runs: Sequence[Run], args: argparse.Namespace) -> tuple[bool, list[Exception]]:
    """Score and write the tables. Returns whether a stored score outlived a failure, and any lost shards."""
    errors: list[Exception] = []
    setbacks: list[dict[str, Any]]
    if args.cluster:
        from streamav_utils._engine import load_cluster, score_in_shards

        setbacks, errors = score_in_shards(runs, load_cluster(args.cluster))
    else:
        setbacks = score_runs(runs)
    return publish(runs, setbacks), errors


def conclude(args: argparse.Namespace, incomplete: bool, errors: list[Exception]) -> int:
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    report = Ledger(args.out).place(args.out / "report.html")
    if args.no_report:
        print(
            f"\nTables: {args.out}"
            + (f" ({report.name} there is from an earlier run)" if report.exists() else "")
        )
    elif report.exists():
        print(f"\nReport: {report}")
    return 1 if incomplete or errors else 0
