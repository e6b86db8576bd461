"""VA, PQ, AVAlign and AVSync, from their models' outputs. Times are in seconds."""

import numpy as np

OFFSETS_S = np.arange(-10, 11) / 5
"""What each of Synchformer's 21 classes means. Positive is sound early."""


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis at length 1; a zero vector stays zero."""
    vectors = np.asarray(vectors, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def aesthetics(embeddings: np.ndarray, weight: np.ndarray, bias: float) -> np.ndarray:
    """LAION's linear head on each unit CLIP embedding of (frames, size), over 10. VA is their mean."""
    return (unit(embeddings) @ weight + bias) / 10


def caption_preference(embeddings: np.ndarray, captions: np.ndarray) -> np.ndarray:
    """How likely each of (frames, size) is to show the first of two captions, at CLIP's scale of 100."""
    first, second = unit(captions) @ unit(embeddings).T
    return 1 / (1 + np.exp(100 * (second - first)))


def production_quality(scores: np.ndarray, lengths: np.ndarray) -> float:
    """PQ: the mean of Audiobox's scores of consecutive windows, weighted by their lengths."""
    return float(np.average(scores, weights=lengths))


def alignment(video: np.ndarray, audio: np.ndarray) -> float:
    """AVAlign: the cosine between the mean unit embedding of the picture's views and that of the sound's.

    Both are (..., size), and need not have as many rows.
    """
    seen, heard = (unit(unit(x).reshape(-1, x.shape[-1]).mean(axis=0)) for x in (video, audio))
    return float(seen @ heard)


def likeliest_offsets(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signed offset of each window of (windows, 21), and its probability. AVSync is the mean |offset|."""
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return OFFSETS_S[logits.argmax(axis=-1)], 1 / odds.sum(axis=-1)
