"""`report.html`: every saved section on one self-contained page."""

import re
from pathlib import Path

from streamav_utils.analysis.outputs import _last_opened
from streamav_utils.analysis.pages import render
from streamav_utils.analysis.section_records import Record, lock, saved_sections
from streamav_utils.own_files import OwnFiles

_MOST_BYTES = 9_500_000
_ROWS_IF_TOO_LARGE = 20
_SHOWN = ("table", "figure", "video", "list")


def write_report(out: str | Path, title: str = "Evaluation report") -> Path:
    """Finish the section that was last opened on `out`, assemble the page, and return its path."""
    out = Path(out)
    if section := _last_opened.pop(out.resolve(), None):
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
        page = render("report.html", title=title, sections=sections, opening=opening, outdated=outdated)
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
