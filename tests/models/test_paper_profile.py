"""The `paper` profile through the scorer: shrunken synthetic weights, real Audiobox, a loopback judge."""

import json

import numpy as np
import pandas as pd
import pytest
from support.batches import score
from support.judge_cases import PROGRESSIVE, interactive
from support.judge_server import KEY_VARIABLE, JudgeServer
from support.videos import moving_frames, tone, write_video

from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.cli import main
from streamav_utils.inputs import case_record
from streamav_utils.metrics.table import OFFICIAL
from streamav_utils.rollouts import Rollout


def evaluated(profile, metrics, video, interval=30):
    (evaluation,) = Scorer(profile, metrics, interval).evaluate([Rollout("a", Case("a"), video)])
    return evaluation.observations.set_index("metric"), evaluation.series.set_index("signal")


def test_two_cases_give_a_row_with_all_32_values(paper, video, dreamsim, tmp_path, capsys):
    cases = [case_record(PROGRESSIVE), case_record(interactive(step_s=1.5))]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    entry = {
        "model_id": "system",
        "video_path": str(video),
        "first_chunk_frames": 9,
        "subsequent_chunk_frames": 12,
        "runtime": {
            "generated_video_frames": 80,
            "generation_time_seconds": 4,
            "time_to_first_chunk_seconds": 0.5,
        },
    }
    (tmp_path / "manifest.jsonl").write_text(
        "\n".join(json.dumps(entry | {"case_id": case["case_id"]}) for case in cases)
    )
    with JudgeServer() as server:
        judge = {"base_url": server.url, "api_key_env": KEY_VARIABLE, "requests_per_minute": 60_000}
        (tmp_path / "profile.yaml").write_text(json.dumps(paper | {"judge": judge}, default=str))
        options = {"out": "out", "profile": "profile.yaml", "cases": "cases.json"}
        arguments = [f"--{name}={tmp_path / path}" for name, path in options.items()]
        assert score([tmp_path / "manifest.jsonl", *arguments, "--interval=5"]) == 0
    assert all("gemini-3.1-pro-preview" in request.path for request in server.requests)
    (row,) = pd.read_csv(tmp_path / "out/leaderboard.csv", index_col=0).to_dict("records")
    assert list(row) == list(OFFICIAL)
    for name, metric in OFFICIAL.items():
        assert metric.range[0] <= row[name] <= (metric.range[1] or np.inf), name
    assert [row[name] for name in ("FPS", "TTFC", "VQ", "HDF", "VQ-D")] == [20, 0.5, 4, 4, 0]
    evaluators = pd.read_parquet(tmp_path / "out/observations.parquet").groupby("metric")["evaluator"].first()
    models = {name: [part.split()[0] for part in evaluators[name].split(" + ")] for name in evaluators.index}
    assert models["SC"] == ["dino-vit-b-16", "dinov2-base", "vbench-mapping"]
    assert models["BC"] == ["clip-vit-b-32", "dreamsim", "vbench-mapping"]
    assert models["AVAlign"] + models["AVSync"] == ["imagebind-huge", "synchformer"]
    capsys.readouterr()
    assert main(["export", str(tmp_path / "out")]) == 2
    assert "which is not the official model" in capsys.readouterr().err


def test_dense_mode_covers_every_second_and_includes_the_official_windows(paper, video):
    rows, series = evaluated(paper, ["AVSync", "AVSync-Dense", "AVAlign-Dense"], video)
    official, dense = (json.loads(rows["detail"][name])["offsets_s"] for name in ("AVSync", "AVSync-Dense"))
    assert dense[::2] == official
    assert rows["value"]["AVSync-Dense"] == pytest.approx(np.abs(dense).mean())
    offset, confidence = series.loc["AVSync-Dense offset"], series.loc["AVSync-Dense confidence"]
    assert offset["time_s"].tolist() == pytest.approx([2.4, 5, 7.6])
    assert offset["value"].tolist() == pytest.approx(dense)
    assert confidence["value"].between(1 / 21, 1).all()
    assert series.loc["AVAlign-Dense"]["time_s"].tolist() == [1, 3, 5, 7, 9]


def test_dense_alignment_hears_what_the_official_one_skips(paper, tmp_path):
    sound, frames = np.random.default_rng(0).uniform(-0.3, 0.3, 10 * 16000), moving_frames(10, 8)
    gapped = sound.copy()
    gapped[2 * 16000 : 4 * 16000] = 0  # between the official clips at 0-2, 4-6 and 8-10 s
    (whole, before), (gap, after) = (
        evaluated(
            paper,
            ["AVAlign", "AVAlign-Dense"],
            write_video(tmp_path / f"{name}.mkv", frames, 8, samples, audio_codec="flac"),
        )
        for name, samples in (("whole", sound), ("gap", gapped))
    )
    assert gap["value"]["AVAlign"] == pytest.approx(whole["value"]["AVAlign"], abs=1e-6)
    assert abs(gap["value"]["AVAlign-Dense"] - whole["value"]["AVAlign-Dense"]) > 1e-3
    assert (abs(after["value"] - before["value"]) > 1e-4).tolist() == [False, True, False, False, False]


@pytest.mark.parametrize(
    ("seconds", "size", "sound", "metrics", "reason"),
    [
        (6, (32, 32), None, ["PQ", "AVAlign", "AVSync", "AVSync-Dense"], "no sound"),
        (1, (32, 32), np.ones(16000) / 9, ["AVAlign", "AVSync", "SC", "BC", "AVAlign-Dense"], "too short"),
        (3, (400, 16), None, ["VA", "SC"], "too narrow"),
    ],
    ids=["mute", "short", "narrow"],
)
def test_what_a_model_cannot_take_is_unscored_with_the_reason(
    paper, tmp_path, seconds, size, sound, metrics, reason
):
    rows, _ = evaluated(
        paper, metrics, write_video(tmp_path / "a.mp4", moving_frames(seconds, 8, size), 8, sound)
    )
    assert rows["status"].tolist() == ["not_applicable"] * len(metrics)
    assert rows["reason"].str.contains(reason).all()


def test_a_still_silent_portrait_video_is_wholly_consistent_and_flagged(paper, tmp_path):
    frames = np.full((40, 160, 96, 3), 90, np.uint8)
    rows, _ = evaluated(
        paper, ["AVAlign", "AVSync", "SC"], write_video(tmp_path / "a.mp4", frames, 8, np.zeros((6, 80_000)))
    )
    assert rows["value"]["SC"] == pytest.approx(1, abs=1e-6)
    assert rows["reason"][["AVAlign", "AVSync"]].tolist() == ["the sound is digital silence"] * 2


@pytest.mark.parametrize(
    ("fps", "consistency", "aesthetics"),
    [(16, [3, 11, 19], [0, 8, 16]), (24, [5, 17, 29], [0, 12, 24]), (25, [6, 18, 31], [0, 12, 25])],
)
def test_the_official_frames_are_sampled(paper, tmp_path, fps, consistency, aesthetics):
    video = write_video(tmp_path / "a.mp4", moving_frames(4, fps, (32, 32)), fps)
    _, (va, sc) = Scorer(paper, ["VA", "SC"]).plan(Rollout("a", Case("a"), video))
    within, across, _ = sc.features
    assert list(va.features[0].taps[0].indices[:3]) == aesthetics
    assert list(within.taps[0].indices[:3]) == consistency
    assert across.taps[0].indices == within.taps[0].indices[::4]


def test_a_score_of_part_of_the_sound_is_marked(paper, tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(8, 8), 8, tone(4))
    rows = Scorer(paper, ["VA", "AVAlign"], interval=4).score(video)
    assert rows["status"].tolist() == ["computed"] * 3 + ["not_applicable"]
    assert rows["flag"].tolist() == ["", "", "partial_sound", ""]
    assert rows["reason"][2] == "the sound covers only 0.0 to 4.0 s of 8.0 s"
