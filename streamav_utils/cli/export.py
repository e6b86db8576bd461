"""Write results in StreamAV-Bench's official public formats, with a list of our deviations from its evaluator."""

import argparse
from pathlib import Path

from streamav_utils.cli.options import names
from streamav_utils.messages import warn
from streamav_utils.store.export import export_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a results folder")
    add("--out", type=Path, metavar="DIR", help="where to write the files (default: DIR/export)")
    add("--systems", type=names, metavar="A,B", help="export only these systems")
    add(
        "--cases",
        metavar="PATH",
        help="the official dataset's folder (default: $STREAMAV_DATASET_ROOT, else it is downloaded)",
    )


def run(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser()
    out = (args.out or folder / "export").expanduser()
    systems, warnings = export_results(folder, out, args.systems, args.cases)
    warn(*warnings)
    print(f"Exported {', '.join(systems)} to {out}. Keep deviations.json with the results.")
    return 0
