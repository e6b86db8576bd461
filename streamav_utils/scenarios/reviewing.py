"""Stage 5's review by people: a sheet each for two reviewers and an adjudicator, and their verdicts."""

import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, gathering
from streamav_utils.inputs import plain_name, read_table, write_cases, write_csv
from streamav_utils.scenarios.case_sets import REVIEW_KEYS, read_cases, read_scripts, text_id
from streamav_utils.scenarios.checks import ERROR, check
from streamav_utils.scenarios.taxonomy import labels_of

_Row = dict[str, str]

_SHEETS = ("reviewer_1", "reviewer_2", "adjudicator")
_ANSWERS = ("verdict", "reviewer", "notes")
_VERDICTS = dict.fromkeys(("accept", "accepted", "approve", "approved", "ok", "yes"), "accept") | (
    dict.fromkeys(("revise", "reject", "rejected", "no"), "revise")
)
_OUTDATED = "outdated: the case has changed, so this row no longer counts"


def review(folder: str | Path) -> pd.DataFrame:
    """Read a set's review sheets, mark what they verify, and bring the sheets up to date.

    Returns each case's `status` (verified, revise, disputed, unreviewed or fails checks), the
    verdicts on its present text, and their `notes`. No verdict or note is ever removed.
    """
    folder = Path(folder).expanduser()
    records = read_cases(folder)
    if not records:
        raise InputError(f"{folder} holds no cases in data/progressive.json or data/interactive.json")
    cases = [case for case, _ in records.values()]
    findings = check(cases, folder)
    failing = set(findings.loc[findings["severity"] == ERROR, "case_id"])
    material = {row["text_id"]: row for row in review_sheet(cases, folder).to_dict("records")}
    problems: list[str] = []
    sheets = {name: _read_sheet(_path(folder, name), material, problems) for name in _SHEETS}
    rows, disputes = [], {}
    for key, shown in material.items():
        answers = {name: sheets[name].get(key, {}) for name in _SHEETS}
        names = [plain_name(row["reviewer"]) for row in answers.values() if "verdict" in row]
        if len(set(names)) < len(names):
            problems.append(f"{folder / 'review'}: one person gave two verdicts on {shown['case_id']}")
        first, second, final = (row.get("verdict", "") for row in answers.values())
        if first and second and first != second:
            said = (
                f"{row['verdict']}: {row.get('notes', '')}".strip(": ") for row in answers.values() if row
            )
            disputes[key] = shown | dict(zip(_SHEETS[:2], said, strict=False))
        status = "fails checks" if shown["case_id"] in failing else _status(first, second, final)
        notes = "\n".join(row["notes"] for row in answers.values() if "notes" in row)
        rows.append((shown["case_id"], status, first, second, final, notes))
    if problems:
        raise InputError(*problems)
    for name in _SHEETS:
        _write_sheet(
            _path(folder, name), disputes if name == "adjudicator" else material, sheets[name], material
        )
    table = pd.DataFrame(rows, columns=["case_id", "status", *_SHEETS, "notes"]).set_index("case_id")
    marked = [
        (case, _with_verified_mark(case, record, table.at[name, "status"] == "verified"))
        for name, (case, record) in records.items()
    ]
    if marked != list(records.values()):
        write_cases(folder, marked)
    return table


def _path(folder: Path, sheet: str) -> Path:
    return folder / "review" / f"{sheet}.csv"


def _status(first: str, second: str, final: str) -> str:
    if not (first and second):
        return "unreviewed"
    return {"accept": "verified", "revise": "revise", "": "disputed"}[first if first == second else final]


def _with_verified_mark(case: Case, record: dict[str, Any], verified: bool) -> dict[str, Any]:
    if verified:
        return record | {"verified": True, "verified_text_id": text_id(case)}
    return {key: value for key, value in record.items() if key != REVIEW_KEYS[1]} | {"verified": False}


def review_sheet(cases: list[Case], folder: str | Path | None = None) -> pd.DataFrame:
    """Return a reviewer's sheet: a row for each case, with `verdict`, `reviewer` and `notes` to fill in."""
    scripts = read_scripts(Path(folder).expanduser()) if folder else None
    findings: dict[str, list[str]] = {case.case_id: [] for case in cases}
    for case_id, where, severity, finding in check(cases, folder).itertuples(index=False):
        findings[case_id].append(f"{severity} in {where}: {finding}")
    return pd.DataFrame(
        {"case_id": case.case_id}
        | dict.fromkeys(_ANSWERS, "")
        | {
            "labels": "\n".join(_lines(labels_of(case))),
            "prompts": "\n".join(_prompt_lines(case)),
            "checklists": "\n".join(_lines(case.checklists)),
            "script": "\n".join(_lines(scripts and scripts.scripts.get(case.case_id))),
            "checks": "\n".join(findings[case.case_id]),
            "text_id": text_id(case),
        }
        for case in cases
    )


def _lines(value: Any, name: str = "") -> Iterator[str]:
    """Yield a `name: value` line for each value in nested JSON."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value, start=1):
            yield from _lines(inner, f"{name} {key}".strip())
    elif value:
        yield f"{name}: {value}"


def _prompt_lines(case: Case) -> Iterator[str]:
    yield f"P0 at 0 s: {case.prompt or ''}"
    for update in case.updates:
        labels = labels_of(update).values()
        about = ", ".join(filter(None, [*labels, update.depends_on and f"on {update.depends_on}"]))
        yield f"{update.prompt_id} at {update.start_s:g} s ({about or 'no labels'}): {update.prompt}"
        yield from _lines({"seen": update.visual_prompt, "heard": update.audio_prompt}, update.prompt_id)


def _read_sheet(path: Path, material: dict[str, _Row], problems: list[str]) -> dict[str, _Row]:
    """Return a sheet's rows by text id, since a spreadsheet may turn a case id such as 007 into 7."""
    lines = []
    with gathering(problems):
        lines = read_table(path, ("text_id", "verdict", "reviewer")) if path.exists() else []
    names = {row["reviewer"] for _, row in lines if "reviewer" in row}
    rows: dict[str, _Row] = {}
    for line, row in lines:
        where = f"{path} line {line} ({row.get('case_id', 'no case_id')})"
        if "text_id" not in row:
            if row.keys() & {"verdict", "notes"}:
                problems.append(f"{where}: its text_id is empty, so what was reviewed is unknown")
            continue
        key = row["text_id"] = row["text_id"].lower()
        if "verdict" in row:
            verdict = _VERDICTS.get(row["verdict"].lower().rstrip("."))
            if verdict is None:
                problems.append(f"{where}: the verdict is {row['verdict']!r}; write accept or revise")
            if "reviewer" not in row and len(names) != 1:
                problems.append(f"{where}: a verdict needs its reviewer's name")
            row = {"reviewer": min(names, default="")} | row | {"verdict": verdict or ""}
        for column in ("labels", "prompts", "checklists"):
            if key in material and column in row and _words(row[column]) != _words(material[key][column]):
                problems.append(
                    f"{where}: its {column} were edited in the sheet, which does not change the case; "
                    "make the edit in data/, or move it to notes and empty the cell"
                )
        if any(rows.setdefault(key, row).get(name) != row.get(name) for name in _ANSWERS):
            problems.append(f"{where}: an earlier row answers for the same text differently; keep one")
    return rows


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFC", text))


def _write_sheet(path: Path, due: dict[str, _Row], saved: dict[str, _Row], material: dict[str, _Row]) -> None:
    """Write the rows that are due, with what people have typed, and then the other answered rows."""
    columns = list(next(iter(material.values())))
    generated = {*columns, *_SHEETS} - set(_ANSWERS)
    typed = {key: {name: row[name] for name in row if name not in generated} for key, row in saved.items()}
    rows = [shown | typed.get(key, {}) for key, shown in due.items()]
    rows += [
        saved[key] | ({} if key in material else {"checks": _OUTDATED})
        for key in saved
        if typed[key] and key not in due
    ]
    table = pd.DataFrame(
        rows, columns=list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    )
    # Without a byte-order mark, Excel reads UTF-8 as the local code page.
    write_csv(table.rename(columns={"case_id": "\ufeffcase_id"}), path)
