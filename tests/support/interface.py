"""The public interface, as plain data. Run at a release, this writes the file that test_released.py reads."""

import argparse
import ast
import dataclasses
import importlib
import inspect
import json
from pathlib import Path

import streamav_utils

PACKAGE = Path(streamav_utils.__file__).parent
COMMANDS = ("score", "check", "generate", "analyze", "export", "longav", "weights", "init", "demo")


def arguments(function):
    """Each argument as `name`, `name=` with a default, and with `*` in front if it is keyword-only."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [
        "*" * (one.kind is one.KEYWORD_ONLY) + one.name + "=" * (one.default is not one.empty)
        for one in found
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD) and not one.name.startswith("_")
    ]


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("streamav_utils")]
    names = {name for base in ours for name in [*vars(base), *vars(base).get("__annotations__", ())]}
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return sorted(name for name in {*names, *fields} if not name.startswith(("_", "model_")))


def defined(path):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            for target in getattr(node, "targets", None) or [node.target]:
                yield from (name.id for name in ast.walk(target) if isinstance(name, ast.Name))


def names():
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if any(part.startswith("_") for part in parts):
            continue
        module = importlib.import_module(".".join(["streamav_utils", *parts]))
        for name in sorted({*defined(path), *getattr(module, "__all__", ())}):
            if not name.startswith("_"):
                thing, where = getattr(module, name), f"{module.__name__}:{name}"
                found[where] = (
                    arguments(thing) if inspect.isclass(thing) or inspect.isfunction(thing) else None
                )
                for member in members(thing) if inspect.isclass(thing) else ():
                    value = getattr(thing, member, None)
                    found[f"{where}.{member}"] = arguments(value) if inspect.isroutine(value) else None
    return found


def flags(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"streamav_utils._commands.{command}").add_arguments(parser)
    return [flag for action in parser._actions for flag in action.option_strings or [action.dest]]


def parameters(notebook):
    cells = json.loads((PACKAGE.parent / "notebooks" / notebook).read_text())["cells"]
    (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", ()))
    assigned = ast.walk(ast.parse("".join(cell["source"])))
    return [node.id for node in assigned if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


if __name__ == "__main__":
    notebooks = sorted(path.name for path in PACKAGE.parent.glob("notebooks/*.ipynb"))
    rows = [
        *(["name", *item] for item in names().items()),
        *(["command", command, flags(command)] for command in COMMANDS),
        *(["notebook", name, parameters(name)] for name in notebooks),
    ]
    print(*map(json.dumps, rows), sep="\n")
