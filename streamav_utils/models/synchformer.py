"""Synchformer (Iashin et al., 2024), for inference: the offset between 14 segments of picture and of sound.

None of the libraries that this package installs has the network, so it is written out here.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchaudio
from torch import nn
from torch.nn import functional

from streamav_utils.models.blocks import Attention, Block, block_stack, join_tokens, learned_tokens
from streamav_utils.models.checkpoints import State, build_with_state, count_layers, rename_state

TOWER_HEADS, FUSION_HEADS = 12, 8
SEGMENTS = 14
NAMES = {
    r"^vfeat_extractor": "visual",
    r"^afeat_extractor(\.ast(\.embeddings)?)?": "audio",
    r"^transformer|^(?=[av]proj)": "fusion.",
    r"\.\.": ".",
    r"patch_embed_3d\.proj|patch_embeddings\.projection": "patches",
    r"position_embeddings|pos_emb_cfg\.pos_emb": "pos_embed",
    r"(spatial|freq)_attn_agg": "pool",
    r"encoder\.layer": "blocks",
    r"attention\.attention|self_attn": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"in_proj_": "qkv.",
    r"out_proj": "proj",
    r"mlp\.(fc1|0)|linear1|intermediate\.dense": "fc1",
    r"mlp\.(fc2|2)|linear2|output\.dense": "fc2",
    r"layernorm_before|\bln1": "norm1",
    r"layernorm_after|\bln2": "norm2",
    r"layernorm|ln_f": "norm",
}
_TIMES, _PLACES = 8, 196
_RATE = 16_000


class DividedAttention(Attention):
    """Attention over time or over space alone.

    A patch sees the class token, and the patches of its place or of its time. The class token sees all.
    """

    def __init__(self, width: int, over_time: bool) -> None:
        super().__init__(width, TOWER_HEADS)
        self.over_time = over_time

    def forward(self, tokens: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        qkv = self.qkv(tokens)
        query, key, value = qkv.chunk(3, dim=-1)
        first = self.attend(query[:, :1], key, value)
        groups = qkv[:, 1:].unflatten(1, (_TIMES, _PLACES))
        groups = groups.transpose(1, 2) if self.over_time else groups
        groups = torch.cat([qkv[:, None, :1].expand(-1, groups.shape[1], -1, -1), groups], dim=2)
        query, key, value = groups.flatten(0, 1).chunk(3, dim=-1)
        mixed = self.attend(query[:, 1:], key, value).unflatten(0, groups.shape[:2])
        mixed = mixed.transpose(1, 2) if self.over_time else mixed
        return self.proj(torch.cat([first, mixed.flatten(1, 2)], dim=1))


class DividedBlock(Block):
    """A transformer block that attends over time, and then over space."""

    def __init__(self, width: int) -> None:
        super().__init__(width, TOWER_HEADS, 1e-6)
        self.norm3 = nn.LayerNorm(width, 1e-6)
        self.timeattn, self.attn = DividedAttention(width, True), DividedAttention(width, False)

    def forward(self, tokens: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        return super().forward(tokens + self.timeattn(self.norm3(tokens)))


class AttentionPool(Block):
    """A block that pools (batch, groups, tokens, width) to (batch, groups, width) with a class token."""

    def __init__(self, width: int) -> None:
        super().__init__(width, TOWER_HEADS, 1e-6)
        self.cls_token = learned_tokens(width)

    def forward(self, tokens: torch.Tensor, keep: int | None = 1) -> torch.Tensor:
        pooled = super().forward(join_tokens(self.cls_token, tokens.flatten(0, 1)), keep)
        return pooled.reshape(*tokens.shape[:2], -1)


class SynchformerVision(nn.Module):
    """The picture encoder: (segments, 16, RGB, 224, 224) to (segments, 8, width)."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.patches = nn.Conv3d(3, width, (2, 16, 16), (2, 16, 16))
        self.cls_token, self.pos_embed = learned_tokens(width), learned_tokens(width, 1 + _PLACES)
        self.temp_embed = learned_tokens(width, _TIMES)
        self.blocks = nn.Sequential(*(DividedBlock(width) for _ in range(layers)))
        self.norm, self.pool = nn.LayerNorm(width, 1e-6), AttentionPool(width)

    def forward(self, segments: torch.Tensor) -> torch.Tensor:
        patches = self.patches(segments.transpose(1, 2)).flatten(2).transpose(1, 2)
        positions = (self.pos_embed[:, None, 1:] + self.temp_embed[:, :, None]).flatten(1, 2)
        tokens = self.blocks(join_tokens(self.cls_token + self.pos_embed[:, :1], patches + positions))
        return self.pool(self.norm(tokens[:, 1:]).unflatten(1, (_TIMES, _PLACES)))


class SynchformerAudio(nn.Module):
    """The sound encoder: (segments, 1, 128, 66) to (segments, 6, width)."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, width, 16, 10)
        self.cls_token, self.distillation_token = learned_tokens(width), learned_tokens(width)
        self.pos_embed = learned_tokens(width, 74)
        self.blocks = block_stack(layers, width, TOWER_HEADS, 1e-12)
        self.norm, self.pool = nn.LayerNorm(width, 1e-12), AttentionPool(width)

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        patches = self.patches(mels).flatten(2).transpose(1, 2)
        tokens = self.blocks(join_tokens(self.cls_token, self.distillation_token, patches) + self.pos_embed)
        return self.pool(self.norm(tokens)[:, 2:].unflatten(1, (12, 6)).transpose(1, 2))


class Fusion(nn.Module):
    """The offset classifier: (windows, 14, 8, width) and (windows, 14, 6, width) to (windows, 21) logits."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.vproj, self.aproj = nn.Linear(width, width), nn.Linear(width, width)
        self.vis_in_lnorm, self.aud_in_lnorm = nn.LayerNorm(width, 1e-5), nn.LayerNorm(width, 1e-5)
        self.OFF_tok, self.MOD_tok = learned_tokens(width), learned_tokens(width)
        self.pos_embed = learned_tokens(width, 198)
        self.blocks = block_stack(layers, width, FUSION_HEADS, 1e-5)
        self.norm, self.off_head = nn.LayerNorm(width, 1e-5), nn.Linear(width, 21)

    def forward(self, visual: torch.Tensor, audio: torch.Tensor) -> torch.Tensor:
        seen = self.vis_in_lnorm(self.vproj(visual).float()).flatten(1, 2)
        heard = self.aud_in_lnorm(self.aproj(audio).float()).flatten(1, 2)
        tokens = self.blocks(join_tokens(self.OFF_tok, seen, self.MOD_tok, heard) + self.pos_embed)
        return self.off_head(self.norm(tokens[:, 0]))


class Synchformer(nn.Module):
    """The whole network. Calling it embeds pictures; `audio` embeds sound, and `fusion` compares the two."""

    def __init__(self, state: State) -> None:
        super().__init__()
        width = state["fusion.OFF_tok"].shape[-1]
        self.visual = SynchformerVision(width, count_layers(state, "visual.blocks."))
        self.audio = SynchformerAudio(width, count_layers(state, "audio.blocks."))
        self.fusion = Fusion(width, count_layers(state, "fusion.blocks."))

    def forward(self, segments: torch.Tensor) -> torch.Tensor:
        """Return the embeddings of the segments that `picture_segments` gives."""
        return self.visual(pixels(segments))


class _Inert:
    """A stand-in for each class and function that the checkpoint names. It takes anything and does nothing."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, _: Any) -> None:
        pass


def load_synchformer(path: Path) -> Synchformer:
    """Return Synchformer from its official checkpoint.

    The file holds its training configuration as pickled objects, none of which is imported or run.
    """
    # torch's restricted reader puts items only into a plain dictionary.
    stand_ins: list[Any] = [
        ((lambda *_: {}) if name == "collections.defaultdict" else _Inert, name)
        for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)
    ]
    with torch.serialization.safe_globals(stand_ins):
        saved = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    # HunyuanVideo-Foley ships the tensors alone.
    return synchformer_from_state(saved.get("model", saved))


def synchformer_from_state(official: State) -> Synchformer:
    """Return Synchformer from tensors under their official names."""
    state = rename_state(
        {name: tensor for name, tensor in official.items() if ".patch_embed." not in name}, NAMES
    )
    return build_with_state(lambda: Synchformer(state), state)


def pixels(segments: torch.Tensor) -> torch.Tensor:
    """Return (..., 224, 224, RGB) uint8 frames as (..., RGB, 224, 224) in [-1, 1], rounded in fp16 as upstream."""
    return ((segments.half() / 255 - 0.5) / 0.5).float().movedim(-1, -3)


def picture_segments(frames: np.ndarray) -> np.ndarray:
    """Cut at least 122 frames at 25 fps into 14 overlapping segments of 16, from the third frame on."""
    segments = np.lib.stride_tricks.sliding_window_view(frames[2:], 16, axis=0)[::8]
    return np.moveaxis(segments[:SEGMENTS], -1, 1)


def sound_segments(sound: np.ndarray) -> np.ndarray:
    """Return (channels, samples) at 16 kHz as (14, 1, 128, 66) log-mel segments, padded with silence."""
    mono = functional.pad(torch.from_numpy(sound).mean(dim=0), (0, 5 * _RATE - sound.shape[1]))
    spectrogram = torchaudio.transforms.MelSpectrogram(_RATE, 1024, 400, 160, n_mels=128)
    mels = (spectrogram(mono[1280:].unfold(0, 10240, 5120)[:SEGMENTS]) + 1e-6).log()
    return ((functional.pad(mels, (0, 1)) + 4.2677393) / (2 * 4.5689974))[:, None].numpy()
