"""VBench's imaging quality: MUSIQ, trained on SPAQ, through pyiqa. It needs the `musiq` extra.

    streamav score videos --out results --metrics params/metrics/imaging_quality.py:ImagingQuality

VBench scores every frame. This takes two a second: set `fps="source"` for all of them.
pyiqa's licence forbids commercial use.
"""

import numpy as np
import torch

import streamav_utils

LONGEST_SIDE = 512


def load_musiq(device: str) -> torch.nn.Module:
    from pyiqa.archs.musiq_arch import MUSIQ

    return MUSIQ(pretrained="spaq").to(device).eval()


def prepared(frame: np.ndarray, device: torch.device) -> torch.Tensor:
    """One frame as (1, 3, height, width) in 0-1, shrunk without antialiasing as VBench does."""
    picture = torch.tensor(frame, device=device).permute(2, 0, 1)[None] / 255
    scale = min(1, LONGEST_SIDE / max(frame.shape[:2]))
    size = [int(scale * side) for side in frame.shape[:2]]
    return torch.nn.functional.interpolate(picture, size, mode="bilinear")


@streamav_utils.metric(direction="higher", fps=2, model=load_musiq)
def ImagingQuality(clip: streamav_utils.Clip) -> streamav_utils.Result:
    """Imaging quality by MUSIQ, from about 0 to 1."""
    device = next(clip.model.parameters()).device
    scores = np.array([clip.model(prepared(frame, device)).item() for frame in clip.frames]) / 100
    return streamav_utils.Result(scores.mean(), curve=scores)
