"""`streamav score --until-settled`, through the real SDK to a loopback judge."""

import json

import numpy as np
import pytest
from support.judge_server import JudgeServer, default_verdict
from support.videos import write_video

from streamav_utils.analysis.sequential import sampled_comparisons
from streamav_utils.analysis.study import load_study
from streamav_utils.cli import main

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Two systems on 22 cases, which makes rounds of 17 and 5."""
    folder = tmp_path_factory.mktemp("videos")
    for system, grey in (("dark", 20), ("light", 140)):
        (folder / system).mkdir()
        for case in range(22):
            write_video(
                folder / system / f"c{case}.mp4", np.full((4, 32, 32, 3), grey + 4 * case, np.uint8), 4
            )
    return folder


def prefers_light(request):
    score = 5 if request.media[0].frames()[1][0].mean() > 125 else 2
    return {name: value if name == "reason" else score for name, value in default_verdict(request).items()}


def score(videos, folder, profile, *options):
    (folder / "profile.yaml").write_text(json.dumps(profile))
    words = ["score", videos, "--out", folder / "out", "--profile", folder / "profile.yaml", "--no-report"]
    return main([*map(str, words), "--metrics", "VQ", "--interval", "1", *options])


SETTLE = ("--until-settled", "--baseline", "dark")


def test_a_sample_stops_early_is_not_exported_and_is_completed_without_paying_twice(videos, tmp_path, capsys):
    with JudgeServer(prefers_light) as server:
        assert score(videos, tmp_path, server.profile(), *SETTLE) == 0
        study = load_study([tmp_path / "out"])
        (row,) = sampled_comparisons(study).to_dict("records")
        assert [row[name] for name in ("model_id", "gain", "cases", "verdict")] == ["light", 3, 17, "better"]
        assert len(server.requests) == 34 and study.computed["sample"].all()
        capsys.readouterr()
        assert main(["export", str(tmp_path / "out")]) == 2 and "sample" in capsys.readouterr().err
        assert score(videos, tmp_path, server.profile(), "--cache", str(tmp_path / "cold")) == 0
        assert len(server.requests) == 44
    study = load_study([tmp_path / "out"])
    assert (
        len(study.computed) == 44 and not study.computed["sample"].any() and sampled_comparisons(study).empty
    )


def test_each_batch_round_is_submitted_once_and_only_after_the_last_was_read(videos, tmp_path):
    with JudgeServer() as server:
        profile = server.profile(route="batch")
        for sizes, commands in (([4], 1), ([4, 30], 2), ([4, 30, 10], 1)):
            for _ in range(commands):
                assert score(videos, tmp_path, profile, *SETTLE) == 1
                assert [len(job.keys) for job in server.jobs] == sizes
            assert list(sampled_comparisons(load_study([tmp_path / "out"]))["verdict"]) == ["still open"]
            server.finish_jobs()
        assert score(videos, tmp_path, profile, *SETTLE) == 0 and len(server.jobs) == 3
    (row,) = sampled_comparisons(load_study([tmp_path / "out"])).to_dict("records")
    assert [row[name] for name in ("gain", "cases", "verdict")] == [0, 22, "undecided"]
