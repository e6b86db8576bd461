"""Running the notebooks' cells in this process, which saves a kernel's seconds of imports."""

import ast
import json
from functools import cache
from types import SimpleNamespace
from unittest import mock

from streamav_utils.analysis import sections
from streamav_utils.files import bundled


def code_cells(name):
    """Each code cell's source, and whether it holds the parameters."""
    cells = json.loads(bundled(f"notebooks/{name}.ipynb").read_bytes())["cells"]
    return [
        ("".join(cell["source"]), "parameters" in cell["metadata"].get("tags", ()))
        for cell in cells
        if cell["cell_type"] == "code"
    ]


def run_cells(name, edits=None, **parameters):
    """Run a notebook, and return its variables. `edits` maps text that it has once to its replacement."""
    variables, history, cells = {}, [], code_cells(name)
    for old, new in (edits or {}).items():
        assert sum(source.count(old) for source, _ in cells) == 1, old
        cells = [(source.replace(old, new), declares) for source, declares in cells]
    with mock.patch.object(sections, "cells_run", lambda: history):
        for source, declares in cells:
            history.append(source)
            exec(source, variables)
            if declares:
                assert parameters.keys() <= variables.keys()
                variables |= parameters
    return variables


@cache
def definitions(name):
    """A notebook's imports, functions and CONSTANTS, with nothing else run."""

    def defines(node):
        constant = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).isupper()
        return constant or isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)

    variables = {}
    for source, _ in code_cells(name):
        exec(compile(ast.Module(list(filter(defines, ast.parse(source).body)), []), name, "exec"), variables)
    return SimpleNamespace(**variables)


def saved_items(folder, notebook=""):
    """What the notebooks whose names start so saved for the report: `kind`, `name`, `caption`, `data` and more."""
    return [
        output["metadata"] | {"data": output["data"]}
        for section in sections.stored_sections(folder)
        if section["metadata"]["name"].startswith(notebook)
        for output in sections.outputs_of(section)
    ]


def saved_text(folder, notebook=""):
    """The notes, warnings and sentences that they saved."""
    items = (item for item in saved_items(folder, notebook) if not item.get("files"))
    return " ".join(item["data"].get("text/plain", item["name"]) for item in items)
