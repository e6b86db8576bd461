"""The style and the grid of panels that the figures share."""

import math
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, ParamSpec

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from streamav_utils.analysis.wording import short_key
from streamav_utils.metrics.definition import Metric

Colours = Mapping[str, str]
_Arguments = ParamSpec("_Arguments")
INK, GREY = "#1c2430", "#8a929c"
MEAN = "mean of systems"
_MARKERS = "osD^vP<X>ph*d"
_DASHES = ((), (5, 2), (1.5, 1.5), (6, 2, 1.5, 2), (3, 3))
_NAME_WIDTH = 34
_TITLE_HEIGHT = 0.5
_TICK_STEPS = [1, 2, 4, 5, 10]
# Names in Chinese, Japanese or Korean need a font that matplotlib does not bring.
_CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "PingFang SC", "Arial Unicode MS", "Microsoft YaHei")
FONTS = ["DejaVu Sans", *sorted(set(_CJK_FONTS) & set(fontManager.get_font_names()))]
STYLE: Any = {
    **plt.style.library["seaborn-v0_8-whitegrid"],
    **plt.style.library["seaborn-v0_8-paper"],
    "font.size": 9,
    "axes.titlesize": 8.5,
    "font.family": FONTS,
    "text.parse_math": False,
    "grid.color": "#e6e9ed",
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "figure.constrained_layout.use": False,
    "figure.autolayout": False,
}


def styled(draw: Callable[_Arguments, Figure | None]) -> Callable[_Arguments, Figure | None]:
    """Draw in the shared style."""

    @wraps(draw)
    def in_style(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> Figure | None:
        with plt.rc_context(STYLE):
            figure = draw(*args, **kwargs)
            for axes in figure.axes if figure else ():
                _make_ticks(axes)
        return figure

    return in_style


def _make_ticks(axes: Axes) -> None:
    """Ticks take their style when they are made. Long numbers get fewer, so that they do not touch."""
    axes.get_yticklabels()
    longest = max((len(label.get_text()) for label in axes.get_xticklabels()), default=0)
    if longest > 5 and isinstance(locator := axes.xaxis.get_major_locator(), MaxNLocator):
        locator.set_params(nbins=2)


def panel_title(name: str, metrics: Mapping[str, Metric], inches: float) -> str:
    """A metric's title in at most two lines of this width, over its name, direction and scale."""
    if name not in metrics:
        return name
    title = textwrap.wrap(metrics[name].title, int(inches * 16), max_lines=2, placeholder="…")
    return "\n".join([*title, short_key(metrics[name])])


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
    dashed: bool = False,
) -> tuple[Figure, list[Axes], int]:
    """Panels of a fixed size in inches, which is many times quicker than a layout engine."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    cell = size[0] + gaps[0], size[1] + gaps[1] + _TITLE_HEIGHT / 2
    width, height = max(columns * cell[0], 5.0), rows * cell[1]
    per_line = max(1, int((width + 0.5) / (0.75 + 0.07 * max(map(len, map(short, legend)))))) if legend else 1
    footer = 0.12 + 0.2 * math.ceil(len(legend) / per_line) if legend else 0
    figure, panels = plt.figure(figsize=(width, height + footer)), []
    for index in range(count):
        row, column = divmod(index, columns)
        left = column * cell[0] + gaps[0] / 2
        bottom = footer + (rows - row) * cell[1] - size[1] - _TITLE_HEIGHT
        total = height + footer
        panels.append(figure.add_axes((left / width, bottom / total, size[0] / width, size[1] / total)))
        panels[-1].xaxis.set_major_locator(MaxNLocator(4 if size[0] > 1.5 else 3, steps=_TICK_STEPS))
        panels[-1].yaxis.set_major_locator(MaxNLocator(5, steps=_TICK_STEPS))
    if legend:
        figure.legend(
            [Line2D([], [], **style) for style in line_styles(legend, dashed).values()],
            list(map(short, legend)),
            loc="lower left",
            bbox_to_anchor=(0, 0),
            bbox_transform=figure.transFigure,
            ncols=per_line,
            frameon=False,
            handlelength=2.8,
        )
    return figure, panels, columns


def marker_shapes(colours: Colours) -> dict[str, str]:
    """Shapes tell systems apart where colour cannot."""
    return {name: _MARKERS[index % len(_MARKERS)] for index, name in enumerate(colours)}


def line_styles(colours: Colours, dashed: bool = True) -> dict[str, dict[str, Any]]:
    """Each system's line. With its own dashes, a line stays visible under another that coincides with it."""
    styles: dict[str, dict[str, Any]] = {}
    for index, (name, marker) in enumerate(marker_shapes(colours).items()):
        dashes = _DASHES[index % len(_DASHES)] if dashed else ()
        styles[name] = {"color": colours[name], "marker": marker, "markersize": 4.5, "linestyle": (0, dashes)}
    if MEAN in styles:
        styles[MEAN] = {"color": colours[MEAN], "linewidth": 4.5, "zorder": 1.6}
    return styles


def panels_by_metric(
    table: pd.DataFrame,
    panels: list[Axes],
    metrics: Mapping[str, Metric],
    titles: Mapping[str, str] | None = None,
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    for axes, (metric, rows) in zip(panels, table.groupby("metric", sort=False), strict=True):
        inches = axes.bbox.width / axes.figure.dpi
        axes.set_title((titles or {}).get(metric) or panel_title(metric, metrics, inches), y=1, pad=4)
        axes.set_gid(metric)
        yield axes, rows


def dots(axes: Axes, rows: pd.DataFrame, y: Any, colours: Sequence[str]) -> None:
    """Values with their intervals. A flagged value is hollow."""
    if "low" in rows:
        axes.hlines(y, rows["low"], rows["high"], colors=colours, linewidth=1.5)
    flagged = rows["flag"].fillna("") != "" if "flag" in rows else [False] * len(rows)
    faces = ["white" if hollow else colour for hollow, colour in zip(flagged, colours, strict=True)]
    axes.scatter(rows["value"], y, c=faces, s=16, zorder=3, edgecolors=colours, linewidths=0.9)


def name_lines(axes: Axes, labels: list[str], shown: bool) -> None:
    """Give the panel one line for each label, from the top down. The labels are written only if `shown`."""
    ticks = labels if shown else []
    axes.set_yticks(range(len(ticks)), ticks)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.yaxis.grid(False)
