"""The style and the grid of panels that the figures share."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from streamav_utils._files import digest, file_digest
from streamav_utils.analysis.outputs import _DRAWN
from streamav_utils.metrics.table import METRICS

Colours = Mapping[str, str]
_Arguments = ParamSpec("_Arguments")
INK, GREY = "#1c2430", "#8a929c"
MEAN = "mean of systems"
_MARKERS = "osD^vP<X>ph*d"
_NAME_WIDTH = 34
_TICK_STEPS = [1, 2, 4, 5, 10]
# Names in Chinese, Japanese or Korean need a font that matplotlib does not bring.
_CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Arial Unicode MS", "Microsoft YaHei")
_FONTS = ["DejaVu Sans", *sorted(set(_CJK_FONTS) & set(fontManager.get_font_names()))]
_STYLE = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper"),
    "font.family": _FONTS,
    "text.parse_math": False,
    "grid.color": "#e6e9ed",
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}


def styled(draw: Callable[_Arguments, Figure | None]) -> Callable[_Arguments, Figure | None]:
    """Draw in the shared style, and label the figure with a digest of all that decides how it looks.

    By that label a `Section` knows that the files of its last run are still right.
    """

    @wraps(draw)
    def in_style(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Figure | None:
        with plt.rc_context(_STYLE):
            figure = draw(*args, **kwargs)
            for axes in figure.axes if figure else ():
                _make_ticks(axes)
        if figure:
            inputs = json.dumps([args, kwargs], default=lambda table: table.to_csv())
            code = [file_digest(Path(file)) for file in (__file__, draw.__code__.co_filename)]
            figure.set_label(_DRAWN + digest([draw.__name__, inputs, code, matplotlib.__version__, _FONTS]))
        return figure

    return in_style


def _make_ticks(axes: Axes) -> None:
    """Ticks take their style when they are made. Long numbers get fewer, so that they do not touch."""
    axes.get_yticklabels()
    longest = max((len(label.get_text()) for label in axes.get_xticklabels()), default=0)
    if longest > 5 and isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=2)


def panel_title(name: str) -> str:
    if name not in METRICS:
        return name
    metric = METRICS[name]
    unit = {"seconds": " (s)"}.get(metric.unit, "")
    return name + unit + {"higher": " ↑", "lower": " ↓", None: ""}[metric.direction]


def short(name: object) -> str:
    """Long names lose their middle, since checkpoints differ at the end."""
    text = " ".join(str(name).split())
    return text if len(text) <= _NAME_WIDTH else f"{text[: _NAME_WIDTH // 2 - 1]}…{text[-_NAME_WIDTH // 2 :]}"


def grid(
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
    per_line = max(1, int((width + 0.5) / (0.6 + 0.07 * max(map(len, map(short, legend)))))) if legend else 1
    footer = 0.12 + 0.2 * math.ceil(len(legend) / per_line) if legend else 0
    figure, panels = plt.figure(figsize=(width, height + footer)), []
    for index in range(count):
        row, column = divmod(index, columns)
        left, bottom = column * cell[0] + gaps[0] / 2, footer + (rows - row) * cell[1] - size[1] - 0.25
        total = height + footer
        panels.append(figure.add_axes((left / width, bottom / total, size[0] / width, size[1] / total)))
        panels[-1].xaxis.set_major_locator(MaxNLocator(4 if size[0] > 1.5 else 3, steps=_TICK_STEPS))
        panels[-1].yaxis.set_major_locator(MaxNLocator(5, steps=_TICK_STEPS))
    if legend:
        markers = marker_shapes(legend)
        styles = {name: {"marker": markers[name]} for name in legend} | {MEAN: {"linewidth": 2.4}}
        handles = [Line2D([], [], color=colour, **styles[name]) for name, colour in legend.items()]
        corner: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 0),
            "bbox_transform": figure.transFigure,
        }
        figure.legend(handles, list(map(short, legend)), ncols=per_line, frameon=False, **corner)
    return figure, panels, columns


def marker_shapes(colours: Colours) -> dict[str, str]:
    """Shapes tell systems apart where colour cannot."""
    return {name: _MARKERS[index % len(_MARKERS)] for index, name in enumerate(colours)}


def panels_by_metric(
    table: pd.DataFrame, panels: list[Axes], titles: Mapping[str, str] | None = None
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    for axes, (metric, rows) in zip(panels, table.groupby("metric", sort=False), strict=True):
        axes.set_title((titles or {}).get(metric) or panel_title(metric), y=1, pad=4)
        axes.set_gid(metric)
        yield axes, rows


def dots(axes: Axes, rows: pd.DataFrame, y: Any, colours: Sequence[str]) -> None:
    if "low" in rows:
        axes.hlines(y, rows["low"], rows["high"], colors=colours, linewidth=1.5)
    axes.scatter(rows["value"], y, c=colours, s=20, zorder=3, edgecolors="white", linewidths=0.4)
