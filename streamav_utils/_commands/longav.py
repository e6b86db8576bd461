"""Score videos on LongAV-Compass; or export its prompts, or write a new case."""

import argparse
import sys
from pathlib import Path

import pandas as pd

from streamav_utils import batch
from streamav_utils._commands._options import add_scoring_options
from streamav_utils._commands._summary import _print_failures, announce_cost
from streamav_utils._run import STORED_ONLY
from streamav_utils.errors import InputError, MediaError, Status, Unscored
from streamav_utils.judge._estimate import estimate, readiness
from streamav_utils.longav import LongAVScorer, build_case, export_prompts, human, results, start
from streamav_utils.longav._models import needed_weights
from streamav_utils.longav._sources import load_source
from streamav_utils.longav._table import MODES, ONLY_FOR
from streamav_utils.models._status import status_lines
from streamav_utils.models._weights import Library
from streamav_utils.timeline import PAPER_INTERVAL_S

_NOTEBOOK = "15_longav_compass"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="SOURCE",
        help="prepared samples, the official video folders, or a manifest",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the results folder")
    add_scoring_options(parser)
    add("--mode", type=str.lower, choices=MODES, default=MODES[0], help="default: official, quirks included")
    add("--baseline", metavar="SYSTEM", help="the system that the others are compared with")
    add("--ratings", type=Path, metavar="CSV", help="people's ratings from 1 to 5, for human alignment")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--dry-run", action="store_true", help="check the input and price the judge's calls; score nothing")
    add(
        "--export-prompts",
        action="store_true",
        help="SOURCE is the cases: write each kind of system's prompts",
    )
    add("--build-case", action="store_true", help="SOURCE is a YAML template: have the judge write a case")


def run(args: argparse.Namespace) -> int:
    if args.interval != PAPER_INTERVAL_S or args.switch_at or args.chunks:
        _warn("--interval, --switch-at and --chunks have no effect here: a case's events set the times")
    if args.export_prompts:
        sheet = export_prompts(args.source, args.out)
        print(f"The prompts of {len(sheet)} cases are in {args.out}.")
        return 0
    if args.build_case:
        return _build_case(args)
    return _dry_run(args) if args.dry_run else _score(args)


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)


def _build_case(args: argparse.Namespace) -> int:
    try:
        print(f"A model-written case is in {build_case(args.source, args.out, args.profile, args.cache)}.")
    except Unscored as why:
        print(f"error: no case was written: {why}", file=sys.stderr)
        return 1
    return 0


def _dry_run(args: argparse.Namespace) -> int:
    scorer = LongAVScorer(args.profile, args.metrics, args.mode, args.cache)
    source, tools, plans = load_source(args.source, args.cases), scorer._tools, []
    for rollout in source.rollouts:
        try:
            plans.append(scorer._plan(rollout))
        except MediaError as failure:
            print(f"{rollout.model_id} {rollout.case.case_id}: {failure}")
    judged = any(scorer.table[name].judged for name in scorer.metrics)
    for warning in (*source.warnings, *(readiness(tools) if judged else ())):
        _warn(warning)
    library = Library(scorer.profile.weights, tools.cache)
    planned = list({item.metric for _, items in plans for item in items if item.features})
    for line in status_lines(needed_weights(scorer.profile, planned, scorer.mode), library):
        print(line)
    print(f"{len(plans)}/{len(source.rollouts)} usable videos of {', '.join(source.by_system())}.")
    print(f"In {scorer.mode} mode: {estimate(tools, plans)}.")
    return int(len(plans) < len(source.rollouts))


def _score(args: argparse.Namespace) -> int:
    inputs = {
        name: getattr(args, name)
        for name in ("source", "cases", "profile", "mode", "metrics", "out", "cache")
    }
    # Bad input is refused here, before a call is paid for.
    checked = start(**inputs)
    videos = checked._videos()
    if args.ratings:
        human.read_ratings(args.ratings, videos)
    if args.baseline not in (None, *videos["model_id"]):
        raise InputError(f"no system {args.baseline!r}: choose from {', '.join(videos['model_id'].unique())}")
    for warning in checked.warnings:
        _warn(warning)
    announce_cost(checked.scorer, checked.rollouts)
    for caution in results.cautions(checked.score().cases):
        _warn(caution)
    parameters = inputs | {"baseline": args.baseline, "ratings": args.ratings}
    call = (_NOTEBOOK, parameters, args.out / f"notebooks/{_NOTEBOOK}.ipynb")
    errors = batch._run_all("report", [call], {STORED_ONLY: "1"})
    observations = checked._store.observations(checked.rollouts)
    selected = observations["metric"].isin(checked.scorer.metrics)
    incomplete = _print_summary(observations[selected], args.metrics)
    print(f"\n{checked.label}")
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    if not errors:
        print(f"Report: {args.out / 'report.html'}")
    return 1 if incomplete or errors else 0


def _print_summary(observations: pd.DataFrame, named: list[str] | None) -> bool:
    """True if a case failed, the judge stopped, or a metric in `named` was unavailable."""
    scores = results.case_scores(observations)
    if len(board := results.leaderboard(scores, decimals=3)):
        print(f"\nMean (cases scored/expected)\n{board.to_string(index=False)}")
    unavailable = scores[scores["status"] == Status.UNAVAILABLE]
    if len(unavailable):
        print("\nUnavailable:")
    for reason, metrics in unavailable.groupby("reason", sort=False)["metric"]:
        print(f"  {', '.join(metrics.unique())}: {reason}")
    typed = {name.lower() for name in named or ()}
    for name, task in ONLY_FOR.items():
        if name.lower() in typed and name not in set(scores["metric"]):
            _warn(f"{name} is only for {task} cases, and there are none")
    stopped = observations["detail"].str.contains('"stopped": true', regex=False).any()
    return _print_failures(observations) or bool(
        stopped or unavailable["metric"].str.lower().isin(typed).any()
    )
