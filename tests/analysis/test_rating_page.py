"""The whole human study: build the page, rate in Chromium, send the file back."""

import json
import shutil

import av
import pandas as pd
import pytest
from support.studies import AWKWARD, made_up, notes, run_cells, saved
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils._files import file_digest
from streamav_utils.analysis import rating_design, rating_page
from streamav_utils.analysis.study import load_study
from streamav_utils.errors import InputError

PROMPT = f"</script><script>alert(2)</script> {AWKWARD} 猫"
WIDTHS = {"secret-poor": 96, "secret-fair": 128, "secret-good": 161}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Three systems that the width of their picture tells apart, on one interactive case of six seconds."""
    folder = tmp_path_factory.mktemp("rated")
    cases, observations = (
        part[part["track"] == "interactive"]
        for part in made_up(3, 2, metrics=["VQ", "ASR"], names=list(WIDTHS))
    )
    videos = {name: folder / f"-{name} 'ü'.mkv" for name in WIDTHS}
    for name, path in videos.items():
        plain = write_video(folder / "plain.mkv", moving_frames(6, 8, (WIDTHS[name], 64)), 8, tone(6))
        ffmpeg(
            "-i", plain, "-c", "copy", "-metadata", f"title={name}", "-metadata:s:v", f"title={name}", path
        )
    cases = cases.assign(
        prompt=PROMPT,
        scored_s=6.0,
        updates=json.dumps([{"prompt_id": "P1", "start_s": 4.0, "prompt": "It rains."}]),
        video_path=[str(videos[name]) for name in cases["model_id"]],
        content_hash=[file_digest(videos[name]) for name in cases["model_id"]],
    )
    saved(folder / "results", (cases, observations.assign(value=observations["model_id"].map(WIDTHS) / 40)))
    run_cells("12_human_alignment", results=str(folder / "results"), build_page=True)
    return folder / "results"


@pytest.fixture
def results(built, tmp_path):
    return shutil.copytree(built, tmp_path / "results")


def test_nothing_that_raters_get_names_a_system(results):
    files = [path for path in (results / "human-study/page").rglob("*") if path.is_file()]
    assert sorted(path.suffix for path in files) == [".html", ".mp4", ".mp4", ".mp4"]
    for path in files:
        assert "secret" not in path.name and b"secret" not in path.read_bytes()
    for path in (results / "human-study/page/clips").iterdir():
        with av.open(path) as clip:
            codec = clip.streams.video[0].codec_context
            assert (codec.name, codec.pix_fmt, clip.streams.audio[0].codec_context.name) == (
                "h264",
                "yuv420p",
                "aac",
            )
            assert sum(1 for _ in clip.decode(video=0)) == 48


def test_returned_files_are_found_and_a_replaced_video_is_noticed(results, unsaved_figures):
    tasks = rating_design.load_key(results / "human-study").query("metric == 'VQ'")
    wider = tasks["left"].map(WIDTHS) > tasks["right"].map(WIDTHS)
    answers = tasks[["task"]].assign(rater="r", choice=wider.map({True: "left", False: "right"}))
    answers.to_csv(results / "human-study/ratings/r.csv", index=False)
    cases = pd.read_parquet(results / "cases.parquet")
    cases.loc[cases["model_id"] == "secret-fair", "content_hash"] = "another"
    cases.to_parquet(results / "cases.parquet")
    rates = run_cells("12_human_alignment", results=str(results))["rates"]
    assert rates.set_index("model_id")["win_rate"].to_dict() == dict(zip(WIDTHS, [0, 0.5, 1], strict=True))
    assert "other videos than were scored for: secret-fair" in notes(results) and "Simulated" not in notes(
        results
    )
    with pytest.raises(InputError, match="have changed since the key was made"):
        rating_page.write_rating_page(load_study([results]), tasks, results / "human-study")


@pytest.fixture
def page(browser, results, tmp_path):
    """The page as a rater gets it: its folder alone, opened from the disk."""
    sent = shutil.copytree(results / "human-study/page", tmp_path / "sent to raters")
    with browser.new_context() as context:
        page, surprises = context.new_page(), []
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: (surprises.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "blob:", "data:")) or surprises.append(request),
        )
        page.goto((sent / "index.html").as_uri())
        yield page
    assert not surprises


def sign_in(page, name):
    page.get_by_label("Your name or code").fill(name)
    page.keyboard.press("Enter")


def videos(page, field):
    page.wait_for_function(
        "[...document.querySelectorAll('video')].every(v => v.readyState >= 2 && !v.seeking)"
    )
    return page.eval_on_selector_all("video", f"all => all.map(video => video.{field})")


@pytest.mark.reference
def test_three_raters_in_chromium_from_first_key_to_correlation(page, results, unsaved_figures):
    raters = ["=Zoë, the 1st", "007", "猫"]
    for rater in raters:
        sign_in(page, rater)
        for done in range(6):
            assert page.inner_text("#count") == f"{done} of 6 rated"
            left, right = videos(page, "videoWidth")
            if done >= 3:
                page.get_by_role("button", name="Tie").click()
            else:
                page.keyboard.press("1" if left > right else "3")
            if done == 1:
                page.reload()
        assert "All rated" in page.inner_text("#message")
        with page.expect_download() as download:
            page.get_by_role("button", name="Save answers").click()
        download.value.save_as(results / "human-study/ratings" / download.value.suggested_filename)
        page.click("#leave")
    assert not any(
        "\n=" in path.read_text(encoding="ascii") for path in (results / "human-study/ratings").iterdir()
    )
    found = run_cells("12_human_alignment", results=str(results))
    assert set(found["votes"]["rater"]) == set(raters)
    table = found["correlations"].set_index("metric")
    assert list(table.loc["VQ", ["spearman", "agreement", "raters", "rated"]]) == pytest.approx([1, 1, 3, 3])
    assert set(found["rates"].query("metric == 'ASR'")["win_rate"]) == {0.5}


@pytest.mark.reference
def test_the_page_shows_text_as_text_and_plays_what_the_question_needs(page):
    sign_in(page, "r")
    assert page.inner_text("#texts") == f"Prompt: {PROMPT}"
    left, right = (video.bounding_box() for video in page.locator("video").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    assert videos(page, "muted") == [True, True]
    page.keyboard.press("p")
    page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.currentTime > 0.2)")
    page.keyboard.press("2")
    page.keyboard.press("ArrowLeft")
    assert page.get_attribute("[data-choice=tie]", "aria-pressed") == "true"
    page.select_option("#question-number", "ASR")
    assert "Update at 4 s: It rains." in page.inner_text("#texts")
    assert videos(page, "muted") == [False, False] and not page.locator("video").first.is_visible()
    page.keyboard.press("s")
    assert videos(page, "currentTime") == [4, 4]


@pytest.mark.reference
def test_a_pair_with_a_missing_clip_cannot_be_rated(page, tmp_path):
    shutil.rmtree(tmp_path / "sent to raters/clips")
    sign_in(page, "r")
    page.get_by_text("A clip cannot be played").wait_for()
    page.keyboard.press("1")
    assert page.inner_text("#count") == "0 of 6 rated"
