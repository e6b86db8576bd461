"""`@metric`: what a function is given, what it may return, and how it fails."""

import json
import tracemalloc

import numpy as np
import pytest
from support.videos import write_video

from streamav_utils import Result, Scorer, metric
from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring import workers

SWITCHING = Case("a", "dark", (Update("P1", 2, "grey"), Update("P2", 5, "light")))


def scored(function, video, interval=2, **given):
    rows = Scorer("test", [function], interval).score(video, **given)
    return rows[rows["metric"] == function.name]


@metric(direction="higher", range=(0, 1), fps=2)
def Brightness(clip):
    """Mean brightness."""
    return clip.frames.mean() / 255


def test_a_function_is_scored_on_each_interval_and_gets_a_drift_and_a_definition(steps):
    scorer = Scorer("test", ["Motion", Brightness], 2)
    rows = scorer.score(steps).set_index(["metric", "part"])
    assert rows["value"]["Brightness"].tolist() == pytest.approx(np.array([20, 100, 180]) / 255, abs=0.006)
    assert rows["value"]["Brightness-D", "whole"] == pytest.approx(160 / 255, abs=0.006)
    assert rows["stand_in"]["Brightness"].all()
    row, drift = scorer.table["Brightness"], scorer.table["Brightness-D"]
    assert (row.title, row.direction, row.range) == ("Mean brightness", "higher", (0, 1))
    assert (drift.direction, drift.drift_of, drift.revision) == ("lower", "Brightness", row.revision)


def test_frames_times_sound_and_prompt_come_without_being_asked_for(steps):
    seen = []

    @metric(direction="higher", range=(0, 1), fps=2)
    def Probe(clip):
        seen.append((clip.frames, clip.times, clip.sound, clip.sample_rate, clip.prompt))
        return 0

    scored(Probe, steps, prompt="a wall")
    frames, times, sound, rate, prompt = seen[1]
    assert (frames.shape, frames.dtype, times.tolist()) == ((4, 48, 64, 3), np.uint8, [2, 2.5, 3, 3.5])
    assert (sound.shape, sound.dtype, rate, prompt) == ((32000,), np.float32, 16000, "a wall")
    assert sound.max() == pytest.approx(0.3, abs=0.001)


@pytest.mark.parametrize(
    ("options", "frames", "sound"),
    [
        ({"fps": "source", "size": 24}, (48, 24, 32, 3), (96000,)),
        ({"fps": 0.5, "size": (10, 20), "sample_rate": 8000}, (3, 20, 10, 3), (48000,)),
        ({"fps": 16, "mono": False}, (96, 48, 64, 3), (2, 96000)),
    ],
)
def test_rate_size_and_channels_are_as_asked(steps, options, frames, sound):
    @metric(per="whole", **options)
    def Shapes(clip):
        return Result(len(clip.times), detail={"shapes": [clip.frames.shape, clip.sound.shape]})

    (row,) = scored(Shapes, steps).itertuples()
    assert (row.part, row.value) == ("whole", frames[0])
    assert json.loads(row.detail)["shapes"] == [list(frames), list(sound)]


def test_an_update_sees_both_prompts_and_the_frames_before_its_switch(steps):
    @metric(per="update", fps=1, lead_in=1)
    def Jump(clip):
        after = clip.times >= clip.span.start_s
        change = clip.frames[after].mean() - clip.frames[~after].mean()
        return Result(change, reason=f"{clip.previous_prompt} to {clip.prompt} in {clip.update.prompt_id}")

    rows = scored(Jump, steps, case=SWITCHING)
    assert rows[["part", "start_s", "end_s"]].to_numpy().tolist() == [["P1", 2, 5], ["P2", 5, 6]]
    assert rows["value"].tolist() == pytest.approx([120 - 40, 200 - 160], abs=2)
    assert rows["reason"].tolist() == ["dark to grey in P1", "grey to light in P2"]
    assert scored(Jump, steps)["status"].tolist() == ["not_applicable"]


def test_curves_and_events_are_kept_and_read_back_from_the_cache(steps):
    @metric(fps=1)
    def Level(clip):
        level = clip.frames.mean(axis=(1, 2, 3))
        dark = [("dark", time, time + 1, 0.5) for time in clip.times[level < 20]]
        return Result(level.mean(), curve={"Level": level, "Level top": ([clip.times[0]], [7])}, events=dark)

    for _ in range(2):
        (done,) = Scorer("test", [Level], 3).evaluate([Rollout("a", Case("a"), steps)])
        curve = done.series.query("signal == 'Level'")
        assert curve["time_s"].tolist() == list(range(6))
        assert curve["value"].tolist() == pytest.approx(np.arange(6) * 40, abs=2)
        assert done.series.query("signal == 'Level top'")["time_s"].tolist() == [0, 3]
        (event,) = json.loads(done.observations["detail"][0])["events"]
        assert (event["kind"], event["start_s"], event["end_s"], event["severity"]) == ("dark", 0, 1, 0.5)


def test_an_error_fails_that_value_alone_and_names_its_line(steps):
    def inverse(number):
        return 1 / number

    @metric
    def Fragile(clip):
        return inverse(int(clip.times[0]) - 2)

    rows = Scorer("test", [Fragile, Brightness], 2).score(steps)
    assert rows.query("metric == 'Brightness'")["status"].eq("computed").all()
    own = rows.query("metric == 'Fragile'")
    assert own["status"].tolist() == ["computed", "evaluator_failure", "computed"]
    line = inverse.__code__.co_firstlineno + 1
    assert own["reason"].iloc[1] == (
        f"ZeroDivisionError: division by zero (test_metric.py, line {line}, in inverse: return 1 / number)"
    )


@pytest.mark.parametrize(
    ("answer", "status", "reason"),
    [
        (None, "not_applicable", "gave no value"),
        (Result(None, reason="no face"), "not_applicable", "no face"),
        (np.nan, "evaluator_failure", "gave nan"),
        (7, "evaluator_failure", "outside its range"),
        ("0.5", "evaluator_failure", "must return one number"),
        (np.zeros(4), "evaluator_failure", "shape (4,)"),
        (Result(0, curve=[1]), "evaluator_failure", "for 4 times"),
        (np.array([0.5]), "computed", ""),
        (np.True_, "computed", ""),
    ],
)
def test_each_kind_of_answer(mute, answer, status, reason):
    @metric(range=(0, 1))
    def Answer(clip):
        return answer

    (row,) = scored(Answer, mute).itertuples()
    assert row.status == status
    assert reason in row.reason


def test_a_missing_sound_or_prompt_is_not_applicable_unless_the_function_copes(mute):
    @metric
    def Loud(clip):
        return np.abs(clip.sound).mean()

    @metric
    def Words(clip):
        return len(clip.prompt.split())

    @metric
    def Copes(clip):
        return clip.sound is None

    rows = Scorer("test", [Loud, Words, Copes]).score(mute).set_index("metric")
    assert rows["status"][["Loud", "Words", "Copes"]].tolist() == ["not_applicable"] * 2 + ["computed"]
    assert "no sound" in rows["reason"]["Loud"]
    assert "no prompt" in rows["reason"]["Words"]


@pytest.mark.parametrize("fault", [lambda words: 1 / 0, lambda words: words[0], lambda words: np.nan])
def test_a_function_that_copes_with_no_prompt_and_then_fails_has_failed(steps, fault):
    @metric
    def Words(clip):
        words = (clip.prompt or "").split()
        return fault(words) if clip.span.start_s == 2 else len(words)

    assert scored(Words, steps)["status"].tolist() == ["computed", "evaluator_failure", "computed"]


def test_a_passing_error_on_a_video_without_sound_is_a_failure(mute):
    errors = [OSError("busy")]

    @metric
    def Flaky(clip):
        level = 0 if clip.sound is None else clip.sound.max()
        if errors:
            raise errors.pop()
        return level

    assert scored(Flaky, mute)["status"].tolist() == ["evaluator_failure"]


def test_metrics_share_one_decode_and_cannot_spoil_each_others_frames(steps, monkeypatch):
    @metric(fps=2)
    def Blank(clip):
        clip.frames[:] = 0
        return clip.frames.max()

    decodes, decode = [], workers.decode
    monkeypatch.setattr(workers, "decode", lambda *given: decodes.append(1) or decode(*given))
    rows = Scorer("test", [Blank, Brightness, "Freeze"]).score(steps).set_index("metric")
    assert rows["value"][["Blank", "Brightness"]].tolist() == pytest.approx([0, 100 / 255], abs=0.006)
    assert len(decodes) == 1


def test_a_whole_videos_frames_are_not_held_in_memory(tmp_path):
    video = write_video(tmp_path / "long.mp4", [np.zeros((240, 320, 3), np.uint8)] * 200, 10)

    @metric(per="whole", fps="source")
    def Megabytes(clip):
        return clip.frames.nbytes / 1e6

    scorer = Scorer("test", [Megabytes])
    tracemalloc.start()
    (value,) = scorer.score(video)["value"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert value == 46.08
    assert peak < 10e6


def test_a_model_is_loaded_once_on_the_profiles_device_and_only_when_used(steps):
    loads = []

    def load(device):
        loads.append(device)
        return 3

    @metric(model=load, skip=lambda clip: None if clip.prompt else "nothing was asked")
    def First(clip):
        return clip.model

    @metric(model=load, per="whole")
    def Second(clip):
        return 2 * clip.model

    assert scored(First, steps)["reason"].tolist() == ["nothing was asked"] * 3
    assert loads == []
    for _ in range(2):
        assert Scorer("test", [First, Second], 3).score(steps, "a")["value"].tolist() == [3, 3, 0, 6]
    assert loads == ["cpu"]


def test_a_model_that_cannot_be_loaded_is_unavailable(mute):
    def load():
        import a_library_that_is_not_installed  # noqa: F401

    @metric(model=load)
    def Needy(clip):
        return clip.model

    (row,) = scored(Needy, mute).itertuples()
    assert row.status == "unavailable"
    assert "No module named 'a_library_that_is_not_installed'" in row.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"direction": "up"}, "'higher' or 'lower'"),
        ({"range": (1, 0)}, "lowest, highest"),
        ({"fsp": 2}, "did you mean fps"),
        ({"fps": 0}, "greater than 0"),
        ({"features": "dino"}, "one of siglip2, dinov2-small"),
        ({"features": "dinov2-small", "fps": 4}, "own rate"),
        ({"model": "resnet"}, "function that loads"),
    ],
)
def test_bad_arguments_are_refused_at_once(options, message):
    with pytest.raises(InputError, match=message):
        metric(**options)


def test_a_built_in_features_rows_are_sliced_to_each_clip_and_computed_once(steps, monkeypatch):
    @metric(features="boundary-detector", per="update", lead_in=1)
    def Step(clip):
        luma, _ = clip.features.T
        return Result(255 * (luma[-1] - luma[0]), detail={"joins": clip.boundaries, "from_s": clip.times[0]})

    Scorer("test", "NBC", 2).score(steps, case=SWITCHING, chunks=(8, 16))
    monkeypatch.setattr("streamav_utils.media.BoundaryStream.open", None)
    rows = scored(Step, steps, case=SWITCHING, chunks=(8, 16))
    assert rows["value"].tolist() == pytest.approx([160 - 40, 200 - 160], abs=2)
    assert list(map(json.loads, rows["detail"])) == [{"joins": [3], "from_s": 1}, {"joins": [5], "from_s": 4}]
    assert "no chunk layout" in scored(Step, steps, case=SWITCHING)["reason"].iloc[0]
