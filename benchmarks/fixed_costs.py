"""`streamav score` on ten systems of one tiny clip, where nearly all of the cost is the command's own."""

from pathlib import Path

from benchmarks._measure import ffmpeg, python_cost

_SYSTEMS = 10


def measure(scratch: Path) -> dict[str, float]:
    for number in range(_SYSTEMS):
        (folder := scratch / f"videos/system-{number}").mkdir(parents=True)
        pattern = f"testsrc2=size=128x72:rate=16:duration=6,hue=h={5 * number}*t"
        ffmpeg("-f", "lavfi", "-i", pattern, "-pix_fmt", "yuv420p", folder / "clip.mp4")
    imports_s = min(python_cost("-c", "import pandas, seaborn").cpu_s for _ in range(3))

    def ratio(name: str, *flags: str) -> float:
        options = ["--profile=laptop", "--metrics=NBC,ColourDrift", "--interval=3", "--chunks=9,12", *flags]
        options += [f"--out={scratch / name}", f"--cache={scratch / name}-cache"]
        return python_cost("-m", "streamav_utils", "score", scratch / "videos", *options).cpu_s / imports_s

    return {
        "import pandas, seaborn, CPU s": imports_s,
        "with --no-report, times that (target 3)": ratio("tables", "--no-report"),
        "with every notebook and the report, times that (target 20)": ratio("report"),
    }
