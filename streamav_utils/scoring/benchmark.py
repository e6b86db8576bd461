"""What the scorer needs to know of a benchmark, and StreamAV-Bench in that form."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.features import Tools
from streamav_utils.files import digest
from streamav_utils.judge.written_cases import load_written_cases, save_written_cases
from streamav_utils.metrics.definition import PROMPTED, Definition, Metric
from streamav_utils.metrics.table import DEFINITIONS
from streamav_utils.observations import Evaluation
from streamav_utils.profiles import Profile
from streamav_utils.store import Store
from streamav_utils.store.pooling import comparable
from streamav_utils.timeline import PAPER_DURATION_S, PAPER_INTERVAL_S, TOLERANCE_S, Timeline, build_timeline

_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 1.0, 600.0


@dataclass(frozen=True)
class Benchmark:
    """A benchmark under one profile: its metrics, a timeline, a way to average, and what it writes."""

    metrics: Mapping[str, Definition]
    timeline: Callable[[Case, float], Timeline]
    """Divides a case's video of some length. It may raise `MediaError`."""
    means: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
    """From cases and observations to the rows of coverage.csv, with a `track` where tracks are not pooled."""
    store: type[Store]
    finish: Callable[[Evaluation], Evaluation]
    """Sets `paper_protocol` on the observations that would be comparable under the paper's settings."""
    protocol: str
    """Scores may be pooled only where this is equal."""
    is_paper: bool
    settings: dict[str, Any]
    """The profile's settings that can change a score, by name."""
    reads: Callable[[Metric], list[str]]
    """The settings and case inputs that a metric's stored score depends on."""
    parameters: dict[str, Any]
    """What run.json records beside the profile. `interval` is None where events take the place of intervals."""
    before: Callable[[Tools, Iterable[Case], Path], object] = lambda *_: None
    after: Callable[[Tools, Iterable[Case], Path], object] = lambda *_: None
    """Called around a run, with its cases and results folder."""


def streamav_bench(profile: Profile, interval: float) -> Benchmark:
    """Return StreamAV-Bench with intervals of some seconds."""
    if not (isinstance(interval, int | float) and _SHORTEST_INTERVAL_S <= interval <= _LONGEST_INTERVAL_S):
        raise InputError(
            f"interval must be {_SHORTEST_INTERVAL_S:g} to {_LONGEST_INTERVAL_S:g} seconds, not {interval!r}"
        )
    identity, interval = profile.identity(), float(interval)
    return Benchmark(
        metrics=DEFINITIONS,
        timeline=partial(build_timeline, interval_s=interval),
        means=lambda cases, observations: comparable(cases, observations).means(),
        store=Store,
        finish=_mark_protocol,
        protocol=digest([identity, interval])[:12],
        is_paper=interval == PAPER_INTERVAL_S and profile.is_paper(),
        settings={
            "interval": interval,
            "precision": profile.precision,
            "judge": [identity["judge"], None if profile.judge else profile.precision],
            **{f"{name} evaluator": model for name, model in identity["evaluators"].items()},
        },
        reads=_reads,
        parameters={"interval": interval},
        before=load_written_cases,
        after=_keep_written_cases,
    )


def _reads(metric: Metric) -> list[str]:
    reads = ["video", *(metric.reads or PROMPTED)]
    reads += ["scored length"] * ("timing" not in reads)
    reads += ["track"] * (metric.track != "both" and not metric.any_track)
    return reads + ["judge"] * metric.judged


def _mark_protocol(done: Evaluation) -> Evaluation:
    length_s = done.timeline.whole.end_s if done.timeline else done.rollout.case.duration_s
    audio = done.media and done.media.audio
    whole = length_s == PAPER_DURATION_S and (not audio or audio.end_s >= PAPER_DURATION_S - TOLERANCE_S)
    return replace(done, observations=done.observations.assign(paper_protocol=whole))


def _keep_written_cases(tools: Tools, cases: Iterable[Case], out: Path) -> None:
    if path := save_written_cases(tools, cases, out):
        print(
            f"The judge wrote checklists for bare prompts. To change them, edit {path} and pass it as --cases."
        )
