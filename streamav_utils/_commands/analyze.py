"""Compare stored results: intervals, significance, evolution over time, and the report."""

import argparse
import sys
from pathlib import Path

from streamav_utils import batch
from streamav_utils._commands._options import names
from streamav_utils.analysis.study import load_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, nargs="+", metavar="DIR", help="results folders, merged if several")
    add(
        "--out", type=Path, metavar="DIR", help="default: the results folder, or outputs/analysis for several"
    )
    add("--baseline", metavar="SYSTEM", help="the system that the others are compared with")
    add("--systems", type=names, metavar="A,B", help="only these systems")
    add("--metrics", type=names, metavar="A,B", help="only these metrics")


def run(args: argparse.Namespace) -> int:
    # Unusable input is refused here, before any notebook replaces part of an earlier report.
    study = load_study(args.results, args.systems, args.metrics)
    baseline = None if args.baseline is None else study.system(args.baseline)
    out = args.out or (args.results[0] if len(args.results) == 1 else Path("outputs/analysis"))
    errors = batch.analyze(args.results, out, baseline, args.systems, args.metrics)
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    print(f"Report: {out / 'report.html'}")
    return 1 if errors else 0
