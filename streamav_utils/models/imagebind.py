"""ImageBind-huge's picture and sound encoders (Girdhar et al., 2023), for inference.

None of the libraries that this package installs has the network, so it is written out here.
"""

import math
import re
from pathlib import Path

import numpy as np
import torch
import torchaudio
from torch import nn
from torch.nn import functional

from streamav_utils.models.blocks import CLIP_COLOURS, block_stack, join_tokens, learned_tokens, standardise
from streamav_utils.models.checkpoints import State, build_with_state, count_layers, read_state, rename_state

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


class ImageBindVision(nn.Module):
    """The picture encoder: (views, RGB, 2, 224, 224) to unit embeddings."""

    def __init__(self, width: int, layers: int, size: int) -> None:
        super().__init__()
        self.patches = nn.Conv3d(3, width, (2, 14, 14), (2, 14, 14), bias=False)
        self.cls_token, self.pos_embed = learned_tokens(width), learned_tokens(width, 257)
        self.stem_norm = nn.LayerNorm(width, 1e-6)
        self.blocks = block_stack(layers, width, VISION_HEADS, 1e-6)
        self.norm, self.head = nn.LayerNorm(width, 1e-6), nn.Linear(width, size, bias=False)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        tokens = join_tokens(self.cls_token, self.patches(views).flatten(2).transpose(1, 2)) + self.pos_embed
        tokens = self.blocks(self.stem_norm(tokens))
        return functional.normalize(self.head(self.norm(tokens[:, 0])).float(), dim=-1)


class ImageBindAudio(nn.Module):
    """The sound encoder: (clips, 1, 128, 204) to embeddings whose length is the learned scale, 20."""

    def __init__(self, width: int, layers: int, size: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, width, 16, 10, bias=False)
        self.cls_token, self.pos_embed = learned_tokens(width), learned_tokens(width, 229)
        self.stem_norm = nn.LayerNorm(width, 1e-5)
        self.blocks = block_stack(layers, width, AUDIO_HEADS, 1e-6, extra_key=True)
        self.norm, self.head = nn.LayerNorm(width, 1e-6), nn.Linear(width, size, bias=False)
        self.log_logit_scale = nn.Parameter(torch.empty(()))

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        patches = self.stem_norm(self.patches(mels).flatten(2).transpose(1, 2).float())
        tokens = self.blocks(join_tokens(self.cls_token, patches) + self.pos_embed)
        embeddings = functional.normalize(self.head(self.norm(tokens[:, 0])).float(), dim=-1)
        return embeddings * self.log_logit_scale.exp().clamp(max=100)


class ImageBind(nn.Module):
    """Both encoders. Calling it embeds pictures, and calling its `audio` embeds a `filterbank`."""

    def __init__(self, state: State) -> None:
        super().__init__()

        def shape(name: str) -> tuple[int, int, int]:
            size, width = state[f"{name}.head.weight"].shape
            return width, count_layers(state, f"{name}.blocks."), size

        self.vision, self.audio = ImageBindVision(*shape("vision")), ImageBindAudio(*shape("audio"))

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Return a unit embedding for each of the views that `crops` gives."""
        return self.vision(standardise(views, CLIP_COLOURS))


def load_imagebind(path: Path) -> ImageBind:
    """Return ImageBind from its official checkpoint."""
    return imagebind_from_state(read_state(path))


def imagebind_from_state(official: State) -> ImageBind:
    """Return ImageBind from tensors under their official names."""
    used = {name: tensor for name, tensor in official.items() if re.match(r"\w+\.(vision|audio)\.", name)}
    state = rename_state(used, NAMES)
    return build_with_state(lambda: ImageBind(state), state)


def crops(pairs: np.ndarray) -> np.ndarray:
    """Return three square views of each pair of frames, as (views, 2, 224, 224, RGB).

    The frames have a short side of 224, and are cut at both ends and in the middle.
    """
    slack = np.array(pairs.shape[1:3]) - _SIDE
    corners = [(0, 0), tuple(math.ceil(length / 2) for length in slack), tuple(slack)]
    views = [pairs[:, top : top + _SIDE, left : left + _SIDE] for top, left in corners]
    shape = (-1, 2, _SIDE, _SIDE, 3)
    return np.stack([view.reshape(shape) for view in views], axis=1).reshape(shape)


def filterbank(clip: np.ndarray, rate: int) -> np.ndarray:
    """Return the mel spectrogram of 2 s of (channels, samples) sound, as (1, 128, 204).

    As upstream, only the first channel is heard.
    """
    padded = torch.from_numpy(np.pad(clip, ((0, 0), (0, max(0, 2 * rate - clip.shape[1])))))
    wave = torchaudio.functional.resample(padded, rate, _RATE)[:, : 2 * _RATE]
    mel = torchaudio.compliance.kaldi.fbank(
        wave - wave.mean(), channel=0, htk_compat=True, window_type="hanning", num_mel_bins=128, dither=0.0
    ).T
    return ((functional.pad(mel, (0, _MEL_FRAMES - mel.shape[1])) + 4.268) / 9.138)[None].numpy()
