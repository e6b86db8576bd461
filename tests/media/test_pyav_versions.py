"""What differs between PyAV 18, which Python 3.11 gets, and later versions."""

from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils.media import (
    Encoding,
    Frames,
    Sound,
    Soundtrack,
    VideoWriter,
    from_arrays,
    probe,
    read,
    through_aac,
    write_playable,
)
from streamav_utils.timeline import Span

RATE = 16000
WHOLE = Span(0, 2)
FRAMES = moving_frames(2, size=(96, 64))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_file_whose_tags_are_not_utf8_reads_like_any_other(tmp_path, suffix):
    source = write_video(tmp_path / "source.mp4", FRAMES, sound=tone(2))
    plain, odd = tmp_path / f"plain.{suffix}", tmp_path / f"odd.{suffix}"
    tags = [
        "-metadata",
        "title=CafeTag",
        "-metadata:s",
        "title=CafeTag",
        "-metadata:s",
        "handler_name=CafeTag",
    ]
    ffmpeg("-i", source, "-c", "copy", *tags, plain)
    assert plain.read_bytes().count(b"CafeTag") >= 3
    odd.write_bytes(plain.read_bytes().replace(b"CafeTag", b"Caf\xe9\xff\xfeg"))

    taps = Frames(range(32)), Sound(WHOLE), Soundtrack(WHOLE)
    np.testing.assert_equal(read(probe(odd), *taps), read(probe(plain), *taps))
    write_playable(probe(odd), tmp_path / "copy.mp4")
    assert b"Caf" not in (tmp_path / "copy.mp4").read_bytes()


def for_synchformer(sound, path):
    return through_aac(sound, RATE, RATE)


def as_a_trial_clip(sound, path):
    with VideoWriter(path, (96, 64), 16, RATE, len(sound), Encoding(sound="aac")) as writer:
        writer.add_sound(sound)
        writer.add_frames(FRAMES)
    return read(probe(path), Sound(WHOLE))[0]


def for_a_judge_or_a_viewer(sound, path):
    media = from_arrays(FRAMES, 16, sound, RATE)
    write_playable(media, path)
    return read(probe(path), Sound(WHOLE))[0]


def burst(channels):
    sound = np.zeros((channels, 2 * RATE), np.float32)
    sound[:, RATE : RATE + 800] = np.random.default_rng(0).uniform(-0.8, 0.8, (channels, 800))
    return sound


def tone_with_a_gap(channels):
    sound = np.tile(0.3 * np.sin(2 * np.pi * 600 * np.arange(2 * RATE) / RATE), (channels, 1))
    sound[:, RATE // 2 : RATE + 148] = 0
    return sound.astype(np.float32)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("encode", [for_synchformer, as_a_trial_clip, for_a_judge_or_a_viewer])
@pytest.mark.parametrize("make", [burst, tone_with_a_gap])
def test_digital_silence_comes_through_aac(tmp_path, make, encode, channels):
    sound = make(channels)
    # Nothing can interrupt an encoder that hangs, but a thread can be left behind.
    with ThreadPool(1) as pool:
        heard = pool.apply_async(encode, (sound, tmp_path / "a.mp4")).get(timeout=120)
    assert np.corrcoef(heard[:, : 2 * RATE].ravel(), sound.ravel())[0, 1] > 0.9


@pytest.mark.parametrize("rate", [8000, 44100])
def test_aac_sound_ends_where_it_was_cut_and_not_with_its_padding(tmp_path, rate):
    video = write_video(tmp_path / "a.mp4", FRAMES, sound=tone(1.7, rate), rate=rate)
    assert probe(video).audio.end_s == pytest.approx(1.7, abs=0.001)
