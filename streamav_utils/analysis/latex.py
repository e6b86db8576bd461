"""Tables as LaTeX, with all text escaped. They need booktabs, graphicx and longtable."""

import re
import textwrap

_ESCAPES = str.maketrans(
    dict.fromkeys([*range(10), *range(11, 32), 127], " ")
    | {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's closing `\\`, a bare bracket or star would be read as its option.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {"–": "--", "±": r"$\pm$", "×": r"$\times$", "†": r"\dag{}", "ρ": r"$\rho$", "−": "$-$"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$", "‡": r"\ddag{}"}
)
_LINE_WIDTH = 40
_LINES_ON_A_PAGE = 60


def _escaped(text: str) -> str:
    """Two hyphens, as in an option's name, must not join into a dash."""
    return "{}".join(piece.translate(_ESCAPES) for piece in re.split("(?<=-)(?=-)", text))


def _lines(text: str, bold: bool) -> list[str]:
    """A cell's first line, wrapped, and then its others in small type."""
    first, *rest = text.split("\n")
    wrapped = (
        textwrap.wrap(first, _LINE_WIDTH, break_on_hyphens=False) if len(first) > _LINE_WIDTH else [first]
    )
    main = [rf"\textbf{{{line}}}" if bold else line for line in map(_escaped, wrapped)]
    return main + [rf"{{\scriptsize {_escaped(line)}}}" for line in rest]


def _row(cells: list[list[str]]) -> str:
    def stacked(lines: list[str]) -> str:
        stack = r"\\".join(lines)
        return rf"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{stack}\end{{tabular}}" if len(lines) > 1 else stack

    return " & ".join(map(stacked, cells)) + r" \\"


def latex_table(
    name: str, header: list[str], rows: list[list[str]], bold: list[list[bool]], caption: str
) -> str:
    """A `table` float, shrunk if it is wider than the text; or a `longtable` if it is longer than a page."""
    body = [list(map(_lines, row, marks)) for row, marks in zip(rows, bold, strict=True)]
    title = rf"\caption{{{_escaped(' '.join(caption.split()))}}}\label{{tab:{name}}}"
    head = [r"\toprule", _row([_lines(text, False) for text in header]), r"\midrule"]
    foot, columns = [*map(_row, body), r"\bottomrule"], "l" * len(header)
    if sum(max(map(len, row)) for row in body) > _LINES_ON_A_PAGE:
        start = [
            r"{\scriptsize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{longtable}}{{{columns}}}",
            title + r" \\",
        ]
        lines = [*start, *head, r"\endfirsthead", *head, r"\endhead", *foot, r"\end{longtable}}"]
    else:
        shrink = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
        start = [r"\begin{table}", r"\centering\small", title, shrink, rf"\begin{{tabular}}{{{columns}}}"]
        lines = [*start, *head, *foot, r"\end{tabular}}", r"\end{table}"]
    return "\n".join(lines) + "\n"
