"""Frames whose values suggest another range than the stated one."""

import numpy as np
import pytest
import torch
from support.videos import moving_frames

from streamav_utils import Scorer, means
from streamav_utils.errors import InputError

UNIT = moving_frames(2, size=(96, 64)) / 255
UNIT[16:] = 0


def score(frames, value_range):
    return Scorer("laptop", ["Black", "Motion"], interval=2).score(frames, fps=16, value_range=value_range)


@pytest.mark.parametrize(
    ("frames", "stated", "fitting"),
    [
        (UNIT, (-1, 1), "0, 1"),
        (torch.from_numpy(UNIT * 1.3 - 0.1).bfloat16(), (-1, 1), "0, 1"),
        (np.zeros_like(UNIT), (-1, 1), "0, 1"),
        (np.full_like(UNIT, -1), (0, 255), "-1, 1"),
        (UNIT.round().astype(np.uint8), None, "0, 1"),
        ((UNIT * 255).astype(np.uint16), (0, 65535), "0, 255"),
    ],
    ids=["unit as signed", "overshooting", "black as grey", "signed black", "cast unscaled", "8 bits as 16"],
)
def test_every_score_is_flagged_when_a_narrower_range_fits(frames, stated, fitting):
    with pytest.warns(UserWarning, match=rf"fit \({fitting}\)"):
        rows = score(frames, stated)
    assert set(rows["flag"]) == {"value_range"}
    assert rows["reason"].str.contains(f"fit ({fitting})", regex=False).all()


@pytest.mark.parametrize(
    ("frames", "stated"),
    [
        (UNIT, (0, 255)),
        (UNIT - 1, (0, 255)),
        (torch.from_numpy(UNIT * 2 - 1), (0, 255)),
        (UNIT * 255, (-1, 1)),
    ],
)
def test_a_range_that_cannot_be_right_is_refused(frames, stated):
    with pytest.raises(InputError, match="pass their true"):
        score(frames, stated)


@pytest.mark.parametrize(
    ("frames", "stated", "black"),
    [(0.5 + UNIT / 2, (-1, 1), 0), (UNIT.round(), (0, 255), 1), (np.full_like(UNIT, 0.4), (0, 255), 1)],
    ids=["bright", "two dark levels", "collapsed"],
)
def test_a_video_that_is_truly_bright_or_dark_is_scored_as_stated(frames, stated, black):
    with pytest.warns(UserWarning, match="truly that bright or dark"):
        assert means(score(frames, stated))["Black"] == black


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("frames", "stated", "black"),
    [
        (UNIT * 2 - 1, (-1, 1), 0.5),
        (np.full_like(UNIT, -1), (-1, 1), 1),
        (UNIT / 100, (0, 1), 1),
        (0.9 + UNIT / 10, (0, 1), 0),
        (np.zeros_like(UNIT), (0, 255), 1),
        (np.zeros_like(UNIT, np.uint8), None, 1),
        ((UNIT * 4).astype(np.uint8), None, 1),
    ],
)
def test_what_can_be_read_only_one_way_is_not_flagged(frames, stated, black):
    rows = score(frames, stated)
    assert means(rows)["Black"] == black and "value_range" not in set(rows["flag"])
