import json
from dataclasses import replace

import pytest

from streamav_utils.errors import InputError
from streamav_utils.files import bundled
from streamav_utils.scenarios import allocate, check, missing_keys, open_set, statistics

STARTER = open_set()


def test_the_starter_set_has_the_margins_of_eight_themes_and_every_level():
    counts = statistics(STARTER.cases)
    assert counts.equals(statistics(allocate(8)))
    assert (counts["count"] > 0).all()
    for track in ("progressive", "interactive"):
        own = [case for case in STARTER.cases if case.track == track]
        assert len({case.taxonomy["scene_domain"] for case in own}) == len(own) == 8


def test_the_starter_set_passes_the_checks_and_claims_no_review():
    assert check(STARTER.cases).empty
    assert {(case.taxonomy["authorship"], case.taxonomy["verified"]) for case in STARTER.cases} == {
        ("model-written", False)
    }
    assert "model-written and unverified" in bundled("params/scenarios/starter/README.md").read_text()


@pytest.fixture
def foreign(tmp_path):
    update = {"activation_time_seconds": 30, "prompt": "It rains.", "kind": "environment_change"}
    records = [
        {"case_id": "a", "prompt": "A field.", "tags": {"scene": "work and creation"}, "updates": [update]},
        {"case_id": "b", "prompt": "A road.", "tags": {"scene": "Space"}},
        {"case_id": "c", "prompt": "A lake."},
        {"case_id": "d", "prompt": "A hill.", "tags": {"scene": "WORK & CREATION"}},
    ]
    (tmp_path / "cases.json").write_text(json.dumps(records))
    return tmp_path / "cases.json"


def test_unknown_key_names_are_listed_and_can_be_given(foreign):
    plain = open_set(foreign).cases
    assert statistics(plain).empty
    scenarios, updates = missing_keys(plain)
    assert "their fields (tags.scene)" in scenarios
    assert "their fields (kind)" in updates

    table = statistics(
        open_set(foreign, keys={"scene_domain": "tags.scene", "interaction_type": "kind"}).cases
    )
    assert table.query("count > 0").drop(columns="dimension").to_numpy().tolist() == [
        ["Work & Creation", 2, 0.5, 44 / 320],
        ["(no label)", 1, 0.25, 0],
        ["Space", 1, 0.25, 0],
        ["Environment Change", 1, 1, 0.1],
    ]


def test_wrong_keys_and_ids_are_named(foreign):
    with pytest.raises(InputError, match=r"'scene'; found tags.scene\n.*'style' is not one of scene_domain"):
        open_set(foreign, keys={"scene_domain": "scene", "style": "tags.scene"})
    with pytest.raises(InputError, match="no case 'z'; its ids start a, b"):
        open_set(foreign).example("z")


def test_a_system_gives_its_own_cases(tmp_path):
    (tmp_path / "prompts.jsonl").write_text('{"prompts": ["A cat.", "It sleeps."]}\n')
    chosen = open_set(system={"name": "s", "cases": str(tmp_path / "prompts.jsonl"), "switch_at": [10]})
    assert [update.start_s for update in chosen.example().updates] == [10]
    assert open_set(system={"name": "s", "source": str(tmp_path)}).cases == STARTER.cases


def spoiled(position, **changes):
    case = STARTER.example("I-0001")
    updates = list(case.updates)
    updates[position - 1] = replace(updates[position - 1], **changes)
    return replace(case, updates=tuple(updates))


def asking(text):
    case = STARTER.example("P-0001")
    return replace(case, checklists=case.checklists | {"audio": {"sound_content": text}})


@pytest.mark.parametrize(
    ("case", "where", "severity", "words"),
    [
        (spoiled(1, dependency="Adjacent", depends_on="P0"), "P1", "error", "no earlier update"),
        (spoiled(5, dependency="Adjacent"), "P5", "error", "must depend on P4, not P2"),
        (spoiled(5, depends_on="P4"), "P5", "error", "must skip P4"),
        (spoiled(5, depends_on="P0"), "P5", "warning", "the source is an earlier update"),
        (spoiled(5, depends_on="P3"), "P5", "warning", "shares no word with P3"),
        (spoiled(4, depends_on="P1"), "P4", "error", "independent, yet depends on P1"),
        (spoiled(3, modality="Video-only"), "P3", "error", "cannot be video-only"),
        (spoiled(4, audio_prompt=None), "P4", "error", "needs both"),
        (spoiled(4, audio_prompt="The man pushes the yellow parasol open."), "P4", "error", "are the same"),
        (spoiled(4, audio_prompt="Gulls cry."), "P4", "warning", "audio_prompt are not in its prompt"),
        (spoiled(1, prompt="The red sheet flaps loudly."), "P1", "warning", "says 'loudly'"),
        (spoiled(3, prompt="A bell tolls, as in P1."), "P3", "warning", "says 'P1'"),
        (spoiled(3, start_s=95), "P0", "warning", "30 s apart"),
        (spoiled(3, taxonomy={"interaction_type": "Camera"}), "P3", "warning", "'Camera' is not in"),
        (spoiled(3, taxonomy={}), "P3", "warning", "no interaction_type"),
        (asking("A snap of cloth."), "checklists.audio.sound_content", "error", "not a yes/no question"),
        (asking("What snaps the cloth?"), "checklists.audio.sound_content", "error", "not a yes/no question"),
        (asking("Is a violin playing?"), "checklists.audio.sound_content", "warning", "not in the prompt"),
        (asking(None), "checklists.audio", "error", "no audio question"),
        (replace(asking(None), checklists=None), "checklists", "error", "no checklists"),
    ],
)
def test_each_fault_gives_its_one_finding(case, where, severity, words):
    (found,) = check([case]).itertuples()
    assert (found.where, found.severity) == (where, severity)
    assert words in found.finding


def test_a_repeated_scenario_is_an_error():
    case = STARTER.example("P-0001")
    found = check([case, replace(case, case_id="copy", prompt=case.prompt.upper())])
    assert found.to_numpy().tolist() == [["copy", "P0", "error", "its prompts repeat those of P-0001"]]
