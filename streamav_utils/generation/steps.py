"""One rollout's steps: the picture, then Foley, then the reference clip in front. Each is kept once made."""

import math
import shutil
import traceback
from dataclasses import asdict, dataclass, replace
from typing import Protocol

from streamav_utils.errors import InputError, MediaError
from streamav_utils.files import digest, file_digest, read_json, safe_name, write_json
from streamav_utils.generation.job import CaseFailed, GenerationJob
from streamav_utils.generation.recipe import Recipe
from streamav_utils.generation.streaming import Recording, references
from streamav_utils.media import convert, probe
from streamav_utils.rollouts import Rollout, Runtime
from streamav_utils.timeline import Span

_FORMAT = 1


class Maker(Protocol):
    """What carries out a step: a `Recipe`, `Foley` or `_Reference`. `Recipe` describes these methods."""

    def identity(self, job: GenerationJob) -> object: ...
    def describe(self, job: GenerationJob) -> str: ...
    def make(self, job: GenerationJob, before: Recording) -> Recording: ...


class _Reference:
    """The step that puts a reference video in front of its continuation, since they are scored together."""

    def identity(self, job: GenerationJob) -> object:
        return "reference in front"

    def describe(self, job: GenerationJob) -> str:
        return f"put {references(job.case)['reference_video']} before {job.source} as {job.video}"

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        reference, media = probe(references(job.case)["reference_video"]), probe(job.source)
        lead_s = math.floor(reference.duration_s * media.fps + 1e-6) / media.fps
        convert([(reference, Span(0, lead_s)), (media, Span(0, media.duration_s))], job.video, media.fps)
        rollout = Rollout(
            job.system.name, job.case, job.source, chunks=job.system.chunks, boundaries_s=before.boundaries_s
        )
        times = rollout.boundaries(media.fps, media.duration_s)
        return Recording(
            before.runtime,
            None if times is None else (lead_s, *(lead_s + times).tolist()),
            before.switches_s and tuple(lead_s + time_s for time_s in before.switches_s),
        )


@dataclass
class Steps:
    """The steps that make one rollout, or the `refusal` that says why it cannot be made.

    `asked` holds the case as it will be scored. Each step's file names carry a digest of its inputs.
    """

    asked: GenerationJob
    refusal: str | None
    steps: list[tuple[Maker, GenerationJob]]

    @classmethod
    def of(cls, recipe: Recipe, asked: GenerationJob) -> "Steps":
        """Return the steps that a recipe needs for a job."""
        stem = f"{safe_name(asked.case.case_id)}-seed{safe_name(str(asked.seed))}"
        try:
            job = _continuation(asked)
            refusal = recipe.cannot(job) or (recipe.foley.cannot(job) if recipe.foley else None)
        except (CaseFailed, MediaError) as error:
            job, refusal = asked, str(error)
        if refusal:
            return cls(asked, refusal, [(recipe, replace(job, name=stem))])
        makers: dict[str, Maker] = {"videos": recipe}
        if recipe.foley:
            makers["videos_with_foley"] = recipe.foley
        if "reference_video" in references(job.case):
            makers["videos_with_reference"] = _Reference()
        times = [float(time_s) for time_s in (job.duration_s, *(u.start_s for u in job.case.updates))]
        given = {name: file_digest(path) for name, path in references(job.case).items()}
        key, steps = digest([_FORMAT, job.prompts, times, given, str(job.seed)]), []
        for step, maker in makers.items():
            key = digest([key, maker.identity(job)])
            job = replace(job, step=step, name=f"{stem}-{key[:10]}", source=job.video, commands=[])
            steps.append((maker, job))
        return cls(asked, None, steps)

    @property
    def first(self) -> GenerationJob:
        return self.steps[0][1]

    @property
    def last(self) -> GenerationJob:
        return self.steps[-1][1]

    def remaining(self) -> list[tuple[Maker, GenerationJob]]:
        """Return the steps after the last one that is made."""
        done = [number for number, (_, job) in enumerate(self.steps) if stored_recording(job)]
        return self.steps[max(done, default=-1) + 1 :]

    def failure(self) -> str | None:
        """Return why the last attempt failed, or None."""
        return next(
            (error for _, job in self.remaining() if (error := read_json(job.receipt).get("error"))), None
        )

    def run(self) -> None:
        """Run the remaining steps, stopping at the first that fails."""
        remaining = self.remaining()
        done = len(self.steps) - len(remaining)
        before = stored_recording(self.steps[done - 1][1]) if done else None
        for maker, job in remaining:
            before = _attempt(maker, job, before or Recording())
            if before is None:
                return


def _continuation(job: GenerationJob) -> GenerationJob:
    """Return the job for the part that the system makes: the whole case, or what follows its reference video."""
    case = job.case
    if not all(prompt.strip() for prompt in job.prompts):
        raise CaseFailed("the case has no prompt")
    if case.updates and case.updates[-1].start_s >= job.duration_s:
        raise CaseFailed(f"the case switches prompts after its end, at {job.duration_s:g} s")
    for name, path in references(case).items():
        if not path.is_file():
            raise CaseFailed(f"its {name} does not exist: {path}")
    if "reference_video" not in references(case):
        return job
    lead_s = probe(references(case)["reference_video"]).duration_s
    if lead_s >= min([job.duration_s, *(update.start_s for update in case.updates)]):
        raise CaseFailed(f"its reference_video lasts {lead_s:g} s, which leaves the first prompt no time")
    updates = tuple(replace(update, start_s=update.start_s - lead_s) for update in case.updates)
    return replace(job, case=replace(case, duration_s=job.duration_s - lead_s, updates=updates))


def _attempt(maker: Maker, job: GenerationJob, before: Recording) -> Recording | None:
    """Run one step and write its receipt. Return what was measured, or None if it failed."""
    # Several scripts skip a case whose output exists, so each attempt starts in an empty folder.
    shutil.rmtree(job.work, ignore_errors=True)
    job.work.mkdir(parents=True)
    for stale in (job.video, job.log):
        stale.unlink(missing_ok=True)
    job.commands.clear()
    receipt = {"format": _FORMAT, "case_id": job.case.case_id, "seed": job.seed, "commands": job.commands}
    try:
        recording = maker.make(job, before)
    except (Exception, SystemExit) as error:
        known = isinstance(error, CaseFailed | MediaError | InputError)
        reason = " ".join((str(error) if known else f"{type(error).__name__}: {error}").split())
        with job.log.open("a", encoding="utf-8") as log:
            log.write(f"\n{reason}\n" if known and not error.__cause__ else traceback.format_exc())
        write_json(job.receipt, receipt | {"error": reason})
        return None
    write_json(job.receipt, receipt | {"bytes": job.video.stat().st_size} | asdict(recording))
    shutil.rmtree(job.work)
    return recording


def stored_recording(job: GenerationJob) -> Recording | None:
    """Return what was measured in a step, or None unless its video is there and whole."""
    receipt = read_json(job.receipt)
    if not job.video.is_file() or job.video.stat().st_size != receipt.get("bytes"):
        return None
    times = (None if receipt[key] is None else tuple(receipt[key]) for key in ("boundaries_s", "switches_s"))
    return Recording(receipt["runtime"] and Runtime(**receipt["runtime"]), *times)
