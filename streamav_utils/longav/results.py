"""Reading and summarising LongAV-Compass results. In every table, `track` is the task."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from streamav_utils import store
from streamav_utils.analysis.bootstrap import mean_intervals, within_range
from streamav_utils.errors import InputError
from streamav_utils.longav.export import LongAVStore
from streamav_utils.longav.means import case_scores, in_order, rollout_scores, shared_scores, task_scores  # noqa: F401
from streamav_utils.longav.table import metric_table
from streamav_utils.messages import some
from streamav_utils.metrics.longav_parts import OURS
from streamav_utils.metrics.table import METRICS


def load_results(*folders: str | Path) -> store.Results:
    """Read and join results folders, all scored in one mode and by the same evaluators."""
    results = store.load_results(*folders, kind=LongAVStore)
    if results.cases["protocol"].nunique() > 1:
        raise InputError("these results were scored in different modes or under different profiles")
    own = {name: metric for name, metric in results.table.items() if name not in METRICS}
    return replace(results, table=metric_table(*results.cases["mode"][:1]) | own)


def title(metric: str) -> str:
    """Return a metric's name, marked if its formula is ours."""
    known = metric_table().get(metric)
    return f"{metric} (ours)" if known and known.family == OURS else metric


def leaderboard(scores: pd.DataFrame, decimals: int = 2) -> pd.DataFrame:
    """Return each system's `mean (scored/expected)` of `case_scores`, for each task and metric that has any."""
    means = task_scores(scores)
    means = in_order(means[means.groupby(["track", "metric"])["scored"].transform("sum") > 0], "track")
    cells = [
        f"{f'{row.value:.{decimals}f}' if row.scored else '-'} ({row.scored}/{row.expected})"
        + "‡" * (not getattr(row, "compared", True))
        for row in means.itertuples()
    ]
    table = means.assign(cell=cells).pivot(index=["track", "metric"], columns="model_id", values="cell")
    rows = means[["track", "metric"]].drop_duplicates()
    table = table.reindex(pd.MultiIndex.from_frame(rows)).fillna("").rename(index=title, level="metric")
    return table.rename_axis(index=["task", "metric"], columns=None).reset_index(allow_duplicates=True)


def breakdown(scores: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """Return each system's mean of `case_scores` with its 95% interval, for each task and, within it, each `group`.

    `factor` is `task`, `scenario` or `level`. Tasks are never pooled, since systems attempt different ones.
    """
    labels = dict(zip(cases["case_id"], map(json.loads, cases["taxonomy"]), strict=True))
    scored = scores.dropna(subset="value")
    tables = []
    for factor in ("task", "scenario", "level"):
        groups = [labels[case][factor] or "unstated" for case in scored["case_id"]]
        means = mean_intervals(
            scored.assign(factor=factor, group=groups), ["track", "factor", "group", "model_id", "metric"]
        )
        tables.append(in_order(means, "track", "group", "model_id"))
    return within_range(pd.concat(tables, ignore_index=True), metric_table(cases["mode"].iloc[0]))


def by_event(results: store.Results, metrics: Sequence[str]) -> pd.DataFrame:
    """Return each system's mean at the first, second, ... `event`, with its interval over the cases that have one."""
    numbers = {
        (case_id, event["prompt_id"]): number
        for case_id, events in zip(results.cases["case_id"], results.cases["updates"], strict=True)
        for number, event in enumerate(json.loads(events), start=1)
    }
    rows = results.observations.dropna(subset="value")
    rows = rows[rows["metric"].isin(metrics)]
    rows = rows.assign(event=[numbers.get(key) for key in zip(rows["case_id"], rows["part"], strict=True)])
    per_case = rows.groupby(["metric", "model_id", "event", "case_id"])["value"].mean().reset_index()
    means = mean_intervals(per_case.astype({"event": int}), ["metric", "model_id", "event"])
    return within_range(in_order(means, "model_id", "event"), metric_table(results.cases["mode"].iloc[0]))


def cautions(cases: pd.DataFrame) -> list[str]:
    """Return warnings where the official scaling of event times probably put events in the wrong places."""
    short, bare = [], []
    for case in cases.dropna(subset="duration_s").itertuples():
        start_s, end_s = (json.loads(case.taxonomy)[f"script_{edge}_s"] for edge in ("start", "end"))
        name = f"{case.model_id} {case.case_id}"
        if case.track == "V2AV" and start_s > 2 and abs(case.duration_s - (end_s - start_s)) < 1:
            bare.append(name)
        elif case.duration_s < end_s / 2:
            short.append(name)
    causes = {
        "The event times may be wrong in these videos, which seem to lack the reference video in front": bare,
        "These videos are under half as long as their scripts, so every event was squeezed to fit": short,
    }
    return [f"{cause}: {some(names)}." for cause, names in causes.items() if names]
