"""The three toy cases with their references, and the toy systems' videos for them, made at run time."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import PIL.Image

from streamav_utils.cases import Case, Script
from streamav_utils.files import atomic, bundled
from streamav_utils.generation import ToyGenerator, generate, record
from streamav_utils.longav.cases import load_scripts
from streamav_utils.longav.prompts import to_case
from streamav_utils.systems import System, load_system

TOY_SYSTEMS = ("toy-steady", "toy-drifting", "toy-glitchy")


def _dataset(folder: Path) -> dict[str, Script]:
    """Copy the model-written cases into a folder, and draw the image and the video that two of them start from."""
    shutil.copytree(
        bundled("params/scenarios/longav"), folder, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    image, video = folder / "I2AV/images/I2AV_toy.jpg", folder / "V2AV/videos/V2AV_toy.mp4"
    if not image.exists():
        with atomic(image) as scratch:
            frame = next(ToyGenerator().stream("A yellow box in a meadow.", 0)).frames[0]
            PIL.Image.fromarray(frame).save(scratch, quality=95)
    if not video.exists():
        with atomic(video) as scratch:
            record(
                ToyGenerator(),
                Case("reference", "A purple ball in a desert, and a drum.", duration_s=3),
                scratch,
            )
    return load_scripts(folder)


def toy_videos(folder: Path, systems: Iterable[System | str]) -> Path:
    """Make what is missing of the toy systems' videos, and return the folder to score."""
    cases = [to_case(script, "streaming") for script in _dataset(folder / "cases").values()]
    for system in map(load_system, systems):
        generate(system, cases, folder / "videos" / system.rollouts_folder.name)
    return folder / "videos"
