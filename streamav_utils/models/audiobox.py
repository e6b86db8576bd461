"""Audiobox Aesthetics' production quality, on windows of up to 10 s."""

import math
from pathlib import Path

import numpy as np
import torch
import torchaudio
from audiobox_aesthetics.model.aes import AesMultiOutput
from torch import nn

from streamav_utils.models.checkpoints import read_state

_RATE = 16_000
_WINDOW = 10 * _RATE
_HOP = 320
# From the configuration that is published with the weights.
_PQ_MEAN, _PQ_DEVIATION = 6.57505, 1.51466


class ProductionQuality(nn.Module):
    """Audiobox's PQ axis: what `windows` gives, to one score from 1 to 10 for each window.

    Upstream masks a short window's padding. This drops it, for the same score at half the cost.
    """

    def __init__(self, model: AesMultiOutput) -> None:
        super().__init__()
        self.wavlm, self.head = model.wavlm_model, model.proj_layer["PQ"]
        self.layer_weights = model.layer_weights["PQ"]

    def forward(self, windows: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        scores = windows.new_empty(len(windows))
        for length in set(lengths.tolist()):
            scores[lengths == length] = self._score(windows[lengths == length], math.ceil(length / _HOP))
        return scores * _PQ_DEVIATION + _PQ_MEAN

    def _score(self, windows: torch.Tensor, tokens: int) -> torch.Tensor:
        """Return the standardised scores of windows whose sound lasts `tokens` steps of 20 ms."""
        wavlm = self.wavlm
        first, *rest = wavlm.feature_extractor.conv_layers
        # The first layer normalises over time, so it alone must see the padding. Its stride is 5.
        features = first(windows[:, None])[..., : (tokens + 1) * _HOP // 5]
        features = nn.Sequential(*rest)(features)[..., :tokens].transpose(1, 2)
        means = self._layer_means(wavlm.post_extract_proj(wavlm.layer_norm(features)))
        embedding = (means * self.layer_weights.softmax(dim=0)).sum(dim=-1)
        return self.head(nn.functional.normalize(embedding, dim=-1))[:, 0].float()

    def _layer_means(self, tokens: torch.Tensor) -> torch.Tensor:
        """Return each layer's output averaged over time, as (windows, width, 13)."""
        encoder = self.wavlm.encoder
        tokens = encoder.layer_norm(tokens + encoder.pos_conv(tokens.transpose(1, 2)).transpose(1, 2))
        tokens, bias = tokens.transpose(0, 1), None
        means = [tokens.float().mean(dim=0)]
        # Upstream's own loop over the layers would draw on NumPy's global generator.
        for layer in encoder.layers:
            tokens, _, bias = layer(tokens, need_weights=False, pos_bias=bias)
            means.append(tokens.float().mean(dim=0))
        return torch.stack(means, dim=-1)


def load_audiobox(path: Path) -> ProductionQuality:
    """Return the production-quality network from Audiobox Aesthetics' checkpoint."""
    # Its `from_pretrained` takes a folder with fixed file names, which a `weights` folder does not have.
    model = AesMultiOutput(proj_num_layer=5, proj_ln=True)
    model.load_state_dict(read_state(path), assign=True)
    return ProductionQuality(model)


def windows(sound: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return (channels, samples) sound as zero-padded mono windows at 16 kHz, and their unpadded lengths."""
    mono = torchaudio.functional.resample(torch.from_numpy(sound).mean(dim=0), rate, _RATE).numpy()
    lengths = np.minimum(len(mono) - np.arange(0, len(mono), _WINDOW), _WINDOW)
    return np.pad(mono, (0, -len(mono) % _WINDOW)).reshape(-1, _WINDOW), lengths
