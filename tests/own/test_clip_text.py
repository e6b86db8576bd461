"""`clip.embed_text` with CLIP's features, on real weights."""

import numpy as np
import pytest
from support.videos import write_video

from streamav_utils import Result, Scorer, metric


@pytest.mark.reference
@pytest.mark.parametrize("features", ["clip-vit-b-32", "clip-vit-l-14"])
def test_frames_match_their_caption(tmp_path, features):
    @metric(features=features, per="whole")
    def Redder(clip):
        texts = clip.embed_text(["a plain red image", "a plain blue image", "a plain red image, " * 40])
        red, blue, long = texts / np.linalg.norm(texts, axis=1, keepdims=True) @ clip.features.T
        return Result(0, detail={"red": red > blue, "long": long > blue})

    frames = np.broadcast_to(
        np.repeat(np.uint8([[220, 0, 0], [0, 0, 220]]), 2, axis=0)[:, None, None], (4, 64, 64, 3)
    )
    (row,) = Scorer("test", [Redder]).score(write_video(tmp_path / "a.mp4", frames, fps=2)).itertuples()
    assert row.detail == '{"red": [true, true, false, false], "long": [true, true, false, false]}', row.reason
