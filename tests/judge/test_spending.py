"""The cap holds on every route, whatever a reply costs, and no question is paid for twice."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support import batches, processes
from support.judge_cases import JUDGED, PROGRESSIVE, clock_video, interactive
from support.judge_server import BLOCKED, REPLY_TOKENS, Fault
from support.scenarios import writer

from streamav_utils import Scorer
from streamav_utils.scenarios import Builder
from streamav_utils.store import load_results

pytestmark = pytest.mark.usefixtures("without_findings")

PRICES = {"usd_per_million_output_tokens": 12}


def billed(thought_tokens, route="standard"):
    return (REPLY_TOKENS + thought_tokens) * 12e-6 / (1 if route == "standard" else 2)


def sizes(server):
    return [len(job.keys) for job in server.jobs]


def cache():
    return Path(os.environ["STREAMAV_CACHE"])


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Forty questions for VQ at an interval of a second."""
    folder = tmp_path_factory.mktemp("videos")
    for system, width in (("narrow", 64), ("wide", 80)):
        (folder / system).mkdir()
        clock_video(folder / system / "clip.mp4", 20, fps=2, size=(width, 48), sound=False)
    return folder


@pytest.fixture
def arguments(server, videos, tmp_path):
    def arguments(*options, out="out", **judge):
        (tmp_path / "judge.yaml").write_text(json.dumps(server.profile(**PRICES | judge)))
        where = [videos, "--out", tmp_path / out, "--profile", tmp_path / "judge.yaml"]
        return [*where, "--metrics", "VQ", "--interval", 1, *options]

    return arguments


def run_batches(server, arguments):
    """Run the command, and end its jobs, until it submits nothing. Returns its last exit code."""
    for _ in range(20):
        jobs, code = len(server.jobs), batches.score(arguments)
        if len(server.jobs) == jobs:
            return code
        server.finish_jobs()
    pytest.fail("the command never stops submitting")


def reasons(out):
    return set(load_results(out).observations["reason"])


@pytest.mark.parametrize(
    ("backend", "route"), [("gemini", "standard"), ("gemini", "flex"), ("openai", "standard")]
)
def test_direct_calls_pass_the_cap_by_less_than_one(server, video, backend, route):
    """Replies turn dear after two cheap ones, and twelve could be in flight."""
    server.script = lambda _: Fault(delay_s=0.05, thought_tokens=400 if len(server.requests) <= 2 else 16_000)
    Scorer(server.profile(backend, route=route, concurrency=12, **PRICES), ["VQ"], 1, max_cost=0.25).score(
        video
    )
    dear = billed(16_000, route)
    assert 0.25 - dear < 2 * billed(400, route) + (len(server.requests) - 2) * dear < 0.25 + dear


def test_calls_go_together_while_the_cap_is_far_off(server, video):
    server.script = lambda _: Fault(delay_s=0.3)
    Scorer(server.profile(concurrency=3, **PRICES), ["VQ"], 2, max_cost=3).score(video)
    assert server.most_at_once == 3


def test_writing_scenarios_passes_the_cap_by_less_than_one_call(server, tmp_path):
    server.script = lambda request: Fault(
        delay_s=0.05, text=json.dumps(writer(request)), thought_tokens=16_000
    )
    Builder(tmp_path / "set", 8, profile=server.profile(concurrency=8, max_cost_usd=0.25, **PRICES)).run()
    assert len(server.requests) == 2


def test_a_servers_trial_clips_count_towards_the_cap(server, videos):
    profile = server.profile("openai", usd_per_million_input_tokens=2)
    scored = Scorer(profile, ["VQ"], max_cost=0).score(videos / "wide/clip.mp4")
    assert (server.probes, server.requests, "spending cap" in scored["reason"][0]) == ([], [], True)


def test_batches_of_long_thought_stay_under_the_cap(server, arguments, tmp_path):
    server.script = lambda _: Fault(thought_tokens=4000)
    assert run_batches(server, arguments("--max-cost", 0.25, route="batch")) == 1
    assert len(server.requests) == 0.25 // billed(4000, "batch") == 10
    assert any("spending cap of $0.25 is reached" in reason for reason in reasons(tmp_path / "out"))
    assert run_batches(server, arguments("--max-cost", 2, route="batch")) == 0
    assert len(server.requests) == 40


def test_batches_that_turn_dearer_than_the_first_stay_within_one_question_of_the_cap(server, arguments):
    server.script = lambda _: Fault(thought_tokens=2000 if len(server.requests) <= 4 else 4000)
    run_batches(server, arguments("--max-cost", 0.5, route="batch"))
    dear = billed(4000, "batch")
    assert 4 * billed(2000, "batch") + (len(server.requests) - 4) * dear == pytest.approx(0.5, abs=dear)


@pytest.mark.reference
@pytest.mark.parametrize("route", ["standard", "batch"])
def test_shards_share_one_cap_and_one_first_job(server, arguments, tmp_path, route):
    (tmp_path / "cluster.yaml").write_text("executor: local\nshards: 2\n")
    server.script = lambda _: Fault(delay_s=0.05, thought_tokens=16_000)
    command = arguments("--max-cost", 0.4, "--cluster", tmp_path / "cluster.yaml", route=route)
    assert run_batches(server, command) == 1
    assert len(server.requests) * billed(16_000, route) == pytest.approx(0.4, abs=billed(16_000, route))
    assert sizes(server)[:1] == ([4] if route == "batch" else [])


def test_rounds_until_settled_pass_the_cap_by_less_than_one_call(server, arguments):
    server.script = lambda _: Fault(delay_s=0.05, thought_tokens=16_000)
    assert batches.score(arguments("--max-cost", 0.25, "--until-settled", "--baseline", "wide")) == 1
    assert len(server.requests) == 2


def test_a_small_first_job_comes_before_the_rest_however_often_the_command_runs(server, arguments):
    assert [batches.score(arguments(route="batch")) for _ in range(2)] == [1, 1]
    assert sizes(server) == [4]
    server.finish_jobs()
    assert (run_batches(server, arguments(route="batch")), sizes(server)) == (0, [4, 36])


def test_replies_that_ignore_the_schema_cost_only_the_small_jobs(server, arguments, tmp_path):
    server.script = lambda _: {"score": "good"}
    assert run_batches(server, arguments(route="batch")) == 1
    assert sizes(server) == [4, 4, 4]
    assert all("no valid verdict in 3 batch jobs: reply: " in reason for reason in reasons(tmp_path / "out"))


def test_a_blocked_video_does_not_hold_up_the_others(server, video, tmp_path):
    other = clock_video(tmp_path / "other.mp4", 12, size=(80, 48))
    server.script = lambda request: BLOCKED if request.media[0].frames()[1][0].shape[1] == 64 else None
    scorer = Scorer(server.profile(route="batch"), ["VQ"], 3)
    for _ in range(5):
        scored = [scorer.score(path) for path in (video, other)]
        server.finish_jobs()
    assert scored[0]["reason"].str.contains("3 batch jobs: the request was blocked").all()
    assert (scored[1]["value"].tolist(), sizes(server)) == ([4] * 4, [4] * 4)


def test_a_failed_job_gives_its_cause_and_is_submitted_three_times(server, arguments, tmp_path, capsys):
    cause = "Request contains an invalid argument"
    for _ in range(5):
        assert batches.score(arguments(route="batch")) == 1
        server.finish_jobs("FAILED", cause)
    assert (sizes(server), server.stored) == ([4, 4, 4], {})
    assert capsys.readouterr().err.count(f"ended (failed: {cause}) with 0 of 4 answers") == 3
    assert all(cause in why and "raise judge.invalid_attempts" in why for why in reasons(tmp_path / "out"))
    assert run_batches(server, arguments(route="batch", invalid_attempts=4)) == 0


def test_every_question_keeps_its_fields_order_and_bounds_in_a_batch(server, video):
    def form(schema):
        if "anyOf" in schema:
            return "or null", form(schema["anyOf"][0])
        if schema["type"] == "object":
            return [(name, form(inner)) for name, inner in schema["properties"].items()], schema["required"]
        if schema["type"] == "array":
            return form(schema["items"]), schema.get("minItems"), schema.get("maxItems")
        options = schema.get("enum") or [schema.get("minimum"), schema.get("maximum")]
        return schema["type"], options[0], options[-1], schema.get("minLength")

    forms = {}
    for route in ("batch", "standard"):
        for case in (PROGRESSIVE, interactive(2)):
            Scorer(server.profile(route=route, model=route), JUDGED, 2).score(video, case=case)
        server.finish_jobs()
        assert {"responseSchema" in one.body["generationConfig"] for one in server.requests} == {
            route == "batch"
        }
        forms[route] = {request.question: form(request.schema) for request in server.requests}
        server.requests.clear()
    assert (len(forms["batch"]), forms["batch"]) == (13, forms["standard"])


@pytest.mark.parametrize("ended", [False, True], ids=["while it runs", "after it ended"])
def test_a_job_outlives_the_cache(server, arguments, tmp_path, ended):
    command = arguments("--max-cost", 5, route="batch")
    batches.score(command)
    server.finish_jobs()
    batches.score(command)
    if ended:
        server.finish_jobs()
    shutil.rmtree(cache())
    assert batches.score(command) == (0 if ended else 1)
    server.finish_jobs()
    assert (batches.score(command), sizes(server), server.stored) == (0, [4, 36], {})
    (account,) = cache().glob("judge/budget-*")
    assert json.loads(account.read_text())["spent_usd"] == pytest.approx(36 * billed(400, "batch"))
    assert not list((tmp_path / "out").glob("batch_jobs/*/*"))


def test_a_job_that_another_folders_run_collected_is_not_charged_again(server, arguments):
    settings = {"route": "batch", "max_cost_usd": 5}
    batches.score(arguments(**settings))
    server.finish_jobs()
    assert (
        run_batches(server, arguments(out="other", **settings)) == batches.score(arguments(**settings)) == 0
    )
    spent = json.loads((cache() / "judge/budget-default.json").read_text())["spent_usd"]
    assert (sizes(server), spent) == ([4, 36], pytest.approx(40 * billed(400, "batch")))


def twice_at_once(arguments):
    processes.together(batches.score, [arguments] * 2)


def test_the_same_command_twice_at_once_asks_each_question_once(server, arguments, tmp_path):
    server.script = lambda _: Fault(delay_s=0.2)
    twice_at_once(arguments())
    assert (len(server.requests), load_results(tmp_path / "out").observations["value"].count()) == (40, 40)


def test_the_same_command_twice_at_once_submits_each_question_once(server, arguments):
    for _ in range(2):
        twice_at_once(arguments(route="batch"))
        server.finish_jobs()
    assert (batches.score(arguments(route="batch")), sizes(server)) == (0, [4, 36])


def test_vllm_without_its_flag_stops_the_judge_and_names_the_cure(server, video):
    server.trusts_requests = False
    scored = Scorer(server.profile("openai"), ["VQ"], 2).score(video)
    assert scored["reason"].str.contains("Start the server with --trust-request-mm-kwargs, or set").all()
    assert (scored["stopped"].all(), server.refused) == (True, 1)
    assert Scorer(server.profile("openai", video_as="frames"), ["VQ"]).score(video)["value"][0] == 4
