"""What is shown of a video: frames, a spectrogram and excerpts.

What the report shows goes into the feature cache, so that it is made again with no decode. Zooms, and
the player's excerpts, are kept in memory only.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamav_utils.cache import Cache
from streamav_utils.files import digest
from streamav_utils.media import MediaInfo, excerpt, pictures_at, probe, sound_blocks
from streamav_utils.timeline import Span

BAND_EDGES_HZ = np.geomspace(60, 16000, 81)
_THUMBNAIL_SIDE = 160
# Encoders put keyframes on flashes, which would then stand for their whole slot.
_AFTER_KEYFRAME_S = 0.3
_COLUMNS = 1000
_PLAYER_SIDE, _PLAYER_FPS = 480, 30
_REPORT_SIDE, _REPORT_FPS, _REPORT_CRF = 416, 16, 31
# Part of the cache key: raise it whenever a preview changes.
_REVISION = 2


def load(video: Path, audio: Path | None, cache: Cache) -> MediaInfo:
    """Probe a video, or reuse the last probe while its files are untouched."""
    stats = [path.stat() for path in (video, audio) if path and path.is_file()]
    stamps = tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats)
    return _probed(video, audio, cache, stamps)


@lru_cache(maxsize=32)
def _probed(video: Path, audio: Path | None, cache: Cache, stamps: object) -> MediaInfo:
    return probe(video, audio, cache)


def _kept(
    cache: Cache | None, videos: Sequence[MediaInfo], what: list[object], make: Callable[[], np.ndarray]
) -> np.ndarray:
    """The array that `make` gives, from the cache if it is there. `what` is the rest of its key."""
    if cache is None:
        return make()
    key = digest(["explorer", _REVISION, [media.reading_hash for media in videos], what])
    if (value := cache.get(key)) is None:
        cache.put(key, value := {"preview": make()})
    return value["preview"]


def _unless_zoomed(cache: Cache | None, media: MediaInfo, span: Span) -> Cache | None:
    return None if span.start_s > 0 or span.end_s < media.duration_s else cache


def pictures(media: MediaInfo, times: Sequence[float], side: int, cache: Cache | None) -> np.ndarray:
    """The frames at some times, as (times, height, width, 3) uint8 with at most `side` pixels either way."""
    what: list[object] = ["pictures", media.shown_at(times).tolist(), side]
    return _kept(cache, [media], what, lambda: pictures_at(media, times, media.fitted(side)))


@lru_cache(maxsize=32)
def filmstrip(
    media: MediaInfo, span: Span, count: int, focus_s: float | None = None, cache: Cache | None = None
) -> list[tuple[Span, float, np.ndarray]]:
    """(slot, time, picture) for equal slots of a span. Each picture comes from within its slot.

    A slot shows the frame at `focus_s` if that is in it, else one just after its most central keyframe,
    which is quick to decode, else its middle.
    """
    edges = np.linspace(span.start_s, span.end_s, count + 1)
    slots = [Span(*pair) for pair in pairwise(edges) if pair[0] < media.duration_s]
    key_times, times = media.frame_times[media.keyframes] + _AFTER_KEYFRAME_S, []
    for slot in slots:
        middle_s = (slot.start_s + slot.end_s) / 2
        inside = key_times[(key_times >= slot.start_s) & (key_times < slot.end_s)]
        if focus_s is not None and slot.start_s <= focus_s < slot.end_s:
            times.append(focus_s)
        else:
            times.append(min(inside, key=lambda time_s: abs(time_s - middle_s), default=middle_s))
    if not slots:
        return []
    shown = pictures(media, times, _THUMBNAIL_SIDE, _unless_zoomed(cache, media, span))
    return list(zip(slots, media.frame_times[media.shown_at(times)].tolist(), shown, strict=True))


@lru_cache(maxsize=32)
def spectrogram(media: MediaInfo, span: Span, cache: Cache | None = None) -> np.ndarray:
    """The mono mix as (bands, columns) in decibels, where a full-scale tone is near 0; NaN where there is no sound.

    Every sample counts, so a click shows however long the span. The bands are `BAND_EDGES_HZ`.
    """
    cache = _unless_zoomed(cache, media, span)
    return _kept(cache, [media], ["spectrogram", span.end_s], lambda: _spectrogram(media, span))


def _spectrogram(media: MediaInfo, span: Span) -> np.ndarray:
    """Each column is the mean power of the windows in it. The sound is read in blocks, to bound memory."""
    from matplotlib.mlab import specgram

    assert media.audio is not None
    rate = media.audio.rate
    length = 2 ** round(np.log2(rate * 0.025))
    hop = length // 2
    columns = int(np.clip(span.duration_s * rate / hop / 2, 1, _COLUMNS))
    power, counts = np.zeros((columns, hop + 1)), np.zeros(columns)
    held, held_from = np.zeros(0, np.float32), 0
    with closing(sound_blocks(media)) as blocks:
        for block in blocks:
            held = np.concatenate([held, np.nan_to_num(block.mean(axis=0), posinf=0, neginf=0)])
            if len(held) <= length:
                continue
            if held_from + len(held) > span.start_s * rate:
                transform = specgram(held, length, rate, noverlap=hop, scale_by_freq=False)
                spectra, _, middles_s = map(np.asarray, transform)
                places = (held_from / rate + middles_s - span.start_s) / span.duration_s * columns
                inside = (places >= 0) & (places < columns)
                np.add.at(power, places[inside].astype(int), spectra.T[inside])
                np.add.at(counts, places[inside].astype(int), 1)
            used = (len(held) // hop - 1) * hop
            held, held_from = held[used:], held_from + used
            if held_from >= span.end_s * rate:
                break
    bins = np.rint(BAND_EDGES_HZ * length / rate).astype(int)
    bands = np.maximum.reduceat(power, np.minimum(bins, hop), axis=1)[:, :-1].T
    decibels = 10 * np.log10(2 * bands / np.maximum(counts, 1) + 1e-12)  # a full-scale tone has power 1/2
    return np.where((bins[:-1, None] < hop) & (counts > 0), decibels, np.nan).astype(np.float32)


@lru_cache(maxsize=16)
def player_clip(media: MediaInfo, span: Span) -> bytes:
    fps = min(media.fps, _PLAYER_FPS)
    return excerpt(media, span, side=_PLAYER_SIDE, fps=fps, crf=27, preset="ultrafast")


def report_clip(videos: Mapping[str, MediaInfo], span: Span, speed: int, cache: Cache | None) -> bytes:
    """Return a small clip of videos side by side, under their names, with the first one's sound."""
    labels, media = list(videos), list(videos.values())
    if speed == 1 and media[0].audio:
        labels[0] += " (sound)"

    def make() -> np.ndarray:
        fps = min(media[0].fps, _REPORT_FPS)
        clip = excerpt(
            media, span, labels=labels, sound=0, speed=speed, side=_REPORT_SIDE, fps=fps, crf=_REPORT_CRF
        )
        return np.frombuffer(clip, np.uint8)

    kind = "clip" if speed == 1 else "clip with its time"
    return _kept(cache, media, [kind, labels, list(span), speed], make).tobytes()
