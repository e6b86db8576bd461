"""A 30-minute video against the 3-minute one, under `laptop`."""

from pathlib import Path

from benchmarks._measure import Cost, ffmpeg, python_cost

_SCORE = """
import sys
from streamav_utils import Scorer
rows = Scorer("laptop", cache=sys.argv[2]).score(sys.argv[1], chunks=(9, 12))
assert {"PQ", "NBC", "SC", "Seam"} <= set(rows.query("status == 'computed'")["metric"])
"""


def measure(video: Path, scratch: Path) -> dict[str, float]:
    def cost(path: Path) -> Cost:
        return python_cost("-c", _SCORE, path, scratch / "cache")

    ffmpeg("-stream_loop", 9, "-i", video, "-c", "copy", scratch / "long.mp4")
    short, long = cost(video), cost(scratch / "long.mp4")
    return {
        "3 minutes, peak MiB": short.peak_mib,
        "30 minutes, times the CPU time (target 11)": long.cpu_s / short.cpu_s,
        "30 minutes, times the peak memory (target 1.2)": long.peak_mib / short.peak_mib,
    }
