"""List the scores that runs have replaced or removed in a results folder, or bring some back."""

import argparse
from pathlib import Path

from streamav_utils.errors import InputError
from streamav_utils.files import read_json
from streamav_utils.longav.export import LongAVStore
from streamav_utils.store import Store
from streamav_utils.store.history import History, describe_changes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a results folder")
    parser.add_argument(
        "entry", nargs="?", metavar="ENTRY", help="the run to bring back: a name from the list, or `last`"
    )


def store_kind(folder: Path) -> type[Store]:
    """Return the class that writes a results folder, by its benchmark. Any other folder raises `InputError`."""
    facts = read_json(folder / "run.json")
    if "format_version" not in facts:
        raise InputError(f"{folder} is not a results folder")
    return LongAVStore if facts.get("benchmark") == LongAVStore.benchmark else Store


def run(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser()
    kind, entries = store_kind(folder), History(folder).entries()
    if not entries:
        print("No score has been replaced or removed here.")
        return int(bool(args.entry))
    if args.entry is None:
        for path in entries:
            print(path.name, *(f"  {line}" for line in describe_changes(path)), sep="\n")
        return 0
    entry = entries[-1].name if args.entry == "last" else args.entry
    kind(folder).restore(entry)
    print(f"Restored {entry}. The report is as it was until you score or analyze again.")
    return 0
