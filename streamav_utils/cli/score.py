"""Score videos, run the notebooks on them, and write the leaderboard and report."""

import argparse
from pathlib import Path

import pandas as pd

from streamav_utils.analysis.choices import remember, with_choices
from streamav_utils.analysis.rounds import judge_until_settled, plan_rounds
from streamav_utils.analysis.sequential import Plan
from streamav_utils.cli.options import (
    add_run_options,
    add_sampling_options,
    add_scoring_options,
    add_source,
    chosen_profile,
)
from streamav_utils.cli.scoring import (
    agree_on_cost,
    announce_device,
    conclude,
    score_all,
    warn_of_late_switches,
)
from streamav_utils.cli.summary import print_summary
from streamav_utils.errors import InputError
from streamav_utils.inputs import check_out, load_rollouts
from streamav_utils.messages import warn
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run, Work, case_order, open_store
from streamav_utils.scoring.scorer import Scorer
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
    plan = _rounds(args, scorer, source.rollouts)
    systems = source.by_system()
    store = open_store(scorer, args.out, args.source, systems)
    if args.baseline not in (None, *systems, *store.systems()):
        raise InputError(f"no system {args.baseline!r}: choose from {', '.join(systems | store.systems())}")
    warn(*source.warnings)
    inputs = {name: getattr(args, name) for name in ("source", "cases", "switch_at", "chunks")}
    scoring = Run(System(name="", **inputs), source.rollouts, scorer, args.out, store)
    warn_of_late_switches(scoring)
    announce_device(scorer)
    agree_on_cost(scoring)
    unjudged = [name for name in scorer.metrics if not scorer.table[name].judged]
    errors = score_all(scoring, args.cluster, unjudged if plan else scorer.metrics)
    unsettled = not _judge_in_rounds(scoring, plan) if plan else False
    incomplete = scoring.publish() or unsettled
    remember(args.out, baseline=args.baseline)
    if not args.no_report:
        errors += _run_notebooks(scoring, args, simulate_raters)
    incomplete |= print_summary(scoring)
    errors += _print_findings(args.out, args.baseline, scorer.metrics if args.metrics else None)
    return conclude(args, incomplete, errors)


def _rounds(args: argparse.Namespace, scorer: Scorer, rollouts: list[Rollout]) -> Plan | None:
    if not args.until_settled:
        if args.margin is not None:
            raise InputError("--margin needs --until-settled")
        return None
    if args.cluster:
        raise InputError("--until-settled judges in one process; leave out --cluster")
    return plan_rounds(
        rollouts, scorer.metrics, scorer.table, case_order(rollouts), args.baseline, args.margin
    )


def _judge_in_rounds(run: Run, plan: Plan) -> bool:
    """Score the judged metrics on a growing sample. Return whether the rounds came to their end."""

    def score(work: Work) -> pd.DataFrame:
        run.score_work(work, sample=True)
        return run.store.observations(rollout for rollout, _ in work)

    return judge_until_settled(plan, run.rollouts, run.scorer.metrics, run.scorer.table, run.out, score)


def _run_notebooks(run: Run, args: argparse.Namespace, simulate_raters: bool) -> list[Exception]:
    from streamav_utils.analysis.study import load_study
    from streamav_utils.notebook import batch
    from streamav_utils.notebook.running import warm_kernels

    choices = {
        "out": args.out,
        "baseline": args.baseline,
        "cache": args.cache,
        "simulate_raters": simulate_raters,
    }
    with warm_kernels():
        errors = batch.explain(run, args.profile or "paper", args.cache)
        try:
            return errors + batch.analyze(load_study([args.out]), args.out, **choices)
        except InputError as error:  # the scores are stored, and are still worth printing
            return [*errors, error]


def _print_findings(out: Path, baseline: str | None, metrics: list[str] | None) -> list[Exception]:
    from streamav_utils.analysis.findings import as_text
    from streamav_utils.analysis.study import load_study

    try:
        study = with_choices(load_study([out], metrics=metrics), out, baseline)
        print(f"\n{as_text(study, study.baseline)}")
    except InputError as error:
        return [error]
    return []
