"""Results that may be analysed together, and the caveats that travel with them."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd

from streamav_utils.analysis._text import some
from streamav_utils.analysis.aggregate import case_scores
from streamav_utils.analysis.outputs import Section, system_colours
from streamav_utils.analysis.simulation import SIMULATED, simulate_results
from streamav_utils.errors import InputError, Status
from streamav_utils.metrics.table import METRICS, select_metrics
from streamav_utils.store import load_results

_OFFICIAL_PER_TRACK = {"interactive": 160, "progressive": 160}


@dataclass(frozen=True)
class Study:
    """Stored `cases` and `observations` under one protocol, with one evaluator for each metric.

    `named_metrics` says that the user chose the metrics, so that every one of them is drawn and tested.
    """

    cases: pd.DataFrame
    observations: pd.DataFrame
    folders: tuple[Path, ...] = ()
    named_metrics: bool = False

    def __post_init__(self) -> None:
        if problems := self._mixed_protocols() or self._mixed_evaluators():
            raise InputError(*problems)

    @cached_property
    def computed(self) -> pd.DataFrame:
        """The observations that have a value."""
        return self.observations[self.observations["status"] == Status.COMPUTED]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """One row for each system, case and metric, with seeds averaged."""
        return case_scores(self.observations)

    @cached_property
    def systems(self) -> list[str]:
        """By training step and then name, those without a step first."""
        steps = self.cases.groupby("model_id")["step"].max()
        return list(steps.sort_values(kind="stable", na_position="first").index)

    @cached_property
    def metrics(self) -> list[str]:
        """Those with at least one value, in the metric table's order."""
        return [name for name in METRICS if name in self.evaluators]

    @cached_property
    def evaluators(self) -> dict[str, str]:
        return dict(self._evaluated_by[["metric", "evaluator"]].to_numpy())

    @cached_property
    def colours(self) -> dict[str, str]:
        """A colour for each system, in the order of `systems`."""
        colours = system_colours(self.systems)
        return {name: colours[name] for name in self.systems}

    @property
    def simulated(self) -> bool:
        return bool((self.cases["profile"] == SIMULATED).any())

    @property
    def official_cases(self) -> bool:
        """Whether the cases have the official set's ids and size. Their text is not checked."""
        cases = self.cases.drop_duplicates("case_id")
        counts = cases["track"].value_counts().to_dict()
        return counts == _OFFICIAL_PER_TRACK and bool(cases["case_id"].str.fullmatch(r"[PI]-\d{4}").all())

    @cached_property
    def label(self) -> str:
        """The caveat for every table and figure. Empty under the paper's protocol."""
        if self.simulated:
            return "Simulated results: no video was generated or scored."
        others = self.computed[~self.computed["paper_protocol"].astype(bool)]
        if others.empty and (len(self.computed) or self.cases["paper_protocol"].any()):
            return ""
        if len(others) < len(self.computed):
            names = some(others["metric"]), some(others["model_id"])
            return "Some values (†) are not under the paper's protocol: {} of {}.".format(*names)
        return f"Not the paper's protocol ({_setting(self.cases)})."

    def section(self, out: str | Path | None, name: str, title: str, *, order: int) -> Section:
        """A report section that carries this study's caveat. `out` defaults to a lone results folder."""
        if out is None:
            elsewhere = Path("outputs/analysis" if self.folders else "outputs/simulated")
            out = self.folders[0] if len(self.folders) == 1 else elsewhere
        evaluators = None if self.simulated else self.evaluators
        return Section(
            Path(out).expanduser(),
            name,
            title,
            order=order,
            label=self.label,
            results=self.folders,
            evaluators=evaluators,
        )

    def system(self, name: object) -> str:
        """A system's name as a user typed it, checked."""
        return _known_systems([name], self.systems)[0]

    @cached_property
    def _evaluated_by(self) -> pd.DataFrame:
        return self.computed[["metric", "evaluator", "model_id"]].drop_duplicates()

    def _mixed_protocols(self) -> list[str]:
        groups = [rows for _, rows in self.cases.groupby("protocol")]
        if len(groups) < 2:
            return []
        described = "; ".join(f"{some(rows['model_id'])} ({_setting(rows)})" for rows in groups)
        return [
            f"cannot pool results scored under different profile settings or intervals: {described}. "
            "Score them alike, or choose with --systems"
        ]

    def _mixed_evaluators(self) -> list[str]:
        problems = []
        for metric, rows in self._evaluated_by.groupby("metric", sort=False):
            if rows["evaluator"].nunique() > 1:
                uses = "; ".join(
                    f"{name} ({some(used['model_id'])})" for name, used in rows.groupby("evaluator")
                )
                problems.append(
                    f"cannot pool {metric} from different evaluators: {uses}. "
                    "Score them alike, or choose with --systems or --metrics"
                )
        return problems


def load_study(
    folders: Sequence[str | Path] = (),
    systems: Iterable[str] | str | None = None,
    metrics: Iterable[str] | str | None = None,
) -> Study:
    """Merge results folders, keeping the systems and metrics named. Without folders, a small simulation."""
    if folders:
        results = load_results(*folders)
        cases, observations = results.cases, results.observations
    else:
        cases, observations = simulate_results()
    if systems is not None:
        present = list(cases["model_id"].unique())
        if isinstance(systems, str | int):
            systems = [systems] if str(systems) in present else str(systems).split(",")
        chosen = _known_systems(systems, present)
        cases, observations = (table[table["model_id"].isin(chosen)] for table in (cases, observations))
    wanted = list(METRICS) if metrics is None else select_metrics(metrics)
    if {"SC", "BC"} & set(wanted):
        wanted.append("Motion")
    observations = observations[observations["metric"].isin(wanted)]
    return Study(
        cases, observations, tuple(Path(folder).expanduser() for folder in folders), metrics is not None
    )


def _known_systems(names: Iterable[object], present: list[str]) -> list[str]:
    typed = [str(name).strip() for name in names if str(name).strip()]
    problems = [] if typed else ["no system was named"]
    for name in typed:
        if name not in present:
            close = difflib.get_close_matches(name, present, n=1)
            hint = f"did you mean {close[0]}?" if close else f"the results hold {some(present, 20)}"
            problems.append(f"no system {name!r}; {hint}")
    if problems:
        raise InputError(*problems)
    return typed


def _setting(cases: pd.DataFrame) -> str:
    intervals = some(f"{seconds:g}" for seconds in cases["interval_s"].dropna().unique())
    lengths = cases["scored_s"].dropna().round()
    scored = "–".join(dict.fromkeys(f"{seconds:g}" for seconds in (lengths.min(), lengths.max())))
    length = f"{scored} s in " if len(lengths) else ""
    return f"{some(cases['profile'].unique())} profile, {length}{intervals} s intervals"
