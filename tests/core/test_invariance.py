"""One content, saved in different ways, gets the same scores from the real laptop evaluators."""

import numpy as np
import pytest
from support.videos import ffmpeg, moving_frames, write_video

from streamav_utils import Scorer

TOLERANCE = {"SC": 0.02, "BC": 0.02, "NBC": 0.05, "Motion": 0.01, "ColourDrift": 0.02}


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    scorer = Scorer("test", list(TOLERANCE), interval=3, cache=tmp_path_factory.mktemp("cache"))

    def score(path):
        fps = int(path.stem.split("-")[0])
        rows = scorer.score(path, chunks=(fps, fps))
        return rows.groupby("metric")["value"].mean().to_dict()

    return score


def assert_alike(found, expected):
    for metric, tolerance in TOLERANCE.items():
        assert found[metric] == pytest.approx(expected[metric], abs=tolerance), metric


def test_scores_do_not_move_with_the_frame_rate(scores, tmp_path):
    expected = scores(write_video(tmp_path / "16.mp4", moving_frames(6)))
    for fps in (24, 30):
        assert_alike(scores(write_video(tmp_path / f"{fps}.mp4", moving_frames(6, fps), fps)), expected)
    kept = np.flatnonzero((np.arange(6 * 48) < 3 * 48) | (np.arange(6 * 48) % 2 == 1))
    varying = write_video(tmp_path / "36-varying.mp4", moving_frames(6, 48)[kept], 48, times=kept / 48)
    assert_alike(scores(varying), expected)


def test_a_rotated_file_scores_as_the_upright_one(scores, tmp_path):
    frames = moving_frames(6)
    stored = write_video(tmp_path / "stored.mp4", np.rot90(frames, -1, axes=(1, 2)))
    ffmpeg("-display_rotation", 90, "-i", stored, "-c", "copy", tmp_path / "16-rotated.mp4")
    assert_alike(scores(tmp_path / "16-rotated.mp4"), scores(write_video(tmp_path / "16.mp4", frames)))
