"""`streamav generate`, and its notebook."""

from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from support import stand_ins

from streamav_utils import batch
from streamav_utils.cli import main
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
    batch.run_notebook("02_generate", {"system": system}, tmp_path / "done.ipynb")
    cells = nbformat.read(tmp_path / "done.ipynb", 4).cells
    printed = "".join(output.get("text", "") for cell in cells for output in cell.get("outputs", ()))
    assert "infer.py --model_path" in printed and "fill in recipe.foley.checkout" in printed
    assert not (tmp_path / "outputs").exists()


@pytest.mark.reference
def test_a_stand_in_cascade_goes_from_scenarios_to_leaderboard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    loading = {"LOAD_S": 2}
    system = stand_ins.system("iamflow", tmp_path, foley=stand_ins.foley(tmp_path, env=loading))
    system["recipe"]["env"] |= loading
    Path("system.yaml").write_text(yaml.safe_dump({"system": system}))
    Path("cases.csv").write_text(
        "case_id,start_s,duration_seconds,prompt\nP,0,10,a cat\nI,0,10,a dog\nI,5,,it barks\nX,0,10,CRASH\n"
    )
    assert main(["generate", "system.yaml", "--cases", "cases.csv", "--out", "rollouts"]) == 1
    assert Path("rollouts/02_generate.ipynb").exists()
    options = ["--profile", "test", "--interval", "5", "--metrics", "NBC,FPS,TTFC,PQ"]
    assert main(["score", "rollouts", "--out", "results", *options]) == 1

    (row,) = pd.read_csv("results/leaderboard.csv").itertuples()
    assert row.model_id == "IAMFlow" and 0 < row.NBC <= 100 and 1 <= row.PQ <= 10
    assert row.FPS > 165 / 2 and 0.0125 < row.TTFC < 2  # neither stage's loading is counted
    scores = pd.read_csv("results/case_scores.csv").query("metric == 'NBC'").set_index("case_id")
    assert scores.status.to_dict() == {"I": "computed", "P": "computed", "X": "generation_failure"}
