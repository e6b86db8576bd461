"""Scoring whole systems and running the notebooks on them through papermill."""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamav_utils._files import atomic, bundled, digest, file_digest, safe_name, write_text
from streamav_utils.errors import InputError, Unscored
from streamav_utils.metrics import table

if TYPE_CHECKING:
    from streamav_utils._run import Run

_FAMILY_NOTEBOOKS = {
    table.QUALITY: "03_quality_alignment",
    table.DENSE: "03_quality_alignment",
    table.CONTINUITY: "04_continuity_efficiency",
    table.ADHERENCE: "05_instruction_adherence",
    table.STABILITY: "06_long_horizon_stability",
    table.RESPONSE: "07_interactive_response",
    table.RETENTION: "08_state_retention",
}
_ANALYSIS_NOTEBOOKS = (
    "09_leaderboard",
    "10_temporal_evolution",
    "11_complexity",
    "12_human_alignment",
    "13_failure_explorer",
)
_PARALLEL_NOTEBOOKS = min(os.cpu_count() or 1, 4)

_Call = tuple[str, dict[str, Any], Path]


class NotebookError(RuntimeError):
    """A notebook stopped on something other than bad input. The executed copy holds the traceback."""


def run_notebook(name: str, parameters: dict[str, Any], output_path: Path, show_output: bool = False) -> None:
    """Execute a shipped notebook in this Python environment, and save the executed copy.

    Parameters that are None keep their defaults. `show_output` passes on what the notebook prints.
    """
    _execute(name, parameters, output_path, show_output, {})


def _execute(
    name: str, parameters: dict[str, Any], output_path: Path, show_output: bool, env: dict[str, str]
) -> None:
    import papermill

    from streamav_utils._kernel import own_kernel

    def literal(path: Path) -> str:  # papermill fills in {names} in paths
        return str(path.absolute()).replace("{", "{{").replace("}", "}}")

    given = {key: str(value) if isinstance(value, Path) else value for key, value in parameters.items()}
    failure = None
    with atomic(output_path) as scratch:
        try:
            papermill.execute_notebook(
                literal(bundled(f"notebooks/{name}.ipynb")),
                literal(scratch),
                {key: value for key, value in given.items() if value is not None},
                progress_bar=False,
                request_save_on_cell_execute=False,
                log_output=show_output,
                stdout_file=sys.stdout if show_output else None,
                stderr_file=sys.stderr if show_output else None,
                kernel_manager_class=own_kernel(env),
                start_timeout=300,
            )
        except papermill.PapermillExecutionError as error:
            failure = error
    if failure and failure.ename == "InputError":
        raise InputError(*failure.evalue.split("\n"))
    if failure:
        raise NotebookError(f"{name} stopped with {failure.ename}: {failure.evalue[:200]}; see {output_path}")


def _run_all(label: str, calls: list[_Call], env: dict[str, str]) -> list[Exception]:
    """Run notebooks side by side. One's failure does not stop the others."""
    from tqdm import tqdm

    def attempt(call: _Call) -> Exception | None:
        try:
            _execute(*call, False, env)
        except (InputError, RuntimeError) as error:  # a kernel that dies is a RuntimeError too
            return error
        return None

    with ThreadPoolExecutor(_PARALLEL_NOTEBOOKS) as pool:
        outcomes = tqdm(pool.map(attempt, calls), label, len(calls), unit="notebook", disable=not calls)
        return [error for error in outcomes if error]


def _score(runs: Sequence["Run"]) -> list[Exception]:
    """Score each system on every metric, with one decode for each rollout. One's failure does not stop the rest."""
    errors: list[Exception] = []
    for run in runs:
        run._begin()
        try:
            run._evaluate(run.rollouts, run.scorer.metrics)
        except (OSError, InputError):  # a full disk or a bad setting would stop the others too
            raise
        except Exception as error:
            cause = f"scoring {run.system.name} stopped with {type(error).__name__}: {error}"
            run._abandon(run.rollouts, Unscored(cause))
            errors.append(RuntimeError(cause))
    return errors


def _explain(runs: Sequence["Run"], profile: str, cache: str | None) -> list[Exception]:
    """Execute, for each scored system, the notebooks of the families that it has results in.

    A system's executed notebooks stand for as long as its results do, so that a re-run decodes nothing.
    """
    from streamav_utils._run import STORED_ONLY

    calls, stamps = [], {}
    shipped = [file_digest(bundled(f"notebooks/{name}.ipynb")) for name in _FAMILY_NOTEBOOKS.values()]
    for run in runs:
        tracks = {"both", *(rollout.case.track for rollout in run.rollouts)}
        scored = [table.METRICS[name] for name in run.scorer.metrics]
        parameters = {
            "system": run.system.model_dump(mode="json", exclude_none=True),
            "profile": profile,
            "out": run.out,
            "interval": run.scorer.interval,
            "metrics": run.scorer.metrics,
            "cache": cache,
        }
        names = {_FAMILY_NOTEBOOKS.get(metric.family) for metric in scored if metric.track in tracks}
        folder = run.out / "notebooks" / safe_name(run.system.name)
        own = [(name, parameters, folder / f"{name}.ipynb") for name in sorted(filter(None, names))]
        stamp = digest([shipped, run.scorer.metrics, run._store._digest(run.rollouts)])
        marker = folder / ".made-from"
        if not (marker.is_file() and marker.read_text() == stamp and all(path.exists() for *_, path in own)):
            marker.unlink(missing_ok=True)
            calls += own
            stamps[marker] = stamp
    errors = _run_all("metric notebooks", calls, {STORED_ONLY: "1"})
    if not errors:
        for marker, stamp in stamps.items():
            write_text(marker, stamp)
    return errors


def analyze(
    results: Sequence[str | Path],
    out: str | Path,
    baseline: str | None = None,
    systems: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    simulate_raters: bool = False,
    cache: str | None = None,
) -> list[Exception]:
    """Run the analysis notebooks and write `report.html`. Returns the errors of those that failed."""
    from streamav_utils.analysis.report import write_report

    out = Path(out)
    parameters = {
        "results": list(map(str, results)),
        "out": out,
        "baseline": baseline,
        "systems": systems and list(systems),
        "metrics": metrics and list(metrics),
    }
    extra: dict[str, dict[str, Any]] = {
        "12_human_alignment": {"simulate_raters": simulate_raters},
        "13_failure_explorer": {"cache": cache},
    }
    calls = [
        (name, parameters | extra.get(name, {}), out / "notebooks" / f"{name}.ipynb")
        for name in _ANALYSIS_NOTEBOOKS
    ]
    errors = _run_all("analysis notebooks", calls, {})
    if unusable := next((error for error in errors if isinstance(error, InputError)), None):
        raise unusable
    write_report(out)
    return errors
