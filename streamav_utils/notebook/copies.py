"""Which file a notebook's name means: the user's edited copy in `./notebooks`, else the bundled one."""

import json
from pathlib import Path
from typing import Any

from streamav_utils.errors import InputError
from streamav_utils.files import bundled
from streamav_utils.own_files import OwnFiles

_BY_PAPERMILL = {"injected-parameters", "papermill-error-cell-tag"}


def shipped(name: str) -> Path:
    return bundled(f"notebooks/{name}.ipynb")


def edited_copy(name: str) -> Path | None:
    """A copy that was only run, or that we executed into `--out .`, does not count as edited."""
    path = Path(f"notebooks/{name}.ipynb")
    if not path.is_file():
        return None
    try:
        tags = {tag for cell in _cells(path) for tag in _tags(cell)}
        if sources(path) == sources(shipped(name)):
            return None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a readable notebook; mend it, or delete it to use ours") from None
    # What an earlier release executed here differs from our notebook too.
    if tags & _BY_PAPERMILL and (not Path("run.json").is_file() or OwnFiles(".").owns(path)):
        return None
    if "parameters" not in tags:
        raise InputError(f"{path} has no cell tagged `parameters`; tag it again, or delete it to use ours")
    return path


def sources(path: Path) -> list[str]:
    """The text of each cell that has any, but for those that papermill added."""
    written = ("".join(cell["source"]).strip() for cell in _cells(path) if not _tags(cell) & _BY_PAPERMILL)
    return list(filter(None, written))


def _tags(cell: dict[str, Any]) -> set[str]:
    return set(cell["metadata"].get("tags", ()))


def _cells(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_bytes())["cells"]
