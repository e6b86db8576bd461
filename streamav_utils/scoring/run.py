"""Systems being scored into a results folder: what the notebooks and the commands both work on."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamav_utils.cache import Value
from streamav_utils.cases import Track
from streamav_utils.errors import InputError, MediaError, Status, Unscored
from streamav_utils.files import digest
from streamav_utils.inputs import Source, load_rollouts
from streamav_utils.media import MediaInfo, probe
from streamav_utils.messages import Progress, for_notebook, warn
from streamav_utils.metrics import case_scores, system_scores
from streamav_utils.observations import Evaluation
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.order import case_order
from streamav_utils.scoring.origins import follow_source
from streamav_utils.store import Store
from streamav_utils.store.migrate import stored_protocol
from streamav_utils.store.staleness import with_stored_inputs
from streamav_utils.systems import System
from streamav_utils.timeline import Timeline

if TYPE_CHECKING:
    from streamav_utils.scoring.scorer import Scorer

STORED_ONLY = "STREAMAV_STORED_ONLY"
"""Set for the notebooks of a batch, which has just scored everything: they then read what it stored."""


Work = Sequence[tuple[Rollout, list[str]]]
"""Rollouts, each with the metrics to score on it."""


def _protocol_in(store: Store, scorer: "Scorer") -> str:
    profile, benchmark = scorer.profile.model_dump(mode="json"), scorer._benchmark
    return stored_protocol(store.systems(), profile, benchmark.parameters, benchmark.protocol)


def refuse_mixing(store: Store, scorer: "Scorer", rescored: Collection[str]) -> None:
    """A system may be scored again under other settings, but never in another mode or beside other systems."""
    mode, protocol = scorer._benchmark.parameters.get("mode"), _protocol_in(store, scorer)
    for name, earlier in store.systems().items():
        stays = name not in rescored or earlier.get("mode") != mode
        if stays and earlier["protocol"] != protocol:
            setting = f"{earlier['mode']} mode" if mode else f"interval {earlier['interval']:g} s"
            raise InputError(
                f"{store.folder} holds {name}, scored under other settings (profile {earlier['profile']['name']}, "
                f"{setting}), which cannot be pooled with these; choose another out folder"
            )


def open_store(scorer: "Scorer", out: Path, origin: Path, systems: dict[str, list[Rollout]]) -> Store:
    """The results folder for a source's systems. Raises `InputError` if they cannot go into it."""
    store = scorer._benchmark.store(out)
    refuse_mixing(store, scorer, systems)
    follow_source(store, origin, systems, scorer._tools.cache)
    return store


def system_rollouts(system: System) -> Source:
    """The system's share of its source. A source with a single system is its own, whatever the name."""
    # Generated rollouts carry their cases with them.
    given = (system.cases, system.switch_at) if system.source else (None, None)
    return own_share(system, load_rollouts(system.origin, *given, system.chunks), system.origin)


def own_share(system: System, source: Source, origin: Path) -> Source:
    systems = source.by_system()
    if system.name not in systems and len(systems) > 1:
        raise InputError(f"{origin} holds the systems {', '.join(systems)}; none is named {system.name}")
    rollouts = [
        replace(rollout, model_id=system.name, step=system.step if rollout.step is None else rollout.step)
        for rollout in systems.get(system.name, source.rollouts)
    ]
    return Source(rollouts, source.warnings)


def resume(store: Store, scorer: "Scorer", rollouts: Iterable[Rollout]) -> list[Rollout]:
    """Take up what a folder knows: its verdicts go into a cold cache, and fill in what is not given again."""
    cache, resumed = scorer._tools.cache, []
    scorer._tools.results_folder = store.folder.absolute()  # It keeps a copy of each batch job's record.
    for rollout in rollouts:
        for key, verdict in store.every_verdict(rollout).items():
            if cache.get(key) is None:
                cache.put(key, verdict)
        record = store.record(rollout)
        filled = with_stored_inputs(rollout, record) if record and record.case["content_hash"] else rollout
        if record and filled != rollout and rollout.video_path:
            with suppress(MediaError):
                media = probe(rollout.video_path, rollout.audio_path, cache)
                rollout = filled if media.content_hash == record.case["content_hash"] else rollout
        resumed.append(rollout)
    scorer._benchmark.before(scorer._tools, [rollout.case for rollout in resumed], store.folder)
    return resumed


def score_runs(
    runs: Sequence["Run"], work: Work | None = None, sample: bool = False, begin: bool = True
) -> list[dict[str, Any]]:
    """Score runs that share a scorer and folder, case by case through all their systems together.

    `work` defaults to every metric on every rollout. `sample` marks the scores as part of a sample.
    Returns the failures that a stored score outlived.
    """
    scorer, by_name = runs[0].scorer, {rollout.model_id: run for run in runs for rollout in run.rollouts}
    everything = [rollout for run in runs for rollout in run.rollouts]
    place = {case_id: number for number, case_id in enumerate(case_order(everything))}
    work = [(rollout, scorer.metrics) for rollout in everything] if work is None else work
    work = sorted(work, key=lambda item: (place[item[0].case.case_id], item[0].seed))
    for run in runs if begin else ():
        run.begin()
    setbacks = []
    try:
        with closing(scorer._evaluate(work)) as evaluations:
            for done in Progress(evaluations, "scoring", len(work), unit="video"):
                done = replace(done, observations=done.observations.assign(sample=sample))
                setbacks += by_name[done.rollout.model_id].save(done)
    except KeyboardInterrupt:
        runs[0]._store.history.announce()
        raise
    return setbacks


def publish(runs: Sequence["Run"], setbacks: list[dict[str, Any]]) -> bool:
    """Write the tables, and say which stored scores outlived a failure. True if any did."""
    scorer, cases = runs[0].scorer, [rollout.case for run in runs for rollout in run.rollouts]
    runs[0]._store.publish()
    scorer._benchmark.after(scorer._tools, cases, runs[0].out)
    failures = [row for row in setbacks if row["status"] != Status.UNAVAILABLE or row["stopped"]]
    if failures:
        metrics = ", ".join(dict.fromkeys(row["metric"] for row in failures))
        videos = len({(row["model_id"], row["case_id"], row["seed"]) for row in failures})
        warn(
            f"{metrics} could not be scored again on {videos} of the videos, so the stored scores stand "
            f"(the first, {failures[0]['model_id']} {failures[0]['case_id']}: {failures[0]['reason']})"
        )
    return bool(failures)


class Run:
    """One system's rollouts, with the scorer and the results folder that they are scored by and into."""

    def __init__(
        self, system: System, rollouts: list[Rollout], scorer: "Scorer", out: Path, store: Store | None = None
    ) -> None:
        self.system, self.scorer, self.out = system, scorer, out
        self._others: list[Run] = []  # A notebook shows one system, and scores the rest of its source too.
        benchmark = scorer._benchmark
        self._store = store or benchmark.store(out)
        self.rollouts = resume(self._store, scorer, rollouts)
        revisions = {f"definition of {name}": m.revision for name, m in scorer.table.items() if m.revision}
        self._parameters: dict[str, Any] = {
            **system.model_dump(mode="json", include={"cases", "switch_at", "chunks"}),
            **benchmark.parameters,
            "source": str(system.origin.absolute()),
            "profile": scorer.profile.model_dump(mode="json"),
            "metrics": scorer.metrics,
            "protocol": _protocol_in(self._store, scorer),
            "settings": benchmark.settings | revisions,
            "reads": {
                name: [*benchmark.reads(m), f"definition of {name}"] for name, m in scorer.table.items()
            },
            "definitions": {
                name: asdict(m) for name, m in scorer.table.items() if name not in benchmark.table
            },
        }

    def score(self, metrics: Iterable[Any] | None = None) -> pd.DataFrame:
        """Score those of `metrics` that the run has selected on every rollout, and return their observations.

        A `@metric` function among them is scored too, under its own name.
        """
        return score_together([self, *self._others], metrics)

    def observations(self, metrics: Iterable[str] | None = None) -> pd.DataFrame:
        """What the folder holds for these rollouts, on `metrics` or else the run's own."""
        stored = self._store.observations(self.rollouts)
        wanted = list(self.scorer.metrics if metrics is None else metrics)
        return stored[stored["metric"].isin(wanted)].reset_index(drop=True)

    @property
    def metric_arguments(self) -> list[Any] | None:
        """What selects the same metrics in another process."""
        return self.scorer._selection.arguments

    def digest(self) -> str:
        """Changes whenever the stored results do."""
        return digest([record and vars(record) for record in map(self._store.record, self.rollouts)])

    def begin(self) -> None:
        self._store.begin(self.rollouts, self._parameters)

    def save(self, evaluation: Evaluation) -> list[dict[str, Any]]:
        return self._store.save(evaluation, self._parameters)

    def abandon(self, rollouts: list[Rollout], why: Unscored) -> None:
        """Store what has no result as failed, so that it still counts as expected."""
        for rollout in rollouts:
            stored = set(self._store.observations([rollout])["metric"])
            if unscored := [name for name in self.scorer.metrics if name not in stored]:
                self.save(self.scorer._failed(rollout, unscored, why))

    def summary(self, observations: pd.DataFrame, decimals: int = 2) -> pd.DataFrame:
        """Each metric's mean over cases, its coverage and evaluator, and why any case is unscored or flagged."""
        if self._others:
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
        """The first usable rollout, of a track and with sound if asked; None if there is none."""
        for rollout in self.rollouts:
            if track in (None, rollout.case.track):
                with suppress(MediaError):
                    if self.media(rollout).audio or not sound:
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
            item.part: [job.tools.cache.get(f.cached_key(job.media, job.tools.cache)) for f in item.features]
            for item in planned
        }
        return {part: list(filter(None, values)) for part, values in parts.items() if values and all(values)}

    def series(self, rollout: Rollout) -> pd.DataFrame:
        """A scored rollout's curves, as `signal, time_s, value`."""
        return self._store.series(rollout)

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        """A scored rollout's judge requests and replies, by the keys in its observations' `detail`."""
        return self._store.verdicts(rollout)


def score_together(runs: Sequence[Run], metrics: Iterable[Any] | None = None) -> pd.DataFrame:
    """`Run.score` for runs that share a scorer and folder. Returns the first one's observations."""
    scorer = runs[0].scorer
    asked = list(scorer.metrics if metrics is None else [metrics] if callable(metrics) else metrics)
    names = [name for name in scorer.metrics if name in asked]
    if functions := [item for item in asked if not isinstance(item, str)]:
        scorer = scorer._with(functions, names)
        runs = [Run(run.system, run.rollouts, scorer, run.out, run._store) for run in runs]
        names = scorer.metrics
    if names and not os.environ.get(STORED_ONLY):
        work = [(rollout, names) for run in runs for rollout in run.rollouts]
        scorer._prepare(work)
        publish(runs, score_runs(runs, work))
    return runs[0].observations(names)
