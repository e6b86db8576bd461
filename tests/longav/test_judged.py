"""Scripted verdicts on synthetic videos. `support.longav` has the judge's ratings."""

import json

import numpy as np
import PIL.Image
import pytest
from pytest import approx
from support.judge_server import Fault
from support.longav import ANSWERS, asking, event, place, script, verdict, write_json, write_prepared
from support.videos import ffmpeg, write_video

from streamav_utils.longav import LongAVScorer, results
from streamav_utils.longav.sources import load_source
from streamav_utils.media import MediaInfo

both_modes = pytest.mark.parametrize("mode", ["official", "corrected"])


def scored(profile, video, case, metrics=None, mode="official"):
    observations = LongAVScorer(profile, metrics, mode).score(video, case)
    return results.case_scores(observations).set_index("metric")


@pytest.mark.parametrize(
    ("mode", "detector", "trans", "hol"), [("official", 86.8871, 3.7328, 3.25), ("corrected", 100, 4.1, 4.25)]
)
def test_every_judged_metric_by_hand(server, video, tmp_path, mode, detector, trans, hol):
    names = "VQA,VQ,Cont,Trans,Hol,Audio"
    scores = scored(server.profile(), video, script(tmp_path), names, mode)["value"]
    # The square wave has Q = 35 × 0.125 / 0.18 + 35 = 59.3056, K = 100 and, as it repeats, T = 80.
    assert scores.to_dict() == {
        "VQA": 0.875,  # (2 s × 0.5 + 6 s × 1) / 8 s
        "VQ": 3.2,  # 1.5 + 1 + 0.5 + 0.2
        "Cont": 2.8,  # 0.3 + 0.5 + 1 + 1
        "Trans": trans,  # 0.7 × (1 + detector / 25) + 0.3 × 2
        "Hol": hol,  # (5 + 4 + 3 + 1 as an advert, or 5 as a vlog) / 4
        "AVS": 3.5,  # 0.5 × 4 + 0.5 × 3, since a steady level gives r = 0
        "AudQ": 3.4681,  # 0.75 × 3.5 + 0.25 × (1 + 59.3056 / 25)
        "AudL": 3.6551,  # 0.75 × 3.45 + 0.25 × (1 + 81.7569 / 25)
        "Audio": approx(63.6179, abs=1e-4),  # 25 × (0.35 × 2.5 + 0.3 × 2.4681 + 0.35 × 2.6551)
        "Trans-Detector": detector,
    }
    assert len(server.requests) == 10  # three for each event, one for the boundary, three for the whole
    (holistic,) = asking(server, "visual_appeal")
    assert ("advert" in holistic.system, holistic.context.get("kind")) == (
        (True, None) if mode == "official" else (False, "vlog")
    )
    assert not any("secret" in json.dumps(request.body) for request in server.requests)
    assert not any(b"secret" in medium.data for request in server.requests for medium in request.media)


def test_the_default_mode_is_official_and_a_still_boundary_scores_as_measured(frames, video, tmp_path):
    scorer, case = LongAVScorer({}, "Trans-Detector"), script(tmp_path)
    still = write_video(tmp_path / "still.mp4", frames[:1].repeat(len(frames), axis=0))
    moving = scorer.score(video, case)
    assert (moving["mode"].item(), moving["value"].item()) == ("official", 86.8871)
    assert scorer.score(still, case)["value"].item() == 8.5


def test_the_judge_gets_the_official_clips_and_times(server, tmp_path):
    grey = np.repeat(np.arange(0, 240, 30, dtype=np.uint8), 8)
    wide = write_video(
        tmp_path / "wide.mp4", np.tile(grey[:, None, None, None], (1, 16, 640, 3)), 8, np.zeros(128_000)
    )
    # The script lasts twice as long as the video, whose grey counts its seconds.
    scored(
        server.profile(), wide, script(tmp_path, event("0-8.25s", "Is it red?"), event("8.25-16s", "Is it?"))
    )
    shapes = {
        "answers": (4, 512),
        "visual_quality": (4, 512),
        "coverage_balance": (3, 480),
        "visual_appeal": (3, 480),
    }
    shapes |= {"transition_stability": (6, 480), "av_sync": (8, 512), "audio_continuity": (3, 480)}
    for field, shape in shapes.items():
        for request in asking(server, field):
            (clip,) = request.media
            assert (clip.fps, clip.frames()[1][0].shape[1], request.temperature) == (*shape, 0)
            heard = clip.sound()
            sound = (1, 16_000) if field in ("av_sync", "audio_continuity") else None
            assert (heard and (len(heard[0]), heard[1])) == sound
        assert asking(server, field)

    def seconds(request):
        return sorted({round(frame.mean() / 30) for frame in request.media[0].frames()[1]})

    assert sorted(map(seconds, asking(server, "answers"))) == [[0, 1, 2, 3, 4], [4, 5, 6, 7]]
    assert seconds(*asking(server, "transition_stability")) == [2, 3, 4, 5, 6]
    assert asking(server, "coverage_balance")[0].context["events"][1].startswith("- e2: 8.25-16.0s | ")


def test_an_unanswered_question_earns_half_officially_and_nothing_when_corrected(server, video, tmp_path):
    server.script = lambda request: {"answers": verdict(request)["answers"][:1]}
    case = script(tmp_path, event("0-8s", "Is it wet?", "Is it red?"))
    official = scored(server.profile(), video, case, "VQA").loc["VQA"]
    assert official["value"] == 0.25 and "earned 0.5" in official["reason"]
    corrected = scored(server.profile(), video, case, "VQA", "corrected").loc["VQA"]
    assert corrected["status"] == "evaluator_failure" and np.isnan(corrected["value"])


@pytest.mark.parametrize(("mode", "value"), [("official", 0.375), ("corrected", 0.875)])
def test_three_questions_count_by_weight_and_only_corrected_expects_a_no(
    server, video, tmp_path, mode, value
):
    wet = {"question": "Is it wet?", "expected_answer": "no", "weight": 2}
    questions = [wet, "Is it red?", "Is it round?", "A fourth?"]
    case = script(tmp_path, event("0-8s", questions=questions))
    assert scored(server.profile(), video, case, "VQA", mode).loc["VQA", "value"] == value
    assert ("expected_answer" in server.requests[0].system) == (mode == "official")


@both_modes
def test_numeric_event_ids_keep_their_questions(server, video, tmp_path, mode):
    sample = write_prepared(tmp_path, ("A", video), ids=(1, 2))
    listed = [event("", "Is it wet?", event_id=1), event("", "Is it round?", event_id=2)]
    write_json(sample / "event_checklists.json", {"events": listed})
    (rollout,) = load_source(sample).rollouts
    assert scored(server.profile(), video, rollout.case, "VQA", mode).loc["VQA", "value"] == 0.375


def test_a_case_without_questions_gets_them_written_once(server, video, mute_video, tmp_path):
    written = dict(zip(("subject", "action", "detail"), ANSWERS, strict=True))
    reply = {"events": [{"event_id": name, **written} for name in ("e1", "e2")]}
    server.script = lambda request: verdict(request) or reply
    case = script(tmp_path, event("0-2s"), event("2-8s"))
    for clip in (video, mute_video):
        row = scored(server.profile(), clip, case, "VQA").loc["VQA"]
        assert row["value"] == 0.5 and "model-written questions" in row["reason"]
    assert len(asking(server, "events")) == 1
    row = scored(server.profile(writes=False), video, case, "VQA").loc["VQA"]
    assert row["value"] == 1 and "generic" in row["reason"]


@both_modes
def test_one_bad_reply_fails_one_value_and_only_it_is_asked_again(server, video, tmp_path, mode):
    def spoilt(request):
        bad = "visual_quality" in request.schema["properties"] and "2-8s" in request.context["event"]
        return Fault(text='{"reason": "?", "visual_quality": "fine"}') if bad else verdict(request)

    server.script, case = spoilt, script(tmp_path)
    rows = LongAVScorer(server.profile(), "VQA,VQ,Cont", mode).score(video, case)
    assert rows.loc[rows["status"] != "computed", ["metric", "part"]].to_numpy().tolist() == [["VQ", "e2"]]
    assert results.case_scores(rows)["status"].tolist() == ["computed", "evaluator_failure", "computed"]
    server.script, server.requests = verdict, []
    assert scored(server.profile(), video, case, "VQA,VQ,Cont", mode).loc["VQ", "value"] == 3.2
    assert len(server.requests) == 1


def test_a_silent_system_gets_the_video_protocol_under_any_profile(server, mute_video, tmp_path):
    for profile in ({}, server.profile()):
        scores = scored(profile, mute_video, script(tmp_path), "Audio,EventAV,VQA")
        assert set(scores.drop("VQA")["status"]) == {"not_applicable"}
    assert scores.loc["VQA", "value"] == 0.875 and len(server.requests) == 2


def test_one_event_has_no_boundary_and_scores_five(server, video, tmp_path):
    scores = scored(server.profile(), video, script(tmp_path, event("0-8s")), "Trans")
    assert scores.loc["Trans", "value"] == 5 and scores.loc["Trans-Detector", "status"] == "not_applicable"
    assert not server.requests


def test_corrected_iv1_shows_the_judge_the_reference_and_the_first_frame(server, frames, video, tmp_path):
    (tmp_path / "I2AV/images").mkdir(parents=True)
    PIL.Image.new("RGB", (32, 32), "red").save(tmp_path / "I2AV/images/I2AV_001.png")
    case = script(tmp_path, name="I2AV_001")
    assert scored(server.profile(), video, case, "IV1", "corrected").loc["IV1", "value"] == 3
    reference, opening = (medium.frames()[1][0].astype(int) for medium in server.requests[0].media)
    assert reference.mean(axis=(0, 1)) == approx([255, 0, 0], abs=5)
    assert np.abs(opening - frames[:8]).mean(axis=(1, 2, 3)).argmin() == 0


def test_continuation_needs_a_readable_reference_which_is_no_fault_of_the_system(
    server, video, mute_video, tmp_path
):
    def continuation():
        case = script(tmp_path, event("2-8s"), name="V2AV_001")
        return scored(server.profile(), video, case, "Continuation").loc["Continuation"]

    assert (continuation()["status"], "--cases" in continuation()["reason"]) == ("unavailable", True)
    reference = write_json(tmp_path / "V2AV/videos/V2AV_001.mp4", {})
    assert (continuation()["status"], "cannot be read" in continuation()["reason"]) == ("unavailable", True)
    place(mute_video, reference)
    assert continuation()["value"] == 3  # (5 + 3 + 1) / 3
    assert [medium.mime_type for medium in server.requests[0].media] == [
        "image/jpeg",
        "image/jpeg",
        "video/mp4",
    ]


def test_a_reference_s_ending_is_read_again_if_the_cached_one_was_squashed(
    server, video, mute_video, tmp_path, monkeypatch
):
    def shown_width():
        scored(server.profile(), video, script(tmp_path, event("2-8s"), name="V2AV_001"), "Continuation")
        return server.requests[-1].media[0].frames()[1][0].shape[1]

    reference = tmp_path / "V2AV/videos/V2AV_001.mp4"
    reference.parent.mkdir(parents=True)
    ffmpeg("-i", mute_video, "-vf", "scale=48:54,setsar=2", reference)
    with monkeypatch.context() as uncorrected:
        uncorrected.setattr(MediaInfo, "reading_hash", property(lambda media: media.content_hash))
        uncorrected.setattr(MediaInfo, "scaled", lambda *_, **__: (48, 54))
        assert shown_width() == 48
    assert shown_width() == 96
