import numpy as np
import pytest
from support.judge_server import JudgeServer
from support.longav import verdict
from support.videos import moving_frames, write_video


@pytest.fixture
def server():
    with JudgeServer(verdict) as running:
        yield running


@pytest.fixture(scope="session")
def frames():
    return moving_frames(8, size=(96, 54))


@pytest.fixture(scope="session")
def video(tmp_path_factory, frames):
    """8 s of steady motion, with a lossless square wave of level 0.125."""
    wave = 0.125 * np.tile(np.repeat([1, -1], 40), 8 * 200)
    path = tmp_path_factory.mktemp("secret-system") / "secret-file.mov"
    return write_video(path, frames, sound=wave, audio_codec="pcm_s16le")


@pytest.fixture(scope="session")
def mute_video(tmp_path_factory, frames):
    return write_video(tmp_path_factory.mktemp("mute") / "mute.mp4", frames)
