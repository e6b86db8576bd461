"""An account of what a study scored, what it did not, and what limits its conclusions."""

import json
import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.analysis.wording import counted, listed, wrong_track
from streamav_utils.errors import FAILURES, Status
from streamav_utils.files import bundled
from streamav_utils.messages import some
from streamav_utils.metrics import case_scores
from streamav_utils.metrics.aggregate import on_track
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import SUPPLEMENTARY
from streamav_utils.store import migrate
from streamav_utils.store.migrate import SUPERSEDED
from streamav_utils.store.pooling import seconds_text

_FEW_CASES = 10
_REASON_WIDTH = 70


def unscored_metrics(
    scores: pd.DataFrame, asked: Iterable[str], table: Mapping[str, Metric]
) -> dict[str, str]:
    """Return why, for each metric of which a system has no value. A key is `PQ`, or `PQ of b` if others have one.

    `scores` are observations or case scores. A metric that was `asked` for has none if no case is on its track.
    """
    scored = scores.groupby(["model_id", "metric"])["value"].transform("count") > 0
    missing, partly = (
        dict(iter(scores[~scored].groupby("metric"))),
        set(scores.loc[scored, "metric"].unique()),
    )
    absent, tracks = set(asked) - set(scores["metric"].unique()), {"both", *scores["track"].unique()}
    reasons = {}
    for name, metric in table.items():
        if (rows := missing.get(name)) is not None:
            whose = f" of {listed(rows['model_id'].unique(), 3)}" if name in partly else ""
            reasons[name + whose] = rows["reason"].mode().get(0) or rows["status"].iloc[0].replace("_", " ")
        elif name in absent and metric.track not in tracks:
            reasons[name] = wrong_track(metric)
    return reasons


def not_scored(study: Study) -> str:
    """Return one line that names the metrics without a mean, each with its cause in brief; or "" if there are none."""
    asked = (
        []
        if study.named_metrics
        else [name for run in _system_runs(study) for name in run.get("metrics", ())]
    )
    # The appendix's measures and the drifts are missing whenever the metric that they come from is.
    empty = set(study.scores["metric"].unique()) - set(study.metrics)
    minor = {name for name, row in study.table.items() if row.drift_of in empty}
    minor |= set(SUPPLEMENTARY)
    scores = study.scores[~study.scores["metric"].isin(minor)]
    by_cause = defaultdict(list)
    for which, reason in unscored_metrics(scores, set(asked) - minor, study.table).items():
        first_clause = re.split(r"[;:.] | \(", re.sub(r"^\w+_\w+: ", "", reason))[0]
        by_cause[textwrap.shorten(first_clause, _REASON_WIDTH, placeholder="…")].append(which)
    causes = [f"{listed(names, 6)} ({cause})" for cause, names in by_cause.items()]
    return f"Not scored: {'; '.join(causes)}." if causes else ""


def cautions(study: Study) -> list[str]:
    """Return warnings on what was not scored, and on what limits this study's conclusions."""
    cases, notes = study.cases, list(filter(None, [not_scored(study)]))
    bundled_toys = {path.stem for path in bundled("params/systems").glob("toy-*.yaml")}
    if toys := [name for name in study.systems if name in bundled_toys]:
        notes.append(
            f"The videos of {listed(toys)} are drawn by a toy program with planted faults, not by a real generator."
        )
    if not study.metrics:
        notes.append('Nothing was scored. The reasons are under "What was scored".')
    elif (fewest := study.computed.groupby(["model_id", "metric"])["case_id"].nunique().min()) < _FEW_CASES:
        effect = "they have no 95% interval" if fewest == 1 else "their 95% intervals are rough"
        notes.append(f"Some means rest on only {counted(fewest, 'case')}, so {effect}.")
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
            f"{count} of {len(cases)} videos could not be scored in full. What is missing is not counted as zero."
        )
    return notes


def differences(study: Study) -> Iterator[str]:
    """Yield sentences on how the systems' videos differ, and so on what was compared."""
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


def _system_runs(study: Study) -> list[dict]:
    """Return what `run.json` records of each of the study's systems."""
    return [facts for run in _runs(study) for name, facts in run["systems"].items() if name in study.systems]


def provenance(study: Study) -> list[str]:
    """Return sentences on what was run, when, and with which version."""
    systems, measures = counted(len(study.systems), "system"), counted(len(study.metrics), "measure")
    cases = counted(study.cases["case_id"].nunique(), "case")
    notes = [f"{systems}, {cases} and {measures}; {study.setting}."]
    runs = _system_runs(study)
    if versions := some(filter(None, (run.get("libraries", {}).get("streamav-utils") for run in runs))):
        days = migrate.scoring_days(runs, study.folders)
        when = min(days) if len(days) == 1 else f"{min(days)} to {max(days)}"
        notes.append(f"Scored with streamav-utils {versions} on {when}.")
    if len(imported := study.computed[study.computed["imported_from"] != ""]):
        notes.append(f"Imported from {some(imported['imported_from'])}: {some(imported['metric'])}.")
    return notes


def samples(study: Study) -> list[str]:
    """Return sentences on the metrics that the judge scored for only some of the cases."""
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
                " It judges all systems together, on cases in a shuffled order that balances tracks and labels, "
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
