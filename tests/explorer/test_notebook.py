"""Notebook 13's own cells, on results that lack something. They run in this process, to save a kernel each."""

import matplotlib as mpl
import nbformat
import pandas as pd
import pytest
from support.explorer import numbered_frames, rollout, write_results
from support.videos import write_video

from streamav_utils._files import bundled

QUALITY = "quality degradation"


def report(folder, **parameters):
    names = {}
    with mpl.rc_context(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamav_utils.notebook.check_parameters", lambda: None)
        for cell in nbformat.read(bundled("notebooks/13_failure_explorer.ipynb"), 4).cells:
            if cell.cell_type == "code":
                exec(cell.source, names)
            if "parameters" in cell.metadata.get("tags", ()):
                names |= {"results": [str(folder)], **parameters}
    return (folder / "report.html").read_text(), sorted(path.stem for path in folder.glob("figures/*.png"))


def test_the_worst_cases_and_survival_reach_the_report(tmp_path):
    video = write_video(tmp_path / "x.mp4", numbered_frames(320))
    folder = write_results(
        tmp_path / "out",
        rollout(
            "a",
            "x",
            video=video,
            events=[("freeze", 4, 9, QUALITY)],
            scores={"Freeze": [0], "VQ": [(2, "dull")]},
        ),
        rollout("a", "y", video=tmp_path / "moved.mp4", events=[("black", 1, 2, QUALITY)]),
        rollout("a", "z", scores={"Freeze": [None]}),
    )
    page, figures = report(folder)
    assert figures == ["survival", "worst_case_1", "worst_case_2"]
    for text in (
        "freeze, from 4.0 to 9.0 s",
        "dull",
        "moved.mp4 is not at",
        "1 of 3 rollouts have no diagnostic",
    ):
        assert text in page
    curve = pd.read_csv(folder / "analysis/survival.csv")
    assert curve[["time_s", "survival"]].to_numpy().tolist() == [[0, 1], [4, 0.5], [20, 0.5]]


@pytest.mark.parametrize(
    "scores, figures, remark",
    [
        ({"Freeze": [0]}, ["survival", "worst_case_1"], "No event was found"),
        ({"VA": [0.5, 0.4]}, ["worst_case_1"], "No diagnostic was computed"),
        ({"Freeze": [None], "VA": [None]}, [], "No rollout is drawn"),
    ],
)
def test_results_with_little_to_show(tmp_path, scores, figures, remark):
    page, drawn = report(write_results(tmp_path, rollout("a", "x", scores=scores)))
    assert drawn == figures and remark in page
