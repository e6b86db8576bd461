"""What is doubtful about a video or its name reaches the terminal."""

import numpy as np
import pandas as pd
import pytest
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils import cli


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def streamav(capsys):
    """Run `check` or `score` on the folder `videos`. Gives the exit code and all that was printed."""

    def run(command, *options):
        usual = ["--profile=test", "--interval=2", "--metrics=Motion", "--out=out", "--no-report"]
        code = cli.main([command, "videos", *usual, *options])
        return code, "".join(capsys.readouterr())

    return run


def four_seconds(path, sound=None):
    return write_video(path, moving_frames(4, 8, (96, 64)), 8, sound, audio_codec="flac")


@pytest.mark.parametrize("command", ["check", "score"])
def test_a_file_that_is_cut_short_or_hdr_is_warned_of(streamav, tmp_path, command):
    half, whole = four_seconds(tmp_path / "videos/half.mp4"), tmp_path / "whole.mp4"
    tags = "h264_metadata=transfer_characteristics=16"
    ffmpeg("-i", half, "-c", "copy", "-bsf:v", tags, tmp_path / "videos/bright.ts")
    ffmpeg("-i", half, "-c", "copy", "-movflags", "faststart", whole)
    half.write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    code, printed = streamav(command)
    warnings = printed.partition("Warning")[2]
    assert code == 0
    assert "the file is cut short: its header says 4.0 s" in warnings
    assert "the video is HDR (PQ)" in warnings


@pytest.mark.parametrize(
    ("sound", "reason"),
    [(tone(2), "the sound covers only 0.0 to 2.0 s of 4.0 s"), (np.zeros(64000), "digital silence")],
    ids=["short", "silent"],
)
def test_pq_of_short_or_silent_sound_is_marked_in_the_leaderboard(streamav, tmp_path, sound, reason):
    four_seconds(tmp_path / "videos/a.mp4", sound)
    code, printed = streamav("score", "--metrics=PQ")
    assert code == 0
    assert "(1/1)*" in printed and reason in printed
    assert reason in pd.read_csv("out/case_scores.csv").set_index("metric").loc["PQ", "reason"]


@pytest.mark.parametrize("command", ["check", "score"])
def test_switches_after_the_end_are_warned_of(streamav, tmp_path, command):
    four_seconds(tmp_path / "videos/rank0-0-0_lora.mp4")
    (tmp_path / "prompts.jsonl").write_text('{"prompts": ["A boy stands.", "He runs.", "He jumps."]}')
    code, printed = streamav(command, "--cases=prompts.jsonl", "--switch-at=40,80")
    assert code == 0
    assert "these switches are not scored: P1 at 40 s, P2 at 80 s" in printed


@pytest.mark.parametrize("command", ["check", "score"])
def test_results_inside_a_system_s_folder_are_refused(streamav, tmp_path, command):
    video = four_seconds(tmp_path / "videos/A/x.mp4")
    code, printed = streamav(command, "--out=videos/A/results")
    assert code == 2 and "within A/" in printed
    assert list(video.parent.iterdir()) == [video]
