"""Score videos on LongAV-Compass."""

import argparse
from pathlib import Path

from streamav_utils import batch
from streamav_utils._commands._options import add_scoring_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the results folder")
    add_scoring_options(parser)


def run(args: argparse.Namespace) -> int:
    parameters = {name: getattr(args, name) for name in ("source", "out", "profile", "cases", "metrics")}
    batch.run_notebook("15_longav_compass", parameters, args.out / "notebooks/15_longav_compass.ipynb")
    return 0
