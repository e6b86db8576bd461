"""Reading users' JSON, YAML and tables with errors that say where, and writing CSV for spreadsheets."""

import csv
import difflib
import io
import json
import math
import re
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import yaml
from pydantic import BaseModel, ValidationError

from streamav_utils.errors import InputError
from streamav_utils.files import write_text

MAX_ROWS = 1_000_000
MAX_TEXT_BYTES = 256 * 2**20
MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 100_000

NO_VALUE = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
"""How spreadsheets, pandas, R and people leave a cell out, in lower case."""
TOTAL = re.compile(r"((grand |sub-? ?)?totals?|sum|mean|average|avg|overall):?", re.IGNORECASE)

_MARKDOWN = re.compile(r"(```|~~~)\w*|:?---+:?|")
_UNIT = re.compile(r"\(\D*\)|\[\D*\]|s|secs?|seconds|frames|fps|score|text|%|-|", re.IGNORECASE)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([.,'’])(?:\d{2,3}\2)*\d{3})((?!\2)[.,]\d+)?")
_SEPARATORS = ",;\t|"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


_Model = TypeVar("_Model", bound=BaseModel)


def read_text(path: Path) -> str:
    """Return a user's UTF-8 file as text, or raise `InputError` with the reason why it cannot be read."""
    try:
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TEXT_BYTES // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_json_rows(path: Path, problems: list[str], text_as: str = "") -> list[tuple[str, dict[str, Any]]]:
    """Return the objects of a JSON array or of JSON lines, each with its place (`FILE line 3`).

    Whatever is not an object is added to `problems`. With `text_as`, a bare string counts as an object
    with that one field.
    """
    text = read_text(path)
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path}: more than {MAX_ROWS:,} lines")
    rows: list[tuple[str, Any]] = []
    # One object over several lines has no later line that opens another at the margin.
    whole = text.lstrip().startswith(("[", "{\n")) or not re.search(r"\}\s*\n\s*\{|\n\{", text.strip())
    for number, piece in enumerate([text] if whole else text.split("\n"), start=1):
        try:
            value = json.loads(piece) if piece.strip() else []
        except json.JSONDecodeError as error:
            problems.append(f"{path} line {number + error.lineno - 1}: not valid JSON ({error.msg})")
        except RecursionError:
            problems.append(f"{path} line {number}: nested too deeply")
        else:
            if isinstance(value, list):
                rows += [(f"{path} record {place}", item) for place, item in enumerate(value, start=1)]
            else:
                rows.append((f"{path} line {number}", value))
    rows = [(where, {text_as: row} if text_as and isinstance(row, str) else row) for where, row in rows]
    problems += [f"{where}: expected a JSON object" for where, row in rows if not isinstance(row, dict)]
    return [(where, row) for where, row in rows if isinstance(row, dict)]


def read_yaml(path: Path) -> dict[str, Any]:
    """Return a YAML file's mapping, or raise `InputError` if it is invalid, too deep or too large."""
    text = read_text(path)
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested more than {MAX_YAML_DEPTH} levels deep")
        fields = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected `name: value` lines")
    # Aliases can make a small file expand without bound.
    values: list[Any] = [fields]
    for value in values:
        values.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
        if len(values) > MAX_YAML_VALUES:
            raise InputError(f"{path}: holds more than {MAX_YAML_VALUES:,} values")
    return fields


def validate(model: type[_Model], fields: Any, where: str) -> _Model:
    """Build a model, or raise `InputError` with a line for each field that is wrong."""
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                close = difflib.get_close_matches(name, model.model_fields, n=1)
                problems.append(
                    f"{where}: unknown field {name!r}" + (f"; did you mean {close[0]}?" if close else "")
                )
            else:
                message = problem["msg"].removeprefix("Value error, ")
                given = problem["input"]
                shown = f" (got {given!r})" if isinstance(given, str | int | float) else ""
                problems.append(f"{where}: {name + ': ' if name else ''}{message}{shown}")
        raise InputError(*problems) from None


def column_name(heading: str) -> str:
    """Return a column's name for its heading: `Case ID` and `case-id` both become `case_id`."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def read_table(path: Path, required: Collection[str]) -> list[tuple[int, dict[str, str]]]:
    """Return each row's line number and its non-empty cells by `column_name`.

    The header is the first row that holds the required columns under one of the usual separators,
    so titles above it are passed over. So are empty rows, repeats of the header, Markdown's fences and rules,
    a row of units under the header, and a row of totals that leaves a required column empty.
    """
    text = read_text(path)
    found = _find_header(text, required)
    if found is None:
        first = next((line for line in text.splitlines() if line.strip()), "")
        raise InputError(
            f"{path}: no header row with the columns {', '.join(required)} (it starts {first[:60]!r})"
        )
    skipped, separator, header = found
    if repeated := {name for name in header if name and header.count(name) > 1}:
        raise InputError(f"{path}: the column {', '.join(sorted(repeated))} appears twice")
    lines = text.split("\n")[skipped:]
    reader = csv.reader(
        io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows: list[tuple[int, dict[str, str]]] = []
    problems = []
    try:
        for cells in reader:
            line, cells = skipped + reader.line_num, [cell.strip() for cell in cells]
            row = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
            if all(map(_MARKDOWN.fullmatch, cells)) or list(map(column_name, cells)) == header:
                continue
            if set(required) - set(row) and (
                TOTAL.fullmatch(next(filter(None, cells))) or (not rows and all(map(_UNIT.fullmatch, cells)))
            ):
                continue
            # The first column may have no heading, as pandas' index has none.
            if any(cell and not name for cell, name in zip_longest(cells[1:], header[1:])):
                problems.append(
                    f"{path} line {line}: more cells than columns; quote text that holds {separator!r}"
                )
            rows.append((line, row))
            if len(rows) > MAX_ROWS:
                raise InputError(f"{path}: more than {MAX_ROWS:,} rows")
    except csv.Error as error:
        problems.append(f"{path} line {skipped + reader.line_num}: {error}; check its quotation marks")
    if problems:
        raise InputError(*problems)
    return rows


def has_columns(path: Path, required: Collection[str]) -> bool:
    """Return whether a file is a table with these columns."""
    return _find_header(read_text(path), required) is not None


def _find_header(text: str, required: Collection[str]) -> tuple[int, str, list[str]] | None:
    """Return the header's line number, separator and column names, or None if the first 50 lines have none."""
    for number, line in enumerate(text.split("\n", 50)[:50], start=1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            header = list(map(column_name, cells))
            if set(required) <= set(header):
                return number, separator, header
    return None


def parse_number(text: str) -> float:
    """Return the number in text like `1,340.25`, `1.340,25` or `1 340,25`. `1,340` is refused as ambiguous."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text.strip()):
        raise ValueError("a comma before three digits is ambiguous; write 1234 or 1.234")
    if (found := _GROUPED.fullmatch(text.strip())) and (found[3] or text.count(".") != 1):
        text = text.replace(found[2], "")
    try:
        number = float(re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text).replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError("not a number") from None
    if not math.isfinite(number):
        raise ValueError("not finite")
    return number


def parse_seconds(text: str) -> float:
    """Return the seconds in text like `90`, `90.5`, `90,5`, `90 s`, `1:30` or `0:01:30`."""
    fields = re.sub(r"\s*(s|secs?|seconds?)$", "", text.strip().lower()).split(":")
    return sum(parse_number(field) * 60**place for place, field in enumerate(reversed(fields)))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that a spreadsheet would run as a formula gains an apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    safe = table.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(as_text)
    write_text(path, safe.rename(columns=as_text).to_csv(index=False, lineterminator="\n"))
