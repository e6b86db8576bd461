"""Videos in `<system>/[<seed>/]<case>.<ext>`, in one system's folder, or alone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from streamav_utils._inputs.manifest import Entry

VIDEO_SUFFIXES = {
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".webm",
    ".avi",
    ".ts",
    ".mpg",
    ".mpeg",
    ".flv",
    ".ogv",
    ".wmv",
    ".gif",
}
_SOUND_SUFFIXES = (".wav", ".WAV", ".flac")
_SEED_FOLDER = re.compile(r"seed[-_ =]?(\d+)", re.IGNORECASE)
_MAX_DEPTH = 2


def video_entry(path: Path, system: str, seed: str | None = None) -> tuple[str, Entry]:
    """A sound file of the same name beside the video is its sound."""
    sound = next(
        (sidecar for suffix in _SOUND_SUFFIXES if (sidecar := path.with_suffix(suffix)).is_file()), None
    )
    case_id = path.stem.strip() or path.name
    return str(path), Entry(
        model_id=system or "system", case_id=case_id, video_path=path, audio_path=sound, seed=seed
    )


def read_folder(root: Path, warnings: list[str]) -> list[tuple[str, Entry]]:
    """Every video under a folder. What is passed over is listed in `warnings`."""
    entries, others = [], []
    for path in _walk(root, 0):
        folders = path.relative_to(root).parts[:-1]
        # A dangling link is still a video that was meant to be there; it fails as its case.
        if path.is_dir() or path.suffix.lower() not in VIDEO_SUFFIXES:
            others.append(path)
            continue
        if not folders or (len(folders) == 1 and _SEED_FOLDER.fullmatch(folders[0])):
            folders = (root.name, *folders)
        system, *rest = folders
        seeds = [numbered[1] if (numbered := _SEED_FOLDER.fullmatch(name)) else name for name in rest]
        entries.append(video_entry(path, system, *seeds))
    used = {entry.audio_path for _, entry in entries}
    if skipped := [str(path.relative_to(root)) + "/" * path.is_dir() for path in others if path not in used]:
        more = f" and {len(skipped) - 10} more" if len(skipped) > 10 else ""
        warnings.append(
            f"skipped, as not a video at <system>/[<seed>/]<case>: {', '.join(skipped[:10])}{more}"
        )
    return entries


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    """Files, and the folders that are not entered: those too deep, and earlier results."""
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        path = folder / name
        if name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir() and depth < _MAX_DEPTH and not (path / "records" / ".lock").exists():
            yield from _walk(path, depth + 1)
        else:
            yield path
