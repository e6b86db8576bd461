"""Finding out what a video file holds. Its packets are read, since headers are often wrong about the length."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.stream import Disposition
from av.video.reformatter import ColorTrc

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import MediaError
from streamav_utils.files import digest
from streamav_utils.media.info import EPSILON_S, AudioInfo, MediaInfo
from streamav_utils.media.opening import (
    content_hash,
    decoded_frames,
    file_states,
    is_webp,
    open_media,
    watched,
    webp_pictures,
)
from streamav_utils.timeline import TOLERANCE_S

MAX_SIDE = 8192
MAX_DURATION_S = 6 * 3600

_HDR_CURVES: dict[int, str] = {ColorTrc.SMPTE2084: "PQ", ColorTrc.ARIB_STD_B67: "HLG"}
# Scaling to an even size leaves pixel aspects such as 448:447, which no one sees.
_NEARLY_SQUARE = 0.02
_STILL_FPS = 10.0


def probe(
    video_path: str | Path, audio_path: str | Path | None = None, cache: Cache | None = None
) -> MediaInfo:
    """Describe a video and its sound, which a file at `audio_path` overrides. Raises `MediaError` if unusable.

    >>> media = probe("clip.mp4")  # doctest: +SKIP
    >>> media.duration_s, media.fps, (media.width, media.height)  # doctest: +SKIP
    (8.0, 16.0, (832, 480))
    """
    video = Path(video_path).resolve()
    sidecar = Path(audio_path).resolve() if audio_path else None
    with watched(video, sidecar):
        states, hashed = file_states(video, sidecar), content_hash(video, sidecar)
        key = digest(["probe", 3, hashed])
        cached = cache.get(key) if cache else None
        facts = cached or _scan(video, sidecar)
    if cache and not cached:
        cache.put(key, facts)
    facts["audio"] = facts["audio"] and AudioInfo(**facts["audio"])
    return MediaInfo(video, sidecar, hashed, **facts, file_states=states)


def _scan(video: Path, sidecar: Path | None) -> Value:
    """Return the fields of a file's `MediaInfo`, in the form that is cached."""
    facts = _scan_webp(video) if is_webp(video) else _scan_video(video)
    if sidecar:
        audio = _scan_audio(sidecar, 0.0, "corrupt_audio")
        if not audio:
            raise MediaError(f"corrupt_audio: {sidecar.name} holds no sound")
    else:
        audio = None if is_webp(video) else _scan_audio(video, facts["origin_s"])
    needed = {
        "held frames": facts["repeats"] is not None,
        "decoder's order": facts.get("in_order"),
        "pixel aspect": facts.get("pixel_aspect", 1) != 1,
        "mirrored": facts.get("mirrored"),
        "hdr": facts.get("hdr"),
        "not finite": audio and audio.not_finite,
    }
    return facts | {
        "audio": audio and asdict(audio),
        "corrections": [name for name in needed if needed[name]],
    }


def _check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE:
        raise MediaError(f"too_large: {width}x{height} is over {MAX_SIDE} pixels a side")


def _scan_webp(path: Path) -> Value:
    lengths = []
    for picture in webp_pictures(path):
        _check_size(*picture.size)
        lengths.append(picture.info.get("duration", 0) / 1000)
    if not all(lengths):
        raise MediaError(f"corrupt_media: {path.name} is a still picture, or gives its frames no duration")
    times = np.cumsum([0, *lengths])
    # Whole milliseconds cannot state 16 or 24 fps, so writers alternate the two nearest durations.
    rate = max(1, round(len(lengths) / times[-1]))
    if np.abs(times - np.arange(len(times)) / rate).max() > 0.001 + EPSILON_S:
        rate = 1 / statistics.median_low(lengths)
    timing = _timing(times[:-1], lengths[-1], np.ones(len(lengths), bool), float(rate), 0.001)
    return {"stream": 0, "width": picture.width, "height": picture.height, "origin_s": 0.0} | timing


def _main_stream(streams: list[Any], size: Callable[[Any], int]) -> Any:
    """Return the stream that ffmpeg chooses: the default one, then the largest by the `size` of its codec."""
    return max(streams, key=lambda s: (bool(s.disposition & Disposition.default), size(s.codec_context)))


def _scan_video(path: Path) -> Value:
    with open_media(path) as container:
        pictures = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
        if not (pictures := [stream for stream in pictures if stream.codec_context is not None]):
            raise MediaError(f"corrupt_media: {path.name} holds no video")
        stream = _main_stream(pictures, lambda codec: codec.width * codec.height)
        _check_size(stream.codec_context.width, stream.codec_context.height)
        tick, rate = float(stream.time_base or 0), float(stream.guessed_rate or stream.average_rate or 25)
        first: Any = None
        packets, end_s = [], 0.0
        for packet in container.demux():
            ours = packet.stream.index == stream.index
            if ours and first is None:
                first = next(iter(packet.decode()), None)
            if ours and packet.size and not packet.is_discard:
                packets.append((packet.pts, packet.dts, packet.duration or 0, packet.is_keyframe))
            if packet.pts is not None:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if first is None or not packets:
            raise MediaError(f"corrupt_media: {path.name} holds no frame that can be decoded")
        is_avi, delay = container.format.name == "avi", stream.codec_context.reorder_depth
        stated_s = stream.frames * tick if is_avi else (container.duration or 0) / av.time_base
        index, has_sound = stream.index, bool(container.streams.audio)
        aspect = float(stream.sample_aspect_ratio or 1)
    *ticks, keys = np.array(packets, float).T  # a missing timestamp becomes NaN
    stamps, decode_stamps, lengths = np.array(ticks) * tick
    known = stamps[~np.isnan(stamps)]
    origin_s = float(known.min()) if len(known) else 0.0
    in_order = 0 < len(known) < len(stamps) or (delay > 0 and _stamped_as_stored(path, index, known))
    times = stamps - known.min() if len(known) == len(stamps) else np.arange(len(stamps)) / rate
    # AVI has no presentation times, and ffmpeg's guess puts the picture up to two frames after its sound.
    if is_avi and (in_order or (has_sound and origin_s != decode_stamps[0])):
        origin_s, in_order, times = float(decode_stamps[0]), True, decode_stamps - decode_stamps[0]
    order = np.argsort(times, kind="stable")
    aspect = aspect if abs(aspect - 1) > _NEARLY_SQUARE else 1.0
    size = max(1, round(first.width * aspect)), first.height
    _check_size(*size)
    width, height = size[::-1] if round(first.rotation / 90) % 2 else size
    return _timing(times[order], lengths[order[-1]], keys[order] > 0, rate, tick) | {
        "stream": index,
        "width": width,
        "height": height,
        "origin_s": origin_s,
        "in_order": bool(in_order),
        "pixel_aspect": aspect,
        "mirrored": _is_mirrored(first),
        "hdr": _HDR_CURVES.get(first.color_trc, ""),
        "stated_s": stated_s if len(known) and stated_s > end_s + TOLERANCE_S else None,
    }


def _is_mirrored(frame: Any) -> bool:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return bool(matrix and np.linalg.det(np.frombuffer(matrix, np.int32).reshape(3, 3)[:2, :2]) < 0)


def _stamped_as_stored(path: Path, stream: int, stamps: np.ndarray) -> bool:
    """Return whether B-frames are stamped in the order of storage, as in AVI, ASF and copies of them."""
    if (np.diff(stamps) < 0).any():
        return False
    with open_media(path) as container:
        shown = (frame.pts for frame in decoded_frames(container, stream) if frame.pts is not None)
        return any(later < earlier for earlier, later in pairwise(shown))


def _timing(times: np.ndarray, last_s: float, keys: np.ndarray, rate: float, tick: float) -> Value:
    """Return the frames' times and rate, from the stored pictures' times and the last one's own duration.

    GIF and WebP writers, and screen recorders, merge equal frames into one long picture. It is spread
    over frames of the usual length again, so that a freeze scores alike however it was stored.
    """
    lengths = np.append(np.diff(times), last_s)
    if times[-1] + last_s > MAX_DURATION_S:
        hours = (times[-1] + last_s) / 3600
        raise MediaError(f"too_long: {hours:.1f} h is over the limit of {MAX_DURATION_S // 3600} h")
    usual_s = statistics.median_low(lengths[lengths > 0]) if len(times) > 1 and lengths.any() else 0
    usual_s = 1 / rate if abs(usual_s * rate - 1) < 0.25 else usual_s or 1 / _STILL_FPS
    # A shorter gap is a dropped frame or two, but at the end it would shorten the video.
    held = lengths > max(TOLERANCE_S, 1.5 * usual_s)
    previous_s = min(lengths[-2], TOLERANCE_S) if len(lengths) > 1 else 0
    held[-1] = last_s > 1.5 * max(usual_s, previous_s)
    repeats, keyframes = np.where(held, np.rint(lengths / usual_s), 1).astype(int), np.flatnonzero(keys)
    if held.any():
        starts = np.cumsum(repeats) - repeats
        edges = np.append(starts, repeats.sum()), np.append(times, times[-1] + last_s)
        times, keyframes, rate = np.interp(np.arange(repeats.sum()), *edges), starts[keyframes], 1 / usual_s
    times, fps = _regularise(times, float(rate), tick)
    return {
        "fps": fps,
        "duration_s": round(float(times[-1] + 1 / fps), 6),
        "frame_times": times,
        "keyframes": keyframes,
        "repeats": repeats if held.any() else None,
    }


def _regularise(times: np.ndarray, rate: float, tick: float) -> tuple[np.ndarray, float]:
    """Undo a container's rounding of a constant rate, so that MKV and MP4 give the same samples."""
    grid = np.arange(len(times)) / rate
    if np.abs(times - grid).max() <= min(tick, 0.25 / rate) + EPSILON_S or times[-1] == 0:
        return grid, rate
    mean_rate = float((len(times) - 1) / times[-1])
    # A dropped frame or two does not change a video's rate.
    return times, rate if abs(mean_rate / rate - 1) < 0.02 else mean_rate


def _scan_audio(path: Path, origin_s: float, code: str = "corrupt_media") -> AudioInfo | None:
    with open_media(path, code) as container:
        streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
        if not streams:
            return None
        stream = _main_stream(streams, lambda codec: codec.channels)
        codec, tick = stream.codec_context, float(stream.time_base or 0)
        packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
        spans = [(p.pts, p.pts + (p.duration or 0)) for p in packets if p.pts is not None]
        if not spans or not codec.rate:
            return None
        end, stated = max(end for _, end in spans), (stream.start_time or 0) + (stream.duration or 0)
        # From ffmpeg 9 on, the duration of an MP4's last packet includes its padding.
        end = stated if spans[-1][0] < stated < end and "mp4" in container.format.name else end
        start_s, end_s = spans[0][0] * tick - origin_s, end * tick - origin_s
        audio = AudioInfo(stream.index, len(streams), codec.rate, codec.channels, start_s, end_s)
        if not codec.name.startswith(("pcm_f", "wavpack")):  # only floats can be NaN
            return audio
    with open_media(path, code) as container:
        to_float, frames = av.AudioResampler(format="fltp"), decoded_frames(container, audio.stream)
        blocks = (part.to_ndarray() for frame in frames for part in to_float.resample(frame))
        return replace(audio, not_finite=not_finite(blocks, audio.rate, start_s))


def not_finite(blocks: Iterable[Any], rate: int, start_s: float = 0.0) -> list[list[float]]:
    """Return the stretches, in seconds, where consecutive (channels, samples) blocks hold NaN or infinity."""
    stretches: list[list[float]] = []
    position = 0
    for block in blocks:
        bad = position + np.flatnonzero(~np.isfinite(block).all(axis=0))
        position += block.shape[1]
        # Bad samples less than a tenth of a second apart are one stretch.
        for run in np.split(bad, np.flatnonzero(np.diff(bad) > rate / 10) + 1) if len(bad) else ():
            first_s, last_s = start_s + int(run[0]) / rate, start_s + int(run[-1] + 1) / rate
            if stretches and first_s - stretches[-1][1] < 0.1:
                first_s = stretches.pop()[0]
            stretches.append([first_s, last_s])
    return stretches
