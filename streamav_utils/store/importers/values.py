"""The options that each reader of another tool's results takes, and the values that it gathers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any

from streamav_utils.errors import Status
from streamav_utils.inputs import CaseSet
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS


@dataclass(frozen=True)
class ImportedValue:
    """One imported observation. `where` is its file and line, and `track` is empty if the tool knows none."""

    model_id: str
    case_id: str
    metric: str
    value: float | None
    where: str
    imported_from: str
    evaluator: str
    track: str = ""
    seed: str = "0"
    part: str = "whole"
    start_s: float = nan
    end_s: float = nan
    status: Status = Status.COMPUTED
    reason: str = ""
    flag: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    paper_protocol: bool = False


@dataclass(frozen=True)
class ImportOptions:
    """What the user says about the files, and what the folder that they go into already holds.

    `table` defines that folder's metrics, and `stored` has the rows of its cases table.
    """

    table: Mapping[str, Metric] = field(default_factory=lambda: METRICS)
    stored: list[dict[str, Any]] = field(default_factory=list)
    system: str | None = None
    cases: CaseSet | None = None
    directions: Mapping[str, str] = field(default_factory=dict)
    evaluator: str | None = None


@dataclass
class Gathered:
    """What the readers have gathered. `definitions` are of the metrics that are not ours."""

    values: list[ImportedValue] = field(default_factory=list)
    definitions: dict[str, Metric] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
