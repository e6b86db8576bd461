"""Wherever a cap stops the judge, what it has scored is a balanced sample, paired over systems."""

import random
from collections import Counter

import yaml
from support import batches
from support.judge_server import JudgeServer
from support.videos import moving_frames, write_video

from streamav_utils.cases import Case, Update
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import case_order
from streamav_utils.store import load_results


def test_every_beginning_holds_tracks_and_labels_in_proportion():
    cases = {
        f"{n:03}": Case(
            f"{n:03}", "x", (Update("P1", 30, "y"),) * (n >= 160), taxonomy={"scene": n % 160 // 40, "id": n}
        )
        for n in range(320)
    }
    rollouts = [Rollout(system, case, None) for system in "ab" for case in cases.values()]
    order = case_order(rollouts)
    assert sorted(order) == list(cases) != order
    assert case_order(random.Random(0).sample(rollouts, len(rollouts))) == order
    for count in range(1, 321):
        begun = [cases[case_id] for case_id in order[:count]]
        tracks, scenes = Counter(c.track for c in begun), Counter(c.taxonomy["scene"] for c in begun)
        assert abs(tracks["progressive"] - count / 2) <= 0.5
        assert all(abs(scenes[scene] - count / 4) <= 2 for scene in range(4))


def test_a_cap_is_shared_between_systems(tmp_path):
    for n in range(12):
        frames = moving_frames(2, fps=8, size=(48, 32), seed=n)
        write_video(tmp_path / f"videos/system{n % 2}/case{n // 2}.mp4", frames, fps=8)
    with JudgeServer() as server:
        # A call is 5,000 input tokens, so one dollar.
        settings = {"usd_per_million_input_tokens": 200, "max_cost_usd": 6.1, "concurrency": 1}
        (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile("openai", **settings)))
        options = ["--out", tmp_path / "out", "--metrics=VQ", "--profile", tmp_path / "judge.yaml"]
        assert batches.score([tmp_path / "videos", *options]) == 1
    scored = load_results(tmp_path / "out").observations.query("status == 'computed'")
    first, second = (set(rows["case_id"]) for _, rows in scored.groupby("model_id"))
    assert 2 <= len(second) <= 3 and second <= first and len(first - second) <= 1
