"""An account of what a study scored, what it did not, and what limits its conclusions."""

import json

import numpy as np
import pandas as pd

from streamav_utils.analysis._text import some
from streamav_utils.analysis.study import Study
from streamav_utils.errors import Status
from streamav_utils.metrics.table import METRICS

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
    """What each scored metric means, who scored it, and whether under the paper's protocol."""
    official = study.computed.groupby("metric")["paper_protocol"].all()
    rows = [
        (m.name, m.title, m.direction, m.unit, m.track, study.evaluators[m.name], official[m.name])
        for m in map(METRICS.__getitem__, study.metrics)
    ]
    return pd.DataFrame(
        rows, columns=["metric", "title", "better", "unit", "track", "evaluator", "paper_protocol"]
    )


def cautions(study: Study) -> list[str]:
    """What limits this study's conclusions."""
    cases, notes = study.cases, []
    if not study.metrics:
        notes.append("Nothing was scored. The table of unscored values gives the reasons.")
    elif (fewest := cases.groupby(["model_id", "track"])["case_id"].nunique().min()) < _FEW_CASES:
        notes.append(
            f"A track has as few as {fewest} case{'' if fewest == 1 else 's'}. One case gives no interval, a handful "
            "give rough ones, and no paired test can be significant with fewer than 6."
        )
    if {"SC", "BC"} & set(study.metrics) and "Motion" not in study.metrics:
        notes.append("A frozen video wins SC and BC. Score Motion too, to see whether that happened here.")
    if cases.groupby("model_id")["case_id"].nunique().min() < cases["case_id"].nunique():
        notes.append(
            "The systems do not all have the same cases. Trust the paired comparisons over the means."
        )
    versions = cases.groupby("case_id")[["prompt", "track"]].nunique().max(axis=1)
    if differing := list(versions.index[versions > 1]):
        notes.append(
            f"The prompts differ between rollouts of {some(differing)}, which are paired all the same."
        )
    if cases.assign(seconds=cases["scored_s"].round()).groupby("case_id")["seconds"].nunique().max() > 1:
        notes.append("Rollouts of the same case differ in length, and a longer one has more time to drift.")
    failed = study.observations["status"].isin([Status.GENERATION_FAILURE, Status.EVALUATOR_FAILURE])
    if count := len(study.observations.loc[failed, ["model_id", "case_id", "seed"]].drop_duplicates()):
        notes.append(
            f"{count} of {len(cases)} rollouts had a failure. Failed values are left out, not set to zero."
        )
    return notes


def unscored_reasons(study: Study) -> pd.DataFrame:
    """Why observations have no value, failures first."""
    missing = study.observations[study.observations["status"] != Status.COMPUTED]
    table = _tally(missing, ["status", "reason"])
    severity = [
        Status.GENERATION_FAILURE,
        Status.EVALUATOR_FAILURE,
        Status.UNAVAILABLE,
        Status.NOT_APPLICABLE,
    ]
    return table.sort_values("status", key=lambda statuses: statuses.map(severity.index), kind="stable")


def flags(study: Study) -> pd.DataFrame:
    """Values that were scored and counted, but flagged by their evaluator."""
    rows = study.computed[study.computed["detail"].str.contains('"flag"', regex=False, na=False)]
    flagged = np.array([bool(json.loads(detail).get("flag")) for detail in rows["detail"]], dtype=bool)
    return _tally(rows[flagged], ["reason"])


def _tally(observations: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    groups = observations.groupby([*by, "model_id"], dropna=False)
    table = groups.agg(cases=("case_id", "nunique"), values=("metric", "size")).reset_index()
    for column, title, limit in (("metric", "metrics", 12), ("case_id", "examples", 3)):
        table[title] = [some(names, limit) for names in groups[column].unique()]
    table = table.sort_values("values", ascending=False, kind="stable", ignore_index=True)
    return table[["model_id", *by, "metrics", "cases", "values", "examples"]]
