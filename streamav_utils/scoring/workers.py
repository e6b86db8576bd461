"""The threads that compute features while the decode goes on."""

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, Self

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import Unscored, attempt
from streamav_utils.features import Feature
from streamav_utils.judge.call_pool import CallPool
from streamav_utils.models.torch_state import torch_defaults

Outcome = Value | Unscored

# How far the decode may run ahead. Local features hold raw frames; remote ones, small clips.
_LOCAL_BACKLOG = 3
_REMOTE_BACKLOG = 64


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
