"""Running notebooks through papermill, several at a time, and skipping those that are up to date."""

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
from streamav_utils.notebook.copies import IF_FROM_EARLIER_RELEASE, cell_sources, chosen_notebook, shipped
from streamav_utils.own_files import OwnFiles

if TYPE_CHECKING:
    from streamav_utils.notebook.kernel import Kernel

# A kernel's start and imports cost as much as several notebooks, so a short queue gets few.
_NOTEBOOKS_PER_KERNEL, _FEWEST_KERNELS, _MOST_KERNELS = 8, 2, 4


class NotebookError(RuntimeError):
    """A notebook failed for a reason other than bad input. The executed copy holds the traceback."""


class Call(NamedTuple):
    """A request to run the notebook `name`, and to save the executed copy as `output`.

    Every one of `parameters` is injected, None too, so that no value left in the notebook counts in its place.
    `output` lies in the results or analysis folder `folder`. `basis` is a digest of the data that the notebook reads.
    With a basis, the notebook is not run again until that, its cells or its parameters change.
    """

    name: str
    parameters: dict[str, Any]
    folder: Path
    output: Path
    basis: str | None = None

    @property
    def marker(self) -> Path:
        """The hidden file that records what the executed copy was made from."""
        return self.output.with_name(f".{self.output.stem}.made-from")


class _Kernels:
    """A pool of kernels, each of which runs one notebook at a time."""

    def __init__(self) -> None:
        self.idle: list[Kernel] = []
        self.busy: set[Kernel] = set()

    @contextmanager
    def lend(self, reuse: bool) -> Iterator["Kernel"]:
        """Yield an idle kernel or a new one. It returns to the pool if `reuse` is set and nothing is raised."""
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


_KERNELS: ContextVar[_Kernels | None] = ContextVar("kernels", default=None)


@contextmanager
def warm_kernels() -> Iterator[_Kernels]:
    """Share kernels among the notebooks that run within the block, and shut them down at its end."""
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


def run_notebook(name: str, parameters: dict[str, Any], output_path: Path, show_output: bool = False) -> None:
    """Run one notebook in this Python environment, and save the executed copy as `output_path`.

    An edited copy in `./notebooks` is used in place of ours. Parameters that are None keep their defaults,
    and `show_output` passes on what the notebook prints. For example:

        run_notebook("09_leaderboard", {"results": "outputs/demo"}, Path("leaderboard.ipynb"))
    """
    given = {key: value for key, value in parameters.items() if value is not None}
    call = Call(name, given, output_path.parent, output_path)
    with warm_kernels() as kernels:
        _execute(kernels, chosen_notebook(name), call, {}, None, show_output)


def run_all(label: str, calls: Sequence[Call], env: dict[str, str]) -> list[Exception]:
    """Run the notebooks that are not up to date, several at a time, and return the errors of those that fail.

    `label` names the progress bar, and `env` is added to the kernels' environment.
    """

    def attempt(call: Call, source: Path) -> Exception | None:
        call.marker.unlink(missing_ok=True)
        try:
            _execute(kernels, source, call, env, OwnFiles(call.folder))
        except (InputError, NotebookError) as error:
            return error
        if call.basis:
            write_text(call.marker, _digest_of_inputs(call, source))
        return None

    with warm_kernels() as kernels:
        sources = {name: chosen_notebook(name) for name in dict.fromkeys(call.name for call in calls)}
        due = [call for call in calls if not _is_up_to_date(call, sources[call.name])]
        wanted = max(_FEWEST_KERNELS, len(due) // _NOTEBOOKS_PER_KERNEL)
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_KERNELS, wanted)) as pool:
            futures = [pool.submit(attempt, call, sources[call.name]) for call in due]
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


def _papermill_parameters(call: Call) -> dict[str, Any]:
    """Return the parameters with paths as text."""
    return {name: str(value) if isinstance(value, Path) else value for name, value in call.parameters.items()}


def _digest_of_inputs(call: Call, source: Path) -> str:
    return digest([cell_sources(source), _papermill_parameters(call), call.basis])


def _is_up_to_date(call: Call, source: Path) -> bool:
    return (
        call.marker.is_file()
        and call.marker.read_text() == _digest_of_inputs(call, source)
        and OwnFiles(call.folder).place(call.output).exists()
    )


def _escaped(path: Path) -> str:
    # papermill fills in {names} in paths.
    return str(path.absolute()).replace("{", "{{").replace("}", "}}")


def _execute(
    kernels: _Kernels,
    source: Path,
    call: Call,
    env: dict[str, str],
    own_files: OwnFiles | None,
    show_output: bool = False,
) -> None:
    """Run `source` through papermill. Raise `InputError` for bad input, and `NotebookError` for other failures."""
    failure = None
    writing = own_files.writing(call.output) if own_files else atomic(call.output)
    # A user's notebook may patch any module, so nothing runs after it in the same kernel.
    with kernels.lend(reuse=source == shipped(call.name)) as kernel:
        import papermill  # The import is slow, so it waits until Ctrl-C can reach the kernel.

        try:
            with writing as scratch, kernel.cleared(env):
                try:
                    papermill.execute_notebook(
                        _escaped(source),
                        _escaped(scratch),
                        _papermill_parameters(call),
                        kernel_name="python3",
                        language="python",
                        progress_bar=False,
                        request_save_on_cell_execute=False,
                        stdout_file=sys.stdout if show_output else None,
                        stderr_file=sys.stderr if show_output else None,
                        km=kernel,
                        start_timeout=300,
                    )
                except papermill.PapermillExecutionError as error:
                    failure = error
        except (RuntimeError, TimeoutError) as error:
            raise NotebookError(f"{call.name} stopped: {error}. {kernel.crash_report()}".strip()) from None
    if failure and failure.ename == "InputError":
        raise InputError(*failure.evalue.split("\n"))
    if failure:
        cause = f"{failure.ename}: {failure.evalue[:200]}"
        saved = own_files.place(call.output) if own_files else call.output
        if source != shipped(call.name):
            raise NotebookError(
                f"your edited {source} stopped with {cause}; see {saved}. {IF_FROM_EARLIER_RELEASE}"
            )
        raise NotebookError(f"{call.name} stopped with {cause}; see {saved}")
