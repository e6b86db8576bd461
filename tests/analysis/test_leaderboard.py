import re

import pandas as pd
import pytest
from support.batches import score
from support.notebooks import definitions, run_cells, saved_items, saved_text
from support.studies import case_scores, made_up, rows, saved, study_of
from support.videos import moving_frames, write_video

from streamav_utils import cli
from streamav_utils.analysis import coverage, scoreboard
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.errors import InputError
from streamav_utils.notebook import batch

approx = pytest.approx
NOTEBOOK = "09_leaderboard"
pytestmark = pytest.mark.usefixtures("unsaved_figures")


def analysed(folder, study, edits=None, **parameters):
    """Run the notebook on a study, and return a reader of the tables that it saved."""
    saved(folder, (study.cases, study.observations))
    run_cells(NOTEBOOK, edits, results=str(folder), **parameters)
    return lambda name: pd.read_csv(folder / f"analysis/{name}.csv")


def test_a_cell_holds_the_mean_interval_coverage_and_ranks():
    study = study_of(
        *(rows("AVSync", [value], case_id=f"c{n}") for n, value in enumerate([0.5, 0.5, None])),
        *(rows("AVSync", [0.25], "b", f"c{n}") for n in range(3)),
    )
    layout = scoreboard.layout(scoreboard.summarise(study), ["AVSync"])
    assert layout["shown"].to_dict("list") == {
        "System": ["a", "b"],
        "Audio-video offset\nAVSync ↓, 0 to 2 seconds": [
            "0.500\n[0.500, 0.500]\n2/3 cases, rank 1–2",
            "0.250\n[0.250, 0.250]\n2/3 cases, rank 1–2",
        ],
    }
    assert list(layout["bold"]["AVSync"]) == [False, True]
    assert "1 of 6 videos could not be scored in full" in " ".join(coverage.cautions(study))


def test_seeds_are_averaged_within_a_case_and_their_spread_is_shown():
    seeds = {"c1": [1, 2, 3], "c2": [4, 5]}
    study = study_of(
        *(
            rows("VQ", [v], case_id=case, seed=str(n))
            for case, own in seeds.items()
            for n, v in enumerate(own)
        )
    )
    assert scoreboard.summarise(study)[["value", "scored"]].iloc[0].tolist() == [3.25, 2]
    spread = definitions(NOTEBOOK).seed_spread(study.observations).iloc[0]
    assert (spread["seed_sd"], spread["case_sd"]) == approx((((2 + 0.5) / 3) ** 0.5, 2.5 / 2**0.5))


def test_checkpoints_form_runs_by_name_and_sort_by_step():
    steps = {"big-10000": 10_000, "big-02000": 2000, "small-2000": 2000, "base": None}
    cases, observations = made_up(4, metrics=["VA"], names=list(steps))
    study = Study(cases.assign(step=cases["model_id"].map(steps).astype("Int64")), observations)
    assert study.systems == ["base", "big-02000", "small-2000", "big-10000"]
    runs = definitions(NOTEBOOK).training_runs(study.cases).groupby("run")["step"].agg(list)
    assert runs.to_dict() == {"big-": [2000, 10_000], "small-": [2000]}


def test_a_models_steps_form_a_run_and_different_models_do_not(tmp_path, unsaved_figures):
    cases, observations = made_up(3, metrics=["VA"], names=["big@500", "big@1000", "small@1000"])
    steps = cases["model_id"].str.extract(r"@(\d+)")[0].astype("Int64")
    means = analysed(tmp_path, Study(cases.assign(step=steps), observations))("summary")["value"]
    figure, _ = unsaved_figures[-1]
    big, small = figure.axes[0].lines
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["big", "small"]
    assert (list(big.get_xdata()), list(small.get_xdata())) == ([500, 1000], [1000])
    assert [*big.get_ydata(), *small.get_ydata()] == approx(list(means))


def test_editing_a_cell_changes_the_saved_table_and_the_report(tmp_path):
    seeds = [("c1", 1), ("c1", 2), ("c1", 3), ("c2", 4), ("c2", 5)]
    study = study_of(*(rows("VQ", [value], "a", case, str(value)) for case, value in seeds))
    median = {'np.sqrt(groups["squares"].sum() / groups["freedom"].sum())': 'groups["var"].median() ** 0.5'}
    assert analysed(tmp_path, study, median)("seeds")["seed_sd"].item() == approx(0.75**0.5)
    assert "<td>0.866</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_score_is_drawn_against_its_drift_and_names_stay_text(tmp_path, unsaved_figures):
    names = [r"$\frac{a$", "_hidden"]
    summary = analysed(tmp_path, Study(*made_up(metrics=["VA", "VA-D"], names=names)))("summary")
    figure, _ = unsaved_figures[-1]
    labels = figure.legends[0].get_texts()
    assert [label.get_text() for label in labels] == names and not labels[0].get_parse_math()
    points = [line.get_xydata()[0].tolist() for line in figure.axes[0].lines]
    assert points == [approx(list(own)) for _, own in summary.groupby("model_id")["value"]]
    assert figure.axes[0].get_ylabel().endswith("VA-D ↓, start to end")


def test_columns_that_are_equal_for_all_come_last_and_one_case_promises_no_interval(tmp_path):
    levels = {"Seam": (1, 1), "ColourDrift": (0.1, 0.2), "Freeze": (0, 0), "Black": (0.3, 0.4)}
    observations = [
        rows(metric, [value], system)
        for metric, values in levels.items()
        for system, value in zip("ab", values, strict=True)
    ]
    table = analysed(tmp_path, study_of(*observations))
    items = {item["name"]: item for item in saved_items(tmp_path) if item["kind"] != "table"}
    assert items["leaderboard"]["caption"] == "Means."
    assert "Some means rest on only 1 case, so they have no 95% interval." in items
    latex = (tmp_path / "tables/diagnostics.tex").read_text(encoding="utf-8")
    assert re.findall(r"(\w+) \$.downarrow", latex) == ["ColourDrift", "Black", "Seam"]
    assert "Zero for every system: time frozen (Freeze)." in saved_text(tmp_path)
    assert list(table("diagnostics")["metric"].unique()) == list(levels)


def test_what_was_not_scored_opens_the_report_and_is_printed_in_one_line(tmp_path, capsys, monkeypatch):
    def refused(metric, system, reason):
        return rows(metric, [None], system).assign(status="not_applicable", reason=reason)

    study = study_of(
        *(rows("VA", [0.5], system) for system in "ab"),
        *(
            refused(name, system, "cannot tell: no offset")
            for name in ("AVSync", "AVSync-D")
            for system in "ab"
        ),
        rows("PQ", [5], "a"),
        refused("PQ", "b", "the video has no sound; add some"),
    )
    analysed(tmp_path, study)
    line = "Not scored: PQ of b (the video has no sound); AVSync (cannot tell)."
    assert [item["opening"] for item in saved_items(tmp_path) if item["name"] == line] == [True]
    monkeypatch.setattr(batch, "analyze", lambda *arguments, **options: [])
    capsys.readouterr()
    assert cli.main(["analyze", str(tmp_path)]) == 0
    assert line in capsys.readouterr().out.splitlines()


def test_a_metric_of_the_other_track_is_named_by_check_score_and_the_report(tmp_path, capsys):
    write_video(tmp_path / "videos/a/c1.mp4", moving_frames(4, fps=4, size=(48, 32)), 4)
    (tmp_path / "cases.csv").write_text("case_id,start_s,prompt\nc1,0,night\nc1,2,dawn\n")
    options = [tmp_path / "videos", "--cases", tmp_path / "cases.csv", "--metrics=Black,VA-D"]
    assert cli.main(["check", *map(str, options), "--profile=laptop"]) == 0
    checked = capsys.readouterr().out
    assert score([*options, "--out", tmp_path / "out"]) == 0
    for printed in (checked, capsys.readouterr().out):
        assert "  VA-D: only for cases without prompt updates\n" in printed
    assert "160 cases with one prompt and 160 with prompt updates, and these videos have 0 and 1" in checked
    line = coverage.not_scored(load_study([tmp_path / "out"]))
    assert line == "Not scored: VA-D (only for cases without prompt updates)."


def test_offsets_that_were_guessed_are_not_pooled_with_those_of_the_present_method(tmp_path):
    cases, observations = made_up(2, metrics=["AVSync"], names=["old", "new"])
    evaluators = observations["model_id"].map({"old": "onset-motion", "new": "region-bands"})
    saved(tmp_path, (cases, observations.assign(evaluator=evaluators)))
    study = load_study([tmp_path])
    assert set(study.computed["model_id"]) == {"new"}
    assert "(AVSync) of old is left out" in " ".join(coverage.cautions(study))
    assert set(load_study([tmp_path], "old").computed["model_id"]) == {"old"}


def test_consistency_across_a_switch_stays_out_of_an_official_mean():
    across = rows("SC", [0.1], case_id="c2", track="interactive").assign(flag="off_track")
    for study, value, flag in [
        (study_of(rows("SC", [0.9]), across), 0.9, ""),
        (study_of(across), 0.1, "off_track"),
    ]:
        assert scoreboard.summarise(study)[["value", "expected", "flag"]].iloc[0].tolist() == [value, 1, flag]
        assert list(study.ranked_scores["value"]) == [value]


def test_consistency_across_a_switch_stays_out_of_the_spread_between_seeds(tmp_path):
    official = [rows("SC", [value], seed=str(value)) for value in (0.8, 0.9)]
    across = [rows("SC", [value], "a", "c2", str(value), "interactive") for value in (0.1, 0.7)]
    spread = analysed(tmp_path, study_of(*official, *across))("seeds").iloc[0]
    assert (spread["seed_sd"], spread["cases"]) == approx((0.1 / 2**0.5, 1))


def test_motion_goes_wherever_consistency_does(tmp_path):
    study = load_study([saved(tmp_path, made_up())], metrics="sc,PQ")
    assert scoreboard.headline_metrics(study.metrics) == ["PQ", "SC", "Motion"]
    assert scoreboard.family_tables(study.metrics)["Long-horizon stability"] == ["SC", "Motion"]
    scores = pd.concat(
        [
            case_scores("SC", old=[0.9] * 8, frozen=[1] * 8),
            case_scores("Motion", old=[0.1] * 8, frozen=[0.01] * 8),
        ]
    )
    observations = rows("SC", [0]).drop(columns=list(scores)).merge(scores, how="cross")
    verdicts = analysed(tmp_path / "frozen", study_of(observations), baseline="old")("verdicts")
    assert (verdicts["Better on"].item(), verdicts["Motion\n× baseline"].item()) == ("SC", approx(0.1))
    assert "Score Motion too" in " ".join(coverage.cautions(Study(*made_up(metrics=["SC"]))))


def test_folders_merge_to_the_same_numbers_as_one(tmp_path):
    tables = made_up(3, metrics=["VA", "VUF"], names=list("abc"))
    folders = [saved(tmp_path / name, [part[part["model_id"] == name] for part in tables]) for name in "cab"]
    pd.testing.assert_frame_equal(
        scoreboard.summarise(load_study(folders)), scoreboard.summarise(Study(*tables))
    )


def test_different_protocols_and_evaluators_are_not_pooled(tmp_path):
    laptop = saved(tmp_path / "a", made_up(1, metrics=["VA", "PQ"], names=["a"]))
    paper = saved(tmp_path / "b", made_up(1, metrics=["VA"], names=["b"], profile="paper"))
    with pytest.raises(InputError, match=r"cannot pool .* a \(laptop profile.* b \(paper profile"):
        load_study([laptop, paper])
    assert load_study([laptop, paper], "b").systems == ["b"]
    cases, observations = made_up(1, metrics=["VA", "PQ"], names=["c"])
    other = saved(tmp_path / "c", (cases, observations.replace({"evaluator": {"the VA model": "another"}})))
    with pytest.raises(InputError, match=r"cannot pool VA from different evaluators: another \(c\)"):
        load_study([laptop, other])
    assert load_study([laptop, other], metrics="PQ").systems == ["a", "c"]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = saved(tmp_path_factory.mktemp("reported"), made_up(metrics=["VA"], names=["steady", "drifting"]))
    (folder / "report.html").write_text("earlier")
    return folder


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--baseline", "stedy"], "no system 'stedy'; did you mean steady?"),
        (["--systems", "other"], "the results hold steady, drifting"),
        (["--systems", "steady", "--baseline", "drifting"], "no system 'drifting'"),
        (["--metrics", "AVSinc"], "did you mean AVSync?"),
        (["--columns", "VA,PQ"], "no score of PQ for a column"),
        ([__file__], "is a file; give a results folder"),
        (["--out", __file__], "is a file"),
        (["nowhere"], "holds no readable results"),
    ],
)
def test_the_command_refuses_unusable_input_and_keeps_the_report(reported, capsys, options, cause):
    assert cli.main(["analyze", str(reported), *options]) == 2
    assert cause in capsys.readouterr().err
    assert (reported / "report.html").read_text() == "earlier"
