"""Decoding in a process of its own. A sixth of a decode holds Python's lock, so threads would not fill many cores.

The pools of `multiprocessing` and joblib return one result when a task ends, which here would be gigabytes of
frames. A pipe gives each tap's result as it is ready, and holds the decode back while nobody reads it.
"""

import os
import pickle
import sys
from collections.abc import Generator, Iterable
from contextlib import suppress
from subprocess import PIPE, Popen
from typing import Any

from streamav_utils.errors import Unscored
from streamav_utils.media.decoding import Tap, decode
from streamav_utils.media.info import MediaInfo


class Decoder(Popen[bytes]):
    """A process that decodes one video after another. It ends when this one does, even by a kill."""

    def __init__(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OMP_NUM_THREADS": "1"}
        # In a session of its own, it does not hear a terminal's Ctrl-C.
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        super().__init__(command, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True)

    def decode(self, media: MediaInfo, taps: Iterable[Tap]) -> Generator[tuple[Tap, Any]]:
        """Yield and raise what `decode` does. Unless that is read to its end, the process is of no more use."""
        assert self.stdin and self.stdout
        try:
            _send((media, list(taps)), self.stdin)
            while isinstance(reply := pickle.load(self.stdout), tuple):
                yield reply
        except (EOFError, pickle.UnpicklingError, BrokenPipeError):
            raise Unscored(
                "its decoding process died, as happens when memory runs out; score it again"
            ) from None
        if reply:
            raise reply

    def close(self) -> None:
        self.kill()
        self.communicate()


def _send(message: object, pipe: Any) -> None:
    pickle.dump(message, pipe, protocol=5)  # which does not copy arrays
    pipe.flush()


def serve() -> None:
    """Answer each request on standard input with every tap's result, and then with None or the error."""
    with suppress(EOFError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # what a library prints must not come between the replies
        while True:
            media, taps = pickle.load(sys.stdin.buffer)
            try:
                for result in decode(media, taps):
                    _send(result, replies)
                _send(None, replies)
            except Exception as error:
                _send(error, replies)
