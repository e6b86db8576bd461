"""The package's layout: imports run one way, names are plain, and private names stay in their file."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "streamav_utils"
LAYERS = """
    grouping messages errors files cache own_files cases rollouts timeline observations inputs systems
    media features judge profiles usercode models metrics store scoring
    analysis human explorer generation scenarios longav validity notebook cli __init__ __main__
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

    upward = [
        f"{file} -> {'.'.join(inside)}" for file, part, inside in imports() if place(inside[0]) > place(part)
    ]
    # A format 1 folder has no stamps, so the first file written into it must ask what that release wrote.
    assert upward == ["own_files.py -> store.migrate.format_1_outputs"]


def test_no_file_imports_a_private_name():
    assert not [f"{file}: {'.'.join(inside)}" for file, _, inside in imports() if inside[-1].startswith("_")]


def test_files_and_folders_have_plain_names():
    paths = (path for path in PACKAGE.rglob("*") if not any(part.startswith("__") for part in path.parts))
    assert not [path for path in paths if path.name.startswith("_") or path.suffix == ".pyi"]
