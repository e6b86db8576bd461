"""A `paper` run on one device, against its limit: the forward passes alone, or the bare decodes over all cores."""

from pathlib import Path

import joblib
from support.paper_weights import write_full_size

from benchmarks._measure import CASE_S, bare_decode, ffmpeg
from benchmarks._paper_run import paper_run
from streamav_utils.models.devices import device_type

_GPU_CASES = 64
# A CPU takes a quarter of an hour over a whole case, so it scores a few of one interval.
_CPU_CASES, _CPU_CASE_S = 2, 30


def measure(video: Path, scratch: Path, device: str, synthetic: bool) -> dict[str, float]:
    cases, length_s = (_CPU_CASES, _CPU_CASE_S) if device_type(device) == "cpu" else (_GPU_CASES, CASE_S)
    ffmpeg("-i", video, "-t", length_s, "-c", "copy", case := scratch / "case.mp4")
    weights = {"weights": write_full_size(scratch / "weights")} if synthetic else {}
    run = paper_run(case, scratch / "run", cases, {"device": device} | weights, waits=False)
    case_s, decode_s = run["wall_s"] / cases, bare_decode(case) / joblib.cpu_count()
    return {
        f"{device_type(device)}, cases of {CASE_S} s an hour": 3600 / case_s * length_s / CASE_S,
        "the models wait for input, % of the time": 100 * (1 - run["models_busy_s"] / run["wall_s"]),
        f"forward passes alone, s for {length_s} s of video": run["forward_s_a_case"],
        f"bare decodes over the cores, s for {length_s} s of video": decode_s,
        "the run, times the larger (target 1.3)": case_s / max(run["forward_s_a_case"], decode_s),
    }
