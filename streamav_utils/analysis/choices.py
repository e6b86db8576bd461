"""The baseline, columns and correction of an analysis, which its folder remembers from the command."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError
from streamav_utils.files import read_json, write_json
from streamav_utils.messages import some
from streamav_utils.metrics.table import select_metrics

FILE = "analysis/choices.json"


def with_choices(
    study: Study,
    out: str | Path | None,
    baseline: str | None = None,
    columns: Sequence[str] | str | None = None,
    correction: str | None = None,
) -> Study:
    """Return the study with these choices, checked. One that is None is the folder's."""
    earlier = stored(study, out)
    return study.choosing(
        baseline=earlier.get("baseline") if baseline is None else study.system(baseline),
        columns=earlier.get("columns") if columns is None else _checked_columns(study, columns) or None,
        correction=correction or earlier.get("correction", study.correction),
    )


def stored(study: Study, out: str | Path | None) -> dict[str, Any]:
    """Return the choices that the folder remembers, without a system or metrics that this study lacks."""
    choices = read_json((Path(out).expanduser() if out else study.home) / FILE)
    choices["baseline"] = choices.get("baseline") in study.systems and choices["baseline"]
    choices["columns"] = tuple(name for name in choices.get("columns") or () if name in study.metrics)
    return {name: value for name, value in choices.items() if value}


def remember(out: Path, **choices: object) -> None:
    """Store the choices that are not None, for later analyses in this folder."""
    if given := {name: value for name, value in choices.items() if value is not None}:
        write_json(out / FILE, read_json(out / FILE) | given)


def _checked_columns(study: Study, columns: Sequence[str] | str) -> tuple[str, ...]:
    """Return the metrics that a user typed, in their order and properly spelt."""
    proper = {name.lower(): name for name in select_metrics(columns, study.table)}
    typed = columns.split(",") if isinstance(columns, str) else columns
    names = tuple(dict.fromkeys(proper[name.strip().lower()] for name in typed if name.strip()))
    if absent := [name for name in names if name not in study.metrics]:
        raise InputError(
            f"no score of {some(absent)} for a column; the results hold {some(study.metrics, 60)}"
        )
    return names
