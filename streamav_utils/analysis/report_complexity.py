"""Notebook 11's part of the report: scores by kind of case and update, alone and by regression."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from streamav_utils.analysis import breakdowns, scoreboard
from streamav_utils.analysis.comparison import ALPHA
from streamav_utils.analysis.old_report import write_report
from streamav_utils.analysis.study import Study
from streamav_utils.metrics.table import SUPPLEMENTARY

_DISCUSSED = ("VQ", "AQ", "VIF", "AIF", "SC", "BC", "VUF", "AUF", "PVUAR", "PAUAR", "PVRL", "PARL", "HDF")
_PANELS = 6

_Keys = Sequence[str] | str


class ComplexityPage:
    """Each method shows some tables and figures in the notebook, and saves them. `save` ends the run.

    `complexity`, `semantic` and `kinds` are the keys that were found. `by_case` and `by_update` are the
    scores with their labels, and `effects` holds `breakdowns.regress`' table for each of the two.
    """

    def __init__(
        self,
        study: Study,
        out: str | Path | None,
        complexity_keys: _Keys,
        semantic_keys: _Keys,
        update_keys: _Keys,
        track: str = "progressive",
        plain_figures: bool = False,
    ) -> None:
        self.study = study
        self.labels, updates = breakdowns.case_table(study.cases), breakdowns.update_table(study.cases)
        self.complexity, no_complexity = breakdowns.find_factors(self.labels, complexity_keys)
        self.semantic, no_semantic = breakdowns.find_factors(self.labels, semantic_keys)
        self.kinds, no_kinds = breakdowns.find_factors(updates, update_keys)
        metrics = [name for name in study.metrics if study.named_metrics or name not in SUPPLEMENTARY]
        self.by_case = scoreboard.rows_of(
            breakdowns.labelled_scores(study.scores, self.labels, track), metrics
        )
        self.by_update = scoreboard.rows_of(
            breakdowns.labelled_updates(study.shared.observations, updates), metrics
        )
        factors = {
            "update": (self.by_update, self.kinds),
            "case": (self.by_case, self.complexity + self.semantic),
        }
        self.effects = {
            name: breakdowns.regress(*given, study.table) for name, given in factors.items() if given[1]
        }
        self._section = study.section(out, "complexity", "Complexity", order=11, plain_figures=plain_figures)
        missing = {"complexity_keys": no_complexity, "semantic_keys": no_semantic}
        if list(self.labels) == ["case_id"]:
            self._section.note("The cases have no labels to break the scores down by.")
            missing = {}
        for parameter, problem in (missing | {"update_keys": no_kinds if len(updates) else ""}).items():
            if problem:
                self._section.note(f"{problem} (Notebook 11's parameter `{parameter}` names them.)")

    def _figure(self, name: str, table: pd.DataFrame, caption: str) -> None:
        """At most six metrics are drawn, unless they were asked for by name."""
        from streamav_utils.analysis import plots  # most studies have no labels, and so no figure

        names = sorted(table["metric"].unique(), key=lambda metric: metric not in _DISCUSSED)
        rows = table[table["metric"].isin(names if self.study.named_metrics else names[:_PANELS])]
        self._section.figure(name, plots.level_panels(rows, self.study.table), caption)

    def breakdowns(self) -> None:
        section, definitions = self._section, self.study.table
        for name, title, scores, factors in [
            ("complexity", "Content complexity", self.by_case, self.complexity),
            ("semantic", "Scene, audio domain, subject and style", self.by_case, self.semantic),
            ("update", "Kinds of update", self.by_update, self.kinds),
        ]:
            table = breakdowns.breakdown(scores, factors, metrics=definitions)
            if len(table):
                section.heading(title)
                caption = (
                    "Means over systems, with 95% intervals over cases. The small numbers count the cases."
                )
                self._figure(f"by_{name}", table, caption)
                section.table(f"by_{name}", table, f"{title}: every measure.", folded=True)
                own = breakdowns.breakdown(scores, factors, per_system=True, metrics=definitions)
                section.table(
                    f"by_{name}_and_system", own, f"{title}: every measure and system.", folded=True
                )
            elif factors:
                section.note(f"{title}: no labelled case has a score.")

    def regressions(self) -> None:
        section = self._section
        section.heading("Each label with the others held fixed")
        for name, effects in self.effects.items():
            estimated = effects.dropna(subset="value")
            if estimated.empty:
                why = next(iter(effects["note"]), "no label takes two values among the scored cases")
                section.note(f"No regression on the {name} labels: {why}.")
                continue
            believed = estimated["metric"].isin(self.study.ranked_scores["metric"])
            section.table(
                f"{name}_effects_found",
                estimated[believed & (estimated["p_holm"] <= ALPHA)].drop(columns="note"),
                f"Effects of {name} labels that survive Holm's correction within their measure. About one measure in "
                "twenty will show one by chance.",
                empty=f"No effect of the {name} labels survives Holm's correction.",
            )
            section.table(f"{name}_effects", effects, f"Every coefficient of the {name} labels.", folded=True)
            self._figure(
                f"{name}_effects",
                estimated,
                f"Each {name} label's difference from its reference level, with the others held fixed (dot and 95% "
                "interval) and alone (cross).",
            )

    def save(self) -> Path:
        self._section.finish()
        return write_report(self._section.out)
