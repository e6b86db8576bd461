"""Figures with one panel per metric. Each returns None when there is nothing to draw.

`colours` maps the systems, in order, to their colours; see `outputs.system_colours`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from streamav_utils.analysis._panels import (
    GREY,
    INK,
    MEAN,
    Colours,
    dots,
    grid,
    marker_shapes,
    panel_title,
    panels_by_metric,
    short,
    styled,
)


@styled
def interval_panels(
    table: pd.DataFrame,
    colours: Colours | None = None,
    row: str = "model_id",
    *,
    titles: Mapping[str, str] | None = None,
    zero: bool = False,
) -> Figure | None:
    """Each `value` as a dot with its `low`-`high` interval, on the line that the column `row` names.

    Lines without a colour are grey. `zero` marks zero, for differences and slopes.
    """
    table, colours = table.dropna(subset="value"), colours or {}
    if table.empty:
        return None
    present = list(table[row].unique())
    names = [name for name in colours if name in present] + [name for name in present if name not in colours]
    size = (1.35, 0.2 + 0.155 * len(names))
    figure, panels, columns = grid(table["metric"].nunique(), 6, size, (0.28, 0.58))
    for index, (axes, rows) in enumerate(panels_by_metric(table, panels, titles)):
        shades = [colours.get(name, GREY if colours else INK) for name in rows[row]]
        dots(axes, rows, rows[row].map(names.index), shades)
        if zero:
            axes.axvline(0, color=INK, linewidth=0.7)
        labelled = names if index % columns == 0 else []
        axes.set_yticks(range(len(labelled)), list(map(short, labelled)))
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.yaxis.grid(False)
        axes.margins(x=0.12)
    return figure


@styled
def level_panels(table: pd.DataFrame) -> Figure | None:
    """A breakdown or a regression: one line for each `factor` and `level`, with its number of cases.

    A factor's commonest levels are drawn, up to twelve.
    """
    table = table.dropna(subset="value")
    if table.empty:
        return None
    effects, lines = "alone" in table, []
    for factor, rows in table.groupby("factor", sort=False):
        commonest = rows.groupby("level")["cases"].max().nlargest(12).index
        lines += [
            (factor, None),
            *((factor, level) for level in rows["level"].unique() if level in commonest),
        ]
    places = {line: place for place, line in enumerate(lines)}
    table = table.assign(
        line=[places.get(line) for line in zip(table["factor"], table["level"], strict=True)]
    )
    # A rare metric can lack the usual reference level, and its effects would be read against the wrong one.
    references = table.groupby("factor")["reference"].agg(lambda names: names.mode()[0]) if effects else {}
    table = table[table["reference"] == table["factor"].map(references)] if effects else table
    table = table.dropna(subset="line")
    labels = [
        short(level)
        if level
        else short(factor.replace("_", " ")) + (f" (vs {short(references[factor])})" if effects else "")
        for factor, level in lines
    ]
    figure, panels, columns = grid(
        table["metric"].nunique(), 7, (1.25, 0.1 + 0.155 * len(lines)), (0.36, 0.58)
    )
    for index, (axes, rows) in enumerate(panels_by_metric(table, panels)):
        dots(axes, rows, rows["line"], [INK] * len(rows))
        if effects:
            axes.axvline(0, color=GREY, linewidth=0.7)
            axes.scatter(rows["alone"], rows["line"], marker="x", s=14, color=GREY, linewidths=0.9, zorder=4)
        for line, count in zip(rows["line"], rows["cases"], strict=True):
            axes.text(
                1.02, line, count, transform=axes.get_yaxis_transform(), va="center", size=6, color=GREY
            )
        labelled = labels if index % columns == 0 else []
        axes.set_yticks(range(len(labelled)), labelled)
        for label, (_, level) in zip(axes.get_yticklabels(), lines, strict=False):
            label.set_fontweight("normal" if level else "bold")
        axes.set_ylim(len(lines) - 0.4, -0.6)
        axes.yaxis.grid(False)
    return figure


@styled
def curves(table: pd.DataFrame, x: str, colours: Colours, xlabel: str) -> Figure | None:
    """Each system's `value` against the column `x`, with their mean as a thick line.

    Intervals (`low`, `high`) are shaded for up to three systems with ten cases `scored`. More systems would
    hide each other, and fewer cases give bands that flatten the lines.
    """
    table = table.dropna(subset="value")
    if table.empty:
        return None
    shown = {name: colour for name, colour in colours.items() if name in set(table["model_id"])}
    count, markers = table["metric"].nunique(), marker_shapes(colours)
    legend = {**colours, **({MEAN: INK} if len(shown) > 1 else {})}
    layout = (3, (2.6, 1.7)) if count <= 9 else (5, (1.55, 1.15))
    figure, panels, _ = grid(count, *layout, (0.55, 0.72), legend)
    for axes, rows in panels_by_metric(table, panels):
        for name, line in rows.sort_values(x).groupby("model_id"):
            style: dict[str, Any] = {"marker": markers[name], "markersize": 3, "linewidth": 0.9}
            axes.plot(line[x], line["value"], color=colours[name], **style)
            if len(shown) <= 3 and "scored" in line and line["scored"].min() >= 10:
                axes.fill_between(
                    line[x], line["low"], line["high"], color=colours[name], alpha=0.1, linewidth=0
                )
        # The mean stops where a system does, or it would jump when a poor one drops out.
        mean = rows.pivot(index=x, columns="model_id", values="value").dropna()
        if mean.shape[1] > 1 and len(mean):
            sns.lineplot(x=mean.index, y=mean.mean(axis=1), color=INK, linewidth=2.4, estimator=None, ax=axes)
        if rows[x].nunique() <= 6:
            axes.set_xticks(rows[x].unique())
        axes.set(xlabel=xlabel, ylabel="")
    return figure


@styled
def step_panels(table: pd.DataFrame, colours: Colours) -> Figure | None:
    """Checkpoints against their training `step`, joined within each `run`."""
    if table.empty:
        return None
    figure, panels, _ = grid(table["metric"].nunique(), 5, (1.55, 1.05), (0.55, 0.72), colours)
    for axes, rows in panels_by_metric(table, panels):
        for _, run in rows.sort_values("step").groupby("run"):
            axes.plot(run["step"], run["value"], color=GREY, linewidth=1)
        axes.vlines(rows["step"], rows["low"], rows["high"], colors=list(rows["model_id"].map(colours)))
        _points(axes, rows["step"], rows["value"], rows["model_id"], colours)
        axes.set_xlabel("step")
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
    figure, panels, _ = grid(len(both), 4, (1.95, 1.75), (0.72, 0.72), colours)
    for axes, ((x, y), rows) in zip(panels, both.items(), strict=True):
        whiskers: dict[str, Any] = {
            "colors": [colours[name] for name in rows.index],
            "linewidth": 0.8,
            "alpha": 0.5,
        }
        axes.hlines(rows["value_y"], rows["low"], rows["high"], **whiskers)
        axes.vlines(rows["value"], rows["low_y"], rows["high_y"], **whiskers)
        _points(axes, rows["value"], rows["value_y"], rows.index, colours)
        axes.set(xlabel=panel_title(x), ylabel=panel_title(y), gid=f"{x} {y}")
    return figure


@styled
def alignment_panels(table: pd.DataFrame, correlations: pd.DataFrame, colours: Colours) -> Figure | None:
    """Each system's `win_rate` against its benchmark `value`."""
    table = table.dropna(subset=["value", "win_rate"])
    if table.empty:
        return None
    titles = {
        name: panel_title(name) + ("" if np.isnan(value) else f"  ρ = {value:z.2f}")
        for name, value in zip(correlations["metric"], correlations["spearman"], strict=True)
    }
    figure, panels, columns = grid(table["metric"].nunique(), 6, (1.4, 1.15), (0.3, 0.72), colours)
    for index, (axes, rows) in enumerate(panels_by_metric(table, panels, titles)):
        _points(axes, rows["value"], rows["win_rate"], rows["model_id"], colours)
        first = index % columns == 0
        axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1], xlabel="benchmark score", ylabel="win rate" * first)
        axes.tick_params(labelleft=first)
        axes.margins(x=0.12)
    return figure


@styled
def effect_heatmap(comparisons: pd.DataFrame, systems: Sequence[str]) -> Figure | None:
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
    width, height = 0.27 * sizes.shape[1], 0.27 * len(sizes)
    total = max(width + 1.2, 5.0), max(height, 1.0) + 1.0
    figure = plt.figure(figsize=total)
    axes = figure.add_axes((0, 1 / total[1], width / total[0], height / total[1]), gid=" ".join(sizes))
    bar = figure.add_axes(((width + 0.15) / total[0], 1 / total[1], 0.12 / total[0], 1 - 1 / total[1]))
    sns.heatmap(
        sizes.rename(index=short).astype(float),
        annot=marks.astype(object).fillna("").to_numpy(),
        fmt="",
        cmap="vlag_r",
        vmin=-1,
        vmax=1,
        linewidths=0.5,
        xticklabels=True,
        yticklabels=True,
        cbar_ax=bar,
        cbar_kws={"label": "effect size", "ticks": [-1, 0, 1]},
        ax=axes,
    )
    axes.set(xlabel="", ylabel="")
    axes.tick_params(axis="x", rotation=90)
    axes.tick_params(axis="y", rotation=0)
    return figure
