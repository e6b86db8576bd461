"""`Scorer` on arrays and tensors."""

import numpy as np
import pandas as pd
import pytest
import torch
from support.videos import moving_frames, tone, write_video

from streamav_utils import Scorer, means
from streamav_utils.errors import InputError


def darkened(seconds):
    frames = moving_frames(6, size=(64, 48))
    frames[16 : 16 + 16 * seconds] = 0
    return frames


def test_a_tensor_scores_as_its_bytes_do_and_leaves_nothing_in_the_cache(tmp_path):
    scorer, frames = Scorer("laptop", ["Black", "Motion", "Clipping"], 3, tmp_path / "cache"), darkened(3)
    tensor = torch.from_numpy(frames).permute(3, 0, 1, 2).float().requires_grad_() / 127.5 - 1
    sound = {"sound": torch.from_numpy(tone(6)), "sample_rate": 16000}
    values = means(scorer.score(tensor, fps=16, value_range=(-1, 1), **sound), "val/")
    assert values == means(scorer.score(frames, fps=16, **sound), "val/")
    assert (values["val/Black"], values["val/Clipping"]) == (0.5, 0)
    assert not list(tmp_path.rglob("*.entry"))


def test_means_weigh_clips_alike_and_leave_out_the_unscored():
    scorer = Scorer("laptop", ["Black", "Clicks"], 3)
    tables = [scorer.score(darkened(seconds), fps=16) for seconds in (0, 3)]
    assert means(tables) == means(pd.concat(tables)) == {"Black": 0.25}
    with pytest.raises(InputError, match="2 systems"):
        means([tables[0], tables[1].assign(model_id="other")])


def test_frames_of_nan_are_a_failure_and_not_an_exception():
    frames = np.full((32, 16, 24, 3), np.nan, np.float32)
    (row,) = Scorer("laptop", "Black").score(frames, fps=16, value_range=(0, 1)).itertuples()
    assert row.status == "generation_failure" and "NaN" in row.reason


@pytest.mark.parametrize(
    ("video", "options", "cause"),
    [
        ("a.mp4", {"fps": 16}, "for arrays"),
        ("a.mp4", {"step": 1.5}, "whole number"),
        (np.zeros((32, 16, 24, 3), "u1"), {"fps": 16, "out": "x"}, "system="),
    ],
)
def test_options_that_do_not_fit_are_refused(video, options, cause):
    with pytest.raises(InputError, match=cause):
        Scorer("laptop", "Black").score(video, **options)


def test_a_file_is_heard_with_the_sound_beside_it(tmp_path):
    from scipy.io import wavfile

    video = write_video(tmp_path / "a.mp4", darkened(0))
    wavfile.write(tmp_path / "a.wav", 16000, tone(6))
    assert means(Scorer("laptop", "Clipping").score(video)) == {"Clipping": 0}
