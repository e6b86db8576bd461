"""VBench-Long's dimensions on made-up videos, and how they are chosen. `test_parity` holds them to its own code."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from support.vbench_stand_ins import flat_frames
from support.videos import moving_frames, write_video

from streamav_utils import Scorer, metric
from streamav_utils.cli import main
from streamav_utils.errors import InputError, Unavailable
from streamav_utils.media import from_arrays
from streamav_utils.metrics.vbench_clips import clip_indices
from streamav_utils.models import handles
from streamav_utils.scoring import benchmark, selection, workers
from streamav_utils.scoring.planning import models_of
from streamav_utils.store import load_results

pytestmark = pytest.mark.usefixtures("stand_ins")
SEVEN = [
    *("SubjectConsistency", "BackgroundConsistency", "TemporalFlickering", "MotionSmoothness"),
    *("DynamicDegree", "AestheticQuality", "ImagingQuality"),
]
RED, GREEN = (200, 0, 0), (0, 200, 0)


def scores(frames, metrics="vbench", fps=8):
    rows = Scorer("laptop", metrics).score(frames, fps=fps)
    return {row.metric: row.value if row.status == "computed" else row.reason for row in rows.itertuples()}


@pytest.mark.parametrize(
    ("frames", "fps", "starts", "length"),
    [(64, 16, [0, 32], 32), (81, 16, [0, 32, 49], 32), (20, 16, [0], 20), (120, 29.97, [0, 58, 62], 58)],
)
def test_clips_last_two_whole_seconds_and_a_remainder_reaches_back(frames, fps, starts, length):
    indices = clip_indices(from_arrays(flat_frames(range(frames), 16), fps))
    assert indices.tolist() == [list(range(start, start + length)) for start in starts]


def test_a_still_picture_by_hand():
    expected = dict(zip(SEVEN, [1, 1, 1, 1, 0, 0.6, 0.6], strict=True))
    quality = (3 + 0.294 / 0.2915 + 0.6 + 0.6) / 6.5
    assert scores(flat_frames([(180, 0, 0)] * 32)) == approx(expected | {"QualityScore": quality})


def test_the_step_between_two_clips_counts_only_across_clips():
    found = scores(flat_frames([RED] * 16 + [GREEN] * 16))
    assert (found["TemporalFlickering"], found["MotionSmoothness"], found["DynamicDegree"]) == (1, 1, 0)
    # The first frames have nothing in common, which the table maps to 0.5.
    assert found["SubjectConsistency"] == found["BackgroundConsistency"] == approx((1 + 0.5) / 2)


def test_one_clip_has_only_its_own_consistency():
    # After the change each frame is unlike the first, and one of them is unlike the one before.
    assert scores(flat_frames([RED] * 8 + [GREEN] * 8))["SubjectConsistency"] == approx((7 + 7 / 2) / 15)


def test_frames_in_the_last_two_clips_count_twice():
    assert scores(flat_frames([30] * 16 + [90] * 4))["ImagingQuality"] == approx(
        (0.3 + (12 * 0.3 + 4 * 0.9) / 16) / 2
    )


def test_flicker_is_the_same_up_and_down_and_smoothness_forgives_a_steady_change():
    flicker, ramp = (scores(flat_frames(levels)) for levels in ([100, 151] * 8, range(0, 240, 15)))
    assert (flicker["TemporalFlickering"], flicker["MotionSmoothness"]) == approx((0.8, 0.8))
    assert (ramp["TemporalFlickering"], ramp["MotionSmoothness"]) == approx((1 - 15 / 255, 1))


@pytest.mark.parametrize(("steps", "pixels", "moves"), [(4, 4, 1), (3, 4, 0), (15, 3, 0)])
def test_a_clip_moves_if_four_steps_in_sixteen_frames_pass_six_pixels_in_256(steps, pixels, moves):
    at_8_fps = np.minimum(np.arange(16), steps) * pixels
    assert scores(flat_frames(at_8_fps), "DynamicDegree") == {"DynamicDegree": moves}
    assert scores(flat_frames(np.repeat(at_8_fps, 3)), "DynamicDegree", fps=24) == {"DynamicDegree": moves}


def test_what_cannot_be_measured_says_why():
    small, brief = scores(flat_frames([9] * 16, size=120)), scores(flat_frames([9, 9]))
    for name in ("MotionSmoothness", "DynamicDegree", "QualityScore"):
        assert small[name] == "too small: following motion takes 128 pixels a side, and the video is 120x120"
        assert brief[name] == "too short: a clip needs 3 frames, and has 2"
    assert small["TemporalFlickering"] == brief["TemporalFlickering"] == 1


def test_they_are_scored_only_when_named_and_from_one_decode(monkeypatch):
    for profile in ("paper", "omni", "laptop", "test"):
        assert {*SEVEN, "QualityScore", "ClipScore"}.isdisjoint(Scorer(profile).metrics)
    scorer, decodes, decode = Scorer("laptop", "VBench, Freeze"), [], workers.decode
    assert scorer.metrics == ["Freeze", *SEVEN, "QualityScore"] and scorer.selection.named == set(
        scorer.metrics
    )
    monkeypatch.setattr(workers, "decode", lambda media, taps, _: decodes.append(taps) or decode(media, taps))
    assert (scorer.score(flat_frames([9] * 40), fps=8)["status"] == "computed").all() and len(decodes) == 1


def test_no_profile_swaps_their_models_or_lowers_their_precision(monkeypatch):
    monkeypatch.setattr(handles, "_bf16_is_faster", lambda tools: True)
    other = {"extends": "laptop", "evaluators": {"SC": "facebook/dinov2-large", "VA": "ViT-B-32:openai"}}
    for scorer in (Scorer({"extends": "paper", "device": "cpu"}, "vbench"), Scorer(other, "vbench")):
        models = models_of(scorer.selection.definitions["QualityScore"], scorer.profile)
        assert [handles.handle(scorer.tools, one).evaluator for one in models if one.network] == [
            f"{name} fp32"
            for name in (
                *("dino-vit-b-16", "dinov2-base", "clip-vit-b-32", "dreamsim"),
                *("amt-s", "raft-things", "clip-vit-l-14", "musiq-spaq"),
            )
        ]


def test_a_missing_model_is_named_by_only_its_dimension_and_the_sum(monkeypatch):
    def load(handle, others=handles.Handle.load):
        if handle.model.name in ("amt-s", "musiq-spaq"):
            raise Unavailable(f"no {handle.model.name}")
        return others(handle)

    monkeypatch.setattr(handles.Handle, "load", load)
    reasons = {name: value for name, value in scores(flat_frames([9] * 32)).items() if isinstance(value, str)}
    assert reasons == {
        "MotionSmoothness": "no amt-s",
        "ImagingQuality": "no musiq-spaq",
        "QualityScore": "no amt-s",
    }


def test_without_pyiqa_the_reason_says_what_to_install(monkeypatch):
    from streamav_utils.models.musiq import ImageQuality

    monkeypatch.setitem(sys.modules, "pyiqa.archs.musiq_arch", None)
    with pytest.raises(Unavailable, match="non-commercial.*pip install pyiqa"):
        ImageQuality(Path("unread"))


def test_vbench_s_own_list_gives_each_dimension_its_prompts():
    listed = [
        ("a still vase", ["temporal_flickering"]),
        ("a harbour in oils", ["appearance_style"]),
        ("a harbour in oils", ["overall_consistency", "aesthetic_quality", "imaging_quality"]),
        ("a running dog", ["subject_consistency", "dynamic_degree", "motion_smoothness"]),
        ("a prompt of my own", ["camera_motion"]),
    ]
    Path("list.json").write_text(
        json.dumps([{"prompt_en": text, "dimension": names} for text, names in listed])
    )
    for text, _ in listed:
        write_video(Path(f"videos/mine/{text}-0.mp4"), moving_frames(2, 8, (128, 128)), 8)
    assert main(["score", "videos", "--cases", "list.json", "--metrics", "vbench", "--out", "results"]) == 0
    rows = load_results("results").observations.query("status == 'computed'")
    assert rows.groupby("case_id")["metric"].agg(list).to_dict() == {
        "0": ["TemporalFlickering"],
        "1": ["AestheticQuality", "ImagingQuality"],
        "3": ["SubjectConsistency", "MotionSmoothness", "DynamicDegree"],
        "4": [*SEVEN, "QualityScore"],
    }
    assert rows.query("flag != ''")[["case_id", "flag"]].to_numpy().tolist() == [["0", "unfiltered"]]


def test_a_stored_metric_of_the_users_with_one_of_these_names_is_kept_apart(monkeypatch):
    @metric(direction="higher")
    def ImagingQuality(clip):
        return 7

    def score(metrics):
        Scorer("laptop", metrics, 1).score(flat_frames([9] * 16), fps=8, out="results", system="mine", seed=0)
        results = load_results("results")
        return results.table["ImagingQuality"].family, results.observations.groupby("metric")["value"].mean()

    with monkeypatch.context() as before_it_was_built_in:
        for module, name in ((benchmark, "DEFINITIONS"), (selection, "METRICS")):
            others = {key: one for key, one in vars(module)[name].items() if key != "ImagingQuality"}
            before_it_was_built_in.setattr(module, name, others)
        score([ImagingQuality])
    with pytest.raises(InputError, match="ImagingQuality is now a built-in metric.*streamav drop"):
        score("vbench")
    family, values = score("TemporalFlickering")
    assert (family, values["ImagingQuality"]) == ("Your own metrics", 7)
    assert main(["drop", "results", "ImagingQuality"]) == 0
    family, values = score("vbench")
    assert (family, values["ImagingQuality"]) == ("VBench-Long", approx(0.09))
