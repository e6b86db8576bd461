"""What scoring one rollout gives."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Timeline

if TYPE_CHECKING:
    from streamav_utils.media import MediaInfo

OBSERVATION_TYPES = {
    "model_id": "str",
    "track": "str",
    "case_id": "str",
    "seed": "str",
    "metric": "str",
    "part": "str",
    "start_s": "float64",
    "end_s": "float64",
    "value": "float64",
    "status": "str",
    "reason": "str",
    "evaluator": "str",
    "detail": "str",
    "paper_protocol": "bool",
}
SERIES_TYPES = {"signal": "str", "time_s": "float64", "value": "float32"}


@dataclass(frozen=True)
class Evaluation:
    """`media` and `timeline` are None where the video is unusable. `verdicts` are by cache key."""

    rollout: Rollout
    media: "MediaInfo | None"
    timeline: Timeline | None
    observations: pd.DataFrame
    series: pd.DataFrame
    verdicts: dict[str, dict[str, Any]]


def typed_table(rows: Any, types: Mapping[str, str]) -> pd.DataFrame:
    """A table with these columns and types, even when it has no rows."""
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def observation_table(rollout: Rollout, rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    whose = {
        "model_id": rollout.model_id,
        "track": rollout.case.track,
        "case_id": rollout.case.case_id,
        "seed": rollout.seed,
        "paper_protocol": False,
    }
    return typed_table([whose | row for row in rows], OBSERVATION_TYPES)


def series_table(curves: Mapping[str, Sequence[tuple[np.ndarray, np.ndarray]]]) -> pd.DataFrame:
    pieces = [(signal, times, values) for signal, parts in curves.items() for times, values in parts]
    if not pieces:
        return typed_table([], SERIES_TYPES)
    signals, times, values = zip(*pieces, strict=True)
    columns = {
        "signal": np.repeat(signals, list(map(len, times))),
        "time_s": np.concatenate(times),
        "value": np.concatenate(values),
    }
    return typed_table(columns, SERIES_TYPES).drop_duplicates(["signal", "time_s"], ignore_index=True)
