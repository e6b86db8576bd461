"""Notebook 03's variant on the real CLIP, since the test profile has no VA."""

import pytest
from support.notebooks import run_cells


@pytest.mark.reference
def test_the_worst_frame_scores_under_the_mean(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMAV_WEIGHTS", str(shared / "assets"))
    parameters = {"source": shared / "media/in-sync/07.mp4", "profile": "laptop", "metrics": ["VA"]}
    variables = run_cells("03_quality_alignment", **parameters, out=tmp_path / "out")
    ((mean, worst),) = variables["run"].try_variant("VA", variables["WorstVA"], decimals=4).to_numpy()
    assert 0.2 < worst < mean < 0.8
