from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import stand_ins
from support.stand_ins import case
from support.videos import ffmpeg, moving_frames, write_video

from streamav_utils import generation
from streamav_utils.errors import InputError
from streamav_utils.generation.foley import _whole_pipeline
from streamav_utils.generation.process import TimedLog
from streamav_utils.inputs import load_rollouts
from streamav_utils.media import Frames, Sound, conversion, probe, read
from streamav_utils.rollouts import Runtime
from streamav_utils.timeline import Span

FOLEY = "hunyuanvideo-foley"


def everything(path):
    media = probe(path)
    taps = Frames(range(len(media.frame_times))), Sound(Span(0, 999))
    frames, *sound = read(media, *taps[: 2 if media.audio else 1])
    return np.array(frames), np.ravel(sound)


def test_pieces_follow_the_prompts_and_join_to_the_sample(tmp_path):
    system = stand_ins.system("longlive", tmp_path, foley=stand_ins.foley(tmp_path, piece_s=2))
    status = generation.plan(system, [case("I", 5, 'a, "b"', "=c", every=3)], tmp_path / "out").run()

    heard = stand_ins.calls(tmp_path, FOLEY)
    assert [piece["prompt"] for piece in heard] == ['a, "b"', 'a, "b"', "=c"]
    assert [piece["level"] for piece in heard] == pytest.approx([0, 48, 96], abs=1)  # frames 0, 24 and 48
    frames, sound = everything(status.video_path[0])
    assert np.array_equal(sound * 32768, np.repeat([1000, 2000, 3000], [72000, 72000, 96000]))
    assert np.array_equal(frames, everything(next((tmp_path / "out/videos").iterdir()))[0])


def test_no_piece_passes_the_limit(tmp_path):
    system = stand_ins.system("swift", tmp_path, foley=stand_ins.foley(tmp_path, piece_s=15))
    status = generation.plan(system, [case("P", 30, "a", audio_prompt="rain")], tmp_path / "out").run()
    assert [piece["prompt"] for piece in stand_ins.calls(tmp_path, FOLEY)] == ["rain", "rain"]
    assert len(everything(status.video_path[0])[1]) == 30 * 48000


def test_the_picture_is_kept_when_foley_fails_or_comes_later(tmp_path):
    cases, out = [case("P", 2, "a")], tmp_path / "out"
    silent = generation.plan(stand_ins.system("swift", tmp_path), cases, out).run()
    system = stand_ins.system("swift", tmp_path, foley=stand_ins.foley(tmp_path))
    (tmp_path / FOLEY / "broken").touch()
    assert "Foley is broken" in generation.plan(system, cases, out).run().reason[0]
    assert not load_rollouts(out).rollouts[0].video_path.exists()
    (tmp_path / FOLEY / "broken").unlink()
    sounded = generation.plan(system, cases, out).run()
    assert sounded.status[0] == "made" and len(stand_ins.calls(tmp_path, "swift")) == 1
    assert sounded.generation_time_seconds[0] > silent.generation_time_seconds[0]


def test_timing_covers_both_stages_or_neither():
    trace = TimedLog([(1, "Loading"), (60, "Processing video: a"), (64, "Processing video: b")], 69)
    assert _whole_pipeline(Runtime(100, 10, 1.5), trace) == Runtime(100, 19, 5.5, True)
    assert _whole_pipeline(Runtime(100, 10), trace) == Runtime(100, 19)
    assert _whole_pipeline(None, trace) is None
    assert _whole_pipeline(Runtime(100, 10, 1.5), TimedLog([], 69)) is None


def test_foley_for_existing_videos(tmp_path):
    videos, prompts = tmp_path / "silent", tmp_path / "prompts.txt"
    original = write_video(videos / "rank0-1-0_lora.mp4", moving_frames(2.5))
    (videos / "rank0-0-0_lora.mp4").write_bytes(b"not a video")
    prompts.write_text("a dog\na cat\nno video for this one\n")
    system = {"name": "mine", "recipe": {"kind": "toy", "foley": stand_ins.foley(tmp_path)}}
    status = generation.plan(system, prompts, tmp_path / "out", videos=videos).run()

    assert status.status.tolist() == ["failed", "made"] and "corrupt_media" in status.reason[0]
    assert [piece["prompt"] for piece in stand_ins.calls(tmp_path, FOLEY)] == ["a cat"]
    frames, sound = everything(status.video_path[1])
    assert np.array_equal(frames, everything(original)[0]) and len(sound) == 2.5 * 48000
    assert load_rollouts(tmp_path / "out").rollouts[1].runtime is None
    assert len(list(videos.iterdir())) == 2


def test_web_schedule_then_import(tmp_path):
    cases, out = [case("I-1", 2, "=a", "b"), case("I-2", 2, "c"), case("I-3", 2, "d")], tmp_path / "out"
    assert set(generation.plan("pixverse-r1", cases, out).run().status) == {"waiting"}
    assert (out / "prompts/I-1.txt").read_text().startswith("At 0:00\n=a\n\nAt 0:01\nb\n\nAt 0:02\nStop")
    assert pd.read_csv(out / "prompts/schedule.csv").values.tolist()[1] == ["I-1", "P1", 1, 2, "b"]

    # A flash and a click 2 s into a recording of odd size, whose clock starts at 7 s.
    frames, sound = np.zeros((120, 33, 49, 3), np.uint8), np.zeros(4 * 44100)
    frames[60], sound[2 * 44100] = 255, 0.9
    plain = write_video(tmp_path / "plain.mkv", frames, 30, sound, 44100, audio_codec="flac")
    ffmpeg("-i", plain, "-c", "copy", "-output_ts_offset", 7, out / "recordings/I-1.MKV")
    write_video(out / "recordings/I-2.mp4", frames[:30], 30)
    (out / "recordings/starts.csv").write_text("Case ID;Start s\nI-1;1,5\n")
    status = generation.plan("pixverse-r1", cases, out).run()

    assert status.status.tolist() == ["made", "failed", "waiting"]
    assert "lasts 1.00 s" in status.reason[1]
    assert "starts.csv does not list I-2" in generation.plan("pixverse-r1", cases, out).notes[-1]
    frames, sound = everything(status.video_path[0])
    assert frames.shape == (60, 32, 48, 3) and frames.mean(axis=(1, 2, 3)).argmax() == 15
    assert len(sound) == 96000 and sound.argmax() == pytest.approx(24000, abs=48)
    rollout = load_rollouts(out).rollouts[0]
    assert (rollout.runtime, rollout.chunks, rollout.boundaries_s) == (None, None, None)

    (out / "recordings/starts.csv").write_text("case_id,start_s\nI-1,0:01\n")
    assert generation.plan("pixverse-r1", cases, out).status().status[0] == "pending"
    (out / "recordings/starts.csv").write_text("case_id,start_s\nI-1,soon\nI-2,-1\n")
    with pytest.raises(InputError, match=r"(?s)line 2: start_s 'soon'.*line 3"):
        generation.plan("pixverse-r1", cases, out)


def test_a_screen_recording_is_cropped_and_given_foley(tmp_path):
    frames = np.zeros((50, 64, 96, 3), np.uint8)
    frames[:, 16:48, 32:80] = 200
    write_video(tmp_path / "mine/a.mp4", frames, times=np.cumsum([0] + [0.03, 0.05] * 25))
    recipe = {"kind": "web", "crop": [32, 16, 48, 32], "fps": 24, "foley": stand_ins.foley(tmp_path)}
    plan = generation.plan(
        {"name": "w", "recipe": recipe}, [case("a", 2, "a")], tmp_path / "out", videos=tmp_path / "mine"
    )
    frames, sound = everything(plan.run().video_path[0])
    assert frames.shape[1:] == (32, 48, 3) and frames.min() > 190 and len(sound) == len(frames) * 2000


def colour_clip(path, *options, seconds=1):
    """Green above red, 64 wide and 32 high."""
    frame = np.repeat(np.array([[[30, 200, 60]], [[200, 40, 40]]], np.uint8), 16, axis=0).repeat(64, axis=1)
    path.with_suffix(".rgb").write_bytes(frame.tobytes() * 8 * seconds)
    ffmpeg(
        "-f",
        "rawvideo",
        "-pix_fmt",
        "rgb24",
        "-s",
        "64x32",
        "-r",
        8,
        "-i",
        path.with_suffix(".rgb"),
        *options,
        path,
    )
    return path


BT709_FULL = (
    "-vf",
    "scale=out_color_matrix=bt709:out_range=pc",
    "-colorspace",
    "bt709",
    "-color_range",
    "pc",
)


def test_a_phone_recording_keeps_its_colours_and_stays_upright(tmp_path):
    (tmp_path / "mine").mkdir()
    flat = colour_clip(tmp_path / "flat.mp4", *BT709_FULL, "-pix_fmt", "yuv420p10le")
    ffmpeg("-display_rotation", 90, "-i", flat, "-c", "copy", tmp_path / "mine/a.mov")
    status = generation.plan(
        "happyoyster", [case("a", 1, "a")], tmp_path / "out", videos=tmp_path / "mine"
    ).run()
    frame = everything(status.video_path[0])[0][0]
    assert frame.shape == (64, 32, 3)
    assert frame[32, [4, 28]].ravel().tolist() == pytest.approx([30, 200, 60, 200, 40, 40], abs=4)


def test_a_reference_and_its_continuation_keep_their_own_colours(tmp_path):
    (tmp_path / "mine").mkdir()
    reference = colour_clip(tmp_path / "reference.mp4", *BT709_FULL, "-pix_fmt", "yuv420p")
    colour_clip(tmp_path / "mine/a.mp4", "-pix_fmt", "yuv420p")
    asked = case("a", 2, "a", reference_video=str(reference))
    status = generation.plan("happyoyster", [asked], tmp_path / "out", videos=tmp_path / "mine").run()
    frames = everything(status.video_path[0])[0]
    assert len(frames) == 16
    assert frames[[0, 15], 4, 32].ravel().tolist() == pytest.approx([30, 200, 60] * 2, abs=4)


def test_a_converted_recording_has_the_same_pixels_on_any_processor(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    ffmpeg("-f", "lavfi", "-i", "mandelbrot=size=320x192:rate=16", "-t", 3, tmp_path / "mine/a.mp4")

    def frames(out):
        plan = generation.plan("happyoyster", [case("a", 3, "a")], tmp_path / out, videos=tmp_path / "mine")
        return everything(plan.run().video_path[0])[0]

    native = frames("native")
    plain = replace(conversion.ENCODING, x264=f"{conversion.ENCODING.x264}:asm=0")
    monkeypatch.setattr(conversion, "ENCODING", plain)
    assert np.array_equal(frames("no vector instructions"), native)
