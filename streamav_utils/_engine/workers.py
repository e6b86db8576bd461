"""The threads that compute features while the decode goes on."""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from typing import Any, Self

from streamav_utils._disk import Cache, Value
from streamav_utils._engine.planning import Feature
from streamav_utils._engine.torch_state import torch_defaults
from streamav_utils.errors import Stopped, Unscored

Outcome = Value | Unscored

# How far the decode may run ahead. Local features hold raw frames; remote ones, small clips.
_LOCAL_BACKLOG = 3
_REMOTE_BACKLOG = 64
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
    """Set once the run that this thread makes calls for has been interrupted."""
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


class Workers:
    """One thread for the models and several for the judge, so that neither waits for the other."""

    def __init__(self, remote_threads: int) -> None:
        self._local, self._remote = ThreadPoolExecutor(1), CallPool(remote_threads)
        self._backlogs = {
            False: threading.Semaphore(_LOCAL_BACKLOG),
            True: threading.Semaphore(_REMOTE_BACKLOG + remote_threads),
        }
        self._disk_error: OSError | None = None
        self.running: dict[str, Future[Outcome]] = {}

    def submit(self, key: str, feature: Feature, inputs: list[Any], cache: Cache) -> Future[Outcome]:
        def work() -> Outcome:
            try:
                self._check_disk()
                with nullcontext() if feature.remote else torch_defaults():
                    outcome = attempt(feature.compute, *inputs)
                if not isinstance(outcome, Unscored):
                    self._keep(key, outcome, feature.remote, cache)
                return outcome
            finally:
                inputs.clear()
                backlog.release()

        backlog = self._backlogs[feature.remote]
        self._check_disk()
        if feature.remote:
            cache.reserve_space()
        backlog.acquire()
        future = self.running[key] = (self._remote if feature.remote else self._local).submit(work)
        future.add_done_callback(lambda _: self.running.pop(key, None))
        return future

    def _keep(self, key: str, value: Value, paid: bool, cache: Cache) -> None:
        """A full disk stops all new work; the verdicts then in flight go into the reserved space."""
        try:
            cache.put(key, value)
        except OSError as error:
            self._disk_error = error
            if paid:
                cache.release_space()
                cache.put(key, value)
            raise

    def _check_disk(self) -> None:
        if self._disk_error:
            raise self._disk_error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._local.shutdown(wait=False, cancel_futures=True)
        self._remote.__exit__(kind)
        self._local.shutdown()


def attempt(work: Callable[..., Any], *inputs: Any) -> Any:
    """The result, or why there is none: one evaluator's fault must not cost the others their scores."""
    try:
        return work(*inputs)
    except Unscored as why:
        return type(why)(str(why))  # a copy, since the traceback would keep the frames alive
    except Exception as error:
        return Unscored(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
