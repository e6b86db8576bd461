"""The cells of notebook 03 that the test profile, which has no VA, leaves out."""

import nbformat
import pytest

from streamav_utils.notebook.running import run_notebook


@pytest.mark.reference
def test_open_clip_and_moviepy_give_the_stored_aesthetics(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMAV_WEIGHTS", str(shared / "assets"))
    parameters = {"source": shared / "media/in-sync/07.mp4", "profile": "laptop", "metrics": ["VA"]}
    run_notebook("03_quality_alignment", parameters | {"out": tmp_path / "out"}, tmp_path / "done.ipynb")
    shown = str([cell.get("outputs") for cell in nbformat.read(tmp_path / "done.ipynb", 4).cells])
    assert "The first frame scores" in shown
    assert "WorstVA" in shown
