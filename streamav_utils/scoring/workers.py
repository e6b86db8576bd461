"""The threads of a run: some decode a rollout each, some compute features, one runs the models, and some judge."""

import threading
from collections.abc import Callable, Collection, Generator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from itertools import count
from queue import PriorityQueue
from typing import Any, NamedTuple, Self

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import Unscored, attempt
from streamav_utils.features import Feature
from streamav_utils.judge.call_pool import CallPool
from streamav_utils.media import Decoder, MediaInfo, Tap, decode
from streamav_utils.models.torch_state import gpu_follower, torch_defaults, use_one_core
from streamav_utils.scoring import capacity

Outcome = Value | Unscored

# How far a decode may run ahead. Local features hold raw frames; remote ones, small clips.
_LOCAL_BACKLOG = 3
_REMOTE_BACKLOG = 64


class Lane(NamedTuple):
    """One rollout's `place` in the run, the decodes that are `ahead` of it, and its room for local features."""

    place: int
    ahead: list[Future[None]]
    backlog: threading.Semaphore


class Workers:
    """The threads of one run. Leaving the block stops them, once the features being computed are cached."""

    def __init__(self, remote_threads: int, rollouts: int = 1) -> None:
        self._rollouts, self._processes = rollouts, dict[int, Decoder]()
        self.rollouts_at_once = capacity.rollouts_at_once()
        self._decoders = ThreadPoolExecutor(self.rollouts_at_once, "decode", use_one_core)
        self._local = ThreadPoolExecutor(self.rollouts_at_once * _LOCAL_BACKLOG, "feature", use_one_core)
        self._models, self._remote = ThreadPoolExecutor(1, "models", gpu_follower()), CallPool(remote_threads)
        self._remote_backlog = threading.Semaphore(_REMOTE_BACKLOG + remote_threads)
        self._turns: PriorityQueue[tuple[int, int, Callable[[], Outcome], Future[Outcome]]] = PriorityQueue()
        self._numbers = count()
        self._decodes: dict[Future[None], tuple[str, int]] = {}
        self._why_stopped: Exception | None = None
        self.running: dict[str, Future[Outcome]] = {}

    def await_copies(self, content_hash: str) -> None:
        """Wait for any decode of the same video, whose features will then serve again."""
        wait([decode for decode, (content, _) in self._decodes.items() if content == content_hash])

    def start(self, decode: Callable[[Lane], None], content_hash: str, size: int) -> Future[None]:
        """Start a decode that needs `size` bytes, as soon as there is a core and memory for it, or it is alone."""
        while True:
            self._decodes = {one: facts for one, facts in self._decodes.items() if not one.done()}
            taken = sum(other for _, other in self._decodes.values())
            fits = len(self._decodes) < self.rollouts_at_once and taken + size <= capacity.free_bytes()
            if fits or not self._decodes:
                break
            wait(self._decodes, return_when=FIRST_COMPLETED)
        self.check()
        lane = Lane(next(self._numbers), list(self._decodes), threading.Semaphore(_LOCAL_BACKLOG))
        self._decodes[future := self._decoders.submit(decode, lane)] = content_hash, size
        return future

    def decode(self, media: MediaInfo, taps: Collection[Tap]) -> Generator[tuple[Tap, Any]]:
        """Yield what `decode` does. In a large run, this thread has a process of its own to do it."""
        if not capacity.repays_a_process(media, taps, self._rollouts):
            yield from decode(media, taps, self.check)
            return
        thread = threading.get_ident()
        process = self._processes.get(thread) or self._processes.setdefault(thread, Decoder())
        try:
            self.check()  # it may have started too late to be killed
            yield from process.decode(media, taps)
        except BaseException:
            self._processes.pop(thread).close()
            raise

    def submit(
        self, key: str, feature: Feature, inputs: list[Any], cache: Cache, lane: Lane
    ) -> Future[Outcome]:
        """Queue a feature to be computed and cached. It waits while the backlog is full."""

        def work() -> Outcome:
            try:
                self.check()
                if feature.remote:
                    outcome = attempt(feature.compute, *inputs)
                else:
                    outcome = self._compute(feature, inputs, lane.place)
                if not isinstance(outcome, Unscored):
                    self._keep(key, outcome, feature.remote, cache)
                return outcome
            finally:
                inputs.clear()

        backlog = self._remote_backlog if feature.remote else lane.backlog
        self.check()
        if feature.remote:
            cache.reserve_space()
        backlog.acquire()
        future = self.running[key] = (self._remote if feature.remote else self._local).submit(work)
        future.add_done_callback(lambda _: self.running.pop(key, None))
        future.add_done_callback(lambda _: backlog.release())
        return future

    @torch_defaults()
    def _compute(self, feature: Feature, inputs: list[Any], place: int) -> Outcome:
        arranged = attempt(feature.arrange, *inputs) if feature.arrange else inputs
        if isinstance(arranged, Unscored):
            return arranged
        if not feature.in_turn:
            return attempt(feature.compute, *arranged)
        # The earliest rollout goes first. Slow models would otherwise finish none for a long time, and then all.
        outcome: Future[Outcome] = Future()
        self._turns.put((place, next(self._numbers), lambda: attempt(feature.compute, *arranged), outcome))
        self._models.submit(self._take_turn)
        return outcome.result()

    def _take_turn(self) -> None:
        *_, compute, outcome = self._turns.get()
        try:
            self.check()
            with torch_defaults():
                outcome.set_result(compute())
        except BaseException as error:
            outcome.set_exception(error)

    def _keep(self, key: str, value: Value, paid: bool, cache: Cache) -> None:
        """Cache a value.

        A full disk stops all new work; the verdicts then in flight go into the reserved space.
        """
        try:
            cache.put(key, value)
        except OSError as error:
            self._why_stopped = error
            if paid:
                cache.release_space()
                cache.put(key, value)
            raise

    def check(self) -> None:
        """Raise if the run has been stopped, or the disk is full."""
        if self._why_stopped:
            raise self._why_stopped

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._why_stopped = CancelledError()
        for process in self._processes.copy().values():
            process.kill()
        self._remote.__exit__(kind)
        for pool in (self._decoders, self._local, self._models):
            pool.shutdown()
        for process in self._processes.values():
            process.close()
