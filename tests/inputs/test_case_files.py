import json

import pandas as pd
import pytest
from hypothesis import given, strategies as st

from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.files import safe_name
from streamav_utils.inputs import case_record, load_cases, parse_case, read_yaml, text_files
from streamav_utils.profiles import load_profile
from streamav_utils.systems import load_system

RECORD = {
    "case_id": "I-0001",
    "track": "interactive",
    "duration_seconds": 180,
    "prompt": "A kettle on a stove.",
    "labels": {"scene": "Daily Life"},
    "checklists": {
        "video": {
            "scene": "Is it a kitchen?",
            "visual_style": None,
            "subjects": "A kettle?",
            "activity": None,
        },
        "audio": {"sound_source": None, "sound_content": None, "temporal_relation": None},
    },
    "updates": [
        {
            "prompt_id": "P1",
            "activation_time_seconds": 30,
            "prompt": "It whistles.",
            "update_modality": "Audio-only",
            "temporal_dependency": "Independent",
            "depends_on": None,
            "kind": "audio change",
        },
        {
            "prompt_id": "P2",
            "activation_time_seconds": 60,
            "prompt": "It is lifted and falls quiet.",
            "update_modality": "Joint Audio-Video",
            "visual_prompt": "It is lifted.",
            "audio_prompt": "It falls quiet.",
            "temporal_dependency": "Adjacent",
            "depends_on": "P1",
        },
    ],
}


def dataset(folder, *interactive):
    (folder / "data").mkdir()
    (folder / "data/progressive.json").write_text(json.dumps([{"case_id": "P-0001", "prompt": "Rain."}]))
    (folder / "data/interactive.json").write_text(json.dumps(interactive))
    return folder


def test_the_official_layout_keeps_unknown_keys_as_taxonomy(tmp_path):
    cases = load_cases(dataset(tmp_path, RECORD)).cases
    case = cases["I-0001"]
    assert [c.track for c in cases.values()] == ["progressive", "interactive"]
    assert (case.duration_s, case.taxonomy) == (180, {"labels.scene": "Daily Life"})
    assert case.updates[0].taxonomy == {"kind": "audio change"}
    assert (case.updates[1].audio_prompt, case.updates[1].depends_on) == ("It falls quiet.", "P1")
    assert parse_case(case_record(case), "") == case


def test_official_asks_the_hub_for_the_two_files(tmp_path, monkeypatch):
    asked = []

    def download(repo, name, repo_type):
        asked.append((repo, name, repo_type))
        return tmp_path / name

    dataset(tmp_path, RECORD)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert list(load_cases("official").cases) == ["P-0001", "I-0001"]
    assert asked[1] == ("StreamAVBench/StreamAVBench", "data/interactive.json", "dataset")


def test_inconsistent_records_are_all_named(tmp_path):
    first, second = RECORD["updates"]
    broken = [
        RECORD | {"updates": [first, second | {"depends_on": "P5"}]},
        RECORD | {"updates": [first, second | {"activation_time_seconds": 30}]},
        RECORD | {"updates": [first | {"update_modality": "smell"}]},
        RECORD | {"updates": []},
    ]
    with pytest.raises(InputError) as caught:
        load_cases(dataset(tmp_path, *broken))
    causes = ["P2 needs depends_on", "P2 does not start after", "update_modality", "has 0 updates"]
    for number, (cause, problem) in enumerate(zip(causes, caught.value.problems, strict=True), start=1):
        assert f"record {number}" in problem
        assert cause in problem


@pytest.mark.parametrize(
    "text",
    [
        'case_id,start_s,prompt\nx,0,"first, then"\nx,90.5,second\n',
        "\ufeffsep=;\r\nPrompts;;\r\nCase ID;Start_S;Prompt\r\n;;\r\nx;90,5;second\r\nx;;first, then\r\n",
        "prompt\tcase_id\tstart_s\nfirst, then\tx\t0:00\nprompt\tcase_id\tstart_s\nsecond\tx\t1:30.5",
        ',case_id, start_s, prompt,\n0,x, 0, "first, then",\n1,x, 90.5 s, second,\n',
    ],
)
def test_case_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "c.csv").write_bytes(text.encode())
    assert load_cases(tmp_path / "c.csv").cases == {
        "x": Case("x", "first, then", (Update("P1", 90.5, "second"),))
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"case_id,prompt\nx,first, then\n", "line 2: more cells than columns"),
        (b'case_id,prompt\nx,"open\ny,b\n', "quotation marks"),
        (b"case_id,prompt\nx,a\nx,b\n", "give each switch its start_s"),
        (b"case_id;start_s;prompt\nx;0;a\nx;1,500;b\n", "ambiguous"),
        (b"id,text\nx,a\n", "no header row with the columns case_id, prompt"),
        ("case_id,prompt\nx,café\n".encode("cp1252"), "save it as UTF-8"),
        ("case_id,prompt\nx,a\n".encode("utf-16"), "save it as UTF-8"),
        (b"case_id,prompt\n", "holds no cases"),
    ],
)
def test_unclear_tables_name_the_cause(tmp_path, content, cause):
    (tmp_path / "c.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_cases(tmp_path / "c.csv")


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_ROWS", 2)
    (tmp_path / "c.csv").write_text("case_id,prompt\na,a\nb,b\nc,c\n")
    with pytest.raises(InputError, match="more than 2 rows"):
        load_cases(tmp_path / "c.csv")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: " + "[" * 5000 + "]" * 5000, "nested more than 32"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(12)),
            "100,000 values",
        ),
        ("a:\n\tb: 1", "not valid YAML"),
        ("just words", "expected `name: value`"),
    ],
    ids=["deep", "aliases", "tab", "no-mapping"],
)
def test_unusable_yaml_is_refused(tmp_path, text, cause):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_yaml(tmp_path / "p.yaml")


def test_mistyped_fields_are_named():
    with pytest.raises(InputError, match="unknown field 'sorce'; did you mean source"):
        load_system({"name": "m", "sorce": "videos"})
    with pytest.raises(InputError, match="unknown field 'evaluators.VQ'"):
        load_profile({"extends": "laptop", "evaluators": {"VQ": "x"}})


def test_only_settings_that_change_scores_change_a_profiles_identity():
    paper = load_profile("paper").identity()
    assert (
        load_profile({"extends": "paper", "device": "cpu", "judge": {"concurrency": 2}}).identity() == paper
    )
    assert load_profile({"extends": "paper", "precision": "bf16"}).identity() != paper


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    text_files.write_csv(
        pd.DataFrame({"name": ["=1+1", "@x", "plain"], "value": [-1.5, 2, None]}), tmp_path / "t.csv"
    )
    assert (tmp_path / "t.csv").read_text() == "name,value\n'=1+1,-1.5\n'@x,2.0\nplain,\n"


@given(st.text(), st.text())
def test_any_text_makes_one_distinct_path_component(first, second):
    name = safe_name(first)
    assert name[0] not in ".-"
    assert not set(name) & set("/\\\0")
    assert len(name.encode()) < 240
    assert (name == safe_name(second)) == (first == second)
