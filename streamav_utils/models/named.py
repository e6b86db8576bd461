"""Encoders that a profile names from outside the catalogue: transformers' and open_clip's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from streamav_utils.errors import Unavailable
from streamav_utils.models.runner import Runner
from streamav_utils.models.weights import is_open_clip

_FRAMES_AT_ONCE = 32


class NamedEncoder:
    """An image encoder loaded by its name, with its text encoder if it has one.

    `name` is a hub id or a folder for transformers, or `ARCHITECTURE:TAG` or `hf-hub:ID` for open_clip.
    Each model prepares the frames with its own published resizing and colours, and runs in fp32.
    """

    def __init__(self, name: str, revision: str | None, device: torch.device, batch_size: int | None) -> None:
        self._name = name
        self._embed_texts: Callable[[list[str]], torch.Tensor] | None = None
        network = self._open_clip(name) if is_open_clip(name) else self._transformers(name, revision)
        self._run = Runner(network, device, "fp32", batch_size)

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        """Return (frames, size) embeddings of (frames, height, width, RGB) uint8 frames."""
        batches = np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE))
        prepared = (self._prepare([Image.fromarray(frame) for frame in batch]) for batch in batches)
        return np.concatenate([self._run(pixels, forward=self._embed_pixels) for pixels in prepared])

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """Return (texts, size) embeddings. Raises `Unavailable` if the model has no text encoder."""
        if self._embed_texts is None:
            raise Unavailable(
                f"{self._name} cannot read text; name a model like CLIP or SigLIP, or file.py:Name"
            )
        with torch.inference_mode():
            return self._embed_texts(list(texts)).float().cpu().numpy()

    def _open_clip(self, name: str) -> torch.nn.Module:
        """Load a model with open_clip, and set how it prepares and embeds its inputs."""
        import open_clip

        architecture, tag = (name, None) if name.startswith("hf-hub:") else name.split(":", 1)
        # OpenAI's weights need QuickGELU, and open_clip only warns when the architecture's name lacks it.
        quick = bool(tag and open_clip.get_pretrained_cfg(architecture, tag).get("quick_gelu"))
        model, _, prepare = open_clip.create_model_and_transforms(architecture, tag, force_quick_gelu=quick)
        self._prepare = lambda pictures: np.stack([prepare(picture) for picture in pictures])
        self._embed_pixels = model.encode_image
        self._embed_texts = lambda texts: model.encode_text(
            open_clip.get_tokenizer(architecture)(texts).to(self._run.device)
        )
        return model

    def _transformers(self, name: str, revision: str | None) -> torch.nn.Module:
        """Load a model with transformers, and set how it prepares and embeds its inputs."""
        from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

        model: Any = AutoModel.from_pretrained(name, revision=revision, trust_remote_code=False)
        if model.config.model_type in ("vit", "deit"):
            model.pooler = None  # their published checkpoints leave it at random
        processor = AutoImageProcessor.from_pretrained(name, revision=revision, trust_remote_code=False)
        self._prepare = lambda pictures: processor(pictures, return_tensors="pt")["pixel_values"].numpy()
        self._embed_pixels = lambda pixels: _pooled(
            getattr(model, "get_image_features", model)(pixel_values=pixels)
        )

        def embed_texts(texts: list[str]) -> torch.Tensor:
            length = model.config.text_config.max_position_embeddings
            tokenize = AutoTokenizer.from_pretrained(name, revision=revision)
            tokens = tokenize(texts, padding="max_length", max_length=length, return_tensors="pt")
            return _pooled(model.get_text_features(**tokens.to(self._run.device)))

        self._embed_texts = embed_texts if hasattr(model, "get_text_features") else None
        return model


def _pooled(output: Any) -> torch.Tensor:
    """Return one vector for each input: the model's own pooling, or else its class token."""
    if isinstance(output, torch.Tensor):
        return output
    pooled = output.get("pooler_output")
    return output["last_hidden_state"][:, 0] if pooled is None else pooled.flatten(1)
