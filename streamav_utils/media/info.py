"""What is known about a rollout's media, and which frames belong to which times."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streamav_utils.errors import MediaError, NotApplicable
from streamav_utils.files import digest
from streamav_utils.timeline import Span

EPSILON_S = 1e-6
# Containers round timestamps and recorders jitter; only a larger step in the sound is a real gap or overlap.
JITTER_S = 0.03
NO_SOUND = "the video has no sound"


@dataclass(frozen=True)
class AudioInfo:
    """A description of a video's sound stream. Its times are on the video's clock.

    `not_finite` lists the (start, end) seconds of each stretch that holds NaN or infinite samples.
    """

    stream: int
    streams: int
    rate: int
    channels: int
    start_s: float
    end_s: float
    not_finite: Sequence[Sequence[float]] = ()


@dataclass(frozen=True, eq=False)
class MediaInfo:
    """A description of a video as a player shows it: upright, square pixels, time zero at the first frame.

    `frame_times` is (frames,) seconds, and `keyframes` holds indices into it. The later fields say how the
    file differs from a plain one:

    - `repeats`: how many frames each stored picture fills, where some are held for long.
    - `in_order`: its timestamps are missing or wrong, so pictures are taken in the decoder's order.
    - `pixel_aspect`: a stored pixel's width over its height. `width` already allows for it.
    - `mirrored`: a player flips the stored picture.
    - `hdr`: "PQ" or "HLG", for a picture that is converted to SDR.
    - `stated_s`: the length in the header of a file that is cut short.
    - `corrections`: which of these change how it is read; see `reading_hash`.

    `file_states` tells whether the files were touched since they were hashed. Media made by `from_arrays`
    has no file, and holds its `pixels`, its `samples` and any `range_doubt` about their black and white.
    """

    video_path: Path
    audio_path: Path | None
    content_hash: str
    stream: int
    width: int
    height: int
    fps: float
    duration_s: float
    origin_s: float
    frame_times: np.ndarray
    keyframes: np.ndarray
    audio: AudioInfo | None
    repeats: np.ndarray | None = None
    in_order: bool = False
    pixel_aspect: float = 1.0
    mirrored: bool = False
    hdr: str = ""
    stated_s: float | None = None
    corrections: Sequence[str] = ()
    file_states: tuple[tuple[int, ...], ...] = ()
    pixels: np.ndarray | None = field(default=None, repr=False)
    samples: np.ndarray | None = field(default=None, repr=False)
    range_doubt: str = ""

    @property
    def reading_hash(self) -> str:
        """The hash in the cache keys of this media's features. It covers the content, and how that is read.

        It is `content_hash` unless the file needs one of the `corrections`, which earlier versions did
        not make. Their cached features are thus reused exactly where they were right.
        """
        return digest([self.content_hash, list(self.corrections)]) if self.corrections else self.content_hash

    @property
    def in_memory(self) -> bool:
        return self.pixels is not None

    def suspicions(self) -> list[tuple[str, str]]:
        """Return a (flag, sentence) for each reason to doubt every score of this media."""
        found = [("value_range", self.range_doubt)] if self.range_doubt else []
        if self.stated_s:
            lengths = f"its header says {self.stated_s:.1f} s, and {self.duration_s:.1f} s are there"
            found.append(("partial_video", f"the file is cut short: {lengths}"))
        if self.hdr:
            found.append(
                ("hdr", f"the video is HDR ({self.hdr}), and is scored as SDR with highlights clipped")
            )
        return found

    def notes(self) -> list[str]:
        """Return what a reader of the scores should know about this file."""
        notes, audio = [sentence for _, sentence in self.suspicions()], self.audio
        if self.pixel_aspect != 1:
            notes.append(
                f"its pixels are not square, so it is scored as displayed, at {self.width}x{self.height}"
            )
        if audio is None:
            return [*notes, "no sound"]
        if self.audio_path:
            notes.append(f"sound from {self.audio_path.name}")
        if audio.streams > 1:
            notes.append(f"sound from stream {audio.stream}, one of {audio.streams}")
        if audio.start_s > 0.05:
            notes.append(f"the sound starts {audio.start_s:.2f} s after the picture")
        if self.duration_s - audio.end_s > 0.05:
            notes.append(f"the sound ends {self.duration_s - audio.end_s:.2f} s before the picture")
        if audio.not_finite:
            notes.append(f"the sound holds NaN or infinity, first at {audio.not_finite[0][0]:.1f} s")
        return notes

    def usable_audio(self, span: Span) -> AudioInfo:
        """Return the sound's description. Raises if there is no sound, or it holds NaN or infinity in the span."""
        if self.audio is None:
            raise NotApplicable(NO_SOUND)
        for start_s, end_s in self.audio.not_finite:
            if start_s < span.end_s and end_s > span.start_s:
                at_s = max(start_s, span.start_s)
                raise MediaError(f"corrupt_audio: the sound holds NaN or infinity, at {at_s:.1f} s")
        return self.audio

    def nearest(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the index of the frame nearest to each time; a tie takes the earlier."""
        midpoints = (self.frame_times[1:] + self.frame_times[:-1]) / 2
        return np.searchsorted(midpoints, np.asarray(times) - EPSILON_S)

    def shown_at(self, times: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the index of the frame that is on the screen at each time."""
        return np.maximum(np.searchsorted(self.frame_times, np.asarray(times) + EPSILON_S) - 1, 0)

    def within(self, span: Span) -> np.ndarray:
        """Return the indices of the frames that start in a span."""
        return np.arange(*self.frame_times.searchsorted([span.start_s - EPSILON_S, span.end_s - EPSILON_S]))

    def resampled(self, span: Span, fps: float) -> np.ndarray:
        """Return the frame indices that ffmpeg's fps filter picks in a span: the last before each tick's middle."""
        count = int((min(span.end_s, self.duration_s) - span.start_s) * fps + 0.5 + EPSILON_S)
        limits = span.start_s + (np.arange(max(count, 1)) + 0.5) / fps - EPSILON_S
        return np.maximum(
            np.searchsorted(self.frame_times, np.minimum(limits, span.end_s - EPSILON_S)) - 1, 0
        )

    def scaled(self, *, width: int | None = None, short_side: int | None = None) -> tuple[int, int]:
        """Return an even (width, height) of the same shape, as ffmpeg's `scale=W:-2` gives."""
        scale = (
            (short_side / min(self.width, self.height)) if short_side else (width or self.width) / self.width
        )
        return max(2, 2 * int(self.width * scale / 2 + 0.5)), max(2, 2 * int(self.height * scale / 2 + 0.5))

    def fitted(self, side: int | None) -> tuple[int, int]:
        """Return an even (width, height) whose longer side is at most `side`. Nothing is enlarged."""
        return self.scaled(width=round(self.width * min(1, (side or np.inf) / max(self.width, self.height))))
