"""One system's share of a run: what a metric notebook scores and shows."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from streamav_utils.cases import Track
from streamav_utils.errors import MediaError
from streamav_utils.media import MediaInfo
from streamav_utils.messages import for_notebook, no_judge
from streamav_utils.metrics import case_scores, rollout_scores, system_scores
from streamav_utils.metrics.definition import Definition
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import STORED_ONLY, Run
from streamav_utils.timeline import Timeline

_TRIED = 5
_NO_SUCH_ROLLOUT = {
    "progressive": "scored only on rollouts with no prompt switch, and this system has none",
    "interactive": "scored only on rollouts with prompt switches; give `cases` and `switch_at`",
    "both": "not scored yet",
}


class SystemRun:
    """The `rollouts` of one `system` in a run, with the run's `scorer` and its results folder `out`."""

    def __init__(self, run: Run, name: str) -> None:
        assert run.system
        self._run, self.scorer, self.out = run, run.scorer, run.out
        self.system, self.rollouts = run.system.model_copy(update={"name": name}), run.by_system()[name]

    @property
    def may_experiment(self) -> bool:
        """False in the notebooks that `streamav score` runs for each system, which only show what is stored."""
        return not os.environ.get(STORED_ONLY)

    def score(self, metrics: Iterable[Any] | None = None) -> pd.DataFrame:
        """Score all the run's systems on those of `metrics` that it has selected, and return this one's observations.

        A `@metric` function among them is scored too, under its own name.
        """
        return self.observations(self._run.score(metrics))

    def observations(self, metrics: Iterable[str] | None = None) -> pd.DataFrame:
        """Return what the folder holds for this system, on `metrics` or else the run's own."""
        return self._run.observations(self.rollouts, metrics)

    def summary(self, observations: pd.DataFrame, decimals: int = 2) -> pd.DataFrame:
        """Return each metric's mean over cases, its coverage and evaluator, and why any case is unscored or flagged."""
        if len(self._run.rollouts) > len(self.rollouts):
            print(
                f"This is {self.system.name}. Set `system` to see another, or compare them in 09_leaderboard."
            )
        cases = case_scores(observations)
        means = system_scores(cases).set_index("metric")
        directions = {name: row.direction for name, row in self.scorer.table.items()}
        named = observations[observations["evaluator"] != "none"]
        notes = cases[cases["reason"] != ""].groupby("metric")["reason"].first().map(for_notebook)
        return pd.DataFrame(
            {
                "mean": means["value"].round(decimals),
                "better": [directions.get(name) or "" for name in means.index],
                "scored": [
                    f"{scored}/{expected}" for scored, expected in means[["scored", "expected"]].to_numpy()
                ],
                "evaluator": named.groupby("metric")["evaluator"].first().reindex(means.index, fill_value=""),
                "note": notes.reindex(means.index, fill_value=""),
            }
        )

    def why_unscored(self, names: Sequence[str]) -> str:
        """Return why those of these metrics that have no value lack one, as a line for each cause."""
        rows, profile = self._selected(names), self.scorer.profile
        causes: dict[str, list[str]] = defaultdict(list)
        for name in names:
            own, definition = rows[rows["metric"] == name], self.scorer.table[name]
            if own["status"].eq("computed").any():
                continue
            if len(own):
                cause = for_notebook(own["reason"].mode()[0])
            elif definition.judged and not profile.judge:
                cause = no_judge(profile.name)
            elif name in self.scorer.metrics:
                cause = _NO_SUCH_ROLLOUT[definition.track]
            else:
                cause = "not asked for; name it in `metrics`"
            causes[cause].append(name)
        return "\n".join(f"{', '.join(metrics)}: {cause}" for cause, metrics in causes.items())

    def worst(self, names: Sequence[str]) -> tuple[Rollout, str] | None:
        """Return the rollout that does worst on the first of these metrics to have a value, and words that say so."""
        means = rollout_scores(self._selected(names)).dropna(subset="value")
        for name in names:
            if len(own := means[means["metric"] == name]):
                lowest = self.scorer.table[name].direction == "higher"
                (rollout,) = self._rollouts_of(own.sort_values("value", ascending=lowest).head(1))
                why = f"the {'lowest' if lowest else 'highest'} {name} of {len(own)} rollouts"
                return rollout, why if len(own) > 1 else f"the only rollout with a value of {name}"
        return None

    def try_variant(self, name: str, *variants: Definition, decimals: int = 2) -> pd.DataFrame | None:
        """Return a metric's value and those of some `@metric` functions, for up to five rollouts. Nothing is stored.

        Only rollouts that have a value of the metric are tried, so a variant that reads the same features and
        verdicts finds them in the cache. The notebooks that `streamav score` runs try nothing.
        """
        stored = self._selected([name])
        rollouts = self._rollouts_of(rollout_scores(stored).dropna(subset="value").head(_TRIED))
        if not (rollouts and self.may_experiment):
            why = self.why_unscored([name]) or "Run this notebook yourself to try it."
            print("The variant was not tried on any rollout.", why)
            return None
        asked = self.scorer.consent.asked
        trial = self.scorer.with_functions(list(variants), [])
        self.scorer.consent.asked = asked  # a notebook's own example is no leave to use the judge
        names = [variant.name for variant in variants]
        tried = [done.observations for done in trial.evaluate(rollouts, names)]
        means = rollout_scores(
            pd.concat([self._run.observations(rollouts, [name]), *tried], ignore_index=True)
        )
        for row in means[means["value"].isna()].drop_duplicates(["metric", "reason"]).itertuples():
            print(f"{row.metric} has no value for {row.case_id}: {row.reason}")
        table = means.pivot(index=["case_id", "seed"], columns="metric", values="value")
        return table.reindex(columns=[name, *names]).round(decimals)

    def scores(self, rollout: Rollout, names: Sequence[str]) -> pd.DataFrame:
        """Return one rollout's observations that have a value, on those of these metrics that the run has."""
        rows = self._run.observations([rollout])
        return rows[rows["metric"].isin(names) & (rows["status"] == "computed")]

    def _selected(self, names: Sequence[str]) -> pd.DataFrame:
        return self.observations(name for name in names if name in self.scorer.metrics)

    def _rollouts_of(self, rows: pd.DataFrame) -> list[Rollout]:
        named = set(zip(rows["case_id"], rows["seed"], strict=True))
        return [rollout for rollout in self.rollouts if (rollout.case.case_id, rollout.seed) in named]

    def example(self, track: Track | None = None, sound: bool = False) -> Rollout | None:
        """Return the first usable rollout, of a track and with sound if asked; None if there is none."""
        for rollout in self.rollouts:
            if track in (None, rollout.case.track):
                with suppress(MediaError):
                    if self.media(rollout).audio or not sound:
                        return rollout
        return None

    def media(self, rollout: Rollout) -> MediaInfo:
        return self.scorer.job(rollout).media

    def timeline(self, rollout: Rollout) -> Timeline:
        return self.scorer.job(rollout).timeline

    def series(self, rollout: Rollout) -> pd.DataFrame:
        """Return a scored rollout's curves, as `signal, time_s, value`."""
        return self._run.store.series(rollout)

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        """Return a scored rollout's judge requests and replies, by the keys in its observations' `detail`."""
        return self._run.store.verdicts(rollout)
