"""Running a user's Python file, to take from it what `file.py:Name` names."""

import linecache
import sys
import traceback
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

from streamav_utils.errors import InputError
from streamav_utils.files import digest
from streamav_utils.messages import suggestion
from streamav_utils.usercode.imports import forget_edited_imports, noting_imports
from streamav_utils.usercode.paths import is_library


def run_file(path: Path) -> dict[str, Any]:
    """A file's variables. It is read afresh each time, so an edit counts without restarting the kernel."""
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
        with noting_imports():
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path.name} could not be run: {explain(error)}") from None
    return vars(module)


def no_such_name(path: Path, name: str, kind: str, known: Collection[str]) -> InputError:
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
