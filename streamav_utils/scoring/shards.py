"""Scoring in several processes, on this machine or on Slurm, into one store and one cache."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import joblib
import psutil
import submitit
from pydantic import BaseModel, ConfigDict, PositiveInt

from streamav_utils.errors import InputError, Unscored
from streamav_utils.inputs import read_yaml, validate
from streamav_utils.messages import Progress
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run, case_order
from streamav_utils.systems import System

_REQUEUES = 20
_QUEUE_POLL_S = 60
_LOCAL_TIMEOUT_MIN = 30 * 24 * 60
_LOST = "its shard did not finish; run the same command again"
_COMMAND = "STREAMAV_COMMAND_PID"


class Cluster(BaseModel):
    """A file in params/clusters. `gpus` are dealt to local shards in turn; `slurm` goes to submitit."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    executor: Literal["local", "slurm"]
    shards: PositiveInt
    gpus: list[str] = []
    slurm: dict[str, Any] = {}


def load_cluster(path: Path) -> Cluster:
    return validate(Cluster, read_yaml(path), str(path))


@dataclass
class _Shard(submitit.helpers.Checkpointable):
    """One process's share of a run. A preempted one is requeued as it is, since the cache holds what it finished."""

    system: System | None
    rollouts: list[Rollout]
    metrics: list[str]
    scorer: bytes
    out: Path
    history: Path
    environment: dict[str, str]

    def __call__(self) -> list[dict[str, Any]]:
        os.environ.update(self.environment)  # before a user's metric, or we, first import torch
        if command := os.environ.get(_COMMAND):
            threading.Thread(target=_end_with, args=(int(command),), daemon=True).start()
        run = Run(self.system, self.rollouts, cloudpickle.loads(self.scorer), self.out)
        run.store.history.folder = self.history
        run.score_work(run.work(self.metrics))
        return run.setbacks


def _end_with(command: int) -> None:
    """End this shard when the command's process does, so that a killed command pays the judge no more."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(command).wait()
    os._exit(1)


def score_in_shards(run: Run, cluster: Cluster, metrics: list[str]) -> list[Exception]:
    """Score a run in shards, and return the errors of those that were lost. Their rollouts are stored as failures."""
    out, history = run.out.absolute(), run.store.history.folder.absolute()
    scorer = cloudpickle.dumps(run.scorer)
    order, count = case_order(run.rollouts), min(cluster.shards, len(run.rollouts))
    if len(order) >= count:  # a case's systems stay together, so that shards that stop early leave pairs
        dealt = [set(order[number::count]) for number in range(count)]
        shares = [[rollout for rollout in run.rollouts if rollout.case.case_id in own] for own in dealt]
    else:
        shares = [run.rollouts[number::count] for number in range(count)]
    shards = [
        _Shard(run.system, share, metrics, scorer, out, history, _environment(cluster, number, count))
        for number, share in enumerate(shares)
    ]
    executor = _executor(cluster, out / "logs")
    run.begin()
    try:
        jobs = executor.submit_array(shards)
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs: {str(error).splitlines()[0]}") from None
    where = f", on GPUs {', '.join(cluster.gpus[:count])}" if cluster.gpus else ""
    print(f"{count} shards submitted{where}; their progress is in {out / 'logs'}", file=sys.stderr)
    errors: list[Exception] = []
    try:
        for job, share in (bar := Progress(zip(jobs, shares, strict=True), "shards", count)):
            if _succeeds(job, cluster, bar):
                run.setbacks += job.result()
            else:
                errors.append(RuntimeError(f"shard {job.job_id} did not finish; see {job.paths.stderr}"))
                run.abandon(share, metrics, Unscored(_LOST))
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise
    return errors


def _succeeds(job: submitit.Job, cluster: Cluster, bar: Progress) -> bool:
    """Wait for a job, showing the last line of its log, and return whether it finished."""
    # submitit learns of a killed job from Slurm's accounting, which a small cluster may not run.
    waited_s = 0
    while not job.done():
        time.sleep(1)
        waited_s += 1
        with suppress(OSError, UnicodeError):  # a log that cannot be read is no reason to stop
            bar.set_postfix_str((job.stderr() or "").strip().rpartition("\n")[2])
        if cluster.executor == "slurm" and waited_s % _QUEUE_POLL_S == 0 and _left_the_queue(job):
            return job.done() and not job.exception()
    return not job.exception()


def _left_the_queue(job: submitit.Job) -> bool:
    command = ["squeue", "--me", "--array", "--noheader", "--format=%i"]
    queue = subprocess.run(command, capture_output=True, text=True)
    return queue.returncode == 0 and job.job_id not in queue.stdout.split()


def _environment(cluster: Cluster, number: int, count: int) -> dict[str, str]:
    """Return the variables that give one local shard its GPU, its share of the cores, and the command's process id."""
    if cluster.executor == "slurm":
        return {}
    # submitit hides every GPU from a local job, unless told which to show.
    gpu = cluster.gpus[number % len(cluster.gpus)] if cluster.gpus else ""
    # As in torch, a number counts among the GPUs that this process was given.
    if gpu.isdigit() and (inherited := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        given = [name.strip() for name in inherited.split(",") if name.strip()]
        if all(int(name) < len(given) for name in cluster.gpus if name.isdigit()):
            gpu = given[int(gpu)]
        elif gpu not in given:
            raise InputError(f"the cluster names GPU {gpu}, and CUDA_VISIBLE_DEVICES is {inherited!r}")
    cores = dict.fromkeys(("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT"), str(max(1, joblib.cpu_count() // count)))
    return cores | {"CUDA_VISIBLE_DEVICES": gpu, _COMMAND: str(os.getpid())}


def _executor(cluster: Cluster, logs: Path) -> submitit.Executor:
    if not hasattr(signal, "SIGUSR2"):  # submitit's jobs listen for it
        raise InputError("shards need Linux or macOS; on Windows, leave out --cluster or use WSL")
    executor: submitit.Executor
    try:
        if cluster.executor == "local":
            executor = submitit.LocalExecutor(logs, max_num_timeout=_REQUEUES)
            executor.update_parameters(timeout_min=_LOCAL_TIMEOUT_MIN)
        else:
            executor = submitit.SlurmExecutor(logs, max_num_timeout=_REQUEUES)
            executor.update_parameters(**{"job_name": "streamav", "time": 24 * 60} | cluster.slurm)
    except (RuntimeError, ValueError) as error:  # no Slurm here, or a setting that submitit does not know
        cause = str(error).splitlines()[0]
        raise InputError(f"the {cluster.executor} executor cannot be used: {cause}") from None
    return executor
