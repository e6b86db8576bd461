"""The media layer on the kinds of file that other evaluators misread."""

import http.server
import threading
import tracemalloc

import numpy as np
import pytest
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils.errors import MediaError
from streamav_utils.media import BoundaryStream, Frames, Sound, decode, probe, read
from streamav_utils.timeline import Span


def counting_frames(count):
    """Frame i is flat grey at 16 + 4i, so a decoded frame names itself."""
    return [np.full((48, 64, 3), 16 + 4 * index, np.uint8) for index in range(count)]


def numbers(frames):
    return np.round((frames.mean(axis=(1, 2, 3)) - 16) / 4).astype(int).tolist()


def click_at(time_s, seconds=3, rate=16000):
    sound = np.zeros(seconds * rate, np.float32)
    sound[round(time_s * rate)] = 0.9
    return sound


def heard_at(media):
    (sound,) = read(media, Sound(Span(0, media.duration_s)))
    return np.abs(sound[0]).argmax() / media.audio.rate


@pytest.mark.parametrize(
    ("fps", "rate", "span", "expected"),
    [
        (16, 2, Span(0, 1.5), [3, 11, 19]),
        (24, 2, Span(0, 1.5), [5, 17, 29]),
        (16, 8, Span(1, 1.375), [16, 18, 20]),
        (24, 8, Span(1, 1.375), [25, 28, 31]),
    ],
)
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_resampling_takes_the_frames_that_ffmpeg_takes(tmp_path, fps, rate, span, expected, suffix):
    media = probe(write_video(tmp_path / f"a.{suffix}", counting_frames(2 * fps), fps))
    assert numbers(read(media, Frames(media.resampled(span, rate)))[0]) == expected


def test_nearest_frame_breaks_ties_earlier(tmp_path):
    media = probe(write_video(tmp_path / "a.mp4", counting_frames(30), 15))
    assert media.nearest([0, 0.5, 1.0, 9]).tolist() == [0, 7, 15, 29]


def test_variable_frame_rate_is_sampled_by_timestamp(tmp_path):
    times = np.r_[np.arange(30) / 30, 1 + np.arange(20) / 10]
    media = probe(write_video(tmp_path / "a.mkv", counting_frames(50), 30, times=times))
    assert numbers(read(media, Frames(media.nearest([0.5, 1.5, 2.5])))[0]) == [15, 35, 45]
    assert media.duration_s == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    "turn",
    ["90", "180", "270", "0 -display_hflip", "0 -display_vflip", "90 -display_hflip", "270 -display_hflip"],
)
def test_rotation_gives_the_picture_that_a_player_shows(tmp_path, turn):
    plain = write_video(tmp_path / "plain.mp4", moving_frames(1))
    ffmpeg("-display_rotation", *turn.split(), "-i", plain, "-c", "copy", tmp_path / "flagged.mp4")
    ffmpeg("-i", tmp_path / "flagged.mp4", "-crf", 0, tmp_path / "upright.mp4")
    flagged, upright = probe(tmp_path / "flagged.mp4"), probe(tmp_path / "upright.mp4")
    assert (flagged.width, flagged.height) == (upright.width, upright.height)
    taps = Frames((5,)), BoundaryStream(Span(0, 1))
    (picture, samples), (expected, expected_samples) = read(flagged, *taps), read(upright, *taps)
    assert np.abs(picture.astype(int) - expected).mean() < 2
    assert samples["change"] == pytest.approx(expected_samples["change"], abs=1e-4)


@pytest.mark.parametrize(("late", "expected_s"), [("audio", 1.5), ("video", 0.5)])
def test_streams_that_start_apart_keep_their_offset(tmp_path, late, expected_s):
    plain = write_video(tmp_path / "a.mkv", moving_frames(3), sound=click_at(1), audio_codec="pcm_s16le")
    maps = ["-map", "0:v", "-map", "1:a"] if late == "audio" else ["-map", "1:v", "-map", "0:a"]
    ffmpeg("-i", plain, "-itsoffset", 0.5, "-i", plain, *maps, "-c", "copy", tmp_path / "b.mkv")
    assert heard_at(probe(tmp_path / "b.mkv")) == pytest.approx(expected_s, abs=0.002)


def test_an_edit_list_hides_frames_and_sound_alike(tmp_path):
    plain = write_video(tmp_path / "a.mp4", counting_frames(48), sound=click_at(2))
    ffmpeg("-ss", 1, "-i", plain, "-c", "copy", tmp_path / "cut.mp4")
    media = probe(tmp_path / "cut.mp4")
    assert media.duration_s == 2
    assert numbers(read(media, Frames((0, 31)))[0]) == [16, 47]
    assert heard_at(media) == pytest.approx(1, abs=0.002)


def test_webm_without_a_duration_is_measured_from_its_packets(tmp_path):
    plain = write_video(tmp_path / "a.mp4", moving_frames(2), sound=tone(2))
    piped = ffmpeg(
        "-i", plain, "-c:v", "libvpx", "-deadline", "realtime", "-live", 1, "-f", "webm", "-"
    ).stdout
    (tmp_path / "b.webm").write_bytes(piped)
    assert probe(tmp_path / "b.webm").duration_s == pytest.approx(2, abs=0.07)


def test_a_header_longer_than_the_stream_gives_the_decoded_length(tmp_path):
    plain = write_video(tmp_path / "a.mp4", moving_frames(8), sound=tone(8))
    ffmpeg("-i", plain, "-c", "copy", "-movflags", "faststart", tmp_path / "b.mp4")
    whole = (tmp_path / "b.mp4").read_bytes()
    (tmp_path / "b.mp4").write_bytes(whole[: len(whole) // 2])
    media = probe(tmp_path / "b.mp4")
    assert 3 < media.duration_s < 5
    (frames,) = read(media, Frames(range(len(media.frame_times))))
    assert len(frames) == round(16 * media.duration_s)


def test_sound_that_ends_early_is_reported(tmp_path):
    media = probe(write_video(tmp_path / "a.mkv", moving_frames(3), sound=tone(2.8), audio_codec="flac"))
    assert read(media, Sound(Span(2, 3)))[0].shape == (1, 12800)
    assert media.notes() == ["the sound ends 0.20 s before the picture"]


@pytest.mark.parametrize(
    "options",
    [
        ["-c:a", "pcm_s16le", "-af", "pan=stereo|c0=c0|c1=c0"],
        ["-c:a", "pcm_s24le"],
        ["-c:a", "pcm_f32le"],
        ["-c:a", "flac", "-af", "pan=5.1|c0=c0|c1=c0|c2=c0|c3=c0|c4=c0|c5=c0"],
        ["-c:a", "flac", "-map", "0:a", "-map", "0:v"],
    ],
    ids=["stereo-pcm", "24-bit", "float", "5.1-flac", "audio-first"],
)
def test_every_sound_layout_gives_the_same_samples(tmp_path, options):
    plain = write_video(tmp_path / "a.mkv", moving_frames(2), sound=tone(2), audio_codec="pcm_s16le")
    ffmpeg("-i", plain, "-c:v", "copy", *options, tmp_path / "b.mkv")
    (sound,) = read(probe(tmp_path / "b.mkv"), Sound(Span(0.5, 1.5)))
    assert sound.mean(axis=0) == pytest.approx(tone(2)[8000:24000], abs=1e-4)


def test_the_default_one_of_several_streams_is_chosen_and_stated(tmp_path):
    first = write_video(tmp_path / "a.mkv", moving_frames(3), sound=click_at(1), audio_codec="flac")
    second = write_video(tmp_path / "b.mkv", moving_frames(3), sound=click_at(2), audio_codec="flac")
    streams = ["-map", "0", "-map", "1:a", "-disposition:a:0", "0", "-disposition:a:1", "default"]
    ffmpeg("-i", first, "-i", second, *streams, "-c", "copy", tmp_path / "both.mkv")
    media = probe(tmp_path / "both.mkv")
    assert heard_at(media) == pytest.approx(2, abs=0.002)
    assert media.notes() == ["sound from stream 2, one of 2"]


def test_a_sidecar_replaces_the_muxed_sound(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_frames(3), sound=click_at(1))
    other = write_video(tmp_path / "b.mkv", moving_frames(3), sound=click_at(2), audio_codec="flac")
    ffmpeg("-i", other, "-vn", tmp_path / "b.wav")
    media = probe(video, tmp_path / "b.wav")
    assert heard_at(media) == 2
    assert media.content_hash != probe(video).content_hash


@pytest.mark.parametrize(
    ("matrix", "levels", "pixels"),
    [
        ("bt601", "tv", "yuv420p"),
        ("bt709", "tv", "yuv420p"),
        ("bt709", "pc", "yuv420p"),
        ("bt709", "tv", "yuv420p10le"),
    ],
)
def test_colour_bars_decode_to_their_known_values(tmp_path, matrix, levels, pixels):
    colours = np.array(
        [[191, 0, 0], [0, 191, 0], [0, 0, 191], [191, 191, 0], [20, 20, 20], [240, 240, 240]], np.uint8
    )
    (tmp_path / "bars.rgb").write_bytes(np.tile(np.repeat(colours, 32, axis=0), (32, 1, 1)).tobytes())
    convert = f"scale=out_color_matrix={matrix}:out_range={levels},format={pixels}"
    tags = ["-colorspace", "bt709" if matrix == "bt709" else "smpte170m", "-color_range", levels]
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "192x32", "-i", tmp_path / "bars.rgb"]
    ffmpeg(*source, "-vf", convert, *tags, "-qp", 0, tmp_path / "bars.mp4")
    (frames,) = read(probe(tmp_path / "bars.mp4"), Frames((0,)))
    assert np.abs(frames[0, 16, 16::32].astype(int) - colours).max() <= 4


@pytest.mark.parametrize("name", ["two words.mp4", 'it\'s "so".mp4', "-dash.mp4", "视频:1.mp4", "100%d.mp4"])
def test_any_file_name_opens(tmp_path, monkeypatch, name):
    write_video(tmp_path / name, counting_frames(8))
    monkeypatch.chdir(tmp_path)
    assert numbers(read(probe(name), Frames((7,)))[0]) == [7]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "missing_video"), (b"", "is empty"), (b"not a video" * 99, "cannot be decoded")],
)
def test_unusable_files_name_their_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(MediaError, match=cause):
        probe(tmp_path / "a.mp4")


def test_a_picture_past_the_size_limit_is_refused(tmp_path):
    with pytest.raises(MediaError, match="8200x16 is over 8192"):
        probe(write_video(tmp_path / "wide.mp4", [np.zeros((16, 8200, 3), np.uint8)]))


@pytest.mark.parametrize(
    "playlist",
    [
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{url}/a.ts\n#EXT-X-ENDLIST\n",
        "ffconcat version 1.0\nfile {url}/a.mp4\n",
        "ffconcat version 1.0\nfile real.mp4\n",
    ],
)
def test_a_playlist_disguised_as_a_video_opens_nothing_else(tmp_path, playlist):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    write_video(tmp_path / "real.mp4", counting_frames(8))
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / "a.mp4").write_text(playlist.format(url=url))
        with pytest.raises(MediaError, match="corrupt_media"):
            probe(tmp_path / "a.mp4")
        with pytest.raises(MediaError, match="missing_video"):
            probe(f"{url}/a.mp4")
        server.shutdown()
    assert requests == []


def test_memory_is_flat_in_duration(tmp_path):
    short = write_video(tmp_path / "short.mkv", moving_frames(10), sound=tone(10), audio_codec="flac")

    def peak(loops):
        ffmpeg("-stream_loop", loops - 1, "-i", short, "-c", "copy", tmp_path / "long.mkv")
        media = probe(tmp_path / "long.mkv")
        spans = [Span(start, start + 10) for start in range(0, 10 * loops, 10)]
        taps = [tap for span in spans for tap in (Frames(media.within(span)), Sound(span))]
        tracemalloc.start()
        assert sum(1 for _ in decode(media, taps)) == len(taps)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(30) < 1.2 * peak(3)


@pytest.mark.reference
def test_a_broken_seek_index_does_not_matter(shared):
    path = shared / "media/footage/cockatoo_silent_badseek.mp4"
    raw = ffmpeg(
        "-i", path, "-vf", "select=eq(n\\,200)", "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    )
    (frames,) = read(probe(path), Frames((200,)))
    assert np.abs(frames.ravel().astype(int) - np.frombuffer(raw.stdout, np.uint8)).mean() < 1.5


def test_a_video_cut_between_keyframes_keeps_its_opening_sound(tmp_path):
    source = write_video(tmp_path / "source.mp4", moving_frames(4), sound=tone(4))
    ffmpeg("-i", source, "-g", 32, "-bf", 0, "-c:a", "copy", tmp_path / "gops.mp4")
    ffmpeg("-i", tmp_path / "gops.mp4", "-ss", 1, "-c", "copy", "-copyinkf", tmp_path / "cut.mp4")
    (sound,) = read(probe(tmp_path / "cut.mp4"), Sound(Span(0.2, 0.8)))
    assert sound.std() == pytest.approx(0.3 / 2**0.5, rel=0.05)
