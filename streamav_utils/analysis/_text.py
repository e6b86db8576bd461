"""Values as text for readers, and tables as LaTeX."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's closing `\\`, a bare bracket or star would be read as its option.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
    | {"–": "--", "±": r"$\pm$", "×": r"$\times$", "†": r"\dag{}", "ρ": r"$\rho$", "\r": " "}
)


def cell_text(value: Any) -> str:
    """Three decimals, as in the paper. A missing value is a dash, never a zero."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{value:z.3f}"
    return str(value)


def some(names: Iterable[object], limit: int = 8) -> str:
    """The first few of a list, and how many more there are."""
    listed = list(dict.fromkeys(map(str, names)))
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def latex_table(
    name: str, header: list[str], rows: list[list[str]], bold: list[list[bool]], caption: str
) -> str:
    """A `table` float for booktabs. Lines after a cell's first are set small beneath it."""

    def cell(text: str, is_bold: bool) -> str:
        first, *rest = text.translate(_LATEX).split("\n")
        first = rf"\textbf{{{first}}}" if is_bold else first
        stack = r"\\".join([first, *(rf"{{\scriptsize {line}}}" for line in rest)])
        return rf"\begin{{tabular}}[t]{{@{{}}c@{{}}}}{stack}\end{{tabular}}" if rest else first

    def line(cells: list[str], marks: list[bool]) -> str:
        return " & ".join(map(cell, cells, marks)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{' '.join(caption.split()).translate(_LATEX)}}}",
            rf"\label{{tab:{name}}}",
            rf"\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            r"\toprule",
            line(header, [False] * len(header)),
            r"\midrule",
            *map(line, rows, bold),
            r"\bottomrule",
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )
