import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile
from support.explorer import number_of, numbered_frames
from support.notebooks import definitions, run_cells, saved_items
from support.videos import ffmpeg, tone, write_video

from streamav_utils import Scorer
from streamav_utils.analysis import saving
from streamav_utils.cases import Case, Update
from streamav_utils.errors import InputError
from streamav_utils.media import Frames, MediaInfo, Sound, probe, read
from streamav_utils.metrics.table import METRICS
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span
from streamav_utils.validity import Trial

NOTEBOOK = "14_evaluator_validity"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """10 s of a pan: with a tone, with silence, and with no sound; and numbered frames whose tone starts at 5 s."""
    folder = tmp_path_factory.mktemp("clean")
    land = np.random.default_rng(0).integers(30, 220, (8, 60, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    pan = np.stack([land[:, 2 * frame : 2 * frame + 96] for frame in range(160)])
    sounds = {"tone": tone(10), "silent": 0 * tone(10), "mute": None}
    made = {name: write_video(folder / f"{name}.mp4", pan, sound=sound) for name, sound in sounds.items()}
    late = np.concatenate([0 * tone(5), tone(5, level=0.5)])
    return made | {
        "card": write_video(folder / "card.mp4", numbered_frames(160), sound=late, audio_codec="flac")
    }


def trial(tmp_path, *rollouts, metrics="Freeze", interval=3, **options):
    return Trial(rollouts, Scorer("laptop", metrics, interval), tmp_path, **options)


def switching(*times_s):
    return Case("switch", "Before.", tuple(Update(f"P{n}", at, "After.") for n, at in enumerate(times_s, 1)))


def test_known_faults_get_known_scores_and_a_second_run_makes_nothing(videos, tmp_path, monkeypatch):
    rollout = Rollout("../-s 雲", Case("a/b", duration_s=10), videos["tone"])
    options = {"metrics": ["Black", "Dropouts", "AVAlign", "FPS"], "faults": ["black", "dropout"]}
    scores = trial(tmp_path, rollout, **options).score()
    values = scores.groupby(["metric", "fault"])["value"].agg(list)
    assert values["Black", "black"] == pytest.approx([0.25 / 6, 1 / 6, 2 / 6], abs=0.005)
    assert values["Dropouts", "dropout"] == pytest.approx([0.1 / 6, 0.5 / 6, 1.5 / 6], abs=0.005)
    assert set(scores.loc[scores["metric"] == "AVAlign", "status"]) == {"unavailable"}
    cells = definitions(NOTEBOOK)
    matrix = cells.validity_matrix(cells.find_responses(scores, METRICS, {}, {}))
    verdicts = matrix.groupby("metric")["verdict"].agg(list).to_dict()
    assert verdicts == {"Black": ["tracks", *["still"] * 4], "Dropouts": ["still", "tracks", *["still"] * 3]}
    assert len(list(tmp_path.glob("videos/*/*.mp4"))) == 13

    monkeypatch.setattr("streamav_utils.validity.trial.read_clip", lambda *_, **__: pytest.fail("made again"))
    assert trial(tmp_path, rollout, **options).score().equals(scores)


def test_an_edited_cell_changes_the_saved_matrix_and_the_report(videos, tmp_path, monkeypatch):
    """Black frames fill up to a third of the clip, which passes the usual tolerance of 1% but not one of 50%."""
    monkeypatch.setattr(saving, "figure_files", lambda *_: [b"pdf", b"png", b"preview"])
    edits, options = {"return 0.01 * (size": "return 0.5 * (size"}, {"metrics": "Black", "faults": "black"}
    run_cells(NOTEBOOK, edits, source=videos["mute"], profile="laptop", out=tmp_path, **options)
    folder = tmp_path / "validity/laptop"
    black = pd.read_csv(folder / "analysis/matrix.csv").set_index("fault").loc["black"]
    assert (black["verdict"], black["change"]) == ("blind", pytest.approx(1 / 3, abs=0.005))
    assert set(pd.read_csv(folder / "analysis/responses.csv")["floor"]) == {0.5}
    assert "<td>0/1</td><td>black</td>" in (folder / "report.html").read_text()
    figures = [item["name"] for item in saved_items(folder) if item["kind"] == "figure"]
    assert figures == ["example", "matrix", "strength", "votes"]


@pytest.mark.parametrize("parameter", [{"tolerances": {"Black": 0}}, {"targets": {"Black": "blurr"}}])
def test_the_notebook_refuses_a_bad_parameter_before_it_makes_a_video(videos, tmp_path, parameter):
    with pytest.raises(InputError, match="tolerance of Black|unknown fault"):
        run_cells(NOTEBOOK, source=videos["mute"], out=tmp_path, metrics=["Black"], **parameter)
    assert not list(tmp_path.rglob("*.mp4"))


def test_an_interactive_clip_is_cut_around_its_first_update(videos, tmp_path):
    made = trial(tmp_path, Rollout("s", switching(5, 9), videos["card"]), faults=["late_update"])
    case = next(made._rollouts()).case
    assert (case.prompt, [update.start_s for update in case.updates]) == ("Before.", [3])
    for fault, level, frame_at_5_s, tone_from_s in [("clean", 0, 112, 3), ("late_update", 2, 88, 4.5)]:
        media = probe(made.video("s, switch", fault, level))
        (frame,), sound = read(media, Frames((80,)), Sound(Span(0, 6)))
        assert (media.duration_s, number_of(frame)) == (6, frame_at_5_s)
        assert np.argmax(np.abs(sound[0]) > 0.1) / media.audio.rate == pytest.approx(tone_from_s, abs=0.01)


def test_a_variant_made_before_a_correction_of_the_reading_is_made_again(videos, tmp_path, monkeypatch):
    def variant(path):
        return trial(tmp_path, Rollout("s", Case("c"), path), faults=["black"]).video("s, c")

    ffmpeg("-i", videos["mute"], "-vf", "scale=48:64,setsar=2", tmp_path / "narrow.mp4")
    with monkeypatch.context() as uncorrected:
        uncorrected.setattr(MediaInfo, "reading_hash", property(lambda media: media.content_hash))
        plain, narrow = variant(videos["mute"]), variant(tmp_path / "narrow.mp4")
    assert variant(videos["mute"]) == plain
    assert variant(tmp_path / "narrow.mp4") != narrow


def test_faults_go_only_where_they_can(videos, tmp_path):
    rollouts = [Rollout("s", Case(name), videos[name]) for name in ("tone", "silent", "mute")]
    made = trial(tmp_path, *rollouts, faults="cut,hiss,wrong_soundtrack,late_update", clips=3)
    clips = made.variants.groupby("fault")["clip"].unique()
    assert (len(clips["cut"]), list(clips["hiss"])) == (3, ["s, tone"])
    assert made.skipped == [
        "wrong_soundtrack was not tried: it needs videos of two cases with sound",
        "late_update was not tried: it needs a clip with a prompt update",
    ]


def test_a_donor_is_of_another_case_and_bad_videos_are_passed_over(videos, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    made = trial(
        tmp_path,
        Rollout("s", Case("bad"), tmp_path / "bad.mp4"),
        *(Rollout("s", Case("pan"), videos["tone"], seed=seed) for seed in "01"),
        Rollout("s", Case("card"), videos["card"]),
        faults=["cut"],
        clips=1,
    )
    assert made.skipped[0].startswith("s, bad was passed over: corrupt_media")
    ((frame,),) = read(probe(made.video("s, pan", "cut", 2)), Frames((53,)))
    assert number_of(frame) == 5


def test_a_video_whose_sound_holds_nan_is_passed_over(videos, tmp_path):
    sound = tone(10).astype(np.float32)
    sound[4 * 16000] = np.nan
    wavfile.write(tmp_path / "nan.wav", 16000, sound)
    spoilt = Rollout("s", Case("nan"), videos["mute"], tmp_path / "nan.wav")
    made = trial(tmp_path, spoilt, Rollout("s", Case("tone"), videos["tone"]), faults=["hiss"])
    assert set(made.variants["clip"]) == {"s, tone"}
    assert made.skipped[0].startswith("s, nan was passed over: corrupt_audio")


def test_a_replaced_source_is_spoilt_afresh(videos, tmp_path):
    source, paths = tmp_path / "x.mp4", []
    for name in ("tone", "card"):
        source.write_bytes(videos[name].read_bytes())
        paths.append(trial(tmp_path, Rollout("s", Case("x"), source), faults=[]).video("s, x"))
    assert paths[0].read_bytes() != paths[1].read_bytes()


@pytest.mark.parametrize(
    "case, options, cause",
    [
        (Case("x"), {"interval": 30}, "do not fit in 10.0 s; try an `interval` of 5"),
        (switching(2, 4), {}, "do not fit before or around its first update"),
        (Case("x"), {"interval": 2}, "3 s or more"),
        (Case("x"), {"clips": 0}, "`clips` must be"),
        (Case("x"), {"metrics": "FPS"}, "time the generator"),
    ],
)
def test_refusals(videos, tmp_path, case, options, cause):
    with pytest.raises(InputError, match=cause):
        trial(tmp_path, Rollout("s", case, videos["mute"]), **options).score()
