"""The product outside its checkout, and the check on the notebooks themselves."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
from support.videos import moving_frames, write_video

ROOT = Path(__file__).resolve().parents[2]
NOTEBOOK = "04_continuity_efficiency.ipynb"

pytestmark = pytest.mark.reference


def copy_project(target):
    for name in ("streamav_utils", "notebooks", "params"):
        shutil.copytree(ROOT / name, target / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "conftest.py", ".gitignore"):
        shutil.copy(ROOT / name, target)
    return target


def test_a_wheel_built_from_a_git_url_scores_and_hands_out_its_notebooks(tmp_path):
    """The new environment borrows this one's libraries, but not its editable install."""

    def run(*command, cwd=tmp_path):
        return subprocess.run(command, cwd=cwd, check=True, capture_output=True, text=True).stdout

    source, environment = copy_project(tmp_path / "source"), tmp_path / "environment"
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *arguments, cwd=source)
    offline = ["--no-deps", "--no-index", "--disable-pip-version-check"]
    run(sys.executable, "-m", "pip", "wheel", *offline, "--no-build-isolation", f"git+{source.as_uri()}")
    shutil.rmtree(source)
    venv.create(environment)
    python, streamav = environment / "bin/python", environment / "bin/streamav"
    run(sys.executable, "-m", "pip", "--python", python, "install", *offline, *tmp_path.glob("*.whl"))
    libraries = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert run(python, "-c", "import streamav_utils as s; print(s.__file__)").startswith(str(environment))

    write_video(tmp_path / "LongLive/a.mp4", moving_frames(6))
    run(streamav, "score", "LongLive", "--out", "out", "--profile", "laptop", "--metrics", "NBC")
    assert pd.read_csv(tmp_path / "out/leaderboard.csv")["NBC"].tolist() == [100]
    assert (tmp_path / "out/notebooks/LongLive" / NOTEBOOK).is_file()
    run(streamav, "init", "mine")
    for name in (f"notebooks/{NOTEBOOK}", "params/systems/longlive.yaml"):
        assert (tmp_path / "mine" / name).read_bytes() == (ROOT / name).read_bytes()


@pytest.mark.parametrize(
    ("changed", "passes"),
    [
        ("print(np.random.default_rng().random()); score = 100 - 70 * black - 45 * duplicate", True),
        ("score = 100 - 70 * black - 44 * duplicate", False),
    ],
    ids=["printing", "formula"],
)
def test_nbval_notices_a_changed_formula_and_ignores_printing(tmp_path, changed, passes):
    formula = copy_project(tmp_path) / "streamav_utils/metrics/continuity.py"
    original = "score = 100 - 70 * black - 45 * duplicate"
    assert original in formula.read_text()
    formula.write_text(formula.read_text().replace(original, changed))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", f"notebooks/{NOTEBOOK}"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (done.returncode == 0, "Cell outputs differ" in done.stdout) == (passes, not passes), done.stdout
