import json

import pytest

from streamav_utils.errors import InputError
from streamav_utils.inputs import load_rollouts
from streamav_utils.rollouts import ChunkLayout, Runtime


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def listed(source):
    return [(r.model_id, r.case.case_id, r.seed, r.video_path and r.video_path.name) for r in source.rollouts]


def problems(*arguments, **options):
    with pytest.raises(InputError) as caught:
        load_rollouts(*arguments, **options)
    return caught.value.problems


def test_systems_seeds_and_missing_cases(tmp_path):
    tree(
        tmp_path,
        "A/x.mp4",
        "A/y.WEBM",
        "B/7/x.mkv",
        "B/seed_8/x.mp4",
        "B/notes.txt",
        "B/7/old/x.mp4",
        "A/._x.mp4",
    )
    source = load_rollouts(tmp_path)
    assert listed(source) == [
        ("A", "x", "0", "x.mp4"),
        ("A", "y", "0", "y.WEBM"),
        ("B", "x", "7", "x.mkv"),
        ("B", "x", "8", "x.mp4"),
        ("B", "y", "0", None),
    ]
    assert source.warnings == ["skipped, as not a video at <system>/[<seed>/]<case>: B/7/old/, B/notes.txt"]


def test_a_flat_folder_or_one_video_is_named_after_its_folder(tmp_path):
    folder = tree(tmp_path / "Mine", "x.mp4", "x.wav", "y.mp4")
    assert listed(load_rollouts(folder)) == [("Mine", "x", "0", "x.mp4"), ("Mine", "y", "0", "y.mp4")]
    (alone,) = load_rollouts(folder / "x.mp4").rollouts
    assert (alone.model_id, alone.audio_path, alone.case.track) == ("Mine", folder / "x.wav", "progressive")


def test_two_files_for_one_case_are_refused(tmp_path):
    (problem,) = problems(tree(tmp_path, "x.mp4", "x.webm"))
    assert "x.mp4" in problem
    assert "x.webm" in problem


def test_a_video_without_a_case_is_kept_with_a_warning(tmp_path):
    (tmp_path / "cases.csv").write_text("case_id,prompt\n7,seven\nCloud.mp4,a cloud\n")
    source = load_rollouts(tree(tmp_path / "m", "007.mp4", "cloud.mp4", "other.mp4"), tmp_path / "cases.csv")
    assert [rollout.case.prompt for rollout in source.rollouts] == ["seven", "a cloud", None]
    assert source.warnings == ["no case matches other: scored as progressive, with no prompt"]


@pytest.mark.parametrize(
    ("name", "seed"),
    [("1", "0"), ("0001", "0"), ("1-0_ema", "0"), ("1-2_regular", "2"), ("rank0-1-0_lora", "0"),
     ("rank0-1-0_iam_v2", "0"), ("sample_001", "0"), ("a dog, running", "0"), ("a dog, running-0", "0")],
)  # fmt: skip
def test_generators_file_names_match_their_prompt_lines(tmp_path, name, seed):
    (tmp_path / "prompts.txt").write_text("a cat\na dog, running\n\n")
    (rollout,) = load_rollouts(tree(tmp_path / "m", f"{name}.mp4"), tmp_path / "prompts.txt").rollouts
    assert (rollout.case.case_id, rollout.case.prompt, rollout.seed) == ("1", "a dog, running", seed)


@pytest.mark.parametrize(
    ("prompts", "names", "cause"),
    [
        ("a\nb\n", ["1.mp4", "2.mp4"], "lines count from 0"),
        ("a\nb\n", ["take_1.mp4"], "ambiguous"),
        ("a\nb\n", ["0-0_ema.mp4", "0-0_lora.mp4"], "ambiguous"),
        ("a\n\nb\n", ["1.mp4"], "line 2 is empty"),
        ("Same\nSAME\n", ["same.mp4"], "more than one case"),
    ],
)
def test_an_ambiguous_match_is_refused(tmp_path, prompts, names, cause):
    (tmp_path / "prompts.txt").write_text(prompts)
    (problem,) = problems(tree(tmp_path / "m", *names), tmp_path / "prompts.txt")
    assert cause in problem


def test_prompt_lists_take_their_times_from_switch_at(tmp_path):
    (tmp_path / "p.jsonl").write_text('{"prompts": ["a", "b", "c"]}\n')
    folder = tree(tmp_path / "m", "rank0-0-0_lora.mp4")
    (rollout,) = load_rollouts(folder, tmp_path / "p.jsonl", (10, 20)).rollouts
    assert [(u.prompt_id, u.start_s, u.prompt) for u in rollout.case.updates] == [
        ("P1", 10, "b"),
        ("P2", 20, "c"),
    ]
    assert "3 prompts need 2 times in --switch-at" in problems(folder, tmp_path / "p.jsonl")[0]


ROW = {
    "model_id": "m",
    "case_id": "x",
    "video_path": "v/x.mp4",
    "seed": 3,
    "runtime": {
        "generated_video_frames": 480,
        "generation_time_seconds": 32.5,
        "time_to_first_chunk_seconds": 1.5,
    },
    "boundaries_seconds": [2.5, 4],
    "first_chunk_frames": 9,
    "subsequent_chunk_frames": 12,
}
HEADER = (
    "model_id,case_id,video_path,seed,generated_video_frames,generation_time_seconds,"
    "runtime.time_to_first_chunk_seconds,boundaries_seconds,first_chunk_frames,subsequent_chunk_frames"
)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.jsonl", json.dumps(ROW) + "\n\n"),
        ("m.jsonl", "\ufeff" + json.dumps(ROW) + "\r\n"),
        ("m.json", json.dumps([ROW], indent=2)),
        ("m.csv", HEADER + '\nm,x,v/x.mp4,3,480,32.5,1.5,"[2.5, 4]",9,12\n'),
        (
            "m.csv",
            HEADER.upper().replace(",", "\t") + "\nm\tx\tv/x.mp4\t3\t480.0\t0:32.5\t1.5 s\t2.5 4\t9\t12",
        ),
        (
            "m.CSV",
            f"\ufeffMy runs;;\r\n\r\n{HEADER.replace(',', ';')}\r\n;;;\r\n"
            ' m ;x;v\\x.mp4;3;480;32,5;1,5;"2,5; 4";9;12\r\n',
        ),
    ],
)
def test_manifests_as_people_save_them(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    (rollout,) = load_rollouts(tmp_path / name).rollouts
    assert (rollout.model_id, rollout.seed, rollout.video_path) == ("m", "3", tmp_path / "v/x.mp4")
    assert rollout.runtime == Runtime(480, 32.5, 1.5)
    assert (rollout.boundaries_s, rollout.chunks) == ((2.5, 4), ChunkLayout(9, 12))


def test_every_problem_is_listed_at_once(tmp_path):
    rows = [
        ROW,
        ROW,
        ROW | {"model_id": "=cmd"},
        {"model_id": "m", "case_id": "y"},
        ROW | {"case_id": "z", "runtime": ROW["runtime"] | {"time_to_first_chunk_seconds": 99}},
    ]
    (tmp_path / "m.jsonl").write_text("\n".join([*map(json.dumps, rows), "{oops"]))
    (tmp_path / "c.csv").write_text("case_id,start_s,prompt\nx,soon,hello\n")
    found = problems(tmp_path / "m.jsonl", tmp_path / "c.csv")
    causes = [
        "c.csv line 2: start_s is 'soon'",
        "line 6: not valid JSON",
        "line 3: model_id",
        "line 4: video_path",
    ]
    causes += ["line 5: runtime: the time to first chunk is longer", "has the case x twice"]
    assert [cause in problem for cause, problem in zip(causes, found, strict=True)] == [True] * 6


def test_a_manifest_must_agree_with_its_cases(tmp_path):
    (tmp_path / "m.jsonl").write_text(json.dumps(ROW | {"track": "interactive", "duration_seconds": 60}))
    (tmp_path / "c.csv").write_text("case_id,prompt,duration_seconds\nx,hello,180\n")
    track, duration = problems(tmp_path / "m.jsonl", tmp_path / "c.csv")
    assert "its track is interactive, but the case x is progressive" in track
    assert "60 s, but its case 180 s" in duration


def test_spellings_of_one_name_or_number_agree(tmp_path):
    manifest = tmp_path / "manifest.csv"
    rows = "caf\u00e9,a,a.mp4,1,12 000\ncafe\u0301,b,b.mp4,1.0,12000.0\n"
    manifest.write_text(f"model_id,case_id,video_path,seed,step\n{rows}", encoding="utf-8")
    found = {(rollout.model_id, rollout.seed, rollout.step) for rollout in load_rollouts(manifest).rollouts}
    assert found == {("caf\u00e9", "1", 12000)}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("m,a,a.mp4,12.000", "step: ambiguous"), ("m,a,a.mp4,1\nM,b,b.mp4,1", "differ only in letter case")],
)
def test_ambiguous_spellings_are_refused(tmp_path, rows, cause):
    (tmp_path / "manifest.csv").write_text(f"model_id,case_id,video_path,step\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        load_rollouts(tmp_path / "manifest.csv")
