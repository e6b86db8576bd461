"""The text comes from a scripted loopback server, so these test the stages and not a model's writing."""

import json
from collections import Counter

import pytest
from support.judge_server import KEY, Fault, JudgeServer
from support.scenarios import answer, read_sheet, stage, writer

from streamav_utils.errors import InputError
from streamav_utils.notebook.running import run_notebook
from streamav_utils.scenarios import Builder, allocate, check, open_set, review, statistics


@pytest.fixture
def server():
    with JudgeServer(writer) as running:
        yield running


@pytest.fixture
def out(tmp_path):
    return tmp_path / "set"


def builder(server, out, themes=2, backend="openai", **options):
    return Builder(out, themes, profile=server.profile(backend), **options)


@pytest.mark.parametrize("backend", ["gemini", "openai"])
def test_a_set_is_built_in_the_official_layout(server, out, backend):
    building = builder(server, out, backend=backend, guidance="Winter.")
    assert not out.exists()
    assert building.run()["status"].tolist() == ["written"] * 4
    calls = Counter(map(stage, server.requests))
    assert calls == {"themes": 2, "script": 4, "prompts": 4, "checklists": 4, "splits": 2}
    assert building.estimate()["calls"] == 16
    assert all(
        r.context["guidance"] == "Winter." for r in server.requests if stage(r) in ("themes", "script")
    )

    cases = open_set(out).cases
    assert statistics(cases).equals(statistics(allocate(2)))
    assert check(cases, out).query("severity == 'error'").empty
    record = json.loads((out / "data" / "interactive.json").read_text())[1]
    assert record["prompt"].startswith("Scripted: Theme T-0002 of set 0")
    assert (record["case_id"], record["duration_seconds"], record["verified"]) == ("I-0002", 180, False)
    assert (record["authorship"], record["written_by"]) == ("model-written", "scripted")
    assert record["checklists"]["audio"]["temporal_relation"] == "Is it scripted?"
    for update in record["updates"]:
        joint = update["update_modality"] == "Joint Audio-Video"
        assert update.get("audio_prompt") == ("a flag flaps" if joint else None)
    assert not any(KEY in path.read_text() for path in out.rglob("*.json"))


def test_themes_are_told_of_earlier_ones_in_their_domain(server, out):
    server.script = lambda request: writer(request) if stage(request) == "themes" else Fault(401)
    builder(server, out, themes=60).run()
    daily = [
        request.context
        for request in server.requests
        if stage(request) == "themes" and request.context["wanted"][0]["scene_domain"] == "Daily Life"
    ]
    assert [len(context["wanted"]) for context in daily] == [8, 1]
    assert daily[1]["taken"] == [f"Theme {entry['theme_id']} of set 0" for entry in daily[0]["wanted"]]


def test_a_failure_stays_with_its_case_and_a_rerun_does_only_what_is_missing(server, out):
    def failing(request):
        lost = stage(request) == "splits" and "T-0002" in request.context["P0"]
        return Fault(400, "no") if lost else writer(request)

    server.script = failing
    building = builder(server, out)
    first = building.run()
    assert first["status"].tolist() == ["written", "written", "written", "failed"]
    assert "checklists and splits could not be written" in first.at["I-0002", "reason"]
    path = out / "data" / "progressive.json"
    path.write_text(path.read_text().replace("Scripted:", "Edited:"))

    server.script, server.requests = writer, []
    assert building.run()["status"].tolist() == ["kept", "kept", "kept", "written"]
    assert list(map(stage, server.requests)) == ["splits"]
    assert [case.prompt.split(":")[0] for case in open_set(out).cases] == ["Edited"] * 2 + ["Scripted"] * 2


def test_the_cache_rebuilds_a_set_and_another_seed_makes_another(server, out, tmp_path):
    builder(server, out, themes=1).run()
    server.requests.clear()
    builder(server, tmp_path / "again", themes=1).run()
    assert not server.requests
    assert open_set(tmp_path / "again").cases == open_set(out).cases
    builder(server, tmp_path / "other", themes=1, seed=1).run()
    assert "of set 1" in open_set(tmp_path / "other").cases[0].prompt


@pytest.mark.parametrize(
    ("spoiled_stage", "spoil", "words"),
    [
        ("themes", lambda reply: reply["themes"][0].update(theme=" "), "theme is empty"),
        ("script", lambda reply: reply.update(subjects=reply["subjects"] * 9), "subjects"),
        (
            "script",
            lambda reply: [u.update(heard="a bang") for u in reply.get("updates", ())],
            "`heard` must be",
        ),
        (
            "script",
            lambda reply: [u.update(uses=None) for u in reply.get("updates", ())],
            "`uses` must not be",
        ),
        ("prompts", lambda reply: reply.get("updates", []).reverse(), "once, in order"),
        (
            "splits",
            lambda reply: [u.update(audio_prompt="a flag rises") for u in reply["updates"]],
            "not split",
        ),
    ],
)
def test_a_reply_that_breaks_its_labels_is_never_saved(server, out, spoiled_stage, spoil, words):
    def script(request):
        reply = writer(request)
        if stage(request) == spoiled_stage:
            spoil(reply)
        return reply

    server.script = script
    status, reason = builder(server, out, themes=1).run().loc["I-0001"]
    assert status == "failed"
    assert words in reason
    assert not any("I-0001" in path.read_text() for path in out.rglob("*.json"))


def test_prompts_are_compared_with_the_script_and_the_labels(server, out):
    def script(request):
        reply = writer(request)
        if stage(request) == "script":
            reply["subjects"][0]["name"] = "purple walrus"
        return reply

    server.script = script
    builder(server, out, themes=1).run()
    case = open_set(out).example()
    found = check([case], out)
    assert found["finding"].str.contains("leaves out 'purple walrus'").sum() == 1
    misread = found.loc[found["finding"].str.contains("reads it as independent"), "where"]
    assert misread.tolist() == [update.prompt_id for update in case.updates if update.depends_on]
    assert len(misread) == 2


def test_a_case_sent_back_is_written_again_with_the_notes_and_reviewed_again(server, out):
    building = builder(server, out, themes=1)
    building.run()
    review(out)
    assert "sound_timing: Scripted." in read_sheet(out, "reviewer_1")[0]["script"]
    for sheet in ("reviewer_1", "reviewer_2"):
        answer(out, sheet, "P-0001", "revise", notes=f"Note of {sheet}.")
        answer(out, sheet, "I-0001", "accept")
    server.requests.clear()
    sent_back = review(out).query("status == 'revise'")["notes"].to_dict()
    assert building.run(revise=sent_back)["status"].tolist() == ["revised", "kept"]
    assert server.requests[0].context["revision"]["notes"] == "Note of reviewer_1.\nNote of reviewer_2."
    assert review(out)["status"].tolist() == ["unreviewed", "verified"]


def test_another_set_is_never_overwritten(server, out):
    builder(server, out, themes=1).run()
    with pytest.raises(InputError, match="was started with themes=1, seed=0;"):
        builder(server, out, themes=2, seed=3).run()
    (out / "scripts.json").unlink()
    with pytest.raises(InputError, match="were not built here"):
        builder(server, out, themes=1).run()


@pytest.mark.parametrize(
    ("profile", "words"),
    [("laptop", "has no judge"), ("mute", "cannot write text"), ("keyless", "set NO_SUCH_KEY$")],
)
def test_a_profile_that_cannot_write_says_so_before_starting(server, out, profile, words):
    profile = {
        "keyless": server.profile(api_key_env="NO_SUCH_KEY"),
        "mute": server.profile(writes=False),
    }.get(profile, profile)
    with pytest.raises(InputError, match=words):
        Builder(out, 1, profile=profile).run()
    assert not out.exists()
    assert not server.requests


@pytest.mark.reference
def test_the_notebook_builds_a_set_and_writes_its_sheets(server, out, tmp_path):
    parameters = {
        "build": True,
        "review": True,
        "themes": 2,
        "out": str(out),
        "profile": server.profile("openai"),
    }
    run_notebook("01_scenarios", parameters, tmp_path / "run.ipynb")
    assert [row["case_id"] for row in read_sheet(out, "reviewer_2")] == [
        "P-0001",
        "P-0002",
        "I-0001",
        "I-0002",
    ]


@pytest.mark.reference
def test_the_notebook_browses_bare_prompts(tmp_path):
    (tmp_path / "prompts.txt").write_text("A $5 <b>note</b> costs $6.\nA cat.\n")
    system = {"name": "mine", "cases": str(tmp_path / "prompts.txt")}
    run_notebook("01_scenarios", {"system": system}, tmp_path / "run.ipynb")
    cells = json.loads((tmp_path / "run.ipynb").read_text())["cells"]
    shown = json.dumps([cell.get("outputs") for cell in cells])
    assert "2 scenarios, 0 verified" in shown
    assert "no labels, so there is nothing to draw" in shown
    assert "&lt;b&gt;note" in shown
