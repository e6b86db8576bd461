"""`streamav drop`, which takes a renamed metric's scores out of a results folder."""

import pytest

from streamav_utils import Result, Scorer, metric
from streamav_utils.cli import main
from streamav_utils.cli.restore import store_kind
from streamav_utils.files import write_json
from streamav_utils.longav.export import LongAVStore
from streamav_utils.store import load_results


def dimness(clip):
    return Result(1 - clip.frames.mean() / 255, curve=clip.times, events=[("dim", *clip.span)])


def scored(video, out, *names):
    metrics = [metric(dimness, name=name, fps=1) for name in names]
    Scorer({}, metrics, interval=3).score(video, out=out, system="a")


def names_in(folder):
    """The metrics that have scores, a definition, curves and events."""
    results = load_results(folder)
    defined = [name for name, row in results.table.items() if row.revision]
    curves = results.series("a", "steps")["signal"]
    return [set(some) for some in (results.observations["metric"], defined, curves, results.events["metric"])]


def test_a_dropped_metric_leaves_every_table_and_can_be_restored(steps, tmp_path, capsys):
    scored(steps, tmp_path, "Old", "New")
    before = load_results(tmp_path).observations
    assert main(["drop", str(tmp_path), "Old"]) == 0
    assert "Old, Old-D of steps (dropped)" in capsys.readouterr().err
    assert names_in(tmp_path) == [{"New", "New-D"}, {"New", "New-D"}, {"New"}, {"New"}]

    assert main(["restore", str(tmp_path), "last"]) == 0
    both = {"Old", "Old-D", "New", "New-D"}
    assert names_in(tmp_path) == [both, both, {"Old", "New"}, {"Old", "New"}]
    assert sorted(load_results(tmp_path).observations["value"]) == sorted(before["value"])


def test_a_rollout_that_had_only_that_metric_leaves_the_folder_readable(steps, mute, tmp_path):
    scored(mute, tmp_path, "Old")
    scored(steps, tmp_path, "New")
    assert main(["drop", str(tmp_path), "Old"]) == 0
    assert set(load_results(tmp_path).observations["case_id"]) == {"steps"}


@pytest.mark.parametrize(
    ("name", "message"),
    [("Odl", "did you mean Old?"), ("NBC", "no metric of your own"), ("Old", "no other scores")],
)
def test_a_refused_drop_changes_nothing(steps, tmp_path, capsys, name, message):
    scored(steps, tmp_path, "Old")
    assert main(["drop", str(tmp_path), name]) == 2
    assert message in capsys.readouterr().err
    assert names_in(tmp_path)[0] == {"Old", "Old-D"} and not (tmp_path / "history").exists()


def test_a_longav_folder_is_written_as_one(tmp_path):
    write_json(tmp_path / "run.json", {"format_version": 2, "benchmark": "LongAV-Compass"})
    assert store_kind(tmp_path) is LongAVStore
