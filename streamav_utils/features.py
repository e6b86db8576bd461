"""Features, the cached work that metrics are computed from, and the plans and jobs that they belong to."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import NotApplicable, OutOfMemory, Unscored, bare
from streamav_utils.files import digest
from streamav_utils.media import NO_SOUND, MediaInfo, Tap
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span, Timeline

if TYPE_CHECKING:
    from streamav_utils.metrics.clip import Result
    from streamav_utils.profiles import Profile

T = TypeVar("T")
Arrange = Callable[..., Sequence[Any]]

_SHORTEST_SOUND_S = 0.5


def feature_key(media: MediaInfo, taps: tuple[Tap, ...], identity: dict[str, Any]) -> str:
    """Return the cache key of a feature that reads these taps of this media."""
    named = [[type(tap).__name__, tap] for tap in taps]
    return digest([media.reading_hash if taps else None, named, identity])


@dataclass(frozen=True)
class Feature:
    """One cached piece of work: `compute` takes each tap's result and returns a `Value`.

    `identity` is JSON that covers whatever else can change the value: weights, precision, rubric.
    `prepare` runs before the decode and only on a cache miss, so that a missing model or key costs
    no decoding. Either may raise `Unscored`. A `verdict`'s value is plain JSON, and is copied into the results.
    A value cached under one of the `earlier` identities serves too. A `stand_in` is not the official model.

    Features run on several threads at once. Those that run a model or a user's code do so `in_turn`, on one
    thread. So that it never waits for other work, `arrange` can first turn the taps' results into its arguments.

    A user's code has inputs that are known only once it has run. `is_current` says whether a cached value
    still holds, and `depends_on` gives a digest of each of them.
    """

    identity: dict[str, Any]
    taps: tuple[Tap, ...]
    compute: Callable[..., Value]
    prepare: Callable[[], object] | None = None
    remote: bool = False
    verdict: bool = False
    earlier: tuple[dict[str, Any], ...] = ()
    stand_in: bool = False
    is_current: Callable[[Value], bool] = lambda _: True
    depends_on: Callable[[], dict[str, str]] = dict
    in_turn: bool = False
    arrange: Arrange | None = None

    def key(self, media: MediaInfo, identity: dict[str, Any] | None = None) -> str:
        return feature_key(media, self.taps, identity or self.identity)

    def cached_identity(self, media: MediaInfo, cache: Cache) -> dict[str, Any]:
        """Return the identity that the value is cached under, or will be."""
        identities = (self.identity, *self.earlier) if self.earlier else ()
        return next((one for one in identities if cache.has(self.key(media, one))), self.identity)

    def cached_key(self, media: MediaInfo, cache: Cache) -> str:
        """Return the key that the value is cached under, or will be."""
        return self.key(media, self.cached_identity(media, cache))


Values = Callable[[Feature], Value]
"""Looks up the value of a feature that has been computed."""


@dataclass(frozen=True, slots=True)
class Planned:
    """One observation to come. `part` is an interval's number from 1, a prompt's id, `whole`, or another name.

    `result` takes the values of `features` and the number of one of the judge's `repeats`, and runs the metric. For
    a part that is known to have no value, it is the reason instead. `note` says that a model wrote the case's
    labels, and `partial_sound` that the sound covers only part of the video. A `stand_in` falls short of the
    paper's protocol. `depends_on` gives a digest of each thing that a user's code has read.
    """

    metric: str
    part: str
    span: Span
    evaluator: str
    result: "Callable[[Values, int], Result] | Unscored"
    features: tuple[Feature, ...] = ()
    repeats: int = 1
    note: str = ""
    partial_sound: str = ""
    stand_in: bool = False
    depends_on: Callable[[], dict[str, str]] = dict

    @property
    def refusal(self) -> Unscored | None:
        return self.result if isinstance(self.result, Unscored) else None

    def result_for(self, values: Values, repeat: int) -> "Result":
        """Return the metric's result for one repeat, or raise the reason that there is none."""
        if isinstance(self.result, Unscored):
            raise bare(self.result)
        return self.result(values, repeat)


class Tools:
    """What outlives one rollout: the profile, the cache, loaded models and the judge.

    While `withheld` is set, nothing is sent to the judge, and it is the reason that the scores give.
    """

    def __init__(self, profile: "Profile", cache: Cache, withheld: Unscored | None = None) -> None:
        self.profile = profile
        self.cache = cache
        self.withheld = withheld
        self.results_folder: Path | None = None
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.RLock()
        self.at_finish: list[Callable[[], None]] = []
        self._run: tuple[dict[Hashable, Any], ExitStack] | None = None

    def __reduce__(self) -> tuple[type, tuple["Profile", Cache, Unscored | None]]:
        """Pickle without the loaded models, since a shard loads its own."""
        return Tools, (self.profile, self.cache, self.withheld)

    def finish(self) -> None:
        """Call the `at_finish` hooks. The scorer does so once it has been through the rollouts that it was given."""
        for hook in self.at_finish:
            hook()

    @contextmanager
    def run(self) -> Iterator[None]:
        """Mark one pass of the scorer over some rollouts, for `once_a_run`."""
        with ExitStack() as endings:
            self._run = {}, endings
            try:
                yield
            finally:
                self._run = None

    def once_a_run(
        self, name: Hashable, make: Callable[[], T], at_end: Callable[[T], None] = lambda _: None
    ) -> T:
        """Make a thing that holds until the run ends. Outside a run, it is made each time."""
        if self._run is None:
            return make()
        made, endings = self._run
        if name not in made:
            made[name] = make()
            endings.callback(at_end, made[name])
        return made[name]

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """Make a thing at its first use. A refusal is remembered too, so a missing model is sought once."""
        if name not in self._made:
            with self._lock:
                if name not in self._made:
                    try:
                        self._made[name] = make()
                    except OutOfMemory:
                        raise
                    except Unscored as refusal:
                        self._made[name] = refusal
        made = self._made[name]
        if isinstance(made, Unscored):
            raise bare(made)
        return made


@dataclass(frozen=True)
class Job:
    """One rollout to plan for. `metrics` holds those asked for that belong to its track.

    A `dry` job is only being checked or priced, so planning it must make no paid call.
    """

    rollout: Rollout
    media: MediaInfo
    timeline: Timeline
    metrics: frozenset[str]
    tools: Tools
    dry: bool = False

    @property
    def scored_end_s(self) -> float:
        """The time at which the timeline or the video ends, whichever comes first."""
        return min(self.timeline.whole.end_s, self.media.duration_s)


def require_sound(job: Job, span: Span, shortest_s: float = _SHORTEST_SOUND_S) -> None:
    """Raise `NotApplicable` unless the sound stream covers enough of a span to be scored."""
    audio = job.media.audio
    if audio is None:
        raise NotApplicable(NO_SOUND)
    heard_s = min(span.end_s, audio.end_s) - max(span.start_s, audio.start_s)
    if heard_s < shortest_s:
        raise NotApplicable(
            f"too short: {max(heard_s, 0):.2f} s of sound here, and {shortest_s:g} s is needed"
        )
