"""Which notebooks run on scored results, and with what parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamav_utils.errors import InputError
from streamav_utils.files import digest, file_digest, safe_name
from streamav_utils.metrics import table
from streamav_utils.notebook.running import Call, run_all

if TYPE_CHECKING:
    from streamav_utils.scoring.run import Run

_FAMILY_NOTEBOOKS = {
    table.QUALITY: "03_quality_alignment",
    table.DENSE: "03_quality_alignment",
    table.CONTINUITY: "04_continuity_efficiency",
    table.ADHERENCE: "05_instruction_adherence",
    table.STABILITY: "06_long_horizon_stability",
    table.RESPONSE: "07_interactive_response",
    table.RETENTION: "08_state_retention",
}
_MEASURE_NOTEBOOKS = {
    "TextAlign": "05_instruction_adherence",
    "SpeechWER": "05_instruction_adherence",
    "QualityLoss": "06_long_horizon_stability",
    "UpdateSeen": "07_interactive_response",
}
_ANALYSIS_NOTEBOOKS = (
    "09_leaderboard",
    "10_temporal_evolution",
    "11_complexity",
    "12_human_alignment",
    "13_failure_explorer",
)


def explain(run: "Run", profile: str, cache: str | None) -> list[Exception]:
    """Execute, for each scored system, the notebooks of the families that it has a value in.

    An executed notebook is kept for as long as the system's results are, so a re-run decodes nothing.
    """
    from streamav_utils.scoring.run import STORED_ONLY

    assert run.system
    calls = []
    for system, rollouts in run.by_system().items():
        rows = run.observations(rollouts)
        valued = set(rows.loc[rows["status"] == "computed", "metric"]).intersection(run.scorer.metrics)
        names = {_FAMILY_NOTEBOOKS.get(run.scorer.table[metric].family) for metric in valued}
        names |= set(map(_MEASURE_NOTEBOOKS.get, valued))
        parameters = {
            "system": run.system.model_dump(mode="json", exclude_none=True) | {"name": system},
            "profile": profile,
            "out": run.out,
            "interval": run.scorer.interval,
            "metrics": run.scorer.selection.arguments,
            "cache": cache,
        }
        folder = run.out / "notebooks" / safe_name(system)
        basis = digest([record and vars(record) for record in map(run.store.record, rollouts)])
        calls += [
            Call(name, parameters, folder / f"{name}.ipynb", basis) for name in sorted(filter(None, names))
        ]
    return run_all("metric notebooks", calls, {STORED_ONLY: "1"})


def analyze(
    results: Sequence[Path], out: Path, common: dict[str, Any], own: dict[str, dict[str, Any]]
) -> list[Exception]:
    """Run the analysis notebooks, write `report.html`, and return the errors of those that failed.

    Each is given the parameters in `common`, and those under its name in `own`.
    After an interruption, the same call runs only the notebooks that were not finished.
    """
    from streamav_utils.analysis.old_report import write_report

    common = common | {"results": list(map(str, results)), "out": out}
    tables = [path for folder in results for path in sorted(folder.glob("*.parquet"))]
    ratings = [path for path in sorted(out.glob("human-study*/ratings/**/*")) if path.is_file()]
    basis = digest([file_digest(path) for path in (*tables, *ratings)])
    calls = [
        Call(name, common | own.get(name, {}), out / "notebooks" / f"{name}.ipynb", basis)
        for name in _ANALYSIS_NOTEBOOKS
    ]
    errors = run_all("analysis notebooks", calls, {"STREAMAV_REPORT_LATER": "1"})
    # These notebooks also read videos and earlier figures, so a finished analysis is made afresh next time.
    for call in calls:
        call.marker.unlink(missing_ok=True)
    if unusable := next((error for error in errors if isinstance(error, InputError)), None):
        raise unusable
    write_report(out)
    if any(out.glob("analysis/sections/*.ipynb")):
        from streamav_utils.analysis import report

        report.write_report(out)
    return errors
