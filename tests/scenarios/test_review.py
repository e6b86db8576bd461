"""The verdicts here are simulated, on a scratch copy of the starter set."""

import csv
import json
import shutil
import unicodedata

import pytest
from support.scenarios import answer, read_sheet, save_sheet

from streamav_utils.errors import InputError
from streamav_utils.files import bundled
from streamav_utils.scenarios import check, open_set, review


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(bundled("params/scenarios/starter/data"), tmp_path / "set" / "data")
    review(tmp_path / "set")
    return tmp_path / "set"


def accept(folder, case_id="P-0001"):
    for sheet in ("reviewer_1", "reviewer_2"):
        answer(folder, sheet, case_id, "accept")


def edit(folder, **changes):
    path = folder / "data" / "progressive.json"
    first, *rest = json.loads(path.read_text())
    path.write_text(json.dumps([first | changes, *rest]))


def marked(folder):
    return [case.case_id for case in open_set(folder).cases if case.taxonomy["verified"]]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


def test_only_two_acceptances_or_the_adjudicator_verify(folder):
    given = [("accept", "accept"), ("accept", ""), ("revise", "revise"), *[("accept", "revise")] * 3]
    for number, verdicts in enumerate(given, start=1):
        for sheet, verdict in zip(("reviewer_1", "reviewer_2"), verdicts, strict=True):
            answer(folder, sheet, f"P-000{number}", verdict, notes="Too dark." if verdict == "revise" else "")
    review(folder)
    disputes = [
        (row["case_id"], row["reviewer_1"], row["reviewer_2"]) for row in read_sheet(folder, "adjudicator")
    ]
    assert disputes == [(f"P-000{number}", "accept", "revise: Too dark.") for number in (4, 5, 6)]

    answer(folder, "adjudicator", "P-0004", "accept")
    answer(folder, "adjudicator", "P-0005", "revise")
    statuses = ["verified", "unreviewed", "revise", "verified", "revise", "disputed", *["unreviewed"] * 10]
    assert review(folder)["status"].tolist() == statuses
    assert marked(folder) == ["P-0001", "P-0004"]
    assert open_set(folder).verified == 2
    assert (folder / "review" / "reviewer_1.csv").read_text().count("Too dark") == 1  # only their own note
    before = files(folder)
    assert review(folder)["status"].tolist() == statuses
    assert files(folder) == before


def test_a_review_of_changed_text_does_not_count_and_is_not_lost(folder):
    accept(folder)
    review(folder)
    edit(folder, prompt=open_set(folder).cases[0].prompt + " It snows.")
    assert open_set(folder).verified == 0
    assert "changed since it was verified" in check(open_set(folder).cases)["finding"].item()

    assert review(folder).at["P-0001", "status"] == "unreviewed"
    assert marked(folder) == []
    new, old = (row for row in read_sheet(folder, "reviewer_1") if row["case_id"] == "P-0001")
    assert (new["verdict"], old["verdict"]) == ("", "accept")
    assert "It snows." in new["prompts"]
    assert old["checks"].startswith("outdated")
    accept(folder)
    assert review(folder).at["P-0001", "status"] == "verified"


def test_a_mark_typed_into_the_data_is_no_review(folder):
    edit(folder, verified=True, source={"lab": "ours"})
    assert open_set(folder).verified == 0
    review(folder)
    first = json.loads((folder / "data" / "progressive.json").read_text())[0]
    assert (first["verified"], first["source"]) == (False, {"lab": "ours"})


def test_a_case_with_an_error_cannot_be_verified(folder):
    edit(folder, checklists=None)
    review(folder)
    accept(folder)
    assert review(folder).at["P-0001", "status"] == "fails checks"
    assert marked(folder) == []


@pytest.mark.parametrize(
    "dialect",
    [{"delimiter": ";"}, {"delimiter": "\t", "encoding": "utf-8"}, {"quoting": csv.QUOTE_ALL}],
    ids=["semicolons", "tabs", "quoted"],
)
def test_a_sheet_saved_again_by_a_spreadsheet_loads(folder, dialect):
    edit(folder, case_id="007", prompt="=1+1; “café” " + open_set(folder).cases[0].prompt)
    review(folder)
    answer(folder, "reviewer_2", "007", "accept")
    rows = read_sheet(folder, "reviewer_1")
    rows[0] |= {"case_id": "7", "verdict": " Accept ", "notes": '=fine; "très" bien\nreally', "Minutes": "3"}
    rows[0]["prompts"] = unicodedata.normalize("NFD", rows[0]["prompts"])
    rows[1] |= {"reviewer": "First reviewer"}
    rows = [
        {name.title(): cell.replace("\n", "\r\n") for name, cell in reversed(row.items())} for row in rows
    ]
    save_sheet(folder, "reviewer_1", [*reversed(rows), {}, {}], **dialect)

    assert review(folder).query("status == 'verified'").index.tolist() == ["007"]
    kept = read_sheet(folder, "reviewer_1")[0]
    assert (kept["reviewer"], kept["minutes"]) == ("First reviewer", "3")
    assert kept["notes"] == '\'=fine; "très" bien\nreally'
    assert (folder / "review" / "reviewer_1.csv").read_bytes().startswith(b"\xef\xbb\xbfcase_id,")


def test_every_problem_is_named_and_nothing_is_changed(folder):
    accept(folder, "P-0008")
    answer(folder, "reviewer_1", "P-0001", "maybe")
    answer(folder, "reviewer_1", "P-0002", "accept", prompts="P0 at 0 s: My own wording.")
    answer(folder, "reviewer_1", "P-0003", "accept", text_id="")
    answer(folder, "reviewer_1", "P-0004", "accept", reviewer="Same Person")
    answer(folder, "reviewer_2", "P-0004", "accept", reviewer="same  person")
    answer(folder, "reviewer_2", "P-0005", "accept", reviewer="")
    rows = read_sheet(folder, "reviewer_2")
    save_sheet(folder, "reviewer_2", [*rows, rows[7] | {"verdict": "revise"}])
    before = files(folder)
    with pytest.raises(InputError) as raised:
        review(folder)
    causes = [
        "'maybe'",
        "prompts were edited",
        "text_id is empty",
        "reviewer's name",
        "keep one",
        "one person",
    ]
    assert all(cause in line for cause, line in zip(causes, raised.value.problems, strict=True))
    assert files(folder) == before
