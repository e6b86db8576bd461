"""Arrays and tensors as media, for scoring inside a training loop."""

import hashlib
import math
import warnings
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from streamav_utils.errors import InputError, MediaError
from streamav_utils.files import digest
from streamav_utils.media.info import AudioInfo, MediaInfo
from streamav_utils.media.probing import MAX_DURATION_S, MAX_SIDE, not_finite
from streamav_utils.timeline import TOLERANCE_S

_LAYOUTS = ("THWC", "TCHW", "CTHW")
_MOST_CHANNELS = 8
# A decoder overshoots its range a little. By more than this share of it, the stated range is wrong.
_OVERSHOOT = 0.25
# Floats are converted so many at a time, which takes under 200 MB of the caller's device.
_VALUES_AT_ONCE = 2**24
_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255))


def from_arrays(
    frames: Any,
    fps: float | None,
    sound: Any = None,
    sample_rate: int | None = None,
    *,
    value_range: tuple[float, float] | None = None,
    layout: str | None = None,
) -> MediaInfo:
    """Return a `MediaInfo` that reads like a lossless file of these frames and this sound.

    `frames` is an array, a tensor on any device, or a list of pictures, in RGB or grey: (time, height,
    width, channels), (time, channels, height, width) or (channels, time, height, width). A leading batch
    of one is dropped. Where the shape fits several, `layout` says "THWC", "TCHW" or "CTHW". Anything but
    uint8 needs `value_range`, the values of black and white, and is clipped and rounded to 8 bits.

    `sound` is (samples,), (channels, samples) or (samples, channels): floats in [-1, 1], or int16.
    A uint8 array on the CPU is not copied, so leave it alone while it is scored.

    >>> media = from_arrays(np.zeros((3, 32, 48, 64), np.float32), 16, value_range=(-1, 1))
    >>> media.duration_s, media.width, media.height
    (2.0, 64, 48)
    """
    if not (isinstance(fps, Real) and 0 < fps < math.inf):
        raise InputError(f"frames need their rate: pass fps=16 or the like, not {fps!r}")
    pixels, doubt = _pixels(_time_first(_indexable(frames), layout), value_range)
    if doubt:  # a training loop that logs only the means would not see the flag
        warnings.warn(doubt, stacklevel=2)
    count, height, width, _ = pixels.shape
    rate, duration_s = float(fps), round(count / float(fps), 6)
    if max(width, height) > MAX_SIDE or duration_s > MAX_DURATION_S:
        raise InputError(
            f"{duration_s:g} s of {width}x{height} is over {MAX_DURATION_S} s or {MAX_SIDE} pixels"
        )
    samples, audio = _sound(sound, sample_rate, duration_s) if sound is not None else (None, None)
    hashes = [(a.shape, hashlib.sha256(a.data).hexdigest()) for a in (pixels, samples) if a is not None]
    return MediaInfo(
        video_path=Path("frames in memory"),
        audio_path=None,
        content_hash=digest(["arrays", hashes, rate, audio and audio.rate]),
        stream=0,
        width=width,
        height=height,
        fps=rate,
        duration_s=duration_s,
        origin_s=0.0,
        frame_times=np.arange(count) / rate,
        keyframes=np.arange(count),
        audio=audio,
        pixels=pixels,
        samples=samples,
        range_doubt=doubt,
    )


def _is_tensor(values: Any) -> bool:
    return hasattr(values, "detach")


def _on_cpu(values: Any) -> np.ndarray:
    if not _is_tensor(values):
        return np.asarray(values)
    values = values.detach().cpu()
    # NumPy has no bfloat16.
    return (values.float() if values.is_floating_point() else values).numpy()


def _indexable(frames: Any) -> Any:
    """Return the frames as one array or tensor."""
    if not isinstance(frames, list | tuple):
        return frames.detach() if _is_tensor(frames) else np.asarray(frames)
    pictures = [_on_cpu(picture) for picture in frames]
    if len(shapes := {picture.shape for picture in pictures}) != 1:
        raise InputError(f"a list of frames needs pictures of one shape; it has {sorted(shapes)}")
    return np.stack(pictures)


def _time_first(frames: Any, layout: str | None) -> Any:
    """Return a view of the frames as (time, height, width, channels)."""
    shape = tuple(frames.shape)
    if len(shape) == 5 and shape[0] != 1:
        raise InputError(f"frames of shape {shape} are a batch of {shape[0]} videos; score each: frames[i]")
    if len(shape) not in (4, 5) or 0 in shape:
        raise InputError(
            f"frames must be one video with four axes, such as (time, height, width, 3), not {shape}"
        )
    frames, shape = (frames[0], shape[1:]) if len(shape) == 5 else (frames, shape)
    named = layout and str(layout).upper().removeprefix("B").replace("F", "T")
    if named and sorted(named) != sorted("THWC"):
        raise InputError(f'layout must order the letters T, H, W and C, like "TCHW", not {layout!r}')
    fitting = [name for name in ([named] if named else _LAYOUTS) if shape[name.index("C")] in (1, 3)]
    if not fitting:
        raise InputError(
            f"frames of shape {shape} have no axis of 3 (RGB) or 1 (grey) channels as "
            f"{named or ' or '.join(_LAYOUTS)}; decode latents first, and drop any alpha channel"
        )
    if len(fitting) > 1:
        choices = " or ".join(f'layout="{name}"' for name in fitting)
        raise InputError(f"the shape {shape} is ambiguous: pass {choices} (T is time, and C channels)")
    axes = [fitting[0].index(letter) for letter in "THWC"]
    return frames.permute(axes) if _is_tensor(frames) else frames.transpose(axes)


def _pixels(frames: Any, value_range: tuple[float, float] | None) -> tuple[np.ndarray, str]:
    """Return the frames as uint8 RGB, and a warning about their range or an empty string."""
    shape, kind = (*frames.shape[:3], 3), str(frames.dtype).removeprefix("torch.")
    if kind == "uint8" and (value_range is None or np.array_equal(value_range, (0, 255))):
        pixels = np.ascontiguousarray(np.broadcast_to(_on_cpu(frames), shape))
        return pixels, _range_doubt(0, int(pixels.max()), 0, 255)
    least, most = float(frames.min()), float(frames.max())
    if not math.isfinite(least + most):
        raise MediaError("corrupt_media: the frames hold NaN or infinity")
    found = f"the frames are {kind} from {least:.3g} to {most:.3g}"
    if value_range is None or np.shape(value_range) != (2,) or not value_range[0] < value_range[1]:
        raise InputError(
            f"{found}: say what black and white are, with value_range=(0, 1), (-1, 1) or (0, 255)"
        )
    black, white = map(float, value_range)
    if not _fits(least, most, black, white):
        raise InputError(
            f"{found}, far outside value_range=({black:g}, {white:g}): pass their true range, or clamp them"
        )
    # A video that is truly this dark has whole levels, or just one.
    if white >= 255 and least < most <= 1 + _OVERSHOOT and (frames % 1).any():
        raise InputError(f"{found}, which is all black on a scale to {white:g}: pass their true value_range")
    pixels = np.empty(shape, np.uint8)
    step = max(1, _VALUES_AT_ONCE // math.prod(shape[1:]))
    for start in range(0, len(frames), step):
        pixels[start : start + step] = _in_8_bits(frames[start : start + step], black, white)
    return pixels, _range_doubt(least, most, black, white)


def _in_8_bits(frames: Any, black: float, white: float) -> np.ndarray:
    """Return frames as uint8. A tensor is converted on its own device, so that only a byte a value leaves it."""
    floats = frames.float() if _is_tensor(frames) else frames.astype(np.float32)
    levels = ((floats - black) * (255 / (white - black))).clip(0, 255).round()
    return _on_cpu(levels.byte().contiguous()) if _is_tensor(frames) else levels.astype(np.uint8)


def _fits(least: float, most: float, black: float, white: float) -> bool:
    return max(black - least, most - white) <= _OVERSHOOT * (white - black)


def _range_doubt(least: float, most: float, black: float, white: float) -> str:
    """Return a warning if the values also fit a much narrower usual range, or else an empty string."""
    for low, high in _USUAL_RANGES:
        narrower = high - low <= (white - black) / 2
        if narrower and _fits(least, most, low, high) and not least == most == black:
            return (
                f"the frames were read as ({black:g}, {white:g}), and all their values fit ({low}, {high}): "
                "unless the video is truly that bright or dark, value_range is wrong and so are the scores"
            )
    return ""


def _sound(sound: Any, rate: int | None, video_s: float) -> tuple[np.ndarray, AudioInfo]:
    """Return the sound as (channels, samples) float32, with its description."""
    if not (isinstance(rate, Real) and 0 < rate < math.inf and rate % 1 == 0):
        raise InputError(f"sound needs its rate in Hz: pass sample_rate=48000 or the like, not {rate!r}")
    given = _on_cpu(sound)
    samples = np.atleast_2d(given[0] if given.ndim == 3 and len(given) == 1 else given)
    if samples.ndim != 2 or not 0 < min(samples.shape) <= _MOST_CHANNELS < max(samples.shape):
        raise InputError(
            f"sound must be (samples,) or (channels, samples) with up to {_MOST_CHANNELS} channels, "
            f"not {given.shape}"
        )
    if samples.dtype.kind != "f" and samples.dtype != np.int16:
        raise InputError(f"sound must be floats in [-1, 1] or int16, not {samples.dtype}")
    samples = samples.T if len(samples) > _MOST_CHANNELS else samples
    samples = np.ascontiguousarray(samples / 32768 if samples.dtype == np.int16 else samples, np.float32)
    if (peak := np.abs(samples[np.isfinite(samples)]).max(initial=0)) > 100:
        raise InputError(f"the sound reaches {peak:.3g}, and floats must be in [-1, 1]: divide it by 32768")
    rate, end_s = int(rate), samples.shape[1] / int(rate)
    if end_s > 1.25 * video_s + 2 * TOLERANCE_S:
        raise InputError(
            f"{end_s:.2f} s of sound came with {video_s:.2f} s of frames: check sample_rate and fps, or trim it"
        )
    return samples, AudioInfo(0, 1, rate, len(samples), 0.0, end_s, not_finite([samples], rate))
