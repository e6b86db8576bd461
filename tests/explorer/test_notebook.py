"""Notebook 13's own cells, on results that lack something. They run in this process, to save a kernel each."""

import matplotlib as mpl
import nbformat
import pandas as pd
import pytest
from support.explorer import number_of, numbered_frames, rollout, write_results
from support.videos import write_video

from streamav_utils.files import bundled
from streamav_utils.media import Frames, probe, read

QUALITY = "quality degradation"


def report(folder, **parameters):
    names = {}
    with mpl.rc_context(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamav_utils.notebook.check_parameters", lambda **_: None)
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
    assert figures == ["survival", "worst_case_1", "worst_case_2"] and page.count("<video") == 1
    for text in (
        "the picture freezes, from 4.0 to 9.0 s",
        "dull",
        "moved.mp4 is not at",
        "1 of 3 rollouts were not searched: corrupt media (1)",
    ):
        assert text in page
    curve = pd.read_csv(folder / "analysis/survival.csv")
    assert curve[["time_s", "survival"]].to_numpy().tolist() == [[0, 1], [4, 0.5], [20, 0.5]]


def test_the_baselines_failure_plays_beside_a_system_that_held(tmp_path):
    video = write_video(tmp_path / "x.mp4", numbered_frames(320))
    folder = write_results(
        tmp_path / "out",
        rollout("base", "x", video=video, events=[("colour_drift", 4, 20, QUALITY)]),
        rollout("steady", "x", video=video),
    )
    page, figures = report(folder, baseline="base")
    assert "frames" in figures and "Beside it is steady, which held. It plays 2 times as fast." in page
    clip = probe(folder / "figures/worst_clip_1.mp4")
    (pictures,) = read(clip, Frames((0, 64)))
    assert clip.duration_s == 8 and [number_of(one[-64:, :96]) for one in pictures] == [40, 168]
    assert list(pd.read_csv(folder / "analysis/worst_rollouts.csv")["model_id"]) == ["base", "steady"]


def test_a_video_that_ended_before_the_failure_is_not_said_to_have_held(tmp_path):
    video, short = (write_video(tmp_path / f"{count}.mp4", numbered_frames(count)) for count in (320, 80))
    folder = write_results(
        tmp_path / "out",
        rollout("failing", "x", video=video, events=[("freeze", 12, 16, QUALITY)]),
        rollout("short", "x", video=short, seconds=5.0),
        rollout("long", "x", video=video, events=[("black", 1, 2, QUALITY)]),
    )
    assert "Beside it is long, which held." in report(folder, worst=1)[0]


def test_every_table_has_the_events_that_another_diagnostic_carried(tmp_path):
    events = [("freeze", 4, 9, QUALITY), ("black", 12, 13, QUALITY)]
    folder = write_results(tmp_path, rollout("a", "x", scores={"Clicks": [0]}, events=events))
    report(folder, worst=0)
    assert pd.read_csv(folder / "analysis/failure_modes.csv")["events"].sum() == 2
    assert pd.read_csv(folder / "analysis/first_failures.csv")["time_s"].tolist() == [4]
    assert pd.read_csv(folder / "analysis/worst_rollouts.csv")["events"].tolist() == [2]


@pytest.mark.parametrize("narrowed", [{"systems": ["b"]}, {"metrics": ["Freeze"]}])
def test_browsing_a_part_changes_no_saved_result_and_says_that_it_is_filtered(tmp_path, narrowed):
    scores = {"Freeze": [0], "VA": [0.5]}
    failing = rollout("a", "x", scores=scores, events=[("freeze", 4, 5, QUALITY)])
    folder = write_results(tmp_path, failing, rollout("b", "x", scores=scores))
    report(folder, worst=0)
    saved = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    report(folder, worst=0, **narrowed)
    assert all(path.read_bytes() == content for path, content in saved.items())
    assert "Filtered" in (folder / "filtered/analysis/first_failures.csv").read_text()
    assert "Filtered" in report(folder, worst=0, out=str(folder), **narrowed)[0]


@pytest.mark.parametrize(
    "scores, figures, remark",
    [
        ({"Freeze": [0]}, [], "No event was found"),
        ({"VA": [0.5, 0.4]}, ["worst_case_1"], "No rollout was searched"),
        ({"Freeze": [None], "VA": [None]}, [], "corrupt media"),
    ],
)
def test_results_with_little_to_show(tmp_path, scores, figures, remark):
    page, drawn = report(write_results(tmp_path, rollout("a", "x", scores=scores)))
    assert drawn == figures and remark in page
