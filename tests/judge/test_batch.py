"""The Batch API through the real SDK: submit, leave, and collect with the same call."""

import hashlib
import json
import os
import tempfile
import threading
from pathlib import Path

import pandas as pd
import pytest
from support import processes
from support.judge_cases import JUDGED, PROMPT, interactive
from support.judge_server import BLOCKED, KEY, SPENDING_CAP, TRUNCATED, Fault, default_verdict

from streamav_utils import Scorer
from streamav_utils.cases import Case
from streamav_utils.judge.estimate import estimate, readiness
from streamav_utils.rollouts import Rollout

# A direct call is estimated at $0.012 and billed at $0.006.
PRICES = {"usd_per_million_output_tokens": 12}


@pytest.fixture
def run(server, video):
    """One command: a new scorer, and four VQ questions, which a first job can hold."""

    def run(**judge):
        return Scorer(server.profile(**{"route": "batch"} | judge), ["VQ"], 3).score(video)

    return run


def sizes(server):
    return [len(job.keys) for job in server.jobs]


def cache():
    return Path(os.environ["STREAMAV_CACHE"])


def spent():
    return json.loads((cache() / "judge/budget-default.json").read_text())["spent_usd"]


def by_content(request):
    """A verdict that changes with any byte of the clips, the instruction or the fields."""
    sent = [
        request.system,
        list(request.schema["properties"]),
        [(m.data.hex(), m.fps, m.processing) for m in request.media],
    ]
    mark = hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:12]
    text = json.dumps(default_verdict(request)).replace("Scripted.", mark)
    return json.loads(text.replace(": 4", f": {3 + int(mark, 16) % 3}"))


def kill_at(step, server, profile, video, metrics="VQ", interval=3, case=None):
    """Run in another process, which is killed while the server holds its request at `step`."""
    reached, killed = threading.Event(), threading.Event()

    def hold(now):
        if now == step:
            reached.set()
            killed.wait(60)
            return Fault(drop=True)
        return None

    server.on_batch = hold
    process = processes.start(processes.score_video, profile, metrics, interval, video, case)
    assert reached.wait(120)
    process.kill()
    process.join()
    killed.set()
    server.on_batch = lambda now: None


def test_a_batch_run_equals_a_direct_one_across_a_kill_a_partial_failure_and_an_expiry(
    server, video, tmp_path
):
    server.script, case = by_content, interactive(2)
    direct = Scorer(server.profile(), JUDGED, 2, tmp_path / "direct").score(video, case=case)
    assert (len(server.requests), direct["value"].nunique() > 3) == (44, True)
    server.requests.clear()
    profile = server.profile(route="batch", max_cost_usd=10, **PRICES)

    def command():
        return Scorer(profile, JUDGED, 2).score(video, case=case)

    # The job is made, and the process dies before it learns the job's name.
    kill_at("created", server, profile, video, JUDGED, 2, case)
    waiting = command().query("status != 'not_applicable' and metric != 'PVC-Algorithm'")
    assert waiting["stopped"].all()
    assert waiting["reason"].str.contains("run the same command later").all()
    (first,) = sizes(server)
    assert (first < 44, spent()) == (True, pytest.approx(first * 0.06))

    faults = iter([Fault(500, "Internal error"), BLOCKED, TRUNCATED])
    server.script = lambda request: next(faults, None) or by_content(request)
    server.finish_jobs()
    assert set(command()["status"]) == {"computed", "unavailable", "not_applicable"}
    server.finish_jobs("EXPIRED")
    command()
    assert sizes(server)[1] == sizes(server)[2] >= 3
    for _ in range(3):  # A kind that lost its first replies is tried again before the rest follow.
        server.finish_jobs()
        batched = command()

    pd.testing.assert_frame_equal(batched, direct)
    assert len(server.requests) == 44 + 3
    assert {request.path for request in server.requests} == {"batch"}
    assert spent() == pytest.approx(
        (44 + 2) * 0.003
    )  # Two invalid replies were billed, and the error was not.
    assert not server.stored
    assert not list(cache().glob("judge/batch-*/*/*"))


@pytest.mark.reference
def test_a_kill_before_the_job_is_made_leaves_no_upload_and_no_charge(server, video, run):
    settings = {"max_cost_usd": 1, **PRICES}
    kill_at("create", server, server.profile(route="batch", **settings), video)
    run(**settings)
    assert (sizes(server), len(server.stored)) == ([], 1)  # The request might yet arrive.
    (record,) = cache().glob("judge/batch-*/jobs/*")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"started_at": 1}))
    run(**settings)
    assert (sizes(server), len(server.stored), spent()) == ([4], 1, pytest.approx(4 * 0.06))


def test_shards_that_queue_the_same_questions_submit_them_once(server, video):
    scorers = [Scorer(server.profile(route="batch"), ["VQ"], 3) for _ in range(2)]
    running = [scorer.evaluate([Rollout("s", Case("c"), video)]) for scorer in scorers]
    assert all(next(shard).observations["stopped"].all() for shard in running)
    assert not server.jobs
    threads = [threading.Thread(target=list, args=(shard,)) for shard in running]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert sizes(server) == [4]
    server.finish_jobs()
    assert [scorer.score(video)["value"].tolist() for scorer in scorers] == [[4] * 4] * 2


def test_what_an_interrupted_run_queued_is_not_submitted_by_the_next(server, video, mute_video):
    scorer = Scorer(server.profile(route="batch"), ["VQ"], 3)
    interrupted = scorer.evaluate([Rollout("s", Case("c"), mute_video)])
    next(interrupted)
    interrupted.close()
    scorer.score(video)
    assert sizes(server) == [4]


def test_a_reply_lost_after_the_job_was_made_is_not_submitted_again(server, run):
    server.on_batch = lambda step: Fault(503) if step == "created" else None
    run()
    server.finish_jobs()
    assert (run()["value"].tolist(), sizes(server)) == ([4] * 4, [4])


def test_a_failed_upload_is_tried_again(server, run):
    faults = iter([Fault(503)])
    server.on_batch = lambda step: next(faults, None)
    run()
    assert (sizes(server), len(server.stored)) == ([4], 1)


def test_a_refused_job_is_explained_and_costs_nothing(server, run, capsys):
    server.on_batch = lambda step: SPENDING_CAP if step == "create" else None
    run(max_cost_usd=1, **PRICES)
    assert f"{SPENDING_CAP.message}). Raise the spending cap" in capsys.readouterr().err
    assert (spent(), server.stored) == (pytest.approx(0), {})
    server.on_batch = lambda step: None
    run()
    assert sizes(server) == [4]


def test_a_run_killed_during_its_upload_is_priced_again_in_full(server, video, run):
    settings = {"max_cost_usd": 1, **PRICES}
    profile = server.profile(route="batch", **settings)
    kill_at("upload", server, profile, video)
    scorer = Scorer(profile, ["VQ"], 3)
    due = estimate(scorer.tools, [scorer.plan(Rollout("s", Case("c"), video))])
    assert (due.calls, due.pending, due.cost_usd, due.cap_left_usd) == pytest.approx((4, 0, 0.024, 1))
    run(**settings)
    due = estimate(scorer.tools, [scorer.plan(Rollout("s", Case("c"), video))])
    assert (due.calls, due.pending, due.cost_usd, due.cap_left_usd) == pytest.approx((0, 4, 0, 0.976))
    assert (sizes(server), list(cache().glob("judge/batch-*/*.jsonl"))) == ([4], [])


def test_the_upload_works_where_a_temporary_file_is_a_wrapper(server, run, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", tempfile.NamedTemporaryFile)  # As on Windows.
    run()
    server.finish_jobs()
    assert run()["value"].tolist() == [4] * 4


def test_the_token_quota_is_filled_in_rounds(server, video, run):
    settings = {"batch_enqueued_tokens": 2_500_000, "tokens_per_frame": 170_000}  # Over a million a question.
    scorer = Scorer(server.profile(route="batch", **settings), ["VQ"], 3)
    assert estimate(scorer.tools, [scorer.plan(Rollout("s", Case("c"), video))]).days == 2
    for scored in (0, 2):
        assert run(**settings)["value"].count() == run(**settings)["value"].count() == scored
        server.finish_jobs()
    assert (run(**settings)["value"].count(), sizes(server)) == (4, [2, 2])
    assert "one question is over" in run(model="other", batch_enqueued_tokens=1)["reason"][0]


def test_uploads_stay_inside_the_storage_quota(server, run, monkeypatch):
    monkeypatch.setattr("streamav_utils.judge.batch._JOB_BYTES", 1)
    rounds = 1
    while run(batch_storage_gb=16e-6)["stopped"].any() and rounds < 7:
        server.finish_jobs()
        rounds += 1
    assert (sizes(server), 1 < rounds < 7, server.stored) == ([1] * 4, True, {})
    assert 0 < server.most_stored <= 16_000


def test_what_is_in_a_job_is_not_bought_again_by_another_route(server, video, run):
    run()
    scorer = Scorer(server.profile(), ["VQ"], 3)
    due = estimate(scorer.tools, [scorer.plan(Rollout("s", Case("c"), video))])
    assert (due.calls, due.pending) == (0, 4)
    assert scorer.score(video)["stopped"].all()
    server.finish_jobs()
    assert scorer.score(video)["value"].tolist() == [4] * 4
    assert len(server.requests) == 4


def test_a_job_that_cannot_be_found_or_read_is_never_taken_as_failed(server, run, capsys):
    run()
    server.jobs.clear()
    run()
    assert "Use the key that submitted it" in capsys.readouterr().err
    (record,) = cache().glob("judge/batch-*/jobs/*")
    assert KEY not in record.read_text()
    record.write_text("")
    assert run()["reason"].str.contains("is damaged").all()
    assert "is damaged" in readiness(Scorer(server.profile()).tools)[0]
    assert not server.jobs


def test_checklists_are_written_at_once(server, video):
    Scorer(server.profile(route="batch"), ["VIF"]).score(video, PROMPT)
    assert ([request.question for request in server.requests], sizes(server)) == (["checklists"], [1])
