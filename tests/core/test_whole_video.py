"""No part of a video goes unscored because its length is not a multiple of the interval."""

import pytest
from support.videos import moving_frames, tone, write_video

from streamav_utils import Scorer, metric
from streamav_utils.analysis.findings import findings
from streamav_utils.analysis.study import load_study


@metric(direction="higher")
def Brightness(clip):
    return clip.frames.mean()


@pytest.mark.parametrize(("seconds", "ends"), [(57, [30, 57]), (42, [42])])
def test_a_failure_in_the_tail_is_found(tmp_path, seconds, ends):
    frames, sound = moving_frames(seconds, fps=4, size=(64, 48)), tone(seconds)
    frames[33 * 4 :], sound[35 * 16000 :] = 0, 0
    video = write_video(tmp_path / "mine/storm.mp4", frames, 4, sound)

    rows = Scorer("laptop", ["Black", "Dropouts", Brightness]).score(video, out=tmp_path / "results")

    values = rows.set_index("metric")["value"]
    assert values["Black"] == pytest.approx((seconds - 33) / seconds, abs=0.01)
    assert values["Dropouts"] == pytest.approx((seconds - 35) / seconds, abs=0.01)
    assert rows.loc[rows["metric"] == "Brightness", "end_s"].tolist() == ends
    told = findings(load_study([tmp_path / "results"]))[0]
    assert "mine breaks" in told and "the picture goes black (1 case, from 33 s)" in told
