"""ImageBind-huge's vision and audio towers (Girdhar et al., 2023), for inference."""

import math
import re
from pathlib import Path

import numpy as np
import torch
import torchaudio
from torch import nn
from torch.nn import functional

from streamav_utils.models.blocks import CLIP_COLOURS, blocks, joined, standardise, token
from streamav_utils.models.checkpoints import State, depth, filled, read_state, rename

VISION_HEADS, AUDIO_HEADS = 16, 12
NAMES = {
    r"^modality_heads\.(\w+)\.0": r"\1.norm",
    r"^modality_heads\.(\w+)\.2": r"\1.head",
    r"^modality_\w+?\.": "",
    r"rgbt_stem\.proj(\.1)?": "patches",
    r"rgbt_stem\.norm_layer|pre_transformer_layer\.0": "stem_norm",
    r"pos_embedding_helper\.|mlp\.|1\.(?=log_logit_scale)": "",
    r"in_proj_": "qkv.",
    r"out_proj": "proj",
    r"norm_(\d)": r"norm\1",
}
_RATE = 16_000
_SIDE = 224
_MEL_FRAMES = 204


class VisionTower(nn.Module):
    """(views, RGB, 2, 224, 224) to unit embeddings."""

    def __init__(self, width: int, layers: int, size: int) -> None:
        super().__init__()
        self.patches = nn.Conv3d(3, width, (2, 14, 14), (2, 14, 14), bias=False)
        self.cls_token, self.pos_embed = token(width), token(width, 257)
        self.stem_norm = nn.LayerNorm(width, 1e-6)
        self.blocks = blocks(layers, width, VISION_HEADS, 1e-6)
        self.norm, self.head = nn.LayerNorm(width, 1e-6), nn.Linear(width, size, bias=False)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        tokens = joined(self.cls_token, self.patches(views).flatten(2).transpose(1, 2)) + self.pos_embed
        tokens = self.blocks(self.stem_norm(tokens))
        return functional.normalize(self.head(self.norm(tokens[:, 0])).float(), dim=-1)


class AudioTower(nn.Module):
    """(clips, 1, 128, 204) to embeddings whose length is the learned scale, 20."""

    def __init__(self, width: int, layers: int, size: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, width, 16, 10, bias=False)
        self.cls_token, self.pos_embed = token(width), token(width, 229)
        self.stem_norm = nn.LayerNorm(width, 1e-5)
        self.blocks = blocks(layers, width, AUDIO_HEADS, 1e-6, extra_key=True)
        self.norm, self.head = nn.LayerNorm(width, 1e-6), nn.Linear(width, size, bias=False)
        self.log_logit_scale = nn.Parameter(torch.empty(()))

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        patches = self.stem_norm(self.patches(mels).flatten(2).transpose(1, 2).float())
        tokens = self.blocks(joined(self.cls_token, patches) + self.pos_embed)
        embeddings = functional.normalize(self.head(self.norm(tokens[:, 0])).float(), dim=-1)
        return embeddings * self.log_logit_scale.exp().clamp(max=100)


class ImageBind(nn.Module):
    def __init__(self, state: State) -> None:
        super().__init__()

        def shape(name: str) -> tuple[int, int, int]:
            size, width = state[f"{name}.head.weight"].shape
            return width, depth(state, f"{name}.blocks."), size

        self.vision, self.audio = VisionTower(*shape("vision")), AudioTower(*shape("audio"))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Embed `crops`."""
        return self.vision(standardise(views, CLIP_COLOURS))


def load(path: Path) -> ImageBind:
    return from_state(read_state(path))


def from_state(official: State) -> ImageBind:
    used = {name: tensor for name, tensor in official.items() if re.match(r"\w+\.(vision|audio)\.", name)}
    state = rename(used, NAMES)
    return filled(lambda: ImageBind(state), state)


def crops(pairs: np.ndarray) -> np.ndarray:
    """Each pair of frames with a short side of 224, cut at both ends and the middle: (views, 2, 224, 224, RGB)."""
    slack = np.array(pairs.shape[1:3]) - _SIDE
    corners = [(0, 0), tuple(math.ceil(length / 2) for length in slack), tuple(slack)]
    views = [pairs[:, top : top + _SIDE, left : left + _SIDE] for top, left in corners]
    shape = (-1, 2, _SIDE, _SIDE, 3)
    return np.stack([view.reshape(shape) for view in views], axis=1).reshape(shape)


def filterbank(clip: np.ndarray, rate: int) -> np.ndarray:
    """2 s of (channels, samples) as (1, 128, 204). As upstream, only the first channel is heard."""
    padded = torch.from_numpy(np.pad(clip, ((0, 0), (0, max(0, 2 * rate - clip.shape[1])))))
    wave = torchaudio.functional.resample(padded, rate, _RATE)[:, : 2 * _RATE]
    mel = torchaudio.compliance.kaldi.fbank(
        wave - wave.mean(), channel=0, htk_compat=True, window_type="hanning", num_mel_bins=128, dither=0.0
    ).T
    return ((functional.pad(mel, (0, _MEL_FRAMES - mel.shape[1])) + 4.268) / 9.138)[None].numpy()
