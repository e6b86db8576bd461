"""Nothing that is stored is lost: not to other options, failures, a cold cache or a user's own files."""

import json
import random
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml
from support.judge_server import Fault, JudgeServer
from support.videos import moving_frames, write_video

from streamav_utils import Scorer, cli
from streamav_utils.own_files import OwnFiles
from streamav_utils.scoring import workers
from streamav_utils.store import load_results

KEY = ["model_id", "case_id", "metric", "part"]


def clip(path, seed=0):
    return write_video(path, moving_frames(6, fps=8, size=(48, 32), seed=seed), fps=8)


def scores(folder):
    if not Path(folder, "run.json").exists():
        return {}
    return load_results(folder).observations.query("status == 'computed'").set_index(KEY)["value"].to_dict()


def metrics(folder="out"):
    return {key[2] for key in scores(folder)}


@pytest.fixture
def lab(tmp_path, monkeypatch, capsys):
    """Two videos of one system, their prompts, and a judge. `score` returns the exit code and the warnings."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("ab"):
        clip(tmp_path / f"videos/m/{name}.mp4", seed)
    Path("cases.csv").write_text("case_id,start_s,prompt\na,0,waves\nb,0,night\nb,3,dawn\n")
    Path("other.csv").write_text("case_id,start_s,prompt\na,0,a desert\nb,0,night\nb,3,dawn\n")

    def score(*options, source="videos"):
        capsys.readouterr()
        usual = ["--out=out", "--profile=judge.yaml", "--interval=3", "--no-report"]
        return cli.main(["score", source, *usual, *options]), capsys.readouterr().err

    with JudgeServer() as server:
        Path("judge.yaml").write_text(yaml.safe_dump(server.profile("openai")))
        Path("second.yaml").write_text(yaml.safe_dump(server.profile("openai", model="second")))
        yield SimpleNamespace(score=score, server=server)


@pytest.mark.usefixtures("without_findings")
def test_options_that_a_score_does_not_depend_on_leave_it_alone(lab):
    lab.score("--metrics=VQ,VIF,VUF", "--cases=cases.csv")
    paid, calls = scores("out"), len(lab.server.requests)
    assert paid["m", "a", "VQ", "1"] == 4 and {"VIF", "VUF"} <= metrics()
    for options in (["--metrics=NBC", "--chunks=9,12", "--cases=cases.csv"], ["--metrics=Black"]):
        assert lab.score(*options) == (0, "")
    assert paid.items() <= scores("out").items()
    assert {"NBC", "Black"} <= metrics()
    assert load_results("out").cases[["prompt", "track"]].to_numpy().tolist() == [
        ["waves", "progressive"],
        ["night", "interactive"],
    ]
    assert lab.score("--metrics=NBC,VIF") == (0, "")  # with neither --chunks nor --cases
    assert {"NBC", "VIF"} <= metrics() and len(lab.server.requests) == calls
    assert not Path("out/history").exists()


@pytest.mark.usefixtures("without_findings")
def test_a_changed_input_drops_only_what_reads_it_and_that_can_be_had_back(lab):
    lab.score("--metrics=VQ,VIF,NBC", "--cases=cases.csv", "--chunks=9,12")
    before = scores("out")
    _, warning = lab.score("--metrics=Black", "--cases=other.csv")
    assert before.keys() - scores("out").keys() == {("m", "a", "VIF", "whole")}
    assert "m: VIF of a (its prompts changed)" in warning
    _, warning = lab.score("--metrics=Black", "--chunks=8,8")
    assert "m: NBC of a, b (its chunk boundaries changed)" in warning
    assert "NBC" not in set(load_results("out").series("m", "a")["signal"])
    _, warning = lab.score("--metrics=Black", "--profile=second.yaml")
    assert "VQ" in warning and metrics() == {"Black"}
    for entry in sorted(Path("out/history").iterdir(), reverse=True):
        assert cli.main(["restore", "out", entry.name]) == 0
    assert before.items() <= scores("out").items() and "Black" in metrics()
    assert "NBC" in set(load_results("out").series("m", "a")["signal"])
    assert load_results("out").cases["protocol"].nunique() == 1


def test_videos_that_are_away_or_broken_keep_their_scores(lab):
    Path("list.csv").write_text("model_id,case_id,video_path\nm,a,videos/m/a.mp4\nm,b,videos/m/b.mp4\n")
    lab.score("--metrics=VQ", "--cases=cases.csv", source="list.csv")
    before = scores("out")
    Path("videos/m/a.mp4").unlink()
    Path("videos/m/b.mp4").write_text("half a copy")
    code, warning = lab.score("--metrics=VQ,Black", source="list.csv")
    assert (code, scores("out")) == (1, before)
    assert "VQ could not be scored again on 2 of the videos" in warning
    assert load_results("out").cases["duration_s"].tolist() == [6, 6]


@pytest.mark.usefixtures("without_findings")
def test_a_cold_cache_reuses_stored_verdicts_and_written_checklists(lab, capsys):
    lab.score("--metrics=VQ,VIF,VUF", "--cases=cases.csv")
    before = scores("out")
    lab.server.requests.clear()
    lab.server.script = lambda _: Fault(500)
    options = ["--metrics=VQ,VIF,VUF", "--cases=cases.csv"]
    cli.main(
        ["check", "videos", "--out=out", "--profile=judge.yaml", "--interval=3", "--cache=icy", *options]
    )
    assert " 0 judge calls" in capsys.readouterr().out
    assert lab.score(*options, "--cache=cold")[0] == 0
    assert (scores("out"), lab.server.requests) == (before, [])


@pytest.mark.usefixtures("without_findings")
def test_a_failing_judge_replaces_nothing_even_with_no_verdict_to_reuse(lab):
    lab.score("--metrics=VQ")
    before = scores("out")
    shutil.rmtree("out/verdicts")
    lab.server.script = lambda _: Fault(500)
    code, warning = lab.score("--metrics=VQ", "--cache=cold")
    assert (code, scores("out")) == (1, before) and "the stored scores stand" in warning


@pytest.mark.usefixtures("without_findings")
def test_going_back_to_an_earlier_setting_pays_nothing(lab):
    lab.score("--metrics=VQ")
    before = scores("out")
    assert "VQ of a, b (its interval changed)" in lab.score("--metrics=VQ", "--interval=2")[1]
    lab.server.requests.clear()
    lab.score("--metrics=VQ", "--cache=cold")
    assert (scores("out"), lab.server.requests) == (before, [])


@pytest.mark.parametrize("gone", ["videos/m/b.mp4", "out/records/m/b_0*"])
@pytest.mark.usefixtures("without_findings")
def test_a_rollout_that_leaves_is_announced_and_kept(lab, gone, capsys):
    lab.score("--metrics=VQ")
    before = scores("out")
    next(Path().glob(gone)).unlink()
    _, warning = lab.score("--metrics=Black", source="videos" if "mp4" in gone else "videos/m/a.mp4")
    assert "m: VQ of b" in warning and "streamav restore out" in warning
    assert ("m", "b", "VQ", "1") not in scores("out")
    assert cli.main(["restore", "out"]) == 0 and "m: VQ of b" in capsys.readouterr().out
    assert cli.main(["restore", "out", "last"]) == 0
    assert before.items() <= scores("out").items()
    assert cli.main(["restore", "out", "yesterday"]) == 2


@pytest.mark.usefixtures("without_findings")
def test_a_users_files_are_never_replaced_or_deleted(lab):
    names = (
        "leaderboard.csv",
        "events.csv",
        "records/m/notes.json",
        "records/m/list.json",
        "series/m/x.parquet",
    )
    own = {Path("out", name): '["mine"]' if "list" in name else '{"case": "mine"}' for name in names}
    for path, text in own.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert "leaderboard.csv is yours" in lab.score("--metrics=VQ")[1]
    own[Path("out/coverage.csv")] = "edited in a spreadsheet"
    Path("out/coverage.csv").write_text("edited in a spreadsheet")
    lab.score("--metrics=FPS", "--profile=second.yaml")
    lab.score("--metrics=VQ")
    assert {path: path.read_text() for path in own} == own
    assert pd.read_csv("out/leaderboard.streamav.csv")["VQ"].tolist() == [4]


@pytest.mark.parametrize("name", ["run.json", "observations.parquet"])
def test_a_folder_whose_index_is_someone_elses_is_refused(lab, name):
    Path("out").mkdir()
    Path("out", name).write_text('{"learning_rate": 0.1}')
    code, message = lab.score("--metrics=Black")
    assert code == 2 and f"{name} is not ours" in message
    assert [path.name for path in Path("out").iterdir()] == [name]


def test_the_ledger_leaves_links_and_removes_only_its_own(tmp_path):
    own_files, target = OwnFiles(tmp_path), tmp_path / "elsewhere.txt"
    target.write_text("mine")
    (tmp_path / "a.txt").symlink_to(target)
    own_files.write(tmp_path / "a.txt", "ours")
    assert (target.read_text(), (tmp_path / "a.streamav.txt").read_text()) == ("mine", "ours")
    for name in ("a.txt", "elsewhere.txt"):
        own_files.remove(tmp_path / name)
    assert sorted(path.name for path in tmp_path.glob("*.txt")) == ["a.txt", "elsewhere.txt"]


def test_nothing_is_cached_for_a_video_that_changed_while_it_was_read(tmp_path, monkeypatch):
    black = write_video(tmp_path / "black.mp4", moving_frames(6) * 0)
    video, decode = shutil.copy(black, tmp_path / "a.mp4"), workers.decode

    def swapped(*arguments):
        write_video(video, moving_frames(6))
        return decode(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(workers, "decode", swapped)
        assert Scorer("laptop", "Black").score(video)["status"].tolist() == ["generation_failure"]
    assert Scorer("laptop", "Black").score(black)["value"].tolist() == [1]


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.reference) for n in range(1, 8))])
def test_no_sequence_of_commands_loses_a_score_unannounced(lab, seed):
    rng, lost_in_all = random.Random(seed), 0
    Path("list.csv").write_text("model_id,case_id,video_path\nm,a,videos/m/a.mp4\nm,b,videos/m/b.mp4\n")
    lab.score("--metrics=VQ,VIF,NBC,Black", "--cases=cases.csv", "--chunks=9,12")
    for step in range(14):
        before, video = scores("out"), Path(f"videos/m/{rng.choice('ab')}.mp4")
        mishap = rng.choice(["none", "none", "missing", "replaced", "corrupt"])
        if mishap == "replaced":
            clip(video, seed=10 + step)
        elif mishap != "none":
            video.rename("away.mp4")
            video.write_text("broken") if mishap == "corrupt" else None
        failing = rng.random() < 0.3
        lab.server.script = lambda _, failing=failing: Fault(500) if failing else None
        options = [
            "--metrics="
            + ",".join(rng.sample(["VQ", "VIF", "VUF", "NBC", "Black", "FPS"], rng.randint(1, 3))),
            *rng.choice([[], ["--cases=cases.csv"], ["--cases=other.csv"]]),
            *rng.choice([[], [], ["--chunks=9,12"], ["--chunks=8,8"]]),
            *rng.choice([[], [], [], ["--interval=2"], ["--profile=second.yaml"]]),
            *rng.choice([[], [f"--cache=cold{step}"]]),
        ]
        _, warning = lab.score(
            *options, source=rng.choice(["videos", "videos", "list.csv", "videos/m/a.mp4"])
        )
        if Path("away.mp4").exists():
            Path("away.mp4").replace(video)
        lost = dict(before.items() - scores("out").items())
        if lost:
            assert "replaced or removed" in warning, (options, lost)
            kept = scores(re.search(r"They are kept in (\S+)\. ", warning)[1])
            assert lost.items() <= kept.items()
        for _, case_id, metric, _ in lost:
            assert re.search(rf"m: (.*, )?{metric}(, .*)? of (\w, )?{case_id}\b", warning), warning
        lost_in_all += len(lost)
    assert lost_in_all, "this sequence replaced nothing, so it showed nothing"
    assert json.loads(Path("out/run.json").read_text())["format_version"] == 2
