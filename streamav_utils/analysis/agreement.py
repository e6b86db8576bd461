"""From people's votes to win rates, and how well two sets of scores agree."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

CHOICES = ("left", "right", "tie")
_PERMUTATIONS = 9999


class Correlation(NamedTuple):
    """A coefficient with its 95% interval and two-sided p-value. `reason` explains what is NaN."""

    value: float
    low: float
    high: float
    p: float
    pairs: int
    reason: str = ""


def _votes(ratings: pd.DataFrame) -> pd.DataFrame:
    counts = ratings.groupby(["task", "choice"]).size().unstack(fill_value=0)
    return counts.reindex(columns=list(CHOICES), fill_value=0)


def majority_vote(ratings: pd.DataFrame) -> pd.DataFrame:
    """Each `task`'s `choice` and number of `raters`, from rows of `task` and `choice`.

    A side wins with more than half of the votes. Anything else, a three-way split included, is a tie.
    """
    votes = _votes(ratings)
    raters = votes.sum(axis=1)
    choice = np.select([2 * votes["left"] > raters, 2 * votes["right"] > raters], ["left", "right"], "tie")
    return pd.DataFrame({"task": votes.index, "choice": choice, "raters": raters.to_numpy()})


def win_rates(outcomes: pd.DataFrame, by: Sequence[str] = ("metric",)) -> pd.DataFrame:
    """Each system's `win_rate` over its `comparisons`, from rows of `left`, `right` and `choice`.

    A tie is worth 0.5 to both.
    """
    left_share = outcomes["choice"].map({"left": 1.0, "tie": 0.5, "right": 0.0}).astype(float)
    sides = [
        outcomes[list(by)].assign(model_id=outcomes["left"], share=left_share),
        outcomes[list(by)].assign(model_id=outcomes["right"], share=1 - left_share),
    ]
    shares = pd.concat(sides).groupby([*by, "model_id"], sort=False)["share"]
    return shares.agg(win_rate="mean", comparisons="count").reset_index()


def rater_agreement(ratings: pd.DataFrame) -> tuple[float, float]:
    """The share of rater pairs that agree on a task, and Fleiss' kappa, over tasks rated twice or more.

    Kappa is NaN when every vote is the same, since chance then explains all agreement.
    """
    votes = _votes(ratings).to_numpy(dtype=float)
    votes = votes[votes.sum(axis=1) > 1]
    if not len(votes):
        return math.nan, math.nan
    raters = votes.sum(axis=1)
    observed = float(np.mean((votes * (votes - 1)).sum(axis=1) / (raters * (raters - 1))))
    chance = float(np.sum((votes / raters[:, None]).mean(axis=0) ** 2))
    return observed, (observed - chance) / (1 - chance) if chance < 1 else math.nan


def correlate(x: ArrayLike, y: ArrayLike, method: Literal["spearman", "pearson"] = "spearman") -> Correlation:
    """Correlate the pairs that have both values.

    The p-value is by permutation, exact up to seven pairs. The interval is Fisher's, with Bonett and
    Wright's variance for Spearman, and needs four pairs.
    """
    pairs = pd.DataFrame({"x": np.asarray(x, dtype=float), "y": np.asarray(y, dtype=float)}).dropna()
    pairs = pairs.round(12)  # rounding noise must not break a tie
    count = len(pairs)
    if count < 3 or pairs.nunique().min() < 2:
        reason = f"needs 3 pairs of scores, and has {count}" if count < 3 else "one side is constant"
        return Correlation(math.nan, math.nan, math.nan, math.nan, count, reason)
    from scipy import stats  # slow to import, and most studies have no ratings

    first, second = (pairs.rank() if method == "spearman" else pairs).to_numpy().T
    value = float(stats.pearsonr(first, second).statistic)  # Spearman's is Pearson's of the ranks
    p = stats.permutation_test(
        [first],
        lambda shuffled, axis: np.abs(stats.pearsonr(shuffled, second, axis=axis).statistic).round(12),
        permutation_type="pairings",
        n_resamples=_PERMUTATIONS,
        alternative="greater",
        random_state=0,
    ).pvalue.item()
    if count < 4:
        return Correlation(value, math.nan, math.nan, p, count, "an interval needs 4 pairs of scores")
    # A perfect order would give an interval of no width, so it is taken as one swap short of perfect.
    limit = 1 - 12 / (count**3 - count) if method == "spearman" else 1 - 1e-12
    variance = (1 + value**2 / 2 if method == "spearman" else 1) / (count - 3)
    reach = special.ndtri(0.975) * math.sqrt(variance)
    low, high = np.tanh(np.arctanh(np.clip(value, -limit, limit)) + np.array([-reach, reach]))
    return Correlation(value, min(float(low), value), max(float(high), value), p, count)
