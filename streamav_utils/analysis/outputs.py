"""Where a notebook's results go: figures, tables, clips and notes, kept as one section of the report."""

import base64
import textwrap
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from streamav_utils.analysis.colours import system_colours  # noqa: F401
from streamav_utils.analysis.file_formats import figure_files, latex_table
from streamav_utils.analysis.old_report import (
    FORMAT,
    Record,
    all_records,
    files_of,
    lock,
    open_sections,
    read_record,
    record_path,
)
from streamav_utils.analysis.wording import FLAGGED, cell_text, column_title, flag_note, p_text, titled
from streamav_utils.files import digest, file_digest, safe_name, write_json
from streamav_utils.inputs import write_csv
from streamav_utils.metrics.definition import Metric
from streamav_utils.own_files import OwnFiles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REPORT_ROWS = 200
_NOTEBOOK_ROWS = 8
_CODED_COLUMNS = ("status", "kind", "flag", "factor", "unit")


class Section:
    """One notebook's part of `report.html`. Each method shows its item and saves it under `out`.

    The section's last finished run stays whole until this one finishes: by `finish`, or by the
    `write_report` that ends a notebook. A file that the user wrote or edited is never replaced.

    `label` is a caveat, such as "Simulated results", that every saved figure and table carries, with
    the `evaluators` of the metrics shown; `plain_figures` leaves it off the figures. `selection` says
    which systems or metrics were chosen, if not all. `metrics` defines the names that tables spell
    out, and `flags` (see `Study.flags`) are marked wherever those metrics appear. `results` are
    the folders analysed: once a newer section rests on other results, this one is left out of the report.

    >>> section = study.section("results", "mine", "My analysis", order=20)
    >>> section.table("means", means, "Mean of each system.")
    >>> write_report(section.out)
    """

    def __init__(
        self,
        out: str | Path,
        name: str,
        title: str,
        *,
        order: int,
        label: str = "",
        results: Iterable[Path] = (),
        evaluators: Mapping[str, str] | None = None,
        metrics: Mapping[str, Metric] | None = None,
        flags: Mapping[tuple[str, str], str] | None = None,
        selection: str = "",
        plain_figures: bool = False,
    ) -> None:
        self.out = Path(out)
        self.label = label
        self._evaluators = dict(evaluators or {})
        self._metrics = metrics or {}
        self._flags = flags or {}
        self._selection = selection
        self._plain_figures = plain_figures
        self._label_shown = ""
        self._path = record_path(self.out, name)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._ledger = OwnFiles(self.out)
        self._ledger.adopt_format_1()  # before this run's record could pass for an earlier one
        tables = [Path(folder) / "observations.parquet" for folder in results]
        contents = sorted(file_digest(table) for table in tables if table.is_file())
        self._record: Record = {
            "format": FORMAT,
            "title": title,
            "order": order,
            "opened": time.time(),
            "basis": digest(contents) if contents else None,
            "selection": selection,
            "finished": False,
            "blocks": [],
        }
        self._earlier = read_record(self._path)
        self._held: dict[str, Callable[[Path], object]] = {}
        # An unfinished run is not worth keeping. Records of the first release have no such field.
        if not (self._earlier and self._earlier.get("finished", True)):
            self._replace_earlier()
        open_sections[self.out.resolve()] = self

    def finish(self) -> None:
        """Put this run in the place of the last one. Items that are added later are saved at once."""
        self._record["finished"] = True
        self._replace_earlier()

    def heading(self, text: str) -> None:
        self._add(kind="heading", text=text)

    def note(self, text: str, *, warning: bool = False) -> None:
        print(textwrap.fill(text, 110))
        if text == self.label:
            self._label_shown = text
        self._add(kind="warning" if warning else "note", text=text)

    def sentences(self, title: str, sentences: Iterable[str]) -> None:
        """A list under a small heading. An empty one is skipped."""
        if items := list(sentences):
            print(title)
            for item in items:
                print(textwrap.fill(item, 110, initial_indent="- ", subsequent_indent="  "))
            self._add(kind="list", title=title, sentences=items)

    def table(
        self,
        name: str,
        table: pd.DataFrame,
        caption: str,
        *,
        shown: pd.DataFrame | None = None,
        bold: pd.DataFrame | None = None,
        empty: str = "",
        folded: bool = False,
        credit: str = "",
    ) -> None:
        """Save `analysis/<name>.csv` and `tables/<name>.tex`. The index is not saved.

        `shown` is a layout for readers, used everywhere but the CSV, and `bold` marks its cells.
        A table without rows is replaced by the note `empty`. A `folded` one opens on a click.
        `credit` joins the LaTeX caption alone, for what the page has said already.
        """
        name = safe_name(name)
        metrics = list(table.get("metric", table.columns))
        if note := flag_note(self._flags, metrics):
            caption = f"{caption} {note}"
            if {"model_id", "metric"} <= set(table) and "flag" not in table:
                keys = zip(table["model_id"], metrics, strict=True)
                table = table.assign(flag=[self._flags.get(key, "") for key in keys])
        saved = table.copy()
        if self._evaluators and "metric" in saved and "evaluator" not in saved:
            saved["evaluator"] = saved["metric"].map(self._evaluators)
        if remark := f"{self.label} {self._selection}".strip():
            saved["caveat"] = remark
        self._write(f"analysis/{name}.csv", partial(write_csv, saved))
        shown = table if shown is None else shown
        if shown.empty:
            self._add(kind="files", name=name)
            if empty:
                self.note(empty)
            return
        caveat = self._caveat(metrics)
        header = [self._column_title(column) for column in shown.columns]
        rows = [
            [self._cell(column, value) for column, value in zip(shown.columns, row, strict=True)]
            for row in shown.astype(object).to_numpy()
        ]
        marks = (shown.isna() & False if bold is None else bold).to_numpy(dtype=bool).tolist()
        latex = latex_table(name, header, rows, marks, f"{caption} {credit} {caveat} {self._selection}")
        self._save(f"tables/{name}.tex", latex.encode())
        self._add(
            kind="table",
            name=name,
            caption=caption,
            caveat=self.label,
            header=header,
            rows=rows[:_REPORT_ROWS],
            bold=marks[:_REPORT_ROWS],
            left_out=max(0, len(rows) - _REPORT_ROWS),
            folded=folded,
        )
        view = pd.DataFrame(rows[: _NOTEBOOK_ROWS if folded else None], columns=header)
        self._show(view.replace("\n", " ", regex=True).rename(columns=lambda text: text.replace("\n", " ")))

    def figure(
        self, name: str, figure: "Figure | None", caption: str, *, photo: bool = False, opening: bool = False
    ) -> None:
        """Save `figures/<name>.pdf` and `.png`, and close the figure. None, for nothing to draw, is skipped.

        Set `photo` when it holds video frames. An `opening` figure stands beside the findings, at the
        top of the report. An axes' gid names the metrics that it shows.
        """
        if figure is None:
            return
        import matplotlib.pyplot as plt
        from IPython.display import Image

        name, image_format = safe_name(name), "jpeg" if photo else "png"
        metrics = " ".join(axes.get_gid() or "" for axes in figure.axes).split()
        caveat, note = self._caveat(metrics), flag_note(self._flags, metrics)
        if self._plain_figures and "Simulated" not in self.label:
            caveat = ""
        for axes in figure.axes:
            if flag_note(self._flags, (axes.get_gid() or "").split()) and FLAGGED not in axes.get_title():
                axes.title.set_text(f"{axes.get_title()} {FLAGGED}")
        caption = f"{caption} {note}".strip()
        pdf, png, preview = figure_files(figure, f"{caveat} {note}".strip(), image_format)
        plt.close(figure)
        self._save(f"figures/{name}.pdf", pdf)
        self._save(f"figures/{name}.png", png)
        source = _data_url(f"image/{image_format}", preview)
        self._add(
            kind="figure", name=name, caption=caption, caveat=self.label, source=source, opening=opening
        )
        self._show(Image(preview, format=image_format))

    def video(self, name: str, clip: bytes, caption: str) -> None:
        """Save a short H.264 MP4 as `figures/<name>.mp4`, and play it in the report.

        Aim for under 1 MB. Where the page would pass 10 MB, the last clips are named instead.
        """
        name = safe_name(name)
        self._save(f"figures/{name}.mp4", clip)
        source = _data_url("video/mp4", clip)
        self._add(kind="video", name=name, caption=caption, caveat=self.label, source=source)
        print(textwrap.fill(f"{caption} (figures/{name}.mp4)", 110))

    def _column_title(self, column: Any) -> str:
        return titled(self._metrics[column]) if column in self._metrics else column_title(str(column))

    def _cell(self, column: Any, value: Any) -> str:
        if column == "metric" and value in self._metrics:
            return titled(self._metrics[value])
        if column in _CODED_COLUMNS:
            return cell_text(value).replace("_", " ")
        return p_text(value) if column in ("p", "p_holm", "p_adjusted") else cell_text(value)

    def _caveat(self, metrics: Iterable[Any]) -> str:
        by_evaluator: dict[str, list[str]] = {}
        for metric in dict.fromkeys(metrics):
            if metric in self._evaluators:
                by_evaluator.setdefault(self._evaluators[metric], []).append(metric)
        named = "; ".join(f"{', '.join(names)}: {evaluator}" for evaluator, names in by_evaluator.items())
        return f"{self.label} Evaluators: {named}." if named and self.label else self.label

    def _show(self, item: object) -> None:
        from IPython.display import display

        if self.label != self._label_shown:
            print(textwrap.fill(self.label, 110))
            self._label_shown = self.label
        display(item)

    def _save(self, relative: str, content: bytes) -> None:
        self._write(relative, lambda path: path.write_bytes(content))

    def _write(self, relative: str, write: Callable[[Path], object]) -> None:
        """Write now; or, where the last finished run has a file of this name, once this run finishes."""
        if self.out / relative in files_of(self.out, self._earlier):
            self._held[relative] = write
        else:
            with self._ledger.writing(self.out / relative) as scratch:
                write(scratch)

    def _add(self, **block: Any) -> None:
        """A cell that is run again replaces its item."""
        blocks = self._record["blocks"]
        places = {_identity(old): place for place, old in enumerate(blocks)}
        place = places.get(_identity(block), len(blocks))
        blocks[place : place + 1] = [block]
        if not self._earlier:
            write_json(self._path, self._record)

    def _replace_earlier(self) -> None:
        with lock(self.out):
            earlier, self._earlier = self._earlier, {}
            while self._held:
                self._write(*self._held.popitem())
            write_json(self._path, self._record)
            if dropped := files_of(self.out, earlier) - files_of(self.out, self._record):
                # Another section may have taken a name over.
                for path in dropped.difference(*(files_of(self.out, one) for one in all_records(self.out))):
                    self._ledger.remove(path)


def _identity(block: Record) -> tuple[str, str]:
    kind = "table" if block["kind"] == "files" else block["kind"]
    return kind, block.get("name") or block.get("title") or block.get("text", "")


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
