import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support.explorer import numbered_frames, rollout, write_results
from support.videos import tone, write_video

from streamav_utils.errors import InputError
from streamav_utils.explorer import Explorer
from streamav_utils.metrics.definition import Metric

QUALITY, STATE = "quality degradation", "state loss"
UPDATE = {"prompt_id": "P1", "start_s": 5, "prompt": "Rain.", "taxonomy": {"interaction_type": "Weather"}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def scores(*values):
        return {"Freeze": [0], "VA": values, "AVSync": values}

    city, wild = (
        {"taxonomy": {"scene": ["City", "Night"]}},
        {"taxonomy": {"scene": "Wild"}, "updates": [UPDATE]},
    )
    overlapping = [("freeze", 2, 8, QUALITY), ("black", 3, 4, QUALITY), ("lost_state", 6, 10, STATE)]
    return write_results(
        tmp_path_factory.mktemp("results"),
        rollout("base", "x", "0", scores=scores(0.2, 0.2), **city),
        rollout("base", "x", "1", scores=scores(0.4, 0.4), events=[("freeze", 0, 2, QUALITY)], **city),
        rollout("base", "y", scores=scores(0.9, 0.9), **wild),
        rollout("new", "x", "1", scores=scores(0.4, 0.3), events=overlapping, **city),
        rollout("new", "y", scores=scores(0.5, 0.7), events=[("freeze", 1, 8.5, QUALITY)], **wild),
        rollout("new", "z", scores={"VA": [0.1, None]}),
    )


def listed(ranking, column="value"):
    names = ranking["model_id"] + " " + ranking["case_id"] + ranking["seed"]
    return list(zip(names, ranking[column].round(6).replace(np.nan, None), strict=True))


def test_overlapping_events_count_once_and_unsearched_is_not_zero(folder):
    ranking = Explorer(folder).rank()
    assert listed(ranking) == [
        *[("new x1", 8), ("new y0", 7.5), ("base x1", 2)],
        *[("base x0", 0), ("base y0", 0), ("new z0", None)],
    ]
    assert ranking["reason"].iloc[-1] == "corrupt_media: unreadable"
    assert Explorer(folder, metrics="VA").rank()["reason"].iloc[0] == "no diagnostic was computed"


def test_the_baselines_own_failures_can_be_listed(folder):
    ranking = Explorer(folder).rank(baseline="new", with_baseline=True)
    assert listed(ranking, "drop")[:3] == [("new x1", 0), ("new y0", 0), ("base x1", -6)]


def test_worst_follows_the_metrics_direction_and_unscored_comes_last(folder):
    explorer = Explorer(folder)
    assert listed(explorer.rank("VA", system="new")) == [("new x1", 0.35), ("new y0", 0.6), ("new z0", None)]
    assert listed(explorer.rank("AVSync", system="new"))[0] == ("new y0", 0.6)
    assert explorer.rank("VA")["reason"].iloc[-1] == "corrupt_media: unreadable"


def test_the_drop_is_from_the_baselines_mean_over_seeds(folder):
    explorer = Explorer(folder)
    assert listed(explorer.rank("VA", baseline="base"), "drop")[:2] == [("new y0", 0.3), ("new x1", -0.05)]
    assert listed(explorer.rank("AVSync", baseline="base"), "drop")[:2] == [
        ("new x1", 0.05),
        ("new y0", -0.3),
    ]
    assert listed(explorer.rank(baseline="base"), "drop") == [
        ("new y0", 7.5),
        ("new x1", 7),
        ("new z0", None),
    ]


def test_filters(folder):
    explorer = Explorer(folder)
    assert listed(explorer.rank(failure_mode=STATE)) == [("new x1", 4)]
    assert listed(explorer.rank(failure_mode=STATE, baseline="base"), "drop") == [("new x1", 4)]
    assert explorer.rank(failure_mode="update failure").empty
    assert set(explorer.rank(taxonomy={"scene": "Night"})["case_id"]) == {"x"}
    assert set(explorer.rank(taxonomy={"interaction_type": "Weather"})["case_id"]) == {"y"}
    narrowed = Explorer(folder, systems=["new"], metrics="VA")
    assert (narrowed.systems, narrowed.default_metric, len(narrowed.events)) == (["new"], "VA", 0)


@pytest.mark.parametrize(
    "call",
    [
        lambda explorer: explorer.rank("typo"),
        lambda explorer: explorer.rank(baseline="typo"),
        lambda explorer: explorer.rank(failure_mode="typo"),
        lambda explorer: explorer.rank(taxonomy={"scene": "typo"}),
        lambda explorer: explorer.open("new", "typo"),
        lambda explorer: explorer.plot(explorer.open("new", "x"), curves=["typo"]),
    ],
)
def test_a_mistyped_name_is_named(folder, call):
    with pytest.raises(InputError, match="'typo' in these results; they hold"):
        call(Explorer(folder))


def test_a_view_has_its_own_prompts_events_and_worst_moments(folder):
    explorer = Explorer(folder)
    assert explorer.open("new", "y").prompts == [("P0", (0, 5), "A test card."), ("P1", (5, 20), "Rain.")]
    view = explorer.open("new", "x")
    assert (view.worst_event()["kind"], view.worst_event(None, STATE)["kind"]) == ("freeze", "lost_state")
    assert [explorer.worst_part(view, name) for name in ("VA", "AVSync", "Freeze")] == [
        (10, 20),
        (0, 10),
        None,
    ]
    assert explorer.counterpart(view, "base").name == "base, x, seed 1"
    assert explorer.counterpart(explorer.open("new", "z"), "base") is None


def test_another_benchmarks_metrics_and_totals(tmp_path):
    events = [
        {"prompt_id": "e1", "start_s": 0, "prompt": "A"},
        {"prompt_id": "e2", "start_s": 8, "prompt": "B"},
    ]
    parts = {"Errors": [(1, "few"), (3, "many")]}
    write_results(tmp_path, *(rollout("a", case, scores=parts, updates=events) for case in "xy"))
    table = {"Errors": Metric("Errors", "Errors seen", "Other", "both", "lower", (0, 9), judged=True)}
    totals = pd.DataFrame(
        {"model_id": "a", "case_id": ["x", "y"], "seed": "0", "metric": "Errors", "value": [1, 2]}
    )
    explorer = Explorer(tmp_path, table=table, scores=totals)
    assert listed(explorer.rank(explorer.default_metric)) == [("a y0", 2), ("a x0", 1)]
    view = explorer.open("a", "x")
    assert view.prompts == [("e1", (0, 8), "A"), ("e2", (8, 20), "B")]
    assert list(view.reasons["reason"]) == ["few", "many"]


def test_drawing_a_case_imports_no_model_library(tmp_path):
    video = write_video(tmp_path / "x.mp4", numbered_frames(16), sound=tone(1))
    write_results(tmp_path, rollout("a", "x", video=video, seconds=1.0))
    script = (
        "import sys; from streamav_utils.explorer import Explorer; explorer = Explorer(sys.argv[1]);"
        "explorer.plot(explorer.open('a', 'x')); print({'torch', 'transformers', 'librosa'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"
