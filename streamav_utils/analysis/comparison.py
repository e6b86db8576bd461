"""Paired comparisons of systems on the cases that they share.

Every function takes case scores (`model_id`, `case_id`, `metric`, `value`) and `directions`, which
maps each metric to `higher` or `lower`. Metrics without a direction are left out. The default is
the metric table's.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from streamav_utils.analysis.bootstrap import mean_intervals
from streamav_utils.metrics.table import METRICS

ALPHA = 0.05
POWER = 0.8
_COLUMNS = ["model_id", "metric", "gain", "low", "high", "cases", "effect_size", "wins", "p"]

Directions = Mapping[str, str | None]


def holm(p: np.ndarray | pd.Series) -> np.ndarray:
    """Holm's step-down adjustment. NaN is no test, and does not count."""
    p = np.asarray(p, dtype=float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted


def cases_needed(effect_size: np.ndarray | pd.Series | float, alpha: float = ALPHA) -> np.ndarray:
    """Cases for a two-sided paired test to find such an effect 80% of the time (Guenther, 1981)."""
    z = special.ndtri(1 - alpha / 2)
    with np.errstate(divide="ignore"):
        count = ((z + special.ndtri(POWER)) / np.asarray(effect_size, dtype=float)) ** 2 + z**2 / 2
    return np.ceil(np.maximum(count, 1 - np.log2(alpha)))


def compare(scores: pd.DataFrame, baseline: str, directions: Directions | None = None) -> pd.DataFrame:
    """Each other system against the baseline, on each metric.

    `gain` is the mean paired difference, signed so that positive is better, with its bootstrap
    interval. `effect_size` is the gain over the differences' standard deviation, and `wins` the share
    of cases won, ties counting half. `p_holm` corrects for every row of the table. For an undecided
    row, `cases_needed` is the total that would settle it if the effect is as large as it looks.
    """
    differences, tests = [], []
    for metric, matrix in _better_is_higher(scores, directions):
        if baseline in matrix and matrix.shape[1] > 1:
            gains = matrix.drop(columns=baseline).sub(matrix[baseline], axis=0).round(12)
            differences.append(gains.melt(var_name="model_id").assign(metric=metric))
            tests.append(_paired_tests(gains).assign(metric=metric))
    if not tests:
        return pd.DataFrame(columns=[*_COLUMNS, "p_holm", "verdict", "cases_needed"])
    table = mean_intervals(pd.concat(differences), ["model_id", "metric"]).rename(columns={"value": "gain"})
    table = table.merge(pd.concat(tests).reset_index(names="model_id"))[_COLUMNS]
    table["p_holm"] = holm(table["p"])
    decided = table["p_holm"] <= ALPHA
    table["verdict"] = np.select(
        [
            table["cases"] < 2,
            decided & (table["gain"] > 0),
            decided,
            (table["high"] == 0) & (table["low"] == 0),
        ],
        ["too few shared cases", "better", "worse", "identical"],
        "undecided",
    )
    needed = cases_needed(table["effect_size"], ALPHA / max(1, table["p"].count()))
    needed = np.maximum(needed, table["cases"].to_numpy() + 1)
    settles = (table["verdict"] == "undecided") & (needed < 1e9)
    table["cases_needed"] = pd.Series(needed).where(settles).astype("Int64")
    return table.assign(effect_size=table["effect_size"].replace([np.inf, -np.inf], np.nan))


def rank_intervals(scores: pd.DataFrame, directions: Directions | None = None) -> pd.DataFrame:
    """Each system's `rank` by its mean (1 is best), and the `best_rank` and `worst_rank` that it may hold.

    The interval passes over only those systems that a paired test, Holm-corrected over this system's
    rivals, sets apart. So it holds the true rank at least 95% of the time, near-ties included.
    """
    rows = []
    for metric, matrix in _better_is_higher(scores, directions):
        ranks = matrix.mean().round(12).rank(ascending=False, method="min")
        values = matrix.to_numpy()
        for index, (system, rank) in enumerate(ranks.items()):
            mean, _, p = _t_tests(np.round(values[:, [index]] - np.delete(values, index, axis=1), 12))
            apart = holm(p) <= ALPHA
            best, worst = 1 + np.sum(apart & (mean < 0)), len(ranks) - np.sum(apart & (mean > 0))
            rows.append((system, metric, int(rank), int(min(best, rank)), int(max(worst, rank))))
    return pd.DataFrame(rows, columns=["model_id", "metric", "rank", "best_rank", "worst_rank"])


def _better_is_higher(
    scores: pd.DataFrame, directions: Directions | None
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each metric's cases-by-systems matrix, negated where lower is better."""
    if directions is None:
        directions = {name: metric.direction for name, metric in METRICS.items()}
    by_metric = dict(iter(scores[["metric", "case_id", "model_id", "value"]].dropna().groupby("metric")))
    for metric, direction in directions.items():
        if direction and metric in by_metric:
            matrix = by_metric[metric].pivot(index="case_id", columns="model_id", values="value")
            yield metric, matrix.astype(float) * (1 if direction == "higher" else -1)


def _paired_tests(gains: pd.DataFrame) -> pd.DataFrame:
    _, effect_size, p = _t_tests(gains.to_numpy())
    return pd.DataFrame({"effect_size": effect_size, "wins": (np.sign(gains).mean() + 1) / 2, "p": p})


def _t_tests(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Mean, effect size and two-sided p-value of each column of paired differences.

    The p-value is Student's, but never below the chance that every non-zero difference has one sign:
    a judge's whole-number scores often differ by the same amount on a few cases, and t is then infinite.
    """
    count = np.sum(~np.isnan(gains), axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(gains, axis=0) / count
        spread = np.round(np.sqrt(np.nansum((gains - mean) ** 2, axis=0) / (count - 1)), 12)
        effect_size = np.where(count < 2, np.nan, np.where(mean == 0, 0, mean / spread))
    p = 2 * special.stdtr(count - 1, -np.abs(effect_size) * np.sqrt(count))
    same_sign = 2.0 ** (1 - np.sum(np.abs(gains) > 0, axis=0))
    return mean, effect_size, np.minimum(1, np.maximum(p, same_sign))
