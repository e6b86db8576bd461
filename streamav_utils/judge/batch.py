"""Gemini's Batch API: a run queues its questions and submits them as jobs, and a later run collects them.

A question that is in a job's record is never submitted again, by any process that shares the cache. The
queue is private to the process and is lost with it: nothing in it has been paid for.

A job cannot be stopped at the cap, or at its first bad reply. So each kind of question is tried on a few
before the rest follow, and is charged well above what it is expected to cost until it is collected.
"""

import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from streamav_utils.errors import Stopped
from streamav_utils.features import Tools
from streamav_utils.judge.attachments import input_tokens
from streamav_utils.judge.batch_records import TRIAL_QUESTIONS, BatchJob, BatchRecords
from streamav_utils.judge.call_pool import interruption, pause
from streamav_utils.judge.limits import Limits
from streamav_utils.judge.questions import Question
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import CallFailed, Reply, with_retries, without_key

if TYPE_CHECKING:
    from streamav_utils.judge.gemini import Gemini

PENDING = "it is left to a batch job; run the same command later to collect it"
_UNPROVEN = "it waits until a small first batch job has shown valid replies; run the same command later"
_FULL = "the batch quota is full; run the same command later, to collect and to submit more"
_CAP_HELD = "the rest of the spending cap is held for batch jobs; run the same command later"
_JOB_BYTES = 500 * 10**6  # Gemini allows 2 GB. Smaller jobs start sooner, and a kill wastes less encoding.
_MOST_JOBS = 100
_RESULTS_KEPT_S = 6 * 7 * 24 * 3600
_MARGIN_IF_MEASURED, _MARGIN_IF_GUESSED = 2, 10


class _Queued(NamedTuple):
    """A request that waits for submission, at `offset` in the queue's file."""

    kind: str
    offset: int
    size: int
    tokens: float
    usd: float


class Batches:
    """One process's queue of questions, which it submits as batch jobs and later collects."""

    def __init__(self, tools: Tools, settings: JudgeSettings, connect: Callable[[], "Gemini"]) -> None:
        self._settings, self._cache, self._connect = settings, tools.cache, connect
        self.records = BatchRecords(tools, settings)
        self._limits = Limits(tools.cache.folder, settings)
        self._lock = threading.RLock()
        self._reset()

    def _reset(self) -> None:
        self._queue: dict[str, _Queued] = {}
        self._interrupted = threading.Event()
        self._jobs: list[BatchJob] | None = None
        self._submitted: set[str] = set()
        self._on_trial: dict[str, str] = {}
        self._failed_trials: dict[str, str] = {}
        self._why_closed = ""

    def collect(self) -> None:
        """Store the replies of the jobs that have ended, and delete their uploads. It acts once a run."""
        with self._lock:
            if self._interrupted.is_set():  # What that run queued may no longer be wanted.
                if self._queue:
                    self._lines.close()
                self._reset()
            if self._jobs is not None:
                return
            if self.records.open_jobs():
                with self.records.locked():
                    for job in self.records.open_jobs():
                        self._collect_job(job)
            self._refresh()

    def arrived(self, key: str) -> list[Reply]:
        """Return a question's collected replies, oldest first, or none unless the last is unread."""
        invalid, unread = self.records.history(key)
        return invalid + unread if unread and key not in self._submitted else []

    def admit(self, key: str, question: Question, take_place: bool = False) -> None:
        """Raise `Stopped` if a question is already queued or submitted, or this run has no room for it."""
        if key in self._submitted or key in self._queue:
            raise Stopped(PENDING)
        if why := self._why_closed or self._failed_trials.get(question.kind):
            raise Stopped(why)
        if self._settings.route == "batch" and not self._has_place(key, question.kind, take_place):
            raise Stopped(_UNPROVEN)

    def end_trial(self, kind: str, why: str) -> None:
        """Stop submitting questions of a kind after one has used up its tries, unless the kind is proven."""
        if not self.records.is_proven(kind):
            self._failed_trials[kind] = f"not submitted, since for a question like it {why}"

    def _has_place(self, key: str, kind: str, take: bool) -> bool:
        """Return whether a question may be queued: its kind is proven, or it can join the small first job."""
        if self.records.is_proven(kind):
            return True
        with self._lock:
            has_place = key in self._on_trial or [*self._on_trial.values()].count(kind) < TRIAL_QUESTIONS
            if has_place and take:
                self._on_trial[key] = kind
            return has_place

    def add(self, key: str, question: Question, line: bytes) -> None:
        """Queue a request, or raise `Stopped`. After one is refused, so are all later ones."""
        with self._lock:
            self.admit(key, question, take_place=True)
            pause(0)
            self._interrupted = interruption()
            tokens = input_tokens(question, self._settings)
            offset = sum(item.size for item in self._queue.values())
            item = _Queued(question.kind, offset, len(line), tokens, self._charge(question.kind, tokens))
            try:
                self._check_room([*self._queue.values(), item])
            except Stopped as why:
                self._why_closed = str(why)
                raise
            if not self._queue:
                self.records.folder.mkdir(parents=True, exist_ok=True)
                self._lines = tempfile.TemporaryFile(dir=self.records.folder)  # noqa: SIM115
            self._lines.seek(offset)
            self._lines.write(line)
            self._queue[key] = item
            if offset + len(line) >= _JOB_BYTES:
                self._submit()
                if key not in self._submitted and self._why_closed:
                    raise Stopped(self._why_closed)

    def _charge(self, kind: str, tokens_in: float) -> float:
        """Return the dollars to hold for a question: its expected cost, with a margin if the cap has room."""
        tokens_out, margin = self._settings.output_tokens_per_call, _MARGIN_IF_GUESSED
        if recent := self.records.recent_outcomes(kind):
            tokens_in = max(tokens_in, fmean(one.input_tokens for one in recent))
            tokens_out, margin = fmean(one.output_tokens for one in recent), _MARGIN_IF_MEASURED
        expected = self._settings.cost_usd(tokens_in, tokens_out, "batch")
        return max(expected, min(margin * expected, self._limits.left_usd()))

    def finish(self) -> None:
        """Submit what is queued. The next run, in this process too, starts by collecting."""
        with self._lock:
            if not self._interrupted.is_set():
                self._submit()
            if self._jobs:
                _announce(
                    f"{len(self._submitted):,} questions wait in {len(self._jobs)} batch job(s), which Gemini aims "
                    "to finish within a day. Run the same command later to collect them, and to submit any others"
                )
            if self._jobs is not None:
                self.records.update_copies(self._jobs)
            self._reset()

    def _refresh(self) -> None:
        self._jobs = self.records.open_jobs()
        self._submitted = {key for job in self._jobs for key in job.usd}
        self._on_trial = {key: kind for job in self._jobs for key, kind in job.on_trial.items()}

    def _check_room(self, items: list[_Queued]) -> None:
        """Raise `Stopped` if these questions, beside the open jobs, would pass the cap or a quota."""
        settings, jobs = self._settings, self._jobs or []
        parts: list[BatchJob | _Queued] = [*jobs, *items]
        usd, alone = sum(item.usd for item in items), len(parts) == 1
        if usd > self._limits.left_usd() and not alone:
            raise Stopped(_CAP_HELD)
        self._limits.check(usd)
        tokens = sum(part.tokens for part in parts)
        size = sum(part.size for part in parts)
        over = tokens > (settings.batch_enqueued_tokens or tokens) or size > settings.batch_storage_gb * 1e9
        if over and alone:
            raise Stopped("one question is over judge.batch_enqueued_tokens or batch_storage_gb; raise it")
        if over or len(jobs) >= _MOST_JOBS:
            raise Stopped(_FULL)

    def _submit(self) -> None:
        if not self._queue:
            return
        queue, self._queue = self._queue, {}
        # Under the lock one name serves every job, so a kill leaves no more than one such file.
        upload = self.records.folder / "upload.jsonl"
        with self._lines, self.records.locked():
            try:
                if chosen := self._write_upload(queue, upload):
                    self._start(chosen, upload)
            except Stopped as why:
                self._why_closed = str(why)
                _announce(self._why_closed)
            finally:
                upload.unlink(missing_ok=True)
            self._refresh()

    def _write_upload(self, queue: dict[str, _Queued], upload: Path) -> dict[str, _Queued]:
        """Write out the requests that are still wanted and still fit: other processes may have submitted."""
        chosen: dict[str, _Queued] = {}
        with upload.open("wb") as file:
            try:
                self._refresh()
                for key, item in queue.items():
                    bought = key in self._submitted or self.records.unread(key) or self._cache.get(key)
                    if not bought and self._has_place(key, item.kind, take=True):
                        self._check_room([*chosen.values(), item])
                        self._lines.seek(item.offset)
                        file.write(self._lines.read(item.size))
                        chosen[key] = item
            except Stopped as why:
                self._why_closed = str(why)
        return chosen

    def _start(self, items: dict[str, _Queued], file: Path) -> None:
        """Charge, record, upload and start one job."""
        settings, gemini, save = self._settings, self._connect(), self.records.save
        job = BatchJob(
            label=f"streamav-{uuid.uuid4().hex[:24]}",
            usd={key: item.usd for key, item in items.items()},
            tokens=sum(item.tokens for item in items.values()),
            size=sum(item.size for item in items.values()),
            budget=self._limits.budget,
            on_trial={key: kind for key, kind in self._on_trial.items() if key in items},
        )

        def upload() -> None:
            try:
                gemini.upload_job(job.label, file)
            except CallFailed:
                gemini.delete_upload(job.label)
                raise

        self._limits.reserve(sum(job.usd.values()))
        save(job)
        try:
            with_retries(settings, upload)
            pause(0)
            save(job, started_at=time.time())
            # Never retried: a request that seemed to fail may have made a job.
            save(job, name=gemini.create_job(job.label))
        except CallFailed as failure:
            may_exist = job.started_at and failure.sent and (failure.status or 500) >= 500
            if not may_exist:
                self._end(job, {})
            advice = failure.advice or "Run the same command later"
            if failure.status == 429 and not failure.advice:
                advice += ". If this repeats, lower judge.batch_enqueued_tokens or batch_storage_gb"
            raise Stopped(
                f"a batch job could not be submitted ({failure.message(settings)}). {advice}"
            ) from None
        _announce(f"submitted {len(items):,} questions as {job.name}")

    def _collect_job(self, job: BatchJob) -> None:
        """Ask Gemini about one job, and store its replies if it has ended.

        The caller holds the lock, so the process that submitted the job has finished or died.
        """
        settings, gemini = self._settings, self._connect()
        age_s = time.time() - (job.started_at or 0)
        try:
            if job.started_at and not job.name:
                self.records.save(job, name=with_retries(settings, partial(gemini.find_job, job.label)))
            if not job.name:
                # A request to start it may still be on its way.
                if age_s > settings.timeout_s:
                    self._end(job, {})
                return
            state, replies = with_retries(settings, partial(gemini.job_results, job.name))
        except CallFailed as failure:
            lost = failure.status in (403, 404)
            if not (lost and age_s > _RESULTS_KEPT_S):
                advice = (
                    f"Use the key that submitted it, or to pay for it again delete {job.label}.json "
                    f"under {self.records.folder} and under the results folder's batch_jobs"
                )
                _announce(
                    f"{job.name or job.label} could not be read ({failure.message(settings)}). "
                    f"{advice if lost else failure.advice or 'Run the same command later'}"
                )
                return
            state, replies = "deleted", {}
        if replies is not None:
            ended = f"{job.name} ended ({without_key(settings, state)})"
            # A question that a job leaves unanswered has used a try.
            replies = dict.fromkeys(job.usd, Reply("", None, None, 0, 0, ended)) | replies
            self._end(job, replies)
            _announce(
                f"{ended} with {sum(not replies[key].fault for key in job.usd):,} of {len(job.usd):,} answers"
            )

    def _end(self, job: BatchJob, replies: dict[str, Reply]) -> None:
        """Store a job's replies, settle its cost and close its record.

        A kill at any point loses no reply, and refunds nothing twice.
        """
        cost_usd = 0.0
        for key in job.usd.keys() & replies.keys():
            invalid, unread = self.records.history(key)
            if replies[key] not in unread and not self._cache.get(key):
                self.records.keep_replies(key, [*invalid, *unread, replies[key]], len(invalid))
            cost_usd += replies[key].cost_usd(self._settings, "batch", job.usd[key])
        self._connect().delete_upload(job.label)
        self.records.forget(job)
        self._limits.adjust(cost_usd - sum(job.usd.values()), job.budget)


def _announce(news: str) -> None:
    print(f"Judge: {news}.", file=sys.stderr, flush=True)
