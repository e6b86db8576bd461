"""Scripted verdicts, and values worked out by hand."""

import json
from dataclasses import replace

import pytest
from support.judge_cases import (
    CHECKLISTS,
    JUDGED,
    PROGRESSIVE,
    interactive,
    rows,
    second_heard,
    second_seen,
    values,
)

from streamav_utils import Scorer
from streamav_utils.judge.review import judge_variance
from streamav_utils.metrics.response import check_response


def interval(request):
    """Which two-second interval the last clip starts in, from 0."""
    medium = request.media[-1]
    if sound := medium.sound():
        return second_heard(sound[0][:, : sound[1] // 2], sound[1]) // 2
    return second_seen(medium.frames()[1][0]) // 2


def answers(**scores):
    return {
        "answers": [{"id": id_.replace("_", ".", 1), "reason": "r", "score": s} for id_, s in scores.items()]
    }


def response(metric, score, onset=None, target=None):
    return {
        "metric": metric,
        "evidence": "e",
        "reason": "r",
        "started": onset is not None,
        "onset_latency_s": onset,
        "target_achievement_latency_s": target,
        "fulfillment_score": score,
    }


def progressive_script(request):
    at = interval(request)
    if request.question == "VQ":
        names = ("visual_fidelity", "subject_integrity", "motion_naturalness", "visual_artifacts")
        return {"reason": f"interval {at + 1}"} | dict(
            zip(names, ([5, 5, 5, 4, 3, 1][at], 4, 3, 2), strict=True)
        )
    if request.question == "AQ":
        return {"reason": "r", "audio_naturalness": [1, 2, 3, 3, 4, 4][at], "audio_artifacts": 2}
    return {
        ("VIF", 0): answers(V_scene=5, V_subjects=4, V_activity=2),
        ("AIF", 0): answers(A_sound_content=1, A_sound_source=4),
        ("VID", 0): answers(V_scene=5, V_subjects=2, V_activity=3),
        ("VID", 5): answers(V_activity=3, V_subjects=5, V_scene=1),
        ("AID", 0): answers(A_sound_source=4, A_sound_content=4),
        ("AID", 5): answers(A_sound_source=3, A_sound_content=2),
    }[request.question, at]


def test_progressive_values(server, backend, video):
    server.script = progressive_script
    observations = Scorer(server.profile(backend), JUDGED, 2).score(video, case=PROGRESSIVE)
    by_hand = {
        "VQ": (23 + 6 * 9) / 24,
        "VQ-D": 3.5 - 2.5,
        "AQ": (17 + 6 * 2) / 12,
        "AQ-D": 3 - 1.5,
        "VIF": 11 / 3,  # the null criterion is left out
        "AIF": 2.5,
        "VID": (4 + 3 + 0) / 3,  # not the change of the mean, 1/3
        "AID": 1.5,
    }
    assert {name: values(observations)[name] for name in by_hand} == pytest.approx(by_hand)
    last = rows(observations, "VQ").loc["6"]
    assert (last["reason"], json.loads(last["detail"])["visual_fidelity"]) == ("interval 6", 1)
    signed = {
        name: json.loads(rows(observations, name).loc["whole", "detail"])["signed"]
        for name in ("VQ-D", "AQ-D", "VID")
    }
    assert signed == pytest.approx({"VQ-D": -1, "AQ-D": 1.5, "VID": -1 / 3})


def interactive_script(request):
    update = request.context.get("update")
    number = {u.prompt: k for k, u in enumerate(interactive().updates, start=1)}.get(update)
    match request.question:
        case "VUF" | "AUF":
            verdict = {
                "A flag rises.": (5, 0, 0),
                "Lamp.": (3, 0.5, 1.5),
                "The flag falls.": (4, 1),  # a good score with no time is not achieved
                "Tear.": (1,),
                "A horn sounds.": (4, 0.5, 1),
                "Horn.": (2, 1),
                "Rip.": (1,),
            }[update]
            return response(request.question, *verdict)
        case "PVC":
            flags = dict.fromkeys(("generation_break", "deformation", "object_disappear"), True)
            return {"reason": "r", "score": number} | flags
        case "PAC":
            return {"reason": "r", "audio_break": True, "audio_artifact": False, "score": min(number, 3)}
        case "VSR":
            return {
                "subject_retention": {"reason": "s", "score": number},
                "environment_retention": {"reason": "e", "score": 4},
            }
        case "ASR":
            return {"reason": "r", "audio_retention_score": max(number, 4)}
        case "HDF":
            score = {3: 5, 4: 2, 5: None}[number]
            return {
                "reason": "r",
                "source_state_established": bool(score),
                "dependency_following_score": score,
            }
        case "VIF":
            return answers(V_scene=1, V_subjects=2, V_activity=3)
        case "AIF":
            return answers(A_sound_source=5, A_sound_content=4)
    return None


def test_interactive_values(server, backend, video):
    server.script = interactive_script
    observations = Scorer(server.profile(backend), JUDGED, 2).score(video, case=interactive(2))
    by_hand = {
        "VUF": 13 / 4,
        "PVUAR": 2 / 4,
        "PVRL": 0.75,
        "SA-PVRL": (0 + 1.5 + 2 + 2) / 4,
        "AUF": 7 / 3,
        "PAUAR": 1 / 3,
        "PARL": 1,
        "SA-PARL": (1 + 2 + 2) / 3,
        # The picture barely changes, so the detector gives a frozen window's 8.5: 1.34 on 1 to 5.
        "PVC": 0.7 * 1.34 + 0.3 * 3,
        "PAC": 12 / 5,
        "VSR": 3.5,
        "ASR": 21 / 5,
        "HDF": 3.5,
        "HDF-A": 5,
        "HDF-L": 2,
        "Established-A": 0.5,
        "Established-L": 1,
        "CA-HDF-A": (1 + 0) / 2,
        "CA-HDF-L": 0.25,
        "Initial-VIF": 2,
        "Initial-AIF": 4.5,
    }
    assert {name: values(observations)[name] for name in by_hand} == pytest.approx(by_hand)
    assert rows(observations, "PVRL").loc["P4", "reason"] == "the update was not achieved"
    assert "not established" in rows(observations, "HDF").loc["P5", "reason"]


def test_nothing_achieved_or_established_is_unscored_and_not_zero(server, video):
    nothing = {"reason": "r", "source_state_established": False, "dependency_following_score": None}
    server.script = lambda request: nothing if request.question == "HDF" else response("VUF", 1)
    observations = Scorer(server.profile(), ["PVRL", "PVUAR", "HDF"], 2).score(video, case=interactive(2))
    for metric in ("PVRL", "HDF", "HDF-A"):
        assert set(rows(observations, metric)["status"]) == {"not_applicable"}
    assert [values(observations)[name] for name in ("PVUAR", "SA-PVRL", "CA-HDF-A")] == [0, 2, 0]


def test_null_criteria_make_no_call(server, video):
    case = replace(PROGRESSIVE, checklists=CHECKLISTS | {"audio": dict.fromkeys(CHECKLISTS["audio"])})
    observations = Scorer(server.profile(), ["AIF", "AID"], 2).score(video, case=case)
    assert rows(observations, "AIF")["status"].tolist() == ["not_applicable"]
    assert rows(observations, "AID")["status"].tolist() == ["not_applicable"]
    assert not server.requests


def test_one_interval_has_no_drift_and_pays_for_none(server, video):
    observations = Scorer(server.profile(), ["VQ-D", "VID"]).score(video, case=PROGRESSIVE)
    assert observations["reason"].str.contains("--interval 2").all()
    assert not server.requests


def test_a_window_bounds_its_latency(server, video):
    case = interactive(2)
    case = replace(case, updates=(replace(case.updates[0], start_s=3), replace(case.updates[3], start_s=10)))
    server.script = lambda request: response("VUF", 4, 1, 6.5)
    latency = rows(Scorer(server.profile(), ["PVRL"], 4).score(video, case=case), "PVRL")
    assert latency.loc["P1", ["start_s", "end_s", "value"]].tolist() == [3, 10, 6.5]
    assert latency.loc["P4", "status"] == "evaluator_failure"


def test_repeats_give_the_judges_variance_and_reuse_the_first(server, video):
    scores = iter([2, 4, 3])
    server.script = lambda request: answers(A_sound_source=(score := next(scores)), A_sound_content=score)
    assert values(Scorer(server.profile(), ["AIF"]).score(video, case=PROGRESSIVE))["AIF"] == 2
    observations = Scorer(server.profile(repeats=3), ["AIF"]).score(video, case=PROGRESSIVE)
    assert (len(server.requests), values(observations)["AIF"]) == (3, 3)
    assert judge_variance(observations).loc["AIF"].to_dict() == {"parts": 1, "variance": 1, "sd": 1}


def test_repeats_that_disagree_on_achievement(server, video):
    verdicts = iter([response("VUF", 2), response("VUF", 4, 0, 3)])
    server.script = lambda request: next(verdicts)
    case = replace(interactive(2), updates=interactive(2).updates[:1])
    scores = values(Scorer(server.profile(repeats=2), ["VUF", "PVUAR", "PVRL"], 2).score(video, case=case))
    assert scores == {"VUF": 3, "PVUAR": 0.5, "PVRL": 3, "SA-PVRL": (10 + 3) / 2}


@pytest.mark.parametrize(
    ("verdict", "problem"),
    [
        ((False, 1, None, 1), "never started"),
        ((True, None, None, 2), "no onset"),
        ((True, 2, 1.5, 4), "before the onset"),
        ((True, 1, 2, 2), "under 3"),
        ((True, 1, 2.2, 4), "multiple of 0.5"),
    ],
)
def test_a_response_that_contradicts_itself(verdict, problem):
    with pytest.raises(ValueError, match=problem):
        check_response(
            dict(
                zip(
                    ("started", "onset_latency_s", "target_achievement_latency_s", "fulfillment_score"),
                    verdict,
                    strict=True,
                )
            )
        )
