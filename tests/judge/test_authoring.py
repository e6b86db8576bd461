"""Bare prompts, the estimate, and what a profile may say."""

from dataclasses import replace

import PIL.Image
import pytest
from support.judge_cases import (
    CHECKLISTS,
    JUDGED,
    PROGRESSIVE,
    PROMPT,
    interactive,
    rows,
    second_seen,
    values,
)
from support.judge_server import BLOCKED, KEY_VARIABLE

import streamav_utils
from streamav_utils import Scorer
from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases
from streamav_utils.judge.estimate import estimate, readiness
from streamav_utils.judge.questions import SCORE, Image, Question, Still, fields
from streamav_utils.judge.rubric_files import load_rubrics
from streamav_utils.judge.written_cases import load_written_cases, save_written_cases
from streamav_utils.profiles import load_profile
from streamav_utils.rollouts import Rollout

BARE = Case("bare", PROMPT, (Update("P1", 4, "A bell rings."), Update("P2", 8, "It swings and clangs.")))
LABEL_FIELDS = (
    "prompt_id",
    "update_modality",
    "visual_prompt",
    "audio_prompt",
    "temporal_dependency",
    "depends_on",
)
LABELS = [
    dict(zip(LABEL_FIELDS, ("P1", "Audio-only", None, None, "Independent", None), strict=True)),
    dict(
        zip(
            LABEL_FIELDS,
            ("P2", "Joint Audio-Video", "It swings.", "It clangs.", "Adjacent", "P1"),
            strict=True,
        )
    ),
]
METRICS = ["VIF", "AIF", "VUF", "AUF", "HDF"]


def author(request):
    return {"checklists": CHECKLISTS, "updates": {"updates": LABELS}}.get(request.question)


def dry(scorer, video, *cases):
    plans = [scorer.plan(Rollout("s", case, video)) for case in cases]
    return estimate(plans[0][0].tools, plans)


def test_bare_prompts_are_completed_saved_and_can_be_edited(server, backend, video, tmp_path):
    server.script = author
    scorer = Scorer(server.profile(backend), METRICS, 4)
    observations = scorer.score(video, case=BARE)
    assert sorted(request.question for request in server.requests[:2]) == ["checklists", "updates"]
    asked = {(r.question, r.context.get("update")) for r in server.requests[2:]}
    assert asked == {
        ("VIF", None),
        ("AIF", None),
        ("AUF", "A bell rings."),
        ("VUF", "It swings."),
        ("AUF", "It clangs."),
        ("HDF", "It swings and clangs."),
    }
    assert observations.query("status == 'computed'")["reason"].str.contains("model-written").all()

    tools = scorer.plan(Rollout("s", BARE, video))[0].tools
    path = save_written_cases(tools, [BARE], tmp_path)
    assert scorer.score(video, case=load_cases(path).cases["bare"]).equals(observations)
    assert len(server.requests) == 8

    path.write_text(path.read_text().replace("One boat?", "Two boats?"))
    save_written_cases(tools, [BARE], tmp_path)
    scorer.score(video, case=load_cases(path).cases["bare"])
    assert ["Two boats?" in request.system for request in server.requests[8:]] == [True]
    assert save_written_cases(tools, [PROGRESSIVE], tmp_path / "other") is None


def test_labels_written_later_join_the_saved_checklists(server, video, tmp_path):
    server.script = author
    for metric in ("VIF", "HDF"):
        scorer = Scorer(server.profile(), [metric], 4)
        scorer.score(video, case=BARE)
        path = save_written_cases(scorer.plan(Rollout("s", BARE, video))[0].tools, [BARE], tmp_path)
    saved = load_cases(path).cases["bare"]
    assert (saved.checklists, saved.updates[1].depends_on) == (CHECKLISTS, "P1")


@pytest.mark.parametrize("format_1", [False, True])
def test_a_cold_cache_takes_what_was_written_from_the_results(server, video, tmp_path, format_1):
    server.script = author
    scorer, out = Scorer(server.profile(), METRICS, 4), tmp_path / "out"
    warm = scorer.score(video, case=BARE)
    path = save_written_cases(scorer.tools, [BARE], out)
    if format_1:
        (out / ".model_written_replies.json").unlink()
    else:  # An edit counts only once it is passed as --cases.
        path.write_text(path.read_text().replace("One boat?", "Two boats?"))
    server.requests.clear()
    cold = Scorer(server.profile(), METRICS, 4, tmp_path / "cold")
    load_written_cases(cold.tools, [BARE], out)
    assert cold.score(video, case=BARE).equals(warm)
    assert not {"checklists", "updates"} & {request.question for request in server.requests}


def test_what_the_user_stated_is_kept(server, video):
    server.script = author
    case = replace(BARE, updates=(replace(BARE.updates[0], modality="Video-only"), BARE.updates[1]))
    assert rows(Scorer(server.profile(), ["VUF"], 4).score(video, case=case), "VUF")["value"].tolist() == [
        4,
        4,
    ]


@pytest.mark.parametrize("reply", [BLOCKED, {"updates": [LABELS[0], LABELS[1] | {"depends_on": "P2"}]}])
def test_labels_that_cannot_be_written_are_paid_for_once_and_never_guessed(server, video, reply):
    server.script = lambda request: reply
    observations = Scorer(server.profile(), ["VUF", "AUF", "HDF"], 4).score(video, case=BARE)
    assert set(observations["status"]) == {"evaluator_failure"}
    assert len(server.requests) == 3


def test_a_judge_that_cannot_write_takes_the_prompt_whole_and_says_so(server, video):
    observations = Scorer(server.profile(writes=False), METRICS, 4).score(video, case=BARE)
    assert sorted(request.question for request in server.requests) == ["AIF", "VIF", "VUF", "VUF"]
    criteria = next(r.context["criteria"] for r in server.requests if r.question == "VIF")
    assert [criterion["question"] for criterion in criteria] == [PROMPT]
    assert "the prompt is the one criterion" in rows(observations, "Initial-VIF").loc["P0", "reason"]
    assert "counts as video-only" in rows(observations, "VUF").loc["P1", "reason"]
    assert "counts as independent" in rows(observations, "HDF").loc["P1", "reason"]


def test_no_prompt_no_adherence(server, video):
    assert set(Scorer(server.profile(), ["VIF", "AID"], 4).score(video)["status"]) == {"not_applicable"}
    assert not server.requests


def test_the_estimate_by_hand(long_video):
    free_text = dry(Scorer("paper", JUDGED), long_video, PROGRESSIVE, PROGRESSIVE)
    frames, heard_s = 2 * (2 * 180 + 2 * 180 + 4 * 30), 180 + 180 + 2 * 30
    text_tokens = free_text.input_tokens - (70 * frames + 32 * heard_s)
    assert (free_text.calls, free_text.output_tokens) == (18, 18_000)
    assert 18 * 200 < text_tokens < 18 * 500
    assert free_text.cost_usd == pytest.approx(free_text.input_tokens * 2e-6 + 18_000 * 12e-6)
    assert dry(Scorer("paper", JUDGED), long_video, interactive()).calls == 44


def test_the_estimate_makes_no_call_bounds_bare_prompts_and_counts_the_cache(server, video):
    server.script = author
    scorer = Scorer(server.profile(usd_per_million_output_tokens=10, max_cost_usd=0.09), METRICS, 4)
    before = dry(scorer, video, BARE)
    assert (before.calls, before.text_calls, server.requests) == (2 + 2 + 3 * 2, 2, [])
    assert "at most 10" in str(before)
    assert "would stop early" in str(before)
    scorer.score(video, case=BARE)
    after = dry(scorer, video, BARE)
    assert (after.calls, after.cached, after.cap_left_usd) == (0, 6, pytest.approx(0.09 - 8 * 0.005))


def test_readiness(server, video, monkeypatch):
    tools = Scorer(server.profile(), ["VQ"]).plan(Rollout("s", BARE, video))[0].tools
    assert readiness(tools) == []
    monkeypatch.delenv(KEY_VARIABLE)
    assert KEY_VARIABLE in readiness(tools)[0]


def test_a_replaced_rubric_is_sent_and_rejudges_only_its_metric(server, video, tmp_path):
    (tmp_path / "vq.TXT").write_bytes("\ufeffversion: mine 2\r\n\r\nBe strict.\r\n".encode())
    for judge in ({}, {"rubrics": tmp_path}):
        assert values(Scorer(server.profile(**judge), ["VQ", "AQ"]).score(video)) == {"VQ": 4, "AQ": 4}
    assert [request.system for request in server.requests[2:]] == ["Be strict."]
    assert load_rubrics(tmp_path)["VQ"].version == "mine 2"
    assert (
        load_profile(server.profile(rubrics=tmp_path)).identity() != load_profile(server.profile()).identity()
    )
    (tmp_path / "VQQ.txt").write_text("Mistyped.")
    with pytest.raises(InputError, match="VQQ.txt replaces no rubric"):
        load_profile(server.profile(rubrics=tmp_path))


def test_limits_and_prices_leave_the_protocol_alone():
    limits = {"concurrency": 32, "max_cost_usd": 5, "usd_per_million_input_tokens": 1, "timeout_s": 9}
    assert load_profile({"extends": "paper", "judge": limits}).identity() == load_profile("paper").identity()
    assert (
        load_profile({"extends": "paper", "judge": {"repeats": 2}}).identity()
        != load_profile("paper").identity()
    )


@pytest.mark.parametrize(
    ("base", "judge", "said"),
    [
        ("omni", {"max_cost_usd": 5}, "needs usd_per_million"),
        ("omni", {"base_url": "localhost:8000"}, "must start with http"),
        ("omni", {"base_url": "http://me:hunter2@localhost/v1"}, "api_key_env"),
        ("paper", {"api_key_env": "AIza-hunter2"}, "not the key"),
        ("paper", {"backend": "openai", "model": "m"}, "needs base_url"),
        ("omni", {"route": "batch"}, "for the gemini back end"),
        ("paper", {"route": "batch", "vertex": {"project": "lab"}}, "flex costs as little"),
        ("paper", {"route": "flex", "vertex": {"project": "lab", "location": "us-east1"}}, "location global"),
        ("paper", {"concurrency": 0}, "judge.concurrency"),
    ],
)
def test_bad_settings_are_named(base, judge, said):
    with pytest.raises(InputError, match=said) as error:
        load_profile({"extends": base, "judge": judge})
    assert "hunter2" not in str(error.value)


def test_any_question_can_carry_images(server, backend, video, tmp_path):
    PIL.Image.new("RGB", (20, 10)).save(tmp_path / "reference.png")
    media = (Image((tmp_path / "reference.png").read_bytes()), Still(7.0))
    question = Question("likeness", "Compare them.", fields(likeness=SCORE), media, temperature=0)

    @streamav_utils.metric(per="whole", ask=lambda clip: question)
    def Likeness(clip):
        return clip.verdict.likeness

    assert Scorer(server.profile(backend), [Likeness]).score(video)["value"].tolist() == [4]
    reference, still = (medium.frames()[1][0] for medium in server.requests[0].media)
    assert (reference.shape, second_seen(still), server.requests[0].temperature) == ((10, 20, 3), 7, 0)
