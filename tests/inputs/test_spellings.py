"""Names that look alike are one, or both are named; and tables are read as people paste them."""

import pytest
from support.videos import moving_frames

from streamav_utils import Scorer
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases, load_rollouts, parse_number
from streamav_utils.metrics.table import METRICS
from streamav_utils.store import load_results
from streamav_utils.store.importers import read_results
from streamav_utils.store.importers.values import ImportOptions

ALIKE = ["my\u00a0run-1", "ｍｙ ｒｕｎ－１", "my  run-1", "my ru\u200bn-1", "My run\u20111"]
TABLE = "model_id,case_id,metric,value,direction\na,c1,FVD,1340.25,lower\nb,c1,FVD,99,\n"


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def manifest(folder, *rows):
    return written(folder / "list.csv", "\n".join(["model_id,case_id,video_path", *rows]))


def imported(folder, text):
    rows, _ = read_results([written(folder / "table.csv", text)], ImportOptions(METRICS))
    return rows[["model_id", "case_id", "value"]].to_numpy().tolist()


@pytest.mark.parametrize("other", ALIKE)
def test_a_source_names_both_spellings_of_a_system_or_case(tmp_path, other):
    with pytest.raises(InputError) as refusal:
        load_rollouts(manifest(tmp_path, "my run-1,a,a.mp4", f"{other},b,b.mp4"))
    (warning, _) = load_rollouts(manifest(tmp_path, "m,my run-1,a.mp4", f"n,{other},b.mp4")).warnings
    for message in (str(refusal.value), warning):
        assert "'my run-1'" in message and repr(other) in message


@pytest.mark.parametrize("other", ALIKE)
def test_a_video_finds_its_case_and_a_table_joins_its_rows(tmp_path, other):
    cases = written(tmp_path / "cases.csv", "case_id,prompt\nmy run-1,A storm.\n")
    (rollout,) = load_rollouts(manifest(tmp_path, f"m,{other},a.mp4"), cases).rollouts
    assert rollout.case.prompt == "A storm."
    table = f"model_id,case_id,metric,value\nmy run-1,my run-1,VA,1\n{other},{other},PQ,2\n"
    assert imported(tmp_path, table) == [["my run-1", "my run-1", 1], ["my run-1", "my run-1", 2]]


def test_a_folder_with_both_spellings_opens_and_names_them(tmp_path, capsys):
    scorer, frames = Scorer("laptop", "Black"), moving_frames(1, size=(48, 32))
    for system, case_id in (("mine", "a b"), ("ｍｉｎｅ", "a\u00a0b")):
        scorer.score(frames, fps=16, out=tmp_path, system=system, case_id=case_id)
    assert len(load_results(tmp_path).cases) == 2
    said = capsys.readouterr().err
    assert "two systems: 'mine' and 'ｍｉｎｅ'" in said and r"two cases: 'a b' and 'a\xa0b'" in said


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *((text, 1340.25) for text in ("1,340.25", "1.340,25", "1 340,25", "1'340.25", "1\u202f340.25")),
        *((text, -1234567) for text in ("-1,234,567", "-1.234.567", "-12,34,567")),
        ("1.340", 1.34),
        ("0,340", 0.34),
        ("13,40", 13.4),
    ],
)
def test_thousands_may_be_marked(text, number):
    assert parse_number(text) == number


@pytest.mark.parametrize("text", ["1,340", "-1,340", "1,34.25", "1.2.3", "1,340,25"])
def test_a_doubtful_number_is_refused(text):
    with pytest.raises(ValueError, match="ambiguous|not a number"):
        parse_number(text)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.replace("1340.25", '"1,340.25"'),
        TABLE.replace(",", ";").replace("1340.25", "1.340,25"),
        TABLE + "Total,,,1439.25,\n",
        TABLE + ",,Mean:,719.6,\n",
        TABLE.replace("direction\n", "direction\n,,,(lower is better),\n"),
        f"```csv\n{TABLE}```\n",
        "|"
        + TABLE.replace(",", " | ").replace("\n", "|\n|").replace("|\n", "|\n|---|:---|---|---:|---|\n", 1),
    ],
    ids=["commas", "points", "total", "mean", "units", "fence", "markdown"],
)
def test_a_tables_trimmings_are_passed_over(tmp_path, text):
    assert imported(tmp_path, text) == [["a", "c1", 1340.25], ["b", "c1", 99]]


def test_a_systems_total_is_not_taken_for_a_case(tmp_path):
    with pytest.raises(InputError, match="line 4: 'Average' looks like a total"):
        imported(tmp_path, TABLE + "a,Average,FVD,1340.25,\n")


@pytest.mark.parametrize("blank", ["", "NaN", "NA", "-"])
def test_a_missing_start_opens_a_case_and_is_named_for_a_switch(tmp_path, blank):
    table = f"case_id,start_s,prompt,update_modality\na,{blank},Night.,{blank}\na,3,Dawn.,{blank}\n"
    case = load_cases(written(tmp_path / "cases.csv", table)).cases["a"]
    assert (case.prompt, case.updates[0].start_s) == ("Night.", 3)
    with pytest.raises(InputError, match="line 3.*give each switch its start_s"):
        load_cases(written(tmp_path / "cases.csv", table.replace("a,3", f"a,{blank}")))


@pytest.mark.parametrize("cell", ["#DIV/0!", "inf", "about 3"])
def test_an_unreadable_number_is_the_only_problem_named(tmp_path, cell):
    cases = written(tmp_path / "cases.csv", f"case_id,start_s,prompt\na,{cell},Night.\na,3,Dawn.\n")
    for read in (lambda: load_cases(cases), lambda: imported(tmp_path, TABLE.replace("1340.25", cell))):
        with pytest.raises(InputError) as refusal:
            read()
        (problem,) = refusal.value.problems
        assert "line 2" in problem and repr(cell) in problem
