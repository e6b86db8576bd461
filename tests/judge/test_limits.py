"""Concurrency, the rate limit and the spending cap, in one process and across several."""

import errno
import json
import os
import threading
from functools import partial
from pathlib import Path

import pytest
from support import processes
from support.judge_cases import clock_video, stopped
from support.judge_server import Fault

from streamav_utils import Scorer
from streamav_utils.judge.estimate import estimate, readiness

# Each call is estimated, and billed, at $0.006.
PRICES = {"usd_per_million_output_tokens": 12, "output_tokens_per_call": 500}


def limits_folder():
    return Path(os.environ["STREAMAV_CACHE"], "judge")


def test_processes_share_the_rate_limit_and_the_cap(server, tmp_path):
    videos = [clock_video(tmp_path / f"{width}.mp4", 4, size=(width, 48)) for width in (64, 80, 96)]
    profile = server.profile("openai", requests_per_minute=200, max_cost_usd=0.05, **PRICES)
    shards = processes.together(partial(processes.timed_statuses, profile), videos)
    released = min(started for started, _ in shards)
    statuses = [status for _, own in shards for status in own]
    # Alone, each would have made all its 4 calls, within 0.9 s.
    assert sorted(statuses) == ["computed"] * 8 + ["unavailable"] * 4
    assert len(server.requests) == 8
    for earlier, time_s in enumerate(sorted(request.time for request in server.requests)):
        assert time_s - released >= earlier * 0.3
    assert json.loads((limits_folder() / "budget-default.json").read_text())["spent_usd"] == pytest.approx(
        0.048
    )

    resumed = Scorer(server.profile("openai", max_cost_usd=0.075, **PRICES), ["VQ"], 1)
    assert [resumed.score(video)["value"].tolist() for video in videos] == [[4] * 4] * 3
    assert len(server.requests) == 12


def test_a_wait_asked_of_one_scorer_holds_back_another(server, video):
    server.script = lambda request: Fault(429, retry_after_s=0.6) if len(server.requests) == 1 else None
    statuses = [Scorer(server.profile(attempts=1), ["VQ"]).score(video)["status"][0] for _ in range(2)]
    assert statuses == ["evaluator_failure", "computed"]
    assert server.requests[1].time - server.requests[0].time >= 0.6


def test_a_damaged_pace_starts_again_and_a_damaged_budget_stops(server, video):
    profile = server.profile(requests_per_minute=6000, max_cost_usd=1, **PRICES)
    Scorer(profile, ["VQ"]).score(video)
    next(limits_folder().glob("pace-*.json")).write_text("")
    assert Scorer(profile, ["VQ"], 6).score(video)["value"].tolist() == [4, 4]

    (limits_folder() / "budget-default.json").write_text("")
    scorer = Scorer(profile, ["VQ"], 4)
    observations = scorer.score(video)
    assert (stopped(observations).all(), len(server.requests)) == (True, 3)
    assert readiness(scorer.tools) == [observations["reason"][0]]
    assert "budget-default.json is damaged" in observations["reason"][0]
    assert estimate(scorer.tools, []).cap_left_usd is None


def test_spending_that_cannot_be_recorded_loses_no_paid_verdict(server, video, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    server.script = lambda request: monkeypatch.setattr("streamav_utils.judge.limits.write_json", full_disk)
    profile = server.profile(max_cost_usd=1, usd_per_million_output_tokens=12)
    assert Scorer(profile, ["VQ"]).score(video)["value"].tolist() == [4]


def test_concurrency_is_bounded(server, video):
    server.script = lambda request: Fault(delay_s=0.15)
    Scorer(server.profile(concurrency=2), ["VQ"], 2).score(video)
    assert server.most_at_once == 2


def test_the_cap_stops_cleanly_and_resumes(server, video):
    def run(**cap):
        """Each call is estimated at $0.012 and billed at $0.006."""
        profile = server.profile(usd_per_million_output_tokens=12, concurrency=1, **cap)
        return Scorer(profile, ["VQ"], 2).score(video)

    first = run(max_cost_usd=0.025)
    assert stopped(first).tolist() == [False] * 3 + [True] * 3
    assert first["status"].tolist() == ["computed"] * 3 + ["unavailable"] * 3
    assert "raise --max-cost" in first["reason"][5]
    assert run(max_cost_usd=0.025).equals(first)
    assert len(server.requests) == 3
    assert (run(max_cost_usd=0.031)["status"] == "computed").sum() == 4
    assert set(run(max_cost_usd=0.025, budget="second")["status"]) == {"computed"}
    assert len(server.requests) == 6


def test_a_kill_loses_only_the_call_in_flight(server, video):
    fourth = threading.Event()
    server.script = lambda request: (fourth.set() or Fault(delay_s=60)) if len(server.requests) == 4 else None
    profile = server.profile(concurrency=1)
    process = processes.start(processes.score_video, profile, ["VQ"], 2, video)
    reached = fourth.wait(90)
    process.kill()
    process.join()
    assert reached
    assert Scorer(profile, ["VQ"], 2).score(video)["value"].tolist() == [4] * 6
    assert len(server.requests) == 4 + 3
