import ssl
from contextlib import chdir
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
# Each of several hundred judge clients would read all the trusted certificates again.
ssl.create_default_context = cache(ssl.create_default_context)


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test sees the user's cache, keys or dataset."""
    monkeypatch.setenv("STREAMAV_CACHE", str(tmp_path_factory.mktemp("cache")))
    for name in (
        "GEMINI_API_KEY",
        "GOOGLE_API_KEY",
        "OPENAI_API_KEY",
        "STREAMAV_DATASET_ROOT",
        "STREAMAV_PROFILE",
        "STREAMAV_WORKDIR",
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def own_notebook_state():
    """No test inherits what a notebook's cells leave: open figures, a style, pandas' options and a folder."""
    plt.close("all")
    plt.switch_backend("agg")
    options = ["display.max_colwidth", "display.width", "display.max_columns", "display.html.use_mathjax"]
    with plt.rc_context(), pd.option_context({name: pd.get_option(name) for name in options}), chdir("."):
        yield


@pytest.fixture
def without_findings(monkeypatch):
    """`streamav score` leaves out the findings, which are a third of its time on a tiny clip."""
    monkeypatch.setattr("streamav_utils.cli.score._print_findings", lambda *_: [])


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    assert folder.is_dir(), "the reference tests need the reference material in ../shared"
    return folder
