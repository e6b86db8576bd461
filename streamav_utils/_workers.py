"""The threads that compute features while the decode goes on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from streamav_utils._cache import Cache, Value
from streamav_utils._planning import Feature
from streamav_utils.errors import Unscored

Outcome = Value | Unscored

# How far the decode may run ahead. Local features hold raw frames; remote ones, small clips.
_LOCAL_BACKLOG = 3
_REMOTE_BACKLOG = 64


class Workers:
    """One thread for the models and several for the judge, so that neither waits for the other."""

    def __init__(self, remote_threads: int) -> None:
        self._lanes = {
            False: (ThreadPoolExecutor(1), threading.Semaphore(_LOCAL_BACKLOG)),
            True: (ThreadPoolExecutor(remote_threads), threading.Semaphore(_REMOTE_BACKLOG + remote_threads)),
        }
        self._disk_error: OSError | None = None
        self.running: dict[str, Future[Outcome]] = {}

    def submit(self, key: str, feature: Feature, inputs: list[Any], cache: Cache) -> Future[Outcome]:
        def work() -> Outcome:
            try:
                self._check_disk()
                outcome = attempt(feature.compute, *inputs)
                if not isinstance(outcome, Unscored):
                    self._keep(key, outcome, feature.remote, cache)
                return outcome
            finally:
                inputs.clear()
                backlog.release()

        pool, backlog = self._lanes[feature.remote]
        self._check_disk()
        if feature.remote:
            cache.reserve_space()
        backlog.acquire()
        future = self.running[key] = pool.submit(work)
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

    def __exit__(self, *error: object) -> None:
        # Calls already sent are paid for, so they finish and reach the cache; queued ones are dropped.
        for wait in (False, True):
            for pool, _ in self._lanes.values():
                pool.shutdown(wait=wait, cancel_futures=True)


def attempt(work: Callable[..., Any], *inputs: Any) -> Any:
    """The result, or why there is none: one evaluator's fault must not cost the others their scores."""
    try:
        return work(*inputs)
    except Unscored as why:
        return type(why)(str(why))  # a copy, since the traceback would keep the frames alive
    except Exception as error:
        return Unscored(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
