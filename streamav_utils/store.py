"""A results folder: one record for each rollout, and the tables that are merged from them."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from streamav_utils._files import atomic, digest, safe_name, write_json, write_text
from streamav_utils._inputs.tables import write_csv
from streamav_utils._records import (
    CASE_TYPES,
    EVENT_COLUMNS,
    as_columns,
    case_row,
    merge_observations,
    named_events,
    replace_metrics,
    rollout_events,
)
from streamav_utils.analysis import aggregate
from streamav_utils.errors import InputError
from streamav_utils.observations import SERIES_TYPES, Evaluation, typed_table
from streamav_utils.rollouts import Rollout

FORMAT_VERSION = 1

_LIBRARIES = (
    *("streamav-utils", "torch", "torchvision", "torchaudio", "av", "numpy", "librosa", "transformers"),
    *("open-clip-torch", "timm", "dreamsim", "audiobox-aesthetics", "google-genai", "openai"),
)


def _rollout_file(folder: Path, kind: str, model_id: str, case_id: str, seed: str) -> Path:
    suffix = "parquet" if kind == "series" else "json"
    return folder / kind / safe_name(model_id) / f"{safe_name(f'{case_id} {seed}')}.{suffix}"


def _read_json(path: Path) -> dict[str, Any]:
    """A stored object; empty if there is none. Damaged records count as absent, and are scored again."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}


def _read_series(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (FileNotFoundError, ValueError):
        return typed_table([], SERIES_TYPES)


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        table.to_parquet(scratch, index=False, compression="zstd")


def _run_facts(folder: Path, benchmark: str) -> dict[str, Any]:
    facts = _read_json(folder / "run.json")
    if facts.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{folder} was written by a newer release (format {facts['format_version']}); upgrade"
        )
    if facts.get("benchmark", benchmark) != benchmark:
        raise InputError(
            f"{folder} holds {facts['benchmark']} results, not {benchmark}'s; use another folder"
        )
    return {"format_version": FORMAT_VERSION, "benchmark": benchmark, "systems": {}} | facts


class Store:
    """Writes a results folder. Several processes may share one."""

    benchmark = "StreamAV-Bench"

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        _run_facts(self.folder, self.benchmark)
        (self.folder / "records").mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / "records" / ".lock")
        self._unpublished = self.folder / "records" / ".unpublished"

    def _file(self, kind: str, rollout: Rollout) -> Path:
        return _rollout_file(self.folder, kind, rollout.model_id, rollout.case.case_id, rollout.seed)

    def systems(self) -> dict[str, dict[str, Any]]:
        """The parameters that each system was last scored with."""
        return _run_facts(self.folder, self.benchmark)["systems"]

    def begin(self, rollouts: list[Rollout], parameters: dict[str, Any]) -> None:
        """Record one system's parameters and forget what they supersede.

        That is whatever it was scored with under another `protocol`, and rollouts that have left its `source`.
        """
        name, kept = rollouts[0].model_id, {self._file("records", rollout) for rollout in rollouts}
        with self._lock:
            facts = _run_facts(self.folder, self.benchmark)
            for path in set((self.folder / "records" / safe_name(name)).glob("[!.]*.json")) - kept:
                record = _read_json(path)
                same_protocol = record.get("case", {}).get("protocol") == parameters["protocol"]
                if record.get("source") == parameters["source"] or not same_protocol:
                    self._unpublished.touch()
                    path.unlink()
            facts["systems"][name] = parameters | {
                "rollouts": len(rollouts),
                "libraries": {lib: metadata.version(lib) for lib in _LIBRARIES},
            }
            write_json(self.folder / "run.json", facts)

    def save(self, evaluation: Evaluation, parameters: dict[str, Any]) -> None:
        """Store a rollout's observations beside those of its other metrics, unless its inputs have changed."""
        rollout, media = evaluation.rollout, evaluation.media
        inputs: dict[str, Any] = asdict(rollout) | {
            "video_path": media and media.content_hash,
            "audio_path": None,
            "step": None,
        }
        inputs["case"].pop("taxonomy")
        fingerprint = digest([parameters["protocol"], inputs])
        path, series_path = self._file("records", rollout), self._file("series", rollout)
        with self._lock:
            previous = _read_json(path)
            kept = previous if previous.get("fingerprint") == fingerprint else {}
            observations = replace_metrics(kept.get("observations"), evaluation.observations)
            stored = _read_series(series_path)
            older = stored[~stored["signal"].isin(evaluation.series["signal"]) & bool(kept)]
            series = pd.concat([older, evaluation.series]).sort_values(
                "signal", kind="stable", ignore_index=True
            )
            cited = {
                key for detail in observations["detail"] for key in json.loads(detail).get("verdicts", ())
            }
            record = {
                "fingerprint": fingerprint,
                "source": parameters["source"],
                "case": case_row(evaluation, parameters, bool(observations["paper_protocol"].any())),
                "observations": as_columns(observations),
                "events": rollout_events(observations, series),
            }
            if record != previous or not series.equals(stored):
                self._unpublished.touch()
                _write_parquet(series, series_path)
                if cited:
                    verdicts = _read_json(self._file("verdicts", rollout)) | evaluation.verdicts
                    write_json(
                        self._file("verdicts", rollout), {k: v for k, v in verdicts.items() if k in cited}
                    )
                write_text(path, json.dumps(record, ensure_ascii=False))

    def observations(self, rollouts: Iterable[Rollout]) -> pd.DataFrame:
        return merge_observations(_read_json(self._file("records", rollout)) for rollout in rollouts)

    def _digest(self, rollouts: Iterable[Rollout]) -> str:
        return digest([_read_json(self._file("records", rollout)) for rollout in rollouts])

    def series(self, rollout: Rollout) -> pd.DataFrame:
        return _read_series(self._file("series", rollout))

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        return _read_json(self._file("verdicts", rollout))

    def publish(self) -> None:
        """Merge the records into the tables, if any has changed."""
        tables = ("cases.parquet", "observations.parquet", "case_scores.csv", "leaderboard.csv")
        with self._lock:
            if not self._unpublished.exists() and all((self.folder / name).exists() for name in tables):
                return
            records = [
                record for path in self.folder.glob("records/*/[!.]*.json") if (record := _read_json(path))
            ]
            records.sort(
                key=lambda record: [record["case"][name] for name in ("model_id", "case_id", "seed")]
            )
            events = None
            if any(record["events"] is not None for record in records):
                events = pd.DataFrame(list(named_events(records)))
            cases = typed_table([record["case"] for record in records], CASE_TYPES)
            self._write_tables(cases, merge_observations(records), events)
            self._unpublished.unlink(missing_ok=True)

    def _write_tables(
        self, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None
    ) -> None:
        write_tables(self.folder, cases, observations, events)


def write_tables(
    folder: str | Path, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None = None
) -> None:
    """Write a results folder's tables. `events` is None where no diagnostic was computed."""
    folder = Path(folder)
    scores = aggregate.case_scores(observations)
    write_json(folder / "run.json", _run_facts(folder, Store.benchmark))
    _write_parquet(cases, folder / "cases.parquet")
    _write_parquet(observations, folder / "observations.parquet")
    write_csv(scores, folder / "case_scores.csv")
    write_csv(aggregate.leaderboard(scores), folder / "leaderboard.csv")
    write_csv(aggregate.system_scores(scores), folder / "coverage.csv")
    if events is None:
        for name in ("events.csv", "events.parquet"):
            (folder / name).unlink(missing_ok=True)
    else:
        events = events.reindex(columns=list(dict.fromkeys([*EVENT_COLUMNS, *events.columns])))
        _write_parquet(events, folder / "events.parquet")
        write_csv(events, folder / "events.csv")


@dataclass(frozen=True)
class Results:
    """The tables of one or more results folders. `cases` gains the column `folder`."""

    cases: pd.DataFrame
    observations: pd.DataFrame
    events: pd.DataFrame

    def _file(self, kind: str, model_id: str, case_id: str, seed: str) -> Path:
        cases = self.cases
        row = cases[(cases["model_id"] == model_id) & (cases["case_id"] == case_id) & (cases["seed"] == seed)]
        if row.empty:
            raise InputError(
                f"no rollout of case {case_id!r} with seed {seed!r} by {model_id!r} in these results"
            )
        return _rollout_file(Path(row["folder"].iloc[0]), kind, model_id, case_id, seed)

    def series(self, model_id: str, case_id: str, seed: str = "0") -> pd.DataFrame:
        """A rollout's curves, as `signal, time_s, value`."""
        return _read_series(self._file("series", model_id, case_id, seed))

    def verdicts(self, model_id: str, case_id: str, seed: str = "0") -> dict[str, Any]:
        """A rollout's judge requests and replies, by the keys in its observations' `detail`."""
        return _read_json(self._file("verdicts", model_id, case_id, seed))


def load_results(*folders: str | Path, kind: type[Store] = Store) -> Results:
    """Read and join results folders. A rollout may be in only one of them."""
    cases, observations, events = [], [], []
    for folder in dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders):
        facts = _run_facts(folder, kind.benchmark)
        if (folder / "records" / ".unpublished").exists():
            kind(folder).publish()
        try:
            cases.append(pd.read_parquet(folder / "cases.parquet").assign(folder=str(folder)))
            observations.append(pd.read_parquet(folder / "observations.parquet"))
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise InputError(
                f"{folder} holds no readable results; `streamav score SOURCE --out` writes them"
            ) from None
        found = cases[-1]["model_id"].value_counts()
        for name, system in facts["systems"].items():
            if found.get(name, 0) < system.get("rollouts", 0):
                done = f"{found.get(name, 0)} of {system['rollouts']}"
                print(
                    f"warning: only {done} of {name}'s videos are scored yet; score again to finish",
                    file=sys.stderr,
                )
        if (folder / "events.parquet").exists():
            events.append(pd.read_parquet(folder / "events.parquet"))
    joined = pd.concat(cases, ignore_index=True)
    twice = joined[joined.duplicated(["model_id", "case_id", "seed"], keep=False)]
    if len(twice):
        raise InputError(
            f"{twice['model_id'].iloc[0]!r} has the case {twice['case_id'].iloc[0]!r} in more than one folder "
            f"({', '.join(twice['folder'].unique())}); score each run under its own system name or seed"
        )
    eventful = [table for table in events if len(table)]
    all_events = pd.concat(eventful, ignore_index=True) if eventful else pd.DataFrame(columns=EVENT_COLUMNS)
    return Results(joined, pd.concat(observations, ignore_index=True), all_events)
