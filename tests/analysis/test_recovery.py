"""What was planted in a study of the paper's size is found again, and the intervals cover as they claim."""

import numpy as np
import pandas as pd
import pytest
from support.notebooks import definitions

from streamav_utils.analysis import bootstrap, breakdowns, comparison, simulation, temporal
from streamav_utils.analysis.study import Study
from streamav_utils.human import design
from streamav_utils.metrics.table import METRICS

REPLICATIONS, CASES = 2000, 160
over_time = definitions("10_temporal_evolution")
complexity = definitions("11_complexity")


@pytest.fixture(scope="module")
def study():
    return Study(*simulation.simulate_results(13, 320, 1))


@pytest.fixture(scope="module")
def tasks(study):
    return design.design_tasks(study, design.balanced_cases(study))


def covered(table, truth, low="low", high="high"):
    return ((table[low] <= truth) & (truth <= table[high])).mean()


def test_planted_slopes_are_recovered(study):
    found = over_time.system_trends(over_time.case_trends(temporal.trajectories(study.observations), METRICS))
    both = found.merge(simulation.planted_slopes(13).rename(columns={"slope": "planted"}))
    assert len(both) == 78
    assert covered(both, both["planted"], "slope_low", "slope_high") > 0.88
    assert min(rows["slope"].corr(rows["planted"]) for _, rows in both.groupby("metric")) > 0.95


def test_the_mixed_fit_recovers_them_too(study):
    points = temporal.trajectories(study.observations).query(
        "model_id == 'simulated-01' and metric in ('VQ', 'AVSync')"
    )
    both = over_time.mixed_slopes(points, METRICS).merge(simulation.planted_slopes(13))
    assert list(both["value"]) == pytest.approx(list(both["slope"]), rel=0.2)
    assert len(both) == 2 and (both["low"] > 0).all()


def test_planted_effects_are_recovered_and_a_borrowed_one_is_not(study):
    scores = breakdowns.labelled_scores(
        study.scores.query("metric == 'VIF'"), breakdowns.case_table(study.cases)
    )
    effects = complexity.regress(scores, ["entity_complexity", "activity_complexity"], METRICS)
    effects = effects.set_index("level")
    for level in ("Multi", "Dense"):
        assert effects.loc[level, "low"] < simulation.ENTITY_EFFECT[level] < effects.loc[level, "high"]
    assert effects.loc["Dense", "p_holm"] < 0.001
    assert (
        effects.loc["Concurrent", "alone"]
        < effects.loc["Concurrent", "low"]
        < 0
        < effects.loc["Concurrent", "high"]
    )
    updates = breakdowns.labelled_updates(
        study.observations.query("metric in ('VUF', 'HDF')"), breakdowns.update_table(study.cases)
    )
    effects = complexity.regress(updates, ["interaction_type", "dependency", "position"], METRICS)
    effects = effects.set_index(["metric", "level"])["value"]
    assert effects["VUF", "Environment change"] == pytest.approx(-simulation.AGENT_ACTION_EFFECT, abs=0.1)
    assert effects["HDF", "Long-Range"] == pytest.approx(simulation.LONG_RANGE_EFFECT, abs=0.1)


def test_the_design_is_the_papers(study, tasks):
    assert len(tasks) == tasks["task"].nunique() == 2040
    assert tasks.groupby("metric").size().eq(120).all()
    cases = study.cases.drop_duplicates("case_id").set_index("case_id")["track"]
    assert cases[tasks["case_id"].unique()].value_counts().to_dict() == {"progressive": 30, "interactive": 30}
    assert set(cases[tasks.query("metric == 'VIF'")["case_id"]]) == {"progressive"}
    for _, own in tasks.groupby("metric"):
        shown = pd.concat([own["left"], own["right"]]).value_counts()
        pairs = own[["left", "right"]].apply(frozenset, axis=1).value_counts()
        assert len(shown) == 13 and np.ptp(shown) <= 2
        assert len(pairs) == 78 and pairs.max() == 2
        assert np.ptp(own["case_id"].value_counts()) <= 1
    assert (tasks["left"] < tasks["right"]).mean() == pytest.approx(0.5, abs=0.04)


def test_the_subset_keeps_each_labels_share(study):
    labels = breakdowns.case_table(study.cases).merge(study.cases[["case_id", "track"]].drop_duplicates())
    chosen = labels["case_id"].isin(design.balanced_cases(study))
    has = pd.get_dummies(labels.drop(columns=["case_id", "track"]))
    surplus = has[chosen].groupby(labels["track"]).sum() - 30 * has.groupby(labels["track"]).mean()
    assert surplus.abs().to_numpy().max() < 1.5


@pytest.mark.parametrize("care", [1, 0.7, 0])
def test_planted_rater_agreement_is_recovered(study, tasks, care):
    """Each rater prefers the system with the better mean, or else, with chance 1 - care, tosses a coin."""
    means = study.scores.groupby(["metric", "model_id"])["value"].mean()
    left, right = (tasks.join(means, on=["metric", side])["value"] for side in ("left", "right"))
    truth = (left > right) != tasks["metric"].isin(["VID", "AID", "PVRL", "PARL"])
    careful, coin = np.random.default_rng(0).random((2, 3, len(tasks)))
    choices = np.where(np.where(careful < care, truth, coin < 0.5), "left", "right")
    votes = pd.concat(tasks[["task"]].assign(rater=rater, choice=own) for rater, own in enumerate(choices))
    cells = definitions("12_human_alignment")
    comparisons, rows = cells.count_votes(tasks, votes), []
    for metric, own in comparisons.groupby("metric"):
        wins = cells.win_rates(own).set_index("model_id")["win_rate"]
        rows.append(
            cells.correlate(study.table[metric].sign * means[metric], wins) | cells.rater_agreement(own)
        )
    table = pd.DataFrame(rows).rename(columns={"value": "spearman"})
    assert len(table) == 17
    assert table["kappa"].mean() == pytest.approx(care**2, abs=0.03)
    assert table["agreement"].mean() == pytest.approx((1 + care**2) / 2, abs=0.02)
    if care:
        assert table["spearman"].min() > 0.8 and table["p"].max() < 0.01
    else:
        assert abs(table["spearman"].mean()) < 0.2 and covered(table, 0) > 0.8


def replicated(values, name):
    """One replication for each row, told apart by the column `name`."""
    replication, case = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({name: replication, "case_id": case, "value": values.ravel()})


@pytest.mark.parametrize(
    ("draw", "truth"),
    [
        (lambda generator, shape: generator.normal(3, 1, shape), 3),
        (lambda generator, shape: np.abs(generator.normal(0, 1, shape)), (2 / np.pi) ** 0.5),
        (lambda generator, shape: generator.binomial(4, 0.2, shape) / 4, 0.2),
    ],
    ids=["score", "drift", "rate"],
)
@pytest.mark.parametrize("cases", [CASES, 20])
def test_intervals_for_means_cover(draw, truth, cases):
    table = replicated(draw(np.random.default_rng(0), (REPLICATIONS, cases)), "model_id")
    assert 0.93 <= covered(bootstrap.mean_intervals(table, ["model_id"]), truth) <= 0.97


@pytest.mark.reference
def test_intervals_for_paired_differences_cover():
    generator, shape = np.random.default_rng(0), (REPLICATIONS, CASES)
    difficulty = generator.normal(3, 1, shape)
    scores = pd.concat(
        replicated(difficulty + generator.exponential(mean, shape), "metric").assign(model_id=name)
        for name, mean in {"old": 0.3, "new": 0.5}.items()
    )
    table = comparison.compare(scores, "old", dict.fromkeys(range(REPLICATIONS), "higher"))
    assert len(table) == REPLICATIONS and 0.93 <= covered(table, 0.2) <= 0.97


@pytest.mark.reference
def test_intervals_for_slopes_cover():
    generator, shape = np.random.default_rng(0), (REPLICATIONS, CASES)
    level, slope, wander, pieces = generator.normal(3, 0.5, shape), generator.exponential(0.2, shape), 0, []
    for interval in range(1, 7):
        wander = wander + generator.normal(0, 0.2, shape)
        piece = replicated(level - slope * 0.3 * interval + wander, "model_id")
        pieces.append(piece.assign(metric="VQ", seed=0, interval=interval, time_s=30.0 * interval))
    table = over_time.system_trends(over_time.case_trends(pd.concat(pieces, ignore_index=True), METRICS))
    assert len(table) == REPLICATIONS and 0.93 <= covered(table, 0.2, "slope_low", "slope_high") <= 0.97
