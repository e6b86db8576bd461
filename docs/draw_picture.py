"""Draw the README's picture from the toys: `python docs/draw_picture.py`."""

import io
import tempfile
from contextlib import chdir
from pathlib import Path

from PIL import Image

from streamav_utils import notebook
from streamav_utils.explorer import Explorer

target = Path(__file__).resolve().with_name("explorer.png")
with tempfile.TemporaryDirectory() as folder, chdir(folder):
    explorer = Explorer(notebook.toy_results())
    worst = explorer.rank(system="toy-drifting").iloc[0]
    first, *others = (
        explorer.open(f"toy-{name}", worst["case_id"]) for name in ("drifting", "glitchy", "steady")
    )
    drawn = io.BytesIO()
    explorer.plot(first, others, curves=["colour_drift", "motion"], compact=True).savefig(drawn, dpi=110)
Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)
