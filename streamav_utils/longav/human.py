"""Human alignment by the paper's method: ratings from 1 to 5, pairwise win rates, Pearson's r over systems."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from streamav_utils.errors import InputError
from streamav_utils.inputs import parse_number, plain_name, read_table

_DIMENSIONS = {
    "content_fidelity": {"VQA": 1 / 2, "TVAlign": 1 / 2},
    "visual_quality": {"VQ": 1 / 10, "Hol": 1 / 10},
    "long_video_stability": {"Cont": 1 / 10, "Trans": 1 / 10},
}
"""What people rate, and the weights of the metrics that stand for it."""

_WHOSE = ["case_id", "model_id", "rater"]


def read_ratings(path: str | Path, scored: pd.DataFrame) -> pd.DataFrame:
    """Return rows of `case_id, model_id, rater, metric, value`, from a table with a column for each dimension.

    Each rating must be of a video in `scored`, a table with `case_id` and `model_id`. Blanks are left out.
    """
    path, known = Path(path).expanduser(), set(zip(scored["case_id"], scored["model_id"], strict=True))
    ratings, problems = [], []
    seen: dict[tuple[str, ...], int] = {}
    raters: dict[str, str] = {}
    for line, cells in read_table(path, _WHOSE):
        rater = cells.get("rater", "")
        cells["rater"] = raters.setdefault(plain_name(rater), rater)
        where, whose = f"{path} line {line}", tuple(cells.get(name, "") for name in _WHOSE)
        if not all(whose):
            problems.append(f"{where}: {_WHOSE[whose.index('')]} is empty")
        elif whose[:2] not in known:
            problems.append(f"{where}: these results have no case {whose[0]!r} by {whose[1]!r}")
        elif seen.setdefault(whose, line) != line:
            problems.append(f"{where}: {whose[2]} rated this video on line {seen[whose]} too")
        for name in (name for name in _DIMENSIONS if name in cells):
            try:
                if not 1 <= (value := parse_number(cells[name])) <= 5:
                    raise ValueError
                ratings.append((*whose, name, value))
            except ValueError:
                problems.append(f"{where}: {name} is {cells[name]!r}, not a rating from 1 to 5")
    if problems or not ratings:
        raise InputError(*problems or [f"{path} holds no rating in the columns {', '.join(_DIMENSIONS)}"])
    return pd.DataFrame(ratings, columns=[*_WHOSE, "metric", "value"])


def simulate_ratings(scored: pd.DataFrame, merit: Mapping[str, float], raters: int = 3) -> pd.DataFrame:
    """Return simulated ratings: each system's given `merit`, else 3, plus noise. They prove nothing."""
    rows = scored[["case_id", "model_id"]].drop_duplicates()
    rows = rows.merge(pd.DataFrame({"rater": [f"simulated-{n + 1}" for n in range(raters)]}), how="cross")
    rows = rows.merge(pd.DataFrame({"metric": list(_DIMENSIONS)}), how="cross")
    noise = np.random.default_rng(0).normal(0, 0.7, len(rows))
    return rows.assign(value=(rows["model_id"].map(merit).fillna(3) + noise).round().clip(1, 5))


def _automatic_ratings(scores: pd.DataFrame) -> pd.DataFrame:
    """Return each dimension on 0-1, from case scores. A case that lacks one of its metrics is left out."""
    wide = scores.pivot(index=["case_id", "model_id"], columns="metric", values="value")
    columns = {
        name: wide.reindex(columns=list(weights)).dot(list(weights.values())).round(9)
        for name, weights in _DIMENSIONS.items()
    }
    return pd.DataFrame(columns).melt(var_name="metric", ignore_index=False).dropna().reset_index()


def paired_win_rates(ratings: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Return each system's `human` and `automatic` win rates, over the pairs of a case's videos that one rater saw."""
    both = ratings.merge(_automatic_ratings(scores).rename(columns={"value": "automatic"}))
    both = both.rename(columns={"value": "human"})
    pairs = both.merge(both, on=["metric", "case_id", "rater"], suffixes=("", "_rival"))
    pairs = pairs[pairs["model_id"] != pairs["model_id_rival"]]
    # A win is worth 1, a tie 0.5 and a loss 0.
    shares = {
        side: (1 + np.sign(pairs[side] - pairs[f"{side}_rival"])) / 2 for side in ("human", "automatic")
    }
    by_system = pairs.assign(**shares).groupby(["metric", "model_id"])
    return by_system[list(shares)].mean().assign(comparisons=by_system.size()).reset_index()


def alignment(rates: pd.DataFrame) -> pd.DataFrame:
    """Return Pearson's r between the two win rates, for each dimension."""
    rows = []
    for name, weights in _DIMENSIONS.items():
        own = rates.loc[rates["metric"] == name, ["human", "automatic"]].round(12)
        row: dict[str, object] = {"metric": name, "systems": len(own)}
        if own.empty:
            row["note"] = f"needs two systems rated, and scored on {' and '.join(weights)}"
        elif len(own) < 3:
            row["note"] = f"needs 3 systems, and has {len(own)}"
        elif own.nunique().min() < 2:
            row["note"] = "every system has the same win rate by the ratings, or by the metrics"
        else:
            row |= _pearson(*own.to_numpy().T)
        rows.append(row)
    return pd.DataFrame(rows, columns=["metric", "pearson", "low", "high", "p", "systems", "note"])


def _pearson(human: np.ndarray, automatic: np.ndarray) -> dict[str, object]:
    """Return Pearson's r, with Fisher's 95% interval and a two-sided p-value by permutation."""
    from scipy import stats  # It is slow to import, and most runs have no ratings.

    def strength(shuffled: np.ndarray, axis: int) -> np.ndarray:
        return np.abs(stats.pearsonr(shuffled, automatic, axis=axis).statistic).round(12)

    result = stats.pearsonr(human, automatic)
    test = stats.permutation_test(
        [human], strength, permutation_type="pairings", alternative="greater", random_state=0
    )
    found = {"pearson": result.statistic, "p": test.pvalue.item()}
    if len(human) < 4:
        return found | {"note": "an interval needs 4 systems"}
    return found | result.confidence_interval()._asdict() | {"note": ""}
