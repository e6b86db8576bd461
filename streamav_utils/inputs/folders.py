"""Finding videos in `<system>/[<step>/][<seed>/]<case>.<ext>`, in one system's folder, or alone."""

# Unlike pathlib's tests, those of os.path are false for what cannot be read, and do not raise.
# ruff: noqa: PTH110, PTH112

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image

from streamav_utils.errors import InputError
from streamav_utils.inputs.case_records import VIDEO_SUFFIXES, loose_id
from streamav_utils.inputs.manifest import Entry
from streamav_utils.messages import some
from streamav_utils.rollouts import name_at_step

_SOUND_SUFFIXES = (".wav", ".WAV", ".flac", ".FLAC")
_SEED_FOLDER = re.compile(r"seed[-_ =]?(\d+)", re.IGNORECASE)
_STEP_FOLDER = re.compile(
    r"(?:(?:global|checkpoint|ckpt)[-_]?)?(?:steps?|checkpoint|ckpt|iter|iteration|(?<=[-_])model)[-_ =]?(\d+)(k?)",
    re.IGNORECASE | re.ASCII,
)
_NUMBERED_PICTURE = re.compile(r"(.*?)(\d+)(\.(?:png|jpe?g|bmp|tiff?|webp))", re.IGNORECASE)
# ComfyUI's VideoHelperSuite and HunyuanVideo-Foley save the video with sound beside the mute one.
_WITH_SOUND = re.compile(r"(?<=.)(-audio|_with_audio)$")
_FEWEST_FRAMES = 8
_MAX_DEPTH = 2
_FRAMES = "skipped, as a folder of frames"


def sound_beside(video: Path) -> Path | None:
    """Return the WAV or FLAC file that has a video's name and so replaces its own sound, or None."""
    return next(filter(os.path.isfile, map(video.with_suffix, _SOUND_SUFFIXES)), None)


def is_video(path: Path) -> bool:
    """Return whether a file is a video by its suffix. A WebP or PNG file must also be animated."""
    suffix = path.suffix.lower()
    if suffix not in (".webp", ".png"):
        return suffix in VIDEO_SUFFIXES
    try:
        with Image.open(path) as picture:
            return getattr(picture, "is_animated", False)
    except (OSError, Image.DecompressionBombError):
        return suffix == ".webp"  # damaged, so it fails as its case


def is_results_folder(folder: Path) -> bool:
    """Return whether this package has written results into a folder."""
    return os.path.exists(folder / "records" / ".lock")


def step_of(folder_name: str) -> int | None:
    """Return the training step in a name like `step_500`, `checkpoint-1000` or `iter_20k`, or None."""
    found = _STEP_FOLDER.fullmatch(folder_name)
    return int(found[1]) * (1000 if found[2] else 1) if found else None


def name_list(names: Iterable[object], most: int = 10) -> str:
    """Return the first few names for a message, with any bytes that are not UTF-8 shown as escapes."""
    return some((os.fsencode(str(name)).decode(errors="backslashreplace") for name in names), most)


def video_entry(path: Path, root: Path) -> tuple[str, Entry]:
    """Return a video's path as text, and its entry with the system, step and seed of its folders under `root`."""
    folders = path.relative_to(root).parts[:-1]
    steps = [step for name in (root.name, *folders) if (step := step_of(name)) is not None]
    others = [name for name in folders if step_of(name) is None]
    only_seed = len(others) == 1 and _SEED_FOLDER.fullmatch(others[0])
    if not others or only_seed or others[0] != folders[0]:  # the root is the system's own folder
        folders = (root.name if step_of(root.name) is None else root.parent.name, *folders)
    system, rest = folders[0].strip() or "system", folders[1:]
    if not _is_utf8(system + path.name):
        raise InputError(f"{name_list([path])}: its name or its folder's is not UTF-8; rename it")
    seeds = [found[1] if (found := _SEED_FOLDER.fullmatch(n)) else n for n in rest if step_of(n) is None]
    return str(path), Entry(
        model_id=name_at_step(system, steps[-1]) if steps else system,
        case_id=path.stem.strip() or path.name,
        video_path=path,
        audio_path=sound_beside(path),
        seed="-".join(seeds) or None,
    )


def read_folder(root: Path, case_ids: Iterable[str], warnings: list[str]) -> list[tuple[str, Entry]]:
    """Return the `video_entry` of every video under a folder. What is passed over is listed in `warnings`."""
    skipped: dict[str, list[Path]] = defaultdict(list)
    videos = list(_walk(root, 0, skipped))
    renamed = _copies_with_sound({video.stem for video in videos}, case_ids)
    replaced = {(video.parent, renamed[video.stem]) for video in videos if video.stem in renamed}
    twins = {video for video in videos if (video.parent, video.stem) in replaced}
    skipped["skipped, as the same video is there with sound"] += sorted(twins)
    entries = [video_entry(video, root) for video in videos if video not in twins]
    for _, entry in entries:
        entry.case_id = renamed.get(entry.case_id, entry.case_id)
    used = {entry.audio_path for _, entry in entries}
    for reason, paths in skipped.items():
        if names := [f"{p.relative_to(root)}{'/' * os.path.isdir(p)}" for p in paths if p not in used]:
            warnings.append(f"{reason}: {name_list(names)}")
    return entries


def mute_name(stem: str) -> str:
    """Return a file's stem without the ending that marks a copy with sound."""
    return _WITH_SOUND.sub("", stem)


def _copies_with_sound(stems: set[str], case_ids: Iterable[str]) -> dict[str, str]:
    """Map the stem of each copy with sound to its mute video's or case's name. A case's own id is no copy."""
    ids = set(map(loose_id, case_ids))
    return {
        stem: mute
        for stem in stems
        if (mute := mute_name(stem)) != stem
        and loose_id(stem) not in ids
        and (mute in stems or loose_id(mute) in ids)
    }


def _is_utf8(name: str) -> bool:
    return not re.search("[\ud800-\udfff]", name)


def _walk(folder: Path, depth: int, skipped: dict[str, list[Path]]) -> Iterator[Path]:
    """Yield the videos in a folder and below it, and add everything else to `skipped` under its reason.

    A dangling link counts as a video: it was meant to be there, and fails as its case.
    """
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        skipped[f"skipped, as it cannot be read ({error.strerror})"].append(folder)
        return
    if advice := _frames_advice(folder, paths):
        advised = any(reason.startswith(_FRAMES) for reason in skipped)  # one command is enough
        skipped[_FRAMES if advised else advice].append(folder)
        return
    for path in paths:
        name, is_folder = path.name, os.path.isdir(path)
        if name.startswith(("._", "__MACOSX")):
            continue
        if name.startswith(".") and (is_folder or path.suffix.lower() not in VIDEO_SUFFIXES):
            if is_folder and any(inside.suffix.lower() in VIDEO_SUFFIXES for inside in path.glob("[!.]*")):
                skipped["skipped, as a hidden folder"].append(path)
        elif not _is_utf8(name):
            skipped["skipped, as the name is not UTF-8 (rename it)"].append(path)
        elif is_folder and depth < _MAX_DEPTH + _has_step(path, depth) and not is_results_folder(path):
            yield from _walk(path, depth + 1, skipped)
        elif not is_folder and is_video(path):
            yield path
        else:
            skipped["skipped, as not a video at <system>/[<seed>/]<case>"].append(path)


def _has_step(folder: Path, depth: int) -> bool:
    """Return whether a step's folder lies below the system's on this path, which allows one more level."""
    return any(step_of(name) is not None for name in folder.parts[len(folder.parts) - depth :])


def _frames_advice(folder: Path, paths: list[Path]) -> str | None:
    """Return advice on making a video from a folder of numbered stills, or None for any other folder."""
    frames = [found for path in paths if (found := _NUMBERED_PICTURE.fullmatch(path.name))]
    if len(frames) < _FEWEST_FRAMES or is_video(folder / frames[0][0]):
        return None
    other_videos = VIDEO_SUFFIXES - {frames[0][3].lower()}  # the frames may be WebP themselves
    if any(path.suffix.lower() in other_videos or os.path.isdir(path) for path in paths):
        return None
    prefix, digits, suffix = min(frames, key=lambda found: int(found[2])).groups()
    pattern = str(folder / prefix).replace("%", "%%") + "/" * (not prefix) + f"%0{len(digits)}d{suffix}"
    command = f"ffmpeg -framerate FPS -start_number {int(digits)} -i {shlex.quote(pattern)} -c:v ffv1 "
    return (
        f"{_FRAMES}; make a lossless video of it with `{name_list([command + shlex.quote(f'{folder}.mkv')])}`"
    )


def check_out(source: str | Path, out: str | Path) -> None:
    """Refuse a results folder that would hide videos, or be mistaken for a system, when the source is next read."""
    root, folder = Path(source).expanduser().resolve(), Path(out).expanduser().resolve()
    if root == folder:
        raise InputError("the results folder must not be the source folder, which is never written to")
    for system in root.glob("*"):
        inside = os.path.isdir(system) and folder.is_relative_to(system.resolve())
        if inside and not is_results_folder(system) and any(_walk(system, 1, defaultdict(list))):
            raise InputError(
                f"the results folder {out} is within {system.name}/, which holds videos to score; "
                "choose one outside it"
            )
