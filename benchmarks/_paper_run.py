"""A `paper` run in a process of its own, with a judge on this machine that answers at once.

One case loads the models and records their batches. The others are timed, from hashing them to saving their scores.
"""

import json
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
import torch
from support.judge_server import KEY_VARIABLE, JudgeServer
from support.weights import small_dreamsim

from benchmarks._measure import CHECKLISTS, cpu_clock, write_copies
from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.errors import FAULTS
from streamav_utils.models.runner import Runner
from streamav_utils.rollouts import ChunkLayout, Rollout
from streamav_utils.scoring.run import Run

_WAIT_S = 0.002
_real_batch = Runner._batch


def paper_run(
    video: Path,
    scratch: Path,
    cases: int,
    profile: dict[str, Any],
    waits: bool,
    launcher: Sequence[object] = (),
) -> dict[str, Any]:
    """Return what `_timed` measured on copies of a video. With `waits`, a short wait replaces each forward pass."""
    write_copies(video, scratch / "videos", cases + 1)
    with JudgeServer(lambda _: server.requests.clear()) as server:
        judge = {"base_url": server.url, "api_key_env": KEY_VARIABLE, "requests_per_minute": 60_000}
        settings = json.dumps([profile | {"extends": "paper", "judge": judge}, waits], default=str)
        command = [*launcher, sys.executable, "-m", __name__, scratch, settings]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return json.loads((scratch / "measured.json").read_text())


def _score(scorer: Scorer, videos: list[Path], out: Path) -> None:
    cases = (Case(video.stem, "A storm.", checklists=CHECKLISTS) for video in videos)
    rollouts = [Rollout("a", *pair, chunks=ChunkLayout(9, 12)) for pair in zip(cases, videos, strict=True)]
    run = Run(None, rollouts, scorer, out)
    scorer.prepare(run.work())
    run.begin()
    run.score_work(run.work())
    rows = run.observations(rollouts[-1:])
    faults = rows[rows["status"].isin(FAULTS) & ~rows["metric"].isin(["FPS", "TTFC"])]
    assert faults.empty, set(faults["reason"])


def _waiting() -> Callable[..., Any]:
    """Return a stand-in for `Runner._batch`, which runs only the first batch of each kind and then waits."""
    outputs: dict[Any, Any] = {}

    def batch(runner: Runner, forward: Any, inputs: list[Any]) -> Any:
        if (kind := (forward, inputs[0].shape)) not in outputs:
            outputs[kind] = _real_batch(runner, forward, inputs)
        time.sleep(_WAIT_S)
        return outputs[kind]

    return batch


@contextmanager
def _ended_threads() -> Iterator[dict[int, float]]:
    """Yield the CPU seconds of each thread that starts and ends in the block, by its id."""
    seconds, run = {}, threading.Thread.run

    def timed(thread: threading.Thread) -> None:
        run(thread)
        seconds[threading.get_native_id()] = time.thread_time()

    with patch.object(threading.Thread, "run", timed):
        yield seconds


def _timed(work: Callable[[], None], batch: Callable[..., Any]) -> dict[str, Any]:
    busy_s, model_threads = [], set()

    def timed_batch(*arguments: Any) -> Any:
        model_threads.add(threading.get_native_id())
        start_s = time.perf_counter()
        output = batch(*arguments)
        busy_s.append(time.perf_counter() - start_s)
        return output

    psutil.cpu_percent(percpu=True)
    clocks = {"wall_s": time.perf_counter, "cpu_s": cpu_clock, "main_thread_s": time.thread_time}
    starts = {name: clock() for name, clock in clocks.items()}
    with patch.object(Runner, "_batch", timed_batch), _ended_threads() as threads:
        work()
    return {name: clock() - starts[name] for name, clock in clocks.items()} | {
        "models_busy_s": sum(busy_s),
        "model_thread_s": sum(threads.pop(one, 0) for one in model_threads),
        "other_threads": list(threads),
        "cores_busy_percent": psutil.cpu_percent(percpu=True),
    }


def _alone_s(batches: list[tuple[Any, ...]], batch: Callable[..., Any]) -> float:
    """Return the time of some batches, each with its inputs already on the device."""
    total_s = 0.0
    for runner, forward, inputs in batches:
        placed = [torch.tensor(one, device=runner.device) for one in inputs]
        start_s = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):  # that a tensor is made from a tensor
            batch(runner, forward, placed)
        total_s += time.perf_counter() - start_s
    return total_s


def main(scratch: Path, profile: dict[str, Any], waits: bool) -> None:
    first, *rest = sorted(scratch.glob("videos/*"))
    scorer = Scorer(profile, cache=scratch / "cache", max_cost=1e6)
    batch, batches = _waiting() if waits else _real_batch, []

    def record(*arguments: Any) -> Any:
        # The main thread embeds texts, once and not for each case.
        if threading.current_thread() is not threading.main_thread():
            batches.append(arguments)
        return batch(*arguments)

    with patch.object(Runner, "_batch", record), small_dreamsim() if waits else nullcontext():
        _score(scorer, [first], scratch / "first")
    forward_s = _alone_s(batches, batch)
    batches.clear()
    measured = _timed(lambda: _score(scorer, rest, scratch / "rest"), batch)
    (scratch / "measured.json").write_text(json.dumps(measured | {"forward_s_a_case": forward_s}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *json.loads(sys.argv[2]))
