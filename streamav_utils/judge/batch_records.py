"""The files that track batch jobs: a record of each job, its replies, and the recent outcomes by kind.

A job's record is written before anything is sent, and is changed only under one lock. The results folder
has a copy until the job's replies have been read, so that a job outlives its cache.
"""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from streamav_utils.errors import Stopped
from streamav_utils.features import Tools
from streamav_utils.files import digest, read_json, write_json
from streamav_utils.judge.limits import Limits
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import Reply, without_key

TRIAL_QUESTIONS = 4
_RECENT_REPLIES = 16
_VALID_REPLIES_NEEDED = 3


class BatchJob(BaseModel):
    """The record of one batch job.

    `label` is our name for it and for its upload, and `name` is Gemini's, once known. `usd` holds what each
    question is charged, by its key, to `budget` (None without a cap). `on_trial` gives the kind of each
    question whose kind was not yet proven.
    """

    format: Literal[1] = 1
    label: str
    usd: dict[str, float]
    tokens: float
    size: int
    budget: str | None
    started_at: float | None = None
    name: str | None = None
    on_trial: dict[str, str] = {}


class ReplyOutcome(NamedTuple):
    """Whether a reply was valid, and the tokens that it was billed for."""

    valid: bool
    input_tokens: int
    output_tokens: float


class BatchRecords:
    """The records of one model's jobs, shared by every process that uses the cache. Sends nothing."""

    def __init__(self, tools: Tools, settings: JudgeSettings) -> None:
        self._tools, self._settings = tools, settings
        self.folder = (
            tools.cache.folder / "judge" / f"batch-{digest([settings.model, settings.base_url])[:12]}"
        )

    def locked(self) -> FileLock:
        return FileLock(self.folder / "lock", is_singleton=True)

    def _copies(self) -> Path:
        results = self._tools.results_folder
        return results / "batch_jobs" / self.folder.name if results else self.folder / "jobs"

    def _ended(self, label: str) -> Path:
        return self.folder / f"{label}.ended"

    def open_jobs(self) -> list[BatchJob]:
        """Return the jobs still to be collected, oldest first.

        A job that only the results folder knows is copied into the cache, and charged there.
        """
        for copy in self._copies().glob("[!.]*.json"):
            record = self.folder / "jobs" / copy.name
            if not (record.exists() or self._ended(copy.stem).exists()):
                with self.locked():
                    for job in _read_jobs([] if record.exists() else [copy]):
                        Limits(self._tools.cache.folder, self._settings).adjust(
                            sum(job.usd.values()), job.budget
                        )
                        self.save(job)
        return _read_jobs(self.folder.glob("jobs/[!.]*.json"))

    def save(self, job: BatchJob, **changes: Any) -> None:
        """Set some of a job's fields, and write its record to the cache and the results folder."""
        for name, value in changes.items():
            setattr(job, name, value)
        for folder in (self.folder / "jobs", self._copies()):
            write_json(folder / f"{job.label}.json", job.model_dump())

    def forget(self, job: BatchJob) -> None:
        """Mark a job as ended."""
        # What remains keeps a copy in some results folder from being taken up, and charged, again.
        (self.folder / "jobs" / f"{job.label}.json").replace(self._ended(job.label))

    def update_copies(self, open_jobs: list[BatchJob]) -> None:
        """Copy the records of open jobs to the results folder, and remove those whose replies are read."""
        for job in open_jobs if self._tools.results_folder else ():
            if not (copy := self._copies() / f"{job.label}.json").exists():
                write_json(copy, job.model_dump())
        for job in _read_jobs(self._ended(copy.stem) for copy in self._copies().glob("*.json")):
            if not any(map(self.unread, job.usd)):
                (self._copies() / f"{job.label}.json").unlink(missing_ok=True)

    def history(self, key: str) -> tuple[list[Reply], list[Reply]]:
        """Return a question's collected replies: those found invalid, and those still to be read."""
        stored = read_json(self.folder / "replies" / f"{key}.json")
        replies = [Reply(**reply) for reply in stored.get("replies", ())]
        return replies[: stored.get("read")], replies[stored.get("read") :]

    def unread(self, key: str) -> list[Reply]:
        """Return a question's collected replies that are still to be read."""
        return self.history(key)[1]

    def keys_with_unread_replies(self) -> set[str]:
        return {path.stem for path in self.folder.glob("replies/[!.]*.json") if self.unread(path.stem)}

    def keep_replies(self, key: str, replies: list[Reply], read: int) -> None:
        """Store a question's replies, of which the first `read` were invalid. Those count its tries."""
        path = self.folder / "replies" / f"{key}.json"
        if replies:
            kept = without_key(self._settings, [asdict(reply) for reply in replies])
            write_json(path, {"format": 1, "replies": kept, "read": read})
        else:
            path.unlink(missing_ok=True)

    def add_outcome(self, kind: str, key: str, outcome: ReplyOutcome) -> None:
        """Count a reply among the recent ones to its kind of question."""
        with FileLock(self.folder / "recent.lock"):
            kinds = read_json(self.folder / "recent.json")
            recent = kinds.get(kind, {}) | {key: outcome}
            write_json(
                self.folder / "recent.json", kinds | {kind: dict([*recent.items()][-_RECENT_REPLIES:])}
            )

    def recent_outcomes(self, kind: str) -> list[ReplyOutcome]:
        return [ReplyOutcome(*one) for one in read_json(self.folder / "recent.json").get(kind, {}).values()]

    def is_proven(self, kind: str) -> bool:
        """Return whether enough recent replies to this kind of question were valid to submit more."""
        valid = [outcome.valid for outcome in self.recent_outcomes(kind)]
        return sum(valid) >= max(_VALID_REPLIES_NEEDED, len(valid) / 2)


def _read_jobs(paths: Iterable[Path]) -> list[BatchJob]:
    jobs = []
    for path in paths:
        try:
            jobs.append(BatchJob.model_validate_json(path.read_bytes()))
        except FileNotFoundError:  # It has not ended yet, or another process has just ended it.
            continue
        except ValidationError:
            raise Stopped(f"{path} is damaged; delete it and run the same command again") from None
    return sorted(jobs, key=lambda job: job.started_at or 0)
