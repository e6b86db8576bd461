"""Reading and writing the tables of a results folder, and its run.json."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

import pandas as pd

from streamav_utils.errors import InputError, Status
from streamav_utils.files import read_json, write_json
from streamav_utils.inputs import write_csv
from streamav_utils.metrics.definition import Metric
from streamav_utils.observations import ROLLOUT
from streamav_utils.own_files import OwnFiles
from streamav_utils.store import migrate
from streamav_utils.store.records import EVENT_COLUMNS, Row, write_parquet

FORMAT_VERSION = 2
_STORED = ("cases", "observations", "events", "imported")


def read_run_file(folder: Path, benchmark: str) -> Row:
    """Return a folder's run.json, or an empty one. A newer format or another benchmark raises `InputError`."""
    facts = read_json(folder / "run.json")
    if facts.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{folder} was written by a newer release (format {facts['format_version']}); upgrade"
        )
    if "format_version" in facts and facts.get("benchmark", benchmark) != benchmark:
        raise InputError(
            f"{folder} holds {facts['benchmark']} results, not {benchmark}'s; use another folder"
        )
    return {"format_version": FORMAT_VERSION, "benchmark": benchmark, "systems": {}, "metrics": {}} | facts


def write_run_file(folder: Path, facts: Row) -> None:
    """Write a folder's run.json, marked with today's format."""
    OwnFiles(folder).adopt_format_1()
    write_json(folder / "run.json", facts | {"format_version": FORMAT_VERSION})


def refuse_foreign_files(folder: Path) -> None:
    """Raise `InputError` if a user's file has a name that we read back, since ours cannot go beside it."""
    if "format_version" not in read_json(folder / "run.json"):
        for name in ("run.json", *(f"{table}.parquet" for table in _STORED)):
            if (folder / name).exists():
                raise InputError(f"{folder / name} is not ours to replace; move it, or choose another folder")


def stored_metrics(facts: Row) -> dict[str, Metric]:
    """Return the users' own and imported metrics that a run.json defines."""
    known = {field.name for field in fields(Metric)}
    return {
        name: Metric(**{k: tuple(v) if isinstance(v, list) else v for k, v in stored.items() if k in known})  # type: ignore[arg-type]
        for name, stored in facts["metrics"].items()
    }


def read_observations(folder: Path) -> pd.DataFrame:
    """Return a folder's observations table, in today's format."""
    return migrate.with_all_columns(pd.read_parquet(folder / "observations.parquet"))


def write_own_csv(table: pd.DataFrame, path: Path, folder: Path) -> None:
    """Write a CSV file within `folder`, beside any file of the user's that has its name."""
    with OwnFiles(folder).writing(path) as scratch:
        write_csv(table, scratch)


def write_files(folder: Path, stored: Mapping[str, pd.DataFrame], shown: Mapping[str, pd.DataFrame]) -> None:
    """Write `stored` tables as Parquet and `shown` ones as CSV, each under its name."""
    for name, table in stored.items():
        write_parquet(table, folder / f"{name}.parquet")
    for name, table in shown.items():
        write_own_csv(table, folder / f"{name}.csv", folder)


def write_events(folder: Path, events: pd.DataFrame | None) -> None:
    """Write the events as Parquet and CSV, or delete both if `events` is None."""
    if events is None:
        (folder / "events.parquet").unlink(missing_ok=True)
        OwnFiles(folder).remove(folder / "events.csv")
    else:
        events = events.reindex(columns=list(dict.fromkeys([*EVENT_COLUMNS, *events.columns])))
        write_files(folder, {"events": events}, {"events": events})


def join_imported(
    cases: pd.DataFrame, observations: pd.DataFrame, imported: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the cases and observations with other tools' scores for each system and metric that we lack.

    Where a rollout has both our row of the cases table and an imported one, ours is kept.
    """
    if imported.empty:
        return cases, observations

    def pairs(rows: pd.DataFrame) -> pd.MultiIndex:
        return pd.MultiIndex.from_frame(rows[["model_id", "metric"]])

    ours = observations[observations["imported_from"] == ""]
    theirs = imported[~pairs(imported).isin(pairs(ours[ours["status"] == Status.COMPUTED]))]
    cases = cases.sort_values("protocol", key=pd.Series.isna, kind="stable").drop_duplicates(ROLLOUT)
    tracks = cases.drop_duplicates("case_id").set_index("case_id")["track"]
    cases = cases.assign(track=cases["track"].where(cases["protocol"].notna(), cases["case_id"].map(tracks)))
    theirs = theirs.assign(track=theirs[ROLLOUT].join(cases.set_index(ROLLOUT)["track"], on=ROLLOUT)["track"])
    joined = pd.concat([ours[~pairs(ours).isin(pairs(theirs))], theirs], ignore_index=True)
    return cases.sort_values(ROLLOUT, ignore_index=True), joined
