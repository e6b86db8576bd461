"""Whatever a user's metric reads, a change to it gives a new value, which is not pooled with the old."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

from streamav_utils import Scorer, metric
from streamav_utils.analysis.study import load_study
from streamav_utils.errors import InputError
from streamav_utils.usercode.earlier_digests import format_2_digest
from streamav_utils.usercode.fingerprint import Fingerprint

HEADER = """
import functools, importlib, json, os, subprocess, sys
from pathlib import Path
import numpy as np
from streamav_utils import metric

HERE = Path(__file__).parent
load = None
"""
FOOTER = """
@metric(per="whole", model=load)
def Mine(clip):
    with open(HERE / "calls.log", "a") as log:
        log.write(".")
    return value(clip)
"""
KNOWN = {
    "pathlib": "def value(clip): return np.load(HERE / 'head.npy')",
    "join": "def value(clip): return np.load(os.path.join(os.path.dirname(__file__), 'head.npy'))",
    "computed name": "def value(clip): return np.load(HERE / 'refs' / f'{clip.case.case_id}.npy')",
    "at import": "HEAD = np.load(HERE / 'head.npy')\ndef value(clip): return HEAD",
    "loader": "def load(): return np.load(HERE / 'head.npy')\ndef value(clip): return clip.model",
    "cached": "@functools.cache\ndef head(): return np.load(HERE / 'head.npy')\ndef value(clip): return head()",
    "remembered": "HEAD = None\ndef value(clip):\n global HEAD\n"
    " HEAD = np.load(HERE / 'head.npy') if HEAD is None else HEAD\n return HEAD",
    "listing": "def value(clip): return len(os.listdir(HERE / 'listed'))",
    "module": "import outer\ndef value(clip): return outer.number()",
    "module in the body": "def value(clip):\n from outer import number\n return number()",
    "file of a module": "import loaded\ndef value(clip): return loaded.HEAD",
    "module of a package": "def value(clip):\n from refs import part\n return part.K",
    "whole module": "import inner\ndef value(clip): return getattr(inner, 'k'.upper())",
}
UNKNOWN = {
    "native": "from safetensors.numpy import load_file\n"
    "def value(clip): return load_file(f'{HERE}/head.safetensors')['k']",
    "native, computed name": "def value(clip):\n from safetensors import safe_open\n"
    " return safe_open(f'{HERE}/refs/{clip.case.case_id}.safetensors', 'np').get_tensor('k')",
    "native, held open": "from safetensors import safe_open\n"
    "OPEN = safe_open(HERE / 'head.safetensors', 'np')\ndef value(clip): return OPEN.get_tensor('k')",
    "subprocess": "def value(clip): return int(subprocess.check_output([sys.executable, HERE / 'tool.py']))",
    "variable": "def value(clip): return int(os.environ['MY_GAIN'])",
    "presence": "def value(clip): return 1 + (HERE / 'extra.txt').exists()",
    "module by name": "def value(clip): return importlib.import_module('inner').K",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path / "project"
    for name in ("inner", "outer", "loaded", "refs", "refs.part"):
        sys.modules.pop(name, None)


def write_inputs(project, number, monkeypatch):
    for folder in ("refs", "listed"):
        (project / folder).mkdir(parents=True, exist_ok=True)
    for name in ("head", "refs/a", "refs/b"):
        np.save(project / f"{name}.npy", number)
        save_file({"k": np.array([number])}, project / f"{name}.safetensors")
    (project / "listed" / str(number)).touch()
    (project / "inner.py").write_text(f"K = {number}")
    (project / "refs/part.py").write_text(f"K = {number}")
    (project / "outer.py").write_text("from inner import K\ndef number(): return K")
    if number == 1:
        (project / "loaded.py").write_text(f"import numpy\nHEAD = numpy.load({str(project / 'head.npy')!r})")
    (project / "tool.py").write_text(f"print({number})")
    if number > 1:
        (project / "extra.txt").touch()
    monkeypatch.setenv("MY_GAIN", str(number))


def score(project, video, system, out, case_id="a"):
    rows = Scorer("test", f"{project}/mine.py:Mine").score(video, out=out, system=system, case_id=case_id)
    assert rows["status"].tolist() == ["computed"], rows["reason"][0]
    return rows["value"][0]


@pytest.mark.parametrize("way", KNOWN | UNKNOWN)
def test_a_changed_input_is_scored_again_and_not_pooled(project, mute, tmp_path, monkeypatch, way):
    write_inputs(project, 1, monkeypatch)
    (project / "mine.py").write_text(HEADER + (KNOWN | UNKNOWN)[way] + FOOTER)
    out = tmp_path / "out"
    assert [score(project, mute, system, out) for system in "AB"] == [1, 1]
    assert (project / "calls.log").read_text() == ("." if way in KNOWN else "..")
    assert load_study([out]).scores["value"].tolist() == [1, 1]

    write_inputs(project, 2, monkeypatch)
    assert score(project, mute, "B", out) == 2
    with pytest.raises(InputError, match="cannot pool Mine"):
        load_study([out])
    assert score(project, mute, "A", out) == 2
    assert load_study([out]).scores["value"].tolist() == [2, 2]


@pytest.mark.parametrize("way", ["pathlib", "loader", "cached", "module in the body", "native"])
def test_a_scorer_that_lives_on_sees_the_change(project, mute, monkeypatch, way):
    write_inputs(project, 1, monkeypatch)
    (project / "mine.py").write_text(HEADER + (KNOWN | UNKNOWN)[way] + FOOTER)
    scorer = Scorer("test", f"{project}/mine.py:Mine")
    assert scorer.score(mute)["value"].tolist() == [1]
    write_inputs(project, 2, monkeypatch)
    assert scorer.score(mute)["value"].tolist() == [2]


@pytest.mark.parametrize("way", ["cached", "remembered"])
def test_a_file_read_only_for_the_first_video_counts_for_the_second(project, mute, steps, monkeypatch, way):
    (project / "mine.py").parent.mkdir()
    (project / "mine.py").write_text(HEADER + KNOWN[way] + FOOTER)
    for number, videos in ((1, (mute, steps)), (2, (steps, mute))):
        write_inputs(project, number, monkeypatch)
        scorer = Scorer("test", f"{project}/mine.py:Mine")
        rows = [scorer.score(video) for video in videos]
        assert [row["value"][0] for row in rows] == [number, number]
        assert rows[0]["evaluator"][0] == rows[1]["evaluator"][0]


def test_a_moved_project_pools_in_another_process_and_a_copy_uses_its_own_files(
    project, mute, tmp_path, monkeypatch
):
    write_inputs(project, 1, monkeypatch)
    (project / "mine.py").write_text(HEADER + KNOWN["computed name"] + FOOTER)
    out = tmp_path / "out"
    score(project, mute, "A", out, "a")
    score(project, mute, "A", out, "b")
    moved = Path(shutil.copytree(project, tmp_path / "deeper/moved"))
    program = f"""from streamav_utils import Scorer
for case in "ba":
    Scorer("test", "mine.py").score({str(mute)!r}, out={str(out)!r}, system="B", case_id=case)"""
    subprocess.run([sys.executable, "-c", program], cwd=moved, check=True)
    assert (moved / "calls.log").read_text() == ".."
    assert load_study([out]).scores["value"].tolist() == [1] * 4
    write_inputs(moved, 2, monkeypatch)
    assert score(moved, mute, "B", out) == 2


def test_a_stored_score_does_not_outlive_a_failure_on_a_changed_file(project, mute, tmp_path, monkeypatch):
    write_inputs(project, 1, monkeypatch)
    (project / "mine.py").write_text(HEADER + KNOWN["pathlib"] + FOOTER)
    score(project, mute, "A", tmp_path / "out")
    (project / "head.npy").unlink()
    Scorer("test", f"{project}/mine.py:Mine").score(mute, out=tmp_path / "out", system="A", case_id="a")
    assert load_study([tmp_path / "out"]).observations["status"].tolist() == ["evaluator_failure"]
    assert list((tmp_path / "out/history").iterdir())


def test_a_cells_changed_constant_names_another_evaluator_even_if_the_function_writes_beside_it(mute):
    cell = {"metric": metric}
    exec("S = {'gain': 1}\n@metric(per='whole')\ndef M(clip):\n S['last'] = 0\n return S['gain']", cell)
    scorer = Scorer("test", [cell["M"]])
    first, again = scorer.score(mute), scorer.score(mute)
    cell["S"]["gain"] = 2
    edited = scorer.score(mute)
    assert edited["value"].tolist() == [2]
    assert first["evaluator"][0] == again["evaluator"][0] != edited["evaluator"][0]


def test_a_file_that_an_encoder_loads_counts_too(project, steps, monkeypatch):
    project.mkdir()
    (project / "mine.py").write_text(
        f"{HEADER}\nclass Flat:\n def __init__(self): self.k = np.load(HERE / 'head.npy')\n"
        " def __call__(self, frames): return np.full(len(frames), self.k / 4)"
    )
    scorer = Scorer({"evaluators": {"VA": f"{project}/mine.py:Flat"}, "device": "cpu"}, "VA")
    for number in (1, 2):
        write_inputs(project, number, monkeypatch)
        assert scorer.score(steps)["value"].tolist() == [number / 4]


def test_the_format_2_fixtures_metric_is_not_taken_for_an_edit(mute):
    formats = Path(__file__).parents[1] / "formats/v2"
    if sys.version_info[:2] != (3, 11):
        pytest.skip("another version of Python counts as an edit")
    stored = pd.read_parquet(formats / "study/results/observations.parquet").query("metric == 'Lit'")
    rows = Scorer("test", f"{formats}/cases/brightness.py:Lit").score(mute)
    assert set(stored["evaluator"]) == {rows["evaluator"][0]}


def test_earlier_scores_of_a_metric_that_names_its_checkpoint_pool_until_that_changes(
    mute, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    np.save("head.npy", 1)
    Path("mine.py").write_text(
        f'{HEADER}@metric(per="whole")\ndef Mine(clip):\n    return np.load("head.npy")'
    )
    code = Fingerprint(*Scorer("test", "mine.py").selection.definitions["Mine"].code())
    earlier = format_2_digest(code)[:12]
    score(tmp_path, mute, "A", "out")
    (record,) = Path("out/records").rglob("*.json")
    stored = json.loads(record.read_text())
    stored["observations"] |= {"evaluator": [f"your own code {earlier}"], "depends_on": ["{}"]}
    record.write_text(json.dumps(stored))
    score(tmp_path, mute, "B", "out")
    study = load_study(["out"])
    assert (study.scores["value"].tolist(), study.observations["evaluator"].nunique()) == ([1, 1], 2)
    np.save("head.npy", 2)
    score(tmp_path, mute, "B", "out")
    with pytest.raises(InputError, match="cannot pool Mine"):
        load_study(["out"])


def test_a_library_imported_in_the_body_counts_alike_once_it_is_loaded(mute, monkeypatch):
    @metric(per="whole")
    def Lazy(clip):
        import safetensors

        return len(safetensors.__name__)

    monkeypatch.setattr(sys.modules["safetensors"], "__spec__", None)
    assert "library safetensors" in Scorer("test", [Lazy]).score(mute)["depends_on"][0]


@pytest.mark.parametrize("importer", ["def load():\n import torch\n return torch", "load = None"])
def test_a_metric_that_is_first_to_import_torch_runs_without_gradients(tmp_path, mute, importer):
    body = (
        "return clip.model.is_grad_enabled()"
        if "torch" in importer
        else "import torch; return torch.is_grad_enabled()"
    )
    program = f"""import sys
from streamav_utils import Scorer, metric
{importer}
@metric(per="whole", model=load)
def Gradients(clip): {body}
scorer = Scorer("test", [Gradients])
assert "torch" not in sys.modules
print(scorer.score({str(mute)!r})["value"][0])"""
    assert float(subprocess.check_output([sys.executable, "-c", program])) == 0
