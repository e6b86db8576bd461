"""Reading a plain table of `model_id, case_id, metric, value` from any evaluator."""

import re
import unicodedata
from pathlib import Path
from typing import Any

from streamav_utils.errors import Status
from streamav_utils.inputs import (
    NO_VALUE,
    TOTAL,
    loose_id,
    name_list,
    parse_number,
    plain_name,
    plain_seed,
    read_table,
)
from streamav_utils.metrics.definition import Metric
from streamav_utils.store.importers.values import Gathered, ImportedValue, ImportOptions

COLUMNS = ("model_id", "case_id", "metric", "value")

_TRUTHS = {"true": 1.0, "false": 0.0}
_DIRECTIONS = {
    **dict.fromkeys(["higher", "high", "up", "max", "↑"], "higher"),
    **dict.fromkeys(["lower", "low", "down", "min", "↓"], "lower"),
    **dict.fromkeys(["none", "neither"], "none"),
}


def read_tables(paths: list[Path], options: ImportOptions, found: Gathered) -> None:
    """Add the tables' values to `found`. A direction may be given on any one row of a metric."""
    spellings = {("metric", _spelling_key(name)): name for name in options.table}
    spellings |= {("model_id", _spelling_key(row["model_id"])): row["model_id"] for row in options.stored}
    case_ids = [*(row["case_id"] for row in options.stored), *(options.cases.cases if options.cases else ())]
    exact, alike = set(case_ids), {loose_id(case_id): case_id for case_id in case_ids}

    def spelt(column: str, text: str) -> str:
        """Return the first spelling met of a name, ignoring letter case and forms of characters."""
        return spellings.setdefault((column, _spelling_key(text)), text)

    directions: dict[str, dict[str, str]] = {}
    renamed = set()
    for path in paths:
        for line, cells in read_table(path, COLUMNS):
            where, row = f"{path} line {line}", {k: unicodedata.normalize("NFC", v) for k, v in cells.items()}
            if options.system:
                renamed.add(_spelling_key(row.get("model_id", "")))
                row["model_id"] = options.system
            try:
                if empty := [column for column in COLUMNS[:3] if column not in row]:
                    raise ValueError(f"{empty[0]} is empty; fill it in, or delete the row")
                if TOTAL.fullmatch(row["case_id"]) and row["case_id"] not in exact:
                    raise ValueError(
                        f"{row['case_id']!r} looks like a total; delete the row, or give --cases"
                    )
                metric, direction = spelt("metric", row["metric"]), _direction(row.get("direction", ""))
                directions.setdefault(metric, {}).update({direction: where} if direction else {})
                number = _number(row.get("value", ""))
                if number is not None and metric in options.table:
                    _check_range(number, options.table[metric])
            except ValueError as error:
                found.problems.append(f"{where}: {error}")
                continue
            case_id, tool = row["case_id"], options.evaluator or row.get("evaluator", "table")
            found.values.append(
                ImportedValue(
                    spelt("model_id", row["model_id"]),
                    case_id if case_id in exact else alike.setdefault(loose_id(case_id), case_id),
                    metric,
                    number,
                    where,
                    tool,
                    f"{tool} (imported)",
                    seed=plain_seed(row.get("seed", "0")),
                    status=Status.NOT_APPLICABLE if number is None else Status.COMPUTED,
                    reason="the table has no value" if number is None else "",
                )
            )
    if len(systems := sorted(renamed - {""})) > 1:
        found.problems.append(f"--system names one system, and these tables hold {name_list(systems)}")
    for name, direction in options.directions.items():
        if (metric := spelt("metric", name)) not in directions:
            found.problems.append(f"--{direction} names {name}, which is in no table")
        directions.setdefault(metric, {})[direction] = f"--{direction}"
    for name, given in directions.items():
        _define(name, given, options.table.get(name), found)


def _spelling_key(name: str) -> str:
    return plain_name(name).rstrip(".")


def _number(text: str) -> float | None:
    if text.casefold() in NO_VALUE:
        return None
    try:
        return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else parse_number(text)
    except ValueError as error:
        raise ValueError(f"the value {text!r} cannot be read: {error}") from None


def _direction(text: str) -> str:
    word = re.sub(r"[\s_-]*(is[\s_-]*)?better$", "", text.casefold())
    if word and word not in _DIRECTIONS:
        raise ValueError(f"the direction {text!r} is not higher, lower or none")
    return _DIRECTIONS.get(word, "")


def _check_range(number: float, known: Metric) -> None:
    low, high = known.range
    if (low is not None and number < low) or (high is not None and number > high):
        raise ValueError(
            f"{number:g} is outside the range of {known.name}, {low} to {high}; rescale or rename it"
        )


def _define(name: str, given: dict[str, str], known: Metric | None, found: Gathered) -> None:
    """Add a new metric's definition, or a problem with its direction. `given` says where each was stated."""
    if known:
        given = {known.direction or "none": f"the {known.title} that these results know"} | given
    if len(given) > 1:
        claims = " but ".join(f"{direction} by {where}" for direction, where in given.items())
        found.problems.append(f"the direction of {name} is {claims}; correct one, or rename the metric")
    elif not given:
        found.problems.append(
            f"{name} has no direction; give higher, lower or none in a `direction` column, or use --higher or --lower"
        )
    elif not known:
        direction: Any = None if "none" in given else next(iter(given))
        found.definitions[name] = Metric(name, name, "Imported", "both", direction, (None, None))
