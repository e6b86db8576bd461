"""Copy the notebooks and params into a folder, to edit and run there."""

import argparse
from pathlib import Path

from streamav_utils.notebook.copies import copy_bundled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path(),
        metavar="DIR",
        help="where to put them (default: here)",
    )


def run(args: argparse.Namespace) -> int:
    """Copy the files, and say where they are."""
    kept = copy_bundled(args.folder)
    note = f" {kept} files were there already, and are unchanged." if kept else ""
    print(f"The notebooks and params are in {args.folder.absolute()}; run `jupyter lab` there.{note}")
    print("`streamav` commands that are run there use your edits.")
    return 0
