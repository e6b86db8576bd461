"""docs/metrics.md leads from each metric's name to its formula and notebook."""

import re
from pathlib import Path

from streamav_utils.metrics.table import METRICS

DOCS = Path(__file__).parents[2] / "docs"


def test_every_metric_has_a_row_whose_links_lead_to_its_formula_and_notebook():
    rows = [line for line in (DOCS / "metrics.md").read_text().splitlines() if "../notebooks/" in line]
    assert {name for row in rows for name in re.findall(r"[\w-]+", row.split("|")[1])} == METRICS.keys()
    for label, target in re.findall(r"\[`?([^]`]+)`?\]\((\.\./[^)]+)\)", "\n".join(rows)):
        text = (DOCS / target).read_text()
        assert not target.endswith(".py") or label.endswith(".py") or f"def {label}(" in text, label
