"""Imports run one way, and a folder is used through its `__init__`."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "streamav_utils"

LAYERS = """
    _advice _progress errors _disk cases rollouts timeline observations _inputs systems metrics
    media _importing _store store
    _engine models judge profiles _evaluators scorer analysis explorer validity generation scenarios longav
    _notebooks batch notebook _commands cli __init__ __main__
""".split()  # noqa: SIM905
"""Each part may import only those before it."""


def statements(node):
    """Imports that run, at the top or in a function. Those for the type checker alone do not."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from statements(child)


def imports():
    """Each (file, its part, the dotted path within the package that it imports)."""
    for path in sorted(PACKAGE.rglob("*.py")):
        file = path.relative_to(PACKAGE)
        for node in statements(ast.parse(path.read_text())):
            for alias in node.names:
                package, *inside = ".".join(filter(None, [getattr(node, "module", None), alias.name])).split(
                    "."
                )
                if package == "streamav_utils" and inside:
                    yield file, file.parts[0].removesuffix(".py"), inside


def test_imports_run_one_way():
    def place(part):
        return LAYERS.index(part if part in LAYERS or list(PACKAGE.glob(f"{part}*")) else "__init__")

    upward = [f"{file} -> {inside[0]}" for file, part, inside in imports() if place(inside[0]) > place(part)]
    assert not upward


def test_no_folder_reaches_into_anothers_private_files():
    def is_private_file(folder, name):
        exists = (PACKAGE / folder / f"{name}.py").exists() or (PACKAGE / folder / name).is_dir()
        return exists and "_" in (folder[0], name[0])

    reaching = [
        f"{file} -> {'.'.join(inside)}"
        for file, part, inside in imports()
        if part != inside[0] and len(inside) > 1 and is_private_file(*inside[:2])
    ]
    assert not reaching
