"""The in-process judge around a scripted model: which frames it is shown, and how readings become scores."""

from dataclasses import replace

import numpy as np
import pytest
from support.judge_cases import JUDGED, PROGRESSIVE, PROMPT, interactive, rows, second_seen, values

from streamav_utils import Scorer
from streamav_utils.cases import Case, Update
from streamav_utils.judge._local import LocalJudge, frame_times
from streamav_utils.timeline import Span, build_timeline


def profile(**judge):
    return {"precision": "fp32", "judge": {"backend": "transformers", "model": "scripted"} | judge}


class Model:
    """Encodes a frame as the second that it shows, and answers by `yes(seconds, question)`."""

    def __init__(self):
        self.encoded, self.asked, self.loads = [], [], 0
        self.yes = lambda seconds, question: 0.75

    def load(self):
        self.loads += 1
        return self

    def encode(self, frame):
        self.encoded.append(second_seen(frame))
        return np.array(self.encoded[-1:])

    def probabilities(self, frames, questions):
        seconds = [int(frame[0]) for frame in frames]
        self.asked += [(seconds, question) for question in questions]
        return [self.yes(seconds, question) for question in questions]


@pytest.fixture
def model(monkeypatch):
    scripted = Model()
    monkeypatch.setattr(LocalJudge, "_load", lambda _: scripted.load())
    return scripted


def test_each_frame_is_encoded_once_for_all_questions_and_runs(model, video):
    for case in (PROGRESSIVE, interactive(2)):
        Scorer(profile(), JUDGED, 2).score(video, case=case)
    assert sorted(model.encoded) == list(range(12))
    Scorer(profile(), JUDGED, 2).score(video, case=interactive(2))
    assert model.loads == 2


def test_the_model_is_loaded_only_for_a_judged_metric(model, video):
    assert Scorer(profile(), ["Freeze"], 2).score(video, case=PROGRESSIVE)["flag"].tolist() == [""]
    assert model.loads == 0


def test_scores_run_from_1_to_5_with_the_probability(model, video):
    def yes(seconds, question):
        if question == "A harbour?":
            return {(0, 1): 1.0, (10, 11): 0.25}.get(tuple(seconds), 0.5)
        return 0.0 if "sharp" in question and seconds == [10, 11] else 0.75

    model.yes = yes
    observations = Scorer(profile(), JUDGED, 2).score(video, case=PROGRESSIVE)
    by_hand = {"VQ": (5 * 4 + 13 / 4) / 6, "VQ-D": 0.75, "VIF": (3 + 4 + 4) / 3, "VID": (3 + 0 + 0) / 3}
    assert {name: values(observations)[name] for name in by_hand} == pytest.approx(by_hand)
    computed = observations.query("status == 'computed'")
    assert set(computed["flag"]) == {"weak_judge"}
    assert computed["reason"].str.startswith("(warning: this judge is too small to trust").all()
    for metric in ("AQ", "AQ-D", "AIF", "AID"):
        assert set(rows(observations, metric)["status"]) == {"unavailable"}


def test_an_update_is_achieved_at_the_first_frame_that_shows_it(model, video):
    """The windows are 4 to 8 s and 8 to 12 s, and the frames fall on the odd seconds."""
    model.yes = lambda seconds, question: {5: 0.25, 7: 0.5, 9: 0.4, 11: 0.1}[seconds[0]]
    case = Case("c", PROMPT, (Update("P1", 4, "A flag rises."), Update("P2", 8, "It falls.")))
    observations = Scorer(profile(), ["VUF", "PVUAR", "PVRL"], 4).score(video, case=case)
    assert values(observations) == pytest.approx(
        {"VUF": (3 + 2.6) / 2, "PVUAR": 0.5, "PVRL": 3, "SA-PVRL": 3.5}
    )
    assert set(observations["evaluator"]) == {"scripted fp32 (picture only, stand-in)"}
    assert "counts as video-only" in observations["reason"][0]


def test_establishment_is_read_from_the_source_alone(model, video):
    readings = {(2, 3): 0.6, (2, 3, 8, 9): 0.25, (8, 9): 0.4, (8, 9, 10, 11): 1.0}
    model.yes = lambda seconds, question: readings[tuple(seconds)]
    observations = Scorer(profile(), ["HDF"], 2).score(video, case=interactive(2))
    assert rows(observations, "HDF").loc["P4", "value"] == 2
    assert "not established" in rows(observations, "HDF").loc["P5", "reason"]


def test_a_bare_prompt_is_the_one_criterion(model, video):
    text = "A {prompt} of 100% {update}."
    observations = Scorer(profile(), ["VIF"]).score(
        video, case=replace(PROGRESSIVE, prompt=text, checklists=None)
    )
    assert model.asked == [([3, 9], f'Does the video show this: "{text}"?')]
    assert "the prompt is the one criterion" in observations["reason"][0]


@pytest.mark.parametrize(
    ("span", "most", "times"),
    [
        ((30, 60), 64, [37.5, 52.5]),
        ((28, 32), 64, [29, 31]),  # around a switch, one frame on each side
        ((0, 180), 3, [7.5, 97.5, 172.5]),
    ],
)
def test_frame_times(span, most, times):
    assert frame_times(Span(*span), build_timeline(Case("c"), 180), 2, most).tolist() == times


def test_a_missing_folder_is_named(video, tmp_path):
    (row,) = Scorer(profile(model=str(tmp_path / "absent")), ["VQ"]).score(video).itertuples()
    assert row.status == "unavailable"
    assert "no such folder" in row.reason
