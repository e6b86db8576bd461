import json

import pytest
from support.longav import event, place, script, write_case, write_json, write_prepared

from streamav_utils.errors import InputError
from streamav_utils.longav import load_scripts
from streamav_utils.longav.sources import load_source


def found(source):
    return [(r.model_id, r.case.case_id, r.video_path and r.video_path.name) for r in source.rollouts]


@pytest.mark.parametrize(
    "typed",
    [
        "8-73s",
        "0:08-1:13",
        "8s – 73s",
        "8—73秒",
        "00:08.0 - 01:13",
        "8 to 73 seconds",
        "0：08~1：13",
        "8,0-73",
        [8, 73],
    ],
)
def test_time_ranges_as_they_are_typed(tmp_path, typed):
    assert script(tmp_path, event(typed)).events[0].span == (8, 73)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("8s", "'8s' is not like 8-13s"),
        ("early on", "is not like"),
        ("-2-9s", "is not like"),
        ("8-9-10s", "is not like"),
        ("9-9s", "does not end after it starts"),
        ("12-9s", "does not end after it starts"),
        ("8-1,234", "ambiguous"),
        (None, "no time_range"),
    ],
)
def test_bad_times_name_the_case_and_event(tmp_path, typed, cause):
    with pytest.raises(InputError) as refusal:
        script(tmp_path, event("0-8s"), event(typed), name="T2AV_042")
    (problem,) = refusal.value.problems
    assert "case T2AV_042, event e2: " in problem and cause in problem


def test_bad_times_in_a_prepared_sample_name_the_case_and_event(tmp_path, video):
    events = [
        {"event_id": 1, "start_sec": 0, "end_sec": 5, "text": "a"},
        {"event_id": 2, "start_sec": 4, "end_sec": 8, "text": "b"},
        {"event_id": 3, "start_sec": 8, "text": "c"},
    ]
    with pytest.raises(InputError) as refusal:
        load_source(write_prepared(tmp_path, ("A", video), events=events))
    (malformed,) = refusal.value.problems
    assert "case T2AV_001, event 3: " in malformed


def test_overlapping_events_keep_their_own_times_with_a_warning(tmp_path, video):
    events = [
        {"event_id": 1, "start_sec": 0, "end_sec": 5, "text": "a"},
        {"event_id": 2, "start_sec": 4, "end_sec": 8, "text": "b"},
    ]
    source = load_source(write_prepared(tmp_path, ("A", video), events=events))
    assert [event.span for event in source.rollouts[0].case.events] == [(0, 5), (4, 8)]
    assert source.warnings == ["events overlap in T2AV_001; each is scored over its own times"]


def test_every_file_s_problems_are_listed_at_once(tmp_path):
    write_case(tmp_path, event("0-1s", event_id="1"), event("1-2s", event_id="e1"))
    write_case(
        tmp_path, event("0-1s", questions=[{"question": "Is it?", "weight": "heavy"}]), name="T2AV_002"
    )
    write_case(tmp_path, event("0-1s", visual_description=""), name="T2AV_003", description="")
    (tmp_path / "T2AV/final_json/T2AV_004.json").write_text('{"task":\n')
    with pytest.raises(InputError) as refusal:
        load_scripts(tmp_path)
    causes = [
        "used twice",
        "weight",
        "no global_description",
        "no visual_description",
        "line 2: not valid JSON",
    ]
    assert all(cause in problem for cause, problem in zip(causes, refusal.value.problems, strict=True))


def test_the_other_official_spellings_with_a_byte_order_mark(tmp_path):
    events = [
        {"timeRange": "0-8s", "action": "It rains.", "questions": [{"question": "Dry?", "answer": "No"}]}
    ]
    record = {
        "task": "i2av",
        "category": "ads",
        "sample_id": 7,
        "video_prompt": "Rain.",
        "level": 3,
        "events": events,
    }
    path = tmp_path / "I2AV/final_json/I2AV_007.json"
    write_json(path, {}).write_text(json.dumps(record), encoding="utf-8-sig")
    image = write_json(tmp_path / "I2AV/images/I2AV_007.png", {})
    case = load_scripts(tmp_path)["7"]
    assert (case.task, case.level, case.prompt, case.reference) == ("I2AV", "L3", "Rain.", str(image))
    assert (case.sample_id, case.events[0].event_id, case.events[0].text) == (
        "i2av__ads__7",
        "e1",
        "It rains.",
    )
    assert vars(case.events[0].questions[0]) == {
        "id": "e1_q1",
        "question": "Dry?",
        "expected_answer": "no",
        "weight": 1,
    }


def test_video_folders_name_their_systems_and_expect_only_the_tasks_attempted(tmp_path, video):
    for name in ("T2AV_001", "T2AV_002", "I2AV_001"):
        write_case(tmp_path / "cases", name=name)
    for path in (
        "Veo 3.1_t2av/vlog/T2AV_001/full_video.mp4",
        "Veo 3.1_t2av/vlog/2/full.mp4",
        "Veo 3.1_t2av/vlog/T2AV_999/full.mp4",
        "Veo 3.1_I2AV_final/vlog/I2AV_001/full.mp4",
        "ltx_2_shot_t2av_20260301_120000/vlog/T2AV_001/full.mp4",
        "ltx_2_unify_t2av_20260102_120000/vlog/T2AV_001/full_video.mp4",
    ):
        place(video, tmp_path / "videos" / path)
    source = load_source(tmp_path / "videos", tmp_path / "cases")
    assert found(source) == [
        ("Veo 3.1", "I2AV_001", "full.mp4"),
        ("Veo 3.1", "T2AV_001", "full_video.mp4"),
        ("Veo 3.1", "T2AV_002", "full.mp4"),
        ("ltx_2", "T2AV_001", "full.mp4"),
        ("ltx_2", "T2AV_002", None),
    ]
    unknown, earlier, bare = source.warnings
    assert "T2AV_999" in unknown and "20260102" in earlier and "no reference was found for I2AV_001" in bare
    with pytest.raises(InputError, match="--cases"):
        load_source(tmp_path / "videos")


def test_a_plain_folder_of_videos_is_matched_by_case(tmp_path, video):
    write_case(tmp_path / "cases")
    place(video, tmp_path / "videos/mine/T2AV_001.mp4")
    assert found(load_source(tmp_path / "videos", tmp_path / "cases")) == [
        ("mine", "T2AV_001", "T2AV_001.mp4")
    ]
    with pytest.raises(InputError, match="--cases"):
        load_source(tmp_path / "videos")


def test_a_prepared_sample_needs_only_its_events_and_videos(tmp_path, video):
    sample = write_prepared(tmp_path, ("A", video), ("B", video), name="any name")
    for source in (sample, tmp_path):
        assert found(load_source(source)) == [(system, "any name", "full_video.mp4") for system in "AB"]
    write_json(
        sample / "sample_index.json", {"task": "i2av", "category": "ads", "source_sample_id": "I2AV_009"}
    )
    assert load_source(sample).rollouts[0].case.sample_id == "i2av__ads__I2AV_009"


def test_one_id_in_two_categories_is_two_cases(tmp_path, video):
    names = ["t2av__ads__1", "t2av__vlog__1"]
    for name in names:
        write_prepared(tmp_path, ("A", video), name=name)
    assert [rollout.case.case_id for rollout in load_source(tmp_path).rollouts] == names


def test_questions_come_from_the_checklist_then_the_case_copy_then_the_dataset(tmp_path, video):
    sample = write_prepared(tmp_path / "prepared", ("A", video), ids=(1, 2))

    def questions():
        case = load_source(sample, tmp_path / "cases").rollouts[0].case
        return [question.question for one in case.events for question in one.questions]

    write_case(tmp_path / "cases", event("0-2s", "dataset"), event("2-8s"))
    assert questions() == ["dataset"]
    write_json(sample / "source_prompt.json", {"stage1": {"events": [event("2-8s", "copy", event_id=2)]}})
    assert questions() == ["copy"]
    write_json(sample / "event_checklists.json", {"events": [event("", "checklist", event_id="e2")]})
    assert questions() == ["checklist"]
    write_json(sample / "event_checklists.json", {"events": [event("", "lost", event_id="e3")]})
    with pytest.raises(InputError, match="event e3: canonical_events.json has no such event"):
        questions()


def test_a_reference_from_another_machine_is_sought_beside_the_sample_and_in_the_dataset(tmp_path, video):
    stated = {"image_path": "/elsewhere/images/I2AV_001.jpg"}
    sample = write_prepared(tmp_path, ("A", video), name="i2av__vlog__I2AV_001", reference=stated)
    write_case(tmp_path / "cases", name="I2AV_001")
    for path in (tmp_path / "cases/I2AV/images/I2AV_001.jpg", sample / "I2AV_001.jpg"):
        write_json(path, {})
        assert load_source(sample, tmp_path / "cases").rollouts[0].case.reference == str(path)
