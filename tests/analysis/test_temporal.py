"""Notebook 10: its formulas, and what it saves."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support.notebooks import definitions, run_cells, saved_items, saved_text
from support.studies import made_up, rows, saved

from streamav_utils.analysis import temporal
from streamav_utils.errors import InputError
from streamav_utils.metrics import case_scores, system_scores
from streamav_utils.metrics.table import METRICS
from streamav_utils.store.folder import write_tables

approx = pytest.approx
NOTEBOOK = "10_temporal_evolution"
cells = definitions(NOTEBOOK)


def trends(*observations):
    return cells.system_trends(cells.case_trends(temporal.trajectories(pd.concat(observations)), METRICS))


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
    means = cells.mean_trajectories(temporal.trajectories(pd.concat(observations)))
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
    (fit,) = cells.mixed_slopes(points, METRICS).to_dict("records")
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
    (fit,) = cells.mixed_slopes(points, METRICS).to_dict("records")
    assert fit["value"] == approx(slope, nan_ok=True) and note in fit["note"]


def test_drift_is_absolute_per_case_and_signed_beside_it():
    changes = {"c1": 0.3, "c2": -0.5}
    observations = pd.concat(
        rows("VQ-D", [abs(change)], case_id=case).assign(part="whole", detail=f'{{"signed": {change}}}')
        for case, change in changes.items()
    )
    drift = cells.signed_drift(temporal.drift_rows(observations))
    assert drift[["value", "signed"]].iloc[0].tolist() == approx([0.4, -0.1])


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
    table = cells.horizon_scores(cases, observations, None, METRICS).pivot(
        index="metric", columns="horizon_s", values="value"
    )
    assert list(table) == [60, 120, 180]
    assert list(table.loc["VA-D"]) == approx([0.1, 0.2, 0.4])
    assert list(table.loc["VUF"]) == [1, 2, 3]  # the first one, three and five
    chosen = cells.horizon_scores(cases, observations, temporal.checked_horizons("90, 240"), METRICS)
    assert chosen.set_index("metric")["value"].to_dict() == approx({"VUF": 1.5, "VA-D": 0.4})


def test_the_last_horizon_is_the_leaderboard():
    cases, observations = made_up(2, 12, seeds=2)
    last = cells.horizon_scores(cases, observations, temporal.checked_horizons(180), METRICS)
    both = last.merge(system_scores(case_scores(observations)), on=["model_id", "metric"])
    assert len(both) == 2 * 14
    assert list(both["value_x"]) == approx(list(both["value_y"]), nan_ok=True)


@pytest.mark.parametrize("horizons", ["a minute", [60, -1], []])
def test_unusable_horizons_are_refused(horizons):
    with pytest.raises(InputError, match="list of seconds"):
        temporal.checked_horizons(horizons)


def with_trajectories(folder, values, cases=2):
    """Results in which the systems a and b have these PQ scores in each of so many progressive cases."""
    table, observations = made_up(2, 2 * cases, metrics=["PQ"], names=["a", "b"])
    values = observations["part"].astype(int).map(dict(enumerate(values, 1))).astype(float)
    return str(saved(folder, (table, observations.assign(value=values))))


def test_an_edited_slope_reaches_the_tables_the_figure_and_the_report(tmp_path, unsaved_figures):
    # All but the last score rise by 0.3 in 30 s. The last makes the least-squares line fall.
    results = with_trajectories(tmp_path, [6, 6.3, 6.6, 6.9, 7.2, 1.2])
    theil_sen = {"statistics.linear_regression(times, scores)": "scipy.stats.theilslopes(scores, times)"}
    for edits, slope in [({}, 2), (theil_sen, -1)]:
        run_cells(NOTEBOOK, edits, results=results)
        assert list(pd.read_csv(tmp_path / "analysis/temporal.csv")["slope"]) == approx([slope] * 2)
        assert list(pd.read_csv(tmp_path / "analysis/temporal_slope.csv")["value"]) == approx([slope] * 2)
        panels = [figure.axes[0] for figure, _ in unsaved_figures if "100 s" in figure.axes[0].get_title()]
        assert list(panels[-1].collections[-1].get_offsets()[:, 0]) == approx([slope] * 2)
        report = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert f"<td>{slope:.3f}<br>" in report and "least-squares" not in report
    assert "<td>2.000<br>" not in report
    # A negative slope is a rising PQ, and the heading says how to read it.
    assert "PQ: fall per 100 s" in report and "PQ: fall per 100 s" in panels[-1].get_title()


def test_a_view_of_some_systems_is_saved_apart(tmp_path, unsaved_figures):
    results = with_trajectories(tmp_path, [6, 5, 4, 3, 2, 1])
    run_cells(NOTEBOOK, results=results)
    files = [tmp_path / "analysis/temporal.csv", tmp_path / "report.html"]
    before = [file.read_bytes() for file in files]
    run_cells(NOTEBOOK, results=results, systems=["b"])
    assert [file.read_bytes() for file in files] == before
    assert list(pd.read_csv(files[0])["model_id"]) == ["a", "b"]
    assert list(pd.read_csv(tmp_path / "filtered/analysis/temporal.csv")["model_id"]) == ["b"]


@pytest.mark.parametrize("cases", [1, 2])
def test_intervals_are_promised_only_where_there_are_some(tmp_path, unsaved_figures, cases):
    run_cells(NOTEBOOK, results=str(saved(tmp_path, made_up(1, 2 * cases, metrics=["PQ", "PQ-D"]))))
    captions = {item["name"]: item.get("caption", "") for item in saved_items(tmp_path)}
    promising = {name for name, caption in captions.items() if "95%" in caption}
    everything = {"temporal_slope", "temporal_variation", "degradation_slopes", "signed_drift"}
    assert promising == (everything if cases > 1 else set())
    assert "needs 8 cases" in saved_text(tmp_path)


def test_the_first_screen_has_the_curve_that_fails_in_most_videos(tmp_path, unsaved_figures):
    cases, observations = made_up(1, 4, metrics=["VQ", "AQ"], names=["a"])
    first, second = cases.loc[cases["track"] == "progressive", "case_id"]
    # AQ has more events, but all in one video.
    events = pd.DataFrame({"metric": ["AQ"] * 3 + ["VQ"] * 2, "case_id": [first] * 4 + [second]})
    events = events.assign(model_id="a", seed="0", kind="low", start_s=30.0, end_s=60.0, lasting=True)
    write_tables(tmp_path, cases, observations, events)
    run_cells(NOTEBOOK, results=str(tmp_path))
    (opening,) = (item for item in saved_items(tmp_path) if item.get("opening"))
    assert (opening["name"], opening["caption"]) == (
        "main_failure",
        "The measure of visual quality (VQ) finds a lasting failure in 2 videos. "
        "Each line is one system's mean over the progressive cases. Lower is worse.",
    )
