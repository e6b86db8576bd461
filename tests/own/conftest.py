import numpy as np
import pytest
from support.videos import tone, write_video


@pytest.fixture(scope="session")
def steps(tmp_path_factory):
    """Six seconds at 8 fps and 64x48. Second n is flat grey at 40 n. The sound is a tone of amplitude 0.3."""
    frames = np.repeat(np.arange(6, dtype=np.uint8) * 40, 8)[:, None, None, None] * np.ones(
        (48, 64, 3), np.uint8
    )
    path = tmp_path_factory.mktemp("system") / "steps.mkv"
    return write_video(path, frames, 8, np.stack([tone(6)] * 2), audio_codec="pcm_s16le", crf=0)


@pytest.fixture(scope="session")
def mute(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("system") / "mute.mp4", np.zeros((16, 48, 64, 3), np.uint8), 8)
