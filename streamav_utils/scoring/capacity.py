"""How many rollouts this machine can decode at once, and whether in processes or in threads."""

import math
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import joblib
import psutil

from streamav_utils.media import Frames, MediaInfo, SpooledFrames, SpooledSound, Tap, Views

# About a twelfth of the work is serial, so further decodes would only queue.
_MOST_AT_ONCE = 16
# A rollout holds a process's libraries, its codecs' frames, and taps that are filling or wait for a model.
_FIXED_BYTES, _CODEC_FRAMES, _TAPS_HELD = 500 * 2**20, 40, 8
_VIEW_BYTES = 224 * 224 * 3 * 4
# A process takes seconds to import its libraries. This is 160 s of 832x480 at 16 fps, which takes five times that.
_PIXELS_A_PROCESS = 1e9
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def rollouts_at_once() -> int:
    """Return the most rollouts to decode at once: one for each core that this process may use."""
    return min(joblib.cpu_count(), _MOST_AT_ONCE)


def repays_a_process(media: MediaInfo, taps: Collection[Tap], rollouts: int) -> bool:
    """Return whether a run of so many videos like this one is best decoded in processes."""
    at_once, pixels = min(rollouts, rollouts_at_once()), len(media.frame_times) * media.width * media.height
    # A spool's temporary file cannot pass between processes.
    portable = not media.in_memory and not any(isinstance(tap, SpooledFrames | SpooledSound) for tap in taps)
    return bool(taps) and portable and at_once > 1 and pixels * rollouts / at_once >= _PIXELS_A_PROCESS


def free_bytes() -> float:
    """Return the memory that decodes may take: half of what is free, since models need the rest.

    A process with a share of the cores, as in a shard or a Slurm job, has that share of the memory.
    """
    free = psutil.virtual_memory().available * joblib.cpu_count() / (os.cpu_count() or 1)
    with suppress(OSError, ValueError):  # there is no container, or it has no limit
        free = min(free, int(_CONTAINER_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free / 2


def needed_bytes(media: MediaInfo, taps: Iterable[Tap]) -> int:
    """Return a generous estimate of the memory that it takes to read some taps of a video."""
    source = media.width, media.height
    sizes = [
        len(tap.indices) * (_VIEW_BYTES if isinstance(tap, Views) else 3 * math.prod(tap.size or source))
        for tap in taps
        if isinstance(tap, Frames | SpooledFrames | Views)
    ]
    return _FIXED_BYTES + _CODEC_FRAMES * 3 * math.prod(source) + _TAPS_HELD * max(sizes, default=0)
