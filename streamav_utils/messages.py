"""Helpers for what the package prints: warnings, suggestions, short lists and progress."""

import difflib
import re
import sys
import threading
from collections.abc import Collection, Iterable
from typing import Any

import tqdm

_PARAMETERS = "cases|switch-at|chunks|interval|metrics|profile|cache|out|systems|baseline"
_OPTION = re.compile(rf"(?<![\w/-])`?--({_PARAMETERS})\b(?: (FIRST,NEXT|laptop|paper|\d+(?:\.\d+)?)\b)?`?")
_COMMAND = re.compile(r"`streamav [^`]*`")
_LOG_EVERY_S = 30


def warn(*texts: str) -> None:
    """Print each text as a warning."""
    for text in texts:
        print(f"warning: {text}", file=sys.stderr)


def suggestion(typed: str, known: Collection[str], otherwise: str) -> str:
    """Return `did you mean X?` if a known name is close, or else `otherwise` followed by all the known names."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return (
        f"did you mean {by_lower_case[close[0]]}?" if close else f"{otherwise} {', '.join(known) or 'none'}"
    )


def some(names: Iterable[object], limit: int = 8) -> str:
    """Return the first few distinct names, joined by commas, and how many more there are."""
    listed = list(dict.fromkeys(map(str, names)))
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit} more" if len(listed) > limit else "")


def no_judge(profile: str) -> str:
    """Return the message that a profile has no judge, and how to get one."""
    return (
        f"the profile {profile} has no judge; use the profile paper with GEMINI_API_KEY set, "
        "or omni with your own server (docs/judge.md)"
    )


def for_notebook(message: str) -> str:
    """Return a message with the command's options written as a notebook's parameters.

    `give --chunks FIRST,NEXT` becomes `give chunks="FIRST,NEXT"`. A whole quoted command stays as it is.
    """

    def parameter(option: re.Match[str]) -> str:
        name, value = option[1].replace("-", "_"), option[2]
        if any(command.start() < option.start() < command.end() for command in _COMMAND.finditer(message)):
            return option[0]
        if value is None:
            return f"`{name}`"
        return f"`{name}={value}`" if value[0].isdigit() else f'`{name}="{value}"`'

    return _OPTION.sub(parameter, message)


class Progress(tqdm.tqdm):
    """A progress bar in a terminal or a notebook. In a log file, it is one line every half minute.

    It is text, since a widget would stay in a notebook's stored output.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self._closed = threading.Event()
        in_a_log = {} if self._watched else {"ncols": 0, "leave": False, "mininterval": 0, "miniters": 0}
        super().__init__(*arguments, **options | in_a_log | {"file": sys.stderr})
        if not (self._watched or self.disable):
            # One step, such as a long video or a shard, can take many minutes, so a clock prints the lines.
            threading.Thread(target=self._log, daemon=True).start()

    def _log(self) -> None:
        while not self._closed.wait(_LOG_EVERY_S):
            print(self, file=sys.stderr, flush=True)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        return self._watched and super().display(msg, pos)

    def close(self) -> None:
        self._closed.set()
        super().close()
