"""Scoring inside a program that has its own torch settings, and its own use for the memory."""

import subprocess
import sys

import pytest
import torch
from support.videos import moving_frames, tone, write_video

from streamav_utils import Scorer, metric
from streamav_utils.models.runner import Runner

SETTINGS = {
    "dtype": "torch.set_default_dtype(torch.bfloat16)",
    "matmul precision": "torch.set_float32_matmul_precision('medium')",
    "older flags": "torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = True, False",
    "newer flags": "torch.backends.fp32_precision = 'tf32'",
    "autocast": "torch.set_autocast_enabled('cpu', True)",
    "device": "torch.set_default_device('meta')",
}
# Settings cannot all be undone, so they are made in a process of their own.
PROGRAM = """
import sys, tempfile, torch
from streamav_utils import Scorer, metric

def settings():
    backends = torch.backends
    places = backends, backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul, backends.mkldnn.conv
    product = torch.ones(2, 2) @ torch.ones(2, 2)
    return str([product.dtype, product.device, *(place.fp32_precision for place in places)])

@metric(per="whole", model=settings)
def Probe(clip):
    assert settings() == clip.model == DEFAULTS and not torch.is_grad_enabled()
    assert torch.backends.cudnn.allow_tf32 and not torch.backends.cuda.matmul.allow_tf32
    return 1

def scores(*metrics):
    with tempfile.TemporaryDirectory() as cache:
        rows = Scorer({profile!r}, metrics, cache=cache).score({video!r})
    assert (rows["status"] == "computed").all(), rows["reason"].tolist()
    return rows["value"].tolist()

DEFAULTS, expected = settings(), scores("VA", "AVSync")
for setting in {settings!r}:
    exec(setting)
    callers = settings()
    assert scores(Probe) == [1], setting
    assert settings() == callers and torch.is_grad_enabled(), setting
assert scores("VA", "AVSync") == expected
"""


def test_the_callers_torch_settings_change_no_score_and_are_left_as_set(paper, tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(5, 8), 8, tone(5))
    profile = paper | {"weights": str(paper["weights"])}
    program = PROGRAM.format(profile=profile, video=str(video), settings=list(SETTINGS.values()))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA"),
        MemoryError(),
        RuntimeError("DefaultCPUAllocator: can't allocate memory"),
    ],
)
def test_a_model_that_found_no_memory_is_loaded_for_the_next_video(paper, video, monkeypatch, error):
    def full(*_):
        raise error

    scorer = Scorer(paper, ["VA"])
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(Runner, "__init__", full)
        (row,) = scorer.score(video).itertuples()
    assert row.status == "unavailable"
    assert "ran out of memory" in row.reason
    assert "weights" not in row.reason
    assert scorer.score(video)["status"].tolist() == ["computed"]


def test_a_users_model_that_found_no_memory_is_loaded_for_the_next_video(video):
    errors = [torch.OutOfMemoryError("CUDA")]

    def load():
        if errors:
            raise errors.pop()
        return 3

    @metric(model=load, per="whole")
    def Loaded(clip):
        return clip.model

    scorer = Scorer("test", [Loaded])
    assert scorer.score(video)["status"].tolist() == ["unavailable"]
    assert scorer.score(video)["value"].tolist() == [3]


@pytest.mark.parametrize("name", [r"C:\models\dino", "d:/models/dino", "run:3"])
def test_a_folder_with_a_drive_or_a_colon_is_no_open_clip_name(name, video, tmp_path, monkeypatch):
    def seek(self, folder, revision):
        raise FileNotFoundError(f"transformers was given {folder}")

    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr("streamav_utils.models.named.NamedEncoder._transformers", seek)
    (row,) = Scorer({"evaluators": {"SC": name}, "device": "cpu"}, "SC").score(video).itertuples()
    assert f"transformers was given {name}" in row.reason
