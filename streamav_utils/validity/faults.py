"""A short video held in memory, and faults of known time and size to put into it.

Each fault takes a clip and a span, and returns a clip of the same length.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from streamav_utils.files import atomic
from streamav_utils.media import Colours, Encoding, Frames, MediaInfo, Sound, VideoWriter, read
from streamav_utils.timeline import Span

_PURPLE = np.array([150, 40, 200], np.float32)


@dataclass(frozen=True, eq=False)
class RawClip:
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


def read_clip(media: MediaInfo, *, seconds: float, start_s: float = 0.0, short_side: int = 360) -> RawClip:
    """Some seconds of a video, scaled down to `short_side`, with at most two channels."""
    span = Span(start_s, min(start_s + seconds, media.duration_s))
    size = media.scaled(short_side=min(short_side, media.width, media.height))
    pictures = Frames(tuple(media.resampled(span, media.fps)), size)
    if media.audio is None:
        return RawClip(list(read(media, pictures)[0]), media.fps)
    frames, sound = read(media, pictures, Sound(span))
    if len(sound) > 2:
        sound = sound.mean(axis=0, keepdims=True)
    missing = max(0, round(span.duration_s * media.audio.rate) - sound.shape[1])
    return RawClip(list(frames), media.fps, np.pad(sound, ((0, 0), (0, missing))), media.audio.rate)


def write_clip(clip: RawClip, path: str | Path) -> Path:
    """Save as MP4 with H.264 and AAC, as generators do: a freeze is then not exact, nor a dropout zero."""
    # Through an open file, since a path would get its index moved, and cached scores go by the bytes.
    with atomic(Path(path)) as scratch, scratch.open("wb") as file:
        encode_clip(clip, file, Encoding(clip.crf, colours=Colours(), sound="aac"))
    return Path(path)


def encode_clip(clip: RawClip, target: Path | IO[bytes], encoding: Encoding) -> None:
    height, width = clip.frames[0].shape[:2]
    channels = 0 if clip.sound is None else len(clip.sound)
    with VideoWriter(target, (width, height), clip.fps, clip.rate, channels, encoding) as writer:
        if clip.sound is not None:
            writer.add_sound(clip.sound)
        writer.add_frames(clip.frames)


def _indices(clip: RawClip, span: Span) -> range:
    return range(round(span.start_s * clip.fps), min(round(span.end_s * clip.fps), len(clip.frames)))


def _repaint(clip: RawClip, span: Span, paint: Callable[[np.ndarray, int], np.ndarray]) -> RawClip:
    """`paint` takes a frame and its number within the span."""
    frames = list(clip.frames)
    for number, index in enumerate(_indices(clip, span)):
        frames[index] = paint(frames[index], number)
    return replace(clip, frames=frames)


def _blend(frame: np.ndarray, other: np.ndarray | float, share: float) -> np.ndarray:
    return (frame * np.float32(1 - share) + np.float32(share) * other).round().astype(np.uint8)


def _resize(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(frame).resize(size, Image.Resampling.BICUBIC))


def _donor_frame(donor: RawClip, number: int, like: RawClip) -> np.ndarray:
    height, width = like.frames[0].shape[:2]
    return _resize(donor.frames[round(number / like.fps * donor.fps) % len(donor.frames)], (width, height))


def freeze(clip: RawClip, span: Span) -> RawClip:
    """Hold the span's first frame; the action then resumes where it would have been."""
    return _repaint(clip, span, lambda *_: clip.frames[_indices(clip, span).start])


def black(clip: RawClip, span: Span) -> RawClip:
    dark = np.zeros_like(clip.frames[0])
    return _repaint(clip, span, lambda *_: dark)


def flash(clip: RawClip, span: Span, whiteness: float = 1.0) -> RawClip:
    return _repaint(clip, span, lambda frame, _: _blend(frame, 255, whiteness))


def cut(clip: RawClip, span: Span, donor: RawClip) -> RawClip:
    """Show another video."""
    return _repaint(clip, span, lambda _, number: _donor_frame(donor, number, clip))


def swap_subject(clip: RawClip, span: Span, donor: RawClip, size: float) -> RawClip:
    """Fade another video into a central oval, `size` of the frame across. It finds no subject."""
    height, width = clip.frames[0].shape[:2]
    oval = Image.new("L", (width, height))
    near, far = (1 - size) / 2, (1 + size) / 2
    ImageDraw.Draw(oval).ellipse((near * width, near * height, far * width, far * height), 255)
    mask = np.asarray(oval.filter(ImageFilter.GaussianBlur(height / 40)), np.float32)[..., None] / 255

    def paint(frame: np.ndarray, number: int) -> np.ndarray:
        share = mask * min(1, (number + 1) / clip.fps)
        return (frame * (1 - share) + _donor_frame(donor, number, clip) * share).astype(np.uint8)

    return _repaint(clip, span, paint)


def tint(clip: RawClip, span: Span, share: float) -> RawClip:
    """Drift towards purple, reaching `share` of the way by the span's middle."""
    ramp = len(_indices(clip, span)) / 2
    return _repaint(clip, span, lambda frame, n: _blend(frame, _PURPLE, share * min(1, (n + 1) / ramp)))


def blur(clip: RawClip, span: Span, radius: float) -> RawClip:
    """`radius` is the Gaussian's, as a share of the frame's height."""
    gaussian = ImageFilter.GaussianBlur(radius * len(clip.frames[0]))
    return _repaint(clip, span, lambda frame, _: np.asarray(Image.fromarray(frame).filter(gaussian)))


def grain(clip: RawClip, span: Span, levels: float) -> RawClip:
    """Add noise with a deviation of `levels` out of 255."""
    random = np.random.default_rng(0)

    def paint(frame: np.ndarray, _: int) -> np.ndarray:
        noise = random.standard_normal((*frame.shape[:2], 1), np.float32)
        return (frame + levels * noise).clip(0, 255).astype(np.uint8)

    return _repaint(clip, span, paint)


def jolt(clip: RawClip, span: Span, shift: float) -> RawClip:
    """Move the picture sideways by a share of its width, as a chunk that does not meet its neighbours."""
    pixels = max(1, round(shift * clip.frames[0].shape[1]))
    margin = ((0, 0), (pixels, 0), (0, 0))
    return _repaint(clip, span, lambda frame, _: np.pad(frame[:, :-pixels], margin, mode="edge"))


def loop_picture(clip: RawClip, span: Span, period_s: float) -> RawClip:
    """Repeat the `period_s` before the span."""
    start = _indices(clip, span).start
    earlier = clip.frames[max(0, start - round(period_s * clip.fps)) : start]
    return _repaint(clip, span, lambda _, number: earlier[number % len(earlier)])


def _rework(clip: RawClip, span: Span, change: Callable[[np.ndarray], np.ndarray | float]) -> RawClip:
    assert clip.sound is not None
    sound = clip.sound.copy()
    part = sound[:, round(span.start_s * clip.rate) : round(span.end_s * clip.rate)]
    part[:] = change(part)
    return replace(clip, sound=sound)


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.square(samples).mean())) if samples.size else 0.0


def _fill(source: np.ndarray, part: np.ndarray) -> np.ndarray:
    return source[..., np.arange(part.shape[1]) % source.shape[-1]]


def local_level(clip: RawClip, time_s: float) -> float:
    """The sound's root mean square within a quarter of a second."""
    assert clip.sound is not None
    middle, reach = round(time_s * clip.rate), clip.rate // 4
    return _rms(clip.sound[:, max(0, middle - reach) : middle + reach])


def dropout(clip: RawClip, span: Span) -> RawClip:
    return _rework(clip, span, lambda _: 0.0)


def click(clip: RawClip, span: Span, over_db: float, pulse: bool = False) -> RawClip:
    """Add decaying noise or a flat `pulse`, a sample at least, peaking `over_db` above the local level."""
    count = max(1, round(span.duration_s * clip.rate))
    burst = np.random.default_rng(count).standard_normal(count) * np.exp(-3 * np.arange(count) / count)
    burst = np.ones(count) if pulse else burst
    burst *= local_level(clip, span.start_s) * 10 ** (over_db / 20) / np.abs(burst).max()
    start_s = round(span.start_s * clip.rate) / clip.rate
    return _rework(clip, Span(start_s, start_s + count / clip.rate), lambda part: part + _fill(burst, part))


def gain(clip: RawClip, span: Span, decibels: float) -> RawClip:
    return _rework(clip, span, lambda part: part * 10 ** (decibels / 20))


def overdrive(clip: RawClip, span: Span, share: float) -> RawClip:
    """Amplify until `share` of the samples clip at full scale."""
    return _rework(clip, span, lambda p: (p / max(np.quantile(np.abs(p), 1 - share), 1e-4)).clip(-1, 1))


def hiss(clip: RawClip, span: Span, under_db: float) -> RawClip:
    """Add white noise, `under_db` below the sound's level."""
    noise = np.random.default_rng(0).standard_normal
    return _rework(clip, span, lambda part: part + noise(part.shape) * _rms(part) * 10 ** (-under_db / 20))


def loop_sound(clip: RawClip, span: Span, period_s: float) -> RawClip:
    """Repeat the `period_s` before the span."""
    assert clip.sound is not None
    start = round(span.start_s * clip.rate)
    earlier = clip.sound[:, max(0, start - round(period_s * clip.rate)) : start]
    return _rework(clip, span, lambda part: _fill(earlier, part))


def shift_sound(clip: RawClip, delay_s: float) -> RawClip:
    """Delay all the sound; its end wraps round to the start, so that no silence is added."""
    assert clip.sound is not None
    return replace(clip, sound=np.roll(clip.sound, round(delay_s * clip.rate), axis=1))


def swap_sound(clip: RawClip, span: Span, donor: RawClip, share: float = 1.0) -> RawClip:
    """Mix in another video's sound at the same level; a `share` of 1 replaces it."""
    from scipy.signal import resample_poly

    assert donor.sound is not None
    other = resample_poly(donor.sound.mean(axis=0), clip.rate, donor.rate)
    other /= max(_rms(other), 1e-6)
    kept, added = np.sqrt([1 - share, share])
    return _rework(clip, span, lambda part: kept * part + added * _rms(part) * _fill(other, part))


def delay_update(clip: RawClip, window: Span, delay_s: float) -> RawClip:
    """Answer an update late; a delay as long as its window ignores it.

    Meanwhile the earlier picture and sound play backwards, and forwards again, so nothing freezes.
    """

    def order(start: int, count: int, delay: int) -> np.ndarray:
        waiting = np.pad(np.arange(max(start, 1)), (0, delay), mode="reflect")[max(start, 1) :]
        return np.concatenate([waiting, start + np.arange(count)])[:count]

    span = _indices(clip, window)
    shown = order(span.start, len(span), round(delay_s * clip.fps))
    late = _repaint(clip, window, lambda _, number: clip.frames[shown[number]])
    if (sound := clip.sound) is None:
        return late
    start, delay = round(window.start_s * clip.rate), round(delay_s * clip.rate)
    return _rework(late, window, lambda part: sound[:, order(start, part.shape[1], delay)])


def change_rate(clip: RawClip, factor: float) -> RawClip:
    """The same content at another frame rate, by repeating or dropping frames."""
    indices = (np.arange(round(len(clip.frames) * factor)) / factor).astype(int)
    return replace(clip, frames=[clip.frames[index] for index in indices], fps=clip.fps * factor)


def change_size(clip: RawClip, factor: float) -> RawClip:
    height, width = (2 * max(1, round(side * factor / 2)) for side in clip.frames[0].shape[:2])
    return replace(clip, frames=[_resize(frame, (width, height)) for frame in clip.frames])
