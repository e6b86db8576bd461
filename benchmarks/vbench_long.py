"""VBench-Long's seven dimensions outside the forward passes, on 30 s and on 120 s of video.

Each network gives way to a sum or a mean, so what is left is decoding, resizing, comparing and caching.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

import torch
from support.vbench_weights import write_vbench_weights
from support.weights import small_dreamsim, write_weights
from torch import nn

from benchmarks._measure import Cost, bare_decode, ffmpeg, python_cost
from streamav_utils import Scorer
from streamav_utils.models.blocks import IMAGENET_COLOURS, padded, standardise


def _dino(_: nn.Module, pictures: torch.Tensor) -> torch.Tensor:
    return standardise(pictures, IMAGENET_COLOURS).mean(dim=(2, 3))[:, None].repeat(1, 2, 1)


def _clip(tower: nn.Module, pictures: torch.Tensor) -> torch.Tensor:
    return pictures.mean(dim=(2, 3)) @ tower.proj[:3]


def _amt(_: nn.Module, first: torch.Tensor, last: torch.Tensor) -> torch.Tensor:
    """It scales and pads as the network does, since VBench does that outside its own."""
    pair, unpadded = padded(torch.cat([first, last]).movedim(-1, 1) / 255, multiple=16)
    return 255 * torch.lerp(*pair.chunk(2), 0.5)[unpadded].movedim(1, -1)


_CHEAP_FORWARDS = {
    "streamav_utils.models.dino.Dino.forward": _dino,
    "open_clip.transformer.VisionTransformer.forward": _clip,
    "dreamsim.model.PerceptualModel.embed": lambda _, pictures: pictures.mean(dim=(2, 3)),
    "streamav_utils.models.amt.AMT.forward": _amt,
    "torchvision.models.optical_flow.raft.RAFT.forward": lambda _, a, b, **__: [a[:, :2] - b[:, :2]],
    "pyiqa.archs.musiq_arch.MUSIQ.forward": lambda _, pictures: 100 * pictures.mean(dim=(1, 2, 3))[:, None],
}


@contextmanager
def cheap_networks() -> Iterator[None]:
    with small_dreamsim(), ExitStack() as patches:
        for name, forward in _CHEAP_FORWARDS.items():
            patches.enter_context(patch(name, forward))
        yield


def score(video: str, weights: str, cache: str) -> None:
    with cheap_networks():
        rows = Scorer({"extends": "test", "weights": weights}, "vbench", cache=cache).score(video)
    assert set(rows["status"]) == {"computed"}, rows["reason"].to_list()


def measure(video: Path, scratch: Path) -> dict[str, float]:
    weights = write_vbench_weights(write_weights(scratch / "weights"))

    def cost_and_decode_s(seconds: int) -> tuple[Cost, float]:
        piece = scratch / f"{seconds}.mp4"
        ffmpeg("-i", video, "-t", seconds, "-an", "-c", "copy", piece)
        return python_cost("-m", __name__, piece, weights, scratch / f"cache-{seconds}"), bare_decode(piece)

    (short, short_decode_s), (long, long_decode_s) = map(cost_and_decode_s, (30, 120))
    return {
        "30 s, peak MiB": short.peak_mib,
        "120 s, times the peak memory (target 1.2)": long.peak_mib / short.peak_mib,
        # The difference leaves out imports and loading.
        "the further 90 s, bare decodes": (long.cpu_s - short.cpu_s) / (long_decode_s - short_decode_s),
    }


if __name__ == "__main__":
    score(*sys.argv[1:])
