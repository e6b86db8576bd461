"""Raters' answers, real or simulated, and how the benchmark agrees with them."""

import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import numpy as np
import pandas as pd

from streamav_utils.analysis import agreement
from streamav_utils.analysis.published import published_alignment
from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError
from streamav_utils.human.design import tasks_within
from streamav_utils.inputs import plain_name, read_table
from streamav_utils.metrics import system_scores
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS

_COLUMNS = ["rater", "task", "choice"]
_SPELLINGS = {choice: choice for choice in agreement.CHOICES} | {"a": "left", "b": "right"}
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers", ".zip")
_MOST_ZIPPED_BYTES = 16 * 2**20
_TIE_WIDTH = 0.25
_MOST_PROBLEMS = 20


def load_ratings(paths: Sequence[str | Path] | str | Path, tasks: pd.DataFrame) -> pd.DataFrame:
    """`rater`, `task` and `choice` from the page's CSV files, or folders or zip files of them.

    A row without a choice was not rated. An answer that was sent twice counts once, and two
    different answers from one rater are refused.
    """
    known = set(tasks["task"])
    problems: list[str] = []
    answers: dict[tuple[str, str], tuple[str, str]] = {}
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
        elif (first := answers.setdefault((rater, task), (choice, where)))[0] != choice:
            problems.append(f"{where}: {rater} chose {choice} here but {first[0]} in {first[1]}; keep one")
    if len(problems) > _MOST_PROBLEMS:
        problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more problems"]
    if problems or not answers:
        raise InputError(*problems or [f"no ratings in {', '.join(map(str, files))}"])
    return pd.DataFrame([(*key, choice) for key, (choice, _) in answers.items()], columns=_COLUMNS)


def _rows(files: list[Path], problems: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row that has a choice, with its file and line. A file that cannot be read joins `problems`."""
    for file in files:
        with TemporaryDirectory() as scratch:
            for name, path in _unzipped(file, Path(scratch), problems):
                try:
                    rows = read_table(path, _COLUMNS)
                except InputError as error:
                    problems += [problem.replace(str(path), name) for problem in error.problems]
                else:
                    yield from ((f"{name} line {line}", row) for line, row in rows if "choice" in row)


def _unzipped(file: Path, scratch: Path, problems: list[str]) -> Iterator[tuple[str, Path]]:
    """Each table in a zip file, by its name for messages and a path to read. Any other file is its own table."""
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
    """Whether a person meant to send this file. Excel's locks and macOS's shadow copies come unasked."""
    return not any(part.startswith((".", "~", "__MACOSX")) for part in relative.parts)


def rating_files(folder: Path) -> list[Path]:
    """The tables and zip files in a folder and its subfolders. Workbooks are listed, to be refused aloud."""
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
    """Made-up raters, who see the benchmark's own case scores through noise.

    They exercise the analysis and say nothing about people. `noise` is in standard deviations of the
    metric's case scores, and a difference that seems under a quarter of one is called a tie.
    """
    scores = study.scores.dropna(subset="value")
    spread = scores.groupby("metric")["value"].transform("std")
    merit = (_better_is_higher(scores, study.table) / spread.where(spread > 1e-12)).rename("merit")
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


def _better_is_higher(scores: pd.DataFrame, table: Mapping[str, Metric]) -> pd.Series:
    return scores["value"] * scores["metric"].map({name: one.sign for name, one in table.items()}).astype(
        float
    )


def win_rates_and_scores(study: Study, tasks: pd.DataFrame, ratings: pd.DataFrame) -> pd.DataFrame:
    """Each system's majority-vote `win_rate` beside its benchmark `value` over the shared cases."""
    rates = agreement.win_rates(tasks_within(study, tasks).merge(agreement.majority_vote(ratings)))
    return rates.merge(system_scores(study.compared(study.scores)), how="left", on=["metric", "model_id"])


def alignment(
    rates: pd.DataFrame, tasks: pd.DataFrame, ratings: pd.DataFrame, table: Mapping[str, Metric] = METRICS
) -> pd.DataFrame:
    """Per metric: Spearman's correlation of win rates with direction-adjusted scores, and raters' agreement.

    `paper_spearman` is the paper's Table 3, for its own systems, judge and raters.
    """
    answers, rows = ratings.merge(tasks[["task", "metric"]]), []
    for metric, systems in rates.groupby("metric", sort=False):
        own = answers[answers["metric"] == metric]
        *correlation, reason = agreement.correlate(_better_is_higher(systems, table), systems["win_rate"])
        counts = own["task"].nunique(), int((tasks["metric"] == metric).sum()), own["rater"].nunique()
        note = reason.replace("pairs of scores", "systems")
        rows.append((metric, *correlation, *counts, *agreement.rater_agreement(own), note))
    statistics = ["spearman", "low", "high", "p", "systems", "rated", "tasks", "raters", "agreement", "kappa"]
    found = pd.DataFrame(rows, columns=["metric", *statistics, "note"])
    found.insert(len(statistics) + 1, "paper_spearman", found["metric"].map(published_alignment()))
    return found
