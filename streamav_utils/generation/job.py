"""One step of making one rollout."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from streamav_utils.cases import Case
from streamav_utils.systems import System


class CaseFailed(Exception):
    """One rollout could not be made; the others go on."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


@dataclass
class Job:
    """Writes `video`, from `source` where an earlier step made one. `commands` collects what was run."""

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
        return self.out / "logs" / f"{self.name}.json"
