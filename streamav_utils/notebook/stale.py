"""When a notebook's set-up cell fails, forget what earlier parameters gave, so that no later cell shows it."""

import ast
from typing import Any

_SET_UP = {"start", "results_folders", "toy_results", "load_study"}


def assigned(cell: ast.AST) -> list[str]:
    return [
        node.id for node in ast.walk(cell) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]


def _sets_up(cell: ast.AST) -> bool:
    called = (ast.unparse(node.func) for node in ast.walk(cell) if isinstance(node, ast.Call))
    return any(name.removeprefix("notebook.") in _SET_UP for name in called)


def _parsed(source: str) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.parse("")


def forget_after_error(result: Any) -> None:
    """IPython's `post_run_cell` callback. Parameters, and all else that owes nothing to the set-up, are kept."""
    from IPython import get_ipython

    if result is None or result.error_in_exec is None:
        return
    names = get_ipython().user_ns
    cells = [_parsed(source) for source in names["In"]]
    if not _sets_up(cells[-1]):
        return
    derived: set[str] = set()
    independent: set[str] = set()
    for cell in cells:
        used = {node.id for node in ast.walk(cell) if isinstance(node, ast.Name)}
        (derived if _sets_up(cell) or used & (derived - independent) else independent).update(assigned(cell))
    for name in derived - independent:
        names.pop(name, None)
