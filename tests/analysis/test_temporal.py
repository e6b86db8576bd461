import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support.studies import made_up, rows

from streamav_utils.analysis import temporal
from streamav_utils.errors import InputError
from streamav_utils.metrics import case_scores, system_scores

approx = pytest.approx


def trends(*observations):
    return temporal.system_trends(temporal.case_trends(temporal.trajectories(pd.concat(observations))))


@pytest.mark.parametrize(
    ("metric", "values", "interval_s", "slope", "variation"),
    [
        # The sum of (t - 105) q is -180 and of (t - 105)^2 is 15,750.
        ("VQ", [4, 3, 4, 2, 3, 2], 30, 100 * 180 / 15_750, 1.2),
        ("AVSync", [4, 3, 4, 2, 3, 2], 30, -100 * 180 / 15_750, 1.2),
        ("PQ", [7, 6], 5, 20, 1),
        ("PQ", np.arange(12) / 10, 10, -1, 0.1),
        ("VQ", [5, 4, None, 2], 10, 10, 1),
        ("VQ", [5, None, 3], 10, 10, np.nan),
        ("VQ", [3, 3, 3], 30, 0, 0),
        ("VQ", [3], 30, np.nan, np.nan),
    ],
)
def test_slope_and_variation_by_hand(metric, values, interval_s, slope, variation):
    (row,) = trends(rows(metric, values, interval_s=interval_s)).to_dict("records")
    assert (row["slope"], row["variation"]) == approx((slope, variation), nan_ok=True)
    assert row["partial"] == (None in list(values))


def test_a_slope_is_scipys():
    values = np.random.default_rng(0).normal(3, 1, 9)
    line = stats.linregress(30 * np.arange(1, 10), values)
    assert trends(rows("AQ", values))["slope"].item() == approx(-100 * line.slope)


def test_seeds_are_averaged_within_a_case_after_fitting():
    # The first case's seeds move in opposite directions: no slope, but the variation stays.
    table = trends(rows("VQ", [1, 4]), rows("VQ", [4, 1], seed="1"), rows("VQ", [2, 1.4], case_id="c2"))
    assert table[["slope", "variation", "scored"]].iloc[0].tolist() == approx([1, 1.8, 2])


def test_a_corrupt_rollout_counts_as_expected_and_the_other_track_does_not():
    corrupt = rows("VQ", [None], case_id="c2").assign(part="whole", end_s=np.nan, status="generation_failure")
    observations = [rows("VQ", [4, 1]), corrupt, rows("VQ", [1, 5], case_id="c3", track="interactive")]
    assert trends(*observations)[["slope", "scored", "expected"]].iloc[0].tolist() == approx([10, 1, 2])
    means = temporal.mean_trajectories(temporal.trajectories(pd.concat(observations)))
    assert means[["time_s", "value", "scored", "expected"]].to_numpy().tolist() == [
        [30, 4, 1, 2],
        [60, 1, 1, 2],
    ]


@pytest.mark.parametrize(("intervals", "missing"), [(6, 0), (6, 0.2), (2, 0)])
@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_the_mixed_fit_is_statsmodels_plain_one(intervals, missing):
    generator, time = np.random.default_rng(0), 0.3 * np.arange(intervals)
    scores = generator.normal(3, 0.5, (24, 1)) - generator.normal(0.4, 0.4, (24, 1)) * time
    scores = np.where(
        generator.random(scores.shape) < missing, None, scores + generator.normal(0, 0.1, scores.shape)
    )
    points = temporal.trajectories(
        pd.concat(rows("VQ", own, case_id=f"c{n}") for n, own in enumerate(scores))
    )
    data = points.dropna(subset="value").assign(hundreds=lambda table: table["time_s"] / 100)
    plain = smf.mixedlm(
        "value ~ hundreds", data, groups="case_id", re_formula="~hundreds" if intervals > 2 else None
    ).fit()
    (fit,) = temporal.mixed_slopes(points).to_dict("records")
    assert (fit["value"], fit["note"]) == (approx(-plain.params["hundreds"], rel=1e-3), "")
    assert fit["high"] - fit["value"] == approx(stats.t.ppf(0.975, 23) * plain.bse["hundreds"], rel=0.01)


@pytest.mark.parametrize(
    ("values", "cases", "slope", "note"),
    [
        ([3, 2, 2], 3, np.nan, "needs 8 cases"),
        ([3, 3, 3], 9, 0, "no score changes"),
        ([3, 2.7, 2.4], 9, 1, ""),
    ],
)
def test_a_mixed_fit_with_too_little_to_go_on(values, cases, slope, note):
    points = temporal.trajectories(pd.concat(rows("VQ", values, case_id=f"c{n}") for n in range(cases)))
    (fit,) = temporal.mixed_slopes(points).to_dict("records")
    assert fit["value"] == approx(slope, nan_ok=True) and note in fit["note"]


def test_drift_is_absolute_per_case_and_signed_beside_it():
    changes = {"c1": 0.3, "c2": -0.5}
    observations = pd.concat(
        rows("VQ-D", [abs(change)], case_id=case).assign(part="whole", detail=f'{{"signed": {change}}}')
        for case, change in changes.items()
    )
    assert temporal.signed_drift(observations)[["value", "signed"]].iloc[0].tolist() == approx([0.4, -0.1])


def test_horizons_by_hand():
    cases, _ = made_up(1, 2, names=["a"])
    progressive, interactive = cases["case_id"]
    updates = rows("VUF", [1, 2, 3, 4, 5], case_id=interactive, track="interactive")
    observations = pd.concat(
        [
            rows("VA", [0.5, 0.6, 0.9, 0.3, 0.9, 0.1], case_id=progressive),
            updates.assign(part="P" + updates["part"]),
        ]
    )
    table = temporal.horizon_scores(cases, observations).pivot(
        index="metric", columns="horizon_s", values="value"
    )
    assert list(table) == [60, 120, 180]
    assert list(table.loc["VA-D"]) == approx([0.1, 0.2, 0.4])
    assert list(table.loc["VUF"]) == [1, 2, 3]  # the first one, three and five
    chosen = temporal.horizon_scores(cases, observations, "90, 240")
    assert chosen.set_index("metric")["value"].to_dict() == approx({"VUF": 1.5, "VA-D": 0.4})


def test_the_last_horizon_is_the_leaderboard():
    cases, observations = made_up(2, 12, seeds=2)
    last = temporal.horizon_scores(cases, observations, 180)
    both = last.merge(system_scores(case_scores(observations)), on=["model_id", "metric"])
    assert len(both) == 2 * 14
    assert list(both["value_x"]) == approx(list(both["value_y"]), nan_ok=True)


@pytest.mark.parametrize("horizons", ["a minute", [60, -1], []])
def test_unusable_horizons_are_refused(horizons):
    with pytest.raises(InputError, match="list of seconds"):
        temporal.horizon_scores(*made_up(1, 2), horizons)
