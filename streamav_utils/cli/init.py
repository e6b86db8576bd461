"""Copy the notebooks and params into a folder, to edit and run there."""

import argparse
import shutil
from pathlib import Path

from streamav_utils.files import bundled


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", default=Path(), metavar="DIR", help="default: here")


def run(args: argparse.Namespace) -> int:
    kept = []

    def copy_new(source: str, target: str) -> None:
        if Path(target).exists():
            kept.append(target)
        else:
            shutil.copyfile(source, target)

    for name in ("notebooks", "params"):
        hidden = shutil.ignore_patterns(".*", "__pycache__")
        shutil.copytree(
            bundled(name), args.folder / name, ignore=hidden, copy_function=copy_new, dirs_exist_ok=True
        )
    note = f" {len(kept)} files were there already, and are unchanged." if kept else ""
    print(f"The notebooks and params are in {args.folder.absolute()}; run `jupyter lab` there.{note}")
    print("`streamav` commands that are run there use your edits.")
    return 0
