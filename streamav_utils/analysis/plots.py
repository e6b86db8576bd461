"""Figures with one panel per metric. Each returns None when there is nothing to draw.

`colours` maps the systems, in order, to their colours; see `outputs.system_colours`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from streamav_utils.metrics.table import METRICS

Colours = Mapping[str, str]
_Arguments = ParamSpec("_Arguments")
_INK, _GREY = "#1c2430", "#8a929c"
_MARKERS = "osD^vP<X>ph*d"
_NAME_WIDTH = 34
_STYLE = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper"),
    "font.sans-serif": ["DejaVu Sans"],
    "text.parse_math": False,
    "grid.color": "#e6e9ed",
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}


def _styled(draw: Callable[_Arguments, Figure | None]) -> Callable[_Arguments, Figure | None]:
    @wraps(draw)
    def in_style(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Figure | None:
        with plt.rc_context(_STYLE):
            figure = draw(*args, **kwargs)
            for axes in figure.axes if figure else ():
                axes.get_xticklabels(), axes.get_yticklabels()  # ticks take their style when they are made
            return figure

    return in_style


def _title(name: str) -> str:
    if name not in METRICS:
        return name
    metric = METRICS[name]
    unit = {"seconds": " (s)"}.get(metric.unit, "")
    return name + unit + {"higher": " ↑", "lower": " ↓", None: ""}[metric.direction]


def _short(name: object) -> str:
    """Long names lose their middle, since checkpoints differ at the end."""
    text = str(name)
    return text if len(text) <= _NAME_WIDTH else f"{text[: _NAME_WIDTH // 2 - 1]}…{text[-_NAME_WIDTH // 2 :]}"


def _grid(
    count: int,
    most_columns: int,
    size: tuple[float, float],
    gaps: tuple[float, float],
    legend: Colours | None = None,
) -> tuple[Figure, list[Axes], int]:
    """Panels of a fixed size in inches, which is many times quicker than a layout engine."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    cell = size[0] + gaps[0], size[1] + gaps[1]
    width, height = max(columns * cell[0], 5.0), rows * cell[1]
    per_line = max(1, int(width / (0.75 + 0.07 * max(map(len, map(_short, legend)))))) if legend else 1
    footer = 0.12 + 0.2 * math.ceil(len(legend) / per_line) if legend else 0
    figure, panels = plt.figure(figsize=(width, height + footer)), []
    for index in range(count):
        row, column = divmod(index, columns)
        left, bottom = column * cell[0] + gaps[0] / 2, footer + (rows - row) * cell[1] - size[1] - 0.25
        total = height + footer
        panels.append(figure.add_axes((left / width, bottom / total, size[0] / width, size[1] / total)))
        panels[-1].xaxis.set_major_locator(MaxNLocator(3))
        panels[-1].yaxis.set_major_locator(MaxNLocator(4))
    if legend:
        markers = _markers(legend)
        handles = [Line2D([], [], color=colour, marker=markers[name]) for name, colour in legend.items()]
        figure.legend(handles, list(map(_short, legend)), loc="lower left", ncols=per_line, frameon=False)
    return figure, panels, columns


def _markers(colours: Colours) -> dict[str, str]:
    """Shapes tell systems apart where colour cannot."""
    return {name: _MARKERS[index % len(_MARKERS)] for index, name in enumerate(colours)}


def _by_metric(
    table: pd.DataFrame, panels: list[Axes], titles: Mapping[str, str] | None = None
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    for axes, (metric, rows) in zip(panels, table.groupby("metric", sort=False), strict=True):
        axes.set_title((titles or {}).get(metric) or _title(metric), y=1, pad=4)
        axes.set_gid(metric)
        yield axes, rows


def _dots(axes: Axes, rows: pd.DataFrame, y: Any, colours: Sequence[str]) -> None:
    if "low" in rows:
        axes.hlines(y, rows["low"], rows["high"], colors=colours, linewidth=1.5)
    axes.scatter(rows["value"], y, c=colours, s=20, zorder=3, edgecolors="white", linewidths=0.4)


@_styled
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
    figure, panels, columns = _grid(table["metric"].nunique(), 6, size, (0.28, 0.58))
    for index, (axes, rows) in enumerate(_by_metric(table, panels, titles)):
        shades = [colours.get(name, _GREY if colours else _INK) for name in rows[row]]
        _dots(axes, rows, rows[row].map(names.index), shades)
        if zero:
            axes.axvline(0, color=_INK, linewidth=0.7)
        labelled = names if index % columns == 0 else []
        axes.set_yticks(range(len(labelled)), list(map(_short, labelled)))
        axes.set_ylim(len(names) - 0.4, -0.6)
        axes.yaxis.grid(False)
        axes.margins(x=0.12)
    return figure


@_styled
def curves(table: pd.DataFrame, x: str, colours: Colours, xlabel: str) -> Figure | None:
    """Each system's `value` against the column `x`, with their mean as a thick line.

    Intervals (`low`, `high`) are shaded for up to three systems; more would hide each other.
    """
    table = table.dropna(subset="value")
    if table.empty:
        return None
    shown = {name: colour for name, colour in colours.items() if name in set(table["model_id"])}
    count, markers = table["metric"].nunique(), _markers(colours)
    legend = {**colours, **({"mean of systems": _INK} if len(shown) > 1 else {})}
    layout = (3, (2.6, 1.7)) if count <= 9 else (5, (1.55, 1.15))
    figure, panels, _ = _grid(count, *layout, (0.55, 0.72), legend)
    for axes, rows in _by_metric(table.sort_values(x, kind="stable"), panels):
        for name, line in rows.groupby("model_id"):
            style = {"marker": markers[name], "markersize": 3, "linewidth": 0.9}
            axes.plot(line[x], line["value"], color=colours[name], **style)
            if len(shown) <= 3 and "low" in line:
                axes.fill_between(
                    line[x], line["low"], line["high"], color=colours[name], alpha=0.1, linewidth=0
                )
        # The mean stops where a system does, or it would jump when a poor one drops out.
        mean = rows.pivot(index=x, columns="model_id", values="value").dropna()
        if mean.shape[1] > 1 and len(mean):
            sns.lineplot(
                x=mean.index, y=mean.mean(axis=1), color=_INK, linewidth=2.4, estimator=None, ax=axes
            )
        if rows[x].nunique() <= 6:
            axes.set_xticks(rows[x].unique())
        axes.set(xlabel=xlabel, ylabel="")
    return figure


@_styled
def step_panels(table: pd.DataFrame, colours: Colours) -> Figure | None:
    """Checkpoints against their training `step`, joined within each `run`."""
    if table.empty:
        return None
    figure, panels, _ = _grid(table["metric"].nunique(), 5, (1.55, 1.05), (0.55, 0.72), colours)
    for axes, rows in _by_metric(table, panels):
        for _, run in rows.sort_values("step").groupby("run"):
            axes.plot(run["step"], run["value"], color=_GREY, linewidth=1)
        axes.vlines(rows["step"], rows["low"], rows["high"], colors=list(rows["model_id"].map(colours)))
        _points(axes, rows["step"], rows["value"], rows["model_id"], colours)
        axes.set_xlabel("step")
        axes.margins(x=0.1)
    return figure


def _points(axes: Axes, x: pd.Series, y: pd.Series, systems: Sequence[str], colours: Colours) -> None:
    markers = _markers(colours)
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


@_styled
def trade_offs(summary: pd.DataFrame, pairs: Sequence[tuple[str, str]], colours: Colours) -> Figure | None:
    """One panel for each (x metric, y metric) that some system has, with both intervals."""
    by_metric = {
        name: rows.set_index("model_id") for name, rows in summary.dropna(subset="value").groupby("metric")
    }
    both = {
        (x, y): by_metric[x].join(by_metric[y], how="inner", rsuffix="_y")
        for x, y in pairs
        if x in by_metric and y in by_metric
    }
    both = {pair: rows for pair, rows in both.items() if len(rows)}
    if not both:
        return None
    figure, panels, _ = _grid(len(both), 4, (1.95, 1.75), (0.72, 0.72), colours)
    for axes, ((x, y), rows) in zip(panels, both.items(), strict=True):
        whiskers = {"colors": [colours[name] for name in rows.index], "linewidth": 0.8, "alpha": 0.5}
        axes.hlines(rows["value_y"], rows["low"], rows["high"], **whiskers)
        axes.vlines(rows["value"], rows["low_y"], rows["high_y"], **whiskers)
        _points(axes, rows["value"], rows["value_y"], rows.index, colours)
        axes.set(xlabel=_title(x), ylabel=_title(y), gid=f"{x} {y}")
    return figure


@_styled
def alignment_panels(table: pd.DataFrame, correlations: pd.DataFrame, colours: Colours) -> Figure | None:
    """Each system's `win_rate` against its benchmark `value`."""
    table = table.dropna(subset=["value", "win_rate"])
    if table.empty:
        return None
    titles = {
        name: _title(name) + ("" if np.isnan(value) else f"  ρ = {value:z.2f}")
        for name, value in zip(correlations["metric"], correlations["spearman"], strict=True)
    }
    figure, panels, columns = _grid(table["metric"].nunique(), 6, (1.4, 1.15), (0.3, 0.72), colours)
    for index, (axes, rows) in enumerate(_by_metric(table, panels, titles)):
        _points(axes, rows["value"], rows["win_rate"], rows["model_id"], colours)
        first = index % columns == 0
        axes.set(ylim=(-0.06, 1.06), yticks=[0, 0.5, 1], xlabel="benchmark score", ylabel="win rate" * first)
        axes.tick_params(labelleft=first)
        axes.margins(x=0.12)
    return figure


@_styled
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
        sizes.rename(index=_short).astype(float),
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
