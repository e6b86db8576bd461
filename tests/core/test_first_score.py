"""A new user's first command. `.ci/newest` also runs this against a wheel on the newest Python."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.videos import moving_frames, tone, write_video

pytestmark = pytest.mark.reference


def test_a_clip_with_sound_is_scored_through_to_the_report(tmp_path):
    frames, sound = moving_frames(10), tone(10)
    frames[120:] = 0
    sound[32_000:40_000] = 0
    write_video(tmp_path / "videos/faulty/a.mp4", frames, sound=sound)

    streamav = Path(sys.executable).with_name("streamav")
    command = [streamav, "score", "videos", "--profile", "laptop", "--interval", "5", "--out", "results"]
    subprocess.run(command, cwd=tmp_path, check=True)

    rows = pd.read_parquet(tmp_path / "results/observations.parquet")
    assert set(rows["status"]) <= {"computed", "not_applicable"}
    values = rows.groupby("metric")["value"].agg(list)
    # With a model and without, for the picture and for the sound.
    for metric in ("VA", "SC", "Black", "PQ", "Dropouts"):
        assert len(values[metric]) == 2 and np.isfinite(values[metric]).all(), metric
    assert values["Black"] == pytest.approx([0, 0.5], abs=0.02)
    assert values["SC"][0] > values["SC"][1]
    assert values["Dropouts"][0] > values["Dropouts"][1] == 0
    assert "faulty" in (tmp_path / "results/report.html").read_text()
