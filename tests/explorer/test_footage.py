import av
import numpy as np
import pytest
from support.explorer import number_of, numbered_frames, rollout, write_results
from support.videos import ffmpeg, tone, write_video

from streamav_utils.errors import InputError
from streamav_utils.explorer import Explorer, RolloutView, footage
from streamav_utils.media import Frames, Sound, probe, read
from streamav_utils.timeline import Span


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """20 s of numbered frames, silent but for a 1 kHz tone from 12 to 13 s."""
    sound = np.concatenate([np.zeros(12 * 16000), tone(1, hz=1000, level=0.5), np.zeros(7 * 16000)])
    path = tmp_path_factory.mktemp("card") / "card.mp4"
    return write_video(path, numbered_frames(320), sound=sound, audio_codec="flac")


def contents(path):
    media = probe(path)
    pictures, sound = read(media, Frames(range(len(media.frame_times))), Sound(Span(0, media.duration_s)))
    loud = np.flatnonzero(np.abs(sound[0]) > 0.2) / media.audio.rate
    return list(map(number_of, pictures)), (loud[0], loud[-1])


def opened(tmp_path, video, **case):
    return Explorer(write_results(tmp_path / "out", rollout("a", "x", video=video, **case))).open("a", "x")


def test_each_thumbnail_is_from_its_slot_and_one_from_the_focus(card):
    strip = footage.filmstrip(probe(card), Span(0, 20), 10, 7.3)
    assert [number_of(picture) for _, _, picture in strip] == [time_s * 16 for _, time_s, _ in strip]
    assert [time_s // 2 for _, time_s, _ in strip] == list(range(10))
    assert strip[3][1] == 7.25


@pytest.mark.parametrize("span", [Span(0, 20), Span(11, 14)])
def test_the_spectrogram_places_a_tone(card, span):
    decibels = footage.spectrogram(probe(card), span)
    band = np.searchsorted(footage.BAND_EDGES_HZ, 1000) - 1
    times = span.start_s + (np.arange(decibels.shape[1]) + 0.5) / decibels.shape[1] * span.duration_s
    assert times[decibels[band] > -20][[0, -1]] == pytest.approx([12, 13], abs=0.05)
    assert np.nanmax(decibels) == pytest.approx(-6.0, abs=0.5)
    assert np.isnan(decibels[footage.BAND_EDGES_HZ[:-1] > 8000]).all()


def test_the_excerpt_is_h264_and_aac_with_picture_and_sound_in_place(card, tmp_path):
    (tmp_path / "excerpt.mp4").write_bytes(footage.player_clip(probe(card), Span(11, 14)))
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
    (pictures,) = read(clip, Frames(range(len(clip.frame_times))))
    assert (list(map(number_of, pictures)), clip.audio) == (list(range(30, 60)), None)


def test_a_view_can_be_made_from_its_public_fields(card, tmp_path):
    view = opened(tmp_path, card)
    made = RolloutView(view.case, view.observations, view.events, view.series, view.verdicts, view.media, "")
    figure = Explorer(tmp_path / "out").plot(made)
    assert sum(len(axes.images) for axes in figure.axes) == 2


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


@pytest.mark.parametrize("hashed", [True, False])
def test_one_systems_folder_never_stands_for_another(tmp_path, hashed):
    rollouts = []
    for system, count in (("a", 16), ("b", 32)):
        moved = write_video(tmp_path / "new" / system / "x.mp4", numbered_frames(count))
        scored = {"content_hash": probe(moved).content_hash} if hashed else {}
        rollouts.append(rollout(system, "x", video=tmp_path / "old" / system / "x.mp4", **scored))
    explorer = Explorer(write_results(tmp_path / "out", *rollouts), videos=tmp_path / "new/a")
    assert explorer.open("a", "x").media.duration_s == 1
    with pytest.raises(InputError, match="not the one that was scored for b"):
        explorer.open("b", "x").export(0, 1, tmp_path / "clip.mp4")


def test_a_renamed_folder_is_recognised_by_its_content_and_brings_its_sound(card, tmp_path):
    moved = write_video(tmp_path / "renamed/x.mp4", numbered_frames(16))
    ffmpeg("-i", card, "-t", 1, tmp_path / "renamed/x.wav")
    scored = {
        "content_hash": probe(moved, moved.with_suffix(".wav")).content_hash,
        "audio_path": "/old/a/x.wav",
    }
    folder = write_results(tmp_path / "out", rollout("a", "x", video="/old/a/x.mp4", **scored))
    view = Explorer(folder, videos=moved.parent).open("a", "x")
    assert view.warning == "" and view.media.audio


def test_the_papers_figure_has_each_systems_frames_under_their_prompts(card, tmp_path):
    short = write_video(tmp_path / "short.mp4", numbered_frames(160))
    updates = [{"prompt_id": "P1", "start_s": 8, "prompt": "Rain costs $5 or $6."}]
    videos = {"m@1000": card, "m@500": short, "other": None}
    rollouts = [rollout(name, "x", video=video, updates=updates) for name, video in videos.items()]
    explorer = Explorer(write_results(tmp_path / "out", *rollouts))
    figure = explorer.plot_frames("x", times=[0, 7, 9, 20])
    figure.draw_without_rendering()
    (axes,) = figure.axes
    assert [number_of(image.get_array()) for image in axes.images] == [0, 112, 144, 0, 112, 144, 319]
    texts = {text.get_text(): text.get_position() for text in axes.texts}
    assert texts["m@500"][1] < texts["m@1000"][1] < texts["these results name no video"][1]
    assert texts["7 s"][0] < texts["From 8 s: Rain costs $5 or $6."][0] < texts["9 s"][0]
    assert len(explorer.plot_frames("x", "m@1000").axes[0].images) == 6
    with pytest.raises(InputError, match="from 0 to 20"):
        explorer.plot_frames("x", times=[30])


def test_a_switch_after_the_end_gets_no_frames(card, tmp_path):
    updates = [{"prompt_id": f"P{at}", "start_s": at, "prompt": "Next."} for at in (10, 240)]
    explorer = Explorer(write_results(tmp_path, rollout("a", "x", video=card, updates=updates)))
    (axes,) = explorer.plot_frames("x").axes
    assert [number_of(image.get_array()) / 16 for image in axes.images] == [2, 5, 9, 12, 15, 19]


def test_a_replaced_video_is_shown_as_it_is_now_with_a_warning(tmp_path):
    video = write_video(tmp_path / "x.mp4", numbered_frames(16))
    scored = {"content_hash": probe(video).content_hash, "seconds": 1.0}
    assert opened(tmp_path, video, **scored).warning == ""
    write_video(video, numbered_frames(32))
    view = opened(tmp_path, video, **scored)
    assert view.media.duration_s == 2 and "has changed since it was scored" in view.warning
