"""`streamav generate`, and its notebook."""

import json
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from support import stand_ins
from support.judge_server import JudgeServer
from support.scenarios import writer

from streamav_utils import scenarios
from streamav_utils.cli import main
from streamav_utils.inputs import load_rollouts
from streamav_utils.media import probe
from streamav_utils.notebook.running import run_notebook
from streamav_utils.systems import load_system

STARTER = str(Path(__file__).parents[2] / "params/scenarios/starter")


def test_dry_run_says_what_it_cannot_do_and_what_to_fill_in(tmp_path, capsys):
    arguments = ["generate", "rolling-forcing", "--cases", STARTER, "--out", str(tmp_path / "out")]
    assert main([*arguments, "--dry-run"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("Rolling-Forcing cannot make 8 interactive rollouts")
    assert printed.count("--num_output_frames 723") == 8
    assert "fill in recipe.checkout" in printed and "fill in recipe.foley.paths.weights" in printed

    assert main(arguments) == 2
    assert "error: Rolling-Forcing: fill in recipe.checkout" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.reference
@pytest.mark.parametrize("name", ["longlive", "hunyuanvideo-foley"])
def test_the_notebook_shows_a_dry_run_for_an_unedited_file(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    system = load_system(name).model_dump(mode="json", exclude_none=True)
    run_notebook("02_generate", {"system": system}, tmp_path / "done.ipynb")
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    printed = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", ()))
    assert "infer.py --model_path" in printed and "fill in recipe.foley.checkout" in printed
    assert not (tmp_path / "outputs").exists()


@pytest.mark.reference
def test_a_stand_in_cascade_goes_from_scenarios_to_leaderboard(tmp_path, monkeypatch):
    """At the benchmark's size. A scripted server writes the scenarios, and one more is added to crash."""
    monkeypatch.chdir(tmp_path)
    with JudgeServer(writer) as server:
        scenarios.Builder("set", 1, profile=server.profile("openai")).run()
    progressive = Path("set/data/progressive.json")
    (record,) = json.loads(progressive.read_text())
    progressive.write_text(json.dumps([record, record | {"case_id": "X", "prompt": "CRASH"}]))
    system = stand_ins.system("iamflow", tmp_path, foley=stand_ins.foley(tmp_path))
    Path("system.yaml").write_text(yaml.safe_dump({"system": system}))

    assert main(["generate", "system.yaml", "--cases", "set", "--out", "rollouts"]) == 1
    assert Path("rollouts/02_generate.ipynb").exists()
    asked = scenarios.open_set("set").example("I-0001")
    heard = [piece["prompt"] for piece in stand_ins.calls(tmp_path, "hunyuanvideo-foley")]
    assert heard == [record["prompt"]] * 18 + [asked.prompt_at(start_s) for start_s in range(0, 180, 10)]
    made = [rollout for rollout in load_rollouts("rollouts").rollouts if rollout.video_path.exists()]
    videos = [probe(rollout.video_path) for rollout in made]
    assert [(video.duration_s, video.audio.end_s) for video in videos] == [(180, 180)] * 2

    assert main(["score", "rollouts", "--out", "results", "--profile=test", "--metrics=NBC,FPS,TTFC"]) == 1
    (row,) = pd.read_csv("results/leaderboard.csv").itertuples()
    times = [rollout.runtime for rollout in made]
    assert row.model_id == "IAMFlow" and 0 < row.NBC <= 100
    assert pytest.approx(sum(2889 / t.generation_time_seconds for t in times) / 2, rel=1e-3) == row.FPS
    assert pytest.approx(sum(t.time_to_first_chunk_seconds for t in times) / 2, abs=1e-3) == row.TTFC
    scores = pd.read_csv("results/case_scores.csv").query("metric == 'NBC'").set_index("case_id")
    assert scores.status.to_dict() == {"I-0001": "computed", "P-0001": "computed", "X": "generation_failure"}
