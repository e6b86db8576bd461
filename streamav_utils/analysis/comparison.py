"""Paired comparisons of systems on the cases that they share.

Ranks and verdicts follow one rule: a paired test of every two systems, with Holm's correction over all
the pairs of one metric. So equal systems are called different on at most 5% of metrics.
`correction="table"` corrects over every metric at once, which is stricter.

The functions take case scores (`model_id`, `case_id`, `metric`, `value`) and `directions`, which
maps each metric to `higher` or `lower`. Metrics without a direction are left out.
"""

import gc
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from streamav_utils.analysis.bootstrap import mean_intervals
from streamav_utils.errors import InputError

ALPHA = 0.05
POWER = 0.8
_COLUMNS = ["model_id", "metric", "gain", "low", "high", "cases", "effect_size", "wins", "p"]
_PAIR_COLUMNS = ["model_id", "rival", "metric", "gain", "cases", "effect_size", "wins", "differing", "p"]
# Fewer cases say nothing about the spread, and nobody will run more than the most.
_FEWEST_TO_FORECAST, _MOST_FORECAST = 4, 1000

Directions = Mapping[str, str | None]


def holm(p: np.ndarray | pd.Series) -> np.ndarray:
    """Return p-values after Holm's step-down correction. NaN is no test, and does not count."""
    adjusted = np.array(p, dtype=float)
    tested = ~np.isnan(adjusted)
    if tested.any():
        from statsmodels.stats.multitest import multipletests

        gc.freeze()  # statsmodels collects garbage on each call, which otherwise takes a tenth of a second
        adjusted[tested] = multipletests(adjusted[tested], method="holm")[1]
        gc.unfreeze()
    return adjusted


def fewest_cases(tests: int) -> int:
    """The fewest shared cases with which one of so many corrected tests can be significant.

    No p-value is below the chance that every case favours the same side, which is 2 / 2**cases.
    Two systems need 6 cases, three need 7, and four (6 pairs) need 8.
    """
    return int(np.ceil(1 - np.log2(ALPHA / max(tests, 1))))


def cases_needed(effect_size: np.ndarray | pd.Series | float, alpha: float = ALPHA) -> np.ndarray:
    """Cases for a two-sided paired test to find such an effect 80% of the time (Guenther, 1981)."""
    z = special.ndtri(1 - alpha / 2)
    with np.errstate(divide="ignore"):
        count = ((z + special.ndtri(POWER)) / np.asarray(effect_size, dtype=float)) ** 2 + z**2 / 2
    return np.ceil(np.maximum(count, 1 - np.log2(alpha)))


def compare_pairs(scores: pd.DataFrame, directions: Directions, correction: str = "metric") -> pd.DataFrame:
    """Every system against every `rival`, on each metric. A pair has two rows, one from each side.

    `gain` is the mean paired difference, signed so that positive is better. `effect_size` is the gain
    over the differences' standard deviation, and `wins` the share of cases won, ties counting half.
    The `verdict` follows `p_adjusted`, which is corrected for so many `tests`. For an undecided row,
    `cases_needed` is the total that would settle it if the effect is as large as it looks; it is
    missing below 4 cases and above 1,000.
    """
    if correction not in ("metric", "table"):
        raise InputError(f"correction is metric or table, not {correction!r}")
    tested = [
        paired_tests(matrix).assign(metric=name) for name, matrix in _better_is_higher(scores, directions)
    ]
    numbers = dict.fromkeys(_PAIR_COLUMNS[3:], float) | {"cases": int}
    pairs = pd.concat(tested or [pd.DataFrame(columns=_PAIR_COLUMNS)], ignore_index=True)[_PAIR_COLUMNS]
    pairs = pairs.astype(numbers)
    families = pairs["p"].groupby(pairs["metric"] if correction == "metric" else np.zeros(len(pairs)))
    pairs["p_adjusted"], pairs["tests"] = families.transform(holm), families.transform("count")
    pairs = from_both_sides(pairs)
    decided = pairs["p_adjusted"] <= ALPHA
    pairs["verdict"] = np.select(
        [pairs["cases"] < 2, decided & (pairs["gain"] > 0), decided, pairs["differing"] == 0],
        ["too few shared cases", "better", "worse", "identical"],
        "undecided",
    )
    pairs["cases_needed"] = _forecast(pairs)
    return pairs.drop(columns="differing").replace({"effect_size": {np.inf: np.nan, -np.inf: np.nan}})


def from_both_sides(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each row, and then the same comparison from the rival's side."""
    mirrored = pairs.rename(columns={"model_id": "rival", "rival": "model_id", "low": "high", "high": "low"})
    for name in {"gain", "low", "high", "effect_size", "wins"} & set(pairs):
        mirrored[name] = (1 if name == "wins" else 0) - mirrored[name]
    if "verdict" in pairs:
        mirrored["verdict"] = pairs["verdict"].replace({"better": "worse", "worse": "better"})
    return pd.concat([pairs, mirrored], ignore_index=True)


def _forecast(pairs: pd.DataFrame) -> pd.Series:
    tests = pairs["tests"].clip(lower=1)
    by_power = cases_needed(pairs["effect_size"], ALPHA / tests.to_numpy())
    # Tied cases do not count towards the fewest that a test needs.
    by_signs = np.ceil(tests.map(fewest_cases) * pairs["cases"] / pairs["differing"])
    needed = np.maximum(np.maximum(by_signs, by_power), pairs["cases"] + 1)
    known = (pairs["verdict"] == "undecided") & (pairs["cases"] >= _FEWEST_TO_FORECAST)
    return needed.where(known & (needed <= _MOST_FORECAST)).astype("Int64")


def compare(
    scores: pd.DataFrame, baseline: str, directions: Directions, pairs: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the rows of `pairs`, by default `compare_pairs`' table, whose rival is `baseline`.

    `low` and `high` are the gain's uncorrected bootstrap interval. `p_holm` is corrected over every row
    of this table; the verdict follows `p_adjusted`.

    >>> compare(study.scores, "LongLive", study.directions)
    """
    pairs = compare_pairs(scores, directions) if pairs is None else pairs
    table = pairs[pairs["rival"] == baseline].drop(columns=["low", "high"], errors="ignore")
    differences = [
        matrix.sub(matrix[baseline], axis=0).round(12).melt().assign(metric=metric)
        for metric, matrix in _better_is_higher(scores, directions)
        if baseline in matrix
    ]
    columns = [*_COLUMNS, "p_holm", "verdict", "cases_needed", "p_adjusted"]
    if table.empty or not differences:
        return pd.DataFrame(columns=columns)
    intervals = mean_intervals(pd.concat(differences), ["model_id", "metric"])
    table = intervals.drop(columns=["value", "cases"]).merge(table)
    return table.assign(p_holm=holm(table["p"]))[columns]


def rank_intervals(scores: pd.DataFrame, directions: Directions, pairs: pd.DataFrame) -> pd.DataFrame:
    """Each system's `rank` by its mean (1 is best), and the `best_rank` and `worst_rank` that it may hold.

    The range leaves out exactly those rivals that `pairs`, from `compare_pairs`, calls better or worse. So all
    of a metric's ranges hold the true ranks at least 95% of the time. Where a pair was tested on more cases than
    the means have, the rank of a mean can lie outside its range.
    """
    rivals = scores[["model_id", "metric"]].drop_duplicates().rename(columns={"model_id": "rival"})
    settled = pairs.merge(rivals).groupby(["metric", "model_id", "verdict"]).size().to_dict()
    rows = []
    for metric, matrix in _better_is_higher(scores, directions):
        ranks = matrix.mean().round(12).rank(ascending=False, method="min")
        for system, rank in ranks.items():
            above, below = (settled.get((metric, system, verdict), 0) for verdict in ("worse", "better"))
            rows.append((system, metric, int(rank), 1 + above, len(ranks) - below))
    return pd.DataFrame(rows, columns=["model_id", "metric", "rank", "best_rank", "worst_rank"])


def _better_is_higher(scores: pd.DataFrame, directions: Directions) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each metric's cases-by-systems matrix, negated where lower is better."""
    by_metric = dict(iter(scores[["metric", "case_id", "model_id", "value"]].dropna().groupby("metric")))
    for metric, direction in directions.items():
        if direction and metric in by_metric:
            matrix = by_metric[metric].pivot(index="case_id", columns="model_id", values="value")
            yield metric, matrix.astype(float) * (1 if direction == "higher" else -1)


def paired_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a two-sided test of each pair of systems, from a table with a row per case and a column per system.

    The p-value is Student's, but never below the chance that every non-zero difference has one sign:
    a judge's whole-number scores often differ by the same amount on a few cases, and t is then infinite.
    """
    first, second = np.triu_indices(len(scores.columns), 1)
    gains = pd.DataFrame(scores.to_numpy()[:, first] - scores.to_numpy()[:, second]).round(12)
    cases, differing, gain = gains.count(), (gains.abs() > 0).sum(), gains.mean()
    effect_size = (gain / gains.std().round(12)).mask(gain == 0, 0).where(cases > 1)
    # scipy.stats.ttest_rel gives the same value, but tests pair by pair once a case is missing.
    student = 2 * special.stdtr(cases - 1, -effect_size.abs() * np.sqrt(cases))
    one_sign = 2 / 2.0**differing
    return pd.DataFrame(
        {
            "model_id": scores.columns[first],
            "rival": scores.columns[second],
            "gain": gain,
            "cases": cases,
            "effect_size": effect_size,
            "wins": (np.sign(gains).mean() + 1) / 2,
            "differing": differing,
            "p": np.maximum(student, one_sign).clip(upper=1),
        }
    )
