"""The ipywidgets panel: choose a rollout at the top, and a moment of it below."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import pandas as pd

from streamav_utils._files import safe_name
from streamav_utils.analysis.events import FAILURE_MODES
from streamav_utils.errors import InputError
from streamav_utils.explorer import _html
from streamav_utils.explorer._ranking import ROLLOUT
from streamav_utils.explorer._timeline import decode_ahead, default_curves
from streamav_utils.explorer._view import View
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.explorer._explorer import Explorer

_LISTED = 300
_LEAD_IN_S = 1.5
_LENGTHS_S = (3, 6, 15, 30, 60)
_NONE = ""  # ipywidgets takes a value of None to mean that nothing is selected


class Panel:
    def __init__(self, explorer: "Explorer", baseline: str | None, clips: Path | None, label: str) -> None:
        self._explorer, self._clips = explorer, clips
        self._views: list[View] = []
        self._moment: tuple[float | None, bool] = (None, False)
        self._busy = False
        self._background = ThreadPoolExecutor(1)
        self._ahead: dict[tuple[str, ...], Future[None]] = {}
        explorer.rank(baseline=baseline)  # names a mistyped baseline

        systems = [(name, name) for name in explorer.systems]
        metrics = [(_titled(explorer, name), name) for name in explorer.metrics]
        counts = explorer.events["failure_mode"].value_counts()
        modes = [(f"{mode} ({counts.get(mode, 0)})", mode) for mode in FAILURE_MODES]
        levels = [
            (f"{factor.replace('_', ' ')}: {level}", (factor, level))
            for factor, found in explorer.taxonomy.items()
            for level in found
        ]
        drops = [(f"largest drop from {name}", name) for name in explorer.systems if len(systems) > 1]
        self.system = _menu("System", "all", systems)
        self.metric = _menu("Metric", "seconds in failure", metrics, explorer.default_metric)
        self.mode = _menu("Failure mode", "any", modes)
        self.taxonomy = _menu("Taxonomy", "any", levels)
        self.sort = _menu("Sort by", "worst score", drops, baseline if drops else None)
        self.beside = _menu("Beside", "nothing", systems, baseline)
        self.rollout = widgets.Select(rows=6, layout={"width": "auto"}).add_class("sx-list")
        self.event = widgets.Select(layout={"width": "auto", "height": "245px"}).add_class("sx-list")
        self.start = widgets.FloatText(description="Play from (s)", step=0.5, **_sized("175px"))
        self.length = widgets.Dropdown(
            options=[(f"{seconds} s", seconds) for seconds in _LENGTHS_S],
            value=6,
            description="for",
            **_sized("105px"),
        )
        self.zoom = widgets.Checkbox(
            description="Zoom to the excerpt", indent=False, layout={"width": "160px"}
        )
        self.export = widgets.Button(description="Export clip", icon="download", layout={"width": "115px"})
        self.curves = widgets.TagsInput(allow_duplicates=False)
        self.count, self.status, self.players, self.timeline, self.texts = (widgets.HTML() for _ in range(5))
        self.widget = self._lay_out(label)

        for menu in (self.system, self.metric, self.mode, self.taxonomy):
            self._on(menu, self._list)
        self._on(self.sort, self._sort)
        self._on(self.rollout, self._open)
        self._on(self.beside, self._pair)
        self._on(self.event, self._jump)
        self._on(self.start, self._scrub)
        self._on(self.length, lambda: self._show(redraw=self.zoom.value))
        self._on(self.zoom, self._draw)
        self._on(self.curves, self._draw)
        self.export.on_click(lambda _: self._act(self._export))
        self._act(self._list)

    def _lay_out(self, label: str) -> widgets.Widget:
        def grid(columns: str, *children: widgets.Widget) -> widgets.Widget:
            layout = {"grid_template_columns": columns, "grid_gap": "0 8px", "overflow": "visible"}
            return widgets.GridBox(children, layout=layout)

        menus = self.system, self.metric, self.sort, self.mode, self.taxonomy, self.beside
        controls = self.start.add_class("sx-from"), self.length, self.zoom, self.export, self.status
        self._case = widgets.VBox(
            [
                grid("minmax(0, 7fr) minmax(0, 3fr)", self.players, self.event),
                grid("auto auto auto auto minmax(0, 1fr)", *controls),
                self.timeline,
                grid("auto minmax(0, 1fr)", widgets.Label("Curves"), self.curves),
                self.texts,
            ]
        )
        caveat = widgets.HTML(_html.style() + _html.note(label, warning=True))
        parts = caveat, grid("repeat(3, minmax(0, 1fr))", *menus), self.rollout, self.count, self._case
        return widgets.VBox(parts).add_class("sx-root")

    def _on(self, widget: widgets.Widget, action: Callable[[], None]) -> None:
        widget.observe(lambda _: self._act(action), "value")

    def _act(self, action: Callable[[], None]) -> None:
        """Run one user's action. The widgets that it sets in turn trigger nothing."""
        if not self._busy:
            with self._working():
                action()

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._busy, self.status.value = True, (waiting := _html.note("Working…"))
        try:
            yield
        except Exception as error:  # JupyterLab would otherwise hide it in its log
            expected = isinstance(error, InputError)
            self.status.value = _html.note(str(error) if expected else repr(error), warning=True)
            if not expected:
                raise
        finally:
            self._busy = False
            if self.status.value == waiting:
                self.status.value = ""

    def _sort(self) -> None:
        self.beside.value = self.sort.value or self.beside.value
        self._list()

    def _list(self) -> None:
        ranking = self._explorer.rank(
            self.metric.value or None,
            system=self.system.value or None,
            failure_mode=self.mode.value or None,
            taxonomy=dict([self.taxonomy.value]) if self.taxonomy.value else None,
            baseline=self.sort.value or None,
        )
        self.rollout.options = _rollout_options(ranking.head(_LISTED), self.metric.value)
        self.rollout.index = 0 if len(ranking) else None
        text = f"{ranking['value'].count()}/{len(ranking)} rollouts scored, worst first."
        if ranking.empty:
            own = self.system.value and self.system.value == self.sort.value
            text = "The baseline has no drop from itself." if own else "No rollout matches these filters."
        self.count.value = _html.note(text + f" The first {_LISTED} are listed." * (len(ranking) > _LISTED))
        self._open()

    def _open(self) -> None:
        self._case.layout.display = None if self.rollout.value else "none"
        self._views, self.players.value = [], ""
        if self.rollout.value is None:
            return
        if self.rollout.value in self._ahead:
            wait([self._ahead[self.rollout.value]])
        view, metric = self._explorer.open(*self.rollout.value), self.metric.value or None
        self._views = [view]
        event = view.worst_event(metric, self.mode.value or None)
        part = self._explorer.worst_part(view, metric)
        # A low score is best explained by its own worst stretch, unless it has an event of its own.
        if part and event is not None and event["metric"] != metric and not self.mode.value:
            event = None
        self.event.options = _event_options(view.events)
        self.event.index = None if event is None else event.name
        self._aim(event, part.start_s if part else 0.0, play=False)
        self.curves.value = []
        self.curves.allowed_tags = list(view.curves)
        self.curves.value = default_curves(view, metric)
        self._pair()
        self._look_ahead()

    def _look_ahead(self) -> None:
        """Decode the next rollout while this one is watched. Whatever fails is met again when it is opened."""

        def prepare(key: tuple[str, ...], beside: str | None) -> None:
            view = self._explorer.open(*key)
            decode_ahead([view, *filter(None, [self._explorer.counterpart(view, beside)])])

        for earlier in self._ahead.values():
            earlier.cancel()
        following = self.rollout.options[self.rollout.index + 1 :][:1]
        self._ahead = {
            key: self._background.submit(prepare, key, self.beside.value or None) for _, key in following
        }

    def _pair(self) -> None:
        if self._views:
            view, system = self._views[0], self.beside.value or None
            other = self._explorer.counterpart(view, system)
            self._views = [view, other] if other else [view]
            self._show(redraw=True)
            if not other and system not in (None, view.case["model_id"]):
                self.status.value = _html.note(f"{system} has no rollout of this case.", warning=True)

    def _aim(self, event: pd.Series | None, otherwise_s: float, play: bool) -> None:
        start_s, focus_s = otherwise_s, None
        if event is not None:
            start_s = event["start_s"] - _LEAD_IN_S
            focus_s = (event["start_s"] + event["end_s"]) / 2
        self.start.value, self._moment = round(start_s, 1), (focus_s, play)

    def _jump(self) -> None:
        if self.event.index is not None:
            self._aim(self._views[0].events.iloc[self.event.index], 0.0, play=True)
            self._show(redraw=self.zoom.value)

    def _scrub(self) -> None:
        self.event.index = None
        self._aim(None, self.start.value, play=True)
        self._show(redraw=self.zoom.value)

    @property
    def _excerpt(self) -> Span:
        duration_s = max(view.duration_s for view in self._views)
        start_s = max(0.0, min(self.start.value, round(duration_s - 1, 1)))
        return Span(start_s, min(start_s + self.length.value, duration_s))

    def _show(self, redraw: bool) -> None:
        span, (focus_s, play) = self._excerpt, self._moment
        self.start.value, self._moment = span.start_s, (focus_s, False)
        self.texts.value = _html.texts(self._views, span)

        def fill_players() -> None:
            self.players.value = _html.players(self._views, span, play)

        with ThreadPoolExecutor(1) as pool:  # the excerpt can play before matplotlib has finished
            filled = pool.submit(fill_players)
            if redraw:
                self._draw()
            filled.result()

    def _draw(self) -> None:
        view, zoom = self._views[0], self.zoom.value
        span = self._excerpt if zoom else Span(0.0, max(one.duration_s for one in self._views))
        focus_s = self._moment[0] if zoom else None
        figure = self._explorer.plot(*self._views, curves=self.curves.value, span=span, focus_s=focus_s)
        self.timeline.value = _html.timeline(figure, view.name, span)

    def _export(self) -> None:
        span, paths = self._excerpt, []
        playable = [view for view in self._views if view.media and span.start_s < view.duration_s]
        for view in playable or self._views[:1]:
            name = "_".join(safe_name(view.case[key]) for key in ROLLOUT)
            folder = self._clips or Path(view.case["folder"]) / "clips"
            paths.append(view.export(*span, folder / f"{name}_{span.start_s:.1f}-{span.end_s:.1f}s.mp4"))
        self.status.value = _html.exported(paths)


def _sized(width: str) -> dict[str, Any]:
    return {"layout": {"width": width}, "style": {"description_width": "initial"}}


def _menu(
    name: str, blank: str, options: Sequence[tuple[str, Any]], value: str | None = None
) -> widgets.Dropdown:
    return widgets.Dropdown(
        options=[(blank, _NONE), *options],
        value=value or _NONE,
        description=name,
        layout={"width": "auto"},
        style={"description_width": "7em"},
    )


def _titled(explorer: "Explorer", name: str) -> str:
    return f"{name}: {explorer.table[name].title}" if name in explorer.table else name


def _rollout_options(ranking: pd.DataFrame, metric: str) -> list[tuple[str, tuple[str, ...]]]:
    seeds, lines = ranking["seed"].nunique() > 1, []
    for place, row in enumerate(ranking.to_dict("records"), 1):
        cells = [f"{place:>3}", row["model_id"], row["case_id"], f"seed {row['seed']}" if seeds else ""]
        value = f"{metric} {row['value']:.3f}" if metric else f"{row['value']:.1f} s in failure"
        cells.append("unscored" if pd.isna(row["value"]) else value)
        if "drop" in row:
            cells.append("no drop known" if pd.isna(row["drop"]) else f"drop {row['drop']:+z.3f}")
        events = "" if pd.isna(row["events"]) else f"{row['events']} event{'s' * (row['events'] != 1)}"
        lines.append([*cells, events, row["reason"][:90]])
    return list(zip(_aligned(lines), map(tuple, ranking[ROLLOUT].to_numpy()), strict=True))


def _event_options(events: pd.DataFrame) -> list[tuple[str, int]]:
    lines = [
        [
            f"{row.start_s:5.1f} s",
            row.kind.replace("_", " "),
            f"{row.end_s - row.start_s:5.2f} s",
            row.note[:120],
        ]
        for row in events.itertuples()
    ]
    return list(zip(_aligned(lines), range(len(lines)), strict=True))


def _aligned(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = (
        [cell.ljust(width) for cell, width in zip(line, widths, strict=True) if width] for line in lines
    )
    return ["  ".join(cells).rstrip() for cells in padded]
