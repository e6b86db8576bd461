"""The saved sections of a report: one JSON record each, under `analysis/sections/`."""

from pathlib import Path
from typing import Any

from filelock import FileLock

from streamav_utils.files import read_json, safe_name

FORMAT = 1
_TABLE_FILES = ("analysis/{}.csv", "tables/{}.tex")
_FILES = {
    "figure": ("figures/{}.pdf", "figures/{}.png"),
    "video": ("figures/{}.mp4",),
    "table": _TABLE_FILES,
    "files": _TABLE_FILES[:1],
}

Record = dict[str, Any]


def record_path(out: Path, name: str) -> Path:
    return out / "analysis" / "sections" / f"{safe_name(name)}.json"


def lock(out: Path) -> FileLock:
    """Notebooks run side by side, and each ends by writing the report."""
    return FileLock(out / "analysis" / "sections" / ".lock")


def read_record(path: Path) -> Record:
    """Empty where there is none that this release can read."""
    record = read_json(path)
    return record if record.get("format") == FORMAT else {}


def all_records(out: Path) -> list[Record]:
    return list(filter(None, map(read_record, (out / "analysis" / "sections").glob("[!.]*.json"))))


def files_of(out: Path, record: Record) -> set[Path]:
    """The tables, figures and clips that a record's blocks were saved as."""
    return {
        out / place.format(safe_name(block["name"]))
        for block in record.get("blocks", ())
        for place in _FILES.get(block["kind"], ())
    }


def saved_sections(out: Path) -> tuple[list[Record], list[Record]]:
    """The sections that rest on the newest section's results, in order, and those that rest on earlier ones."""
    records = sorted(all_records(out), key=lambda record: (record["order"], record["title"]))
    dated = [(record["opened"], record["basis"]) for record in records if record["basis"]]
    current = (None, max(dated)[1] if dated else None)
    return (
        [record for record in records if record["basis"] in current],
        [record for record in records if record["basis"] not in current],
    )
