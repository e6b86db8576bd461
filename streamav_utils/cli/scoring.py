"""What `score` and `longav` both do, once each has read its source."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

from streamav_utils.errors import MediaError
from streamav_utils.judge.consent import UNBUDGETED_USD
from streamav_utils.messages import Progress, warn
from streamav_utils.models.devices import device_lines, every_gpu
from streamav_utils.own_files import OwnFiles
from streamav_utils.scoring.run import Run
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import late_switches

_WARNINGS_SHOWN = 20


def _runs_models(scorer: Scorer) -> bool:
    return any(scorer.weights([name]) or scorer.selection.definitions[name].is_own for name in scorer.metrics)


def announce_device(scorer: Scorer) -> None:
    """Print the device, if any metric may run a model."""
    if _runs_models(scorer):
        print(*device_lines(scorer.profile), sep="\n", file=sys.stderr)


def agree_on_cost(run: Run) -> None:
    """Say what will be downloaded and what the judge will cost. At a terminal, offer a judge that was not asked for."""
    scorer = run.scorer
    due, judge = scorer.prepare(run.work()), scorer.profile.judge
    if not (judge and (due.calls or due.pending or due.earlier)):
        return
    print(f"Judge: {due}", file=sys.stderr)
    if due.calls and scorer.tools.withheld and due.cost_usd <= UNBUDGETED_USD and sys.stdin.isatty():
        print(f"Send the videos and prompts to {judge.model}? [y/N] ", end="", file=sys.stderr, flush=True)
        scorer.consent.asked = sys.stdin.readline().strip().lower() in ("y", "yes")
        scorer.tools.withheld = scorer.consent.refusal(due.cost_usd)
    if due.calls and scorer.tools.withheld:
        warn(f"the judged metrics are {scorer.tools.withheld}")


def warn_of_late_switches(run: Run) -> None:
    """Warn of prompt updates that come too late in their video to be scored."""
    late: dict[str, str] = {}
    interactive = [rollout for rollout in run.rollouts if rollout.case.updates]
    for rollout in Progress(interactive, "reading", unit="video", delay=5, leave=False):
        with suppress(MediaError):
            late.setdefault(
                rollout.case.case_id, late_switches(rollout.case, run.scorer.job(rollout).timeline)
            )
    warn(*[f"{case_id}: {text}" for case_id, text in late.items() if text][:_WARNINGS_SHOWN])


def score_all(run: Run, cluster: Path | None, names: list[str]) -> list[Exception]:
    """Score on a file's cluster, or else on every GPU or in this process. Return the errors of any lost shards."""
    shareable = len(run.rollouts) > 1 and _runs_models(run.scorer) and sys.platform != "win32"
    gpus = every_gpu(run.scorer.profile.device) if shareable and not cluster else []
    if not cluster and len(gpus) < 2:
        run.begin()
        run.score_work(run.work(names))
        return []
    from streamav_utils.scoring.shards import Cluster, load_cluster, score_in_shards

    shards = load_cluster(cluster) if cluster else Cluster(executor="local", shards=len(gpus), gpus=gpus)
    return score_in_shards(run, shards, names)


def conclude(args: argparse.Namespace, incomplete: bool, errors: list[Exception]) -> int:
    """Print the errors and where the results are, and return the exit code."""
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
