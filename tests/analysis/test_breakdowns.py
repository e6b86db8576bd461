"""Notebook 11: its formulas, and what it saves."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support.notebooks import definitions, run_cells, saved_items
from support.studies import case_scores, made_up, saved

from streamav_utils.analysis import breakdowns
from streamav_utils.metrics.table import METRICS

approx = pytest.approx
NOTEBOOK = "11_complexity"
breakdown = partial(definitions(NOTEBOOK).breakdown, measures=METRICS)
regress = partial(definitions(NOTEBOOK).regress, measures=METRICS)


def labelled(table, **factors):
    number = table["case_id"].str[1:].astype(int)
    return table.assign(**{name: np.array(levels, dtype=object)[number] for name, levels in factors.items()})


def test_a_breakdown_counts_cases_not_rollouts():
    scores = labelled(
        case_scores("VQ", a=[1, 2, 3, 5], b=[3, 4, 5, 1]), crowd=["Dense", "Dense", "Single", None]
    )
    table = breakdown(scores, ["crowd"])
    assert table[["level", "value", "cases"]].to_numpy().tolist() == [["Single", 4, 1], ["Dense", 2.5, 2]]
    own = breakdown(scores, ["crowd"], per_system=True).set_index(["model_id", "level"])["value"]
    assert (own["a", "Dense"], own["b", "Dense"]) == (1.5, 3.5)


def test_a_level_is_not_marked_down_for_who_was_scored_on_it():
    scores = labelled(case_scores("VQ", weak=[1, 1, 1, 1], strong=[5, 5]), style=["x", "x", "y", "y"])
    assert list(breakdown(scores, ["style"])["value"]) == [3, 3]


@pytest.mark.parametrize("updates", [1, 3])
def test_the_regression_is_statsmodels(updates):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(
        {"case_id": np.repeat([f"c{n}" for n in range(40)], updates), "model_id": "a", "metric": "VQ"}
    )
    table["f"], table["g"] = (
        generator.choice(list("xyz"), len(table)),
        generator.choice(list("uv"), len(table)),
    )
    table["value"] = generator.normal(size=len(table)) + (table["f"] == "z")
    errors = {}
    if updates > 1:
        table["part"] = ["P1", "P2", "P3"] * 40
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": np.repeat(range(40), updates)}}
    fit, effects = (
        smf.ols("value ~ f + g", table).fit(use_t=True, **errors),
        regress(table, ["f", "g"]),
    )
    assert list(effects["level"] + effects["reference"]) == ["yx", "zx", "vu"]
    np.testing.assert_allclose(
        effects[["value", "low", "high"]], np.column_stack([fit.params, fit.conf_int()])[1:]
    )


@pytest.mark.parametrize(
    ("values", "g", "note"),
    [
        (range(12), "uv", "cannot be separated"),
        ([2] * 12, "uu", "constant"),
        (range(4), "uu", "needs 7 cases, and has 4"),
    ],
)
def test_an_impossible_regression_says_why(values, g, note):
    effects = regress(labelled(case_scores("VQ", a=values), f=list("xy") * 6, g=list(g) * 6), ["f", "g"])
    assert effects["value"].isna().all() and all(note in text for text in effects["note"]) and len(effects)


def test_a_missing_key_lists_those_found_and_a_nested_one_matches():
    taxonomy = {"labels.scene": "Nature", "tags": ["a", "b"], "value": 3, "empty": None}
    labels = breakdowns.case_table(pd.DataFrame({"case_id": ["c"], "taxonomy": [json.dumps(taxonomy)]}))
    assert labels.iloc[0].tolist() == ["c", "Nature", "a, b", "3"]
    assert breakdowns.find_factors(labels, "scene, style", "keys") == (
        ["labels.scene"],
        "The cases are not labelled with style. "
        "Their scores can be broken down by tags and taxonomy.value: set keys in notebook 11.",
    )


def test_unlabelled_updates_are_offered_by_position_in_words():
    updates = breakdowns.update_table(made_up(1, 2)[0])[["case_id", "part", "position"]]
    assert breakdowns.find_factors(updates, ["modality"], "update_keys")[1] == (
        "The updates are not labelled with modality. Their scores can be broken down by "
        "position (first update, second and so on): set update_keys in notebook 11."
    )


def test_updates_past_the_scored_time_are_left_out():
    cases, _ = made_up(1, 2)
    updates = breakdowns.update_table(cases.assign(scored_s=100.0))
    assert updates[["part", "position", "window_end_s"]].to_numpy().tolist() == [
        ["P1", "1", 60],
        ["P2", "2", 90],
        ["P3", "3", 100],
    ]


def test_means_and_intervals_stay_on_the_metrics_scale():
    scores = labelled(case_scores("VUF", a=[1, 3, 5, 5], b=[1, 1, 1, np.nan]), kind=list("xxyz"))
    for per_system in (False, True):
        table = breakdown(scores, ["kind"], per_system=per_system)
        values = table[["value", "low", "high"]].stack().dropna()
        assert values.between(1, 5).all() and table["low"].min() == 1


def test_an_edited_regression_reaches_the_table_the_figure_and_the_report(tmp_path, unsaved_figures):
    """Least squares gives the difference between two styles' means, and the edit that between their medians."""
    cases, observations = made_up(1, 20, metrics=["VIF"])
    styles = dict(zip(observations["case_id"], "xxxxxyyyyy", strict=True))
    cases["taxonomy"] = [json.dumps({"style": styles.get(case_id)}) for case_id in cases["case_id"]]
    observations["value"] = [1.8, 1.9, 2, 2.1, 2.2, 2.9, 3, 3.1, 3.2, 4.8]
    results = str(saved(tmp_path, (cases, observations)))
    median = {
        "regression.linear_model import OLS": "regression.quantile_regression import QuantReg",
        "OLS(rows": "QuantReg(rows",
    }
    for edits, effect in [({}, 1.4), (median, 1.1)]:
        run_cells(NOTEBOOK, edits, results=results, semantic_keys="style")
        table = pd.read_csv(tmp_path / "analysis/case_effects.csv")
        assert table[["alone", "value"]].iloc[0].tolist() == approx([1.4, effect], abs=1e-4)
        assert unsaved_figures[-1][0].axes[0].get_title().endswith("VIF ↑, difference")
        dots = unsaved_figures[-1][0].axes[0].collections[-1].get_offsets()
        assert list(dots[:, 0]) == approx([effect], abs=1e-4)
        assert f"<td>1.400</td><td>{effect:.3f}</td>" in (tmp_path / "report.html").read_text(
            encoding="utf-8"
        )
    assert list(pd.read_csv(tmp_path / "analysis/by_semantic.csv")["value"]) == approx([2, 3.4])


def test_a_breakdown_of_one_case_promises_no_interval(tmp_path, unsaved_figures):
    run_cells(NOTEBOOK, results=str(saved(tmp_path, made_up(1, 1, metrics=["VIF"]))), semantic_keys=[])
    captions = [item["caption"] for item in saved_items(tmp_path) if item["kind"] == "figure"]
    assert captions == ["By the complexity of the content."]
