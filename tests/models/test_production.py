"""PQ on Audiobox Aesthetics' real weights."""

import json

import numpy as np
import pytest
import torch
from scipy.io import wavfile
from support.videos import ffmpeg, first_seconds, moving_frames, tone, write_video

from streamav_utils import Scorer
from streamav_utils.cache import Cache
from streamav_utils.models.catalogue import AUDIOBOX
from streamav_utils.models.checkpoints import read_state
from streamav_utils.models.weights import Library

RATE = 44_100
FRAMES = moving_frames(2, 8, (32, 32))
SOUND = tone(2, RATE) * np.abs(tone(2, RATE, 2, 1)) + np.random.default_rng(0).normal(0, 0.02, 2 * RATE)


@pytest.fixture(scope="module")
def scorer(tmp_path_factory):
    return Scorer("test", ["PQ"], cache=tmp_path_factory.mktemp("cache"))


def clip(path, sound, codec="pcm_s16le", frames=FRAMES):
    return write_video(path, frames, 8, sound, RATE, audio_codec=codec)


def test_every_way_of_storing_the_sound_gives_the_same_score(scorer, tmp_path):
    def pq(video, **options):
        return scorer.score(video, **options)["value"].item()

    plain, mute = clip(tmp_path / "plain.mkv", SOUND), clip(tmp_path / "mute.mkv", None)
    wavfile.write(tmp_path / "sound.wav", RATE, np.rint(SOUND * 32768).astype(np.int16))
    ffmpeg("-i", plain, "-map", "0:a", "-map", "0:v", "-c", "copy", tmp_path / "sound-first.mkv")
    found = {
        "stereo": pq(clip(tmp_path / "stereo.mov", [SOUND] * 2)),
        "flac": pq(clip(tmp_path / "flac.mkv", [SOUND] * 2, "flac")),
        "5.1": pq(clip(tmp_path / "surround.mkv", [SOUND] * 6, "flac")),
        "first": pq(tmp_path / "sound-first.mkv"),
        "sidecar": pq(mute, audio_path=tmp_path / "sound.wav"),
    }
    expected = pq(plain)
    assert found == pytest.approx(dict.fromkeys(found, expected), abs=0.002)
    assert abs(pq(clip(tmp_path / "clipped.mkv", np.clip(SOUND * 20, -1, 1))) - expected) > 0.1


def test_silence_is_scored_and_flagged(scorer, tmp_path):
    (row,) = scorer.score(clip(tmp_path / "a.mkv", SOUND * 0)).itertuples()
    assert (row.status, row.reason) == ("computed", "the sound is digital silence")
    assert json.loads(row.detail)["flag"] == "silent"


def test_a_20_ms_tail_is_unscored_and_the_rest_is_scored(tmp_path):
    rows = Scorer("test", ["PQ"], 1).score(clip(tmp_path / "a.mkv", SOUND[: round(1.02 * RATE)]))
    assert rows["status"].tolist() == ["computed", "not_applicable"]
    assert rows["reason"][1].startswith("too short: 0.02 s of sound")


@pytest.mark.reference
@pytest.mark.parametrize("seconds", [3.3, 10.02])
def test_short_windows_score_as_under_upstreams_padding_mask(scorer, tmp_path, seconds):
    from audiobox_aesthetics.model.aes import AesMultiOutput

    sound = np.rint(np.resize(SOUND, round(seconds * 16000)) * 32768).astype(np.int16)
    wavfile.write(tmp_path / "a.wav", 16000, sound)
    video = clip(tmp_path / "a.mkv", None, frames=moving_frames(11, 8, (32, 32)))
    upstream = AesMultiOutput(proj_num_layer=5, proj_ln=True, precision="32").eval()
    upstream.load_state_dict(read_state(Library(None, Cache()).fetch(*AUDIOBOX.weights)))
    padded = np.pad(sound / np.float32(32768), (0, -len(sound) % 160_000))
    waves = torch.tensor(padded).reshape(-1, 1, 160_000)
    mask = (torch.arange(waves.numel()) < len(sound)).reshape(waves.shape)
    with torch.no_grad():
        windows = upstream({"wav": waves, "mask": mask})["PQ"].numpy() * 1.51466 + 6.57505
    (row,) = scorer.score(video, audio_path=tmp_path / "a.wav").itertuples()
    assert json.loads(row.detail)["windows"] == pytest.approx(windows, abs=1e-3)
    assert row.value == pytest.approx(np.average(windows, weights=mask.sum(dim=(1, 2))), abs=1e-3)


@pytest.mark.reference
@pytest.mark.parametrize("system", ["real", "LoVA", "FoleyCrafter", "Diff-Foley"])
def test_real_soundtracks_match_the_official_package(scorer, shared, tmp_path, system):
    name = f"soundtracks/{system}/thunder.mp4"
    expected = json.loads((shared / "media/expected.json").read_text())["PQ"][name]
    video = first_seconds(shared / "media" / name, 30, tmp_path / name)
    found = scorer.score(video)["value"].tolist()
    found += Scorer("test", ["PQ"], 5).score(video)["value"].tolist()
    gaps = np.abs(np.subtract(found, [expected["first_30s"], *expected["5s_intervals"]]))
    assert gaps.max() < 0.002
