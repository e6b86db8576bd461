"""Raters' answers: read from the files that they return, or simulated."""

import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError
from streamav_utils.inputs import plain_name, read_table

COLUMNS = ["rater", "task", "choice"]
_SPELLINGS = {"left": "left", "tie": "tie", "right": "right", "a": "left", "b": "right"}
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers", ".zip")
_MOST_ZIPPED_BYTES = 16 * 2**20
_TIE_WIDTH = 0.25
_MOST_PROBLEMS = 20


class _Answer(NamedTuple):
    choice: str
    given_at: datetime | None
    where: str


def load_ratings(paths: Sequence[str | Path] | str | Path, tasks: pd.DataFrame) -> pd.DataFrame:
    """Return `rater`, `task`, `choice` and `corrected` from the page's CSV files, or folders or zips of them.

    A row without a choice was not rated. An answer that was sent twice counts once. Of two different answers
    from one rater, the later by `answered_at` counts and is `corrected`; if neither is later, both are refused.
    """
    known = set(tasks["task"])
    problems: list[str] = []
    answers: dict[tuple[str, str], list[_Answer]] = {}
    raters: dict[str, str] = {}
    places = [paths] if isinstance(paths, str | Path) else paths
    files = [file for place in places for file in _files(Path(place).expanduser())]
    for where, row in _rows(files, problems):
        task, choice = row.get("task", "").lower(), _SPELLINGS.get(row["choice"].lower())
        name = unicodedata.normalize("NFC", unquote(row.get("rater", ""))).strip()
        rater = raters.setdefault(plain_name(name), name)
        if not rater:
            problems.append(f"{where}: no rater is named")
        elif task not in known:
            problems.append(f"{where}: task {task!r} is not in this study's key; check study_folder")
        elif choice is None:
            problems.append(f"{where}: the choice {row['choice']!r} is not left, right or tie")
        else:
            answers.setdefault((rater, task), []).append(_Answer(choice, _answered_at(row), where))
    votes = []
    for (rater, task), given in answers.items():
        last = max(given, key=lambda answer: answer.given_at or datetime.min.replace(tzinfo=UTC))
        others = [answer for answer in given if answer.choice != last.choice]
        problems += [
            _clash(rater, last, other) for other in others if other.given_at in (None, last.given_at)
        ]
        votes.append((rater, task, last.choice, bool(others)))
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more problems"]
    if problems or not answers:
        raise InputError(*problems or [f"no ratings in {', '.join(map(str, files))}"])
    return pd.DataFrame(votes, columns=[*COLUMNS, "corrected"])


def _answered_at(row: dict[str, str]) -> datetime | None:
    """Return when the answer was given, or None if the row does not say so in the page's own format."""
    try:
        time = datetime.fromisoformat(row.get("answered_at", ""))
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _clash(rater: str, last: _Answer, other: _Answer) -> str:
    cause = "both have the same answered_at" if other.given_at else "this row has no readable answered_at"
    return (
        f"{other.where}: {rater} chose {other.choice} here but {last.choice} in {last.where}. "
        f"The later answer would count, but {cause}; delete the one that is out of date"
    )


def _rows(files: list[Path], problems: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row that has a choice, with its file and line. A file that cannot be read joins `problems`."""
    for file in files:
        with TemporaryDirectory() as scratch:
            for name, path in _unzipped(file, Path(scratch), problems):
                try:
                    rows = read_table(path, COLUMNS)
                except InputError as error:
                    problems += [problem.replace(str(path), name) for problem in error.problems]
                else:
                    yield from ((f"{name} line {line}", row) for line, row in rows if "choice" in row)


def _unzipped(file: Path, scratch: Path, problems: list[str]) -> Iterator[tuple[str, Path]]:
    """Yield each table in a zip file, as its name for messages and a path to read. Any other file is one table."""
    if file.suffix.lower() != ".zip":
        yield str(file), file
        return
    try:
        with zipfile.ZipFile(file) as archive:
            sent = [item for item in archive.infolist() if _is_returned(PurePath(item.filename))]
            tables = [item for item in sent if PurePath(item.filename).suffix.lower() in _SUFFIXES]
            if not tables:
                problems.append(f"{file}: holds no CSV files of ratings")
            for item in tables:
                if item.file_size > _MOST_ZIPPED_BYTES or item.filename.lower().endswith(".zip"):
                    problems.append(
                        f"{file}: {item.filename} is too large or zipped again; unzip it yourself"
                    )
                else:
                    yield f"{file} ({item.filename})", Path(archive.extract(item, scratch))
    except (zipfile.BadZipFile, zlib.error, RuntimeError, OSError) as error:
        problems.append(f"{file}: cannot be unzipped ({error})")


def _is_returned(relative: PurePath) -> bool:
    """Return whether a person meant to send this file. Excel's locks and macOS's shadow copies come unasked."""
    return not any(part.startswith((".", "~", "__MACOSX")) for part in relative.parts)


def rating_files(folder: Path) -> list[Path]:
    """Return the tables and zip files in a folder and its subfolders. Workbooks are listed, to be refused aloud."""
    return [file for file in returned_files(folder) if file.suffix.lower() in _SUFFIXES]


def returned_files(folder: Path) -> list[Path]:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return [file for file in files if _is_returned(file.relative_to(folder))]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := rating_files(path)):
        raise InputError(f"{path}: holds no CSV files of ratings")
    return files


def simulate_ratings(
    study: Study, tasks: pd.DataFrame, raters: int = 3, noise: float = 1.0, seed: int = 0
) -> pd.DataFrame:
    """Return the votes of made-up raters, who see the benchmark's own case scores through noise.

    They exercise the analysis and say nothing about people. `noise` is in standard deviations of the
    metric's case scores, and a difference that seems under a quarter of one is called a tie.
    """
    scores = study.scores.dropna(subset="value")
    spread = scores.groupby("metric")["value"].transform("std")
    signs = scores["metric"].map({name: metric.sign for name, metric in study.table.items()}).astype(float)
    merit = (signs * scores["value"] / spread.where(spread > 1e-12)).rename("merit")
    merits = merit.groupby([scores["metric"], scores["case_id"], scores["model_id"]]).mean()
    left, right = (tasks.join(merits, on=["metric", "case_id", side])["merit"] for side in ("left", "right"))
    lead = (left - right).fillna(0).to_numpy()[:, None]
    seen = lead + np.random.default_rng(seed).normal(0, noise, (len(tasks), raters))
    return pd.DataFrame(
        {
            "rater": [f"simulated-{number + 1}" for number in range(raters)] * len(tasks),
            "task": tasks["task"].repeat(raters).to_numpy(),
            "choice": np.select([seen > _TIE_WIDTH, seen < -_TIE_WIDTH], ["left", "right"], "tie").ravel(),
        }
    )
