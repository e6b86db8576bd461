"""One LongAV-Compass rollout in, observations out."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils._execution import Execution
from streamav_utils._files import digest
from streamav_utils._planning import Planned
from streamav_utils.cases import Update
from streamav_utils.errors import InputError
from streamav_utils.longav import _embedded, _judged, _signals
from streamav_utils.longav._cases import Script
from streamav_utils.longav._formulas import scale_events
from streamav_utils.longav._job import EventJob
from streamav_utils.longav._means import rounded
from streamav_utils.longav._questions import rubrics
from streamav_utils.longav._sources import script_of
from streamav_utils.longav._table import ONLY_FOR, OURS, measured, metric_table
from streamav_utils.observations import Evaluation
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.rollouts import Rollout
from streamav_utils.scorer import Scorer
from streamav_utils.timeline import Span, Timeline


class LongAVScorer(Scorer):
    """Scores videos against their scripts in one mode, keeping its models loaded between calls.

    Naming `Balanced` or `Audio` measures its components; `results.case_scores` gives the totals.

    >>> script = load_scripts("LongAV-Compass")["T2AV_001"]  # doctest: +SKIP
    >>> LongAVScorer("laptop", ["VQA", "Trans"]).score("clip.mp4", script)  # doctest: +SKIP
    """

    def __init__(
        self,
        profile: str | Path | dict[str, Any] | Profile = "paper",
        metrics: Iterable[str] | str | None = None,
        mode: str = "official",
        cache: str | Path | None = None,
    ) -> None:
        super().__init__(profile, cache=cache)
        self.mode, self.table = mode, metric_table(mode)
        self.metrics = measured(metrics)
        self.protocol = f"{mode}-{digest([_settings(self.profile), rubrics(self._tools)])[:12]}"
        self._is_paper = mode == "official" and _settings(self.profile) == _settings(load_profile("paper"))

    def score(self, video: str | Path, script: Script) -> pd.DataFrame:  # type: ignore[override]
        """A video's observations. Nothing is raised for a bad video or a missing model: read `status`."""
        if not isinstance(script, Script):
            raise InputError("script must be one of the cases that load_scripts returns")
        path = Path(video).expanduser().absolute()
        (evaluation,) = self.evaluate([Rollout(path.parent.name, script, path)])
        return evaluation.observations

    def _plan(
        self, rollout: Rollout, names: list[str] | None = None, dry: bool = True
    ) -> tuple[EventJob, list[Planned]]:
        job = self._job(rollout, self.metrics if names is None else names, dry)
        planned = [item for module in (_judged, _embedded, _signals) for item in module.plan(job)]
        wanted = filter(job.wants, self.table)
        return job, [item for name in wanted for item in planned if item.metric == name]

    def _job(self, rollout: Rollout, names: list[str], dry: bool = True) -> EventJob:
        job, events = super()._job(rollout, names, dry), script_of(rollout).events
        spans = scale_events([event.span for event in events], job.media.duration_s)
        # The small judge takes its frames by interval: as many intervals as events, of equal length.
        edges = np.linspace(0, job.media.duration_s, len(events) + 1).tolist()
        timeline = Timeline(
            tuple(Span(*pair) for pair in pairwise(edges)),
            {event.event_id: span for event, span in zip(events, spans, strict=True)},
        )
        return EventJob(**vars(replace(job, timeline=timeline)), mode=self.mode)

    @staticmethod
    def _on_track(rollout: Rollout, names: list[str]) -> list[str]:
        return [name for name in names if ONLY_FOR.get(name, rollout.case.track) == rollout.case.track]

    def _finish(self, started: Execution | Evaluation) -> Evaluation:
        done = started.finish() if isinstance(started, Execution) else started
        rows, ours = done.observations, [name for name, metric in self.table.items() if metric.family == OURS]
        departs = rows["metric"].isin(ours) | rows["evaluator"].str.contains("stand-in|unofficial")
        rows = rows.assign(
            value=rounded(rows["value"]),
            paper_protocol=self._is_paper & ~departs,
            mode=self.mode,
        )
        return replace(done, rollout=_described(done), observations=rows)


def _settings(profile: Profile) -> dict[str, Any]:
    """What can change a score. StreamAV-Bench's evaluators and rubrics cannot."""
    judge = profile.judge and profile.judge.identity() | {"rubrics": profile.longav.rubrics is None}
    return profile.longav.model_dump(exclude={"rubrics"}) | {"precision": profile.precision, "judge": judge}


def _described(done: Evaluation) -> Rollout:
    """The rollout as the store and the explorer take it: its events as timed prompts, its labels as taxonomy."""
    script, windows = script_of(done.rollout), done.timeline.windows if done.timeline else {}
    updates = tuple(
        Update(
            event.event_id,
            windows.get(event.event_id, event.span).start_s,
            event.text,
            audio_prompt=event.audio_expectation or None,
        )
        for event in script.events
    )
    taxonomy = {
        "task": script.task,
        "scenario": script.category,
        "level": script.level,
        "sample_id": script.sample_id,
        "script_start_s": script.events[0].span.start_s,
        "script_end_s": script.events[-1].span.end_s,
    }
    return replace(done.rollout, case=replace(script, updates=updates, taxonomy=taxonomy))
