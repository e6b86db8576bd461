"""`report.html`: the findings, then the saved notebooks without their code, through nbconvert."""

import re
from pathlib import Path

from streamav_utils.analysis.sections import Json, lock, outputs_of, stored_sections
from streamav_utils.own_files import OwnFiles

REPORT_LATER = "STREAMAV_REPORT_LATER"
"""Set in the environment of notebooks that a command runs, since it writes the page once, after them all."""

_FIRST_NOTEBOOK = "13_failure_explorer"
_MOST_BYTES_OF_OUTPUTS = 9_400_000


def write_report(out: str | Path, title: str = "Evaluation report") -> Path:
    """Make `report.html` of the notebooks that were saved under `out`, and return its path."""
    import nbformat
    from nbconvert import TemplateExporter

    out = Path(out)
    path, own_files = out / "report.html", OwnFiles(out)
    with lock(out):
        notebooks = sorted(stored_sections(out), key=lambda one: one["metadata"]["name"] != _FIRST_NOTEBOOK)
        dated = [one["metadata"] for one in notebooks if one["metadata"]["basis"]]
        newest = max(dated, key=lambda about: about["opened"])["basis"] if dated else None
        current = [one for one in notebooks if one["metadata"]["basis"] in (None, newest)]
        outputs = [output for notebook in current for output in outputs_of(notebook)]
        _fit(outputs)
        opening = [output for output in outputs if output["metadata"].get("opening")]
        said: set[str] = set()
        page = {
            "title": title,
            "opening": [output for output in opening if output["metadata"]["kind"] != "warning"],
            "caveats": _caveats(opening, said),
            "sections": [_section(notebook, said) for notebook in current],
            "outdated": [about["title"] for about in dated if about["basis"] != newest],
        }
        cells = [
            cell | {"metadata": {"section": notebook["metadata"]["name"]}}
            for notebook in current
            for cell in _cells_shown(notebook)
        ]
        exporter = TemplateExporter(template_file=str(Path(__file__).parent / "templates/report.html.j2"))
        merged = nbformat.from_dict({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})
        own_files.write(path, exporter.from_notebook_node(merged, {"page": page})[0])
    return own_files.place(path)


def _fit(outputs: list[Json]) -> None:
    """Empty the outputs that would take the page past its limit: folded tables first, then the last clips."""
    ranks = {"clip": 1, "figure": 2}

    def rank(output: Json) -> int:
        return 0 if output["metadata"].get("folded") else ranks.get(output["metadata"]["kind"], 3)

    def size(output: Json) -> int:
        return sum(len(text.encode()) for text in output["data"].values())

    excess = sum(map(size, outputs)) - _MOST_BYTES_OF_OUTPUTS
    last_first = outputs[::-1]
    for output in sorted(last_first, key=rank):
        if excess > 0 and output["metadata"].get("files"):
            excess -= size(output)
            output["data"] = {}


def _caveats(outputs: list[Json], said: set[str]) -> list[str]:
    """Return the outputs' warnings and caveats, without the sentences in `said`, to which they are added."""
    caveats = []
    for about in (output["metadata"] for output in outputs):
        for text in (about["caveat"], about["name"] * (about["kind"] == "warning")):
            sentences = filter(None, re.split(r"(?<=\.) (?=[A-Z])", text))
            if new := [sentence for sentence in sentences if sentence not in said]:
                said.update(new)
                caveats.append(" ".join(new))
    return caveats


def _in_place(output: Json) -> bool:
    """Return whether an output is shown under its own cell."""
    about = output["metadata"]
    return about["kind"] not in ("warning", "file") and not (about.get("folded") or about.get("opening"))


def _section(notebook: Json, said: set[str]) -> Json:
    """Return what the page shows of a notebook besides its cells. With nothing but notes, it is `empty`."""
    outputs = outputs_of(notebook)
    shown = list(filter(_in_place, outputs))
    return notebook["metadata"] | {
        "caveats": _caveats(outputs, said),
        "folded": [one for one in outputs if one["metadata"].get("folded")],
        "notes": [one["metadata"]["name"] for one in shown if one["metadata"]["kind"] == "note"],
        "empty": all(one["metadata"]["kind"] == "note" for one in shown),
    }


def _cells_shown(notebook: Json) -> list[Json]:
    """Return the cells that saved something, the text that leads to each, and the headings above them.

    Text that leads only to a worked example, or to a table that this study lacks, is left out.
    """
    cells: list[Json] = []
    explains_a_result = heads_something = after_code = False
    for cell in reversed(notebook["cells"]):
        if cell["cell_type"] == "code":
            outputs = list(filter(_in_place, cell["outputs"]))
            result = any(output["metadata"]["kind"] != "note" for output in outputs)
            explains_a_result, after_code = result or (explains_a_result and after_code), True
            heads_something |= bool(outputs)
            cells += [cell | {"outputs": outputs}] if outputs else []
        elif cell["cell_type"] == "markdown" and not cell["source"].startswith("# "):
            heading = cell["source"].partition("\n")[0] * cell["source"].startswith("## ")
            text = cell["source"] if explains_a_result else heading * heads_something
            # The page's own headings are of the second level.
            cells += [cell | {"source": re.sub(r"(?m)^(?=##+ )", "#", text)}] if text else []
            heads_something, after_code = heads_something and not heading, False
            explains_a_result = explains_a_result and not heading
    return cells[::-1]
