"""Write the table of docs/metrics.md from the functions under `@metric`. `make docs` runs this."""

import inspect
import re
from itertools import groupby
from pathlib import Path

from streamav_utils.errors import Unavailable
from streamav_utils.metrics.definition import Definition
from streamav_utils.metrics.table import DEFINITIONS, SUPPLEMENTARY
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.scoring.planning import extractor_of, models_of

PAGE = Path(__file__).with_name("metrics.md")
_TABLE = re.compile(r"^\| Metric \| Track \|.*?\n\n", re.DOTALL | re.MULTILINE)


def _evaluator(definition: Definition, profile: Profile) -> str:
    if definition.options.ask:
        return "judge" if profile.judge else "none"
    try:
        method = extractor_of(definition, profile).method
    except Unavailable:
        return "none"
    return " + ".join(model.name for model in models_of(definition, profile)) or method


def _row(definition: Definition, profiles: list[Profile]) -> str:
    row, (low, high) = definition.row, definition.row.range
    file = Path(inspect.getfile(definition.function)).name
    scale = "any" if low is None else f"from {low:g}" if high is None else f"{low:g} to {high:g}"
    unit = "" if row.unit == "score" else f" ({row.unit.replace('_', ' ')})"
    formula = " ".join(str(inspect.getdoc(definition.function)).partition("\n\n")[2].split())
    evaluators = "; ".join(dict.fromkeys(_evaluator(definition, profile) for profile in profiles))
    name = f"[{row.name}](../streamav_utils/metrics/{file}){row.arrow}"
    return f"| {name} | {row.track} | {scale}{unit} | {row.title}. {formula} | {evaluators} |"


def _group(definition: Definition) -> str:
    return "The paper's appendix" if definition.name in SUPPLEMENTARY else definition.row.family


def updated_page() -> str:
    """Return the page with its table as the metrics define it."""
    profiles = [load_profile("paper"), load_profile("laptop")]
    lines = [
        "| Metric | Track | Range | Definition | Evaluator (`paper`; `laptop`) |",
        "|---|---|---|---|---|",
    ]
    for group, definitions in groupby(DEFINITIONS.values(), _group):
        lines += [f"| **{group}** | | | | |", *(_row(definition, profiles) for definition in definitions)]
    return _TABLE.sub(lambda _: "\n".join(lines) + "\n\n", PAGE.read_text(encoding="utf-8"), count=1)


if __name__ == "__main__":
    PAGE.write_text(updated_page(), encoding="utf-8")
