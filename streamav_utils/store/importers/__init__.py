"""Importing other evaluators' per-case results. Each file's content tells which reader it needs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.errors import InputError
from streamav_utils.inputs import has_columns, is_results_folder, name_list, read_text
from streamav_utils.observations import OBSERVATION_TYPES, UNMARKED, typed_table
from streamav_utils.store.folder import Store
from streamav_utils.store.importers import official, table, vbench
from streamav_utils.store.importers.values import Gathered, ImportedValue, ImportOptions
from streamav_utils.store.records import Row
from streamav_utils.store.results import load_results

_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv")
_WANTED = (
    "per-case results: the official evaluator's raw.jsonl, cases.jsonl, report.json or NBC records.jsonl; "
    f"VBench's *_eval_results.json; or a table with the columns {', '.join(table.COLUMNS)}"
)


def import_results(
    paths: Sequence[Path], out: Path, options: ImportOptions
) -> tuple[pd.DataFrame, list[str]]:
    """Add the results in these files and folders to the folder `out`. Return their observations, and warnings."""
    stored = load_results(out) if (out / "observations.parquet").exists() else None
    if stored:
        options = replace(options, table=stored.table, stored=stored.cases.to_dict("records"))
    observations, found = read_results(paths, options)
    _require_one_tool_each(pd.concat([observations, stored.imported]) if stored else observations)
    Store(out).add_imported(
        observations, found.definitions, options.cases.cases.values() if options.cases else ()
    )
    return observations, found.warnings


def _require_one_tool_each(imported: pd.DataFrame) -> None:
    tools = imported.groupby("metric")["imported_from"].unique()
    if mixed := {metric: own for metric, own in tools.items() if len(own) > 1}:
        raise InputError(
            *(
                f"{metric} would come from both {' and '.join(own)}; rename it, or choose another --out"
                for metric, own in mixed.items()
            )
        )


def read_results(paths: Sequence[Path], options: ImportOptions) -> tuple[pd.DataFrame, Gathered]:
    """Return the observations in these files and folders, and what else their readers gathered.

    Raises one `InputError` with every problem in them.
    """
    found, tables, passed_over = Gathered(), [], []
    records: list[Iterable[tuple[str, Row]]] = []
    for path, named in _files(paths):
        document: Any = _document(path, found.problems) if path.suffix.lower() == ".json" else None
        if path.suffix.lower() == ".jsonl" and _opens_with_a_record(path):
            records.append(_lines(path, found.problems))
        elif vbench.is_eval_results(document):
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
        found.problems.append(
            f"--system names one system, and these results hold {name_list(sorted(systems))}"
        )
    found.values += [replace(value, model_id=options.system or value.model_id) for value in theirs]
    table.read_tables(tables, options, found)
    if passed_over:
        found.warnings.append(f"passed over, as holding no per-case results: {name_list(passed_over)}")
    values = _distinct(found)
    if found.problems or not values:
        raise InputError(*dict.fromkeys(found.problems or [f"{name_list(paths)} holds no {_WANTED}"]))
    return _observations(values, options), found


def _files(paths: Sequence[Path]) -> Iterator[tuple[Path, bool]]:
    """Yield each file, and whether the user named it."""
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        if path.is_dir():
            yield from ((file, False) for file in _search(path))
        else:
            yield path, True


def _search(folder: Path) -> Iterator[Path]:
    """Yield the files that may hold results, passing over hidden folders and our own results folders."""
    if is_results_folder(folder):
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
    """Yield each line's place and JSON value, one at a time, since `raw.jsonl` holds every reply of the judge."""
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            where = f"{path} line {number}"
            try:
                if line.strip():
                    yield where, json.loads(line)
            except ValueError:
                problems.append(f"{where}: not valid JSON; if a run was cut off there, delete the line")


def _distinct(found: Gathered) -> list[ImportedValue]:
    """Return the values without repeats. Two different values for one score are added to the problems."""
    first: dict[tuple[str, ...], ImportedValue] = {}
    for value in found.values:
        kept = first.setdefault((value.model_id, value.case_id, value.seed, value.metric, value.part), value)
        if kept.value != value.value:
            found.problems.append(
                f"{value.where}: {value.metric} of {value.model_id} on {value.case_id} is {value.value}, but "
                f"{kept.value} in {kept.where}; keep one, or import them apart, each with its own --system"
            )
    return list(first.values())


def _observations(values: list[ImportedValue], options: ImportOptions) -> pd.DataFrame:
    """Return the values as an observations table. A case whose track nothing gives is progressive."""
    cases = options.cases.cases.values() if options.cases else ()
    tracks = {case.case_id: str(case.track) for case in cases}
    tracks |= {row["case_id"]: row["track"] for row in options.stored}
    tracks |= {value.case_id: value.track for value in values if value.track}
    rows = [
        UNMARKED
        | vars(value)
        | {
            "track": tracks.get(value.case_id, "progressive"),
            "status": value.status.value,
            "detail": json.dumps(value.detail),
        }
        for value in values
    ]
    return typed_table(rows, OBSERVATION_TYPES)
