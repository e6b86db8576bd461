import json
import math

import numpy as np
import pytest
from support.videos import first_seconds, moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.cases import Case, Update
from streamav_utils.metrics.continuity import boundary_score
from streamav_utils.rollouts import Rollout, Runtime


def test_the_detector_on_a_window_worked_by_hand():
    luma, change = np.full(32, 0.6), np.full(31, 0.05)
    luma[10:14] = 0.02  # 4 of 32 black; going dark and back are 2 flashes
    change[10:13] = change[20] = 0.001  # 4 of 31 duplicates; the longest run is 3
    expected = 100 - 70 * 4 / 32 - 45 * 4 / 31 - 12 * 3 / 8 - 8 * 2
    assert boundary_score(luma, change) == (round(expected, 4), 0.125, 0.129, 0.375, 2)


def test_the_detectors_limits():
    frozen = boundary_score(np.full(32, 0.5), np.zeros(31))
    assert (frozen.score, frozen.algorithm_score) == (8.5, pytest.approx(1.34))
    assert boundary_score(np.zeros(32), np.zeros(31)).score == 0
    assert boundary_score(np.zeros(0), np.zeros(0))[:2] == (0, 1)
    assert boundary_score(np.full(32, 0.05), np.full(31, 0.01)).score == 100


def with_blackout(fps):
    frames = moving_frames(10, fps)
    frames[5 * fps : math.ceil(5.5 * fps)] = 0
    return frames


def nbc(path, **fields):
    rollout = Rollout(fields.pop("name", "mine"), Case("a"), path, **fields)
    (evaluation,) = Scorer("laptop", ["NBC"], interval=5).evaluate([rollout])
    return evaluation.observations.iloc[0], evaluation.series


@pytest.mark.parametrize("fps", [12, 16, 24, 25, 30])
def test_irregular_boundaries_score_alike_at_any_frame_rate(tmp_path, fps):
    """Half a second of black is 4 samples and 3 duplicates; 1 s and 9 s lack a whole window."""
    video = write_video(tmp_path / "a.mp4", with_blackout(fps), fps)
    row, series = nbc(video, boundaries_s=(1.0, 2.3125, 5.1, 7.9, 9.0))
    broken = 100 - 70 * 4 / 32 - 45 * 3 / 31 - 12 * 3 / 8 - 8 * 2
    assert series["time_s"].tolist() == [2.3125, 5.1, 7.9]
    assert series["value"].tolist() == pytest.approx([100, broken, 100], abs=1e-3)
    assert row["value"] == pytest.approx((200 + broken) / 3, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "fps", "count"), [("Self Forcing", 16, 8), ("helios", 24, 4), ("Helios", 16, None)]
)
def test_a_known_layout_needs_both_the_name_and_the_frame_rate(tmp_path, name, fps, count):
    row, _ = nbc(write_video(tmp_path / "a.mp4", moving_frames(10, fps), fps), name=name)
    assert json.loads(row["detail"]).get("boundaries") == count
    assert count or (row["status"], "--chunks" in row["reason"]) == ("not_applicable", True)


def test_timing_comes_from_the_manifest_alone(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(1))
    timings = [Runtime(480, 32.0, 1.25), Runtime(480, 32.0, 2.0, True), None]
    measured, proxy, untimed = Scorer("laptop", "fps,ttfc").evaluate(
        Rollout("mine", Case("a"), video, runtime=runtime) for runtime in timings
    )
    assert measured.observations["value"].tolist() == [15, 1.25]
    assert proxy.observations["reason"].tolist() == ["", "proxy: read from a log line"]
    assert untimed.observations["status"].tolist() == ["not_applicable"] * 2


@pytest.mark.reference
def test_nbc_equals_the_official_detectors(shared, tmp_path):
    scorer = Scorer("laptop", ["NBC"], interval=5)
    expected = json.loads((shared / "media/expected.json").read_text())["NBC"]
    rows = {
        name: scorer.score(first_seconds(shared / "media" / name, known["seconds"], tmp_path / name)).iloc[0]
        for name, known in expected.items()
    }
    assert len(rows) == 5
    for name, row in rows.items():
        assert row["value"] == pytest.approx(expected[name]["value"], abs=1e-3), name
        assert json.loads(row["detail"])["boundaries"] == expected[name]["boundaries"]


@pytest.mark.reference
def test_boundary_scores_equal_the_official_detectors(shared):
    scorer = Scorer("laptop", ["PVC-Algorithm"], interval=5)
    expected = json.loads((shared / "media/expected.json").read_text())["boundary_score"]
    assert len(expected) == 6
    for name, scores in expected.items():
        updates = tuple(Update(f"P{time}", float(time), "next") for time in scores)
        values = scorer.score(shared / "media" / name, case=Case("a", "first", updates))["value"]
        assert (25 * (values - 1)).tolist() == pytest.approx(list(scores.values()), abs=1e-3), name
