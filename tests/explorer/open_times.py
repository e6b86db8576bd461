"""How long the explorer takes to open a case in Chromium: `python tests/explorer/open_times.py FOLDER`.

It needs ../shared/media. FOLDER gets screenshots.
"""

import itertools
import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.explorer import rollout, write_results
from support.explorer_lab import notebook_in_lab
from support.videos import ffmpeg

from streamav_utils.metrics.events import KINDS

MEDIA = Path(__file__).resolve().parents[3] / "shared/media"
READY = """name => {
    const image = document.querySelector('.sx-timeline img'), videos = [...document.querySelectorAll('video')];
    return image?.alt.endsWith(name) && image.complete && document.querySelector('.sx-name')?.title == name
        && videos.length && videos.every(video => video.readyState >= 2)
        && !document.body.innerText.includes('Working…');
}"""


def results(folder):
    """Two systems' `cloud`, and the same six times over, with a real soundtrack. The findings are made up."""
    rollouts = []
    for system in ("Self-Forcing", "LongLive"):
        for seconds in (30, 180):
            video = folder / f"{system}-{seconds}.mp4"
            picture = "-stream_loop", 5, "-i", MEDIA / f"drift/{system}/cloud.mp4"
            sound = "-stream_loop", 5, "-i", MEDIA / "soundtracks/real/thunder.mp4"
            ffmpeg(*picture, *sound, "-map", "0:v", "-map", "1:a", "-c", "copy", "-t", seconds, video)
            kinds = zip(itertools.cycle(["freeze", "dropout", "cut"]), range(4, seconds - 2, 7))
            findings = {
                "events": [(kind, at, at + 1, KINDS[kind]) for kind, at in kinds],
                "scores": {"Freeze": [0], "VQ": [(4 - part / 2, f"Reason {part}.") for part in range(6)]},
                "updates": [
                    {"prompt_id": f"P{n}", "start_s": n * seconds / 6, "prompt": "Next."} for n in range(1, 6)
                ],
                "boundaries": [frame / 16 for frame in range(9, 16 * seconds, 12)],
            }
            rollouts.append(
                rollout(system, f"cloud-{seconds}s", video=video, seconds=float(seconds), **findings)
            )
    return write_results(folder / "out", *rollouts)


def timed(label, action, wait):
    """CPU seconds are those of the kernel, the server and the browser together."""

    def cpu_s():
        return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children(recursive=True))

    started, used = time.perf_counter(), cpu_s()
    action()
    wait()
    print(
        f"{label}: {time.perf_counter() - started:.1f} s, {cpu_s() - used:.1f} CPU s, load {os.getloadavg()[0]:.1f}"
    )


def measure(folder, scratch):
    os.environ["STREAMAV_CACHE"] = str(scratch / "cache")
    with notebook_in_lab(scratch, results=str(results(scratch)), worst=0) as page:
        root = page.locator(".sx-root")
        rollouts, events = root.locator(".sx-list option"), root.locator(".sx-events tbody tr")
        page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status == 'idle'"
        )
        names = [", ".join(line.split()[1:3]) for line in rollouts.all_inner_texts()]
        for place, when in ((1, "next in the list"), (3, "out of order"), (2, "out of order"), (0, "again")):
            page.wait_for_timeout(4000)  # as a user watches the excerpt
            name = names[place]
            timed(
                f"{name}, {when}",
                rollouts.nth(place).click,
                lambda n=name: page.wait_for_function(READY, arg=n),
            )
        page.wait_for_timeout(1000)
        for place in (2, events.count() // 2):
            playing = root.locator("video").first.get_attribute("data-start")
            moved = root.locator(f"video:not([data-start='{playing}'])").first
            timed("jump to an event", events.nth(place).click, moved.wait_for)
        root.screenshot(path=folder / "whole.png")
        drawn = root.locator(".sx-axis").get_attribute("data-end")
        timed(
            "zoom",
            root.get_by_text("Zoom to").click,
            root.locator(f".sx-axis:not([data-end='{drawn}'])").wait_for,
        )
        root.screenshot(path=folder / "zoomed.png")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        measure(folder, Path(scratch))
