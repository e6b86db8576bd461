"""How an evaluator tells the scorer what it needs.

An evaluator is a function from a `Job` to `Planned` observations. Each names the `Feature`s that it
is computed from, and each feature names the taps that it reads. Planning is cheap: it decodes
nothing and loads no model. The scorer then decodes once, for the features that the cache lacks.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import NotApplicable, OutOfMemory, Unscored
from streamav_utils.files import digest
from streamav_utils.media import NO_SOUND, MediaInfo, Tap
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span, Timeline

if TYPE_CHECKING:
    from streamav_utils.profiles import Profile

T = TypeVar("T")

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
    no decoding. Either may raise `Unscored`. Local features run one at a time on a worker thread,
    `remote` ones concurrently. A `verdict`'s value is plain JSON, and is copied into the results.
    A value cached under one of the `earlier` identities serves too. A `stand_in` is not the official model.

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

    def key(self, media: MediaInfo, identity: dict[str, Any] | None = None) -> str:
        return feature_key(media, self.taps, identity or self.identity)

    def cached_identity(self, media: MediaInfo, cache: Cache) -> dict[str, Any]:
        """The identity that the value is cached under, or will be."""
        identities = (self.identity, *self.earlier) if self.earlier else ()
        return next((one for one in identities if cache.has(self.key(media, one))), self.identity)

    def cached_key(self, media: MediaInfo, cache: Cache) -> str:
        """The key that the value is cached under, or will be."""
        return self.key(media, self.cached_identity(media, cache))


@dataclass(frozen=True)
class Score:
    """A value with a `reason`, JSON details and (times, values) curves.

    `flag` is a code, such as `silent`, for a value that must be marked wherever it is shown.
    """

    value: float
    reason: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    series: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    flag: str = ""


@dataclass(frozen=True)
class Planned:
    """One observation to come: `score` takes each feature's value, and may raise `Unscored`.

    `part` is an interval's number from 1, a prompt id, `whole`, or another name unique in the metric.
    A case's score is the mean of its computed parts. A `stand_in` falls short of the paper's protocol.
    """

    metric: str
    part: str
    span: Span
    evaluator: str
    features: tuple[Feature, ...]
    score: Callable[..., Score | float]
    refusal: Unscored | None = None
    stand_in: bool = False


def unscored(metric: str, span: Span, evaluator: str, why: Unscored, part: str = "whole") -> Planned:
    """An observation that is known, at planning, to have no value."""

    def refuse() -> Score:
        raise type(why)(str(why))

    return Planned(metric, part, span, evaluator, (), refuse, why)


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
        """A shard loads its own models."""
        return Tools, (self.profile, self.cache, self.withheld)

    def finish(self) -> None:
        """Called whenever the scorer has been through all the rollouts that it was given."""
        for hook in self.at_finish:
            hook()

    @contextmanager
    def run(self) -> Iterator[None]:
        """One pass of the scorer over some rollouts, for `once_a_run`."""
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
            raise type(made)(str(made))
        return made


@dataclass(frozen=True)
class Job:
    """One rollout to plan for. `metrics` holds those asked for that belong to its track.

    `dry` is set by `streamav check`: planning must then make no paid call.
    """

    rollout: Rollout
    media: MediaInfo
    timeline: Timeline
    metrics: frozenset[str]
    tools: Tools
    dry: bool = False

    def wants(self, *metrics: str) -> bool:
        return not self.metrics.isdisjoint(metrics)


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
