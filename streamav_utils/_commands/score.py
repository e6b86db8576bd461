"""Score videos, run the notebooks on them, and write the leaderboard and report."""

import argparse
import sys
from pathlib import Path

from streamav_utils import batch
from streamav_utils._commands._options import add_scoring_options, add_source
from streamav_utils._commands._summary import announce_cost, print_summary
from streamav_utils._inputs.sources import load_rollouts
from streamav_utils._run import Run, refuse_mixing
from streamav_utils._shards import load_cluster, score_in_shards
from streamav_utils.errors import InputError
from streamav_utils.scorer import Scorer
from streamav_utils.store import Store
from streamav_utils.systems import System


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results folder")
    add_scoring_options(parser)
    parser.add_argument("--cluster", type=Path, metavar="FILE", help="score in shards: see params/clusters")


def run(args: argparse.Namespace, simulate_raters: bool = False) -> int:
    scorer = Scorer(args.profile, args.metrics, args.interval, args.cache)
    cluster = args.cluster and load_cluster(args.cluster)
    source = load_rollouts(args.source, args.cases, args.switch_at, args.chunks)
    if args.out.resolve() == args.source.resolve():
        raise InputError("--out must not be the source folder, which is never written to")
    store, systems = Store(args.out), source.by_system()
    refuse_mixing(store, scorer, systems)
    for warning in source.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    inputs = {name: getattr(args, name) for name in ("source", "cases", "switch_at", "chunks")}
    runs = [
        Run(System(name=name, **inputs), rollouts, scorer, args.out) for name, rollouts in systems.items()
    ]
    announce_cost(scorer, source.rollouts)
    errors = score_in_shards(runs, cluster) if cluster else batch._score(runs)
    store.publish()
    for scored in runs:
        scored._keep_written_cases()
    errors += batch._explain(runs, args.profile, args.cache)
    errors += batch.analyze([args.out], args.out, simulate_raters=simulate_raters, cache=args.cache)
    observations = store.observations(source.rollouts)
    incomplete = print_summary(observations[observations["metric"].isin(scorer.metrics)], args.metrics)
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    print(f"\nReport: {args.out / 'report.html'}")
    return 1 if incomplete or errors else 0
