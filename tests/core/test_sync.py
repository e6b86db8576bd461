import json

import numpy as np
import pytest
from support.videos import ffmpeg, moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.metrics.sync import estimate_offset, motion_fall

IMPACTS_S = np.array([1.0, 1.7, 3.1, 3.6, 4.9])


def spikes(times_s, seconds=6):
    curve = np.zeros(100 * seconds)
    curve[np.round(np.asarray(times_s) * 100).astype(int)] = 1
    return curve


def test_early_sound_is_a_positive_offset():
    offset = estimate_offset(spikes(IMPACTS_S - 0.3), spikes(IMPACTS_S))
    assert (offset.offset_s, offset.ambiguity) == (0.3, "")
    assert offset.peak == pytest.approx((570 / 600) ** 0.5, abs=1e-3)


def test_a_steady_beat_and_unrelated_curves_are_ambiguous():
    beat = spikes(np.arange(0.5, 30, 0.5), 30)
    assert estimate_offset(beat, beat).ambiguity == "ambiguous: near-equal peaks"
    rng = np.random.default_rng(0)
    assert estimate_offset(rng.random(3000), rng.random(3000)).ambiguity == "ambiguous: weak peak"


def test_the_fall_is_at_the_frame_where_motion_stops():
    falls = motion_fall(np.arange(5) / 10, np.array([0.2, 0.2, 0.0, 0.3]), 50)
    assert (falls.argmax(), falls.max()) == (20, pytest.approx(2**0.5))
    assert falls[30] == pytest.approx(0, abs=1e-6)


def test_silence_has_no_offset(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(3), sound=np.zeros(48000))
    row = Scorer("laptop", ["AVSync"]).score(video).iloc[0]
    assert (row["status"], "silent" in row["reason"]) == ("not_applicable", True)


@pytest.mark.reference
@pytest.mark.parametrize("early_s", [-0.8, -0.55, -0.3, -0.1, 0, 0.15, 0.4, 0.6, 0.8])
def test_known_shifts_of_real_impacts_are_recovered(shared, tmp_path, early_s):
    source = shared / "media/footage/hitting_metal.mp4"
    shift = (
        f"atrim=start={early_s},asetpts=PTS-STARTPTS,apad"
        if early_s > 0
        else f"adelay={-1000 * early_s}:all=1"
    )
    ffmpeg("-i", source, "-c:v", "copy", "-af", shift, "-t", 6, tmp_path / "shifted.mp4")
    row = Scorer("laptop", ["AVSync"]).score(tmp_path / "shifted.mp4").iloc[0]
    assert json.loads(row["detail"])["offset_s"] == pytest.approx(early_s, abs=0.1)
    assert row["value"] == pytest.approx(abs(early_s), abs=0.1)
