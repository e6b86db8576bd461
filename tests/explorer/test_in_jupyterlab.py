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


def test_filter_jump_play_compare_and_export(tmp_path):
    video = write_video(tmp_path / "card.mp4", numbered_frames(640), sound=tone(40))
    events = [("black", 5, 6, "quality degradation"), ("lost_state", 20, 30, "state loss")]
    judged = {"Freeze": [0], "VQ": [(2, "<img src=x onerror='window.ran=1'> costs $5 or $6"), (4, "sharp")]}
    results = write_results(
        tmp_path / "out",
        rollout("new", "x", video=video, seconds=40.0, events=events, scores=judged),
        rollout("base", "x", video=video, seconds=40.0),
    )
    with notebook_in_lab(tmp_path / "lab", results=str(results), worst=0) as page:
        root = page.locator(".sx-root")

        def players(start_s, count=1):
            found = root.locator(f"video[data-start='{start_s}']")
            found.nth(count - 1).wait_for()
            page.wait_for_function(
                "[...document.querySelectorAll('video')].every(one => one.readyState >= 2)"
            )
            return found

        page.locator(".jp-OutputArea").get_by_text("The report is").wait_for()
        players(18.5).scroll_into_view_if_needed()
        page.wait_for_function(f"video => ({SHOWN})(video) == 18.5 * 16", arg=players(18.5).element_handle())
        assert "costs $5 or $6" in root.inner_text() and page.evaluate("window.ran") is None

        root.locator(".sx-list select").nth(1).locator("option").first.click()
        player = players(3.5).element_handle()
        page.wait_for_function(
            "v => v.currentTime > 0.5 && v.webkitAudioDecodedByteCount > 0 && !v.muted", arg=player
        )

        axis = root.locator(".sx-axis")
        axis.click(position={"x": axis.bounding_box()["width"] * 0.75, "y": 40})
        players(30.0)
        root.get_by_label("Beside").select_option("base")
        first, second = players(30.0, 2).element_handles()
        first.evaluate("video => { video.currentTime = 2.01; }")
        page.wait_for_function(f"video => ({SHOWN})(video) == 32 * 16", arg=second)

        root.get_by_role("button", name="Export clip").click()
        with page.expect_download() as download:
            root.get_by_text("Download").first.click()
        download.value.save_as(tmp_path / "downloaded.mp4")
        clip = probe(tmp_path / "downloaded.mp4")
        assert (clip.duration_s, number_of(read(clip, Frames((0,)))[0][0])) == (6, 30 * 16) and clip.audio

        root.get_by_label("Failure mode").select_option("update failure (0)")
        root.get_by_text("No rollout matches").wait_for()
