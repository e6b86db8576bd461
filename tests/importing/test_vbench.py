"""Files laid out as VBench and VBench-Long write them."""

import json

import pytest
from pytest import approx

from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases
from streamav_utils.metrics.table import METRICS
from streamav_utils.store.importers import read_results
from streamav_utils.store.importers.values import ImportOptions


def entries(values, folder="/data/mine/", **more):
    return [
        {"video_path": f"{folder}{name}.mp4", "video_results": value} | more for name, value in values.items()
    ]


@pytest.fixture
def read(tmp_path):
    def read(document, **options):
        (tmp_path / "x_eval_results.json").write_text(json.dumps(document))
        return read_results([tmp_path / "x_eval_results.json"], ImportOptions(METRICS, **options))

    return read


def test_values_come_on_the_scale_of_their_totals(read):
    rows, found = read(
        {
            "imaging_quality": [0.6, entries({"a": 50.0, "b": 70.0})],
            "dynamic_degree": [0.5, entries({"a": True, "b": False})],
            "motion_smoothness": [0.98, entries({"a": 0.97, "b": 0.99})],
            "Mechanics": [1.0, entries({"a": 1, "b": -1})],
        }
    )
    assert list(rows["value"]) == approx([0.5, 0.7, 1, 0, 0.97, 0.99, 1, float("nan")], nan_ok=True)
    assert (
        set(rows["evaluator"]) == set(rows["imported_from"]) == {"VBench"}
        and not rows["paper_protocol"].any()
    )
    assert found.definitions["imaging_quality"].direction == "higher" and not found.warnings


def test_early_releases_sums_over_frames_are_rescaled_and_marked(read):
    rows, found = read({"subject_consistency": [0.9, entries({"a": 12.0, "b": 15.0})]})
    assert list(rows["value"]) == approx([0.8, 1]) and set(rows["flag"]) == {"rescaled"}
    assert "right only if the videos are equally long" in found.warnings[0]


def test_a_total_that_is_weighted_otherwise_is_pointed_out(read):
    _, found = read({"subject_consistency": [0.85, entries({"long": 0.8, "short": 1.0})]})
    assert "the mean over cases is 0.90000, and VBench's total is 0.85000" in found.warnings[0]


def test_long_videos_are_the_means_of_their_clips(read):
    clips = {"case_1/case_1_000": 40.0, "case_1/case_1_001": 60.0}
    clips |= {"case_2-Scene-0/case_2-Scene-0_000": 70.0, "case_2-Scene-1/case_2-Scene-1_full": 90.0}
    # For SC and BC, the clip's path is followed by the video's name up to its first underscore.
    fused = {f"{name}.mp4/case": value / 100 for name, value in clips.items()}
    folder = "/data/mine/split_clip/"
    rows, found = read(
        {
            "imaging_quality": [0.65, entries(clips, folder), entries({"case": 65.0})],
            "subject_consistency": [0.65, entries(fused, folder, inclip_score=0.9)],
        }
    )
    assert rows[["model_id", "case_id", "metric", "value"]].to_numpy().tolist() == [
        ["mine", case, f"{metric}_long", approx(value)]
        for metric in ("imaging_quality", "subject_consistency")
        for case, value in (("case_1", 0.5), ("case_2", 0.8))
    ]
    assert set(rows["evaluator"]) == {"VBench-Long"} and not found.warnings


@pytest.mark.parametrize(
    ("folder", "system", "seed"),
    [
        ("C:\\work\\Mine-2\\out\\vbench\\videos\\", "Mine-2", "0"),
        ("./sampled_videos/mine/color/", "mine", "0"),
        ("./vbench_videos/mine/animal/", "mine", "0"),
        ("/data/mine/temporal_flickering/filter_results/filtered_videos/", "mine", "0"),
        ("/runs/mine/step_500/seed3/", "mine@500", "3"),
    ],
)
def test_the_system_is_named_by_its_folder(read, folder, system, seed):
    rows, _ = read({"color": [1, entries({"a cat. v2": 1}, folder)]})
    assert list(rows.loc[0, ["model_id", "case_id", "seed"]]) == [system, "a cat. v2", seed]


def test_a_folder_that_names_no_system_needs_the_option(read):
    document = {"color": [1, entries({"a": 1}, "./videos/")]}
    with pytest.raises(InputError, match="name it with --system"):
        read(document)
    assert read(document, system="mine")[0]["model_id"].item() == "mine"


def test_samples_of_a_prompt_are_seeds_of_the_case_that_score_would_give(read, tmp_path):
    def whose(names, **options):
        rows, _ = read({"color": [1, entries(dict.fromkeys(names, 1))]}, **options)
        return rows[["case_id", "seed"]].to_numpy().tolist()

    assert whose(["a cat-0", "a cat-1", "a dog-0"]) == [["a cat", "0"], ["a cat", "1"], ["a dog", "0"]]
    assert whose(["clip-1", "clip-2"]) == [["clip-1", "0"], ["clip-2", "0"]]
    (tmp_path / "prompts.txt").write_text("a dog\na cat\n")
    assert whose(["a cat-0", "a cat-1"], cases=load_cases(tmp_path / "prompts.txt")) == [
        ["1", "0"],
        ["1", "1"],
    ]
    stored = {
        "model_id": "mine",
        "case_id": "c7",
        "seed": "4",
        "track": "interactive",
        "video_path": "/x/a cat-0.mp4",
    }
    assert whose(["a cat-0"], stored=[stored]) == [["c7", "4"]]


def test_dimensions_that_share_a_folder_are_of_one_system(read):
    """The folders are those of VBench's evaluate.sh."""
    folders = {
        **dict.fromkeys(
            ["subject_consistency", "motion_smoothness", "dynamic_degree"], "subject_consistency"
        ),
        **dict.fromkeys(["scene", "background_consistency"], "scene"),
        **dict.fromkeys(
            ["overall_consistency", "aesthetic_quality", "imaging_quality"], "overall_consistency"
        ),
    }
    videos = dict.fromkeys(["a cat-0", "a cat-1", "a dog-0"], 1)
    rows, _ = read(
        {name: [1, entries(videos, f"./vbench_videos/lavie/{folder}/")] for name, folder in folders.items()}
    )
    assert (set(rows["model_id"]), set(rows["metric"])) == ({"lavie"}, set(folders))
    assert set(rows["case_id"]) == {"a cat", "a dog"}
