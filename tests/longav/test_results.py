"""Means, analyses and human alignment, on tables written by hand."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from streamav_utils.errors import InputError
from streamav_utils.longav import human, results
from streamav_utils.observations import UNMARKED
from streamav_utils.store import Results

SIX = {"VQA": 0.9, "VQ": 3.5, "Cont": 4, "Trans": 4.25, "Hol": 3, "TVAlign": 0.61}


def observed(*rows):
    usual = {
        "model_id": "A",
        "track": "T2AV",
        "case_id": "c",
        "seed": "0",
        "part": "e1",
        "start_s": 0,
        "end_s": 1,
    }
    return pd.DataFrame([UNMARKED | usual | {"status": "computed", "reason": ""} | row for row in rows])


def whole(values, **whose):
    return [{"metric": metric, "value": value} | whose for metric, value in values.items()]


def test_events_weigh_their_length_and_boundaries_weigh_the_same():
    parts = [
        {"value": 1},
        {"value": 5, "end_s": 3},
        {"value": np.nan, "end_s": 9, "status": "not_applicable"},
    ]
    table = observed(*({"metric": metric} | part for metric in ("AudQ", "Trans") for part in parts))
    assert results.case_scores(table).set_index("metric")["value"].to_dict() == {"AudQ": 4, "Trans": 3}


def test_the_balanced_score_is_of_each_seed_and_blank_if_a_part_is():
    lacking = [*whole(SIX, case_id="d")[:5], {"metric": "TVAlign", "case_id": "d", "status": "unavailable"}]
    table = observed(*whole(SIX), *whole(SIX | {"VQA": 0.3}, seed="1"), *lacking)
    scores = results.case_scores(table)
    complete, blank = scores[scores["metric"] == "Balanced"].itertuples()
    assert complete.value == approx(69.333333) and (blank.status, blank.reason) == (
        "unavailable",
        "needs TVAlign",
    )
    assert results.leaderboard(scores).iloc[-1].tolist() == ["T2AV", "Balanced", "69.33 (1/2)"]


def test_breakdowns_keep_tasks_apart():
    cases = [
        ("T2AV", "ads", "L1", 1),
        ("T2AV", "ads", "L2", 2),
        ("T2AV", "vlog", "", 4.5),
        ("I2AV", "ads", "L1", 5),
    ]
    labels = [json.dumps(dict(zip(("task", "scenario", "level"), case, strict=False))) for case in cases]
    rows = [
        {"case_id": str(n), "track": case[0], "metric": "VQ", "value": case[3]}
        for n, case in enumerate(cases)
    ]
    table = results.breakdown(
        results.case_scores(observed(*rows)),
        pd.DataFrame({"case_id": list("0123"), "taxonomy": labels, "mode": "official"}),
    ).set_index(["track", "group"])
    t2av = {"T2AV": 2.5, "ads": 1.5, "vlog": 4.5, "L1": 1, "L2": 2, "unstated": 4.5}
    assert table.loc["T2AV", "value"].to_dict() == t2av and set(table.loc["I2AV", "value"]) == {5}
    assert (table["low"] < table["value"]).equals(table["cases"] > 1)
    assert (table["low"].min(), table["high"].max()) == (1, 5)


def test_events_are_numbered_by_their_place_in_each_case():
    orders = {"c": ["b", "a"], "d": ["a", "b", "z"]}
    updates = [json.dumps([{"prompt_id": name} for name in order]) for order in orders.values()]
    values = [("c", "b", 1), ("c", "a", 0.5), ("d", "a", 0.5), ("d", "b", 0), ("d", "z", 0.1)]
    rows = observed(*({"metric": "VQA", "case_id": c, "part": p, "value": v} for c, p, v in values))
    course = results.by_event(
        Results(pd.DataFrame({"case_id": list(orders), "updates": updates, "mode": "official"}), rows, None),
        ["VQA"],
    )
    assert course[["event", "value", "cases"]].to_numpy().tolist() == [
        [1, 0.75, 2],
        [2, 0.25, 2],
        [3, 0.1, 1],
    ]


def test_videos_that_scaling_would_misplace_are_named():
    cases = pd.DataFrame({"model_id": ["whole", "bare", "short"], "duration_s": [60, 48.2, 8]})
    times = json.dumps({"script_start_s": 12, "script_end_s": 60})
    bare, short = results.cautions(cases.assign(case_id="c", track="V2AV", taxonomy=times))
    assert bare.endswith("in front: bare c.") and short.endswith("to fit: short c.")


def test_reading_results_does_not_load_torch():
    code = "import sys; from streamav_utils.longav import human, results; print({'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


SCORED = pd.DataFrame({"case_id": "c", "model_id": list("ABC")})


def test_win_rates_and_pearson_by_hand(tmp_path):
    # A beats B on (VQ + Hol) / 10 though not on VQ, and both beat C: 1, 0.5 and 0.
    metrics = {"A": {"VQ": 3, "Hol": 5}, "B": {"VQ": 4, "Hol": 3}, "C": {"VQ": 2, "Hol": 2}}
    scores = results.case_scores(observed(*(row for m, v in metrics.items() for row in whole(v, model_id=m))))
    path = tmp_path / "ratings.csv"
    lines = [
        "Our study",
        "Case ID;Model ID;Rater;Visual quality;content_fidelity",
        "c;A;x;5;1",
        "c;B;x;2;",
        "c;C;x;2;",
    ]
    path.write_text("\r\n".join([*lines, "", "c;A;y;1,5;", "c;B;y;3;", "c;C;y;1;"]), encoding="utf-8-sig")
    rates = (
        human.paired_win_rates(human.read_ratings(path, SCORED), scores).set_index("model_id").sort_index()
    )
    assert rates["human"].tolist() == [0.75, 0.625, 0.125] and rates["automatic"].tolist() == [1, 0.5, 0]
    fidelity, quality, _ = human.alignment(rates).itertuples()
    assert quality.pearson == approx(0.3125 / (0.21875 * 0.5) ** 0.5)
    assert np.isnan(fidelity.pearson) and "VQA and TVAlign" in fidelity.note


def test_the_metrics_that_stand_for_each_rating():
    values = human._automatic_ratings(results.case_scores(observed(*whole(SIX)))).set_index("metric")["value"]
    assert values.to_dict() == {
        "content_fidelity": 0.755,
        "visual_quality": 0.65,
        "long_video_stability": 0.825,
    }


def test_bad_ratings_name_their_lines(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("case_id,model_id,rater,visual_quality\nc,A,x,6\nc,A,x,3\nc,D,x,3\nc,B,,3\nc,C,x,good\n")
    with pytest.raises(InputError) as refusal:
        human.read_ratings(path, SCORED)
    causes = [
        "2: visual_quality is '6'",
        "3: x rated",
        "4: these results have no",
        "5: rater",
        "6: visual_quality",
    ]
    assert all(
        f"line {cause}" in problem for cause, problem in zip(causes, refusal.value.problems, strict=True)
    )


def test_a_tasks_means_are_over_the_cases_that_its_systems_share_whatever_their_lengths():
    scored = [("A", "c", "T2AV", 4), ("A", "d", "T2AV", 1), ("B", "c", "T2AV", 3), ("A", "e", "I2AV", 5)]
    table = pd.DataFrame(scored, columns=["model_id", "case_id", "track", "value"])
    observations = observed(*table.assign(metric="VQ", evaluator="judge").to_dict("records"))
    cases = table.assign(seed="0", prompt="p", updates="[]", protocol="official", scored_s=[60, 60, 45, 60])
    assert results.leaderboard(results.shared_scores(cases, observations)).to_numpy().tolist() == [
        ["T2AV", "VQ", "4.00 (1/2)", "3.00 (1/1)"],
        ["I2AV", "VQ", "5.00 (1/1)", ""],
    ]
