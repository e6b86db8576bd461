"""Recipes that run a `StreamingGenerator` in this process."""

from pathlib import Path

from pydantic import NonNegativeFloat

from streamav_utils._files import file_digest
from streamav_utils.generation import _toy, _toy_world
from streamav_utils.generation._recipe import Job, Recipe
from streamav_utils.generation._streaming import Recording, record


class ToyRecipe(Recipe):
    drift: bool = False
    glitches: bool = False
    delay_s: NonNegativeFloat = 0.0

    def identity(self, job: Job) -> object:
        # A toy's code is its weights.
        return [super().identity(job), *(file_digest(Path(m.__file__ or "")) for m in (_toy, _toy_world))]

    def make(self, job: Job) -> Recording:
        toy = _toy.ToyGenerator(self.drift, self.glitches, self.delay_s)
        return record(toy, job.case, job.video, seed=job.seed)
