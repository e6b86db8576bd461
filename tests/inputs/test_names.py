"""Names and folders as generators, training loops and people leave them."""

import json
import os
import shlex
import unicodedata
from pathlib import Path

import pytest
from PIL import Image
from support.videos import ffmpeg

from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.inputs import check_out, load_cases, load_rollouts, sound_beside
from streamav_utils.media import probe
from streamav_utils.rollouts import ChunkLayout, Runtime, known_layout, name_at_step, split_step
from streamav_utils.timeline import build_timeline, late_switches

LONG = "A small wooden boat drifts across a wide and misty lake at dawn while herons wade in the reeds "
LONG += "along the far shore, and a fisherman in a yellow coat slowly hauls in his heavy and dripping nets"
PROMPTS = [LONG, "A paper kite", "a paper kite", "carved façades", "A dog barks", "A dog barks"]
PROMPTS += ["...and then a cat", "3 owls, 24/7: awake?", "A paper kite-1"]


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def found(source):
    return [(r.model_id, r.step, r.case.case_id, r.seed) for r in source.rollouts if r.video_path]


@pytest.mark.parametrize(
    ("name", "line", "seed"),
    [
        (f"{LONG}-0", "0", "0"),
        (f"{LONG[:100]}-3", "0", "3"),
        (f"{LONG[:180]}-1", "0", "1"),
        (f"rank0-{LONG[:100]}-2_lora", "0", "2"),
        (LONG[:100], "0", "0"),
        ("A paper kite-0", "1", "0"),
        ("a paper kite-24", "2", "24"),
        (unicodedata.normalize("NFD", "carved façades-0"), "3", "0"),
        ("rank0-A dog barks-0_lora", "4", "0"),
        ("a_dog_barks-1", "4", "1"),
        ("...and then a cat-0", "6", "0"),
        ("3 owls, 24_7_ awake_-4", "7", "4"),
        ("A paper kite-1-0", "8", "0"),
    ],
    ids=lambda value: value[-20:],
)
@pytest.mark.parametrize("form", ["lines", "vbench", "vbench 2", "strings"])
def test_videos_named_after_their_prompts(tmp_path, name, line, seed, form):
    file, text = {
        "lines": ("p.txt", "\n".join(PROMPTS)),
        "vbench": (
            "p.json",
            json.dumps([{"prompt_en": p, "dimension": ["scene"]} for p in PROMPTS], indent=4),
        ),
        "vbench 2": ("p.json", json.dumps({str(n): {"caption": p} for n, p in enumerate(PROMPTS)}, indent=4)),
        "strings": ("p.json", json.dumps(PROMPTS)),
    }[form]
    source = load_rollouts(tree(tmp_path / "m", f"{name}.mp4"), written(tmp_path / file, text))
    assert (found(source), source.warnings) == ([("m", None, line, seed)], [])
    assert source.rollouts[0].case.prompt == PROMPTS[int(line)]


def test_a_name_that_fits_no_prompt_or_several_spoils_only_its_own_video(tmp_path):
    prompts = written(tmp_path / "p.txt", f"{LONG}, pan left\n{LONG}, pan right\nrain falls on a roof\nsnow")
    folder = tree(tmp_path / "m", f"{LONG[:100]}-0.mp4", "rain-0.mp4", "snow-0.mp4")
    source = load_rollouts(folder, prompts)
    assert [rollout.case.prompt for rollout in source.rollouts] == [None, None, "snow"]
    assert "could be any of the cases 0, 1" in source.warnings[0] and "rain-0" in source.warnings[1]


def test_a_table_s_prompts_match_names_too(tmp_path):
    table = written(tmp_path / "c.csv", "case_id,prompt\nx,a dog barks\ny,rain\n")
    source = load_rollouts(tree(tmp_path / "m", "a dog barks-1.mp4", "y.mp4"), table)
    assert found(source) == [("m", None, "x", "1"), ("m", None, "y", "0")]


@pytest.mark.parametrize("indent", [None, 4])
def test_vbench_s_prompts_by_file_name(tmp_path, indent):
    prompts = {"v/dog-0.mp4": "a dog", "v\\dog-1.mp4": "a dog", "take-1.mp4": "rain", "take-2.mp4": "snow"}
    folder = tree(tmp_path / "m", "dog-0.mp4", "dog-1.mp4", "take-1.mp4", "take-2.mp4")
    source = load_rollouts(folder, written(tmp_path / "p.json", json.dumps(prompts, indent=indent)))
    assert [(r.case.case_id, r.seed, r.case.prompt) for r in source.rollouts] == [
        *(("dog", "0", "a dog"), ("dog", "1", "a dog"), ("take-1", "0", "rain"), ("take-2", "0", "snow"))
    ]


def test_a_listed_file_name_may_be_cut_at_a_space(tmp_path):
    prompts = dict.fromkeys(["a dog -0.mp4", "a dog -1.mp4"], "a dog barks")
    source = load_rollouts(tree(tmp_path / "m", *prompts), written(tmp_path / "p.json", json.dumps(prompts)))
    assert found(source) == [("m", None, "a dog", "0"), ("m", None, "a dog", "1")]


def test_vbench_s_dimensions_are_taxonomy_and_other_json_gets_one_line(tmp_path):
    row = {"prompt_en": "a", "dimension": ["scene", "color"], "auxiliary_info": {"color": {"color": "red"}}}
    cases = load_cases(written(tmp_path / "p.json", json.dumps([row]))).cases
    assert cases == {"0": Case("0", "a", taxonomy={"dimension": "scene, color"})}
    with pytest.raises(InputError) as refusal:
        load_cases(written(tmp_path / "p.json", json.dumps([{"words": "a"}] * 900)))
    (problem,) = refusal.value.problems
    assert "prompt_en" in problem


def test_hidden_videos_are_listed_and_system_files_are_not(tmp_path):
    tree(tmp_path, "a.mp4", ".draft-1.mp4", "._a.mp4", ".DS_Store", ".old/a.mp4", ".git/HEAD")
    source = load_rollouts(tmp_path)
    assert len(source.rollouts) == 1
    assert [warning.rpartition(": ")[2] for warning in source.warnings] == [".old/", ".draft-1.mp4"]


def test_one_video_takes_the_one_prompt_although_a_hidden_file_lies_beside_it(tmp_path):
    folder = tree(tmp_path / "m", "take_1.mp4", ".scratch.mp4")
    (rollout,) = load_rollouts(folder, written(tmp_path / "p.txt", "a dog")).rollouts
    assert (rollout.video_path.name, rollout.case.prompt) == ("take_1.mp4", "a dog")


@pytest.mark.parametrize("ending", ["-audio", "_with_audio"])
def test_a_mute_video_and_its_twin_with_sound_are_one_case(tmp_path, ending):
    source = load_rollouts(tree(tmp_path, "A/x.mp4", f"A/x{ending}.mp4", f"B/x{ending}.mp4", "C/x.mp4"))
    assert [(r.case.case_id, r.video_path.stem) for r in source.rollouts] == [
        *[("x", f"x{ending}")] * 2,
        ("x", "x"),
    ]
    assert source.warnings == ["skipped, as the same video is there with sound: A/x.mp4"]


@pytest.mark.parametrize(
    ("names", "ids", "expected"),
    [
        (["A/x.mp4", "B/x_with_audio.mp4"], [], [("x", "x.mp4"), ("x", "x_with_audio.mp4")]),
        (["A/x_with_audio.mp4"], ["X"], [("X", "x_with_audio.mp4")]),
        (["A/x_with_audio.mp4"], [], [("x_with_audio", "x_with_audio.mp4")]),
        (["A/x.webm", "A/x-audio.mp4"], [], [("x", "x-audio.mp4")]),
        (["A/x.mp4", "A/x-audio.mp4"], ["x", "x-audio"], [("x-audio", "x-audio.mp4"), ("x", "x.mp4")]),
    ],
)
def test_a_copy_with_sound_goes_to_the_case_that_it_is_a_copy_for(tmp_path, names, ids, expected):
    table = "case_id,prompt\n" + "".join(f"{case_id},Rain.\n" for case_id in ids)
    cases = written(tmp_path / "cases.csv", table) if ids else None
    rollouts = load_rollouts(tree(tmp_path / "videos", *names), cases).rollouts
    assert [(rollout.case.case_id, rollout.video_path.name) for rollout in rollouts] == expected


@pytest.mark.parametrize("ending", ["-audio", "_with_audio"])
@pytest.mark.parametrize("name", ["a dog", "a dog-0", "1"])
def test_the_twin_with_sound_keeps_its_prompt(tmp_path, name, ending):
    folder = tree(tmp_path / "m", f"{name}.mp4", f"{name}{ending}.mp4")
    (rollout,) = load_rollouts(folder, written(tmp_path / "p.txt", "rain\na dog")).rollouts
    assert (rollout.video_path.stem, rollout.case.prompt) == (name + ending, "a dog")


def test_animations_are_videos_and_previews_are_not(tmp_path):
    pictures = [Image.new("RGB", (32, 32), (level,) * 3) for level in (0, 99)]
    for suffix in ("webp", "png"):
        pictures[0].save(
            tmp_path / f"moving_{suffix}.{suffix}", save_all=True, append_images=pictures[1:], duration=100
        )
        pictures[0].save(tmp_path / f"still.{suffix}")
    source = load_rollouts(tmp_path)
    assert [probe(rollout.video_path).duration_s for rollout in source.rollouts] == [0.2, 0.2]
    assert source.warnings[0].endswith("still.png, still.webp")


@pytest.mark.parametrize("name", ["{:05d}.png", "frame 100% {}.jpg"])
def test_the_advice_for_a_folder_of_frames_works(tmp_path, name):
    (tmp_path / "it's").mkdir()
    for number in range(1, 13):
        Image.new("RGB", (32, 32), (number * 20,) * 3).save(tmp_path / "it's" / name.format(number))
    with pytest.raises(InputError, match="a folder of frames") as refusal:
        load_rollouts(tmp_path)
    ffmpeg(*shlex.split(str(refusal.value).split("`")[1].replace("FPS", "8"))[1:])
    (rollout,) = load_rollouts(tmp_path).rollouts
    assert (rollout.case.case_id, probe(rollout.video_path).duration_s) == ("it's", 1.5)


def test_what_cannot_be_read_is_listed_and_the_rest_is_kept(tmp_path, monkeypatch):
    latin = os.fsdecode("café".encode("latin-1"))
    tree(tmp_path, "A/x.mp4", f"A/{latin}.mp4", f"{latin}/x.mp4", "B/x.mp4")
    listing = Path.iterdir

    def closed(folder):  # root can read anything, whatever its mode
        if folder.name == "B":
            raise PermissionError(13, "Permission denied")
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", closed)
    source = load_rollouts(tmp_path)
    assert found(source) == [("A", None, "x", "0")]
    assert sorted(source.warnings) == [
        "skipped, as it cannot be read (Permission denied): B/",
        "skipped, as the name is not UTF-8 (rename it): A/caf\\xe9.mp4, caf\\xe9/",
    ]
    with pytest.raises(InputError, match=r"caf\\xe9.mp4: its name"):
        load_rollouts(tmp_path / "A" / f"{latin}.mp4")


def test_a_folder_with_a_blank_name_is_a_system(tmp_path):
    assert found(load_rollouts(tree(tmp_path, " /x.mp4"))) == [("system", None, "x", "0")]


def test_results_may_not_go_among_a_system_s_videos(tmp_path):
    tree(tmp_path / "v", "A/x.mp4", "B/seed1/x.mp4", "results/records/.lock", "results/clips/x.mp4")
    (tmp_path / "link").symlink_to(tmp_path / "v/A")
    for out in ("v", "v/A", "v/A/results", "v/B", "v/B/new/deeper", "link", "v/new/../A"):
        with pytest.raises(InputError, match="results folder"):
            check_out(tmp_path / "v", tmp_path / out)
    for out in ("v/results", "v/new", "elsewhere", "."):
        assert check_out(tmp_path / "v", tmp_path / out) is None


def test_results_may_not_go_into_a_system_s_folder_that_is_a_link(tmp_path):
    tree(tmp_path, "runs/A/x.mp4", "v/B/x.mp4")
    (tmp_path / "v/A").symlink_to(tmp_path / "runs/A")
    for out in ("v/A", "v/A/results", "runs/A"):
        with pytest.raises(InputError, match="within A/"):
            check_out(tmp_path / "v", tmp_path / out)
    assert check_out(tmp_path / "v", tmp_path / "runs/results") is None


def test_the_sound_beside_a_video(tmp_path):
    tree(tmp_path, "a.1.mp4", "a.1.flac", "a.wav", "b.mp4")
    assert [sound_beside(tmp_path / name) for name in ("a.1.mp4", "b.mp4")] == [tmp_path / "a.1.flac", None]


@pytest.mark.parametrize("other", ["café", "CAFÉ", unicodedata.normalize("NFD", "Café"), "Café.mp4"])
def test_a_case_id_spelt_two_ways_is_one_case(tmp_path, other):
    table = written(tmp_path / "c.csv", f"case_id,start_s,prompt\n{other},30,b\nCafé,0,a\n")
    assert load_cases(table).cases == {"Café": Case("Café", "a", (Update("P1", 30, "b"),))}


def test_spellings_that_may_be_two_cases_are_named(tmp_path):
    with pytest.raises(InputError, match="'AB' could be 'ab' or 'Ab'"):
        load_cases(written(tmp_path / "c.csv", "case_id,start_s,prompt\nab,0,a\nAb,0,b\nAB,9,c\n"))
    with pytest.raises(InputError, match="or is 'harbor' the case 'harbour'"):
        load_cases(written(tmp_path / "c.csv", "case_id,start_s,prompt\nharbour,0,a\nharbor,9,b\n"))
    warnings = load_rollouts(tree(tmp_path / "v", "A/Cat.mp4", "B/cat.mp4")).warnings
    assert "A has 'Cat' where another system has 'cat'" in warnings[0]


@pytest.mark.parametrize("cells", [",2", "48,", "48,NaN", "n/a,-", ","])
def test_a_row_with_an_empty_timing_cell_has_no_timing(tmp_path, cells):
    header = "model_id,case_id,video_path,generated_video_frames,generation_time_seconds"
    source = load_rollouts(written(tmp_path / "m.csv", f"{header}\nm,a,a.mp4,48,2\nm,b,b.mp4,{cells}\n"))
    assert [rollout.runtime for rollout in source.rollouts] == [Runtime(48, 2), None]
    assert ["line 3 has no" in warning for warning in source.warnings] == [True] * (
        cells[0] == "4" or cells == ",2"
    )


@pytest.mark.parametrize("gap", [None, float("nan"), ""])
def test_a_gap_in_a_json_row_s_timing(tmp_path, gap):
    runtime = {"generated_video_frames": 48, "generation_time_seconds": gap}
    row = {"model_id": "m", "case_id": "a", "video_path": "a.mp4", "runtime": runtime, "step": gap}
    assert load_rollouts(written(tmp_path / "m.jsonl", json.dumps(row))).rollouts[0].runtime is None


def test_switches_after_the_end_are_named():
    case = Case("x", "a", (Update("P1", 4, "b"), Update("P2", 9, "c"), Update("P3", 80, "d")))
    assert "at 8 s, so these switches are not scored: P2 at 9 s, P3 at 80 s" in late_switches(
        case, build_timeline(case, 8, 8)
    )
    assert late_switches(case, build_timeline(case, 90, 30)) == ""


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["step_1000/x", "step_500/x"], [("run@500", 500, "0"), ("run@1000", 1000, "0")]),
        (["checkpoint-1000/seed_2/x"], [("run@1000", 1000, "2")]),
        (["seed_2/iter_20k/x"], [("run@20000", 20000, "2")]),
        (["A/checkpoint_model_000500/7/x", "B/x"], [("A@500", 500, "7"), ("B", None, "0")]),
        (["A/seed1/global_step8/x", "A@9/x"], [("A@8", 8, "1"), ("A@9", 9, "0")]),
        (["model_2/x", "stepper3/x"], [("model_2", None, "0"), ("stepper3", None, "0")]),
    ],
)
def test_folders_give_their_steps(tmp_path, names, expected):
    source = load_rollouts(tree(tmp_path / "run", *(f"{name}.mp4" for name in names)))
    assert [(r.model_id, r.step, r.seed) for r in source.rollouts] == expected


def test_a_checkpoint_has_one_name_however_it_is_reached(tmp_path):
    run = tree(tmp_path / "run", "step_5/x.mp4", "step_9/y.mp4")
    for source in (run, run / "step_5", run / "step_5/x.mp4"):
        assert found(load_rollouts(source))[0] == ("run@5", 5, "x", "0")
    assert [rollout.step for rollout in load_rollouts(run).rollouts] == [5, 5, 9, 9]


def test_one_model_id_with_several_steps(tmp_path):
    rows = "model_id,case_id,video_path,step\nm,x,a.mp4,1000\nm,x,b.mp4,500\nother,x,c.mp4,7\n"
    assert found(load_rollouts(written(tmp_path / "m.csv", rows))) == [
        *(("m@500", 500, "x", "0"), ("m@1000", 1000, "x", "0"), ("other", 7, "x", "0"))
    ]
    assert split_step(name_at_step("a@b", 0)) == ("a@b", 0)
    assert known_layout("LongLive@500", 16) == ChunkLayout(9, 12, 16)


def test_a_step_before_training_is_a_step_of_the_same_model(tmp_path):
    rows = "model_id,case_id,video_path,step\nm,a,1.mp4,10\nm,a,2.mp4,-1\n"
    rollouts = load_rollouts(written(tmp_path / "manifest.csv", rows)).rollouts
    assert [split_step(rollout.model_id) for rollout in rollouts] == [("m", -1), ("m", 10)]
