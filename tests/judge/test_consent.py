"""Nothing is sent or spent unasked, whatever key is in the environment."""

import io
import sys

import pandas as pd
import pytest
import yaml
from support.judge_cases import clock_video
from support.judge_server import REPLY_TOKENS, THOUGHT_TOKENS

from streamav_utils import Scorer, notebook
from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.store import load_results

pytestmark = pytest.mark.usefixtures("without_findings")

CALLS = 6  # VQ on three intervals of two videos


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    """A project whose default profile has the loopback judge, at some dollars for a call's output."""
    monkeypatch.chdir(tmp_path)
    for name, seconds in (("a", 6), ("b", 7)):
        clock_video(tmp_path / f"videos/mine/{name}.mp4", seconds, sound=False)
    (tmp_path / "params/profiles").mkdir(parents=True)

    def priced(usd_per_call=0.01, **judge):
        prices = {"usd_per_million_output_tokens": usd_per_call * 1e6 / (REPLY_TOKENS + THOUGHT_TOKENS)}
        usage = {"output_tokens_per_call": REPLY_TOKENS + THOUGHT_TOKENS, "concurrency": 1}
        fields = server.profile(**prices | usage | judge) | {"name": "mine"}
        (tmp_path / "params/profiles/paper.yaml").write_text(yaml.safe_dump(fields))

    priced()
    return priced


def score(*options, out="results"):
    return main(["score", "videos", "--out", out, "--interval", "2.3", "--no-report", *options])


def statuses(metric="VQ"):
    rows = load_results("results").observations
    return rows.loc[rows["metric"] == metric, ["status", "reason"]]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_key_alone_sends_nothing(project, server, capsys):
    assert score() == 0
    assert not server.requests and not server.files
    assert statuses()["reason"].str.contains("not asked for.*--profile paper.*--max-cost").all()
    assert statuses("Black")["status"].eq("computed").all()
    assert "warning: the judged metrics are not sent" in capsys.readouterr().err


def test_a_bare_prompt_is_not_sent_either(project, server, tmp_path):
    rows = Scorer(interval=2).score("videos/mine/a.mp4", "A secret.")
    assert not server.requests
    assert rows.loc[rows["metric"] == "VIF", "reason"].str.contains("not asked for").all()


def test_a_notebook_sends_nothing_until_it_names_a_profile(project, server):
    notebook.start(source="videos", out="results", interval=2.3).score(["VQ"])
    assert not server.requests
    notebook.start(source="videos", out="results", interval=2.3, profile="paper").score(["VQ"])
    assert len(server.requests) == CALLS


@pytest.mark.parametrize("options", [["--profile", "paper"], ["--metrics", "vq"], ["--max-cost", "$1"]])
def test_naming_a_profile_a_judged_metric_or_a_budget_asks(project, server, options):
    assert score(*options) == 0
    assert statuses()["status"].tolist() == ["computed"] * CALLS


@pytest.mark.parametrize(("answer", "calls"), [("Y\n", CALLS), ("\n", 0), ("no\n", 0), ("", 0)])
def test_a_terminal_is_asked(project, server, monkeypatch, capsys, answer, calls):
    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    score()
    assert len(server.requests) == calls
    assert "about $0.06" in capsys.readouterr().err.partition("[y/N]")[0]


@pytest.mark.parametrize("more", [[], ["--cluster", "shards.yaml"]])
def test_over_ten_dollars_needs_a_budget(project, server, monkeypatch, tmp_path, capsys, more):
    project(2)  # each shard's share is under the limit
    (tmp_path / "shards.yaml").write_text("executor: local\nshards: 2\n")
    monkeypatch.setattr(sys, "stdin", Terminal("y\n"))
    assert score("--metrics", "VQ", *more) == 1
    assert not server.requests
    assert "at about $12.00" in capsys.readouterr().err
    assert statuses()["reason"].str.contains("--max-cost").all()
    assert score("--metrics", "VQ", "--max-cost", "12.5") == 0
    assert len(server.requests) == CALLS


def test_check_says_that_a_budget_is_needed(project, server, capsys):
    project(2)
    main(["check", "videos", "--interval", "2.3", "--metrics", "VQ"])
    assert "--max-cost" in capsys.readouterr().out
    main(["check", "videos", "--interval", "2.3", "--metrics", "VQ", "--max-cost", "20"])
    assert "$20.00 of the cap is left" in capsys.readouterr().out
    assert not server.requests


def test_a_folders_budget_is_spent_once(project, server):
    project(1)
    for _ in range(2):
        assert score("--metrics", "VQ", "--max-cost", "2.5") == 1
        assert len(server.requests) == 2
    score("--metrics", "VQ", "--max-cost", "2.5", out="another")
    assert len(server.requests) == 4
    assert score("--metrics", "VQ", "--max-cost", "4.5") == 0
    assert len(server.requests) == CALLS


@pytest.mark.parametrize(("max_cost", "calls"), [(None, 3), (7, 2), (0, 0), (100, CALLS)])
def test_a_scorers_cap_spans_its_calls(project, server, max_cost, calls):
    project(3)
    scorer = Scorer(metrics=["VQ"], interval=2.3, max_cost=max_cost)
    rows = pd.concat(scorer.score(f"videos/mine/{name}.mp4") for name in "ab")
    assert len(server.requests) == rows["status"].eq("computed").sum() == calls


def test_an_estimate_that_is_too_low_stops_near_ten_dollars(project, server):
    project(4, output_tokens_per_call=1)
    assert score("--metrics", "VQ") == 1
    assert len(server.requests) <= 3


@pytest.mark.parametrize("max_cost", [-1, float("nan"), float("inf"), "5"])
def test_a_budget_is_a_number_of_dollars(max_cost):
    with pytest.raises(InputError, match="number of dollars"):
        Scorer(max_cost=max_cost)


def test_a_cap_that_could_not_hold_is_refused(server):
    with pytest.raises(InputError, match="gives no prices"):
        Scorer(server.profile("openai"), max_cost=5)
