"""Figures with one panel per metric. Each returns None when there is nothing to draw.

`colours` maps the systems, in order, to their colours; see `Study.colours`. `metrics` defines
the names in the titles: pass a study's `table` if it has metrics that are not built in.
"""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from streamav_utils.analysis.panels import (
    GREY,
    INK,
    MEAN,
    Colours,
    dots,
    grid,
    line_styles,
    name_lines,
    panels_by_metric,
    short,
    styled,
)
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
