"""What is shown of a video: a filmstrip, a spectrogram, an excerpt for the player, and an exported clip.

The filmstrip and spectrogram of a whole video go into the feature cache, so that a report is drawn again
with no decode. Those of zooms, and the player's excerpts, are kept in memory only.
"""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np

from streamav_utils._cache import Cache
from streamav_utils._files import atomic, digest
from streamav_utils.explorer._frames import frames_at
from streamav_utils.media import MediaInfo, Sound, probe, read
from streamav_utils.media._audio import sound_blocks
from streamav_utils.media._clips import Picture, Soundtrack, mux
from streamav_utils.timeline import Span

BAND_EDGES_HZ = np.geomspace(60, 16000, 81)
_THUMBNAIL_SIDE = 160
# Encoders put keyframes on flashes, which would then stand for their whole slot.
_AFTER_KEYFRAME_S = 0.3
_COLUMNS = 1000
_PLAYER_SIDE = 640
_PLAYER_FPS = 30
# Part of the cache key: raise it whenever a preview changes.
_REVISION = 1


def load(video: Path, audio: Path | None, cache: Cache) -> MediaInfo:
    """Probe a video, or reuse the last probe while its files are untouched."""
    stats = [path.stat() for path in (video, audio) if path and path.is_file()]
    stamps = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    return _probed(video, audio, cache, stamps)


@lru_cache(maxsize=32)
def _probed(video: Path, audio: Path | None, cache: Cache, stamps: object) -> MediaInfo:
    return probe(video, audio, cache)


def _kept(
    cache: Cache | None, media: MediaInfo, span: Span, what: list[object], make: Callable[[], np.ndarray]
) -> np.ndarray:
    if cache is None or span.start_s > 0 or span.end_s < media.duration_s:
        return make()
    key = digest(["explorer", _REVISION, media.content_hash, span.end_s, what])
    if (value := cache.get(key)) is None:
        cache.put(key, value := {"preview": make()})
    return value["preview"]


@lru_cache(maxsize=32)
def filmstrip(
    media: MediaInfo, span: Span, count: int, focus_s: float | None = None, cache: Cache | None = None
) -> list[tuple[Span, float, np.ndarray]]:
    """(slot, time, picture) for equal slots of a span. Each picture comes from within its slot.

    A slot shows the frame at `focus_s` if that is in it, else one just after its most central keyframe,
    which is quick to decode, else its middle.
    """
    edges = np.linspace(span.start_s, span.end_s, count + 1)
    slots = [Span(*pair) for pair in zip(edges, edges[1:], strict=False) if pair[0] < media.duration_s]
    key_times, times = media.frame_times[media.keyframes] + _AFTER_KEYFRAME_S, []
    for slot in slots:
        middle_s = (slot.start_s + slot.end_s) / 2
        inside = key_times[(key_times >= slot.start_s) & (key_times < slot.end_s)]
        if focus_s is not None and slot.start_s <= focus_s < slot.end_s:
            times.append(focus_s)
        else:
            times.append(min(inside, key=lambda time_s: abs(time_s - middle_s), default=middle_s))
    indices = np.searchsorted(media.frame_times, np.array(times) + 1e-6) - 1
    size = _fitted(media, _THUMBNAIL_SIDE)
    if not slots:
        return []

    def decode() -> np.ndarray:
        return np.stack([frame.rgb(size, "AREA") for frame in frames_at(media, indices)])

    pictures = _kept(cache, media, span, ["filmstrip", indices.tolist()], decode)
    return list(zip(slots, media.frame_times[indices].tolist(), pictures, strict=True))


@lru_cache(maxsize=32)
def spectrogram(media: MediaInfo, span: Span, cache: Cache | None = None) -> np.ndarray:
    """The mono mix as (bands, columns) in decibels, where a full-scale tone is near 0; NaN where there is no sound.

    Every sample counts, so a click shows however long the span. The bands are `BAND_EDGES_HZ`.
    """
    return _kept(cache, media, span, ["spectrogram"], lambda: _spectrogram(media, span))


def _spectrogram(media: MediaInfo, span: Span) -> np.ndarray:
    assert media.audio is not None
    rate = media.audio.rate
    length = 2 ** round(np.log2(rate * 0.025))
    hop, window = length // 2, np.hanning(length).astype(np.float32)
    columns = int(np.clip(span.duration_s * rate / hop / 2, 1, _COLUMNS))
    power, counts = np.zeros((columns, hop + 1)), np.zeros(columns)
    held, position = np.zeros(0, np.float32), 0
    with closing(sound_blocks(media)) as blocks:
        for block in blocks:
            held = np.concatenate([held, np.nan_to_num(block.mean(axis=0))])
            starts = np.arange(0, len(held) - length + 1, hop)
            places = ((position + starts + hop) / rate - span.start_s) / span.duration_s * columns
            inside = (places >= 0) & (places < columns)
            if inside.any():
                pieces = np.lib.stride_tricks.sliding_window_view(held, length)[starts[inside]]
                spectra = np.fft.rfft(pieces * window)
                column, first, number = np.unique(
                    places[inside].astype(int), return_index=True, return_counts=True
                )
                power[column] += np.add.reduceat(spectra.real**2 + spectra.imag**2, first)
                counts[column] += number
            held, position = held[len(starts) * hop :], position + len(starts) * hop
            if position >= span.end_s * rate:
                break
    bins = np.rint(BAND_EDGES_HZ * length / rate).astype(int)
    bands = np.maximum.reduceat(power, np.minimum(bins, hop), axis=1)[:, :-1].T
    decibels = 10 * np.log10(bands / np.maximum(counts, 1) / (length / 4) ** 2 + 1e-12)
    return np.where((bins[:-1, None] < hop) & (counts > 0), decibels, np.nan).astype(np.float32)


@lru_cache(maxsize=16)
def excerpt(media: MediaInfo, span: Span) -> bytes:
    """A small MP4 of 8-bit H.264 and AAC, whatever the source holds."""
    width = _fitted(media, _PLAYER_SIDE)[0]
    sink = Picture(span, min(media.fps, _PLAYER_FPS), width, crf=27).open(media)
    for frame in frames_at(media, sink.frames):
        sink.add_frame(frame)
    picture = sink.finish()
    return mux(picture, *read(media, Soundtrack(span, bit_rate=128_000))) if media.audio else picture


def export(media: MediaInfo, span: Span, path: Path) -> None:
    """Write a span at full size. moviepy is fed by our decode: its own reader seeks, and ignores sidecars."""
    from moviepy import AudioArrayClip, VideoClip

    indices, size = media.resampled(span, media.fps), media.scaled()
    pictures = (frame.rgb(size) for frame in frames_at(media, indices))
    shown, picture = 0, next(pictures)

    def picture_at(time_s: float) -> np.ndarray:
        nonlocal shown, picture
        while shown < round(time_s * media.fps):
            shown, picture = shown + 1, next(pictures, picture)
        return picture

    # moviepy rounds the number of frames down.
    clip = VideoClip(picture_at, duration=(len(indices) + 1e-3) / media.fps)
    rate = media.audio.rate if media.audio else None
    if rate:
        (sound,) = read(media, Sound(span))
        stereo = np.zeros((round(span.duration_s * rate), 2), np.float32)
        stereo[: sound.shape[1]] = (sound if len(sound) <= 2 else sound.mean(0, keepdims=True)).T[
            : len(stereo)
        ]
        clip = clip.with_audio(AudioArrayClip(stereo, rate))
    with tempfile.TemporaryDirectory() as folder, atomic(path.absolute()) as scratch:
        clip.write_videofile(
            str(scratch),
            fps=media.fps,
            codec="libx264",
            preset="veryfast",
            audio_codec="aac",
            audio_fps=rate,
            temp_audiofile=str(Path(folder) / "sound.m4a"),
            ffmpeg_params=["-crf", "18", "-colorspace", "smpte170m", "-movflags", "+faststart"],
            logger=None,
        )


def _fitted(media: MediaInfo, side: int) -> tuple[int, int]:
    return media.scaled(width=round(media.width * min(1, side / max(media.width, media.height))))
