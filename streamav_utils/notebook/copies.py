"""The user's own copies of the notebooks: making them, and using those that were edited."""

import json
import shutil
from pathlib import Path
from typing import Any

from streamav_utils.errors import InputError
from streamav_utils.files import bundled, digest
from streamav_utils.own_files import OwnFiles

_PAPERMILL_TAGS = {"injected-parameters", "papermill-error-cell-tag"}
_RELEASED = Path(__file__).with_name("released.json")
"""For each earlier release, a digest of each notebook's cells, by which an unedited copy is known."""

IF_FROM_EARLIER_RELEASE = (
    "If this notebook was copied from an earlier release, rename it to keep your changes, run `streamav init` "
    "for the current one, and make your changes again there."
)


def copy_bundled(folder: Path) -> int:
    """Copy the notebooks and params into `folder`, and return how many files were there already and are kept."""
    kept = []

    def copy_new(source: str, target: str) -> None:
        if Path(target).exists():
            kept.append(target)
        else:
            shutil.copyfile(source, target)

    hidden = shutil.ignore_patterns(".*", "__pycache__")
    for name in ("notebooks", "params"):
        shutil.copytree(
            bundled(name), folder / name, ignore=hidden, copy_function=copy_new, dirs_exist_ok=True
        )
    return len(kept)


def chosen_notebook(name: str) -> Path:
    """Return the file to run for a notebook's name: the user's edited copy, which is announced, or else ours."""
    if edited := edited_copy(name):
        print(f"Using your edited {edited}.")
    return edited or shipped(name)


def notebook_file(name: str) -> Path:
    """Return the file of a notebook that is running, which is taken to be the user's copy if that is edited."""
    try:
        return edited_copy(name) or shipped(name)
    except (InputError, FileNotFoundError):
        return Path(f"notebooks/{name}.ipynb")


def shipped(name: str) -> Path:
    """Return the path of the notebook that comes with the package."""
    return bundled(f"notebooks/{name}.ipynb")


def edited_copy(name: str) -> Path | None:
    """Return the user's copy of a notebook in `./notebooks`, or None if there is none or it is unedited.

    A copy that was only run, that is just as an earlier release made it, or that we executed into `--out .`,
    does not count as edited.
    """
    path = Path(f"notebooks/{name}.ipynb")
    if not path.is_file():
        return None
    try:
        tags = {tag for cell in _cells(path) for tag in _tags(cell)}
        released = (digests.get(name) for digests in json.loads(_RELEASED.read_bytes()).values())
        if digest(cell_sources(path))[:16] in (digest(cell_sources(shipped(name)))[:16], *released):
            return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a readable notebook; mend it, or delete it to use ours") from None
    # What an earlier release executed here differs from our notebook too.
    if tags & _PAPERMILL_TAGS and (not Path("run.json").is_file() or OwnFiles(".").owns(path)):
        return None
    if "parameters" not in tags:
        raise InputError(f"{path} has no cell tagged `parameters`; tag it again, or delete it to use ours")
    return path


def cell_sources(path: Path) -> list[str]:
    """Return the text of each cell, leaving out empty cells and those that papermill added."""
    written = ("".join(cell["source"]).strip() for cell in _cells(path) if not _tags(cell) & _PAPERMILL_TAGS)
    return list(filter(None, written))


def _tags(cell: dict[str, Any]) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


def _cells(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_bytes())["cells"]
