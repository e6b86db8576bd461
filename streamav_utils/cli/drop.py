"""Take metrics of your own out of a results folder, as after renaming one. `streamav restore` undoes it."""

import argparse
from pathlib import Path

from streamav_utils.cli.restore import store_kind


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a results folder")
    parser.add_argument(
        "metrics", nargs="+", metavar="METRIC", help="a metric's name; its drift goes with it"
    )


def run(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser()
    store_kind(folder)(folder).drop(args.metrics)
    print(f"Dropped {', '.join(args.metrics)}. The report is as it was until you score or analyze again.")
    return 0
