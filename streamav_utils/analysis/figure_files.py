"""A figure as PDF, as PNG, and as a preview for the report."""

import io
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image as Picture

_DPI = 200
_MOST_PIXELS = 16_000
_PREVIEW_DPI = 130
_PREVIEW_WIDTH = 1400
_MARGIN = 0.08


def render(figure: "Figure", caveat: str, image_format: str) -> list[bytes]:
    """The PDF and the PNG, with the caveat under them, and a preview without it: the page says it once."""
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
            figure.savefig(file, format=suffix, dpi=dpi, bbox_inches=box, facecolor="white")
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
