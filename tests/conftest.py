import ssl
from functools import cache
from pathlib import Path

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


@pytest.fixture
def without_findings(monkeypatch):
    """`streamav score` leaves out the findings, which are a third of its time on a tiny clip."""
    monkeypatch.setattr("streamav_utils.cli.score._print_findings", lambda *_: [])


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    assert folder.is_dir(), "the reference tests need the reference material in ../shared"
    return folder
