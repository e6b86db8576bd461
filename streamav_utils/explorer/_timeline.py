"""One or two rollouts on one time axis. The layout is fixed, which is quick and lets a page overlay it."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from streamav_utils._files import digest, file_digest
from streamav_utils.analysis._panels import _FONTS
from streamav_utils.analysis.events import FAILURE_MODES
from streamav_utils.analysis.outputs import _DRAWN
from streamav_utils.errors import MediaError
from streamav_utils.explorer import _footage
from streamav_utils.explorer._view import View
from streamav_utils.timeline import Span

LEFT, RIGHT = 0.115, 0.955
"""Where the time axis starts and ends, as shares of the figure's width."""

_WIDTH = 11.0
_AXIS_WIDTH = _WIDTH * (RIGHT - LEFT)
_GAP = 0.06
_INK, _GREY, _PALE = "#1c2430", "#5d6878", "#eef1f5"
_MODE_COLOURS = dict(
    zip(
        FAILURE_MODES,
        ("#8c564b", "#d1352b", "#7b4fb3", "#00858f", "#d98200", "#c2459b", "#6b7a00", "#1b4f9c"),
        strict=True,
    )
)
_SIGNAL_OF = {
    **dict.fromkeys(["Motion", "Freeze", "Cuts", "PictureLoop", "SC", "BC"], "motion"),
    **dict.fromkeys(["Black", "Flashes"], "brightness"),
    **dict.fromkeys(["Dropouts", "Clicks", "Clipping", "LoudnessJumps", "SoundLoop"], "loudness"),
    "ColourDrift": "colour_drift",
    "DetailLoss": "detail_loss",
    "IdentityDrift": "identity_drift",
    "Seam": "seam",
    "AudioSeam": "audio_seam",
    "AVSync-Dense": "AVSync-Dense offset",
}
_AT_BOUNDARIES = ("seam", "audio_seam", "NBC")
_DEFAULT_CURVES = 4
_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 8.5,
    "font.family": _FONTS,
    "axes.grid": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}

_Lane = tuple[float, Callable[[Axes], None]]


def default_curves(view: View, metric: str | None) -> list[str]:
    """The metric's own curve, those behind the longest events, then some that are always telling."""
    lengths = (view.events["end_s"] - view.events["start_s"]).groupby(view.events["metric"]).sum()
    metrics = [(metric or "").removesuffix("-D"), *lengths.sort_values(ascending=False, kind="stable").index]
    names = [name for one in metrics for name in (one, _SIGNAL_OF.get(one, ""))]
    names += ["motion", "colour_drift", "loudness", *view.curves]
    return [name for name in dict.fromkeys(names) if name in view.curves][:_DEFAULT_CURVES]


def decode_ahead(views: Sequence[View]) -> None:
    """Fill the caches with what `draw` needs for the whole of these rollouts."""
    span = Span(0.0, max(view.duration_s for view in views))
    for view in views:
        if view.media:
            _footage.filmstrip(view.media, span, _slots(view), None, view._cache)
        if view.media and view.media.audio:
            _footage.spectrogram(view.media, span, view._cache)


def draw(
    views: Sequence[View],
    curves: Sequence[str],
    span: Span,
    colours: Mapping[str, str],
    focus_s: float | None,
) -> Figure:
    lanes: list[_Lane] = [(0.26, partial(_prompts, views[0], span))] if views[0].prompts else []
    for view in views:
        lanes.append((0.2, partial(_heading, view, colours[view.case["model_id"]])))
        if view.media:
            height = _AXIS_WIDTH / _slots(view) * view.media.height / view.media.width
            lanes.append((min(height, 1.4), partial(_filmstrip, view, span, focus_s)))
        if view.media and view.media.audio:
            lanes.append((0.72, partial(_spectrogram, view, span)))
        rows = view.events["kind"].nunique() + bool(_boundaries(view))
        lanes += [(0.16 * rows + 0.04, partial(_events, view, span))] if rows else []
    lanes += [(0.52, partial(_curve, views, name, span, colours)) for name in curves]
    if len(lanes) == len(views):
        lanes.append((0.1, lambda axes: None))

    total = sum(height + _GAP for height, _ in lanes) + 0.6
    with mpl.rc_context(_STYLE):
        figure, top = Figure((_WIDTH, total), facecolor="white"), total - 0.04
        for height, paint in lanes:
            top -= height + _GAP
            axes = figure.add_axes((LEFT, (top + _GAP) / total, RIGHT - LEFT, height / total))
            axes.set(xticks=[], yticks=[], facecolor="white")
            axes.spines[:].set(color="#c9cfd7", linewidth=0.6)
            paint(axes)
            axes.set_xlim(*span)
            _mark_time(axes, views[0], span)
        axes.set_axis_on()
        axes.xaxis.set_major_locator(MaxNLocator(12, steps=[1, 1.5, 2, 3, 5, 10]))
        axes.tick_params(axis="x", bottom=True, length=3, labelsize=8.5, colors=_GREY)
        axes.set_xlabel("Time (s)", fontsize=8.5, labelpad=1, color=_GREY)
        _legend(figure, views)
    figure.set_label(_DRAWN + _inputs(views, curves, [span, dict(colours), focus_s]))
    return figure


def _inputs(views: Sequence[View], curves: Sequence[str], settings: list[object]) -> str:
    """A digest of all that a figure shows, by which the report reuses the files of its last run."""
    shown = [
        [str(view.case), view.media and view.media.content_hash, view.warning, view.events.to_csv()]
        + [(name, view.curves[name].to_csv()) for name in curves if name in view.curves]
        for view in views
    ]
    code = [file_digest(Path(file)) for file in (__file__, _footage.__file__)]
    return digest([shown, list(curves), settings, code, mpl.__version__, _FONTS])


def _slots(view: View) -> int:
    assert view.media is not None
    return 10 if view.media.width > view.media.height else 14


def _boundaries(view: View) -> list[float]:
    return json.loads(view.case.get("boundaries") or "[]")


def _cut(text: str, length: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: max(length - 1, 0)] + "…"


def _label(axes: Axes, text: str, y: float = 0.5, **style: Any) -> None:
    place: dict[str, Any] = {
        "transform": axes.get_yaxis_transform() if style else axes.transAxes,
        "ha": "right",
        "va": "center",
        "color": _INK,
    }
    axes.text(-0.008, y, _cut(text.replace("_", " "), 19), **place | style)


def _message(axes: Axes, error: Exception) -> None:
    axes.text(0.01, 0.5, _cut(str(error), 150), transform=axes.transAxes, va="center", color="#a33c00")


def _right_ticks(axes: Axes) -> None:
    axes.tick_params(axis="y", left=False, labelleft=False, labelright=True, labelsize=7, pad=0, colors=_GREY)


def _mark_time(axes: Axes, view: View, span: Span) -> None:
    """Prompt switches cross every lane but the pictures; so does the tail that was not scored."""
    if not axes.axison or axes.get_label() == "pictures":
        return
    switches = [prompt.span.start_s for prompt in view.prompts if prompt.span.start_s > span.start_s]
    style: dict[str, Any] = {
        "colors": "white" if axes.images else _INK,
        "linewidth": 0.7,
        "linestyles": (0, (4, 3)),
    }
    limits = axes.get_ylim()
    axes.vlines(switches, *limits, **style)
    if (scored_s := view.case.get("scored_s", span.end_s)) < min(span.end_s, view.duration_s) - 0.5:
        axes.axvspan(scored_s, span.end_s, facecolor="none", edgecolor="#c9cfd7", hatch="///", linewidth=0)
    axes.set(xlim=span, ylim=limits)


def _prompts(view: View, span: Span, axes: Axes) -> None:
    _label(axes, "prompts")
    for number, prompt in enumerate(view.prompts):
        start_s, end_s = max(prompt.span.start_s, span.start_s), min(prompt.span.end_s, span.end_s)
        if end_s > start_s:
            patch = axes.axvspan(start_s, end_s, color=("#dde5f0", _PALE)[number % 2], linewidth=0)
            room = int((end_s - start_s) / span.duration_s * _AXIS_WIDTH * 16) - 1
            text = _cut(f"{prompt.name} {prompt.text}", max(room, len(prompt.name) + 1))
            words = axes.text(
                start_s + 0.004 * span.duration_s, 0.47, text, va="center", size=8, clip_on=True
            )
            words.set_clip_path(patch)


def _heading(view: View, colour: str, axes: Axes) -> None:
    axes.set_axis_off()
    notes = [view.warning, "no sound" if view.media and not view.media.audio else ""]
    place: dict[str, Any] = {"transform": axes.transAxes, "va": "center"}
    name = _cut(view.name, 100)
    axes.text(0, 0.3, name, color=colour, weight="bold", size=9.5, **place)
    room = max(int(150 - 1.45 * len(name)), 12)
    axes.text(
        1, 0.3, _cut("; ".join(filter(None, notes)), room), color="#a33c00", ha="right", size=8, **place
    )


def _filmstrip(view: View, span: Span, focus_s: float | None, axes: Axes) -> None:
    _label(axes, "picture")
    axes.set_label("pictures")
    assert view.media is not None
    try:
        strip = _footage.filmstrip(view.media, span, _slots(view), focus_s, view._cache)
    except MediaError as error:
        return _message(axes, error)
    if strip:
        slots, times, pictures = zip(*strip, strict=True)
        framed = [np.pad(picture, ((1, 1), (1, 1), (0, 0)), constant_values=110) for picture in pictures]
        axes.imshow(np.hstack(framed), extent=(span.start_s, slots[-1].end_s, 0, 1), aspect="auto")
        box = {"facecolor": "black", "alpha": 0.55, "pad": 1, "linewidth": 0}
        for slot, time_s in zip(slots, times, strict=True):
            axes.text(
                slot.start_s + 0.04 * slot.duration_s, 0.07, f"{time_s:.1f}", c="white", size=7, bbox=box
            )
    return None


def _spectrogram(view: View, span: Span, axes: Axes) -> None:
    _label(axes, "sound")
    assert view.media is not None and view.media.audio is not None
    try:
        decibels = _footage.spectrogram(view.media, span, view._cache)
    except MediaError as error:
        return _message(axes, error)
    edges = np.log(_footage.BAND_EDGES_HZ)
    style: dict[str, Any] = {"cmap": "magma", "vmin": -90, "vmax": -10, "aspect": "auto", "origin": "lower"}
    axes.imshow(decibels, extent=(*span, edges[0], edges[-1]), interpolation="nearest", **style)
    axes.set_yticks(np.log([200, 1000, 5000]), ["200 Hz", "1 kHz", "5 kHz"])
    axes.set_ylim(edges[0], min(edges[-1], np.log(view.media.audio.rate / 2)))
    return _right_ticks(axes)


def _events(view: View, span: Span, axes: Axes) -> None:
    """One row for each kind. An event too short to see is widened."""
    kinds = dict(list(view.events.groupby("kind", sort=False)))
    for row, (kind, events) in enumerate(kinds.items()):
        widths = np.maximum(events["end_s"] - events["start_s"], 0.003 * span.duration_s)
        colours = [_MODE_COLOURS.get(mode, _GREY) for mode in events["failure_mode"]]
        bars = list(zip(events["start_s"], widths, strict=True))
        axes.broken_barh(bars, (row - 0.36, 0.72), facecolors=colours, linewidth=0)
        _label(axes, str(kind), row, size=8)
    if boundaries := _boundaries(view):
        axes.vlines(boundaries, len(kinds) - 0.3, len(kinds) + 0.3, colors=_GREY, linewidth=0.6)
        _label(axes, "chunk boundaries", len(kinds), size=8, color=_GREY)
    axes.set_ylim(len(kinds) + bool(boundaries) - 0.4, -0.6)


def _curve(views: Sequence[View], name: str, span: Span, colours: Mapping[str, str], axes: Axes) -> None:
    _label(axes, name)
    axes.set_gid(name)
    for order, view in enumerate(views):
        if (rows := view.curves.get(name)) is None:
            continue
        style: dict[str, Any] = {"color": colours[view.case["model_id"]], "zorder": 3 - order / 10}
        if "time_s" not in rows:
            axes.hlines(rows["value"], rows["start_s"], rows["end_s"], linewidth=2 + 1.5 * order, **style)
        elif name in _AT_BOUNDARIES:
            axes.plot(rows["time_s"], rows["value"], ".", markersize=4, **style)
        else:
            axes.plot(rows["time_s"], rows["value"], linewidth=1.1, **style)
    axes.margins(y=0.15)
    axes.yaxis.set_major_locator(MaxNLocator(3, min_n_ticks=2))
    axes.ticklabel_format(axis="y", style="plain", useOffset=False)
    _right_ticks(axes)


def _legend(figure: Figure, views: Sequence[View]) -> None:
    modes = {mode for view in views for mode in view.events["failure_mode"]}
    handles: list[Any] = [
        Patch(color=colour, label=mode) for mode, colour in _MODE_COLOURS.items() if mode in modes
    ]
    if len(views[0].prompts) > 1:
        handles.append(
            Line2D([], [], color=_INK, linewidth=0.7, linestyle=(0, (4, 3)), label="prompt switch")
        )
    if views[0].case.get("scored_s", np.inf) < views[0].duration_s - 0.5:
        handles.append(Patch(facecolor="none", edgecolor="#c9cfd7", hatch="///", label="not scored"))
    if handles:
        style: dict[str, Any] = {
            "fontsize": 7.5,
            "frameon": False,
            "handlelength": 1.2,
            "columnspacing": 1.2,
            "borderpad": 0,
            # Without an anchor, the legend would follow the saved page's edge down into the caveat.
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": figure.transFigure,
        }
        figure.legend(handles=handles, loc="lower center", ncols=min(len(handles), 7), **style)
