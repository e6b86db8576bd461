"""`--until-settled`: judge in rounds, and stop paying for each comparison once it is settled."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from streamav_utils.analysis import sequential
from streamav_utils.errors import InputError, Status
from streamav_utils.messages import some, warn
from streamav_utils.metrics.definition import Metric
from streamav_utils.own_files import OwnFiles
from streamav_utils.rollouts import Rollout

_Round = Sequence[tuple[Rollout, list[str]]]
"""The rollouts of one round, each with the metrics to judge it on."""


def plan_rounds(
    rollouts: Sequence[Rollout],
    metrics: Sequence[str],
    table: Mapping[str, Metric],
    order: Sequence[str],
    baseline: str | None,
    margin: float | None = None,
) -> sequential.Plan:
    """Return the plan of rounds, with the cases in `order`. Raise `InputError` if nothing could be settled."""
    margin = sequential.MARGIN if margin is None else margin
    systems = sorted({rollout.model_id for rollout in rollouts})
    tracks = {rollout.case.case_id: str(rollout.case.track) for rollout in rollouts}
    tested = [
        name
        for name in metrics
        if table[name].judged
        and table[name].comes_with not in metrics
        and table[name].track in ("both", *tracks.values())
    ]
    if baseline not in systems:
        raise InputError(
            f"--until-settled needs --baseline, one of the source's systems: {some(systems, 20)}"
        )
    if len(systems) < 2:
        raise InputError(f"--until-settled compares systems, and the source holds only {baseline}")
    if not tested:
        raise InputError(
            "--until-settled saves judge calls, and none of these metrics makes any on these cases"
        )
    if not 0 <= margin <= 0.5:
        raise InputError(f"--margin is a share of each metric's range, from 0 to 0.5, not {margin:g}")
    ends = sequential.look_sizes(len(order))
    rounds = [
        {case_id: tracks[case_id] for case_id in order[start:end]}
        for start, end in zip((0, *ends), ends, strict=False)
    ]
    present = {(rollout.model_id, rollout.case.case_id) for rollout in rollouts}
    absent = {name: [case_id for case_id in order if (name, case_id) not in present] for name in systems}
    rivals = [name for name in systems if name != baseline]
    return sequential.Plan(baseline, rivals, tested, margin, rounds, absent)


def judge_until_settled(
    plan: sequential.Plan,
    rollouts: Sequence[Rollout],
    metrics: Sequence[str],
    table: Mapping[str, Metric],
    out: Path,
    score: Callable[[_Round], pd.DataFrame],
) -> bool:
    """Score the judged metrics round by round, and return whether every round was finished.

    The same call resumes an unfinished round.
    `score` scores one round and returns its rollouts' stored observations. Every call starts from the
    first round, since verdicts that were paid for are not paid for again.
    """
    _save_plan(plan, out)
    still_open = {system: set(plan.metrics) for system in plan.systems}
    scored = []
    for number, cases in enumerate(plan.rounds, start=1):
        still_open[plan.baseline] = set().union(*(still_open[system] for system in plan.systems))
        work = [
            (rollout, names)
            for rollout in rollouts
            if rollout.case.case_id in cases
            and (names := _open_metrics(rollout, still_open[rollout.model_id], metrics, table))
        ]
        if not work:
            continue
        count = sum(len(still_open[system]) for system in plan.systems)
        print(
            f"Round {number} of {len(plan.rounds)}: {len(cases)} cases, {count} of {plan.family} comparisons open."
        )
        scored.append(score(work))
        if why := _why_unfinished(scored[-1], work):
            print(f"Round {number} is not finished: {why}. The same command resumes it.", file=sys.stderr)
            return False
        comparisons = sequential.settle(plan, pd.concat(scored, ignore_index=True), table)
        settled = comparisons[comparisons["verdict"] != sequential.OPEN]
        for system, name in zip(settled["model_id"], settled["metric"], strict=True):
            still_open[system].discard(name)
    _print_verdicts(plan, pd.concat(scored, ignore_index=True), table)
    return True


def _print_verdicts(plan: sequential.Plan, observations: pd.DataFrame, table: Mapping[str, Metric]) -> None:
    shown = sequential.settle(plan, observations, table)
    marked = observations[observations["flag"] != ""].groupby("metric")["flag"].unique()
    flags = [marked.get(name, ()) for name in shown["metric"]]
    shown.loc[["weak_judge" in own for own in flags], "verdict"] = "none: the judge is too weak"
    if any(map(len, flags)):
        shown["flagged"] = list(map(", ".join, flags))
    print(f"\nAgainst {plan.baseline}, on a sample of the cases (a positive gain is better):")
    print(shown.to_string(index=False, float_format="{:.3f}".format, na_rep="–"))


def _save_plan(plan: sequential.Plan, out: Path) -> None:
    if sequential.load_plan(out) not in (None, plan):
        warn(
            "this folder was judged under another plan (baseline, margin, systems, metrics or cases). "
            "Its verdicts are reused, but the error rate holds only for a plan made before seeing them."
        )
    OwnFiles(out).write(out / sequential.PLAN_FILE, plan.to_json())


def _open_metrics(
    rollout: Rollout, still_open: set[str], metrics: Sequence[str], table: Mapping[str, Metric]
) -> list[str]:
    """Return the unsettled metrics of a rollout's track, and those that are judged in the same call."""
    return [
        name
        for name in metrics
        if table[name].judged
        and still_open & {name, table[name].comes_with}
        and table[name].track in ("both", rollout.case.track)
    ]


def _why_unfinished(observations: pd.DataFrame, work: _Round) -> str:
    """Return why a round's results cannot be tested yet, or "" if they can."""
    asked = {(rollout.model_id, rollout.case.case_id, name) for rollout, names in work for name in names}
    keys = pd.MultiIndex.from_frame(observations[["model_id", "case_id", "metric"]])
    rows = observations[keys.isin(asked)]
    failed = rows[rows["status"] == Status.EVALUATOR_FAILURE]
    if rows["stopped"].any():
        return rows.loc[rows["stopped"], "reason"].iloc[0].rstrip(".")
    # A judge that fails on everything must not use up the rounds.
    if len(failed) > (rows["status"] == Status.COMPUTED).sum():
        return f"most of its questions failed ({failed['reason'].iloc[0]})"
    return ""
