"""A short video held in memory, so that faults can be put into it and the result saved."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from streamav_utils._files import atomic
from streamav_utils.media import Frames, MediaInfo, Sound, read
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
    with atomic(Path(path)) as scratch, av.open(scratch, "w", format="mp4") as container:
        # These give the same bytes every time, so the scores of a re-run come from the cache.
        repeatable = {"threads": "1", "x264-params": "cpu-independent=1"}
        options = {"crf": str(clip.crf), "preset": "veryfast"} | repeatable
        video = container.add_stream("libx264", Fraction(clip.fps).limit_denominator(1001), options)
        video.height, video.width = clip.frames[0].shape[:2]
        if clip.sound is not None:
            layout = "mono" if len(clip.sound) == 1 else "stereo"
            audio = container.add_stream("aac", clip.rate, layout=layout)
            samples = np.ascontiguousarray(clip.sound.clip(-1, 1), np.float32)
            sound = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
            sound.sample_rate, sound.pts = clip.rate, 0
            container.mux(audio.encode(sound) + audio.encode(None))
        for pixels in clip.frames:
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(video.encode(None))
    return Path(path)
