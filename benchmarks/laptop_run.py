"""A `laptop` run of 8 cases, notebooks included, against its forward passes and decodes."""

import contextlib
import io
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks._measure import bare_decode, cpu_seconds, python_cost, write_copies
from streamav_utils import Scorer, cli
from streamav_utils.models.runner import Runner
from streamav_utils.scoring.workers import Workers

_CASES = 8


def _forward_passes(video: Path, cache: Path) -> float:
    """Record what one case sends to each model, then time those calls alone, at their fastest of three."""
    calls: list[tuple[Any, ...]] = []
    original = Runner.__call__

    def record(*arguments: Any) -> Any:
        calls.append(arguments)
        return original(*arguments)

    with mock.patch.object(Runner, "__call__", record):
        Scorer("laptop", cache=cache).score(video)
    return min(cpu_seconds(lambda: [original(*arguments) for arguments in calls]) for _ in range(3))


def _rerun_counts(arguments: list[str]) -> Counter[str]:
    with (
        mock.patch.object(Workers, "decode", autospec=True, side_effect=Workers.decode) as decodes,
        mock.patch.object(Runner, "__init__", autospec=True, side_effect=Runner.__init__) as loads,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        cli.main(arguments)
    return Counter(
        decodes=sum(bool(call.args[-1]) for call in decodes.call_args_list), loads=loads.call_count
    )


def measure(video: Path, scratch: Path) -> dict[str, float]:
    source = scratch / "videos" / "LongLive"
    write_copies(video, source, _CASES)
    floor_s = _CASES * (_forward_passes(video, scratch / "forward") + 3.3 * bare_decode(video))
    options = {"--profile": "laptop", "--out": scratch / "results", "--cache": scratch / "cache"}
    arguments = ["score", str(source), *(f"{name}={value}" for name, value in options.items())]
    first_s = python_cost("-m", "streamav_utils", *arguments).cpu_s
    counts: Counter[str] = Counter()
    again_s = cpu_seconds(lambda: counts.update(_rerun_counts(arguments)))
    return {
        "forward passes + 3.3 bare decodes a case, CPU s": floor_s,
        "the run, times that (target 1.25)": first_s / floor_s,
        "re-run, share of the first": again_s / first_s,
        "re-run, decodes for scoring (target 0)": counts["decodes"],
        "re-run, model loads (target 0)": counts["loads"],
    }
