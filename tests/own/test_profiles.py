"""A user's own profiles, the default selection, and other encoders for VA, SC and BC."""

import numpy as np
import pytest
import torch
from support.videos import moving_frames, write_video

from streamav_utils import Scorer
from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.files import bundled, digest
from streamav_utils.longav import LongAVScorer
from streamav_utils.metrics.stability import slow_fast
from streamav_utils.profiles import load_profile

ENCODERS = """
import numpy as np
import streamav_utils

def Angle(frames):
    '''Each second of the test video turns this by 60 degrees.'''
    turn = np.round(frames.mean(axis=(1, 2, 3)) / 40) * np.pi / 3
    return np.stack([np.cos(turn), np.sin(turn)], axis=1)

class Light:
    def __init__(self, device):
        assert device == "cpu"

    def __call__(self, frames):
        return frames.mean(axis=(1, 2, 3)) / 255

@streamav_utils.metric(per="whole")
def Seven(clip):
    return 7
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params/profiles").mkdir(parents=True)
    (tmp_path / "params/profiles/mine.py").write_text(ENCODERS)
    return tmp_path / "params/profiles"


def test_the_users_copy_of_a_profile_is_used_and_announced(project, capsys):
    (project / "laptop.yaml").write_text("extends: laptop\nbatch_size: 3\n")
    (project / "Lab.yml").write_text("extends: laptop\ndevice: cpu\n")
    assert (load_profile("laptop").batch_size, load_profile("laptop").evaluators.SC) == (3, "dinov2-small")
    assert capsys.readouterr().err == f"Using your own profile, {project / 'laptop.yaml'}.\n"
    assert (load_profile("lab").batch_size, load_profile("lab").device) == (3, "cpu")


def test_an_edited_paper_profile_is_not_the_protocol_unless_no_score_can_change(project, capsys):
    shipped = bundled("params/profiles/paper.yaml").read_text()
    (project / "paper.yaml").write_text(f"{shipped}\ndevice: cpu\n")
    assert Scorer("paper", "NBC").benchmark.is_paper
    (project / "paper.yaml").write_text(shipped.replace("precision: official", "precision: fast"))
    assert not Scorer("paper", "NBC").benchmark.is_paper
    assert not LongAVScorer("paper", "Trans").benchmark.is_paper
    assert load_profile("paper").name == "paper (edited)"
    assert "not the paper's protocol" in capsys.readouterr().err


def test_a_profiles_own_metrics_join_the_default_and_answer_to_their_names(project, mute):
    (project / "lab.yaml").write_text("extends: laptop\nmetrics: mine.py:Seven\n")
    assert Scorer("lab").metrics == [*Scorer("laptop").metrics, "Seven"]
    assert Scorer("lab", "seven").score(mute)["value"].tolist() == [7]


@pytest.mark.parametrize(("name", "protocol"), [("laptop", "5aaec920c5ab"), ("paper", "981147b1f9b6")])
def test_shipped_profiles_keep_the_identity_that_stored_results_have(name, protocol):
    assert digest([load_profile(name).identity(), 30.0])[:12] == protocol


def test_a_file_can_be_the_encoder_of_sc_and_va_and_its_edits_rescore(project, steps):
    (project / "lab.yaml").write_text("device: cpu\nevaluators: {SC: 'mine.py:Angle', VA: 'mine.py:Light'}")
    before = Scorer("lab", "VA,SC")
    rows = before.score(steps)
    # In a clip of two seconds, the cosines to the previous and first frames average 1, 1/2 and 3/4.
    # Clips start 120 degrees apart, which floors the slow half at 0 and leaves the fast half alone.
    assert rows["value"].tolist() == pytest.approx([100 / 255, 0.75], abs=0.006)
    assert rows["stand_in"].all()
    assert rows["evaluator"][1].startswith("mine.py:Angle ")
    (project / "mine.py").write_text(ENCODERS.replace("np.pi / 3", "0"))
    after = Scorer("lab", "VA,SC")
    assert after.score(steps)["value"][1] == pytest.approx(1)
    assert [before.table[name] == after.table[name] for name in ("VA", "SC")] == [True, False]


def test_sc_is_scored_across_switches_only_when_named_and_is_marked(project, steps):
    profile = {"evaluators": {"SC": f"{project}/mine.py:Angle"}}
    case = Case("a", "dark", (Update("P1", 2, "light"),))
    (row,) = Scorer(profile, "SC").score(steps, case=case).itertuples()
    assert (row.value, row.flag, row.paper_protocol) == (pytest.approx(0.75), "off_track", False)
    assert not Scorer(profile).selection.on_track(["SC"], "interactive")


def test_a_wrong_encoder_is_explained(project, steps):
    with pytest.raises(InputError, match="evaluators.SC: must be vbench-long or dinov2-small, a hub id"):
        Scorer({"evaluators": {"SC": "dinov2-smal"}})
    with pytest.raises(InputError, match="did you mean Angle"):
        Scorer({"evaluators": {"SC": f"{project}/mine.py:Angel"}})
    (row,) = Scorer({"evaluators": {"VA": f"{project}/mine.py:Angle"}}, "VA").score(steps).itertuples()
    assert row.status == "evaluator_failure"
    assert "one score from 0 to 1" in row.reason


@pytest.mark.reference
def test_a_hub_id_gives_that_models_own_embeddings(tmp_path):
    from transformers import AutoImageProcessor, AutoModel

    name, frames = "facebook/dinov2-small", moving_frames(3, 2)
    video = write_video(tmp_path / "a.mp4", frames, 2, crf=0)
    rows = Scorer({"evaluators": {"SC": name, "VA": name}}, "VA,SC").score(video)
    with torch.no_grad():
        pixels = AutoImageProcessor.from_pretrained(name)(list(frames), return_tensors="pt")
        expected = slow_fast(AutoModel.from_pretrained(name)(**pixels).pooler_output.numpy()).score
    assert rows["value"][1] == pytest.approx(expected, abs=0.01)
    assert rows["evaluator"][1] == "facebook/dinov2-small ed25f3a3 (not the benchmark's encoder)"
    assert "cannot read text" in rows["reason"][0]


@pytest.mark.reference
def test_an_open_clip_name_gives_what_the_built_in_clip_does(tmp_path):
    from streamav_utils import metric

    @metric(features="clip-vit-b-32", per="whole")
    def BuiltIn(clip):
        return slow_fast(clip.features).score

    video = write_video(tmp_path / "a.mp4", moving_frames(3, 2), 2)
    encoders = dict.fromkeys(["VA", "BC"], "ViT-B-32:openai")
    va, bc, built_in = Scorer({"evaluators": encoders, "device": "cpu"}, ["VA", "BC", BuiltIn]).score(video)[
        "value"
    ]
    assert bc == pytest.approx(built_in, abs=0.001)
    assert np.isfinite(va) and 0 < va < 1
    assert Scorer({"evaluators": {"SC": "no-such:tag"}}, "SC").score(video)["status"][0] == "unavailable"
