"""Write the table of docs/metrics.md from the functions under `@metric`. `make docs` runs this."""

import inspect
import re
from itertools import groupby
from pathlib import Path

from streamav_utils.metrics.definition import Definition
from streamav_utils.metrics.table import DEFINITIONS, OFFICIAL, SUPPLEMENTARY

PAGE = Path(__file__).with_name("metrics.md")
_TABLE = re.compile(r"^\| Metric \| Range \|.*?\n\n", re.DOTALL | re.MULTILINE)


def _meaning(definition: Definition) -> str:
    """Return the title, the formula or both. The page itself defines all the drifts at once."""
    title = f"{definition.row.title}."
    formula = " ".join(str(inspect.getdoc(definition.function)).partition("\n\n")[2].split())
    if definition.drift_of:
        return title
    return f"{title} {formula}" if definition.name in OFFICIAL else formula


def _row(definition: Definition) -> str:
    row, (low, high) = definition.row, definition.row.range
    file = Path(inspect.getfile(definition.function)).name
    scale = "any" if low is None else f"from {low:g}" if high is None else f"{low:g} to {high:g}"
    unit = " s" if row.unit == "seconds" else ""
    name = f"[{row.name}](../streamav_utils/metrics/{file}){row.arrow}"
    return f"| {name} | {scale}{unit} | {_meaning(definition)} |"


def _group(definition: Definition) -> str:
    return "The paper's appendix" if definition.name in SUPPLEMENTARY else definition.row.family


def updated_page() -> str:
    """Return the page with its table as the metrics define it."""
    lines = ["| Metric | Range | Definition |", "|---|---|---|"]
    for group, members in groupby(DEFINITIONS.values(), _group):
        definitions = list(members)
        track, *others = {definition.row.track for definition in definitions}
        only = "" if others or track == "both" else f" ({track} track)"
        lines += [f"| **{group}**{only} | | |", *map(_row, definitions)]
    return _TABLE.sub(lambda _: "\n".join(lines) + "\n\n", PAGE.read_text(encoding="utf-8"), count=1)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
