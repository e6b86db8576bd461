"""Computing one rollout's planned features: from the cache first, and the rest beside one decode."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import InputError, MediaError, Unscored, attempt
from streamav_utils.features import Feature, Job, Planned
from streamav_utils.files import digest
from streamav_utils.media import Cancellation, MediaInfo, PassingError, Tap, cancels
from streamav_utils.metrics.clip import Result
from streamav_utils.models.handles import with_cached_precision
from streamav_utils.models.torch_state import torch_defaults
from streamav_utils.observations import Evaluation, observation_table, series_table
from streamav_utils.scoring.calling import observation, result_of
from streamav_utils.scoring.capacity import needed_bytes
from streamav_utils.scoring.workers import Lane, Outcome, Workers

_CANCELLED = "opposite_phase", "the channels are in opposite phase, so a mix to mono loses the sound"


def damage_key(media: MediaInfo) -> str:
    """Return the cache key under which a decode notes that a video is damaged."""
    return digest(["damage", media.reading_hash])


def as_failure(error: Exception) -> Unscored:
    """Return why an error left a rollout unscored. A full disk or a bad setting would stop all, and is raised."""
    if isinstance(error, OSError | InputError):
        raise error
    cause = Unscored(f"scoring stopped with {type(error).__name__}: {error}")
    return error if isinstance(error, Unscored) else cause


class Execution:
    """One rollout being scored. Making it starts the decode, once there is room; `finish` waits and scores."""

    @torch_defaults()
    def __init__(self, job: Job, planned: Sequence[Planned], workers: Workers) -> None:
        self._job, self._planned, self._workers = job, planned, workers
        self._cache = job.tools.cache
        workers.await_copies(job.media.content_hash)
        needs = [item.features for item in planned]
        self._phase = Feature({"feature": "cancellation"}, (Cancellation(job.timeline.whole),), dict)
        if job.media.audio and job.media.audio.channels > 1 and any(map(_listens, planned)):
            needs.append((self._phase,))
        features = {id(feature): feature for some in needs for feature in some}
        self._identities = {
            place: one.cached_identity(job.media, self._cache) for place, one in features.items()
        }
        self._keys = {place: one.key(job.media, self._identities[place]) for place, one in features.items()}
        self._outcomes: dict[str, Outcome | Future[Outcome]] = {}
        self._failure: Unscored | None = None
        missing = self._missing(features.values(), needs)
        size = needed_bytes(job.media, (tap for feature in missing.values() for tap in feature.taps))
        self._computing = workers.start(partial(self._compute, missing), job.media.content_hash, size)

    @torch_defaults()
    def _compute(self, features: dict[str, Feature], lane: Lane) -> None:
        """Decode the video, and keep its lane until the local features have let go of their frames."""
        media = self._job.media
        try:
            self._decode(features, lane)
        except Exception as error:
            self._failure = as_failure(error)
            if isinstance(error, MediaError) and not (isinstance(error, PassingError) or media.in_memory):
                self._cache.put(damage_key(media), {"reason": str(error)})
        local = (self._outcomes.get(key) for key, feature in features.items() if not feature.remote)
        wait([outcome for outcome in local if isinstance(outcome, Future)])

    def _missing(self, features: Iterable[Feature], needs: list[tuple[Feature, ...]]) -> dict[str, Feature]:
        """Return the features to compute by key. Those that are cached, or cannot be had, get their outcome."""
        absent = {}
        for key, feature in {self._keys[id(feature)]: feature for feature in features}.items():
            known = self._workers.running.get(key) or self._cache.get(key)
            if known is None or (isinstance(known, dict) and not feature.is_current(known)):
                absent[key] = feature
            else:
                self._outcomes[key] = known
        # A model that found no memory is tried again for the next video, not for each of this one's parts.
        prepared, wanted = cache(attempt), set[str]()

        def admit(keys: list[str]) -> bool:
            for key in keys:
                if (prepare := absent[key].prepare) and isinstance(refusal := prepared(prepare), Unscored):
                    # Only this key, since a metric that does not need this model may share the others.
                    self._outcomes[key] = refusal
                    return False
            wanted.update(keys)
            return True

        for needed in needs:
            keys = [key for feature in needed if (key := self._keys[id(feature)]) in absent]
            # One observation's models and verdicts are of no use apart. Its last model is tried first: that is
            # the small file, and its absence saves fetching the large ones.
            if admit([key for key in reversed(keys) if not absent[key].remote]):
                for key in (key for key in keys if absent[key].remote):
                    admit([key])
        return {key: feature for key, feature in absent.items() if key in wanted}

    def _decode(self, features: dict[str, Feature], lane: Lane) -> None:
        """Decode the video once, and hand each feature to a worker as soon as its taps are ready.

        Questions wait for those of earlier rollouts, so that a spending cap or a quota leaves whole cases.
        """
        readers: dict[Tap, list[str]] = defaultdict(list)
        for key, feature in features.items():
            for tap in dict.fromkeys(feature.taps):
                readers[tap].append(key)
        uses = Counter({tap: len(keys) for tap, keys in readers.items()})
        ready: dict[Tap, Any] = {}
        questions: deque[str] = deque()

        def launch(key: str) -> None:
            feature = features[key]
            inputs = [ready[tap] for tap in feature.taps]
            failure = next((item for item in inputs if isinstance(item, Unscored)), None)
            # Nothing would read the features of a training loop's arrays again. Verdicts are paid for.
            passing = self._job.media.in_memory and feature.taps and not feature.remote
            keeper = _Forgetful(self._cache.folder) if passing else self._cache
            self._outcomes[key] = failure or self._workers.submit(key, feature, inputs, keeper, lane)
            for tap in set(feature.taps):
                uses[tap] -= 1
                if not uses[tap]:
                    del ready[tap]

        def offer(keys: Iterable[str]) -> None:
            for key in keys:
                if all(tap in ready for tap in features[key].taps):
                    (questions.append if features[key].remote else launch)(key)
            while questions and all(earlier.done() for earlier in lane.ahead):
                launch(questions.popleft())

        offer(features)
        with closing(self._workers.decode(self._job.media, readers)) as results:
            for tap, result in results:
                ready[tap] = result
                offer(readers[tap])
        if questions:
            wait(lane.ahead)
            offer(())

    def done(self) -> bool:
        # The decode adds to the outcomes, so they are read only once it has ended.
        return self._computing.done() and all(
            outcome.done() for outcome in self._outcomes.values() if isinstance(outcome, Future)
        )

    @torch_defaults()
    def finish(self) -> Evaluation:
        self._computing.result()
        outcomes = {
            key: item.result() if isinstance(item, Future) else item for key, item in self._outcomes.items()
        }
        job, rows, verdicts = self._job, [], {}
        curves: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        signals: dict[str, dict[str, None]] = defaultdict(dict)
        phase = outcomes.get(self._keys.get(id(self._phase), ""))
        for item in self._planned:
            lost = isinstance(phase, dict) and _listens(item) and cancels(phase, item.span)
            doubts = [_CANCELLED] * lost + job.media.suspicions()
            result = self._failure or result_of(item, lambda one: outcomes.get(self._keys[id(one)]), doubts)
            keys = (self._keys[id(feature)] for feature in item.features if feature.verdict)
            cited = {key: value for key in keys if isinstance(value := outcomes.get(key), dict)}
            verdicts.update(cited)
            cached = ((feature, self._identities[id(feature)]) for feature in item.features)
            rows.append(
                observation(
                    replace(item, evaluator=with_cached_precision(item.evaluator, cached)), result, cited
                )
            )
            for signal, curve in (result.curve or {}).items() if isinstance(result, Result) else ():
                curves[signal].append(curve)
                signals[item.metric][signal] = None
        table = observation_table(job.rollout, rows)
        owners = {name: list(own) for name, own in signals.items()}
        inputs = {"video": job.media.reading_hash}
        return Evaluation(
            job.rollout, job.media, job.timeline, table, series_table(curves), verdicts, owners, inputs
        )


def _listens(item: Planned) -> bool:
    return any(tap.listens for feature in item.features for tap in feature.taps)


class _Forgetful(Cache):
    """A cache that keeps nothing."""

    def put(self, key: str, value: Value) -> None:
        pass
