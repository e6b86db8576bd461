"""CPU time and peak memory, child processes included, and the video that they are measured on."""

import os
import resource
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from imageio_ffmpeg import get_ffmpeg_exe

CASE_S = 180
CHECKLISTS: Any = {"video": {"scene": "Is it outdoors?"}, "audio": {"sound_source": "Is there thunder?"}}


class Cost(NamedTuple):
    cpu_s: float
    peak_mib: float


def cpu_clock() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def cpu_seconds(work: Callable[[], object]) -> float:
    before = cpu_clock()
    work()
    return cpu_clock() - before


def python_cost(*arguments: object) -> Cost:
    """The cost of a Python process of its own."""
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, process.args)
    return Cost(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    )


def ffmpeg(*arguments: object) -> None:
    command = [get_ffmpeg_exe(), "-v", "error", "-nostdin", "-y", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def bare_decode(video: Path) -> float:
    return min(cpu_seconds(lambda: ffmpeg("-i", video, "-f", "null", "-")) for _ in range(3))


def write_copies(video: Path, folder: Path, count: int) -> None:
    """Copy a video into a new folder, each time with a tag that makes it a different file to the cache."""
    folder.mkdir(parents=True)
    for number in range(count):
        ffmpeg("-i", video, "-c", "copy", "-metadata", f"title={number}", folder / f"{number}.mp4")


def made_up_footage(path: Path) -> Path:
    """10 s of a moving pattern with grain, and noise for sound, which cost about as much to decode as real footage."""
    picture, sound = "testsrc2=size=832x480:rate=16,noise=alls=4:allf=t", "anoisesrc=color=pink:seed=1"
    ffmpeg("-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound, "-ac", 2, "-t", 10, "-crf", 20, path)
    return path


def make_case(picture: Path, sound: Path, video: Path) -> Path:
    """180 s of looped footage, 832x480 at 16 fps, with sound."""
    looped = [word for path in (picture, sound) for word in ("-stream_loop", -1, "-i", path)]
    looped += ["-map", "0:v:0", "-map", "1:a:0"]
    encoding = ["-c:v", "libx264", "-preset", "veryfast", "-crf", 20, "-pix_fmt", "yuv420p", "-c:a", "aac"]
    ffmpeg(*looped, "-t", CASE_S, "-vf", "fps=16,scale=832:480", *encoding, video)
    return video
