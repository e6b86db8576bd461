"""The paper's own figures and statements, and which values may stand beside them."""

from pathlib import Path

import pandas as pd
import pytest
from support.notebooks import definitions
from support.studies import made_up

from streamav_utils.analysis import published, scoreboard
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.metrics import table

temporal = definitions("10_temporal_evolution")


def test_table_2_gives_the_last_column_of_table_a7():
    ours = temporal.across_systems(published.published_scores(), "metric").set_index("metric")["value"]
    theirs = published.published_horizons().query("horizon_s == 180").set_index("metric")["value"]
    assert len(theirs) == 14
    assert ours[theirs.index].to_dict() == pytest.approx(theirs.to_dict(), abs=0.001)


@pytest.mark.parametrize(
    ("families", "paradigm", "led", "count"),
    [([table.RESPONSE, table.RETENTION], "Native joint", 9, 11), ([table.STABILITY], "Cascaded", 7, 8)],
)
def test_who_leads_in_the_paper(families, paradigm, led, count):
    metrics = [name for name, metric in table.OFFICIAL.items() if metric.family in families]
    leads = scoreboard.rows_of(published.leaders(published.published_scores()), metrics)
    assert (leads.loc[leads["paradigm"] == paradigm, "metric"].nunique(), len(metrics)) == (led, count)


@pytest.mark.reference
def test_the_bundled_tables_are_the_papers(shared):
    for path in (shared / "tables").glob("*.csv"):
        bundled = Path(published.__file__).parent / "paper" / path.name
        pd.testing.assert_frame_equal(pd.read_csv(bundled), pd.read_csv(path))


def beside(study):
    return published.beside_published(study, scoreboard.summarise(study))


def test_official_values_stand_beside_the_13_marked_as_published():
    study = Study(*made_up(1, metrics=["SC", "Motion"], profile="paper", names=["LongLive"]))
    together = beside(study)
    values = together[together["metric"] == "SC"].set_index("model_id")["value"]
    assert len(values) == 14 and values["LongLive (published)"] == 0.986
    assert list(together.loc[together["source"] == "this study", "metric"]) == ["SC", "Motion"]
    assert study.label == ""
    assert "not the official 320" in " ".join(published.comparison_notes(study))


def test_other_values_never_do():
    laptop = Study(*made_up(metrics=["VA", "VUF"]))
    assert beside(laptop).empty and beside(load_study(metrics="VA")).empty
    assert laptop.label == (
        "Not StreamAV-Bench's protocol, so not comparable with its published scores "
        "(this run: laptop profile, 180 s of video in 30 s intervals)."
    )
    horizons = temporal.horizon_scores(laptop.cases, laptop.observations, None, laptop.table)
    overall = temporal.across_systems(horizons, ["track", "metric", "horizon_s"])
    assert set(published.horizons_beside_published(laptop, overall)["source"]) == {"this study"}


def test_one_value_off_the_protocol_is_marked_and_kept_from_the_published_ones():
    cases, observations = made_up(metrics=["VA"], profile="paper", names=["a", "b"])
    observations.loc[observations.index[-1], "paper_protocol"] = False
    study = Study(cases, observations)
    assert study.label == "Some values (†) are outside StreamAV-Bench's protocol: VA of b."
    shown = scoreboard.layout(scoreboard.summarise(study), ["VA"])["shown"]
    assert ["†" in cell for cell in shown.iloc[:, 1]] == [False, True]
    assert list(beside(study).query("source == 'this study'")["model_id"]) == ["a"]
