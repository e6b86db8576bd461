"""Every name, argument, flag and notebook parameter of the first release is still there."""

import importlib
import json
import pkgutil
from pathlib import Path

from support import interface

ROWS = [json.loads(line) for line in (Path(__file__).parents[1] / "formats/v1-interface.jsonl").open()]


def released(kind):
    return {name: items for row_kind, name, items in ROWS if row_kind == kind}


def breaks(before, now):
    """Why a call that suited `before` might not suit `now`."""
    by_position = [name.rstrip("=") for name in before if not name.startswith("*")]
    if [name.rstrip("=") for name in now[: len(by_position)]] != by_position:
        return "positional arguments moved"
    optional = [{name.strip("*="): name.endswith("=") for name in names} for names in (before, now)]
    if optional[0].keys() - optional[1].keys():
        return "an argument is gone"
    if any(not has_default and optional[0].get(name, True) for name, has_default in optional[1].items()):
        return "an argument became required"
    return None


def test_a_break_is_noticed():
    assert breaks(["a", "b="], ["a", "b=", "*c="]) is None
    assert all(breaks(["a", "b=", "*k="], now) for now in (["b=", "a"], ["a", "b="], ["a", "b", "*k="]))


def test_names_and_arguments():
    problems = {}
    for where, before in released("name").items():
        module, _, path = where.partition(":")
        name, _, member = path.partition(".")
        thing = getattr(importlib.import_module(module), name, ROWS)
        if thing is ROWS or (
            member and member not in interface.members(thing) and not hasattr(thing, member)
        ):
            problems[where] = "gone"
        elif before is not None and (why := breaks(before, interface.arguments(pkgutil.resolve_name(where)))):
            problems[where] = why
    assert not problems


def test_flags():
    gone = {name: set(flags) - set(interface.flags(name)) for name, flags in released("command").items()}
    assert gone == dict.fromkeys(interface.COMMANDS, set())


def test_notebook_parameters():
    gone = {
        name: set(known) - set(interface.parameters(name)) for name, known in released("notebook").items()
    }
    assert len(gone) == 15
    assert not any(gone.values()), gone
