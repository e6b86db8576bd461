"""Turning planned observations into values: the cache first, then one decode for what it lacks."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from streamav_utils.cache import Cache, Value
from streamav_utils.errors import MediaError, Status, Stopped, Unscored, attempt
from streamav_utils.features import Feature, Job, Planned, Score
from streamav_utils.files import digest
from streamav_utils.media import Cancellation, Frame, MediaChanged, MediaInfo, Sink, Tap, cancels, decode
from streamav_utils.models.torch_state import torch_defaults
from streamav_utils.observations import Evaluation, observation_table, series_table
from streamav_utils.scoring.workers import Outcome, Workers
from streamav_utils.timeline import Span

_CANCELLED = "opposite_phase", "the channels are in opposite phase, so a mix to mono loses the sound"


def damage_key(media: MediaInfo) -> str:
    return digest(["damage", media.reading_hash])


def execute(job: Job, planned: Sequence[Planned]) -> Evaluation:
    judge = job.tools.profile.judge
    with Workers(judge.concurrency if judge else 1) as workers:
        return Execution(job, planned, workers).finish()


class Execution:
    """Construction decodes the rollout and queues its features; `finish` waits for them and scores."""

    @torch_defaults()
    def __init__(self, job: Job, planned: Sequence[Planned], workers: Workers) -> None:
        self._job, self._planned, self._workers = job, planned, workers
        self._cache = job.tools.cache
        features = {id(feature): feature for item in planned for feature in item.features}
        self._phase = Feature({"feature": "cancellation"}, (Cancellation(job.timeline.whole),), dict)
        if job.media.audio and job.media.audio.channels > 1 and any(map(_listens, planned)):
            features[id(self._phase)] = self._phase
        self._keys = {
            identity: feature.cached_key(job.media, self._cache) for identity, feature in features.items()
        }
        self._outcomes: dict[str, Outcome | Future[Outcome]] = {}
        self._failure: MediaError | None = None
        try:
            self._decode(
                self._missing({self._keys[identity]: feature for identity, feature in features.items()})
            )
        except MediaError as failure:
            self._failure = failure
            passing = isinstance(failure, MediaChanged) or isinstance(
                failure.__cause__, OSError | MemoryError
            )
            if not (passing or job.media.in_memory):
                self._cache.put(damage_key(job.media), {"reason": str(failure)})

    def _missing(self, features: dict[str, Feature]) -> dict[str, Feature]:
        # A model that found no memory is tried again for the next video, not for each of this one's parts.
        missing, prepared = {}, cache(attempt)
        for key, feature in features.items():
            known = self._workers.running.get(key) or self._cache.get(key)
            if isinstance(known, dict) and not feature.is_current(known):
                known = None
            if (
                known is None
                and feature.prepare
                and isinstance(refusal := prepared(feature.prepare), Unscored)
            ):
                self._outcomes[key] = refusal
            elif known is None:
                missing[key] = feature
            else:
                self._outcomes[key] = known
        return missing

    def _decode(self, features: dict[str, Feature]) -> None:
        readers: dict[Tap, list[str]] = defaultdict(list)
        for key, feature in features.items():
            for tap in dict.fromkeys(feature.taps):
                readers[tap].append(key)
        uses = Counter({tap: len(keys) for tap, keys in readers.items()})
        ready: dict[Tap, Any] = {}

        def launch(key: str) -> None:
            feature = features[key]
            inputs = [ready[tap] for tap in feature.taps]
            failure = next((item for item in inputs if isinstance(item, Unscored)), None)
            # Nothing would read the features of a training loop's arrays again. Verdicts are paid for.
            passing = self._job.media.in_memory and feature.taps and not feature.remote
            keeper = _Forgetful(self._cache.folder) if passing else self._cache
            self._outcomes[key] = failure or self._workers.submit(key, feature, inputs, keeper)
            for tap in set(feature.taps):
                uses[tap] -= 1
                if not uses[tap]:
                    del ready[tap]

        for key in [key for key, feature in features.items() if not feature.taps]:
            launch(key)
        with closing(decode(self._job.media, map(_Guarded, readers))) as results:
            for guarded, result in results:
                assert isinstance(guarded, _Guarded)
                ready[guarded.tap] = result
                for key in readers[guarded.tap]:
                    if all(tap in ready for tap in features[key].taps):
                        launch(key)

    def done(self) -> bool:
        return all(outcome.done() for outcome in self._outcomes.values() if isinstance(outcome, Future))

    @torch_defaults()
    def finish(self) -> Evaluation:
        outcomes = {
            key: item.result() if isinstance(item, Future) else item for key, item in self._outcomes.items()
        }
        rows, verdicts = [], {}
        curves: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        signals: dict[str, dict[str, None]] = defaultdict(dict)
        phase = outcomes.get(self._keys.get(id(self._phase), ""))
        for item in self._planned:
            keys = [self._keys[id(feature)] for feature in item.features]
            result = self._failure or _score(item, [outcomes[key] for key in keys])
            if isinstance(result, Score):
                lost = isinstance(phase, dict) and _listens(item) and cancels(phase, item.span)
                result = _doubted(result, [_CANCELLED] * lost + self._job.media.suspicions())
            kept = {
                key: value
                for key, feature in zip(keys, item.features, strict=True)
                if feature.verdict and isinstance(value := outcomes.get(key), dict)
            }
            verdicts.update(kept)
            row = observation(item.metric, item.part, item.span, item.evaluator, result, list(kept))
            read = {name: state for one in item.features for name, state in one.depends_on().items()}
            row["depends_on"] = json.dumps(read) if read else ""
            rows.append(row | {"stand_in": item.stand_in or any(one.stand_in for one in item.features)})
            for signal, curve in result.series.items() if isinstance(result, Score) else ():
                curves[signal].append(curve)
                signals[item.metric][signal] = None
        job = self._job
        table = observation_table(job.rollout, rows)
        owners = {metric: list(names) for metric, names in signals.items()}
        inputs = {"video": job.media.reading_hash}
        return Evaluation(
            job.rollout, job.media, job.timeline, table, series_table(curves), verdicts, owners, inputs
        )


def observation(
    metric: str, part: str, span: Span, evaluator: str, result: Score | Unscored, verdicts: Sequence[str] = ()
) -> dict[str, Any]:
    if isinstance(result, Score):
        value, status, reason, detail = float(result.value), Status.COMPUTED, result.reason, result.detail
        detail = detail | ({"flag": result.flag} if result.flag else {})
    else:
        value, status, reason, detail = math.nan, result.status, str(result), {}
        detail |= {"stopped": True} if isinstance(result, Stopped) else {}
    detail = detail | ({"verdicts": verdicts} if verdicts else {})
    return {
        "metric": metric,
        "part": part,
        "start_s": span.start_s,
        "end_s": span.end_s,
        "value": value,
        "status": status.value,
        "reason": reason,
        "evaluator": evaluator,
        "detail": json.dumps(detail, ensure_ascii=False, default=lambda array: array.tolist()),
        "flag": detail.get("flag", ""),
        "stopped": isinstance(result, Stopped),
        "asked": bool(verdicts),
    }


def _score(item: Planned, outcomes: list[Outcome]) -> Score | Unscored:
    failure = next((outcome for outcome in outcomes if isinstance(outcome, Unscored)), None)
    result = failure or attempt(item.score, *outcomes)
    if isinstance(result, Unscored):
        return result
    score = result if isinstance(result, Score) else Score(result)
    return score if math.isfinite(score.value) else Unscored(f"the evaluator gave {score.value}")


def _listens(item: Planned) -> bool:
    return any(tap.listens for feature in item.features for tap in feature.taps)


def _doubted(score: Score, suspicions: list[tuple[str, str]]) -> Score:
    """A score of suspect media says so. A flag of its own stays, since that may mark it as a guess."""
    for flag, sentence in suspicions:
        own = score.flag or score.detail.get("flag")
        score = replace(score, flag=own or flag, reason="; ".join(filter(None, [sentence, score.reason])))
    return score


class _Forgetful(Cache):
    def put(self, key: str, value: Value) -> None:
        pass


@dataclass(frozen=True)
class _Guarded(Tap):
    """A tap whose failure becomes its result, so that the decode goes on for the others."""

    tap: Tap

    def open(self, media: MediaInfo) -> Sink:
        return _GuardedSink(attempt(self.tap.open, media))


class _GuardedSink(Sink):
    def __init__(self, sink: Sink | Unscored) -> None:
        self._sink = sink
        if isinstance(sink, Sink):
            self.frames, self.sound = sink.frames, sink.sound

    def _forward(self, method: str, *inputs: Any) -> Any:
        result = attempt(getattr(self._sink, method), *inputs) if isinstance(self._sink, Sink) else self._sink
        if isinstance(result, Unscored):
            self._sink = result
        return result

    def add_frame(self, frame: Frame) -> None:
        self._forward("add_frame", frame)

    def add_sound(self, samples: np.ndarray) -> None:
        self._forward("add_sound", samples)

    def finish(self) -> Any:
        return self._forward("finish")
