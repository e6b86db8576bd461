"""Chosen frames and excerpts are the pictures that scoring sees, with their sound in place."""

import av
import numpy as np
import pytest
from support.explorer import number_of, numbered_frames
from support.videos import ffmpeg, tone, write_video

from streamav_utils.errors import InputError
from streamav_utils.media import (
    Frames,
    Sound,
    decoding,
    excerpt,
    frames_at,
    from_arrays,
    pictures_at,
    probe,
    read,
    write_playable,
)
from streamav_utils.media.clips import _heading, clip_frames
from streamav_utils.timeline import Span

WANTED = [0, 0, 3, 31, 32, 33, 95, 96, 200, 250, 255, 256, 319]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """20 s of numbered frames, silent but for a 1 kHz tone from 12 to 13 s."""
    sound = np.concatenate([np.zeros(12 * 16000), tone(1, hz=1000, level=0.5), np.zeros(7 * 16000)])
    path = tmp_path_factory.mktemp("card") / "card.mp4"
    return write_video(path, numbered_frames(320), sound=sound, audio_codec="flac")


def numbers(media, indices):
    return [number_of(frame.rgb()) for frame in frames_at(media, indices)]


def contents(path):
    media = probe(path)
    pictures, sound = read(media, Frames(range(len(media.frame_times))), Sound(Span(0, media.duration_s)))
    loud = np.flatnonzero(np.abs(sound[0]) > 0.2) / media.audio.rate
    return list(map(number_of, pictures)), (loud[0], loud[-1])


@pytest.mark.parametrize(
    "name, options",
    [
        ("b_frames.mp4", "-g 32 -bf 3 -x264-params b-adapt=0:scenecut=0"),
        ("open_groups.mp4", "-g 32 -bf 3 -x264-params open-gop=1:b-adapt=0:scenecut=0"),
        ("one_keyframe.mkv", "-x264-params keyint=infinite:scenecut=0"),
        ("late_start.ts", "-g 32"),
        ("vp9.webm", "-g 32 -deadline realtime -cpu-used 8"),
        ("mpeg4.avi", "-g 32 -q:v 2"),
    ],
)
def test_the_short_cut_finds_every_frame(card, tmp_path, monkeypatch, name, options):
    ffmpeg("-i", card, "-an", *options.split(), tmp_path / name)
    monkeypatch.setattr(decoding, "all_frames", lambda media: pytest.fail("decoded from the start"))
    media = probe(tmp_path / name)
    assert numbers(media, WANTED) == WANTED
    assert numbers(media, [95, 300]) == [95, 300]


def test_an_edit_list_that_hides_the_first_keyframe(card, tmp_path):
    ffmpeg("-ss", 1, "-i", card, "-an", "-c", "copy", tmp_path / "cut.mp4")
    assert numbers(probe(tmp_path / "cut.mp4"), [0, 5, 290]) == [16, 21, 306]


def test_an_index_that_calls_every_frame_a_keyframe(card, tmp_path):
    ffmpeg("-i", card, "-an", "-c:v", "mpeg4", "-g", 100, "-q:v", 2, tmp_path / "true.mp4")
    (tmp_path / "lying.mp4").write_bytes((tmp_path / "true.mp4").read_bytes().replace(b"stss", b"free"))
    assert numbers(probe(tmp_path / "lying.mp4"), [150, 251]) == [150, 251]


@pytest.mark.reference
def test_a_broken_seek_index_gives_the_frames_that_were_scored(shared):
    media, indices = probe(shared / "media/footage/cockatoo_silent_badseek.mp4"), (80, 150, 200)
    shown = [frame.rgb() for frame in frames_at(media, indices)]
    assert np.array_equal(shown, *read(media, Frames(indices)))


def test_pictures_by_time_in_any_order(card, tmp_path):
    ffmpeg("-i", card, "-an", "-t", 8, "-c:v", "libx264", tmp_path / "unstamped.avi")
    for media in (probe(card), probe(tmp_path / "unstamped.avi"), from_arrays(numbered_frames(128), 16)):
        assert list(map(number_of, pictures_at(media, [7.3, 0, 7.3, 2]))) == [116, 0, 116, 32]


def test_an_excerpt_has_picture_and_sound_in_place(card, tmp_path):
    (tmp_path / "a.mp4").write_bytes(excerpt(probe(card), Span(11, 14)))
    frames, loud = contents(tmp_path / "a.mp4")
    assert frames == list(range(176, 224)) and loud == pytest.approx((1, 2), abs=0.01)
    (tmp_path / "fast.mp4").write_bytes(excerpt(probe(card), Span(11, 14), speed=3))
    fast = probe(tmp_path / "fast.mp4")
    assert (numbers(fast, range(16)), fast.duration_s, fast.audio) == (list(range(177, 224, 3)), 1, None)
    with pytest.raises(InputError, match="nothing to show"):
        excerpt(probe(card), Span(30, 40))


def test_a_fast_excerpt_shows_the_time_in_the_source(card):
    clip = excerpt([probe(card)] * 2, Span(11, 14), labels=["a", "b"], speed=3, crf=10)
    clock = list(clip_frames(clip))[8][1][:-64, -72:].astype(int)
    written = {time_s: _heading([f"at {time_s} s"], [(72, 64)]) for time_s in (0.5, 11.0, 11.5, 12.5)}
    assert [time_s for time_s, picture in written.items() if np.abs(picture - clock).max() < 60] == [12.5]


def test_videos_side_by_side_under_their_labels(card, tmp_path):
    long, short = probe(card), from_arrays(numbered_frames(100), 8)
    (tmp_path / "a.mp4").write_bytes(excerpt([short, long], Span(12, 13), labels=["short", ""]))
    both = probe(tmp_path / "a.mp4")
    early, late = pictures_at(both, [0.25, 0.75])
    bar = both.height - long.height
    assert (both.width, both.fps, both.audio.end_s) == (2 * long.width, 16, 1)
    assert list(map(number_of, np.hsplit(early[bar:], 2))) == [98, 196]
    assert late[bar + 4 :, : long.width - 4].max() < 12
    assert early[: bar - 2, : long.width].max() > 200 and early[: bar - 2, long.width :].max() < 40


@pytest.mark.parametrize(
    ("name", "options", "copied"),
    [
        ("a.mp4", "-c:v libx264 -c:a aac", True),
        ("a.mkv", "-c:v libx264 -c:a flac -output_ts_offset 7", True),
        ("a.ts", "-c:v libx264 -c:a aac", True),
        ("a.avi", "-c:v libx264 -c:a pcm_s16le", False),
        ("a.mov", "-c:v libx264 -pix_fmt yuv444p -c:a aac", False),
    ],
)
def test_a_playable_copy_has_the_same_frames_and_none_of_the_tags(card, tmp_path, name, options, copied):
    ffmpeg("-ss", 11, "-i", card, "-t", 4, *options.split(), "-metadata", "title=SECRET", tmp_path / name)
    media, target = probe(tmp_path / name), tmp_path / "playable.mp4"
    write_playable(media, target, end_s=3)
    frames, loud = contents(target)
    assert frames[:48] == list(range(176, 224)) and len(frames) <= 52
    assert loud == pytest.approx((1, 2), abs=0.01) and b"SECRET" not in target.read_bytes()
    assert not copied or np.array_equal(*(read(m, Frames(range(48)))[0] for m in (media, probe(target))))
    with av.open(target) as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        assert container.streams.video[0].codec_context.pix_fmt == "yuv420p"
