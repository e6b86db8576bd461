"""Which code is the user's own, and importing it again once it has been edited."""

import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path

PACKAGE = Path(__file__).parents[2]
_imported: dict[str, tuple[str, object]] = {}


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's, or this package's other than its formulas."""
    path = Path(file)
    if path.is_relative_to(PACKAGE):
        return not path.is_relative_to(PACKAGE / "metrics")
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    python = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith(("<frozen", "built-in"))
    return installed or python


def stamp(path: str | Path) -> tuple[int, ...] | None:
    """What changes when a file is written. None if there is no such file."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


@contextmanager
def noting_imports() -> Iterator[None]:
    """Remember the user's modules that a block is the first to import, for `forget_edited_imports`."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
            if Path(file).is_absolute() and not (is_library(file) or Path(file).is_relative_to(PACKAGE)):
                _imported[name] = file, stamp(file)


def forget_edited_imports() -> None:
    """If one of those modules was edited, all are imported afresh, since they may hold each other's parts.

    Modules that the user's program imported for itself stay: replacing them would break its pickles.
    """
    if edited := [file for file, known in _imported.values() if stamp(file) != known]:
        for file in edited:
            # Python trusts compiled code whose source has the same size, and time in whole seconds.
            with suppress(OSError):
                Path(cache_from_source(file)).unlink()
        for name in _imported:
            sys.modules.pop(name, None)
        _imported.clear()
        invalidate_caches()
