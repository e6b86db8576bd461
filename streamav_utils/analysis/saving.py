"""`save`: how a notebook shows a table, figure or clip, writes its files, and puts it in the report."""

import os
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from markupsafe import Markup

from streamav_utils.analysis.file_formats import figure_files, html_table, latex_table
from streamav_utils.analysis.report import REPORT_LATER, write_report
from streamav_utils.analysis.sections import Section
from streamav_utils.analysis.wording import FLAGGED, flag_note, table_text
from streamav_utils.files import as_base64, safe_name
from streamav_utils.grouping import grouped
from streamav_utils.metrics.definition import Metric
from streamav_utils.own_files import OwnFiles
from streamav_utils.store.tables import write_own_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPORT_ROWS, _NOTEBOOK_ROWS = 200, 8
_LINE_WIDTH = 110


@dataclass
class Saver:
    """A notebook's `save`. What it is given is shown, written under `out` at once, and kept for the report.

    `label` is a caveat, such as "Simulated results", that every saved table and figure carries, with the
    `evaluators` of its metrics; `plain_figures` leaves it off the figures. `selection` says which systems or
    metrics were chosen, if not all. `metrics` defines the names that tables spell out, and `flags` (see
    `Study.flags`) are marked wherever those metrics appear. A file that the user wrote or edited is never replaced.

    >>> save("means", means, "The mean of each system.")  # doctest: +SKIP
    >>> save.report()  # doctest: +SKIP
    """

    section: Section
    label: str = ""
    evaluators: Mapping[str, str] = field(default_factory=dict)
    metrics: Mapping[str, Metric] = field(default_factory=dict)
    flags: Mapping[tuple[str, str], str] = field(default_factory=dict)
    selection: str = ""
    plain_figures: bool = False
    _label_shown: str = field(default="", init=False)

    @property
    def out(self) -> Path:
        """The folder that holds `report.html`, `analysis/`, `tables/` and `figures/`."""
        return self.section.out

    def __call__(
        self,
        name: str,
        item: Any,
        caption: str = "",
        *,
        shown: pd.DataFrame | None = None,
        bold: pd.DataFrame | None = None,
        folded: bool = False,
        opening: bool = False,
        credit: str = "",
    ) -> None:
        """Save a DataFrame, a matplotlib or seaborn figure, or the bytes of an MP4 clip. None is skipped.

        A table becomes `analysis/<name>.csv` and `tables/<name>.tex`, and a named index becomes columns.
        `shown` is its layout for readers, used everywhere but the CSV, and `bold` marks that layout's cells.
        `credit` is added to the LaTeX caption. A table with no rows is written, and not shown.
        A figure becomes `figures/<name>.pdf` and `.png`, and a clip `figures/<name>.mp4`.
        In the report, a `folded` table opens on a click, and an `opening` item stands with the findings.
        """
        name, placing = safe_name(name), {"folded": folded, "opening": opening}
        if isinstance(item, pd.DataFrame | pd.Series):
            table = _as_table(item)
            self._table(
                name, table, caption, table if shown is None else _as_table(shown), bold, credit, placing
            )
        elif isinstance(item, bytes):
            self._clip(name, item, caption)
        elif hasattr(item, "figure"):
            self._figure(name, item.figure, caption, placing)
        elif item is not None:
            raise TypeError(f"save takes a DataFrame, a figure or an MP4's bytes, not {type(item).__name__}")

    def note(self, text: str, *, warning: bool = False, opening: bool = False) -> None:
        """Print a paragraph, and put it in the report. Warnings are gathered at the top of the section."""
        if text:
            print(textwrap.fill(text, _LINE_WIDTH))
            if text == self.label:
                self._label_shown = text
            html = Markup("<p>{}</p>").format(text)
            self._keep("warning" if warning else "note", text, {"text/html": html}, opening=opening)

    def sentences(self, title: str, sentences: Iterable[str], *, opening: bool = False) -> None:
        """Print a list under a small heading, and put it in the report. An empty list is skipped."""
        if items := list(sentences):
            print(title)
            for item in items:
                print(textwrap.fill(item, _LINE_WIDTH, initial_indent="- ", subsequent_indent="  "))
            bullets = Markup().join(map(Markup("<li>{}</li>").format, items))
            html = Markup("<h3>{}</h3><ul>{}</ul>").format(title, bullets)
            self._keep("list", title, {"text/html": html, "text/plain": "\n".join(items)}, opening=opening)

    def report(self, title: str = "Evaluation report") -> None:
        """Put what this notebook has saved into `report.html`, beside what other notebooks saved there."""
        self.section.write()
        if not os.environ.get(REPORT_LATER):
            print(f"Report: {write_report(self.out, title)}")

    def _table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        shown: pd.DataFrame,
        bold: pd.DataFrame | None,
        credit: str,
        placing: dict[str, bool],
    ) -> None:
        metrics = list(table.get("metric", table.columns))
        caption = f"{caption} {flag_note(self.flags, metrics)}".strip()
        csv, tex = f"analysis/{name}.csv", f"tables/{name}.tex"
        write_own_csv(self._with_caveats(table, metrics), self.out / csv, self.out)
        if shown.empty:
            self._keep("file", name, {}, files=[csv])
            return
        header, rows = table_text(shown, self.metrics)
        marks = (shown.isna() & False if bold is None else bold).to_numpy(dtype=bool).tolist()
        remarks = f"{caption} {credit} {self._caveat(metrics)} {self.selection}"
        self._write(tex, latex_table(name, header, rows, marks, remarks).encode())
        html = html_table(header, rows, marks, _REPORT_ROWS)
        self._keep("table", name, {"text/html": html}, caption=caption, files=[csv, tex], **placing)
        most = _NOTEBOOK_ROWS if placing["folded"] else _REPORT_ROWS
        plain = pd.DataFrame(rows[:most], columns=header).to_csv(index=False, sep="|", lineterminator="\n")
        self._show(caption, {"text/html": html_table(header, rows, marks, most), "text/plain": plain})

    def _with_caveats(self, table: pd.DataFrame, metrics: list[Any]) -> pd.DataFrame:
        """Return the table with columns for each row's flag and evaluator, and for the caveat."""
        table = table.copy()
        if {"model_id", "metric"} <= set(table) and "flag" not in table and flag_note(self.flags, metrics):
            table["flag"] = [self.flags.get(key, "") for key in zip(table["model_id"], metrics, strict=True)]
        if self.evaluators and "metric" in table and "evaluator" not in table:
            table["evaluator"] = table["metric"].map(self.evaluators)
        if remark := f"{self.label} {self.selection}".strip():
            table["caveat"] = remark
        return table

    def _figure(self, name: str, figure: "Figure", caption: str, placing: dict[str, bool]) -> None:
        """An axes' gid names the metrics that it shows, so that their flags and evaluators can be added."""
        import matplotlib.pyplot as plt

        metrics = " ".join(axes.get_gid() or "" for axes in figure.axes).split()
        caveat, note = self._caveat(metrics), flag_note(self.flags, metrics)
        if self.plain_figures and "Simulated" not in self.label:
            caveat = ""
        for axes in figure.axes:
            if flag_note(self.flags, (axes.get_gid() or "").split()) and FLAGGED not in axes.get_title():
                axes.title.set_text(f"{axes.get_title()} {FLAGGED}")
        image_format = "jpeg" if any(axes.images for axes in figure.axes) else "png"
        pdf, png, preview = figure_files(figure, f"{caveat} {note}".strip(), image_format)
        plt.close(figure)
        files = [f"figures/{name}.pdf", f"figures/{name}.png"]
        self._write(files[0], pdf)
        self._write(files[1], png)
        caption, data = f"{caption} {note}".strip(), {f"image/{image_format}": as_base64(preview)}
        self._keep("figure", name, data, caption=caption, files=files, opening=placing["opening"])
        self._show(caption, data | {"text/plain": "<Figure>"})

    def _clip(self, name: str, clip: bytes, caption: str) -> None:
        file = f"figures/{name}.mp4"
        self._write(file, clip)
        self._keep("clip", name, {"video/mp4": as_base64(clip)}, caption=caption, files=[file])
        print(textwrap.fill(f"{caption} ({file})", _LINE_WIDTH))

    def _caveat(self, metrics: Iterable[Any]) -> str:
        known = [metric for metric in dict.fromkeys(metrics) if metric in self.evaluators]
        by_evaluator = grouped(known, lambda metric: self.evaluators[metric])
        named = "; ".join(f"{', '.join(names)}: {evaluator}" for evaluator, names in by_evaluator.items())
        return f"{self.label} Evaluators: {named}." if named and self.label else self.label

    def _show(self, caption: str, data: dict[str, str]) -> None:
        from IPython.display import display

        if self.label != self._label_shown:
            print(textwrap.fill(self.label, _LINE_WIDTH))
            self._label_shown = self.label
        if caption:
            print(textwrap.fill(caption, _LINE_WIDTH))
        display(data, raw=True)

    def _write(self, relative: str, content: bytes) -> None:
        OwnFiles(self.out).write(self.out / relative, content)

    def _keep(self, kind: str, name: str, data: dict[str, Any], **about: Any) -> None:
        caveat = f"{self.selection} {self.label if about.get('files') and data else ''}".strip()
        self.section.add(kind, name, data, caveat=caveat, **about)


def _as_table(item: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Return a DataFrame with any named index as columns."""
    table = pd.DataFrame(item)
    return table.reset_index(drop=not any(table.index.names))
