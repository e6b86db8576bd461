"""DINO and DINOv2, on timm's ViT.

timm and transformers both resample the position embeddings unlike these models' authors, which changes the
scores. So the step before the blocks is ours, and DINOv2's file is renamed from transformers' layout to timm's.
"""

from pathlib import Path
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torch.nn import functional

from streamav_utils.models.blocks import IMAGENET_COLOURS, standardise
from streamav_utils.models.checkpoints import State, build_with_state, count_layers, read_state, rename_state

_HEAD_SIZE = 64
_DINOV2_NAMES = {
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    r"^layernorm": "norm",
}


class Dino(nn.Module):
    """An encoder from (frames, height, width, RGB) in 0-255 to (frames, 2, channels).

    The two embeddings of a frame are its class token and its mean patch token.
    """

    def __init__(self, state: State) -> None:
        super().__init__()
        width, _, patch, _ = state["patch_embed.proj.weight"].shape
        self.side = round((state["pos_embed"].shape[1] - 1) ** 0.5)
        self.vit: Any = build_with_state(
            lambda: VisionTransformer(
                img_size=self.side * patch,
                patch_size=patch,
                num_classes=0,
                embed_dim=width,
                depth=count_layers(state, "blocks."),
                num_heads=max(1, width // _HEAD_SIZE),
                init_values=1.0 if "blocks.0.ls1.gamma" in state else None,
                weight_init="skip",
            ),
            state,
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        vit = self.vit
        patches = vit.patch_embed.proj(standardise(pictures, IMAGENET_COLOURS))
        patches = (patches + self._positions(*patches.shape[2:])).flatten(2).transpose(1, 2)
        first = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(patches), -1, -1)
        tokens = vit.norm(vit.blocks(torch.cat([first, patches], dim=1)))
        return torch.stack([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1)

    def _positions(self, rows: int, columns: int) -> torch.Tensor:
        """Return the position embeddings, resampled to a frame's grid of patches."""
        grid = self.vit.pos_embed[:, 1:].unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        if rows == columns == self.side:
            return grid
        # The added 0.1 is upstream's, and shifts the grid.
        scale = ((rows + 0.1) / self.side, (columns + 0.1) / self.side)
        return functional.interpolate(grid, scale_factor=scale, mode="bicubic")


def load_dino(path: Path) -> Dino:
    """Return DINO from a checkpoint in its authors' layout."""
    return Dino(read_state(path))


def load_dinov2(path: Path) -> Dino:
    """Return DINOv2 from a checkpoint in transformers' layout."""
    state = rename_state(read_state(path), _DINOV2_NAMES)
    del state["mask_token"]
    return Dino(state)
