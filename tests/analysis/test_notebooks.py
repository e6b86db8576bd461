"""The four notebooks on results that are thin, broken or odd: a sensible table or a plain explanation."""

import numpy as np
import pandas as pd
import pytest
from support.batches import score
from support.notebooks import run_cells, saved_items, saved_text
from support.studies import AWKWARD, NOTEBOOKS, made_up, saved
from support.videos import moving_frames, write_video

from streamav_utils.errors import InputError

pytestmark = pytest.mark.usefixtures("unsaved_figures")


def analysed(folder, tables=None, **parameters):
    if tables:
        saved(folder, tables)
    for name in NOTEBOOKS:
        extra = {"simulate_raters": True} if name == "12_human_alignment" else {}
        run_cells(name, results=[str(folder)], **parameters, **extra)
    return lambda name: pd.read_csv(folder / f"analysis/{name}.csv")


def test_one_system_with_one_case(tmp_path):
    tables = made_up(1, 1, metrics=["VA", "VA-D"])
    table = analysed(tmp_path, tables)
    summary = table("summary").iloc[0]
    assert summary["value"] == pytest.approx(tables[1].query("metric == 'VA'")["value"].mean())
    assert np.isnan(summary["low"]) and table("temporal")["slope"].notna().all()
    assert list(table("temporal"))[:4] == ["model_id", "metric", "slope", "variation"]
    for explanation in (
        "rest on only 1 case",
        "nothing to compare",
        "No mixed-effects fit",
        "No regression",
        "needs two systems",
    ):
        assert explanation in saved_text(tmp_path)


def test_constant_scores(tmp_path):
    cases, observations = made_up(3, 60, metrics=["VQ"], names=["a", "b", AWKWARD])
    table = analysed(tmp_path, (cases, observations.assign(value=3.0)), baseline=AWKWARD)
    assert table("summary")[
        ["low", "high", "best_rank", "worst_rank"]
    ].drop_duplicates().to_numpy().tolist() == [[3, 3, 1, 3]]
    assert set(table("comparisons")["verdict"]) == {"identical"}
    assert set(table("temporal_mixed")["value"]) == {0}
    assert table("human_alignment")["note"].item().startswith("every system has the same score")
    assert "the score is constant" in saved_text(tmp_path)
    assert "<img src=x" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_missing_intervals_and_a_system_without_scores(tmp_path):
    cases, observations = made_up(2, 20, metrics=["PQ"], names=["a", "b"])
    lost = (observations["model_id"] == "b") | (observations["part"] == "3")
    observations.loc[lost, ["value", "status", "reason"]] = np.nan, "evaluator_failure", "out of memory"
    table = analysed(tmp_path, (cases, observations))
    assert table("temporal")[["scored", "expected", "partial"]].to_numpy().tolist() == [
        [10, 10, 10],
        [0, 10, 0],
    ]
    assert table("summary")["value"].isna().all() and set(table("unscored")["reason"]) == {"out of memory"}
    assert list(table("horizons")["horizon_s"]) == [60]


def test_nothing_scored(tmp_path):
    cases, observations = made_up(metrics=["VQ", "VUF"])
    analysed(tmp_path, (cases, observations.assign(value=np.nan, status="unavailable", reason="no key")))
    for explanation in ("Nothing was scored", "No slope can be fitted", "VQ: no key"):
        assert explanation in saved_text(tmp_path)


def test_scored_videos_without_prompts_one_of_them_corrupt(tmp_path):
    for system, speed in {"still": 0, "moving": 40}.items():
        write_video(tmp_path / f"videos/{system}/one.mp4", moving_frames(6, speed=speed))
        (tmp_path / f"videos/{system}/two.mp4").write_bytes(b"not a video")
    out = tmp_path / "out"
    assert (
        score([tmp_path / "videos", "--out", out, "--interval=2", "--chunks=9,12", "--metrics=NBC,Freeze"])
        == 1
    )
    table = analysed(out, metrics="NBC,Freeze")
    assert set(table("summary")["scored"]) == {1} and set(table("summary")["expected"]) == {2}
    assert list(table("comparisons")["metric"]) == ["NBC", "Freeze"]
    assert "The cases have no labels" in saved_text(out)


def test_official_results_are_shown_beside_the_papers(tmp_path):
    saved(tmp_path, made_up(1, metrics=["VA", "SC", "Motion"], profile="paper"))
    for name in NOTEBOOKS[:2]:
        run_cells(name, results=str(tmp_path))
    latex = (tmp_path / "tables/published_long_horizon_stability.tex").read_text(encoding="utf-8")
    assert latex.count("(published)") == 13 and "Motion" in latex and "Liu et al." in latex
    horizons = pd.read_csv(tmp_path / "analysis/horizons.csv").query("source == 'published'")
    assert list(horizons["value"]) == [0.025, 0.036, 0.042]


def test_simulated_raters_are_named_on_every_table_and_figure(tmp_path, unsaved_figures):
    saved(tmp_path, made_up(3, metrics=["VQ"], profile="paper"))
    run_cells("12_human_alignment", results=str(tmp_path))
    assert "No person's ratings were given" in saved_text(tmp_path) and not unsaved_figures
    run_cells("12_human_alignment", results=str(tmp_path), simulate_raters=True)
    files = [*tmp_path.glob("analysis/*.csv"), *tmp_path.glob("tables/*.tex")]
    texts = [path.read_text(encoding="utf-8") for path in files] + [caveat for _, caveat in unsaved_figures]
    texts += [item["caveat"] for item in saved_items(tmp_path) if "caption" in item]
    assert len(texts) == 14 and all("Simulated raters" in text for text in texts)


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("10_temporal_evolution", {"track": "all"}, "track is progressive"),
        ("12_human_alignment", {"build_page": "false"}, "True or False"),
        ("12_human_alignment", {"pairs_per_metric": 0}, "pairs_per_metric is a whole number"),
        ("12_human_alignment", {"ratings": "answers.csv"}, "holds no key.json"),
        ("12_human_alignment", {"build_page": True}, "name no video to rate"),
    ],
)
def test_unusable_parameters_are_named(tmp_path, name, parameters, cause):
    with pytest.raises(InputError, match=cause):
        run_cells(name, results=str(saved(tmp_path, made_up(metrics=["VQ"]))), **parameters)
