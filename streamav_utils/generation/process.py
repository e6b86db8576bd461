"""Running another project's script in its own environment, and timing it by its log."""

import csv
import io
import os
import re
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from pydantic import PositiveFloat, PositiveInt

from streamav_utils.files import write_text
from streamav_utils.generation.job import CaseFailed, GenerationJob, RecipeSettings

_POLL_S = 0.01
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)


@dataclass(frozen=True)
class Command:
    """One run of a script. `files` are written first; `output` is a pattern under the job's work folder."""

    arguments: list[str]
    files: dict[Path, str]
    output: str
    env: dict[str, str]


@dataclass(frozen=True)
class TimedLog:
    """A script's log lines, each with the time at which it began, and the time at which the output appeared."""

    lines: list[tuple[float, str]]
    output_s: float

    def matches(self, pattern: str | re.Pattern[str]) -> Iterator[tuple[float, re.Match[str]]]:
        """Yield the time and the match of each line that a pattern is found in."""
        return ((time_s, match) for time_s, line in self.lines if (match := re.search(pattern, line)))


class Timing(RecipeSettings):
    """Patterns for the log lines by which generation is timed. The clock stops when the output file appears.

    `start` is the first line after the model has loaded. The first chunk is done at the
    `first_chunk_count`-th match of `first_chunk`, or took the time in that pattern's group `ms`.
    """

    start: re.Pattern[str]
    first_chunk: re.Pattern[str] | None = None
    first_chunk_count: PositiveInt = 1

    def read(self, trace: TimedLog) -> tuple[float | None, float | None]:
        """Return the seconds to the whole video and to its first chunk; None for what the log does not show."""
        start_s = next((time_s for time_s, _ in trace.matches(self.start)), None)
        if start_s is None or trace.output_s <= start_s:
            return None, None
        total_s = trace.output_s - start_s
        found = [m for m in trace.matches(self.first_chunk) if m[0] >= start_s] if self.first_chunk else []
        if len(found) < self.first_chunk_count:
            return total_s, None
        time_s, match = found[self.first_chunk_count - 1]
        first_s = float(match["ms"]) / 1000 if match.groupdict().get("ms") else time_s - start_s
        return total_s, first_s if 0 < first_s <= total_s else None


class Program(RecipeSettings):
    """A checkout and its environment's interpreter. Relative `paths` start at the checkout."""

    checkout: Path | None = None
    python: str | None = None
    paths: dict[str, Path | None] = {}
    env: dict[str, str] = {}
    timeout_s: PositiveFloat = 7200

    @property
    def folder(self) -> Path:
        return self.checkout.expanduser().absolute() if self.checkout else Path("<checkout>")

    @property
    def interpreter(self) -> str:
        # Not resolved: a virtual environment's python is a link, and following it leaves the environment.
        found = shutil.which(Path(self.python).expanduser()) if self.python else None
        return str(Path(found).absolute()) if found else self.python or "<python>"

    def full_paths(self) -> dict[str, str]:
        """Return each of `paths` in full, or `<name>` for one that is not filled in."""
        return {
            name: str(self.folder / path.expanduser()) if path else f"<{name}>"
            for name, path in self.paths.items()
        }

    def unfilled(self, prefix: str) -> list[str]:
        """Return a message for each setting that is missing or wrong. `prefix` is their place in the file."""
        problems = []
        if not self.checkout:
            problems.append(f"fill in {prefix}.checkout, the folder that holds the code")
        elif not self.folder.is_dir():
            problems.append(f"{prefix}.checkout: there is no folder {self.folder}")
        if not self.python:
            problems.append(f"fill in {prefix}.python, the interpreter of that code's environment")
        elif not shutil.which(self.interpreter):
            problems.append(f"{prefix}.python: there is no program {self.python}")
        for name, path in self.full_paths().items():
            if not self.paths[name]:
                problems.append(f"fill in {prefix}.paths.{name}")
            elif self.folder.is_dir() and not Path(path).exists():
                problems.append(f"{prefix}.paths.{name}: {path} does not exist")
        return problems

    def show(self, command: Command, job: GenerationJob) -> str:
        """Return the files and the command line as a dry run prints them."""
        lines = []
        for path, text in command.files.items():
            lines += [f"write {path}", *(f"    {line}" for line in text.splitlines())]
        settings = "".join(
            f"{name}={shlex.quote(value)} " for name, value in _without_secrets(command.env).items()
        )
        lines.append(f"in {self.folder} run")
        lines.append(f"    {settings}{shlex.join([self.interpreter, *command.arguments])}")
        return "\n".join([*lines, f"take {job.work / command.output}"])

    def run(self, command: Command, job: GenerationJob) -> tuple[Path, TimedLog]:
        """Run a command, and return its output file and log. Raises `CaseFailed` if it fails or writes no output."""
        for path, text in command.files.items():
            write_text(path, text)
        arguments = [self.interpreter, *command.arguments]
        entry: dict[str, Any] = {
            "arguments": arguments,
            "cwd": str(self.folder),
            "env": _without_secrets(command.env),
        }
        job.commands.append(entry | {"files": {str(path): text for path, text in command.files.items()}})
        env = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
        env["PATH"] = os.pathsep.join([str(Path(self.interpreter).parent), env.get("PATH", "")])
        env.pop("MPLBACKEND", None)  # A notebook's kernel names a back end that other environments lack.
        with job.log.open("wb") as log:
            process = subprocess.Popen(
                arguments,
                cwd=self.folder,
                env=env | command.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        workers: set[psutil.Process] = set()
        try:
            trace = self._watch(process, job, command.output, workers)
        finally:
            _end(process, workers)
        last = f"; its last line was {trace.lines[-1][1].strip()[:200]!r}" if trace.lines else ""
        if process.returncode:
            raise CaseFailed(f"the command exited with code {process.returncode}{last}")
        # Some scripts exit with 0 after an error.
        found = list(job.work.glob(command.output))
        if len(found) != 1:
            count = f"{len(found)} files" if found else "no file"
            raise CaseFailed(f"the command exited with code 0 but wrote {count} like {command.output}{last}")
        return found[0], trace

    def _watch(
        self, process: subprocess.Popen[bytes], job: GenerationJob, output: str, workers: set[psutil.Process]
    ) -> TimedLog:
        """Read the log until the script exits, and add the processes that it starts to `workers`."""
        began, output_s, census_s = time.monotonic(), None, 1.0
        lines, unfinished = [], (0.0, b"")
        with job.log.open("rb") as log:
            while True:
                exited = process.poll() is not None
                appeared, written = output_s is None and any(job.work.glob(output)), log.read()
                now_s = time.monotonic() - began
                # A progress bar ends no line until its next update, so a line is dated by its first byte.
                for piece in re.split(rb"([\r\n])", written):
                    if piece in (b"\r", b"\n"):
                        lines.append(unfinished)
                        unfinished = (0.0, b"")
                    elif piece:
                        unfinished = (unfinished[0] if unfinished[1] else now_s, unfinished[1] + piece)
                if appeared:
                    output_s = now_s
                if exited:
                    break
                if now_s > self.timeout_s:
                    raise CaseFailed(f"the command was stopped at its timeout_s of {self.timeout_s:g}")
                if now_s > census_s:  # once it has crashed, its workers can no longer be found
                    workers.update(_descendants(process))
                    census_s += 1
                time.sleep(_POLL_S)
        text = [(at, line.decode(errors="replace")) for at, line in (*lines, unfinished) if line.strip()]
        return TimedLog(text, now_s if output_s is None else output_s)


def _without_secrets(env: dict[str, str]) -> dict[str, str]:
    return {name: "<hidden>" if _SECRET.search(name) else value for name, value in env.items()}


def _descendants(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
    return []


def _end(process: subprocess.Popen[bytes], workers: set[psutil.Process]) -> None:
    """Kill a script and its workers, which would otherwise keep the GPU from the next case."""
    for worker in workers.union(_descendants(process)):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    process.kill()
    process.wait()


def one_line(text: str) -> str:
    """Return the text with each run of white space, line breaks included, as one space."""
    return " ".join(text.split())


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """Return rows as CSV for a program to read: no cell is altered for a spreadsheet's sake."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
