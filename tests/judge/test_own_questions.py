"""A user's `@metric(ask=...)` is asked, cached, priced, capped and batched like a built-in question."""

import json

import pytest
import yaml
from support import longav
from support.judge_cases import PROMPT, clock_video, interactive, rows, second_seen

from streamav_utils import Result, Scorer, metric
from streamav_utils.cases import Case
from streamav_utils.cli import main
from streamav_utils.errors import InputError, Unavailable
from streamav_utils.longav import LongAVScorer
from streamav_utils.models.handles import Handle
from streamav_utils.rollouts import Rollout
from streamav_utils.store import load_results

QUESTION = "How well formed are the {hands}?"
# A direct call is estimated at $0.012 and billed at $0.006.
PRICES = {"usd_per_million_output_tokens": 12}
FILE = f"""
from streamav_utils import metric

@metric(direction="higher", range=(1, 5), ask={QUESTION!r})
def Hands(clip):
    return clip.verdict.score
"""


@metric(direction="higher", range=(1, 5), ask=QUESTION)
def Hands(clip):
    return clip.verdict.score


def by_time(request):
    """A score of 1 for the first four seconds, 2 for the next four, and so on."""
    second = second_seen(request.media[0].frames()[1][0])
    return {"reason": f"Seen at {second} s.", "score": 1 + second // 4}


def test_each_interval_is_asked_once_and_keeps_its_reason(server, backend, video):
    server.script = by_time
    for _ in range(2):
        scored = Scorer(server.profile(backend), [Hands], 4).score(video, PROMPT)
        assert rows(scored, "Hands")["value"].tolist() == [1, 2, 3] and len(server.requests) == 3
    assert rows(scored, "Hands")["reason"].tolist() == ["Seen at 0 s.", "Seen at 4 s.", "Seen at 8 s."]
    assert rows(scored, "Hands-D")["value"].item() == 2
    assert scored["asked"].all() and scored["evaluator"].str.endswith(" + scripted").all()
    request = server.requests[0]
    assert QUESTION in request.system and "from 1 to 5" in request.system and PROMPT not in request.system
    assert any(medium.sound() for medium in request.media)


def test_only_a_changed_question_or_scale_is_paid_for_again(server, video):
    def score(function, **options):
        asking = metric(**{"range": (1, 5), "per": "whole", "ask": QUESTION} | options)(function)
        row = Scorer(server.profile(), [asking]).score(video).iloc[0]
        return row["value"], len(server.requests), row["evaluator"]

    def Plain(clip):
        return clip.verdict.score

    def Halved(clip):
        return Result(clip.verdict.score / 2, reason=clip.verdict.reason.upper())

    runs = [score(Plain), score(Halved), score(Plain, ask="Other?"), score(Plain, range=(2, 9))]
    assert [run[:2] for run in runs] == [(4, 1), (2, 1), (4, 2), (2, 3)]
    assert len({run[2] for run in runs}) == 4  # so none of them is pooled with another


def test_a_score_outside_the_range_is_asked_again_and_null_abstains(server, video):
    scores = iter([9, 2.5, None])
    server.script = lambda _: {"reason": "No hands.", "score": next(scores)}
    scored = rows(Scorer(server.profile(concurrency=1), [Hands], 6).score(video), "Hands")
    assert scored["status"].tolist() == ["computed", "not_applicable"]
    assert (scored["value"]["1"], scored["reason"]["2"]) == (2.5, "No hands.")


def test_repeats_are_averaged(server, video):
    scores = iter([2, 5])
    server.script = lambda _: {"reason": "Seen.", "score": next(scores)}
    row = rows(Scorer(server.profile(repeats=2, concurrency=1), [Hands]).score(video), "Hands").iloc[0]
    assert (row["value"], json.loads(row["detail"])["judge_variance"]) == (3.5, 4.5)


def test_needs_decide_what_is_sent(server, video, mute_video):
    @metric(range=(1, 5), per="update", needs=["prompt", "sound"], lead_in=1, ask="Does it follow?")
    def Follows(clip):
        return clip.verdict.score

    scorer = Scorer(server.profile(concurrency=1), [Follows])
    assert set(scorer.score(mute_video, case=interactive(2))["status"]) == {"not_applicable"}
    assert scorer.score(video, case=interactive(2))["value"].tolist() == [4] * 5
    first = next(request for request in server.requests if request.context["prompt"] == "A flag rises.")
    assert first.context["previous_prompt"] == PROMPT and second_seen(first.media[0].frames()[1][0]) == 1
    assert Scorer(server.profile(), [Hands]).score(mute_video)["value"][0] == 4


def test_it_is_priced_and_capped(server, video):
    scorer = Scorer(server.profile(**PRICES, concurrency=1), [Hands], 2, max_cost=0.025)
    due = scorer.prepare([(Rollout("s", Case("c"), video), scorer.metrics)])
    assert (due.calls, due.cost_usd) == (6, pytest.approx(0.072))
    scored = rows(scorer.score(video), "Hands")
    assert len(server.requests) == 3 and scored["stopped"].tolist() == [False] * 3 + [True] * 3


def test_it_goes_into_a_batch_job(server, video):
    server.script = by_time
    profile = server.profile(route="batch")
    assert Scorer(profile, [Hands], 4).score(video)["stopped"].all() and not server.requests
    server.finish_jobs()
    assert rows(Scorer(profile, [Hands], 4).score(video), "Hands")["value"].tolist() == [1, 2, 3]
    assert [len(job.keys) for job in server.jobs] == [3]


def test_a_file_is_checked_scored_and_stored_with_its_verdicts(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    clock_video(tmp_path / "videos/mine/a.mp4", 4)
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile(**PRICES)))
    options = ["videos", "--metrics=mine.py", "--profile=judge.yaml", "--interval=2", "--out=results"]
    assert (
        main(["check", *options]) == 0 and "2 judge calls" in capsys.readouterr().out and not server.requests
    )
    for cache in ("first", "cold"):
        assert main(["score", *options, "--no-report", f"--cache={cache}"]) == 0
    results = load_results("results")
    assert len(server.requests) == len(results.verdicts("mine", "a")) == 2 and results.table["Hands"].judged


def test_a_profiles_own_question_is_not_sent_unasked(server, video, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params/profiles").mkdir(parents=True)
    (tmp_path / "mine.py").write_text(FILE)
    (tmp_path / "params/profiles/paper.yaml").write_text(
        yaml.safe_dump(server.profile() | {"metrics": ["mine.py"]})
    )
    assert "not asked for" in rows(Scorer().score(video), "Hands")["reason"].item() and not server.requests
    assert Scorer(metrics=[Hands]).score(video)["value"][0] == 4


def test_without_a_judge_it_is_unavailable(video):
    row = rows(Scorer("laptop", [Hands]).score(video), "Hands").iloc[0]
    assert row["status"] == "unavailable" and "has no judge" in row["reason"]


def test_longav_asks_it_of_each_event(server, video, tmp_path):
    scored = LongAVScorer(server.profile(), [Hands]).score(video, longav.script(tmp_path))
    assert scored[["part", "value"]].to_numpy().tolist() == [["e1", 4], ["e2", 4]]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ask": "Good?"}, "needs the judge's scale"),
        ({"ask": "Good?", "range": (0, None)}, "needs the judge's scale"),
        ({"ask": " ", "range": (1, 5)}, "must be a question"),
        ({"ask": ["Good?"], "range": (1, 5)}, "must be a question"),
        ({"ask": "Good?", "range": (1, 5), "fps": 8}, "takes no fps"),
    ],
)
def test_an_unusable_question_is_refused(options, said):
    with pytest.raises(InputError, match=said):
        metric(**options)


def test_a_mistaken_input_is_named(server, video):
    @metric(range=(1, 5), per="whole", ask=QUESTION)
    def Frames(clip):
        return clip.frames.mean()

    @metric(range=(1, 5), per="whole", ask=QUESTION)
    def Rating(clip):
        return clip.verdict.scor

    reasons = Scorer(server.profile(), [Frames, Rating]).score(video)["reason"]
    assert "clip.frames was not supplied" in reasons[0] and "the verdict has no 'scor'" in reasons[1]


def test_features_and_a_verdict_go_together_or_not_at_all(server, video, monkeypatch):
    @metric(range=(1, 5), per="whole", features="boundary-detector", ask=QUESTION)
    def Steady(clip):
        return clip.verdict.score - (len(clip.features) == len(clip.times))

    @metric(range=(1, 5), per="whole", features="dinov2-small", ask="Is it the same boat?")
    def Same(clip):
        return clip.verdict.score

    def missing(_):
        raise Unavailable("get the model")

    monkeypatch.setattr(Handle, "load", missing)
    scored = Scorer(server.profile(), [Steady, Same]).score(video, chunks=(9, 12))
    assert (scored["value"][0], scored["reason"][1], len(server.requests)) == (3, "get the model", 1)
