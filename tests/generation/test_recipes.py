"""The shipped system files: their dry runs at the benchmark's size, and short runs against stand-ins."""

import json

import numpy as np
import pytest
from PIL import Image
from support import stand_ins
from support.stand_ins import case
from support.videos import tone, write_video

from streamav_utils import generation
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_rollouts
from streamav_utils.media import Frames, Sound, probe, read
from streamav_utils.rollouts import known_layout
from streamav_utils.systems import load_system
from streamav_utils.timeline import Span

PROGRESSIVE = case("P-1", 180, "A cat.")
INTERACTIVE = case("I-1", 180, *"abcdef")
LATENTS = ["num_output_frames: 723", "switch_frame_indices: 120, 240, 360, 480, 600"]
TAGS = ["a[30s] | b[30s] | c[30s] | d[30s] | e[30s] | f[30.75s]"]
# What each dry run must hold, on the progressive and the interactive track. 723 latents are 2,889 frames.
OPEN = {
    "self-forcing": (["A cat.[180.75s]", "--use_ema"], TAGS),
    "causal-forcing": (["A cat.[180.75s]", "0-0_regular.mp4"], TAGS),
    "rolling-forcing": (["--num_output_frames 723"], None),
    "deep-forcing": (["--num_output_frames 723"], None),
    "longlive": (["num_output_frames: 723", "' inference.py"], [*LATENTS, "interactive_inference.py"]),
    "memflow": (["num_output_frames: 723", "' inference.py"], [*LATENTS, "interactive_inference.py"]),
    "swift": (['{"prompts": ["A cat."]}', "switch_frame_indices: ''", "interactive_inference.py"], LATENTS),
    "iamflow": (['{"prompts": ["A cat."]}', "switch_frame_indices: ''", "WAN_MODEL_PATH="], LATENTS),
    "helios": (["--num_frames 4323"], ["--interpolate_time 22", "--use_interpolate_prompt", "0,5,f\n"]),
    "omniforcing": (["--num-frames 4321"], None),
}


@pytest.mark.parametrize("name", OPEN)
def test_dry_run_needs_no_checkout(name, tmp_path):
    progressive, interactive = OPEN[name]
    plan = generation.plan(name, [PROGRESSIVE], tmp_path / "out")
    assert [part for part in progressive if part not in plan.describe()] == []
    assert ("pieces.csv" in plan.describe()) == (name != "omniforcing")
    assert ("163 GB" in " ".join(plan.notes)) == (name == "omniforcing")
    assert plan.system.chunks == known_layout(plan.system.name, plan.system.chunks.fps)
    with pytest.raises(InputError, match="fill in recipe.checkout"):
        plan.run()

    plan = generation.plan(name, [INTERACTIVE], tmp_path / "out")
    if interactive:
        assert [part for part in interactive if part not in plan.describe()] == []
    else:
        assert "cannot switch prompts" in plan.notes[-1]
        with pytest.raises(InputError, match="cannot make 1 interactive rollout"):
            plan.run()
    assert not (tmp_path / "out").exists()


def test_web_systems_have_no_chunks_and_only_odyssey_is_a_cascade():
    systems = [load_system(name) for name in ("pixverse-r1", "happyoyster", "odyssey-2")]
    assert [(s.recipe["kind"], s.chunks, "foley" in s.recipe) for s in systems] == [
        ("web", None, False),
        ("web", None, False),
        ("web", None, True),
    ]


@pytest.mark.parametrize("name", [*OPEN, "ltx-2.3", "hunyuanvideo-1.5"])
def test_stand_in_accepts_the_recipe(name, tmp_path):
    """Three seconds are 48 frames at 16 fps: five chunks, 57 frames. The switch is nearest to frame 21."""
    switches = OPEN.get(name, (None, None))[1] is not None
    prompt = "-a \"cat\", 猫 {seed} $(x) 'b'"
    cases = [case("P", 3, prompt), *([case("I", 3, prompt, "then\na dog", every=1.4)] if switches else [])]
    status = generation.plan(stand_ins.system(name, tmp_path, seeds=[7]), cases, tmp_path / "o u't").run()

    assert status.reason.tolist() == [""] * len(cases)
    fps, frames = {"helios": (24, 97), "omniforcing": (24, 73)}.get(
        name, (16, 57) if name in OPEN else (24, 73)
    )
    calls = stand_ins.calls(tmp_path, name)
    assert (calls[0]["prompts"], calls[0]["seed"], calls[0]["frames"]) == ([prompt], 7, frames)
    if switches:
        assert calls[1]["prompts"] == [prompt, "then a dog"]
        assert calls[1]["switches"] == ([1] if name == "helios" else [6])
        assert status.switches_s[1] == ((33 / 24,) if name == "helios" else (21 / 16,))
    rollout = load_rollouts(tmp_path / "o u't").rollouts[0]
    media = probe(rollout.video_path)
    assert (len(media.frame_times), media.fps, rollout.seed) == (3 * fps, fps, "7")
    assert (media.audio is not None) == (name in ("omniforcing", "ltx-2.3"))
    assert rollout.chunks == known_layout(rollout.model_id, fps)
    if name == "ltx-2.3":
        assert rollout.runtime is None
    else:
        assert rollout.runtime.generated_video_frames == frames
        shown = name not in ("longlive", "swift", "omniforcing", "hunyuanvideo-1.5")
        assert rollout.runtime.time_to_first_chunk_is_proxy == shown
        assert (rollout.runtime.time_to_first_chunk_seconds is not None) == shown


def test_infinity_rope_control_characters_in_a_prompt_do_nothing():
    text = generation.plan("self-forcing", [case("P", 6, "Rain; wind | no. #1 [5s]")], "out").describe()
    assert "Rain, wind / no. 1 (5s)[6.75s]\n" in text


def test_helios_repeats_rows_for_an_uneven_schedule():
    uneven = generation.plan("helios", [case("I", 22, "a", "b", every=5.5)], "out").describe()
    assert "0,0,a\n      0,1,b\n      0,2,b\n      0,3,b\n" in uneven
    assert "--interpolate_time 4 " in uneven


@pytest.mark.parametrize(
    ("name", "asked", "reason"),
    [
        ("longlive", case("P", 300, "a"), "cannot go beyond 255 s"),
        ("longlive", case("I", 3, "a", "b", "c", every=0.2), "less than one chunk"),
        ("longlive", case("P", 3, "a", reference_image=__file__), "no way to pass a reference image"),
        ("helios", case("P", 3, "a", reference_image="absent.png"), "reference_image does not exist"),
        ("toy-steady", case("P", 3, None), "has no prompt"),
    ],
)
def test_what_cannot_be_done_is_said_first(name, asked, reason):
    assert reason in generation.plan(name, [asked], "out").notes[-1]


def test_sound_left_beside_the_video_is_muxed(tmp_path):
    system = stand_ins.system("omniforcing", tmp_path)
    status = generation.plan(system, [case("P", 2, "UNMUXED")], tmp_path / "out").run()
    assert probe(status.video_path[0]).audio.end_s == pytest.approx(2)


@pytest.mark.parametrize("name", ["ltx-2.3", "hunyuanvideo-1.5", "helios"])
def test_reference_image_and_video(name, tmp_path):
    Image.new("RGB", (48, 32), (90, 90, 90)).save(tmp_path / "still.png")
    levels = np.linspace(250, 200, 30).astype(np.uint8)
    pictures = np.broadcast_to(levels[:, None, None, None], (30, 64, 96, 3))
    clip = write_video(tmp_path / "clip.mp4", pictures, 30, tone(1, level=0.1), crf=0)
    cases = [
        case("image", 2, "a", reference_image=str(tmp_path / "still.png")),
        case("video", 3, "a", reference_video=str(clip)),
    ]
    status = generation.plan(stand_ins.system(name, tmp_path), cases, tmp_path / "out").run()

    assert status.reason.tolist() == ["", ""]
    first, second = stand_ins.calls(tmp_path, name)
    if name == "helios":
        assert (first["task"], second["task"]) == ("i2v", "v2v")
        assert status.boundaries_s[1] == (1, 1 + 33 / 24)
    else:
        assert (first["image"], second["image"], second["frames"]) == (90, pytest.approx(200, abs=2), 49)
    media = probe(status.video_path[1])
    assert (media.duration_s, media.width) == (3, 48)
    (frames,) = read(media, Frames((0, 23, 24, 71), (48, 32)))
    assert [frame.mean() for frame in frames] == pytest.approx([250, 200, 0, 94], abs=3)
    if name == "ltx-2.3":
        peaks = [np.abs(read(media, Sound(Span(t, t + 0.5)))[0]).max() for t in (0.25, 1.25)]
        assert peaks == pytest.approx([0.1, 0.3], abs=0.02)
        assert media.audio.end_s == pytest.approx(3)
    assert json.loads((tmp_path / "out/manifest.jsonl").read_text().splitlines()[1])["duration_seconds"] == 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "shell"}, "recipe.kind must be one of"),
        ({"chekout": "x"}, "unknown field 'chekout'; did you mean checkout?"),
        ({"launch": {"arguments": ["x.py", "{promt}"], "output": "a.mp4"}}, "{promt} is neither"),
        ({"launch": {"arguments": ["x.py"], "output": "a.mp4"}}, "never gets {prompt}"),
        ({"launch": {"arguments": ["{prompt_file}"], "output": "a.mp4"}}, "needs the setting `prompt_file`"),
        ({"launch": {"arguments": ["{prompt}"], "output": "../a.mp4"}}, "launch.output"),
        ({"foley": "toy-steady"}, "holds no `recipe.foley`"),
        ({"foley": {"paths": {"weights": "w"}, "piece_s": 16}}, "less than or equal to 15"),
        ({"python": "no-such-python"}, "there is no program no-such-python"),
        ({"paths": {"checkpoint": "absent.pt"}}, "absent.pt does not exist"),
        ({"checkout": "."}, "has no inference.py"),
    ],
)
def test_a_wrong_recipe_is_named(change, message, tmp_path):
    with pytest.raises(InputError) as error:
        generation.plan(
            stand_ins.system("rolling-forcing", tmp_path, **change), [PROGRESSIVE], tmp_path
        ).run()
    assert message in str(error.value)
