"""What keeps a GPU waiting: a `paper` run in which a wait of 2 ms stands for each forward pass.

Work is serial if it is on the main thread or the models' thread, or holds Python's lock in any other
thread of that process.
"""

import re
import sys
from pathlib import Path

import joblib
from support.paper_weights import write_small

from benchmarks._paper_run import paper_run

_CASES_A_CORE, _MOST_CASES = 4, 64
_SAMPLES_A_SECOND = 100


def _lock_held_s(samples: Path, threads: list[int]) -> float:
    """Return how long some threads held Python's lock, from py-spy's counts of the stacks that held it."""
    stacks = re.findall(r"^thread \((\w+)\).* (\d+)$", samples.read_text(errors="replace"), re.MULTILINE)
    held = sum(int(count) for thread, count in stacks if int(thread, 0) in threads)
    assert held, "py-spy saw none of the run's threads"
    return held / _SAMPLES_A_SECOND


def measure(video: Path, scratch: Path) -> dict[str, float]:
    profile, cores = {"weights": write_small(scratch / "weights"), "device": "cpu"}, joblib.cpu_count()
    cases = min(_CASES_A_CORE * cores, _MOST_CASES)
    run = paper_run(video, scratch / "plain", cases, profile, waits=True)
    options = f"record --gil --threads --nonblocking --format raw --rate {_SAMPLES_A_SECOND}".split()
    sampler = [Path(sys.executable).with_name("py-spy"), *options, "--output", scratch / "samples", "--"]
    # The sampler needs a run of its own, since it keeps the cores busy too.
    sampled = paper_run(video, scratch / "sampled", cases, profile, waits=True, launcher=sampler)
    on_one_thread = (run["main_thread_s"] + run["model_thread_s"]) / run["cpu_s"]
    under_lock = _lock_held_s(scratch / "samples", sampled["other_threads"]) / sampled["cpu_s"]
    return {
        "cores": cores,
        "cases an hour": 3600 * cases / run["wall_s"],
        "CPU s a case": run["cpu_s"] / cases,
        "the least busy core, % busy (target 90)": sorted(run["cores_busy_percent"])[-cores],
        "CPU work on the main thread and the models' thread, %": 100 * on_one_thread,
        "CPU work in other threads that holds Python's lock, %": 100 * under_lock,
        "serial CPU work, % (target 15)": 100 * (on_one_thread + under_lock),
    }
