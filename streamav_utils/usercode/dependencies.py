"""What a user's code reads besides its clip: files, folders, environment variables and libraries.

Python's audit hook reports the files that the code opens. It cannot see into native code, so code that both
names a file and uses a library that may read it unseen is run afresh each time. The files that it names then
tell its versions apart.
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
from streamav_utils.usercode.earlier_digests import format_2_digest
from streamav_utils.usercode.files import (
    PACKAGE,
    contains_project,
    content_digest,
    file_stamp,
    forget_edited_imports,
    is_library,
    named_files,
    recording_imports,
    string_literals,
)
from streamav_utils.usercode.fingerprint import Fingerprint

# Libraries whose reading the audit hook sees, since they open files through Python in the calling thread.
_AUDITED_LIBRARIES = {"numpy", "scipy", "pandas", "PIL", "torch", "streamav_utils", *sys.stdlib_module_names}
_AUDITED_LIBRARIES -= {"concurrent", "multiprocessing", "threading", "subprocess"}
_AUDITED_LIBRARIES -= {"ctypes", "dbm", "shelve", "sqlite3"}
# Their functions that read a file, or ask about one, without the hook's knowledge.
_UNAUDITED_FUNCTIONS = {"jit", "from_file", "read_hdf", "read_parquet", "probe", "system", "popen"}
_UNAUDITED_FUNCTIONS |= {"exists", "is_file", "isfile", "is_dir", "isdir", "stat", "getsize", "getmtime"}
_ENVIRONMENT_NAMES = {"environ", "getenv", "expandvars"}
# Audit events after which nobody can know what the code has read.
_OUTSIDE_EVENTS = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.spawn"}
_OUTSIDE_EVENTS |= {"socket.connect", "sqlite3.connect"}
_EVENTS = {"open", "os.listdir", "os.scandir", *_OUTSIDE_EVENTS}

# By the code's folder and digest.
_by_version: dict[tuple[Path, str], "Dependencies"] = {}
# By the id of a function's bytecode, which is held so that the id is not used again.
_watchers: dict[int, tuple[CodeType, WeakSet["Dependencies"]]] = {}
_thread = threading.local()


class Dependencies:
    """All that one version of a user's code has read so far, since it may keep any of it for later calls.

    Each dependency has a name and a state, which is a short digest. A name is like `variable HOME`,
    `library yaml`, `folder data`, `file ../head.npy` (from the code's folder) or `file ./head.npy` (from the
    working folder). So a project may move, and a copy of it is judged by its own files.

    `knowable` is False once the code may have read something that is not recorded here.
    """

    def __init__(self, code: Fingerprint) -> None:
        self.digest, self.names, self._home = code.digest, code.names, code.home
        self._format_2_digest = format_2_digest(code)
        self._sources = {Path(one.co_filename) for one in code.bytecodes}
        libraries = code.imported_in_functions - sys.stdlib_module_names
        self.may_import_torch = bool(libraries - (_AUDITED_LIBRARIES - {"torch"}))

        # An object that hides its content may have been made from any text in the source.
        texts = code.texts | (string_literals(self._sources) if code.opaque else set())
        reads_environment = not _ENVIRONMENT_NAMES.isdisjoint(code.names)
        variables = {text for text in texts if reads_environment and (text in os.environ or text.isupper())}
        texts |= {os.environ.get(name, "") for name in variables}
        self.knowable = not (code.opaque or reads_environment)

        files: set[Path] = set()
        guesses: set[Path] = set()
        if _may_read_unaudited(code):
            files, guesses = named_files(texts, self._home)
            self.knowable &= not (files or guesses or any("://" in text for text in texts))
        self._guessed = {self._name("file", path) for path in guesses - files}

        named = [self._name("file", path) for path in (files | guesses) - self._sources]
        named += [f"variable {name}" for name in variables] + [f"library {name}" for name in libraries]
        # `named` is what the code's text mentions. The other two are what it was seen to do.
        self.named = {name: self._state(name) for name in named}
        self._read: dict[str, str] = {}
        self._written: set[str] = set()

    def states(self) -> dict[str, str]:
        """Return the recorded state of each dependency. A file that the code writes is none."""
        return {name: state for name, state in (self.named | self._read).items() if name not in self._written}

    def depends_on(self) -> dict[str, str]:
        """Return a score's `depends_on`: a digest of each dependency, and of the code."""
        # A guessed file that lies beside an output, with the same suffix, is likely another output.
        outputs = {(path.parent, path.suffix) for path in map(Path, self._written.copy())}
        unlikely = {name for name in self._guessed if (Path(name).parent, Path(name).suffix) in outputs}
        states = {name: state for name, state in self.states().items() if name not in unlikely}
        earlier = {f"was {self._format_2_digest[:12]}": ""} if self._format_2_digest else {}
        return dict(sorted(states.items())) | {"code": self.digest[:12]} | earlier

    def receipt(self) -> Value:
        """Return what to cache with a value, so that `is_current` can later judge it."""
        knowable = self.knowable and self._written.isdisjoint(self._read.copy())
        return {"read": self.states() if knowable else None}

    def is_current(self, value: Value) -> bool:
        """Return whether a cached value may be reused. If so, what it was made from counts as read."""
        read = value.get("read")
        if read is None or not (self.knowable and self._unchanged(read)):
            return False
        self._read |= read
        return True

    def still_holds(self, fresh: "Dependencies") -> bool:
        """Return whether nothing recorded here has changed, and a fresh look at the code names nothing new."""
        return fresh.named.keys() <= self.named.keys() | self._written and self._unchanged(self.states())

    def include(self, other: "Dependencies") -> None:
        """Add the dependencies of a model's loader, which may have run for another metric."""
        self.knowable &= other.knowable
        for name, state in other.states().items():
            self._record_read(name, state)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wrap a call of the code. A named file that changes meanwhile counts as its output, such as a log."""
        before = {name: self._state(name) for name in self.named.keys() - self._written}
        try:
            with recording_imports():
                yield
        finally:
            self._written.update(name for name, state in before.items() if self._state(name) != state)

    def record_open(self, path: Path, flags: int) -> None:
        """Record that the code opened a file, with these flags of `os.open`."""
        if path in self._sources or _is_library_lookup(path):
            return
        name = self._name("file", path)
        if flags & (os.O_WRONLY | os.O_CREAT):
            self._written.add(name)
        if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._record_read(name, self._state(name))

    def record_listing(self, folder: Path) -> None:
        """Record that the code listed a folder."""
        # Results and notebooks come and go beside the code, which must not look like an edit.
        if contains_project(folder, self._home):
            self.knowable = False
        else:
            name = self._name("folder", folder)
            self._record_read(name, self._state(name))

    def _record_read(self, name: str, state: str) -> None:
        if self._read.setdefault(name, state) != state:  # values may rest on either content
            self._read[name] = digest([self._read[name], state])[:12]

    def _unchanged(self, states: Mapping[str, str]) -> bool:
        return all(self._state(name) == state for name, state in states.items())

    def _name(self, kind: str, path: Path) -> str:
        """Return the name under which a file or folder is recorded."""
        if not path.is_absolute():
            return f"{kind} ./{path.as_posix()}"
        with suppress(ValueError):  # it is on another drive
            path = Path(os.path.relpath(path, self._home))
        return f"{kind} {path.as_posix()}"

    def _state(self, name: str) -> str:
        """Return a short digest of a dependency as it is at this moment, or `none` if it is absent."""
        kind, _, which = name.partition(" ")
        if kind == "variable":
            return digest(os.environ.get(which))[:12]
        if kind == "library":
            return digest(_installed_versions(which))[:12]
        path = Path(which).absolute() if which.startswith("./") else self._home / which
        with suppress(OSError, ValueError):
            if kind == "folder":
                return digest(sorted({one.name for one in path.iterdir()} - {"__pycache__"}))[:12]
            if path.is_file():
                return content_digest(path)[:12]
        return "none"


def current_dependencies(*values: object) -> Dependencies:
    """Return the dependencies of some code, and start to watch what it reads.

    If the code or a dependency has changed, the record begins afresh and the code's own caches are emptied.
    """
    code = Fingerprint(*values)
    fresh, known = Dependencies(code), _by_version.get((code.home, code.digest))
    current = known if known and known.still_holds(fresh) else fresh
    _by_version[code.home, code.digest] = current
    _add_audit_hook()
    watchers = [_watchers.setdefault(id(one), (one, WeakSet()))[1] for one in code.bytecodes]
    # A cached helper would not open its files again, so a new watcher would never learn of them.
    if any(current not in watching for watching in watchers):
        for clear in code.cache_clearers:
            clear()
    for watching in watchers:
        watching.add(current)
    return current


def dependencies_for_run(tools: Tools, name: Hashable, *values: object) -> Dependencies:
    """Return `current_dependencies`, taken once in each run of the scorer."""

    def at_end(dependencies: Dependencies) -> None:
        # What the code changed as it ran, such as a counter, is no edit.
        after = Fingerprint(*values)
        _by_version.setdefault((after.home, after.digest), dependencies)

    tools.once_a_run("imports", forget_edited_imports)
    return tools.once_a_run(("dependencies", name), lambda: current_dependencies(*values), at_end)


def _may_read_unaudited(code: Fingerprint) -> bool:
    """Return whether some code could read a file without the audit hook's seeing it."""
    uses_unaudited = code.libraries - _AUDITED_LIBRARIES or code.names & _UNAUDITED_FUNCTIONS
    return bool(code.opaque or not code.bytecodes or uses_unaudited)


def _is_library_lookup(path: Path) -> bool:
    """Return whether a library is looking in a hidden folder for a key, or for what it has yet to download."""
    in_hidden_folder = any(re.match(r"\.\w", part) for part in path.parent.parts)
    return in_hidden_folder and (path.name == "token" or not file_stamp(path))


@cache
def _installed_versions(module: str) -> list[str]:
    return sorted(map(metadata.version, _distributions().get(module, ())))


_distributions = cache(metadata.packages_distributions)


@cache
def _add_audit_hook() -> None:
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    """Pass one of Python's audit events to those who watch the code that caused it."""
    if event not in _EVENTS or getattr(_thread, "auditing", False):
        return
    _thread.auditing = True  # recording a file opens it too
    try:
        caller = sys._getframe().f_back  # noqa: SLF001
        if not (caller and (watching := _watchers_of(caller))):
            return
        if event in _OUTSIDE_EVENTS:
            for dependencies in watching:
                dependencies.knowable = False
        elif path := _users_path(event, arguments, caller):
            for dependencies in watching:
                if event == "open":
                    dependencies.record_open(path, arguments[2])
                else:
                    dependencies.record_listing(path)
    finally:
        _thread.auditing = False


def _users_path(event: str, arguments: tuple[Any, ...], caller: FrameType) -> Path | None:
    """Return the path that an audit event opens or lists, or None if it is no input of the user's."""
    if isinstance(arguments[0], int):  # a file that is already open
        return None
    path = Path(os.fsdecode(arguments[0] or "."))
    if "importlib" in caller.f_code.co_filename:
        if event != "open" or arguments[2] & os.O_WRONLY:  # it seeks a module, or compiles one
            return None
        with suppress(ValueError):
            path = Path(source_from_cache(path))
    is_kernels = path.is_absolute() and path.parts[1:2] in (("proc",), ("sys",))
    return None if is_kernels or is_library(str(path)) else path


def _watchers_of(frame: FrameType | None) -> list[Dependencies]:
    """Return those who watch the nearest watched function on the stack."""
    while frame:
        code = frame.f_code
        if id(code) in _watchers:
            return list(_watchers[id(code)][1])
        # What this package reads, and what a library reads as it is imported, is not the user's doing.
        if is_library(code.co_filename) and (
            code.co_name == "<module>" or code.co_filename.startswith(str(PACKAGE))
        ):
            break
        frame = frame.f_back
    return []
