"""Several videos of one case, given to `Scorer.score(out=)`, are its seeds."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.videos import moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.media import probe
from streamav_utils.store import load_results


def dark_for(seconds):
    frames = moving_frames(4, fps=8, size=(48, 32))
    frames[: 8 * seconds] = 0
    return frames


@pytest.fixture
def score(tmp_path):
    def score(video, scorer=None, **options):
        options |= {"fps": 8} if isinstance(video, np.ndarray) else {}
        scorer = scorer or Scorer("laptop", "Black", 4)
        return scorer.score(video, "A storm.", out=tmp_path / "out", system="mine", **options)

    return score


def black_by_seed(folder):
    return load_results(folder).observations.set_index("seed")["value"].to_dict()


def videos_are_whole(folder):
    cases = load_results(folder).cases
    return [probe(Path(path)).content_hash for path in cases["video_path"]] == list(cases["content_hash"])


@pytest.mark.parametrize("keep_video", [True, False])
def test_samples_of_a_prompt_are_seeds_of_one_case(score, tmp_path, keep_video):
    seeds = [score(dark_for(seconds), keep_video=keep_video)["seed"].item() for seconds in (0, 1, 2, 3, 1)]
    assert seeds == ["0", "1", "2", "3", "1"]
    assert black_by_seed(tmp_path / "out") == {"0": 0, "1": 0.25, "2": 0.5, "3": 0.75}
    assert pd.read_csv(tmp_path / "out/case_scores.csv")["value"].tolist() == [0.375]
    assert len(list(tmp_path.glob("out/videos/mine/*.mp4"))) == 4 * keep_video
    assert not (tmp_path / "out/history").exists()


def test_a_named_seed_is_replaced_and_history_keeps_its_video(score, tmp_path):
    for seconds in (1, 2):
        score(dark_for(seconds), seed=0, keep_video=True)
    (earlier,) = tmp_path.glob("out/history/*")
    assert (black_by_seed(earlier), black_by_seed(tmp_path / "out")) == ({"0": 0.25}, {"0": 0.5})
    assert videos_are_whole(earlier) and videos_are_whole(tmp_path / "out")


def test_another_file_is_another_seed_and_a_rewritten_file_is_not(score, tmp_path):
    for folder, seconds in (("first", 0), ("second", 1), ("first", 2)):
        score(write_video(tmp_path / folder / "a.mp4", dark_for(seconds), fps=8))
    assert black_by_seed(tmp_path / "out") == {"0": 0.5, "1": 0.25}


def test_a_seed_that_is_taken_while_a_sample_is_scored_is_left_alone(score, tmp_path):
    class Overtaken(Scorer):
        def evaluate(self, rollouts):
            score(dark_for(1))
            return super().evaluate(rollouts)

    assert score(dark_for(2), Overtaken("laptop", "Black", 4))["seed"].item() == "1"
    assert black_by_seed(tmp_path / "out") == {"0": 0.25, "1": 0.5}
