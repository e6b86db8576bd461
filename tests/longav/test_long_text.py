"""Outside official mode, text past CLIP's 77 tokens counts."""

from types import SimpleNamespace

import numpy as np
from open_clip.tokenizer import SimpleTokenizer

from streamav_utils.longav.embedded import _tokens


def test_a_text_that_overflows_is_read_in_pieces():
    tokenizer = SimpleTokenizer()
    tower = SimpleNamespace(tokenize=lambda texts: tokenizer(texts, 77).numpy())
    texts = ["a cat", "画面清晰锐利" * 20 + "一只狗"]
    assert np.array_equal(_tokens(tower, texts, whole=False), tower.tokenize(texts))
    read = "".join(tokenizer.decode(row[1 : row.argmax()]) for row in _tokens(tower, texts, whole=True))
    assert read.replace(" ", "") == "acat" + texts[1]
