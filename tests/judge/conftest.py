import pytest
from support.judge_cases import clock_video
from support.judge_server import JudgeServer


@pytest.fixture
def server():
    with JudgeServer() as running:
        yield running


@pytest.fixture(params=["gemini", "openai"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def long_video(tmp_path_factory):
    return clock_video(tmp_path_factory.mktemp("secret-system") / "secret-file.mp4", 180)


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Twelve seconds, for intervals of two."""
    return clock_video(tmp_path_factory.mktemp("system") / "clip.mp4", 12)


@pytest.fixture(scope="session")
def mute_video(tmp_path_factory):
    return clock_video(tmp_path_factory.mktemp("system") / "mute.mp4", 12, sound=False)
