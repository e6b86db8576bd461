"""A short video held in memory, so that faults can be put into it and the result saved."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from streamav_utils.files import atomic
from streamav_utils.media import Colours, Encoding, Frames, MediaInfo, Sound, VideoWriter, read
from streamav_utils.timeline import Span


@dataclass(frozen=True, eq=False)
class Clip:
    """(height, width, 3) uint8 frames at a constant rate, and (channels, samples) float32 sound or None.

    Clips share their arrays, so a change makes new ones. `crf` is the H.264 quality to save at.
    """

    frames: list[np.ndarray]
    fps: float
    sound: np.ndarray | None = None
    rate: int = 16000
    crf: int = 20

    @property
    def duration_s(self) -> float:
        return len(self.frames) / self.fps


def read_clip(media: MediaInfo, *, seconds: float, start_s: float = 0.0, short_side: int = 360) -> Clip:
    """Some seconds of a video, scaled down to `short_side`, with at most two channels."""
    span = Span(start_s, min(start_s + seconds, media.duration_s))
    size = media.scaled(short_side=min(short_side, media.width, media.height))
    pictures = Frames(tuple(media.resampled(span, media.fps)), size)
    if media.audio is None:
        return Clip(list(read(media, pictures)[0]), media.fps)
    frames, sound = read(media, pictures, Sound(span))
    if len(sound) > 2:
        sound = sound.mean(axis=0, keepdims=True)
    missing = max(0, round(span.duration_s * media.audio.rate) - sound.shape[1])
    return Clip(list(frames), media.fps, np.pad(sound, ((0, 0), (0, missing))), media.audio.rate)


def write_clip(clip: Clip, path: str | Path) -> Path:
    """Save as MP4 with H.264 and AAC, as generators do: a freeze is then not exact, nor a dropout zero."""
    # Through an open file, since a path would get its index moved, and cached scores go by the bytes.
    with atomic(Path(path)) as scratch, scratch.open("wb") as file:
        _encode(clip, file, Encoding(clip.crf, colours=Colours(), sound="aac"))
    return Path(path)


def _encode(clip: Clip, target: Path | IO[bytes], encoding: Encoding) -> None:
    height, width = clip.frames[0].shape[:2]
    channels = 0 if clip.sound is None else len(clip.sound)
    with VideoWriter(target, (width, height), clip.fps, clip.rate, channels, encoding) as writer:
        if clip.sound is not None:
            writer.add_sound(clip.sound)
        writer.add_frames(clip.frames)
