"""Converting generated and recorded videos to one form: constant-rate H.264 with 48 kHz FLAC."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import av
import numpy as np

from streamav_utils.files import atomic
from streamav_utils.media.clips import Soundtrack
from streamav_utils.media.decoding import frames_at, read, sound_blocks
from streamav_utils.media.info import EPSILON_S, MediaInfo
from streamav_utils.media.opening import decoded_frames, open_media
from streamav_utils.media.writer import BT601, BT709, Encoding, VideoWriter, copy_streams, layout_of
from streamav_utils.timeline import Span

SOUND_RATE = 48000
ENCODING = Encoding(crf=16, threads=4)


def convert(
    parts: Sequence[tuple[MediaInfo, Span]], target: Path, fps: float, crop: Sequence[int] | None = None
) -> None:
    """Write spans of videos one after another, with the size, colours and channels of the last video.

    `crop` is (left, top, width, height). Where a span outlasts its video, the last frame is held.
    """
    last = parts[-1][0]
    size, channels = (last.width, last.height), min(2, last.audio.channels if last.audio else 0)
    box = [length // 2 * 2 for length in crop or (0, 0, *size)]
    (sample,) = frames_at(last, [0])
    encoding = replace(ENCODING, colours=BT709 if sample.is_bt709 else BT601)
    with (
        atomic(target) as scratch,
        VideoWriter(scratch, (box[2], box[3]), fps, SOUND_RATE, channels, encoding) as writer,
    ):
        for media, span in parts:
            if channels:  # silence where an earlier part had no sound
                missing = round(writer.frames / fps * SOUND_RATE) - writer.samples
                writer.add_sound(np.zeros((channels, max(0, missing))))
            sound = _sound(media, span, channels) if channels and media.audio else iter(())
            middles = span.start_s + (np.arange(math.ceil(span.duration_s * fps - EPSILON_S)) + 0.5) / fps
            for frame in frames_at(media, media.shown_at(middles - 2 * EPSILON_S)):
                writer.add_planes(frame.cropped_yuv(size, box, sample.is_bt709))
                # The sound keeps pace with the picture, so that the file is interleaved.
                due = writer.frames / fps * SOUND_RATE
                while writer.samples < due and (block := next(sound, None)) is not None:
                    writer.add_sound(block)
            for block in sound:
                writer.add_sound(block)


def _sound(media: MediaInfo, span: Span, channels: int) -> Iterator[np.ndarray]:
    """Yield a span's sound in blocks at `SOUND_RATE`, stopping where the source does."""
    rate = media.usable_audio(span).rate

    def from_start() -> Iterator[av.AudioFrame]:
        skip = round(span.start_s * rate)
        with closing(sound_blocks(media)) as blocks:
            for block in blocks:
                if skip < block.shape[1]:
                    kept = np.ascontiguousarray(block[:, max(skip, 0) :])
                    frame = av.AudioFrame.from_ndarray(kept, "fltp", f"{len(block)}c")
                    frame.rate = rate
                    yield frame
                skip -= block.shape[1]

    left = round(span.duration_s * SOUND_RATE)
    for block in _resampled(from_start(), channels):
        yield block[:, :left] / 32768
        left -= block.shape[1]
        if left <= 0:
            return


def _resampled(frames: Iterable[av.AudioFrame], channels: int) -> Iterator[np.ndarray]:
    resampler = av.AudioResampler("s16p", layout_of(channels), SOUND_RATE)
    return (part.to_ndarray() for frame in chain(frames, [None]) for part in resampler.resample(frame))


def read_mono(path: Path) -> np.ndarray:
    """Return a sound file as (samples,) int16 at `SOUND_RATE`."""
    with open_media(path, "corrupt_audio") as container:
        blocks = [block[0] for block in _resampled(decoded_frames(container, 0), 1)]
    return np.concatenate([np.zeros(0, np.int16), *blocks])


def copy_video(media: MediaInfo, target: Path) -> None:
    """Write an MP4 with the picture copied, not encoded again, and any sound as FLAC."""
    sound = read(media, Soundtrack(Span(0, media.duration_s), "flac")) if media.audio else []
    with atomic(target) as scratch:
        copy_streams(scratch, media, *sound)
