"""The four large encoders under synthetic weights: our fp32 and bf16 against fp32 at batch 1.

Each has its full width and input, and 3 of its identical blocks, which keeps the ratios at a tenth of the time.
"""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from support import weights
from torch import nn

from benchmarks._measure import cpu_seconds
from streamav_utils.models.clip import ClipPictures
from streamav_utils.models.dino import Dino
from streamav_utils.models.imagebind import imagebind_from_state
from streamav_utils.models.runner import Runner, has_native_bf16
from streamav_utils.models.synchformer import synchformer_from_state
from streamav_utils.profiles import load_profile

_BLOCKS = 3
_REPEATS = 7


def _networks() -> Iterator[tuple[str, nn.Module, tuple[int, ...]]]:
    """Each with the shape of a batch of its input."""
    clip = weights.fill(weights.clip_shapes(14, 768, 1024, _BLOCKS))
    yield "CLIP ViT-L/14", ClipPictures(clip), (8, 224, 224, 3)
    yield "DINO", Dino(weights.fill(weights.dino_shapes(768, _BLOCKS))), (8, 224, 388, 3)
    imagebind = weights.fill(weights.imagebind_shapes((1280, _BLOCKS), size=1024))
    yield "ImageBind", imagebind_from_state(imagebind), (8, 2, 224, 224, 3)
    synchformer = weights.fill(weights.synchformer_shapes(768, _BLOCKS))
    yield "Synchformer", synchformer_from_state(synchformer), (2, 16, 224, 224, 3)


def _cost(run: Runner, pictures: np.ndarray) -> float:
    return cpu_seconds(lambda: run(pictures))


def measure() -> dict[str, float]:
    cpu, batch_size = torch.device("cpu"), load_profile("paper").batch_size
    native = has_native_bf16("cpu")
    figures = {"this CPU has bf16 instructions": float(native)}
    for name, network, shape in _networks():
        pictures = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        runners = (
            Runner(network, cpu, "fp32", 1),
            Runner(network, cpu, "fp32", batch_size),
            Runner(copy.deepcopy(network), cpu, "bf16", batch_size),
        )
        # Taking turns spreads a busy machine's noise over all three. Emulated bf16 is too slow to repeat.
        turns = [[_cost(run, pictures) for run in runners] for _ in range(_REPEATS if native else 1)]
        baseline_s, fp32_s, bf16_s = np.min(turns, axis=0)
        figures[f"{name}, fp32, times faster (target 1)"] = baseline_s / fp32_s
        figures[f"{name}, bf16, times faster (target 3)"] = baseline_s / bf16_s
    return figures
