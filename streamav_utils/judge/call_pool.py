"""A thread pool for calls to the judge, and a sleep that Ctrl-C cuts short."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, Self

from streamav_utils.errors import Stopped

# After Ctrl-C, how long replies that are paid for may take to reach the cache.
_GRACE_S = 2
_thread = threading.local()


class CallPool:
    """Threads for remote calls. An error in the block drops the queued calls, and ends the others' retries.

    `ThreadPoolExecutor` would hold up the program's exit until a stalled server answered.
    """

    def __init__(self, threads: int) -> None:
        self._most, self._threads = threads, 0
        self._queue: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()
        self._unfinished: set[Future[Any]] = set()
        self._interrupted = threading.Event()

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        self._queue.put((future, call))
        if self._threads < self._most:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()
        return future

    def _work(self) -> None:
        _thread.interrupted = self._interrupted
        for future, call in iter(self._queue.get, None):
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind:
            self._interrupted.set()
        running = [future for future in self._unfinished.copy() if not future.cancel()]
        for _number in range(self._threads):
            self._queue.put(None)
        wait(running, _GRACE_S if kind and not issubclass(kind, Exception) else None)


def interruption() -> threading.Event:
    """Return the event that is set when this thread's run is interrupted."""
    return getattr(_thread, "interrupted", threading.Event())


def pause(seconds: float, check: Callable[[], None] = lambda: None) -> None:
    """Sleep before a request. Raises `Stopped` as soon as the run is interrupted, and whatever `check` does."""
    interrupted, deadline = interruption(), time.monotonic() + seconds
    while not interrupted.is_set():
        check()
        if (left_s := deadline - time.monotonic()) <= 0:
            return
        interrupted.wait(min(left_s, 0.5))
    raise Stopped("the run was interrupted; run the same command again")
