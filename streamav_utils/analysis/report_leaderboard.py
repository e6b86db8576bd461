"""Notebook 09's part of the report: the findings, the scores, the comparisons and what was scored."""

from collections.abc import Sequence
from pathlib import Path

from streamav_utils.analysis import coverage, plots, published, scoreboard
from streamav_utils.analysis.choices import with_choices
from streamav_utils.analysis.findings import by_topic
from streamav_utils.analysis.old_report import write_report
from streamav_utils.analysis.study import Study
from streamav_utils.analysis.verification import against_imported
from streamav_utils.analysis.wording import listed, spelt
from streamav_utils.metrics.table import OFFICIAL, SUPPLEMENTARY

_PANELS_IN_ONE_FIGURE = 12


class LeaderboardPage:
    """Each method shows some tables and figures in the notebook, and saves them. `save` ends the run."""

    def __init__(
        self,
        study: Study,
        out: str | Path | None = None,
        baseline: str | None = None,
        columns: Sequence[str] | str | None = None,
        plain_figures: bool = False,
    ) -> None:
        self.study = study
        self.baseline = study.default_baseline if baseline is None else study.system(baseline)
        self.summary = scoreboard.summarise(study)
        self.comparisons = scoreboard.against(study, self.baseline)
        self._compared = study.compared(self.summary)
        self._named_baseline = baseline
        self._zero = scoreboard.all_zero_metrics(self.summary)
        # UpdateSeen is 1 wherever it is scored. The findings count the updates.
        self._shown = [name for name in study.metrics if name not in (*self._zero, "UpdateSeen")]
        wanted = [name for name in self._shown if study.named_metrics or name not in SUPPLEMENTARY]
        self._drawn = scoreboard.headline_metrics(wanted, everything=True)
        self._columns = list(with_choices(study, out, columns=columns).columns or self._drawn[:8])
        self._opening = study.section(out, "findings", "Findings", order=0)
        self._closing = study.section(out, "coverage", "What was scored", order=30)
        self._section = study.section(out, "leaderboard", "Leaderboard", order=9, plain_figures=plain_figures)

    def findings(self) -> None:
        study, section = self.study, self._opening
        for caution in filter(None, [study.label, *coverage.cautions(study)]):
            section.note(caution, warning=True)
        for title, sentences in by_topic(study, self._named_baseline).items():
            section.sentences(title, sentences)
        section.sentences("What was run", coverage.provenance(study))

    def scores(self) -> None:
        study, section = self.study, self._section
        official = scoreboard.headline_metrics(self._drawn)
        first = official if len(self._drawn) > _PANELS_IN_ONE_FIGURE else self._drawn
        figures = {"leaderboard": first, "leaderboard_others": [n for n in self._drawn if n not in first]}
        for name, metrics in figures.items():
            rows = scoreboard.rows_of(self._compared, metrics)
            caption = "Means with 95% bootstrap intervals over cases. Arrows point to the better end."
            section.figure(name, plots.interval_panels(rows, study.colours, metrics=study.table), caption)
        if self._shown:
            section.note(
                "A cell holds the mean, its 95% interval, the cases scored of those expected, and the ranks that the "
                "system may hold. The best mean is bold, however small its lead."
            )
        for family, names in scoreboard.family_tables(study.metrics, study.table).items():
            caption = f"{family}."
            if "Motion" in names and {"SC", "BC"} & set(names):
                caption += " A frozen video wins on consistency, so read it with the motion."
            self._means(scoreboard.file_name(family), caption, names)
        if self._zero:
            section.note(f"Zero for every system: {listed(spelt(study.table[name]) for name in self._zero)}.")
        section.table("summary", self.summary, "All means, intervals and ranks.", folded=True)

    def _means(self, name: str, caption: str, metrics: list[str], folded: bool = False) -> None:
        """The CSV file has every metric, and the page only those that are not all zero."""
        shown = [metric for metric in metrics if metric in self._shown]
        laid = scoreboard.layout(self.summary, shown, definitions=self.study.table)
        rows = scoreboard.rows_of(self.summary, metrics)
        self._section.table(name, rows, caption, shown=laid["shown"], bold=laid["bold"], folded=folded)

    def beside_published(self) -> None:
        """Nothing, unless some value is under the benchmark's protocol."""
        study, section = self.study, self._section
        together = published.beside_published(study, self.summary)
        if together.empty:
            return
        section.heading("Beside StreamAV-Bench's published systems")
        notes = " ".join(published.comparison_notes(study))
        section.note(notes)
        shared = [name for name in study.metrics if name in set(together["metric"])]
        rows = scoreboard.rows_of(together, scoreboard.headline_metrics(shared))
        caption = "This study's systems in colour, and the published means in grey."
        section.figure("published", plots.interval_panels(rows, study.colours), caption)
        tables = scoreboard.family_tables(shared) | scoreboard.appendix_tables(shared)
        tables.pop("Diagnostics", None)  # Motion is here only for SC and BC
        unranked = together.drop(columns=["rank", "best_rank", "worst_rank"])
        for title, names in tables.items():
            name, laid = f"published_{scoreboard.file_name(title)}", scoreboard.layout(unranked, names)
            caption = f"{title}, beside the published systems."
            section.table(name, caption=caption, folded=True, credit=notes, **laid)

    def beside_imported(self) -> None:
        """Nothing, unless another evaluator's results for the same cases were imported."""
        table = against_imported(self.study)
        if table.empty:
            return
        self._section.heading("Beside another evaluator")
        self._section.table(
            "against_imported",
            table,
            "Our scores against another evaluator's on the cases that both scored, matched by system and case. "
            "The difference is ours minus theirs.",
            shown=table.map(
                lambda cell: f"{cell:z.4f}" if isinstance(cell, float) else cell, na_action="ignore"
            ),
        )

    def differences(self) -> None:
        study, section, baseline, paired = self.study, self._section, self.baseline, self.comparisons
        varied = paired[~paired["metric"].isin(self._zero)]
        testable = varied[varied["cases"] > 1]
        if len(testable):
            section.heading(f"Against the baseline, {baseline}")
        within = "all measures at once" if study.correction == "table" else "each measure"
        motion = scoreboard.motion_ratios(study.paired_scores, baseline)
        section.table(
            "verdicts",
            scoreboard.verdicts(paired, motion),
            f"Paired tests at 5%, with Holm's correction over every pair of systems on {within}. The ranks "
            "follow the same tests.",
            shown=scoreboard.verdicts(testable, motion, study.table),
            folded=len(self._shown) > _PANELS_IN_ONE_FIGURE,  # the figure then says it better
        )
        section.figure(
            "effect_sizes",
            plots.effect_heatmap(testable.dropna(subset="p"), study.systems, study.table),
            f"Mean gain over {baseline}, in standard deviations of the paired differences. "
            f"Blue is better; + and − mark the real differences, at 5% after Holm's correction on {within}.",
        )
        if len(study.sampled):
            section.table(
                "sampled_comparisons",
                study.sampled,
                "Judged in rounds, and stopped when settled: a sample, not the benchmark's score. The gain has a "
                "95% repeated interval. Better and worse hold at 5% over all looks and planned comparisons. A "
                "gain that stopped early tends to be overstated.",
            )
        section.table(
            "comparisons",
            paired.assign(baseline=baseline),
            f"Every comparison with {baseline}: the gain, its uncorrected 95% interval, and the cases needed.",
            shown=paired.drop(columns="p_holm"),
            folded=True,
        )
        pairs = scoreboard.in_order(study.pairs, study.systems)
        once = pairs[(pairs["gain"] > 0) & (pairs["cases"] > 1)].drop(columns="tests")
        section.table(
            "pairs", pairs, "Any two systems, with the one that is ahead first.", shown=once, folded=True
        )

    def for_a_paper(self) -> None:
        study = self.study
        laid = scoreboard.compact(study, self.summary, self._columns, self.baseline)
        key = "; ".join(f"{name}: {study.table[name].title}" for name in self._columns)
        caption = (
            f"Means; the best is bold. * differs from {self.baseline} (paired test, 5%, corrected). {key}."
        )
        self._section.table("compact", caption=caption, folded=True, **laid)

    def seeds_and_checkpoints(self) -> None:
        study, section = self.study, self._section
        checkpoints = scoreboard.by_step(study, scoreboard.rows_of(self._compared, self._drawn))
        section.heading("Checkpoints")
        section.figure(
            "checkpoints",
            plots.step_panels(checkpoints, study.colours, study.table),
            "Means with 95% intervals, by training step.",
        )
        caption = "Standard deviation between one case's seeds, and between the cases' means."
        section.table("seeds", scoreboard.seed_spread(study), caption, folded=True)

    def trade_offs(self) -> None:
        study, section = self.study, self._section
        drifts = [(metric.drift_of, name) for name, metric in OFFICIAL.items() if metric.drift_of]
        section.heading("Scores that must be read in pairs")
        section.figure(
            "achievement_latency",
            plots.trade_offs(self._compared, [("PVUAR", "PVRL"), ("PAUAR", "PARL")], study.colours),
            "Latency counts only the updates that were achieved. The lower right is best.",
        )
        section.figure(
            "quality_drift",
            plots.trade_offs(self._compared, [*drifts, ("VIF", "VID"), ("AIF", "AID")], study.colours),
            "A system that starts badly has little room to drift. Lower right is best; for offset, lower left.",
        )
        for title, names in scoreboard.appendix_tables(study.metrics).items():
            caption = f"{title}.".replace("(Table", "(StreamAV-Bench's Table")
            self._means(scoreboard.file_name(title), caption, names, folded=True)

    def coverage(self) -> None:
        study, section = self.study, self._closing
        section.table("systems", coverage.inventory(study), "Each system's cases and rollouts.")
        unscored = coverage.unscored_reasons(study)
        section.table(
            "unscored",
            unscored,
            "Values that are missing from the means, and why.",
            empty="Every expected value was scored.",
            folded=bool(study.metrics) and not unscored["status"].str.endswith("failure").any(),
        )
        section.table("flags", coverage.flags(study), "Values that count, but were flagged.", folded=True)
        glossary = coverage.glossary(study)
        shown = glossary[["metric", "track", "evaluator", "paper_protocol"]]
        section.table("metrics", glossary, "Each measure's meaning and evaluator.", shown=shown, folded=True)

    def save(self) -> Path:
        for section in (self._opening, self._closing, self._section):
            section.finish()
        return write_report(self._section.out)
