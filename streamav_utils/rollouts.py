"""What a system produced for a case."""

import re
from dataclasses import dataclass
from pathlib import Path

from streamav_utils.cases import Case


@dataclass(frozen=True)
class ChunkLayout:
    """Frames in a system's first chunk and in each later one. With `fps`, it holds at that rate only."""

    first: int
    next: int
    fps: float | None = None


@dataclass(frozen=True)
class Runtime:
    """Measured generation timing, with model loading excluded."""

    generated_video_frames: int
    generation_time_seconds: float
    time_to_first_chunk_seconds: float | None = None
    time_to_first_chunk_is_proxy: bool = False


@dataclass(frozen=True)
class Rollout:
    """One video. `video_path` is None where the system lacks a case that is expected of it."""

    model_id: str
    case: Case
    video_path: Path | None
    audio_path: Path | None = None
    seed: str = "0"
    runtime: Runtime | None = None
    chunks: ChunkLayout | None = None
    boundaries_s: tuple[float, ...] | None = None
    step: int | None = None


_WAN = ChunkLayout(9, 12, fps=16)
_KNOWN_LAYOUTS = {
    "wanblock316fps": _WAN,
    "selfforcing": _WAN,
    "selfforcinginfinityrope": _WAN,
    "causalforcing": _WAN,
    "causalforcinginfinityrope": _WAN,
    "longlive": _WAN,
    "rollingforcing": _WAN,
    "deepforcing": _WAN,
    "memflow": _WAN,
    "swift": _WAN,
    "iamflow": _WAN,
    "helios": ChunkLayout(33, 33, fps=24),
    "omniforcing": ChunkLayout(25, 24, fps=24),
}


def known_layout(model_id: str) -> ChunkLayout | None:
    """The layout of one of the paper's systems, whatever the name's case and punctuation."""
    return _KNOWN_LAYOUTS.get(re.sub(r"[^a-z0-9]", "", model_id.lower()))
