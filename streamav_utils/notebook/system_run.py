"""One system's share of a run: what a metric notebook scores and shows."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pandas as pd

from streamav_utils.cache import Value
from streamav_utils.cases import Track
from streamav_utils.errors import MediaError
from streamav_utils.media import MediaInfo
from streamav_utils.messages import for_notebook
from streamav_utils.metrics import case_scores, system_scores
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run
from streamav_utils.timeline import Timeline


class SystemRun:
    """The `rollouts` of one `system` in a run, with the run's `scorer` and its results folder `out`."""

    def __init__(self, run: Run, name: str) -> None:
        assert run.system
        self._run, self.scorer, self.out = run, run.scorer, run.out
        self.system, self.rollouts = run.system.model_copy(update={"name": name}), run.by_system()[name]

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
        named = observations[observations["evaluator"] != "none"]
        notes = cases[cases["reason"] != ""].groupby("metric")["reason"].first().map(for_notebook)
        return pd.DataFrame(
            {
                "mean": means["value"].round(decimals),
                "better": [self.scorer.table[name].direction or "" for name in means.index],
                "scored": [
                    f"{scored}/{expected}" for scored, expected in means[["scored", "expected"]].to_numpy()
                ],
                "evaluator": named.groupby("metric")["evaluator"].first().reindex(means.index, fill_value=""),
                "note": notes.reindex(means.index, fill_value=""),
            }
        )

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

    def features(self, rollout: Rollout, metric: str) -> dict[str, list[Value]]:
        """Return what each scored part of a metric was computed from, as the cache holds it."""
        job, planned = self.scorer.plan(rollout, [metric])
        parts = {
            item.part: [job.tools.cache.get(f.cached_key(job.media, job.tools.cache)) for f in item.features]
            for item in planned
        }
        return {part: list(filter(None, values)) for part, values in parts.items() if values and all(values)}

    def series(self, rollout: Rollout) -> pd.DataFrame:
        """Return a scored rollout's curves, as `signal, time_s, value`."""
        return self._run.store.series(rollout)

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        """Return a scored rollout's judge requests and replies, by the keys in its observations' `detail`."""
        return self._run.store.verdicts(rollout)
