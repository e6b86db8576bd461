"""Whisper, as a transcriber that gives no words for sound that holds none."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import nn
from transformers import (
    GenerationConfig,
    WhisperConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
)
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from streamav_utils.models.checkpoints import load_transformers_model, quiet_transformers, read_state

_RATE = 16_000
# Whisper takes 30 s, but judges a piece as a whole: in a long one, music or a loop hides a clear line.
_LONGEST_S, _CUT_AFTER_S = 10, 5
_LANGUAGES = ("<|en|>", "<|de|>", "<|es|>", "<|fr|>", "<|it|>", "<|pt|>")
# Whisper's own three limits. It drops a piece only when the first two both fail, which lets "you" and
# "Thank you" through on noise; here any one is enough.
_NO_SPEECH_ABOVE, _LOG_PROBABILITY_BELOW, _REPETITIVE_ABOVE = 0.6, -1.0, 2.4
# An animal's cry can pass all three, but Whisper then both doubts that it is speech and knows no language.
_DOUBT_ABOVE, _LANGUAGE_BELOW = 0.25, 0.5
_MOST_TOKENS = 128


class Heard(NamedTuple):
    """The words in a piece of sound. They are None if it may be speech that Whisper cannot write down."""

    words: str | None
    english: bool = True


class Whisper(nn.Module):
    """Whisper with its tokenizer and its English text normaliser."""

    def __init__(
        self, weights: Path, config: Path, generation: Path, tokenizer: Path, spellings: Path
    ) -> None:
        super().__init__()
        self.whisper = load_transformers_model(
            WhisperForConditionalGeneration, WhisperConfig.from_json_file(config), read_state(weights)
        )
        # Untied, so that the token embeddings stay fp32 when `Runner` narrows the linear layers.
        self.whisper.proj_out.weight = nn.Parameter(self.whisper.proj_out.weight.detach())
        self.whisper.generation_config = GenerationConfig.from_dict(json.loads(generation.read_bytes()))
        self._spectrogram = WhisperFeatureExtractor(self.whisper.config.num_mel_bins)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._numerals = [
            token for text, token in self._tokenizer.get_vocab(False).items() if re.search("[0-9]", text)
        ]
        # Whisper's own, applied before words are compared: case, punctuation, contractions and numbers.
        self.normalize_english = EnglishTextNormalizer(json.loads(spellings.read_bytes()))

    def transcribe(self, sound: np.ndarray) -> list[Heard]:
        """Return the words in each piece of mono sound at 16 kHz. Outside English, numbers are spelt out."""
        precision = self.whisper.proj_out.weight.dtype
        narrow = precision != torch.float32
        with (
            torch.inference_mode(),
            torch.autocast(self.whisper.device.type, precision if narrow else None, narrow),
        ):
            return [self._hear(piece) for piece in pieces(sound) if piece.any()]

    def _hear(self, sound: np.ndarray) -> Heard:
        """Transcribe one piece, unless Whisper doubts that it is speech in a language that it writes well."""
        whisper, settings = self.whisper, self.whisper.generation_config
        mel = self._spectrogram(sound, sampling_rate=_RATE, return_tensors="pt").input_features
        heard = whisper.get_encoder()(mel.to(whisper.device))
        start = torch.tensor([[settings.decoder_start_token_id]], device=whisper.device)
        first = whisper(encoder_outputs=heard, decoder_input_ids=start).logits[0, 0].softmax(0)
        no_speech = first[settings.no_timestamps_token_id - 1]
        language = max(settings.lang_to_id, key=lambda name: first[settings.lang_to_id[name]])
        no_language = first[settings.lang_to_id[language]] < _LANGUAGE_BELOW
        if no_speech > (_DOUBT_ABOVE if no_language or language not in _LANGUAGES else _NO_SPEECH_ABOVE):
            return Heard("")
        if language not in _LANGUAGES:
            return Heard(None)
        english = language == "<|en|>"
        with quiet_transformers():  # `generate` warns about arguments that it passes to itself
            said = whisper.generate(
                encoder_outputs=heard,
                language=language,
                task="transcribe",
                suppress_tokens=settings.suppress_tokens + ([] if english else self._numerals),
                max_new_tokens=_MOST_TOKENS,
                return_dict_in_generate=True,
                output_scores=True,
            )
        text = self._tokenizer.decode(said.sequences[0].tolist()).strip()
        sureness = whisper.compute_transition_scores(
            said.sequences, said.scores, normalize_logits=True
        ).mean()
        repetition = len(text.encode()) / len(zlib.compress(text.encode()))
        if sureness < _LOG_PROBABILITY_BELOW:  # only in English is that a sign of garbled speech
            return Heard("" if english and not no_language else None)
        return Heard(None if repetition > _REPETITIVE_ABOVE else text, english)


def pieces(sound: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the sound in pieces of up to 10 s, each cut at a quiet tenth of a second to keep words whole."""
    step = _RATE // 10
    while len(sound) > _LONGEST_S * _RATE:
        energy = np.square(sound[_CUT_AFTER_S * _RATE : _LONGEST_S * _RATE]).reshape(-1, step).sum(axis=1)
        cut = _CUT_AFTER_S * _RATE + int(energy.argmin()) * step + step // 2
        yield sound[:cut]
        sound = sound[cut:]
    yield sound
