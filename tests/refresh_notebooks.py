"""Execute notebooks as nbval will, and store their outputs: `make notebooks`."""

import argparse
import base64
import io
import os
import runpy
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

from streamav_utils.analysis.file_formats import shrunken

ROOT = Path(__file__).resolve().parents[1]
WIDEST = 800


def shrink(data):
    """Figures are drawn for a report's zoom. The stored ones need only a screen's width."""
    for kind in data.keys() & {"image/png", "image/jpeg"}:
        image = Image.open(io.BytesIO(base64.b64decode(data[kind])))
        if image.width > WIDEST:
            data[kind] = base64.b64encode(shrunken(image, WIDEST, kind.removeprefix("image/"))).decode()


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, record_timing=False, store_widget_state=False).execute(cwd=path.parent)
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                shrink(output.get("data", {}))
                if output.output_type == "stream":
                    # The scratch folder differs on every run, and means nothing to a reader.
                    output.text = output.text.replace(os.environ["STREAMAV_WORKDIR"] + os.sep, "")
    nbformat.write(notebook, path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(ROOT.glob("notebooks/*.ipynb")))
    parser.add_argument("--workdir", type=Path, help="a folder that keeps the cache between refreshes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workdir = (args.workdir or Path(scratch)).resolve()
        workdir.mkdir(parents=True, exist_ok=True)
        os.environ.update(runpy.run_path(str(ROOT / "conftest.py"))["notebook_environment"](workdir))
        for path in args.notebooks:
            refresh(path.resolve())
