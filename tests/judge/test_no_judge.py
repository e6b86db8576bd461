"""Profiles without a judge: what is left out, what is said, and which stored folders they can add to."""

import json

import pytest
import yaml
from support.judge_cases import PROGRESSIVE
from support.longav import place, write_case

from streamav_utils import Scorer, notebook
from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.files import digest
from streamav_utils.longav import LongAVScorer
from streamav_utils.profiles import load_profile
from streamav_utils.store import load_results

ADVICE = "has no judge; use the profile paper with GEMINI_API_KEY set, or omni with your own server"
SMALL_JUDGE = {"backend": "transformers", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}


@pytest.mark.parametrize("kind", [Scorer, LongAVScorer])
@pytest.mark.parametrize(("profile", "judged"), [("laptop", False), ("test", False), ("paper", True)])
def test_judged_metrics_are_scored_by_default_only_with_a_judge(kind, profile, judged):
    scorer = kind(profile)
    assert scorer.metrics
    assert any(scorer.table[name].judged for name in scorer.metrics) == judged


def test_a_named_metric_says_how_to_get_a_judge(video):
    rows = Scorer("laptop", "VQ,AQ,VID", 6).score(video, case=PROGRESSIVE)
    assert set(rows["status"]) == {"unavailable"}
    assert rows["reason"].str.contains(ADVICE).all()


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["score", "--no-report"], 1),
        (["check"], 0),
        (["longav", "--no-report"], 1),
        (["longav", "--dry-run"], 0),
    ],
)
def test_each_command_says_how_to_get_a_judge(video, tmp_path, monkeypatch, capsys, words, code):
    monkeypatch.chdir(tmp_path)
    place(video, tmp_path / "videos/mine_t2av/vlog/T2AV_001/full_video.mp4")
    write_case(tmp_path / "cases")
    source = ["videos", "--cases=cases"] if words[0] == "longav" else [str(video)]
    assert main([*words, *source, "--out=out", "--profile=laptop", "--metrics=VQ"]) == code
    assert ADVICE in capsys.readouterr().out


def test_a_notebook_about_judged_metrics_says_how_to_get_a_judge(video, tmp_path, capsys):
    notebook.start(source=video, profile="laptop", out=tmp_path, judged=True)
    assert ADVICE in capsys.readouterr().out


def test_a_profile_that_names_the_small_judge_is_told_what_to_delete(tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump({"judge": SMALL_JUDGE}))
    with pytest.raises(InputError, match="mine.yaml.*delete `judge:` and the lines indented under it"):
        load_profile(tmp_path / "mine.yaml")


def test_laptop_keeps_the_longav_protocol_of_its_stored_results():
    assert LongAVScorer("laptop").benchmark.protocol == "official-b9e191131642"


@pytest.mark.parametrize("judge", [None, SMALL_JUDGE | {"image_size": 320}])
def test_a_folder_that_hashed_its_lack_of_a_judge_otherwise_takes_more_scores(video, tmp_path, judge):
    scorer = Scorer("laptop", "Black", 6)
    scorer.score(video, out=tmp_path, system="a", case_id="first")
    earlier = digest([scorer.profile.identity() | {"judge": judge}, 6])[:12]
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text().replace(scorer.benchmark.protocol, earlier))
    facts = json.loads((tmp_path / "run.json").read_text())
    facts["systems"]["a"]["profile"]["judge"] = judge
    (tmp_path / "run.json").write_text(json.dumps(facts))

    scorer.score(video, out=tmp_path, system="a", case_id="second")
    scorer.score(video, out=tmp_path, system="b", case_id="first")
    assert load_results(tmp_path).cases["protocol"].tolist() == [earlier] * 3
    for other in (Scorer("laptop", "Black", 3), Scorer("test", "Black", 6)):
        with pytest.raises(InputError, match="cannot be pooled"):
            other.score(video, out=tmp_path, system="c")
