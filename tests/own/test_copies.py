"""Notebooks 03 to 08 and 16: the source that they show, and copies of it as a reader's own metrics."""

import json
import re
from dataclasses import replace
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from support.judge_cases import PROGRESSIVE, interactive
from support.judge_server import JudgeServer
from support.notebooks import run_cells
from support.vbench_stand_ins import NETWORKS
from support.videos import moving_frames, write_video

from streamav_utils import Scorer, notebook
from streamav_utils.errors import InputError
from streamav_utils.inputs import case_record
from streamav_utils.metrics import stability
from streamav_utils.metrics.table import DEFINITIONS
from streamav_utils.models.handles import Handle
from streamav_utils.models.whisper import Heard
from streamav_utils.notebook.showing import source_text
from streamav_utils.rollouts import ChunkLayout, Rollout, Runtime
from streamav_utils.scoring import workers
from streamav_utils.scoring.run import STORED_ONLY

SPEAKING = replace(PROGRESSIVE, prompt='It is red. She says, "We ride at dawn."')
_first, *_later = interactive(2).updates
SWITCHING = replace(
    interactive(2), prompt="It is red.", updates=(replace(_first, prompt="It is green."), *_later)
)
LAPTOP = {"VA": "clip-vit-b-32", "PQ": "audiobox-aesthetics", "SC": "dinov2-small", "BC": "dinov2-small"}
VARIANTS = {
    "03_quality_alignment": ("VA", "WorstVA"),
    "04_continuity_efficiency": ("NBC", "WorstNBC"),
    "05_instruction_adherence": ("TextAlign", "WorstSentence"),
    "06_long_horizon_stability": ("SC", "SlowSC"),
    "07_interactive_response": ("PVUAR", "QuickPVUAR"),
    "08_state_retention": ("VSR", "WorstVSR"),
}


class StandIn:
    """Any of the models. A frame's embedding is its mean colour, and a text's is the colour that it names."""

    def __init__(self, name):
        self.name = name
        self.network = SimpleNamespace(
            audio="audio",
            fusion="fusion",
            tokens=self._tokens,
            tokenize=lambda texts: self._tokens(*texts),
            transcribe=lambda sound: [Heard("we hide at dawn", True)],
            normalize_english=lambda text: " ".join(re.findall(r"\w+", text.lower())),
        )

    def _tokens(self, text):
        return np.array([[0.01 + (word in text) for word in ("red", "green", "blur")]])

    def __call__(self, inputs, *more, forward=None):
        inputs = np.asarray(inputs, np.float32)
        if forward == "fusion":
            return np.eye(21)[[13]]
        if "audiobox" in self.name:
            return 5 + inputs.reshape(len(inputs), -1).std(axis=1)
        if "imagebind" in self.name or "synchformer" in self.name:
            return inputs.reshape(len(inputs), -1)[:, :3]
        colours = inputs.mean(axis=(1, 2)) if inputs.ndim == 4 else inputs
        return np.stack([colours, colours**2], axis=1) if "dinov2" in self.name else colours


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch, tmp_path):
    monkeypatch.setattr(
        Handle, "load", lambda self: NETWORKS.get(self.model.name) or StandIn(self.model.name)
    )
    monkeypatch.setattr("streamav_utils.metrics.vbench_clips._SHORTEST_FLOW_SIDE", 48)
    monkeypatch.setattr("streamav_utils.scoring.scorer.Scorer._announce_downloads", lambda *_: None)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Twelve seconds that turn from red to green to blue, freeze, go black and flash, with a gap in the sound."""
    frames = moving_frames(12, 8, (64, 48))
    frames[:16, ..., 1:] //= 16
    frames[16:69, ..., ::2] //= 16
    frames[69:, ..., :2] //= 4
    frames[40:52], frames[64:69], frames[76] = frames[40], 0, 255
    sound = np.random.default_rng(0).uniform(-0.3, 0.3, 12 * 16000)
    sound[48_000:56_000] = 0
    folder = tmp_path_factory.mktemp("study")
    for case in (SPEAKING, SWITCHING):
        write_video(folder / f"mine/{case.case_id}.mp4", frames, 8, sound)
    (folder / "cases.json").write_text(json.dumps([case_record(SPEAKING), case_record(SWITCHING)]))
    return folder


@pytest.fixture(scope="module")
def server():
    with JudgeServer() as running:
        yield running


@pytest.fixture(scope="module")
def parameters(videos, server):
    profile = server.profile("openai") | {"precision": "fp32", "evaluators": LAPTOP, "metrics": ["TextAlign"]}
    inputs = {"source": videos / "mine", "cases": videos / "cases.json", "chunks": "9,12"}
    return inputs | {"profile": profile, "interval": 6, "cache": videos / "cache"}


def pasted(source):
    variables = {"__name__": "__main__"}
    exec(source, variables)
    return variables


def renamed_copy(name):
    definition = DEFINITIONS[name]
    source = source_text(definition).replace(f'name="{name}"', f'name="My{name}"')
    return pasted(source.replace(f"def {definition.function.__name__}(", f"def My{name.replace('-', '_')}("))[
        f"My{name.replace('-', '_')}"
    ]


def test_a_renamed_copy_of_every_built_in_metric_gives_its_values_at_no_cost(videos, server, parameters):
    evaluators = LAPTOP | {"AVAlign": "imagebind-huge", "AVSync": "synchformer"}
    profile = parameters["profile"] | {"evaluators": evaluators}
    timing = {"chunks": ChunkLayout(9, 12), "runtime": Runtime(96, 4.0, 1.5)}
    rollouts = [
        Rollout("mine", one, videos / f"mine/{one.case_id}.mp4", **timing) for one in (SPEAKING, SWITCHING)
    ]

    def scored(metrics):
        done = list(Scorer(profile, metrics, 6, parameters["cache"]).evaluate(rollouts))
        rows = pd.concat(one.observations for one in done)
        return rows.set_index(["metric", "case_id", "part"]), pd.concat(one.series for one in done)

    (built_in, curves), calls = scored(list(DEFINITIONS)), len(server.requests)
    assert set(built_in.dropna(subset="value").index.unique("metric")) == set(DEFINITIONS)
    assert (built_in.loc[["Freeze", "Black", "Flashes", "Dropouts"], "value"] > 0).all()

    copies, own_curves = scored([renamed_copy(name) for name, one in DEFINITIONS.items() if not one.drift_of])
    assert copies["evaluator"].dropna().str.startswith("your own code")[copies["value"].notna()].all()
    same = copies.rename(lambda name: name.removeprefix("My"), level="metric").reindex(built_in.index)
    pd.testing.assert_frame_equal(same[["value", "status"]], built_in[["value", "status"]])
    assert len(server.requests) == calls

    # A copy's curves and events are its own, and displace none of the original's.
    assert len(own_curves) == len(curves) and set(own_curves["signal"]).isdisjoint(curves["signal"])
    events = [event for detail in copies["detail"] for event in json.loads(detail).get("events", ())]
    assert {event["metric"] for event in events} >= {"MyFreeze", "MyIdentityDrift", "MyDropouts"}
    assert all(event["metric"].startswith("My") for event in events)


def test_a_copy_of_a_diagnostic_follows_its_edits_and_is_cached_between_them(videos, monkeypatch):
    def value(change):
        source = source_text(DEFINITIONS["Black"]).replace("def Black", "def MyBlack")
        copy = pasted(source.replace("clip.features.black", change))["MyBlack"]
        (row,) = Scorer({}, [copy]).score(videos / "mine/P-1.mp4").itertuples()
        return row.reason or row.value

    assert value("clip.features.black") == pytest.approx(5 / 96)
    assert value("clip.features.black + clip.features.flashes") == pytest.approx(6 / 96)
    decode = workers.decode
    monkeypatch.setattr(workers, "decode", lambda media, taps, _: decode(media, map(pytest.fail, taps)))
    assert value("clip.features.black") == pytest.approx(5 / 96)


def test_a_copy_that_keeps_its_name_argument_is_told_to_change_it():
    copy = pasted(source_text(DEFINITIONS["SA-PVRL"]).replace("def SA_PVRL", "def Mine"))["Mine"]
    with pytest.raises(InputError, match="SA-PVRL is taken; change name= in @metric"):
        Scorer({}, [copy])


@pytest.mark.parametrize("name", VARIANTS)
def test_a_notebook_shows_source_that_runs_and_tries_its_variant(name, parameters, server, monkeypatch):
    blocks, (original, variant) = [], VARIANTS[name]
    monkeypatch.setattr(notebook, "show_source", lambda *shown: blocks.append(source_text(*shown)))
    variables = run_cells(name, **parameters)
    assert blocks and all(pasted(block) for block in blocks if "@metric" in block)
    assert variables["worst"].case.case_id in plt.figure(1).axes[0].get_title()

    run, calls = variables["run"], len(server.requests)
    tried = run.try_variant(original, variables[variant], decimals=6)
    assert list(tried) == [original, variant] and len(tried) and tried.notna().all(axis=None)
    assert (tried[variant] <= tried[original]).all() and len(server.requests) == calls
    assert run.observations([variant]).empty

    # Under the command, nothing is scored: no variant either.
    monkeypatch.setenv(STORED_ONLY, "1")
    monkeypatch.setattr(Scorer, "evaluations", lambda *_: pytest.fail("something was scored"))
    assert run_cells(name, **parameters)["observations"].equals(variables["observations"])


def test_an_edited_slow_fast_reaches_the_stored_scores_of_an_interactive_case(parameters):
    run = notebook.start(**parameters, metrics=["SC"])
    source = source_text(stability.SC, stability.consistency, stability.slow_fast, stability.fused).replace(
        "def SC", "def FastSC"
    )
    copy = pasted(source.replace("(fast + mapped) / 2 if mapped else fast", "fast"))["FastSC"]
    rows = run.score(["SC", copy]).query("track == 'interactive'").set_index("metric")
    assert rows["value"]["FastSC"] == json.loads(rows["detail"]["SC"])["fast"] != rows["value"]["SC"]
    assert run.summary(rows.reset_index()).index.tolist() == ["SC", "FastSC"]


def test_the_worst_rollout_is_the_one_at_the_bad_end(tmp_path):
    for name, black in (("clean", 0), ("dark", 24)):
        frames = moving_frames(6, 8, (64, 48))
        frames[16 : 16 + black] = 0
        write_video(tmp_path / f"videos/{name}.mp4", frames, 8)
    run = notebook.start(source="videos", chunks="9,12", profile={"name": "bare"}, metrics=["NBC", "Black"])
    run.score()
    found = [run.worst(names) for names in (["VQ", "NBC"], ["Black"])]
    assert [(rollout.case.case_id, why) for rollout, why in found] == [
        ("dark", "the lowest NBC of 2 rollouts"),
        ("dark", "the highest Black of 2 rollouts"),
    ]


def test_a_metric_that_was_not_asked_for_is_not_blamed_on_the_interval(parameters, capsys):
    run_cells("06_long_horizon_stability", **parameters, metrics=["NBC"])
    printed = capsys.readouterr().out
    assert "AVSync-D: not asked for" in printed and "interval=" not in printed
    run_cells("06_long_horizon_stability", **parameters | {"interval": 30}, metrics=["VA-D"], out="long")
    assert "VA-D: drift needs two intervals, and 12 s holds one; try `interval=2`" in capsys.readouterr().out


def test_trying_a_judged_variant_gives_no_leave_to_use_the_judge(parameters):
    variables = run_cells("08_state_retention", **parameters)
    run = variables["run"]
    run.scorer.consent.asked = False
    assert run.try_variant("VSR", variables["WorstVSR"])["WorstVSR"].tolist() == [4]
    assert not run.scorer.consent.asked


def test_notebook_16_finds_one_lasting_event_in_a_grey_stretch_and_shows_small_values(tmp_path):
    frames = moving_frames(12, 25, (64, 48))
    frames[75:] = frames[75:, ..., :1]
    write_video(tmp_path / "videos/fading/a.mp4", frames, 25)
    small = {"clip.frames.mean() / 255": "0.001234"}
    variables = run_cells("16_your_own_metric", small, source="videos", profile={"name": "bare"}, interval=4)
    events = pd.read_csv("outputs/own-metrics/events.csv")
    assert events[["kind", "start_s", "lasting"]].to_numpy().tolist() == [["grey", 3, True]]
    assert events["end_s"].item() == pytest.approx(12, abs=0.05)
    assert variables["shown"].loc["Brightness", "fading"] == "0.00123"
