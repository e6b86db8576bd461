"""Notebook 12's housekeeping: find or draw the comparisons, gather the votes, and save the report's section."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from streamav_utils.analysis.old_report import write_report
from streamav_utils.analysis.outputs import Section
from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError
from streamav_utils.human import design as rating_design, page as rating_page
from streamav_utils.human.ratings import load_ratings, rating_files, returned_files, simulate_ratings
from streamav_utils.messages import some
from streamav_utils.own_files import OwnFiles

_FOLDER_LIST = "analysis/study-folders.json"


@dataclass(frozen=True)
class HumanStudy:
    """`tasks` has a row for each comparison, and `votes` one for each answer. Both are empty until needed."""

    study: Study
    section: Section
    tasks: pd.DataFrame
    votes: pd.DataFrame

    def report(self, rates: pd.DataFrame, correlations: pd.DataFrame) -> None:
        """Show and save the tables and the figure, and write `report.html`."""
        if len(correlations):
            from streamav_utils.analysis import plots

            self.section.table(
                "win_rates", rates, "Each system's win rate beside its benchmark score.", folded=True
            )
            self.section.table(
                "human_alignment",
                correlations,
                "Spearman correlation of win rates with scores, its 95% interval and permutation p-value, and the "
                "raters' agreement. A comparison without a majority is a tie. paper_spearman is Table 3 of Liu et "
                "al. (arXiv 2608.26336), from other systems and raters: a reference, not a rival.",
            )
            if correlations["systems"].max() < 5:
                self.section.note(
                    "With fewer than five systems, even a perfect correlation cannot reach p < 0.05."
                )
            self.section.figure(
                "human_alignment",
                plots.alignment_panels(rates, correlations, self.study.colours, self.study.table),
                "Win rate against benchmark score. Where lower is better (↓), agreement slopes downwards.",
            )
        print("Report:", write_report(self.section.out))


def prepare(
    study: Study,
    out: str | Path | None = None,
    *,
    study_folder: str | Path | None = None,
    build_page: bool = False,
    ratings: Sequence[str | Path] | str | Path | None = None,
    simulate_raters: bool = False,
    cases_per_track: int = 30,
    pairs_per_metric: int = 120,
    seed: int = 0,
    plain_figures: bool = False,
) -> HumanStudy:
    """Act on notebook 12's parameters. Without ratings, simulated raters or `build_page`, nothing is drawn."""
    if not (isinstance(build_page, bool) and isinstance(simulate_raters, bool)):
        raise InputError("build_page and simulate_raters are True or False")
    if ratings and simulate_raters:
        raise InputError("give either ratings or simulate_raters, not both")
    rating_design.require_count("cases_per_track", cases_per_track)
    rating_design.require_count("pairs_per_metric", pairs_per_metric)
    section = study.section(out, "human", "Human alignment", order=12, plain_figures=plain_figures)
    folder = Path(study_folder or section.out / "human-study").expanduser()
    others = [path for path in _study_folders(section.out) if path != folder.resolve() and _returned(path)]
    nothing_given = not (study_folder or build_page or ratings or simulate_raters or _returned(folder))
    if nothing_given and len(others) == 1:
        folder = others.pop()
        section.note(f"These ratings are from the study folder {folder}.")
    returned = ratings or ([] if simulate_raters else _returned(folder))
    simulated = simulate_raters or (study.simulated and not returned)
    if simulated:
        section.label = f"Simulated raters: no person rated these clips. {study.label}".strip()
    _name_what_is_passed_over(section, folder, others, ratings)
    tasks, votes = rating_design.load_key(folder), pd.DataFrame(columns=["rater", "task", "choice"])
    if not (returned or simulated or build_page):
        first = "run notebook 12 with build_page=True, " if tasks is None else ""
        section.note(
            f"No person's ratings were given. To collect some, {first}send raters the rating page, "
            "and put the files that they return in the study folder's ratings/."
        )
        return HumanStudy(study, section, pd.DataFrame(columns=rating_design.TASK_COLUMNS), votes)
    if section.label:
        section.note(section.label, warning=True)
    if tasks is not None:
        _note_the_kept_key(study, section, tasks)
    elif returned:
        raise InputError(f"{folder} holds no key.json; set study_folder to where the rating page was built")
    else:
        cases = rating_design.balanced_cases(study, cases_per_track, seed)
        tasks = rating_design.design_tasks(study, cases, pairs_per_metric, seed)
    if returned:
        votes = load_ratings(returned, tasks)
    elif simulated:
        votes = simulate_ratings(study, tasks, seed=seed)
    chosen = rating_design.tasks_within(study, tasks)
    _show_design(section, chosen)
    if build_page and len(tasks):
        page = rating_page.write_rating_page(study, tasks, folder)
        known = sorted({*map(str, _study_folders(section.out)), str(folder.resolve())})
        OwnFiles(section.out).write(section.out / _FOLDER_LIST, json.dumps(known))
        section.note(
            f"The rating page is {page}. Send raters its folder, and keep key.json from them. "
            f"Put the files that they return in {folder / 'ratings'}."
        )
    return HumanStudy(study, section, chosen, votes[votes["task"].isin(chosen["task"])])


def _returned(folder: Path) -> list[Path]:
    return rating_files(folder / "ratings")


def _study_folders(out: Path) -> list[Path]:
    """The study folders inside `out`, and those elsewhere whose page was built from it."""
    listed = OwnFiles(out).place(out / _FOLDER_LIST)
    elsewhere = json.loads(listed.read_bytes()) if listed.exists() else []
    inside = [key.parent for key in out.glob("*/key.json")]
    return sorted({Path(folder).resolve() for folder in (*inside, *elsewhere)})


def _name_what_is_passed_over(
    section: Section, folder: Path, others: list[Path], given: Sequence[str | Path] | str | Path | None
) -> None:
    for other in others:
        section.note(
            f"Passed over: the ratings in {other}, which belong to another rating page. "
            "Run notebook 12 with that study_folder, and another out to keep both.",
            warning=True,
        )
    places = [given] if isinstance(given, str | Path) else given or [folder / "ratings"]
    unread = []
    for place in (Path(place).expanduser() for place in places):
        unread += sorted(set(returned_files(place)) - set(rating_files(place)))
    if given and not _returned(folder):
        section.note(
            f"`streamav analyze` will keep these results only if the ratings are in {folder / 'ratings'}."
        )
    if not given:
        unread += [*folder.glob("[!.~]*.csv"), *folder.glob("page/[!.~]*.csv")]
    if unread:
        section.note(
            f"Passed over: {some(unread)}. Ratings are read from CSV and zip files in {some(places)}.",
            warning=True,
        )


def _note_the_kept_key(study: Study, section: Section, tasks: pd.DataFrame) -> None:
    section.note(
        "These are the comparisons of the page that was built earlier. A new `study_folder` draws new ones."
    )
    if replaced := rating_design.replaced_videos(study, tasks):
        section.note(f"Raters saw other videos than were scored for: {', '.join(replaced)}.", warning=True)


def _show_design(section: Section, tasks: pd.DataFrame) -> None:
    sides = tasks.melt(["metric", "case_id"], ["left", "right"], var_name="side", value_name="model_id")
    design = tasks.groupby("metric", sort=False).agg(
        comparisons=("task", "size"), cases=("case_id", "nunique")
    )
    shown = sides.groupby(["metric", "model_id"]).size().groupby("metric")
    design = design.assign(systems=shown.size(), fewest_per_system=shown.min(), most_per_system=shown.max())
    section.table(
        "rating_design",
        design.reset_index(),
        f"The design: {len(tasks)} blind comparisons, each meant for three raters.",
        empty="There is nothing to compare: a study needs two systems with videos of the same case, and scores "
        "on a metric that people can judge.",
        folded=True,
    )
