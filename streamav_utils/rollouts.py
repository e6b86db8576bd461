"""What a system produced for a case."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamav_utils.cases import Case
from streamav_utils.errors import InputError


@dataclass(frozen=True)
class ChunkLayout:
    """Frames in a system's first chunk and in each later one. `fps` defaults to the video's."""

    first: int
    next: int
    fps: float | None = None

    def __post_init__(self) -> None:
        if min(self.first, self.next) < 1 or (self.fps is not None and not self.fps > 0):
            raise InputError("a chunk layout's frame counts and frame rate must be positive")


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

    def boundaries(self, fps: float, duration_s: float) -> np.ndarray | None:
        """Return when each chunk after the first begins: as listed, else by its layout, else by the system's name."""
        if self.boundaries_s is not None:
            listed = np.unique(self.boundaries_s)
            return listed[(listed > 0) & (listed < duration_s)]
        layout = self.chunks or known_layout(self.model_id, fps)
        if layout is None:
            return None
        rate = layout.fps or fps
        return np.arange(layout.first, np.ceil(duration_s * rate - 1e-6), layout.next) / rate


def name_at_step(name: str, step: int) -> str:
    """Return the system name for one of a model's several checkpoints.

    >>> name_at_step("mine", 500)
    'mine@500'
    """
    return f"{split_step(name)[0]}@{step}"


def split_step(name: str) -> tuple[str, int | None]:
    """Return the model and step in a system's name; the inverse of `name_at_step`.

    >>> split_step("mine@500"), split_step("mine")
    (('mine', 500), ('mine', None))
    """
    found = re.fullmatch(r"(.+)@(0|-?[1-9][0-9]*)", name)
    return (found[1], int(found[2])) if found else (name, None)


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


def known_layout(model_id: str, fps: float) -> ChunkLayout | None:
    """Return the layout of the paper's system with this frame rate and name, whatever its case and punctuation."""
    layout = _KNOWN_LAYOUTS.get(re.sub(r"[^a-z0-9]", "", split_step(model_id)[0].lower()))
    return layout if layout and layout.fps == round(fps, 2) else None
