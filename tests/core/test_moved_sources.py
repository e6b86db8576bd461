"""A results folder follows its source through moves and deletions, and never merges two runs."""

import shutil
from pathlib import Path

import pytest
from support.videos import moving_frames, write_video

from streamav_utils import cli, notebook
from streamav_utils.errors import InputError
from streamav_utils.store import load_results


def clips(*names):
    """Each video differs from all the others."""
    for name in names:
        seed = int.from_bytes(name.encode())
        write_video(Path(f"{name}.mp4"), moving_frames(2, fps=8, size=(48, 32), seed=seed), fps=8)


def held(out="out"):
    rows = load_results(out).observations.dropna(subset="value")
    return sorted(set(rows["model_id"] + "/" + rows["case_id"]))


def manifest(path, *rows):
    Path(path).write_text("\n".join(["model_id,case_id,video_path", *rows]))
    return path


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Returns the exit code and all that was printed."""
    monkeypatch.chdir(tmp_path)

    def score(source, out="out", command="score"):
        capsys.readouterr()
        options = ["--profile=laptop", "--metrics=Black", "--interval=2", "--no-report"]
        return cli.main([command, source, "--out", out, *options]), "".join(capsys.readouterr())

    return score


@pytest.mark.parametrize("system", ["mine/", ""])
@pytest.mark.parametrize("how", ["moved", "copied", "respelt", "linked"])
def test_deleted_and_renamed_videos_leave_wherever_the_source_now_is(score, monkeypatch, how, system):
    clips(*(f"old/videos/{system}{case}" for case in "abcd"))
    score("old/videos", "old/out")
    {"moved": shutil.move, "copied": shutil.copytree}.get(how, lambda *_: None)("old", "new")
    if how == "linked":
        Path("new").symlink_to("old")
    monkeypatch.chdir("old/out" if how == "respelt" else "new")
    source, out = ("../videos", ".") if how == "respelt" else ("videos", "out")
    Path(source, system, "b.mp4").unlink()
    Path(source, system, "c.mp4").rename(Path(source, system, "e.mp4"))
    code, said = score(source, out)
    assert (code, held(out)) == (0, [f"{system or 'videos/'}{case}" for case in "ade"])
    assert "Black of b, c (the video has left the source)" in said
    assert "(3/3)" in said and "3 cases" in said


def test_a_video_renamed_in_one_system_counts_once(score):
    clips(*(f"videos/{system}/{case}" for system in "mn" for case in "ab"))
    score("videos")
    Path("videos/m/b.mp4").rename("videos/m/c.mp4")
    score("videos")
    assert held() == ["m/a", "m/c", "n/a", "n/b"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("videos/a", "videos/a"), ("videos/a", "videos/b"), ("videos/mine/a", "videos/mine/a")],
)
@pytest.mark.parametrize("first_is_deleted", [False, True])
@pytest.mark.usefixtures("without_findings")
def test_another_run_under_a_stored_name_is_refused(score, first, second, first_is_deleted):
    clips(f"run1/{first}", f"run2/{second}")
    score("run1/videos")
    before = load_results("out").cases
    if first_is_deleted:
        shutil.rmtree("run1")
    for command in ("check", "score"):
        code, said = score("run2/videos", command=command)
        assert code == 2 and "run1" in said and "rename the system" in said
    with pytest.raises(InputError, match="rename the system"):
        notebook.start(source="run2/videos", out="out", profile="laptop", metrics="Black", interval=2)
    assert load_results("out").cases.equals(before)


@pytest.mark.usefixtures("without_findings")
def test_two_runs_that_share_one_video_are_still_two(score):
    clips("run1/videos/a", "run1/videos/b", "run2/videos/b")
    shutil.copy("run1/videos/a.mp4", "run2/videos")
    assert [score(source)[0] for source in ("run1/videos", "run2/videos")] == [0, 2]


@pytest.mark.usefixtures("without_findings")
def test_two_manifests_of_one_system_may_add_cases_but_not_replace_them(score):
    clips("videos/a", "videos/b", "videos/c")
    score(manifest("first.csv", "m,a,videos/a.mp4"))
    code, said = score(manifest("second.csv", "m,b,videos/b.mp4"))
    assert (code, held()) == (0, ["m/a", "m/b"]) and "m also has 1 stored video" in said
    assert score(manifest("third.csv", "m,a,videos/c.mp4"))[0] == 2


@pytest.mark.usefixtures("without_findings")
def test_part_of_a_source_leaves_the_rest_alone(score):
    clips("videos/m/a", "videos/m/b", "videos/n/a", "videos/n/b")
    score("videos")
    clips("videos/m/c")
    for part in ("videos/m/c.mp4", "videos/m/a.mp4", "videos/m"):
        assert score(part)[0] == 0
        assert held() == ["m/a", "m/b", "m/c", "n/a", "n/b"]


@pytest.mark.usefixtures("without_findings")
def test_a_further_system_joins_beside_a_copied_baseline(score):
    clips("run1/base/a", "run1/first/a", "run2/second/a")
    shutil.copytree("run1/base", "run2/base")
    assert [score(source)[0] for source in ("run1", "run2")] == [0, 0]
    assert held() == ["base/a", "first/a", "second/a"]


@pytest.mark.parametrize("source", ["videos", "elsewhere"])
def test_a_deleted_system_leaves_and_can_be_restored(score, source):
    clips("videos/kept/a", "videos/deleted-one/a")
    score("videos")
    shutil.rmtree(Path("videos").rename(source) / "deleted-one")
    code, said = score(source)
    assert (code, held()) == (0, ["kept/a"])
    assert (
        "deleted-one: Black of a (the video has left the source)" in said and said.count("deleted-one") == 1
    )
    assert cli.main(["restore", "out", "last"]) == 0
    assert held() == ["deleted-one/a", "kept/a"]


def test_a_manifest_that_is_rewritten_for_each_system_adds_them_up(score):
    clips("m", "n")
    score(manifest("list.csv", "m,a,m.mp4"))
    _, said = score(manifest("list.csv", "n,a,n.mp4"))
    assert held() == ["m/a", "n/a"] and "m is not in this run" in said
