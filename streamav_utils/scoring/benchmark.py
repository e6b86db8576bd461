"""All that the engine knows of a benchmark."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.features import Job, Planned, Tools
from streamav_utils.metrics.table import Metric
from streamav_utils.observations import Evaluation
from streamav_utils.store import Store


@dataclass(frozen=True)
class Benchmark:
    """A benchmark under one profile."""

    table: Mapping[str, Metric]
    plan: Callable[[Job, Any], list[Planned]]
    """Its evaluators: the observations to make for a job and a `Selection`."""
    finish: Callable[[Evaluation], Evaluation]
    """Sets `paper_protocol` on the observations that would be comparable under the paper's settings."""
    means: Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]
    """From cases and observations to the rows of coverage.csv, with a `track` where tracks are not pooled."""
    store: type[Store]

    protocol: str
    """Scores may be pooled only where this is equal."""
    is_paper: bool
    settings: dict[str, Any]
    """The profile's settings that can change a score, by name."""
    reads: Callable[[Metric], list[str]]
    """The settings and case inputs that a metric depends on."""
    parameters: dict[str, Any]
    """What run.json records beside the profile."""

    timeline: Callable[[Job], Job] = lambda job: job
    only_for: Mapping[str, str] = field(default_factory=dict)
    """Metrics that belong to one track, where the table does not say so."""
    before: Callable[[Tools, Iterable[Case], Path], object] = lambda *_: None
    after: Callable[[Tools, Iterable[Case], Path], object] = lambda *_: None
    """Called around a run, with its cases and results folder."""
