"""Gemini's quotas, Flex and Vertex AI, and vLLM's frames, as their documents and users describe them."""

import json
import signal
import subprocess
import sys
import threading

import httpx2
import openai
import pytest
from support.judge_cases import JUDGED, PROGRESSIVE, clock_video
from support.judge_server import (
    DAILY_QUOTA,
    KEY,
    MINUTE_QUOTA,
    NO_CREDIT,
    NO_QUOTA,
    SPENDING_CAP,
    WRONG_REGION,
    Fault,
)

from streamav_utils import Scorer
from streamav_utils.judge.estimate import estimate
from streamav_utils.profiles import load_profile
from streamav_utils.rollouts import Rollout


@pytest.fixture(scope="module")
def forty_frames(tmp_path_factory):
    return clock_video(tmp_path_factory.mktemp("system") / "clip.mp4", 20, sound=False)


def due(profile, metrics, video, interval=30):
    scorer = Scorer(profile, metrics, interval)
    return estimate(scorer.tools, [scorer.plan(Rollout("s", PROGRESSIVE, video))])


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (DAILY_QUOTA, "run the same command in 10.8 h, or set judge.route to batch"),
        (NO_QUOTA, "waiting will not help. Enable billing"),
        (SPENDING_CAP, "Raise the spending cap"),
        (NO_CREDIT, "add credit"),
        (WRONG_REGION, "does not answer in this region"),
    ],
)
def test_a_refusal_that_will_not_pass_stops_at_once_with_the_whole_message(server, video, fault, advice):
    server.script = lambda request: fault
    observations = Scorer(server.profile(), ["VQ"], 2).score(video)
    (reason,) = set(observations["reason"])
    assert (len(server.requests), observations["stopped"].all()) == (1, True)
    assert " ".join(fault.message.split()) in reason
    assert advice in reason


def test_a_limit_for_the_minute_passes(server, video):
    server.script = lambda request: MINUTE_QUOTA if len(server.requests) == 1 else None
    assert Scorer(server.profile(), ["VQ"]).score(video)["value"].tolist() == [4]


def test_an_unknown_refusal_of_every_question_stops(server, backend, video):
    server.script = lambda request: Fault(400, "Unknown field")
    observations = Scorer(server.profile(backend, concurrency=1), ["VQ"], 1).score(video)
    assert (len(server.requests), observations["stopped"].sum()) == (8, 5)


def test_ctrl_c_while_the_server_stalls(server, video):
    """The server would hold each request for ten minutes, so an exit shows that none was waited for."""
    stalled = threading.Event()

    def stall(request):
        if len(server.requests) == 5:
            stalled.set()
        return Fault(delay_s=600) if len(server.requests) > 1 else None

    server.script = stall
    code = (
        "import json, signal, sys, streamav_utils as s; signal.signal(2, signal.default_int_handler); "
        "s.Scorer(json.loads(sys.argv[1]), ['VQ'], 1).score(sys.argv[2])"
    )
    command = [sys.executable, "-c", code, json.dumps(server.profile(timeout_s=600)), video]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            assert stalled.wait(120)
            process.send_signal(signal.SIGINT)
            process.wait(60)
        finally:
            process.kill()
    assert len(server.requests) == 5


def test_an_interrupt_ends_the_retries_and_the_scorer_can_go_on(server, video):
    failing = threading.Event()
    server.script = lambda request: failing.set() or Fault(503)
    scorer = Scorer(server.profile(backoff_s=60, concurrency=1), ["VQ"], 2)

    def rollouts():
        yield Rollout("s", PROGRESSIVE, video)
        assert failing.wait(60)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(scorer.evaluations((rollout, ["VQ"]) for rollout in rollouts()))
    server.script = lambda request: None
    assert scorer.score(video)["value"].tolist() == [4] * 6
    assert len(server.requests) == 1 + 6


def test_flex_waits_longer_and_costs_half(server, video):
    profile = server.profile(route="flex", usd_per_million_output_tokens=12)
    (evaluation,) = Scorer(profile, ["VQ"]).evaluate([Rollout("s", PROGRESSIVE, video)])
    (request,), (record,) = server.requests, evaluation.verdicts.values()
    assert (request.body["serviceTier"], request.headers["X-Server-Timeout"]) == ("flex", "900")
    assert record["cost_usd"] == pytest.approx(0.003)


@pytest.fixture
def vertex(server, tmp_path, monkeypatch):
    """A profile for a service account whose tokens come from the loopback server."""
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 1024)
    pem = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption()).decode()
    account = {"type": "service_account", "project_id": "lab", "client_email": "judge", "private_key": pem}
    (tmp_path / "account.json").write_text(json.dumps(account | {"token_uri": f"{server.url}/token"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GEMINI_API_KEY", "meant-for-another-host")
    return server.profile(vertex={"project": "lab"}, api_key_env=None, route="flex", inline_limit_mib=0)


def test_vertex_signs_in_and_shares_its_verdicts_with_every_route(server, video, vertex):
    first = Scorer(vertex, ["VQ"]).score(video)
    (request,) = server.requests
    assert (
        request.path
        == "/v1beta1/projects/lab/locations/global/publishers/google/models/scripted:generateContent"
    )
    headers = {name.lower(): value for name, value in request.headers.items()}
    assert (headers["authorization"], headers["x-vertex-ai-llm-shared-request-type"]) == (
        f"Bearer {KEY}",
        "flex",
    )
    assert "another-host" not in json.dumps(headers)
    assert (request.media[0].uploaded, request.media[0].fps) == (False, 2)
    for route in ("standard", "flex", "batch"):
        profile = server.profile(route=route, reask_earlier=True, requests_per_day=9)
        assert Scorer(profile, ["VQ"]).score(video).equals(first)
        assert load_profile(profile).identity() == load_profile(vertex).identity()
    assert (len(server.requests), server.jobs) == (1, [])


def test_vertex_without_credentials_says_how_to_sign_in(video, vertex, tmp_path):
    (tmp_path / "account.json").unlink()
    observations = Scorer(vertex, ["VQ"], 6).score(video)
    assert observations["stopped"].all()
    assert observations["reason"].str.contains("gcloud auth application-default login").all()


def test_the_estimate_gives_days_and_the_cheaper_routes(server, video):
    quotas = {"requests_per_day": 5, "batch_enqueued_tokens": 5_000_000, "usd_per_million_output_tokens": 100}
    standard = due(server.profile(**quotas), JUDGED, video, 2)
    assert (standard.calls, standard.days, standard.cost_usd) == (18, 4, pytest.approx(1.8))
    for said in (
        "4 days at 5 calls a day",
        "batch, about $0.90 and up to 2 days",
        "flex, about $0.90",
        "vertex",
    ):
        assert said in str(standard)
    for route, days in (("flex", 4), ("batch", 2)):
        cheaper = due(server.profile(route=route, **quotas), JUDGED, video, 2)
        assert (cheaper.days, cheaper.cost_usd) == (days, pytest.approx(0.9))


def test_a_server_that_keeps_every_frame_is_told_their_rate(server, forty_frames):
    extra = {"mm_processor_kwargs": {"max_pixels": 9}}
    scorer = Scorer(server.profile("openai", extra_body=extra), ["VQ", "VIF"])
    scored = scorer.score(forty_frames, case=PROGRESSIVE).query("status == 'computed'")
    assert (scored["value"].tolist(), set(scored["flag"]), server.probes) == ([4, 4], {""}, [40, 38])
    for request in server.requests:
        assert request.body["mm_processor_kwargs"] == {"max_pixels": 9, "fps": 2}
        assert request.body["media_io_kwargs"] == {"video": {"num_frames": -1}}


def test_a_silent_cap_of_32_frames_gives_no_score(server, forty_frames):
    server.keeps_frames = 32
    (row,) = Scorer(server.profile("openai"), ["VQ"]).score(forty_frames).itertuples()
    assert (row.status, server.requests) == ("unavailable", [])
    assert "--media-io-kwargs" in row.reason
    assert Scorer(server.profile("openai"), ["VQ"], 10).score(forty_frames)["value"].tolist() == [4, 4]


def test_frames_that_may_be_missing_are_marked(server, forty_frames):
    server.counts_tokens = False
    for settings, said in (
        ({}, "may have kept only 32 of 40 frames"),
        ({"video_as": "frames", "max_frames": 8}, "shown 8 of 40 frames"),
    ):
        (row,) = Scorer(server.profile("openai", **settings), ["VQ"]).score(forty_frames).itertuples()
        assert (row.value, row.flag, said in row.reason) == (4, "few_frames", True)
    assert "VQ need up to 40 frames" in str(due(server.profile("openai", **settings), ["VQ"], forty_frames))
    assert Scorer(server.profile("openai", video_as="frames"), ["VQ"]).score(forty_frames)["flag"][0] == ""


def test_a_server_at_temperature_0_does_not_repeat_itself(server, video):
    """This one ignores the schema until it is told what was wrong."""
    server.script = lambda request: None if "not JSON" in json.dumps(request.body) else Fault(text="Four.")
    assert Scorer(server.profile("openai", repeats=3, concurrency=1), ["VQ"]).score(video)["value"][0] == 4
    sampling = [(request.temperature, request.body.get("seed")) for request in server.requests[::2]]
    assert sampling == [(None, None), (0.7, 1), (0.7, 2)]


def test_openai_2_connection_errors_come_from_another_library(server, video, monkeypatch):
    def refuse(*_, **__):
        cause = type("ConnectError", (Exception,), {})("refused")
        raise openai.APIConnectionError(request=httpx2.Request("POST", server.url)) from cause

    monkeypatch.setattr(openai.OpenAI, "request", refuse)
    assert "cannot be reached" in Scorer(server.profile("openai"), ["VQ"]).score(video)["reason"][0]
