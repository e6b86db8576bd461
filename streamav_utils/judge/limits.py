"""The rate limit and the spending cap, kept in the cache so that every process using it shares them."""

import json
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from streamav_utils.errors import Stopped
from streamav_utils.files import digest, safe_name, write_json
from streamav_utils.judge.settings import JudgeSettings

# Input and output tokens that no call is expected to pass. The output is Gemini's own limit.
_LONGEST_CALL = (131_072, 65_536)
_POLL_S = 0.05


class Limits:
    """The rate limit and the spending cap of one judge's settings."""

    def __init__(self, cache_folder: Path, settings: JudgeSettings) -> None:
        self._settings = settings
        self._folder = cache_folder / "judge"
        self._pace = (
            self._folder / f"pace-{digest([settings.backend, settings.model, settings.base_url])[:12]}.json"
        )
        self.budget = None if settings.max_cost_usd is None else settings.budget
        self._next_to_send = threading.Lock()

    def _spending(self, budget: str) -> Path:
        return self._folder / f"budget-{safe_name(budget)}.json"

    def _lock(self) -> FileLock:
        return FileLock(self._folder / "ledger.lock")

    def _read(self, path: Path, name: str) -> float:
        try:
            return float(json.loads(path.read_text(encoding="utf-8"))[name])
        except FileNotFoundError:
            return 0.0
        except (ValueError, KeyError, TypeError):
            if path == self._pace:
                return 0.0
            # Starting again from nothing could spend the cap twice.
            raise Stopped(f"{path} is damaged; delete it to count the spending from zero") from None

    @contextmanager
    def _updating(self, path: Path, name: str) -> Iterator[dict[str, float]]:
        """Yield a stored number to change under the lock, and save it if it changed."""
        with self._lock():
            before = self._read(path, name)
            state = {"format": 1, name: before}
            yield state
            if state[name] != before:
                write_json(path, state)

    def take_turn(self) -> float:
        """Use the next turn to send and return 0, or return the seconds until there is one."""
        with self._updating(self._pace, "next_request_at") as state:
            wait_s = state["next_request_at"] - time.time()
            if wait_s <= 0 and self._settings.requests_per_minute:
                state["next_request_at"] = time.time() + 60 / self._settings.requests_per_minute
        return max(wait_s, 0)

    def hold(self, wait_s: float) -> None:
        """Delay every process's next request, as the server asked."""
        with self._updating(self._pace, "next_request_at") as state:
            state["next_request_at"] = max(state["next_request_at"], time.time() + wait_s)

    def left_usd(self) -> float:
        """Return the dollars that the cap still allows. Without a cap, that is infinite."""
        cap, spending = self._settings.max_cost_usd, self._spending(self._settings.budget)
        return math.inf if cap is None else cap - self._read(spending, "spent_usd")

    def check(self, usd: float) -> None:
        """Raise `Stopped` if this much more would pass the cap."""
        if usd > self.left_usd():
            raise Stopped(
                f"the spending cap of ${self._settings.max_cost_usd:g} is reached; raise --max-cost "
                "(max_cost, or judge.max_cost_usd) and run again: finished verdicts are kept"
            )

    @contextmanager
    def in_flight(self, usd: float, wait: Callable[[float], None]) -> Iterator[None]:
        """Hold a call back until the cap covers it and the most that the calls already in flight could cost.

        A price is known only with the reply, so near the cap calls go one at a time, and only the last can
        pass it. Each holds a lock on a file, so that a killed one stops counting.
        """
        longest_usd = self._settings.cost_usd(*_LONGEST_CALL, self._settings.direct_route)
        folder = self._folder / "in-flight"
        with ExitStack() as held:
            with self._next_to_send:
                while self.budget is not None:
                    with self._lock():
                        others = sum(map(_is_held, folder.glob(f"{digest(self.budget)}-*")))
                        if not others or usd + others * longest_usd <= self.left_usd():
                            held.enter_context(FileLock(folder / f"{digest(self.budget)}-{uuid.uuid4().hex}"))
                            break
                    wait(_POLL_S)
            yield

    def reserve(self, usd: float) -> None:
        """Charge a call's estimate before it goes, so that calls in flight, or killed there, count."""
        if self.budget is not None:
            with self._updating(self._spending(self.budget), "spent_usd") as state:
                self.check(usd)
                state["spent_usd"] += usd

    def adjust(self, usd: float, budget: str | None) -> None:
        """Add to, or refund, what a budget has spent."""
        if budget is not None:
            # On a full disk the estimate stands, since the paid reply matters more.
            with suppress(OSError, Stopped), self._updating(self._spending(budget), "spent_usd") as state:
                state["spent_usd"] += usd


def _is_held(path: Path) -> bool:
    """Return whether a lock file is held. One that is not is deleted."""
    try:
        with FileLock(path, blocking=False):
            pass
    except Timeout:
        return True
    path.unlink(missing_ok=True)
    return False
