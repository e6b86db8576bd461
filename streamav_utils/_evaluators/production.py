"""PQ and its drift: Audiobox Aesthetics."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from streamav_utils._evaluators.intervals import per_interval
from streamav_utils._evaluators.sound import as_16_bit, flag_silence, heard, is_silent
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Feature, Job, Planned, Score, require_sound
from streamav_utils.media import Sound
from streamav_utils.metrics.quality import production_quality
from streamav_utils.models.catalogue import AUDIOBOX
from streamav_utils.models.handles import handle
from streamav_utils.timeline import Span

# Three of the model's windows: a longer interval is heard in pieces, which bounds memory.
_PIECE_S = 30.0


def plan(job: Job) -> Iterator[Planned]:
    if job.wants("PQ", "PQ-D") and job.tools.profile.evaluators.PQ:
        yield from per_interval(
            job, "PQ", handle(job.tools, AUDIOBOX).evaluator, partial(features, job), score
        )


def features(job: Job, span: Span) -> list[Feature]:
    """Values hold `scores` and `lengths` (in samples) for consecutive windows of 10 s."""
    require_sound(job, span)
    assert job.media.audio
    compute = partial(_windows, job.media.audio.rate)
    starts = np.arange(span.start_s, heard(job, span).end_s - 1e-6, _PIECE_S).tolist()
    pieces = [Span(start, min(start + _PIECE_S, span.end_s)) for start in starts]
    return [handle(job.tools, AUDIOBOX).feature("windows", [Sound(piece)], compute) for piece in pieces]


def _windows(rate: int, run: Any, sound: np.ndarray) -> Value:
    from streamav_utils.models import audiobox as models

    if not sound.size:
        return {"scores": np.zeros(0), "lengths": np.zeros(0), "silent": True}
    samples, lengths = models.windows(as_16_bit(sound), rate)
    return {"scores": run(samples, lengths), "lengths": lengths, "silent": is_silent(sound)}


def score(*pieces: Value) -> Score:
    scores, lengths = (np.concatenate([piece[name] for piece in pieces]) for name in ("scores", "lengths"))
    if not len(scores):
        raise NotApplicable("too short: no sound could be decoded here")
    detail = {"windows": scores.astype(float).round(4)}
    return flag_silence(Score(production_quality(scores, lengths), detail=detail), *pieces)
