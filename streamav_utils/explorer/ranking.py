"""Which rollouts to look at first, from the stored tables alone."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd

from streamav_utils.observations import ROLLOUT

_MOST_LEVELS = 40
_LONGEST_LEVEL = 60


def failed_seconds(events: pd.DataFrame) -> pd.DataFrame:
    """Each rollout's number of `events` and the time that they cover, `failed_s`. Overlaps count once."""
    events = events.sort_values("start_s", kind="stable", ignore_index=True)
    rollout = events.groupby(ROLLOUT).ngroup()
    covered_s = events["end_s"].groupby(rollout).cummax().groupby(rollout).shift()
    fresh_s = (events["end_s"] - events["start_s"].clip(lower=covered_s)).clip(lower=0)
    totals = events.assign(fresh_s=fresh_s).groupby(ROLLOUT)["fresh_s"]
    return totals.agg(events="size", failed_s="sum").reset_index()


def worst_first(
    table: pd.DataFrame, higher_is_better: bool, baseline: str | None, alike: np.ndarray
) -> pd.DataFrame:
    """Sort by `value`, or by `drop`: how much worse it is than the baseline's mean over the case's seeds.

    Only rollouts that are `alike` in prompts and length have a drop.
    Equal drops are ordered by value, so the baseline's failures come before rollouts that merely match it.
    """
    sign = -1 if higher_is_better else 1
    badness = own_badness = sign * table["value"]
    if baseline is not None:
        own = (table["model_id"] == baseline) & alike
        reference = table["case_id"].map(table[own].groupby("case_id")["value"].mean()).where(alike)
        badness = sign * (table["value"] - reference) + 0.0
        table = table.assign(baseline=reference, drop=badness)
    keys = {"badness": badness.round(9), "own_badness": own_badness.round(9)}
    ranked = table.assign(**keys).sort_values([*keys, "events", *ROLLOUT], ascending=[False] * 3 + [True] * 3)
    return ranked.drop(columns=list(keys)).reset_index(drop=True)


def taxonomy_index(cases: pd.DataFrame) -> dict[str, dict[str, set[str]]]:
    """Factor -> level -> case ids. A case has the levels of all its updates. Free text is no factor."""
    index: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    described = cases.reindex(columns=["case_id", "track", "taxonomy", "updates"]).drop_duplicates()
    for case_id, track, taxonomy, updates in described.astype(object).fillna("").to_numpy():
        labels = [("track", track), *json.loads(taxonomy or "{}").items()]
        for update in json.loads(updates or "[]"):
            labels += [(f"update {name}", update.get(name)) for name in ("modality", "dependency")]
            labels += (update.get("taxonomy") or {}).items()
        for factor, levels in labels:
            for level in levels if isinstance(levels, list) else [levels]:
                if level not in (None, ""):
                    index[factor][str(level)].add(case_id)
    return {
        factor: dict(sorted(levels.items()))
        for factor, levels in index.items()
        if len(levels) <= _MOST_LEVELS and max(map(len, levels)) <= _LONGEST_LEVEL
    }
