"""A notebook's section of the report: a copy of the notebook whose outputs are what its cells saved.

A kernel cannot read its own outputs, and JupyterLab may not have saved them, so they are collected here.
That makes one section whether the notebook ran in JupyterLab, under papermill or through `streamav`.
"""

import difflib
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import FileLock

from streamav_utils.files import digest, file_digest, read_json, safe_name, write_json
from streamav_utils.own_files import OwnFiles

Json = dict[str, Any]


def cells_run() -> list[str]:
    """Return the code of every cell that this kernel has run, ending with the one that is running."""
    from IPython import get_ipython

    shell = get_ipython()
    return shell.user_ns["In"] if shell else [""]


def lock(out: Path) -> FileLock:
    """Return the lock on a folder's sections, which notebooks that run side by side all write."""
    folder = out / "analysis" / "sections"
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".lock")


def stored_sections(out: Path) -> list[Json]:
    """Return the notebooks that have been saved for a folder's report."""
    return list(filter(None, map(read_json, sorted(out.glob("analysis/sections/[!.]*.ipynb")))))


def outputs_of(notebook: Json) -> list[Json]:
    """Return what a section's cells saved, in order."""
    return [output for cell in notebook.get("cells", ()) for output in cell.get("outputs", ())]


def saved_files(out: Path) -> set[Path]:
    """Return the tables, figures and clips of all a folder's sections."""
    return {out / file for section in stored_sections(out) for file in _files(outputs_of(section))}


class Section:
    """Collects what a notebook saves, and writes it as `analysis/sections/<notebook's name>.ipynb`.

    `notebook` is the file that is being run, which gives the section its text and order; it need not exist.
    `results` are the folders analysed. Once a newer section rests on other results, the report leaves this one out.
    """

    def __init__(self, out: Path, notebook: Path, title: str, results: Iterable[Path] = ()) -> None:
        self.out, self._notebook = out, notebook
        self._path = out / "analysis" / "sections" / f"{safe_name(notebook.stem)}.ipynb"
        tables = [folder / "observations.parquet" for folder in results]
        contents = sorted(file_digest(table) for table in tables if table.is_file())
        basis = digest(contents) if contents else None
        self._about = {"name": notebook.stem, "title": title, "opened": time.time(), "basis": basis}
        self._first_cell = len(cells_run()) - 1
        self._outputs: list[Json] = []

    def add(self, kind: str, name: str, data: Json, **about: Any) -> None:
        """Keep an output of the running cell. It replaces one of the same name, and this cell's earlier run."""
        history = cells_run()
        cell, run = history[-1].strip(), len(history)
        about |= {"kind": kind, "name": name, "cell": cell, "run": run}
        new = {"output_type": "display_data", "data": data, "metadata": about}
        self._outputs = [
            old
            for old in self._outputs
            if _identity(old) != _identity(new)
            and (old["metadata"]["cell"] != cell or old["metadata"]["run"] == run)
        ] + [new]

    def write(self) -> None:
        """Store the section. Cells that have not been run again keep their outputs, as they do in Jupyter."""
        cells = read_json(self._notebook).get("cells", [])
        cells = [_bare(cell["cell_type"], "".join(cell["source"]).strip()) for cell in cells]
        ran = {source.strip() for source in cells_run()[self._first_cell :]}
        not_run = {cell["source"] for cell in cells} - ran
        saved = set(map(_identity, self._outputs))
        with lock(self.out):
            stored = read_json(self._path)
            earlier = [output for output in outputs_of(stored) if _identity(output) not in saved]
            same_results = stored and stored["metadata"]["basis"] == self._about["basis"]
            kept = [output for output in earlier if same_results and output["metadata"]["cell"] in not_run]
            _place([*kept, *self._outputs], cells)
            write_json(
                self._path, {"nbformat": 4, "nbformat_minor": 4, "metadata": self._about, "cells": cells}
            )
            # A file is out of date if the very code that made it no longer does. One from other code is the user's.
            outdated = _files(output for output in outputs_of(stored) if output["metadata"]["cell"] in ran)
            for path in {self.out / file for file in outdated} - saved_files(self.out):
                OwnFiles(self.out).remove(path)


def _bare(cell_type: str, source: str) -> Json:
    code: Json = {"outputs": [], "execution_count": None} if cell_type == "code" else {}
    return {"cell_type": cell_type, "source": source, "metadata": {}, **code}


def _place(outputs: list[Json], cells: list[Json]) -> None:
    """Put each output under the cell that is most like the code that made it, which may have unsaved edits.

    The output of a cell that is not in the file yet follows the output before it.
    """
    code = {cell["source"]: cell for cell in cells if cell["cell_type"] == "code"}
    cell = _bare("code", "")
    cells.insert(0, cell)
    for output in outputs:
        source = output["metadata"]["cell"]
        alike = [source] if source in code else difflib.get_close_matches(source, code, n=1)
        cell = code[alike[0]] if alike else cell
        cell["outputs"].append(output)


def _identity(output: Json) -> tuple[str, str]:
    about = output["metadata"]
    return "table" if about["kind"] == "file" else about["kind"], about["name"]


def _files(outputs: Iterable[Json]) -> set[str]:
    return {file for output in outputs for file in output["metadata"].get("files", ())}
