"""Compare stored results: print the findings, and make the report with its tables and figures."""

import argparse
import sys
from pathlib import Path

from streamav_utils.analysis.choices import with_choices
from streamav_utils.analysis.findings import as_text
from streamav_utils.analysis.study import load_study
from streamav_utils.cli.options import names
from streamav_utils.errors import InputError
from streamav_utils.notebook import batch
from streamav_utils.own_files import OwnFiles


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, nargs="+", metavar="DIR", help="results folders, merged if several")
    add(
        "--out", type=Path, metavar="DIR", help="default: the results folder, or outputs/analysis for several"
    )
    add("--baseline", metavar="SYSTEM", help="the system that the others are compared with")
    add("--systems", type=names, metavar="A,B", help="only these systems")
    add("--metrics", type=names, metavar="A,B", help="only these metrics")
    add("--columns", type=names, metavar="A,B", help="the columns of tables/compact.tex, in this order")
    add("--plain-figures", action="store_true", help="leave the caveat line off the saved figures")
    add(
        "--correction",
        choices=["metric", "table"],
        default="metric",
        help="correct the tests within each metric (the default), or over all metrics at once",
    )


def run(args: argparse.Namespace) -> int:
    """Print the findings, and run the analysis notebooks. Return 1 if one of them failed."""
    # Unusable input is refused here, before any notebook replaces part of an earlier report.
    study = load_study(args.results, args.systems, args.metrics, args.correction)
    baseline = None if args.baseline is None else study.system(args.baseline)
    with_choices(study, args.out, columns=args.columns)
    out = args.out or (args.results[0] if len(args.results) == 1 else Path("outputs/analysis"))
    if out.is_file():
        raise InputError(f"--out is a folder, and {out} is a file")
    print(as_text(study, baseline), flush=True)
    common = {"baseline": baseline, "systems": args.systems, "metrics": args.metrics}
    own: dict[str, dict] = {
        "09_leaderboard": {"columns": args.columns, "correction": args.correction},
        "12_human_alignment": {"simulate_raters": False},
    }
    errors = batch.analyze(args.results, out, common | {"plain_figures": args.plain_figures or None}, own)
    for error in errors:
        print(f"error: {error}", file=sys.stderr)
    print(f"\nReport: {OwnFiles(out).place(out / 'report.html')}")
    return 1 if errors else 0
