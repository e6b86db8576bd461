"""The findings say what the tables hold, and claim no more than the cases can show."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.notebooks import run_cells, saved_items, saved_text
from support.studies import case_scores, made_up, rows, saved, study_of

from streamav_utils import cli
from streamav_utils.analysis import comparison, over_time, scoreboard, sequential
from streamav_utils.analysis.findings import as_text, by_topic, findings
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.metrics.definition import QUALITY, Metric
from streamav_utils.metrics.table import METRICS, family
from streamav_utils.notebook import batch
from streamav_utils.own_files import OwnFiles
from streamav_utils.store.folder import write_tables

NOISE = [0.01, -0.02, 0.03, 0, -0.01, 0.02, -0.03, 0.025, -0.01, -0.015]


def scored(metric, cases=10, **levels):
    """Each system's level, with noise of its own on every case."""
    values = {
        system: [level + NOISE[(case + 3 * place) % 10] for case in range(cases)]
        for place, (system, level) in enumerate(levels.items())
    }
    table = case_scores(metric, **values)
    return rows(metric, [0]).drop(columns=list(table)).merge(table, how="cross")


def compact_table(folder, study, **parameters):
    """The layout of `tables/compact.tex`."""
    saved(folder, (study.cases, study.observations))
    return run_cells("09_leaderboard", results=str(folder), **parameters)["for_paper"]


def told(study, baseline=None):
    return " ".join(findings(study, baseline))


def test_breaks_name_the_system_the_kind_the_cases_and_the_time(tmp_path):
    study = study_of(scored("Decay", 4, steady=0.1, purple=0.5, glitchy=0.1))
    events = pd.DataFrame(
        [
            ("purple", "c0", "decay", 9, 30, True),
            ("purple", "c1", "decay", 11, 20, True),
            ("purple", "c1", "decay", 25, 30, True),
            ("purple", "c2", "decay", 19, 30, True),
            ("glitchy", "c3", "freeze", 4, 7, True),
            ("steady", "c0", "flash", 1, 1.2, False),
        ],
        columns=["model_id", "case_id", "kind", "start_s", "end_s", "lasting"],
    ).assign(seed="0", severity=0.5, metric="Decay", failure_mode="quality degradation")
    write_tables(tmp_path, study.cases, study.observations, events)
    first, second, held, brief = by_topic(load_study([tmp_path]), baseline="purple")["What breaks"]
    assert re.fullmatch(
        r"purple breaks in 3 of 4 cases: the picture decays \(3 cases, typically from 11 s\)\.", first
    )
    assert re.fullmatch(r"glitchy breaks in 1 of 4 cases: .*freez.* \(1 case, from 4 s\)\.", second)
    assert held == "steady holds: no failure that lasts 2 s was found in 4 cases, in a search for decay."
    assert brief == "Briefer faults were found for steady in 1 of 4 cases (flash)."
    assert "purple" not in told(load_study([tmp_path], systems="steady,glitchy"))


def test_stored_drifts_and_guessed_offsets_open_and_break_nobody(tmp_path):
    study = study_of(scored("Freeze", 1, a=0), scored("AVSync", 1, a=1).assign(evaluator="region-bands"))
    events = pd.DataFrame({"kind": ["colour_drift", "desync"], "metric": ["ColourDrift", "AVSync"]}).assign(
        model_id="a",
        case_id="c0",
        seed="0",
        start_s=5,
        end_s=30,
        severity=1,
        failure_mode="other",
        lasting=True,
    )
    write_tables(tmp_path, study.cases, study.observations, events)
    study = load_study([tmp_path])
    assert list(study.results.events["kind"]) == ["colour_drift", "desync"]
    assert by_topic(study)["What breaks"] == [
        "a holds: no failure that lasts 2 s was found in 1 case, in a search for freezes. Decay was not looked for."
    ]


def test_a_difference_is_real_only_if_it_survives_the_correction_for_every_measure():
    others = [scored(name, a=2, b=2.001) for name in ("AQ", "VIF", "AIF", "VUF")]
    narrow = scored("PQ", a=5, b=5)
    narrow.loc[narrow["model_id"] == "b", "value"] = narrow["value"][:10].to_numpy() + np.array(
        [3, 2, 1, 0, -0.5] * 2
    )
    study = study_of(scored("VQ", a=2, b=3), narrow, *others)
    assert 0.05 / 5 < study.pairs.query("metric == 'PQ'")["p"].iloc[0] < 0.05
    claim, real, likely, *_ = by_topic(study)["Which differences are real"]
    assert (
        claim
        == "b is better than a on visual quality (VQ); and likely better than a on production quality (PQ)."
    )
    assert real.startswith("In all, 1 of 6 paired comparisons shows a real difference.")
    assert likely.startswith("In 1 of 6 paired comparisons, a difference is only likely")


@pytest.mark.reference
@pytest.mark.parametrize(("systems", "baseline"), [(2, None), (4, "s0")])
def test_few_studies_of_equal_systems_claim_a_real_difference(systems, baseline):
    """Every default metric, each with noise of its own, on 20 cases. `-s` shows the counts."""
    names = [name for name, metric in METRICS.items() if metric.by_default and metric.direction]
    observations = pd.concat(scored(name, 20, **{f"s{n}": 0 for n in range(systems)}) for name in names)
    study, generator, real, likely = study_of(observations), np.random.default_rng(0), 0, 0
    for _ in range(100):
        scores = study.scores.assign(value=generator.normal(size=len(study.scores)))
        vars(study)["pairs"] = comparison.compare_pairs(scores, study.directions)
        text = " ".join(by_topic(study, baseline)["Which differences are real"])
        real += bool(re.search("a real difference| is better| is worse", text))
        likely += "likely" in text
    print(f"{len(names)} metrics: real in {real} and likely in {likely} of 100 studies")
    assert real <= 10 and likely > 30


def test_the_sentences_agree_with_the_saved_tables(tmp_path, unsaved_figures, capsys, monkeypatch):
    saved(tmp_path, made_up(3, 40, metrics=["VA", "PQ", "AVSync", "VUF"], names=list("abc")))
    run_cells("09_leaderboard", results=str(tmp_path))
    sentences = [sentence for topic in by_topic(load_study([tmp_path])).values() for sentence in topic]
    assert all(sentence in saved_text(tmp_path) for sentence in sentences)
    claims = [
        re.fullmatch(r"(\w) is (?:likely )?better than (\w) on (.*)", sentence) for sentence in sentences
    ]
    said = {(*one.groups()[:2], name) for one in claims if one for name in re.findall(r"\((\w+)\)", one[3])}
    pairs = pd.read_csv(tmp_path / "analysis/pairs.csv").query("verdict == 'better'")
    assert said and said == set(pairs[["model_id", "rival", "metric"]].itertuples(index=False, name=None))
    assert sum(map(int, re.findall(r"(\d+) of 12 paired comparisons", " ".join(sentences)))) == len(pairs)
    board = pd.read_csv(tmp_path / "leaderboard.csv", index_col="model_id").dropna(axis=1)
    leaders = pd.read_csv(tmp_path / "analysis/leaders.csv")
    leads = {row.metric: (row.model_id, f"{row.value:.3f}") for row in leaders.itertuples()}
    assert [item["opening"] for item in saved_items(tmp_path) if item["name"] == "leaders"] == [True]
    best = {name: board[name].idxmin() if name == "AVSync" else board[name].idxmax() for name in board}
    assert leads == {name: (system, f"{board[name][system]:.3f}") for name, system in best.items()}
    monkeypatch.setattr(batch, "analyze", lambda *arguments, **options: [])
    capsys.readouterr()
    assert cli.main(["analyze", str(tmp_path)]) == 0
    assert re.findall(r"  - (.*)", capsys.readouterr().out) == sentences


def test_the_leaders_are_a_table_in_the_terminal_and_sentences_in_python():
    study = study_of(
        scored("VQ", a=2, b=3, c=2.5), scored("PQ-D", a=0.116, b=0.5, c=0.3), scored("PQ", a=5, b=5.001, c=4)
    )
    assert as_text(study).partition("Who leads, by mean score:\n")[2].splitlines() == [
        "  - The cases show no clear leader on production quality (PQ).",
        "  - On 2 of 3 measures, the lead is likely more than chance. "
        "These tests are not corrected for the number of measures.",
        "    Measure                             Leader   Mean    Next best",
        "    visual quality (VQ) ↑               b        3.000   2.500 (c)",
        "    production quality drift (PQ-D) ↓   a        0.116   0.300 (c)",
    ]
    assert findings(study)[-2:] == [
        "The best mean on visual quality (VQ) is that of b: 3.000, against 2.500 for c.",
        "The best mean on production quality drift (PQ-D) is that of a: a change of 0.116 from start to end, "
        "against 0.300 for c.",
    ]


@pytest.mark.parametrize(("systems", "fewest"), [(2, 6), (4, 8)])
def test_the_stated_minimum_of_cases_is_the_true_one(systems, fewest):
    levels = {f"s{number}": number for number in range(systems)}
    short, enough = (study_of(scored("PQ", cases, **levels)) for cases in (fewest - 1, fewest))
    assert f"takes at least {fewest}." in told(short) and "1 more case would settle" in told(short)
    assert set(short.pairs["verdict"]) == {"undecided"}
    assert set(enough.pairs["verdict"]) == {"better", "worse"}


@pytest.mark.parametrize("gains", [[0.3, -0.29], [0.3, -0.3, 0.2, -0.2, 0.1, -0.099]])
def test_no_absurd_number_of_cases_is_forecast(gains):
    scores = case_scores("VQ", old=[3] * len(gains), new=3 + np.array(gains))
    assert comparison.compare(scores, "old", {"VQ": "higher"})["cases_needed"].isna().all()


def test_ranks_and_verdicts_agree_whichever_system_is_the_baseline():
    generator, settled = np.random.default_rng(0), 0
    for cases in (7, 8, 9, 12):
        levels = dict(zip("abcd", [0, 0.5, 1.5, 4], strict=True))
        scores = case_scores(
            "VQ", **{name: generator.normal(mean, 0.6, cases) for name, mean in levels.items()}
        )
        directions = {"VQ": "higher"}
        pairs = comparison.compare_pairs(scores, directions)
        for row in comparison.rank_intervals(scores, directions, pairs).itertuples():
            others = list(comparison.compare(scores, row.model_id, directions)["verdict"])
            assert (row.best_rank, row.worst_rank) == (1 + others.count("better"), 4 - others.count("worse"))
            settled += others.count("better")
    assert 6 < settled < 24


def test_other_metrics_do_not_dilute_a_test_unless_asked():
    observations = [scored(metric, 6, a=2, b=3) for metric in ("VQ", "AQ", "PQ")]
    study = study_of(*observations)
    assert "b is likely better than a on visual quality (VQ), production quality (PQ) and audio" in told(
        study
    )
    assert "a is likely worse than b on visual quality (VQ)" in told(study, "b")
    assert set(study.choosing(None, None, "table").pairs["verdict"]) == {"undecided"}


@pytest.mark.reference
@pytest.mark.parametrize("cases", [8, 40])
@pytest.mark.parametrize("whole_numbers", [False, True])
def test_equal_systems_are_called_different_at_most_one_time_in_twenty(cases, whole_numbers):
    """Each of 300 metrics is one study of four equal systems. `-s` shows the rate."""
    generator, shape = np.random.default_rng(0), (300, cases, 4)
    values = generator.normal(3, 0.7, (300, cases, 1)) + generator.exponential(0.7, shape)
    metric, case, system = np.indices(shape).reshape(3, -1)
    scores = pd.DataFrame({"metric": metric, "case_id": case, "model_id": system})
    scores["value"] = (values.round().clip(1, 5) if whole_numbers else values).ravel()
    pairs = comparison.compare_pairs(scores, dict.fromkeys(range(300), "higher"))
    rate = pairs["verdict"].eq("better").groupby(pairs["metric"]).any().mean()
    print(f"{rate:.3f}")
    assert rate <= 0.05


def test_a_users_metric_is_ranked_tested_and_followed_in_time():
    mine = Metric("Haze", "Haze in the distance", "Mine", "both", "lower", (None, None))
    observations = [
        rows("Haze", [case / 100, rise + case / 90], system, f"c{case}")
        for system, rise in {"clear": 0.0, "foggy": 0.6}.items()
        for case in range(6)
    ]
    study = study_of(*observations, table=METRICS | {"Haze": mine})
    assert "clear is better than foggy on haze in the distance (Haze)." in told(study)
    assert scoreboard.summarise(study)[["best_rank", "worst_rank"]].to_numpy().tolist() == [[1, 1], [2, 2]]
    assert over_time.points(study).groupby("model_id")["value"].count().to_dict() == {
        "clear": 12,
        "foggy": 12,
    }


@pytest.mark.parametrize(("metric", "flag"), [("VQ", "weak_judge"), ("AVSync", "ambiguous")])
def test_guesses_are_marked_and_never_bold_better_or_ranked(metric, flag, tmp_path, unsaved_figures):
    study = study_of(scored(metric, a=1.1, b=1.9).assign(flag=flag))
    summary = scoreboard.summarise(study)
    laid, compact = scoreboard.layout(summary, [metric]), compact_table(tmp_path, study)
    assert summary["rank"].isna().all() and scoreboard.against(study, "a").empty
    for table in (laid, compact):
        assert not table["bold"].to_numpy().any()
        assert all("‡" in cell and "*" not in cell for cell in table["shown"].iloc[:, 1])
    assert not re.search("better|worse|best", told(study)) and f"‡ {metric} of a and b" in told(study)


def test_the_share_that_avsync_answered_stands_beside_its_mean():
    abstained = rows("AVSync", [0.1, None, None, None]).replace("evaluator_failure", "not_applicable")
    study = study_of(abstained, rows("AVSync", [0.3, 0.3, 0.3, 0.3], case_id="c2"))
    cell = scoreboard.layout(scoreboard.summarise(study), ["AVSync"])["shown"].iloc[0, 1]
    assert cell.startswith("0.200\n") and cell.endswith("answered 62% of intervals")


@pytest.mark.parametrize(("reached", "fair"), [((6, 6), True), ((7, 6), True), ((10, 2), False)])
def test_a_stopped_judge_is_called_a_fair_sample_only_if_it_is_one(reached, fair):
    observations = scored("VQ", a=2, b=3)
    late = observations["case_id"].str[1:].astype(int) >= np.repeat(reached, 10)
    observations.loc[late, ["value", "status", "stopped"]] = np.nan, "unavailable", True
    text = told(study_of(observations))
    assert f"with {min(reached)} of 10 cases scored for every system" in text
    assert ("a fair, paired sample" in text) == fair


def test_a_sample_gets_the_verdicts_and_intervals_of_its_rounds(tmp_path, unsaved_figures):
    observations = scored("VQ", 20, base=3, good=4.5, poor=1.5).assign(sample=True)
    study = study_of(observations)
    saved(tmp_path, (study.cases, study.observations))
    rounds = [dict.fromkeys((f"c{n}" for n in range(start, start + 20)), "progressive") for start in (0, 20)]
    plan = sequential.Plan("base", ["good", "poor"], ["VQ"], 0.1, rounds, {})
    OwnFiles(tmp_path).write(tmp_path / sequential.PLAN_FILE, plan.to_json())
    run_cells("09_leaderboard", results=str(tmp_path))
    text = saved_text(tmp_path)
    assert "good is better than base on visual" in text and "base is better than poor on visual" in text
    assert "good is better than poor" not in text and "Who leads" not in text and "are a sample" in text
    table = pd.read_csv(tmp_path / "analysis/comparisons.csv")
    reach = 4 * np.log(50) / 20  # the least that the rounds allow; a fixed sample's would be 0.01
    assert list(table["low"]) == pytest.approx([1.5 - reach, -1.5 - reach]) and table["p"].isna().all()
    assert pd.read_csv(tmp_path / "analysis/summary.csv")["rank"].isna().all()


def test_the_compact_table_has_one_value_a_cell_in_the_chosen_order(tmp_path, unsaved_figures):
    study = study_of(scored("VQ", a=2, b=3), scored("AVSync", a=0.5, b=0.501))
    compact = compact_table(tmp_path, study, columns="avsync, VQ")
    assert compact["shown"].to_dict("list") == {
        "System": ["a", "b"],
        "AVSync ↓": ["0.500", "0.501"],
        "VQ ↑": ["2.000", "3.000*"],
    }
    assert compact["bold"].to_numpy().tolist() == [[False, True, False], [False, False, True]]


def test_a_filtered_analysis_says_so_wherever_it_is_saved(tmp_path, unsaved_figures):
    saved(tmp_path, made_up(3, metrics=["VA", "PQ"], names=list("abc")))
    assert not load_study([tmp_path], "a,b,c", "VA,PQ").selection
    run_cells("09_leaderboard", results=str(tmp_path), systems="a,b", metrics="VA")
    selection = "Filtered to the systems a, b and the measures VA; the results hold more."
    for file in ("report.html", "analysis/summary.csv", "tables/summary.tex"):
        assert selection in (tmp_path / "filtered" / file).read_text(encoding="utf-8")


def test_a_long_list_counts_the_benchmarks_measures_by_family_and_names_the_rest():
    names = [*family(QUALITY), "VUF", "AUF", "PVC", "PAC", "VSR", "ASR", "ColourDrift"]
    better = {name: 1 if METRICS[name].direction == "higher" else 0.1 for name in names}
    study = study_of(*(scored(name, 6, a=0.5, b=level) for name, level in (better | {"HDF": 0.1}).items()))
    assert (
        "b is likely better than a on 13 of 14 measures: quality and alignment (6 of 6), "
        "interactive response (4 of 4), "
        "state retention and reuse (2 of 3) and colour drift from the opening (ColourDrift)."
    ) in findings(study)


def test_many_systems_give_a_short_answer():
    sentences = findings(Study(*made_up(13, 60, metrics=["VA", "VQ", "SC"])))
    assert len(sentences) < 10 and max(map(len, sentences)) < 500


@pytest.mark.reference
def test_the_findings_import_no_plotting_library(tmp_path):
    code = (
        "import sys; from streamav_utils.analysis import findings, study; "
        "assert findings.findings(study.load_study(sys.argv[1:])); "
        "assert not {'matplotlib', 'seaborn', 'statsmodels.formula', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, saved(tmp_path, made_up(metrics=["VA"]))], check=True)
