"""What happens when a notebook's cell fails: outdated variables go, and a name that we lack is explained."""

import ast
import sys
from typing import Any

from streamav_utils.notebook.copies import IF_FROM_EARLIER_RELEASE

_SET_UP_FUNCTIONS = {"start", "results_folders", "toy_results", "load_study", "open_study"}


def watch_cells() -> None:
    """Have IPython, if this runs in it, call this module's two callbacks after each cell."""
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        shell.events.register("post_run_cell", forget_after_error)
        shell.events.register("post_run_cell", explain_missing_name)


def explain_missing_name(result: Any) -> None:
    """Say what to do, if the cell that just ran asked this package for a module or a name that it lacks."""
    error = result and result.error_in_exec
    owner = getattr(error, "obj", None)
    module = (
        error.name if isinstance(error, ImportError) else getattr(owner, "__name__", type(owner).__module__)
    )
    if str(module).startswith("streamav_utils"):
        print(IF_FROM_EARLIER_RELEASE, file=sys.stderr)


def assigned(cell: ast.AST) -> list[str]:
    """Return the names of the variables that a cell assigns."""
    return [
        node.id for node in ast.walk(cell) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def _is_set_up_cell(cell: ast.AST) -> bool:
    called = (ast.unparse(node.func) for node in ast.walk(cell) if isinstance(node, ast.Call))
    return any(name.removeprefix("notebook.") in _SET_UP_FUNCTIONS for name in called)


def _parsed(source: str) -> ast.AST:
    """Return a cell's syntax tree, or an empty one if the cell is not valid Python."""
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.parse("")


def forget_after_error(result: Any) -> None:
    """Delete the variables that depend on a set-up cell, if the cell that just ran is one and failed.

    No later cell can then show old results. Parameters, and other variables that do not depend on it, are kept.
    """
    from IPython import get_ipython

    if result is None or result.error_in_exec is None:
        return
    names = get_ipython().user_ns
    cells = [_parsed(source) for source in names["In"]]
    if not _is_set_up_cell(cells[-1]):
        return
    derived: set[str] = set()
    independent: set[str] = set()
    for cell in cells:
        used = {node.id for node in ast.walk(cell) if isinstance(node, ast.Name)}
        (derived if _is_set_up_cell(cell) or used & (derived - independent) else independent).update(
            assigned(cell)
        )
    for name in derived - independent:
        names.pop(name, None)
