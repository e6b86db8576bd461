"""What a researcher types into a notebook's first cell."""

import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.explorer import numbered_frames
from support.videos import write_video

from streamav_utils import notebook
from streamav_utils.errors import InputError
from streamav_utils.messages import for_notebook
from streamav_utils.rollouts import ChunkLayout
from streamav_utils.store import load_results
from streamav_utils.systems import load_system


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for system in ("mine", "self_forcing"):
        write_video(folder / system / "cat.mp4", numbered_frames(32))
    return folder


@pytest.fixture
def start(tmp_path):
    settings = {"profile": "test", "metrics": ["Motion"], "out": tmp_path / "out"}
    return lambda *system, **given: notebook.start(*system, **settings | given)


def test_a_folder_of_systems_is_scored_whole_and_one_is_shown(videos, start, tmp_path):
    (tmp_path / "cases.csv").write_text("case_id,prompt\ncat,A cat.\n")
    run = start(source=videos, cases=tmp_path / "cases.csv")
    assert list(run.score()["model_id"]) == ["mine"] and run.rollouts[0].case.prompt == "A cat."
    assert list(load_results(run.out).observations["model_id"]) == ["mine", "self_forcing"]


def test_a_system_picks_one_of_several_or_names_the_only_one(videos, start):
    assert start("Self-Forcing", source=videos).system.name == "self_forcing"
    assert start(source=videos / "mine").system.name == "mine"
    assert start({"source": videos / "mine"}).system.name == "mine"
    assert start("step 500", source=str(videos / "mine")).rollouts[0].model_id == "step 500"
    with pytest.raises(InputError, match="holds the systems mine, self_forcing; none is named yours"):
        start("yours", source=videos)
    with pytest.raises(InputError, match="source folder"):
        start(source=videos, out=videos)


@pytest.mark.parametrize("chunks", ["9,12", "9, 12", [9, 12], (9, 12), {"first": 9, "next": 12}])
def test_chunks_as_people_type_them(videos, start, chunks):
    assert start(source=videos, chunks=chunks).rollouts[0].chunks == ChunkLayout(9, 12)


@pytest.mark.parametrize("chunks", ["9", "9,0", "nine,12", 9])
def test_wrong_chunks_are_named(chunks):
    with pytest.raises(InputError, match="chunks"):
        load_system({"name": "a", "chunks": chunks})


def test_names_paths_and_times_as_people_type_them():
    assert load_system("Self-Forcing") == load_system("self-forcing") == load_system("self_forcing")
    assert load_system({"name": "a", "switch_at": "10, 20"}).switch_at == (10, 20)
    assert notebook.results_folders(None, Path("a")) == notebook.results_folders(None, ["a"]) == [Path("a")]
    with pytest.raises(InputError, match="did you mean longlive"):
        load_system("LongLife")


@pytest.mark.parametrize(
    "command, advice",
    [
        ("give --chunks FIRST,NEXT", 'give `chunks="FIRST,NEXT"`'),
        ("try --interval 5", "try `interval=5`"),
        ("--switch-at needs --cases, a file", "`switch_at` needs `cases`, a file"),
        ("or use --profile laptop", 'or use `profile="laptop"`'),
        ("`streamav score SOURCE --out` writes them", "`streamav score SOURCE --out` writes them"),
        ("no file a--cases or runs/--out", "no file a--cases or runs/--out"),
    ],
)
def test_advice_names_parameters(command, advice):
    assert for_notebook(command) == advice


def test_a_refused_parameter_leaves_no_earlier_result(videos, tmp_path):
    shell = InteractiveShell.instance()
    setup = "run = notebook.start(system, source=source, profile='test', metrics='Motion', out=out)"
    cells = ["from streamav_utils import notebook", f"source, out = {str(videos)!r}, {str(tmp_path)!r}"]
    cells += ["system = 'mine'", setup, "name = run.system.name", "title = name.upper()", "own = 1", "1 / 0"]
    try:
        for cell in cells:
            shell.run_cell(cell, store_history=True)
        assert shell.user_ns["title"] == "MINE"
        for cell in ("system = 'typo'", setup):
            shell.run_cell(cell, store_history=True)
        assert {"run", "name", "title", "own", "system", "source"} & set(shell.user_ns) == {
            "own",
            "system",
            "source",
        }
    finally:
        InteractiveShell.clear_instance()


def test_importing_the_module_is_light():
    script = (
        "import sys, streamav_utils.notebook; print({'seaborn', 'matplotlib', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
