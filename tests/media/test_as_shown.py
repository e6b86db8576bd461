"""Time and shape come from what a player would show, and what is suspect is said."""

import io
import os
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from scipy.io import wavfile
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils import Scorer
from streamav_utils.cache import Cache
from streamav_utils.errors import MediaError
from streamav_utils.files import digest, file_digest
from streamav_utils.media import (
    Frames,
    MediaChanged,
    Picture,
    Sound,
    Soundtrack,
    decode,
    probe,
    probing,
    read,
)
from streamav_utils.timeline import Span

NUMBERED = [np.full((48, 64, 3), 16 + 4 * index, np.uint8) for index in range(48)]


def numbers(media):
    (frames,) = read(media, Frames(range(len(media.frame_times))))
    return np.round((frames.mean(axis=(1, 2, 3)) - 16) / 4).astype(int).tolist()


def animation(path, frames, duration=100):
    """As Pillow saves it: equal frames become one long frame."""
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=duration, lossless=True)
    return path


def scores(video, metrics, tmp_path, **options):
    return (
        Scorer("test", metrics, interval=8, cache=tmp_path / "cache")
        .score(video, **options)
        .set_index("metric")
    )


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(
        tmp_path_factory.mktemp("clip") / "clip.mp4", moving_frames(8, size=(96, 64)), sound=tone(8)
    )


@pytest.mark.parametrize("suffix", ["gif", "webp", "png"])
@pytest.mark.parametrize(
    "shown",
    [
        [*range(40), *[39] * 40],
        [*[0] * 79, 1],
        [0, *[1] * 79],
        [*range(20), *[19] * 30, *range(20, 48), 47, 47],
    ],
    ids=["held to the end", "held from the start", "two pictures", "held twice"],
)
def test_a_held_frame_lasts_its_own_duration(tmp_path, suffix, shown):
    media = probe(animation(tmp_path / f"a.{suffix}", [NUMBERED[index] for index in shown]))
    assert (media.duration_s, media.fps) == pytest.approx((8, 10))
    assert numbers(media) == shown
    assert media.reading_hash != media.content_hash


def test_a_freeze_or_blackout_that_lasts_to_the_end_is_scored(tmp_path):
    moving = list(moving_frames(4, 10, (96, 64)))
    with (
        av.open(write_video(tmp_path / "four.mp4", moving, 10)) as source,
        av.open(tmp_path / "half.mp4", "w") as out,
    ):
        stream = out.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size]
        packets[-1].duration *= 41
        for packet in packets:
            packet.stream = stream
            out.mux(packet)
    for video, metric, expected in [
        (tmp_path / "half.mp4", "Freeze", 0.5),
        (animation(tmp_path / "half.gif", moving + moving[-1:] * 40), "Freeze", 0.5),
        (animation(tmp_path / "still.gif", moving[:1] * 80), "Freeze", 1),
        (animation(tmp_path / "black.gif", moving[:1] + [0 * moving[0]] * 79), "Black", 0.99),
    ]:
        row = scores(video, [metric], tmp_path).loc[metric]
        assert (row.end_s, row.value) == pytest.approx((8, expected), abs=0.015), video.name


def test_a_webp_is_read_through_a_link_to_a_file_with_no_suffix(tmp_path):
    animation(tmp_path / "a.webp", NUMBERED).rename(tmp_path / "blob")
    (tmp_path / "a.webp").symlink_to(tmp_path / "blob")
    assert numbers(probe(tmp_path / "a.webp")) == list(range(48))


def test_a_webp_s_whole_milliseconds_give_its_rate(tmp_path):
    media = probe(animation(tmp_path / "a.webp", NUMBERED, [62, 63] * 24))
    assert (media.fps, media.duration_s, numbers(media)) == (16, 3, list(range(48)))


@pytest.mark.parametrize(
    "steps",
    [["a.avi"], ["a.wmv"], ["a.avi", "b.mp4"], ["a.ts", "b.avi"], ["a.mpg"]],
    ids=lambda steps: " to ".join(steps),
)
def test_b_frames_without_presentation_times_come_in_order(tmp_path, steps):
    source = write_video(tmp_path / "source.mkv", NUMBERED)
    first, *copies = (tmp_path / name for name in steps)
    ffmpeg("-i", source, "-c:v", "libx264", "-crf", 8, "-x264-params", "b-adapt=0:scenecut=0", first)
    for copy in copies:
        ffmpeg("-i", first, "-c", "copy", copy)
    media = probe(tmp_path / steps[-1])
    assert (numbers(media), media.duration_s) == (list(range(48)), 3)
    assert media.reading_hash != media.content_hash


@pytest.mark.parametrize("codec", ["libx264", "libx264 -bf 0", "mpeg4 -bf 2", "mpeg4"])
def test_an_avi_keeps_its_sound_in_step(tmp_path, codec):
    click = np.eye(1, 48000, 16000)[0] * 0.9
    source = write_video(tmp_path / "a.mkv", NUMBERED, sound=click, audio_codec="pcm_s16le")
    ffmpeg("-i", source, "-c:v", *codec.split(), "-c:a", "copy", tmp_path / "a.avi")
    (sound,) = read(probe(tmp_path / "a.avi"), Sound(Span(0, 3)))
    assert sound.argmax() / 16000 == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    ("name", "options", "size"),
    [
        ("a.mp4", "-vf scale=48:64,setsar=2 -crf 5", (96, 64)),
        ("a.mp4", "-vf scale=192:64,setsar=1/2 -crf 5", (96, 64)),
        ("a.mkv", "-c copy -aspect 3:1", (192, 64)),
    ],
)
def test_pixels_that_are_not_square_are_read_and_judged_as_displayed(clip, tmp_path, name, options, size):
    ffmpeg("-i", clip, "-t", 1, *options.split(), tmp_path / name)
    media = probe(tmp_path / name)
    frames, judged = read(media, Frames((5,)), Picture(Span(0, 1)))
    (displayed,) = read(probe(clip), Frames((5,), size))
    assert np.abs(frames - displayed.astype(int)).mean() < 15
    with av.open(io.BytesIO(judged)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.width, codec.height) == size
    assert media.reading_hash != media.content_hash
    ffmpeg("-display_rotation", 90, "-i", tmp_path / name, "-c", "copy", tmp_path / "turned.mp4")
    assert read(probe(tmp_path / "turned.mp4"), Frames((5,)))[0].shape == (1, *size, 3)


@pytest.mark.parametrize(
    ("curve", "name", "signals"),
    [
        # BT.2408's table 1 (a grey card of 26 nits, white of 203), and BT.709's red at the white's level.
        ("smpte2084", "PQ", [[0, 0, 0], [0.38] * 3, [0.5807] * 3, [0.9] * 3, [0.5325, 0.3270, 0.2201]]),
        ("arib-std-b67", "HLG", [[0, 0, 0], [0.38] * 3, [0.75] * 3, [1] * 3, [0.7085, 0.2665, 0.1298]]),
    ],
)
def test_hdr_is_read_as_sdr_and_flagged(tmp_path, curve, name, signals):
    bars = np.tile(np.repeat(np.rint(np.array(signals) * 65535).astype("<u2"), 32, axis=0), (32, 1, 1))
    (tmp_path / "bars.rgb").write_bytes(bars.tobytes())
    tags = f"setparams=color_trc={curve}:color_primaries=bt2020"
    convert = f"scale=out_color_matrix=bt2020:out_range=tv,format=yuv420p10le,{tags}"
    source = ["-f", "rawvideo", "-pix_fmt", "rgb48le", "-s", "160x32", "-i", tmp_path / "bars.rgb"]
    ffmpeg(*source, "-vf", convert, "-c:v", "ffv1", tmp_path / "bars.mkv")
    media = probe(tmp_path / "bars.mkv")
    *greys, red = read(media, Frames((0,)))[0][0, 16, 16::32].astype(int)
    assert np.abs(np.array(greys).T - [0, 255 * (26 / 203) ** (1 / 2.4), 255, 255]).max() <= 3
    # The gamma curve is steep at black, where a rounding of 10 bits shows.
    assert red[0] >= 252 and red[1:].max() <= 20
    assert [(flag, name in sentence) for flag, sentence in media.suspicions()] == [("hdr", True)]
    assert media.reading_hash != media.content_hash


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "flv"])
def test_a_file_that_is_cut_short_is_flagged(clip, tmp_path, suffix):
    whole, half = tmp_path / f"whole.{suffix}", tmp_path / f"half.{suffix}"
    ffmpeg("-i", clip, "-c", "copy", "-movflags", "faststart", whole)
    half.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
    assert probe(whole).suspicions() == []
    ((flag, sentence),) = probe(half).suspicions()
    assert flag == "partial_video" and "its header says 8." in sentence
    assert sentence in probe(half).notes()


def test_sound_that_outlasts_the_picture_is_no_sign_of_a_cut(tmp_path):
    for suffix in ("mp4", "mkv"):
        assert probe(write_video(tmp_path / f"a.{suffix}", NUMBERED, sound=tone(6))).suspicions() == []


def test_nan_sound_fails_the_metrics_that_listen(clip, tmp_path):
    wavfile.write(tmp_path / "nan.wav", 24000, np.full(8 * 24000, np.nan, np.float32))
    rows = scores(clip, ["AVSync", "Clicks", "Freeze"], tmp_path, audio_path=tmp_path / "nan.wav")
    assert rows.status.to_dict() == dict.fromkeys(["AVSync", "Clicks"], "generation_failure") | {
        "Freeze": "computed"
    }
    assert "NaN" in rows.reason["AVSync"] and "NaN" in rows.reason["Clicks"]


@pytest.mark.parametrize(("bad", "kind"), [(np.nan, np.float32), (-np.inf, np.float64)])
def test_one_bad_sample_fails_only_the_spans_that_hold_it(clip, tmp_path, bad, kind):
    sound = np.stack([tone(8), tone(8)], axis=1).astype(kind)
    sound[5 * 16000, 1] = bad
    wavfile.write(tmp_path / "a.wav", 16000, sound)
    ffmpeg("-i", clip, "-i", tmp_path / "a.wav", "-map", "0:v", "-map", "1", "-c", "copy", tmp_path / "a.mov")
    for media in (probe(clip, tmp_path / "a.wav"), probe(tmp_path / "a.mov")):
        assert np.isfinite(read(media, Sound(Span(0, 4)))[0]).all()
        assert media.reading_hash != media.content_hash
        for tap in (Sound(Span(4, 8)), Soundtrack(Span(4, 8))):
            with pytest.raises(MediaError, match="NaN or infinity, at 5.0 s"):
                read(media, tap)


def test_a_file_that_was_always_read_rightly_keeps_its_keys(clip, tmp_path):
    ffmpeg(
        "-i",
        clip,
        "-t",
        2,
        "-vf",
        "setsar=448/447:max=999,select='not(eq(n,9))'",
        "-fps_mode",
        "vfr",
        tmp_path / "a.mp4",
    )
    ffmpeg("-i", clip, "-t", 2, "-an", "-c:v", "mpeg4", "-bf", 2, tmp_path / "a.avi")
    for path in (clip, tmp_path / "a.mp4", tmp_path / "a.avi", animation(tmp_path / "a.gif", NUMBERED)):
        assert probe(path).reading_hash == digest([file_digest(path), None]), path.name


def test_a_cached_probe_is_the_same(tmp_path):
    path, cache = animation(tmp_path / "a.gif", NUMBERED + NUMBERED[-1:] * 9), Cache(tmp_path / "cache")
    first, again = probe(path, cache=cache), probe(path, cache=cache)
    assert (first.reading_hash, numbers(first)) == (again.reading_hash, numbers(again))


@pytest.mark.parametrize("change", ["overwritten", "replaced", "emptied", "removed", "new sound"])
@pytest.mark.parametrize("results_before", [0, 1])
def test_no_result_comes_from_a_file_that_changed_after_it_was_hashed(clip, tmp_path, change, results_before):
    video, sound = shutil.copy(clip, tmp_path / "a.mp4"), tmp_path / "a.wav"
    other = write_video(tmp_path / "b.mp4", NUMBERED)
    wavfile.write(sound, 16000, tone(8))
    results = decode(probe(video, sound), [Frames((0,)), Frames((100,))])
    for _ in range(results_before):
        next(results)
    before = video.stat()
    {
        "overwritten": lambda: video.write_bytes(other.read_bytes().ljust(before.st_size, b"\0")),
        "replaced": lambda: other.replace(video),
        "emptied": lambda: video.write_bytes(b""),
        "removed": video.unlink,
        "new sound": lambda: wavfile.write(sound, 16000, tone(8, hz=300)),
    }[change]()
    if video.exists():
        os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(MediaChanged, match="a.mp4"):
        next(results)


def test_a_file_that_was_only_touched_is_still_read(clip, tmp_path):
    media = probe(shutil.copy(clip, tmp_path / "a.mp4"))
    shutil.copy(clip, tmp_path / "b.mp4").replace(tmp_path / "a.mp4")
    assert np.array_equal(*read(media, Frames((3,))), *read(probe(clip), Frames((3,))))


def test_a_probe_of_a_changing_file_is_not_cached(clip, tmp_path, monkeypatch):
    video, cache, scan = shutil.copy(clip, tmp_path / "a.mp4"), Cache(tmp_path / "cache"), probing._scan
    with monkeypatch.context() as patch, pytest.raises(MediaChanged):
        patch.setattr(probing, "_scan", lambda *paths: write_video(video, NUMBERED) and scan(*paths))
        probe(video, cache=cache)
    assert probe(clip, cache=cache).duration_s == 8
