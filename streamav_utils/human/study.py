"""The study folder: its comparisons are found or drawn, its page is built, and its votes are gathered."""

import json
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from streamav_utils.analysis.saving import Saver
from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError
from streamav_utils.human import design
from streamav_utils.human.page import write_rating_page
from streamav_utils.human.ratings import COLUMNS, load_ratings, rating_files, returned_files, simulate_ratings
from streamav_utils.messages import some
from streamav_utils.own_files import OwnFiles

_FOLDER_LIST = "analysis/study-folders.json"
_SIMULATED = "Simulated raters: no person rated these clips."
_NOTHING_TO_COMPARE = (
    "There is nothing to compare: a study needs two systems with videos of the same case, and scores "
    "on a metric that people can judge."
)


def tasks_and_votes(
    study: Study,
    save: Saver,
    *,
    study_folder: str | Path | None = None,
    build_page: bool = False,
    ratings: Sequence[str | Path] | str | Path | None = None,
    simulate_raters: bool = False,
    cases_per_track: int = 30,
    pairs_per_metric: int = 120,
    seed: int = 0,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Act on notebook 12's parameters, and return a row for each comparison and a row for each answer.

    Both tables are empty without ratings, simulated raters or `build_page`. What a reader should know of them
    is noted through `save`, whose label is made to name simulated raters.
    """
    if not (isinstance(build_page, bool) and isinstance(simulate_raters, bool)):
        raise InputError("build_page and simulate_raters are True or False")
    if ratings and simulate_raters:
        raise InputError("give either ratings or simulate_raters, not both")
    design.require_count("cases_per_track", cases_per_track)
    design.require_count("pairs_per_metric", pairs_per_metric)
    # A filtered view is saved apart, but its ratings are those of the whole study.
    home = study.home if save.out.resolve() == study.destination(None).resolve() else save.out
    folder = Path(study_folder or home / "human-study").expanduser()
    others = [path for path in _study_folders(home) if path != folder.resolve() and _returned(path)]
    nothing_given = not (study_folder or build_page or ratings or simulate_raters or _returned(folder))
    if nothing_given and len(others) == 1:
        folder = others.pop()
        save.note(f"These ratings are from the study folder {folder}.")
    _name_what_is_passed_over(save, folder, others, ratings)
    returned = ratings or ([] if simulate_raters else _returned(folder))
    simulated = simulate_raters or (study.simulated and not returned)
    save.label = f"{_SIMULATED if simulated else ''} {study.caveat}".strip()

    tasks, votes = design.load_key(folder), pd.DataFrame(columns=COLUMNS)
    if not (returned or simulated or build_page):
        first = "run notebook 12 with build_page=True, " if tasks is None else ""
        save.note(
            f"No person's ratings were given. To collect some, {first}send raters the rating page, "
            "and put the files that they return in the study folder's ratings/."
        )
        return pd.DataFrame(columns=design.TASK_COLUMNS), votes
    if tasks is None and returned:
        raise InputError(f"{folder} holds no key.json; set study_folder to where the rating page was built")
    if tasks is None or build_page:
        cases = design.balanced_cases(study, cases_per_track, seed)
        tasks = design.design_tasks(study, cases, pairs_per_metric, seed)
        remarks = design.left_out(study, tasks) or ([_NOTHING_TO_COMPARE] if tasks.empty else [])
        if build_page and tasks.empty:
            raise InputError(" ".join(["No rating page was built.", *remarks]))
        save.note(" ".join(remarks))
    else:
        _note_the_kept_key(study, save, tasks)
    if build_page:
        _build_page(study, save, tasks, folder, home)

    chosen = design.tasks_within(study, tasks)
    if returned:
        votes = load_ratings(returned, tasks)
        _note_the_returned_votes(save, votes[votes["task"].isin(chosen["task"])])
    elif simulated:
        votes = simulate_ratings(study, tasks, seed=seed)
    return chosen, votes.loc[votes["task"].isin(chosen["task"]), COLUMNS]


def _build_page(study: Study, save: Saver, tasks: pd.DataFrame, folder: Path, home: Path) -> None:
    page = write_rating_page(study, tasks, folder)
    known = sorted({*map(str, _study_folders(home)), str(folder.resolve())})
    OwnFiles(home).write(home / _FOLDER_LIST, json.dumps(known))
    save.note(
        f"The rating page is {page}. Send raters its folder, and keep key.json from them. "
        f"Put the files that they return in {folder / 'ratings'}."
    )


def _returned(folder: Path) -> list[Path]:
    return rating_files(folder / "ratings")


def _study_folders(out: Path) -> list[Path]:
    """Return the study folders inside `out`, and those elsewhere whose page was built from it."""
    listed = OwnFiles(out).place(out / _FOLDER_LIST)
    elsewhere = json.loads(listed.read_bytes()) if listed.exists() else []
    inside = [key.parent for key in out.glob("*/key.json")]
    return sorted({Path(folder).resolve() for folder in (*inside, *elsewhere)})


def _name_what_is_passed_over(
    save: Saver, folder: Path, others: list[Path], given: Sequence[str | Path] | str | Path | None
) -> None:
    for other in others:
        save.note(
            f"Passed over: the ratings in {other}, which belong to another rating page. "
            "Run notebook 12 with that study_folder, and another out to keep both.",
            warning=True,
        )
    places = [given] if isinstance(given, str | Path) else given or [folder / "ratings"]
    unread = []
    for place in (Path(place).expanduser() for place in places):
        unread += sorted(set(returned_files(place)) - set(rating_files(place)))
    if given and not _returned(folder):
        save.note(
            f"`streamav analyze` will keep these results only if the ratings are in {folder / 'ratings'}."
        )
    if not given:
        unread += [*folder.glob("[!.~]*.csv"), *folder.glob("page/[!.~]*.csv")]
    if unread:
        save.note(
            f"Passed over: {some(unread)}. Ratings are read from CSV and zip files in {some(places)}.",
            warning=True,
        )


def _note_the_kept_key(study: Study, save: Saver, tasks: pd.DataFrame) -> None:
    save.note("The comparisons are those of the rating page that was built earlier.")
    if replaced := design.replaced_videos(study, tasks):
        save.note(f"Raters saw other videos than were scored for: {', '.join(replaced)}.", warning=True)


def _note_the_returned_votes(save: Saver, votes: pd.DataFrame) -> None:
    if votes.empty:
        save.note("None of the ratings is about the systems and measures that were chosen.")
    # Two people who gave one name look the same as one who changed their mind, so the reader is told.
    corrected = votes.loc[votes["corrected"], "rater"].value_counts()
    if len(corrected):
        counts = ", ".join(f"{count} by {rater}" for rater, count in corrected.items())
        save.note(f"Where a rater changed an answer and saved again, the later answer counts ({counts}).")
