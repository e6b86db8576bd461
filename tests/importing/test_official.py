"""Records laid out as the official evaluator writes them, with values worked out by hand."""

import json

import pytest
from pytest import approx

from streamav_utils.errors import InputError
from streamav_utils.metrics import case_scores
from streamav_utils.metrics.table import METRICS
from streamav_utils.store.importers import read_results
from streamav_utils.store.importers.values import ImportOptions


def raw(metric, value, part=None, status="computed", case="P-0001", **more):
    """One line of raw.jsonl. An update's line also carries the interval that it opens."""
    record = {"schema_version": "streamavbench.raw-result.v2", "run_id": "r", "attempts": 1, "model_id": "m"}
    record |= {"job_id": f"{case}-{metric}-{part}", "case_id": case, "metric_id": metric, "status": status}
    record |= {"track": "interactive" if case[0] == "I" else "progressive", "value": value}
    if isinstance(part, str):
        record |= {"prompt_id": part, "interval": int(part[1]) + 1}
    return record | ({"interval": part} if isinstance(part, int) else {}) | more


def update(metric, value, part, **more):
    return raw(metric, value, part, case="I-0001", **more)


def write(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(*paths):
    return read_results(paths, ImportOptions(METRICS))[0]


def scores(observations):
    return case_scores(observations).set_index("metric")["value"].dropna().to_dict()


def test_intervals_keep_their_times_and_give_the_drift(tmp_path):
    records = [raw("VQ", None, 6, "evaluator_failure")]
    records += [raw("VQ", value, n, attempts=2) for n, value in enumerate([4, 4, 3, 3, 2, 2], start=1)]
    rows = read(write(tmp_path / "raw.jsonl", [*records, records[0]]))
    assert scores(rows) == {"VQ": 3, "VQ-D": 2}
    assert list(rows.loc[5, ["part", "start_s", "end_s", "imported_from"]]) == [
        "6",
        150,
        180,
        "StreamAV-Bench",
    ]
    assert json.loads(rows.loc[6, "detail"]) == {"signed": -2} and rows["paper_protocol"].all()


def test_an_unfinished_case_is_unscored_and_not_a_mean_of_the_rest(tmp_path):
    records = [raw("VA", 0.5, n) for n in range(1, 6)] + [update("PAC", 5, "P1")]
    records += [
        raw("PQ", None, n, "generation_failure", error={"message": "corrupt_media"}) for n in range(1, 7)
    ]
    found = case_scores(read(write(tmp_path / "raw.jsonl", records))).set_index("metric")
    assert found["value"].isna().all() and found.loc["PQ-D", "reason"] == "corrupt_media"
    assert set(found.loc[["VA", "VA-D", "PAC"], "status"]) == {"evaluator_failure"}


def test_instruction_drift_is_by_criterion(tmp_path):
    def end(name, scene, subjects):
        answers = [{"id": "V.scene", "score": scene}, {"id": "V.subjects", "score": subjects}]
        return raw(name, 3.5, worker_scores={"mean": 3.5}, artifacts={"response": {"answers": answers}})

    records = [end("VID-Late", 3, 4), end("VID-Early", 5, 2), raw("AID-Early", None, status="not_applicable")]
    rows = read(write(tmp_path / "raw.jsonl", [*records, update("P0-VIF", 4, None)]))
    assert scores(rows) == {"VID": 2, "Initial-VIF": 4}
    assert list(rows["status"]) == ["computed", "not_applicable", "computed"]


def test_updates_give_rates_latencies_and_history(tmp_path):
    records = [
        update("VUF", score, part, artifacts={"timing": {"target_achievement_latency_s": latency}})
        for score, part, latency in [(5, "P1", 0.0), (4, "P2", 12.0), (1, "P4", None), (2, "P5", None)]
    ]
    records += [update("HDF-Adjacent", 5, "P2"), update("HDF-Adjacent", 3, "P3")]
    records += [
        update("HDF-Long-Range", 1, "P4"),
        update("HDF-Long-Range", None, "P5", status="not_applicable"),
    ]
    assert scores(read(write(tmp_path / "raw.jsonl", records))) == {
        **{"VUF": 3, "PVUAR": 0.5, "PVRL": 6, "SA-PVRL": 18, "HDF": 3},
        **{"HDF-A": 4, "Established-A": 1, "CA-HDF-A": 0.75, "HDF-L": 1, "Established-L": 0.5, "CA-HDF-L": 0},
    }


def test_a_score_without_its_timing_gives_no_rate(tmp_path):
    assert scores(read(write(tmp_path / "raw.jsonl", [update("AUF", 4, "P1")]))) == {"AUF": 4}


def test_a_whole_output_folder_joins_pvc_and_nbc_and_prefers_the_parts(tmp_path):
    parts = [f"P{n}" for n in range(1, 6)]
    judged = [
        update("PVC", None, p, status="evaluator_failure", worker_scores={"mllm_score": 2}) for p in parts
    ]
    write(tmp_path / "raw.jsonl", judged)
    write(tmp_path / "pvc-algorithm.jsonl", [update("PVC-Algorithm", 5, part) for part in parts])
    write(tmp_path / "plan.jsonl", [{"job_id": "j", "case_id": "I-0001", "track": "interactive"}])
    case = {"case_id": "I-0001", "track": "interactive", "status": "computed"}
    write(tmp_path / "report/cases.jsonl", [case | {"model_id": "m", "metric": "PVC", "value": 4.1}])
    write(
        tmp_path / "nbc/records.jsonl",
        [case | {"method_id": "m", "metric_id": "NBC", "job_id": "n", "score": 87.5}],
    )
    rows, found = read_results([tmp_path], ImportOptions(METRICS))
    assert scores(rows) == approx({"PVC": 4.1, "PVC-Algorithm": 5, "NBC": 87.5})
    assert list(rows.loc[rows["metric"] == "PVC", "start_s"]) == [28, 58, 88, 118, 148]
    assert found.warnings == ["passed over, as holding no per-case results: plan.jsonl"]


def test_the_report_gives_each_cases_means(tmp_path):
    case = {"model_id": "m", "case_id": "c", "track": "interactive", "status": "computed"}
    response = {"target_achievement_rate": 0.25, "conditional_target_latency_s": 7.5}
    report = {
        "schema_version": "streamavbench.report.v2",
        "cases": [
            case | {"metric": "VQ", "value": 3.25},
            case | {"metric": "VQ.visual_fidelity", "value": 3},
            case | {"metric": "AUF", "value": 2} | response,
            case | {"metric": "AQ", "value": 4, "status": "evaluator_failure"},
        ],
        "instruction_drift_cases": [case | {"metric": "VID", "value": 0.5}],
    }
    found = scores(read(write(tmp_path / "report.json", [report])))
    assert found == {"VQ": 3.25, "AUF": 2, "PAUAR": 0.25, "PARL": 7.5, "VID": 0.5}


def test_another_judge_is_named_and_off_the_protocol(tmp_path):
    record = raw("VIF", 4, protocol={"model": "gemini-flash", "media_mode": "video_only"})
    (row,) = read(write(tmp_path / "raw.jsonl", [record])).itertuples()
    assert row.evaluator == "official StreamAV-Bench evaluator (gemini-flash)" and not row.paper_protocol


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            json.dumps({"model_id": "m", "track": "progressive", "metric": "VA", "value": 1}),
            "not hold per-case",
        ),
        (json.dumps(raw("VIF", 4)) + '\n{"run_id": "r', "line 2: not valid JSON"),
        (json.dumps(raw("VIF", None)), "line 1: not a result of the official evaluator"),
        (
            f"{json.dumps(raw('VIF', 4))}\n{json.dumps(raw('VIF', 5, run_id='s'))}",
            "is 4.0, but 5.0 in|is 5.0, but 4",
        ),
    ],
)
def test_an_unusable_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "raw.jsonl").write_text(text)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "raw.jsonl")


def test_a_bad_row_of_the_report_is_blamed_on_the_report(tmp_path):
    report = {"schema_version": "streamavbench.report.v2", "cases": [{"metric": "VQ"}]}
    paths = write(tmp_path / "report.json", [report]), write(tmp_path / "raw.jsonl", [raw("VIF", 4)])
    with pytest.raises(InputError, match=r"report\.json: not a result of the official evaluator"):
        read(*paths)
