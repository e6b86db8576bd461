"""Recipes for videos made elsewhere: recordings of a web system, and silent videos that need Foley."""

import math
from dataclasses import replace
from pathlib import Path

import pandas as pd
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr

from streamav_utils.cases import Case
from streamav_utils.errors import InputError, MediaError
from streamav_utils.files import file_digest, safe_name, write_text
from streamav_utils.generation.job import GenerationJob, trim
from streamav_utils.generation.recipe import Recipe
from streamav_utils.generation.streaming import Recording, references
from streamav_utils.inputs import VIDEO_SUFFIXES, load_rollouts, parse_seconds, read_table, write_csv
from streamav_utils.media import copy_video, probe
from streamav_utils.rollouts import Rollout
from streamav_utils.systems import System
from streamav_utils.timeline import TOLERANCE_S, Span


class WebRecipe(Recipe):
    """Converts a person's recordings of a web system, after writing cue sheets for them to follow.

    `videos` holds a recording named after each case, and may hold `starts.csv` (case_id, start_s).
    `start_s` is where the rollout begins in a recording that the table does not list. `crop` is the
    left, top, width and height of the picture in a screen recording.
    """

    videos: Path | None = None
    start_s: NonNegativeFloat = 0.0
    fps: PositiveFloat | None = None
    crop: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    _starts: dict[str, float] | None = PrivateAttr(None)

    def _folder(self, job: GenerationJob) -> Path:
        return self.videos.expanduser().absolute() if self.videos else job.out / "recordings"

    def _stem(self, job: GenerationJob) -> str:
        return safe_name(job.case.case_id) + (f"-seed{job.seed}" if len(self.seeds) > 1 else "")

    def _recordings(self, job: GenerationJob) -> list[Path]:
        found = self._folder(job).glob(f"{self._stem(job)}.*")
        return sorted(p for p in found if p.stem == self._stem(job) and p.suffix.lower() in VIDEO_SUFFIXES)

    def _start_s(self, job: GenerationJob) -> float:
        if self._starts is None:
            self._starts = _read_starts(self._folder(job) / "starts.csv")
        return self._starts.get(self._stem(job), self._starts.get(job.case.case_id, self.start_s))

    def to_fill_in(self) -> list[str]:
        if self.videos and not self.videos.expanduser().is_dir():
            return [f"recipe.videos: there is no folder {self.videos}"]
        return []

    def cannot(self, job: GenerationJob) -> str | None:
        names = [path.name for path in self._recordings(job)]
        return f"it has more than one recording: {', '.join(names)}" if len(names) > 1 else None

    def notes(self, job: GenerationJob) -> list[str]:
        unlisted = self._starts and not {self._stem(job), job.case.case_id} & set(self._starts)
        default = f"starts.csv does not list {self._stem(job)}, so it is taken from {self.start_s:g} s"
        return [
            *([default] if unlisted and self._recordings(job) else []),
            f"enter the prompts in {job.out / 'prompts'} on schedule, save each recording in "
            f"{self._folder(job)} under its case's name, then run this again",
            "a recording shows neither chunks nor timing, so it gets no NBC, FPS or TTFC",
        ]

    def prepare(self, jobs: list[GenerationJob]) -> None:
        rows = []
        for job in jobs:
            ids = ["P0", *(update.prompt_id for update in job.case.updates)]
            steps = list(zip(ids, job.windows, job.prompts, strict=True))
            rows += [(job.case.case_id, name, *window, prompt) for name, window, prompt in steps]
            sheet = [f"{name.replace('_', ' ')}: {path}" for name, path in references(job.case).items()]
            sheet += [f"{_clock(window.start_s)}\n{prompt}" for _, window, prompt in steps]
            sheet.append(f"{_clock(job.duration_s)}\nStop, and save the recording as {self._stem(job)}.mp4")
            write_text(job.out / "prompts" / f"{self._stem(job)}.txt", "\n\n".join(sheet) + "\n")
        table = pd.DataFrame(rows, columns=["case_id", "prompt_id", "start_s", "end_s", "prompt"])
        write_csv(table.drop_duplicates(), jobs[0].out / "prompts" / "schedule.csv")
        self._folder(jobs[0]).mkdir(exist_ok=True)

    def waits_for(self, job: GenerationJob) -> str | None:
        return None if self._recordings(job) else f"no recording named {self._stem(job)} yet"

    def identity(self, job: GenerationJob) -> object:
        recordings = [file_digest(path) for path in self._recordings(job)]
        return [recordings, self._start_s(job), self.fps, self.crop]

    def describe(self, job: GenerationJob) -> str:
        recording = next(iter(self._recordings(job)), self._folder(job) / f"{self._stem(job)}.*")
        return (
            f"write {job.out / 'prompts' / self._stem(job)}.txt\n"
            f"convert {job.duration_s:g} s of {recording}, from {self._start_s(job):g} s, into {job.video}"
        )

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        media, start_s = probe(self._recordings(job)[0]), self._start_s(job)
        span = Span(start_s, start_s + job.duration_s)
        trim(media, job.video, span, self.fps or max(1, round(media.fps)), self.crop)
        return Recording()


def _clock(time_s: float) -> str:
    return f"At {int(time_s // 60)}:{'0' * (time_s % 60 < 10)}{time_s % 60:g}"


def _read_starts(path: Path) -> dict[str, float]:
    starts: dict[str, float] = {}
    problems = []
    for line, row in read_table(path, ("case_id", "start_s")) if path.is_file() else ():
        try:
            start_s = parse_seconds(row.get("start_s", ""))
            if not 0 <= start_s < math.inf:
                raise ValueError("not a time in the recording")
        except ValueError as error:
            problems.append(f"{path} line {line}: start_s {row.get('start_s', '')!r}: {error}")
            continue
        if "case_id" not in row:
            problems.append(f"{path} line {line}: no case_id")
        elif starts.setdefault(row["case_id"], start_s) != start_s:
            problems.append(f"{path} line {line}: {row['case_id']} already has another start")
    if problems:
        raise InputError(*problems)
    return starts


class ExistingRecipe(Recipe):
    """Copies the picture of existing videos, so that Foley can be added.

    `videos` is one system's rollouts, in any form that scoring reads. They are never written to.
    """

    videos: Path | None = None
    _rollouts: dict[tuple[str, str], Rollout] | None = PrivateAttr(None)
    _warnings: list[str] = PrivateAttr([])

    def _found(self, system: System) -> dict[tuple[str, str], Rollout]:
        if self._rollouts is None:
            source = self.videos and load_rollouts(self.videos, system.cases, system.switch_at)
            found, self._warnings = (source.rollouts, source.warnings) if source else ([], [])
            if len(names := {rollout.model_id for rollout in found}) > 1:
                raise InputError(
                    f"{self.videos} holds several systems ({', '.join(sorted(names))}); give one"
                )
            self._rollouts = {(r.case.case_id, r.seed): r for r in found if r.video_path}
        return self._rollouts

    def _rollout(self, job: GenerationJob) -> Rollout | None:
        return self._found(job.system).get((job.case.case_id, str(job.seed)))

    def jobs(self, system: System, case: Case, out: Path) -> list[GenerationJob]:
        found = [rollout for (case_id, _), rollout in self._found(system).items() if case_id == case.case_id]
        if not found:
            return [] if self.videos else super().jobs(system, case, out)
        jobs = []
        for rollout in found:
            timed = replace(case, duration_s=case.duration_s or self._length_s(rollout))
            jobs.append(GenerationJob(system, timed, rollout.seed, out))
        return jobs

    def notes(self, job: GenerationJob) -> list[str]:
        # A video with no case has no prompt to condition on, so here it is left out.
        return [warning.partition(": scored as")[0] for warning in self._warnings]

    def _length_s(self, rollout: Rollout) -> float:
        try:
            return probe(rollout.video_path or "").duration_s
        except MediaError:  # reported when the case is made
            return self.duration_s

    def to_fill_in(self) -> list[str]:
        problems = [] if self.videos else ["fill in recipe.videos (or give --videos), the silent videos"]
        return problems + ([] if self.foley else ["recipe.foley is not set, so there is no sound to add"])

    def cannot(self, job: GenerationJob) -> str | None:
        if job.case.taxonomy.get("reference_video"):
            return "Foley is not added to an existing continuation"
        return None

    def identity(self, job: GenerationJob) -> object:
        path = rollout.video_path if (rollout := self._rollout(job)) else None
        return file_digest(path) if path and path.is_file() else None

    def describe(self, job: GenerationJob) -> str:
        rollout = self._rollout(job)
        return f"copy the picture of {rollout.video_path if rollout else '<videos>'} into {job.video}"

    def make(self, job: GenerationJob, before: Recording) -> Recording:
        rollout = self._rollout(job)
        assert rollout and rollout.video_path
        media = replace(probe(rollout.video_path), audio=None)
        fits = abs(media.duration_s - job.duration_s) <= TOLERANCE_S
        if fits and media.video_path.suffix == ".mp4" and not media.corrections:
            copy_video(media, job.video)
        else:
            trim(media, job.video, Span(0, job.duration_s), media.fps)
        times = rollout.boundaries(media.fps, job.duration_s)
        return Recording(rollout.runtime, None if times is None else tuple(times.tolist()))
