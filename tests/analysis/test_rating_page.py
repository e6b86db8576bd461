"""The whole human study: build the page, rate in Chromium, send the file back."""

import json
import shutil
import zipfile
from dataclasses import replace

import av
import pandas as pd
import pytest
from support.notebooks import definitions, run_cells, saved_text
from support.studies import AWKWARD, made_up, saved
from support.videos import ffmpeg, moving_frames, tone, write_video

from streamav_utils import notebook
from streamav_utils.analysis.study import Study, load_study
from streamav_utils.errors import InputError
from streamav_utils.files import file_digest
from streamav_utils.human import design, page as rating_page, ratings, study as human_study
from streamav_utils.metrics.table import METRICS

PROMPT = (
    f"</script><script>alert(2)</script> {AWKWARD} 猫" + " A long, slow pan over the harbour at dusk." * 25
)
UPDATES = [
    {"prompt_id": "P1", "start_s": 1.0, "prompt": "It rains."},
    {
        "prompt_id": "P2",
        "start_s": 2.0,
        "prompt": "That rain stops.",
        "dependency": "Adjacent",
        "depends_on": "P1",
    },
    {"prompt_id": "P3", "start_s": 5.0, "prompt": "Night falls."},
]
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
        updates=json.dumps(UPDATES),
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


def answers(folder, rater="r"):
    """A CSV file's text, from a rater who prefers the wider picture."""
    tasks = design.load_key(folder).query("metric == 'VQ'")
    wider = tasks["left"].map(WIDTHS) > tasks["right"].map(WIDTHS)
    return (
        tasks[["task"]]
        .assign(rater=rater, choice=wider.map({True: "left", False: "right"}))
        .to_csv(index=False)
    )


def test_ratings_in_subfolders_and_zips_are_read_and_the_rest_is_named(results, unsaved_figures):
    folder = results / "human-study"
    (folder / "ratings/from Al").mkdir()
    (folder / "ratings/from Al/al.CSV").write_text(answers(folder, "al"))
    with zipfile.ZipFile(folder / "ratings/bo.zip", "w") as archive:
        archive.writestr("page/bo.csv", answers(folder, "bo"))
        archive.writestr("__MACOSX/page/._bo.csv", b"\xff")
    (folder / "ratings/cy.rar").write_bytes(b"Rar!")
    (folder / "di.csv").write_text(answers(folder, "di"))
    assert set(run_cells("12_human_alignment", results=str(results))["votes"]["rater"]) == {"al", "bo"}
    assert f"Passed over: {folder / 'ratings/cy.rar'}, {folder / 'di.csv'}." in saved_text(results)


def test_a_second_study_folder_is_read_or_named(results, tmp_path, unsaved_figures):
    second = tmp_path / "elsewhere"
    run_cells("12_human_alignment", results=str(results), build_page=True, study_folder=str(second), seed=1)
    (second / "ratings/al.csv").write_text(answers(second, "al"))
    assert set(run_cells("12_human_alignment", results=str(results))["votes"]["rater"]) == {"al"}
    (results / "human-study/ratings/bo.csv").write_text(answers(results / "human-study", "bo"))
    assert set(run_cells("12_human_alignment", results=str(results))["votes"]["rater"]) == {"bo"}
    assert f"Passed over: the ratings in {second}" in saved_text(results)


def test_a_refused_file_leaves_the_earlier_results(results, unsaved_figures):
    (results / "human-study/ratings/al.csv").write_text(answers(results / "human-study"))
    run_cells("12_human_alignment", results=str(results))
    names = [
        "analysis/win_rates.csv",
        "analysis/human_alignment.csv",
        "figures/human_alignment.png",
        "report.html",
    ]
    before = [(results / name).read_bytes() for name in names]
    (results / "human-study/ratings/bo.csv").write_text("rater,task,choice\nbo,t0,left\n")
    with pytest.raises(InputError, match="not in this study's key"):
        run_cells("12_human_alignment", results=str(results))
    assert [(results / name).read_bytes() for name in names] == before


def test_building_again_leaves_a_page_that_the_user_edited(results):
    page = results / "human-study/page/index.html"
    page.write_text("mine")
    run_cells("12_human_alignment", results=str(results), build_page=True)
    assert page.read_text() == "mine" and "index.streamav.html" in saved_text(results)


def page_of(results, folder, metric, part):
    """A page whose every pair asks about this metric and update."""
    tasks = design.load_key(results / "human-study").assign(metric=metric, part=part)
    return rating_page.write_rating_page(load_study([results]), tasks, folder)


def described(page):
    return json.JSONDecoder().raw_decode(page.read_text(encoding="utf-8").partition("const study = ")[2])[0]


@pytest.mark.parametrize(("metric", "first"), [("VUF", ""), ("HDF", ", which this update builds on")])
def test_a_question_on_an_update_shows_the_prompts_so_far(results, tmp_path, metric, first):
    assert described(page_of(results, tmp_path, metric, "P2"))["tasks"][0]["texts"] == [
        ["Prompt", PROMPT],
        [f"Update at 1 s{first}", "It rains."],
        ["Update at 2 s", "That rain stops."],
    ]


def test_a_users_own_metric_is_rated_in_its_direction(results, tmp_path):
    stored = load_study([results], metrics="VQ")
    blur = replace(METRICS["VQ"], name="Blur", title="Blurred edges", direction="lower", judged=False)
    observations = stored.observations.assign(metric="Blur", value=5 - stored.observations["value"])
    study = Study(stored.cases, observations, table=METRICS | {"Blur": blur})
    save = notebook.saver("12_human_alignment", "Human alignment", tmp_path)
    tasks, _ = human_study.tasks_and_votes(study, save, build_page=True)
    question = described(tmp_path / "human-study/page/index.html")["questions"]["Blur"]
    assert question["text"] == "Which clip has less of this: Blurred edges?"
    votes = ratings.simulate_ratings(study, tasks, noise=0)
    cells = definitions("12_human_alignment")
    rates = cells.win_rates(cells.count_votes(tasks, votes))
    assert rates.set_index("model_id")["win_rate"].to_dict() == dict(zip(WIDTHS, [0, 0.5, 1], strict=True))


def renamed(results, name):
    """Store the VQ scores as those of another metric."""
    observations = pd.read_parquet(results / "observations.parquet")
    observations.replace({"metric": {"VQ": name}}).to_parquet(results / "observations.parquet")


def test_a_named_diagnostic_is_rated_in_the_unfiltered_folder(results, unsaved_figures):
    renamed(results, "ColourDrift")
    folder = results / "human-study"
    shutil.rmtree(folder)
    tasks = run_cells("12_human_alignment", results=str(results), metrics="ColourDrift", build_page=True)[
        "tasks"
    ]
    question = {"text": "Which clip has less of this: Colour drift from the opening?", "senses": "picture"}
    assert described(folder / "page/index.html")["questions"] == {
        "ColourDrift": question | {"shows": "whole"}
    }
    narrower = (tasks["left"].map(WIDTHS) < tasks["right"].map(WIDTHS)).map({True: "left", False: "right"})
    tasks.assign(rater="r", choice=narrower).to_csv(folder / "ratings/r.csv")
    for out in (None, results / "filtered"):
        found = run_cells("12_human_alignment", results=str(results), metrics="ColourDrift", out=out)
        assert found["correlations"]["spearman"].item() == pytest.approx(1)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        (
            {"metrics": "ASR"},
            r"another study \(6 comparisons on VQ, ASR\).*\(3 comparisons on ASR\).*study_folder",
        ),
        ({"pairs_per_metric": 2}, r"a different one \(4 comparisons"),
        ({"systems": "secret-fair"}, "No rating page was built.*needs two systems"),
        ({"metrics": "Black"}, "No rating page was built"),
    ],
)
def test_a_page_that_cannot_be_built_as_asked_is_refused(results, parameters, cause):
    key = (results / "human-study/key.json").read_bytes()
    with pytest.raises(InputError, match=cause):
        run_cells("12_human_alignment", results=str(results), build_page=True, **parameters)
    assert (results / "human-study/key.json").read_bytes() == key


def test_a_measure_that_people_cannot_judge_is_refused_with_the_cause(results):
    renamed(results, "FPS")
    with pytest.raises(InputError, match="not asked about FPS: it cannot be seen or heard"):
        run_cells("12_human_alignment", results=str(results), metrics="FPS", build_page=True)


def test_returned_files_are_found_and_a_replaced_video_is_noticed(results, unsaved_figures):
    tasks = design.load_key(results / "human-study")
    (results / "human-study/ratings/r.csv").write_text(answers(results / "human-study"))
    cases = pd.read_parquet(results / "cases.parquet")
    cases.loc[cases["model_id"] == "secret-fair", "content_hash"] = "another"
    cases.to_parquet(results / "cases.parquet")
    rates = run_cells("12_human_alignment", results=str(results))["rates"]
    assert rates.set_index("model_id")["win_rate"].to_dict() == dict(zip(WIDTHS, [0, 0.5, 1], strict=True))
    assert "other videos than were scored for: secret-fair" in saved_text(
        results
    ) and "Simulated" not in saved_text(results)
    with pytest.raises(InputError, match="have changed since the key was made"):
        rating_page.write_rating_page(load_study([results]), tasks, results / "human-study")


@pytest.fixture
def page(browser, results, tmp_path):
    """The page as a rater gets it: its folder alone, opened from the disk."""
    sent = shutil.copytree(results / "human-study/page", tmp_path / "sent to raters")
    with browser.new_context(viewport={"width": 1366, "height": 650}) as context:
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


def watch(page, keys="ab"):
    """Play a moment of each clip."""
    for key in keys:
        videos(page, "duration")
        page.keyboard.press(key)
        page.wait_for_function(f"playedSeconds(videos[{'ab'.index(key)}]) > LEAST_PLAYED_S")


def downloaded(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save answers").click()
    return pd.read_csv(download.value.path())


@pytest.mark.reference
def test_three_raters_in_chromium_from_first_key_to_correlation(page, results, unsaved_figures):
    raters = ["=Zoë, the 1st", "007", "猫"]
    for rater in raters:
        sign_in(page, rater)
        for done in range(6):
            assert page.inner_text("#count") == f"{done} of 6 rated"
            left, right = videos(page, "videoWidth")
            watch(page)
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
    assert page.inner_text("#so-far").startswith(f"Prompt: {PROMPT}\n")
    left, right = (video.bounding_box() for video in page.locator("video").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    assert videos(page, "muted") == [True, True]
    page.keyboard.press("p")
    page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.currentTime > 0.5)")
    page.keyboard.press("2")
    page.keyboard.press("Shift+ArrowLeft")
    assert page.get_attribute("[data-choice=tie]", "aria-pressed") == "true"
    page.select_option("#question-number", "ASR")
    assert videos(page, "muted") == [False, False] and not page.locator("video").first.is_visible()
    start = int(page.inner_text("#latest").split()[2])
    page.keyboard.press("s")
    assert videos(page, "currentTime") == [start, start]


@pytest.mark.reference
def test_one_click_is_one_vote_and_only_on_a_pair_that_was_played(page):
    sign_in(page, "r")
    for watched, missing in (("", "A and B"), ("a", "B")):
        watch(page, watched)
        page.click("[data-choice=left]")
        assert page.inner_text("#message") == f"Play {missing} before you answer."
    watch(page, "b")
    page.dblclick("[data-choice=left]")
    page.keyboard.press("1")
    assert page.inner_text("#count") == "1 of 6 rated"
    watch(page)
    page.click("[data-choice=tie]")
    watch(page)
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    rows = downloaded(page)
    assert list(rows["choice"]) == ["left", "tie"]
    assert (rows[["played_left_s", "played_right_s"]] >= 0.3).all(axis=None) and (
        rows["spent_s"] >= 0.6
    ).all()
    assert pd.to_datetime(rows["answered_at"]).is_monotonic_increasing


@pytest.mark.reference
def test_a_double_click_or_a_held_key_presses_a_button_once(page):
    sign_in(page, "r")
    for button, position in (("#next", 2), ("#next", 3), ("#back", 2)):
        page.dblclick(button)
        assert page.inner_text("#position") == f"Pair {position}"
    page.keyboard.down("Shift")
    for _ in range(3):
        page.keyboard.down("ArrowRight")
    page.keyboard.up("ArrowRight")
    page.keyboard.up("Shift")
    assert page.inner_text("#position") == "Pair 3"
    videos(page, "duration")
    page.evaluate("() => { window.plays = 0; videos[0].play = async () => { plays += 1; }; }")
    page.dblclick("#play-a")
    assert page.evaluate("plays") == 1
    page.evaluate("() => { window.saves = 0; HTMLAnchorElement.prototype.click = () => { saves += 1; }; }")
    page.dblclick("#save")
    assert page.evaluate("saves") == 1
    for _ in range(3):
        page.keyboard.down("Enter")
    assert page.evaluate("saves") == 2


@pytest.mark.reference
def test_a_corrected_answer_that_is_saved_again_replaces_the_first(page, results, tmp_path):
    sign_in(page, "r")
    watch(page)
    page.keyboard.press("1")
    downloaded(page).to_csv(tmp_path / "ratings-r.csv")
    page.click("#back")
    page.keyboard.press("3")
    downloaded(page).to_csv(tmp_path / "ratings-r (1).csv")
    votes = ratings.load_ratings(sorted(tmp_path.glob("*.csv")), design.load_key(results / "human-study"))
    assert votes[["choice", "corrected"]].to_numpy().tolist() == [["right", True]]


@pytest.mark.reference
def test_answers_from_another_tab_and_from_the_first_releases_page_are_saved(page):
    page.evaluate("localStorage.setItem(`${study.id} answers r`, JSON.stringify({[tasks[5].task]: 'tie'}))")
    sign_in(page, "r")
    watch(page)
    page.keyboard.press("1")
    other = page.context.new_page()
    other.goto(page.url)
    watch(other)
    other.keyboard.press("3")
    page.get_by_text("3 of 6 rated").wait_for()
    rows = downloaded(page)
    assert list(rows["choice"]) == ["left", "right", "tie"]
    assert list(rows["spent_s"].isna()) == [False, False, True]


@pytest.mark.reference
@pytest.mark.parametrize("metric", ["VQ", "ASR"])
def test_a_small_window_shows_everything(page, metric):
    sign_in(page, "r")
    page.select_option("#question-number", metric)
    page.keyboard.press("1")
    for part in page.locator("main button:visible, #message, #latest, figure").all():
        box = part.bounding_box()
        assert 0 <= box["y"] < box["y"] + box["height"] <= 650
    assert page.locator("figure").first.bounding_box()["height"] > 300


@pytest.mark.reference
@pytest.mark.parametrize(("metric", "clicked"), [("VUF", "video"), ("ASR", "[type=range]")])
def test_arrow_keys_seek_within_the_stretch(page, results, tmp_path, metric, clicked):
    page.goto(page_of(results, tmp_path / "second", metric, "P2").as_uri())
    sign_in(page, "r")
    if metric == "ASR":
        page.keyboard.press("s")
    assert videos(page, "currentTime") == [2, 2]
    page.locator(clicked).last.click()
    page.evaluate("videos[1].pause()")
    for keys, time in ((["ArrowLeft"] * 2, 2), (["ArrowRight"], 4), (["ArrowRight"], 5)):
        for key in keys:
            page.keyboard.press(key)
        assert videos(page, "currentTime") == [2, time]
    page.get_by_text("5.0 / 5.0 s").wait_for()
    assert page.inner_text("#position") == "Pair 1"


@pytest.mark.reference
def test_a_pair_with_a_missing_clip_cannot_be_rated(page, tmp_path):
    shutil.rmtree(tmp_path / "sent to raters/clips")
    sign_in(page, "r")
    page.get_by_text("A clip cannot be played").wait_for()
    page.keyboard.press("1")
    assert page.inner_text("#count") == "0 of 6 rated"
