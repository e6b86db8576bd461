"""Figures as PDF and PNG, and tables as HTML and as LaTeX that needs booktabs, graphicx and longtable."""

import html
import io
import re
import textwrap
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image as Picture

_DPI = 200
_MOST_PIXELS = 16_000
_PREVIEW_DPI = 130
_PREVIEW_WIDTH = 1400
_MARGIN = 0.08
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
_LONGEST_UNWRAPPED_CELL = 32


def figure_files(figure: "Figure", caveat: str, image_format: str) -> list[bytes]:
    """Return a PDF and a PNG with the caveat under them, and a preview without it for the report."""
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
        box = drawing = figure.get_tightbbox().padded(_MARGIN)
        if caveat:
            lines = textwrap.fill(caveat, int(max(box.width, figure.get_figwidth()) * 16))
            left, top = (box.p0 + (_MARGIN, -0.02)) / figure.get_size_inches()
            text = figure.text(left, top, lines, va="top", fontsize=7.5, color="#a33c00")
            extent = text.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
            box = Bbox.union([box, extent.padded(_MARGIN)])
        dpi = min(_DPI, _MOST_PIXELS / max(box.width, box.height))
        for suffix, file in files.items():
            # For video frames, harder compression takes three times as long and saves a tenth.
            quick: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if suffix == "png" else {}
            figure.savefig(file, format=suffix, dpi=dpi, bbox_inches=box, facecolor="white", **quick)
        if caveat:
            text.remove()
    preview = _preview(files["png"], image_format, (drawing.width, drawing.height), dpi)
    return [*(file.getvalue() for file in files.values()), preview]


def _preview(png: io.BytesIO, image_format: str, inches: tuple[float, float], dpi: float) -> bytes:
    """The top left `inches` of the picture, small enough to embed in the report and the notebook."""
    from PIL import Image

    with Image.open(png) as full:
        width, height = (min(int(side * dpi), most) for side, most in zip(inches, full.size, strict=True))
        drawing = full.crop((0, 0, width, height))
    return shrunken(drawing, min(_PREVIEW_WIDTH, int(inches[0] * _PREVIEW_DPI)), image_format)


def shrunken(picture: "Picture", width: int, image_format: str) -> bytes:
    """A small file of a picture, at most `width` wide. A PNG's palette keeps rare colours, such as markers'."""
    from PIL import Image

    image = picture.convert("RGB")
    image.thumbnail((width, image.height), Image.Resampling.BOX)
    if image_format == "png":
        image = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    encoded = io.BytesIO()
    image.save(encoded, image_format, quality=80)
    return encoded.getvalue()


def html_table(header: list[str], rows: list[list[str]], bold: list[list[bool]], most_rows: int) -> str:
    """Return a table's first rows as HTML. In each cell, the lines after the first are in small type."""

    def cell(tag: str, text: str, is_bold: bool = False) -> str:
        first, *rest = map(html.escape, text.split("\n"))
        lines = [f"<b>{first}</b>" if is_bold else first, *(f"<small>{line}</small>" for line in rest)]
        wrapping = ' class="long"' * (len(first) > _LONGEST_UNWRAPPED_CELL)
        return f"<{tag}{wrapping}>{'<br>'.join(lines)}</{tag}>"

    head = "".join(cell("th", text) for text in header)
    body = "\n".join(
        f"<tr>{''.join(cell('td', text, mark) for text, mark in zip(row, marks, strict=True))}</tr>"
        for row, marks in zip(rows[:most_rows], bold, strict=False)
    )
    more = f'<p class="files">The CSV file has {len(rows) - most_rows} more rows.</p>' * (
        len(rows) > most_rows
    )
    # The last two classes stop JupyterLab from reading dollar signs as mathematics.
    return (
        '<div class="scroll tex2jax_ignore mathjax_ignore" tabindex="0">'
        f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>{more}"
    )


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
