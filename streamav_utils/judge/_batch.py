"""Gemini's Batch API: a run queues its questions and submits them as jobs, and a later run collects them.

Every job has a record in the cache, written before anything is sent and changed only under one
lock. So a question that is in a record is never submitted again, by any process that shares the
cache. The queue is private to the process and is lost with it: nothing in it has been paid for.
"""

import json
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from streamav_utils._disk import Cache, digest, write_json
from streamav_utils._engine import interruption, pause
from streamav_utils.errors import Stopped
from streamav_utils.judge._ledger import Ledger
from streamav_utils.judge._refusals import CallFailed, with_retries
from streamav_utils.judge._transport import Reply, without_key
from streamav_utils.judge.settings import JudgeSettings

if TYPE_CHECKING:
    from streamav_utils.judge._gemini import Gemini

PENDING = "it is left to a batch job; run the same command later to collect it"
_FULL = "the batch quota is full; run the same command later, to collect and to submit more"
_JOB_BYTES = 500 * 10**6  # Gemini allows 2 GB. Smaller jobs start sooner, and a kill wastes less encoding.
_MOST_JOBS = 100
_RESULTS_KEPT_S = 6 * 7 * 24 * 3600


class _Job(BaseModel):
    """`label` is ours, and names the upload too. `name` is Gemini's, once it is known.

    `usd` holds each question's estimate by its key, as charged to `budget` (None without a cap).
    """

    format: Literal[1] = 1
    label: str
    usd: dict[str, float]
    tokens: float
    size: int
    budget: str | None
    started_at: float | None = None
    name: str | None = None


class _Queued(NamedTuple):
    offset: int
    size: int
    tokens: float
    usd: float


def paid_for(settings: JudgeSettings, cache: Cache) -> set[str]:
    """The keys that are in a job, or whose replies are still to be read. Sends nothing."""
    folder = _folder(settings, cache)
    unread = {path.stem for path in folder.glob("replies/*.json") if _unread(folder, path.stem)}
    return unread.union(*(job.usd for job in _read_jobs(folder)))


def _folder(settings: JudgeSettings, cache: Cache) -> Path:
    return cache.folder / "judge" / f"batch-{digest([settings.model, settings.base_url])[:12]}"


def _read_jobs(folder: Path) -> list[_Job]:
    jobs = []
    for path in sorted(folder.glob("jobs/[!.]*.json")):
        try:
            jobs.append(_Job.model_validate_json(path.read_bytes()))
        except FileNotFoundError:  # Another process has just collected it.
            continue
        except ValidationError:
            raise Stopped(f"{path} is damaged; delete it to ask that batch job's questions again") from None
    return jobs


def _history(folder: Path, key: str) -> tuple[list[Reply], list[Reply]]:
    """A question's collected replies: those that were read and found invalid, and those still to be read."""
    try:
        stored = json.loads((folder / "replies" / f"{key}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return [], []
    replies = [Reply(**reply) for reply in stored["replies"]]
    return replies[: stored["read"]], replies[stored["read"] :]


def _unread(folder: Path, key: str) -> bool:
    return bool(_history(folder, key)[1])


class Batches:
    def __init__(self, settings: JudgeSettings, cache: Cache, connect: Callable[[], "Gemini"]) -> None:
        self._settings, self._cache, self._connect = settings, cache, connect
        self._folder = _folder(settings, cache)
        self._ledger = Ledger(cache.folder, settings)
        self._lock = threading.RLock()
        self._begin()

    def _begin(self) -> None:
        self._queue: dict[str, _Queued] = {}
        self._interrupted = threading.Event()
        self._jobs: list[_Job] | None = None
        self._sent: set[str] = set()
        self._closed = ""

    def collect(self) -> None:
        """Once a run: keep the replies of the jobs that have ended, and delete their uploads."""
        with self._lock:
            if self._interrupted.is_set():  # What that run queued may no longer be wanted.
                if self._queue:
                    self._lines.close()
                self._begin()
            if self._jobs is not None:
                return
            if any(self._folder.glob("jobs/*.json")):
                with FileLock(self._folder / "lock"):
                    for job in _read_jobs(self._folder):
                        self._follow(job)
            self._refresh()

    def admit(self, key: str) -> None:
        """Raise `Stopped` for a question that is on its way, or that this run has no room for."""
        if key in self._sent or key in self._queue:
            raise Stopped(PENDING)
        if self._closed:
            raise Stopped(self._closed)

    def add(self, key: str, line: bytes, tokens: float, usd: float) -> None:
        """Queue a request, or raise `Stopped`. Once one is refused, so are all later ones: none jumps the queue."""
        with self._lock:
            self.admit(key)
            pause(0)
            self._interrupted = interruption()
            try:
                self._check_room([*self._queue.values(), _Queued(0, len(line), tokens, usd)])
            except Stopped as why:
                self._closed = str(why)
                raise
            if not self._queue:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._lines = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            offset = self._lines.seek(0, 2)
            self._lines.write(line)
            self._queue[key] = _Queued(offset, len(line), tokens, usd)
            if offset + len(line) >= _JOB_BYTES:
                self._submit()
                if key not in self._sent and self._closed:
                    raise Stopped(self._closed)

    def finish(self) -> None:
        """Submit what is queued. The next run, in this process too, starts by collecting."""
        with self._lock:
            if not self._interrupted.is_set():
                self._submit()
            if self._jobs:
                _say(
                    f"{len(self._sent):,} questions wait in {len(self._jobs)} batch job(s), which Gemini aims "
                    "to finish within a day. Run the same command later to collect them"
                )
            self._begin()

    def arrived(self, key: str) -> list[Reply]:
        """All of a question's collected replies, oldest first, if the last is still to be read."""
        invalid, unread = _history(self._folder, key)
        return invalid + unread if unread and key not in self._sent else []

    def keep_replies(self, key: str, replies: list[Reply], read: int) -> None:
        """The first `read` were invalid. They stay until the question is settled, to count its tries."""
        path = self._folder / "replies" / f"{key}.json"
        if replies:
            kept = without_key(self._settings, [asdict(reply) for reply in replies])
            write_json(path, {"format": 1, "replies": kept, "read": read})
        else:
            path.unlink(missing_ok=True)

    def _path(self, job: _Job) -> Path:
        return self._folder / "jobs" / f"{job.label}.json"

    def _refresh(self) -> None:
        self._jobs = _read_jobs(self._folder)
        self._sent = {key for job in self._jobs for key in job.usd}

    def _check_room(self, items: list[_Queued]) -> None:
        """Raise `Stopped` if these questions, beside the open jobs, would pass the cap or a quota."""
        settings, jobs = self._settings, self._jobs or []
        self._ledger.check(sum(item.usd for item in items))
        parts: list[_Job | _Queued] = [*jobs, *items]
        tokens = sum(part.tokens for part in parts)
        size = sum(part.size for part in parts)
        over = tokens > (settings.batch_enqueued_tokens or tokens) or size > settings.batch_storage_gb * 1e9
        if over and not jobs and len(items) == 1:
            raise Stopped("one question is over judge.batch_enqueued_tokens or batch_storage_gb; raise it")
        if over or len(jobs) >= _MOST_JOBS:
            raise Stopped(_FULL)

    def _submit(self) -> None:
        if not self._queue:
            return
        queue, self._queue = self._queue, {}
        with self._lines, FileLock(self._folder / "lock"), tempfile.TemporaryFile(dir=self._folder) as file:
            chosen: dict[str, _Queued] = {}
            try:
                # Other processes may have submitted since this one queued.
                self._refresh()
                for key, item in queue.items():
                    if not (key in self._sent or _unread(self._folder, key) or self._cache.get(key)):
                        self._check_room([*chosen.values(), item])
                        self._lines.seek(item.offset)
                        file.write(self._lines.read(item.size))
                        chosen[key] = item
            except Stopped as why:
                self._closed = str(why)
            try:
                if chosen:
                    self._start(chosen, file)
            except Stopped as why:
                self._closed = str(why)
                _say(self._closed)
            self._refresh()

    def _start(self, items: dict[str, _Queued], file: IO[bytes]) -> None:
        settings, gemini = self._settings, self._connect()
        job = _Job(
            label=f"streamav-{uuid.uuid4().hex[:24]}",
            usd={key: item.usd for key, item in items.items()},
            tokens=sum(item.tokens for item in items.values()),
            size=sum(item.size for item in items.values()),
            budget=self._ledger.budget,
        )

        def upload() -> None:
            try:
                gemini.upload_job(job.label, file)
            except CallFailed:
                gemini.delete_upload(job.label)
                raise

        self._ledger.reserve(sum(job.usd.values()))
        self._save(job)
        try:
            with_retries(settings, upload)
            pause(0)
            self._save(job, started_at=time.time())
            # Never retried: a request that seemed to fail may have made a job.
            self._save(job, name=gemini.create_job(job.label))
        except CallFailed as failure:
            may_exist = job.started_at and failure.sent and (failure.status or 500) >= 500
            if not may_exist:
                self._end(job, {})
            advice = failure.advice or "Run the same command later"
            if failure.status == 429 and not failure.advice:
                advice += ". If this repeats, lower judge.batch_enqueued_tokens or batch_storage_gb"
            raise Stopped(
                f"a batch job could not be submitted ({failure.said(settings)}). {advice}"
            ) from None
        _say(f"submitted {len(items):,} questions as {job.name}")

    def _save(self, job: _Job, **changes: object) -> None:
        for name, value in changes.items():
            setattr(job, name, value)
        write_json(self._path(job), job.model_dump())

    def _follow(self, job: _Job) -> None:
        """Bring one record up to date. Its submitter has finished or died, since the lock is held."""
        settings, gemini = self._settings, self._connect()
        age_s = time.time() - (job.started_at or 0)
        try:
            if job.started_at and not job.name:
                self._save(job, name=with_retries(settings, partial(gemini.find_job, job.label)))
            if not job.name:
                # A request to start it may still be on its way.
                if age_s > settings.timeout_s:
                    self._end(job, {})
                return
            state, replies = with_retries(settings, partial(gemini.job_results, job.name))
        except CallFailed as failure:
            lost = failure.status in (403, 404)
            if not (lost and age_s > _RESULTS_KEPT_S):
                advice = f"Use the key that submitted it, or delete {self._path(job)} to pay for it again"
                _say(
                    f"{job.name or job.label} could not be read ({failure.said(settings)}). "
                    f"{advice if lost else failure.advice or 'Run the same command later'}"
                )
                return
            state, replies = "deleted", {}
        if replies is not None:
            self._end(job, replies)
            answered = sum(key in replies and not replies[key].fault for key in job.usd)
            rest = "" if answered == len(job.usd) else "; the rest are asked again"
            _say(f"{job.name} ended ({state}) with {answered:,} of {len(job.usd):,} answers{rest}")

    def _end(self, job: _Job, replies: dict[str, Reply]) -> None:
        """Keep a job's replies and forget it. A kill at any point loses none, and refunds nothing twice."""
        cost_usd = 0.0
        for key in job.usd.keys() & replies.keys():
            invalid, unread = _history(self._folder, key)
            if not unread:
                self.keep_replies(key, [*invalid, replies[key]], len(invalid))
            cost_usd += replies[key].cost_usd(self._settings, "batch", job.usd[key])
        self._connect().delete_upload(job.label)
        self._path(job).unlink()
        self._ledger.adjust(cost_usd - sum(job.usd.values()), job.budget)


def _say(news: str) -> None:
    print(f"Judge: {news}.", file=sys.stderr, flush=True)
