"""Trimming, converting and joining, with the ffmpeg that moviepy ships."""

import math
import subprocess
from collections.abc import Sequence
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from streamav_utils._files import atomic
from streamav_utils.generation._job import CaseFailed
from streamav_utils.media import MediaInfo, probe
from streamav_utils.timeline import TOLERANCE_S, Span

RATE = 48000

# Without these, x264's pixels, and so the scores, depend on the processor and its number of cores.
_REPEATABLE = ("-x264-params", "cpu-independent=1", "-threads", "4")
_H264 = ("-c:v", "libx264", "-crf", "16", "-preset", "veryfast", "-pix_fmt", "yuv420p", *_REPEATABLE)
_FLAC = ("-c:a", "flac", "-sample_fmt", "s16")
_EVEN = "crop=trunc(iw/2)*2:trunc(ih/2)*2:0:0"


def _run(*arguments: str | Path) -> None:
    command = [f"file:{item}" if isinstance(item, Path) else item for item in arguments]
    done = subprocess.run(
        [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-y", "-v", "error", *command], capture_output=True
    )
    if done.returncode:
        lines = done.stderr.decode(errors="replace").strip().splitlines()
        raise CaseFailed(f"ffmpeg failed: {lines[0] if lines else f'code {done.returncode}'}")


def _write(target: Path, *arguments: str | Path) -> None:
    with atomic(target) as scratch:
        _run(*arguments, "-map_metadata", "-1", "-movflags", "+faststart", scratch)


def _picture(media: MediaInfo, index: int, span: Span, fps: float) -> str:
    """A filter that gives a span's frames at a constant rate, from time zero. Needs `-copyts`."""
    count = math.ceil(span.duration_s * fps - 1e-6)
    shift = f"settb=AVTB,setpts=PTS-({media.origin_s + span.start_s:.6f})/TB"
    return f"[{index}:{media.stream}]{shift},fps={fps}:start_time=0,trim=end_frame={count}"


def _sound(media: MediaInfo, index: int, span: Span) -> str:
    assert media.audio is not None
    start_s = span.start_s + (0 if media.audio_path else media.origin_s)
    return (
        f"[{index}:{media.audio.stream}]asetpts=PTS-({start_s:.6f})/TB,atrim=start=0,"
        f"aresample={RATE}:async=1:first_pts=0,aformat=channel_layouts=mono|stereo,"
        f"atrim=end_sample={round(span.duration_s * RATE)}"
    )


def convert(
    media: MediaInfo, target: Path, span: Span, fps: float, crop: Sequence[int] | None = None
) -> None:
    """Write a span as constant-rate H.264 with 48 kHz FLAC. A video that is too short is never padded."""
    if media.duration_s < span.end_s - TOLERANCE_S:
        needed = f"{span.duration_s:g} s" + (f" from {span.start_s:g} s on" if span.start_s else "")
        raise CaseFailed(
            f"{media.video_path.name} lasts {media.duration_s:.2f} s, and the case needs {needed}"
        )
    if crop and (crop[0] + crop[2] > media.width or crop[1] + crop[3] > media.height):
        raise CaseFailed(f"crop {list(crop)} reaches outside the {media.width}x{media.height} picture")
    window = "crop={2}:{3}:{0}:{1},".format(*crop) if crop else ""
    graph = f"{_picture(media, 0, span, fps)},{window}{_EVEN}"
    if media.audio:
        graph += ";" + _sound(media, 1, span)
    inputs = ("-copyts", "-i", media.video_path, "-i", media.audio_path or media.video_path)
    _write(target, *inputs, "-filter_complex", graph, *_H264, *_FLAC)


def copy_picture(media: MediaInfo, target: Path) -> None:
    _write(target, "-i", media.video_path, "-map", f"0:{media.stream}", "-c", "copy")


def add_sound(video: Path, sound: Path, target: Path) -> None:
    """The picture is copied, not encoded again."""
    _write(target, "-i", video, "-i", sound, "-map", "0:v:0", "-map", "1:a:0", "-c:v", "copy", *_FLAC)


def cut(media: MediaInfo, pieces: dict[Path, Span]) -> None:
    """Write silent pieces in one decode. Past the video's end, its last frame is held."""
    arguments: list[str | Path] = []
    for path, span in pieces.items():
        window = f"trim=start={span.start_s - 1e-4:.6f}:end={span.end_s - 1e-4:.6f}"
        graph = (
            f"setpts=PTS-STARTPTS,tpad=stop_mode=clone:stop_duration=1,{window},setpts=PTS-STARTPTS,{_EVEN}"
        )
        arguments += ["-map", f"0:{media.stream}", "-vf", graph, "-r", str(media.fps), *_H264, path]
    _run("-i", media.video_path, *arguments)


def save_last_frame(video: Path, target: Path) -> None:
    media = probe(video)
    last = f"trim=start_frame={len(media.frame_times) - 1}"
    _run("-i", media.video_path, "-map", f"0:{media.stream}", "-vf", last, "-update", "1", target)


def prepend(reference: MediaInfo, continuation: MediaInfo, target: Path) -> float:
    """Put a reference clip before its continuation, in the latter's format. Returns the clip's seconds."""
    fps = continuation.fps
    lead = Span(0, math.floor(reference.duration_s * fps + 1e-6) / fps)
    rest = Span(0, continuation.duration_s)
    graph = (
        f"{_picture(reference, 0, lead, fps)},scale={continuation.width}:{continuation.height},setsar=1[v0];"
        f"{_picture(continuation, 1, rest, fps)},setsar=1[v1];[v0][v1]concat"
    )
    if continuation.audio:
        layout, count = "mono" if continuation.audio.channels == 1 else "stereo", round(lead.end_s * RATE)
        opening = _sound(reference, 0, lead) if reference.audio else f"anullsrc=r={RATE}"
        graph += (
            f";{opening},aformat=channel_layouts={layout},apad,atrim=end_sample={count}[a0];"
            f"{_sound(continuation, 1, rest)}[a1];[a0][a1]concat=v=0:a=1"
        )
    inputs = ("-copyts", "-i", reference.video_path, "-i", continuation.video_path)
    _write(target, *inputs, "-filter_complex", graph, "-r", str(fps), *_H264, *_FLAC)
    return lead.end_s


def read_mono(path: Path) -> np.ndarray:
    """A WAV file's samples as 16-bit mono at `RATE`."""
    raw = path.with_suffix(".pcm")
    _run("-f", "wav", "-i", path, "-ac", "1", "-ar", str(RATE), "-f", "s16le", raw)
    return np.fromfile(raw, "<i2")
