"""Executing notebooks side by side on a few warm kernels, and keeping those that are finished."""

import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamav_utils.errors import InputError
from streamav_utils.files import atomic, digest, write_text
from streamav_utils.messages import Progress
from streamav_utils.notebook.copies import edited_copy, shipped, sources
from streamav_utils.own_files import OwnFiles

if TYPE_CHECKING:
    from streamav_utils.notebook.kernel import Kernel

# A kernel's start and imports cost as much as several notebooks, so a short queue gets few.
_NOTEBOOKS_PER_KERNEL, _FEWEST_KERNELS, _MOST_KERNELS = 8, 2, 4


class NotebookError(RuntimeError):
    """A notebook stopped on something other than bad input. The executed copy holds the traceback."""


class Call(NamedTuple):
    """A notebook to execute into `output`, which lies in the folder `parameters["out"]`.

    `basis` is a digest of what it reads. With one, it is not run again until that, its cells or its
    parameters change.
    """

    name: str
    parameters: dict[str, Any]
    output: Path
    basis: str | None = None

    @property
    def marker(self) -> Path:
        return self.output.with_name(f".{self.output.stem}.made-from")


class _Kernels:
    def __init__(self) -> None:
        self.idle: list[Kernel] = []
        self.busy: set[Kernel] = set()
        self.announced: set[Path] = set()

    @contextmanager
    def lend(self, reuse: bool) -> Iterator["Kernel"]:
        from streamav_utils.notebook.kernel import Kernel

        try:
            kernel = self.idle.pop()
        except IndexError:
            kernel = Kernel()
        self.busy.add(kernel)
        try:
            yield kernel
        except BaseException:
            reuse = False
            raise
        finally:
            self.busy.discard(kernel)
            if reuse:
                self.idle.append(kernel)
            else:
                kernel.close()

    def source(self, name: str) -> Path:
        edited = edited_copy(name)
        if edited and edited not in self.announced:
            self.announced.add(edited)
            print(f"Using your edited {edited}.")
        return edited or shipped(name)


_KERNELS: ContextVar[_Kernels | None] = ContextVar("kernels", default=None)


@contextmanager
def warm_kernels() -> Iterator[_Kernels]:
    """Notebooks that run within the block share kernels, which end with it."""
    if kernels := _KERNELS.get():
        yield kernels
        return
    kernels = _Kernels()
    token = _KERNELS.set(kernels)
    try:
        yield kernels
    finally:
        _KERNELS.reset(token)
        for kernel in kernels.idle:
            kernel.close()


def run_one(call: Call, show_output: bool) -> None:
    """Execute a notebook into a path of the caller's choice, which is replaced."""
    with warm_kernels() as kernels:
        _execute(kernels, kernels.source(call.name), call, {}, None, show_output)


def run_all(label: str, calls: Sequence[Call], env: dict[str, str]) -> list[Exception]:
    """Run notebooks side by side, and return their errors. One's failure does not stop the others."""

    def attempt(call: Call, source: Path) -> Exception | None:
        call.marker.unlink(missing_ok=True)
        try:
            _execute(kernels, source, call, env, OwnFiles(call.parameters["out"]))
        except (InputError, NotebookError) as error:
            return error
        if call.basis:
            write_text(call.marker, _stamp(call, source))
        return None

    with warm_kernels() as kernels:
        chosen = [(call, kernels.source(call.name)) for call in calls]
        due = [pair for pair in chosen if not _is_finished(*pair)]
        wanted = max(_FEWEST_KERNELS, len(due) // _NOTEBOOKS_PER_KERNEL)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_KERNELS, wanted)) as pool:
            futures = [pool.submit(attempt, *pair) for pair in due]
            try:
                for future in Progress(
                    as_completed(futures), label, len(due), unit="notebook", disable=not due
                ):
                    future.result()
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                for kernel in list(kernels.busy):
                    kernel.kill()
                raise
    return [error for future in futures if (error := future.result())]


def _given(call: Call) -> dict[str, Any]:
    """Parameters that are None keep their defaults."""
    given = {name: value for name, value in call.parameters.items() if value is not None}
    return {name: str(value) if isinstance(value, Path) else value for name, value in given.items()}


def _stamp(call: Call, source: Path) -> str:
    return digest([sources(source), _given(call), call.basis])


def _is_finished(call: Call, source: Path) -> bool:
    return (
        call.marker.is_file()
        and call.marker.read_text() == _stamp(call, source)
        and OwnFiles(call.parameters["out"]).place(call.output).exists()
    )


def _execute(
    kernels: _Kernels,
    source: Path,
    call: Call,
    env: dict[str, str],
    own_files: OwnFiles | None,
    show_output: bool = False,
) -> None:
    def literal(path: Path) -> str:  # papermill fills in {names} in paths
        return str(path.absolute()).replace("{", "{{").replace("}", "}}")

    failure = None
    writing = own_files.writing(call.output) if own_files else atomic(call.output)
    # A user's notebook may patch any module, so nothing runs after it in the same kernel.
    with kernels.lend(reuse=source == shipped(call.name)) as kernel:
        import papermill  # slow, so only once an interruption can find the kernel

        try:
            with writing as scratch, kernel.cleared(env):
                try:
                    papermill.execute_notebook(
                        literal(source),
                        literal(scratch),
                        _given(call),
                        kernel_name="python3",
                        language="python",
                        progress_bar=False,
                        request_save_on_cell_execute=False,
                        log_output=show_output,
                        stdout_file=sys.stdout if show_output else None,
                        stderr_file=sys.stderr if show_output else None,
                        km=kernel,
                        start_timeout=300,
                    )
                except papermill.PapermillExecutionError as error:
                    failure = error
        except (RuntimeError, TimeoutError) as error:
            raise NotebookError(f"{call.name} stopped: {error}. {kernel.last_words()}".strip()) from None
    if failure and failure.ename == "InputError":
        raise InputError(*failure.evalue.split("\n"))
    if failure:
        cause = f"{failure.ename}: {failure.evalue[:200]}"
        saved = own_files.place(call.output) if own_files else call.output
        raise NotebookError(f"{call.name} stopped with {cause}; see {saved}")
