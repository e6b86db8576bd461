"""The benchmark's arithmetic on times, verdicts, embeddings and frames. Those on sound are in `_sound`.

Embeddings are (items, dimensions) arrays of any length, and times are seconds.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamav_utils.metrics.continuity import HALF_WINDOW_S
from streamav_utils.timeline import Span

WEIGHTS = {
    "VQ": {
        "motion_naturalness": 0.3,
        "subject_integrity": 0.25,
        "artifact_control": 0.25,
        "visual_quality": 0.2,
    },
    "Cont": {
        "event_order_correctness": 0.3,
        "coverage_balance": 0.25,
        "pacing_consistency": 0.25,
        "cross_event_continuity": 0.2,
    },
    "Hol": dict.fromkeys(
        ("style_consistency", "visual_appeal", "commercial_completeness", "overall_watchability"), 0.25
    ),
    "AudQ": {"audio_event_match": 0.45, "audio_realism": 0.35, "audio_artifact_control": 0.2},
    "AudL": {
        "audio_continuity": 0.3,
        "ambience_stability": 0.25,
        "source_consistency": 0.25,
        "volume_stability": 0.2,
    },
    "Continuation": dict.fromkeys(("subject_carryover", "scene_carryover", "action_carryover"), 1 / 3),
}
"""Each rated metric's sub-items, all from 1 to 5."""

TO_100 = {"VQA": 100, "VQ": 20, "Cont": 20, "Trans": 20, "Hol": 20, "TVAlign": 100}

_TRIM = 0.125
_SHORTEST_EVENT_S = 0.05
_LONGEST_PIECE = 220
_CREDIT = {"yes": 1.0, "no": 0.0}


def scale_events(spans: Sequence[Span], video_s: float) -> list[Span]:
    """A script's times on a video: stretched if the lengths differ by over 2 s and 3%, then kept inside it."""
    script_s = spans[-1].end_s
    scale = video_s / script_s if abs(video_s - script_s) > max(2, 0.03 * script_s) else 1
    scaled = []
    for span in spans:
        start_s = max(0.0, min(span.start_s * scale, video_s - _SHORTEST_EVENT_S))
        end_s = min(max(span.end_s * scale, start_s + _SHORTEST_EVENT_S), video_s)
        scaled.append(Span(round(start_s, 6), round(end_s, 6)))
    return scaled


def boundary_window(left: Span, right: Span, video_s: float) -> Span:
    """2 s on each side of the point midway between two events."""
    middle_s = (left.end_s + right.start_s) / 2
    return Span(max(middle_s - HALF_WINDOW_S, 0.0), min(middle_s + HALF_WINDOW_S, video_s))


def uniform_times(span: Span, count: int) -> np.ndarray:
    """The middles of `count` equal parts."""
    return span.start_s + (np.arange(count) + 0.5) * span.duration_s / count


def as_rating(score: float) -> float:
    """From 0-100 to 1-5."""
    return 1 + score / 25


def as_share(rating: float) -> float:
    """From 1-5 to 0-1."""
    return (rating - 1) / 4


def weighted_rating(metric: str, ratings: Mapping[str, float]) -> float:
    return sum(weight * ratings[item] for item, weight in WEIGHTS[metric].items())


def answer_credit(answer: str | None, expected: str = "yes") -> float:
    """1 for yes and 0 for no, or the reverse where no is expected. Anything else, or nothing, is 0.5."""
    credit = _CREDIT.get((answer or "").strip().lower(), 0.5)
    return 1 - credit if expected == "no" else credit


def fulfilment(credits: Sequence[float], weights: Sequence[float]) -> float:
    """An event's weighted mean credit; the plain mean if no question has a weight."""
    return float(np.average(credits, weights=weights if any(weights) else None))


def transition_stability(detector: float, rating: float) -> float:
    """From the detector's 0-100 and the judge's 1-5."""
    return 0.7 * as_rating(detector) + 0.3 * rating


def balanced_score(scores: Mapping[str, float]) -> float:
    """The mean of the six video metrics, each put on a scale that ends at 100. NaN if one is."""
    return round(sum(scale * scores[name] for name, scale in TO_100.items()) / len(TO_100), 6)


def audio_score(scores: Mapping[str, float]) -> float:
    weights = {"AVS": 0.35, "AudQ": 0.3, "AudL": 0.35}
    return round(100 * sum(weight * as_share(scores[name]) for name, weight in weights.items()), 4)


def official_chunks(text: str) -> list[str]:
    """At most 16 pieces, split at the first of `。 . ; ；` that the text has: decimal points included."""
    text = " ".join(text.split())
    mark = next((mark for mark in "。.;；" if mark in text), None)
    return _tidy(text.split(mark) if mark else [text])[:16] or [text]


def sentences(*texts: str) -> list[str]:
    """Every sentence and clause of each text. A point before a digit ends nothing."""
    pieces = [piece for text in texts for piece in re.split(r"[。;；]|\.(?!\d)", " ".join(text.split()))]
    return _tidy(pieces) or list(texts)


def _tidy(pieces: list[str]) -> list[str]:
    """A long piece goes on in further pieces, since CLIP reads only 77 tokens."""
    tidy = []
    for piece in pieces:
        while piece := piece.strip():
            tidy.append(piece[:_LONGEST_PIECE].strip())
            piece = piece[_LONGEST_PIECE:]
    return tidy


def cosines(rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
    return _unit(rows) @ _unit(columns).T


def _unit(vectors: ArrayLike) -> np.ndarray:
    vectors = np.atleast_2d(np.asarray(vectors, dtype=float))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def pool(values: ArrayLike) -> float:
    """0.8 of the mean and 0.2 of the lower quartile, of values clipped to 0-1."""
    values = np.clip(np.asarray(values, dtype=float), 0, 1)
    return float(0.8 * values.mean() + 0.2 * np.percentile(values, 25))


def text_alignment(frames: ArrayLike, texts: ArrayLike) -> float:
    """The pool of 2.5 times each frame's best cosine with a piece of text."""
    return pool(2.5 * cosines(frames, texts).max(axis=1))


def trimmed_mean(values: ArrayLike) -> float:
    """The mean without the highest and the lowest eighth."""
    from scipy.stats import trim_mean  # slow to import, and reading results does not need it

    return float(trim_mean(values, _TRIM, axis=None))


def likeness(frames: ArrayLike, anchor_frames: ArrayLike) -> float:
    """The mean cosine between each frame and the centre of the anchor's frames."""
    return float(cosines(frames, _unit(anchor_frames).mean(axis=0)).mean())


def objective_quality(frames: np.ndarray) -> dict[str, float]:
    """Sharpness, contrast, exposure and colour of (frames, height, width, 3) uint8, as `score` on 0-1."""
    rgb = frames / 255
    grey = rgb @ [0.299, 0.587, 0.114]
    each = (1, 2)
    contrast = np.clip(4 * grey.std(axis=each), 0, 1)
    exposure = 1 - 2 * np.abs(grey.mean(axis=each) - 0.5)
    detail = np.clip(12 * sum(np.diff(grey, axis=axis).var(axis=each) for axis in each), 0, 1)
    colour = np.clip(2.5 * np.ptp(rgb, axis=3).mean(axis=each), 0, 1)
    technical = float(np.mean(0.45 * detail + 0.3 * contrast + 0.25 * exposure))
    look = float(np.mean(0.35 * contrast + 0.35 * exposure + 0.3 * colour))
    return {"score": 0.6 * technical + 0.4 * look, "technical": technical, "look": look}
