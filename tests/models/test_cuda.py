"""Every network on another device: its placement on any machine, and its outputs where there is a GPU."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from support import paper_weights
from support.networks import NETWORKS, calls
from support.vbench_weights import write_vbench_weights
from support.videos import moving_frames, tone, write_video
from support.weights import small_dreamsim
from torch.overrides import TorchFunctionMode

from streamav_utils import Scorer, metric
from streamav_utils.models.catalogue import MUSIQ, WHISPER
from streamav_utils.models.handles import handle
from streamav_utils.models.runner import Runner
from streamav_utils.store import load_results

GPU = "cuda"
# The length of an output's error, as a share of the output's. cuDNN's fp32 convolutions keep 10 bits, as fp16 does.
TOLERANCES = {"fp32": 0.005, "fp16": 0.02, "bf16": 0.1}


def loaded(model, weights, **settings):
    return handle(Scorer({"weights": weights} | settings, ["Black"]).tools, model)


class OnOneDevice(TorchFunctionMode):
    """Refuses what CUDA refuses and `meta` may let through: an operation on tensors from both it and the CPU."""

    MAY_MIX = ("to", "type_as", "copy_", "__getitem__", "__setitem__")

    def __torch_function__(self, func, types, args=(), kwargs=None):
        given = [*args, *(kwargs or {}).values()]
        given += [item for items in given if isinstance(items, list | tuple) for item in items]
        # A scalar may stay on the CPU, and Audiobox passes an empty tensor for a weight that is not used.
        tensors = [one for one in given if isinstance(one, torch.Tensor) and one.ndim and one.numel()]
        devices = {one.device.type for one in tensors}
        assert len(devices) < 2 or func.__name__ in self.MAY_MIX, f"{func.__name__} mixes devices"
        if func.__name__ == "__bool__" and args[0].is_meta:  # a library's check of values that `meta` lacks
            return False
        return func(*args, **(kwargs or {}))


def on_meta(forward, inputs):
    with torch.inference_mode(), OnOneDevice():
        return forward(*(torch.tensor(one, device="meta") for one in inputs))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = paper_weights.write_small(tmp_path_factory.mktemp("small"))
    return write_vbench_weights(paper_weights.write_multilingual_clip(folder), musiq=False)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.reference] * (one is MUSIQ)) for name, one in NETWORKS.items()],
)
def test_a_network_keeps_all_its_work_on_its_device(name, small):
    if NETWORKS[name] is MUSIQ:  # it needs pyiqa
        write_vbench_weights(small)
    with small_dreamsim():
        network = loaded(NETWORKS[name], small, device="meta").load().network
    for forward, inputs in calls(network):
        if "audiobox" in name:  # its `forward` first reads the lengths
            forward, inputs = lambda windows: network._score(windows, 100), inputs[:1]
        assert on_meta(forward, inputs).is_meta


def test_a_tensor_left_on_the_cpu_is_noticed():
    layer = torch.nn.Linear(3, 3)
    run = Runner(torch.nn.Identity(), torch.device("meta"), "fp32", None)
    with pytest.raises(AssertionError, match="linear mixes devices"):
        on_meta(lambda rows: layer(run.network(rows)), [np.zeros((2, 3), np.float32)])


@pytest.fixture(scope="module")
def full_size(tmp_path_factory):
    folder = paper_weights.write_full_size(tmp_path_factory.mktemp("full"))
    return write_vbench_weights(paper_weights.write_multilingual_clip(folder))


@pytest.mark.gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_a_networks_output_on_a_gpu_is_its_output_on_the_cpu(name, full_size):
    def outputs(**settings):
        model = loaded(NETWORKS[name], full_size, **settings)
        run = model.load()
        found = [run(*inputs, forward=forward) for forward, inputs in calls(run.network)]
        return model.precision, [output.reshape(len(output), -1) for output in found]

    _, expected = outputs(device="cpu", precision="fp32")
    for profile, batch_size in (
        ("paper", None),
        ("paper", 1),
        ("laptop", None),
    ):  # `omni` has `paper`'s precision
        precision, found = outputs(extends=profile, device=GPU, batch_size=batch_size)
        for ours, exact in zip(found, expected, strict=True):
            errors = np.linalg.norm(ours - exact, axis=1) / np.linalg.norm(exact, axis=1)
            assert errors.max() < TOLERANCES[precision], (profile, precision)


@pytest.mark.gpu
def test_whisper_transcribes_on_a_gpu_as_on_the_cpu():
    sound = tone(12) + np.random.default_rng(0).normal(0, 0.05, 12 * 16000).astype(np.float32)
    on_cpu, on_gpu = (
        loaded(WHISPER, None, device=one).load().network.transcribe(sound) for one in ("cpu", GPU)
    )
    assert len(on_gpu) == 2
    assert on_gpu == on_cpu


@pytest.mark.gpu
@pytest.mark.parametrize("kind", [torch.float32, torch.bfloat16])
def test_a_cuda_tensor_is_scored_as_its_copy_on_the_cpu_and_the_caller_is_undisturbed(paper, kind):
    @metric(per="whole", model=lambda device: device)
    def Device(clip):
        return torch.device(clip.model).index

    def state():
        backends = torch.backends.cuda.matmul, torch.backends.cudnn.conv
        modes = torch.is_grad_enabled(), torch.is_autocast_enabled("cuda"), torch.cuda.current_stream()
        generators = torch.get_rng_state().tolist(), torch.cuda.get_rng_state().tolist()
        return *modes, *generators, torch.cuda.current_device(), [one.fp32_precision for one in backends]

    def scores(frames, sound):
        scorer = Scorer(paper | {"device": "auto"}, ["VA", "AVAlign", Device])
        rows = scorer.score(frames, fps=8, sound=sound, sample_rate=16000, value_range=(-1, 1))
        assert set(rows["status"]) == {"computed"}, rows["reason"].tolist()
        return rows.set_index("metric")["value"].to_dict()

    last = torch.cuda.device_count() - 1
    with torch.cuda.device(last), torch.cuda.stream(torch.cuda.Stream()):
        leaf = torch.tensor(moving_frames(3, 8) / 127.5 - 1, dtype=kind, device=GPU, requires_grad=True)
        frames, sound = leaf.permute(3, 0, 1, 2) * 1, torch.tensor(tone(3), device=GPU)
        kept, expected = frames.detach().clone(), scores(frames.cpu(), sound.cpu())
        with torch.autocast("cuda", torch.bfloat16):
            before = state()
            assert scores(frames, sound) == pytest.approx(expected, abs=1e-6)
            assert state() == before
        assert expected["Device"] == last
        assert torch.equal(frames, kept)
        frames.sum().backward()
        assert leaf.grad.eq(1).all()


@pytest.mark.gpu
def test_the_command_scores_on_every_gpu_what_it_scores_on_one(paper, tmp_path):
    for seed in range(2 * torch.cuda.device_count()):
        write_video(tmp_path / f"videos/mine/{seed}.mp4", moving_frames(3, seed=seed))

    def scored(device):
        (tmp_path / "profile.yaml").write_text(json.dumps(paper | {"device": device}, default=str))
        options = (
            f"videos --profile profile.yaml --metrics VA --no-report --out {device[:4]} --cache c{device[:4]}"
        )
        command = [sys.executable, "-m", "streamav_utils", "score", *options.split()]
        said = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stderr
        return load_results(tmp_path / device[:4]).observations["value"].tolist(), "shards submitted" in said

    (on_one, _), (on_all, sharded) = scored(f"{GPU}:0"), scored("auto")
    assert sharded == (torch.cuda.device_count() > 1)
    assert on_all == pytest.approx(on_one, abs=1e-3)
