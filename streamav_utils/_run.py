"""One system being scored into a results folder: what the notebooks and the command both work on."""

import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from streamav_utils._cache import Value
from streamav_utils._files import digest
from streamav_utils._inputs.sources import Source, load_rollouts
from streamav_utils.analysis import aggregate
from streamav_utils.cases import Track
from streamav_utils.errors import InputError, MediaError, Unscored
from streamav_utils.judge._authoring import save_written_cases
from streamav_utils.media import MediaInfo
from streamav_utils.metrics.table import METRICS
from streamav_utils.rollouts import Rollout
from streamav_utils.scorer import Scorer
from streamav_utils.store import Store
from streamav_utils.systems import System
from streamav_utils.timeline import Timeline

STORED_ONLY = "STREAMAV_STORED_ONLY"
"""Set for the notebooks of a batch, which has just scored everything: they then read what it stored."""


def protocol(scorer: Scorer) -> str:
    """Scores may be pooled only where this is equal."""
    return digest([scorer.profile.identity(), scorer.interval])[:12]


def refuse_mixing(store: Store, scorer: Scorer, rescored: Collection[str]) -> None:
    for name, earlier in store.systems().items():
        if name not in rescored and earlier["protocol"] != protocol(scorer):
            raise InputError(
                f"{store.folder} holds {name}, scored under other settings (profile {earlier['profile']['name']}, "
                f"interval {earlier['interval']:g} s), which cannot be pooled with these; choose another out folder"
            )


def system_rollouts(system: System) -> Source:
    """The system's share of its source. A source with a single system is its own, whatever the name."""
    if system.source is None and not system.rollouts_folder.is_dir():
        raise InputError(
            f"{system.name} has no videos yet: set `source` in its YAML file, or run 02_generate"
        )
    # Generated rollouts carry their cases with them.
    where = (
        (system.source, system.cases, system.switch_at)
        if system.source
        else (system.rollouts_folder, None, None)
    )
    source = load_rollouts(*where, system.chunks)
    systems = source.by_system()
    if system.name not in systems and len(systems) > 1:
        raise InputError(f"{where[0]} holds the systems {', '.join(systems)}; none is named {system.name}")
    rollouts = [
        replace(rollout, model_id=system.name, step=system.step if rollout.step is None else rollout.step)
        for rollout in systems.get(system.name, source.rollouts)
    ]
    return Source(rollouts, source.warnings)


class Run:
    def __init__(self, system: System, rollouts: list[Rollout], scorer: Scorer, out: Path) -> None:
        self.system, self.rollouts, self.scorer, self.out = system, rollouts, scorer, out
        self._store = Store(out)
        self._parameters: dict[str, Any] = system.model_dump(
            mode="json", include={"cases", "switch_at", "chunks"}
        ) | {
            "source": str((system.source or system.rollouts_folder).expanduser().absolute()),
            "profile": scorer.profile.model_dump(mode="json"),
            "interval": scorer.interval,
            "metrics": scorer.metrics,
            "protocol": protocol(scorer),
        }

    def score(self, metrics: Iterable[str] | None = None) -> pd.DataFrame:
        """Score those of `metrics` that the run has selected on every rollout, and return their observations."""
        asked = set(self.scorer.metrics if metrics is None else metrics)
        names = [name for name in self.scorer.metrics if name in asked]
        if names and not os.environ.get(STORED_ONLY):
            self._begin()
            self._evaluate(self.rollouts, names)
            self._store.publish()
            self._keep_written_cases()
        observations = self._store.observations(self.rollouts)
        return observations[observations["metric"].isin(names)].reset_index(drop=True)

    def _begin(self) -> None:
        self._store.begin(self.rollouts, self._parameters)

    def _evaluate(self, rollouts: list[Rollout], names: list[str]) -> None:
        evaluations = self.scorer.evaluate(rollouts, names)
        for evaluation in tqdm(evaluations, self.system.name, len(rollouts), unit="video", file=sys.stderr):
            self._store.save(evaluation, self._parameters)

    def _keep_written_cases(self) -> None:
        if path := save_written_cases(
            self.scorer._tools, [rollout.case for rollout in self.rollouts], self.out
        ):
            print(
                f"The judge wrote checklists for bare prompts. To change them, edit {path} and pass it as --cases."
            )

    def _abandon(self, rollouts: list[Rollout], why: Unscored) -> None:
        """Store what has no result as failed, so that it still counts as expected."""
        for rollout in rollouts:
            stored = set(self._store.observations([rollout])["metric"])
            evaluation = self.scorer._failed(rollout, self.scorer.metrics, why)
            if stored.isdisjoint(evaluation.observations["metric"]):
                self._store.save(evaluation, self._parameters)

    def summary(self, observations: pd.DataFrame, decimals: int = 2) -> pd.DataFrame:
        """Each metric's mean over cases, its coverage and evaluator, and why any case is unscored or flagged."""
        cases = aggregate.case_scores(observations)
        means = aggregate.system_scores(cases).set_index("metric")
        named = observations[observations["evaluator"] != "none"]
        remarks = cases[cases["reason"] != ""]
        return pd.DataFrame(
            {
                "mean": means["value"].round(decimals),
                "better": [METRICS[name].direction or "" for name in means.index],
                "scored": [
                    f"{scored}/{expected}" for scored, expected in means[["scored", "expected"]].to_numpy()
                ],
                "evaluator": named.groupby("metric")["evaluator"].first().reindex(means.index, fill_value=""),
                "note": remarks.groupby("metric")["reason"].first().reindex(means.index, fill_value=""),
            }
        )

    def example(self, track: Track | None = None, sound: bool = False) -> Rollout | None:
        """The first usable rollout, of a track and with sound if asked; None if there is none."""
        for rollout in self.rollouts:
            if track in (None, rollout.case.track):
                try:
                    media = self.media(rollout)
                except MediaError:
                    continue
                if media.audio or not sound:
                    return rollout
        return None

    def media(self, rollout: Rollout) -> MediaInfo:
        return self.scorer._job(rollout, []).media

    def timeline(self, rollout: Rollout) -> Timeline:
        return self.scorer._job(rollout, []).timeline

    def features(self, rollout: Rollout, metric: str) -> dict[str, list[Value]]:
        """What each scored part of a metric was computed from, as the cache holds it."""
        job, planned = self.scorer._plan(rollout, [metric])
        parts = {
            item.part: [job.tools.cache.get(f.key(job.media)) for f in item.features] for item in planned
        }
        return {part: list(filter(None, values)) for part, values in parts.items() if values and all(values)}

    def series(self, rollout: Rollout) -> pd.DataFrame:
        """A scored rollout's curves, as `signal, time_s, value`."""
        return self._store.series(rollout)

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        """A scored rollout's judge requests and replies, by the keys in its observations' `detail`."""
        return self._store.verdicts(rollout)
