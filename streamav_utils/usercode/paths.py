"""Which files are the user's own, and which of them some code names."""

import ast
import linecache
import os
import re
import sysconfig
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from streamav_utils.files import file_digest

PACKAGE = Path(__file__).parents[1]
_FILE_NAME = re.compile(r"[\w./\\-]*\.[A-Za-z]\w*")


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Whether a file is Python's, an installed package's, or this package's other than its formulas."""
    path = Path(file)
    if path.is_relative_to(PACKAGE):
        return not path.is_relative_to(PACKAGE / "metrics") or path.name in ("clip.py", "definition.py")
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    python = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith(("<frozen", "built-in"))
    return installed or python


def stamp(path: str | Path) -> tuple[int, ...] | None:
    """What changes when a file is written. None if there is no such file."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def content(path: Path) -> str:
    """A file's digest. It is read again only once it has been written."""
    return _digest_once(path, stamp(path))


@lru_cache(maxsize=65536)
def _digest_once(path: Path, _stamp: object) -> str:
    return file_digest(path)


def named_files(texts: set[str], home: Path) -> tuple[set[Path], set[Path]]:
    """The paths that texts name, and those that native code may reach from them by a computed name.

    A text may name one alone, beside the code, or in a folder that other texts name. An absent file counts,
    since the code may look whether it is there.
    """
    names = {os.path.expanduser(text) for text in texts if re.fullmatch(r"[^\0\n]*\w.*", text[:4096])}  # noqa: PTH111
    names |= {name.lstrip("/\\") for name in names}
    endings = tuple(name for name in names if _FILE_NAME.fullmatch(name))
    named, places = {home / name for name in endings}, {home, Path()}
    for _depth in range(4):
        paths = {place / name for place in places for name in names}
        found = {path for path in paths if stamp(path) and not is_library(str(path))}
        places = set(filter(Path.is_dir, found - named))
        named |= found
    guessed = set()
    for folder in {home, *named}:
        whole = not (is_around(folder, home) or stamp(folder / "run.json"))
        with suppress(OSError):
            guessed |= {path for path in folder.iterdir() if whole or path.name.endswith(endings)}
    return named, guessed


def is_around(folder: Path, home: Path) -> bool:
    return any(inner.resolve().is_relative_to(folder.resolve()) for inner in (home, Path()))


def texts_in(sources: set[Path]) -> set[str]:
    """The texts of whole files or cells, where an object that hides its content was made from one of them."""
    texts = set()
    for source in sources:
        linecache.checkcache(str(source))
        with suppress(SyntaxError):
            nodes = ast.walk(ast.parse("".join(linecache.getlines(str(source)))))
            texts |= {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return texts
