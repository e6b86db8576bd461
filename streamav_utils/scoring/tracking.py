"""Running a metric's function as cached work: a user's, or any that reads frames or sound.

What the function's code does not mention is neither decoded, nor supplied, nor part of its cache key.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.features import Feature, Job
from streamav_utils.files import digest
from streamav_utils.media import Spool, SpooledFrames, SpooledSound, Tap
from streamav_utils.metrics.clip import PROMPT_NAMES, Inputs
from streamav_utils.metrics.definition import Definition
from streamav_utils.models.handles import Model, handle
from streamav_utils.models.user_models import load_model
from streamav_utils.scoring.calling import call
from streamav_utils.timeline import Span
from streamav_utils.usercode.dependencies import dependencies_for_run

_DEFAULT_FPS = 2


class TrackedCall:
    """One metric's function on one rollout. `code` knows its digest, and all that it has read."""

    def __init__(self, definition: Definition, job: Job) -> None:
        self._definition, self._options, self._job = definition, definition.options, job
        self.code = dependencies_for_run(job.tools, definition, *definition.code())
        self._mentions = self.code.names | set(self._options.needs)
        self._model = (
            handle(job.tools, self._options.model) if isinstance(self._options.model, Model) else None
        )
        self.hears = "sound" in self._mentions or bool(self._options.sample_rate)

    def on_media(self, span: Span, inputs: Inputs) -> Feature:
        """Return the feature that runs the function on a clip's frames and sound, and holds its answer."""
        media, options, read = self._job.media, self._options, inputs["read_span"]()
        identity, given = self._identity(span, inputs), self._visible(inputs)
        indices, taps = self._sampled(read), dict[str, Tap]()
        rate = media.audio and (options.sample_rate or media.audio.rate)
        given |= {"times": lambda: media.frame_times[indices], "sample_rate": lambda: rate}
        if "frames" in self._mentions or options.fps or options.size:
            taps["frames"] = SpooledFrames(tuple(indices.tolist()), self._frame_size())
        if self.hears:
            given["sound"] = lambda: None
            if media.audio and media.audio.end_s > span.start_s:
                taps["sound"] = SpooledSound(read, options.mono)

        def compute(*spools: Spool) -> Value:
            forms = {"frames": Spool.array, "sound": self._sound}
            decoded = {name: partial(forms[name], spool) for name, spool in zip(taps, spools, strict=True)}
            return self._call(span, given | decoded)

        # A feature without taps is otherwise shared between videos.
        name, read_by = digest([identity, media.reading_hash]), tuple(taps.values())
        feature = (
            self._model.feature(name, read_by, compute)
            if self._model
            else Feature({"feature": name}, read_by, compute, in_turn=True)
        )
        is_current = self.code.is_current if self._definition.is_own else feature.is_current
        return replace(feature, compute=compute, prepare=None, is_current=is_current)

    def on_uncached(self, span: Span, inputs: Inputs, uncached: Feature) -> Feature:
        """Return the feature that runs the function on `features` too large to cache, and holds its answer."""
        visible = self._visible(inputs)

        def compute(*decoded: Any) -> Value:
            features = uncached.compute(*decoded)["features"]
            return self._call(span, visible | {"features": lambda: features})

        name = digest([self._identity(span, inputs), uncached.identity, self._model and self._model.identity])
        return Feature(
            {"feature": name}, uncached.taps, compute, is_current=self.code.is_current, in_turn=True
        )

    def on_features(self, span: Span, inputs: Inputs, features: Sequence[Feature]) -> Value:
        """Return the function's answer on features that have their values, from the cache if it still holds."""
        # A verdict is cached by itself, and a built-in extractor's other inputs are in no key.
        if self._options.ask or not isinstance(self._options.features, str):
            return self._call(span, {**inputs, **self._visible(inputs)})
        media, cache = self._job.media, self._job.tools.cache
        keys = [feature.cached_key(media, cache) for feature in features]
        key = digest([self._identity(span, inputs), keys, self._model and self._model.identity])
        if (answer := cache.get(key)) is None or not self.code.is_current(answer):
            supplied = {name: inputs[name] for name in ("times", "features", "embed_text") if name in inputs}
            answer = self._call(span, supplied | self._visible(inputs))
            cache.put(key, answer)
        return answer

    def _visible(self, inputs: Inputs) -> dict[str, Callable[[], Any]]:
        """Return the inputs that the cache key covers, and the model."""
        names = self._mentions & {"intervals", "boundaries"} | (
            PROMPT_NAMES if self._mentions & PROMPT_NAMES else set()
        )
        visible = {name: inputs[name] for name in names}
        if self._options.model:
            visible["model"] = self._model.load if self._model else self._load_own_model
        return visible

    def _identity(self, span: Span, inputs: Inputs) -> Value:
        """Return all that the function is given, the media aside."""
        case, timeline = self._job.rollout.case, self._job.timeline
        identity: Value = {"metric": self._definition.name, "code": self.code.digest, "span": span}
        if self._mentions & PROMPT_NAMES:
            read = (
                asdict(case) if "case" in self._mentions else [case.prompt, list(map(asdict, case.updates))]
            )
            identity["prompts"] = digest([read, timeline.events, timeline.windows])
        if "intervals" in self._mentions:
            identity["intervals"] = timeline.intervals
        if "boundaries" in self._mentions:
            times = inputs["boundaries"]()
            identity["boundaries"] = None if times is None else times.tolist()
        return identity

    def _call(self, span: Span, inputs: Inputs) -> Value:
        if self._options.model or self.code.may_import_torch:
            import_module("torch")  # gradients can be turned off only once it is there
        with self.code.running():
            answer = call(self._definition.function, self._definition.name, span, inputs, self._options.mono)
        return answer | self.code.receipt()

    def _sampled(self, span: Span) -> np.ndarray:
        """Return the indices of a span's frames at the metric's rate."""
        media, fps = self._job.media, self._options.fps or _DEFAULT_FPS
        if fps == "source" and len(every := media.within(span)):
            return every
        step_s = span.duration_s if fps == "source" else 1 / fps
        end_s = max(min(span.end_s, media.duration_s) - 1e-6, span.start_s + 1e-6)
        nearest, inside = media.nearest(np.arange(span.start_s, end_s, step_s)), media.within(span)
        # The nearest frame may lie across a switch, where it would show the wrong prompt's picture.
        return nearest.clip(*inside[[0, -1]]) if len(inside) else nearest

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

    def _load_own_model(self) -> Any:
        loader, tools = self._options.model, self._job.tools
        loaded_from = dependencies_for_run(tools, id(loader), loader)
        try:
            return tools.once(("own model", loaded_from), lambda: load_model(loader, tools.profile))
        finally:
            self.code.include(loaded_from)
