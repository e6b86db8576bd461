"""Opening any set of cases, and reading and writing the folder of a set that was built here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel

from streamav_utils.cases import Case, Track
from streamav_utils.errors import InputError
from streamav_utils.files import digest, write_json
from streamav_utils.inputs import case_record, load_cases, parse_cases, read_json_rows, read_text, validate
from streamav_utils.scenarios.taxonomy import rename_keys
from streamav_utils.systems import load_system

STARTER = "params/scenarios/starter"

JsonObject = dict[str, Any]

REVIEW_KEYS = ("verified", "verified_text_id")


class Scripts(BaseModel):
    """`scripts.json`: how a set was started, and what the text model planned and read for each case."""

    format: Literal[1] = 1
    themes: int
    seed: int
    guidance: str | None = None
    theme_texts: dict[str, str] = {}
    scripts: dict[str, JsonObject] = {}
    dependencies_read: dict[str, dict[str, str | None]] = {}


def read_scripts(folder: Path) -> Scripts | None:
    """Return a folder's `scripts.json`, or None if it has none."""
    path = folder / "scripts.json"
    if not path.is_file():
        return None
    try:
        return validate(Scripts, json.loads(read_text(path)), str(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path} line {error.lineno}: not valid JSON: {error.msg}") from None


def write_scripts(folder: Path, scripts: Scripts) -> None:
    write_json(folder / "scripts.json", scripts.model_dump())


def read_cases(folder: Path) -> dict[str, tuple[Case, JsonObject]]:
    """Return each case by id, with its JSON as saved, so that writing it back keeps what a user added."""
    problems: list[str] = []
    paths = filter(Path.is_file, (folder / "data" / f"{track}.json" for track in get_args(Track)))
    found = parse_cases((row for path in paths for row in read_json_rows(path, problems)), problems)
    if problems:
        raise InputError(*problems)
    return found


def text_id(case: Case) -> str:
    """Return a hash of all that a review of the case covers."""
    reviewed = {key: value for key, value in case_record(case).items() if key not in REVIEW_KEYS}
    return f"t{digest(reviewed)[:12]}"  # The letter keeps a spreadsheet from taking it for a number.


def is_verified(case: Case) -> bool:
    """Return whether people have accepted the case as it now reads."""
    return case.taxonomy.get("verified") is True and case.taxonomy.get("verified_text_id") == text_id(case)


@dataclass(frozen=True)
class ScenarioSet:
    """An opened set of cases.

    `folder` is None unless the set is a local folder. `verified` counts the cases that passed `review`.
    """

    source: str
    folder: Path | None
    cases: list[Case]
    verified: int

    def example(self, case_id: str | None = None) -> Case:
        """Return the named case, or else the first with updates, or else the first."""
        if case_id is None:
            return next((case for case in self.cases if case.updates), self.cases[0])
        for case in self.cases:
            if case.case_id.casefold() == str(case_id).strip().casefold():
                return case
        ids = ", ".join(case.case_id for case in self.cases[:5])
        raise InputError(f"{self.source} has no case {case_id!r}; its ids start {ids}")


def open_set(
    cases: str | Path | None = None,
    *,
    system: dict[str, Any] | str | None = None,
    keys: Mapping[str, str] | None = None,
    switch_at: Sequence[float] | None = None,
) -> ScenarioSet:
    """Open whatever `--cases` takes. The default is the system's cases, or else the starter set.

    `keys` says where the set keeps a label, as in `{"scene_domain": "taxonomy.scene"}`.
    """
    chosen = load_system(system) if system else None
    if chosen and not cases:
        beside = chosen.origin.resolve()
        beside = (beside.parent if beside.is_file() else beside) / "cases"
        cases = chosen.cases or (beside if (beside / "data").is_dir() else None)
        switch_at = switch_at or (chosen.switch_at if chosen.cases else None)
    source = str(cases or STARTER)
    loaded = list(load_cases(source, switch_at).cases.values())
    folder = Path(source).expanduser()
    return ScenarioSet(
        source, folder if folder.is_dir() else None, rename_keys(loaded, keys), sum(map(is_verified, loaded))
    )
