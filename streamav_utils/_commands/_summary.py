"""What a scoring command prints: the cost before it, and the leaderboard and what was not scored after it."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

import pandas as pd

from streamav_utils._planning import Job, Planned
from streamav_utils.analysis import aggregate
from streamav_utils.errors import MediaError, Status
from streamav_utils.judge._estimate import estimate, readiness
from streamav_utils.metrics.table import DIAGNOSTICS, METRICS, SUPPLEMENTARY, select_metrics
from streamav_utils.rollouts import Rollout
from streamav_utils.scorer import Scorer

_FAILURES_SHOWN = 20
_ARROWS = {"higher": " ↑", "lower": " ↓", None: ""}


def announce_cost(scorer: Scorer, rollouts: Iterable[Rollout]) -> None:
    """Say what a priced judge is about to cost, while there is still time to interrupt."""

    def plans() -> Iterator[tuple[Job, list[Planned]]]:
        for rollout in rollouts:
            with suppress(MediaError):
                yield scorer._plan(rollout)

    judge = scorer.profile.judge
    priced = judge and judge.cost_usd(1, 1) and not readiness(scorer._tools)
    if priced and (due := estimate(scorer._tools, plans())).calls:
        print(f"Judge: {due}.", file=sys.stderr)


def print_summary(observations: pd.DataFrame, named: list[str] | None) -> bool:
    """Print the results. True if a case failed, the judge stopped, or a metric in `named` was unavailable."""
    cases = aggregate.case_scores(observations)
    _print_leaderboard(aggregate.system_scores(cases), named)
    if not observations["paper_protocol"].all():
        print(
            "\nNot the paper's protocol (`paper` profile, 180 s, 30 s intervals): not comparable with its values."
        )
    scored = set(cases.loc[cases["status"] == Status.COMPUTED, "metric"])
    shown = observations[~observations["metric"].isin(SUPPLEMENTARY)]
    unavailable = shown[shown["status"] == Status.UNAVAILABLE]
    idle = shown[(shown["status"] == Status.NOT_APPLICABLE) & ~shown["metric"].isin(scored)]
    for title, rows in (("Unavailable", unavailable), ("Not applicable", idle.drop_duplicates("metric"))):
        if len(rows):
            print(f"\n{title}:")
        for reason, metrics in rows.groupby("reason", sort=False)["metric"]:
            print(f"  {', '.join(metrics.unique())}: {reason}")
    typed = {name.lower() for name in named or ()}
    asked = [name for name in select_metrics(named) if name.lower() in typed]
    for name in set(asked) - set(observations["metric"]):
        print(f"warning: {name} is only for {METRICS[name].track} cases, and there are none", file=sys.stderr)
    missed = (observations["status"] == Status.UNAVAILABLE) & observations["metric"].isin(asked)
    stopped = observations["detail"].str.contains('"stopped": true', regex=False)
    return _print_failures(observations) or bool((missed | stopped).any())


def _print_leaderboard(scores: pd.DataFrame, named: list[str] | None) -> None:
    cells = scores.assign(
        cell=[
            f"{f'{value:.3f}' if scored else '-'} ({scored}/{expected})"
            for value, scored, expected in zip(
                scores["value"], scores["scored"], scores["expected"], strict=True
            )
        ]
    ).pivot(index="metric", columns="model_id", values="cell")
    computed = set(scores.loc[scores["scored"] > 0, "metric"])
    rows = [name for name in METRICS if name in computed and (named or name not in SUPPLEMENTARY)]
    for title, ours in (("Leaderboard", False), ("Diagnostics, outside the benchmark", True)):
        if chosen := [name for name in rows if (METRICS[name].family == DIAGNOSTICS) == ours]:
            block = cells.loc[chosen].rename(index=lambda name: name + _ARROWS[METRICS[name].direction])
            print(f"\n{title}: mean (cases scored/expected)")
            print(block.rename_axis(index=None, columns=None).fillna("").to_string())


def _print_failures(observations: pd.DataFrame) -> bool:
    failures = observations[
        observations["status"].isin([Status.GENERATION_FAILURE, Status.EVALUATOR_FAILURE])
    ]
    groups = list(failures.groupby(["model_id", "case_id", "seed", "status", "reason"], sort=False)["metric"])
    if groups:
        print("\nFailed:")
    for (model_id, case_id, seed, status, reason), metrics in groups[:_FAILURES_SHOWN]:
        which = "" if status == Status.GENERATION_FAILURE else f" [{', '.join(metrics.unique())}]"
        print(f"  {model_id} {case_id}{'' if seed == '0' else f' seed {seed}'}{which}: {reason}")
    if len(groups) > _FAILURES_SHOWN:
        print(f"  and {len(groups) - _FAILURES_SHOWN} more, in case_scores.csv")
    return bool(groups)
