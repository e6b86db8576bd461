"""What the first release stored still opens. `v1` is never regenerated; its verdicts and ratings are scripted."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import batches
from support.judge_server import JudgeServer
from support.notebooks import run_cells

from streamav_utils.analysis.study import load_study
from streamav_utils.errors import InputError
from streamav_utils.longav import results as longav_results
from streamav_utils.media import decoding
from streamav_utils.store import load_results


def write_videos(folder):
    """6 s of moving stripes, once with 1 s of black. Raw frames, so that every machine writes the same bytes."""
    rows = []
    for system in ("clean", "dark"):
        frames = (60 + 8 * (np.arange(96)[:, None, None] + np.arange(32) + np.zeros((24, 1))) % 128).astype(
            "u1"
        )
        frames[48:64] = 16 if system == "dark" else frames[48:64]
        body = b"".join(b"FRAME\n" + frame.tobytes() + bytes([128]) * 384 for frame in frames)
        (folder / f"{system}.y4m").write_bytes(b"YUV4MPEG2 W32 H24 F16:1 Ip A1:1 C420jpeg\n" + body)
        rows.append(json.dumps({"model_id": system, "case_id": "stripes", "video_path": f"{system}.y4m"}))
    (folder / "manifest.jsonl").write_text("\n".join(rows))
    return folder / "manifest.jsonl"


def score(folder, server, *more, source=None):
    (folder / "judge.yaml").write_text(yaml.safe_dump(server.profile("gemini")))
    options = [
        "--metrics=VQ,NBC,Black,PQ",
        "--interval=3",
        "--chunks=16,16",
        "--profile",
        folder / "judge.yaml",
    ]
    return batches.score(
        [
            source or write_videos(folder),
            "--out",
            folder / "results",
            "--cache",
            folder / "cache",
            *options,
            *more,
        ]
    )


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))


def test_the_tables_curves_and_verdicts_open(stored):
    results = load_results(stored / "results")
    rows = results.observations.query("model_id == 'dark'").set_index(["metric", "part"])
    assert rows.loc["VQ", "value"].tolist() == [4, 2]
    assert rows.loc[("Black", "whole"), "value"] == pytest.approx(1 / 6)
    assert set(rows.loc["PQ", "status"]) == {"unavailable"}
    (black,) = results.events.query("kind == 'black'").itertuples()
    assert (black.model_id, black.start_s, black.end_s) == ("dark", 3, 4)
    assert results.series("dark", "stripes").query("signal == 'NBC'")["time_s"].tolist() == [2, 3, 4]
    (key,) = json.loads(rows.loc[("VQ", "2"), "detail"])["verdicts"]
    assert results.verdicts("dark", "stripes")[key]["verdict"]["visual_fidelity"] == 2


def test_the_tables_can_be_merged_again_from_the_records(stored):
    before = load_results(stored / "results").observations
    (stored / "results/records/.unpublished").touch()
    (stored / "results/observations.parquet").unlink()
    pd.testing.assert_frame_equal(load_results(stored / "results").observations[before.columns], before)


def test_the_cache_spares_every_call_and_decode(stored, monkeypatch):
    expected = (stored / "results/leaderboard.csv").read_text()
    shutil.rmtree(stored / "results")
    monkeypatch.setattr(decoding, "all_frames", lambda *_: (pytest.fail("a video was decoded") for _ in "1"))
    with JudgeServer() as server:
        score(stored, server)
    assert not server.requests
    assert (stored / "results/leaderboard.csv").read_text() == expected


def test_a_folder_takes_a_further_system_and_metric_with_no_new_call(stored, capsys):
    """On a cold cache. The third system is a copy of the first, so its verdicts are known too."""
    columns = ["model_id", "metric", "part", "value"]
    before = load_results(stored / "results").observations.dropna(subset="value")[columns]
    shutil.rmtree(stored / "cache")
    manifest = write_videos(stored)
    third = {"model_id": "third", "case_id": "stripes", "video_path": "clean.y4m"}
    manifest.write_text(f"{manifest.read_text()}\n{json.dumps(third)}")
    with JudgeServer() as server:
        assert score(stored, server, "--metrics=Freeze", source=manifest) == 0
        assert len(before.merge(load_results(stored / "results").observations)) == len(before)
        assert score(stored, server, "--metrics=VQ", source=manifest) == 0
    assert not server.requests
    assert pd.read_csv(stored / "results/leaderboard.csv")["VQ"].tolist() == [4, 3, 4]
    assert "warning" not in capsys.readouterr().err
    assert json.loads((stored / "results/run.json").read_text())["format_version"] == 2
    assert load_results(stored / "results").series("dark", "stripes")["signal"].eq("NBC").sum() == 3


def test_opening_a_folder_changes_nothing_in_it(stored):
    def files():
        return {path: path.read_bytes() for path in stored.rglob("*") if path.is_file()}

    before = files()
    load_study([stored / "results"])
    assert files() == before


def test_the_key_and_ratings_open(stored):
    rates = run_cells("12_human_alignment", results=str(stored / "results"))["rates"]
    assert rates.set_index("model_id")[["win_rate", "value"]].to_numpy().tolist() == [[1, 4], [0, 3]]


def test_longav_results_open(stored):
    scores = longav_results.case_scores(longav_results.load_results(stored / "longav").observations)
    assert scores.set_index("metric")["value"]["VQA"] == 0.875


def test_a_newer_format_is_refused(stored):
    (stored / "results/run.json").write_text('{"format_version": 1000}')
    with pytest.raises(InputError, match="newer release"):
        load_results(stored / "results")
