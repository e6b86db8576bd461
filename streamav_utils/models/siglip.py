"""SigLIP 2's picture and text encoders. They load apart, so that cached frames need only the second."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import SiglipConfig, SiglipTextModel, SiglipVisionModel

from streamav_utils.models.checkpoints import load_transformers_model, read_state


class SiglipPictures(nn.Module):
    """SigLIP 2's image encoder: (frames, 224, 224, RGB) in 0-255 to (frames, 768)."""

    def __init__(self, weights: Path, config: Path) -> None:
        super().__init__()
        settings = SiglipConfig.from_json_file(config).vision_config
        self.tower = load_transformers_model(SiglipVisionModel, settings, read_state(weights))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pictures.movedim(-1, 1) / 127.5 - 1).pooler_output


class SiglipText(nn.Module):
    """SigLIP 2's text encoder: (texts, 64) token ids to (texts, 768)."""

    def __init__(self, weights: Path, config: Path, tokenizer: Path) -> None:
        super().__init__()
        settings: Any = SiglipConfig.from_json_file(config).text_config
        self.tower = load_transformers_model(SiglipTextModel, settings, read_state(weights))
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._room = settings.max_position_embeddings - 1
        self._tokenizer.encode_special_tokens = True  # a user's `<eos>` is text

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.tower(input_ids=tokens).pooler_output

    def tokens(self, text: str) -> np.ndarray:
        """Return a text's token ids as (pieces, 64). A long text is split into even pieces that fit."""
        *tokens, end = self._tokenizer.encode(text.lower()).ids  # the model was trained on lower case
        pieces = np.array_split(np.array(tokens, int), math.ceil(len(tokens) / self._room) or 1)
        return np.stack([np.pad([*piece, end], (0, self._room - len(piece))) for piece in pieces])
