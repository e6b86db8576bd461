"""TextAlign, UpdateSeen, UpdateDelay and QualityLoss, from SigLIP 2's embeddings of frames and texts.

Frames are (frames, size) at 1 fps, and texts (texts, size). `docs/following.md` says which clips the
settings were chosen on.
"""

from typing import NamedTuple

import numpy as np

from streamav_utils.metrics.quality import unit

BEFORE_S = 3.0
SEEN_GAIN = 0.03
RELATED_COSINE = 0.10
UNSEEN = "cannot tell whether the update was followed: the model sees new objects and scenes, and few actions"
OPPOSITES = (
    ("a sharp image.", "a blurry image."),
    ("an image with natural colors.", "an image with oversaturated colors."),
    ("a clean image.", "a noisy, distorted image."),
    ("a sharp, detailed video frame", "a blurry, smeared video frame"),
    ("a video frame with natural colors", "an oversaturated, overexposed video frame"),
    ("a clean video frame", "a noisy video frame with artifacts"),
)


class Sighting(NamedTuple):
    """The `sentence` (an index) that gained most, and its `gains` at each frame."""

    sentence: int
    gains: np.ndarray
    held_gain: float
    seen_s: float


def cosines(frames: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """(frames, texts). TextAlign is their mean, over an interval's frames and its prompt's sentences."""
    return unit(frames) @ unit(texts).T


def sighting(
    times: np.ndarray, switch_s: float, new: np.ndarray, old: np.ndarray, endings: np.ndarray
) -> Sighting | None:
    """When the picture comes to match one of an update's sentences; None if it is not seen to.

    `new` and `old` are (frames, sentences) cosines to the update and to the prompt before it, from one frame
    or more before the switch to two or more after. A sentence's gain is its rise over its best frame before
    the switch, and no more than its rise against the old prompt. Where `endings` is true, a fall
    under its worst counts too. A gain counts if it holds for two frames, so that a flash is no response.

    >>> new, old = np.array([[0.1], [0.1], [0.1], [0.2], [0.2]]), np.full((5, 1), 0.15)
    >>> sighting(np.arange(5.0), 2, new, old, np.array([False])).seen_s
    3.0
    """
    before = times < switch_s

    def rise(values: np.ndarray) -> np.ndarray:
        return values - values[before].max(axis=0)

    gains = np.minimum(rise(new), rise(new - old.mean(axis=1, keepdims=True)))
    gains = np.where(endings, np.maximum(gains, rise(-new)), gains)
    held = np.minimum(gains[~before][:-1], gains[~before][1:])
    sentence = int(held.max(axis=0).argmax())
    best = float(held[:, sentence].max())
    # Cosines to a text that has nothing to do with the picture wander too, but stay low.
    if best < SEEN_GAIN or new.max() < RELATED_COSINE:
        return None
    halfway = int(np.argmax(held[:, sentence] >= best / 2))
    return Sighting(sentence, gains[:, sentence], best, float(times[~before][halfway]))


def quality(frames: np.ndarray, good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """(frames, pairs): 100 x how much closer a frame is to a pair's good caption than to its bad one.

    QualityLoss is the first interval's mean less the last's.
    """
    return 100 * (cosines(frames, good) - cosines(frames, bad))
