"""Audiobox Aesthetics' production quality, on windows of up to 10 s."""

from pathlib import Path

import numpy as np
import torch
import torchaudio
from audiobox_aesthetics.model.aes import AesMultiOutput
from torch import nn

from streamav_utils.models._checkpoints import read_state

_RATE = 16_000
_WINDOW = 10 * _RATE
# From the configuration that is published with the weights.
_PQ_MEAN, _PQ_DEVIATION = 6.57505, 1.51466


class ProductionQuality(nn.Module):
    def __init__(self, model: AesMultiOutput) -> None:
        super().__init__()
        self.model = model
        model.axes_name = ["PQ"]

    def forward(self, windows: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
        # The model opens an autocast of its own, which would cancel the caller's.
        self.model.enable_autocast = torch.is_autocast_enabled(windows.device.type)
        self.model.precision = torch.get_autocast_dtype(windows.device.type)
        heard = torch.arange(_WINDOW, device=windows.device) < lengths[:, None]
        state = np.random.get_state()  # noqa: NPY002 - its layer drop draws even when it is switched off
        try:
            scores = self.model({"wav": windows[:, None], "mask": heard[:, None]})["PQ"]
        finally:
            np.random.set_state(state)  # noqa: NPY002
        return scores.float() * _PQ_DEVIATION + _PQ_MEAN


def load(path: Path) -> ProductionQuality:
    model = AesMultiOutput(proj_num_layer=5, proj_ln=True)
    model.load_state_dict(read_state(path), assign=True)
    return ProductionQuality(model)


def windows(sound: np.ndarray, rate: int) -> tuple[np.ndarray, np.ndarray]:
    """(channels, samples) as zero-padded mono windows at 16 kHz, and each one's unpadded length."""
    mono = torchaudio.functional.resample(torch.from_numpy(sound).mean(dim=0), rate, _RATE).numpy()
    lengths = np.minimum(len(mono) - np.arange(0, len(mono), _WINDOW), _WINDOW)
    return np.pad(mono, (0, -len(mono) % _WINDOW)).reshape(-1, _WINDOW), lengths
