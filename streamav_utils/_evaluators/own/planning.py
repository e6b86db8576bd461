"""Planning a decorated function: its parts, what each reads, and its cache key."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from streamav_utils._evaluators.embeddings import ENCODERS
from streamav_utils._evaluators.intervals import drift
from streamav_utils._evaluators.own.calling import NO_PROMPT, as_score, call, explain, load_model
from streamav_utils._evaluators.own.clip import PROMPT_NAMES, Clip
from streamav_utils._evaluators.own.definition import Definition
from streamav_utils._evaluators.sound import flag_partial_sound
from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Feature, Job, Planned, Score, require_sound, unscored
from streamav_utils.files import digest
from streamav_utils.media import Spool, SpooledFrames, SpooledSound, Tap
from streamav_utils.metrics.table import OWN, Metric
from streamav_utils.models.handles import Model, handle
from streamav_utils.timeline import Span
from streamav_utils.usercode.inputs import inputs_for_run

_Inputs = dict[str, Callable[[], Any]]
_DEFAULT_FPS = 2


def plan(definition: Definition, metric: Metric, job: Job) -> Iterator[Planned]:
    if not job.wants(metric.name, f"{metric.name}-D"):
        return
    planner = _Planner(definition, metric, job)
    parts = [planner.part(name, span) for name, span in planner.spans().items()]
    why = NotApplicable("no switch falls within the video")
    yield from parts or [unscored(metric.name, job.timeline.whole, planner.evaluator, why)]
    if job.wants(f"{metric.name}-D"):
        yield drift(job, parts)


def built_in_models(definition: Definition) -> list[Model]:
    """The encoder whose features it asks for, then the model that it runs itself."""
    options = definition.options
    encoder = options.features and ENCODERS[options.features].model
    return [model for model in (encoder, options.model) if isinstance(model, Model)]


class _Planner:
    """One metric on one rollout. What its code does not mention is neither decoded nor part of its key."""

    def __init__(self, definition: Definition, metric: Metric, job: Job) -> None:
        self._function, self._options = definition.function, definition.options
        self._metric, self._job = metric, job
        options = self._options
        self._code = inputs_for_run(job.tools, definition, *definition.code())
        self._mentions = self._code.names | set(options.needs)
        self._encoder = ENCODERS[options.features] if options.features else None
        handles = [handle(job.tools, model) for model in built_in_models(definition)]
        self._model = handles[-1] if isinstance(options.model, Model) else None
        own = [f"your own code {self._code.digest[:12]}"] if metric.family == OWN else []
        own = own or [f"method {options.version}"] * bool(options.version)
        self.evaluator = " + ".join([*own, *(model.evaluator for model in handles)]) or "signals"
        # LongAV-Compass's cases have events where StreamAV-Bench's have prompts and intervals.
        self._events = {event.event_id: event.text for event in getattr(job.rollout.case, "events", ())}

    def spans(self) -> dict[str, Span]:
        timeline = self._job.timeline
        if self._options.per == "whole":
            return {"whole": timeline.whole}
        if self._options.per == "update":
            return dict(list(timeline.windows.items())[1:])
        numbered = {str(number): span for number, span in enumerate(timeline.intervals, start=1)}
        return timeline.windows if self._events else numbered

    def part(self, part: str, span: Span) -> Planned:
        try:
            return self._part(part, span)
        except Unscored as why:
            return unscored(self._metric.name, span, self.evaluator, why, part)

    def _part(self, part: str, span: Span) -> Planned:
        inputs = self._prompts(part, span)
        self._check_applies(Clip(span, inputs))
        identity: Value = {"metric": self._metric.name, "code": self._code.digest, "span": span}
        if self._mentions & PROMPT_NAMES:
            identity["prompts"] = self._prompt_identity()
        else:
            inputs = {}
        if "intervals" in self._mentions:
            identity["intervals"] = self._job.timeline.intervals
            inputs["intervals"] = lambda: self._job.timeline.intervals
        if "boundaries" in self._mentions:
            times = self._job.rollout.boundaries(self._job.media.fps, self._job.timeline.whole.end_s)
            times = None if times is None else times[(times >= span.start_s) & (times < span.end_s)]
            identity["boundaries"] = None if times is None else times.tolist()
            inputs["boundaries"] = lambda: times
        if self._options.model:
            inputs["model"] = self._model.load if self._model else self._load_own_model
        read = Span(max(0.0, span.start_s - self._options.lead_in), span.end_s)
        features, score = (self._on_features if self._encoder else self._on_media)(
            identity, span, read, inputs
        )
        planned = Planned(self._metric.name, part, span, self.evaluator, tuple(features), score)
        if self._metric.family == OWN:
            read_by = tuple(replace(feature, depends_on=self._code.depends_on) for feature in features)
            planned = replace(planned, stand_in=True, features=read_by)
        return flag_partial_sound(self._job, planned) if "sound" in inputs else planned

    def _call(self, span: Span, inputs: _Inputs) -> Value:
        if self._options.model or self._code.may_import_torch:
            import_module("torch")  # gradients can be turned off only once it is there
        with self._code.running():
            value = call(self._function, self._metric.name, span, inputs, self._options.mono)
        return value | self._code.receipt()

    def _is_current(self, value: Value) -> bool:
        return self._metric.family != OWN or self._code.is_current(value)

    def _check_applies(self, clip: Clip) -> None:
        if "sound" in self._options.needs:
            require_sound(self._job, clip.span)
        if "prompt" in self._options.needs and not clip.prompt:
            raise NotApplicable(NO_PROMPT)
        try:
            reason = self._options.skip and self._options.skip(clip)
        except Exception as error:
            raise Unscored(explain(error)) from None
        if reason:
            raise NotApplicable(reason if isinstance(reason, str) else "skipped by the metric")

    def _prompts(self, part: str, span: Span) -> _Inputs:
        case, windows = self._job.rollout.case, self._job.timeline.windows
        updates = {update.prompt_id: update for update in case.updates}

        def prompt_at(time_s: float) -> str | None:
            started = [text for name, text in self._events.items() if windows[name].start_s <= time_s]
            return started[-1] if started else case.prompt_at(time_s)

        return {
            "prompt": lambda: case.prompt if self._options.per == "whole" else prompt_at(sum(span) / 2),
            "previous_prompt": lambda: prompt_at(span.start_s - 1e-6) if span.start_s else None,
            "prompt_at": lambda: prompt_at,
            "update": lambda: updates.get(part),
            "windows": lambda: dict(windows),
            "case": lambda: case,
        }

    def _prompt_identity(self) -> str:
        case = self._job.rollout.case
        read = asdict(case) if "case" in self._mentions else [case.prompt, list(map(asdict, case.updates))]
        return digest([read, self._events, self._job.timeline.windows])

    def _on_media(
        self, identity: Value, span: Span, read: Span, inputs: _Inputs
    ) -> tuple[Sequence[Feature], Callable[..., Score]]:
        media, options = self._job.media, self._options
        indices, taps = self._sampled(read), dict[str, Tap]()
        rate = media.audio and (options.sample_rate or media.audio.rate)
        inputs |= {"times": lambda: media.frame_times[indices], "sample_rate": lambda: rate}
        if "frames" in self._mentions or options.fps or options.size:
            taps["frames"] = SpooledFrames(tuple(indices.tolist()), self._frame_size())
        if "sound" in self._mentions or options.sample_rate:
            inputs["sound"] = lambda: None
            if media.audio and media.audio.end_s > span.start_s:
                taps["sound"] = SpooledSound(read, options.mono)

        def compute(*spools: Spool) -> Value:
            forms = {"frames": Spool.array, "sound": self._sound}
            decoded = {name: partial(forms[name], spool) for name, spool in zip(taps, spools, strict=True)}
            return self._call(span, inputs | decoded)

        # A feature without taps is otherwise shared between videos.
        name, read_by = digest([identity, media.reading_hash]), tuple(taps.values())
        feature = (
            self._model.feature(name, read_by, compute)
            if self._model
            else Feature({"feature": name}, read_by, compute)
        )
        feature = replace(feature, compute=compute, prepare=None, is_current=self._is_current)
        return [feature], partial(as_score, self._metric)

    def _sampled(self, span: Span) -> np.ndarray:
        media, fps = self._job.media, self._options.fps or _DEFAULT_FPS
        if fps == "source" and len(every := media.within(span)):
            return every
        step_s = span.duration_s if fps == "source" else 1 / fps
        times = np.arange(
            span.start_s, max(min(span.end_s, media.duration_s) - 1e-6, span.start_s + 1e-6), step_s
        )
        # The nearest frame may lie across a switch, where it would show the wrong prompt's picture.
        inside = media.within(span)
        return media.nearest(times).clip(*inside[[0, -1]]) if len(inside) else media.nearest(times)

    def _frame_size(self) -> tuple[int, int]:
        media, size = self._job.media, self._options.size
        return media.scaled(short_side=size) if isinstance(size, int) else size or (media.width, media.height)

    def _sound(self, spool: Spool) -> np.ndarray | None:
        assert self._job.media.audio
        samples, rate, wanted = spool.array().T, self._job.media.audio.rate, self._options.sample_rate
        if wanted and wanted != rate and samples.size:
            from scipy.signal import resample_poly

            samples = resample_poly(samples, wanted, rate, axis=1)
        return None if not samples.size else samples[0] if self._options.mono else samples

    def _on_features(
        self, identity: Value, span: Span, read: Span, inputs: _Inputs
    ) -> tuple[Sequence[Feature], Callable[..., Score]]:
        """Embeddings are cached by interval and shared; the function runs once they are all there."""
        job, encoder = self._job, self._encoder
        assert encoder
        if text := encoder.text:
            inputs["embed_text"] = lambda: partial(text, job.tools)
            identity["texts"] = "whole"  # earlier releases cut long ones short
        touched = [
            one for one in job.timeline.intervals if one.start_s < read.end_s and one.end_s > read.start_s
        ]
        planned = (encoder.feature(job, interval) for interval in touched)
        features = {feature.cached_key(job.media, job.tools.cache): feature for feature in planned}
        key = digest([identity, list(features), self._model and self._model.identity])

        def score(*values: Value) -> Score:
            if (stored := job.tools.cache.get(key)) is None or not self._is_current(stored):
                times = np.concatenate([value["times"] for value in values])
                rows = np.concatenate([encoder.rows(value) for value in values])
                kept = (times >= read.start_s - 1e-6) & (times < read.end_s - 1e-6)
                if not kept.any():
                    raise NotApplicable(f"too short: {self._options.features} takes no frame here")
                given = inputs | {"times": lambda: times[kept], "features": lambda: rows[kept]}
                stored = self._call(span, given)
                job.tools.cache.put(key, stored)
            return as_score(self._metric, stored)

        return list(features.values()), score

    def _load_own_model(self) -> Any:
        loader, tools = self._options.model, self._job.tools
        loaded_from = inputs_for_run(tools, id(loader), loader)
        try:
            return tools.once(("own model", loaded_from), lambda: load_model(loader, tools.profile))
        finally:
            self._code.include(loaded_from)
