"""A digest of a function and of all that it uses, so that an edit to any of it changes the cache key.

The user's own code is followed, by its bytecode: a comment, or a move to another cell or file, changes
nothing. An installed library counts as its name and version.
"""

import copyreg
import dis
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from streamav_utils.files import digest
from streamav_utils.usercode.files import is_library, recording_imports

_RANDOM_GENERATORS = {"Generator", "RandomState", "Random"}  # an unseeded one differs in every process
_CLASS_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"}
_CLASS_BOOKKEEPING |= {
    "__annotate_func__",
    "__annotations_cache__",
    "__static_attributes__",
    "__classdictcell__",
}
# Stored digests name the module in which release 2 had each documented class and function.
_RELEASED_AS = {
    "streamav_utils.metrics.clip": "streamav_utils._evaluators.own.clip",
    "streamav_utils.metrics.definition": "streamav_utils._evaluators.own.definition",
    "streamav_utils.media.arrays": "streamav_utils.media._arrays",
    "streamav_utils.scoring.scorer": "streamav_utils.scorer",
    "streamav_utils.store.results": "streamav_utils.store",
}
# These reach code by a name that is computed, which cannot be followed.
_BY_COMPUTED_NAME = {"eval", "exec", "globals", "__import__"}


class Fingerprint:
    """A digest of some functions or other values, and what was found while following all that they use.

    Attributes:
        digest: What changes when any of it is edited.
        home: The folder of the first value's file.
        bytecodes: The user's own functions that were followed.
        names: Every variable and attribute that those mention.
        texts: Every string and path that they hold, any of which may name a file.
        libraries: The installed libraries that they use.
        imported_in_functions: Those of the libraries that are imported only when a function runs.
        cache_clearers: The `cache_clear` of each `functools` cache among them.
        opaque: Whether they use something that the digest cannot cover, such as `eval` or an open file.
    """

    def __init__(self, *values: object) -> None:
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self.bytecodes: list[CodeType] = []
        self.libraries: set[str] = set()
        self.imported_in_functions: set[str] = set()
        self.cache_clearers: list[Callable[[], object]] = []
        self.opaque = False
        self._keys: set[str] = set()
        self.values, self.home = values, _home_of(values[0])
        functions = (value for value in values if isinstance(value, FunctionType))
        self._own_files = {function.__code__.co_filename for function in functions}
        # Holding the objects keeps their ids from being used again.
        self._seen: dict[int, tuple[object, str]] = {}
        self.digest = self._digest(values)
        self.texts -= self._keys  # a key such as `weights` is a field's name, and not a file's
        self.opaque |= "import_module" in self.names

    def _digest(self, value: Any) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # for an object that contains itself
            self._seen[id(value)] = value, digest(self._describe(value))
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> object:
        """Return what stands for a value in its digest. Stored scores depend on every detail of this."""
        if isinstance(value, str | Path):
            self.texts.add(str(value))
            return self._describe_text(str(value))
        if value is None or isinstance(value, int | float | complex):
            return repr(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if isinstance(value, MappingProxyType) and value:
            value = dict(value)
        if type(value) is dict:
            self._keys.update(key for key in value if isinstance(key, str) and key.isidentifier())
        if type(value) in (list, tuple, dict):
            return [self._digest(item) for item in (value.items() if type(value) is dict else value)]
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [value.shape, str(value.dtype), self._digest(content)]
        if (torch := sys.modules.get("torch")) and torch.is_tensor(value):
            return self._describe(value.detach().cpu().double().numpy())
        # The user's functions, classes and modules count by their content, and a library's by their names.
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            self.bytecodes.append(value)
            return self._digest((value.co_code, value.co_exceptiontable, value.co_consts, value.co_names))
        if isinstance(value, FunctionType) and self._is_own(value.__code__.co_filename):
            return self._digest(
                (value.__code__, value.__defaults__, value.__kwdefaults__, self._variables_and_imports(value))
            )
        if isinstance(value, type) and self._is_own(_file_of(value.__module__)):
            members = {name: item for name, item in vars(value).items() if name not in _CLASS_BOOKKEEPING}
            return self._digest((value.__bases__, sorted(members.items())))
        if self._is_own_module(value):
            return self._digest(sorted(item for item in vars(value).items() if not item[0].startswith("__")))
        if isinstance(value, ModuleType) or value is os.environ:
            return self._describe_library(getattr(value, "__name__", "os"))
        if isinstance(value, type):
            return [self._describe_library(value.__module__), value.__qualname__]
        if isinstance(value, property):
            return self._digest(value.fget)
        return self._describe_object(value)

    def _describe_text(self, text: str) -> object:
        return [_portable_text(text, self.home), None]  # stored digests have this shape

    def _describe_object(self, value: Any) -> object:
        """Describe any other object by what pickle would save of it."""
        with suppress(Exception):  # any object may be here, and a lock or an open file has no state to tell
            # A decorator such as `functools.cache` or `torch.no_grad` hides the user's function.
            if wrapped := getattr(value, "__wrapped__", None):
                self.cache_clearers += [value.cache_clear] if hasattr(value, "cache_clear") else []
                return self._digest(wrapped)
            if isinstance(value, FunctionType):
                return [self._describe_library(value.__module__), value.__qualname__]
            if isinstance(value, BuiltinFunctionType):
                self._describe_library(value.__module__)
            if type(value).__name__ in _RANDOM_GENERATORS:
                self.opaque = True
                return type(value).__name__
            reduce = copyreg.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
            return self._digest([list(part) if isinstance(part, Iterator) else part for part in recipe])
        # Descriptors and locks hide nothing that a value could depend on.
        empty = hasattr(type(value), "__get__") or isinstance(value, MappingProxyType)
        self.opaque |= not (empty or type(value).__module__ in ("_abc", "_thread"))
        return self._digest(type(value))

    def _variables_and_imports(self, function: FunctionType) -> list[tuple[str, object]]:
        """Return the variables that a function reads and the modules that it imports, each with its name."""
        steps = [step for step in _instructions(function.__code__) if step.opname != "EXTENDED_ARG"]
        known = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                known[name] = cell.cell_contents
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        read.update(function.__code__.co_freevars)
        self.opaque |= not _BY_COMPUTED_NAME.isdisjoint(read)
        imported: dict[str, object] = {}
        # The two instructions before an import load its level and the names that it takes.
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                imported[step.argval] = self._import(function, step.argval, members.argval, level.argval)
        mentioned = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        uses = [*((name, known[name]) for name in sorted(read & known.keys())), *sorted(imported.items())]
        return [(name, self._used_members(value, mentioned)) for name, value in uses]

    def _used_members(self, value: object, mentioned: list[str]) -> object:
        """Return the members of a user's module that a function mentions, or else the value as it is."""
        if not self._is_own_module(value) or "getattr" in mentioned:
            return value
        members = {name: vars(value)[name] for name in mentioned if name in vars(value)}
        rest = [name for name in mentioned if name not in members]
        return {name: self._used_members(member, rest) for name, member in members.items()} or value

    def _import(self, function: FunctionType, name: str, members: Any, level: int) -> object:
        """Import a module of the user's that a function imports. A library is only noted, not imported."""
        top = name.partition(".")[0]
        try:
            if not (level or any(map(self._is_own, _module_paths(top)))):
                self.imported_in_functions.add(top)
                self.libraries.add(top)
                return []
            with recording_imports():
                return __import__(name, function.__globals__, None, members, level)
        except (Exception, SystemExit):  # the function may yet make it importable, or will fail on it itself
            self.opaque = True
            return []

    def _describe_library(self, module: str | None) -> list[str]:
        """Note that a library is used, and return its module's name and its version."""
        top = str(module).partition(".")[0]
        self.libraries.add(top)
        return [
            _RELEASED_AS.get(str(module), str(module)),
            str(getattr(sys.modules.get(top), "__version__", "")),
        ]

    def _is_own_module(self, value: object) -> bool:
        return isinstance(value, ModuleType) and self._is_own(_file_of(value.__name__))

    def _is_own(self, file: str) -> bool:
        return file in self._own_files or not is_library(file)


def _home_of(value: Any) -> Path:
    """Return the folder of the file that defines a value. A notebook has no file, and works in its own folder."""
    if isinstance(value, FunctionType):
        file = Path(value.__globals__.get("__file__", ""))
    else:
        file = Path(_file_of(getattr(value, "__module__", "")))
    return (file.parent if file.name and not is_library(str(file)) else Path()).absolute()


def _module_paths(module: str) -> list[str]:
    """Return where a top-level module is, without importing it. Raises `ModuleNotFoundError`."""
    if module in sys.modules:  # a library that loads lazily may have dropped its spec
        return list(getattr(sys.modules[module], "__path__", None) or [_file_of(module)])
    if not (spec := importlib.util.find_spec(module)):
        raise ModuleNotFoundError(module)
    return list(spec.submodule_search_locations or [str(spec.origin)])


def _file_of(module: str) -> str:
    """Return an imported module's file, `built-in`, or an empty text if it has neither."""
    return (
        "built-in"
        if module in sys.builtin_module_names
        else getattr(sys.modules.get(module), "__file__", None) or ""
    )


def _portable_text(text: str, home: Path) -> str:
    """Return a text as it is, but a path in the project as seen from `home`, so that the project may move."""
    with suppress(ValueError, RuntimeError):  # it is no absolute path on that drive, or the user has no home
        if not Path.home().is_relative_to(os.path.commonpath([text, home])):
            return Path(os.path.relpath(text, home)).as_posix()
    return text


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the instructions of some bytecode, and of the functions defined inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
