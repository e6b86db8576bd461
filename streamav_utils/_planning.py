"""How an evaluator tells the scorer what it needs.

An evaluator is a function from a `Job` to `Planned` observations. Each names the `Feature`s that it
is computed from, and each feature names the taps that it reads. Planning is cheap: it decodes
nothing and loads no model. The scorer then decodes once, for the features that the cache lacks.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar

import numpy as np

from streamav_utils._cache import Cache, Value
from streamav_utils._files import digest
from streamav_utils.errors import Unscored
from streamav_utils.media import MediaInfo, Tap
from streamav_utils.profiles import Profile
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span, Timeline

T = TypeVar("T")


@dataclass(frozen=True)
class Feature:
    """One cached piece of work: `compute` takes each tap's result and returns a `Value`.

    `identity` is JSON that covers whatever else can change the value: weights, precision, rubric.
    `prepare` runs before the decode and only on a cache miss, so that a missing model or key costs
    no decoding. Either may raise `Unscored`. Local features run one at a time on a worker thread,
    `remote` ones concurrently. A `verdict`'s value is plain JSON, and is copied into the results.
    """

    identity: dict[str, Any]
    taps: tuple[Tap, ...]
    compute: Callable[..., Value]
    prepare: Callable[[], object] | None = None
    remote: bool = False
    verdict: bool = False

    def key(self, media: MediaInfo) -> str:
        taps = [[type(tap).__name__, asdict(tap)] for tap in self.taps]
        return digest([media.content_hash if taps else None, taps, self.identity])


@dataclass(frozen=True)
class Score:
    """A value with a remark (a flag, or the judge's reason), JSON details and (times, values) curves."""

    value: float
    reason: str = ""
    detail: dict[str, Any] = field(default_factory=dict)
    series: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class Planned:
    """One observation to come: `score` takes each feature's value, and may raise `Unscored`.

    `part` is an interval's number from 1, a prompt id, `whole`, or another name unique in the metric.
    A case's score is the mean of its computed parts.
    """

    metric: str
    part: str
    span: Span
    evaluator: str
    features: tuple[Feature, ...]
    score: Callable[..., Score | float]
    refusal: Unscored | None = None


def unscored(metric: str, span: Span, evaluator: str, why: Unscored, part: str = "whole") -> Planned:
    """An observation that is known, at planning, to have no value."""

    def refuse() -> Score:
        raise type(why)(str(why))

    return Planned(metric, part, span, evaluator, (), refuse, why)


class Tools:
    """What outlives one rollout: the profile, the cache, loaded models and the judge."""

    def __init__(self, profile: Profile, cache: Cache) -> None:
        self.profile = profile
        self.cache = cache
        self._made: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, name: Hashable, make: Callable[[], T]) -> T:
        """Make a thing at its first use. A refusal is remembered too, so a missing model is sought once."""
        if name not in self._made:
            with self._lock:
                if name not in self._made:
                    try:
                        self._made[name] = make()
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
