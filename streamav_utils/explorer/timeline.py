"""A few rollouts on one time axis. The layout is fixed, which is quick and lets a page overlay it."""

import json
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from streamav_utils.analysis.panels import FONTS
from streamav_utils.analysis.wording import scale
from streamav_utils.errors import MediaError
from streamav_utils.explorer import footage
from streamav_utils.explorer.view import RolloutView, whole_span
from streamav_utils.metrics.curves import CURVES, Curve, curve_of
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.events import FAILURE_MODES
from streamav_utils.timeline import Span

LEFT, RIGHT = 0.115, 0.955
"""Where the time axis starts and ends, as shares of the figure's width."""

PROMPT_COLOURS = "#dde5f0", "#eef1f5"

# Sizes are in inches.
_WIDTH = 10.0
_AXIS_WIDTH = _WIDTH * (RIGHT - LEFT)
_GAP, _FOOT = 0.04, 0.42
# With this height of lanes, the players and the axis fit a 1280x720 window.
_COMPACT_HEIGHT = 2.95
_INK, _GREY, _PALE, _RED = "#1c2430", "#5d6878", "#c9cfd7", "#a33c00"
_SWITCH_STYLE: Any = {"linewidth": 0.7, "linestyle": (0, (4, 3))}
_UNSCORED_STYLE: Any = {"facecolor": "none", "edgecolor": _PALE, "hatch": "///"}
_MODE_PALETTE = "#8c564b", "#d1352b", "#7b4fb3", "#00858f", "#d98200", "#c2459b", "#6b7a00", "#1b4f9c"
_MODE_COLOURS = dict(zip(FAILURE_MODES, _MODE_PALETTE, strict=True))
_AT_BOUNDARIES = ("seam", "audio_seam", "NBC")
_DEFAULT_CURVES = 4
STYLE: Any = {
    "text.parse_math": False,
    "font.size": 8.5,
    "font.family": FONTS,
    "axes.grid": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}

_Lane = tuple[float, Callable[[Axes], None]]
"""A row of the figure: its height, and the function that paints it."""


def default_curves(view: RolloutView, metric: str | None) -> list[str]:
    """The metric's own curve, those behind the longest events, then some that are always telling."""
    lengths = (view.events["end_s"] - view.events["start_s"]).groupby(view.events["metric"]).sum()
    metrics = [(metric or "").removesuffix("-D"), *lengths.sort_values(ascending=False, kind="stable").index]
    names = [curve_of(name, list(view.curves)) for name in metrics]
    names += ["motion", "colour_drift", "loudness", *view.curves]
    return [name for name in dict.fromkeys(names) if name in view.curves][:_DEFAULT_CURVES]


def decode_ahead(views: Sequence[RolloutView]) -> None:
    """Fill the caches with what `draw` needs for the whole of these rollouts."""
    span = whole_span(views)
    for view in views:
        if view.media:
            footage.filmstrip(view.media, span, _slots(view, len(views), True), None, view.cache)
        if view.media and view.media.audio and view is views[0]:
            footage.spectrogram(view.media, span, view.cache)


def draw(
    views: Sequence[RolloutView],
    curves: Sequence[str],
    span: Span,
    colours: Mapping[str, str],
    table: Mapping[str, Metric],
    focus_s: float | None,
    compact: bool,
    heard: int,
) -> Figure:
    lanes: list[_Lane] = [(0.22, partial(_prompts, views[0], span))] if views[0].prompts else []
    for view in views:
        with_sound = view is views[heard] or not compact
        lanes += _lanes_of(view, views, span, colours[view.case["model_id"]], focus_s, compact, with_sound)
    lanes += [(0.62, partial(_curve, views, name, span, colours, table)) for name in curves]
    lanes.append((0.0001, lambda axes: None))  # it carries the time axis
    if compact:
        shrink = np.clip((_COMPACT_HEIGHT - _GAP * len(lanes)) / sum(height for height, _ in lanes), 0.7, 1)
        lanes = [(height * shrink, paint) for height, paint in lanes]

    total = sum(height + _GAP for height, _ in lanes) + _FOOT
    with mpl.rc_context(STYLE):
        figure, top = Figure((_WIDTH, total), facecolor="white"), total - 0.04
        for height, paint in lanes:
            top -= height + _GAP
            axes = figure.add_axes((LEFT, (top + _GAP) / total, RIGHT - LEFT, height / total))
            axes.set(xticks=[], yticks=[], facecolor="white")
            axes.spines[:].set(color=_PALE, linewidth=0.6)
            try:
                paint(axes)
            except MediaError as error:
                _message(axes, str(error))
            axes.set_xlim(*span)
            _mark_time(axes, views[0], span)
        axes.xaxis.set_major_locator(MaxNLocator(12, steps=[1, 1.5, 2, 3, 5, 10]))
        axes.tick_params(axis="x", bottom=True, length=3, labelsize=8.5, colors=_GREY)
        axes.annotate(
            "Time (s)", (0, 0), (-14, -6), "axes fraction", "offset points", ha="right", va="top", c=_GREY
        )
        _legend(figure, views)
    return figure


def _lanes_of(
    view: RolloutView,
    views: Sequence[RolloutView],
    span: Span,
    colour: str,
    focus_s: float | None,
    compact: bool,
    with_sound: bool,
) -> list[_Lane]:
    """Return one rollout's lanes. A compact figure names it at the side, and marks only the first one's chunks."""
    lanes: list[_Lane] = [] if compact else [(0.2, partial(_heading, view, colour))]
    if view.media:
        slots = _slots(view, len(views), compact)
        height = min(_AXIS_WIDTH / slots * view.media.height / view.media.width, 1.4)
        lanes.append((height, partial(_filmstrip, view, span, slots, focus_s, colour if compact else None)))
    elif compact:
        lanes.append((0.3, partial(_absent, view, colour)))
    if view.media and view.media.audio and with_sound:
        lanes.append((0.45 if compact else 0.72, partial(_spectrogram, view, span)))
    kinds = dict(list(view.events.groupby("kind", sort=False)))
    if compact and len(kinds) > (3 if len(views) == 1 else 1):
        kinds = {"events": view.events}
    boundaries = _boundaries(view) if not compact or (view is views[0] and len(views) <= 2) else []
    if rows := len(kinds) + bool(boundaries):
        lanes.append((0.16 * rows, partial(_events, kinds, boundaries, span)))
    return lanes


def _slots(view: RolloutView, systems: int, compact: bool) -> int:
    """How many frames a filmstrip holds. More of them make it lower."""
    assert view.media is not None
    if compact:
        return min(round(_AXIS_WIDTH * view.media.height / view.media.width / (0.5, 0.4)[systems > 2]), 20)
    return 10 if view.media.width > view.media.height else 14


def _boundaries(view: RolloutView) -> list[float]:
    return json.loads(view.case.get("boundaries") or "[]")


def _cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: max(length - 1, 0)] + "…"


def _in_margin(axes: Axes, text: str, y: float = 0.5, **style: Any) -> None:
    """Write to the left of a lane."""
    usual: dict[str, Any] = {"transform": axes.transAxes, "color": _INK}
    axes.text(-0.008, y, text, ha="right", va="center", **usual | style)


def _label(axes: Axes, name: str, **style: Any) -> None:
    _in_margin(axes, _cut(name.replace("_", " "), 19), **style)


def _name(axes: Axes, view: RolloutView, colour: str) -> None:
    name = textwrap.fill(view.case["model_id"], 15, max_lines=2, placeholder="…")
    _in_margin(axes, name, color=colour, weight="bold", size=8)


def _absent(view: RolloutView, colour: str, axes: Axes) -> None:
    _name(axes, view, colour)
    _message(axes, view.warning)


def _message(axes: Axes, text: str) -> None:
    axes.text(0.01, 0.5, _cut(text, 150), transform=axes.transAxes, va="center", color=_RED)


def _right_ticks(axes: Axes) -> None:
    axes.tick_params(axis="y", left=False, labelleft=False, labelright=True, labelsize=7, pad=0, colors=_GREY)


def _mark_time(axes: Axes, view: RolloutView, span: Span) -> None:
    """Prompt switches cross every lane but the pictures; so does the tail that was not scored."""
    if not axes.axison or axes.get_label() == "pictures":
        return
    for prompt in view.prompts:
        if prompt.span.start_s > span.start_s:
            axes.axvline(prompt.span.start_s, color="white" if axes.images else _INK, **_SWITCH_STYLE)
    if (scored_s := view.case.get("scored_s", span.end_s)) < min(span.end_s, view.duration_s) - 0.5:
        axes.axvspan(scored_s, span.end_s, linewidth=0, **_UNSCORED_STYLE)


def _prompts(view: RolloutView, span: Span, axes: Axes) -> None:
    _label(axes, "prompts")
    for number, prompt in enumerate(view.prompts):
        start_s, end_s = max(prompt.span.start_s, span.start_s), min(prompt.span.end_s, span.end_s)
        if end_s > start_s:
            patch = axes.axvspan(start_s, end_s, color=PROMPT_COLOURS[number % 2], linewidth=0)
            room = int((end_s - start_s) / span.duration_s * _AXIS_WIDTH * 16) - 1
            text = f"{prompt.name} {prompt.text}" if len(view.prompts) > 1 else prompt.text
            text = _cut(text, max(room, len(prompt.name) + 1))
            left_s = start_s + 0.004 * span.duration_s
            words = axes.text(left_s, 0.47, text, va="center", size=8, clip_on=True)
            words.set_clip_path(patch)


def _heading(view: RolloutView, colour: str, axes: Axes) -> None:
    axes.set_axis_off()
    notes = [view.warning, "no sound" if view.media and not view.media.audio else ""]
    place: dict[str, Any] = {"transform": axes.transAxes, "va": "center"}
    name = _cut(view.name, 100)
    axes.text(0, 0.3, name, color=colour, weight="bold", size=9.5, **place)
    room = max(int(150 - 1.45 * len(name)), 12)
    axes.text(1, 0.3, _cut("; ".join(filter(None, notes)), room), color=_RED, ha="right", size=8, **place)


def _filmstrip(
    view: RolloutView, span: Span, count: int, focus_s: float | None, name_colour: str | None, axes: Axes
) -> None:
    if name_colour:
        _name(axes, view, name_colour)
    else:
        _label(axes, "picture")
    axes.set_label("pictures")
    assert view.media is not None
    if strip := footage.filmstrip(view.media, span, count, focus_s, view.cache):
        slots, times, pictures = zip(*strip, strict=True)
        framed = [np.pad(picture, ((1, 1), (1, 1), (0, 0)), constant_values=110) for picture in pictures]
        axes.imshow(np.hstack(framed), extent=(span.start_s, slots[-1].end_s, 0, 1), aspect="auto")
        box = {"facecolor": "black", "alpha": 0.55, "pad": 1, "linewidth": 0}
        for slot, time_s in zip(slots, times, strict=True):
            left_s = slot.start_s + 0.04 * slot.duration_s
            axes.text(left_s, 0.07, f"{time_s:.1f}", c="white", size=6.5, bbox=box)


def _spectrogram(view: RolloutView, span: Span, axes: Axes) -> None:
    _in_margin(axes, f"sound of\n{_cut(view.case['model_id'], 16)}", size=8)
    assert view.media is not None and view.media.audio is not None
    decibels = footage.spectrogram(view.media, span, view.cache)
    edges = np.log(footage.BAND_EDGES_HZ)
    style: dict[str, Any] = {"cmap": "magma", "vmin": -90, "vmax": -10, "aspect": "auto", "origin": "lower"}
    axes.imshow(decibels, extent=(*span, edges[0], edges[-1]), interpolation="nearest", **style)
    axes.set_yticks(np.log([200, 1000, 5000]), ["200 Hz", "1 kHz", "5 kHz"])
    axes.set_ylim(edges[0], min(edges[-1], np.log(view.media.audio.rate / 2)))
    _right_ticks(axes)


def _events(kinds: Mapping[Any, pd.DataFrame], boundaries: list[float], span: Span, axes: Axes) -> None:
    """One row for each kind. An event too short to see is widened."""
    row_label = partial(_label, axes, transform=axes.get_yaxis_transform(), size=8)
    for row, (kind, events) in enumerate(kinds.items()):
        widths = np.maximum(events["end_s"] - events["start_s"], 0.003 * span.duration_s)
        colours = [_MODE_COLOURS.get(mode, _GREY) for mode in events["failure_mode"]]
        bars = list(zip(events["start_s"], widths, strict=True))
        axes.broken_barh(bars, (row - 0.36, 0.72), facecolors=colours, linewidth=0)
        row_label(str(kind), y=row)
    if boundaries:
        axes.vlines(boundaries, len(kinds) - 0.3, len(kinds) + 0.3, colors=_GREY, linewidth=0.6)
        row_label("chunks", y=len(kinds), color=_GREY)
    axes.set_ylim(len(kinds) + bool(boundaries) - 0.4, -0.6)


def _curve(
    views: Sequence[RolloutView],
    name: str,
    span: Span,
    colours: Mapping[str, str],
    table: Mapping[str, Metric],
    axes: Axes,
) -> None:
    """Only what lies in the span is drawn, so that a zoom sets the scale."""
    _label(axes, name)
    axes.set_gid(name)
    for order, view in enumerate(views):
        if (rows := view.curves.get(name)) is None:
            continue
        style: dict[str, Any] = {"color": colours[view.case["model_id"]], "zorder": 3 - order / 10}
        if "time_s" not in rows:
            rows = rows[(rows["end_s"] > span.start_s) & (rows["start_s"] < span.end_s)]
            axes.hlines(rows["value"], rows["start_s"], rows["end_s"], linewidth=2 + 1.5 * order, **style)
        elif name in _AT_BOUNDARIES:
            rows = rows[rows["time_s"].between(*span)]
            axes.plot(rows["time_s"], rows["value"], ".", markersize=4, **style)
        else:
            first, last = np.searchsorted(rows["time_s"], span)
            rows = rows.iloc[max(first - 1, 0) : last + 1]
            axes.plot(rows["time_s"], rows["value"], linewidth=1.1 + 0.35 * order, **style)
    curve, (low, high) = _explained(views, name, table), axes.dataLim.intervaly
    if not np.isfinite([low, high]).all():
        low, high = 0, 1
    if span.duration_s >= views[0].duration_s:
        low, high = min([low, *curve.thresholds]), max([high, *curve.thresholds])
    room = high - low or abs(high) or 1
    axes.set_ylim(low - 0.1 * room, high + 0.5 * room)  # the caption needs the top
    axes.hlines(curve.thresholds, *span, colors=_RED, linewidth=0.7, linestyles=":")
    caption = "; ".join(filter(None, [curve.meaning, curve.rule and f"{curve.rule} (dotted)"]))
    axes.annotate(
        _cut(caption, 160), (0, 1), (3, -2), "axes fraction", "offset points", va="top", size=7, c=_GREY
    )
    axes.yaxis.set_major_locator(MaxNLocator(3, min_n_ticks=2))
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    _right_ticks(axes)


def _explained(views: Sequence[RolloutView], name: str, table: Mapping[str, Metric]) -> Curve:
    """Return what a curve's lane shows, with any threshold and flag that its metric stored.

    Only a metric's own values get its scale. A signal that it stored beside them may be another quantity.
    """
    curve = CURVES.get(name, Curve())
    owners = [metric for metric in table if re.match(rf"{re.escape(metric)}($|[ _-])", name)]
    if not owners:
        return curve
    metric = table[max(owners, key=len)]
    if any("time_s" in view.curves.get(name, ()) for view in views):
        words = [curve.meaning or f"A curve stored with: {metric.title}"]
    else:
        words = [metric.title, scale(metric), f"{metric.direction} is better" * bool(metric.direction)]
    rows = pd.concat([view.observations[view.observations["metric"] == metric.name] for view in views])
    words += [f"flagged {flag.replace('_', ' ')}" for flag in rows["flag"].dropna().unique() if flag]
    stated = [detail.get("threshold") for (of, _), detail in views[0].details.items() if of == metric.name]
    if len(levels := {level for level in stated if isinstance(level, int | float)}) == 1:
        curve = Curve(thresholds=tuple(levels), rule="the threshold is {:g}".format(*levels))
    return curve._replace(meaning=", ".join(filter(None, words)))


def _legend(figure: Figure, views: Sequence[RolloutView]) -> None:
    modes = {mode for view in views for mode in view.events["failure_mode"]}
    handles: list[Any] = [
        Patch(color=colour, label=mode) for mode, colour in _MODE_COLOURS.items() if mode in modes
    ]
    if modes - set(_MODE_COLOURS):
        handles.append(Patch(color=_GREY, label="other"))
    if len(views[0].prompts) > 1:
        handles.append(Line2D([], [], color=_INK, label="prompt switch", **_SWITCH_STYLE))
    if views[0].case.get("scored_s", np.inf) < views[0].duration_s - 0.5:
        handles.append(Patch(label="not scored", **_UNSCORED_STYLE))
    if handles:
        figure.legend(
            handles=handles,
            loc="lower center",
            ncols=min(len(handles), 7),
            fontsize=7.5,
            frameon=False,
            handlelength=1.2,
            columnspacing=1.2,
            borderpad=0,
            # Without an anchor, the legend would follow the saved page's edge down into the caveat.
            bbox_to_anchor=(0.5, 0),
            bbox_transform=figure.transFigure,
        )
