"""The explorer's entry point: rank stored rollouts, open one, and draw or browse it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamav_utils.analysis.colours import system_colours
from streamav_utils.cache import Cache
from streamav_utils.errors import InputError, Status
from streamav_utils.explorer.ranking import failed_seconds, taxonomy_index, worst_first
from streamav_utils.explorer.view import RolloutView, find_media, whole_span
from streamav_utils.messages import some
from streamav_utils.metrics import rollout_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.events import FAILURE_MODES, searched
from streamav_utils.metrics.table import METRICS
from streamav_utils.observations import ROLLOUT
from streamav_utils.rollouts import split_step
from streamav_utils.store import Results, load_results
from streamav_utils.store.pooling import comparable
from streamav_utils.timeline import TOLERANCE_S, Span

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_EVENT_TYPES = {
    **dict.fromkeys([*ROLLOUT, "kind"], "str"),
    **dict.fromkeys(["start_s", "end_s", "severity"], "float64"),
    **dict.fromkeys(["failure_mode", "metric", "note"], "str"),
    "lasting": "bool",
}


class Explorer:
    """Browses results, given as folders or as loaded `Results`. It loads no model.

    `systems` and `metrics` narrow them; with `metrics`, only those metrics' events are kept. `videos` is
    where to look for videos that have moved. `cache` is the feature cache's folder, which keeps filmstrips.
    For another benchmark's metrics, `table` defines them, and `scores` (model_id, case_id, seed, metric,
    value) replaces the plain mean of a rollout's parts.

    >>> explorer = Explorer("outputs/results")  # doctest: +SKIP
    >>> explorer.show()  # doctest: +SKIP
    """

    def __init__(
        self,
        results: Results | str | Path | Sequence[str | Path],
        *,
        systems: Iterable[str] | None = None,
        metrics: Iterable[str] | None = None,
        videos: str | Path | None = None,
        cache: str | Path | None = None,
        table: Mapping[str, Metric] = METRICS,
        scores: pd.DataFrame | None = None,
    ) -> None:
        if not isinstance(results, Results):
            results = load_results(*([results] if isinstance(results, str | Path) else results))
        self._results, self._scores, self._cache = results, scores, Cache(cache)
        self._rankings: dict[str | None, pd.DataFrame] = {}
        self._videos = Path(videos).expanduser() if videos else None
        if self._videos and not self._videos.is_dir():
            raise InputError(f"`videos` must be a folder, and there is none at {self._videos}")
        self.table = results.table if table is METRICS else table

        blank = {"failure_mode": "", "metric": "", "note": "", "lasting": False}
        events = results.failures.reindex(columns=list(_EVENT_TYPES)).fillna(blank).astype(_EVENT_TYPES)
        cases, observations = results.cases, results.observations
        if systems is not None:
            kept = [_known("system", name, set(cases["model_id"])) for name in _listed(systems)]
            cases, observations, events = (t[t["model_id"].isin(kept)] for t in (cases, observations, events))
        if metrics is not None:
            spelt = {name.casefold(): name for name in self.table}
            kept = [spelt.get(name.casefold(), name) for name in _listed(metrics)]
            observations, events = (rows[rows["metric"].isin(kept)] for rows in (observations, events))
        self.cases, self.observations, self.events = cases, observations, events
        self.systems: list[str] = sorted(cases["model_id"].unique(), key=_by_model_and_step)

    @cached_property
    def metrics(self) -> list[str]:
        """Those that some rollout has a value of."""
        totals = [] if self._scores is None else self._scores.dropna(subset="value")["metric"].unique()
        computed = self.observations.loc[self.observations["status"] == Status.COMPUTED, "metric"]
        present = [*totals, *computed.unique()]
        return list(dict.fromkeys([*(name for name in self.table if name in present), *present]))

    @cached_property
    def taxonomy(self) -> dict[str, dict[str, set[str]]]:
        """The case ids at each level of each factor."""
        return taxonomy_index(self.cases)

    @cached_property
    def _searched(self) -> pd.DataFrame:
        return searched(self.observations, self.events)

    @cached_property
    def unusable(self) -> pd.DataFrame:
        """The `reason` of each rollout whose video is corrupt or missing."""
        failed = self.observations[self.observations["status"] == Status.GENERATION_FAILURE]
        return failed.drop_duplicates(ROLLOUT)[[*ROLLOUT, "reason"]]

    @cached_property
    def default_metric(self) -> str | None:
        """None, which stands for time in failure, if there are events; else the first metric with a better end."""
        ranked = (name for name in self.metrics if self._direction(name))
        return None if len(self.events) else next(ranked, next(iter(self.metrics), None))

    def rank(
        self,
        metric: str | None = None,
        *,
        system: str | None = None,
        failure_mode: str | None = None,
        taxonomy: Mapping[str, str] | None = None,
        baseline: str | None = None,
        with_baseline: bool = False,
    ) -> pd.DataFrame:
        """Rollouts, worst first. Those without a `value` come last, with the `reason`.

        `value` is a metric's score, or without one the seconds that events cover. With a `baseline`,
        the order is by `drop`, how much worse than that system a rollout did on the same case.
        `with_baseline` lists that system's own rollouts too.
        `failure_mode` keeps the rollouts with such an event, and counts only those events.
        A metric with no better end, such as Motion, is listed from its lowest value.
        """
        events = self.events
        if failure_mode is not None:
            modes = {*FAILURE_MODES, *events["failure_mode"].unique()}
            events = events[events["failure_mode"] == _known("failure mode", failure_mode, modes)]
        counted = self._searched.merge(failed_seconds(events), how="left")
        counted = counted.fillna({"events": 0, "failed_s": 0})
        table = self.cases[ROLLOUT].merge(counted, how="left").astype({"events": "Int64"})
        if metric is None:
            table = table.assign(value=table["failed_s"]).merge(self.unusable, how="left")
            why_not = table["reason"].fillna("no diagnostic was computed")
            table["reason"] = why_not.where(table["value"].isna(), "")
        else:
            table = table.merge(self._values(_known("metric", metric, self.metrics)), how="left")
            table["reason"] = table["reason"].fillna(f"{metric} was not scored")
        baseline = baseline if baseline is None else _known("system", baseline, self.systems)
        higher_is_better = self._direction(metric) != "lower"
        table = worst_first(table.drop(columns="failed_s"), higher_is_better, baseline, self._alike)
        if not with_baseline:
            table = table[table["model_id"] != baseline]
        if system is not None:
            table = table[table["model_id"] == _known("system", system, self.systems)]
        if failure_mode is not None:
            table = table[table["events"].fillna(0) > 0]
        for factor, level in (taxonomy or {}).items():
            levels = self.taxonomy[_known("taxonomy factor", factor, self.taxonomy)]
            table = table[table["case_id"].isin(levels[_known(factor, level, levels)])]
        return table.reset_index(drop=True)

    @cached_property
    def _alike(self) -> np.ndarray:
        shared = comparable(self.cases, self.observations[:0])
        return (
            np.isinf(shared.cases["until_s"]) & ~shared.cases["case_id"].isin(shared.other_prompts)
        ).to_numpy()

    def _direction(self, metric: str | None) -> str | None:
        if metric is None:
            return "lower"
        return self.table[metric].direction if metric in self.table else None

    def _values(self, metric: str) -> pd.DataFrame:
        scores = self._scores
        if scores is None or not (scores["metric"] == metric).any():
            scores = rollout_scores(self.observations[self.observations["metric"] == metric])
        chosen = scores[scores["metric"] == metric].reindex(columns=[*ROLLOUT, "value", "reason"])
        return chosen.astype({"value": float, "reason": "str"}).fillna({"reason": ""})

    def open(self, model_id: str, case_id: str, seed: str | int | None = None) -> RolloutView:
        """One rollout: that of `seed`, or the case's first."""
        rows = self.cases[self.cases["model_id"] == _known("system", model_id, self.systems)]
        rows = rows[rows["case_id"] == _known("case", case_id, list(rows["case_id"]))]
        if seed is not None:
            rows = rows[rows["seed"] == _known("seed", seed, list(rows["seed"]))]
        case = rows.iloc[0].dropna().to_dict()
        key = [case[name] for name in ROLLOUT]

        def own(table: pd.DataFrame) -> pd.DataFrame:
            table = table[table["case_id"] == case["case_id"]]
            return table[(table[ROLLOUT] == key).all(axis=1)].drop(columns=ROLLOUT).reset_index(drop=True)

        events = own(self.events).sort_values("start_s", kind="stable", ignore_index=True)
        stored = self._results.series(*key), self._results.verdicts(*key)
        observations = own(self.observations)
        measured = [name for name, metric in self.table.items() if not metric.judged]
        observations["judged"] = ~observations["metric"].isin(measured)
        failure = next(iter(own(self.unusable)["reason"]), "")
        media, warning = find_media(case, self._videos, self._cache)
        warning = warning if case.get("duration_s") else failure or warning
        return RolloutView(case, observations, events, *stored, media, warning, self._cache, failure)

    def counterpart(self, view: RolloutView, system: str | None) -> RolloutView | None:
        """Another system's rollout of the same case, with the same seed if it has one."""
        case_id, seed = view.case["case_id"], view.case["seed"]
        rows = self.cases[(self.cases["model_id"] == system) & (self.cases["case_id"] == case_id)]
        if system is None or system == view.case["model_id"] or rows.empty:
            return None
        return self.open(system, case_id, seed if seed in set(rows["seed"]) else None)

    def systems_with(self, case_id: str) -> list[str]:
        having = set(self.cases.loc[self.cases["case_id"] == case_id, "model_id"])
        return [name for name in self.systems if name in having]

    def best_others(self, view: RolloutView, metric: str | None) -> list[str]:
        """The other systems with a value on this case, best first."""
        if metric not in self._rankings:
            self._rankings[metric] = self.rank(metric).dropna(subset="value")
        ranking = self._rankings[metric]
        same = ranking[ranking["case_id"] == view.case["case_id"]]
        return [name for name in same["model_id"].unique()[::-1] if name != view.case["model_id"]]

    def peers(self, view: RolloutView, most: int) -> list[str]:
        """The model's other checkpoints, evenly spread, or if it has none the other systems with this case."""
        own = view.case["model_id"]
        others = [name for name in self.systems_with(view.case["case_id"]) if name != own]
        others = [name for name in others if split_step(name)[0] == split_step(own)[0]] or others
        return [others[round(place)] for place in np.linspace(0, len(others) - 1, min(most, len(others)))]

    def worst_part(self, view: RolloutView, metric: str | None) -> Span | None:
        """The interval or update with a metric's worst value; None if it has one value for the whole."""
        parts = view.observations[view.observations["metric"] == metric].dropna(subset=["value", "start_s"])
        if len(parts) < 2:
            return None
        worst = parts["value"].idxmax() if self._direction(metric) == "lower" else parts["value"].idxmin()
        return Span(*map(float, parts.loc[worst, ["start_s", "end_s"]]))

    def plot(
        self,
        view: RolloutView,
        beside: RolloutView | Sequence[RolloutView] | None = None,
        *,
        metric: str | None = None,
        curves: Sequence[str] | None = None,
        span: tuple[float, float] | None = None,
        focus_s: float | None = None,
        compact: bool = False,
        heard: int = 0,
    ) -> "Figure":
        """Prompts, filmstrip, spectrogram, events and curves on one time axis.

        `beside` is one or more other rollouts. `curves` are names from `view.curves`; by default, those of
        `metric` and of the longest events. `span` zooms in, in seconds. The filmstrip is sure to hold the frame
        at `focus_s`. A `compact` figure is about a third as high as it is wide, and shows only one sound:
        that of the rollout at the place `heard`, where `view` is at 0.
        """
        from streamav_utils.explorer.timeline import default_curves, draw

        views = [view, *([beside] if isinstance(beside, RolloutView) else beside or ())]
        span = Span(*span) if span else whole_span(views)
        if not 0 <= span.start_s < span.end_s:
            raise InputError(f"the span {span.start_s:g} to {span.end_s:g} s is empty or starts before 0")
        present = [name for one in views for name in one.curves]
        usual = default_curves(view, metric)[: 2 if compact else None]
        names = usual if curves is None else [_known("curve", name, present) for name in curves]
        colours = system_colours(self._results.cases["model_id"])
        return draw(views, names, span, colours, self.table, focus_s, compact, heard)

    def plot_frames(
        self,
        case_id: str,
        systems: Iterable[str] | None = None,
        *,
        times: Sequence[float] | None = None,
        seed: str | int | None = None,
    ) -> "Figure":
        """One case's frames: systems down, time across, and each prompt above the times when it applies.

        `systems` orders the rows. `times` are the columns, in seconds; by default about six, spread over the
        video or over its prompts. A system without `seed` shows its first.

        >>> explorer.plot_frames("cat", times=[0, 10, 20, 30]).savefig("frames.pdf", dpi=200)  # doctest: +SKIP
        """
        from streamav_utils.explorer.grid import default_times, draw_grid

        rows = self.cases[self.cases["case_id"] == _known("case", case_id, set(self.cases["case_id"]))]
        names = self.systems_with(case_id) if systems is None else _listed(systems)
        if seed is not None:
            rows = rows[rows["seed"] == _known("seed", seed, set(rows["seed"]))]
        views = [self.open(name, case_id, seed if name in set(rows["model_id"]) else None) for name in names]
        if not views:
            raise InputError("no system was named")
        end_s = whole_span(views).end_s
        times = default_times(views) if times is None else sorted(times)
        if not times or not all(0 <= time_s <= end_s + TOLERANCE_S for time_s in times):
            raise InputError(f"`times` must be seconds from 0 to {end_s:g}, the length of {case_id}")
        return draw_grid(views, times)

    def show(self, *, baseline: str | None = None, clips: str | Path | None = None, label: str = "") -> None:
        """Display the widget, under the caveat `label`. Exported clips go to `clips`, or into the results.

        A notebook that runs unattended, as under papermill, gets one line instead.
        """
        from IPython import get_ipython
        from IPython.display import display

        kernel = getattr(get_ipython(), "kernel", None)
        if kernel is None or not kernel.get_parent().get("content", {}).get("allow_stdin"):
            print("Run this cell in JupyterLab to browse these results.")
            return
        from streamav_utils.explorer.panel import Panel

        display(Panel(self, baseline, Path(clips).expanduser() if clips else None, label).widget)


def _by_model_and_step(system: str) -> tuple[str, int]:
    model, step = split_step(system)
    return model, -1 if step is None else step


def _listed(names: Iterable[Any]) -> list[str]:
    """Names from a comma-separated text, or from a list of names and `@metric` functions."""
    items = names.split(",") if isinstance(names, str) else [names] if callable(names) else names
    return [str(getattr(item, "name", item)).strip() for item in items]


def _known(what: str, name: object, present: Collection[str]) -> str:
    if str(name) not in present:
        held = some(sorted(present), 20) or "none"
        raise InputError(f"no {what} {name!r} in these results; they hold {held}")
    return str(name)
