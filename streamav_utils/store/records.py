"""The record of one rollout's scores, and the files that hold it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamav_utils.files import atomic, safe_name, write_json, write_text
from streamav_utils.metrics.events import EVENT_TYPES, find_events, searched
from streamav_utils.observations import (
    OBSERVATION_TYPES,
    ROLLOUT,
    SERIES_TYPES,
    typed_table,
)
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Timeline

if TYPE_CHECKING:
    from streamav_utils.media import MediaInfo

CASE_TYPES = {
    **dict.fromkeys(["model_id", "track", "case_id", "seed"], "str"),
    "step": "Int64",
    **dict.fromkeys(["prompt", "updates", "checklists", "taxonomy", "runtime"], "str"),
    **dict.fromkeys(["video_path", "audio_path"], "str"),
    **dict.fromkeys(["duration_s", "scored_s", "fps"], "float64"),
    "has_audio": "bool",
    **dict.fromkeys(["boundaries", "media_note", "profile", "protocol"], "str"),
    "interval_s": "float64",
    "paper_protocol": "bool",
    "content_hash": "str",
}
EVENT_COLUMNS = [*ROLLOUT, *EVENT_TYPES]
UNPUBLISHED = Path("records/.unpublished")
"""A file that a results folder has while its records are newer than its tables."""

Row = dict[str, Any]


@dataclass
class Record:
    """One rollout's stored scores: its row of the cases table, and its observations.

    `inputs` holds a digest of each thing that a score can depend on, and `signals` names each metric's
    curves. `given` keeps what `case` rounds or omits. Another tool's scores are a record of their own.
    """

    case: Row
    rows: list[Row]
    source: str = ""
    inputs: dict[str, str] = field(default_factory=dict)
    signals: dict[str, list[str]] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    events: list[Row] | None = None
    imported_from: str = ""

    def scored(self) -> list[str]:
        """Return the metrics that have a value."""
        return list(dict.fromkeys(row["metric"] for row in self.rows if row["status"] == "computed"))

    def file(self, folder: Path, kind: str = "records") -> Path:
        """Return the path of the rollout's `records`, `series` or `verdicts` file in a results folder."""
        model_id, case_id, seed = (self.case[name] for name in ROLLOUT)
        return rollout_file(folder, kind, model_id, case_id, f"{seed} {self.imported_from}".removesuffix(" "))

    def find_events(self, series: pd.DataFrame) -> None:
        """Set `events` from the rows and the rollout's curves, or to None if no event detector ran."""
        observations = observations_of([self])
        events = find_events(observations, series)
        looked = len(events) or len(searched(observations, events))
        self.events = json.loads(events.to_json(orient="records")) if looked else None

    def write(self, folder: Path, series: pd.DataFrame | None = None, verdicts: Row | None = None) -> None:
        """Write the record into a results folder, with its curves and verdicts if given."""
        if series is not None and (len(series) or self.file(folder, "series").exists()):
            write_parquet(series, self.file(folder, "series"))
        if verdicts:
            write_json(self.file(folder, "verdicts"), verdicts)
        # The record goes last, so that it never cites a curve or verdict that is not there.
        fields = {name: value for name, value in vars(self).items() if name != "rows"}
        fields["observations"] = {name: [row[name] for row in self.rows] for name in OBSERVATION_TYPES}
        write_text(self.file(folder), json.dumps(fields, ensure_ascii=False))


def rollout_file(folder: Path, kind: str, model_id: str, case_id: str, seed: str) -> Path:
    suffix = "parquet" if kind == "series" else "json"
    return folder / kind / safe_name(model_id) / f"{safe_name(f'{case_id} {seed}')}.{suffix}"


def read_series(path: Path) -> pd.DataFrame:
    """Return the curves in a file, or none if it is missing or damaged."""
    try:
        return pd.read_parquet(path)
    except (FileNotFoundError, ValueError):
        return typed_table([], SERIES_TYPES)


def write_parquet(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        table.to_parquet(scratch, index=False, compression="zstd")


def as_rows(table: pd.DataFrame) -> list[Row]:
    """Return a table's rows as dictionaries, with None for each missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def observations_of(records: Iterable[Record | None]) -> pd.DataFrame:
    """Return the records' observations as one table."""
    return typed_table([row for record in records if record for row in record.rows], OBSERVATION_TYPES)


def cited_verdicts(rows: Iterable[Row]) -> set[str]:
    """Return the keys of the verdicts that these observations rest on."""
    return {key for row in rows if row["asked"] for key in json.loads(row["detail"])["verdicts"]}


def case_row(
    rollout: Rollout,
    parameters: dict[str, Any],
    media: "MediaInfo | None" = None,
    timeline: Timeline | None = None,
) -> Row:
    """Return a rollout's row of the cases table. Its `paper_protocol` is set when its scores are merged."""
    case = rollout.case
    boundaries = rollout.boundaries(media.fps, media.duration_s) if media else None
    return {
        "model_id": rollout.model_id,
        "track": case.track,
        "case_id": case.case_id,
        "seed": rollout.seed,
        "step": rollout.step,
        "prompt": case.prompt,
        "updates": json.dumps([asdict(update) for update in case.updates], ensure_ascii=False),
        "checklists": json.dumps(case.checklists, ensure_ascii=False),
        "taxonomy": json.dumps(case.taxonomy, ensure_ascii=False),
        "runtime": json.dumps(rollout.runtime and asdict(rollout.runtime)),
        "video_path": rollout.video_path and str(rollout.video_path.absolute()),
        "audio_path": rollout.audio_path and str(rollout.audio_path.absolute()),
        "duration_s": media and media.duration_s,
        "scored_s": timeline and timeline.whole.end_s,
        "fps": media and media.fps,
        "has_audio": bool(media and media.audio),
        "boundaries": json.dumps([] if boundaries is None else boundaries.round(4).tolist()),
        "media_note": "; ".join(media.notes()) if media else "",
        "profile": parameters.get("profile", {}).get("name"),
        "protocol": parameters.get("protocol"),
        "interval_s": parameters.get("interval"),
        "paper_protocol": False,
        "content_hash": media and media.content_hash,
    }
