import base64
import re

import pytest
from support.explorer import number_of, numbered_frames, rollout, write_results
from support.videos import tone, write_video

from streamav_utils.explorer import Explorer, _footage
from streamav_utils.explorer._panel import Panel
from streamav_utils.media import Frames, probe, read

QUALITY, STATE = "quality degradation", "state loss"
ODD = "<b>$new_$</b>"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("panel")
    video = write_video(folder / "card.mp4", numbered_frames(320), sound=tone(20))
    events = [("black", 3, 4, QUALITY), ("freeze", 12, 15, QUALITY), ("lost_state", 17, 18, STATE)]
    judged = {"Freeze": [0], "VQ": [(2, "<script>smeared</script>"), (4, "sharp")]}
    return write_results(
        folder / "out",
        rollout(ODD, "x", video=video, events=events, scores=judged, prompt=r"Costs $5 & <i>\frac$"),
        rollout(ODD, "moved", video=folder / "gone.mp4", events=[("freeze", 1, 2, QUALITY)]),
        rollout("base", "x", video=video),
        rollout("base", "failed", scores={"Freeze": [None]}),
    )


@pytest.fixture
def panel(folder, tmp_path):
    made = Panel(Explorer(folder), None, tmp_path / "clips", "")
    yield made
    made._background.shutdown()


def first_frame(path):
    return number_of(read(probe(path), Frames((0,)))[0][0])


def playing(panel, tmp_path):
    """The number of the first frame in each player."""
    frames = []
    for data in re.findall(r'video/mp4;base64,([^"]+)', panel.players.value):
        (tmp_path / "playing.mp4").write_bytes(base64.b64decode(data))
        frames.append(first_frame(tmp_path / "playing.mp4"))
    return frames


def test_it_opens_just_before_the_worst_event_jumps_and_exports(panel, tmp_path):
    assert (panel.rollout.value, playing(panel, tmp_path)) == ((ODD, "x", "0"), [10.5 * 16])
    panel.event.index = 0
    assert playing(panel, tmp_path) == [1.5 * 16] and "autoplay" in panel.players.value
    panel.start.value = 500
    assert playing(panel, tmp_path) == [19 * 16]
    panel.beside.value = "base"
    assert playing(panel, tmp_path) == [19 * 16] * 2
    panel.export.click()
    assert [first_frame(path) for path in (tmp_path / "clips").iterdir()] == [19 * 16] * 2


def test_filters_choose_the_moment_and_text_stays_text(panel):
    panel.mode.value = STATE
    assert (len(panel.rollout.options), panel.start.value) == (1, 15.5)
    page = panel.players.value + panel.timeline.value + panel.texts.value
    assert "&lt;script&gt;smeared" in page and not re.search("<(b|i|script)>", page)
    panel.system.value = "base"
    assert "No rollout matches" in panel.count.value and panel.players.value == ""


def test_the_next_rollout_is_decoded_ahead(panel, monkeypatch):
    panel.rollout.index = 1
    panel._ahead["base", "x", "0"].result()
    monkeypatch.setattr(_footage, "_kept", lambda *_: pytest.fail("not in memory"))
    panel.rollout.index = 2
    assert "Timeline of base, x" in panel.timeline.value


def test_rollouts_without_a_video_say_why(panel):
    panel.rollout.value = (ODD, "moved", "0")
    assert "gone.mp4 is not at its recorded path" in panel.players.value
    panel.export.click()
    assert "cannot export" in panel.status.value
    panel.rollout.value = ("base", "failed", "0")
    assert "corrupt_media: unreadable" in panel.texts.value and panel.status.value == ""


def test_a_whole_case_is_drawn_again_with_no_decode(folder, monkeypatch):
    def pictures():
        explorer = Explorer(folder)  # nothing that it holds in memory is shared with another
        figure = explorer.plot(explorer.open("base", "x"), focus_s=7)
        return [image.get_array().tobytes() for axes in figure.axes for image in axes.images]

    first = pictures()
    monkeypatch.setattr(_footage, "frames_at", lambda *_: pytest.fail("decoded"))
    monkeypatch.setattr("av.open", lambda *_, **__: pytest.fail("opened"))
    assert len(first) == 2 and pictures() == first


def test_the_report_reuses_a_figure_only_if_it_shows_the_same(folder):
    def label(explorer, **options):
        return explorer.plot(explorer.open(ODD, "moved"), **options).get_label()

    edited = Explorer(folder)
    edited.events["end_s"] += 1
    first = label(Explorer(folder))
    assert label(Explorer(folder)) == first
    assert first not in (label(edited), label(Explorer(folder), curves=["loudness"]))
