"""Writing a results folder: one record for each rollout, and the tables that are merged from them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.files import read_json, safe_name
from streamav_utils.metrics import case_scores
from streamav_utils.metrics.aggregate import leaderboard
from streamav_utils.metrics.shared_picture import mark_shared, shared_pictures
from streamav_utils.metrics.table import METRICS, Metric
from streamav_utils.observations import ROLLOUT, Evaluation, observation_table, typed_table
from streamav_utils.rollouts import Rollout
from streamav_utils.store import migrate, staleness, tables
from streamav_utils.store.history import History, changes
from streamav_utils.store.pooling import comparable
from streamav_utils.store.records import (
    CASE_TYPES,
    EVENT_COLUMNS,
    Record,
    Row,
    as_rows,
    case_row,
    cited,
    observations_of,
    read_series,
    rollout_file,
)

_LIBRARIES = (
    *("streamav-utils", "torch", "torchvision", "torchaudio", "av", "numpy", "librosa", "transformers"),
    *("open-clip-torch", "timm", "dreamsim", "audiobox-aesthetics", "google-genai", "openai"),
)
_PUBLISHED = ("cases.parquet", "observations.parquet", "case_scores.csv", "leaderboard.csv")


def read_record(path: Path) -> Record | None:
    """Return the record in a file, or None if the file is missing, damaged or not a record of that name."""
    try:
        record = migrate.parse_record(read_json(path))
        return record if record.file(path.parents[2]) == path else None
    except (KeyError, TypeError, ValueError, AttributeError):
        return None


def read_records(folder: Path, model_id: str | None = None) -> Iterator[Record]:
    """Return the readable records of a results folder, or of one system in it."""
    system = "*" if model_id is None else safe_name(model_id)
    return filter(None, map(read_record, sorted(folder.glob(f"records/{system}/[!.]*.json"))))


def write_tables(
    folder: str | Path, cases: pd.DataFrame, observations: pd.DataFrame, events: pd.DataFrame | None = None
) -> None:
    """Write a results folder's tables. `events` is None where no rollout was searched for them."""
    folder = Path(folder)
    tables.refuse_foreign_files(folder)
    tables.write_facts(folder, tables.read_facts(folder, Store.benchmark))
    coverage = comparable(cases, observations).means()
    # The leaderboard has no room for a mark, so it holds only the means that need none.
    full = coverage["value"].where(coverage["compared"] & ~coverage["sample"])
    board = leaderboard(coverage.assign(value=full))
    shown = {"case_scores": case_scores(observations), "leaderboard": board, "coverage": coverage}
    tables.write_files(folder, {"cases": cases, "observations": observations}, shown)
    tables.write_events(folder, events)


class Store:
    """Writes a results folder. Several processes may share one.

    A score that is replaced or removed goes to the folder's `history`, and `publish` says so.
    """

    benchmark = "StreamAV-Bench"
    writer = staticmethod(write_tables)

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        tables.refuse_foreign_files(self.folder)
        self._opened = self._facts()
        (self.folder / "records").mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(self.folder / "records" / ".lock")
        self._unpublished = self.folder / "records" / ".unpublished"
        self.history = History(self.folder)
        self._earlier = self.history.entries()
        self.leaving: list[Record] = []

    def _facts(self) -> Row:
        return tables.read_facts(self.folder, self.benchmark)

    def file(self, kind: str, rollout: Rollout) -> Path:
        return rollout_file(self.folder, kind, rollout.model_id, rollout.case.case_id, rollout.seed)

    def record(self, rollout: Rollout) -> Record | None:
        return read_record(self.file("records", rollout))

    def systems(self) -> dict[str, dict[str, Any]]:
        """The parameters that each system was last scored with."""
        return self._facts()["systems"]

    def begin(self, rollouts: list[Rollout], parameters: dict[str, Any]) -> None:
        """Record one system's parameters. Retire what is `leaving`, and its rollouts under another `protocol`."""
        name, present = rollouts[0].model_id, {self.file("records", rollout) for rollout in rollouts}
        with self.lock:
            facts = self._facts()
            for record in filter(None, (read_record(old.file(self.folder)) for old in self.leaving)):
                self._retire(record, "the video has left the source")
            for system in {record.case["model_id"] for record in self.leaving}:
                if all(record.imported_from for record in read_records(self.folder, system)):
                    facts["systems"].pop(system, None)
            self.leaving = []
            for record in read_records(self.folder, name):
                stays = record.imported_from or record.file(self.folder) in present
                if not stays and record.case["protocol"] != parameters["protocol"]:
                    self._retire(record, "scored under other settings, and not in this run")
            if facts["format_version"] < tables.FORMAT_VERSION:
                self._unpublished.touch()
            facts["metrics"] |= parameters.get("definitions", {})
            internal = ("reads", "settings", "definitions")
            facts["systems"][name] = {k: v for k, v in parameters.items() if k not in internal} | {
                "rollouts": len(rollouts),
                "scored_at": datetime.now().astimezone().isoformat(timespec="seconds"),
                "libraries": _library_versions(),
            }
            tables.write_facts(self.folder, facts)

    def _retire(self, record: Record, why: str) -> None:
        if scored := record.scored():
            self.history.keep(record, dict.fromkeys(scored, why), self._opened)
        self._unpublished.touch()
        for kind in ("records", "series", "verdicts") if scored else ("records", "series"):
            record.file(self.folder, kind).unlink(missing_ok=True)

    def save(self, evaluation: Evaluation, parameters: dict[str, Any]) -> list[dict[str, Any]]:
        """Store a rollout's observations beside its others. Returns the failures that a stored score outlived."""
        new = staleness.new_record(evaluation, parameters)
        with self.lock:
            old = self.record(evaluation.rollout)
            old = old and migrate.with_dependencies(old, parameters)
            return self._merge(old, new, evaluation.series, evaluation.verdicts)

    def _merge(
        self, old: Record | None, new: Record, curves: pd.DataFrame | None, verdicts: Row
    ) -> list[Row]:
        merged = staleness.merge(old, new)
        record, order = merged.record, {name: place for place, name in enumerate(METRICS)}
        record.rows.sort(key=lambda row: order.get(row["metric"], len(order)))
        series = stored = None
        if curves is not None:
            stored = read_series(record.file(self.folder, "series"))
            series = _merged_series(stored, curves, old, merged)
            record.find_events(series)
        known = read_json(record.file(self.folder, "verdicts"))
        keys = cited(record.rows)
        # A paid verdict whose score did not come about is kept too, for the next run.
        verdicts = {k: v for k, v in (known | verdicts).items() if k in keys or not merged.lost}
        if old and merged.lost:
            self.history.keep(old, merged.lost, self._opened)
        if record != old or verdicts != known or not (series is None or series.equals(stored)):
            self._unpublished.touch()
            record.write(self.folder, series, verdicts)
        return merged.setbacks

    def add_imported(
        self, observations: pd.DataFrame, definitions: Mapping[str, Metric], cases: Iterable[Case] = ()
    ) -> None:
        """Store another tool's scores, named in their `imported_from`, and publish. `cases` gives prompts."""
        known = {case.case_id: case for case in cases}
        groups: dict[tuple[str, ...], list[Row]] = {}
        for row in as_rows(observations):
            groups.setdefault(tuple(row[name] for name in (*ROLLOUT, "imported_from")), []).append(row)
        with self.lock:
            facts = self._facts()
            self._unpublished.touch()
            facts["metrics"] |= {name: asdict(m) for name, m in definitions.items() if name not in METRICS}
            tables.write_facts(self.folder, facts)
            for (model_id, case_id, seed, tool), rows in groups.items():
                rollout = Rollout(model_id, known.get(case_id, Case(case_id)), None, seed=seed)
                nothing = observation_table(rollout, [])
                case = case_row(Evaluation(rollout, None, None, nothing, nothing, {}), {}, False)
                new = Record(case | {"track": rows[0]["track"], "profile": tool}, rows, imported_from=tool)
                self._merge(read_record(new.file(self.folder)), new, None, {})
        self.publish()

    def restore(self, entry: str | Path) -> None:
        """Bring back the scores in a folder of `history`, with their settings. What they displace is kept in turn."""
        kept = self.folder / "history" / Path(entry).name
        if kept not in self.history.entries():
            raise InputError(f"{self.folder} has no {Path(entry).name!r} in its history")
        then = tables.read_facts(kept, self.benchmark)
        with self.lock:
            facts, records = self._facts(), list(read_records(kept))
            protocols = {r.case["model_id"]: r.case["protocol"] for r in records if not r.imported_from}
            for record in records:
                current = read_record(record.file(self.folder))
                if current and (migrate.is_format_1(current) or migrate.is_format_1(record)):
                    self._retire(current, "restored over")  # nothing says which scores would still hold
                    current = None
                curves = None if record.imported_from else read_series(record.file(kept, "series"))
                self._merge(current, record, curves, read_json(record.file(kept, "verdicts")))
            for name, protocol in protocols.items():
                for record in read_records(self.folder, name):
                    if not record.imported_from and record.case["protocol"] != protocol:
                        self._retire(record, "scored under other settings than those restored")
                facts["systems"] |= {name: then["systems"][name]} if name in then["systems"] else {}
            restored = {name for record in records for name in record.scored()}
            facts["metrics"] |= {name: m for name, m in then["metrics"].items() if name in restored}
            tables.write_facts(self.folder, facts)
        self.publish()

    def observations(self, rollouts: Iterable[Rollout]) -> pd.DataFrame:
        return observations_of(map(self.record, rollouts))

    def series(self, rollout: Rollout) -> pd.DataFrame:
        return read_series(self.file("series", rollout))

    def verdicts(self, rollout: Rollout) -> dict[str, Any]:
        return read_json(self.file("verdicts", rollout))

    def every_verdict(self, rollout: Rollout) -> Row:
        file = self.file("verdicts", rollout)
        return {
            key: v
            for entry in self._earlier
            for key, v in read_json(entry / file.relative_to(self.folder)).items()
        } | read_json(file)

    def publish(self) -> None:
        """Merge the records into the tables if any has changed, and say what was replaced or removed."""
        with self.lock:
            if self._unpublished.exists() or not all((self.folder / name).exists() for name in _PUBLISHED):
                records = sorted(read_records(self.folder), key=lambda r: [r.case[name] for name in ROLLOUT])
                self._keep_orphans(records)
                imported = observations_of(record for record in records if record.imported_from)
                cases, observations = tables.join_imported(
                    typed_table([record.case for record in records], CASE_TYPES),
                    observations_of(record for record in records if not record.imported_from),
                    [imported],
                )
                migrate.complete_events(records, self.folder)
                looked = [record for record in records if record.events is not None]
                events = [
                    {name: r.case[name] for name in ROLLOUT} | e for r in looked for e in r.events or ()
                ]
                found = pd.DataFrame(events) if events else pd.DataFrame(columns=EVENT_COLUMNS)
                found = mark_shared(found, shared_pictures(cases, observations, found))
                self.writer(self.folder, cases, observations, found if looked else None)
                if len(imported):
                    tables.write_files(self.folder, {"imported": imported}, {})
                self._unpublished.unlink(missing_ok=True)
            self.history.announce()

    def _keep_orphans(self, records: list[Record]) -> None:
        """Scores whose record was deleted or damaged live on only in the tables that are about to be replaced."""
        retired = [change for entry in self.history.unannounced() for change in changes(entry)]
        known = {tuple(row[name] for name in ROLLOUT) for row in [*retired, *(r.case for r in records)]}
        with suppress(FileNotFoundError, ValueError):
            cases = as_rows(pd.read_parquet(self.folder / "cases.parquet"))
            if orphans := [case for case in cases if tuple(case[name] for name in ROLLOUT) not in known]:
                rows = tables.read_observations(self.folder).groupby(ROLLOUT)
                for case in orphans:
                    whose = tuple(case[name] for name in ROLLOUT)
                    record = Record(case, as_rows(rows.get_group(whose)) if whose in rows.groups else [])
                    if scored := record.scored():
                        self.history.keep(record, dict.fromkeys(scored, "its record is gone"), self._opened)


@cache
def _library_versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def _merged_series(
    stored: pd.DataFrame, new: pd.DataFrame, old: Record | None, merged: staleness.Merged
) -> pd.DataFrame:
    """Return a rollout's curves after a merge, in which each curve stays or goes with its metric's score."""
    signals = merged.record.signals
    staying = {name for metric, names in signals.items() if metric not in merged.fresh for name in names}
    staying |= migrate.ownerless_signals(stored, old, merged)
    if signals:
        new = new[new["signal"].isin([name for metric in merged.fresh for name in signals.get(metric, ())])]
    older = stored[stored["signal"].isin(staying - set(new["signal"]))]
    return pd.concat([older, new]).sort_values("signal", kind="stable", ignore_index=True)
