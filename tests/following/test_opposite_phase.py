"""Channels that cancel in a mix to mono flag every score that listens."""

import numpy as np
import pytest
from support.videos import tone, write_video

from streamav_utils import Scorer, metric
from streamav_utils.analysis.study import load_study

FRAMES = np.random.default_rng(0).integers(0, 255, (32, 32, 32, 3), np.uint8)
TONE = tone(8).ravel()
NOISE = np.random.default_rng(0).uniform(-0.1, 0.1, len(TONE))
SECOND_HALF = np.where(np.arange(len(TONE)) < len(TONE) / 2, 1, -1)


@metric(direction="higher")
def Level(clip):
    return clip.sound.std()


@pytest.mark.parametrize(
    ("right", "flagged"),
    [
        (TONE, []),
        (0 * TONE, []),
        (NOISE, []),
        (-TONE, ["1", "2"]),
        (-0.7 * TONE, ["1", "2"]),
        (TONE * SECOND_HALF, ["2"]),
    ],
)
def test_only_the_intervals_that_cancel_are_flagged(right, flagged):
    rows = Scorer("test", [Level], 4).score(FRAMES, fps=4, sound=np.stack([TONE, right]), sample_rate=16000)
    assert rows.query("metric == 'Level' and flag == 'opposite_phase'")["part"].tolist() == flagged


def test_a_file_is_flagged_from_the_cache_too_and_its_sound_is_not_ranked(tmp_path):
    video = write_video(tmp_path / "a.mp4", FRAMES, 4, np.stack([TONE, -TONE]))
    for _ in range(2):
        rows = Scorer("test", [Level, "Clicks", "Black"], 8).score(video, out=tmp_path / "out")
        assert set(rows.query("flag == 'opposite_phase'")["metric"]) == {"Level", "Clicks"}
    assert set(load_study([tmp_path / "out"]).ranked_scores.dropna(subset="value")["metric"]) == {"Black"}
