import av
import numpy as np
import pytest
from support.explorer import number_of, numbered_frames, rollout, write_results
from support.videos import ffmpeg, tone, write_video

from streamav_utils.errors import InputError
from streamav_utils.explorer import Explorer, _footage, _frames
from streamav_utils.media import Frames, Sound, probe, read
from streamav_utils.timeline import Span

WANTED = [0, 0, 3, 31, 32, 33, 95, 96, 200, 250, 255, 256, 319]


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """20 s of numbered frames, silent but for a 1 kHz tone from 12 to 13 s."""
    sound = np.concatenate([np.zeros(12 * 16000), tone(1, hz=1000, level=0.5), np.zeros(7 * 16000)])
    path = tmp_path_factory.mktemp("card") / "card.mp4"
    return write_video(path, numbered_frames(320), sound=sound, audio_codec="flac")


def numbers(media, indices):
    return [number_of(frame.rgb()) for frame in _frames.frames_at(media, indices)]


def contents(path):
    media = probe(path)
    pictures, sound = read(media, Frames(range(len(media.frame_times))), Sound(Span(0, media.duration_s)))
    loud = np.flatnonzero(np.abs(sound[0]) > 0.2) / media.audio.rate
    return list(map(number_of, pictures)), (loud[0], loud[-1])


def opened(tmp_path, video, **case):
    return Explorer(write_results(tmp_path / "out", rollout("a", "x", video=video, **case))).open("a", "x")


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
    monkeypatch.setattr(_frames, "_frames", lambda media: pytest.fail("decoded from the start"))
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
    shown = [frame.rgb() for frame in _frames.frames_at(media, indices)]
    assert np.array_equal(shown, *read(media, Frames(indices)))


def test_each_thumbnail_is_from_its_slot_and_one_from_the_focus(card):
    strip = _footage.filmstrip(probe(card), Span(0, 20), 10, 7.3)
    assert [number_of(picture) for _, _, picture in strip] == [time_s * 16 for _, time_s, _ in strip]
    assert [time_s // 2 for _, time_s, _ in strip] == list(range(10))
    assert strip[3][1] == 7.25


@pytest.mark.parametrize("span", [Span(0, 20), Span(11, 14)])
def test_the_spectrogram_places_a_tone(card, span):
    decibels = _footage.spectrogram(probe(card), span)
    band = np.searchsorted(_footage.BAND_EDGES_HZ, 1000) - 1
    times = span.start_s + (np.arange(decibels.shape[1]) + 0.5) / decibels.shape[1] * span.duration_s
    assert times[decibels[band] > -20][[0, -1]] == pytest.approx([12, 13], abs=0.05)
    assert np.nanmax(decibels) == pytest.approx(-6.0, abs=0.5)
    assert np.isnan(decibels[_footage.BAND_EDGES_HZ[:-1] > 8000]).all()


def test_the_excerpt_is_h264_and_aac_with_picture_and_sound_in_place(card, tmp_path):
    (tmp_path / "excerpt.mp4").write_bytes(_footage.excerpt(probe(card), Span(11, 14)))
    frames, loud = contents(tmp_path / "excerpt.mp4")
    assert frames == list(range(176, 224))
    assert loud == pytest.approx((1, 2), abs=0.01)
    with av.open(tmp_path / "excerpt.mp4") as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]


def test_export_takes_sidecar_sound_and_odd_sizes_and_writes_nothing_else(card, tmp_path, monkeypatch):
    video = write_video(tmp_path / "in" / "-it's 雲.mp4", numbered_frames(320, (97, 65)))
    ffmpeg("-i", card, "-ac", 2, tmp_path / "in" / "sound.wav")
    view = opened(tmp_path, video, audio_path=str(tmp_path / "in" / "sound.wav"))
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.rglob("*"))
    frames, loud = contents(view.export(11, 14, "-clip.mp4"))
    assert frames == list(range(176, 224))
    assert loud == pytest.approx((1, 2), abs=0.01)
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "-clip.mp4"}


def test_export_of_a_mute_video_stops_at_its_end(tmp_path):
    view = opened(tmp_path, write_video(tmp_path / "mute.mp4", numbered_frames(60), fps=30000 / 1001))
    clip = probe(view.export(1, 99, tmp_path / "clip.mp4"))
    assert (numbers(clip, range(len(clip.frame_times))), clip.audio) == (list(range(30, 60)), None)


def test_export_refuses_what_it_cannot_do(card, tmp_path):
    view = opened(tmp_path, card)
    for arguments, cause in [
        ((25, 30, tmp_path / "a.mp4"), "holds no frame"),
        ((0, 1, tmp_path / "a.gif"), "must end in .mp4"),
        ((0, 1, card), "is the rollout itself"),
        ((0, 1, card / "a.mp4"), "cannot export"),
    ]:
        with pytest.raises(InputError, match=cause):
            view.export(*arguments)


def test_moved_videos_are_found_by_the_longest_ending(tmp_path):
    for name, count in (("new/a/x.mp4", 32), ("new/x.mp4", 16)):
        write_video(tmp_path / name, numbered_frames(count))
    folder = write_results(tmp_path / "out", rollout("a", "x", video=tmp_path / "old/a/x.mp4"))
    lost, found = (Explorer(folder, videos=where).open("a", "x") for where in (None, tmp_path / "new"))
    assert lost.media is None and "set `videos`" in lost.warning
    assert found.media.duration_s == 2


def test_a_replaced_video_is_shown_as_it_is_now_with_a_warning(tmp_path):
    video = write_video(tmp_path / "x.mp4", numbered_frames(16))
    scored = {"content_hash": probe(video).content_hash, "seconds": 1.0}
    assert opened(tmp_path, video, **scored).warning == ""
    write_video(video, numbered_frames(32))
    view = opened(tmp_path, video, **scored)
    assert view.media.duration_s == 2 and "has changed since it was scored" in view.warning
