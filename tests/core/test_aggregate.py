import math

import pandas as pd
import pytest

from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError, MediaError
from streamav_utils.metrics import case_scores, system_scores
from streamav_utils.metrics.aggregate import leaderboard
from streamav_utils.metrics.table import OFFICIAL, select_metrics
from streamav_utils.observations import UNMARKED
from streamav_utils.timeline import build_timeline


def observations(*rows):
    """Rows of (case, seed, value or status)."""
    return pd.DataFrame(
        UNMARKED
        | {
            "model_id": "m",
            "track": "progressive",
            "case_id": case,
            "seed": seed,
            "metric": "PQ",
            "value": math.nan if isinstance(result, str) else result,
            "status": result if isinstance(result, str) else "computed",
            "reason": "why" if isinstance(result, str) else "",
        }
        for case, seed, result in rows
    )


def test_means_are_taken_within_rollout_then_seeds_then_cases():
    rows = observations(("a", "0", 1), ("a", "0", 2), ("a", "0", 3), ("a", "1", 6), ("b", "0", 10))
    cases = case_scores(rows)
    assert cases["value"].tolist() == [4, 10]
    assert system_scores(cases).iloc[0].tolist() == ["m", "PQ", 7, 2, 2]


def test_failed_cases_stay_in_the_denominator_of_coverage_only():
    rows = observations(
        ("whole", "0", 4),
        ("part not applicable", "0", 2),
        ("part not applicable", "0", "not_applicable"),
        ("part failed", "0", 9),
        ("part failed", "0", "evaluator_failure"),
        ("seed failed", "0", "generation_failure"),
        ("seed failed", "1", 6),
        ("corrupt", "0", "generation_failure"),
    )
    cases = case_scores(rows)
    assert cases["status"].tolist() == [
        "computed",
        "computed",
        "evaluator_failure",
        "computed",
        "generation_failure",
    ]
    assert cases.loc[3, ["seeds", "seeds_expected"]].tolist() == [1, 2]
    assert system_scores(cases).iloc[0].tolist() == ["m", "PQ", 4, 3, 5]


def test_the_leaderboard_has_the_official_columns_and_no_zeros_for_unscored():
    board = leaderboard(system_scores(case_scores(observations(("a", "0", 5)))))
    official = (
        "model_id VA VQ PQ AQ AVAlign AVSync NBC FPS TTFC VIF AIF VID AID VA-D VQ-D PQ-D AQ-D SC BC AVAlign-D "
        "AVSync-D VUF AUF PVC PAC PVUAR PAUAR PVRL PARL VSR ASR HDF"
    )
    assert list(board) == official.split()
    assert board.dropna(axis=1).to_dict("records") == [{"model_id": "m", "PQ": 5}]


def test_directions_and_judges_are_the_official_ones():
    lower = {name for name, metric in OFFICIAL.items() if metric.direction == "lower"}
    drifts = {name for name in OFFICIAL if name.endswith("-D")}
    assert lower == {"AVSync", "TTFC", "VID", "AID", "PVRL", "PARL"} | drifts
    assert sum(metric.judged for metric in OFFICIAL.values()) == 19


def test_metric_names_are_matched_loosely_or_refused_with_a_hint():
    assert select_metrics(" pvc, va-d ") == ["VA-D", "PVC", "PVC-Algorithm"]
    with pytest.raises(InputError, match="'AVSinc'; did you mean AVSync"):
        select_metrics(["AVSinc"])


@pytest.mark.parametrize(
    ("video_s", "stated_s", "ends"),
    [(60, None, [30, 60]), (59.5, None, [30, 60]), (59.4, None, [30, 59.4]), (89, None, [30, 60, 89]),
     (5.1, None, [5.1]), (44.9, None, [44.9]), (45, None, [30, 45]), (70, None, [30, 70]), (60.5, None, [30, 60]),
     (60.6, None, [30, 60.6]), (57.2, 57, [30, 57]), (180.5, None, [30, 60, 90, 120, 150, 180]),
     (179.8125, 180, [30, 60, 90, 120, 150, 180])],
)  # fmt: skip
def test_the_intervals_cover_the_whole_video(video_s, stated_s, ends):
    assert [span.end_s for span in build_timeline(Case("a", duration_s=stated_s), video_s).intervals] == ends


def test_a_stated_duration_is_held_to():
    assert build_timeline(Case("a", duration_s=180), 180.5).whole.end_s == 180
    with pytest.raises(MediaError, match="duration_mismatch.*180.56 s"):
        build_timeline(Case("a", duration_s=180), 180.5625)


def test_each_updates_window_runs_to_the_next_switch_or_the_end():
    case = Case("a", "p", (Update("P1", 10, "q"), Update("P2", 25, "r"), Update("P3", 45, "after the end")))
    assert build_timeline(case, 40).windows == {"P0": (0, 10), "P1": (10, 25), "P2": (25, 40)}


def test_no_observations_give_no_scores():
    assert case_scores(observations(("a", "0", 1))[:0]).empty


def test_the_judges_reason_explains_a_case_that_does_not_apply():
    rows = observations(("a", "0", "not_applicable"), ("a", "0", "not_applicable"))
    rows = rows.assign(reason=["independent", "not established"], asked=[False, True])
    assert case_scores(rows)["reason"].tolist() == ["not established"]
