"""A digest of a function and of all that it uses, so that an edit to any of it changes the cache key.

The user's own code is followed, by its bytecode: a comment, or a move to another cell or file, changes
nothing. An installed library counts as its name and version.
"""

import copyreg
import dis
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from streamav_utils._disk import digest, file_digest

_PACKAGE = Path(__file__).parents[2]
_WEIGHTS = (".pt", ".pth", ".safetensors", ".onnx", ".ckpt", ".bin", ".npy", ".npz")
_MUTATORS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "pop", "clear"}
_RANDOM_GENERATORS = {"Generator", "RandomState", "Random"}  # every draw changes their state
_CLASS_BOOKKEEPING = {"__module__", "__dict__", "__weakref__", "__firstlineno__", "__slotnames__"}


class Fingerprint:
    """`digest` covers the values given. `names` holds every attribute that their code mentions."""

    def __init__(self, *values: object) -> None:
        self.names: set[str] = set()
        functions = (value for value in values if isinstance(value, FunctionType))
        self._own_files = {function.__code__.co_filename for function in functions}
        # Holding the objects keeps their ids from being used again.
        self._seen: dict[int, tuple[object, str]] = {}
        self.digest = self._digest(values)

    def _digest(self, value: Any) -> str:
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            self._seen[id(value)] = value, digest(self._describe(value))
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> object:
        if isinstance(value, str | Path):
            return [str(value), _weights_digest(str(value))]
        if value is None or isinstance(value, int | float | complex):
            return repr(value)
        if isinstance(value, bytes):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, set | frozenset):
            return sorted(map(self._digest, value))
        if type(value) in (list, tuple, dict):
            return [self._digest(item) for item in (value.items() if type(value) is dict else value)]
        if isinstance(value, np.ndarray):
            content = value.tolist() if value.dtype.hasobject else value.tobytes()
            return [value.shape, str(value.dtype), self._digest(content)]
        if (torch := sys.modules.get("torch")) and torch.is_tensor(value):
            return self._describe(value.detach().cpu().double().numpy())
        if isinstance(value, CodeType):
            self.names.update(value.co_names)
            return self._digest((value.co_code, value.co_exceptiontable, value.co_consts, value.co_names))
        if isinstance(value, FunctionType) and self._is_own(value.__code__.co_filename):
            return self._digest((value.__code__, value.__defaults__, value.__kwdefaults__, self._uses(value)))
        if isinstance(value, type) and self._is_own(_file_of(value.__module__)):
            members = {name: item for name, item in vars(value).items() if name not in _CLASS_BOOKKEEPING}
            return self._digest((value.__bases__, sorted(members.items())))
        if isinstance(value, ModuleType):
            return _library(value.__name__)
        if isinstance(value, type):
            return [_library(value.__module__), value.__qualname__]
        if isinstance(value, property):
            return self._digest(value.fget)
        return self._describe_object(value)

    def _describe_object(self, value: Any) -> object:
        with suppress(Exception):  # any object may be here, and a lock or an open file has no state to tell
            # A decorator such as `functools.cache` or `torch.no_grad` hides the user's function.
            if wrapped := getattr(value, "__wrapped__", None):
                return self._digest(wrapped)
            if isinstance(value, FunctionType):
                return [_library(value.__module__), value.__qualname__]
            if type(value).__name__ in _RANDOM_GENERATORS:
                return type(value).__name__
            # What pickle would save.
            reduce = copyreg.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
            return self._digest([list(part) if isinstance(part, Iterator) else part for part in recipe])
        return self._digest(type(value))

    def _uses(self, function: FunctionType) -> list[tuple[str, object]]:
        """The variables and modules that a function reads. What it also writes is state, and left out."""
        steps = list(_instructions(function.__code__))
        known = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                known[name] = cell.cell_contents
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        rebound = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        read = read.union(function.__code__.co_freevars) - rebound
        for name in _changed_in_place(steps) & known.keys():
            known[name] = known[name] if isinstance(known[name], ModuleType) else type(known[name])
        mentioned = sorted({step.argval for step in steps if step.opcode in dis.hasname})
        uses = [(name, self._members(known[name], mentioned)) for name in sorted(read & known.keys())]
        imported = sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"})
        return uses + [(name, self._source(name)) for name in imported]

    def _members(self, value: object, mentioned: list[str]) -> object:
        """A module of the user's stands for those of its members that the function mentions."""
        if not (isinstance(value, ModuleType) and self._is_own(_file_of(value.__name__))):
            return value
        members = {name: vars(value)[name] for name in mentioned if name in vars(value)}
        rest = [name for name in mentioned if name not in members]
        return {name: self._members(member, rest) for name, member in members.items()}

    def _source(self, module: str) -> list[str]:
        """The user's files behind an import inside a function, found without running it."""
        top, *inner = module.split(".")
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(top)
            places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
            paths = [Path(place).joinpath(*inner) for place in places if place and self._is_own(place)]
            files = [file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py")]
            return [file_digest(file) for file in files if file.is_file()]
        return []

    def _is_own(self, file: str) -> bool:
        return file in self._own_files or not is_library(file)


@lru_cache(maxsize=1024)
def is_library(file: str) -> bool:
    """Whether code is Python's, an installed package's, or this package's other than its formulas."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return not path.is_relative_to(_PACKAGE / "metrics")
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    python = path.is_relative_to(sysconfig.get_path("stdlib")) or file.startswith(("<frozen", "built-in"))
    return installed or python


def _file_of(module: str) -> str:
    return (
        "built-in"
        if module in sys.builtin_module_names
        else getattr(sys.modules.get(module), "__file__", None) or ""
    )


def _library(module: str | None) -> list[str]:
    top = sys.modules.get(str(module).partition(".")[0])
    return [str(module), str(getattr(top, "__version__", ""))]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _changed_in_place(steps: list[dis.Instruction]) -> set[str]:
    """The variables in `x[...] = ...`, `x.y = ...` and `x.append(...)`."""

    def start(step: dis.Instruction) -> object:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    changes = {start(step) for step in steps if step.opname in ("STORE_SUBSCR", "STORE_ATTR")}
    written = set()
    for step, following in zip(steps, steps[1:], strict=False):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            mutates = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _MUTATORS
            if mutates or start(step) in changes:
                written.add(step.argval)
    return written


def _weights_digest(name: str) -> str | None:
    """A checkpoint that the code names counts by its content, so that retraining it rescores."""
    with suppress(OSError, ValueError, RuntimeError):
        if name.endswith(_WEIGHTS):
            path = Path(name).expanduser().absolute()
            return _digest_once(path, path.stat().st_ctime_ns)
    return None


@lru_cache(maxsize=64)
def _digest_once(path: Path, changed_ns: int) -> str:
    return file_digest(path)
