"""The `streamav` command.

Each subcommand is a module here: its docstring is the help text, `add_arguments` declares its options, and `run`
carries it out and returns the exit code.
"""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from streamav_utils.errors import InputError

_COMMANDS = (
    "score",
    "check",
    "generate",
    "analyze",
    "export",
    "import",
    "longav",
    "drop",
    "restore",
    "weights",
    "init",
    "demo",
)
_MODULES = {"import": "import_results"}
_PROBLEMS_SHOWN = 50


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports a mistake in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see {self.prog} --help\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a `streamav` command, and return its exit code.

    That is 0 on success, 1 when something failed and all other results were written, and 2 for unusable input.
    """
    # At Python's default, a fifth of the time of importing torch and pandas goes on searching them for garbage.
    gc.set_threshold(10_000)
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="streamav", description="Evaluate streaming audio-video generators.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    # Only the chosen command is imported, since each brings its own libraries.
    for name in words[:1] if words and words[0] in _COMMANDS else _COMMANDS:
        module = importlib.import_module(f"streamav_utils.cli.{_MODULES.get(name, name)}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    try:
        return args.run(args)
    except InputError as error:
        shown = error.problems if words[0] == "check" else error.problems[:_PROBLEMS_SHOWN]
        for problem in shown:
            print(f"error: {problem}", file=sys.stderr)
        if len(shown) < len(error.problems):
            print(f"error: and {len(error.problems) - len(shown)} more problems", file=sys.stderr)
        return 2
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        print(f"error: {error.strerror or error}{where}; finished work is kept", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted; the same command resumes", file=sys.stderr)
        return 130
