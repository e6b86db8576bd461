"""Prompts for generators, and new cases."""

import json

import pandas as pd
import PIL.Image
import pytest
import yaml
from support.judge_server import example
from support.longav import asking, event, place, write_case
from support.videos import write_video

from streamav_utils import cli
from streamav_utils.errors import InputError
from streamav_utils.longav import build_case, export_prompts, load_scripts, start

EVENTS = (
    event("1-3s", visual_description="It hops.", audio_expectation="A knock."),
    event("3-4.5s", visual_description="It stops.", audio_expectation="Wind"),
)


def test_each_kind_of_system_gets_its_prompts(tmp_path, mute_video):
    write_case(tmp_path, *EVENTS, description="=A ball.")
    write_case(tmp_path, *EVENTS, name="V2AV_001")
    with pytest.raises(InputError, match="V2AV_001: its reference was not found"):
        export_prompts(tmp_path, out := tmp_path / "prompts")
    place(mute_video, tmp_path / "V2AV/videos/V2AV_001.mp4")
    text, continued = export_prompts(tmp_path, out).itertuples()
    assert (text.video_prompt, text.audio_prompt) == (
        "=A ball.\n[1-3s] It hops.\n[3-4.5s] It stops.",
        "A knock; Wind",
    )
    assert text.end_to_end_prompt == f"{text.video_prompt}\nSound: A knock; Wind"
    assert [item["end_sec"] for item in json.loads(text.agent_prompt)["events"]] == [3, 4.5]
    # A continuation's clock starts where its reference ends.
    assert (
        continued.video_prompt.endswith("[0-2s] It hops.\n[2-3.5s] It stops.") and continued.duration_s == 3.5
    )
    assert continued.video_prompt.startswith("Continue the") and continued.audio_prompt.startswith(
        "Continue the"
    )
    assert (out / continued.reference).read_bytes() == mute_video.read_bytes()
    assert pd.read_csv(out / "prompts.csv")["video_prompt"][0].startswith("'=A ball.")
    pipeline = json.loads((out / "pipeline.jsonl").read_text().splitlines()[0])
    assert (pipeline["prompt"], pipeline["audio_prompt"]) == (text.video_prompt, text.audio_prompt)
    assert export_prompts(tmp_path, out, timed=False)["video_prompt"][0] == "=A ball."


def test_exported_prompts_are_generated_and_then_scored_with_no_cases_given(tmp_path, frames, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_case(tmp_path, *EVENTS, name="V2AV_001")
    write_video(tmp_path / "V2AV/videos/V2AV_001.mp4", frames[:16])
    assert cli.main(["longav", ".", "--export-prompts", "--out", "prompts"]) == 0
    assert cli.main(["generate", "toy-steady", "--cases", "prompts/streaming.jsonl", "--out", "videos"]) == 0
    run = start(source="videos", profile={}, metrics="ObjVQ", out="results")
    assert run.rollouts[0].case == load_scripts(tmp_path)["V2AV_001"]
    assert run.score().cases["duration_s"].item() == pytest.approx(4.5, abs=0.1)


def writer(request, overlap_s=0):
    """Two events over the time that was asked for."""
    reply = example(request.schema)
    if "events" in reply:
        start_s, end_s = request.context["start_sec"], request.context["end_sec"]
        reply["events"][0] |= {"start_sec": start_s, "end_sec": start_s + 3}
        reply["events"][1] |= {"start_sec": start_s + 3 - overlap_s, "end_sec": end_s}
    return reply


@pytest.mark.parametrize(
    ("given", "task", "times", "media"),
    [
        ({}, "T2AV", [(0, 3), (3, 60)], []),
        ({"image": "p.png"}, "I2AV", [(0, 3), (3, 60)], ["image/jpeg"]),
        ({"video": "v.mov"}, "V2AV", [(8, 11), (11, 60)], ["video/mp4"]),
        ({"video": "v.mov", "task": "T2AV"}, "T2AV", [(0, 3), (3, 8)], ["video/mp4"]),
    ],
)
def test_a_built_case_reads_back_with_its_reference(server, video, tmp_path, given, task, times, media):
    server.script = writer
    place(video, tmp_path / "v.mov")
    PIL.Image.new("RGB", (32, 32)).save(tmp_path / "p.png")
    template = tmp_path / "template.yaml"
    template.write_text(yaml.safe_dump({"id": "new", "scenario": "vlog", "level": "L3", "events": 2} | given))
    path = build_case(template, tmp_path / "dataset", server.profile())
    case = load_scripts(tmp_path / "dataset")["new"]
    assert (case.task, case.level, case.category, [one.span for one in case.events]) == (
        task,
        "L3",
        "vlog",
        times,
    )
    assert bool(case.reference) == (task != "T2AV") and {len(one.questions) for one in case.events} == {3}
    assert json.loads(path.read_text())["written_by"] == "model-written: scripted"
    assert [medium.mime_type for request in server.requests for medium in request.media] == media
    assert ("image_prior" in asking(server, "events")[0].context) == (task == "I2AV")
    with pytest.raises(InputError, match="exists"):
        build_case(template, tmp_path / "dataset", server.profile())


def test_a_script_with_overlapping_events_is_asked_for_again_and_never_saved(server, tmp_path, capsys):
    server.script = lambda request: writer(request, overlap_s=1)
    (tmp_path / "judge.yaml").write_text(yaml.safe_dump(server.profile()))
    (tmp_path / "new.yaml").write_text("id: new\nscenario: vlog\nevents: 2\n")
    words = [
        tmp_path / "new.yaml",
        "--build-case",
        "--out",
        tmp_path / "dataset",
        "--profile",
        tmp_path / "judge.yaml",
    ]
    assert cli.main(["longav", *map(str, words)]) == 1
    assert len(server.requests) == 3 and "overlaps" in capsys.readouterr().err
    assert not (tmp_path / "dataset").exists()


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"id": "../up"}, "id"),
        ({"level": "L5"}, "level"),
        ({"task": "I2AV"}, "I2AV needs an image"),
        ({"image": "absent.png"}, "absent.png is missing"),
        ({"duration_s": 1}, "raise duration_s"),
    ],
)
def test_a_bad_template_costs_no_call(server, tmp_path, given, cause):
    with pytest.raises(InputError, match=cause):
        build_case({"id": "new", "scenario": "vlog"} | given, tmp_path, server.profile())
    assert not server.requests
