"""SmolVLM as a reader of yes/no probabilities. It never generates."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoConfig, AutoModelForImageTextToText, AutoTokenizer
from transformers.utils import logging

from streamav_utils.errors import Unavailable
from streamav_utils.models import _TYPES, undisturbed

_ANSWERS = ((" Yes", " yes"), (" No", " no"))
_LONGEST_QUESTION_TOKENS = 400


@contextmanager
def _no_progress_bar() -> Iterator[None]:
    """In a notebook the bar is a widget, which would stay in the stored output."""
    previous = logging.set_tqdm_hook(lambda make, args, kwargs: make(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


class SmolVLM:
    def __init__(self, folder: Path, device: torch.device, precision: str) -> None:
        self._device, self._dtype = device, _TYPES[precision]
        with undisturbed(), _no_progress_bar():
            if AutoConfig.from_pretrained(folder, trust_remote_code=False).model_type != "smolvlm":
                raise Unavailable("judge.model is not a SmolVLM2; serve it, and use the openai back end")
            self._tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            self._model: Any = AutoModelForImageTextToText.from_pretrained(
                folder, dtype=self._dtype, use_safetensors=True
            )
        self._model.to(device).eval()
        self._yes, self._no = ([self._ids(word)[0] for word in words] for words in _ANSWERS)

    @torch.inference_mode()
    def encode(self, frame: np.ndarray) -> np.ndarray:
        """A square (side, side, 3) uint8 frame as (tokens, width) float32 inputs to the language model."""
        pixels = torch.tensor(frame, device=self._device).permute(2, 0, 1)[None] / 127.5 - 1
        patches = self._model.model.vision_model(pixel_values=pixels.to(self._dtype)).last_hidden_state
        return self._model.model.connector(patches)[0].float().cpu().numpy()

    @torch.inference_mode()
    def probabilities(self, frames: Sequence[np.ndarray], questions: Sequence[str]) -> list[float]:
        """P(yes) / (P(yes) + P(no)) for each question about encoded frames.

        One pass serves all: the questions follow the frames in one sequence, masked from each other
        and numbered as if each came first.
        """
        pieces = [self._embed(self._ids("<|im_start|>User:"))]
        for tokens in frames:
            pieces += [
                self._embed(self._ids("<fake_token_around_image><global-img>")),
                torch.tensor(tokens, device=self._device, dtype=self._dtype),
                self._embed(self._ids("<fake_token_around_image>")),
            ]
        shared = sum(map(len, pieces))
        ending = self._ids(" Answer yes or no.<end_of_utterance>\nAssistant:")
        asked = [self._ids(text, literal=True)[:_LONGEST_QUESTION_TOKENS] + ending for text in questions]
        lengths = torch.tensor([shared, *map(len, asked)], device=self._device)
        owner = torch.repeat_interleave(lengths)
        visible = ((owner[None] == 0) | (owner[None] == owner[:, None])).tril()
        hidden = self._model.model.text_model(
            inputs_embeds=torch.cat([*pieces, *map(self._embed, asked)])[None],
            attention_mask=visible[None, None],
            position_ids=visible.sum(1)[None] - 1,
            use_cache=False,
        ).last_hidden_state[0, lengths.cumsum(0)[1:] - 1]
        yes, no = (
            (hidden.float() @ self._model.lm_head.weight[ids].float().T).logsumexp(1)
            for ids in (self._yes, self._no)
        )
        return torch.sigmoid(yes - no).tolist()

    def _ids(self, text: str, *, literal: bool = False) -> list[int]:
        """With `literal`, a user's `<image>` is seven characters and not the model's own token."""
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=literal)

    def _embed(self, ids: list[int]) -> torch.Tensor:
        return self._model.get_input_embeddings()(torch.tensor(ids, device=self._device))
