import numpy as np
import pandas as pd
import pytest
from support.notebooks import definitions

from streamav_utils.errors import InputError
from streamav_utils.metrics.definition import Metric
from streamav_utils.metrics.table import METRICS
from streamav_utils.validity import FAULTS, checked_targets, checked_tolerances, expectation
from streamav_utils.validity.catalogue import select_faults

NOTEBOOK = definitions("14_evaluator_validity")
matrix, plot_matrix, report_card = NOTEBOOK.validity_matrix, NOTEBOOK.plot_matrix, NOTEBOOK.report_card


def responses(scores, tolerances=None, table=METRICS, targets=None):
    checked = checked_tolerances(tolerances, table), checked_targets(targets, table)
    return NOTEBOOK.find_responses(scores, table, *checked)


def scores(metric, clean, clip="a", **values):
    rows = [("clean", 0, 0, clean)] + [
        (fault, level, FAULTS[fault].strengths[level - 1], value)
        for fault, row in values.items()
        for level, value in enumerate(row, 1)
    ]
    table = pd.DataFrame(rows, columns=["fault", "level", "strength", "value"]).astype({"value": float})
    return table.assign(clip=clip, metric=metric)


def cells(*tables, tolerances=None):
    return matrix(responses(pd.concat(tables), tolerances)).set_index("fault")


@pytest.mark.parametrize(
    "values, verdict, noticed_from",
    [
        ((2.98, 2.8, 2.0), "tracks", 0.01),
        ((2.0, 2.01, 1.99), "notices", 0.004),
        ((2.8, 1.5, 2.5), "notices", 0.004),
        ((2.5, 3.0, 2.0), "notices", 0.03),
        ((2.5, 2.5, 2.96), "blind", None),
        ((3.0, 3.1, 3.5), "rewards", None),
        ((2.9, None, 2.0), "unscored", None),
    ],
)
def test_verdicts_on_a_metrics_own_fault(values, verdict, noticed_from):
    """VQ runs from 1 to 5, so its tolerance is 0.04."""
    cell = cells(scores("VQ", 3, blur=values)).replace(np.nan, None).loc["blur"]
    assert (cell["expected"], cell["verdict"], cell["noticed_from"]) == ("worsen", verdict, noticed_from)


def test_worse_is_higher_where_lower_is_better():
    table = responses(scores("AVSync", 0.1, audio_shift=(0.15, 0.4, 0.6)))
    assert table["harm"].tolist() == [0.5, 3, 5]
    assert matrix(table).loc[0, ["verdict", "change", "noticed_from"]].tolist() == ["tracks", 0.5, 0.5]


def test_a_fault_must_do_more_than_a_harmless_change():
    found = cells(
        scores("VQ", 3, blur=(3, 2.9, 2.8), frame_rate=(3, 3.3), resolution=(3.03, 3), hiss=(3, 3, 2.9))
    )
    expected = {"blur": "blind", "hiss": "moves", "frame_rate": "moves", "resolution": "still"}
    assert found["verdict"].to_dict() == expected
    assert cells(scores("VQ", 3, hiss=(3, 3, 2.9)), tolerances={"vq": 0.2}).loc["hiss", "verdict"] == "still"


def test_the_median_clip_decides_and_opposite_moves_do_not_cancel():
    found = cells(
        scores("SC", 0.9, "a", cut=(0.9, 0.8, 0.7), resolution=(0.93, 0.9)),
        scores("SC", 0.8, "b", cut=(0.8, 0.75, 0.7), resolution=(0.77, 0.8)),
        scores("SC", 0.5, "c", cut=(0.5, 0.9, 0.9), resolution=(0.5, 0.5)),
        scores("SC", 0.5, "lost", cut=(0.5, 0.5, None), resolution=(None, 0.5)),
        scores("SC", None, "never", cut=(0.5, 0.5, 0.5), resolution=(0.5, 0.5)),
    ).round(6)
    columns = ["verdict", "change", "agree", "clips", "tried"]
    assert found[columns].to_numpy().tolist() == [["tracks", -0.1, 2, 3, 4], ["moves", 0.03, 1, 3, 4]]


def test_a_freeze_that_raises_consistency_is_on_the_report_card():
    consistency = scores(
        "SC", 0.9, freeze=(0.9, 0.91, 0.95), cut=(0.8, 0.7, 0.6), black=(0.9,) * 3, blur=(0.9,) * 3
    )
    motion = scores("Motion", 0.05, freeze=(0.045, 0.04, 0.03), noise=(0.06, 0.07, 0.1))
    table = matrix(responses(pd.concat([motion, consistency, scores("VA", None, blur=(None,) * 3)])))
    assert table["verdict"].tolist() == ["rewards", "blind", "tracks", "quiet", "tracks", "reacts"]
    assert report_card(table).to_numpy().tolist() == [
        ["SC", "1/2", "black", "freeze", ""],
        ["Motion", "1/1", "", "", ""],
    ]
    figure = plot_matrix(table)
    marks = [text.get_text() for text in figure.axes[0].texts[:10]]
    assert marks == ["▲", "✕", "●", "", "–", "●", "–", "–", "–", "•"]


def test_nothing_scored_gives_an_empty_matrix():
    table = matrix(responses(scores("VA", None, blur=(None,) * 3)))
    assert table.empty and report_card(table).empty and plot_matrix(table) is None


def test_expectations():
    assert {name for fault in FAULTS.values() for name in fault.targets.split()} <= set(METRICS)
    for metric, fault, expected in [
        ("PQ", "hiss", "worsen"),
        ("PQ-D", "hiss", "worsen"),
        ("PQ-D", "blur", "stay"),
        ("VID", "subject_swap", "worsen"),
        ("VID", "dropout", "stay"),
        ("AVSync", "blur", "either"),
        ("AVAlign", "resolution", "stay"),
        ("Initial-VIF", "cut", "stay"),
        ("HDF-A", "ignored_update", "worsen"),
        ("Established-A", "ignored_update", "either"),
    ]:
        assert expectation(metric, fault) == expected, (metric, fault)


def test_a_users_metric_is_held_to_the_faults_that_they_name():
    """Its range is open, so its tolerance is 1% of the clean 200."""
    table = METRICS | {"Sharp": Metric("Sharp", "Sharpness", "own", "both", "higher", (None, None))}
    rows = scores(
        "Sharp",
        200,
        blur=(199, 150, 90),
        noise=(210, 230, 260),
        freeze=(200, 199, 201),
        resolution=(201, 199),
    )
    verdicts = matrix(responses(rows, table=table, targets={"sharp": "blur, freeze"})).set_index("fault")
    assert verdicts["verdict"].to_dict() == {
        "freeze": "blind",
        "blur": "tracks",
        "noise": "rewards",
        "resolution": "still",
    }
    assert verdicts.loc["blur", "noticed_from"] == 0.01
    assert matrix(responses(rows, table=table)).set_index("fault").loc["blur", "verdict"] == "reacts"


@pytest.mark.parametrize("ends, clean, floor", [((0, np.inf), 200, 2), ((-1, 0), -0.5, 0.01)])
def test_the_tolerance_of_a_range_that_ends_at_infinity_or_zero(ends, clean, floor):
    table = METRICS | {"Mine": Metric("Mine", "Mine", "own", "both", "higher", ends)}
    rows = responses(scores("Mine", clean, blur=(clean,) * 3), table=table)
    assert rows["floor"].tolist() == pytest.approx([floor] * 3)


def test_faults_as_typed():
    assert select_faults("Colour drift, freeze") == [
        "freeze",
        "colour_drift",
        "re-encoding",
        "frame_rate",
        "resolution",
    ]
    assert select_faults("all") == select_faults(None) == list(FAULTS)
    with pytest.raises(InputError, match="unknown fault 'blurr'"):
        select_faults(["blurr"])


@pytest.mark.parametrize("tolerances", [{"SC": 0}, {"SC": "big"}, {"CS": 0.1}, 0.1])
def test_unusable_tolerances(tolerances):
    with pytest.raises(InputError):
        responses(scores("SC", 1, blur=(1, 1, 1)), tolerances)
