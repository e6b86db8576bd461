"""The widget in real JupyterLab and Chromium, behind a URL prefix and with no file route to the videos."""

import pytest
from support.explorer import number_of, numbered_frames, rollout, write_results
from support.explorer_lab import notebook_in_lab
from support.videos import tone, write_video

from streamav_utils.media import Frames, probe, read

pytestmark = pytest.mark.reference

# The frame's number, read from its bars as the browser shows them.
SHOWN = """video => {
    const canvas = Object.assign(document.createElement('canvas'), {width: 120, height: 8}).getContext('2d');
    canvas.drawImage(video, 0, 0, 120, 8);
    let number = 0;
    for (let bit = 0; bit < 12; bit++) number |= (canvas.getImageData(10 * bit + 5, 4, 1, 1).data[1] > 127) << bit;
    return number;
}"""


IN_STEP = """() => {
    const videos = [...document.querySelectorAll('video')], times = videos.map(video => video.currentTime);
    return videos.every(video => !video.paused)
        && Math.min(...times) > 0.5 && Math.max(...times) - Math.min(...times) < 0.15;
}"""


def test_play_in_step_use_the_keys_and_export(tmp_path):
    video = write_video(tmp_path / "card.mp4", numbered_frames(640), sound=tone(40))
    events = [("black", 5, 6, "quality degradation"), ("lost_state", 20, 30, "state loss")]
    judged = {"Freeze": [0], "VQ": [(2, "<img src=x onerror='window.ran=1'> costs $5 or $6"), (4, "sharp")]}
    results = write_results(
        tmp_path / "out",
        rollout("new", "x", video=video, seconds=40.0, events=events, scores=judged),
        rollout("base", "x", video=video, seconds=40.0, events=[("click", 33, 34, "quality degradation")]),
        *(rollout(name, "x", video=video, seconds=40.0) for name in ("third", "fourth")),
    )
    with notebook_in_lab(tmp_path / "lab", results=str(results), worst=0) as page:
        root = page.locator(".sx-root")

        def players(start_s, count=2):
            found = root.locator(f"video[data-start='{start_s}']")
            found.nth(count - 1).wait_for()
            page.wait_for_function(
                "[...document.querySelectorAll('video')].every(one => one.readyState >= 2)"
            )
            return found.element_handles()

        root.locator(".sx-players").scroll_into_view_if_needed()
        page.wait_for_function(f"video => ({SHOWN})(video) == 18.5 * 16", arg=players(18.5)[0])
        assert "costs $5 or $6" in root.inner_text() and page.evaluate("window.ran") is None

        root.locator("tr[aria-selected=true]").click()
        page.wait_for_function(IN_STEP)
        first, _ = players(18.5)
        assert first.evaluate("v => v.webkitAudioDecodedByteCount > 0 && !v.muted && v.duration") == 12.5
        page.keyboard.press("ArrowUp")
        players(3.5)

        root.get_by_label("Beside").select_option("the others (up to three)")
        first, second, _, fourth = players(3.5, 4)
        second.evaluate("video => video.play()")
        page.wait_for_function(IN_STEP)
        fourth.evaluate("video => { video.pause(); video.currentTime = 2.01; }")
        page.wait_for_function(f"video => video.paused && ({SHOWN})(video) == 5.5 * 16", arg=first)
        top, axis = (root.locator(name).bounding_box() for name in (".sx-players", ".sx-axis"))
        assert axis["y"] + axis["height"] - top["y"] < page.locator(".jp-Notebook").bounding_box()["height"]

        root.get_by_role("cell", name="click").click()
        first, second, *others = players(31.5, 4)
        page.wait_for_function(IN_STEP)
        assert [one.evaluate("v => v.muted") for one in (first, second, *others)] == [True, False, True, True]
        heard = root.locator(".sx-name:has(.sx-heard:visible)")
        assert heard.inner_text().startswith("Sound: base")
        first.evaluate("video => { video.muted = false; }")
        page.wait_for_function("document.querySelectorAll('.sx-heard')[1].hidden")
        assert heard.inner_text().startswith("Sound: new")

        root.get_by_label("Add a curve").fill("vq")
        page.keyboard.press("Enter")
        root.get_by_role("button", name="VQ ×").wait_for()
        root.locator(".sx-axis").click(position={"x": axis["width"] * 0.75, "y": 40})
        players(30.0, 4)

        page.set_viewport_size({"width": 1024, "height": 720})
        root.get_by_role("button", name="Export clip").click()
        with page.expect_download() as download:
            root.get_by_text("Download").click()
        download.value.save_as(tmp_path / "downloaded.mp4")
        clip = probe(tmp_path / "downloaded.mp4")
        assert (clip.duration_s, clip.width) == (6, 4 * 96) and clip.audio
        assert number_of(read(clip, Frames((0,)))[0][0][-64:, -96:]) == 30 * 16

        root.locator(".sx-list select").focus()
        page.keyboard.press("ArrowDown")
        players(31.5, 4)
        root.get_by_label("Taxonomy").focus()
        page.keyboard.press("r")
        root.get_by_label("Failure mode").select_option("update failure (0)")
        root.get_by_text("No rollout matches").wait_for()
        assert not page.locator(".jp-RawCell").count()
