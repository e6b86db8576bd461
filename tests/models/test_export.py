"""`streamav export`, on tables that the test writes."""

import csv
import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
from support.judge_cases import PROGRESSIVE, interactive
from support.videos import write_video

from streamav_utils.cli import main
from streamav_utils.inputs import case_record, load_rollouts
from streamav_utils.metrics.table import OFFICIAL
from streamav_utils.observations import OBSERVATION_TYPES, UNMARKED, typed_table
from streamav_utils.rollouts import Rollout, Runtime
from streamav_utils.store.records import CASE_TYPES, case_row

HEADER = (
    "model_id,VA,VQ,PQ,AQ,AVAlign,AVSync,NBC,FPS,TTFC,VIF,AIF,VID,AID,VA-D,VQ-D,PQ-D,AQ-D,SC,BC,AVAlign-D,"
    "AVSync-D,VUF,AUF,PVC,PAC,PVUAR,PAUAR,PVRL,PARL,VSR,ASR,HDF"
)
CASES = [
    replace(case, case_id=f"{case.case_id[0]}-{number:04}", duration_s=180)
    for case in (PROGRESSIVE, interactive(30.0))
    for number in range(1, 161)
]
TIMING = {"generated_video_frames": 2880, "generation_time_seconds": 90, "time_to_first_chunk_seconds": 1}


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    """One system whose every value is 1 on the progressive track and 2 on the interactive."""
    folder = tmp_path_factory.mktemp("official")
    video = write_video(folder / "a.mp4", np.zeros((180, 16, 16, 3), np.uint8), 1, np.zeros(180 * 8000), 8000)
    (folder / "data").mkdir()
    for track in ("progressive", "interactive"):
        records = [case_record(case) for case in CASES if case.track == track]
        (folder / f"data/{track}.json").write_text(json.dumps(records))
    parameters = {"profile": {"name": "paper"}, "protocol": "p", "interval": 30}
    rollouts = [Rollout("Ours, é", case, video, runtime=Runtime(**TIMING)) for case in CASES]
    rows = [case_row(one, parameters) | {"paper_protocol": True} for one in rollouts]
    cases = typed_table(rows, CASE_TYPES).assign(scored_s=180.0)
    shared = {"part": "1", "status": "computed", "reason": "", "evaluator": "model fp32", "detail": "{}"}
    observations = [
        UNMARKED | row | shared | {"metric": name, "value": 1 + (row["track"] == "interactive")}
        for row in rows
        for name, metric in OFFICIAL.items()
        if metric.track in ("both", row["track"])
    ]
    return folder, cases, typed_table(observations, OBSERVATION_TYPES)


class Study:
    def __init__(self, complete, folder, capsys):
        self.dataset, self.cases, self.rows = complete[0], complete[1].copy(), complete[2].copy()
        self.folder, self.out, self._capsys = folder, folder / "export", capsys

    def set(self, query, **values):
        for column, value in values.items():
            self.rows.loc[self.rows.eval(query), column] = value

    def unscore(self, query, status):
        self.set(query, status=status, value=np.nan, reason="the cause")

    def add(self, keep="metric == metric", **changes):
        self.cases = pd.concat([self.cases, self.cases.assign(**changes)], ignore_index=True)
        self.rows = pd.concat([self.rows, self.rows.query(keep).assign(**changes)], ignore_index=True)

    def export(self, *options):
        self.cases.to_parquet(self.folder / "cases.parquet")
        self.rows.to_parquet(self.folder / "observations.parquet")
        (self.folder / "run.json").write_text('{"systems": {}}')
        code = main(["export", str(self.folder), f"--cases={self.dataset}", *options])
        return code, self._capsys.readouterr().err

    def read(self, name):
        return (self.out / name).read_bytes().decode()


@pytest.fixture
def study(complete, tmp_path, capsys):
    return Study(complete, tmp_path, capsys)


def test_the_files_have_the_official_layout(study):
    study.add(model_id="Another")
    study.unscore("metric in ['NBC', 'HDF']", "not_applicable")
    study.unscore("metric == 'AUF' and case_id == 'I-0001'", "not_applicable")
    study.set("metric == 'PQ' and case_id == 'P-0002'", flag="silent", reason="silence")
    assert study.export() == (0, "")
    lines = study.read("public_results.csv").split("\r\n")
    assert (lines[0], lines[3:]) == (HEADER, [""])
    _, row = csv.DictReader(lines)
    assert [row[name] for name in ("model_id", "VA", "SC", "AUF", "NBC")] == [
        "Ours, é",
        "1.5",
        "1.0",
        "2.0",
        "",
    ]
    public = json.loads(study.read("public_results.json"))
    assert (public["schema_version"], public["overall_score"]) == ("streamavbench-public-results-1.0.0", None)
    assert [(row["model_id"], row["VA"], row["HDF"]) for row in public["models"]] == [
        ("Another", 1.5, None),
        ("Ours, é", 1.5, None),
    ]
    assert public["dimensions"] == HEADER.split(",")[1:]
    lower = {name for name, direction in public["directions"].items() if direction == "lower"}
    assert lower == {
        "AVSync",
        "TTFC",
        "VID",
        "AID",
        "PVRL",
        "PARL",
        *(name for name in OFFICIAL if "-D" in name),
    }
    seconds = dict.fromkeys(["AVSync", "AVSync-D", "PVRL", "PARL", "TTFC"], "seconds")
    assert public["units"] == seconds | {"PVUAR": "rate", "PAUAR": "rate", "FPS": "frames_per_second"}
    notes = json.loads(study.read("deviations.json"))
    assert (notes["run_id"], notes["evaluators"]["VA"]) == (public["run_id"], ["model fp32"])
    assert "H.264" in json.dumps(notes["deviations"])
    assert [(flag["case_id"], flag["reason"]) for flag in notes["flagged"]] == [("P-0002", "silence")] * 2


def test_the_manifest_has_only_official_fields_and_reads_back(study):
    assert study.export() == (0, "")
    first = json.loads(study.read("manifest.jsonl").splitlines()[0])
    video = str(study.dataset / "a.mp4")
    whose = {"model_id": "Ours, é", "case_id": "I-0001", "track": "interactive"}
    assert first == whose | {"video_path": video, "duration_seconds": 180, "runtime": TIMING}
    rollouts = load_rollouts(study.out / "manifest.jsonl", study.dataset).rollouts
    assert {rollout.case.case_id for rollout in rollouts} == {case.case_id for case in CASES}
    study.cases.loc[0, "runtime"] = json.dumps(asdict(Runtime(2880, 90)))
    study.export()
    assert "runtime" not in study.read("manifest.jsonl")


def test_files_that_the_official_evaluator_would_reject_are_warned_of(study, video):
    study.cases.loc[0, "video_path"], study.cases.loc[1, "audio_path"] = (
        str(study.folder / "gone.mp4"),
        str(video),
    )
    code, printed = study.export()
    assert code == 0
    assert "P-0001: the file has moved" in printed
    assert "P-0002: a header states a length outside" in printed


ONE = "case_id == 'P-0007' and metric == "
REFUSALS = {
    "PQ: evaluator_failure for P-0007 (the cause)": lambda s: s.unscore(ONE + "'PQ'", "evaluator_failure"),
    "VIF: unavailable for P-0007": lambda s: s.unscore(ONE + "'VIF'", "unavailable"),
    "AQ: not_applicable for P-0007": lambda s: s.unscore(ONE + "'AQ'", "not_applicable"),
    "FPS: not_applicable for P-0007": lambda s: s.unscore(ONE + "'FPS'", "not_applicable"),
    "VUF: no case has a value": lambda s: s.unscore("metric == 'VUF'", "not_applicable"),
    "SC: not scored for P-0007": lambda s: s.set(ONE + "'SC'", metric="Motion"),
    "159 progressive and 160 interactive": lambda s: setattr(s, "cases", s.cases[1:]),
    "does not hold for P-0007": lambda s: s.set(ONE + "'VA'", paper_protocol=False),
    "more seeds": lambda s: s.add(seed="1"),
    "simulated": lambda s: s.cases.replace({"profile": {"paper": "simulated"}}, inplace=True),
    "may not start with": lambda s: s.add(model_id="=1+1"),
    "are not the dataset's": lambda s: s.cases.replace(
        {"prompt": {PROGRESSIVE.prompt: "Mine."}}, inplace=True
    ),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_is_incomplete_or_off_protocol_is_refused_with_the_reason(study, reason):
    REFUSALS[reason](study)
    code, printed = study.export()
    assert code == 2
    assert reason in printed
    assert not study.out.exists()


def test_the_complete_systems_can_be_exported_alone(study):
    study.add("metric == 'VA'", model_id="Partial")
    assert "add --systems Ours" in study.export()[1]
    assert "has no system 'partial'" in study.export("--systems=partial")[1]
    for table in (study.cases, study.rows):
        table.replace({"model_id": {"Ours, é": "Ours"}}, inplace=True)
    assert study.export("--systems=Ours") == (0, "")
    assert "Partial" not in study.read("manifest.jsonl")
