"""Means as in the paper: within a rollout, then over a case's seeds, then over cases with equal weight."""

import pandas as pd

from streamav_utils.errors import Status
from streamav_utils.metrics.table import METRICS, OFFICIAL

_CASE = ["model_id", "track", "case_id"]
_FAULTS = [Status.GENERATION_FAILURE.value, Status.EVALUATOR_FAILURE.value, Status.UNAVAILABLE.value]
_COMPUTED = Status.COMPUTED.value
_NOT_APPLICABLE = Status.NOT_APPLICABLE.value


def rollout_scores(observations: pd.DataFrame) -> pd.DataFrame:
    """The mean of each rollout's computed parts, with `parts` counting them.

    Parts that do not apply are left out. A part that failed leaves the rollout unscored, since a mean
    of the rest would be over a different stretch of time than other rollouts' means.
    """
    keys, reasons = [*_CASE, "seed", "metric"], observations["reason"]
    if "detail" in observations:  # of a computed part's remarks, only flags describe the whole
        flagged = observations["detail"].str.contains('"flag":', regex=False, na=False)
        reasons = reasons.where(flagged | (observations["status"] != _COMPUTED), "")
        # Of the parts that do not apply, those put to the judge say best why the whole does not.
        asked = observations["detail"].str.contains('"verdicts":', regex=False, na=False)
        any_asked = asked.groupby([observations[key] for key in keys], sort=False).transform("any")
        reasons = reasons.mask(any_asked & ~asked & (observations["status"] == _NOT_APPLICABLE), "")
    scores = _combine(observations.assign(reason=reasons), keys, [*_FAULTS, _COMPUTED, _NOT_APPLICABLE])
    return scores.rename(columns={"count": "parts"})


def case_scores(observations: pd.DataFrame) -> pd.DataFrame:
    """The mean over each case's scored seeds, with `seeds` counting them and `seeds_expected` all."""
    scores = _combine(
        rollout_scores(observations), [*_CASE, "metric"], [_COMPUTED, *_FAULTS, _NOT_APPLICABLE]
    )
    return scores.rename(columns={"count": "seeds", "expected": "seeds_expected"})


def system_scores(cases: pd.DataFrame) -> pd.DataFrame:
    """Each system's mean of `case_scores` for each metric, with the cases `scored` and `expected`."""
    grouped = cases.groupby(["model_id", "metric"], sort=False)["value"]
    scores = grouped.agg(value="mean", scored="count", expected="size").reset_index()
    order = {name: place for place, name in enumerate(METRICS)}
    places = scores.assign(place=scores["metric"].map(order)).sort_values(
        ["model_id", "place"], kind="stable"
    )
    return scores.loc[places.index].reset_index(drop=True)


def leaderboard(cases: pd.DataFrame) -> pd.DataFrame:
    """`model_id`, then the 32 metrics in the official order; NaN where unscored."""
    wide = system_scores(cases).pivot(index="model_id", columns="metric", values="value")
    return wide.reindex(columns=list(OFFICIAL)).rename_axis(columns=None).reset_index()


def _combine(rows: pd.DataFrame, keys: list[str], precedence: list[str]) -> pd.DataFrame:
    """Each group takes the status that comes first in `precedence`, with a reason that goes with it."""
    group = rows.groupby(keys, sort=False).ngroup()
    rank = rows["status"].map({status: 2 * place for place, status in enumerate(precedence)})
    rank = rank.astype(float) + (rows["reason"].fillna("") == "")
    work = pd.DataFrame(
        {"rank": rank.to_numpy(), "value": rows["value"].where(rows["status"] == _COMPUTED).to_numpy()}
    )
    grouped = work.groupby(group.to_numpy())
    totals = grouped["value"].agg(["mean", "count", "size"]).reset_index(drop=True)
    chosen = rows.iloc[grouped["rank"].idxmin().to_numpy(dtype=int)].reset_index(drop=True)
    return chosen[keys].assign(
        value=totals["mean"].where(chosen["status"] == _COMPUTED),
        status=chosen["status"],
        reason=chosen["reason"],
        count=totals["count"],
        expected=totals["size"],
    )
