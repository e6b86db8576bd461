"""What every way of making rollouts has in common."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from streamav_utils.cases import Case
from streamav_utils.generation._streaming import Recording


class CaseFailed(Exception):
    """One rollout could not be made; the others go on."""


@dataclass
class Job:
    """One rollout to make. Its case always states a duration; `commands` collects what was run."""

    case: Case
    seed: int
    video: Path
    work: Path
    log: Path
    commands: list[list[str]] = field(default_factory=list)

    @property
    def duration_s(self) -> float:
        assert self.case.duration_s is not None
        return self.case.duration_s


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class Recipe(Settings):
    """A system's `recipe`. `duration_s` is the length of a case that states none."""

    kind: str
    seeds: tuple[NonNegativeInt, ...] = Field((0,), min_length=1)
    duration_s: float = Field(180, gt=0, le=6 * 3600)

    def identity(self, job: Job) -> object:
        """Whatever changes the video, besides its case and seed."""
        return self.model_dump(mode="json", exclude={"seeds", "duration_s"})

    def make(self, job: Job) -> Recording:
        """Write `job.video`."""
        raise NotImplementedError
