"""`report.html`: every saved section on one self-contained page."""

from pathlib import Path

from streamav_utils._files import write_text
from streamav_utils.analysis._pages import render
from streamav_utils.analysis.outputs import _current_sections, _lock


def write_report(out: str | Path, title: str = "Evaluation report") -> Path:
    """Assemble the sections saved under `out`, and return the page's path."""
    path = Path(out) / "report.html"
    with _lock(Path(out)):
        write_text(path, render("report.html", title=title, sections=_current_sections(Path(out))))
    return path
