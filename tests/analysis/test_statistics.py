"""Intervals and paired tests, against hand-worked values, scipy and statsmodels."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower
from support.studies import case_scores

from streamav_utils.analysis import bootstrap, comparison
from streamav_utils.metrics.table import METRICS

approx = pytest.approx
DIRECTIONS = {name: metric.direction for name, metric in METRICS.items()}


@pytest.fixture
def generator():
    return np.random.default_rng(1)


def test_the_interval_is_scipys_percentile_bootstrap_for_many_cases(generator):
    values = generator.exponential(size=400)
    theirs = stats.bootstrap(
        [values], np.mean, method="percentile", n_resamples=20_000, random_state=generator
    )
    ours = bootstrap.mean_interval(values, draws=20_000)
    assert ours == approx(tuple(theirs.confidence_interval), abs=0.004)


def test_the_interval_is_as_wide_as_students_for_few_cases(generator):
    values = generator.normal(size=6)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    assert np.ptp(bootstrap.mean_interval(values)) == approx(student.high - student.low, rel=0.08)


def test_a_groups_interval_depends_on_its_own_values_alone(generator):
    table = case_scores(
        "VQ", a=generator.normal(size=9), b=generator.normal(size=9), c=[1, np.nan], d=[2, 2, 2]
    )
    together = bootstrap.mean_intervals(table, ["model_id"]).set_index("model_id")
    alone = bootstrap.mean_intervals(table[table["model_id"] == "b"][::-1], ["model_id"]).set_index(
        "model_id"
    )
    assert list(alone.loc["b"]) == approx(list(together.loc["b"]))
    assert list(together.loc["c"]) == approx([1, np.nan, np.nan, 1], nan_ok=True)
    assert list(together.loc["d"]) == [2, 2, 2, 3]


def test_intervals_are_cut_to_the_metrics_range():
    table = pd.DataFrame({"metric": ["PVUAR", "FPS", "VQ"], "value": [0.5, 3, 2], "low": [-4, -1, np.nan]})
    cut = bootstrap.within_range(table.assign(high=[5, 70, np.nan]))
    np.testing.assert_array_equal(cut[["low", "high"]], [[0, 1], [0, 70], [np.nan, np.nan]])


def test_holm_matches_statsmodels_and_skips_missing_tests(generator):
    assert comparison.holm([0.01, np.nan, 0.04, 0.03]) == approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)
    p = generator.random(30) ** 4
    assert comparison.holm(p) == approx(multipletests(p, method="holm")[1])


@pytest.mark.parametrize("effect", [0.1, 0.3, 0.5, -0.8])
@pytest.mark.parametrize("alpha", [0.05, 0.002])
def test_cases_needed_match_statsmodels_power_analysis(effect, alpha):
    exact = TTestPower().solve_power(abs(effect), alpha=alpha, power=0.8)
    assert comparison.cases_needed(effect, alpha) == approx(exact, abs=1.2)


def test_a_comparison_worked_by_hand():
    # Shared differences are 1, 0, 2 and -1: mean 0.5, standard deviation sqrt(5 / 3).
    scores = case_scores("VQ", old=[2, 3, 1, 4, 5], new=[3, 3, 3, 3, np.nan, 1])
    (row,) = comparison.compare(scores, "old", DIRECTIONS).to_dict("records")
    assert (row["gain"], row["cases"], row["wins"], row["verdict"]) == (0.5, 4, 0.625, "undecided")
    assert row["effect_size"] == approx(0.5 / (5 / 3) ** 0.5)
    assert row["p"] == approx(stats.ttest_rel([3, 3, 3, 3], [2, 3, 1, 4]).pvalue)
    assert row["cases_needed"] == 55  # ((1.960 + 0.842) / 0.3873)^2 + 1.92


def test_pairing_finds_a_small_gain_and_lower_is_better_flips_it(generator):
    old = generator.normal(3, 1, 40)
    new = old + generator.normal(0.1, 0.1, 40)
    scores = pd.concat([case_scores(metric, old=old, new=new) for metric in ("VQ", "AVSync", "Motion")])
    table = comparison.compare(scores, "old", DIRECTIONS).set_index("metric")
    assert table["verdict"].to_dict() == {"VQ": "better", "AVSync": "worse"}
    assert table.loc["AVSync", "gain"] == approx((old - new).mean())
    assert table.loc["VQ", "p_holm"] == approx(2 * stats.ttest_rel(new, old).pvalue)


@pytest.mark.parametrize(
    ("new", "verdict", "p"),
    [
        ([2] * 3, "undecided", 0.25),
        ([2] * 8, "better", 2**-7),
        ([1] * 8, "identical", 1),
        ([2], "too few shared cases", np.nan),
    ],
)
def test_differences_without_spread_are_judged_by_their_signs(new, verdict, p):
    (row,) = comparison.compare(case_scores("VQ", old=[1] * 8, new=new), "old", DIRECTIONS).to_dict("records")
    assert (row["verdict"], row["p"]) == (verdict, approx(p, nan_ok=True))


def test_rank_intervals_span_only_the_systems_that_cannot_be_told_apart(generator):
    levels = {"a": 0, "b": 1, "c": 1, "d": 2}
    scores = case_scores("TTFC", **{name: generator.normal(level, 0.1, 30) for name, level in levels.items()})
    ranks = comparison.rank_intervals(scores, DIRECTIONS, comparison.compare_pairs(scores, DIRECTIONS))
    assert ranks[["best_rank", "worst_rank"]].to_numpy().tolist() == [[1, 1], [2, 3], [2, 3], [4, 4]]
