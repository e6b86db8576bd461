"""`make bench`: each figure is a ratio of times, or of memory, within one run."""

import argparse
import importlib
import inspect
import tempfile
from pathlib import Path

from benchmarks._measure import made_up_footage, make_case

_PARTS = (
    "media_work",
    "fixed_costs",
    "forward_passes",
    "feeding",
    "throughput",
    "laptop_run",
    "long_video",
    "vbench_long",
    "scale",
    "analyses",
)
_FOOTAGE = Path("../shared/media")
_PICTURE, _SOUND = _FOOTAGE / "drift/LongLive/cloud.mp4", _FOOTAGE / "soundtracks/real/thunder.mp4"

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
parser.add_argument("--device", default="auto", help="where the models of `throughput` run")
parser.add_argument(
    "--synthetic",
    action="store_true",
    help="give `throughput` made-up weights of full size, and download none",
)
parser.add_argument("--picture", type=Path, help="footage to loop")
parser.add_argument("--sound", type=Path, help="sound to loop")
args = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    video = Path(folder) / "case.mp4"
    for name in args.only:
        measure = importlib.import_module(f"benchmarks.{name}").measure
        wanted = inspect.signature(measure).parameters
        if "video" in wanted and not video.exists():
            picture, sound = _PICTURE, _SOUND
            if not (_FOOTAGE.is_dir() or (args.picture and args.sound)):
                print(f"There is no {_FOOTAGE}, so footage that you have not named is made up.")
                picture = sound = made_up_footage(Path(folder) / "made-up.mp4")
            make_case(args.picture or picture, args.sound or sound, video)
        inputs = vars(args) | {"video": video, "scratch": Path(tempfile.mkdtemp(dir=folder))}
        print(name, flush=True)
        for label, figure in measure(**{key: inputs[key] for key in inputs if key in wanted}).items():
            print(f"  {label}: {figure:.2f}", flush=True)
