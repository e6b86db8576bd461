"""Planning a system's rollouts for a set of cases, making those that are missing, and writing the manifest."""

import json
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import pandas as pd
from filelock import FileLock

from streamav_utils.cases import Case, Track
from streamav_utils.errors import InputError
from streamav_utils.files import write_json, write_text
from streamav_utils.generation.command import CommandRecipe
from streamav_utils.generation.recipe import PythonRecipe, Recipe, ToyRecipe
from streamav_utils.generation.recorded import ExistingRecipe, WebRecipe
from streamav_utils.generation.steps import Steps, stored_recording
from streamav_utils.generation.streaming import Recording
from streamav_utils.inputs import case_record, load_cases, validate, write_cases
from streamav_utils.messages import Progress
from streamav_utils.rollouts import Runtime
from streamav_utils.systems import System, load_system

_KINDS: dict[str, type[Recipe]] = {
    "command": CommandRecipe,
    "existing": ExistingRecipe,
    "python": PythonRecipe,
    "toy": ToyRecipe,
    "web": WebRecipe,
}


class GenerationPlan:
    """A system's rollouts for some cases in a folder. Making a plan writes and runs nothing.

    With `track`, only that track's cases are made; the other's stay in the manifest if they are there.
    """

    def __init__(self, system: System, cases: Iterable[Case], out: str | Path, track: str | None = None):
        if track not in (None, *get_args(Track)):
            raise InputError(f"track must be progressive or interactive, not {track!r}")
        self.system, self.out = system, Path(out).expanduser().absolute()
        self.manifest = self.out / "manifest.jsonl"
        self._marker = self.out / "generation.json"
        self._recipe = _read_recipe(system)
        jobs = [job for case in cases for job in self._recipe.jobs(system, case, self.out)]
        self._all = [Steps.of(self._recipe, job) for job in jobs]
        self._chosen = [rollout for rollout in self._all if track in (None, rollout.asked.case.track)]
        if not self._chosen:
            raise InputError(f"{system.name}: there is no {track + ' ' if track else ''}case to generate")

    @property
    def cases(self) -> list[Case]:
        """The chosen cases, each with the duration that it is made at."""
        return list({rollout.asked.case.case_id: rollout.asked.case for rollout in self._chosen}.values())

    @property
    def notes(self) -> list[str]:
        """What the user should know before starting, including what the system cannot do."""
        possible = [rollout for rollout in self._chosen if not rollout.refusal]
        notes = [self._recipe.warning, *(n for r in possible for n in self._recipe.notes(r.first))]
        return [f"{self.system.name}: {note}" for note in dict.fromkeys(notes) if note] + self._refusals()

    def _refusals(self) -> list[str]:
        counts = Counter((r.asked.case.track, r.refusal) for r in self._chosen if r.refusal)
        return [
            f"{self.system.name} cannot make {count} {track} rollout{'s' * (count > 1)}: {reason}"
            for (track, reason), count in counts.items()
        ]

    @property
    def to_fill_in(self) -> list[str]:
        """The settings that the remaining work needs, and that are missing or wrong."""
        recipe = self._recipe
        unmade = [rollout for rollout in self._chosen if not rollout.refusal and rollout.remaining()]
        problems = recipe.to_fill_in() if any(r.remaining()[0][0] is recipe for r in unmade) else []
        needed = [maker for rollout in self._due() for maker, _ in rollout.remaining()]
        if recipe.foley and any(maker is recipe.foley for maker in needed):
            shared, unfilled = (self.system.recipe or {})["foley"], recipe.foley.unfilled("recipe.foley")
            problems += [f"in {shared}'s file, {p}" if isinstance(shared, str) else p for p in unfilled]
            if unfilled and not isinstance(recipe, ExistingRecipe):
                problems.append("or set `foley: null` for silent videos; Foley can be added to them later")
        return [f"{self.system.name}: {problem}" for problem in problems]

    def describe(self, limit: int | None = None) -> str:
        """Return the dry run: each file to be written and each command, for the first `limit` rollouts."""
        parts = []
        for rollout in [rollout for rollout in self._chosen if not rollout.refusal][:limit]:
            case = rollout.asked.case
            steps = "\n".join(maker.describe(job) for maker, job in rollout.remaining()) or "already made"
            title = f"{case.case_id} ({case.track}, {case.duration_s:g} s, seed {rollout.asked.seed})"
            parts.append(f"{title}\n{textwrap.indent(steps, '  ')}")
        return "\n\n".join(parts)

    def status(self) -> pd.DataFrame:
        """Return a row for each rollout, from the disk: made, pending, waiting, failed or refused, and why."""
        rows = []
        for rollout in self._chosen:
            job, recording = rollout.asked, stored_recording(rollout.last)
            status, reason = self._state(rollout)
            log = rollout.remaining()[0][1].log if status == "failed" else None
            runtime = asdict(recording.runtime) if recording and recording.runtime else {}
            rows.append(
                {"case_id": job.case.case_id, "seed": job.seed, "track": job.case.track, "status": status}
                | {"reason": reason, "video_path": rollout.last.video, "log": log}
                | {name: runtime.get(name) for name in Runtime.__dataclass_fields__}
                | {name: getattr(recording, name, None) for name in ("boundaries_s", "switches_s")}
            )
        return pd.DataFrame(rows)

    def _state(self, rollout: Steps) -> tuple[str, str]:
        if rollout.refusal:
            return "refused", rollout.refusal
        if not rollout.remaining():
            return "made", ""
        if awaited := self._recipe.waits_for(rollout.first):
            return "waiting", awaited
        return ("failed", failure) if (failure := rollout.failure()) else ("pending", "")

    def _due(self) -> list[Steps]:
        return [rollout for rollout in self._chosen if self._state(rollout)[0] in ("pending", "failed")]

    def check(self) -> None:
        """Raise `InputError` unless a run can start."""
        if all(rollout.refusal for rollout in self._chosen):
            raise InputError(*self._refusals())
        problems = self.to_fill_in
        if any(place.is_file() for place in (self.out, *self.out.parents)):
            problems.append(f"{self.out} cannot be a folder: a file is in its place")
        elif (self.manifest.exists() or (self.out / "cases").exists()) and not self._marker.is_file():
            problems.append(f"{self.out} holds a manifest or cases that were not generated; choose another")
        elif self._marker.is_file():
            owner = json.loads(self._marker.read_bytes())["system"]
            if owner != self.system.name:
                problems.append(f"{self.out} holds the rollouts of {owner}; choose another folder")
        if problems:
            raise InputError(*problems)

    def run(self) -> pd.DataFrame:
        """Make what is missing, trying failed rollouts again, and return `status()`."""
        self.check()
        try:
            (self.out / "logs").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{self.out}: {error.strerror}") from None
        with FileLock(self.out / ".lock"):
            write_json(self._marker, {"format": 1, "system": self.system.name})
            self._recipe.prepare([rollout.first for rollout in self._chosen])
            chosen = set(map(id, self._chosen))
            listed = [
                rollout for rollout in self._all if id(rollout) in chosen or stored_recording(rollout.last)
            ]
            cases = {rollout.asked.case.case_id: rollout.asked.case for rollout in listed}
            write_cases(self.out / "cases", ((case, case_record(case)) for case in cases.values()))
            # Rewritten after each rollout, so that an interrupted run can be scored.
            rows = {id(rollout): self._row(rollout) for rollout in listed}
            write_text(self.manifest, "".join(rows.values()))
            due = self._due()
            for rollout in Progress(due, desc=self.system.name, unit="video", disable=not due):
                rollout.run()
                if failure := rollout.failure():
                    job = rollout.remaining()[0][1]
                    line = f"{job.case.case_id} (seed {job.seed}): {failure}; see {job.log}"
                    Progress.write(line, sys.stderr)
                rows[id(rollout)] = self._row(rollout)
                write_text(self.manifest, "".join(rows.values()))
        return self.status()

    def _row(self, rollout: Steps) -> str:
        """Return a rollout's line of the manifest."""
        recording = stored_recording(rollout.last) or Recording()
        job, layout = rollout.asked, self.system.chunks
        row: dict[str, Any] = {
            "model_id": self.system.name,
            "case_id": job.case.case_id,
            "video_path": rollout.last.video.relative_to(self.out).as_posix(),
            "track": job.case.track,
            "duration_seconds": job.duration_s,
            "seed": job.seed,
            "step": self.system.step,
            "runtime": recording.runtime and asdict(recording.runtime),
            "boundaries_seconds": recording.boundaries_s,
            "switches_seconds": recording.switches_s or None,
        }
        if layout and recording.boundaries_s is None:
            row["output_fps"] = layout.fps
            row["first_chunk_frames"], row["subsequent_chunk_frames"] = layout.first, layout.next
        row = {name: value for name, value in row.items() if value is not None}
        return json.dumps(row, ensure_ascii=False) + "\n"


def _read_recipe(system: System) -> Recipe:
    if system.recipe is None:
        raise InputError(f"{system.name} has no `recipe`, so there is no way to generate its rollouts")
    kind = system.recipe.get("kind")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise InputError(f"{system.name}: recipe.kind must be one of {', '.join(_KINDS)}, not {kind!r}")
    return validate(_KINDS[kind], system.recipe, f"{system.name}: recipe")


def plan(
    system: System | dict[str, Any] | str | Path,
    cases: str | Path | Iterable[Case] | None = None,
    out: str | Path | None = None,
    *,
    track: str | None = None,
    videos: str | Path | None = None,
) -> GenerationPlan:
    """Plan a system's rollouts. `cases` and `out` default to its `cases` and `outputs/rollouts/<name>`.

    `videos` is a web system's recordings or, for any other, silent videos that only need its Foley.
    """
    system = load_system(system)
    if videos:
        recipe = system.recipe or {}
        if recipe.get("kind") not in ("web", "existing"):
            recipe = {"kind": "existing", "foley": recipe.get("foley")}
        system = system.model_copy(update={"recipe": recipe | {"videos": videos}})
    if cases is None or isinstance(cases, str | Path):
        system = system.model_copy(update={"cases": str(cases) if cases else system.cases})
        if not system.cases:
            raise InputError(f"{system.name}: no cases; give --cases, or `cases` in its file")
        cases = load_cases(system.cases, system.switch_at).cases.values()
    return GenerationPlan(system, cases, out or system.rollouts_folder, track)


def generate(system: System, cases: Iterable[Case], out: Path) -> Path:
    """Make the rollouts that `out` lacks, and return the path of its manifest.

    A case that fails stays in the manifest, without a video, so that scoring counts it.
    """
    rollouts = GenerationPlan(system, cases, out)
    rollouts.run()
    return rollouts.manifest
