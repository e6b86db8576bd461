"""The transformer pieces that ImageBind and Synchformer share."""

import torch
from torch import nn
from torch.nn import functional

Colours = tuple[tuple[float, float, float], tuple[float, float, float]]

CLIP_COLOURS = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
IMAGENET_COLOURS = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def standardise(pictures: torch.Tensor, colours: Colours) -> torch.Tensor:
    """(batch, ..., RGB) in 0-255 as (batch, RGB, ...), less a mean and over a deviation."""
    mean, deviation = torch.tensor(colours, dtype=torch.float32, device=pictures.device)
    return ((pictures.float() / 255 - mean) / deviation).movedim(-1, 1)


def token(width: int, count: int = 1) -> nn.Parameter:
    return nn.Parameter(torch.empty(1, count, width))


def joined(*parts: torch.Tensor) -> torch.Tensor:
    """One sequence from several, of which learned tokens have no batch axis to speak of."""
    batch = max(len(part) for part in parts)
    return torch.cat([part.expand(batch, -1, -1) for part in parts], dim=1)


class Attention(nn.Module):
    """Self-attention. `extra_key` appends one learned key and value."""

    def __init__(self, width: int, heads: int, extra_key: bool = False) -> None:
        super().__init__()
        self.heads, self.extra_key = heads, extra_key
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        if extra_key:
            self.bias_k, self.bias_v = token(width), token(width)

    def attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """Each is (batch, tokens, width)."""
        query, key, value = (x.unflatten(2, (self.heads, -1)).transpose(1, 2) for x in (query, key, value))
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)

    def forward(self, tokens: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        query, key, value = self.qkv(tokens).chunk(3, dim=-1)
        if self.extra_key:
            key, value = joined(key, self.bias_k), joined(value, self.bias_v)
        return self.proj(self.attend(query[:, :keep], key, value))


class Block(nn.Module):
    """A pre-norm block. `keep` computes only the first tokens, where the rest would be thrown away."""

    def __init__(self, width: int, heads: int, eps: float, extra_key: bool = False) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn = Attention(width, heads, extra_key)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, tokens: torch.Tensor, keep: int | None = None) -> torch.Tensor:
        tokens = tokens[:, :keep] + self.attn(self.norm1(tokens), keep)
        return tokens + self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))


def blocks(count: int, width: int, heads: int, eps: float, extra_key: bool = False) -> nn.Sequential:
    return nn.Sequential(*(Block(width, heads, eps, extra_key) for _ in range(count)))
