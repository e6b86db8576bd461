"""One rollout in, observations out."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils._cache import Cache
from streamav_utils._evaluators._all import plan
from streamav_utils._execution import Execution, damage_key, observation
from streamav_utils._planning import Job, Planned, Tools
from streamav_utils._workers import Workers
from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError, NotApplicable, Unscored
from streamav_utils.media import probe
from streamav_utils.metrics.table import METRICS, select_metrics
from streamav_utils.observations import Evaluation, observation_table, series_table
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.rollouts import ChunkLayout, Rollout
from streamav_utils.timeline import PAPER_DURATION_S, PAPER_INTERVAL_S, TOLERANCE_S, Span, build_timeline

MIN_INTERVAL_S = 1.0
MAX_INTERVAL_S = 600.0

# Rollouts that may await their verdicts while later ones are decoded.
_LOOKAHEAD = 8
_NO_SPAN = Span(math.nan, math.nan)


class Scorer:
    """Scores videos under one profile, keeping its models loaded between calls.

    `metrics` defaults to all but the dense ones. Features and verdicts are cached in `cache`, else in
    `$STREAMAV_CACHE`, else in the user's cache folder.

    >>> Scorer("laptop", ["SC", "BC"]).score("clip.mp4")  # doctest: +SKIP
    """

    def __init__(
        self,
        profile: str | Path | dict[str, Any] | Profile = "paper",
        metrics: Iterable[str] | str | None = None,
        interval: float = PAPER_INTERVAL_S,
        cache: str | Path | None = None,
    ) -> None:
        if not (isinstance(interval, int | float) and MIN_INTERVAL_S <= interval <= MAX_INTERVAL_S):
            raise InputError(
                f"interval must be {MIN_INTERVAL_S:g} to {MAX_INTERVAL_S:g} seconds, not {interval!r}"
            )
        self.profile = load_profile(profile)
        self.metrics = select_metrics(metrics)
        self.interval = float(interval)
        self._named = metrics is not None
        self._tools = Tools(self.profile, Cache(cache))
        self._is_paper = (
            interval == PAPER_INTERVAL_S and self.profile.identity() == load_profile("paper").identity()
        )

    def score(
        self,
        video: str | Path,
        prompt: str | None = None,
        *,
        case: Case | None = None,
        audio_path: str | Path | None = None,
        chunks: ChunkLayout | tuple[int, int] | None = None,
    ) -> pd.DataFrame:
        """A video's observations. Give a `case` instead of a prompt for switches or checklists.

        The system is named after the video's folder. Nothing is raised for a bad video or a missing
        model: read `status` and `reason`.
        """
        if case and prompt is not None:
            raise InputError("give a prompt or a case, not both")
        path = Path(video).expanduser().absolute()
        rollout = Rollout(
            path.parent.name,
            case or Case(path.stem, prompt),
            path,
            Path(audio_path) if audio_path else None,
            chunks=ChunkLayout(*chunks) if isinstance(chunks, tuple | list) else chunks,
        )
        (evaluation,) = self.evaluate([rollout])
        off_track = [
            observation(
                name, "whole", _NO_SPAN, "none", NotApplicable(f"only for {METRICS[name].track} cases")
            )
            for name in self.metrics
            if self._named and name not in self._on_track(rollout, self.metrics)
        ]
        return pd.concat([evaluation.observations, observation_table(rollout, off_track)], ignore_index=True)

    def evaluate(
        self, rollouts: Iterable[Rollout], metrics: Iterable[str] | None = None
    ) -> Iterator[Evaluation]:
        """Evaluate rollouts in order, on the scorer's metrics unless others are named."""
        names = self.metrics if metrics is None else list(metrics)
        waiting: deque[Execution | Evaluation] = deque()
        with Workers(self.profile.judge.concurrency if self.profile.judge else 1) as workers:
            for rollout in rollouts:
                try:
                    waiting.append(Execution(*self._plan(rollout, names, dry=False), workers))
                except MediaError as failure:
                    waiting.append(self._failed(rollout, names, failure))
                while waiting and (
                    len(waiting) > _LOOKAHEAD or isinstance(waiting[0], Evaluation) or waiting[0].done()
                ):
                    yield self._finish(waiting.popleft())
            yield from map(self._finish, waiting)

    def _plan(
        self, rollout: Rollout, names: list[str] | None = None, dry: bool = True
    ) -> tuple[Job, list[Planned]]:
        """What scoring would compute, with no decode and no paid call. Raises `MediaError` for an unusable video."""
        job = self._job(rollout, self.metrics if names is None else names, dry)
        return job, plan(job)

    def _job(self, rollout: Rollout, names: list[str], dry: bool = True) -> Job:
        if rollout.video_path is None:
            raise MediaError("missing_video: other systems have this case, and this one has no file for it")
        media = probe(rollout.video_path, rollout.audio_path, self._tools.cache)
        timeline = build_timeline(rollout.case, media.duration_s, self.interval)
        # Damage that a decode met fails the case even for metrics that do not read that far.
        if damage := self._tools.cache.get(damage_key(media)):
            raise MediaError(damage["reason"])
        return Job(rollout, media, timeline, frozenset(self._on_track(rollout, names)), self._tools, dry)

    @staticmethod
    def _on_track(rollout: Rollout, names: list[str]) -> list[str]:
        return [name for name in names if METRICS[name].track in ("both", rollout.case.track)]

    def _failed(self, rollout: Rollout, names: list[str], failure: Unscored) -> Evaluation:
        rows = [
            observation(name, "whole", _NO_SPAN, "none", failure) for name in self._on_track(rollout, names)
        ]
        return Evaluation(rollout, None, None, observation_table(rollout, rows), series_table({}), {})

    def _finish(self, started: Execution | Evaluation) -> Evaluation:
        done = started.finish() if isinstance(started, Execution) else started
        length_s = done.timeline.whole.end_s if done.timeline else done.rollout.case.duration_s
        audio = done.media and done.media.audio
        whole_sound = not audio or audio.end_s >= PAPER_DURATION_S - TOLERANCE_S
        official = ~done.observations["evaluator"].str.contains("stand-in|unofficial")
        marks = official & (self._is_paper and length_s == PAPER_DURATION_S and whole_sound)
        return replace(done, observations=done.observations.assign(paper_protocol=marks))
