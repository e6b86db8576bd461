"""Where a notebook's findings go: figures, tables and notes, kept as one section of the report."""

import base64
import io
import json
import textwrap
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from filelock import FileLock

from streamav_utils._files import atomic, digest, file_digest, safe_name, write_json, write_text
from streamav_utils._inputs.tables import write_csv
from streamav_utils.analysis._latex import latex_table
from streamav_utils.analysis._text import cell_text, p_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMAT = 1
_DPI = 200
_DRAWN = "drawn from "
_FIGURE_FILES = ("figures/{}.pdf", "figures/{}.png")
_TABLE_FILES = ("analysis/{}.csv", "tables/{}.tex")
_MOST_PIXELS = 16_000
_PREVIEW_DPI = 120
_PREVIEW_WIDTH = 1100
_REPORT_ROWS = 200
_PALETTE = (
    *("#0173b2", "#de8f05", "#029e73", "#d62728", "#9467bd", "#8c564b", "#e377c2"),
    *("#56b4e9", "#b5b800", "#1b2a6b", "#7ccf6b", "#8b0a50", "#00585e"),
)


def system_colours(systems: Iterable[str]) -> dict[str, str]:
    """A colour for each system. Pass all of a study's systems, so that every figure agrees."""
    import seaborn as sns

    names = sorted(set(systems))
    palette = _PALETTE if len(names) <= len(_PALETTE) else sns.color_palette("husl", len(names)).as_hex()
    return dict(zip(names, palette, strict=False))


class Section:
    """One notebook's part of `report.html`. Opening it removes whatever its last run saved.

    Each method shows its item in the notebook and saves it under `out`. `label` is a caveat, such as
    "Simulated results", that every figure and table carries; with it go the `evaluators` of the
    metrics shown. `results` are the folders analysed: once a newer section rests on other results,
    this one is dropped from the report.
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
    ) -> None:
        self.out = Path(out)
        self.label = label
        self._evaluators = dict(evaluators or {})
        self._path = _records_folder(self.out) / f"{safe_name(name)}.json"
        with _lock(self.out):
            self._earlier = _reusable_figures(self.out, self._path)
            _discard(self.out, self._path)
        tables = [Path(folder) / "observations.parquet" for folder in results]
        contents = sorted(file_digest(table) for table in tables if table.is_file())
        self._record: dict[str, Any] = {
            "format": _FORMAT,
            "title": title,
            "order": order,
            "opened": time.time(),
            "basis": digest(contents) if contents else None,
            "blocks": [],
        }
        write_json(self._path, self._record)

    def heading(self, text: str) -> None:
        self._add(kind="heading", text=text)

    def note(self, text: str, *, warning: bool = False) -> None:
        print(textwrap.fill(text, 110))
        self._add(kind="warning" if warning else "note", text=text)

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
    ) -> None:
        """Save `analysis/<name>.csv` and `tables/<name>.tex`. The index is not saved.

        `shown` is a layout for readers, used everywhere but the CSV, and `bold` marks its cells.
        A table without rows is replaced by the note `empty`. A `folded` one opens on a click.
        """
        from IPython.display import display

        name = safe_name(name)
        saved = table.copy()
        if self._evaluators and "metric" in saved and "evaluator" not in saved:
            saved["evaluator"] = saved["metric"].map(self._evaluators)
        write_csv(saved.assign(caveat=self.label) if self.label else saved, self.out / f"analysis/{name}.csv")
        shown = table if shown is None else shown
        if shown.empty:
            self._add(kind="files", name=name)
            if empty:
                self.note(empty)
            return
        caveat = self._caveat(table.get("metric", table.columns))
        header = [str(column) for column in shown.columns]
        formats = [p_text if heading in ("p", "p_holm") else cell_text for heading in header]
        rows = [
            [text(value) for text, value in zip(formats, row, strict=True)]
            for row in shown.astype(object).to_numpy()
        ]
        marks = (shown.isna() & False if bold is None else bold).to_numpy(dtype=bool).tolist()
        latex = latex_table(name, header, rows, marks, f"{caption} {caveat}".strip())
        write_text(self.out / f"tables/{name}.tex", latex)
        self._add(
            kind="table",
            name=name,
            caption=caption,
            caveat=caveat,
            header=header,
            rows=rows[:_REPORT_ROWS],
            bold=marks[:_REPORT_ROWS],
            left_out=max(0, len(rows) - _REPORT_ROWS),
            folded=folded,
        )
        view = pd.DataFrame(rows, columns=header).replace("\n", " ", regex=True)
        view = view.rename(columns=lambda heading: heading.replace("\n", " "))
        if self.label:
            print(self.label)
        display(view.head(8) if folded else view)

    def figure(self, name: str, figure: "Figure | None", caption: str, *, photo: bool = False) -> None:
        """Save `figures/<name>.pdf` and `.png`, and close the figure. None, for nothing to draw, is skipped.

        Set `photo` when it holds video frames. An axes' gid names the metrics that it shows.
        """
        if figure is None:
            return
        import matplotlib.pyplot as plt
        from IPython.display import Image, display

        name, image_format = safe_name(name), "jpeg" if photo else "png"
        caveat = self._caveat(" ".join(axes.get_gid() or "" for axes in figure.axes).split())
        label = str(figure.get_label())
        inputs = digest([label, caveat, photo, _DPI]) if label.startswith(_DRAWN) else None
        *files, preview = self._earlier.get(inputs) or _render(figure, caveat, image_format)
        plt.close(figure)
        for place, content in zip(_FIGURE_FILES, files, strict=True):
            with atomic(self.out / place.format(name)) as scratch:
                scratch.write_bytes(content)
        source = f"data:image/{image_format};base64,{base64.b64encode(preview).decode()}"
        self._add(kind="figure", name=name, caption=caption, caveat=self.label, source=source, inputs=inputs)
        display(Image(preview, format=image_format))

    def _caveat(self, metrics: Iterable[Any]) -> str:
        by_evaluator: dict[str, list[str]] = {}
        for metric in dict.fromkeys(metrics):
            if metric in self._evaluators:
                by_evaluator.setdefault(self._evaluators[metric], []).append(metric)
        named = "; ".join(f"{', '.join(names)}: {evaluator}" for evaluator, names in by_evaluator.items())
        return f"{self.label} Evaluators: {named}." if named and self.label else self.label

    def _add(self, **block: Any) -> None:
        self._record["blocks"].append(block)
        write_json(self._path, self._record)


def _render(figure: "Figure", caveat: str, image_format: str) -> list[bytes]:
    """The PDF, the PNG and the preview."""
    import matplotlib
    from matplotlib.transforms import Bbox

    files = {"pdf": io.BytesIO(), "png": io.BytesIO()}
    # Publishers refuse Type 3 fonts, which are the default.
    with matplotlib.rc_context({"pdf.fonttype": 42, "text.parse_math": False}):
        figure.set_dpi(_DPI)  # text is then measured as it will be drawn
        # Laying out once, not once per format, halves the time.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine("none")
        box = figure.get_tightbbox()
        if caveat:
            lines = textwrap.fill(caveat, int(max(box.width, figure.get_figwidth()) * 17))
            left, top = (box.p0 - (0, 0.08)) / figure.get_size_inches()
            text = figure.text(left, top, lines, va="top", fontsize=7.5, color="#a33c00")
            box = Bbox.union([box, text.get_window_extent().transformed(figure.dpi_scale_trans.inverted())])
        box = box.padded(0.08)
        dpi = min(_DPI, _MOST_PIXELS / max(box.width, box.height))
        for suffix, file in files.items():
            figure.savefig(file, format=suffix, dpi=dpi, bbox_inches=box, facecolor="white")
    return [*(file.getvalue() for file in files.values()), _preview(files["png"], image_format, box.width)]


def _reusable_figures(out: Path, record: Path) -> dict[str | None, list[bytes]]:
    """What `_render` gave in a section's last run, by the digest of each figure's inputs."""
    figures: dict[str | None, list[bytes]] = {}
    for block in (_read(record) or {}).get("blocks", ()):
        if block.get("inputs"):
            with suppress(FileNotFoundError):
                files = [
                    (out / place.format(safe_name(block["name"]))).read_bytes() for place in _FIGURE_FILES
                ]
                figures[block["inputs"]] = [*files, base64.b64decode(block["source"].partition(",")[2])]
    return figures


def _preview(png: io.BytesIO, image_format: str, inches: float) -> bytes:
    """A copy small enough to embed in the report and the notebook."""
    from PIL import Image

    with Image.open(png) as full:
        image = full.convert("RGB")
    image.thumbnail((min(_PREVIEW_WIDTH, int(inches * _PREVIEW_DPI)), image.height), Image.Resampling.BOX)
    if image_format == "png":
        image = image.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    encoded = io.BytesIO()
    image.save(encoded, image_format, quality=80)
    return encoded.getvalue()


def _records_folder(out: Path) -> Path:
    return out / "analysis" / "sections"


def _lock(out: Path) -> FileLock:
    """Notebooks run side by side, and each ends by writing the report."""
    return FileLock(_records_folder(out) / ".lock")


def _read(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return None
    return record if isinstance(record, dict) and record.get("format") == _FORMAT else None


def _discard(out: Path, path: Path) -> None:
    for block in (_read(path) or {}).get("blocks", ()):
        if "name" in block:
            for place in _FIGURE_FILES if block["kind"] == "figure" else _TABLE_FILES:
                (out / place.format(safe_name(block["name"]))).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


def _current_sections(out: Path) -> list[dict[str, Any]]:
    """The saved sections in order, after discarding those that rest on earlier results."""
    records = {path: record for path in _records_folder(out).glob("[!.]*.json") if (record := _read(path))}
    dated = [(record["opened"], record["basis"]) for record in records.values() if record["basis"]]
    current = (None, max(dated)[1] if dated else None)
    for path, record in records.items():
        if record["basis"] not in current:
            _discard(out, path)
    kept = [record for record in records.values() if record["basis"] in current]
    return sorted(kept, key=lambda record: (record["order"], record["title"]))
