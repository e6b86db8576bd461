"""A Jupyter kernel of this Python environment, on which papermill runs one notebook after another.

papermill would start a kernel for each notebook, and each would import pandas and the plotting libraries again.
"""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jupyter_client.client import KernelClient
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

_CLEAR_TIMEOUT_S = 300
_LONGEST_SOCKET_PATH = 100
_STDERR_LINES_SHOWN = 12
_ARGUMENTS = [
    "--HistoryManager.hist_file=:memory:",
    "--IPKernelApp.capture_fd_output=False",
    "--IPKernelApp.exec_lines=__import__('gc').set_threshold(10_000)",  # as the command does for itself
]
_CLEAR = """
import os, sys
os.environ.clear()
os.environ.update({env!r})
os.chdir({cwd!r})
if "matplotlib.pyplot" in sys.modules:
    sys.modules["matplotlib.pyplot"].close("all")
    sys.modules["matplotlib"].rc_file_defaults()
if "pandas" in sys.modules:
    sys.modules["pandas"].reset_option("display")
if "ipywidgets" in sys.modules:
    sys.modules["ipywidgets"].Widget.close_all()
get_ipython().reset(new_session=True)
"""


def clearing_code(env: dict[str, str], cwd: Path) -> str:
    """Return code that makes a kernel forget the last notebook's variables, settings, figures and widgets.

    The kernel keeps its imported modules, and takes this environment and working directory.
    """
    return _CLEAR.format(env={"MPLBACKEND": "module://matplotlib_inline.backend_inline"} | env, cwd=str(cwd))


class Kernel(KernelManager):
    """A reusable kernel that starts at its first use, and keeps its stderr to explain a crash."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="streamav-")
        self._stderr = Path(self._folder.name) / "stderr"
        self._clients: list[KernelClient] = []
        self._killed = False
        sockets = str(Path(self._folder.name) / "kernel")
        # A free TCP port can be taken by another kernel before ours binds it. A socket file cannot.
        by_file = os.name == "posix" and len(os.fsencode(sockets)) < _LONGEST_SOCKET_PATH
        super().__init__(
            # With no folders to search, `python3` is ipykernel on sys.executable.
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
            connection_file=f"{sockets}.json",
            **({"transport": "ipc", "ip": sockets} if by_file else {}),
        )

    def client(self, **options: Any) -> Any:
        """Return a new client, and note it for closing."""
        # papermill opens one for each notebook, and leaves it open when the kernel is not its own.
        self._clients.append(super().client(**options))
        return self._clients[-1]

    @contextmanager
    def cleared(self, env: dict[str, str]) -> Iterator[None]:
        """Ready the kernel for one notebook: no variables, our working directory, our environment plus `env`."""
        env = {**os.environ, **env, "JPY_PARENT_PID": str(os.getpid())}
        try:
            if self.has_kernel:
                self._clear(env)
            else:
                with self._stderr.open("wb") as stderr:
                    self.start_kernel(extra_arguments=_ARGUMENTS, env=env, stderr=stderr)
            if self._killed:
                raise RuntimeError("it was interrupted")
            yield
        finally:
            while self._clients:
                self._clients.pop().stop_channels()

    def _clear(self, env: dict[str, str]) -> None:
        if not self.is_alive():
            raise RuntimeError("Kernel died")
        client = self.blocking_client()
        self._clients.append(client)
        client.start_channels(iopub=False, stdin=False, hb=False, control=False)
        code = clearing_code(env, Path.cwd())
        reply = client.execute(code, silent=True, allow_stdin=False, reply=True, timeout=_CLEAR_TIMEOUT_S)[
            "content"
        ]
        if reply["status"] != "ok":
            raise RuntimeError(f"the kernel could not be cleared: {reply.get('ename')}")

    def crash_report(self) -> str:
        """Return how the kernel's process ended, if it has, and the last lines of its stderr."""
        process = getattr(self.provisioner, "process", None)
        code = process and process.poll()
        ending = "" if code is None else f"Its exit status was {code}."
        if code and code < 0:
            hint = ", as happens when memory runs out" * (code == -signal.SIGKILL)
            ending = f"It was ended by {signal.Signals(-code).name}{hint}."
        lines = self._stderr.read_text(errors="replace").strip().splitlines()
        fatal = [number for number, line in enumerate(lines) if line.startswith("Fatal Python error")]
        shown = lines[fatal[0] :][:_STDERR_LINES_SHOWN] if fatal else lines[-_STDERR_LINES_SHOWN:]
        return "\n  ".join([ending, *shown]).strip()

    def kill(self) -> None:
        """Kill the kernel's process, from any thread, so that the notebook that is running fails."""
        self._killed = True
        if process := getattr(self.provisioner, "process", None):
            process.kill()

    def close(self) -> None:
        """Shut the kernel down, and delete its temporary files."""
        if self.has_kernel:
            self.shutdown_kernel(now=True)
        self._folder.cleanup()
