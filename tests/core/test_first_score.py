"""A new user's first command. `.ci/newest` also runs this against a wheel on the newest Python."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.videos import moving_frames, tone, write_video

pytestmark = pytest.mark.reference

# With a model and without, for the picture and for the sound.
METRICS = ["SC", "BC", "Black", "ColourDrift", "PQ", "Dropouts", "Clicks", "LoudnessJumps"]


def test_a_clip_with_sound_is_scored_through_to_the_report(tmp_path):
    frames, sound = moving_frames(10), tone(10)
    frames[120:] = 0
    sound[32_000:40_000] = 0
    write_video(tmp_path / "videos/faulty/a.mp4", frames, sound=sound)

    streamav = Path(sys.executable).with_name("streamav")
    command = [streamav, "score", "videos", "--profile", "laptop", "--interval", "5", "--out", "results"]
    subprocess.run([*command, "--metrics", ",".join(METRICS)], cwd=tmp_path, check=True)

    rows = pd.read_parquet(tmp_path / "results/observations.parquet")
    assert set(rows["status"]) == {"computed"}
    values = rows.groupby("metric")["value"].agg(list)
    for metric in METRICS:
        assert np.isfinite(values[metric]).all(), metric
    assert values["Black"] == pytest.approx([2.5 / 10], abs=0.01)
    assert values["Dropouts"] == pytest.approx([0.5 / 10], abs=0.01)
    assert 0.5 < values["SC"][0] < 0.95  # one texture, until it goes black
    assert all(1 < quality < 10 for quality in values["PQ"])
    assert "faulty" in (tmp_path / "results/report.html").read_text()
