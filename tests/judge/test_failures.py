"""Every fault ends in a right score or a stated failure, and no paid verdict is lost."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.judge_cases import JUDGED, PROGRESSIVE, interactive, stopped
from support.judge_server import (
    BLOCKED,
    EMPTY,
    KEY_VARIABLE,
    TRUNCATED,
    Fault,
    JudgeServer,
    default_verdict,
)

from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.rollouts import Rollout

GOOD = {
    "reason": "r",
    "visual_fidelity": 5,
    "subject_integrity": 4,
    "motion_naturalness": 2,
    "visual_artifacts": 2,
}
# Each with what its failure says, and how often it is tried.
FAULTS = {
    "429": (Fault(429), "HTTP 429", 5),
    "500": (Fault(500), "HTTP 500", 5),
    "dropped": (Fault(drop=True), "broken response", 5),
    "blocked": (BLOCKED, "blocked", 3),
    "empty": (EMPTY, "empty", 3),
    "truncated": (TRUNCATED, "truncated", 3),
    "prose": (Fault(text="I would say 4."), "not JSON", 3),
    "out of range": (GOOD | {"visual_fidelity": 6}, "visual_fidelity: 6 is not one of", 3),
    "fraction": (GOOD | {"visual_fidelity": 3.5}, "visual_fidelity: 3.5 is not", 3),
    "nan": (GOOD | {"visual_fidelity": float("nan")}, "visual_fidelity: 'NaN' is not", 3),
    "missing key": ({"reason": "r"}, "required", 3),
    "no reason": (GOOD | {"reason": " "}, "reason is empty", 3),
}


def cache_bytes():
    return b"".join(
        path.read_bytes() for path in Path(os.environ["STREAMAV_CACHE"]).rglob("*") if path.is_file()
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_stated_while_it_lasts_and_retried_until_it_passes(server, backend, video, name):
    fault, said, tries = FAULTS[name]
    scorer = Scorer(server.profile(backend), ["VQ"])
    server.script = lambda request: fault if len(server.requests) <= tries + 1 else GOOD
    (failed,) = scorer.score(video).itertuples()
    assert (failed.status, len(server.requests)) == ("evaluator_failure", tries)
    assert said in failed.reason
    assert np.isnan(failed.value)
    assert scorer.score(video)["value"].tolist() == [3.25]
    assert len(server.requests) == tries + 2


def test_timeouts(server, backend, video):
    server.script = lambda request: Fault(delay_s=30)
    (failed,) = Scorer(server.profile(backend, timeout_s=0.1, attempts=2), ["VQ"]).score(video).itertuples()
    assert (failed.status, failed.reason) == (
        "evaluator_failure",
        "the judge failed 2 times: no reply within 0.1 s",
    )
    replies = iter([Fault(delay_s=30)])
    server.script = lambda request: next(replies, GOOD)
    assert Scorer(server.profile(backend, timeout_s=0.4), ["VQ"]).score(video)["value"].tolist() == [3.25]


def test_a_fenced_reply_is_read(server, video):
    server.script = lambda request: Fault(text=f"<think>{{hm}}</think>\n```json\n{json.dumps(GOOD)}\n```")
    assert Scorer(server.profile("openai"), ["VQ"]).score(video)["value"].tolist() == [3.25]


def test_a_criterion_answered_twice_is_refused(server, video):
    server.script = lambda request: {"answers": default_verdict(request)["answers"][:1] * 3}
    observations = Scorer(server.profile(), ["VIF"]).score(video, case=PROGRESSIVE)
    assert "exactly once" in observations["reason"][0]


def test_a_score_without_an_established_source_is_refused(server, video):
    server.script = lambda request: default_verdict(request) | {"source_state_established": False}
    observations = Scorer(server.profile(), ["HDF"], 2).score(video, case=interactive(2))
    assert observations.query("metric == 'HDF'")["status"].tolist()[2:] == ["evaluator_failure"] * 3


def test_a_bad_request_is_not_repeated(server, backend, video):
    server.script = lambda request: Fault(400, "too many tokens")
    observations = Scorer(server.profile(backend), ["VQ"]).score(video)
    assert (len(server.requests), observations["status"][0]) == (1, "evaluator_failure")
    assert "too many tokens" in observations["reason"][0]


def test_the_servers_wait_is_honoured(server, backend, video):
    server.script = lambda request: Fault(429, retry_after_s=0.3) if len(server.requests) == 1 else None
    observations = Scorer(server.profile(backend), ["VQ"], 4).score(video)
    assert set(observations["status"]) == {"computed"}
    assert server.requests[1].time - server.requests[0].time >= 0.3


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Fault(429, retry_after_s=7200), "run the same command in 120 min"),
        (Fault(404), "judge.model"),
    ],
)
def test_what_cannot_pass_stops_the_run(server, backend, video, fault, said):
    server.script = lambda request: fault
    observations = Scorer(server.profile(backend), ["VQ"], 2).score(video)
    assert (len(server.requests), set(observations["status"])) == (1, {"unavailable"})
    assert observations["reason"].str.contains(said, regex=False).all()
    assert stopped(observations).all()


def test_an_outage_stops_the_run(server, video):
    server.script = lambda request: Fault(503)
    observations = Scorer(server.profile(attempts=1, concurrency=1), JUDGED, 2).score(
        video, case=interactive(2)
    )
    assert len(server.requests) == 20
    assert observations.loc[stopped(observations), "reason"].str.contains("20 calls in a row").all()
    assert stopped(observations).any()


def test_a_server_that_is_down(backend, video):
    with JudgeServer() as gone:
        profile = gone.profile(backend)
    observations = Scorer(profile, ["VQ"], 2).score(video)
    assert set(observations["status"]) == {"unavailable"}
    assert observations["reason"].str.contains("cannot be reached").all()


def test_a_bad_key_stops_at_once_and_is_kept_nowhere(server, backend, video, mute_video, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "wrong-key-9876543210")
    scorer = Scorer(server.profile(backend), ["VQ"], 2)
    first = scorer.score(video)
    monkeypatch.setattr(
        "streamav_utils.media.clips.Picture.open", lambda *_: pytest.fail("a clip was encoded")
    )
    for observations in (first, scorer.score(mute_video)):
        assert set(observations["status"]) == {"unavailable"}
        assert stopped(observations).all()
        assert observations["reason"].str.contains(KEY_VARIABLE).all()
        assert "wrong-key" not in observations.to_csv()
    assert server.refused == 1
    assert b"wrong-key" not in cache_bytes()


def test_no_key_is_unavailable_but_cached_verdicts_still_serve(server, video, mute_video, monkeypatch):
    Scorer(server.profile(), ["VQ"]).score(video)
    monkeypatch.delenv(KEY_VARIABLE)
    scorer = Scorer(server.profile(), ["VQ"])
    assert scorer.score(video)["value"].tolist() == [4]
    keyless = scorer.score(mute_video)
    assert f"set {KEY_VARIABLE}" in keyless["reason"][0]
    assert not stopped(keyless).any()


def test_a_rerun_a_moved_file_and_new_limits_make_no_call(server, backend, video, tmp_path):
    first = Scorer(server.profile(backend), ["VQ", "AQ"], 6).score(video)
    moved = shutil.copy(video, tmp_path / "other name.mp4")
    limits = {"concurrency": 1, "timeout_s": 9, "usd_per_million_input_tokens": 3, "max_cost_usd": 0}
    again = Scorer(server.profile(backend, **limits), ["VQ", "AQ"], 6).score(moved)
    assert again["value"].tolist() == first["value"].tolist() == [4] * 4
    assert len(server.requests) == 4
    for change in ({"model": "another"}, {"temperature": 0}):
        Scorer(server.profile(backend, **change), ["VQ"], 6).score(video)
    assert [request.temperature for request in server.requests[4:]] == [None, None, 0, 0]


def test_requests_and_raw_replies_are_kept(server, backend, video):
    server.script = lambda request: TRUNCATED if len(server.requests) == 1 else GOOD
    prices = {"usd_per_million_input_tokens": 2, "usd_per_million_output_tokens": 12}
    (evaluation,) = Scorer(server.profile(backend, **prices), ["VQ"]).evaluate(
        [Rollout("s", Case("c"), video)]
    )
    (record,) = evaluation.verdicts.values()
    assert server.requests[1].system.startswith(record["request"]["system"])
    assert record["request"]["media"][0]["span"] == [0, 12]
    assert (record["verdict"], record["model_version"], record["rubric_version"]) == (
        GOOD,
        "scripted-001",
        "2",
    )
    assert record["usage"] == {"input_tokens": 5000, "output_tokens": 500}
    assert record["cost_usd"] == pytest.approx(2 * 0.016)
    assert "visual_fidelity" in json.dumps(record["reply"])
    assert "cut sh" in json.dumps(record["rejected"])
    assert "cut sh" in Path(os.environ["STREAMAV_CACHE"], "judge", "rejected.jsonl").read_text()


def test_large_clips_go_through_the_files_api(server, video):
    assert Scorer(server.profile(inline_limit_mib=0), ["AQ"]).score(video)["value"].tolist() == [4]
    (clip,) = server.requests[0].media
    assert (clip.uploaded, clip.fps, clip.processing, len(clip.frames()[0])) == (True, 2, "STATIC", 24)
    assert server.deleted == list(server.files)


@pytest.mark.parametrize("state", ["FAILED", "PROCESSING"])
def test_an_upload_that_never_becomes_active(server, video, state):
    server.upload_ends = state
    observations = Scorer(server.profile(inline_limit_mib=0, attempts=1, timeout_s=0.5), ["VQ"]).score(video)
    assert state in observations["reason"][0]
    assert not server.requests
