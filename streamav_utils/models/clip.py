"""What only LongAV-Compass needs of CLIP: text towers, and LAION's multilingual model.

A text tower's `tokenize` gives what its `forward` takes: (texts, 77) token ids.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from open_clip.tokenizer import SimpleTokenizer, get_clean_fn
from open_clip.transformer import QuickGELU, TextTransformer
from torch import nn

from streamav_utils.models.checkpoints import depth, read_state
from streamav_utils.models.encoders import Clip, clip

_CONTEXT = 77
_HEAD_SIZE = 64
_PAD = 1


def laion_pictures(path: Path) -> Clip:
    """LAION trained with the exact GELU."""
    network = clip(path)
    for block in network.tower.transformer.resblocks:
        block.mlp.gelu = nn.GELU()
    return network


class OpenAIText(nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        state = {k: v for k, v in read_state(path).items() if not k.startswith(("visual.", "logit_"))}
        (words, width), size = state["token_embedding.weight"].shape, state["text_projection"].shape[1]
        heads, layers = width // _HEAD_SIZE, depth(state, "transformer.resblocks.")
        self.tower = TextTransformer(
            _CONTEXT, words, width, heads, layers, output_dim=size, act_layer=QuickGELU
        )
        self.tower.load_state_dict(state)
        self._tokenizer = SimpleTokenizer()

    def tokenize(self, texts: list[str]) -> np.ndarray:
        return self._tokenizer(texts, _CONTEXT).numpy()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.tower(tokens)


class RobertaText(nn.Module):
    """XLM-RoBERTa, averaged over a text's tokens and projected. Sizes come from the file, not from the hub."""

    def __init__(self, path: Path, tokenizer_path: Path) -> None:
        from tokenizers import Tokenizer
        from transformers import XLMRobertaConfig, XLMRobertaModel

        super().__init__()
        # Older releases of transformers saved the position ids, which are no weights.
        state = {
            name.removeprefix("text."): tensor
            for name, tensor in read_state(path).items()
            if name.startswith("text.") and not name.endswith("position_ids")
        }
        words, width = state["transformer.embeddings.word_embeddings.weight"].shape
        config: dict[str, Any] = {
            "vocab_size": words,
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "num_hidden_layers": depth(state, "transformer.encoder.layer."),
            "num_attention_heads": width // _HEAD_SIZE,
            "max_position_embeddings": 514,
            "type_vocab_size": 1,
            "layer_norm_eps": 1e-5,
        }
        self.transformer = XLMRobertaModel(XLMRobertaConfig(**config), add_pooling_layer=False)
        size, middle = state["proj.2.weight"].shape
        self.proj = nn.Sequential(
            nn.Linear(width, middle, bias=False), nn.GELU(), nn.Linear(middle, size, bias=False)
        )
        self.load_state_dict(state, assign=True)
        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.enable_truncation(_CONTEXT)
        self._tokenizer.enable_padding(length=_CONTEXT, pad_id=_PAD)

    def tokenize(self, texts: list[str]) -> np.ndarray:
        return np.array([self._tokenizer.encode(text).ids for text in map(get_clean_fn("whitespace"), texts)])

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        real = tokens != _PAD
        hidden = self.transformer(input_ids=tokens, attention_mask=real.long()).last_hidden_state
        return self.proj((hidden * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True))
