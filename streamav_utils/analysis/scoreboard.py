"""The leaderboard's tables: means with their uncertainty, laid out as in the paper."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from streamav_utils.analysis.bootstrap import mean_intervals, within_range, within_span
from streamav_utils.analysis.comparison import compare, rank_intervals
from streamav_utils.analysis.published import leaders
from streamav_utils.analysis.study import Study
from streamav_utils.analysis.wording import FLAGGED, OFF_PROTOCOL, cell_text, titled
from streamav_utils.errors import Status
from streamav_utils.grouping import grouped
from streamav_utils.metrics import system_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS, OFFICIAL, SUPPLEMENTARY
from streamav_utils.store.pooling import UNSHARED

_KEY = ["model_id", "metric"]
_APPENDIX = {
    "Initial world (Table A3)": ["Initial-VIF", "Initial-AIF"],
    "Achievement and latency (Table A4)": ["PVUAR", "PVRL", "PAUAR", "PARL"],
    "Source establishment and conditional HDF (Table A5)": [
        "Established-A",
        "Established-L",
        "HDF-A",
        "HDF-L",
    ],
    "Success- and coverage-adjusted (Table A6)": ["SA-PVRL", "SA-PARL", "CA-HDF-A", "CA-HDF-L"],
    "Algorithmic part of PVC": ["PVC-Algorithm"],
}


def in_order(
    table: pd.DataFrame, systems: Sequence[str], by: Sequence[str] = ("metric", "model_id")
) -> pd.DataFrame:
    """Return the rows sorted by the order of the built-in metrics, with others last, and by that of `systems`."""
    places = {"metric": list(dict.fromkeys([*METRICS, *table["metric"]])), "model_id": list(systems)}
    return sorted_as(table, {column: places[column] for column in by})


def sorted_as(table: pd.DataFrame, orders: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Return the rows sorted by some columns in turn, with each column's values in the order given for it."""
    numbers = {column: {name: place for place, name in enumerate(names)} for column, names in orders.items()}
    return table.sort_values(
        list(orders), key=lambda column: column.map(numbers[column.name]), kind="stable", ignore_index=True
    )


def rows_of(table: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the rows of these metrics, in this order."""
    return sorted_as(table[table["metric"].isin(metrics)], {"metric": metrics})


def file_name(title: str) -> str:
    """Return a table's file name: `Initial world (Table A3)` becomes `initial_world`."""
    return re.sub(r"\W+", "_", title.partition(" (")[0].lower())


def summarise(study: Study) -> pd.DataFrame:
    """Return each system's mean of each metric, with its interval (within the metric's range), cases and rank.

    `flag` holds the flags of the values in the mean, and `ranked` is False where they rule out a rank.
    `answered` is the share of intervals with sound for which AVSync gave an offset. A mean of UpdateSeen or
    UpdateDelay rests on those of the `updates` that were `decided`.
    """
    intervals = mean_intervals(study.scores, _KEY)[[*_KEY, "low", "high"]]
    table = system_scores(study.scores)[[*_KEY, "value", "scored", "expected"]].merge(intervals)
    ranks = rank_intervals(study.ranked_scores, study.directions, study.pairs)
    ranks = ranks.astype(dict.fromkeys(["rank", "best_rank", "worst_rank"], "Int64"))
    table = table.merge(ranks, how="left", on=_KEY)
    metrics = [study.table[name] for name in table["metric"]]
    table["direction"] = [metric.direction for metric in metrics]
    table["unit"] = [metric.unit for metric in metrics]
    official = study.computed.groupby(_KEY)["paper_protocol"].all()
    table["paper_protocol"] = table.join(official, on=_KEY)["paper_protocol"].eq(True)
    table = study.marked(table)
    table["ranked"] = table.set_index(_KEY).index.isin(study.ranked_scores.set_index(_KEY).index)
    table = table.join(_answered(study), on=_KEY).join(study.shared.updates, on=_KEY)
    return in_order(within_range(table, study.table), study.systems)


def _answered(study: Study) -> pd.Series:
    audible = study.cases.loc[study.cases["has_audio"].eq(True), ["model_id", "case_id", "seed"]]
    rows = study.shared.observations.query("metric == 'AVSync'").merge(audible)
    rows = rows[~rows["reason"].eq(UNSHARED).groupby([rows["model_id"], rows["case_id"]]).transform("any")]
    rows = rows[rows["status"].isin([Status.COMPUTED, Status.NOT_APPLICABLE])]
    return rows.assign(answered=rows["status"] == Status.COMPUTED).groupby(_KEY)["answered"].mean()


def against(study: Study, baseline: str) -> pd.DataFrame:
    """Return `comparison.compare`'s table for a study, with the verdicts of `study.pairs`."""
    paired = compare(study.paired_scores, baseline, study.directions, study.pairs)
    if len(study.sampled):
        pairs = study.pairs[study.pairs["rival"] == baseline]
        sampled = pairs[pairs["metric"].isin(study.sampled["metric"])]
        paired = pd.concat([paired, sampled[paired.columns.intersection(sampled.columns)]], ignore_index=True)
        paired = paired.astype({"gain": float, "cases": int, "cases_needed": "Int64"})
    return in_order(within_span(paired, study.table), study.systems, by=["model_id", "metric"])


def all_zero_metrics(summary: pd.DataFrame) -> list[str]:
    """Return the metrics that are zero for every system with a score, such as faults that nobody has."""
    largest = summary["value"].abs().groupby(summary["metric"], sort=False).max()
    return list(largest.index[largest == 0])


def differing_first(table: pd.DataFrame, metrics: Sequence[str]) -> list[str]:
    """Return the metrics in their order, except that those which look the same for every system come last."""
    values = table["value"].round(3).groupby(table["metric"])
    same = (values.nunique() == 1) & (values.count() > 1)
    return sorted(metrics, key=lambda name: same.get(name, False))


def family_tables(metrics: Sequence[str], table: Mapping[str, Metric] = METRICS) -> dict[str, list[str]]:
    """Return the metrics of each family's table. Motion joins SC and BC, which a frozen video wins."""
    tables = grouped((name for name in metrics if name not in SUPPLEMENTARY), lambda name: table[name].family)
    for names in tables.values():
        consistency = [names.index(name) for name in ("SC", "BC") if name in names]
        if consistency and "Motion" in metrics:
            names.insert(max(consistency) + 1, "Motion")
    return tables


def appendix_tables(metrics: Sequence[str]) -> dict[str, list[str]]:
    """Return the metrics of each of the paper's Tables A3 to A6 that has any."""
    tables = {title: [name for name in names if name in metrics] for title, names in _APPENDIX.items()}
    return {title: names for title, names in tables.items() if names}


def headline_metrics(metrics: Sequence[str], everything: bool = False) -> list[str]:
    """Return those of the benchmark's 32 that are present, with Motion beside SC and BC.

    The others follow with `everything`, or where there is none of the 32.
    """
    tables = family_tables([name for name in metrics if name in OFFICIAL or name == "Motion"]).values()
    official = [name for names in tables if names[0] in OFFICIAL for name in names]
    return list(dict.fromkeys([*official, *metrics])) if everything or not official else official


def layout(
    summary: pd.DataFrame,
    metrics: Sequence[str],
    *,
    definitions: Mapping[str, Metric] = METRICS,
) -> dict[str, Any]:
    """Return these metrics' rows as `table`, and `shown` and `bold` for `save`: a row per system, a column per metric.

    `definitions` is the study's `table`.
    """
    table = rows_of(summary, metrics)
    values = table.groupby("metric")["value"]
    context = table.assign(rivals=values.transform("count") > 1)
    # Where no value is under the protocol, the table's caveat says so for all of them.
    if "paper_protocol" in summary and summary["paper_protocol"].any():
        context["marked"] = table["paper_protocol"].eq(False) & table["value"].notna()
    cells = table.assign(
        text=list(map(mean_cell, context.to_dict("records"))),
        best=table.index.isin(leaders(table, definitions).index) & _contested(table),
    )
    systems, names = summary["model_id"].unique(), table["metric"].unique()
    shown, bold = (
        cells.pivot(index="model_id", columns="metric", values=column).reindex(index=systems, columns=names)
        for column in ("text", "best")
    )
    shown.columns = [titled(definitions[name]) for name in names]
    shown = shown.rename_axis("System").reset_index()
    bold = bold.eq(True).reset_index().assign(model_id=False)
    return {"table": table, "shown": shown if len(table) else shown[:0], "bold": bold}


def _contested(rows: pd.DataFrame) -> pd.Series:
    """Return whether each row's metric has ranked values that differ, so that a best one means something."""
    ranked = rows["value"].where(rows["ranked"].ne(False)) if "ranked" in rows else rows["value"]
    return ranked.round(12).groupby(rows["metric"]).transform("nunique") > 1


def _value(row: dict) -> str:
    """Return the mean with its marks: off the protocol, flagged, and different from the baseline."""
    flagged = isinstance(row.get("flag"), str) and bool(row["flag"])
    differs = row.get("verdict") in ("better", "worse")
    return (
        cell_text(row["value"]) + OFF_PROTOCOL * bool(row.get("marked")) + FLAGGED * flagged + "*" * differs
    )


def mean_cell(row: dict) -> str:
    """Return a mean, over whichever of its signed change, interval, cases and rank the row has."""
    lines = [_value(row)]
    if "signed" in row:
        lines.append(f"signed {cell_text(row['signed'])}")
    if pd.notna(row.get("low")):
        lines.append(f"[{cell_text(row['low'])}, {cell_text(row['high'])}]")
    if pd.notna(row.get("expected")):
        lines.append(f"{row['scored']:.0f}/{row['expected']:.0f} cases")
    if row.get("rivals") and pd.notna(row.get("rank")):
        lines[-1] += f", rank {'–'.join(dict.fromkeys(str(row[end]) for end in ('best_rank', 'worst_rank')))}"
    if row.get("answered", 1) < 1:
        lines.append(f"answered {row['answered']:.0%} of intervals")
    if pd.notna(row.get("updates")):
        lines.append(f"{row['decided']:.0f}/{row['updates']:.0f} updates")
    return "\n".join(lines)
