"""The report's section on failures. Notebook 13 calls one method for each of its questions."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from streamav_utils.analysis import survival
from streamav_utils.errors import MediaError
from streamav_utils.explorer.view import RolloutView
from streamav_utils.metrics.events import FAILURE_MODES, describe
from streamav_utils.observations import ROLLOUT
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.analysis.study import Study
    from streamav_utils.explorer.widget import Explorer

_CLIP_S, _LEAD_IN_S = 8.0, 1.5
# These creep in over many seconds, so their clips run fast.
_SLOW_KINDS, _FASTEST = ("colour_drift", "detail_loss", "identity_drift"), 3
_GRID_ROWS = 8
_HEADINGS = {
    "baseline": "The baseline's",
    "drop": "Worse by",
    "rollouts": "Videos searched",
    "expected": "Videos expected",
    "horizon_s": "Followed to (s)",
    "survival": "Share not yet failed",
}


class FailureReport:
    """Shows each table and figure in the notebook, and saves it under `out`.

    The failure modes and survival curves count the events in the cases and time that the systems share.
    A filtered study's outputs say that they are, and without an `out` they go to the subfolder `filtered`.
    """

    def __init__(
        self,
        explorer: "Explorer",
        study: "Study",
        out: str | Path | None = None,
        baseline: str | None = None,
        plain_figures: bool = False,
    ) -> None:
        self._explorer, self._study, self._baseline = explorer, study, baseline
        if explorer.filter_note and not study.selection:
            study = replace(study, selection=explorer.filter_note)
        out = out or (study.folders[0] / "filtered" if study.selection else None)
        title = "Where rollouts broke"
        self.section = study.section(out, "failures", title, order=1, plain_figures=plain_figures)
        self._metric = explorer.default_metric
        self._measure = "Seconds in failure"
        if self._metric:
            known = explorer.table.get(self._metric)
            self._measure = f"{known.title} ({self._metric})" if known else self._metric
        self._ranking = explorer.rank(self._metric, baseline=baseline, with_baseline=True)
        self._first = study.first_failures

    @cached_property
    def _worst_first(self) -> pd.DataFrame:
        """Rollouts with something to show. Each system's worst comes before any system's second worst.

        Events count by their length times their severity, so that a long, slight drift is not the example.
        """
        events, scored = self._explorer.events, self._explorer.rank(self._metric).dropna(subset="value")
        if scored["events"].notna().any():
            harm = events.assign(harm=(events["end_s"] - events["start_s"]) * events["severity"])
            scored = scored.merge(harm.groupby(ROLLOUT, as_index=False)["harm"].sum())
            scored = scored.sort_values("harm", ascending=False, kind="stable")
        return scored.loc[scored.groupby("model_id").cumcount().sort_values(kind="stable").index]

    def frames(self, case_id: str | None = None, times: Sequence[float] | None = None) -> None:
        """Frames of one case from every system; by default, of the worst rollout's case."""
        explorer = self._explorer
        worst = self._worst_first if len(self._worst_first) else self._ranking.dropna(subset="value")
        worst = worst[~worst["case_id"].isin(self._study.given_pictures)]  # their rows would all be alike
        if case_id is None and (worst.empty or len(explorer.systems) < 2):
            return
        case_id, seed = (case_id, None) if case_id else worst.iloc[0][["case_id", "seed"]]
        having = explorer.systems_with(case_id)
        first = dict.fromkeys([self._baseline, *worst["model_id"], *explorer.systems])
        kept = [name for name in first if name in having][:_GRID_ROWS]
        systems = [name for name in having if name in kept]
        figure = explorer.plot_frames(case_id, systems or None, times=times, seed=seed)
        if figure.axes[0].images:
            some = f"{len(kept)} of {len(having)} systems" if len(kept) < len(having) else "each system"
            self.section.figure("frames", figure, f"The case {case_id}, as {some} made it.", photo=True)

    def worst_cases(self, count: int | None = None) -> None:
        """A clip and a timeline of the worst rollouts: by default one for each system, from 2 to 4."""
        worst = self._worst_first
        if count is None:
            chosen = worst.head(min(max(worst["model_id"].nunique(), 2), 4))
            chosen = pd.concat([chosen, worst[worst["model_id"] == self._baseline].head(1)]).drop_duplicates()
        else:
            chosen = worst.head(count)
        for place, row in enumerate(chosen.itertuples(), 1):
            view = self._explorer.open(row.model_id, row.case_id, row.seed)
            event = view.worst_event(self._metric)
            other = self._companion(view, event)
            if event is None:
                caption, focus_s = f"{view.name}. {self._measure}: {row.value:.3g}.", None
            else:
                when = f"from {event['start_s']:.1f} to {event['end_s']:.1f} s"
                caption = f"{view.name}: {describe(event['kind'])}, {when}."
                focus_s = (event["start_s"] + event["end_s"]) / 2
                self._clip(f"worst_clip_{place}", view, other, event, caption)
            caption += f" Note that {view.warning}." * bool(view.warning)
            figure = self._explorer.plot(view, other, metric=self._metric, focus_s=focus_s, compact=True)
            self.section.figure(f"worst_case_{place}", figure, caption, photo=True)
            if len(view.reasons):
                caption = f"The judge on {view.name}."
                self.section.table(f"worst_case_{place}_reasons", view.reasons, caption, folded=True)

    def _companion(self, view: RolloutView, event: pd.Series | None) -> RolloutView | None:
        """The baseline if it held through the event, else the best system that did, else the best."""
        names = self._explorer.best_others(view, self._metric)
        names.sort(key=lambda name: name != self._baseline)
        others = (self._explorer.counterpart(view, name) for name in names)
        # A video that has already ended has no events then, but did not hold.
        middle_s = 0 if event is None else (event["start_s"] + event["end_s"]) / 2
        playable = [other for other in others if other and other.media and other.duration_s > middle_s]
        held = (other for other in playable if event is None or _held(other, event))
        return next(held, next(iter(playable), None))

    def _clip(
        self, name: str, view: RolloutView, other: RolloutView | None, event: pd.Series, caption: str
    ) -> None:
        from streamav_utils.explorer.footage import report_clip

        if view.media is None or event["start_s"] >= view.duration_s:
            return
        start_s = max(0.0, event["start_s"] - _LEAD_IN_S)
        length_s = min(max(event["end_s"] + 1, start_s + 4), view.duration_s) - start_s
        speed = min(max(round(length_s / _CLIP_S), 1), _FASTEST) if event["kind"] in _SLOW_KINDS else 1
        span = Span(start_s, start_s + min(length_s, speed * _CLIP_S))
        clips = {name: ([view, other], caption)}
        if other:
            rival = f"{other.case['model_id']}, which {'held' if _held(other, event) else 'also failed then'}"
            clips = {name: ([view, other], f"{caption} Beside it is {rival}.")}
            # A clip has one sound, so where that is all that differs, each system gets its own.
            if view.case["case_id"] in self._study.given_pictures:
                after = f"The same picture with the sound of {rival}."
                clips = {name: ([view], caption), f"{name}_beside": ([other], after)}
        for file, (views, text) in clips.items():
            shown = {one.case["model_id"]: one.media for one in views if one and one.media}
            with suppress(MediaError):  # the timeline that follows names the cause
                clip = report_clip(list(shown.values()), list(shown), span, speed, view.cache)
                self.section.video(file, clip, text + f" It plays {speed} times as fast." * (speed > 1))

    def worst_rollouts(self) -> None:
        """Every rollout, worst first."""
        drop = f"how much worse than {self._baseline} they did in " * bool(self._baseline)
        shown = self._ranking.head(8).drop(columns="reason").round(2)
        self.section.table(
            "worst_rollouts",
            self._ranking.assign(metric=self._metric or "seconds in failure"),
            f"The worst rollouts, by {drop}{self._measure[0].lower()}{self._measure[1:]}.",
            shown=shown.rename(columns=_HEADINGS | {"value": self._measure}),
            folded=True,
        )

    def failure_modes(self) -> None:
        """For each system and failure mode, the rollouts that it affects and its events."""
        events = self._study.shared_events.reindex(columns=["failure_mode", *ROLLOUT])
        searched = self._first.groupby("model_id").size().rename("rollouts")
        present = set(events["failure_mode"])
        found = [mode for mode in dict.fromkeys([*FAILURE_MODES, *sorted(present)]) if mode in present]
        systems = [name for name in self._explorer.systems if name in searched]
        grid = pd.MultiIndex.from_product([systems, found], names=["model_id", "failure_mode"])
        per_rollout = events.groupby(["failure_mode", *ROLLOUT]).size()
        modes = per_rollout.groupby(grid.names).agg(affected="size", events="sum").reindex(grid, fill_value=0)
        modes = modes.reset_index().join(searched, on="model_id")
        text = [
            f"{r.affected}/{r.rollouts}\n{r.events} event{'s' * (r.events != 1)}" for r in modes.itertuples()
        ]
        cells = modes.assign(text=text).pivot(index="model_id", columns="failure_mode", values="text")
        cells = cells.reindex(index=systems if found else [], columns=found)
        self.section.table(
            "failure_modes",
            modes,
            "Rollouts with at least one event of each failure mode, of those searched.",
            shown=cells.rename(columns=str.capitalize).reset_index(),
            empty="No event was found." if systems else "No rollout was searched for events.",
        )
        self._note_unsearched()

    def _note_unsearched(self) -> None:
        cases = self._study.cases
        shared = self._study.shared.cases["scored_s"].notna().to_numpy()
        cases = cases.loc[shared | cases["scored_s"].isna(), ROLLOUT]
        left_out = cases.merge(self._first, how="left").query("failed.isna()")[ROLLOUT]
        reasons = left_out.merge(self._explorer.unusable, how="left")["reason"]
        if reasons.notna().any() or 0 < len(left_out) < len(cases):
            causes = reasons.fillna("no diagnostic").str.split(":").str[0].str.replace("_", " ")
            counts = "; ".join(f"{cause} ({n})" for cause, n in causes.value_counts().head(4).items())
            text = f"{len(left_out)} of {len(self._study.cases)} rollouts were not searched: {counts}."
            self.section.note(text, warning=True)

    def survival(self) -> None:
        """How long each system lasts before its first lasting failure."""
        if (first := self._first).empty:
            return
        curves, summary = survival.survival_curves(first), survival.survival_summary(first)
        summary.insert(2, "expected", summary["model_id"].map(self._study.cases["model_id"].value_counts()))
        if failed := first["failed"].any():
            from matplotlib.figure import Figure

            figure = Figure((6.5, 3))
            survival.plot_survival(figure.subplots(), curves, self._study.colours)
            caption = "The share of each system's rollouts with no lasting failure (2 s or more) so far."
            self.section.figure("survival", figure, caption)
        elif len(self._study.events):
            self.section.note("No failure lasted 2 s or more.")
        captions = {
            "survival_summary": "Time to the first lasting failure. There is no median where over half never fail.",
            "first_failures": "Each rollout's first lasting failure, or how long it was seen to last.",
            "survival": "The survival curves, with 95% intervals.",
        }
        for (name, caption), table in zip(captions.items(), (summary, first, curves), strict=True):
            shown = table.rename(columns=_HEADINGS) if failed else table.head(0)
            self.section.table(name, table, caption, shown=shown, folded=True)


def _held(view: RolloutView, event: pd.Series) -> bool:
    """Whether nothing lasting, and nothing of the same kind, went wrong in a rollout during another's event."""
    events = view.events
    during = events[(events["start_s"] < event["end_s"]) & (events["end_s"] > event["start_s"])]
    return not (during["lasting"] | (during["kind"] == event["kind"])).any()
