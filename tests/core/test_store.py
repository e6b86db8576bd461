import json

import pandas as pd
import pytest
from support.videos import moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.errors import InputError
from streamav_utils.scoring.run import Run, refuse_mixing, system_rollouts
from streamav_utils.store import Store, load_results
from streamav_utils.systems import load_system


def video(path, black=False):
    return write_video(path, moving_frames(6) * (not black))


def score(folder, metrics, interval=3, name="m"):
    system = load_system({"name": name, "source": folder / "videos", "chunks": {"first": 9, "next": 12}})
    run = Run(system, system_rollouts(system).rollouts, Scorer("laptop", metrics, interval), folder / "out")
    run.score()
    return load_results(folder / "out")


def values(results):
    return {
        (row.case_id, row.metric): row.value
        for row in results.observations.dropna(subset="value").itertuples()
    }


def test_the_folder_holds_the_promised_files_and_columns(tmp_path):
    video(tmp_path / "videos/a.mp4")
    (tmp_path / "videos/b.mp4").touch()
    results = score(tmp_path, ["NBC", "Black"])
    columns = {
        "case_scores.csv": "model_id track case_id metric value status reason",
        "events.csv": "model_id case_id seed kind start_s end_s severity",
    }
    for name, expected in columns.items():
        assert list(pd.read_csv(tmp_path / "out" / name))[:7] == expected.split()
    expected = "model_id track case_id seed metric part start_s end_s value status reason evaluator"
    assert list(results.observations)[:12] == expected.split()
    board = pd.read_csv(tmp_path / "out/leaderboard.csv")
    assert (board.shape, board.dropna(axis=1).to_dict("records")) == (
        (1, 33),
        [{"model_id": "m", "NBC": 100}],
    )
    coverage = pd.read_csv(tmp_path / "out/coverage.csv").set_index("metric")
    assert coverage.loc["NBC", ["scored", "expected"]].tolist() == [1, 2]
    facts = json.loads((tmp_path / "out/run.json").read_text())
    assert (facts["format_version"], facts["systems"]["m"]["interval"]) == (2, 3)
    assert facts["systems"]["m"]["libraries"]["av"]
    assert sorted(path.name for path in (tmp_path / "videos").iterdir()) == ["a.mp4", "b.mp4"]


def test_metrics_scored_at_different_times_add_up(tmp_path):
    video(tmp_path / "videos/a.mp4")
    assert not (score(tmp_path, ["NBC"]).events.size or (tmp_path / "out/events.csv").exists())
    results = score(tmp_path, ["Black"])
    assert values(results) == {("a", "NBC"): 100, ("a", "Black"): 0}
    assert {"NBC", "motion"} <= set(score(tmp_path, ["Motion"]).series("m", "a")["signal"])


def test_a_replaced_video_keeps_none_of_the_old_ones_scores(tmp_path):
    video(tmp_path / "videos/a.mp4")
    score(tmp_path, ["NBC"])
    video(tmp_path / "videos/a.mp4", black=True)
    results = score(tmp_path, ["Black"])
    assert values(results) == {("a", "Black"): 1}
    assert "NBC" not in set(results.series("m", "a")["signal"])


def test_another_interval_keeps_what_does_not_depend_on_it_and_never_mixes_with_anothers(tmp_path):
    video(tmp_path / "videos/a.mp4")
    score(tmp_path, ["NBC"])
    assert values(score(tmp_path, ["Black"], interval=2)) == {("a", "Black"): 0, ("a", "NBC"): 100}
    with pytest.raises(
        InputError, match="holds m, scored under other settings .profile laptop, interval 2 s"
    ):
        refuse_mixing(Store(tmp_path / "out"), Scorer("laptop", interval=3), ["other"])


def test_a_damaged_record_is_scored_again(tmp_path):
    video(tmp_path / "videos/a.mp4")
    first = score(tmp_path, ["NBC"])
    for path in [*(tmp_path / "out").glob("records/m/*"), *(tmp_path / "out").glob("series/m/*")]:
        path.write_bytes(path.read_bytes()[:50])
    again = score(tmp_path, ["NBC"])
    assert again.observations.equals(first.observations)
    assert len(again.series("m", "a")) == 3


def test_names_cannot_leave_the_folder_or_become_formulas(tmp_path):
    video(tmp_path / "videos/=1+1.mp4")
    results = score(tmp_path, ["NBC"], name="../../up")
    assert results.cases[["model_id", "case_id"]].to_numpy().tolist() == [["../../up", "=1+1"]]
    assert len(list(tmp_path.glob("out/records/*/*.json"))) == 1
    assert "../../up,progressive,'=1+1,NBC" in (tmp_path / "out/case_scores.csv").read_text()


def test_folders_that_are_not_ours_are_explained(tmp_path):
    with pytest.raises(InputError, match="holds no readable results"):
        load_results(tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer release"):
        load_results(tmp_path)
