"""The baseline, columns and correction of an analysis, which its folder remembers from the command."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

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
    """Return the study with these choices, checked. One that is None is the folder's, if the study allows it."""
    stored = read_json((Path(out).expanduser() if out else study.home) / FILE)
    stored_baseline = stored["baseline"] if stored.get("baseline") in study.systems else None
    stored_columns = tuple(name for name in stored.get("columns", ()) if name in study.metrics)
    return replace(
        study,
        baseline=stored_baseline if baseline is None else study.system(baseline),
        columns=(stored_columns if columns is None else _checked_columns(study, columns)) or None,
        correction=correction or stored.get("correction", study.correction),
    )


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
