"""Batches, precision, devices, and the caller's own state."""

import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.videos import moving_frames, tone, write_video

from streamav_utils import Scorer, metric
from streamav_utils.cases import Case
from streamav_utils.errors import Unscored
from streamav_utils.models.devices import device_lines, every_gpu
from streamav_utils.models.runner import Runner
from streamav_utils.profiles import load_profile
from streamav_utils.rollouts import Rollout


class Doubler(torch.nn.Module):
    def __init__(self, room, error):
        super().__init__()
        self.room, self.error, self.sizes = room, error, []

    def forward(self, batch):
        self.sizes.append(len(batch))
        if len(batch) > self.room:
            raise self.error
        return 2 * batch


def doubling(room, error):
    return Runner(Doubler(room, error), torch.device("cpu"), "fp32", 8)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("full"), RuntimeError("MPS backend out of memory")])
def test_a_batch_that_does_not_fit_is_halved_and_grows_back(error):
    run = doubling(3, error)
    assert run(np.arange(9)).tolist() == list(range(0, 18, 2))
    run.network.room = 8
    run(np.arange(9))
    assert run.network.sizes == [8, 4, 2, 2, 2, 2, 1, 8, 1]


def test_a_cpu_takes_large_inputs_in_small_batches():
    run = doubling(8, None)
    run(np.zeros((2, 16, 224, 224, 3), np.uint8))
    run(np.zeros((8, 224, 224, 3), np.uint8))
    assert run.network.sizes == [1, 1, 6, 2]


@pytest.mark.parametrize(
    ("gib", "batch_size", "frames", "segments"), [(80, None, 285, 17), (8, None, 28, 1), (80, 4, 4, 4)]
)
def test_a_gpu_takes_batches_by_its_memory_unless_they_are_set(
    monkeypatch, gib, batch_size, frames, segments
):
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=gib * 2**30)
    )
    run = Runner(torch.nn.Identity(), torch.device("cuda"), "fp32", batch_size)
    assert [run._batch_limit(count * 224 * 224 * 3) for count in (1, 16)] == [frames, segments]


def test_a_users_model_is_loaded_on_the_callers_gpu(video, monkeypatch):
    current = {threading.get_ident(): 3}
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current.get(threading.get_ident(), 0))
    monkeypatch.setattr(
        torch.cuda, "set_device", lambda number: current.update({threading.get_ident(): number})
    )

    @metric(per="whole", model=lambda: torch.cuda.current_device())
    def Gpu(clip):
        return clip.model

    assert Scorer("test", [Gpu]).score(video)["value"].tolist() == [3]


@pytest.mark.parametrize(
    ("device", "gpus"), [("auto", ["0", "2"]), ("CUDA", ["0", "2"]), ("cuda:0", []), ("cpu", [])]
)
def test_every_gpu_that_torch_has_code_for_is_used_unless_one_is_named(monkeypatch, device, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: (6, 1) if number == 1 else (9, 0))
    assert every_gpu(device) == gpus


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        # The logits are 0 and ln 3 over the square root of the width, 4, unless a scale is given.
        ({}, 3**0.5 / (1 + 3**0.5)),
        ({"scale": 1.0, "attn_mask": None}, 3 / 4),
        ({"attn_mask": torch.tensor([[False, True]])}, 1),
        ({"is_causal": True}, 0),
    ],
)
def test_attention_in_bf16_honours_scales_and_masks(options, expected):
    query, key, value = np.zeros((1, 1, 4)), np.zeros((1, 2, 4)), np.array([[[0], [1]]])
    query[0, 0, 0], key[0, 1, 0] = 1, np.log(3)
    mixed = Runner(torch.nn.Identity(), torch.device("cpu"), "bf16", 8)(
        *(x.astype(np.float32) for x in (query, key, value)),
        forward=lambda *inputs: torch.nn.functional.scaled_dot_product_attention(*inputs, **options),
    )
    assert mixed.item() == pytest.approx(expected, abs=0.005)


def test_halving_ends_at_one_input_and_hides_no_other_error():
    with pytest.raises(Unscored, match="out of memory on a single input"):
        doubling(0, torch.OutOfMemoryError("full"))(np.arange(3))
    with pytest.raises(RuntimeError, match="bad shape"):
        doubling(3, RuntimeError("bad shape"))(np.arange(9))


def test_precision_is_recorded_and_cached_apart_and_batch_size_changes_nothing(paper, video, tmp_path):
    def scored(cache, **settings):
        (row,) = Scorer(paper | settings, ["VA"], cache=tmp_path / cache).score(video).itertuples()
        return row

    exact, narrow, single = scored("a"), scored("a", precision="bf16"), scored("b", batch_size=1)
    assert exact.evaluator.startswith("clip-vit-l-14 fp32")
    assert narrow.evaluator.startswith("clip-vit-l-14 bf16")
    assert 1e-6 < abs(narrow.value - exact.value) < 0.01
    assert single.value == pytest.approx(exact.value, abs=1e-6)


@pytest.mark.parametrize(("native", "precision"), [(True, "bf16"), (False, "fp32")])
def test_fast_is_bf16_only_where_that_is_native_and_never_for_pq(
    paper, video, monkeypatch, native, precision
):
    monkeypatch.setattr("streamav_utils.models.runner.has_native_bf16", lambda _: native)
    _, planned = Scorer(paper | {"precision": "fast"}, ["VA", "PQ"]).plan(Rollout("a", Case("a"), video))
    assert [item.evaluator.split()[1] for item in planned] == [precision, "fp32"]


def test_a_model_is_loaded_once_and_not_at_all_for_a_cached_video(paper, video, monkeypatch):
    loads, load = [], Runner.__init__
    monkeypatch.setattr(Runner, "__init__", lambda *given: loads.append(given) or load(*given))
    for _ in range(2):
        assert Scorer(paper, ["VA", "VA-D"], interval=2).score(video)["value"].notna().all()
    assert len(loads) == 1


def test_an_absent_device_is_named(paper, video):
    (row,) = Scorer(paper | {"device": "cuda:99"}, ["VA"]).score(video).itertuples()
    assert row.status == "unavailable"
    assert "no device 'cuda:99'" in row.reason


@pytest.mark.parametrize("device", ["cuda:99", "cuda:0,1"])
def test_a_device_that_is_absent_or_mistyped_is_announced_as_absent(paper, device):
    assert device_lines(load_profile(paper | {"device": device})) == [f"Device: {device} (which is absent)"]


def test_scoring_leaves_random_generators_and_grad_mode_alone(paper, dreamsim, tmp_path):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        draws = torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()
        return *draws, torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.get_num_threads()

    video = write_video(tmp_path / "a.mp4", moving_frames(2.5, 8), 8, tone(2.5))
    scorer, before = Scorer(paper, ["VA", "PQ", "AVAlign", "BC"]), state()
    assert scorer.score(video)["status"].tolist() == ["computed"] * 4
    assert state() == before


@pytest.mark.parametrize(
    ("cuda", "starts", "driver", "visible", "advice"),
    [
        (None, False, "580.1", None, "has no CUDA; install torch"),
        ("13.0", False, "535.104.05", None, "needs driver 580, and this one is 535.104.05"),
        ("13.0", True, "580.1", None, "no code for so old a GPU"),
        ("13.0", False, "580.1", "", "CUDA_VISIBLE_DEVICES is ''"),
        ("12.6", False, "535.104.05", None, "CUDA does not start"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(
    tmp_path, monkeypatch, cuda, starts, driver, visible, advice
):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho 'Tesla V100-SXM2-32GB, {driver}'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: starts)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    device, warning = device_lines(load_profile("paper"))
    assert device == "Device: cpu"
    assert "Tesla V100-SXM2-32GB is not used" in warning
    assert advice in warning
    assert device_lines(load_profile("test")) == ["Device: cpu"]


def test_features_from_a_gpu_serve_on_a_cpu_under_their_true_name(paper, video, monkeypatch):
    with monkeypatch.context() as on_gpu:
        on_gpu.setattr("streamav_utils.models.handles.device_type", lambda _: "cuda")
        first = Scorer(paper, ["VA"], interval=5).score(video)
    with monkeypatch.context() as no_models:
        no_models.setattr(Runner, "__init__", None)
        again = Scorer(paper, ["VA"], interval=5).score(video)
    assert again[["value", "evaluator"]].equals(first[["value", "evaluator"]])
    assert again["evaluator"][0].startswith("clip-vit-l-14 fp16 ")
    exact = Scorer(paper | {"precision": "fp32"}, ["VA"], interval=5).score(video)
    assert exact["evaluator"][0].startswith("clip-vit-l-14 fp32 ")
    assert exact["value"][0] != first["value"][0]
