"""What `score` and `longav` both do, once each has read its source."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from streamav_utils.errors import MediaError
from streamav_utils.judge.consent import UNBUDGETED_USD
from streamav_utils.messages import warn
from streamav_utils.models.devices import device_lines
from streamav_utils.own_files import OwnFiles
from streamav_utils.scoring.run import Run, publish, score_runs
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import late_switches

_WARNINGS_SHOWN = 20


def announce_device(scorer: Scorer) -> None:
    functions = scorer._selection.models
    if scorer._weights(scorer.metrics) or functions.keys() & set(scorer.metrics):
        print(*device_lines(scorer.profile), sep="\n", file=sys.stderr)


def agree_on_cost(runs: Sequence[Run]) -> None:
    """Say what will be downloaded and what the judge will cost. At a terminal, offer a judge that was not asked for."""
    scorer = runs[0].scorer
    work = [(rollout, scorer.metrics) for run in runs for rollout in run.rollouts]
    due, judge = scorer._prepare(work), scorer.profile.judge
    if not (judge and (due.calls or due.pending or due.earlier)):
        return
    print(f"Judge: {due}", file=sys.stderr)
    if due.calls and scorer._tools.withheld and due.cost_usd <= UNBUDGETED_USD and sys.stdin.isatty():
        print(f"Send the videos and prompts to {judge.model}? [y/N] ", end="", file=sys.stderr, flush=True)
        scorer._consent.asked = sys.stdin.readline().strip().lower() in ("y", "yes")
        scorer._prepare(work)
    if due.calls and scorer._tools.withheld:
        warn(f"the judged metrics are {scorer._tools.withheld}")


def warn_of_late_switches(runs: Sequence[Run]) -> None:
    late: dict[str, str] = {}
    for run in runs:
        for rollout in (rollout for rollout in run.rollouts if rollout.case.updates):
            with suppress(MediaError):
                late.setdefault(rollout.case.case_id, late_switches(rollout.case, run.timeline(rollout)))
    warn(*[f"{case_id}: {text}" for case_id, text in late.items() if text][:_WARNINGS_SHOWN])


def score_all(runs: Sequence[Run], args: argparse.Namespace) -> tuple[bool, list[Exception]]:
    """Score and write the tables. Returns whether a stored score outlived a failure, and any lost shards."""
    errors: list[Exception] = []
    setbacks: list[dict[str, Any]]
    if args.cluster:
        from streamav_utils.scoring.shards import load_cluster, score_in_shards

        setbacks, errors = score_in_shards(runs, load_cluster(args.cluster))
    else:
        setbacks = score_runs(runs)
    return publish(runs, setbacks), errors


def conclude(args: argparse.Namespace, incomplete: bool, errors: list[Exception]) -> int:
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    report = OwnFiles(args.out).place(args.out / "report.html")
    if args.no_report:
        print(
            f"\nTables: {args.out}"
            + (f" ({report.name} there is from an earlier run)" if report.exists() else "")
        )
    elif report.exists():
        print(f"\nReport: {report}")
    return 1 if incomplete or errors else 0
