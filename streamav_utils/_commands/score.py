"""Score videos, run the notebooks on them, and write the leaderboard and report."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from streamav_utils._advice import warn
from streamav_utils._commands.options import (
    add_run_options,
    add_sampling_options,
    add_scoring_options,
    add_source,
    chosen_profile,
)
from streamav_utils._commands.scoring import (
    agree_on_cost,
    announce_device,
    conclude,
    score_all,
    warn_of_late_switches,
)
from streamav_utils._commands.summary import print_summary
from streamav_utils._engine import Run, Work, case_order, follow_source, publish, refuse_mixing, score_runs
from streamav_utils._inputs import check_out, load_rollouts
from streamav_utils.errors import InputError
from streamav_utils.rollouts import Rollout
from streamav_utils.scorer import Scorer
from streamav_utils.store import Store
from streamav_utils.systems import System


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results folder")
    add_scoring_options(parser)
    add_run_options(parser)
    add_sampling_options(parser)


def run(args: argparse.Namespace, simulate_raters: bool = False) -> int:
    scorer = Scorer(chosen_profile(args), args.metrics, args.interval, args.cache)
    source = load_rollouts(args.source, args.cases, args.switch_at, args.chunks)
    check_out(args.source, args.out)
    _check_comparison(args, scorer, source.rollouts)
    store, systems = Store(args.out), source.by_system()
    if args.baseline not in (None, *systems, *store.systems()):
        raise InputError(f"no system {args.baseline!r}: choose from {', '.join(systems | store.systems())}")
    refuse_mixing(store, scorer, systems)
    follow_source(store, args.source, systems, scorer._tools.cache)
    warn(*source.warnings)
    inputs = {name: getattr(args, name) for name in ("source", "cases", "switch_at", "chunks")}
    runs = [Run(System(name=name, **inputs), own, scorer, args.out, store) for name, own in systems.items()]
    warn_of_late_switches(runs)
    announce_device(scorer)
    agree_on_cost(runs)
    incomplete, errors = (_score_in_rounds(runs, args), []) if args.until_settled else score_all(runs, args)
    if not args.no_report:
        errors += _run_notebooks(runs, args, simulate_raters)
    incomplete |= print_summary(runs)
    errors += _print_findings(args.out, args.baseline, scorer.metrics if args.metrics else None)
    return conclude(args, incomplete, errors)


def _check_comparison(args: argparse.Namespace, scorer: Scorer, rollouts: list[Rollout]) -> None:
    if args.until_settled:
        from streamav_utils._commands.rounds import plan_rounds

        if args.cluster:
            raise InputError("--until-settled judges in one process; leave out --cluster")
        plan_rounds(rollouts, scorer.metrics, scorer.table, case_order(rollouts), args.baseline, args.margin)
    elif args.margin is not None:
        raise InputError("--margin needs --until-settled")


def _score_in_rounds(runs: Sequence[Run], args: argparse.Namespace) -> bool:
    """The unjudged metrics in full, and the judged ones on a sample. True if that is left incomplete."""
    from streamav_utils._commands.rounds import judge_until_settled

    scorer, rollouts = runs[0].scorer, [rollout for run in runs for rollout in run.rollouts]
    unjudged = [name for name in scorer.metrics if not scorer.table[name].judged]
    setbacks = score_runs(runs, [(rollout, unjudged) for rollout in rollouts])

    def score(work: Work) -> pd.DataFrame:
        setbacks.extend(score_runs(runs, work, sample=True, begin=False))
        return runs[0]._store.observations(rollout for rollout, _ in work)

    order = case_order(rollouts)
    finished = judge_until_settled(
        rollouts, scorer.metrics, scorer.table, order, args.baseline, args.margin, args.out, score
    )
    return publish(runs, setbacks) or not finished


def _run_notebooks(runs: Sequence[Run], args: argparse.Namespace, simulate_raters: bool) -> list[Exception]:
    from streamav_utils import batch
    from streamav_utils._notebooks import warm_kernels

    with warm_kernels():
        errors = batch.explain(runs, args.profile or "paper", args.cache)
        try:
            out = args.out
            return errors + batch.analyze(
                [out], out, args.baseline, simulate_raters=simulate_raters, cache=args.cache
            )
        except InputError as error:  # the scores are stored, and are still worth printing
            return [*errors, error]


def _print_findings(out: Path, baseline: str | None, metrics: list[str] | None) -> list[Exception]:
    from streamav_utils.analysis.findings import as_text
    from streamav_utils.analysis.study import load_study

    try:
        print(f"\n{as_text(load_study([out], metrics=metrics), baseline)}")
    except InputError as error:
        return [error]
    return []
