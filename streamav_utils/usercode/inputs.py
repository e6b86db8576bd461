"""What a user's code reads beside its clip: files, folders, environment variables and libraries.

A value is reused only if all that it was made from is known, and unchanged. Python's audit hook reports the
files that are opened. It cannot see into native code. So code that has both such a library and a file's name
is run afresh each time, and the files that it names tell its versions apart.
"""

import os
import re
import sys
import threading
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from importlib.util import source_from_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from weakref import WeakSet

from streamav_utils.cache import Value
from streamav_utils.features import Tools
from streamav_utils.files import digest
from streamav_utils.usercode.fingerprint import Fingerprint, format_2_digest
from streamav_utils.usercode.imports import forget_edited_imports, noting_imports
from streamav_utils.usercode.paths import (
    PACKAGE,
    content,
    is_around,
    is_library,
    named_files,
    stamp,
    texts_in,
)

# Libraries that open files through Python, in the calling thread, but for the functions below.
_SEEN_LIBRARIES = {"numpy", "scipy", "pandas", "PIL", "torch", "streamav_utils", *sys.stdlib_module_names}
_SEEN_LIBRARIES -= {"concurrent", "multiprocessing", "threading", "subprocess"}
_SEEN_LIBRARIES -= {"ctypes", "dbm", "shelve", "sqlite3"}
_UNSEEN_READERS = {"jit", "from_file", "read_hdf", "read_parquet", "probe", "system", "popen"}
_UNSEEN_READERS |= {"exists", "is_file", "isfile", "is_dir", "isdir", "stat", "getsize", "getmtime"}
_ENVIRONMENT = {"environ", "getenv", "expandvars"}
_OUTSIDE_EVENTS = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"}
_OUTSIDE_EVENTS |= {"socket.connect", "sqlite3.connect"}
_EVENTS = {"open", "os.listdir", "os.scandir", *_OUTSIDE_EVENTS}

_known: dict[tuple[Path, str], "Inputs"] = {}
_watchers: dict[int, tuple[CodeType, WeakSet["Inputs"]]] = {}
_thread = threading.local()


class Inputs:
    """All that one version of some code has read so far, since it may keep any of it for its later calls.

    An input's name is like `file ../head.npy`, from the code's folder, or like `file ./head.npy`, from the
    working folder. So a project may move, and a copy of it is judged by its own files.
    """

    def __init__(self, code: Fingerprint, earlier_digest: str | None) -> None:
        self._earlier = {f"was {earlier_digest[:12]}": ""} if earlier_digest else {}
        self.digest, self.names, self._home = code.digest, code.names, code.home
        self._sources = {Path(one.co_filename) for one in code.codes}
        imported = code.imported - sys.stdlib_module_names
        self.may_import_torch = bool(imported - (_SEEN_LIBRARIES - {"torch"}))
        texts = code.texts | (texts_in(self._sources) if code.opaque else set())
        from_environment = not _ENVIRONMENT.isdisjoint(code.names)
        variables = {text for text in texts if from_environment and (text in os.environ or text.isupper())}
        texts |= {os.environ.get(name, "") for name in variables}
        unseen = (
            code.opaque or not code.codes or code.libraries - _SEEN_LIBRARIES or code.names & _UNSEEN_READERS
        )
        files, guesses = named_files(texts, self._home) if unseen else (set(), set())
        has_source = unseen and (files or guesses or any("://" in text for text in texts))
        self._knowable = not (code.opaque or from_environment or has_source)
        self._guessed = {self._name("file", path) for path in guesses - files}
        named = [self._name("file", path) for path in (files | guesses) - self._sources]
        named += [f"variable {name}" for name in variables] + [f"library {name}" for name in imported]
        self._named = {name: self._state(name) for name in named}
        self._read: dict[str, str] = {}
        self._written: set[str] = set()

    def _name(self, kind: str, path: Path) -> str:
        if not path.is_absolute():
            return f"{kind} ./{path.as_posix()}"
        with suppress(ValueError):  # it is on another drive
            path = Path(os.path.relpath(path, self._home))
        return f"{kind} {path.as_posix()}"

    def _state(self, name: str) -> str:
        kind, _, which = name.partition(" ")
        if kind == "variable":
            return digest(os.environ.get(which))[:12]
        if kind == "library":
            return digest(_versions(which))[:12]
        path = Path(which).absolute() if which.startswith("./") else self._home / which
        with suppress(OSError, ValueError):
            if kind == "folder":
                return digest(sorted({one.name for one in path.iterdir()} - {"__pycache__"}))[:12]
            if path.is_file():
                return content(path)[:12]
        return "none"

    def _states(self) -> dict[str, str]:
        return {
            name: state for name, state in (self._named | self._read).items() if name not in self._written
        }

    def depends_on(self) -> dict[str, str]:
        """A digest of the code and of each input. A file beside one that the code writes is likely another output."""
        outputs = {(path.parent, path.suffix) for path in map(Path, self._written.copy())}
        unlikely = {name for name in self._guessed if (Path(name).parent, Path(name).suffix) in outputs}
        states = {name: state for name, state in self._states().items() if name not in unlikely}
        return dict(sorted(states.items())) | {"code": self.digest[:12]} | self._earlier

    def receipt(self) -> Value:
        """What to cache with a value, for `is_current`."""
        knowable = self._knowable and self._written.isdisjoint(self._read.copy())
        return {"read": self._states() if knowable else None}

    def is_current(self, value: Value) -> bool:
        """Whether a cached value may be reused. If so, what it was made from counts as read."""
        read = value.get("read")
        if read is None or not (self._knowable and self._unchanged(read)):
            return False
        self._read |= read
        return True

    def _unchanged(self, states: Mapping[str, str]) -> bool:
        return all(self._state(name) == state for name, state in states.items())

    def include(self, other: "Inputs") -> None:
        """Count what a loader read, perhaps for another metric."""
        self._knowable &= other._knowable
        for name, state in other._states().items():
            self._note(name, state)

    def _note(self, name: str, state: str) -> None:
        if self._read.setdefault(name, state) != state:  # values may rest on either content
            self._read[name] = digest([self._read[name], state])[:12]

    @contextmanager
    def running(self) -> Iterator[None]:
        """A call of the code. A named input that changes meanwhile is its output, such as a log."""
        before = {name: self._state(name) for name in self._named.keys() - self._written}
        try:
            with noting_imports():
                yield
        finally:
            self._written.update(name for name, state in before.items() if self._state(name) != state)

    def _observe(self, event: str, path: Path | None, flags: int) -> None:
        if path is None:
            self._knowable = False
        elif event != "open":
            # Results and notebooks come and go beside the code, which must not look like an edit.
            if is_around(path, self._home):
                self._knowable = False
            else:
                self._note(name := self._name("folder", path), self._state(name))
        elif path not in self._sources and not _is_housekeeping(path):
            name = self._name("file", path)
            if flags & (os.O_WRONLY | os.O_CREAT):
                self._written.add(name)
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self._note(name, self._state(name))


def current_inputs(*values: object) -> Inputs:
    """The inputs of some code as it is now. They begin afresh, and its caches are emptied, if one has changed."""
    code = Fingerprint(*values)
    inputs, known = Inputs(code, format_2_digest(code, *values)), _known.get((code.home, code.digest))
    if (
        known
        and inputs._named.keys() <= known._named.keys() | known._written
        and known._unchanged(known._states())
    ):
        inputs = known
    _known[code.home, code.digest] = inputs
    _add_audit_hook()
    watchers = [_watchers.setdefault(id(one), (one, WeakSet()))[1] for one in code.codes]
    if any(inputs not in watching for watching in watchers):
        for clear in code.cache_clearers:
            clear()
    for watching in watchers:
        watching.add(inputs)
    return inputs


def inputs_for_run(tools: Tools, name: Hashable, *values: object) -> Inputs:
    """`current_inputs`, taken once a run. What the code changes as it runs, such as a counter, is no edit."""

    def remember(inputs: Inputs) -> None:
        after = Fingerprint(*values)
        _known.setdefault((after.home, after.digest), inputs)

    tools.once_a_run("imports", forget_edited_imports)
    return tools.once_a_run(("inputs", name), lambda: current_inputs(*values), remember)


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or getattr(_thread, "auditing", False):
        return
    _thread.auditing = True
    try:
        frame = sys._getframe().f_back
        if not (frame and (watching := _watching(frame))):
            return
        path = None
        if event not in _OUTSIDE_EVENTS:
            if isinstance(arguments[0], int):  # a file that is already open
                return
            path = Path(os.fsdecode(arguments[0] or "."))
            if "importlib" in frame.f_code.co_filename:
                if event != "open" or arguments[2] & os.O_WRONLY:  # it seeks a module, or compiles one
                    return
                with suppress(ValueError):
                    path = Path(source_from_cache(path))
            if is_library(str(path)) or path.parts[1:2] in (("proc",), ("sys",)) and path.is_absolute():
                return
        for inputs in watching:
            inputs._observe(event, path, arguments[2] if event == "open" else 0)
    finally:
        _thread.auditing = False


def _is_housekeeping(path: Path) -> bool:
    """Whether a library is looking in a hidden folder for a key, or for what it has yet to download."""
    return any(re.match(r"\.\w", part) for part in path.parent.parts) and (
        path.name == "token" or not stamp(path)
    )


def _watching(frame: FrameType | None) -> list[Inputs]:
    """Those that use the nearest watched function on the stack. Our own work and a library's import are nobody's."""
    while frame:
        code = frame.f_code
        if id(code) in _watchers:
            return list(_watchers[id(code)][1])
        if is_library(code.co_filename) and (
            code.co_name == "<module>" or code.co_filename.startswith(str(PACKAGE))
        ):
            break
        frame = frame.f_back
    return []


@cache
def _versions(module: str) -> list[str]:
    return sorted(map(metadata.version, _distributions().get(module, ())))


_distributions = cache(metadata.packages_distributions)
