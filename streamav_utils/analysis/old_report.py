"""`report.html`, and the saved sections that it is made of: one JSON record each, in `analysis/sections/`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from streamav_utils.files import read_json, safe_name
from streamav_utils.own_files import OwnFiles

if TYPE_CHECKING:
    from streamav_utils.analysis.outputs import Section

FORMAT = 1
_TABLE_FILES = ("analysis/{}.csv", "tables/{}.tex")
_FILES = {
    "figure": ("figures/{}.pdf", "figures/{}.png"),
    "video": ("figures/{}.mp4",),
    "table": _TABLE_FILES,
    "files": _TABLE_FILES[:1],
}

Record = dict[str, Any]
_MOST_BYTES = 9_500_000
_ROWS_IF_TOO_LARGE = 20
_SHOWN = ("table", "figure", "video", "list")

open_sections: dict[Path, "Section"] = {}
"""The section that was last opened on each folder, for `write_report` to finish."""


def record_path(out: Path, name: str) -> Path:
    return out / "analysis" / "sections" / f"{safe_name(name)}.json"


def lock(out: Path) -> FileLock:
    """Notebooks run side by side, and each ends by writing the report."""
    return FileLock(out / "analysis" / "sections" / ".lock")


def read_record(path: Path) -> Record:
    """Empty where there is none that this release can read."""
    record = read_json(path)
    return record if record.get("format") == FORMAT else {}


def all_records(out: Path) -> list[Record]:
    return list(filter(None, map(read_record, (out / "analysis" / "sections").glob("[!.]*.json"))))


def files_of(out: Path, record: Record) -> set[Path]:
    """The tables, figures and clips that a record's blocks were saved as."""
    return {
        out / place.format(safe_name(block["name"]))
        for block in record.get("blocks", ())
        for place in _FILES.get(block["kind"], ())
    }


def saved_sections(out: Path) -> tuple[list[Record], list[Record]]:
    """The sections that rest on the newest section's results, in order, and those that rest on earlier ones."""
    records = sorted(all_records(out), key=lambda record: (record["order"], record["title"]))
    dated = [(record["opened"], record["basis"]) for record in records if record["basis"]]
    current = (None, max(dated)[1] if dated else None)
    return (
        [record for record in records if record["basis"] in current],
        [record for record in records if record["basis"] not in current],
    )


def write_report(out: str | Path, title: str = "Evaluation report") -> Path:
    """Finish the section that was last opened on `out`, assemble the page, and return its path."""
    out = Path(out)
    if section := open_sections.pop(out.resolve(), None):
        section.finish()
    path, own_files = out / "report.html", OwnFiles(out)
    with lock(out):
        records, outdated = saved_sections(out)
        page = _page(title, records, [record["title"] for record in outdated])
        own_files.write(path, page)
    return own_files.place(path)


def _page(title: str, records: list[Record], outdated: list[str]) -> bytes:
    """Past the size limit, folded tables are cut; then the last clips, and the last figures, are only named."""
    blocks = [block for record in records for block in record["blocks"]]
    opening = [block for block in blocks if block.get("opening")]
    said: set[str] = set()
    sections = [_arranged(record, said) for record in records]

    def rendered() -> bytes:
        page = render_page(
            "old_report.html", title=title, sections=sections, opening=opening, outdated=outdated
        )
        return page.encode()

    if len(page := rendered()) <= _MOST_BYTES:
        return page
    for block in blocks:
        if block.get("folded"):
            block["left_out"] += len(block["rows"][_ROWS_IF_TOO_LARGE:])
            del block["rows"][_ROWS_IF_TOO_LARGE:]
    excess = len(rendered()) - _MOST_BYTES
    clips, figures = ([block for block in blocks if block["kind"] == kind] for kind in ("video", "figure"))
    for block in reversed(figures + clips):
        if excess > 0:
            excess -= len(block["source"])
            block["source"] = ""
    return rendered()


def _caveat(block: Record) -> str:
    return block["text"] if block["kind"] == "warning" else block.get("caveat", "")


def _arranged(record: Record, said: set[str]) -> Record:
    """A section as the page shows it. Caveats that are in `said` are left out, and new ones join it."""
    caveats = []
    for text in [record.get("selection", ""), *map(_caveat, record["blocks"])]:
        sentences = filter(None, re.split(r"(?<=\.) (?=[A-Z])", text))
        if new := [sentence for sentence in sentences if sentence not in said]:
            said.update(new)
            caveats.append(" ".join(new))
    blocks: list[Record] = []
    for block in reversed(record["blocks"]):
        elsewhere = block["kind"] in ("warning", "files") or block.get("folded") or block.get("opening")
        bare_heading = block["kind"] == "heading" and (not blocks or blocks[0]["kind"] == "heading")
        if not (elsewhere or bare_heading):
            blocks.insert(0, block)
    return {
        "title": record["title"],
        "first": record["order"] == 0,
        "caveats": caveats,
        "blocks": blocks,
        "folded": [block for block in record["blocks"] if block.get("folded")],
        "empty": not any(block["kind"] in _SHOWN for block in blocks),
    }


def render_page(template: str, **values: object) -> str:
    """Return the HTML of a bundled template, with all text escaped."""
    import jinja2  # Only a page needs it, and whatever loads a study imports this module.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamav_utils.analysis", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(**values)
