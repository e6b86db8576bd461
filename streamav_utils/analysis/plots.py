"""Figures with one panel per metric. Each returns None when there is nothing to draw.

`colours` maps the systems, in order, to their colours; see `outputs.system_colours`. `metrics` defines
the names in the titles: pass a study's `table` if it has metrics that are not built in.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamav_utils.analysis.panels import (
    GREY,
    INK,
    MEAN,
    Colours,
    dots,
    grid,
    line_styles,
    marker_shapes,
    name_lines,
    panel_title,
    panels_by_metric,
    short,
    styled,
)
from streamav_utils.analysis.wording import spelt
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS

_PALE = "#c9ced6"


@styled
def interval_panels(
    table: pd.DataFrame,
    colours: Colours,
    *,
    titles: Mapping[str, str] | None = None,
    zero: bool = False,
    metrics: Mapping[str, Metric] = METRICS,
) -> Figure | None:
    """Each `value` as a dot with its `low`-`high` interval, on its system's line.

    Lines without a colour are grey. `zero` marks zero, for differences and slopes.
    """
    table = table.dropna(subset="value")
    if table.empty:
        return None
    present = list(table["model_id"].unique())
    names = [name for name in colours if name in present] + [name for name in present if name not in colours]
    size = (1.7, 0.2 + 0.155 * len(names))
    count = table["metric"].nunique()
    figure, panels, columns = grid(count, 4 if count <= 16 else 6, size, (0.32, 0.58))
    for index, (axes, rows) in enumerate(panels_by_metric(table, panels, metrics, titles)):
        shades = [colours.get(name, GREY) for name in rows["model_id"]]
        dots(axes, rows, rows["model_id"].map(names.index), shades)
        if zero:
            axes.axvline(0, color=INK, linewidth=0.7)
        name_lines(axes, list(map(short, names)), shown=index % columns == 0)
        axes.margins(x=0.12)
    return figure


@styled
def curves(
    table: pd.DataFrame, x: str, colours: Colours, xlabel: str, metrics: Mapping[str, Metric] = METRICS
) -> Figure | None:
    """Each system's `value` against the column `x`. Five or more systems have their mean behind them.

    Intervals (`low`, `high`) are shaded for up to three systems with ten cases `scored`. More systems would
    hide each other, and fewer cases give bands that flatten the lines.
    """
    table = table.dropna(subset="value")
    if table.empty:
        return None
    count, systems = table["metric"].nunique(), table["model_id"].nunique()
    legend = {**colours, **({MEAN: _PALE} if systems > 4 else {})}
    layout = (1, (4.4, 2.2)) if count == 1 else (3, (2.6, 1.6)) if count <= 9 else (4, (1.9, 1.2))
    figure, panels, _ = grid(count, *layout, (0.55, 0.72), legend, dashed=True)
    styles = line_styles(legend)
    for axes, rows in panels_by_metric(table, panels, metrics):
        lines = dict(iter(rows.sort_values(x).groupby("model_id")))
        for index, name in enumerate(name for name in colours if name in lines):
            line = lines[name]
            # Markers take turns along the line, so that those of coinciding lines do not cover each other.
            every = max(1, min(systems, len(line) // 2), len(line) // 6)
            axes.plot(line[x], line["value"], linewidth=1.3, markevery=(index % every, every), **styles[name])
            if systems <= 3 and "scored" in line and line["scored"].min() >= 10:
                axes.fill_between(
                    line[x], line["low"], line["high"], color=colours[name], alpha=0.1, linewidth=0
                )
        # The mean stops where a system does, or it would jump when a poor one drops out.
        mean = rows.pivot(index=x, columns="model_id", values="value").dropna()
        if MEAN in styles and mean.shape[1] > 1:
            axes.plot(mean.index, mean.mean(axis=1), **styles[MEAN])
        if rows[x].nunique() <= 6:
            axes.set_xticks(rows[x].unique())
        axes.set_xlabel(xlabel)
    return figure


@styled
def step_panels(
    table: pd.DataFrame, colours: Colours, metrics: Mapping[str, Metric] = METRICS
) -> Figure | None:
    """Checkpoints against their training `step`, joined within each `run`, in the colour of its first."""
    if table.empty:
        return None
    firsts = table.sort_values("step").groupby("run")["model_id"].first()
    legend = {run or "checkpoints": colours[first] for run, first in firsts.items()}
    figure, panels, _ = grid(table["metric"].nunique(), 4, (1.9, 1.2), (0.55, 0.72), legend, dashed=True)
    styles = line_styles(legend)
    for axes, rows in panels_by_metric(table, panels, metrics):
        for run, line in rows.sort_values("step").groupby("run"):
            style = styles[run or "checkpoints"]
            axes.plot(line["step"], line["value"], linewidth=1.2, **style)
            axes.vlines(line["step"], line["low"], line["high"], color=style["color"], alpha=0.5, linewidth=1)
        axes.set_xlabel("training step")
        axes.margins(x=0.1)
    return figure


def _points(axes: Axes, x: pd.Series, y: pd.Series, systems: Sequence[str], colours: Colours) -> None:
    markers = marker_shapes(colours)
    for across, up, name in zip(x, y, systems, strict=True):
        axes.plot(
            across,
            up,
            color=colours[name],
            marker=markers[name],
            markersize=5.5,
            markeredgecolor="white",
            markeredgewidth=0.4,
        )


@styled
def trade_offs(summary: pd.DataFrame, pairs: Sequence[tuple[str, str]], colours: Colours) -> Figure | None:
    """One panel for each (x metric, y metric) that some system has, with both intervals."""
    by_metric = {
        name: rows.set_index("model_id") for name, rows in summary.dropna(subset="value").groupby("metric")
    }
    both = {
        (x, y): by_metric[x].join(by_metric[y].add_suffix("_y"), how="inner")
        for x, y in pairs
        if x in by_metric and y in by_metric
    }
    both = {pair: rows for pair, rows in both.items() if len(rows)}
    if not both:
        return None
    figure, panels, _ = grid(len(both), 4, (1.95, 1.75), (0.9, 0.85), colours)
    for axes, ((x, y), rows) in zip(panels, both.items(), strict=True):
        whiskers: dict[str, Any] = {
            "colors": [colours[name] for name in rows.index],
            "linewidth": 0.8,
            "alpha": 0.5,
        }
        axes.hlines(rows["value_y"], rows["low"], rows["high"], **whiskers)
        axes.vlines(rows["value"], rows["low_y"], rows["high_y"], **whiskers)
        _points(axes, rows["value"], rows["value_y"], rows.index, colours)
        axes.set(xlabel=panel_title(x, METRICS, 2.2), ylabel=panel_title(y, METRICS, 2.2), gid=f"{x} {y}")
    return figure


@styled
def effect_heatmap(
    comparisons: pd.DataFrame, systems: Sequence[str], metrics: Mapping[str, Metric] = METRICS
) -> Figure | None:
    """Effect sizes against a baseline. A mark shows the ones that survive the correction."""
    comparisons = comparisons[comparisons["cases"] > 1]
    if comparisons.empty:
        return None
    shape = {
        "index": [name for name in systems if name in set(comparisons["model_id"])],
        "columns": comparisons["metric"].unique(),
    }
    # A gain with no spread has no finite effect size; it takes the end of the scale.
    sizes = comparisons["effect_size"].astype(float).fillna(np.sign(comparisons["gain"]))
    cells = comparisons.assign(size=sizes, mark=comparisons["verdict"].map({"better": "+", "worse": "−"}))
    sizes, marks = (
        cells.pivot(index="model_id", columns="metric", values=v).reindex(**shape) for v in ("size", "mark")
    )
    width, height = max(0.3 * len(sizes), 1.2), max(0.2 * sizes.shape[1], 0.8)
    figure = plt.figure(figsize=(width + 0.3, height))
    axes = figure.add_axes((0, 0, width / (width + 0.3), 1), gid=" ".join(sizes))
    tall = min(1, 2 / height)
    bar = figure.add_axes(((width + 0.15) / (width + 0.3), 1 - tall, 0.12 / (width + 0.3), tall))
    mesh = axes.pcolormesh(
        sizes.T.astype(float), cmap="RdBu", vmin=-2, vmax=2, edgecolors="white", linewidth=0.5
    )
    figure.colorbar(mesh, bar, label="effect size", ticks=[-2, 0, 2])
    for (column, row), mark in np.ndenumerate(marks.to_numpy()):
        if isinstance(mark, str):
            ink = "white" if abs(sizes.iloc[column, row]) > 1.2 else INK
            axes.text(column + 0.5, row + 0.5, mark, color=ink, ha="center", va="center")
    names = [spelt(metrics[name]) if name in metrics else name for name in sizes]
    axes.set_xticks(np.arange(len(sizes)) + 0.5, list(map(short, sizes.index)), rotation=40, ha="right")
    axes.set_yticks(np.arange(len(names)) + 0.5, names)
    axes.invert_yaxis()
    axes.grid(False)
    return figure
