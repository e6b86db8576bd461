"""Read another evaluator's per-case scores into a results folder, so that you can analyze them."""

import argparse
from pathlib import Path

from streamav_utils.analysis.study import load_study
from streamav_utils.cli.options import add_switch_at, names
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases
from streamav_utils.messages import warn
from streamav_utils.store import load_results
from streamav_utils.store.importers import import_results
from streamav_utils.store.importers.values import ImportOptions
from streamav_utils.store.pooling import comparable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        type=Path,
        nargs="+",
        metavar="PATH",
        help="the official StreamAV-Bench evaluator's files, VBench's *_eval_results.json, a table of "
        "model_id, case_id, metric, value, or folders of them",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="a new results folder, or one to add to")
    add("--system", metavar="NAME", help="the system's name; for VBench, the default is its videos' folder")
    add(
        "--cases",
        metavar="PATH",
        help="the prompts and labels to match the videos with, in any form that `score` takes",
    )
    add_switch_at(parser)
    add(
        "--higher",
        type=names,
        default=[],
        metavar="A,B",
        help="the table's metrics for which higher is better",
    )
    add(
        "--lower", type=names, default=[], metavar="A,B", help="the table's metrics for which lower is better"
    )
    add("--evaluator", metavar="NAME", help="the name of the tool that made the table's values")


def run(args: argparse.Namespace) -> int:
    out = args.out.expanduser()
    if both := set(args.higher) & set(args.lower):
        raise InputError(f"{', '.join(sorted(both))} is in both --higher and --lower")
    cases = load_cases(args.cases, args.switch_at) if args.cases else None
    directions = dict.fromkeys(args.higher, "higher") | dict.fromkeys(args.lower, "lower")
    options = ImportOptions(system=args.system, cases=cases, directions=directions, evaluator=args.evaluator)
    observations, warnings = import_results(args.paths, out, options)
    try:
        load_study([out])
    except InputError as error:
        warnings += [f"`analyze` {problem}" for problem in error.problems]
    warn(*dict.fromkeys(warnings))
    means = (
        comparable(load_results(out).cases, observations).means().drop(columns=["flagged", "sample", "note"])
    )
    means["from"] = means["metric"].map(observations.groupby("metric")["imported_from"].first())
    print(means.to_string(index=False, float_format="{:.4f}".format, na_rep="–"))
    print(f"\nImported into {out}. `streamav analyze {out}` writes the report.")
    return 0
