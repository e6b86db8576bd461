"""What LongAV-Compass's metrics share: a rollout's events, its reference, its encoders and its questions."""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import ArrayLike

from streamav_utils.cases import Script, ScriptEvent
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Feature, Job, Tools
from streamav_utils.files import digest
from streamav_utils.judge.attachments import open_image
from streamav_utils.judge.questions import (
    SCORE,
    TEXT,
    Excerpt,
    Image,
    Question,
    Schema,
    Still,
    Verdict,
    fields,
)
from streamav_utils.judge.rubric_files import Rubric, load_rubrics
from streamav_utils.media import Frames, MediaInfo, Tap, View, Views, probe, read
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.extractors import CLIP_VIEW, HALF_WINDOW_S, Extractor, embed_pictures
from streamav_utils.metrics.quality import unit
from streamav_utils.models.catalogue import LONGAV_PICTURES, LONGAV_TEXTS
from streamav_utils.models.handles import Handle
from streamav_utils.profiles import Profile
from streamav_utils.timeline import Span

VIDEO = "Video"
AUDIO = "Audio"
IMAGE = "Reference image"
TOTALS = "Totals"
EXTRA = "Extras of the released evaluator"
OURS = "Our own formulas"

JUDGED = ("prompts", "event times", "judge")
ENCODED = ("prompts", "event times", "encoder")
"""What a score depends on beside the video: the judge's, and an encoder's."""

_RUBRICS = Path(__file__).parents[1] / "longav" / "rubrics"
_OFFICIAL_WIDTH = 336

muted = partial(Excerpt, kind="V", crf=32)
with_sound = partial(Excerpt, kind="AV", crf=32, sound_rate=16_000, mono=True, sound_bit_rate=96_000)


def script_of(job: Job) -> Script:
    assert isinstance(job.rollout.case, Script)
    return job.rollout.case


def event_of(clip: Clip) -> ScriptEvent:
    """Return the event that a clip shows."""
    return next(event for event in script_of(clip.job).events if event.event_id == clip.part)


def event_lines(job: Job) -> list[str]:
    """Return the events as officially listed, at the script's own times."""
    return [
        f"- {event.event_id}: {float(event.span.start_s)}-{float(event.span.end_s)}s | {event.text}"
        for event in script_of(job).events
    ]


def transitions(job: Job) -> dict[str, tuple[ScriptEvent, ScriptEvent]]:
    """Return each pair of neighbouring events, by the name of their boundary."""
    return {
        f"{left.event_id}_to_{right.event_id}": (left, right)
        for left, right in pairwise(script_of(job).events)
    }


def around_transitions(job: Job) -> dict[str, Span]:
    """Return the 2 s on each side of the point midway between two events, or the whole video if it has one."""
    spans, windows = {}, job.timeline.windows
    for name, (left, right) in transitions(job).items():
        middle_s = (windows[left.event_id].end_s + windows[right.event_id].start_s) / 2
        spans[name] = Span(
            max(middle_s - HALF_WINDOW_S, 0.0), min(middle_s + HALF_WINDOW_S, job.media.duration_s)
        )
    return spans or {"whole": job.timeline.whole}


def rubrics(tools: Tools) -> dict[str, Rubric]:
    return tools.once("longav rubrics", lambda: load_rubrics(tools.profile.longav.rubrics, _RUBRICS))


def question(
    tools: Tools, rubric: str, schema: Schema, *media: Excerpt | Still | Image, **context: Any
) -> Question:
    """Return a question under one of this benchmark's rubrics. None holds a system's name or a file's."""
    return rubrics(tools)[rubric].question(f"LongAV {rubric}", schema, *media, context=context, temperature=0)


def ratings_of(*items: str) -> Schema:
    """Return the schema of a reason, and a rating from 1 to 5 for each item."""
    return fields(reason=TEXT, **dict.fromkeys(items, SCORE))


def weighted_rating(verdict: Verdict, weights: Mapping[str, float]) -> Result:
    """Return the weighted sum of a verdict's ratings, with the ratings and the reason."""
    ratings = {item: verdict[item] for item in weights}
    return Result(
        sum(weights[item] * ratings[item] for item in weights), reason=verdict["reason"], detail=ratings
    )


def as_rating(score: float) -> float:
    """Return a score of 0 to 100 on the scale of 1 to 5."""
    return 1 + score / 25


def cosines(rows: ArrayLike, columns: ArrayLike) -> np.ndarray:
    return unit(np.atleast_2d(rows)) @ unit(np.atleast_2d(columns)).T


def pool(values: ArrayLike) -> float:
    """Return 0.8 of the mean and 0.2 of the lower quartile, of values clipped to 0-1."""
    values = np.clip(np.asarray(values, dtype=float), 0, 1)
    return float(0.8 * values.mean() + 0.2 * np.percentile(values, 25))


def encoded(
    setting: str, request: Callable[..., Any], profile: Profile, with_text: bool = False
) -> Extractor:
    """Return what `request` asks of the encoder that the profile names as `longav.<setting>`."""
    if (name := getattr(profile.longav, setting)) is None:
        raise Unavailable(f"the profile {profile.name} names no model as longav.{setting}")
    return Extractor(request, (LONGAV_PICTURES[name], *([LONGAV_TEXTS[name]] if with_text else [])))


def each_second(media: MediaInfo, span: Span, width: int, most: int | None = None) -> Frames:
    """Return a tap for a frame of each of a span's first seconds, no wider than `width`."""
    return _shrunk(media, media.resampled(span, 1)[:most], width)


def _shrunk(media: MediaInfo, indices: np.ndarray, width: int) -> Frames:
    return Frames(tuple(indices), media.scaled(width=min(width, media.width)))


def _clip_views(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.stack([CLIP_VIEW(frame) for frame in frames])]


def opening_embeddings(job: Job, encoder: Handle, span: Span, seconds: int) -> Feature:
    """Request the `embeddings` of a frame for each of a span's first seconds, shrunk first as officially."""
    return encoder.feature(
        "longav frames", [each_second(job.media, span, _OFFICIAL_WIDTH, seconds)], embed_pictures, _clip_views
    )


def frame_embeddings(encoder: Handle, indices: np.ndarray, view: View = CLIP_VIEW) -> Feature:
    return encoder.feature("longav views", [Views(tuple(indices), view)], embed_pictures)


def uniform_frames(media: MediaInfo, span: Span, count: int) -> np.ndarray:
    """Return the indices of the frames at the middles of `count` equal parts of a span."""
    return media.nearest(span.start_s + (np.arange(count) + 0.5) * span.duration_s / count)


@contextmanager
def _reference(job: Job) -> Iterator[Path]:
    """Yield the path of a case's reference. One that is missing or broken is no failure of the system's."""
    if (reference := script_of(job).reference) is None:
        raise Unavailable("the case's reference was not found; give the dataset as --cases")
    try:
        yield Path(reference)
    except (Unscored, OSError):
        raise Unavailable(
            f"the case's reference, {Path(reference).name}, cannot be read; copy it again"
        ) from None


def reference_image(job: Job) -> Image:
    with _reference(job) as path:
        open_image(image := Image(path.read_bytes()))
    return image


def reference_embedding(job: Job, encoder: Handle) -> Feature:
    """Request the `embeddings` of an I2AV case's image."""
    image = reference_image(job)
    name = f"longav image {hashlib.sha256(image.data).hexdigest()}"
    return encoder.feature(name, [], embed_pictures, lambda: _clip_views([np.asarray(open_image(image))]))


def reference_video(job: Job) -> MediaInfo:
    with _reference(job) as path:
        return probe(path, cache=job.tools.cache)


def read_reference(job: Job, tap: Tap) -> np.ndarray:
    media = reference_video(job)
    with _reference(job):
        return read(media, tap)[0]


def reference_ending(job: Job) -> list[Image]:
    """Return the reference video's frame a second before its last, and then the last."""
    media = reference_video(job)
    key = digest(["longav reference ending", 1, media.reading_hash])
    if (files := job.tools.cache.get(key)) is None:
        indices = media.nearest(media.frame_times[-1] - np.array([1, 0]))
        early, last = read_reference(job, _shrunk(media, indices, 512))
        files = {"early": _png(early), "last": _png(last)}
        job.tools.cache.put(key, files)
    return [Image(files[name].tobytes()) for name in ("early", "last")]


def _png(frame: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    PIL.Image.fromarray(frame).save(file, "PNG")
    return np.frombuffer(file.getvalue(), np.uint8)
