"""An account of what a study scored, what it did not, and what limits its conclusions."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.analysis.wording import counted, listed, scale
from streamav_utils.errors import FAILURES, UNSCORED, Status
from streamav_utils.files import bundled
from streamav_utils.messages import some
from streamav_utils.metrics import case_scores
from streamav_utils.metrics.aggregate import on_track
from streamav_utils.store import migrate
from streamav_utils.store.migrate import SUPERSEDED
from streamav_utils.store.pooling import seconds_text

_FEW_CASES = 10


def inventory(study: Study) -> pd.DataFrame:
    """Each system's cases on each track, its rollouts, and the longest time scored."""
    cases = study.cases
    tracks = cases.groupby(["model_id", "track"])["case_id"].nunique().unstack(fill_value=0)
    table = tracks.reindex(columns=["progressive", "interactive"], fill_value=0).add_suffix(" cases")
    groups = cases.groupby("model_id")
    table["rollouts"], table["unusable"] = groups.size(), groups.size() - groups["scored_s"].count()
    table["seconds scored"] = groups["scored_s"].max().round().astype("Int64")
    table["profile"] = groups["profile"].first()
    return table.reindex(study.systems).rename_axis(columns=None).reset_index()


def glossary(study: Study) -> pd.DataFrame:
    """What each scored metric means, who scored it, and whether under the benchmark's protocol."""
    official = study.computed.groupby("metric")["paper_protocol"].all()
    rows = [
        (m.name, m.title, m.direction, m.unit, m.track, study.evaluators[m.name], official[m.name], scale(m))
        for m in map(study.table.__getitem__, study.metrics)
    ]
    return pd.DataFrame(
        rows, columns=["metric", "title", "better", "unit", "track", "evaluator", "paper_protocol", "scale"]
    )


def cautions(study: Study) -> list[str]:
    """What limits this study's conclusions."""
    cases, notes = study.cases, []
    bundled_toys = {path.stem for path in bundled("params/systems").glob("toy-*.yaml")}
    if toys := [name for name in study.systems if name in bundled_toys]:
        notes.append(f"{listed(toys)}: procedural toys with planted faults, not real generators.")
    if not study.metrics:
        notes.append("Nothing was scored. The table of unscored values gives the reasons.")
    elif (fewest := cases.groupby(["model_id", "track"])["case_id"].nunique().min()) < _FEW_CASES:
        notes.append(
            f"A track has as few as {counted(fewest, 'case')}. "
            + ("That gives no interval." if fewest == 1 else "So few give only rough intervals.")
        )
    if {"SC", "BC"} & set(study.metrics) and "Motion" not in study.metrics:
        notes.append(
            "A frozen video wins subject and background consistency (SC, BC). "
            "Score Motion too, to see whether that happened here."
        )
    if len(old := study.shared.paired.loc[study.shared.paired["reason"] == SUPERSEDED, "model_id"]):
        notes.append(f"The audio-video offset (AVSync) of {some(old)} is left out: {SUPERSEDED}.")
    failed = study.observations["status"].isin(FAILURES)
    if count := len(study.observations.loc[failed, ["model_id", "case_id", "seed"]].drop_duplicates()):
        notes.append(
            f"{count} of {len(cases)} rollouts had a failure. Failed values are left out, not set to zero."
        )
    return notes


def differences(study: Study) -> Iterator[str]:
    """Sentences on how the systems' videos differ, and so on what was compared."""
    shared = study.shared
    if len(cut := shared.cases.loc[shared.cases["until_s"] < math.inf, "case_id"].unique()):
        uneven = study.cases[study.cases["case_id"].isin(cut)].dropna(subset="scored_s")
        lengths = (f"{name} {seconds_text(own)}" for name, own in uneven.groupby("model_id")["scored_s"])
        yield (
            f"The videos of {counted(len(cut), 'case')} differ in length ({some(lengths)}). They are compared "
            "over the time that they share, and not by measures of a whole video."
        )
    if shared.other_prompts:
        yield f"The prompts of {some(shared.other_prompts)} differ. Only videos of the same prompts are compared."
    kept = study.compared(study.computed).groupby("metric")["case_id"].nunique()
    own = on_track(study.observations[study.observations["status"] == Status.COMPUTED])
    by_counts = defaultdict(list)
    for name, total in own.groupby("metric", sort=False)["case_id"].nunique().items():
        if kept.get(name, total) < total:
            by_counts[f"{kept[name]} of {total}"].append(name)
    if told := [f"{counts} for {listed(names, 4)}" for counts, names in by_counts.items()]:
        yield f"Means are over the cases that the systems share: {some(told, 4)}."


def _runs(study: Study) -> list[dict]:
    return [json.loads(path.read_bytes()) for folder in study.folders for path in folder.glob("run.json")]


def provenance(study: Study) -> list[str]:
    """What was run, when, and with which version."""
    systems, measures = counted(len(study.systems), "system"), counted(len(study.metrics), "measure")
    cases = counted(study.cases["case_id"].nunique(), "case")
    notes = [f"{systems}, {cases} and {measures}; {study.setting}."]
    runs = [facts for run in _runs(study) for name, facts in run["systems"].items() if name in study.systems]
    if versions := some(filter(None, (run.get("libraries", {}).get("streamav-utils") for run in runs))):
        days = migrate.scoring_days(runs, study.folders)
        when = min(days) if len(days) == 1 else f"{min(days)} to {max(days)}"
        notes.append(f"Scored with streamav-utils {versions} on {when}.")
    if len(imported := study.computed[study.computed["imported_from"] != ""]):
        notes.append(f"Imported from {some(imported['imported_from'])}: {some(imported['metric'])}.")
    return notes


def samples(study: Study) -> list[str]:
    """Sentences on the metrics that the judge scored for only some of the cases."""
    rows, notes = study.observations, []
    if len(stopped := rows.loc[rows["stopped"], "metric"]):
        judged = case_scores(rows[rows["metric"].isin(stopped)])
        done = judged.dropna(subset="value").groupby("model_id")["case_id"].agg(set)
        own = [done.get(name, set()) for name in judged["model_id"].unique()]
        shared, reached = set.intersection(*own), set.union(*own)
        total = counted(judged["case_id"].nunique(), "case")
        note = f"A cap or quota stopped the judge, with {len(shared)} of {total} scored for every system."
        # Only the cases in hand at the stop may be uneven.
        fair = len(reached - shared) <= max(2, len(shared) // 4) and all(
            map(migrate.judged_all_systems_together, _runs(study))
        )
        if shared and fair:
            note += (
                " It takes cases in a seeded order, balanced over tracks and labels, and all systems together, "
                "so its results are a fair, paired sample."
            )
        elif reached:
            note += " The systems were not judged together, so they may share few cases."
        notes.append(f"{note} Score again to finish.")
    if len(sampled := rows.loc[rows["sample"], "metric"]):
        notes.append(
            f"The scores of {some(sampled)} are a sample: judging stopped once the comparison was settled. Their "
            "intervals and verdicts allow for the repeated looks."
        )
    return notes


def unscored_reasons(study: Study) -> pd.DataFrame:
    """Why observations have no value, failures first."""
    missing = study.shared.observations[study.shared.observations["status"] != Status.COMPUTED]
    table = _tally(missing, ["status", "reason"])
    return table.sort_values("status", key=lambda statuses: statuses.map(UNSCORED.index), kind="stable")


def flags(study: Study) -> pd.DataFrame:
    """Values that were scored and counted, but flagged by their evaluator."""
    return _tally(study.computed[study.computed["flag"] != ""], ["reason"])


def _tally(observations: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = observations.groupby([*by, "model_id"], dropna=False)
    table = groups.agg(cases=("case_id", "nunique"), values=("metric", "size")).reset_index()
    for column, title, limit in (("metric", "metrics", 12), ("case_id", "examples", 3)):
        table[title] = [some(names, limit) for names in groups[column].unique()]
    table = table.sort_values("values", ascending=False, kind="stable", ignore_index=True)
    return table[["model_id", *by, "metrics", "cases", "values", "examples"]]
