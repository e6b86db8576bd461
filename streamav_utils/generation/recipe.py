"""The base of every recipe, and the two recipes that run a `StreamingGenerator` in this process."""

import importlib
import importlib.util
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.files import file_digest
from streamav_utils.generation import toy
from streamav_utils.generation.foley import Foley
from streamav_utils.generation.job import GenerationJob, RecipeSettings
from streamav_utils.generation.streaming import Recording, StreamingGenerator, record
from streamav_utils.media import MAX_DURATION_S
from streamav_utils.systems import System, load_system
from streamav_utils.timeline import PAPER_DURATION_S

_NOT_IN_THE_VIDEO = {"seeds", "duration_s", "foley", "warning"}


class Recipe(RecipeSettings):
    """How a system makes its rollouts: the `recipe` of its file. Each `kind` is a subclass.

    `duration_s` is the length of a case that states none. `foley` holds Foley's settings, or names the
    system file that does.
    """

    kind: str
    seeds: tuple[NonNegativeInt, ...] = Field((0,), min_length=1)
    duration_s: float = Field(PAPER_DURATION_S, gt=0, le=MAX_DURATION_S)
    foley: Foley | None = None
    warning: str | None = None

    @field_validator("foley", mode="before")
    @classmethod
    def _shared_settings(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        settings = (load_system(value).recipe or {}).get("foley")
        if not isinstance(settings, dict):
            raise ValueError("that file holds no `recipe.foley` settings")
        return settings

    def jobs(self, system: System, case: Case, out: Path) -> list[GenerationJob]:
        """Return a job for each seed of a case."""
        case = replace(case, duration_s=case.duration_s or self.duration_s)
        return [GenerationJob(system, case, seed, out) for seed in dict.fromkeys(self.seeds)]

    def to_fill_in(self) -> list[str]:
        """Return what the user must set before anything can run."""
        return []

    def cannot(self, job: GenerationJob) -> str | None:
        """Return why the system cannot make this case, or None if it can."""
        return None

    def notes(self, job: GenerationJob) -> list[str]:
        """Return what the user should know about this case before it is made."""
        return []

    def prepare(self, jobs: list[GenerationJob]) -> None:
        """Write whatever the jobs need before any is made. It is called once a run."""

    def waits_for(self, job: GenerationJob) -> str | None:
        """Return what a person has yet to supply for this case, or None."""
        return None

    def identity(self, job: GenerationJob) -> object:
        """Return whatever changes the video, besides its case and seed.

        It is hashed into the video's file name, so a change to its form makes users generate their videos again.
        """
        return self.model_dump(mode="json", exclude=_NOT_IN_THE_VIDEO, exclude_defaults=True)

    def describe(self, job: GenerationJob) -> str:
        """Return what `make` would do, for a dry run."""
        raise NotImplementedError

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        """Write `job.video`, and return what was measured. `before` is what the previous step measured."""
        raise NotImplementedError


class ToyRecipe(Recipe):
    """Streams a `ToyGenerator` with these faults."""

    drift: bool = False
    glitches: bool = False
    delay_s: NonNegativeFloat = 0.0

    def identity(self, job: GenerationJob) -> object:
        # A toy has no weights, so its code decides its videos.
        return [super().identity(job), file_digest(Path(toy.__file__))]

    def describe(self, job: GenerationJob) -> str:
        return f"stream the procedural toy into {job.video.relative_to(job.out)}"

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        generator = toy.ToyGenerator(self.drift, self.glitches, self.delay_s)
        return record(generator, job.case, job.video, seed=int(job.seed))


class PythonRecipe(Recipe):
    """Streams the user's own `StreamingGenerator`.

    `generator` is `file.py:Name` or `package.module:Name`; `Name(**options)` loads the model.
    """

    generator: str = Field(pattern=r"^.+:\w+$")
    options: dict[str, Any] = {}

    def to_fill_in(self) -> list[str]:
        place = self.generator.rpartition(":")[0]
        if place.endswith(".py") and not Path(place).expanduser().is_file():
            return [f"recipe.generator: there is no file {place}"]
        return []

    def describe(self, job: GenerationJob) -> str:
        return f"stream {self.generator} into {job.video.relative_to(job.out)}"

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        loaded = self._loaded
        if isinstance(loaded, Exception):
            raise InputError(f"{self.generator} did not load: {type(loaded).__name__}: {loaded}") from loaded
        return record(loaded, job.case, job.video, seed=int(job.seed))

    @cached_property
    def _loaded(self) -> StreamingGenerator | Exception:
        """The generator, or the error that loading it raised. Loading may take minutes, so it is tried once."""
        place, _, name = self.generator.rpartition(":")
        try:
            if place.endswith(".py"):
                path = Path(place).expanduser().resolve()
                sys.path.insert(0, str(path.parent))  # as when Python runs a script
                spec = importlib.util.spec_from_file_location(f"streamav_generator_{path.stem}", path)
                assert spec and spec.loader
                module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(module)
            else:
                module = importlib.import_module(place)
            return getattr(module, name)(**self.options)
        except Exception as error:
            return error
