"""What every notebook does first: check its parameters, and find its videos or results."""

import ast
import difflib
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from matplotlib.axes import Axes

from streamav_utils.errors import InputError
from streamav_utils.systems import System, load_system
from streamav_utils.timeline import PAPER_INTERVAL_S, Span

if TYPE_CHECKING:
    from streamav_utils._run import Run
    from streamav_utils.media import MediaInfo

_DEFAULT_SYSTEM = "toy-glitchy"
_INJECTED = "# Parameters\n"


def check_parameters() -> None:
    """Refuse a papermill parameter that the notebook lacks; then set the working directory and plot style.

    Relative paths start at the project's root, also when JupyterLab runs the kernel in `notebooks/`.
    """
    shell = get_ipython()
    cells = shell.user_ns["In"] if shell else []
    for declaring, injected in zip(cells, cells[1:], strict=False):
        if injected.startswith(_INJECTED):
            known = _assigned(declaring)
            if unknown := [name for name in _assigned(injected) if name not in known]:
                raise InputError(*(_unknown_parameter(name, known) for name in unknown))
    if folder := os.environ.get("STREAMAV_WORKDIR"):
        os.chdir(folder)
    elif Path.cwd().name == "notebooks" and Path("../params").is_dir():
        os.chdir("..")
    sns.set_theme("notebook", "whitegrid", font_scale=0.85, rc={"figure.dpi": 80, "text.parse_math": False})
    pd.set_option("display.max_colwidth", 140, "display.width", 200, "display.max_columns", 40)
    pd.set_option("display.html.use_mathjax", False)


def _assigned(cell: str) -> list[str]:
    names = (node for node in ast.walk(ast.parse(cell)) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _unknown_parameter(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]}?" if close else f"this notebook takes {', '.join(known)}"
    return f"unknown parameter {name!r}; {hint}"


def start(
    system: dict[str, Any] | str | None,
    *,
    profile: str | dict[str, Any] | None = None,
    out: str | None = None,
    interval: float | None = None,
    metrics: Sequence[str] | str | None = None,
    cache: str | None = None,
) -> "Run":
    """Load a system's rollouts and a scorer for them. A toy system's videos are generated when missing."""
    from streamav_utils._run import STORED_ONLY, Run, refuse_mixing, system_rollouts
    from streamav_utils.scorer import Scorer
    from streamav_utils.store import Store

    check_parameters()
    chosen = load_system(system or _DEFAULT_SYSTEM)
    scorer = Scorer(
        profile or os.environ.get("STREAMAV_PROFILE") or chosen.profile or "paper",
        metrics,
        (chosen.interval or PAPER_INTERVAL_S) if interval is None else interval,
        cache,
    )
    if _is_toy(chosen) and chosen.source is None and chosen.cases:
        from streamav_utils._inputs.case_files import load_cases
        from streamav_utils.generation import generate

        generate(chosen, load_cases(chosen.cases, chosen.switch_at).cases.values(), chosen.rollouts_folder)
    source = system_rollouts(chosen)
    folder = Path(out).expanduser() if out else _default_out(chosen)
    if not os.environ.get(STORED_ONLY):
        refuse_mixing(Store(folder), scorer, [chosen.name])
    for warning in source.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    print(
        f"{chosen.name}{' (a procedural toy)' if _is_toy(chosen) else ''}: {len(source.rollouts)} rollouts, "
        f"{scorer.profile.name} profile, {scorer.interval:g} s intervals. Results go to {folder}."
    )
    return Run(chosen, source.rollouts, scorer, folder)


def results_folders(
    system: dict[str, Any] | str | None, results: Sequence[str] | str | None, out: str | None = None
) -> list[Path]:
    """The folders to analyse: `results`, else `out` if it holds some, else where the system is scored into.

    Empty if none of these applies. A toy system without results is scored first, on the cheap metrics.
    """
    if results:
        return [Path(folder).expanduser() for folder in ([results] if isinstance(results, str) else results)]
    if out and (Path(out).expanduser() / "observations.parquet").exists():
        return [Path(out).expanduser()]
    if system is None:
        return []
    chosen = load_system(system)
    folder = _default_out(chosen)
    if _is_toy(chosen) and not (folder / "records" / chosen.name).exists():
        from streamav_utils.metrics.table import METRICS

        run = start(system)
        run.score(name for name in run.scorer.metrics if not METRICS[name].judged)
    return [folder]


def _is_toy(system: System) -> bool:
    return (system.recipe or {}).get("kind") == "toy"


def _default_out(system: System) -> Path:
    return system.out or Path("outputs/toy" if _is_toy(system) else "outputs/results")


def filmstrip(ax: Axes, media: "MediaInfo", span: Span, count: int = 8) -> None:
    """Draw evenly spaced frames on a time axis, each centred on its own time."""
    from streamav_utils.media import Frames, read

    times = span.start_s + (np.arange(count) + 0.5) * span.duration_s / count
    (frames,) = read(media, Frames(tuple(media.nearest(times)), media.scaled(width=128)))
    ax.imshow(np.hstack(frames), extent=(span.start_s, span.end_s, 0, 1), aspect="auto")
    ax.set(yticks=[])
    ax.grid(False)
