"""The leaderboard's tables: means with their uncertainty, laid out as in the paper."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.analysis.bootstrap import mean_intervals, within_range, within_span
from streamav_utils.analysis.comparison import compare, rank_intervals
from streamav_utils.analysis.published import leaders
from streamav_utils.analysis.sequential import OPEN
from streamav_utils.analysis.study import Study
from streamav_utils.analysis.wording import FLAGGED, OFF_PROTOCOL, cell_text, spelt, titled
from streamav_utils.errors import Status
from streamav_utils.metrics import rollout_scores, system_scores
from streamav_utils.metrics.aggregate import on_track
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
    """Rows sorted by the order of the built-in metrics, with others last, and by that of `systems`."""
    places = {"metric": list(dict.fromkeys([*METRICS, *table["metric"]])), "model_id": list(systems)}
    numbers = {column: {name: place for place, name in enumerate(names)} for column, names in places.items()}
    ordered = table.sort_values(list(by), key=lambda column: column.map(numbers[column.name]), kind="stable")
    return ordered.reset_index(drop=True)


def rows_of(table: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """The rows of these metrics, in this order."""
    places = table["metric"].map({name: place for place, name in enumerate(metrics)}).to_numpy(dtype=float)
    return table.iloc[np.argsort(places, kind="stable")[: np.sum(~np.isnan(places))]].reset_index(drop=True)


def file_name(title: str) -> str:
    """`Initial world (Table A3)` becomes `initial_world`."""
    return re.sub(r"\W+", "_", title.partition(" (")[0].lower())


def summarise(study: Study) -> pd.DataFrame:
    """Per system and metric: the mean, its interval (kept within the metric's range), coverage and rank.

    `flag` holds the flags of the values in the mean, and `ranked` is False where they rule out a rank.
    `answered` is the share of intervals with sound for which AVSync gave an offset.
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
    table = table.join(_answered(study), on=_KEY)
    return in_order(within_range(table, study.table), study.systems)


def _answered(study: Study) -> pd.Series:
    audible = study.cases.loc[study.cases["has_audio"].eq(True), ["model_id", "case_id", "seed"]]
    rows = study.shared.observations.query("metric == 'AVSync'").merge(audible)
    rows = rows[~rows["reason"].eq(UNSHARED).groupby([rows["model_id"], rows["case_id"]]).transform("any")]
    rows = rows[rows["status"].isin([Status.COMPUTED, Status.NOT_APPLICABLE])]
    return rows.assign(answered=rows["status"] == Status.COMPUTED).groupby(_KEY)["answered"].mean()


def against(study: Study, baseline: str) -> pd.DataFrame:
    """`comparison.compare`'s table for a study, with the verdicts of `study.pairs`."""
    paired = compare(study.paired_scores, baseline, study.directions, study.correction)
    if len(study.sampled):
        pairs = study.pairs[study.pairs["rival"] == baseline]
        sampled = pairs[pairs["metric"].isin(study.sampled["metric"])]
        paired = pd.concat([paired, sampled[paired.columns.intersection(sampled.columns)]], ignore_index=True)
        paired = paired.astype({"gain": float, "cases": int, "cases_needed": "Int64"})
    return in_order(within_span(paired, study.table), study.systems, by=["model_id", "metric"])


def all_zero_metrics(summary: pd.DataFrame) -> list[str]:
    """The metrics that are zero for every system with a score: faults that nobody has."""
    largest = summary["value"].abs().groupby(summary["metric"], sort=False).max()
    return list(largest.index[largest == 0])


def family_tables(metrics: Sequence[str], table: Mapping[str, Metric] = METRICS) -> dict[str, list[str]]:
    """The metrics of each family's table. Motion joins SC and BC, which a frozen video wins."""
    tables: dict[str, list[str]] = {}
    for name in metrics:
        if name not in SUPPLEMENTARY:
            tables.setdefault(table[name].family, []).append(name)
    for names in tables.values():
        consistency = [names.index(name) for name in ("SC", "BC") if name in names]
        if consistency and "Motion" in metrics:
            names.insert(max(consistency) + 1, "Motion")
    return tables


def appendix_tables(metrics: Sequence[str]) -> dict[str, list[str]]:
    """The metrics of each of the paper's Tables A3 to A6 that has any."""
    tables = {title: [name for name in names if name in metrics] for title, names in _APPENDIX.items()}
    return {title: names for title, names in tables.items() if names}


def headline_metrics(metrics: Sequence[str], everything: bool = False) -> list[str]:
    """Those of the 32 that are present, with Motion beside SC and BC.

    The others follow with `everything`, or where there is none of the 32.
    """
    tables = family_tables([name for name in metrics if name in OFFICIAL or name == "Motion"]).values()
    official = [name for names in tables if names[0] in OFFICIAL for name in names]
    return list(dict.fromkeys([*official, *metrics])) if everything or not official else official


def layout(
    summary: pd.DataFrame,
    metrics: Sequence[str],
    *,
    derived: bool = False,
    definitions: Mapping[str, Metric] = METRICS,
) -> dict[str, Any]:
    """`table`, `shown` and `bold` for `Section.table`: a row per system, a column per metric.

    A cell holds the mean, then whichever of its interval, coverage and rank the summary has.
    `derived` values, such as slopes, do not share their metric's direction: no arrows, and no bold.
    `definitions` is the study's `table`.
    """
    table = rows_of(summary, metrics)
    values = table.groupby("metric")["value"]
    context = table.assign(rivals=values.transform("count") > 1)
    # Where no value is under the protocol, the table's caveat says so for all of them.
    if "paper_protocol" in summary and summary["paper_protocol"].any():
        context["marked"] = table["paper_protocol"].eq(False) & table["value"].notna()
    cells = table.assign(
        text=list(map(_cell, context.to_dict("records"))),
        best=table.index.isin(leaders(table, definitions).index) & _contested(table) & (not derived),
    )
    systems, names = summary["model_id"].unique(), table["metric"].unique()
    shown, bold = (
        cells.pivot(index="model_id", columns="metric", values=column).reindex(index=systems, columns=names)
        for column in ("text", "best")
    )
    shown.columns = [
        titled(replace(definitions[name], direction=None) if derived else definitions[name]) for name in names
    ]
    shown = shown.rename_axis("System").reset_index()
    bold = bold.eq(True).reset_index().assign(model_id=False)
    return {"table": table, "shown": shown if len(table) else shown[:0], "bold": bold}


def _contested(rows: pd.DataFrame) -> pd.Series:
    """Whether each row's metric has ranked values that differ, so that a best one means something."""
    ranked = rows["value"].where(rows["ranked"].ne(False)) if "ranked" in rows else rows["value"]
    return ranked.round(12).groupby(rows["metric"]).transform("nunique") > 1


def compact(study: Study, summary: pd.DataFrame, metrics: Sequence[str], baseline: str) -> dict[str, Any]:
    """`table`, `shown` and `bold` for a paper: one value a cell, starred where it differs from the baseline."""
    paired = study.pairs[study.pairs["rival"] == baseline]
    table = rows_of(summary, metrics).merge(paired[[*_KEY, "verdict"]], how="left")
    means = table.drop(columns=["low", "expected", "rank", "answered"])
    laid = layout(means, metrics, definitions=study.table)
    laid["shown"].columns = ["System", *(name + study.table[name].arrow for name in table["metric"].unique())]
    return laid | {"table": table[[*_KEY, "value", "verdict", "flag"]]}


def _value(row: dict) -> str:
    """The mean with its marks: off the protocol, flagged, and different from the baseline."""
    flagged = isinstance(row.get("flag"), str) and bool(row["flag"])
    differs = row.get("verdict") in ("better", "worse")
    return (
        cell_text(row["value"]) + OFF_PROTOCOL * bool(row.get("marked")) + FLAGGED * flagged + "*" * differs
    )


def _cell(row: dict) -> str:
    lines = [_value(row)]
    if pd.notna(row.get("low")):
        lines.append(f"[{cell_text(row['low'])}, {cell_text(row['high'])}]")
    if pd.notna(row.get("expected")):
        lines.append(f"{row['scored']:.0f}/{row['expected']:.0f} cases")
    if row.get("rivals") and pd.notna(row.get("rank")):
        lines[-1] += f", rank {'–'.join(dict.fromkeys(str(row[end]) for end in ('best_rank', 'worst_rank')))}"
    if row.get("answered", 1) < 1:
        lines.append(f"answered {row['answered']:.0%} of intervals")
    return "\n".join(lines)


def motion_ratios(scores: pd.DataFrame, baseline: str) -> pd.Series:
    """Each system's Motion over the baseline's, on the cases that they share."""
    motion = scores[scores["metric"] == "Motion"].dropna(subset="value")[["model_id", "case_id", "value"]]
    shared = motion.merge(motion[motion["model_id"] == baseline], on="case_id", suffixes=("", "_baseline"))
    totals = shared.groupby("model_id")[["value", "value_baseline"]].sum()
    return totals["value"] / totals["value_baseline"].where(totals["value_baseline"] > 0)


def verdicts(
    comparisons: pd.DataFrame, motion: pd.Series, definitions: Mapping[str, Metric] | None = None
) -> pd.DataFrame:
    """For each system in `comparison.compare`'s table, the metrics under each verdict.

    `motion` is from `motion_ratios`, and is shown when SC or BC was compared. With `definitions`, a study's
    `table`, the names are spelt out.
    """
    rows, consistency = [], comparisons["metric"].isin(["SC", "BC"]).any()
    if definitions:
        comparisons = comparisons.assign(metric=[spelt(definitions[name]) for name in comparisons["metric"]])
    for system, own in comparisons.groupby("model_id", sort=False):
        named = {verdict: ", ".join(rows["metric"]) for verdict, rows in own.groupby("verdict")}
        nearest = own.dropna(subset="cases_needed").nsmallest(3, "cases_needed")
        needs = ", ".join(f"{row.metric}: {row.cases_needed}" for row in nearest.itertuples()) or None
        undecided = own["verdict"].isin(["undecided", "too few shared cases", OPEN]).sum()
        rows.append((system, named.get("better"), named.get("worse"), f"{undecided} of {len(own)}", needs))
    table = pd.DataFrame(
        rows, columns=["System", "Better on", "Worse on", "Undecided", "Cases in all to settle the closest"]
    )
    if len(motion) and consistency:
        table["Motion\n× baseline"] = table["System"].map(motion)
    return table


def seed_spread(study: Study) -> pd.DataFrame:
    """The pooled standard deviation between a case's seeds, beside that between cases."""
    repeated = study.cases.loc[study.cases.duplicated(["model_id", "case_id"]), "model_id"]
    rows = study.shared.observations
    rollouts = rollout_scores(on_track(rows[rows["model_id"].isin(repeated)]))
    by_case = rollouts.groupby([*_KEY, "case_id"])["value"].agg(["mean", "var", "count"])
    by_case = by_case[by_case["count"] > 1]
    freedom = by_case["count"] - 1
    pooled = (by_case["var"] * freedom).groupby(_KEY).sum() / freedom.groupby(_KEY).sum()
    groups = by_case.groupby(_KEY)
    table = groups.agg(case_sd=("mean", "std"), seeds=("count", "mean"), cases=("count", "size"))
    table.insert(0, "seed_sd", pooled**0.5)
    return in_order(table.reset_index(), study.systems)


def by_step(study: Study, summary: pd.DataFrame) -> pd.DataFrame:
    """The summary's rows for checkpoints, with `step` and `run`. Empty below two different steps.

    Names that are equal but for their step's digits, as `model@500` and `model@1000` are, form a run.
    If no two are, and none has an `@`, all form one.
    """
    steps = study.cases.groupby("model_id")["step"].max().dropna().astype(int).reset_index()
    names = pd.Series(["".join(name.rsplit(str(step), 1)) for name, step in steps.to_numpy()], dtype=str)
    names = names.str.replace(r"(?<=\D)0+$", "", regex=True)
    one_run = names.is_unique and not names.str.endswith("@").any()
    steps["run"] = "" if one_run else names.str.removesuffix("@")
    table = summary.merge(steps).dropna(subset="value")
    return table if steps["step"].nunique() > 1 else table[:0]
