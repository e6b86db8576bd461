"""From observations to means: over a rollout's events, over a case's seeds, then over a task's cases."""

import math
from collections import defaultdict
from typing import Any

import pandas as pd

from streamav_utils import metrics
from streamav_utils.cases import TASKS
from streamav_utils.errors import UNSCORED, Status
from streamav_utils.longav.table import definitions, metric_table
from streamav_utils.metrics.definition import Definition
from streamav_utils.observations import UNMARKED
from streamav_utils.store.pooling import comparable

_ROLLOUT = ["model_id", "track", "case_id", "seed"]


def part_weights(observations: pd.DataFrame) -> pd.Series:
    """Return each scored part's weight in its video's mean: its length, or 1 if its metric is not `by_duration`."""
    length_s = observations["end_s"] - observations["start_s"]
    evenly = [name for name, definition in definitions().items() if not definition.options.by_duration]
    return length_s.mask(observations["metric"].isin(evenly), 1).where(observations["value"].notna())


def rollout_scores(observations: pd.DataFrame) -> pd.DataFrame:
    """Return each rollout's metrics to 4 places, with events weighted by their length, and then its two totals."""
    weight = part_weights(observations)
    usual = weight.groupby([observations[name] for name in [*_ROLLOUT, "metric"]]).transform("mean")
    scores = metrics.rollout_scores(observations.assign(value=observations["value"] * weight / usual))
    scores["value"] = rounded(scores["value"])
    rollouts: dict[tuple[str, ...], dict[str, dict[str, Any]]] = defaultdict(dict)
    for row in scores.to_dict("records"):
        rollouts[tuple(row[name] for name in _ROLLOUT)][row["metric"]] = row
    totals = [
        dict(zip(_ROLLOUT, whose, strict=True))
        | _total(total, [rows[part] for part in total.options.total_of])
        for whose, rows in rollouts.items()
        for total in definitions().values()
        if total.options.total_of and rows.keys() >= set(total.options.total_of)
    ]
    return pd.concat([scores, pd.DataFrame(totals)], ignore_index=True) if totals else scores


def rounded(values: pd.Series) -> pd.Series:
    """Return values rounded to 4 places by Python's rule, as officially; NumPy's can differ in the last."""
    return values.map(lambda value: round(float(value), 4)).astype(float)


def _total(total: Definition, parts: list[dict[str, Any]]) -> dict[str, Any]:
    """Return a total's row for one rollout, which has a value only if all its parts do."""
    name = total.name
    unscored = {part["metric"]: part["status"] for part in parts if part["status"] != Status.COMPUTED}
    if not unscored:
        value = total({part["metric"]: part["value"] for part in parts})
        return {"metric": name, "value": value, "status": Status.COMPUTED.value, "reason": ""}
    status = next(status for status in UNSCORED if status in unscored.values())
    return {
        "metric": name,
        "value": math.nan,
        "status": status.value,
        "reason": f"needs {', '.join(unscored)}",
    }


def case_scores(observations: pd.DataFrame) -> pd.DataFrame:
    """Return `rollout_scores`, averaged over each case's seeds. `track` is the task."""
    rows = rollout_scores(observations).assign(**UNMARKED)
    return in_order(metrics.case_scores(rows), "model_id", "track", "case_id")


def shared_scores(cases: pd.DataFrame, observations: pd.DataFrame) -> pd.DataFrame:
    """Return `case_scores` with a value only where a task's systems all have one, and `compared` and a `note`.

    Lengths do not matter, since the script's events are scaled to fit each video.
    """
    keys = [*_ROLLOUT, "metric"]
    evaluators = observations.dropna(subset="value").groupby(keys)["evaluator"].first()
    rows = (
        rollout_scores(observations)
        .join(evaluators, on=keys)
        .assign(part="whole", end_s=math.nan, **UNMARKED)
    )
    by_task = [own for _, own in rows.groupby("track")] or [rows]
    tasks = (comparable(cases, own, timed=False) for own in by_task)
    return in_order(pd.concat(task.noted(task.scores) for task in tasks), "model_id", "track", "case_id")


def task_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each system's mean of `case_scores` within a task, with the cases `scored` and `expected`."""
    grouped = scores.groupby(["track", "model_id", "metric"], sort=False)
    means = grouped["value"].agg(value="mean", scored="count", expected="size")
    notes = grouped[list(scores.columns.intersection(["compared", "note"]))].first()
    return in_order(means.join(notes).reset_index(), "track", "model_id")


def in_order(table: pd.DataFrame, *first: str) -> pd.DataFrame:
    """Return a table sorted by the columns `first`, and then by metric. Tasks and metrics keep the paper's order."""
    places = {name: place for place, name in enumerate([*TASKS, *metric_table()])}

    def key(column: pd.Series) -> pd.Series:
        return column.map(places) if column.name in ("track", "metric") else column

    return table.sort_values([*first, "metric"], key=key, kind="stable", ignore_index=True)
