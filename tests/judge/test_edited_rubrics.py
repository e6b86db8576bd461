"""A shipped rubric or profile that is edited in place, here in a copy of the package's files."""

import shutil

import pytest
import yaml
from support.judge_cases import PROGRESSIVE
from support.judge_server import KEY_VARIABLE, example
from support.longav import place, verdict, write_case

from streamav_utils import Scorer, profiles
from streamav_utils.analysis.study import load_study
from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.files import bundled
from streamav_utils.judge import rubric_files
from streamav_utils.longav import LongAVScorer, results
from streamav_utils.metrics import longav_parts
from streamav_utils.rollouts import Rollout
from streamav_utils.store import load_results

NAMES = [path.stem for path in sorted(rubric_files.SHIPPED.glob("*.txt"))]
LONGAV_NAMES = [path.stem for path in sorted(longav_parts._RUBRICS.glob("*.txt"))]


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    copy = shutil.copytree(rubric_files.SHIPPED, tmp_path / "rubrics")
    monkeypatch.setattr(rubric_files, "SHIPPED", copy)
    monkeypatch.setattr(rubric_files.load_rubrics, "__defaults__", (None, copy))
    return copy


@pytest.fixture
def longav_shipped(tmp_path, monkeypatch):
    copy = shutil.copytree(longav_parts._RUBRICS, tmp_path / "longav-rubrics")
    monkeypatch.setattr(longav_parts, "_RUBRICS", copy)
    return copy


def edit(path):
    path.write_text(path.read_text() + "Be strict.\n")


def benchmarks():
    return Scorer("paper", "Black").benchmark, LongAVScorer("paper", "Trans").benchmark


@pytest.mark.parametrize("name", NAMES)
def test_any_edited_rubric_leaves_the_protocol(shipped, name):
    before = benchmarks()[0]
    edit(shipped / f"{name}.txt")
    after, longav = benchmarks()
    assert (before.is_paper, after.is_paper, longav.is_paper) == (True, False, True)
    assert after.protocol != before.protocol
    assert after.settings["judge"] != before.settings["judge"]


@pytest.mark.parametrize("name", LONGAV_NAMES)
def test_any_edited_longav_rubric_leaves_the_protocol(longav_shipped, name):
    before = benchmarks()[1]
    edit(longav_shipped / f"{name}.txt")
    streamav, after = benchmarks()
    assert (before.is_paper, after.is_paper, streamav.is_paper) == (True, False, True)
    assert after.protocol != before.protocol


def test_line_endings_and_a_stray_copy_are_no_edit(shipped, longav_shipped):
    for folder in (shipped, longav_shipped):
        for path in folder.rglob("*.*"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
        shutil.copy(folder / "VQ.txt", folder / "VQ copy.txt")
    found = [(one.protocol, one.is_paper) for one in benchmarks()]
    assert found == [("981147b1f9b6", True), ("official-b0e478728d2a", True)]


def test_the_shipped_paper_profile_edited_in_place_leaves_the_protocol(tmp_path, monkeypatch):
    path = shutil.copytree(bundled("params/profiles"), tmp_path / "profiles") / "paper.yaml"
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(profiles, "bundled", lambda _: path.parent)
    path.write_text(path.read_text().replace("gemini-3.1-pro-preview", "gemini-2.5-flash"))
    assert not any(one.is_paper for one in benchmarks())


def test_a_user_s_rubric_with_a_small_model_section_keeps_its_text_and_protocol(tmp_path):
    """The digests are those of the release that had the small judge."""
    text = "version: strict 2\n\nRate it.\n\n[small model]\nmotion_naturalness: Is it fine?\n"
    (tmp_path / "VQ.txt").write_text(text)
    assert (
        LongAVScorer({"extends": "paper", "longav": {"rubrics": tmp_path}}).benchmark.protocol
        == "official-32f6165f7265"
    )
    (tmp_path / "VSR.txt").write_text("Plain.\n")
    scorer = Scorer({"extends": "paper", "judge": {"rubrics": tmp_path}})
    assert scorer.benchmark.protocol == "84bfc33e920c"
    assert scorer.profile.judge.loaded_rubrics["VQ"].text == "Rate it."


def test_systems_scored_before_and_after_an_edit_are_never_pooled(
    server, shipped, long_video, tmp_path, monkeypatch
):
    monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.url)
    paper = {"extends": "paper", "judge": {"api_key_env": KEY_VARIABLE, "requests_per_minute": 60_000}}

    def score(system, out):
        return Scorer(paper, "VQ").score(long_video, out=tmp_path / out, system=system)

    assert score("first", "a")["paper_protocol"].all()
    edit(shipped / "VQ.txt")
    with pytest.raises(InputError, match="cannot be pooled"):
        score("second", "a")
    assert not score("second", "b")["paper_protocol"].any()
    assert ["Be strict." in request.system for request in server.requests] == [False] * 6 + [True] * 6
    with pytest.raises(InputError, match="cannot pool"):
        load_study([tmp_path / "a", tmp_path / "b"])
    assert load_results(tmp_path / "a").cases["model_id"].tolist() == ["first"]


def test_longav_systems_scored_before_and_after_an_edit_are_never_pooled(
    server, longav_shipped, video, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    server.script = verdict
    (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile()))
    write_case(tmp_path / "cases")

    def score(system, out):
        place(video, tmp_path / f"{system}/{system}_t2av/vlog/T2AV_001/full_video.mp4")
        options = ["--cases=cases", "--profile=judge.yaml", "--metrics=Cont", "--no-report"]
        return main(["longav", system, f"--out={out}", *options])

    assert score("first", "a") == 0
    edit(longav_shipped / "Cont.txt")
    assert (score("second", "a"), score("second", "b")) == (2, 0)
    with pytest.raises(InputError, match="different|cannot pool"):
        results.load_results("a", "b")


def test_a_first_release_verdict_does_not_answer_an_edited_rubric(server, shipped, video):
    scorer = Scorer(server.profile(), "VQ", 12)
    job, (planned,) = scorer.plan(Rollout("s", PROGRESSIVE, video))
    (request,) = planned.features[0].earlier
    record = {"verdict": example(request["schema"]), "request": request, "repeat": 0}
    scorer.tools.cache.put(planned.features[0].key(job.media, request), record)
    assert scorer.score(video)["flag"].tolist() == ["earlier_question"]
    edit(shipped / "VQ.txt")
    Scorer(server.profile(), "VQ", 12).score(video)
    assert ["Be strict." in request.system for request in server.requests] == [True]


def test_a_scorer_sends_the_text_that_its_protocol_covers(server, shipped, video):
    scorer = Scorer(server.profile(), "VQ", 12)
    edit(shipped / "VQ.txt")
    scorer.score(video)
    assert ["Be strict." in request.system for request in server.requests] == [False]
