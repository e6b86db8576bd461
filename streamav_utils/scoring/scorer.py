"""`Scorer`, through which the command, the notebooks, shards and training loops all score."""

import copy
import math
import os
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from operator import length_hint
from pathlib import Path
from typing import Any, Self

import pandas as pd

from streamav_utils.cache import Cache
from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError, NotApplicable, Unscored, attempt
from streamav_utils.features import Job, Planned, Tools
from streamav_utils.files import safe_name
from streamav_utils.inputs import sound_beside
from streamav_utils.judge.consent import Consent, with_cap
from streamav_utils.judge.estimate import Estimate, estimate, readiness
from streamav_utils.media import from_arrays, probe
from streamav_utils.messages import Progress
from streamav_utils.metrics.definition import Metric
from streamav_utils.models.weights import Library, Weights, download_line
from streamav_utils.observations import Evaluation, observation_table, series_table
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.rollouts import ChunkLayout, Rollout, name_at_step
from streamav_utils.scoring.benchmark import Benchmark, streamav_bench
from streamav_utils.scoring.calling import observation
from streamav_utils.scoring.execution import Execution, as_failure, damage_key
from streamav_utils.scoring.planning import models_of, plan
from streamav_utils.scoring.run import Work
from streamav_utils.scoring.selection import select
from streamav_utils.scoring.single import ArrayRollout, score_into
from streamav_utils.scoring.workers import Workers
from streamav_utils.timeline import PAPER_INTERVAL_S, Span

Plans = Iterable[tuple[Job, list[Planned]]]

# Rollouts that may await their verdicts while later ones are decoded.
_LOOKAHEAD = 8


class Scorer:
    """Scores videos under one profile, keeping its models loaded between calls.

    `metrics` holds names, `file.py:Name` or `@metric` functions, and defaults to the profile's usual set.
    `interval` is in seconds. Features and verdicts are cached in `cache`, else in `$STREAMAV_CACHE`, else
    in the user's cache folder.

    `profile` defaults to `paper`, whose judge is sent nothing unless a profile, a judged metric or `max_cost`
    is named. `max_cost` caps what this scorer spends in all, in US dollars; without a budget, that is $10.

    >>> Scorer("laptop", ["SC", "BC"]).score("clip.mp4")  # doctest: +SKIP
    """

    def __init__(
        self,
        profile: str | Path | dict[str, Any] | Profile | None = None,
        metrics: Iterable[Any] | str | None = None,
        interval: float = PAPER_INTERVAL_S,
        cache: str | Path | None = None,
        max_cost: float | None = None,
    ) -> None:
        self.profile = load_profile("paper" if profile is None else profile)
        self.tools = Tools(with_cap(self.profile, max_cost), Cache(cache))
        own_cap = self.profile.judge and self.profile.judge.max_cost_usd
        self.consent = Consent(asked=profile is not None, budgeted=(max_cost, own_cap) != (None, None))
        self.benchmark = self._benchmark(interval)
        self._known_weights: set[Weights] = set()
        self.selection = select(metrics, self.profile, self.benchmark)
        self.consent.asked |= bool(self.selection.named and self.judged(self.metrics))
        self.tools.withheld = self.consent.refusal(0)

    def _benchmark(self, interval: float) -> Benchmark:
        return streamav_bench(self.profile, interval)

    @property
    def interval(self) -> float:
        """The length of an interval in seconds."""
        return self.benchmark.parameters["interval"] or PAPER_INTERVAL_S

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics that it scores."""
        return self.selection.names

    @property
    def table(self) -> dict[str, Metric]:
        """The title, direction and range of every metric that it knows, the user's own included."""
        return self.selection.table

    def judged(self, names: Iterable[str]) -> list[str]:
        """Return those of some metrics that ask the judge."""
        return [name for name in names if name in self.table and self.table[name].judged]

    def with_functions(self, functions: list[Any], names: list[str]) -> Self:
        """Return a scorer of `names` and some `@metric` functions, which shares this one's loaded models."""
        ours, added = self.selection, select(functions, self.profile, self.benchmark)
        table, definitions = ours.table | added.table, ours.definitions | added.definitions
        chosen = [name for name in table if name in names or name in added.names]
        scorer = copy.copy(self)
        self.consent.asked |= any(table[name].judged for name in added.names)
        named = ours.named | added.named
        scorer.selection = replace(ours, names=chosen, named=named, table=table, definitions=definitions)
        return scorer

    def score(
        self,
        video: Any,
        prompt: str | None = None,
        *,
        case: Case | None = None,
        audio_path: str | Path | None = None,
        chunks: ChunkLayout | tuple[int, int] | None = None,
        fps: float | None = None,
        sound: Any = None,
        sample_rate: int | None = None,
        value_range: tuple[float, float] | None = None,
        layout: str | None = None,
        out: str | Path | None = None,
        system: str | None = None,
        step: int | None = None,
        case_id: str | None = None,
        seed: int | str | None = None,
        keep_video: bool = False,
    ) -> pd.DataFrame:
        """Return a video's observations: a row for each metric and interval or update. `means` flattens them.

        `video` is a file, or an array or tensor on any device with its `fps`: (time, height, width, 3),
        (time, 3, height, width) or (3, time, height, width). Floats need `value_range`, such as (-1, 1), and a
        shape that fits several needs `layout`, such as "TCHW". `sound` is (samples,) or (channels, samples)
        at `sample_rate` Hz. Give a `case` instead of a prompt for switches or checklists.

        With `out`, the scores also go into that results folder, under `system` at `step`. A case is named by
        `case_id`, else by the file or the prompt. Without `seed`, each further video of a case takes the next
        free one. `keep_video` saves arrays there as an MP4 for the explorer.

        Nothing is raised for a bad video or a missing model: read `status` and `reason`.

        >>> scorer.score(frames, "A storm.", fps=16, out="results", system="mine", step=500)  # doctest: +SKIP
        """
        if case and prompt is not None:
            raise InputError("give a prompt or a case, not both")
        if step is not None and not float(step).is_integer():  # rounding would merge two checkpoints
            raise InputError(f"step must be a whole number, not {step!r}")
        if isinstance(video, str | os.PathLike):
            if any(option is not None for option in (fps, sound, sample_rate, value_range, layout)):
                raise InputError("fps, sound, sample_rate, value_range and layout are for arrays, not a file")
            path = Path(video).expanduser().absolute()
            audio = Path(audio_path) if audio_path else sound_beside(path)
            rollout = Rollout(path.parent.name, Case(path.stem), path, audio)
        else:
            if audio_path or (out and not system):
                raise InputError(
                    "with arrays, give sound= and not audio_path=, and name the system= for out="
                )
            rollout = ArrayRollout("arrays", Case(safe_name(prompt or "clip")), None)
            try:
                media = from_arrays(video, fps, sound, sample_rate, value_range=value_range, layout=layout)
                rollout = replace(rollout, media=media)
            except MediaError as failure:
                rollout = replace(rollout, failure=str(failure))
        case = case or replace(rollout.case, prompt=prompt)
        name, step = system or rollout.model_id, None if step is None else int(step)
        rollout = replace(
            rollout,
            model_id=name if step is None else name_at_step(name, step),
            case=replace(case, case_id=str(case.case_id if case_id is None else case_id)),
            chunks=ChunkLayout(*chunks) if isinstance(chunks, tuple | list) else chunks,
            seed="0" if seed is None else str(seed),
            step=step,
        )
        if out:
            done = score_into(self, rollout, Path(out), keep_video, choose_seed=seed is None)
        else:
            (done,) = self.evaluate([rollout])
        scored = self.selection.on_track(self.metrics, done.rollout.case.track)
        off_track = [
            _unscored(name, NotApplicable(f"only for {self.table[name].track} cases"))
            for name in self.metrics
            if self.selection.named and name not in scored
        ]
        return pd.concat([done.observations, observation_table(done.rollout, off_track)], ignore_index=True)

    def evaluate(
        self, rollouts: Iterable[Rollout], metrics: Iterable[str] | None = None
    ) -> Iterator[Evaluation]:
        """Evaluate rollouts in order, on the scorer's metrics unless others are named."""
        names = self.metrics if metrics is None else list(metrics)
        work = [(rollout, names) for rollout in rollouts]
        self.prepare(work)
        return self.evaluations(work)

    def prepare(self, work: Work) -> Estimate:
        """Announce what the work must download, and decide whether it may go to the judge. Return that cost."""
        with self.tools.run():
            self._announce_downloads(work)
            judged = [(rollout, self.judged(names)) for rollout, names in work]
            if any(names for _, names in judged) and not readiness(self.tools):
                return self.price(self._plans(judged))
        self.tools.withheld = self.consent.refusal(0)
        return Estimate()

    def price(self, plans: Plans) -> Estimate:
        """Return what dry plans would cost, and withhold the judge unless the user has allowed that."""
        due = estimate(self.tools, plans)
        self.tools.withheld = self.consent.refusal(due.cost_usd, due.cap_left_usd)
        return due if self.consent.budgeted else replace(due, cap_left_usd=None)

    def weights(self, names: Iterable[str]) -> dict[Weights, list[str]]:
        """Return each file of weights that some metrics use, with those that use it."""
        needed: dict[Weights, list[str]] = {}
        for name in names:
            models = models_of(self.selection.definitions[name], self.profile)
            for file in dict.fromkeys(file for model in models for file in model.weights):
                needed.setdefault(file, []).append(name)
        return needed

    def _announce_downloads(self, work: Work) -> None:
        library = Library(self.profile.weights, self.tools.cache)
        needed = self.weights({name for _, names in work for name in names})
        self._known_weights |= set(filter(library.find, needed.keys() - self._known_weights))
        absent = needed.keys() - self._known_weights
        using = {name for file in absent for name in needed[file]}
        plans = self._plans([(rollout, [name for name in names if name in using]) for rollout, names in work])
        if coming := absent.intersection(self.weights(_uncached_metrics(plans))):
            print(download_line(coming), file=sys.stderr, flush=True)
            self._known_weights |= coming

    def _plans(self, work: Work) -> Plans:
        """Return the dry plans of the rollouts that have one. Scoring says why the others do not."""
        reading = Progress([item for item in work if item[1]], "reading", unit="video", delay=5, leave=False)
        plans = (attempt(self.plan, rollout, names) for rollout, names in reading)
        return (one for one in plans if not isinstance(one, Unscored))

    def evaluations(self, work: Iterable[tuple[Rollout, list[str]]]) -> Generator[Evaluation]:
        """Score work that has been prepared, and yield each rollout's evaluation in order. All scoring is this loop."""
        waiting: deque[Execution | Evaluation] = deque()
        callers = self.profile.judge.concurrency if self.profile.judge else 1
        with self.tools.run(), Workers(callers, length_hint(work)) as workers:
            most = workers.rollouts_at_once + _LOOKAHEAD
            for rollout, names in work:
                try:
                    waiting.append(Execution(*self.plan(rollout, names, dry=False), workers))
                except Exception as error:
                    waiting.append(self.failed(rollout, names, as_failure(error)))
                while len(waiting) > most or (
                    waiting and (isinstance(waiting[0], Evaluation) or waiting[0].done())
                ):
                    yield self._finish(waiting.popleft())
            yield from map(self._finish, waiting)
        self.tools.finish()

    def plan(
        self, rollout: Rollout, names: list[str] | None = None, dry: bool = True
    ) -> tuple[Job, list[Planned]]:
        """Return what scoring would compute, with no decode. Raises `MediaError` for an unusable video."""
        job = self.job(rollout, self.metrics if names is None else names, dry)
        return job, plan(job, self.selection.definitions)

    def survey(self, rollout: Rollout) -> tuple[Job, list[Planned]]:
        """Return as much of a dry plan as tells what can be scored, and what the judge would cost."""
        job = self.job(rollout, self.metrics)
        return job, plan(job, self.selection.definitions, survey=True)

    def job(self, rollout: Rollout, names: Iterable[str] = (), dry: bool = True) -> Job:
        """Return a rollout with its media and timeline. Raises `MediaError` for an unusable video."""
        if isinstance(rollout, ArrayRollout):
            media = rollout.checked_media()
        elif rollout.video_path is None:
            raise MediaError("missing_video: other systems have this case, and this one has no file for it")
        else:
            media = probe(rollout.video_path, rollout.audio_path, self.tools.cache)
        timeline = self.benchmark.timeline(rollout.case, media.duration_s)
        # Damage that a decode met fails the case even for metrics that do not read that far.
        if damage := self.tools.cache.get(damage_key(media)):
            raise MediaError(damage["reason"])
        wanted = frozenset(self.selection.on_track(names, rollout.case.track))
        return Job(rollout, media, timeline, wanted, self.tools, dry)

    def failed(self, rollout: Rollout, names: list[str], failure: Unscored) -> Evaluation:
        """Return the evaluation of a rollout on which nothing could be scored."""
        rows = [_unscored(name, failure) for name in self.selection.on_track(names, rollout.case.track)]
        return Evaluation(rollout, None, None, observation_table(rollout, rows), series_table({}), {})

    def _finish(self, started: Execution | Evaluation) -> Evaluation:
        done = self.benchmark.finish(started.finish() if isinstance(started, Execution) else started)
        rows = done.observations
        comparable = rows["paper_protocol"] & ~rows["stand_in"] & self.benchmark.is_paper
        return replace(done, observations=rows.assign(paper_protocol=comparable))


def _unscored(metric: str, why: Unscored) -> dict[str, Any]:
    """Return the one observation of a metric that was not even planned."""
    return observation(Planned(metric, "whole", Span(math.nan, math.nan), "none", why), why)


def _uncached_metrics(plans: Plans) -> set[str]:
    """Return the metrics that would compute something on these videos, and so load their models."""
    return {
        item.metric
        for job, planned in plans
        for item in planned
        if not all(job.tools.cache.has(one.cached_key(job.media, job.tools.cache)) for one in item.features)
    }
