import pandas as pd
import pytest
from support.studies import case_scores, made_up, rows, saved, study_of

from streamav_utils import cli
from streamav_utils.analysis import comparison, coverage, scoreboard
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.errors import InputError

approx = pytest.approx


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
    assert "1 of 6 rollouts had a failure" in " ".join(coverage.cautions(study))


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
    spread = scoreboard.seed_spread(study).iloc[0]
    assert (spread["seed_sd"], spread["case_sd"]) == approx((((2 + 0.5) / 3) ** 0.5, 2.5 / 2**0.5))


def test_checkpoints_form_runs_by_name_and_sort_by_step():
    steps = {"big-10000": 10_000, "big-02000": 2000, "small-2000": 2000, "base": None}
    cases, observations = made_up(4, metrics=["VA"], names=list(steps))
    study = Study(cases.assign(step=cases["model_id"].map(steps).astype("Int64")), observations)
    assert study.systems == ["base", "big-02000", "small-2000", "big-10000"]
    runs = scoreboard.by_step(study, scoreboard.summarise(study)).groupby("run")["step"].agg(list)
    assert runs.to_dict() == {"big-": [2000, 10_000], "small-": [2000]}


def test_a_models_steps_form_a_run_and_different_models_do_not():
    cases, observations = made_up(2, metrics=["VA"], names=["big@500", "small@1000"])
    study = Study(
        cases.assign(step=cases["model_id"].str.extract(r"@(\d+)")[0].astype("Int64")), observations
    )
    assert list(scoreboard.by_step(study, scoreboard.summarise(study))["run"]) == ["big", "small"]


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


def test_consistency_across_a_switch_stays_out_of_the_spread_between_seeds():
    official = [rows("SC", [value], seed=str(value)) for value in (0.8, 0.9)]
    across = [rows("SC", [value], "a", "c2", str(value), "interactive") for value in (0.1, 0.7)]
    spread = scoreboard.seed_spread(study_of(*official, *across)).iloc[0]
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
    verdicts = scoreboard.verdicts(comparison.compare(scores, "old"), scoreboard.motion_ratios(scores, "old"))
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
def test_the_command_refuses_unusable_input_and_keeps_the_report(tmp_path, capsys, options, cause):
    saved(tmp_path, made_up(metrics=["VA"], names=["steady", "drifting"]))
    (tmp_path / "report.html").write_text("earlier")
    assert cli.main(["analyze", str(tmp_path), *options]) == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / "report.html").read_text() == "earlier"
