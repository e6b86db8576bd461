"""Excerpts for people to watch: MP4 files of 8-bit H.264 and AAC, whatever the source holds."""

import io
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from streamav_utils.errors import InputError
from streamav_utils.files import atomic
from streamav_utils.media.clips import Soundtrack, copy_streams, mux
from streamav_utils.media.decoding import read
from streamav_utils.media.frame import Size
from streamav_utils.media.info import MediaInfo
from streamav_utils.media.opening import is_webp, open_media, unchanged
from streamav_utils.media.pictures import frames_at
from streamav_utils.media.writer import BT601, Encoding, VideoWriter
from streamav_utils.timeline import Span


def excerpt(
    media: MediaInfo | Sequence[MediaInfo],
    span: Span,
    *,
    labels: Sequence[str] = (),
    side: int | None = None,
    fps: float | None = None,
    speed: float = 1,
    sound: bool | int = True,
    crf: int = 23,
    preset: str = "veryfast",
) -> bytes:
    """A span of one video, or of several side by side at the first one's height, as an MP4's bytes.

    `labels` are written above the videos. `side` is the most pixels on the first one's longer side, and
    `fps` defaults to the fastest one's. `sound` is False for none, True for that of the first video that
    has any, or a video's position in the list. A video that ends before the others is then black.
    A `speed` other than 1 plays it that many times as fast, without sound.

    >>> both = excerpt([ours, theirs], Span(28, 34), labels=["Ours", "Theirs"], side=480)  # doctest: +SKIP
    """
    videos = [media] if isinstance(media, MediaInfo) else list(media)
    span = Span(max(0, span.start_s), min(span.end_s, max(video.duration_s for video in videos)))
    if span.duration_s <= 0:
        raise InputError(f"there is nothing to show from {span.start_s:g} s to {span.end_s:g} s")
    fps = fps or max(video.fps for video in videos)
    width, height = videos[0].fitted(side)
    sizes = [(width, height)]
    sizes += [(2 * max(1, round(height * other.width / other.height / 2)), height) for other in videos[1:]]
    shown: list[Any] = [
        video.resampled(span, fps / speed) if span.start_s < video.duration_s else [] for video in videos
    ]
    heading = _heading(labels, sizes)
    whole, file = (sum(width for width, _ in sizes), height + len(heading)), io.BytesIO()
    encoding = Encoding(crf, preset, x264="deblock=0,0", colours=BT601)
    with ExitStack() as stack, VideoWriter(file, whole, fps, encoding=encoding) as writer:
        streams = [stack.enter_context(closing(frames_at(*pair))) for pair in zip(videos, shown, strict=True)]
        for _ in range(max(map(len, shown))):
            frames = [next(stream, None) for stream in streams]
            if whole == sizes[0] and frames[0]:
                writer.add_planes(frames[0].yuv(whole))
                continue
            row = [
                frame.rgb(size) if frame else np.zeros((height, size[0], 3), np.uint8)
                for frame, size in zip(frames, sizes, strict=True)
            ]
            writer.add_frames([np.vstack([heading, np.hstack(row)])])
    if sound is not False and speed == 1:
        for video in videos if sound is True else [videos[sound]]:
            if video.audio and span.start_s < video.duration_s:
                return mux(file.getvalue(), _playable_sound(video, span, 128_000))
    return file.getvalue()


def _heading(labels: Sequence[str], sizes: list[Size]) -> np.ndarray:
    """A black bar with each label over its video, or no rows if there are no labels."""
    if not labels:
        return np.zeros((0, sum(width for width, _ in sizes), 3), np.uint8)
    from matplotlib.font_manager import findfont

    tall, bars = 2 * max(9, sizes[0][1] // 26), []
    font = ImageFont.truetype(findfont("DejaVu Sans"), round(0.65 * tall))
    for label, (width, _) in zip(labels, sizes, strict=True):
        bar, text = Image.new("RGB", (width, tall)), " ".join(label.split())
        scale = min(1, (width - 12) / (font.getlength(text) or 1))
        fitting = font.font_variant(size=max(9, font.size * scale))
        ImageDraw.Draw(bar).text((6, tall / 2), text, "white", fitting, anchor="lm")
        bars.append(np.asarray(bar))
    return np.hstack(bars)


def _playable_sound(media: MediaInfo, span: Span, bit_rate: int) -> bytes:
    """A span's sound as AAC, for `mux`. NaN cannot be scored, but here it plays as silence."""
    assert media.audio is not None
    unchecked = replace(media, audio=replace(media.audio, not_finite=()))
    return read(unchecked, Soundtrack(span, bit_rate=bit_rate))[0]


def write_playable(media: MediaInfo, path: Path, end_s: float | None = None) -> None:
    """Write a video from its start as an MP4 that browsers play, with none of the source's tags.

    Plain H.264 is copied, so that viewers see the very pixels that were scored. The rest is encoded at CRF 16.
    """
    span = Span(0, min(end_s or media.duration_s, media.duration_s))
    sound = [_playable_sound(media, span, 192_000)] if media.audio else []
    with atomic(path) as scratch, unchanged(media):
        picture = media if _plays_as_it_is(media) else excerpt(media, span, sound=False, crf=16)
        copy_streams(scratch, picture, *sound, end_s=span.end_s)


def _plays_as_it_is(media: MediaInfo) -> bool:
    if media.in_memory or media.corrections or is_webp(media.video_path):
        return False
    with open_media(media.video_path) as container:
        codec = container.streams[media.stream].codec_context
        return (codec.name, getattr(codec, "pix_fmt", None)) == ("h264", "yuv420p") and 0 in media.keyframes
