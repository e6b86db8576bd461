"""Notebooks 05, 07 and 08 on systems unlike the toy whose outputs they store."""

import json
import shutil
from dataclasses import replace

import matplotlib.pyplot as plt
import pytest
from support.judge_cases import PROGRESSIVE, interactive
from support.judge_server import KEY_VARIABLE, Fault
from support.notebooks import run_cells

from streamav_utils.inputs import case_record
from streamav_utils.metrics import rollout_scores
from streamav_utils.scoring.run import STORED_ONLY

pytestmark = pytest.mark.reference

NOTEBOOKS = {"05_instruction_adherence": "VIF", "07_interactive_response": "VUF", "08_state_retention": "VSR"}


@pytest.fixture(params=NOTEBOOKS)
def name(request):
    return request.param


@pytest.fixture
def execute(name, server, tmp_path, monkeypatch):
    """Run the cells here, and then on the stored results as a batch does. Gives the headline metric's rows."""
    monkeypatch.chdir(tmp_path)

    def once(parameters):
        observations = run_cells(name, **parameters)["observations"]
        figures = list(map(plt.figure, plt.get_fignums()))
        for figure in figures:
            figure.canvas.draw()
        plt.close("all")
        titles = [figure.axes[0].get_title() for figure in figures]
        # One failed interval or update leaves a rollout without a value, so it cannot be the worst.
        asked = observations.loc[observations["asked"], "metric"]
        judged = rollout_scores(observations[observations["metric"].isin(asked)]).dropna(subset="value")
        if NOTEBOOKS[name] in set(judged["metric"]):
            assert titles[0].startswith("cost $1_$, ") and NOTEBOOKS[name] in titles[0]
        return observations

    def twice(videos, cases=(), metrics=None, profile=None, **judge):
        (tmp_path / "videos").mkdir()
        for case_id, video in videos.items():
            shutil.copy(video, tmp_path / f"videos/{case_id}.mp4")
        system = {"name": "cost $1_$", "source": "videos"}
        if cases:
            (tmp_path / "cases.json").write_text(json.dumps(list(map(case_record, cases))))
            system["cases"] = "cases.json"
        profile = profile or server.profile(**judge)
        parameters = {"system": system, "profile": profile, "interval": 2, "metrics": metrics}
        scored, calls = once(parameters), len(server.requests)
        monkeypatch.setenv(STORED_ONLY, "1")
        assert once(parameters).equals(scored)
        assert len(server.requests) == calls
        return scored[scored["metric"] == NOTEBOOKS[name]]

    return twice


@pytest.fixture
def broken(tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    return tmp_path / "broken.mp4"


def test_every_sense_with_repeats_and_a_failed_video(execute, video, broken):
    cases = [replace(case, case_id=f"A-{case.case_id}") for case in (PROGRESSIVE, interactive(2))]
    videos = {"A-P-1": broken, "A-I-1": broken, "P-1": video, "I-1": video}
    rows = execute(videos, [*cases, PROGRESSIVE, interactive(2)], repeats=2)
    assert set(rows["value"].dropna()) == {4}
    assert (rows["status"] == "generation_failure").sum() == 1


def test_no_prompts_and_no_sound(execute, mute_video):
    assert set(execute({"clip": mute_video})["status"]) <= {"not_applicable"}


def test_no_key(execute, video, monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    rows = execute({"P-1": video, "I-1": video}, [PROGRESSIVE, interactive(2)])
    assert set(rows["status"]) - {"not_applicable"} == {"unavailable"}


@pytest.mark.parametrize("metrics", [None, list(NOTEBOOKS.values())])
def test_without_a_judge_nothing_made_up_is_stored(execute, video, tmp_path, capsys, metrics):
    rows = execute({"P-1": video, "I-1": video}, [PROGRESSIVE, interactive(2)], metrics, {"name": "bare"})
    assert set(rows["status"]) - {"not_applicable"} == ({"unavailable"} if metrics else set())
    assert "has no judge; use the profile paper" in capsys.readouterr().out
    assert not any("made up" in path.read_text() for path in tmp_path.glob("outputs/**/*.json"))


def test_a_judge_that_fails_every_other_call(execute, server, video):
    server.script = lambda request: Fault(400) if len(server.requests) % 2 else None
    rows = execute({"P-1": video, "I-1": video}, [PROGRESSIVE, interactive(2)], concurrency=1)
    assert set(rows["status"]) <= {"computed", "evaluator_failure", "not_applicable"}
    assert len(rows)


def test_only_failed_videos(execute, broken):
    rows = execute({"P-1": broken, "I-1": broken}, [PROGRESSIVE, interactive(2)])
    assert rows["status"].tolist() == ["generation_failure"]


def test_metrics_that_leave_out_the_headline(execute, video):
    rows = execute({"P-1": video, "I-1": video}, [PROGRESSIVE, interactive(2)], ["AID", "PARL", "PAC", "HDF"])
    assert rows.empty
