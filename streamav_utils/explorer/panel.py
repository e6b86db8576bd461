"""The ipywidgets panel: choose a rollout and an event at the top, and watch it below."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from streamav_utils.analysis.wording import aligned
from streamav_utils.errors import InputError
from streamav_utils.explorer import html
from streamav_utils.explorer.timeline import decode_ahead, default_curves
from streamav_utils.explorer.view import LEAD_IN_S, LEAD_OUT_S, RolloutView, middle_of, whole_span
from streamav_utils.files import safe_name
from streamav_utils.messages import for_notebook
from streamav_utils.metrics.curves import curve_of
from streamav_utils.metrics.events import FAILURE_MODES
from streamav_utils.observations import ROLLOUT
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.explorer.widget import Explorer

_LISTED = 300
_MOST_BESIDE = 3
_EXCERPT_S = 6.0
# A longer event is slow to encode, so a rollout opens on its start. A click plays it whole.
_LONGEST_UNASKED_S = 30.0
_NONE = ""  # ipywidgets takes a value of None to mean that nothing is selected
# Choices in the Beside menu that are no system's name.
_BEST, _OTHERS = 1, 2


class Panel:
    """The explorer's widget. It uses only widgets that ipywidgets 7.7 has too, since Colab has that version."""

    def __init__(self, explorer: "Explorer", baseline: str | None, clips: Path | None, label: str) -> None:
        self._explorer, self._clips = explorer, clips
        self._views: list[RolloutView] = []
        self._events = pd.DataFrame()
        self._event: pd.Series | None = None
        # The system of the event that was last clicked, and an end that the user typed since.
        self._clicked = ""
        self._typed_end_s = 0.0
        # The curves on show, and those that the user added or hid, which hold for later rollouts too.
        self._curves: list[str] = []
        self._added: list[str] = []
        self._hidden: set[str] = set()
        self._busy, self._plays = False, count()
        self._background = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[str, ...], Future[None]] = {}
        explorer.rank(baseline=baseline)  # raises if the baseline is mistyped

        self._make_menus(baseline)
        self.rollout = widgets.Select(layout={"width": "auto", "height": "106px"}).add_class("sx-list")
        self.start = widgets.FloatText(description="Play from", step=0.5, **_sized("135px"))
        self.end = widgets.FloatText(description="to (s)", step=0.5, **_sized("110px"))
        self.zoom = widgets.Checkbox(description="Zoom to it", indent=False, layout={"width": "95px"})
        self.curve = widgets.Combobox(description="Add a curve", continuous_update=False, **_sized("230px"))
        self.export = widgets.Button(description="Export clip", layout={"width": "90px"})
        self.export_timeline = widgets.Button(description="Export timeline", layout={"width": "128px"})
        self.command = widgets.Text().add_class("sx-command")
        self.count, self.events, self.players, self.working = (widgets.HTML() for _ in range(4))
        self.status, self.timeline, self.chips, self.texts = (widgets.HTML() for _ in range(4))
        self.widget = self._lay_out(label)

        for menu in (self.system, self.metric, self.mode, self.taxonomy, self.sort):
            self._on(menu, self._list)
        for menu in self.beside:
            self._on(menu, self._compare)
        self._on(self.rollout, self._open)
        self._on(self.command, self._obey)
        self._on(self.start, lambda: self._play_from(self.start.value))
        self._on(self.end, self._play_until)
        self._on(self.zoom, self._draw)
        self._on(self.curve, self._add_curve)
        self.export.on_click(lambda _: self._act(self._export))
        self.export_timeline.on_click(lambda _: self._act(self._export_timeline))
        self._act(self._list)

    def _make_menus(self, baseline: str | None) -> None:
        explorer = self._explorer
        systems: list[tuple[str, Any]] = [(name, name) for name in explorer.systems]
        metrics = [(_titled(explorer, name), name) for name in explorer.metrics]
        counts = explorer.events["failure_mode"].value_counts()
        known_modes = dict.fromkeys([*FAILURE_MODES, *filter(None, counts.index)])
        modes = [(f"{mode} ({counts.get(mode, 0)})", mode) for mode in known_modes]
        levels = [
            (f"{factor.replace('_', ' ')}: {level}", (factor, level))
            for factor, found in explorer.taxonomy.items()
            for level in found
        ]
        several = len(systems) > 1
        drops = [(f"largest drop from {name}", name) for name in explorer.systems if several]
        groups = [("the system that did best", _BEST), ("the others (up to three)", _OTHERS)] * several
        self.system = _menu("System", "all", systems)
        self.metric = _menu("Metric", "seconds in failure", metrics, explorer.default_metric)
        self.mode = _menu("Failure mode", "any", modes)
        self.taxonomy = _menu("Taxonomy", "any", levels)
        self.sort = _menu("Sort by", "worst score", drops, baseline if several else None)
        self.beside = [_menu("Beside", "nothing", groups + systems, (baseline or _BEST) if several else None)]
        self.beside += [_menu("and", "nothing", systems) for _ in systems[2 : _MOST_BESIDE + 1]]

    def _lay_out(self, label: str) -> widgets.Widget:
        def grid(columns: str, *children: widgets.Widget) -> widgets.Widget:
            layout = {"grid_template_columns": columns, "grid_gap": "0 4px", "overflow": "visible"}
            return widgets.GridBox(children, layout=layout)

        menus = self.system, self.metric, self.sort, self.mode, self.taxonomy, *self.beside
        controls = self.start, self.end, self.zoom, self.curve, self.export, self.export_timeline
        row = widgets.HBox(controls, layout={"flex_flow": "row wrap", "align_items": "center"})
        below = self.status, self.timeline, self.chips, self.texts, self.working.add_class("sx-working")
        self._case = widgets.VBox([self.players, row, *below]).add_class("sx-case")
        parts = (
            widgets.HTML(html.assets() + html.note(label, warning=True)),
            grid("repeat(4, minmax(0, 1fr))", *menus),
            self.count,
            grid("minmax(0, 11fr) minmax(0, 9fr)", self.rollout, self.events),
            self._case,
            self.command,
        )
        return widgets.VBox(parts).add_class("sx-root")

    def _on(self, widget: widgets.Widget, action: Callable[[], None]) -> None:
        widget.observe(lambda _: self._act(action), "value")

    def _act(self, action: Callable[[], None]) -> None:
        """Run one user's action. The widgets that it sets in turn trigger nothing."""
        if self._busy:
            return
        self._busy, self.working.value, self.status.value = True, html.note("Working…"), ""
        try:
            action()
        except Exception as error:  # JupyterLab would otherwise hide it in its log
            expected = isinstance(error, InputError)
            self.status.value = html.note(str(error) if expected else repr(error), warning=True)
            if not expected:
                raise
        finally:
            self._busy, self.working.value = False, ""

    def _obey(self) -> None:
        """Act on a click in the HTML, which panel.js sends as `<time> <verb> <number>`."""
        _, verb, number = self.command.value.split()
        if verb == "time":
            self._typed_end_s = 0.0
            self._play_from(float(number))
        elif verb == "event":
            heard, self._event = self._heard, self._events.iloc[int(number)]
            self._clicked, self._typed_end_s = self._event["model_id"], 0.0
            self.start.value, self.end.value = _around(self._event)
            self._hidden.discard(self._event_curve())
            self._show(play=True, redraw=heard != self._heard or self._wanted_curves() != self._curves)
        else:
            self._hidden.add(self._curves[int(number)])
            self._draw()

    def _list(self) -> None:
        ranking = self._explorer.rank(
            self.metric.value or None,
            system=self.system.value or None,
            failure_mode=self.mode.value or None,
            taxonomy=dict([self.taxonomy.value]) if self.taxonomy.value else None,
            baseline=self.sort.value or None,
            with_baseline=True,
        )
        self.rollout.options = _rollout_options(ranking.head(_LISTED), self.metric.value)
        self.rollout.index = 0 if len(ranking) else None
        text = f"{ranking['value'].count()}/{len(ranking)} rollouts scored, worst first."
        text += f" The first {_LISTED} are listed." * (len(ranking) > _LISTED)
        self.count.value = html.note(text if len(ranking) else "No rollout matches these filters.")
        self._open()

    def _open(self) -> None:
        self._case.layout.display = None if self.rollout.value else "none"
        self._views, self.players.value, self.events.value = [], "", ""
        if self.rollout.value is None:
            return
        if self.rollout.value in self._ahead:
            wait([self._ahead[self.rollout.value]])
        self._views, self._clicked, self._typed_end_s = [self._explorer.open(*self.rollout.value)], "", 0.0
        self._event, (self.start.value, self.end.value) = self._opening(self._views[0])
        self._compare()
        self._look_ahead()

    def _opening(self, view: RolloutView) -> tuple[pd.Series | None, Span]:
        """The event, if any, and the excerpt that a rollout opens with."""
        metric = self.metric.value or None
        event = view.worst_event(metric, self.mode.value or None)
        part = self._explorer.worst_part(view, metric)
        # A low score is best explained by its own worst stretch, unless it has an event of its own.
        if event is None or (part and event["metric"] != metric and not self.mode.value):
            return None, _seconds_from(part.start_s if part else 0.0)
        span = _around(event)
        span = span if span.duration_s <= _LONGEST_UNASKED_S else _seconds_from(span.start_s)
        return pd.Series({"model_id": view.case["model_id"], **event}), span

    def _beside(self, view: RolloutView) -> list[str]:
        """The systems to show beside a rollout. Those chosen by name come before those of a group."""
        names = [menu.value for menu in self.beside]
        if names[0] == _BEST:
            names = names[1:] + self._explorer.best_others(view, self.metric.value or None)[:1]
        elif names[0] == _OTHERS:
            names = names[1:] + self._explorer.peers(view, _MOST_BESIDE)
        others = [name for name in dict.fromkeys(names) if name not in (_NONE, view.case["model_id"])]
        return others[:_MOST_BESIDE]

    def _look_ahead(self) -> None:
        """Decode the next rollout while this one is watched. Whatever fails is met again when it is opened."""

        def prepare(key: tuple[str, ...]) -> None:
            view = self._explorer.open(*key)
            others = [self._explorer.counterpart(view, name) for name in self._beside(view)]
            views = [view, *filter(None, others)]
            decode_ahead(views)
            html.players(views, _within(self._opening(view)[1], views))

        for earlier in self._ahead.values():
            earlier.cancel()
        following = self.rollout.options[self.rollout.index + 1 :][:1]
        self._ahead = {key: self._background.submit(prepare, key) for _, key in following}

    def _compare(self) -> None:
        if not self._views:
            return
        view = self._views[0]
        others = {name: self._explorer.counterpart(view, name) for name in self._beside(view)}
        self._views = [view, *filter(None, others.values())]
        self._list_events()
        self._show(play=False, redraw=True)
        if lacking := [name for name, other in others.items() if other is None]:
            self.status.value = html.note(f"{', '.join(lacking)}: no rollout of this case.", warning=True)

    def _list_events(self) -> None:
        mode = self.mode.value
        events = pd.concat([view.events.assign(model_id=view.case["model_id"]) for view in self._views])
        events = events[events["failure_mode"] == mode] if mode else events
        self._events = events.sort_values("start_s", kind="stable", ignore_index=True)
        same = [] if self._event is None else self._events.index[self._events.eq(self._event).all(axis=1)]
        empty = self._views[0].failure or "No event was found."
        self.events.value = html.events(self._events, next(iter(same), None), len(self._views) > 1, empty)

    def _play_from(self, start_s: float) -> None:
        self._event, (self.start.value, self.end.value) = None, _seconds_from(start_s)
        if self._typed_end_s > self.start.value:
            self.end.value = self._typed_end_s
        self._show(play=True, redraw=False)

    def _play_until(self) -> None:
        self._typed_end_s = self.end.value
        if self.end.value <= self.start.value:
            raise InputError(f'Set "Play from" to a time before {self.end.value:g} s.')
        self._show(play=True, redraw=False)

    @property
    def _heard(self) -> int:
        """The place of the rollout whose sound is played, drawn and exported: the clicked one's, if it has any."""
        names = [view.case["model_id"] if view.media and view.media.audio else None for view in self._views]
        return names.index(self._clicked) if self._clicked in names else 0

    @property
    def _excerpt(self) -> Span:
        return _within(Span(self.start.value, self.end.value), self._views)

    def _show(self, play: bool, redraw: bool) -> None:
        """Load the players, and draw the time axis again if asked to or zoomed."""
        span = self._excerpt
        self.start.value, self.end.value = span.start_s, math.ceil(10 * span.end_s) / 10
        self.texts.value = html.texts(self._views, span)

        def fill_players() -> None:
            # The comment makes the same excerpt a new value, so that it plays again.
            players = html.players(self._views, span, self._heard, play)
            self.players.value = f"{players}<!-- {next(self._plays)} -->"

        with ThreadPoolExecutor(1) as pool:  # the excerpt can play before matplotlib has finished
            filled = pool.submit(fill_players)
            if redraw or self.zoom.value:
                self._draw()
            filled.result()

    @property
    def _available(self) -> list[str]:
        return list(dict.fromkeys(name for view in self._views for name in view.curves))

    def _event_curve(self) -> str:
        return "" if self._event is None else curve_of(self._event["metric"], self._available)

    def _wanted_curves(self) -> list[str]:
        """The chosen event's curve and the user's, made up to two with the usual ones."""
        usual = default_curves(self._views[0], self.metric.value or None)
        chosen = [name for name in (self._event_curve(), *self._added) if name in self._available]
        names = list(dict.fromkeys([*chosen, *usual]))[: max(len(set(chosen)), 2)]
        return [name for name in names if name not in self._hidden]

    def _add_curve(self) -> None:
        typed, self.curve.value = self.curve.value.strip(), ""
        if not typed:
            return
        if not (name := curve_of(typed, self._available)):
            raise InputError(f"There is no curve {typed!r} here; choose from {', '.join(self._available)}.")
        self._added.append(name)
        self._hidden.discard(name)
        self._draw()

    def _plot(self, compact: bool) -> tuple[Figure, Span]:
        span, focus_s = whole_span(self._views), None
        if self.zoom.value:
            span, focus_s = self._excerpt, middle_of(self._event)
        view, *others = self._views
        options: dict[str, Any] = {"curves": self._curves, "span": span, "focus_s": focus_s}
        return self._explorer.plot(view, others, compact=compact, heard=self._heard, **options), span

    def _draw(self) -> None:
        self._curves, self.curve.options = self._wanted_curves(), self._available
        figure, span = self._plot(compact=True)
        self.timeline.value = html.timeline(figure, self._views[0].name, span)
        self.chips.value = html.chips(self._curves)

    def _new_path(self, span: Span, suffix: str) -> Path:
        """A name that no file has yet, so that an export replaces nothing."""
        case = self._views[0].case
        names = [*(view.case["model_id"] for view in self._views), case["case_id"], case["seed"]]
        stem = f"{'_'.join(safe_name(name)[:30] for name in names)}_{span.start_s:.1f}-{span.end_s:.1f}s"
        folder = self._clips or Path(case["folder"]) / "clips"
        paths = (folder / f"{stem}{f'_{number}' * (number > 1)}{suffix}" for number in count(1))
        return next(path for path in paths if not path.exists())

    def _export(self) -> None:
        span, (view, *others) = self._excerpt, self._views
        path = view.export(*span, self._new_path(span, ".mp4"), beside=others, heard=self._heard)
        self.status.value = html.exported([path])

    def _export_timeline(self) -> None:
        figure, span = self._plot(compact=False)
        paths = [self._new_path(span, suffix) for suffix in (".png", ".pdf")]
        try:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                with matplotlib.rc_context({"pdf.fonttype": 42}):  # publishers refuse Type 3 fonts
                    figure.savefig(path, dpi=200)
        except OSError as error:
            raise InputError(f"cannot export the timeline: {error}") from None
        self.status.value = html.exported(paths)


def _seconds_from(start_s: float) -> Span:
    start_s = round(max(start_s, 0.0), 1)
    return Span(start_s, start_s + _EXCERPT_S)


def _around(event: pd.Series) -> Span:
    """The whole of an event, with a little before and after."""
    shortest = _seconds_from(event["start_s"] - LEAD_IN_S)
    return Span(shortest.start_s, max(shortest.end_s, round(event["end_s"] + LEAD_OUT_S, 1)))


def _within(span: Span, views: Sequence[RolloutView]) -> Span:
    """A span moved inside the longest video, and made at least a second long."""
    length_s = whole_span(views).end_s
    start_s = max(0.0, min(span.start_s, round(length_s - 1, 1)))
    return Span(start_s, min(max(round(span.end_s, 1), start_s + 1), length_s))


def _sized(width: str) -> dict[str, Any]:
    return {"layout": {"width": width}, "style": {"description_width": "initial"}}


def _menu(
    name: str, blank: str, options: Sequence[tuple[str, Any]], value: object = None
) -> widgets.Dropdown:
    choices = [(blank, _NONE), *options]
    return widgets.Dropdown(options=choices, value=value or _NONE, description=name, **_sized("auto"))


def _titled(explorer: "Explorer", name: str) -> str:
    title = explorer.table[name].title if name in explorer.table else name
    return name if title == name else f"{name}: {title}"


def _rollout_options(ranking: pd.DataFrame, metric: str) -> list[tuple[str, tuple[str, ...]]]:
    seeds, lines = ranking["seed"].nunique() > 1, []
    for place, row in enumerate(ranking.to_dict("records"), 1):
        case = row["case_id"] if len(row["case_id"]) <= 28 else row["case_id"][:27] + "…"
        cells = [f"{place:>2}", row["model_id"], case, f"seed {row['seed']}" if seeds else ""]
        value = f"{metric} {row['value']:.3f}" if metric else f"{row['value']:.1f} s in failure"
        cells.append("unscored" if pd.isna(row["value"]) else value + "*" * bool(row["reason"]))
        if "drop" in row:
            cells.append("no drop known" if pd.isna(row["drop"]) else f"drop {row['drop']:+z.3g}")
        events = "" if pd.isna(row["events"]) else f"{row['events']} event{'s' * (row['events'] != 1)}"
        lines.append([*cells, events, for_notebook(row["reason"])[:90]])
    return list(zip(aligned(lines, gap=2), map(tuple, ranking[ROLLOUT].to_numpy()), strict=True))
