"""Recipes that run a `StreamingGenerator` in this process."""

import importlib
import importlib.util
import sys
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeFloat

from streamav_utils.errors import InputError
from streamav_utils.files import file_digest
from streamav_utils.generation import toy as _toy, toy_world
from streamav_utils.generation.job import Job
from streamav_utils.generation.recipe import Recipe
from streamav_utils.generation.streaming import Recording, StreamingGenerator, record


class ToyRecipe(Recipe):
    drift: bool = False
    glitches: bool = False
    delay_s: NonNegativeFloat = 0.0

    def identity(self, job: Job) -> object:
        # A toy's code is its weights.
        return [super().identity(job), *(file_digest(Path(m.__file__ or "")) for m in (_toy, toy_world))]

    def describe(self, job: Job) -> str:
        return f"stream the procedural toy into {job.video.relative_to(job.out)}"

    def make(self, job: Job, before: Recording) -> Recording:
        toy = _toy.ToyGenerator(self.drift, self.glitches, self.delay_s)
        return record(toy, job.case, job.video, seed=int(job.seed))


class PythonRecipe(Recipe):
    """`generator` is `file.py:Name` or `package.module:Name`; `Name(**options)` loads the model."""

    generator: str = Field(pattern=r"^.+:\w+$")
    options: dict[str, Any] = {}

    def to_fill_in(self) -> list[str]:
        place = self.generator.rpartition(":")[0]
        if place.endswith(".py") and not Path(place).expanduser().is_file():
            return [f"recipe.generator: there is no file {place}"]
        return []

    def describe(self, job: Job) -> str:
        return f"stream {self.generator} into {job.video.relative_to(job.out)}"

    def make(self, job: Job, before: Recording) -> Recording:
        loaded = self._loaded
        if isinstance(loaded, Exception):
            raise InputError(f"{self.generator} did not load: {type(loaded).__name__}: {loaded}") from loaded
        return record(loaded, job.case, job.video, seed=int(job.seed))

    @cached_property
    def _loaded(self) -> StreamingGenerator | Exception:
        """Loading may take minutes, so it is tried once, and only when a case needs it."""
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
