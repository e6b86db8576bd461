"""Notebooks 09 to 12, one after another, on a simulated study of the paper's size and on ten times that."""

import time
from pathlib import Path

from benchmarks._measure import cpu_seconds
from streamav_utils.analysis.simulation import simulate_results
from streamav_utils.notebook.running import run_notebook
from streamav_utils.store.folder import write_tables

_NOTEBOOKS = ("09_leaderboard", "10_temporal_evolution", "11_complexity", "12_human_alignment")


def _seconds(folder: Path, systems: int, cases: int) -> tuple[float, float]:
    """CPU and wall time, the start of each kernel included."""

    def analyse() -> None:
        for name in _NOTEBOOKS:
            run_notebook(name, {"results": folder}, folder / "notebooks" / f"{name}.ipynb")

    write_tables(folder, *simulate_results(systems, cases, seeds=1))
    start = time.perf_counter()
    return cpu_seconds(analyse), time.perf_counter() - start


def measure(scratch: Path) -> dict[str, float]:
    cpu_s, wall_s = _seconds(scratch / "paper", 13, 320)
    return {
        "13 systems x 320 cases, seconds (target 120)": wall_s,
        "13 systems x 320 cases, CPU seconds": cpu_s,
        "13 x 3,200, times the CPU time (target 10)": _seconds(scratch / "cases", 13, 3200)[0] / cpu_s,
        "130 x 320, times the CPU time (target 10)": _seconds(scratch / "systems", 130, 320)[0] / cpu_s,
    }
