"""Format 2 opens whole. `v2` is never regenerated: it is test_v1's videos, with scripted verdicts and imports."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from streamav_utils.cli import main
from streamav_utils.store import load_results


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "v2/results", tmp_path / "results"))


def test_own_and_imported_metrics_open_with_their_definitions(stored):
    results = load_results(stored)
    dark = results.observations.query("model_id == 'dark'").groupby("metric")["value"].agg(list)
    assert dark["Lit"] == pytest.approx([1, 4 / 6])  # two of the second interval's six frames are black
    assert (dark["Smoothness"], dark["VQ"]) == ([0.7], [4, 4])
    assert (results.table["Lit"].range, results.table["Smoothness"].direction) == ((0, 1), "higher")
    assert set(results.imported["imported_from"]) == {"scripted"}
    assert len(results.verdicts("dark", "stripes")) == 2


def test_the_tables_can_be_merged_again_from_the_records(stored):
    before = load_results(stored).observations
    (stored / "records/.unpublished").touch()
    (stored / "observations.parquet").unlink()
    pd.testing.assert_frame_equal(load_results(stored).observations[before.columns], before)


def test_a_replaced_score_can_be_restored(stored):
    def boundaries():
        return load_results(stored).series("dark", "stripes").query("signal == 'NBC'")["time_s"].tolist()

    assert boundaries() == [2, 2.5, 3, 3.5, 4]
    assert main(["restore", str(stored), "last"]) == 0
    assert boundaries() == [2, 3, 4]
