"""Outside official mode, text past CLIP's 77 tokens counts."""

import numpy as np
from open_clip.tokenizer import SimpleTokenizer

from streamav_utils.models.clip import OpenAIText


class TokenizerOnly(OpenAIText):
    def __init__(self):
        self._tokenizer = SimpleTokenizer()


def test_a_text_that_overflows_is_read_in_pieces():
    encoder, long = TokenizerOnly(), "画面清晰锐利" * 20 + "一只狗"
    assert np.array_equal(encoder.tokens("a cat"), encoder.tokenize(["a cat"]))
    read = "".join(encoder._tokenizer.decode(row[1 : row.argmax()]) for row in encoder.tokens(long))
    assert read.replace(" ", "") == long
