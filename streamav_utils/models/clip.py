"""CLIP's picture and text encoders: OpenAI's, and LAION's multilingual one.

Each tower is built alone, at the sizes that its file holds. `open_clip.create_model` gives the same outputs,
but first fills both towers with random numbers, and so loads about 30 times slower.
"""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from open_clip.tokenizer import SimpleTokenizer, get_clean_fn
from open_clip.transformer import QuickGELU, TextTransformer, VisionTransformer
from torch import nn

from streamav_utils.models.blocks import CLIP_COLOURS, standardise
from streamav_utils.models.checkpoints import (
    State,
    build_with_state,
    count_layers,
    load_transformers_model,
    read_state,
    under_prefix,
)

_CONTEXT = 77
_HEAD_SIZE = 64
_PAD = 1


class ClipPictures(nn.Module):
    """CLIP's image encoder: (frames, 224, 224, RGB) in 0-255 to (frames, size)."""

    def __init__(self, state: State, activation: type[nn.Module] = QuickGELU) -> None:
        super().__init__()
        state = under_prefix(state, "visual.")
        width, _, patch, _ = state["conv1.weight"].shape
        layers, size = count_layers(state, "transformer.resblocks."), state["proj"].shape[1]
        heads = max(1, width // _HEAD_SIZE)
        self.tower = build_with_state(
            lambda: VisionTransformer(
                224, patch, width, layers, heads, 4.0, output_dim=size, act_layer=activation
            ),
            state,
        )

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.tower(standardise(pictures, CLIP_COLOURS))


def load_openai_pictures(path: Path) -> ClipPictures:
    """Return the image encoder of one of OpenAI's CLIP models."""
    return ClipPictures(read_state(path))


def load_laion_pictures(path: Path) -> ClipPictures:
    """Return the image encoder of one of LAION's CLIP models."""
    return ClipPictures(read_state(path), nn.GELU)  # OpenAI trained with QuickGELU, and LAION without


class _TextEncoder(nn.Module, ABC):
    @abstractmethod
    def tokenize(self, texts: list[str]) -> np.ndarray:
        """Return (texts, 77) token ids. A longer text is cut short."""

    def tokens(self, text: str) -> np.ndarray:
        """Return all of a text's token ids as (pieces, 77). A long text is halved until each piece fits."""
        row, half = self.tokenize([text]), len(text) // 2
        if row[0, -1] <= _PAD:  # OpenAI pads with 0, and XLM-RoBERTa with 1
            return row
        return np.concatenate([self.tokens(text[:half]), self.tokens(text[half:])])


class OpenAIText(_TextEncoder):
    """The text encoder of OpenAI's CLIP: (texts, 77) token ids to (texts, size)."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        state = {k: v for k, v in read_state(path).items() if not k.startswith(("visual.", "logit_"))}
        (words, width), size = state["token_embedding.weight"].shape, state["text_projection"].shape[1]
        heads, layers = width // _HEAD_SIZE, count_layers(state, "transformer.resblocks.")
        self.tower = TextTransformer(
            _CONTEXT, words, width, heads, layers, output_dim=size, act_layer=QuickGELU
        )
        self.tower.load_state_dict(state)
        self._tokenizer = SimpleTokenizer()

    def tokenize(self, texts: list[str]) -> np.ndarray:
        return self._tokenizer(texts, _CONTEXT).numpy()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.tower(tokens)


class RobertaText(_TextEncoder):
    """The text encoder of LAION's multilingual CLIP: XLM-RoBERTa, averaged over the tokens and projected.

    open_clip would fetch its configuration from the hub, so the sizes are read from the file.
    """

    def __init__(self, path: Path, tokenizer_path: Path) -> None:
        from tokenizers import Tokenizer
        from transformers import XLMRobertaConfig, XLMRobertaModel

        super().__init__()
        whole = read_state(path)
        state, projection = under_prefix(whole, "text.transformer."), under_prefix(whole, "text.proj.")
        words, width = state["embeddings.word_embeddings.weight"].shape
        config: dict[str, Any] = {
            "vocab_size": words,
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "num_hidden_layers": count_layers(state, "encoder.layer."),
            "num_attention_heads": width // _HEAD_SIZE,
            "max_position_embeddings": 514,
            "type_vocab_size": 1,
            "layer_norm_eps": 1e-5,
        }
        self.transformer = load_transformers_model(
            XLMRobertaModel, XLMRobertaConfig(**config), state, add_pooling_layer=False
        )
        size, middle = projection["2.weight"].shape
        self.proj = nn.Sequential(
            nn.Linear(width, middle, bias=False), nn.GELU(), nn.Linear(middle, size, bias=False)
        )
        self.proj.load_state_dict(projection)
        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.enable_truncation(_CONTEXT)
        self._tokenizer.enable_padding(length=_CONTEXT, pad_id=_PAD)

    def tokenize(self, texts: list[str]) -> np.ndarray:
        return np.array([self._tokenizer.encode(text).ids for text in map(get_clean_fn("whitespace"), texts)])

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        real = tokens != _PAD
        hidden = self.transformer(input_ids=tokens, attention_mask=real.long()).last_hidden_state
        return self.proj((hidden * real[..., None]).sum(dim=1) / real.sum(dim=1, keepdim=True))
