"""What every notebook does first: check its parameters, and find its videos or results."""

import ast
import os
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamav_utils.errors import InputError
from streamav_utils.messages import for_notebook, no_judge, suggestion, warn
from streamav_utils.notebook.copies import notebook_file
from streamav_utils.notebook.showing import draw_worst, filmstrip, show_source, show_verdicts
from streamav_utils.notebook.stale import assigned, watch_cells
from streamav_utils.systems import System, load_system, system_file, system_key
from streamav_utils.timeline import PAPER_INTERVAL_S

if TYPE_CHECKING:
    from streamav_utils.analysis.saving import Saver
    from streamav_utils.analysis.study import Study
    from streamav_utils.notebook.system_run import SystemRun
    from streamav_utils.rollouts import Rollout

_DEFAULT_SYSTEM = "toy-glitchy"
_TOYS = ("toy-steady", "toy-glitchy", "toy-drifting")
_INJECTED = "# Parameters\n"

# On import, since an earlier release's notebook fails at its next import, before it calls anything here.
watch_cells()


def check_parameters() -> None:
    """Refuse a papermill parameter that the notebook lacks; then set the working directory and plot style.

    Relative paths start at the project's root, also when JupyterLab runs the kernel in `notebooks/`.
    """
    import matplotlib.style
    import pandas as pd

    from streamav_utils.analysis.panels import STYLE
    from streamav_utils.analysis.sections import cells_run

    watch_cells()  # this module may have been imported before the shell was made
    for declaring, injected in pairwise(cells_run()):
        if injected.startswith(_INJECTED):
            known = assigned(ast.parse(declaring))
            if unknown := [name for name in assigned(ast.parse(injected)) if name not in known]:
                raise InputError(*(_unknown_parameter(name, known) for name in unknown))
    if folder := os.environ.get("STREAMAV_WORKDIR"):
        os.chdir(folder)
    elif Path.cwd().name == "notebooks" and Path("../params").is_dir():
        os.chdir("..")
    matplotlib.style.use(["default", STYLE])
    pd.set_option("display.max_colwidth", 140, "display.width", 200, "display.max_columns", 40)
    pd.set_option("display.html.use_mathjax", False)


def _unknown_parameter(name: str, known: list[str]) -> str:
    return f"unknown parameter {name!r}; {suggestion(name, known, 'this notebook takes')}"


def start(
    system: dict[str, Any] | str | Path | None = None,
    *,
    source: str | Path | None = None,
    cases: str | Path | None = None,
    switch_at: Sequence[float] | str | None = None,
    chunks: Sequence[int] | str | None = None,
    profile: str | Path | dict[str, Any] | None = None,
    out: str | Path | None = None,
    interval: float | None = None,
    metrics: Any = None,
    cache: str | Path | None = None,
    judged: bool = False,
) -> "SystemRun":
    """Load a system's rollouts and a scorer for them. A toy system's videos are generated when missing.

    `source`, `cases`, `switch_at` and `chunks` take what `streamav score` does, and override the system's own.
    `metrics` holds names and `@metric` functions. `interval` is in seconds. A notebook about `judged`
    metrics is told how to get a judge, if the profile has none.

    If `source` holds several systems, `run.score()` scores them all into `out`. The run's rollouts and
    observations are those of `system`, by default the first.

    >>> run = start(source="videos", cases="prompts.txt", profile="laptop")  # doctest: +SKIP
    """
    from streamav_utils.inputs import check_out
    from streamav_utils.notebook.system_run import SystemRun
    from streamav_utils.scoring.run import STORED_ONLY, Run, open_store
    from streamav_utils.scoring.scorer import Scorer

    check_parameters()
    given = {"source": source, "cases": cases, "switch_at": switch_at, "chunks": chunks}
    chosen = _system(system, {name: value for name, value in given.items() if value not in (None, "")})
    settings = profile or os.environ.get("STREAMAV_PROFILE") or chosen.profile
    interval = (chosen.interval or PAPER_INTERVAL_S) if interval is None else interval
    scorer = Scorer(settings, metrics, interval, cache)
    systems = _rollouts(chosen, every_system=bool(source))
    folder = Path(out).expanduser() if out else _default_out(chosen)
    if chosen.source:
        check_out(chosen.source, folder)
    store = None if os.environ.get(STORED_ONLY) else open_store(scorer, folder, chosen.origin, systems)
    run = Run(chosen, [rollout for own in systems.values() for rollout in own], scorer, folder, store)
    print(
        f"{', '.join(systems)}{' (a procedural toy)' if chosen.is_toy else ''}: {len(run.rollouts)} rollouts, "
        f"{scorer.profile.name} profile, {scorer.interval:g} s intervals. Results go to {folder}."
    )
    if judged and not scorer.profile.judge:
        print(f"The judged metrics are not scored, since {no_judge(scorer.profile.name)}.")
    return SystemRun(run, next(iter(systems)))


def _system(system: dict[str, Any] | str | Path | None, given: dict[str, Any]) -> System:
    """Return the system to score. With a `source` it needs no YAML file, and an empty name is the source's own."""
    if isinstance(system, dict):
        return load_system(({"name": ""} if "source" in system | given else {}) | system | given)
    if "source" in given and not (system and system_file(system)):
        return load_system({"name": str(system or "")} | given)
    chosen = load_system(system or _DEFAULT_SYSTEM)
    if "source" in given:  # the file's cases and recipe belong to the videos that it generates
        chosen = chosen.model_copy(update={"recipe": None} | ({} if chosen.source else {"cases": None}))
    return load_system(chosen.model_dump() | given) if given else chosen


def _rollouts(system: System, every_system: bool) -> dict[str, list["Rollout"]]:
    """Return the rollouts by system, with the one that the notebook shows first."""
    from streamav_utils.inputs import load_cases, load_rollouts
    from streamav_utils.scoring.run import system_rollouts

    if system.is_toy and system.source is None and system.cases:
        from streamav_utils.generation import generate

        generate(system, load_cases(system.cases, system.switch_at).cases.values(), system.rollouts_folder)
    system.require_videos()
    found = None
    if system.source and (every_system or not system.name):
        found = load_rollouts(system.source, system.cases, system.switch_at, system.chunks)
    if found is None or (system.name and len(found.by_system()) == 1):
        found = system_rollouts(system)
    warn(*map(for_notebook, found.warnings))
    systems = found.by_system()
    alike = [name for name in systems if system_key(name) == system_key(system.name) or not system.name]
    if not alike:
        raise InputError(
            f"{system.source} holds the systems {', '.join(systems)}; none is named {system.name}"
        )
    first = system.name if system.name in systems else alike[0]
    return {first: systems[first]} | systems


def results_folders(
    system: dict[str, Any] | str | Path | None,
    results: Iterable[str | Path] | str | Path | None,
    out: str | Path | None = None,
) -> list[Path]:
    """Return the folders to analyse: `results`, else `out` if it holds some, else where the system is scored into.

    Empty if none of these applies. A toy system without results is scored first, on the cheap metrics.
    """
    if results:
        folders = [results] if isinstance(results, str | Path) else results
        return [Path(folder).expanduser() for folder in folders]
    if out and (Path(out).expanduser() / "observations.parquet").exists():
        return [Path(out).expanduser()]
    if system is None:
        return []
    chosen = load_system(system)
    folder = _default_out(chosen)
    if chosen.is_toy and not (folder / "records" / chosen.name).exists():
        run = start(system)
        run.score(name for name in run.scorer.metrics if not run.scorer.table[name].judged)
    return [folder]


def toy_results(
    out: str | Path | None = None, cache: str | Path | None = None, metrics: list[str] | None = None
) -> Path:
    """Score the three procedural toys, by default on the diagnostics, and return the results folder."""
    from IPython.display import clear_output

    from streamav_utils.metrics.definition import DIAGNOSTICS
    from streamav_utils.metrics.table import family

    folder = Path(out or "outputs/toy-failures").expanduser()
    signals = [name for name in family(DIAGNOSTICS) if name != "IdentityDrift"]
    for toy in _TOYS:
        start(toy, out=folder, metrics=metrics or signals, cache=cache).score()
    clear_output()
    return folder


def _default_out(system: System) -> Path:
    return system.out or Path("outputs/toy" if system.is_toy else "outputs/results")


def open_study(
    name: str,
    title: str,
    *,
    system: dict[str, Any] | str | Path | None = None,
    results: Iterable[str | Path] | str | Path | None = None,
    out: str | Path | None = None,
    systems: Iterable[str] | str | None = None,
    metrics: Iterable[str] | str | None = None,
    plain_figures: bool = False,
    **choices: Any,
) -> tuple["Study", "Saver"]:
    """Return the study that an analysis notebook's parameters name, and the notebook's `save`.

    `name` is the notebook's file name without `.ipynb`, and `title` heads its section of the report.
    `choices` are `baseline`, `columns` and `correction`. One that is None is taken from the results folder.
    """
    from streamav_utils.analysis.choices import with_choices
    from streamav_utils.analysis.study import load_study

    check_parameters()
    study = load_study(results_folders(system, results, out), systems, metrics)
    if out and not results and Path(out).expanduser() in study.folders:
        out = None  # it only named the results, so a filtered view still goes apart
    study = with_choices(study, out, **choices)
    return study, saver(
        name,
        title,
        study.destination(out),
        study.folders,
        label=study.caveat,
        evaluators={} if study.simulated else study.evaluators,
        metrics=study.table,
        flags=study.flags,
        selection=study.selection,
        plain_figures=plain_figures,
    )


def saver(name: str, title: str, out: Path, results: Iterable[Path] = (), **caveats: Any) -> "Saver":
    """Return the `save` of the notebook `name`, which writes under `out`. `caveats` are `Saver`'s fields."""
    from streamav_utils.analysis.saving import Saver
    from streamav_utils.analysis.sections import Section

    return Saver(Section(out, notebook_file(name), title, results), **caveats)
