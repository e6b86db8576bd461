"""SigLIP 2's two towers. They load apart, so that cached frames need only the text's."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import SiglipConfig, SiglipTextModel, SiglipVisionModel

from streamav_utils.models.checkpoints import filled, read_state


def _tower(kind: Any, config: Any, weights: Path, prefix: str) -> Any:
    state = {
        name.removeprefix(prefix): tensor
        for name, tensor in read_state(weights).items()
        if name.startswith(prefix)
    }
    tower = filled(lambda: kind(config), state)
    # The one buffer that checkpoints leave out.
    tower.embeddings.position_ids = torch.arange(tower.embeddings.position_embedding.num_embeddings)[None]
    return tower


class Pictures(nn.Module):
    """(frames, 224, 224, 3) in 0-255 to (frames, 768)."""

    def __init__(self, weights: Path, config: Path) -> None:
        super().__init__()
        settings = SiglipConfig.from_json_file(config).vision_config
        self.tower = _tower(SiglipVisionModel, settings, weights, "vision_model.")

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pictures.movedim(-1, 1) / 127.5 - 1).pooler_output


class Texts(nn.Module):
    """(texts, 64) token ids to (texts, 768)."""

    def __init__(self, weights: Path, config: Path, tokenizer: Path) -> None:
        super().__init__()
        settings: Any = SiglipConfig.from_json_file(config).text_config
        self.tower = _tower(SiglipTextModel, settings, weights, "text_model.")
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._room = settings.max_position_embeddings - 1
        self._tokenizer.encode_special_tokens = True  # a user's `<eos>` is text

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.tower(input_ids=tokens).pooler_output

    def tokens(self, text: str) -> np.ndarray:
        """(pieces, 64): all of a text, in even pieces that fit. The model was trained on padded lower case."""
        *tokens, end = self._tokenizer.encode(text.lower()).ids
        pieces = np.array_split(np.array(tokens, int), math.ceil(len(tokens) / self._room) or 1)
        return np.stack([np.pad([*piece, end], (0, self._room - len(piece))) for piece in pieces])
