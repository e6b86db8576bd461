"""The tables that scoring a rollout gives: its observations and its curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Timeline

if TYPE_CHECKING:
    from streamav_utils.media import MediaInfo

ROLLOUT = ["model_id", "case_id", "seed"]
SIMULATED = "simulated"
"""The profile, protocol and evaluator of made-up results."""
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
    "flag": "str",
    "stopped": "bool",
    "asked": "bool",
    "stand_in": "bool",
    "sample": "bool",
    "imported_from": "str",
    "depends_on": "str",
}
UNMARKED = {
    **dict.fromkeys(["paper_protocol", "stopped", "asked", "stand_in", "sample"], False),
    **dict.fromkeys(["flag", "imported_from", "depends_on"], ""),
}
"""The default values of the columns that mark an observation."""
SERIES_TYPES = {"signal": "str", "time_s": "float64", "value": "float32"}


@dataclass(frozen=True)
class Evaluation:
    """Everything that scoring one rollout gave.

    `media` and `timeline` are None if the video is unusable. `verdicts` are by cache key. `signals` names
    each metric's curves, and `inputs` holds what the scores depend on beside the rollout.
    """

    rollout: Rollout
    media: "MediaInfo | None"
    timeline: Timeline | None
    observations: pd.DataFrame
    series: pd.DataFrame
    verdicts: dict[str, dict[str, Any]]
    signals: dict[str, list[str]] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)


def typed_table(rows: Any, types: Mapping[str, str]) -> pd.DataFrame:
    """Return a table with these columns and types, even if it has no rows."""
    table = pd.DataFrame(rows, columns=list(types))
    # `astype` on the whole table takes twice as long, and this runs several times for each rollout.
    return pd.DataFrame({name: table[name].array.astype(kind) for name, kind in types.items()}, table.index)


def observation_table(rollout: Rollout, rows: Iterable[dict[str, Any]]) -> pd.DataFrame:
    """Return a rollout's rows as a full observations table, with its names and the default marks added."""
    whose = {
        "model_id": rollout.model_id,
        "track": rollout.case.track,
        "case_id": rollout.case.case_id,
        "seed": rollout.seed,
    }
    return typed_table([whose | UNMARKED | row for row in rows], OBSERVATION_TYPES)


def series_table(curves: Mapping[str, Sequence[tuple[np.ndarray, np.ndarray]]]) -> pd.DataFrame:
    """Return curves, each given as pieces of times and values, as a table of `signal, time_s, value`."""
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
