"""Notebook 12's formulas, against hand-worked values, SciPy and statsmodels, and the files that they make."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa
from support.notebooks import definitions, run_cells, saved_items, saved_text
from support.studies import made_up, saved

from streamav_utils.analysis.study import load_study
from streamav_utils.human import design

NOTEBOOK = "12_human_alignment"


@pytest.fixture
def cells():
    return definitions(NOTEBOOK)


@pytest.fixture
def generator():
    return np.random.default_rng(1)


def counted(*ballots, left=None, right="other"):
    """A comparison for each ballot, with its counts of votes. By default each has its own system on the left."""
    tasks = pd.DataFrame({"task": range(len(ballots)), "metric": "VQ", "case_id": "c", "part": "whole"})
    tasks = tasks.assign(left=left or tasks["task"], right=right)
    votes = [(task, choice) for task, ballot in enumerate(ballots) for choice in ballot.split()]
    return definitions(NOTEBOOK).count_votes(tasks, pd.DataFrame(votes, columns=["task", "choice"]))


def test_a_side_needs_more_than_half_of_the_votes(cells):
    ballots = "left left right", "right tie right", "left right tie", "tie tie left", "left right", "right"
    assert list(cells.win_rates(counted(*ballots))["win_rate"][:6]) == [1, 0, 0.5, 0.5, 0.5, 0]


def test_a_tie_is_half_a_win(cells):
    rates = cells.win_rates(counted("left", "tie", "right", left=list("abc"), right=list("bca")))
    assert rates.set_index("model_id")["win_rate"].to_dict() == {"a": 1, "b": 0.25, "c": 0.25}


def test_rater_agreement_by_hand_and_by_statsmodels(cells, generator):
    def agreement(*ballots):
        return tuple(cells.rater_agreement(counted(*ballots)).values())

    # 3 of 3 and 1 of 3 pairs agree; chance is (4/6)^2 + (2/6)^2. The lone vote is left out.
    assert agreement("left left left", "left tie tie", "right") == approx((2 / 3, 0.25))
    ballots = generator.choice(["left", "right", "tie"], (50, 3), p=[0.6, 0.3, 0.1])
    assert agreement(*map(" ".join, ballots))[1] == approx(fleiss_kappa(aggregate_raters(ballots)[0]))
    assert agreement("tie tie") == approx((1, np.nan), nan_ok=True)
    assert np.isnan(agreement("left", "tie")).all()


def test_spearman_and_its_permutation_test_match_scipy(cells, generator):
    x, y = [1, 2, 2, 4, 5, 6], [2, 1, 4, 3, 6, 5]
    exact = stats.permutation_test(
        [x], lambda x: abs(stats.spearmanr(x, y)[0]), permutation_type="pairings", alternative="greater"
    )
    found = cells.correlate(x, y)
    assert (found["value"], found["p"]) == approx((stats.spearmanr(x, y)[0], exact.pvalue))
    x, noise = generator.normal(size=(2, 13))
    found, theirs = cells.correlate(x, x + 2 * noise), stats.spearmanr(x, x + 2 * noise)
    assert (found["value"], found["p"]) == (approx(theirs[0]), approx(theirs[1], abs=0.02))


def test_spearmans_interval(cells):
    # rho = 1 - 6 * 4 / 210, and tanh(atanh(rho) -+ 1.96 * sqrt((1 + rho^2 / 2) / 3))
    found = cells.correlate([1, 2, 3, 4, 5, 6], [2, 1, 3, 4, 6, 5])
    assert (found["value"], found["low"], found["high"]) == approx((0.8857, 0.0665, 0.9917), abs=1e-3)
    # A perfect order is centred on one swap, 1 - 12 / 210, with a variance of 1.5 / 3.
    assert cells.fisher_interval(1, 6) == approx((0.3603, 1), abs=1e-3)


@pytest.mark.parametrize(
    ("y", "reason"), [([1, 2, np.nan], "needs 3 systems"), ([0.3, 0.1 + 0.2, 0.3], "the same win rate")]
)
def test_an_impossible_correlation_says_why(cells, y, reason):
    found = cells.correlate([1, 2, 3], y)
    assert np.isnan(found["value"]) and reason in found["note"]


@pytest.fixture
def rated(tmp_path):
    """Five systems that score 1, 2, 3, 4 and 5 squared. A simulated rater agrees, but swaps the top two."""
    cases, observations = made_up(5, 1, metrics=["PVC", "VQ"], names="abcde")
    scores = observations["model_id"].map(dict(zip("abcde", [1, 4, 9, 16, 25], strict=True))) / 5
    saved(tmp_path, (cases, observations.assign(value=scores)))
    study = load_study([tmp_path])
    tasks = design.design_tasks(study, design.balanced_cases(study)).query("metric == 'VQ'")
    design.save_key(tmp_path / "human-study", tasks)
    prefers_left = tasks["left"].map("abced".index) > tasks["right"].map("abced".index)
    votes = tasks[["task"]].assign(rater="simulated", choice=np.where(prefers_left, "left", "right"))
    (tmp_path / "human-study/ratings").mkdir()
    votes.assign(answered_at="2026-01-02T09:00:00Z").to_csv(tmp_path / "human-study/ratings/1.csv")
    return tmp_path


PEARSON = stats.pearsonr([1, 4, 9, 16, 25], [0, 1, 2, 4, 3])


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        # 10 of the 120 orders are within one swap of perfect or of its reverse.
        # The interval starts at tanh(atanh(0.9) - 1.96 * sqrt(1.405 / 2)).
        ("spearman", {"spearman": 0.9, "p": 10 / 120, "low": -0.1689}),
        # 9 pairs agree and 1 does not. The interval is tanh(atanh(0.8) -+ 1.96 * sqrt(0.437)).
        ("kendall", {"spearman": 0.8, "p": 10 / 120, "low": -0.1945, "high": 0.9835}),
        ("pearson", {"spearman": PEARSON.statistic, **PEARSON.confidence_interval()._asdict()}),
    ],
)
def test_the_chosen_correlation_reaches_the_table_the_figure_and_the_report(
    rated, unsaved_figures, method, expected
):
    run_cells(NOTEBOOK, {"CORRELATION = spearman": f"CORRELATION = {method}"}, results=str(rated))
    row = pd.read_csv(rated / "analysis/human_alignment.csv").iloc[0]
    assert row[list(expected)].to_dict() == approx(expected, abs=1e-3) and row["method"] == method
    assert row["paper_spearman"] == 0.88
    [(figure, _)] = unsaved_figures
    assert figure.axes[0].get_xlabel() == f"score ({method.title()} {expected['spearman']:.2f})"
    for file in ("report.html", "tables/human_alignment.tex"):
        text = (rated / file).read_text(encoding="utf-8").replace("Published Spearman", "")
        assert f"{expected['spearman']:.3f}" in text
        assert [name for name in ("spearman", "kendall", "pearson") if name in text.lower()] == [method]


def test_the_votes_on_each_comparison_are_shown_and_a_correction_is_named(rated, unsaved_figures):
    folder = rated / "human-study/ratings"
    first = pd.read_csv(folder / "1.csv")
    first[:9].to_csv(folder / "1.csv")
    second = first[:2].assign(rater="simulated too")
    second.assign(choice="tie").to_csv(folder / "2.csv")
    second.assign(answered_at="2026-01-02T09:05:00Z").to_csv(folder / "2 (1).csv")
    run_cells(NOTEBOOK, results=str(rated))
    votes = pd.read_csv(rated / "analysis/rating_votes.csv").filter(like="votes_")
    assert list(votes.sum(axis=1)) == [2, 2, 1, 1, 1, 1, 1, 1, 1, 0] and not votes["votes_tie"].any()
    row = pd.read_csv(rated / "analysis/human_alignment.csv").iloc[0]
    assert list(row[["rated", "tasks", "raters", "fewest_votes", "most_votes"]]) == [9, 10, 2, 1, 2]
    assert "<td>9 of 10</td><td>1 to 2</td>" in (rated / "report.html").read_text(encoding="utf-8")
    assert "the later answer counts (2 by simulated too)" in saved_text(rated)


def test_without_ratings_one_line_is_saved_and_nothing_is_drawn(tmp_path, unsaved_figures):
    run_cells(NOTEBOOK, results=str(saved(tmp_path, made_up(metrics=["VQ"]))))
    assert [item["kind"] for item in saved_items(tmp_path)] == ["note"]
    assert not unsaved_figures and not list(tmp_path.glob("analysis/*.csv"))
