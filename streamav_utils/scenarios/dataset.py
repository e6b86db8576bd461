"""A scenario set's folder: the official layout, with the build's scripts beside it."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel

from streamav_utils.cases import Case, Track
from streamav_utils.errors import InputError
from streamav_utils.files import digest, write_json
from streamav_utils.inputs import case_record, parse_cases, read_json_rows, read_text, validate

Record = dict[str, Any]

REVIEW_KEYS = ("verified", "verified_text_id")


class Scripts(BaseModel):
    """`scripts.json`: how a set was started, and what the text model planned and read for each case."""

    format: Literal[1] = 1
    themes: int
    seed: int
    guidance: str | None = None
    theme_texts: dict[str, str] = {}
    scripts: dict[str, Record] = {}
    dependencies_read: dict[str, dict[str, str | None]] = {}


def read_scripts(folder: Path) -> Scripts | None:
    path = folder / "scripts.json"
    if not path.is_file():
        return None
    try:
        return validate(Scripts, json.loads(read_text(path)), str(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} line {error.lineno}: not valid JSON: {error.msg}") from None


def write_scripts(folder: Path, scripts: Scripts) -> None:
    write_json(folder / "scripts.json", scripts.model_dump())


def read_records(folder: Path) -> dict[str, tuple[Case, Record]]:
    """Each case with its record as saved, so that writing it back keeps whatever a user added."""
    problems: list[str] = []
    paths = filter(Path.is_file, (folder / "data" / f"{track}.json" for track in get_args(Track)))
    found = parse_cases((row for path in paths for row in read_json_rows(path, problems)), problems)
    if problems:
        raise InputError(*problems)
    return found


def write_records(folder: Path, records: Iterable[tuple[Case, Record]]) -> None:
    records = list(records)
    for track in get_args(Track):
        own = [record for case, record in records if case.track == track]
        write_json(folder / "data" / f"{track}.json", own)


def text_id(case: Case) -> str:
    """Names all that a review covers. It starts with a letter, so no spreadsheet takes it for a number."""
    reviewed = {key: value for key, value in case_record(case).items() if key not in REVIEW_KEYS}
    return f"t{digest(reviewed)[:12]}"


def is_verified(case: Case) -> bool:
    """Whether people have accepted the case as it now reads."""
    return case.taxonomy.get("verified") is True and case.taxonomy.get("verified_text_id") == text_id(case)
