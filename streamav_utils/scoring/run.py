"""Systems being scored into a results folder: what the notebooks and the commands both work on."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError, Status, Unscored
from streamav_utils.grouping import grouped
from streamav_utils.inputs import Source, load_rollouts
from streamav_utils.media import probe
from streamav_utils.messages import Progress, warn
from streamav_utils.observations import Evaluation
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.origins import follow_source
from streamav_utils.store import Store
from streamav_utils.store.migrate import stored_protocol
from streamav_utils.store.staleness import with_stored_inputs
from streamav_utils.systems import System

if TYPE_CHECKING:
    from streamav_utils.scoring.scorer import Scorer

STORED_ONLY = "STREAMAV_STORED_ONLY"
"""Set for the notebooks of a batch, which has just scored everything: they then read what it stored."""


Work = Sequence[tuple[Rollout, list[str]]]
"""Rollouts, each with the metrics to score on it."""
_SEED = 0


def _protocol(store: Store, scorer: "Scorer") -> str:
    profile, benchmark = scorer.profile.model_dump(mode="json"), scorer.benchmark
    return stored_protocol(store.systems(), profile, benchmark.parameters, benchmark.protocol)


def refuse_mixing(store: Store, scorer: "Scorer", rescored: Collection[str]) -> None:
    """Raise `InputError` if the folder holds scores that would stay beside the new ones, and are not alike."""
    mode, protocol = scorer.benchmark.parameters.get("mode"), _protocol(store, scorer)
    for name, earlier in store.systems().items():
        stays = name not in rescored or earlier.get("mode") != mode
        if stays and earlier["protocol"] != protocol:
            setting = f"{earlier['mode']} mode" if mode else f"interval {earlier['interval']:g} s"
            raise InputError(
                f"{store.folder} holds {name}, scored under other settings (profile {earlier['profile']['name']}, "
                f"{setting}), which cannot be pooled with these; choose another out folder"
            )
    for name in store.own_metrics().keys() & scorer.benchmark.metrics.keys() & set(scorer.metrics):
        raise InputError(
            f"{name} is now a built-in metric, and {store.folder} holds your own of that name; choose another "
            f"out folder, or move yours to the folder's history with `streamav drop DIR {name}`"
        )


def open_store(scorer: "Scorer", out: Path, origin: Path, systems: dict[str, list[Rollout]]) -> Store:
    """Return the results folder for a source's systems. Raises `InputError` if they cannot go into it."""
    store = scorer.benchmark.store(out)
    refuse_mixing(store, scorer, systems)
    follow_source(store, origin, systems, scorer.tools.cache)
    return store


class Run:
    """Rollouts of one or more systems, with the scorer and the results folder that they are scored by and into.

    `system` says where they came from, and is None for a video from the user's own code.
    """

    def __init__(
        self,
        system: System | None,
        rollouts: Iterable[Rollout],
        scorer: "Scorer",
        out: Path,
        store: Store | None = None,
    ) -> None:
        self.system, self.scorer, self.out = system, scorer, out
        self.store = store or scorer.benchmark.store(out)
        # The folder keeps a copy of each batch job's record.
        scorer.tools.results_folder = self.store.folder.absolute()
        self.rollouts = [self._resumed(rollout) for rollout in rollouts]
        scorer.benchmark.before(scorer.tools, [rollout.case for rollout in self.rollouts], self.store.folder)
        self.setbacks: list[dict[str, Any]] = []
        """The failures that a stored score has outlived."""
        self._parameters = self._describe()

    def _resumed(self, rollout: Rollout) -> Rollout:
        """Return a rollout with the stored inputs that were not given again, and put its verdicts into a cold cache."""
        cache = self.scorer.tools.cache
        for key, verdict in self.store.every_verdict(rollout).items():
            if cache.get(key) is None:
                cache.put(key, verdict)
        record = self.store.record(rollout)
        filled = with_stored_inputs(rollout, record) if record and record.case["content_hash"] else rollout
        if record and filled != rollout and rollout.video_path:
            with suppress(MediaError):
                if (
                    probe(rollout.video_path, rollout.audio_path, cache).content_hash
                    == record.case["content_hash"]
                ):
                    return filled
        return rollout

    def _describe(self) -> dict[str, Any]:
        """Return what the folder records of how its systems were scored."""
        scorer, benchmark, table = self.scorer, self.scorer.benchmark, self.scorer.table
        inputs = (self.system or System(name="")).model_dump(
            mode="json", include={"cases", "switch_at", "chunks"}
        )
        revisions = {f"definition of {name}": row.revision for name, row in table.items() if row.revision}
        return {
            **inputs,
            **benchmark.parameters,
            "source": str(self.system.origin.absolute()) if self.system else "",
            "profile": scorer.profile.model_dump(mode="json"),
            "metrics": scorer.metrics,
            "protocol": _protocol(self.store, scorer),
            "settings": benchmark.settings | revisions,
            "reads": {name: [*benchmark.reads(row), f"definition of {name}"] for name, row in table.items()},
            "definitions": {
                name: asdict(row) for name, row in table.items() if name not in benchmark.metrics
            },
        }

    def by_system(self) -> dict[str, list[Rollout]]:
        return Source(self.rollouts, []).by_system()

    def work(self, names: list[str] | None = None) -> Work:
        """Return every rollout with some metrics, by default all the scorer's."""
        return [(rollout, self.scorer.metrics if names is None else names) for rollout in self.rollouts]

    def score(self, metrics: Iterable[Any] | None = None) -> list[str]:
        """Score those of `metrics` that the scorer has, and any `@metric` functions among them. Return their names."""
        asked = list(self.scorer.metrics if metrics is None else [metrics] if callable(metrics) else metrics)
        run, names = self, [name for name in self.scorer.metrics if name in asked]
        if functions := [item for item in asked if not isinstance(item, str)]:
            run = Run(
                self.system, self.rollouts, self.scorer.with_functions(functions, names), self.out, self.store
            )
            names = run.scorer.metrics
        if names and not os.environ.get(STORED_ONLY):
            run.scorer.prepare(run.work(names))
            run.begin()
            run.score_work(run.work(names))
            run.publish()
        return names

    def begin(self) -> None:
        """Record each system's settings in the folder, before anything is saved."""
        for rollouts in self.by_system().values():
            self.store.begin(rollouts, self._parameters)

    def score_work(self, work: Work, sample: bool = False) -> None:
        """Score and save some work, case by case through all the systems. `sample` marks it as part of a sample."""
        place = {case_id: number for number, case_id in enumerate(case_order(self.rollouts))}
        work = sorted(work, key=lambda item: (place[item[0].case.case_id], item[0].seed))
        try:
            with closing(self.scorer.evaluations(work)) as evaluations:
                for done in Progress(evaluations, "scoring", len(work), unit="video"):
                    self.save(replace(done, observations=done.observations.assign(sample=sample)))
        except KeyboardInterrupt:
            self.store.history.announce()
            raise

    def save(self, evaluation: Evaluation) -> None:
        self.setbacks += self.store.save(evaluation, self._parameters)

    def abandon(self, rollouts: list[Rollout], names: list[str], why: Unscored) -> None:
        """Store what has no result as failed, so that it still counts as expected."""
        for rollout in rollouts:
            stored = set(self.store.observations([rollout])["metric"])
            if unscored := [name for name in names if name not in stored]:
                self.save(self.scorer.failed(rollout, unscored, why))

    def publish(self) -> bool:
        """Write the tables, and say which stored scores outlived a failure. Return whether any did."""
        self.store.publish()
        self.scorer.benchmark.after(self.scorer.tools, [rollout.case for rollout in self.rollouts], self.out)
        failures = [row for row in self.setbacks if row["status"] != Status.UNAVAILABLE or row["stopped"]]
        self.setbacks = []
        if failures:
            metrics = ", ".join(dict.fromkeys(row["metric"] for row in failures))
            videos = len({(row["model_id"], row["case_id"], row["seed"]) for row in failures})
            warn(
                f"{metrics} could not be scored again on {videos} of the videos, so the stored scores stand "
                f"(the first, {failures[0]['model_id']} {failures[0]['case_id']}: {failures[0]['reason']})"
            )
        return bool(failures)

    def observations(self, rollouts: Iterable[Rollout], metrics: Iterable[str] | None = None) -> pd.DataFrame:
        """Return what the folder holds for some rollouts, on `metrics` or else the scorer's own."""
        stored = self.store.observations(rollouts)
        wanted = list(self.scorer.metrics if metrics is None else metrics)
        return stored[stored["metric"].isin(wanted)].reset_index(drop=True)


def system_rollouts(system: System) -> Source:
    """Return a system's rollouts, from its source or from the folder that it generates into."""
    # Generated rollouts carry their cases with them.
    given = (system.cases, system.switch_at) if system.source else (None, None)
    return own_share(system, load_rollouts(system.origin, *given, system.chunks), system.origin)


def own_share(system: System, source: Source, origin: Path) -> Source:
    """Return a system's share of a source. A source with a single system is its own, whatever the name."""
    systems = source.by_system()
    if system.name not in systems and len(systems) > 1:
        raise InputError(f"{origin} holds the systems {', '.join(systems)}; none is named {system.name}")
    rollouts = [
        replace(rollout, model_id=system.name, step=system.step if rollout.step is None else rollout.step)
        for rollout in systems.get(system.name, source.rollouts)
    ]
    return Source(rollouts, source.warnings)


def case_order(rollouts: Iterable[Rollout]) -> list[str]:
    """Return case ids in a seeded random order, so that wherever a run stops it has a fair sample.

    Every beginning of the order holds each track and label in proportion. The balance is closest for
    tracks, and next for the labels with the fewest values.
    """
    cases = dict(sorted({rollout.case.case_id: rollout.case for rollout in rollouts}.items()))
    values: dict[str, set[str]] = defaultdict(set)
    for case in cases.values():
        for name, value in case.taxonomy.items():
            values[name].add(str(value))
    labels = sorted(values, key=lambda name: (len(values[name]), name))
    return _spread(list(cases.values()), [None, *labels], np.random.default_rng(_SEED))


def _spread(cases: list[Case], labels: list[str | None], rng: np.random.Generator) -> list[str]:
    """Order each group of the first label (None is the track), and deal the groups out at even spacing."""
    if not labels or len(cases) < 2:
        return [cases[place].case_id for place in rng.permutation(len(cases))]
    groups = grouped(
        cases, lambda case: case.track if labels[0] is None else str(case.taxonomy.get(labels[0]))
    )
    places = {}
    for group in groups.values():
        offset = rng.random()
        for number, case_id in enumerate(_spread(group, labels[1:], rng)):
            places[case_id] = (number + offset) / len(group)
    return sorted(places, key=places.__getitem__)
