"""A question's media: what to take from the decode, the files that are sent, and their tokens."""

import hashlib
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import PIL.Image
import PIL.ImageOps

from streamav_utils.errors import Unscored
from streamav_utils.judge.questions import Excerpt, Image, Question, Still
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import Attachment
from streamav_utils.media import Frames, MediaInfo, Picture, Soundtrack, Tap, mux

VLLM_FRAMES = 32  # What vLLM keeps of a video unless it is started otherwise.
_CHARACTERS_PER_TOKEN = 4
_FRAMES_PER_IMAGE = 16  # Gemini 3 spends 1,120 tokens on an image and 70 on a frame of video.


def media_record(item: Excerpt | Still | Image) -> dict[str, Any]:
    """Return a clip or an image as JSON, for cache keys and stored requests."""
    if isinstance(item, Image):
        return {"image_sha256": hashlib.sha256(item.data).hexdigest()}
    return vars(item) | ({"span": list(item.span)} if isinstance(item, Excerpt) else {})


def frame_count(question: Question) -> int:
    """Return the number of frames in the question's longest clip."""
    clips = [item for item in question.media if isinstance(item, Excerpt) and item.kind != "A"]
    return max((round(clip.span.duration_s * clip.fps) for clip in clips), default=0)


def server_video_frames(question: Question, settings: JudgeSettings) -> int:
    """Return the frames in the longest clip that goes to a server as a video, or 0 if none does."""
    return frame_count(question) if settings.backend == "openai" and settings.video_as == "video_url" else 0


def jpeg(image: PIL.Image.Image) -> bytes:
    """Return an image as a JPEG, with none of its file's tags."""
    file = io.BytesIO()
    image.convert("RGB").save(file, "JPEG", quality=92, comment=b"")
    return file.getvalue()


def open_image(item: Image) -> PIL.Image.Image:
    """Return an image upright and in RGB. Raises `Unscored` if it cannot be decoded."""
    try:
        return PIL.ImageOps.exif_transpose(PIL.Image.open(io.BytesIO(item.data))).convert("RGB")
    except (OSError, PIL.Image.DecompressionBombError):
        raise Unscored("the image for the judge cannot be decoded") from None


def media_taps(question: Question, media: MediaInfo, settings: JudgeSettings) -> Iterator[Tap]:
    """Yield what the decode must produce for a question's media."""
    for item in question.media:
        if isinstance(item, Still):
            size = media.scaled(width=min(item.max_width or media.width, media.width))
            yield Frames(tuple(media.nearest([item.time_s])), size)
        if isinstance(item, Excerpt) and item.kind != "A":
            yield Picture(item.span, item.fps, item.max_width, item.crf)
        if isinstance(item, Excerpt) and item.kind != "V":
            if settings.backend == "openai":
                yield Soundtrack(item.span, "wav", rate=16000, mono=True)
            else:
                form = item.sound_format if item.kind == "A" else "aac"
                yield Soundtrack(item.span, form, item.sound_bit_rate, item.sound_rate, item.mono)


def attach(question: Question, tapped: Sequence[Any], settings: JudgeSettings) -> Iterator[Attachment]:
    """Yield the files to send. `tapped` holds the results of `media_taps`, in order."""
    results = iter(tapped)
    for position, item in enumerate(question.media, start=1):
        if isinstance(item, Image):
            yield Attachment(position, "image/jpeg", jpeg(open_image(item)))
        elif isinstance(item, Still):
            yield Attachment(position, "image/jpeg", jpeg(PIL.Image.fromarray(next(results)[0])))
        elif item.kind == "AV" and settings.backend == "gemini":
            yield Attachment(position, "video/mp4", mux(next(results), next(results)), item.fps)
        else:
            # A server may drop a video's sound without a word, so there it goes as a part of its own.
            if item.kind != "A":
                yield Attachment(position, "video/mp4", next(results), item.fps)
            if item.kind != "V":
                wav = settings.backend == "openai" or item.sound_format == "wav"
                yield Attachment(position, "audio/wav" if wav else "audio/mp4", next(results))


def input_tokens(question: Question, settings: JudgeSettings) -> float:
    """Estimate a question's input tokens, at the profile's tokens per frame and per second of sound."""
    tokens = (len(question.instruction) + len(str(question.schema))) / _CHARACTERS_PER_TOKEN
    for item in question.media:
        if not isinstance(item, Excerpt):
            tokens += _FRAMES_PER_IMAGE * settings.tokens_per_frame
            continue
        frames = min(item.span.duration_s * item.fps, settings.frame_limit or math.inf)
        tokens += (item.kind != "A") * frames * settings.tokens_per_frame
        tokens += (item.kind != "V") * item.span.duration_s * settings.tokens_per_audio_second
    return tokens
