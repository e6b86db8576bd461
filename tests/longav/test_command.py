"""`streamav longav` and the folder that it writes. The quick tests score without the notebook's kernel."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import yaml
from support.longav import ANSWERS, event, place, verdict, write_case, write_prepared
from support.notebooks import run_cells
from support.videos import write_video

from streamav_utils import cli, store
from streamav_utils.analysis import saving
from streamav_utils.errors import InputError
from streamav_utils.longav import results, start
from streamav_utils.models.handles import Handle

MODEL_COLUMNS = """sample_id model audio_available audio_score av_sync_mos audq_mos audlong_mos av_sync_norm audq_norm
audlong_norm event_fulfillment event_realization long_form_structure transition_stability holistic_presentation
objective_video_quality text_video_alignment text_video_alignment_clip iv1_clip imgalign_clip event_count
boundary_count qa_included qa_source metric_sources objective_backend alignment_backend image_alignment_backend"""
OWN_COLUMNS = "task category mode iv1_mos"
BALANCED_COLUMNS = """vqa_100 vq_100 cont_100 trans_100 hol_100 tvalign_100 balanced_score balanced_missing_metrics
balanced_metric_count"""


@pytest.fixture
def longav(tmp_path, monkeypatch, server):
    """The command, in a folder with a case and two systems' videos for it, under the loopback judge."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "judge.yaml").write_text(
        yaml.safe_dump(server.profile() | {"longav": {"clip": "clip-vit-b-32"}})
    )
    write_case(tmp_path / "cases")
    return lambda *words: cli.main(["longav", "--profile=judge.yaml", "--cases=cases", "--out=out", *words])


@pytest.fixture
def raw(tmp_path, video, mute_video):
    for system, clip in (("Loud", video), ("=Mute", mute_video)):
        place(clip, tmp_path / f"raw/{system}_t2av/vlog/T2AV_001/full_video.mp4")
    return "raw"


@pytest.fixture
def no_kernel(monkeypatch):
    """No notebook runs, and CLIP gives every frame a cosine of 0.28 with every text."""

    def clip(inputs):
        return np.tile([1.0, 0.0] if inputs.ndim == 4 else [0.28, 0.96], (len(inputs), 1))

    clip.network = SimpleNamespace(
        tokenize=lambda texts: np.zeros((len(texts), 77)), tokens=lambda _: np.zeros((1, 77))
    )
    monkeypatch.setattr("streamav_utils.cli.longav.run_all", lambda *_: [])
    monkeypatch.setattr(Handle, "load", lambda _: clip)


def words(*texts):
    return " ".join(texts).split()


@pytest.mark.usefixtures("no_kernel")
def test_the_official_files_from_either_layout(longav, raw, server, video, mute_video, tmp_path):
    before = sorted((tmp_path / raw).rglob("*"))
    assert longav(raw) == 0
    assert sorted((tmp_path / raw).rglob("*")) == before
    assert not any(
        name in json.dumps(request.body) for request in server.requests for name in ("Loud", "=Mute")
    )
    sample = "out/samples/t2av__vlog__T2AV_001"
    assert list(pd.read_csv(f"{sample}/model_scores.csv")) == words(MODEL_COLUMNS, OWN_COLUMNS)
    assert list(pd.read_csv("out/all_model_scores.csv")) == words(
        "sample_output_dir", MODEL_COLUMNS, OWN_COLUMNS
    )
    table = pd.read_csv("out/balanced_sample_model_scores.csv")
    assert list(table) == words("sample_output_dir", MODEL_COLUMNS, OWN_COLUMNS, BALANCED_COLUMNS)
    assert table["model"].tolist() == ["'=Mute", "Loud"] and table["audio_available"].tolist() == [
        False,
        True,
    ]
    assert table["audq_norm"].tolist() == pytest.approx([np.nan, 0.617], nan_ok=True)
    # The silent system loses nothing: (87.5 + 64 + 56 + 74.656 + 65 + 70) / 6.
    assert (
        table[words(BALANCED_COLUMNS)[:7]].to_numpy().tolist() == [[87.5, 64, 56, 74.656, 65, 70, 69.526]] * 2
    )
    assert pd.read_csv("out/scenario_balanced_scores.csv").iloc[1].to_dict() == (
        {"task": "t2av", "category": "vlog", "model": "Loud", "score": 69.526, "n": 1, "mode": "official"}
    )
    assert list(pd.read_csv(f"{sample}/transition_scores.csv").iloc[1].items()) == [
        *[("model", "Loud"), ("boundary_id", "e1_to_e2"), ("algorithm_transition_stability", 4.4755)],
        *[("llm_transition_stability", 2), ("transition_stability", 3.7328)],
        *[("technical_boundary_score_0_100", 86.8871), ("black_frame_ratio", 0), ("flash_count", 0)],
        *[("duplicate_frame_ratio", 0.2581), ("freeze_max_sec", 0.125), ("generation_break", False)],
        *[
            ("deformation", True),
            ("object_disappear", False),
            ("reason", "Seen."),
            ("mode", "official"),
            ("seed", 0),
        ],
    ]
    for path in (tmp_path / "out").rglob("*.csv"):
        assert set(pd.read_csv(path)["mode"]) == {"official"}

    calls = len(server.requests)
    write_prepared(tmp_path / "prepared", ("Loud", video), ("=Mute", mute_video))
    assert longav("prepared", "--out=again") == 0
    assert (
        pd.read_csv("again/balanced_sample_model_scores.csv").equals(table) and len(server.requests) == calls
    )


@pytest.mark.usefixtures("no_kernel")
def test_a_broken_video_fails_alone_and_has_no_official_row(longav, raw, tmp_path, capsys):
    (tmp_path / "raw/Loud_t2av/vlog/T2AV_001/full_video.mp4").write_text("not a video")
    assert longav(raw, "--metrics=vqa", "--mode=corrected") == 1
    printed = capsys.readouterr().out
    assert all(
        text in printed for text in ("0.875 (1/1)", "- (0/1)", "Loud T2AV_001: corrupt", "corrected mode")
    )
    (row,) = pd.read_csv("out/balanced_sample_model_scores.csv").itertuples()
    assert (row.model, row.mode, row.balanced_metric_count) == ("'=Mute", "corrected", 1)
    assert row.balanced_missing_metrics.startswith("event_realization|long_form_structure|")
    assert pd.read_csv("out/scenario_balanced_scores.csv").empty


@pytest.mark.usefixtures("no_kernel")
def test_modes_and_benchmarks_are_never_mixed(longav, raw, capsys):
    assert longav(raw, "--metrics=ObjVQ") == 0
    assert longav(raw, "--metrics=ObjVQ", "--mode=corrected") == 2
    assert "official mode" in capsys.readouterr().err
    assert set(results.load_results("out").observations["mode"]) == {"official"}
    with pytest.raises(InputError, match="holds LongAV-Compass results"):
        store.load_results("out")


@pytest.mark.usefixtures("no_kernel")
def test_a_named_metric_that_is_unavailable_fails_the_command(longav, raw):
    assert longav(raw, "--metrics=Identity") == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--metrics=TVAlgin"], "did you mean TVAlign?"),
        (["--baseline=Veo"], "no system 'Veo'"),
        (["--ratings=judge.yaml"], "no header row"),
        (["--out=raw"], "must not be the source"),
        (["--cases=bad"], "does not end after it starts"),
    ],
)
def test_bad_input_is_refused_before_any_call(longav, raw, server, tmp_path, capsys, options, cause):
    write_case(tmp_path / "bad", event("0-2s", *ANSWERS), event("8-1s"))
    assert longav(raw, *options) == 2
    assert cause in capsys.readouterr().err and not server.requests


def test_a_dry_run_counts_the_calls_and_makes_none(longav, raw, server, tmp_path, capsys):
    assert longav(raw, "--dry-run") == 0
    printed = capsys.readouterr().out
    assert (
        "17 judge calls" in printed and "clip-vit-b-32.safetensors (TVAlign)" in printed
    )  # 10 with sound, 7 without
    assert not server.requests and not (tmp_path / "out").exists()


def test_a_dry_run_lists_the_weights_of_a_user_s_metric(longav, raw, tmp_path, capsys):
    code = "from streamav_utils import metric\n\n@metric(direction='higher', features='clip-vit-b-32')\n"
    (tmp_path / "mine.py").write_text(code + "def Mine(clip):\n    return clip.features.mean()\n")
    assert longav(raw, "--dry-run", "--metrics=mine.py:Mine") == 0
    assert "clip-vit-b-32.safetensors (Mine)" in capsys.readouterr().out


def test_a_dry_run_advises_no_flag_that_this_command_lacks(longav, raw, server, tmp_path, capsys):
    (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile(usd_per_million_output_tokens=12)))
    write_case(tmp_path / "cases", event("0-2s"), event("2-8s"))
    assert longav(raw, "--dry-run", "--metrics=VQA") == 0
    printed = capsys.readouterr().out
    assert "On StreamAV-Bench, --until-settled" in printed
    assert "at most 5 judge calls" in printed  # one writes the questions


@pytest.mark.usefixtures("no_kernel")
def test_an_edited_case_retires_just_the_scores_that_read_the_edit(longav, video, tmp_path):
    def write(edit):
        first = event("0-1s" if edit == "end" else "0-2s", "Is it red?", visual_description="It hops.")
        second = event("2-8s", "Is it wet?" if edit == "question" else "Is it red?")
        write_case(tmp_path / "cases", first, second, name="I2AV_001")
        image = PIL.Image.new("RGB", (32, 32), "blue" if edit == "reference" else "red")
        image.save(tmp_path / "cases/I2AV/images/I2AV_001.png")

    (tmp_path / "cases/I2AV/images").mkdir(parents=True)
    place(video, tmp_path / "raw/A_i2av/vlog/I2AV_001/full_video.mp4")
    write("nothing")
    assert longav("raw", "--metrics=VQA,VQ,ImgAlign,Trans-Detector") == 0
    for edit, standing in {
        "nothing": {"VQA", "VQ", "ImgAlign", "Trans-Detector"},
        "question": {"VQ", "ImgAlign", "Trans-Detector"},
        "reference": {"VQA", "VQ", "Trans-Detector"},
        "end": set(),
    }.items():
        shutil.copytree("out", edit)
        write(edit)
        assert longav("raw", "--metrics=ObjVQ", f"--out={edit}") == 0
        assert set(results.load_results(edit).observations["metric"]) == standing | {"ObjVQ"}, edit


@pytest.mark.usefixtures("no_kernel")
@pytest.mark.parametrize(("mode", "standing"), [("official", {"Hol", "VQ"}), ("corrected", {"VQ"})])
def test_another_category_retires_hol_only_where_the_judge_is_told_it(longav, raw, tmp_path, mode, standing):
    assert longav(raw, f"--mode={mode}", "--metrics=Hol,VQ") == 0
    write_case(tmp_path / "cases", category="advert")
    assert longav(raw, f"--mode={mode}", "--metrics=ObjVQ") == 0
    assert set(results.load_results("out").observations["metric"]) == standing | {"ObjVQ"}


def test_a_cold_cache_takes_the_judge_s_questions_from_the_results(longav, raw, server, tmp_path):
    write_case(tmp_path / "cases", event("0-8s"))
    reply = {
        "events": [{"event_id": "e1", **dict(zip(("subject", "action", "detail"), ANSWERS, strict=True))}]
    }
    server.script = lambda request: verdict(request) or reply
    for cache in ("warm", "cold"):
        assert longav(raw, "--metrics=VQA", "--no-report", f"--cache={cache}") == 0
        assert len(server.requests) == 3  # the questions, and each system's answers
    assert results.load_results("out").observations["value"].tolist() == [0.5, 0.5]


def test_a_system_s_file_selects_its_own_videos(longav, raw):
    run = start({"name": "Loud", "source": raw, "cases": "cases"}, profile={}, out="out")
    assert [rollout.model_id for rollout in run.rollouts] == ["Loud"] and not run.toy
    with pytest.raises(InputError, match="none is named Veo"):
        start({"name": "Veo", "source": raw, "cases": "cases"})
    with pytest.raises(InputError, match="has no videos yet"):
        start({"name": "Veo"})


def test_the_notebook_compares_systems_on_a_reader_s_metric_by_its_direction(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(saving, "figure_files", lambda *_: [b"pdf", b"png", b"preview"])
    code = "from streamav_utils import metric\n\n@metric(direction='lower')\n"
    (tmp_path / "mine.py").write_text(code + "def Glare(clip):\n    return clip.frames.mean()\n")
    for system, level in (("Bright", 200), ("Dim", 100)):
        clip = write_video(tmp_path / f"{system}.mp4", np.full_like(frames, level))
        for name in ("T2AV_001", "T2AV_002"):
            write_case(tmp_path / "cases", name=name)
            place(clip, tmp_path / f"raw/{system}_t2av/vlog/{name}/full_video.mp4")
    run_cells("15_longav_compass", source="raw", cases="cases", profile="test", metrics="mine.py", out="out")
    (row,) = pd.read_csv("out/analysis/comparisons.csv").itertuples()
    assert (row.model_id, row.baseline, row.gain) == ("Dim", "Bright", pytest.approx(100, abs=2))
    assert "Bright, T2AV_001 has the worst Glare" in (tmp_path / "out/report.html").read_text()


@pytest.mark.reference
@pytest.mark.parametrize("usable", [True, False])
def test_the_notebook_writes_the_report(longav, raw, tmp_path, usable):
    for path in () if usable else (tmp_path / raw).rglob("*.mp4"):
        path.write_text("not a video")
    ratings = "case_id,model_id,rater,visual_quality\nT2AV_001,Loud,x,4\nT2AV_001,=Mute,x,2\n"
    (tmp_path / "ratings.csv").write_text(ratings)
    options = ["--metrics=VQA,VQ,Hol,Trans", "--mode=corrected", "--baseline=Loud", "--ratings=ratings.csv"]
    assert longav(raw, *options) == (0 if usable else 1)
    report = (tmp_path / "out/report.html").read_text()
    assert "corrected mode" in report and "Simulated" not in report
    assert report.count("<img") == (3 if usable else 0) and ("0.88 (1/1)" in report) == usable
    if usable:
        assert pd.read_csv("out/analysis/win_rates.csv")["human"].tolist() == [0, 1]
