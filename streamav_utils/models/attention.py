"""Attention in bf16 on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class AttentionByProducts(TorchFunctionMode):
    """Matrix products use a CPU's bf16 instructions; torch's fused attention can be as slow as in fp32."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        chosen = _attend if func is functional.scaled_dot_product_attention else func
        return chosen(*args, **(kwargs or {}))


def _attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *more: Any, **options: Any
) -> torch.Tensor:
    masked = options.get("attn_mask") is not None or options.get("is_causal")
    if more or masked:
        return functional.scaled_dot_product_attention(query, key, value, *more, **options)
    scale = options.get("scale") or query.shape[-1] ** -0.5
    return (query * scale @ key.mT).softmax(dim=-1) @ value
