"""The quality of each interval's picture and sound: VA, VQ, PQ and AQ."""

from functools import partial
from statistics import fmean
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Feature
from streamav_utils.judge.asking import question
from streamav_utils.judge.questions import WORDS, Excerpt, Question, fields
from streamav_utils.media import Sound
from streamav_utils.metrics.asking import RATING
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import QUALITY, metric
from streamav_utils.metrics.extractors import (
    Extractor,
    as_16_bit,
    clip_embeddings,
    flag_silence,
    is_silent,
    joined,
    nearest_half_seconds,
    until_sound_ends,
)
from streamav_utils.models.catalogue import AESTHETIC_HEADS, AUDIOBOX, CLIP
from streamav_utils.models.handles import Handle
from streamav_utils.models.user_models import OtherEncoder
from streamav_utils.profiles import Profile
from streamav_utils.timeline import Span

PICTURE_QUALITIES = ("visual_fidelity", "subject_integrity", "motion_naturalness", "visual_artifacts")
SOUND_QUALITIES = ("audio_naturalness", "audio_artifacts")
_CAPTIONS = ("a beautiful photo.", "an ugly photo.")
# Three of Audiobox's windows: a longer interval is heard in pieces, which bounds memory.
_PIECE_S = 30.0


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along the last axis at length 1; a zero vector stays zero."""
    vectors = np.asarray(vectors, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def aesthetic_features(profile: Profile) -> Extractor | None:
    """Return CLIP with LAION's head, or the encoder that the profile names in their place."""
    name = profile.evaluators.VA
    if name in CLIP:
        return Extractor(_embeddings_and_head, (CLIP[name], AESTHETIC_HEADS[name]))
    return Extractor(_other_embeddings, (name,)) if name else None


def _embeddings_and_head(clip: Clip, encoder: Handle, head: Handle) -> dict[str, Feature]:
    return {"frames": clip_embeddings(clip.job, clip.span, encoder), "head": head.feature("table", [], dict)}


def _other_embeddings(clip: Clip, encoder: OtherEncoder) -> dict[str, Any]:
    frames = {"frames": encoder.embeddings(clip.job, nearest_half_seconds(clip.job, clip.span))}
    own_code = encoder.is_own_code
    return frames | ({"encoder": encoder.evaluator} if own_code else {"captions": encoder.texts(_CAPTIONS)})


@metric(
    family=QUALITY,
    direction="higher",
    range=(0, 1),
    senses="picture",
    features=aesthetic_features,
    reads=["interval", "VA evaluator", "precision"],
)
def VA(clip: Clip) -> Result:
    """Visual aesthetics.

    The mean of LAION's linear head over CLIP's embeddings of the frames at 2 fps, divided by 10.
    """
    frames, head = clip.features["frames"], clip.features.get("head")
    scores = aesthetics(frames["embeddings"], **head) if head else scores_without_head(**clip.features)
    return Result(scores.mean(), curve={"VA": (frames["times"], scores)})


def aesthetics(embeddings: np.ndarray, weight: np.ndarray, bias: float) -> np.ndarray:
    """Return LAION's score, over 10, for each of (frames, size) CLIP embeddings."""
    return (unit(embeddings) @ weight + bias) / 10


def caption_preference(embeddings: np.ndarray, captions: np.ndarray) -> np.ndarray:
    """Return how likely each of (frames, size) is to show the first of two captions, at CLIP's scale of 100."""
    first, second = unit(captions) @ unit(embeddings).T
    return 1 / (1 + np.exp(100 * (second - first)))


def scores_without_head(frames: Value, captions: Value | None = None, encoder: str = "") -> np.ndarray:
    """Return another model's preference between two captions, or the scores that a user's code gave."""
    if captions:
        return caption_preference(frames["embeddings"], captions["embeddings"])
    if frames["embeddings"].shape[1] != 1:
        raise Unscored(f"for VA, {encoder} must give each frame one score from 0 to 1")
    return frames["embeddings"][:, 0]


def ask_picture_quality(clip: Clip) -> Question:
    schema = fields(**dict.fromkeys(PICTURE_QUALITIES, RATING), reason=WORDS)
    return question(clip.job.tools, "VQ", schema, Excerpt(clip.span, "V"))


@metric(
    family=QUALITY,
    direction="higher",
    range=(1, 5),
    senses="picture",
    ask=ask_picture_quality,
    reads=["interval"],
)
def VQ(clip: Clip) -> Result:
    """Visual quality.

    The mean of the judge's four ratings of the muted picture: fidelity, subjects, motion and artefacts.
    """
    ratings = {name: clip.verdict[name] for name in PICTURE_QUALITIES}
    return Result(fmean(ratings.values()), reason=clip.verdict.reason, detail=ratings)


def audiobox_windows(profile: Profile) -> Extractor | None:
    """Return Audiobox's `scores` of consecutive windows of 10 s, with their `lengths` in samples."""
    return Extractor(_sound_pieces, (AUDIOBOX,), hears=True) if profile.evaluators.PQ else None


def _sound_pieces(clip: Clip, audiobox: Handle) -> list[Feature]:
    assert clip.job.media.audio
    arrange = partial(_cut_windows, clip.job.media.audio.rate)
    starts = np.arange(clip.span.start_s, until_sound_ends(clip.job, clip.span).end_s - 1e-6, _PIECE_S)
    pieces = [Span(start, min(start + _PIECE_S, clip.span.end_s)) for start in starts.tolist()]
    return [audiobox.feature("windows", [Sound(piece)], _score_windows, arrange) for piece in pieces]


def _cut_windows(rate: int, sound: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    from streamav_utils.models.audiobox import windows

    samples, lengths = windows(as_16_bit(sound), rate) if sound.size else (np.zeros(0), np.zeros(0))
    return samples, lengths, is_silent(sound)


def _score_windows(run: Any, samples: np.ndarray, lengths: np.ndarray, silent: bool) -> Value:
    return {
        "scores": run(samples, lengths) if samples.size else samples,
        "lengths": lengths,
        "silent": silent,
    }


@metric(
    family=QUALITY,
    direction="higher",
    range=(1, 10),
    senses="sound",
    needs=["sound"],
    features=audiobox_windows,
    reads=["interval", "PQ evaluator", "precision"],
)
def PQ(clip: Clip) -> Result:
    """Production quality.

    The mean of Audiobox Aesthetics' scores of consecutive 10 s windows, weighted by their lengths.
    """
    scores, lengths = joined(clip.features, "scores"), joined(clip.features, "lengths")
    if not len(scores):
        raise NotApplicable("too short: no sound could be decoded here")
    result = Result(np.average(scores, weights=lengths), detail={"windows": scores.astype(float).round(4)})
    return flag_silence(result, all(piece["silent"] for piece in clip.features))


def ask_sound_quality(clip: Clip) -> Question:
    schema = fields(**dict.fromkeys(SOUND_QUALITIES, RATING), reason=WORDS)
    return question(clip.job.tools, "AQ", schema, Excerpt(clip.span, "AV"))


@metric(
    family=QUALITY,
    direction="higher",
    range=(1, 5),
    senses="sound",
    needs=["sound"],
    ask=ask_sound_quality,
    reads=["interval"],
)
def AQ(clip: Clip) -> Result:
    """Audio quality.

    The mean of the judge's two ratings of the sound: naturalness and artefacts.
    """
    ratings = {name: clip.verdict[name] for name in SOUND_QUALITIES}
    return Result(fmean(ratings.values()), reason=clip.verdict.reason, detail=ratings)
