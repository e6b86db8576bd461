"""Importing a user's modules again once they have been edited."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path

from streamav_utils.usercode.paths import PACKAGE, is_library, named_files, stamp, texts_in

_modules: set[str] = set()
_stamps: dict[Path, object] = {}


@contextmanager
def noting_imports() -> Iterator[None]:
    """Remember the user's modules that a block is the first to import, for `forget_edited_imports`."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in set(sys.modules) - before:
            file = Path(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "")
            if file.suffix != ".py" or not file.is_absolute():
                continue
            if not (is_library(str(file)) or file.is_relative_to(PACKAGE)):
                _modules.add(name)
                for path in {file, *named_files(texts_in({file}), file.parent)[0]}:
                    if stamp(path) and path.is_file():
                        _stamps.setdefault(path, stamp(path))


def forget_edited_imports() -> None:
    """If one of those modules has changed, or a file that it names and may have kept, all are imported afresh.

    Modules that the user's program imported for itself stay: replacing them would break its pickles.
    """
    if edited := [path for path, known in _stamps.items() if stamp(path) != known]:
        for path in edited:
            # Python trusts compiled code whose source has the same size, and time in whole seconds.
            with suppress(OSError):
                if path.suffix == ".py":
                    Path(cache_from_source(path)).unlink()
        for name in _modules:
            sys.modules.pop(name, None)
            package, _, member = name.rpartition(".")
            getattr(sys.modules.get(package), "__dict__", {}).pop(member, None)
        _modules.clear()
        _stamps.clear()
        invalidate_caches()
