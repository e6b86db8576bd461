"""SC and BC: VBench-Long's slow-fast consistency of embeddings taken at 2 fps.

The video is cut into clips of 4 frames. The fast half is the mean consistency within clips, and the
slow half the consistency of their first frames. A frozen video scores 1, so read these beside motion.
"""

from typing import NamedTuple

import numpy as np

from streamav_utils.metrics.quality import unit

FPS = 2
CLIP_FRAMES = 4


class SlowFast(NamedTuple):
    """`in_clip` has a value for each clip, and `across_clips` for each but the first."""

    score: float
    fast: float
    slow: float
    mapped_slow: float
    in_clip: np.ndarray
    across_clips: np.ndarray


def clip_starts(frames: int) -> np.ndarray:
    """Each clip's first frame. A remainder adds a clip of the last 4 frames."""
    return np.unique(np.minimum(np.arange(0, frames, CLIP_FRAMES), max(frames - CLIP_FRAMES, 0)))


def similarities(embeddings: np.ndarray) -> np.ndarray:
    """For each frame after the first, the mean of its cosines to the previous and the first, floored at 0."""
    vectors = unit(embeddings)
    to_previous, to_first = (vectors[1:] * vectors[:-1]).sum(axis=1), vectors[1:] @ vectors[0]
    return (to_previous.clip(min=0) + to_first.clip(min=0)) / 2


def slow_fast(
    frames: np.ndarray, first_frames: np.ndarray | None = None, table: np.ndarray | None = None
) -> SlowFast:
    """Score (frames, size) embeddings of at least 5 frames.

    `first_frames` are another encoder's embeddings at `clip_starts`. `table` has rows of (slow score, the
    same on the fast scale). As upstream, a mapped slow half of exactly 0 leaves the fast half alone.
    """
    starts = clip_starts(len(frames))
    if len(starts) < 2:
        raise ValueError(f"two clips need at least {CLIP_FRAMES + 1} frames, not {len(frames)}")
    in_clip = np.array([similarities(frames[start : start + CLIP_FRAMES]).mean() for start in starts])
    across_clips = similarities(frames[starts] if first_frames is None else first_frames)
    fast, slow = float(in_clip.mean()), float(across_clips.mean())
    mapped = slow if table is None else float(np.interp(slow, table[:, 0], table[:, 1]))
    return SlowFast((fast + mapped) / 2 if mapped else fast, fast, slow, mapped, in_clip, across_clips)
