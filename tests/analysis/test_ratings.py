"""Returned ratings, as the page and as spreadsheets save them."""

import zipfile

import pandas as pd
import pytest
from support.studies import made_up

from streamav_utils.analysis import breakdowns
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.errors import InputError
from streamav_utils.human import design as rating_design, ratings, study as human_study
from streamav_utils.store.folder import write_tables

TASKS = pd.DataFrame({"task": ["t1e5", "t002"]})
PAGE = "rater,task,choice\r\nZo%C3%AB,t1e5,left\r\nZo%C3%AB,t002,tie\r\n"


def load(folder, *texts):
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ratings.load_ratings(folder, TASKS).to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        PAGE,
        "\ufeff" + PAGE,
        PAGE.replace(",", ";") + ";;\r\n",
        "sep=;\r\n" + PAGE.replace(",", ";"),
        PAGE.replace(",", "\t").replace("\r\n", "\r"),
        'My answers,,,\n\nChoice,Task,Rater,Comment\n A ,T1E5,Zoë,"blurry, dark"\nTie,t002,zoe\u0308,\n,t003,Zoë,\n',
    ],
    ids=["page", "excel-utf8", "excel-europe", "separator-line", "mac-tabs", "typed"],
)
def test_every_spelling_gives_the_same_answers(tmp_path, text):
    assert load(tmp_path, text) == [["Zoë", "t1e5", "left"], ["Zoë", "t002", "tie"]]


def test_a_file_sent_twice_counts_once_and_excels_lock_is_passed_over(tmp_path):
    (tmp_path / "~$0.csv").write_bytes(b"\xff")
    assert len(load(tmp_path, PAGE, PAGE, PAGE.replace("Zo%C3%AB", "Al"))) == 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PAGE.replace("left", "right"), r"1.csv line 2: Zoë chose right here but left in .*0.csv line 2"),
        (PAGE.replace("tie", "both"), "line 3: the choice 'both' is not left, right or tie"),
        (PAGE.replace("t002", "t9"), "task 't9' is not in this study's key"),
        (PAGE.replace("Zo%C3%AB", ""), "no rater is named"),
        (PAGE.encode("utf-16"), "save it as UTF-8"),
        ("name,answer\n", "no header row with the columns rater, task, choice"),
    ],
)
def test_unusable_ratings_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, PAGE, text)


def test_a_workbook_is_refused_and_not_passed_over(tmp_path):
    (tmp_path / "al.xlsx").write_bytes(b"PK\x03\x04\x14\x00\x06\x00\xff\xfe")
    with pytest.raises(InputError, match="al.xlsx.*CSV UTF-8"):
        load(tmp_path, PAGE)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a/b.csv", PAGE.replace("tie", "both"), r"al.zip \(a/b.csv\) line 3: the choice 'both'"),
        ("b.csv", "name,answer", r"al.zip \(b.csv\): no header row"),
        ("index.html", "", "al.zip: holds no CSV files"),
        ("inner.zip", "", "inner.zip is too large or zipped again"),
        (None, "", "al.zip: cannot be unzipped"),
    ],
)
def test_a_zip_that_cannot_be_used_names_its_cause(tmp_path, name, text, cause):
    (tmp_path / "al.zip").touch()
    if name:
        with zipfile.ZipFile(tmp_path / "al.zip", "w") as archive:
            archive.writestr(name, text)
    with pytest.raises(InputError, match=cause):
        load(tmp_path, PAGE)


def design(study, **options):
    return rating_design.design_tasks(study, rating_design.balanced_cases(study), **options)


def test_questions_are_asked_only_where_they_apply():
    cases, observations = made_up(3, 12, metrics=["AQ", "VUF", "HDF"], names=["a", "b", "silent"])
    study = Study(cases.assign(has_audio=cases["model_id"] != "silent"), observations)
    tasks = design(study).merge(breakdowns.update_table(cases), how="left")
    by_metric = dict(iter(tasks.groupby("metric")))
    assert len(by_metric["AQ"]) == 12 and set(by_metric["AQ"]["left"]) == {"a", "b"}
    assert set(by_metric["VUF"]["modality"]) == {"Video-only", "Joint Audio-Video"}
    assert set(by_metric["HDF"]["dependency"]) == {"Adjacent", "Long-Range"}


def test_a_key_is_kept_and_never_replaced_by_another(tmp_path):
    study = Study(*made_up(metrics=["VQ"]))
    rating_design.save_key(tmp_path, design(study))
    with pytest.raises(InputError, match="already holds the key of another study"):
        rating_design.save_key(tmp_path, design(study, seed=1))
    pd.testing.assert_frame_equal(rating_design.load_key(tmp_path), design(study))
    (tmp_path / "key.json").write_text("{")
    with pytest.raises(InputError, match="not a rating key"):
        rating_design.load_key(tmp_path)


@pytest.mark.parametrize("other", ["Al\u00a0Lee", "Al%C2%A0Lee", "Ａｌ Ｌｅｅ", "al  lee\u200b"])
def test_a_raters_name_is_one_however_it_was_typed(tmp_path, other):
    answers = load(tmp_path, f"rater,task,choice\nAl Lee,t1e5,left\n{other},t1e5,left\n{other},t002,tie\n")
    assert answers == [["Al Lee", "t1e5", "left"], ["Al Lee", "t002", "tie"]]


@pytest.mark.parametrize(
    ("systems", "expected"),
    [("a,b,c", {"a": 1, "b": 0.5, "c": 0}), ("b,c", {"b": 1, "c": 0}), ("a,b", {"a": 1, "b": 0}), ("a", {})],
)
def test_only_comparisons_between_the_chosen_systems_count(tmp_path, systems, expected):
    write_tables(tmp_path, *made_up(3, 4, metrics=["VQ", "AQ"], names="abc"))
    tasks = design(load_study([tmp_path]))
    rating_design.save_key(tmp_path / "human-study", tasks)
    choices = (tasks["left"] < tasks["right"]).map({True: "left", False: "right"})
    tasks.assign(rater="simulated", choice=choices).to_csv(tmp_path / "votes.csv", index=False)
    study = load_study([tmp_path], systems, "VQ")
    human = human_study.prepare(study, ratings=tmp_path / "votes.csv")
    rates = ratings.win_rates_and_scores(study, human.tasks, human.votes)
    assert list(rates[["model_id", "win_rate"]].sort_values("model_id").itertuples(False)) == [
        *expected.items()
    ]
    correlations = ratings.alignment(rates, human.tasks, human.votes)
    games = 4 * len(expected) * (len(expected) - 1) // 2
    assert (correlations["rated"].sum(), correlations["tasks"].sum()) == (games, games)
    human.report(rates, correlations)
