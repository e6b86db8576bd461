import io

import numpy as np
from PIL import Image

from streamav_utils.analysis.file_formats import shrunken


def test_a_shrunken_figure_keeps_the_colours_of_small_markers():
    colours = [(1, 115, 178), (222, 143, 5), (2, 158, 115), (213, 40, 40)]
    pixels = np.random.default_rng(0).integers(0, 256, (800, 1200, 1), np.uint8).repeat(3, axis=2)
    for place, colour in enumerate(colours):
        pixels[:8, 100 * place : 100 * place + 8] = colour
    small = Image.open(io.BytesIO(shrunken(Image.fromarray(pixels), 600, "png"))).convert("RGB")
    assert small.size == (600, 400)
    assert [small.getpixel((50 * place + 1, 1)) for place in range(4)] == colours
