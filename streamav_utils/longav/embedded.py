"""The metrics that compare embeddings: TVAlign, IV1 and ImgAlign, and our Style, Identity and EventAV."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from streamav_utils._evaluators.aesthetics import CLIP_VIEW
from streamav_utils._evaluators.alignment import alignment_features, alignment_score
from streamav_utils._evaluators.consistency import SMALL_VIEW
from streamav_utils._evaluators.sound import flag_partial_sound
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Feature, Planned, Score, require_sound, unscored
from streamav_utils.files import digest
from streamav_utils.judge.attachments import open_image
from streamav_utils.longav import formulas
from streamav_utils.longav.job import EventJob
from streamav_utils.longav.models import embedded, models_for
from streamav_utils.media import Views
from streamav_utils.models.handles import Handle, all_or_none, handle, with_cached_precision
from streamav_utils.timeline import Span

_OFFICIAL_WIDTH = 336
_FRAMES_AT_ONCE = 60
_CLIP_FRAMES = 8
_IDENTITY_FRAMES = 4

_Part = tuple[str, Span, Sequence[Feature] | Unscored, Callable[..., Score | float]]
"""A part's name and span, its features or why it has none, and the formula that takes their values."""


def plan(job: EventJob) -> Iterator[Planned]:
    for metric in filter(job.wants, embedded(job.mode)):
        name = "none"
        try:
            if metric == "EventAV":  # a silent system is never incomplete, whatever the profile
                require_sound(job, job.timeline.whole)
            encoders = [handle(job.tools, model) for model in models_for(job.tools.profile, metric, job.mode)]
            name = encoders[-1].evaluator
            parts = list(_PARTS[metric](job, *encoders))
        except Unscored as why:
            yield unscored(metric, job.timeline.whole, name, why)
            continue
        for part, span, features, score in parts:
            if isinstance(features, Unscored):
                yield unscored(metric, span, name, features, part)
            else:
                planned = Planned(metric, part, span, name, tuple(all_or_none(features)), score)
                planned = with_cached_precision(job, planned)
                yield flag_partial_sound(job, planned) if metric == "EventAV" else planned


def _embed(run: Any, pictures: np.ndarray) -> Value:
    output = run(pictures)
    return {"embeddings": output[:, 0] if output.ndim == 3 else output}  # DINOv2's class token


def _embed_frames(run: Any, frames: Sequence[np.ndarray]) -> Value:
    return _embed(run, np.stack([CLIP_VIEW(frame) for frame in frames]))


def _opening(job: EventJob, encoder: Handle, span: Span, seconds: int) -> Feature:
    """A frame for each of a span's first seconds, shrunk first as officially."""
    return encoder.feature("longav frames", [job.each_second(span, _OFFICIAL_WIDTH, seconds)], _embed_frames)


def _views(encoder: Handle, indices: np.ndarray) -> Feature:
    return encoder.feature("longav views", [Views(tuple(indices), CLIP_VIEW)], _embed)


def _spread(job: EventJob, span: Span, count: int) -> np.ndarray:
    return job.media.nearest(formulas.uniform_times(span, count))


def _stacked(values: Sequence[Value]) -> np.ndarray:
    return np.concatenate([value["embeddings"] for value in values])


def _tokens(tower: Any, texts: list[str], whole: bool) -> np.ndarray:
    """A row for each text. With `whole`, one that leaves no room for padding (id 0 or 1) is read in halves."""
    rows = []
    for text, row in zip(texts, tower.tokenize(texts), strict=True):
        halves = [text[: len(text) // 2], text[len(text) // 2 :]]
        rows += list(_tokens(tower, halves, whole)) if whole and row[-1] > 1 else [row]
    return np.stack(rows)


def _text_alignment(job: EventJob, pictures: Handle, words: Handle) -> Iterator[_Part]:
    whole, script = job.timeline.whole, job.script
    if job.official:
        texts = formulas.official_chunks("\n".join([str(script.prompt), *job.event_lines]))
        frames, seen = [_opening(job, pictures, whole, 24)], Span(0.0, min(whole.end_s, 24))
    else:
        texts = formulas.sentences(str(script.prompt), *(event.text for event in script.events))
        indices, seen = job.media.resampled(whole, 1), whole
        pieces = np.split(indices, range(_FRAMES_AT_ONCE, len(indices), _FRAMES_AT_ONCE))
        frames = [_views(pictures, piece) for piece in pieces]
    text = words.feature(
        f"longav {'text' if job.official else 'whole text'} {digest(texts)}",
        [],
        lambda run: _embed(run, _tokens(run.network, texts, whole=not job.official)),
    )

    def score(said: Value, *shown: Value) -> Score:
        embeddings = _stacked(shown)
        value = formulas.text_alignment(embeddings, said["embeddings"])
        return Score(value, detail={"frames": len(embeddings), "texts": texts})

    yield "whole", seen, [text, *frames], score


def _reference_image(job: EventJob, encoder: Handle) -> Feature:
    image = job.reference_image()
    name = f"longav image {hashlib.sha256(image.data).hexdigest()}"
    return encoder.feature(name, [], lambda run: _embed_frames(run, [np.asarray(open_image(image))]))


def _pooled(reference: Value, *frames: Value) -> float:
    return formulas.pool(formulas.cosines(_stacked(frames), reference["embeddings"]))


def _trimmed(reference: Value, frames: Value) -> float:
    return formulas.trimmed_mean(formulas.cosines(frames["embeddings"], reference["embeddings"]))


def _likeness(anchor: Value, frames: Value) -> float:
    return formulas.likeness(frames["embeddings"], anchor["embeddings"])


def _first_frame(job: EventJob, encoder: Handle) -> Iterator[_Part]:
    event, span = job.events[0]
    yield event.event_id, span, [_reference_image(job, encoder), _opening(job, encoder, span, 1)], _pooled


def _image_alignment(job: EventJob, encoder: Handle) -> Iterator[_Part]:
    reference = _reference_image(job, encoder)
    if job.official:
        openings = [_opening(job, encoder, span, 3) for _, span in job.events]
        yield "whole", job.timeline.whole, [reference, *openings], _pooled
        return
    for event, span in job.events:
        yield event.event_id, span, [reference, _views(encoder, _spread(job, span, _CLIP_FRAMES))], _trimmed


def _style(job: EventJob, encoder: Handle) -> Iterator[_Part]:
    media = job.reference_video()
    times = formulas.uniform_times(Span(0, media.duration_s), _CLIP_FRAMES)
    reference = encoder.feature(
        f"longav video {media.reading_hash}",
        [],
        lambda run: _embed(run, job.read_reference(Views(tuple(media.nearest(times)), CLIP_VIEW))),
    )
    for event, span in job.events:
        yield event.event_id, span, [reference, _views(encoder, _spread(job, span, _CLIP_FRAMES))], _likeness


def _identity(job: EventJob, encoder: Handle) -> Iterator[_Part]:
    """The first event is the anchor, and has no value of its own."""
    if len(job.events) < 2:
        raise NotApplicable("one event, so none to compare it with")
    taps = [Views(tuple(_spread(job, span, _IDENTITY_FRAMES)), SMALL_VIEW) for _, span in job.events]
    anchor, *later = (encoder.feature("longav views", [tap], _embed) for tap in taps)
    for (event, span), frames in zip(job.events[1:], later, strict=True):
        yield event.event_id, span, [anchor, frames], _likeness


def _agreement(job: EventJob, _: Handle) -> Iterator[_Part]:
    for event, span in job.events:
        try:
            yield event.event_id, span, alignment_features(job, span), alignment_score
        except NotApplicable as why:
            yield event.event_id, span, why, alignment_score


_PARTS: dict[str, Callable[..., Iterator[_Part]]] = {
    "TVAlign": _text_alignment,
    "IV1": _first_frame,
    "ImgAlign": _image_alignment,
    "Style": _style,
    "Identity": _identity,
    "EventAV": _agreement,
}
