"""Every metric is one function under `@metric`, from which the tables derive."""

import inspect
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.videos import moving_frames, write_video

import streamav_utils
from streamav_utils import Scorer, cases, media, store
from streamav_utils.longav.table import MODES, definitions
from streamav_utils.metrics import quality
from streamav_utils.metrics.table import DEFINITIONS, METRICS, OFFICIAL
from streamav_utils.usercode.fingerprint import Fingerprint

ROOT = Path(__file__).parents[2]


def test_the_32_are_in_the_official_order():
    assert " ".join(OFFICIAL) == (
        "VA VQ PQ AQ AVAlign AVSync NBC FPS TTFC VIF AIF VID AID VA-D VQ-D PQ-D AQ-D SC BC AVAlign-D AVSync-D "
        "VUF AUF PVC PAC PVUAR PAUAR PVRL PARL VSR ASR HDF"
    )


@pytest.mark.parametrize("table", [DEFINITIONS, *map(definitions, MODES)], ids=["StreamAV-Bench", *MODES])
def test_a_metrics_name_leads_to_its_function(table):
    for name, definition in table.items():
        source = inspect.getsource(definition.drift_of or definition)
        assert (
            source.startswith("@metric(")
            and f"def {(definition.drift_of or definition).name.replace('-', '_')}(" in source
        ), name
        assert Path(inspect.getfile(definition.function)).parent == ROOT / "streamav_utils/metrics"


def test_the_docs_table_is_the_one_that_the_metrics_define():
    script = runpy.run_path(str(ROOT / "docs/metric_table.py"))
    page = script["updated_page"]()
    assert all(f"[{name}](" in page for name in METRICS)
    assert page == script["PAGE"].read_text(encoding="utf-8"), "run `make docs`"


def test_a_built_in_metric_takes_one_edit_to_one_file(tmp_path):
    shutil.copytree(ROOT / "streamav_utils", tmp_path / "streamav_utils")
    with (tmp_path / "streamav_utils/metrics/diagnostics.py").open("a") as file:
        file.write(
            '\n@metric(**_PICTURE)\ndef Length(clip):\n    """Length."""\n    return Result(clip.features.duration_s)\n'
            '\n@metric(family=DIAGNOSTICS, per="whole", fps=1)\ndef Count(clip):\n    return len(clip.frames)\n'
        )
    video = write_video(tmp_path / "a.mp4", moving_frames(3))
    Scorer({}, ["Freeze"]).score(video)  # what the cache holds from before the edit lacks the new value
    program = (
        "import streamav_utils as s; m = s.means(s.Scorer({}).score('a.mp4')); print(m['Length'], m['Count'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "3.0 3.0\n"


def test_a_built_in_function_selects_its_metric():
    assert Scorer("laptop", [quality.PQ]).metrics == ["PQ"]


def test_a_copy_of_a_built_in_metric_is_the_users_own(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from streamav_utils.metrics.continuity import *\n"
        + inspect.getsource(DEFINITIONS["NBC"]).replace("def NBC", "def MyNBC").replace('"NBC"', '"MyNBC"')
    )
    frames = moving_frames(6)
    frames[40:50] = 0
    scorer = Scorer("laptop", ["NBC", tmp_path / "mine.py"])
    rows = scorer.score(write_video(tmp_path / "a.mp4", frames), chunks=(9, 12))
    assert (
        rows["metric"].tolist() == ["NBC", "MyNBC"] and np.ptp(rows["value"]) == 0 and rows["value"][0] < 100
    )
    assert scorer.table["MyNBC"].family == "Your own metrics" and rows["evaluator"][1].startswith(
        "your own code"
    )


def test_the_documented_names_have_the_digest_that_stored_scores_hold():
    """A user's metric is fingerprinted through the names that it uses, so moving one must not look like an edit."""
    names = [getattr(streamav_utils, name) for name in ("Result", "Clip", "metric", "Scorer")]
    names += [media.from_arrays, store.load_results, cases.Case, cases.Update, streamav_utils]
    assert Fingerprint(names).digest[:12] == "370dda08f263"
