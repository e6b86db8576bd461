"""The command and the notebooks, as a user runs them."""

import json
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import yaml
from support.judge_server import KEY_VARIABLE, JudgeServer
from support.videos import moving_frames, tone, write_video

from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.notebook import batch
from streamav_utils.notebook.running import run_notebook

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


@pytest.fixture
def videos(tmp_path):
    write_video(tmp_path / "videos/LongLive/a.mp4", moving_frames(6), sound=tone(6))
    write_video(tmp_path / "videos/LongLive/b.mp4", moving_frames(6) * 0)
    write_video(tmp_path / "videos/other $x$/a.mp4", moving_frames(6))
    (tmp_path / "cases.csv").write_text("case_id,start_s,prompt\na,0,waves\nb,0,night\nb,3,dawn\n")
    return tmp_path / "videos"


@pytest.fixture
def without_notebooks(monkeypatch):
    monkeypatch.setattr(batch, "run_all", lambda *_: [])


def score(source, out, *options):
    return main(
        ["score", str(source), f"--out={out}", "--profile=laptop", "--interval=3", *map(str, options)]
    )


def test_score_runs_the_notebooks_and_one_bad_video_fails_alone(videos, tmp_path, capsys):
    out = tmp_path / "out {put}"
    assert score(videos, out, "--metrics", "NBC,FPS", "--chunks", "9,12") == 1
    printed = capsys.readouterr()
    assert "error" not in printed.err
    assert printed.out.count("100.000 (1/2)") == 2
    assert "other $x$ b: missing_video" in printed.out
    assert pd.read_csv(out / "leaderboard.csv")["NBC"].tolist() == [100, 100]
    assert pd.read_csv(out / "case_scores.csv").query("metric == 'NBC'")["value"].tolist()[:3] == [
        100,
        0,
        100,
    ]
    assert len(list(out.glob("notebooks/*/04_continuity_efficiency.ipynb"))) == 2
    assert "other $x$" in (out / "report.html").read_text()


def test_a_systems_notebooks_run_again_only_when_its_results_change(videos, tmp_path, monkeypatch):
    executed = []

    def execute(kernels, source, call, env, ledger):
        executed.append(call.output.parent.name)
        ledger.write(call.output, "{}")

    def runs():
        executed.clear()
        score(videos, tmp_path / "out", "--metrics", "NBC")
        return executed.count("LongLive")

    monkeypatch.setattr("streamav_utils.notebook.running._execute", execute)
    assert (runs(), runs()) == (1, 0)
    write_video(videos / "LongLive/b.mp4", moving_frames(6))
    assert (runs(), runs()) == (1, 0)
    (tmp_path / "out/notebooks/LongLive/04_continuity_efficiency.ipynb").unlink()
    assert runs() == 1


@pytest.mark.usefixtures("without_notebooks")
def test_a_priced_judge_is_announced_only_while_calls_are_due(videos, tmp_path, capsys):
    with JudgeServer() as server:
        profile = tmp_path / "priced.yaml"
        profile.write_text(yaml.safe_dump(server.profile("openai", usd_per_million_input_tokens=2)))
        for announced in (True, False):
            assert score(videos / "LongLive", tmp_path / "out", "--metrics=VQ", "--profile", profile) == 0
            assert ("Judge: 4 judge calls" in capsys.readouterr().err) == announced
        assert len(server.requests) == 4


@pytest.mark.usefixtures("without_notebooks")
def test_a_machine_without_the_judge_keeps_the_stored_verdicts(videos, tmp_path, monkeypatch):
    def scored_on(machine):
        options = ["--metrics=VQ", "--profile", tmp_path / "judge.yaml", "--cache", tmp_path / machine]
        assert score(videos / "LongLive", tmp_path / "out", *options) == 0
        (verdicts, _) = sorted(tmp_path.glob("out/verdicts/*/*.json"))
        return pd.read_csv(tmp_path / "out/leaderboard.csv")["VQ"].tolist(), verdicts.read_text()

    with JudgeServer() as server:
        (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile("gemini")))
        first = scored_on("cluster")
        monkeypatch.delenv(KEY_VARIABLE)
        assert scored_on("laptop") == first
    assert first[0] == [4]


@pytest.mark.usefixtures("without_notebooks")
@pytest.mark.parametrize(("metrics", "code"), [("NBC", 0), ("NBC,FPS", 0), ("NBC,AVAlign", 1)])
def test_only_a_named_metric_that_is_unavailable_fails_the_run(videos, tmp_path, metrics, code):
    assert score(videos / "LongLive", tmp_path / "out", "--metrics", metrics) == code
    assert pd.read_csv(tmp_path / "out/leaderboard.csv")["NBC"].tolist() == [50]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metrics", "NCB"], "unknown metric 'NCB'"),
        (["--profile", "desktop"], "no profile 'desktop'"),
        (["--cases", "nowhere.csv"], "no cases at nowhere.csv"),
        (["--interval", "0"], "interval must be"),
        (["--switch-at", "5"], "--switch-at needs --cases"),
    ],
)
def test_unusable_input_is_one_line_and_writes_nothing(videos, tmp_path, capsys, options, cause):
    assert score(videos, tmp_path / "out", *options) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options", [["--chunks", "9"], ["--chunks", "0,3"], ["--switch-at", "9,3"], ["--what"]]
)
def test_a_malformed_option_is_one_line(videos, tmp_path, capsys, options):
    with pytest.raises(SystemExit, match="2"):
        score(videos, tmp_path / "out", *options)
    (line,) = capsys.readouterr().err.splitlines()
    assert options[0] in line


def test_check_shows_cases_problems_cost_and_export(videos, tmp_path, capsys):
    code = main(["check", str(videos), "--cases", str(tmp_path / "cases.csv"), "--interval", "3"])
    printed = capsys.readouterr().out
    assert code == 1
    for expected in (
        "LongLive: b.mp4 -> case b (interactive; 6.0 s, 160x96, 16 fps; no sound)",
        "3 s  dawn",
        "other $x$ b: missing_video",
        "GEMINI_API_KEY",
        "judge calls",
        "non-commercial",
        "LongLive: no, since the settings are not the unmodified paper profile",
        "3 of 4 videos are ready",
    ):
        assert expected in printed


def test_init_copies_the_notebooks_and_keeps_edits(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    (tmp_path / "params/profiles/laptop.yaml").write_text("mine")
    assert main(["init", str(tmp_path)]) == 0
    assert (tmp_path / "params/profiles/laptop.yaml").read_text() == "mine"
    assert [path.name for path in sorted(tmp_path.glob("notebooks/*"))] == [path.name for path in NOTEBOOKS]


def test_plain_papermill_scores_a_system_file(videos, tmp_path):
    (tmp_path / "mine.yaml").write_text("system:\n  name: LongLive\n  source: videos\n  interval: 3\n")
    notebook = ROOT / "notebooks/04_continuity_efficiency.ipynb"
    subprocess.run(
        [sys.executable, "-m", "papermill", notebook, "done.ipynb", "-f", "mine.yaml"],
        cwd=tmp_path,
        check=True,
    )
    assert pd.read_csv(tmp_path / "outputs/results/leaderboard.csv")["NBC"].tolist() == [50]


def test_a_mistyped_parameter_is_an_error_in_our_own_kernel(tmp_path, monkeypatch):
    """A registered kernel of the same name would not start at all."""
    decoy = tmp_path / "jupyter/kernels/python3"
    decoy.mkdir(parents=True)
    (decoy / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "decoy", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    with pytest.raises(InputError, match="unknown parameter 'intervall'; did you mean interval"):
        run_notebook("04_continuity_efficiency", {"intervall": 5}, tmp_path / "done.ipynb")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_committed_notebooks_are_small_show_figures_and_take_a_system(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    (parameters,) = [cell for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    shown = {kind for cell in cells for output in cell.outputs for kind in output.get("data", ())}
    assert path.stat().st_size < 500_000
    assert shown & {"image/png", "image/jpeg"}
    assert "system = " in parameters.source
    checking = ("check_parameters(", "notebook.start(", "notebook.open_study(")
    assert any(call in cell.source for cell in cells for call in checking)


def test_analysis_and_the_detector_never_import_torch(videos, tmp_path):
    program = (
        "import pkgutil, sys, streamav_utils.analysis as analysis\n"
        "for module in pkgutil.iter_modules(analysis.__path__): __import__(f'{analysis.__name__}.{module.name}')\n"
        "assert 'torch' not in sys.modules\n"
        "import streamav_utils\n"
        "streamav_utils.Scorer('laptop', ['NBC']).score(sys.argv[1])\n"
        "assert 'torch' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", program, videos / "LongLive/a.mp4"], check=True)
