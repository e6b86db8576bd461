"""CLIP, DINO and DINOv2. Each takes (frames, height, width, 3) in 0-255, already resized."""

from pathlib import Path
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torch.nn import functional

from streamav_utils.models.blocks import CLIP_COLOURS, IMAGENET_COLOURS, standardise
from streamav_utils.models.checkpoints import State, depth, filled, read_state, rename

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


class Clip(nn.Module):
    """open_clip's image tower, with the QuickGELU that OpenAI's weights were trained with."""

    def __init__(self, state: State) -> None:
        from open_clip.transformer import QuickGELU, VisionTransformer as Tower

        super().__init__()
        state = {name.removeprefix("visual."): state[name] for name in state if name.startswith("visual.")}
        width, _, patch, _ = state["conv1.weight"].shape
        layers, size = depth(state, "transformer.resblocks."), state["proj"].shape[1]
        heads = max(1, width // _HEAD_SIZE)
        self.tower = filled(
            lambda: Tower(224, patch, width, layers, heads, 4.0, output_dim=size, act_layer=QuickGELU), state
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.tower(standardise(pictures, CLIP_COLOURS))


class Dino(nn.Module):
    """timm's ViT at any size. Gives (frames, 2, width): the class token and the mean patch token."""

    def __init__(self, state: State) -> None:
        super().__init__()
        width, _, patch, _ = state["patch_embed.proj.weight"].shape
        self.side = round((state["pos_embed"].shape[1] - 1) ** 0.5)
        self.vit: Any = filled(
            lambda: VisionTransformer(
                img_size=self.side * patch,
                patch_size=patch,
                num_classes=0,
                embed_dim=width,
                depth=depth(state, "blocks."),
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
        """Upstream's resampling, whose added 0.1 shifts the grid; timm's own differs."""
        grid = self.vit.pos_embed[:, 1:].unflatten(1, (self.side, self.side)).permute(0, 3, 1, 2)
        if rows == columns == self.side:
            return grid
        scale = ((rows + 0.1) / self.side, (columns + 0.1) / self.side)
        return functional.interpolate(grid, scale_factor=scale, mode="bicubic")


def clip(path: Path) -> Clip:
    return Clip(read_state(path))


def dino(path: Path) -> Dino:
    return Dino(read_state(path))


def dinov2(path: Path) -> Dino:
    state = rename(read_state(path), _DINOV2_NAMES)
    del state["mask_token"]
    return Dino(state)
