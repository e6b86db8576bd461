"""Notebook 10's part of the report: every measure over time, its slope and variation, drift and horizons."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from streamav_utils.analysis import over_time, plots, published, scoreboard, temporal
from streamav_utils.analysis.old_report import write_report
from streamav_utils.analysis.panels import slope_title
from streamav_utils.analysis.study import Study
from streamav_utils.analysis.wording import listed, spelt

_KEY = ["model_id", "metric"]


class TemporalPage:
    """Each method shows some tables and figures in the notebook, and saves them. `save` ends the run.

    `points` are from `over_time.points`, `trends` from `temporal.system_trends` and `mixed` from
    `temporal.mixed_slopes`. `definitions` has each of their metrics.
    """

    def __init__(
        self,
        study: Study,
        out: str | Path | None = None,
        track: str = "progressive",
        horizons: Sequence[float] | None = None,
        plain_figures: bool = False,
    ) -> None:
        self.study, self.track = study, over_time.chosen_track(study, track)
        self.definitions = over_time.definitions(study)
        self.points = over_time.points(study, self.track)
        trends = temporal.system_trends(temporal.case_trends(self.points, self.definitions))
        self.trends = self._ordered(trends.merge(self.points[["metric", "basis"]].drop_duplicates()))
        by_interval = self.points[self.points["basis"] == "intervals"]
        self.mixed = self._ordered(temporal.mixed_slopes(by_interval, self.definitions))
        self._horizons = temporal.horizon_scores(
            study.shared.cases, study.shared.observations, horizons, study.table
        )
        self._zero = scoreboard.all_zero_metrics(self.points)
        self._section = study.section(out, "temporal", "Over time", order=10, plain_figures=plain_figures)

    def _ordered(self, table: pd.DataFrame) -> pd.DataFrame:
        return scoreboard.in_order(table, self.study.systems)

    def curves(self) -> None:
        study, section = self.study, self._section
        if self.points.empty:
            section.note(f"No slope can be fitted. {over_time.why_no_points(study, self.track)}")
            return
        means = self._ordered(temporal.mean_trajectories(self.points, self.definitions))
        varied = means[~means["metric"].isin(self._zero)]
        one_of_two_tracks = self.track != "both" and study.cases["track"].nunique() > 1
        cases = f"the {self.track} cases" if one_of_two_tracks else "the cases"
        lasting = study.shared_events.query("lasting").drop_duplicates([*_KEY, "case_id", "seed"])
        failures = lasting.loc[lasting["metric"].isin(varied["metric"]), "metric"]
        if len(failures):
            commonest = failures.mode()[0]
            rows = varied[varied["metric"] == commonest]
            worse = "Lower" if self.definitions[commonest].direction == "higher" else "Higher"
            section.figure(
                "main_failure",
                plots.curves(rows, "time_s", study.colours, "time (s)", self.definitions),
                f"The commonest failure that has a curve, averaged over {cases}. {worse} is worse.",
                opening=True,
            )
        section.figure(
            "temporal_evolution",
            plots.curves(varied, "time_s", study.colours, "time (s)", self.definitions),
            f"Mean over {cases}, drawn at the end of each interval or step. Arrows point to the better end.",
        )
        if self._zero:
            section.note(f"Zero throughout: {listed(spelt(self.definitions[name]) for name in self._zero)}.")
        section.table(
            "trajectories", means.dropna(subset="value"), "The curves' means and intervals.", folded=True
        )

    def _trend(self, name: str) -> pd.DataFrame:
        columns = {name: "value", f"{name}_low": "low", f"{name}_high": "high"}
        rows = self.trends.loc[
            ~self.trends["metric"].isin(self._zero), [*_KEY, *columns, "scored", "expected"]
        ]
        return self.study.marked(rows.rename(columns=columns))

    def slopes(self) -> None:
        section = self._section
        section.heading("Slope and variation")
        for name, meaning in {
            "slope": "Change per 100 s, with its 95% interval. Positive is worse, or a rise where no end is better.",
            "variation": "Variation: the mean absolute change from one interval or step to the next.",
        }.items():
            table = self._trend(name)
            metrics = list(table.dropna(subset="value")["metric"].unique())
            laid = scoreboard.layout(table, metrics, derived=True, definitions=self.definitions)
            section.table(f"temporal_{name}", laid["table"], meaning, shown=laid["shown"])
        caption = "Slopes and variations together. Partial counts the cases fitted with an interval missing."
        section.table("temporal", self.trends, caption, folded=True)

    def slope_intervals(self) -> None:
        section, fitted = self._section, self.mixed.dropna(subset="value")
        directed = [name for name, metric in self.definitions.items() if metric.direction]
        slopes = self.study.compared(self._trend("slope")).dropna(subset="low")
        slopes = slopes[slopes["metric"].isin(directed)]
        titles = {name: slope_title(self.definitions[name]) for name in slopes["metric"].unique()}
        section.figure(
            "degradation_slopes",
            plots.interval_panels(slopes, self.study.colours, titles=titles, zero=True),
            "Slopes with 95% bootstrap intervals. Right of the line is worse.",
        )
        if len(fitted):
            caption = "Slopes per 100 s from a mixed-effects model, with 95% intervals."
            section.table("temporal_mixed", self.mixed, caption, folded=True)
        elif len(self.mixed):
            section.note(f"No mixed-effects fit: {self.mixed['note'].iloc[0]}.")

    def drift(self) -> None:
        study = self.study
        drift = self._ordered(temporal.signed_drift(study.shared.observations, study.table)).dropna(
            subset="value"
        )
        self._section.heading("Signed and absolute drift")
        self._section.table(
            "signed_drift",
            drift,
            "Absolute drift, then the mean of last minus first with its 95% interval. A negative change is a fall in "
            "the underlying score. Far smaller than the absolute value, it means that cases moved both ways.",
            shown=scoreboard.drift_layout(study.marked(drift)),
        )

    def horizons(self) -> None:
        study, section = self.study, self._section
        by_horizon = self._ordered(self._horizons).dropna(subset="value")
        overall = temporal.across_systems(by_horizon, ["track", "metric", "horizon_s"])
        together = published.horizons_beside_published(study, overall)
        beside = (together["source"] == "published").any()
        several = by_horizon[by_horizon.groupby("metric")["horizon_s"].transform("nunique") > 1]
        section.heading("Shorter horizons")
        section.figure(
            "horizons",
            plots.curves(several, "horizon_s", study.colours, "horizon (s)", study.table),
            "Drift and interactive scores, had the rollouts stopped at each horizon.",
        )
        section.table(
            "horizons",
            together,
            "Scores up to each horizon, averaged over systems, as in StreamAV-Bench's Table A7.",
            shown=scoreboard.horizon_layout(together, study.table),
            folded=not beside,
            credit=" ".join(published.comparison_notes(study)) if beside else "",
        )
        section.table(
            "horizons_by_system", by_horizon, "Each system's scores up to each horizon.", folded=True
        )

    def save(self) -> Path:
        self._section.finish()
        return write_report(self._section.out)
