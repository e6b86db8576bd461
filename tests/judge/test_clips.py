"""The clips themselves: the right samples, on the right clock, whatever the source."""

import numpy as np
import pytest
from support.judge_server import Medium
from support.videos import ffmpeg, moving_frames, write_video

from streamav_utils.media import Soundtrack, mux, probe, read
from streamav_utils.media.clips import Picture
from streamav_utils.timeline import Span

RATE = 16000
SPAN = Span(2.0, 4.0)


def beep(channels=1, seconds=5):
    """Silence, but for a tone from 3.0 to 3.2 s."""
    time_s = np.arange(round(seconds * RATE)) / RATE
    return np.tile(0.5 * np.sin(2 * np.pi * 500 * time_s) * ((time_s >= 3) & (time_s < 3.2)), (channels, 1))


def beep_s(clip):
    samples, rate = Medium("", clip).sound()
    return np.argmax(np.abs(samples[0]) > 0.15) / rate


@pytest.mark.parametrize(
    ("name", "codec", "channels"),
    [("a.mp4", "aac", 2), ("a.mkv", "flac", 1), ("a.mkv", "pcm_s16le", 2), ("a.mp4", "aac", 6)],
)
def test_sound_keeps_its_time_in_every_form(tmp_path, name, codec, channels):
    video = write_video(tmp_path / name, moving_frames(5, 4), 4, beep(channels), RATE, audio_codec=codec)
    taps = Picture(SPAN), Soundtrack(SPAN), Soundtrack(SPAN, "wav", rate=8000, mono=True)
    picture, aac, wav = read(probe(video), *taps)
    assert [beep_s(clip) for clip in (aac, wav, mux(picture, aac))] == pytest.approx([1, 1, 1], abs=0.005)
    samples, rate = Medium("", wav).sound()
    assert (samples.shape, rate) == ((1, 16000), 8000)
    assert Medium("", picture).sound() is None
    assert Medium("", mux(picture, aac)).frames()[0] == [0, 0.5, 1, 1.5]


def test_aac_is_copied_and_tags_are_not(tmp_path):
    plain = write_video(tmp_path / "a.mp4", moving_frames(5, 4), 4, beep(), RATE)
    tags = ["-metadata", "title=MySystem", "-metadata:s", "handler_name=MySystem"]
    ffmpeg("-i", plain, "-c", "copy", *tags, tmp_path / "tagged.mp4")
    picture, sound = read(probe(tmp_path / "tagged.mp4"), Picture(SPAN), Soundtrack(SPAN, bit_rate=8000))
    source = Medium("", plain.read_bytes()).sound()[0][:, 2 * RATE : 4 * RATE]
    assert np.abs(Medium("", sound).sound()[0][:, : 2 * RATE] - source).max() < 0.005
    assert b"MySystem" not in sound + mux(picture, sound)


def test_late_and_short_sound_is_padded(tmp_path):
    plain = write_video(
        tmp_path / "a.mkv", moving_frames(5, 4), 4, beep(seconds=3.3), RATE, audio_codec="flac"
    )
    late = tmp_path / "late.mkv"
    ffmpeg("-i", plain, "-itsoffset", 0.5, "-i", plain, "-map", "0:v", "-map", "1:a", "-c", "copy", late)
    (wav,) = read(probe(late), Soundtrack(Span(0.0, 5.0), "wav"))
    assert beep_s(wav) == pytest.approx(3.5, abs=0.005)
    assert Medium("", wav).sound()[0].shape == (1, 5 * RATE)


def test_a_sidecar_replaces_the_sound(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(5, 4), 4, 0 * beep(), RATE)
    ffmpeg(
        "-i", write_video(tmp_path / "b.mp4", moving_frames(5, 4), 4, beep(), RATE), "-vn", tmp_path / "b.m4a"
    )
    (sound,) = read(probe(video, tmp_path / "b.m4a"), Soundtrack(SPAN))
    assert beep_s(sound) == pytest.approx(1, abs=0.005)


def test_frames_are_those_that_ffmpeg_picks_in_their_own_colours(tmp_path):
    frames = moving_frames(2)
    (picture,) = read(probe(write_video(tmp_path / "a.mp4", frames)), Picture(Span(0.0, 2.0)))
    errors = [
        np.abs(frames.astype(float) - frame).mean(axis=(1, 2, 3)) for frame in Medium("", picture).frames()[1]
    ]
    assert [error.argmin() for error in errors] == [3, 11, 19, 27]
    assert max(error.min() for error in errors) < 8  # of 255, on a fine texture
