"""`streamav import` on plain tables, and what the analyses make of imported results."""

import json

import pandas as pd
import pytest
from pytest import approx
from support.notebooks import run_cells
from support.studies import made_up, saved
from support.videos import moving_frames, write_video

from streamav_utils.analysis.study import load_study
from streamav_utils.analysis.verification import against_imported
from streamav_utils.cli import main
from streamav_utils.errors import InputError
from streamav_utils.metrics.table import METRICS
from streamav_utils.store.importers import read_results
from streamav_utils.store.importers.values import ImportOptions

TABLE = "model_id,case_id,metric,value,direction\na,c1,FVD,120.5,lower\nb,c1,FVD,99,\nb,c2,FVD,,\n"


def read(folder, text, **options):
    (folder / "table.csv").write_bytes(text.encode())
    return read_results([folder / "table.csv"], ImportOptions(METRICS, **options))


def run(*words):
    return main(["import", *map(str, words)])


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffResults;;\r\n" + TABLE.replace(",", ";").replace("120.5", "120,5").replace("\n", "\r\n"),
        "Value\tMetric\tCase ID\tModel-ID\tDirection\n1.205e2\tFVD\tc1\ta\tLower is better\n"
        "99\tfvd\tC1\tb\t↓\nN/A\tＦＶＤ.\tc2\tB",
        TABLE + "a,c1,FVD,120.50,\n",
    ],
    ids=["plain", "excel-europe", "typed", "repeated"],
)
def test_every_spelling_gives_the_same_values(tmp_path, text):
    rows, found = read(tmp_path, text)
    assert rows[["model_id", "case_id", "metric", "status"]].to_numpy().tolist() == [
        ["a", "c1", "FVD", "computed"],
        ["b", "c1", "FVD", "computed"],
        ["b", "c2", "FVD", "not_applicable"],
    ]
    assert list(rows["value"].dropna()) == [120.5, 99] and found.definitions["FVD"].direction == "lower"


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TABLE.replace("lower", ""), {}, "FVD has no direction"),
        (TABLE, {"directions": {"fvd": "higher"}}, "lower by .*line 2 but higher by --higher"),
        (TABLE, {"directions": {"FID": "lower"}}, "--lower names FID, which is in no table"),
        (TABLE.replace("lower", "best"), {}, "the direction 'best' is not"),
        (TABLE.replace("120.5", '"1,205"'), {}, "line 2: .*ambiguous"),
        (TABLE.replace("120.5", "inf"), {}, "not finite"),
        (TABLE.replace("FVD", "sc"), {}, "120.5 is outside the range of SC"),
        (TABLE.replace("b,c1", "a,c1"), {}, "line 3: FVD of a on c1 is 99.0, but 120.5 in .*line 2"),
        (TABLE.replace("b,c1", "b,c3"), {"system": "mine"}, "names one system, and these tables hold a, b"),
        (TABLE.replace("b,c1", "b,"), {}, "line 3: case_id is empty"),
        ("model_id,VA,VQ\na,0.5,3\n", {}, "no header row with the columns model_id, case_id, metric, value"),
    ],
)
def test_an_unusable_table_names_its_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, **options)


def test_a_refused_import_changes_nothing(tmp_path, capsys):
    (tmp_path / "t.csv").write_text(TABLE)
    assert run(tmp_path / "t.csv", "--out", tmp_path / "out", "--evaluator", "one") == 0
    before = (tmp_path / "out/case_scores.csv").read_bytes()
    assert run(tmp_path / "t.csv", "--out", tmp_path / "out", "--evaluator", "two") == 2
    assert "FVD would come from both two and one" in capsys.readouterr().err
    assert (tmp_path / "out/case_scores.csv").read_bytes() == before
    assert run(tmp_path / "missing.csv", "--out", tmp_path / "new") == 2 and not (tmp_path / "new").exists()


@pytest.mark.parametrize("into", ["ours", "theirs"])
def test_imported_results_merge_with_ours_and_show_how_far_they_differ(tmp_path, unsaved_figures, into):
    for case in "xyz":
        (tmp_path / "videos/mine").mkdir(parents=True, exist_ok=True)
        write_video(tmp_path / f"videos/mine/{case}.mp4", moving_frames(5, 8, (64, 48)), 8)
    options = ["--metrics", "NBC", "--chunks", "16,8", "--no-report", "--cache", str(tmp_path / "cache")]
    assert main(["score", str(tmp_path / "videos"), "--out", str(tmp_path / "ours"), *options]) == 0
    ours = load_study([tmp_path / "ours"]).scores["value"].iloc[0]
    record = {"method_id": "mine", "metric_id": "NBC", "track": "progressive", "status": "computed"}
    lines = [
        record | {"case_id": c, "job_id": c, "score": ours - lower}
        for c, lower in [("x", 0), ("y", 3), ("z", 0)]
    ]
    (tmp_path / "records.jsonl").write_text("\n".join(map(json.dumps, lines)))
    videos = [{"video_path": f"/elsewhere/mine/{case}.mp4", "video_results": 60.0} for case in "xyz"]
    (tmp_path / "a_eval_results.json").write_text(json.dumps({"imaging_quality": [0.6, videos]}))
    assert run(tmp_path / "records.jsonl", tmp_path / "a_eval_results.json", "--out", tmp_path / into) == 0
    study = load_study([tmp_path / "ours", tmp_path / into])
    assert len(study.cases) == 3 and study.evaluators["imaging_quality"] == "VBench"
    assert study.scores.groupby("metric")["value"].mean().to_dict() == approx(
        {"NBC": ours, "imaging_quality": 0.6}
    )
    (row,) = against_imported(study).to_dict("records")
    assert [row[name] for name in ("metric", "cases", "largest_in")] == ["NBC", 3, "mine, y"]
    assert [row[name] for name in ("difference", "mean_absolute", "largest")] == approx([1, 1, 3])
    if into == "theirs":
        run_cells("09_leaderboard", results=list(study.folders), out=tmp_path / "both")
        assert pd.read_csv(tmp_path / "both/analysis/against_imported.csv")["largest"].item() == approx(3)
        assert "<td>3.0000</td>" in (tmp_path / "both/report.html").read_text(encoding="utf-8")


@pytest.mark.reference
@pytest.mark.parametrize("whole", [False, True], ids=["intervals", "case-means"])
def test_the_analyses_run_on_the_official_evaluators_results_alone(tmp_path, capsys, unsaved_figures, whole):
    _, rows = made_up(2, 8, metrics=["VQ", "VSR"])
    if whole:
        keys = ["model_id", "track", "case_id", "metric", "status"]
        records = rows.groupby(keys)["value"].mean().reset_index()
    else:
        records = rows[["model_id", "track", "case_id", "metric", "status", "value"]].assign(
            job_id=rows.index, run_id="r", prompt_id=rows["part"].where(rows["metric"] == "VSR")
        )
        records["interval"] = pd.to_numeric(rows["part"], errors="coerce").astype("Int64")
    records.to_json(tmp_path / "raw.jsonl", orient="records", lines=True)
    assert run(tmp_path / "raw.jsonl", "--out", tmp_path / "out") == 0
    for name in ("09_leaderboard", "10_temporal_evolution", "11_complexity", "12_human_alignment"):
        run_cells(name, results=str(tmp_path / "out"))
    expected = load_study([saved(tmp_path / "own", made_up(2, 8, metrics=["VQ", "VSR"]))]).scores
    board = pd.read_csv(tmp_path / "out/leaderboard.csv").set_index("model_id")[["VQ", "VSR"]]
    assert board.to_numpy() == approx(expected.pivot_table("value", "model_id", "metric").to_numpy())
    assert main(["export", str(tmp_path / "out")]) == 2
    assert "not ours to export" in capsys.readouterr().err


def test_a_folder_is_searched_without_jupyters_copies_even_inside_our_results(tmp_path):
    (tmp_path / "first.csv").write_text(TABLE)
    assert run(tmp_path / "first.csv", "--out", tmp_path / "results") == 0
    folder = tmp_path / "results/fvd"
    (folder / ".ipynb_checkpoints").mkdir(parents=True)
    (folder / "t.csv").write_text(TABLE)
    (folder / ".ipynb_checkpoints/t-checkpoint.csv").write_text(TABLE.replace("99", "98"))
    for searched in (folder, tmp_path):
        rows, found = read_results([searched], ImportOptions(METRICS))
        assert list(rows["value"].dropna()) == [120.5, 99] and not found.warnings
