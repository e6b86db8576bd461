"""LongAV-Compass as the shared `Scorer` takes it: its metrics, its timeline, its means and its files."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streamav_utils.cases import Case, Script, Update
from streamav_utils.errors import InputError
from streamav_utils.features import Tools
from streamav_utils.files import digest, file_digest
from streamav_utils.longav.cases import script_of
from streamav_utils.longav.export import LongAVStore
from streamav_utils.longav.means import rounded, shared_scores, task_scores
from streamav_utils.longav.table import definitions, metric_table
from streamav_utils.metrics.definition import OWN, Metric
from streamav_utils.metrics.longav_parts import ENCODED, JUDGED, OURS, rubrics
from streamav_utils.metrics.longav_video import written_questions
from streamav_utils.observations import Evaluation
from streamav_utils.profiles import Profile
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.benchmark import Benchmark
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import Span, Timeline

# A constant, since the shipped profile and rubrics can be edited like any other file.
_PAPER_PROTOCOL = "official-b0e478728d2a"
_SHORTEST_EVENT_S = 0.05


class LongAVScorer(Scorer):
    """The `Scorer` of LongAV-Compass in one mode, which scores videos against their scripts.

    Naming `Balanced` or `Audio` measures its components; `results.case_scores` gives the totals.

    >>> script = load_scripts("LongAV-Compass")["T2AV_001"]  # doctest: +SKIP
    >>> LongAVScorer("laptop", ["VQA", "Trans"]).score("clip.mp4", script)  # doctest: +SKIP
    """

    def __init__(
        self,
        profile: str | Path | dict[str, Any] | Profile | None = None,
        metrics: Iterable[Any] | str | None = None,
        mode: str = "official",
        cache: str | Path | None = None,
        max_cost: float | None = None,
    ) -> None:
        self.mode = mode
        super().__init__(profile, metrics, cache=cache, max_cost=max_cost)

    def _benchmark(self, interval: float) -> Benchmark:
        return longav_compass(self.tools, self.mode)

    def score(self, video: str | Path, script: Script) -> pd.DataFrame:  # type: ignore[override]
        """Return a video's observations. Nothing is raised for a bad video or a missing model: read `status`."""
        if not isinstance(script, Script):
            raise InputError("script must be one of the cases that load_scripts returns")
        path = Path(video).expanduser().absolute()
        (evaluation,) = self.evaluate([Rollout(path.parent.name, script, path)])
        return evaluation.observations


def longav_compass(tools: Tools, mode: str) -> Benchmark:
    """Return the benchmark in a mode. StreamAV-Bench's evaluators and rubrics change none of its scores."""
    profile = tools.profile
    models = profile.longav.model_dump(exclude={"rubrics"}) | {"precision": profile.precision}
    judge = profile.identity()["judge"] | {"rubrics": profile.longav.rubrics is None}
    protocol = f"{mode}-{digest([models | {'judge': judge}, rubrics(tools)])[:12]}"
    return Benchmark(
        metrics=definitions(mode),
        timeline=_timeline,
        means=lambda cases, observations: task_scores(shared_scores(cases, observations)),
        store=LongAVStore,
        finish=partial(_finish, tools, mode),
        protocol=protocol,
        is_paper=protocol == _PAPER_PROTOCOL,
        settings={"judge": [judge, rubrics(tools)], "encoder": models},
        reads=_reads,
        parameters={"mode": mode, "interval": None},
    )


def _reads(metric: Metric) -> list[str]:
    """Return what makes a stored score stale. A user's metric may read more than it declares."""
    usual = JUDGED if metric.judged else ENCODED
    return ["video", *dict.fromkeys([*usual, *metric.reads] if metric.family == OWN else metric.reads)]


def _timeline(case: Case, video_s: float) -> Timeline:
    """Return a script's events on a video, with as many intervals of equal length for a user's metric to read."""
    assert isinstance(case, Script)
    texts = {event.event_id: event.text for event in case.events}
    spans = scale_events([event.span for event in case.events], video_s)
    edges = np.linspace(0, video_s, len(spans) + 1).tolist()
    return Timeline(
        tuple(Span(*pair) for pair in pairwise(edges)), dict(zip(texts, spans, strict=True)), texts
    )


def scale_events(spans: Sequence[Span], video_s: float) -> list[Span]:
    """Return a script's times on a video: stretched if the lengths differ by over 2 s and 3%, then kept inside it."""
    script_s = spans[-1].end_s
    scale = video_s / script_s if abs(video_s - script_s) > max(2, 0.03 * script_s) else 1
    scaled = []
    for span in spans:
        start_s = max(0.0, min(span.start_s * scale, video_s - _SHORTEST_EVENT_S))
        end_s = min(max(span.end_s * scale, start_s + _SHORTEST_EVENT_S), video_s)
        scaled.append(Span(round(start_s, 6), round(end_s, 6)))
    return scaled


def _finish(tools: Tools, mode: str, done: Evaluation) -> Evaluation:
    """Round as officially, and restate the script as the store and the explorer expect a case.

    Its events become timed updates, and its labels become the taxonomy.
    """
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
    rows, official = done.observations, [m.name for m in metric_table().values() if m.family != OURS]
    inputs: dict[str, Any] = {
        "questions": [asdict(event) for event in script.events],
        "event times": [event.span for event in script.events],
        "category": script.category,
    }
    if script.reference:
        with suppress(OSError):  # One that cannot be read now leaves the stored scores standing.
            inputs["reference"] = file_digest(Path(script.reference))
    return replace(
        done,
        rollout=replace(done.rollout, case=replace(script, updates=updates, taxonomy=taxonomy)),
        observations=rows.assign(
            value=rounded(rows["value"]), paper_protocol=rows["metric"].isin(official), mode=mode
        ),
        inputs=done.inputs | inputs,
        # A cold cache is refilled from these. New questions would need new verdicts.
        verdicts=done.verdicts | written_questions(tools, script),
    )
