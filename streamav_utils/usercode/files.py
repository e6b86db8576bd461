"""The user's own files: running one, finding those that its code names, and noticing edits to them."""

import ast
import linecache
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib import invalidate_caches
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any

from streamav_utils.errors import InputError
from streamav_utils.files import digest, file_digest
from streamav_utils.messages import suggestion

PACKAGE = Path(__file__).parents[1]
_FILE_NAME = re.compile(r"[\w./\\-]*\.[A-Za-z]\w*")
# The user's modules that their metrics imported, and how those and the files that they name were then.
_modules: set[str] = set()
_stamps: dict[Path, object] = {}


def run_file(path: Path) -> dict[str, Any]:
    """Run a user's file and return its variables. Raises `InputError`.

    It is read afresh each time, so an edit counts without restarting the kernel.
    """
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    module = ModuleType(f"_streamav_file_{digest(str(path))[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # It may import the files beside it, as a script may.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    forget_edited_imports()
    try:
        with recording_imports():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} could not be run: {explain(error)}") from None
    return vars(module)


def no_such_name(path: Path, name: str, kind: str, known: Collection[str]) -> InputError:
    """Return the error for a `file.py:Name` whose file has no such name."""
    return InputError(f"{path.name} has no {kind} named {name!r}; {suggestion(name, known, 'it has')}")


def explain(error: BaseException) -> str:
    """Return an error in one line, with the last line of the user's own code that it passed through."""
    cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    linecache.checkcache()
    steps = traceback.extract_tb(error.__traceback__)[1:]
    for step in [step for step in steps if not is_library(step.filename)][-1:]:
        in_cell = "ipykernel_" in step.filename or step.filename.startswith("<")
        place = "its cell" if in_cell else Path(step.filename).name
        cause += f" ({place}, line {step.lineno}, in {step.name}{f': {step.line}' if step.line else ''})"
    return cause


@contextmanager
def recording_imports() -> Iterator[None]:
    """Record the user's modules that a block is the first to import, for `forget_edited_imports`."""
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
                for path in {file, *named_files(string_literals({file}), file.parent)[0]}:
                    if file_stamp(path) and path.is_file():
                        _stamps.setdefault(path, file_stamp(path))


def forget_edited_imports() -> None:
    """Drop the recorded modules if one has changed, or a file that it names, so that all are imported afresh.

    Modules that the user's program imported for itself stay: replacing them would break its pickles.
    """
    edited = [path for path, known in _stamps.items() if file_stamp(path) != known]
    if not edited:
        return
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


@lru_cache(maxsize=4096)
def is_library(file: str) -> bool:
    """Return whether a file is Python's, an installed package's or this package's.

    This package's formulas count as the user's, so that a metric that calls one follows its changes.
    """
    path = Path(file)
    if path.is_relative_to(PACKAGE):
        # `Clip`, `Result` and `@metric` are no formulas.
        return not path.is_relative_to(PACKAGE / "metrics") or path.name in ("clip.py", "definition.py")
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    python = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith(("<frozen", "built-in"))
    return installed or python


def file_stamp(path: str | Path) -> tuple[int, ...] | None:
    """Return a file's inode, size and times, which change when it is written, or None if it is absent."""
    with suppress(OSError, ValueError):
        status = Path(path).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def content_digest(path: Path) -> str:
    """Return a digest of a file's content. The file is read again only after it has been written."""
    return _digest_once(path, file_stamp(path))


@lru_cache(maxsize=65536)
def _digest_once(path: Path, _stamp: object) -> str:
    return file_digest(path)


def named_files(texts: set[str], home: Path) -> tuple[set[Path], set[Path]]:
    """Return the paths that texts name, and the other files that the code may reach by a computed name.

    A text may be a path from the working folder, from the code's folder (`home`), or from a folder that other
    texts name. An absent file counts, since the code may look whether it is there.
    """
    names = {os.path.expanduser(text) for text in texts if re.fullmatch(r"[^\0\n]*\w.*", text[:4096])}  # noqa: PTH111
    names |= {name.lstrip("/\\") for name in names}
    endings = tuple(name for name in names if _FILE_NAME.fullmatch(name))
    named, places = {home / name for name in endings}, {home, Path()}
    for _depth in range(4):  # texts may be the parts of one path
        paths = {place / name for place in places for name in names}
        found = {path for path in paths if file_stamp(path) and not is_library(str(path))}
        places = set(filter(Path.is_dir, found - named))
        named |= found
    guessed = set()
    for folder in {home, *named}:
        # Of the project's own folder, or a results folder, only files that end like a text count.
        every_file = not (contains_project(folder, home) or file_stamp(folder / "run.json"))
        with suppress(OSError):
            guessed |= {path for path in folder.iterdir() if every_file or path.name.endswith(endings)}
    return named, guessed


def contains_project(folder: Path, home: Path) -> bool:
    """Return whether a folder is, or contains, the code's folder (`home`) or the working folder."""
    return any(inner.resolve().is_relative_to(folder.resolve()) for inner in (home, Path()))


def string_literals(sources: set[Path]) -> set[str]:
    """Return every string that is written in these source files or notebook cells."""
    texts = set()
    for source in sources:
        linecache.checkcache(str(source))
        with suppress(SyntaxError):
            nodes = ast.walk(ast.parse("".join(linecache.getlines(str(source)))))
            texts |= {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    return texts
