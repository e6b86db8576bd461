"""The runner, on small notebooks in place of the bundled ones."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.files import digest, write_json
from streamav_utils.notebook import copies, stale
from streamav_utils.notebook.running import Call, run_all, run_notebook, warm_kernels
from streamav_utils.own_files import OwnFiles

LOG = "import os\nprint(os.getpid(), file=open(f'{out}/NAME.log', 'a', buffering=1))"


def write_notebook(path, *cells):
    first = new_code_cell("out = None", metadata={"tags": ["parameters"]})
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=[first, *map(new_code_cell, cells)]), path)


@pytest.fixture
def ship(tmp_path, monkeypatch):
    """Makes a bundled notebook that logs its kernel's process id, and gives a call of it into `.`."""
    monkeypatch.setattr(copies, "bundled", lambda name: tmp_path / "bundled" / name)
    monkeypatch.chdir(tmp_path)

    def ship(name, *cells):
        write_notebook(copies.shipped(name), LOG.replace("NAME", name), *cells)
        return Call(name, {"out": tmp_path}, tmp_path, tmp_path / f"notebooks/{name}.ipynb", "results")

    return ship


def kernels_of(name):
    return Path(f"{name}.log").read_text().split()


def test_a_warm_kernel_keeps_no_names_settings_or_history(ship):
    imports = "import matplotlib.pyplot as plt, pandas as pd"
    settings = "plt.rcParams['font.size'] = pd.options.display.precision = 1"
    first = ship("first", "left = os.environ['ONCE']\nos.chdir('/')", imports, settings)
    checks = "'left' not in globals() and 'ONCE' not in os.environ and os.getcwd() == out and len(In) == 5"
    defaults = "(plt.rcParams['font.size'], pd.options.display.precision) == (10, 6)"
    second = ship("second", f"assert {checks}", imports, f"assert {defaults}")
    with warm_kernels():
        assert run_all("", [first], {"ONCE": "1"}) + run_all("", [second], {}) == []
    assert kernels_of("first") == kernels_of("second")
    with pytest.raises(ProcessLookupError):
        os.kill(int(kernels_of("first")[0]), 0)


def test_a_death_shows_its_cause_and_spares_the_others(ship):
    dying = ship("dying", "os.write(2, b'libfoo: out of handles')\nos.kill(os.getpid(), 9)")
    (error,) = run_all("", [dying, ship("sound")], {})
    assert "SIGKILL" in str(error)
    assert "libfoo: out of handles" in str(error)
    assert [path.name for path in Path("notebooks").glob("*.ipynb")] == ["sound.ipynb"]


@pytest.mark.reference
def test_a_kernel_that_cannot_start_says_why(ship, tmp_path):
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/ipykernel_launcher.py").write_text("raise ImportError('no libzmq')")
    (error,) = run_all("", [ship("never")], {"PYTHONPATH": str(tmp_path / "broken")})
    assert "ImportError: no libzmq" in str(error)


def test_an_edited_copy_is_used_named_and_never_replaced(ship, capsys):
    call = ship("board")
    write_notebook(call.output, "open('mine', 'w').close()")
    before = call.output.read_bytes()
    assert run_all("", [call], {}) == []
    assert "Using your edited notebooks/board.ipynb" in capsys.readouterr().out
    assert call.output.read_bytes() == before
    assert Path("mine").exists()
    assert copies.cell_sources(Path("notebooks/board.streamav.ipynb"))[-1] == "open('mine', 'w').close()"


def test_an_earlier_releases_copy_gives_way_unless_it_was_edited(ship, tmp_path, monkeypatch):
    call = ship("board")._replace(folder=tmp_path / "out", output=tmp_path / "out/board.ipynb")
    copy, old = Path("notebooks/board.ipynb"), "from streamav_utils import notebook\nnotebook.Gone"
    write_notebook(copy, old)
    monkeypatch.setattr(copies, "_RELEASED", tmp_path / "released.json")
    write_json(copies._RELEASED, {"format 2": {"board": digest(copies.cell_sources(copy))[:16]}})
    assert copies.edited_copy("board") is None
    write_notebook(copy, f"{old}  # mine")
    before = copy.read_bytes()
    (error,) = run_all("", [call], {})
    assert str(error).startswith("your edited notebooks/board.ipynb stopped with AttributeError")
    assert "rename it to keep your changes, run `streamav init`" in str(error)
    assert copy.read_bytes() == before


@pytest.mark.parametrize(
    ("code", "explained"),
    [
        ("from streamav_utils.analysis.report_temporal_of_old import Page", True),
        ("from streamav_utils.notebook import gone", True),
        ("copies.gone", True),
        ("OwnFiles('.').gone", True),
        ("import no_such_library", False),
        ("Path().gone", False),
        ("1 / 0", False),
    ],
)
def test_jupyter_explains_a_name_that_this_package_lacks(capsys, code, explained):
    with pytest.raises((ImportError, AttributeError, ZeroDivisionError)) as raised:
        exec(code)
    stale.explain_missing_name(SimpleNamespace(error_in_exec=raised.value))
    assert ("streamav init" in capsys.readouterr().err) == explained


def test_a_copy_that_was_only_run_or_executed_by_us_counts_once_it_is_edited(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["init"])
    path = Path("notebooks/09_leaderboard.ipynb")
    notebook = nbformat.read(path, 4)
    notebook.cells.append(new_code_cell(""))
    notebook.cells[1].execution_count = 99
    nbformat.write(notebook, path)
    assert copies.edited_copy(path.stem) is None
    notebook.cells[-1].source = "title = 'mine'"
    nbformat.write(notebook, path)
    assert copies.edited_copy(path.stem) == path
    notebook.cells.append(new_code_cell("out = '.'", metadata={"tags": ["injected-parameters"]}))
    Path("run.json").write_text("{}")
    path.unlink()
    OwnFiles(".").write(path, nbformat.writes(notebook))
    assert copies.edited_copy(path.stem) is None
    path.write_text(path.read_text().replace("mine", "mine too"))
    assert copies.edited_copy(path.stem) == path
    path.write_text("<<<<<<< HEAD")
    with pytest.raises(InputError, match="09_leaderboard.ipynb is not a readable notebook"):
        run_notebook(path.stem, {}, tmp_path / "done.ipynb")


@pytest.mark.reference
def test_ctrl_c_ends_the_kernels_and_keeps_finished_notebooks(ship, tmp_path):
    calls = [ship("quick"), ship("slow", "import time\nwhile not os.path.exists('go'): time.sleep(0.05)")]
    program = (
        "import signal; from pathlib import *; from streamav_utils.notebook import copies\n"
        "from streamav_utils.notebook.running import Call, run_all\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"copies.bundled = Path('bundled').joinpath; run_all('', {calls!r}, {{}})"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (calls[0].marker.exists() and Path("slow.log").exists()):
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    Path("go").touch()
    assert run_all("", calls, {}) == []
    assert (len(kernels_of("quick")), len(kernels_of("slow"))) == (1, 2)
    assert run_all("", [calls[0]._replace(basis="other results"), calls[1]], {}) == []
    assert (len(kernels_of("quick")), len(kernels_of("slow"))) == (2, 2)


def test_what_a_notebook_prints_is_passed_on_once(ship, capsys, caplog):
    call = ship("talk", "import sys\nprint('made')\nprint('careful', file=sys.stderr)")
    run_notebook(call.name, call.parameters, call.output, show_output=True)
    assert tuple(capsys.readouterr()) == ("made\n", "careful\n")
    assert "careful" not in caplog.text
