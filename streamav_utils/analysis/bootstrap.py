"""95% intervals for means, by resampling cases.

The case is the unit: intervals, updates and seeds of one case are not independent, so average them
first. The interval is the percentile bootstrap's, stretched about the mean by
`sqrt(n / (n - 1)) * t(n - 1) / z`. That factor is 1.01 for 160 cases, and for a handful it makes up
for the percentile interval being far too narrow.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS

DRAWS = 2000
_TAILS = (0.025, 0.975)
_BLOCK = 500


def resampled_means(values: ArrayLike, *, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """Return the means of `draws` resamples of the rows. Columns, if there are any, share each resample."""
    values = np.asarray(values, dtype=float)
    count, generator, means = len(values), np.random.default_rng(seed), []
    for start in range(0, draws, _BLOCK):
        size = min(_BLOCK, draws - start)
        picks = generator.integers(count, size=(size, count)) + count * np.arange(size)[:, None]
        times_picked = np.bincount(picks.ravel(), minlength=size * count).reshape(size, count)
        means.append(times_picked.astype(float) @ values / count)
    return np.concatenate(means)


def mean_interval(values: ArrayLike, *, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """Return (low, high) for the mean of the rows, or of each column if there are several. NaN below two rows."""
    values = np.asarray(values, dtype=float)
    count = len(values)
    if count < 2:
        return np.full((2, *values.shape[1:]), np.nan)
    mean = values.mean(axis=0)
    stretch = np.sqrt(count / (count - 1)) * special.stdtrit(count - 1, _TAILS[1]) / special.ndtri(_TAILS[1])
    deviations = resampled_means(values - mean, draws=draws, seed=seed)
    # Every interval shares the same draws, so their chance error in spread would bias all of them alike.
    deviations -= deviations.mean(axis=0)
    exact, drawn = values.std(axis=0) / np.sqrt(count), deviations.std(axis=0)
    return mean + stretch * exact * np.quantile(deviations, _TAILS, axis=0) / np.where(drawn > 0, drawn, 1)


def mean_intervals(table: pd.DataFrame, by: Sequence[str], value: str = "value") -> pd.DataFrame:
    """Per group of a table with one row per case: the mean as `value`, `low`, `high` and `cases`.

    Missing values are left out, and `cases` counts the rest. A group's result depends on its own
    values alone, not on their order or on the other groups.
    """
    groups = table.groupby(list(by), sort=False, observed=True, dropna=False)
    summary = groups[value].agg(value="mean", cases="count").reset_index()
    values, group = table[value].to_numpy(dtype=float, na_value=np.nan), groups.ngroup().to_numpy()
    scored = ~np.isnan(values)
    ordered = values[scored][np.lexsort((values[scored], group[scored]))]
    counts = summary["cases"].to_numpy(dtype=int)
    starts, bounds = np.cumsum(counts) - counts, np.full((2, len(summary)), np.nan)
    for count in np.unique(counts[counts > 1]):
        alike = counts == count
        bounds[:, alike] = mean_interval(ordered[starts[alike] + np.arange(count)[:, None]])
    return summary.assign(low=bounds[0], high=bounds[1])[[*by, "value", "low", "high", "cases"]]


def within_range(table: pd.DataFrame, metrics: Mapping[str, Metric] = METRICS) -> pd.DataFrame:
    """Cut `low` and `high` to what each row's `metric` can score. A handful of cases can reach past it."""
    floor, ceiling = score_limits(table["metric"], metrics)
    value, low, high = (table[name].to_numpy(dtype=float) for name in ("value", "low", "high"))
    return table.assign(
        low=np.minimum(value, np.maximum(low, floor)), high=np.maximum(value, np.minimum(high, ceiling))
    )


def score_limits(names: pd.Series, metrics: Mapping[str, Metric]) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that each name can score; infinite where that is not known."""
    ranges = [(name in metrics and metrics[name].range) or (None, None) for name in names]
    floor, ceiling = np.array(ranges, dtype=float).reshape(-1, 2).T
    return np.where(np.isnan(floor), -np.inf, floor), np.where(np.isnan(ceiling), np.inf, ceiling)


def within_span(
    table: pd.DataFrame, metrics: Mapping[str, Metric], low: str = "low", high: str = "high"
) -> pd.DataFrame:
    """Cut the interval of a difference between two scores to the widest that the metric allows."""
    floor, ceiling = score_limits(table["metric"], metrics)
    span = ceiling - floor
    return table.assign(
        **{end: np.clip(table[end].to_numpy(dtype=float), -span, span) for end in (low, high)}
    )
