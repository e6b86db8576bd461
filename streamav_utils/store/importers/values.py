"""What every reader of another tool's results is given, and gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any

from streamav_utils.errors import Status
from streamav_utils.inputs import CaseSet
from streamav_utils.metrics.table import Metric


@dataclass(frozen=True)
class Value:
    """One observation. `where` is its file and line, and `track` is empty where the tool knows none."""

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
class Options:
    """What the user says about the files, and the `table` and `stored` cases of the folder that they go into."""

    table: Mapping[str, Metric]
    stored: list[dict[str, Any]] = field(default_factory=list)
    system: str | None = None
    cases: CaseSet | None = None
    directions: Mapping[str, str] = field(default_factory=dict)
    evaluator: str | None = None


@dataclass
class Found:
    """What the readers have gathered. `definitions` are of the metrics that are not ours."""

    values: list[Value] = field(default_factory=list)
    definitions: dict[str, Metric] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
