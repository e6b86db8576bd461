"""What users paid for in format 2 opens whole, and is not paid for again.

The folders in `v2` are never regenerated. Their verdicts and ratings are scripted, and so were the
probabilities of the small judge.
"""

import json
import shutil

import pandas as pd
import pytest
from support import stored_studies
from support.judge_batches import BatchJob
from support.notebooks import definitions
from support.stored_studies import V2, gemini, score

from streamav_utils.analysis.findings import as_text
from streamav_utils.analysis.study import load_study
from streamav_utils.cli import main
from streamav_utils.human import ratings
from streamav_utils.human.design import load_key, replaced_videos
from streamav_utils.store import load_results

BOTH = [("clean", "still", 6), ("dark", "still", 6)]
PART = ["model_id", "case_id", "metric", "part"]


def stored(name, tmp_path):
    return shutil.copytree(V2 / name, tmp_path / name)


def values(results):
    rows = pd.read_parquet(results / "observations.parquet").query("status == 'computed'")
    return rows.set_index(PART)["value"].to_dict()


def recorded(out):
    rows = pd.read_csv(V2 / "paid/scores.csv", dtype={"part": str}).query("out == @out")
    return rows.set_index(PART)["value"].to_dict()


def test_the_cache_answers_every_streamav_question(tmp_path):
    folder = stored("paid", tmp_path)
    with gemini(folder) as server:
        assert stored_studies.score_every_question(folder) == [0, 0]
    assert not server.requests
    for out in ("given", "bare"):
        assert values(folder / out) == pytest.approx(recorded(out), abs=1e-3)


def test_the_cache_answers_every_longav_question(tmp_path):
    folder = stored("paid", tmp_path)
    with gemini(folder) as server:
        assert stored_studies.score_every_longav_question(folder) == [0, 0]
    assert not server.requests
    for out in ("official", "corrected"):
        assert values(folder / out) == pytest.approx(recorded(out), abs=1e-3)


def test_a_pending_batch_job_is_waited_for_and_collected(tmp_path):
    folder = stored("batch", tmp_path)
    (record,) = (json.loads(path.read_bytes()) for path in folder.glob("cache/judge/batch-*/jobs/*.json"))
    job = BatchJob(record["name"], record["label"], [], results=(folder / "replies.jsonl").read_bytes())
    prices = {"usd_per_million_input_tokens": 2, "usd_per_million_output_tokens": 12}
    with gemini(folder, route="batch", max_cost_usd=1, **prices) as server:
        server.jobs.append(job)
        assert score(folder, BOTH[:1], "VQ,VIF") == 1
        job.state = "SUCCEEDED"
        assert score(folder, BOTH[:1], "VQ,VIF") == 0
    assert (server.jobs, server.files, server.requests) == ([job], {}, [])
    assert record["label"] in server.deleted
    assert list(values(folder / "results").values()) == [4.5, 4.5, 4.25]


def test_the_history_opens_and_is_restored(tmp_path):
    results = stored("study", tmp_path) / "results"
    (entry,) = results.glob("history/*")
    assert set(load_results(results).cases["prompt"]) == {"Stripes race by."}
    kept = load_results(entry)
    assert (len(kept.observations.dropna(subset="value")), len(kept.verdicts("dark", "still"))) == (14, 3)
    assert main(["restore", str(results), "last"]) == 0
    assert set(load_results(results).cases["prompt"]) == {"Stripes slide past a café."}
    assert values(results) == values(entry)


@pytest.mark.parametrize("cases", ["edited.csv", "prompts.csv"], ids=["current", "in history"])
def test_a_folders_verdicts_and_checklists_serve_a_cold_cache(tmp_path, cases):
    folder = stored("study", tmp_path)
    with gemini(folder) as server:
        assert score(folder, BOTH, "VQ,VIF", cases) == 0
    assert not server.requests
    judged = [value for (*_, metric, _), value in values(folder / "results").items() if metric[0] == "V"]
    assert judged == [4.5, 4.5, 4.25, 4.5, 4, 4.25]


def test_a_users_metric_is_analysed_and_outlives_further_scoring(tmp_path):
    folder = stored("study", tmp_path)
    before = values(folder / "results")
    for _ in ("as stored", "with another metric"):
        study = load_study([folder / "results"])
        lit = study.scores.query("metric == 'Lit'").set_index("model_id")["value"]
        assert lit.to_dict() == pytest.approx({"clean": 1, "dark": 5 / 6})
        assert (study.table["Lit"].direction, study.table["Lit-D"].drift_of) == ("higher", "Lit")
        assert "Lit" in set(study.pairs["metric"]) and "clean breaks" in as_text(study, None)
        with gemini(folder):
            assert score(folder, BOTH, "Freeze", "edited.csv") == 0
    assert before.items() < values(folder / "results").items()


def test_the_key_and_ratings_open(tmp_path):
    results = stored("study", tmp_path) / "results"
    study, tasks = load_study([results]), load_key(results / "human-study")
    answers = ratings.load_ratings(results / "human-study/ratings", tasks)
    assert answers["rater"].value_counts().to_dict() == {f"simulated {name}": 3 for name in ("Zoë", 2, 3)}
    assert not replaced_videos(study, tasks)
    cells = definitions("12_human_alignment")
    rates = cells.win_rates(cells.count_votes(tasks, answers)).set_index(["metric", "model_id"])["win_rate"]
    assert rates.unstack().to_dict("list") == {"clean": [1, 1, 1], "dark": [0, 0, 0]}


def test_the_small_judges_scores_are_analysed_and_outlive_further_scoring(tmp_path):
    folder = stored("small-judge", tmp_path)
    before = values(folder / "results")
    further = [*BOTH, ("mute", "still", 6)]
    for rollouts, metrics in ((BOTH, "Freeze"), (further, "Black")):
        study = load_study([folder / "results"])
        judged = study.scores.query("metric == 'VQ'").set_index("model_id")["value"]
        assert judged.to_dict() == {"clean": 4, "dark": 3.5}
        assert "tiny judge" in as_text(study, None)
        assert score(folder, rollouts, metrics, profile="laptop") == 0
        assert before.items() < values(folder / "results").items()
    assert load_study([folder / "results"]).scores["model_id"].nunique() == 3
    assert len(load_results(folder / "results").verdicts("dark", "still")) == 3
