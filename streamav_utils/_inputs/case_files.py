"""Every form of `--cases`: the official layout, a table, or the prompt file that a generator was fed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamav_utils._files import bundled
from streamav_utils._inputs.case_records import case_record, parse_case
from streamav_utils._inputs.json_rows import read_json_rows
from streamav_utils._inputs.tables import has_columns, parse_seconds, read_table, read_text
from streamav_utils.cases import Case
from streamav_utils.errors import InputError

__all__ = ["CaseSet", "case_record", "load_cases"]

OFFICIAL_DATASET = "StreamAVBench/StreamAVBench"

_TRACK_FILES = ("progressive.json", "interactive.json")
_TABLE_COLUMNS = ("case_id", "prompt")
_UPDATE_COLUMNS = {"update_modality", "visual_prompt", "audio_prompt", "temporal_dependency", "depends_on"}

Records = Iterator[tuple[str, dict[str, Any]]]


@dataclass(frozen=True)
class CaseSet:
    """With `by_line`, the ids are line numbers from 0, and videos are matched by the number in their names."""

    cases: dict[str, Case]
    by_line: bool = False


def load_cases(source: str | Path, switch_at: Sequence[float] | None = None) -> CaseSet:
    """Read and validate cases. `official` downloads the benchmark's dataset (CC BY-NC 4.0)."""
    path = _locate(str(source))
    problems: list[str] = []
    records, by_line = _read(path, switch_at, problems)
    if switch_at and not by_line:
        problems.append(f'--switch-at is for files of {{"prompts": [...]}} lines; {path} sets its own times')
    cases: dict[str, Case] = {}
    for where, record in records:
        try:
            case = parse_case(record, where)
        except InputError as error:
            problems += error.problems
            continue
        if cases.setdefault(case.case_id, case) is not case:
            problems.append(f"{where}: the case id {case.case_id!r} is used twice")
    if problems or not cases:
        raise InputError(*problems or [f"{path} holds no cases"])
    # Checklists written for a prompt file come back as records, with its line numbers as their ids.
    return CaseSet(cases, by_line or (path.suffix == ".json" and all(map(str.isdigit, cases))))


def _locate(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists():
        return path
    if source.lower() in ("official", OFFICIAL_DATASET.lower()):
        return _download_official()
    if path.parts[:1] == ("params",) and bundled(source).exists():
        return bundled(source)
    raise InputError(f"no cases at {source}: name a file, a dataset folder, or `official`")


def _download_official() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        files = [
            hf_hub_download(OFFICIAL_DATASET, f"data/{name}", repo_type="dataset") for name in _TRACK_FILES
        ]
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's errors
        raise InputError(
            f"the dataset {OFFICIAL_DATASET} could not be downloaded from Hugging Face ({type(error).__name__}); "
            "copy it here and name its folder"
        ) from None
    return Path(files[0]).parent


def _read(path: Path, switch_at: Sequence[float] | None, problems: list[str]) -> tuple[Records, bool]:
    if path.is_dir():
        return _dataset(path, problems), False
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl") or re.match(r'\s*\{\s*"', read_text(path)):
        rows = read_json_rows(path, problems)
        if rows and "prompts" in rows[0][1]:
            return _prompt_lists(rows, switch_at or (), problems), True
        return iter(rows), False
    if suffix in (".csv", ".tsv") or has_columns(path, _TABLE_COLUMNS):
        return _table(path, problems), False
    if switch_at:
        problems.append(f'{path} has one prompt a line; --switch-at needs {{"prompts": [...]}} a line')
    return _prompt_lines(path, problems), True


def _dataset(folder: Path, problems: list[str]) -> Records:
    data = folder / "data" if (folder / "data").is_dir() else folder
    files = [data / name for name in _TRACK_FILES if (data / name).is_file()]
    if not files:
        problems.append(f"{folder} holds neither data/progressive.json nor data/interactive.json")
    for file in files:
        for where, record in read_json_rows(file, problems):
            if str(record.setdefault("track", file.stem)).lower() != file.stem:
                problems.append(f"{where}: its track is {record['track']!r}, in the {file.stem} file")
            yield where, record


def _table(path: Path, problems: list[str]) -> Records:
    grouped: dict[str, list[tuple[float, int, dict[str, Any]]]] = defaultdict(list)
    for line, cells in read_table(path, _TABLE_COLUMNS):
        row: dict[str, Any] = dict(cells)
        problems += [f"{path} line {line}: {name} is empty" for name in _TABLE_COLUMNS if name not in row]
        for name in ("start_s", "duration_seconds"):
            try:
                row |= {name: parse_seconds(row[name])} if name in row else {}
            except ValueError as error:
                problems.append(f"{path} line {line}: {name} is {row.pop(name)!r}: {error}")
                row.pop("case_id", None)
        if all(name in row for name in _TABLE_COLUMNS):
            grouped[row.pop("case_id")].append((row.pop("start_s", 0.0), line, row))
    for case_id, rows in grouped.items():
        (start_s, line, first), *later = sorted(rows, key=lambda row: row[:2])
        where = f"{path} line {line} (case {case_id})"
        if start_s != 0:
            problems.append(f"{where}: its first prompt must have start_s 0")
        elif later and later[0][0] == 0:
            problems.append(f"{where}: line {later[0][1]} has the same case_id; give each switch its start_s")
        else:
            updates = [row | {"activation_time_seconds": start_s} for start_s, _, row in later]
            own = {name: value for name, value in first.items() if name not in _UPDATE_COLUMNS}
            yield where, own | {"case_id": case_id, "updates": updates}


def _prompt_lines(path: Path, problems: list[str]) -> Records:
    for index, line in enumerate(read_text(path).rstrip().split("\n")):
        if line.strip():
            yield f"{path} line {index + 1}", {"case_id": str(index), "prompt": line}
        else:
            problems.append(
                f"{path} line {index + 1} is empty: some generators count such lines and some do not"
            )


def _prompt_lists(
    rows: list[tuple[str, dict[str, Any]]], switch_at: Sequence[float], problems: list[str]
) -> Records:
    for index, (where, row) in enumerate(rows):
        prompts = row.get("prompts")
        if not isinstance(prompts, list) or not prompts:
            problems.append(f'{where}: expected {{"prompts": [...]}} with at least one prompt')
        elif len(prompts) not in (1, len(switch_at) + 1):
            problems.append(
                f"{where}: {len(prompts)} prompts need {len(prompts) - 1} times in --switch-at, not {len(switch_at)}"
            )
        else:
            timed = zip(prompts[1:], switch_at, strict=False)
            updates = [{"prompt": prompt, "activation_time_seconds": time_s} for prompt, time_s in timed]
            yield where, {"case_id": str(index), "prompt": prompts[0], "updates": updates}
