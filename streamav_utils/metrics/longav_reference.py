"""LongAV-Compass's metrics that hold a video to its reference, and ours that hold its events to one another."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamav_utils.errors import NotApplicable, Unavailable
from streamav_utils.features import Feature, Job, require_sound
from streamav_utils.judge.questions import Question
from streamav_utils.media import Views
from streamav_utils.metrics import alignment
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import metric
from streamav_utils.metrics.extractors import CLIP_VIEW, DINOV2_VIEW, Extractor, embed_pictures, joined
from streamav_utils.metrics.longav_parts import (
    ENCODED,
    IMAGE,
    JUDGED,
    OURS,
    cosines,
    encoded,
    event_of,
    frame_embeddings,
    muted,
    opening_embeddings,
    pool,
    question,
    ratings_of,
    read_reference,
    reference_embedding,
    reference_ending,
    reference_image,
    reference_video,
    uniform_frames,
    weighted_rating,
)
from streamav_utils.metrics.quality import unit
from streamav_utils.models.handles import Handle
from streamav_utils.profiles import Profile
from streamav_utils.timeline import Span

CARRYOVER_WEIGHTS = dict.fromkeys(("subject_carryover", "scene_carryover", "action_carryover"), 1 / 3)
FRAMES_AN_EVENT = 8
TO_THE_IMAGE = {"family": IMAGE, "track": "I2AV", "direction": "higher"}
_OPENING_S, _IDENTITY_FRAMES = 4, 4
COSINE = {"family": OURS, "direction": "higher", "range": (-1, 1), "by_duration": True}


def events_with(reference: Callable[[Job], object], job: Job, most: int | None = None) -> dict[str, Span]:
    """Return a video's first events, or the whole video as one part if its reference cannot be read."""
    try:
        reference(job)
    except Unavailable:
        return {"whole": job.timeline.whole}
    return dict(list(job.timeline.windows.items())[:most])


def image_and_first_frame(clip: Clip, encoder: Handle) -> list[Feature]:
    return [reference_embedding(clip.job, encoder), opening_embeddings(clip.job, encoder, clip.span, 1)]


@metric(
    **TO_THE_IMAGE,
    range=(0, 1),
    per=partial(events_with, reference_image, most=1),
    features=partial(encoded, "clip", image_and_first_frame),
    reads=[*ENCODED, "reference"],
)
def IV1(clip: Clip) -> float:
    """First-frame anchoring.

    The CLIP cosine between the reference image and the first frame.
    """
    image, frame = clip.features
    return pool(cosines(frame["embeddings"], image["embeddings"]))


def image_and_openings(clip: Clip, encoder: Handle) -> list[Feature]:
    openings = [opening_embeddings(clip.job, encoder, span, 3) for span in clip.windows.values()]
    return [reference_embedding(clip.job, encoder), *openings]


@metric(
    **TO_THE_IMAGE,
    range=(0, 1),
    per="whole",
    by_duration=True,
    features=partial(encoded, "clip", image_and_openings),
    reads=[*ENCODED, "reference"],
)
def ImgAlign(clip: Clip) -> float:
    """Image alignment.

    The CLIP cosines between the reference image and the first 3 s of every event, pooled.
    """
    image, *openings = clip.features
    return pool(cosines(joined(openings), image["embeddings"]))


def opening(job: Job) -> dict[str, Span]:
    """Return the first seconds of the first event. In V2AV, they are the first that the system made itself."""
    name, first = next(iter(job.timeline.windows.items()))
    return {name: Span(first.start_s, min(first.end_s, first.start_s + _OPENING_S))}


def ask_continuation(clip: Clip) -> Question:
    ending, excerpt = reference_ending(clip.job), muted(clip.span, fps=4, max_width=512)
    schema, event = ratings_of(*CARRYOVER_WEIGHTS), event_of(clip).text
    return question(clip.job.tools, "Continuation", schema, *ending, excerpt, event=event)


@metric(
    family=OURS,
    track="V2AV",
    direction="higher",
    range=(1, 5),
    per=opening,
    ask=ask_continuation,
    reads=[*JUDGED, "reference"],
)
def Continuation(clip: Clip) -> Result:
    """Continuation of the reference video (ours).

    The mean of the judge's ratings of how the subject, scene and action carry over from the reference's end.
    """
    return weighted_rating(clip.verdict, CARRYOVER_WEIGHTS)


def reference_and_event(clip: Clip, encoder: Handle) -> list[Feature]:
    job, media = clip.job, reference_video(clip.job)
    views = Views(tuple(uniform_frames(media, Span(0, media.duration_s), FRAMES_AN_EVENT)), CLIP_VIEW)
    name = f"longav video {media.reading_hash}"
    reference = encoder.feature(name, [], embed_pictures, lambda: [read_reference(job, views)])
    return [reference, frame_embeddings(encoder, uniform_frames(job.media, clip.span, FRAMES_AN_EVENT))]


@metric(
    **COSINE,
    track="V2AV",
    per=partial(events_with, reference_video),
    features=partial(encoded, "clip", reference_and_event),
    reads=[*ENCODED, "reference"],
)
def Style(clip: Clip) -> float:
    """Style consistency with the reference video (ours).

    The mean CLIP cosine between an event's frames and the centre of the reference's.
    """
    reference, event = clip.features
    return likeness(event["embeddings"], reference["embeddings"])


def likeness(frames: np.ndarray, anchor_frames: np.ndarray) -> float:
    """Return the mean cosine between each frame's embedding and the centre of the anchor's."""
    return float(cosines(frames, unit(anchor_frames).mean(axis=0)).mean())


def later_events(job: Job) -> dict[str, Span]:
    """Return each event but the first, or the whole video if it has one event."""
    return job.timeline.updates or {"whole": job.timeline.whole}


def first_and_this_event(clip: Clip, encoder: Handle) -> list[Feature]:
    if clip.part == "whole":
        raise NotApplicable("the script has one event, so there is no later one to compare with it")
    spans = next(iter(clip.windows.values())), clip.span
    frames = (uniform_frames(clip.job.media, span, _IDENTITY_FRAMES) for span in spans)
    return [frame_embeddings(encoder, indices, DINOV2_VIEW) for indices in frames]


@metric(
    **COSINE, per=later_events, features=partial(encoded, "identity", first_and_this_event), reads=ENCODED
)
def Identity(clip: Clip) -> float:
    """Subject consistency across events (ours).

    The mean DINOv2 cosine between an event's frames and the centre of the first event's.
    """
    first, event = clip.features
    return likeness(event["embeddings"], first["embeddings"])


def events_with_sound(job: Job) -> dict[str, Span]:
    """Return a video's events. A silent system is never incomplete, whatever models the profile has."""
    require_sound(job, job.timeline.whole)
    return job.timeline.windows


def agreement_features(profile: Profile) -> Extractor:
    return replace(encoded("agreement", alignment.official_windows, profile), hears=True)


@metric(**COSINE, per=events_with_sound, features=agreement_features, reads=ENCODED)
def EventAV(clip: Clip) -> Result:
    """Audio-video agreement per event (ours).

    StreamAV-Bench's AVAlign, on each event.
    """
    return alignment.AVAlign(clip)
