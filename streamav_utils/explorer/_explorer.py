"""The explorer's entry point: rank stored rollouts, open one, and draw or browse it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from streamav_utils._cache import Cache
from streamav_utils.analysis._text import some
from streamav_utils.analysis.aggregate import rollout_scores
from streamav_utils.analysis.events import FAILURE_MODES
from streamav_utils.analysis.outputs import system_colours
from streamav_utils.errors import InputError, Status
from streamav_utils.explorer._ranking import ROLLOUT, failed_seconds, taxonomy_index, worst_first
from streamav_utils.explorer._view import View, find_media
from streamav_utils.metrics.table import DIAGNOSTICS, METRICS, Metric, family
from streamav_utils.store import Results, load_results
from streamav_utils.timeline import Span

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

    `systems` and `metrics` narrow them. `videos` is where to look for videos that have moved.
    `cache` is the feature cache's folder, which keeps filmstrips and spectrograms.
    For another benchmark's metrics, `table` defines them, and `scores` (model_id, case_id, seed, metric,
    value) replaces the plain mean of a rollout's parts.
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
        self._videos = Path(videos).expanduser() if videos else None
        if self._videos and not self._videos.is_dir():
            raise InputError(f"`videos` must be a folder, and there is none at {self._videos}")
        self.table = table

        blank = {"failure_mode": "", "metric": "", "note": "", "lasting": False}
        events = results.events.reindex(columns=list(_EVENT_TYPES)).fillna(blank).astype(_EVENT_TYPES)
        cases, observations = results.cases, results.observations
        if systems is not None:
            kept = [_known("system", name, set(cases["model_id"])) for name in _listed(systems)]
            cases, observations, events = (t[t["model_id"].isin(kept)] for t in (cases, observations, events))
        if metrics is not None:
            kept = _listed(metrics)
            observations, events = (rows[rows["metric"].isin(kept)] for rows in (observations, events))
        self.cases, self.observations, self.events = cases, observations, events
        self.systems: list[str] = sorted(cases["model_id"].unique())

    @cached_property
    def _computed(self) -> pd.DataFrame:
        return self.observations.loc[self.observations["status"] == Status.COMPUTED, [*ROLLOUT, "metric"]]

    @cached_property
    def metrics(self) -> list[str]:
        """Those that some rollout has a value of."""
        totals = [] if self._scores is None else self._scores.dropna(subset="value")["metric"].unique()
        present = dict.fromkeys([*totals, *self._computed["metric"].unique()])
        return list(dict.fromkeys([*(name for name in self.table if name in present), *present]))

    @cached_property
    def taxonomy(self) -> dict[str, dict[str, set[str]]]:
        """The case ids at each level of each factor."""
        return taxonomy_index(self.cases)

    @cached_property
    def _diagnosed(self) -> pd.DataFrame:
        """The rollouts in which events were looked for."""
        searched = self._computed[self._computed["metric"].isin(family(DIAGNOSTICS))]
        return pd.concat([searched[ROLLOUT], self.events[ROLLOUT]]).drop_duplicates()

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
    ) -> pd.DataFrame:
        """Rollouts, worst first. Those without a `value` come last, with the `reason`.

        `value` is a metric's score, or without one the seconds that events cover. With a `baseline`,
        the order is by `drop`, how much worse than that system a rollout did on the same case.
        `failure_mode` keeps the rollouts with such an event, and counts only those events.
        A metric with no better end, such as Motion, is listed from its lowest value.
        """
        events = self.events
        if failure_mode is not None:
            modes = {*FAILURE_MODES, *events["failure_mode"].unique()}
            events = events[events["failure_mode"] == _known("failure mode", failure_mode, modes)]
        counted = self._diagnosed.merge(failed_seconds(events), how="left").fillna(
            {"events": 0, "failed_s": 0}
        )
        table = self.cases[ROLLOUT].merge(counted, how="left").astype({"events": "Int64"})
        if metric is None:
            reason = table["failed_s"].isna().map({True: "no diagnostic was computed", False: ""})
            table = table.assign(value=table["failed_s"], reason=reason)
        else:
            table = table.merge(self._values(_known("metric", metric, self.metrics)), how="left")
            table["reason"] = table["reason"].fillna(f"{metric} was not scored")
        baseline = baseline if baseline is None else _known("system", baseline, self.systems)
        table = worst_first(table.drop(columns="failed_s"), self._direction(metric) != "lower", baseline)
        if system is not None:
            table = table[table["model_id"] == _known("system", system, self.systems)]
        if failure_mode is not None:
            table = table[table["events"].fillna(0) > 0]
        for factor, level in (taxonomy or {}).items():
            levels = self.taxonomy[_known("taxonomy factor", factor, self.taxonomy)]
            table = table[table["case_id"].isin(levels[_known(factor, level, levels)])]
        return table.reset_index(drop=True)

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

    def open(self, model_id: str, case_id: str, seed: str | int | None = None) -> View:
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
        media, warning = find_media(case, self._videos, self._cache)
        return View(case, observations, events, *stored, media, warning, self._cache)

    def counterpart(self, view: View, system: str | None) -> View | None:
        """Another system's rollout of the same case, with the same seed if it has one."""
        same = self.cases[
            (self.cases["model_id"] == system) & (self.cases["case_id"] == view.case["case_id"])
        ]
        if system is None or system == view.case["model_id"] or same.empty:
            return None
        seed = view.case["seed"]
        return self.open(system, view.case["case_id"], seed if seed in set(same["seed"]) else None)

    def worst_part(self, view: View, metric: str | None) -> Span | None:
        """The interval or update with a metric's worst value; None if it has one value for the whole."""
        parts = view.observations[view.observations["metric"] == metric].dropna(subset=["value", "start_s"])
        if len(parts) < 2:
            return None
        worst = parts["value"].idxmax() if self._direction(metric) == "lower" else parts["value"].idxmin()
        return Span(*map(float, parts.loc[worst, ["start_s", "end_s"]]))

    def plot(
        self,
        view: View,
        beside: View | None = None,
        *,
        metric: str | None = None,
        curves: Sequence[str] | None = None,
        span: tuple[float, float] | None = None,
        focus_s: float | None = None,
    ) -> "Figure":
        """Prompts, filmstrip, spectrogram, events and curves on one time axis.

        `curves` are names from `view.curves`; by default, those of `metric` and of the longest events.
        `span` zooms in. The filmstrip is sure to hold the frame at `focus_s`.
        """
        from streamav_utils.explorer._timeline import default_curves, draw

        views = [view] if beside is None else [view, beside]
        span = Span(*span) if span else Span(0.0, max(one.duration_s for one in views))
        if not 0 <= span.start_s < span.end_s:
            raise InputError(f"the span {span.start_s:g} to {span.end_s:g} s is empty or starts before 0")
        present = [name for one in views for name in one.curves]
        names = (
            default_curves(view, metric) if curves is None else [_known("curve", c, present) for c in curves]
        )
        return draw(views, names, span, system_colours(self.systems), focus_s)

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
        from streamav_utils.explorer._panel import Panel

        display(Panel(self, baseline, Path(clips).expanduser() if clips else None, label).widget)


def _listed(names: Iterable[str]) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else list(names)


def _known(what: str, name: object, present: Collection[str]) -> str:
    if str(name) not in present:
        raise InputError(
            f"no {what} {name!r} in these results; they hold {some(sorted(present), 20) or 'none'}"
        )
    return str(name)
