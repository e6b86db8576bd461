"""Which reader each file needs, told by its content, and what they all found as one table."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.errors import InputError
from streamav_utils.inputs import has_columns, is_results, listed, read_text
from streamav_utils.observations import OBSERVATION_TYPES, typed_table
from streamav_utils.store.importers import official, table, vbench
from streamav_utils.store.importers.values import Found, Options, Value

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_WANTED = (
    "per-case results: the official evaluator's raw.jsonl, cases.jsonl, report.json or NBC records.jsonl; "
    f"VBench's *_eval_results.json; or a table with the columns {', '.join(table.COLUMNS)}"
)


def read_results(paths: Sequence[Path], options: Options) -> tuple[pd.DataFrame, Found]:
    """The observations in these files and folders. Raises one `InputError` with every problem in them."""
    found, tables, passed_over = Found(), [], []
    records: list[Iterable[tuple[str, official.Record]]] = []
    for path, named in _files(paths):
        document: Any = _document(path, found.problems) if path.suffix.lower() == ".json" else None
        if path.suffix.lower() == ".jsonl" and _opens_with_a_record(path):
            records.append(_lines(path, found.problems))
        elif vbench.is_results(document):
            vbench.read_dimensions(path, document, options, found)
        elif official.is_report(document):
            records.append([(str(path), row) for row in official.report_records(document)])
        elif ".json" not in path.suffix.lower() and (named or has_columns(path, table.COLUMNS)):
            tables.append(path)
        elif named:
            found.problems.append(f"{path} does not hold {_WANTED}")
        else:
            passed_over.append(path.name)
    theirs = official.read_scores(chain(*records), found.problems)
    if options.system and len(systems := {value.model_id for value in theirs}) > 1:
        found.problems.append(f"--system names one system, and these results hold {listed(sorted(systems))}")
    found.values += [replace(value, model_id=options.system or value.model_id) for value in theirs]
    table.read_tables(tables, options, found)
    if passed_over:
        found.warnings.append(f"passed over, as holding no per-case results: {listed(passed_over)}")
    values = _distinct(found)
    if found.problems or not values:
        raise InputError(*dict.fromkeys(found.problems or [f"{listed(paths)} holds no {_WANTED}"]))
    return _observations(values, options), found


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file, and whether the user named it."""
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        if path.is_dir():
            yield from ((file, False) for file in _search(path))
        else:
            yield path, True


def _search(folder: Path) -> Iterator[Path]:
    """The files that may hold results. Hidden folders and our own results folders are not looked into."""
    if is_results(folder):
        return
    for path in sorted(folder.glob("[!.~]*")):
        if path.is_dir() and not path.is_symlink():
            yield from _search(path)
        elif path.is_file() and path.suffix.lower() in _SUFFIXES:
            yield path


def _document(path: Path, problems: list[str]) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        problems.append(f"{path} line {error.lineno}: not valid JSON ({error.msg})")
        return None


def _opens_with_a_record(path: Path) -> bool:
    _, first = next(_lines(path, []), ("", None))
    return official.is_record(first)


def _lines(path: Path, problems: list[str]) -> Iterator[tuple[str, Any]]:
    """A line at a time, since a full run's `raw.jsonl` holds every reply of the judge."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            where = f"{path} line {number}"
            try:
                if line.strip():
                    yield where, json.loads(line)
            except ValueError:
                problems.append(f"{where}: not valid JSON; if a run was cut off there, delete the line")


def _distinct(found: Found) -> list[Value]:
    """A value that is given twice counts once, and two different ones are a problem."""
    first: dict[tuple[str, ...], Value] = {}
    for value in found.values:
        kept = first.setdefault((value.model_id, value.case_id, value.seed, value.metric, value.part), value)
        if kept.value != value.value:
            found.problems.append(
                f"{value.where}: {value.metric} of {value.model_id} on {value.case_id} is {value.value}, but "
                f"{kept.value} in {kept.where}; keep one, or import them apart, each with its own --system"
            )
    return list(first.values())


def _observations(values: list[Value], options: Options) -> pd.DataFrame:
    """A case whose track no file and no result gives is progressive, as a video without a case is."""
    cases = options.cases.cases.values() if options.cases else ()
    tracks = {case.case_id: str(case.track) for case in cases}
    tracks |= {row["case_id"]: row["track"] for row in options.stored}
    tracks |= {value.case_id: value.track for value in values if value.track}
    rows = [
        vars(value)
        | {"stopped": False, "asked": False, "stand_in": False, "sample": False, "depends_on": ""}
        | {
            "track": tracks.get(value.case_id, "progressive"),
            "status": value.status.value,
            "detail": json.dumps(value.detail),
        }
        for value in values
    ]
    return typed_table(rows, OBSERVATION_TYPES)
