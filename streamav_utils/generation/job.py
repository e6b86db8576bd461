"""One step of making one rollout, and what all kinds of step share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from streamav_utils.cases import Case
from streamav_utils.media import MediaInfo, convert
from streamav_utils.systems import System
from streamav_utils.timeline import TOLERANCE_S, Span


class CaseFailed(Exception):
    """One rollout could not be made; the others go on."""


class RecipeSettings(BaseModel):
    """The base of everything that is read from a system's `recipe`. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass
class GenerationJob:
    """One step of making one rollout: it writes `video`, from `source` if an earlier step made one.

    `step` names the video's folder and `name` its file. `commands` collects the commands that were run.
    """

    system: System
    case: Case
    seed: int | str
    out: Path
    step: str = "videos"
    name: str = ""
    source: Path = Path()
    commands: list[dict[str, Any]] = field(default_factory=list)

    @property
    def duration_s(self) -> float:
        assert self.case.duration_s is not None
        return self.case.duration_s

    @property
    def prompts(self) -> list[str]:
        return [self.case.prompt or "", *(update.prompt for update in self.case.updates)]

    @property
    def windows(self) -> list[Span]:
        """The span during which each of `prompts` is active."""
        edges = [0.0, *(update.start_s for update in self.case.updates), self.duration_s]
        return [Span(*pair) for pair in pairwise(edges)]

    @property
    def video(self) -> Path:
        return self.out / self.step / f"{self.name}.mp4"

    @property
    def work(self) -> Path:
        return self.out / "work" / self.name

    @property
    def log(self) -> Path:
        return self.out / "logs" / f"{self.name}.log"

    @property
    def receipt(self) -> Path:
        """The JSON file that records the step's commands, and its timing or error."""
        return self.out / "logs" / f"{self.name}.json"


def trim(media: MediaInfo, target: Path, span: Span, fps: float, crop: Sequence[int] | None = None) -> None:
    """Write a span as constant-rate H.264 with 48 kHz FLAC. Raises `CaseFailed` if the video is too short."""
    if media.duration_s < span.end_s - TOLERANCE_S:
        needed = f"{span.duration_s:g} s" + (f" from {span.start_s:g} s on" if span.start_s else "")
        raise CaseFailed(
            f"{media.video_path.name} lasts {media.duration_s:.2f} s, and the case needs {needed}"
        )
    if crop and (crop[0] + crop[2] > media.width or crop[1] + crop[3] > media.height):
        raise CaseFailed(f"crop {list(crop)} reaches outside the {media.width}x{media.height} picture")
    frames = math.floor((media.duration_s - span.start_s) * fps + 0.5)
    convert([(media, Span(span.start_s, min(span.end_s, span.start_s + frames / fps)))], target, fps, crop)
