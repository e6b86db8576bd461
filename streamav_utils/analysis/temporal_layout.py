"""The headings and layouts of notebook 10's tables."""

import textwrap
from collections.abc import Mapping

import pandas as pd

from streamav_utils.analysis.scoreboard import differing_first, mean_cell
from streamav_utils.analysis.wording import titled
from streamav_utils.metrics.definition import Metric


def slope_headings(metrics: Mapping[str, Metric]) -> dict[str, str]:
    """Return each metric's title over what a positive slope means for it, such as `PQ: fall per 100 s`."""
    return {
        name: f"{metric.title}\n{name}: {'fall' if metric.direction == 'higher' else 'rise'} per 100 s"
        for name, metric in metrics.items()
    }


def slope_titles(metrics: Mapping[str, Metric]) -> dict[str, str]:
    """Return `slope_headings`, wrapped to the width of a figure's panel."""
    titles = {}
    for name, heading in slope_headings(metrics).items():
        title, _, meaning = heading.rpartition("\n")
        titles[name] = f"{textwrap.fill(title, 27, max_lines=2, placeholder='…')}\n{meaning}"
    return titles


def by_system(table: pd.DataFrame, headings: Mapping[str, str]) -> pd.DataFrame:
    """Return a row for each system and a column for each metric, under its heading."""
    rows = table.rename(columns={"signed_low": "low", "signed_high": "high"}).to_dict("records")
    cells = table.assign(text=list(map(mean_cell, rows)))
    wide = cells.pivot(index="model_id", columns="metric", values="text")
    metrics = differing_first(table, list(table["metric"].unique()))
    wide = wide.reindex(index=table["model_id"].unique(), columns=metrics)
    return wide.rename(columns=headings).rename_axis(index="System", columns=None).reset_index()


def by_horizon(horizons: pd.DataFrame, metrics: Mapping[str, Metric]) -> pd.DataFrame:
    """Return a row for each metric and a column for each horizon, with the published ones last."""
    wide = horizons.pivot(index="metric", columns=["source", "horizon_s"], values="value")
    wide = wide.reindex(index=horizons["metric"].unique()).sort_index(axis=1, ascending=[False, True])
    wide.columns = [f"{seconds:g} s" + "\npublished" * (source == "published") for source, seconds in wide]
    return wide.rename(index=lambda name: titled(metrics[name])).rename_axis("Measure").reset_index()
