"""Metrics from files and profiles, their cache keys, and their journey to other processes."""

import pickle
import subprocess
import sys
from types import ModuleType
from unittest.mock import patch

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from streamav_utils import Scorer, metric
from streamav_utils.analysis.study import load_study
from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.profiles import load_profile
from streamav_utils.usercode.fingerprint import Fingerprint

MINE = """
import functools
import numpy as np
import streamav_utils

GAIN = 2
WEIGHTS = {"red": np.array([1.0, 0, 0])}


class Shift:
    by = 1

    def apply(self, value):
        return value + self.by


@functools.cache
def power(base=3):
    return base**2


@streamav_utils.metric(direction="higher", per="whole", fps=1)
def Mine(clip):
    with open(CALLS, "a") as file:
        file.write(".")
    return Shift().apply(GAIN * sum(len(clip.frames) for _ in "a") * WEIGHTS["red"][0]) + power()


@streamav_utils.metric
def Other(clip):
    return 0
"""


@pytest.fixture
def mine(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(f"CALLS = {str(tmp_path / 'calls')!r}\n{MINE}")
    return path


@pytest.mark.parametrize(
    ("old", "new", "value", "calls"),
    [
        ("GAIN = 2", "GAIN = 3", 16, 2),
        ("[1.0, 0, 0]", "[2.0, 0, 0]", 18, 2),
        ("by = 1", "by = 2", 15, 2),
        ("value + self", "value - self", 12, 2),
        ("base=3", "base=4", 21, 2),
        ("base**2", "base**3", 32, 2),
        ('"a") * W', '"ab") * W', 18, 2),
        ("fps=1", "fps=2", 18, 2),
        ("GAIN = 2", "# A comment, which moves every line.\n\nGAIN = 2", 14, 1),
        ("return 0", "return 1", 14, 1),
    ],
)
def test_an_edit_to_anything_that_a_metric_uses_rescores_and_no_other_does(
    mine, mute, old, new, value, calls
):
    before = Scorer("test", f"{mine}:Mine")
    assert before.score(mute)["value"].tolist() == [2 * 2 + 1 + 9]
    mine.write_text(mine.read_text().replace(old, new))
    after = Scorer("test", f"{mine}:Mine")
    assert after.score(mute)["value"].tolist() == [value]
    assert len((mine.parent / "calls").read_text()) == calls
    assert len({before.table["Mine"].revision, after.table["Mine"].revision}) == calls


def test_a_constant_changed_in_a_later_cell_rescores_and_state_does_not(mute):
    cell = {"metric": metric}
    exec("K, seen = 1, {'n': 0}\n@metric(per='whole')\ndef M(clip):\n seen['n'] += 1\n return K", cell)
    scorer = Scorer("test", [cell["M"]])
    values = []
    for cell["K"] in (1, 1, 2, 1):
        values += scorer.score(mute)["value"].tolist()
    assert (values, cell["seen"]["n"]) == ([1, 1, 2, 1], 3)


def test_another_prompt_rescores_only_a_metric_that_reads_it(mute):
    calls = []

    @metric(per="whole")
    def Words(clip):
        return len(clip.prompt.split())

    @metric(per="whole")
    def Blind(clip):
        calls.append(1)
        return 0

    scorer = Scorer("test", [Words, Blind])
    assert [scorer.score(mute, prompt)["value"][0] for prompt in ("a", "a b")] == [1, 2]
    assert len(calls) == 1
    assert ["prompts" in scorer.table[name].reads for name in ("Words", "Blind")] == [True, False]


@pytest.mark.parametrize(
    "use", ["import helper_{n} as h\ndef f(): return h.K", "def f():\n import helper_{n}"]
)
def test_an_imported_file_of_the_users_is_followed(tmp_path, monkeypatch, use):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def key(text):
        (tmp_path / f"helper_{len(use)}.py").write_text(text)
        sys.modules.pop(f"helper_{len(use)}", None)
        exec(use.format(n=len(use)), cell := {})
        return Fingerprint(cell["f"]).digest

    assert key("K = 1") == key("K = 1") != key("K = 2")


@pytest.mark.parametrize(
    "made",
    [
        "@dataclasses.dataclass\nclass C:\n k: int = {}\nX = C()",
        "class X(enum.Enum):\n A = {}",
        "class X(typing.NamedTuple):\n k: int = {}",
        "class X(abc.ABC):\n @staticmethod\n def f(): return {}",
        "class X:\n @functools.cached_property\n def f(self): return {}",
        "class C:\n def update(self): return {}\nX = C()\ndef f(): X.update()",
        "X = functools.partial(max, {})",
        "X = re.compile('{}')",
        "X = pd.DataFrame(dict(a=['x'], b=[{}]))",
        "X = np.vectorize(lambda x: x + {})",
        "X = (threading.Lock(), logging.getLogger(), collections.Counter(a={}))",
        "X = []\nX += [X, {}]",
        "@metric\ndef X(clip): return {}",
        "def make(k):\n return lambda: k\nX = make({})",
    ],
)
def test_objects_of_many_kinds_have_steady_keys_that_follow_their_content(made):
    def key(number):
        header = "import abc, collections, dataclasses, enum, functools, logging, re, threading, typing"
        cell = {"np": np, "pd": pd, "metric": metric, "__name__": "__main__"}
        exec(f"{header}\ndef f(): return X\n{made.format(number)}", cell)
        code = Fingerprint(cell["f"])
        assert not code.opaque
        return code.digest

    with patch.dict(sys.modules, __main__=ModuleType("__main__")):
        assert key(1) == key(1) != key(2)


def test_ways_to_name_a_files_metrics(mine, monkeypatch):
    monkeypatch.chdir(mine.parent)
    profile = load_profile("test")
    both = ["Mine", "Other", "Other-D"]
    assert Scorer(profile, "SC, mine.py:Mine").selection.names == ["SC", "Mine"]
    assert (
        Scorer(profile, "mine.py").selection.names
        == Scorer(profile, "mine.py:Mine,Other").selection.names
        == both
    )
    assert Scorer(profile, ["mine.py:Mine", f"{mine}:Mine"]).selection.arguments == [f"{mine}:Mine"]
    assert Scorer(profile, "mine.py:Other-D").selection.arguments == [f"{mine}:Other-D"]


def test_a_file_saved_on_windows_is_read(mine, mute):
    mine.write_bytes(b"\xef\xbb\xbf" + mine.read_bytes().replace(b"\n", b"\r\n"))
    assert Scorer("test", f"{mine}:Mine").score(mute)["value"].tolist() == [14]


@pytest.mark.parametrize(
    ("source", "name", "message"),
    [
        (None, "A", "there is no file"),
        ("def A(clip): ...", "A", "no function under @streamav_utils.metric named 'A'"),
        ("@metric\ndef Bright(clip): ...", "Brigth", "did you mean Bright"),
        ("def A(clip)\n", "A", "SyntaxError.*line 2"),
        ("x = 1 / 0", "A", r"ZeroDivisionError.*bad.py, line 2"),
        ("raise SystemExit", "A", "SystemExit"),
        ("@metric(direction='up')\ndef A(clip): ...", "A", "'higher' or 'lower'"),
        ("@metric\ndef va(clip): ...", "va", "the name VA is taken"),
        ("@metric\ndef Freeze(clip): ...", "Freeze", "the name Freeze is taken"),
    ],
)
def test_a_bad_file_or_name_is_explained(tmp_path, source, name, message):
    if source:
        (tmp_path / "bad.py").write_text(f"from streamav_utils import metric\n{source}")
    with pytest.raises(InputError, match=message):
        Scorer("test", f"{tmp_path / 'bad.py'}:{name}")


def test_a_plain_function_and_two_of_one_name_are_refused(mine):
    def Mine(clip):
        return 0

    with pytest.raises(InputError, match="'Mine' is no metric; put @streamav_utils.metric"):
        Scorer("test", [Mine])
    with pytest.raises(InputError, match="two different functions are named Mine"):
        Scorer("test", [metric(Mine), f"{mine}:Mine"])


def test_another_process_gets_the_same_keys_for_a_file_and_a_cell(mine):
    cell = {"metric": metric, "__name__": "__main__"}
    exec(
        "import numpy as np\nS = {'a', 'b', 'c'}\ndef h(): return np.ones(len(S))\n@metric\ndef M(clip): return h()",
        cell,
    )
    selection = Scorer("test", [f"{mine}:Mine", cell["M"]]).selection
    assert pickle.loads(pickle.dumps(selection.definitions["Mine"])).name == "Mine"
    script = (
        "import pickle, sys; from streamav_utils import Scorer; found = pickle.load(sys.stdin.buffer).definitions;"
        "table = Scorer('test', [found['Mine'], found['M']]).table; print(table['Mine'].revision, table['M'].revision)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], input=cloudpickle.dumps(selection))
    assert printed.decode().split() == [selection.table[name].revision for name in ("Mine", "M")]


def test_results_hold_a_users_metric_whole_once_its_file_is_gone(tmp_path, steps):
    (tmp_path / "dark.py").write_text(
        "import streamav_utils as s\n@s.metric(direction='lower', range=(0, 255))\ndef Light(clip):\n"
        " return s.Result(clip.frames.mean(), events=[('dark', 0, 1)] * (clip.span.start_s == 0))"
    )
    options = ["--profile=test", "--interval=2", f"--metrics={tmp_path}/dark.py:Light", "--no-report"]
    assert main(["score", str(steps), f"--out={tmp_path}/out", *options]) == 0
    (tmp_path / "dark.py").unlink()
    study = load_study([tmp_path / "out"])
    assert (study.table["Light"].direction, study.table["Light"].range) == ("lower", (0, 255))
    assert study.scores.set_index("metric")["value"].to_dict() == pytest.approx(
        {"Light": 100, "Light-D": 160}, abs=2
    )
    assert pd.read_csv(tmp_path / "out/events.csv")[["kind", "start_s", "end_s"]].to_numpy().tolist() == [
        ["dark", 0, 1]
    ]
    assert "Light" not in (tmp_path / "out/leaderboard.csv").read_text()
