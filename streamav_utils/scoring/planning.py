"""Planning a rollout's observations: for each metric and part, the features that it is computed from.

Planning is cheap. It decodes nothing and loads no model.
"""

from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from streamav_utils.errors import NotApplicable, Unavailable, Unscored, bare
from streamav_utils.features import Feature, Job, Planned, Values, require_sound
from streamav_utils.judge.asking import ask, evaluator, settings_of
from streamav_utils.metrics.asking import Asked, plain_question
from streamav_utils.metrics.clip import Clip, Inputs, KnownInputs, Result, VerdictFields
from streamav_utils.metrics.definition import Definition, needs_two_intervals
from streamav_utils.metrics.extractors import NAMED_FEATURES, Extractor
from streamav_utils.models.handles import Model, handle
from streamav_utils.models.user_models import OtherEncoder
from streamav_utils.profiles import Profile
from streamav_utils.scoring.calling import NO_PROMPT, as_result, call
from streamav_utils.scoring.tracking import TrackedCall
from streamav_utils.timeline import TOLERANCE_S, Span
from streamav_utils.usercode.files import explain

_NO_FEATURES = Extractor(lambda clip: None)


def plan(job: Job, definitions: Mapping[str, Definition], survey: bool = False) -> list[Planned]:
    """Return at least one planned observation for each of the job's metrics, in the order of `definitions`.

    A `survey` only has to tell what can be scored and what that costs. So of a metric that asks the judge
    nothing, it holds the parts up to the first that can be scored.
    """
    rollout = _RolloutPlan(job, survey)
    return [item for name, one in definitions.items() if name in job.metrics for item in rollout.parts(one)]


def extractor_of(definition: Definition, profile: Profile) -> Extractor:
    """Return what a metric's `features` stands for under a profile. Raises `Unavailable` if nothing does."""
    features = definition.options.features or _NO_FEATURES
    extractor = NAMED_FEATURES[features] if isinstance(features, str) else features(profile)
    if extractor is None:
        raise Unavailable(f"the {profile.name} profile has no model for this metric")
    return extractor


def models_of(definition: Definition, profile: Profile) -> list[Model]:
    """Return the built-in models that a metric runs under a profile."""
    try:
        models = [*extractor_of(definition, profile).models, definition.options.model]
    except Unavailable:
        return []
    return [model for model in models if isinstance(model, Model)]


class _RolloutPlan:
    """One rollout's plan. Metrics that ask the same question, or read the same features, share the request."""

    def __init__(self, job: Job, survey: bool) -> None:
        self.job, self._survey = job, survey
        self._parts: dict[Definition, list[Planned]] = {}
        self.requests: dict[Hashable, Any] = {}

    def parts(self, definition: Definition) -> list[Planned]:
        if definition not in self._parts:
            base = definition.drift_of
            try:
                planned = [self._drift(definition, base)] if base else list(self._each_part(definition))
            except Unscored as why:
                planned = [Planned(definition.name, "whole", self.job.timeline.whole, "none", bare(why))]
            self._parts[definition] = planned
        return self._parts[definition]

    def _each_part(self, definition: Definition) -> Iterator[Planned]:
        spans, metric = self._spans(definition.options.per), _MetricPlan(self, definition)
        for name, span in spans.items():
            yield (planned := metric.part(name, span))
            if self._survey and not (planned.refusal or definition.options.ask):
                return

    def _spans(self, per: Any) -> Mapping[str, Span]:
        timeline = self.job.timeline
        if callable(per):
            spans = per(self.job)
        elif per == "interval":
            spans = timeline.parts
        else:
            spans = timeline.updates if per == "update" else {"whole": timeline.whole}
        if not spans:
            raise NotApplicable("no prompt update falls within the video")
        return spans

    def _drift(self, definition: Definition, base: Definition) -> Planned:
        """Plan a drift. As officially it needs every interval scored, though it compares the first and last."""
        extractor_of(definition, self.job.tools.profile)
        intervals, whole = self.parts(base), self.job.timeline.whole
        # A video that could never have a drift is not said to lack a judge.
        refusals = (one.refusal for one in intervals if one.refusal)
        refusal = max(refusals, key=lambda why: isinstance(why, NotApplicable), default=None)
        first = next((one for one in intervals if not one.refusal), intervals[0])
        # No question is paid for whose verdict could not be used.
        if base.options.ask and (why := needs_two_intervals(whole) if len(intervals) < 2 else refusal):
            return Planned(definition.name, "whole", whole, first.evaluator, why)

        def result(values: Values, repeat: int) -> Result:
            scores = [interval.result_for(values, repeat) for interval in intervals]
            return definition(Clip(whole, {"scores": lambda: scores}))

        features = (feature for interval in intervals for feature in interval.features)
        return Planned(
            definition.name,
            "whole",
            whole,
            first.evaluator,
            result,
            tuple(sorted(features, key=lambda feature: feature.identity.get("repeat", 0))),
            repeats=first.repeats,
            partial_sound=first.partial_sound,
            depends_on=first.depends_on,
        )


class _MetricPlan:
    """One metric on one rollout, with the models and the evaluator's name that all its parts share."""

    def __init__(self, rollout: _RolloutPlan, definition: Definition) -> None:
        self._requests, self._job, self._definition = rollout.requests, rollout.job, definition
        options, tools = definition.options, rollout.job.tools
        self._extractor = extractor_of(definition, tools.profile)
        self._models = [
            OtherEncoder(tools, model) if isinstance(model, str) else handle(tools, model)
            for model in self._extractor.models
        ]
        self._off_track = definition.row.track not in ("both", rollout.job.rollout.case.track)
        self._on_media = not (options.features or options.ask)
        self._tracked = TrackedCall(definition, self._job) if definition.is_own or self._on_media else None
        self._uncached = self._extractor.uncached if definition.is_own else None
        if self._uncached and options.ask:
            raise Unscored("a diagnostic's features cannot go with ask=; make two metrics of it")
        names = [model.evaluator for model in self._models]
        if isinstance(options.model, Model):
            names.append(handle(tools, options.model).evaluator)
        if options.ask:
            names.append(evaluator(tools))
        if self._tracked and definition.is_own:
            names.insert(0, f"your own code {self._tracked.code.digest[:12]}")
        elif options.version:
            names.insert(0, f"method {options.version}")
        self._evaluator = " + ".join(dict.fromkeys(names)) or self._extractor.method

    def part(self, name: str, span: Span) -> Planned:
        """Plan one part. One that cannot be scored holds the reason in place of a result."""
        definition, job, tracked = self._definition, self._job, self._tracked
        inputs = KnownInputs(job, name, span, definition.options.lead_in)
        clip, remark = Clip(span, inputs), _partial_sound(job) if self._extractor.hears else ""
        planned = partial(Planned, definition.name, name, span)
        try:
            self._require_needs(clip)
            asked, verdicts = self._questions(clip, name)
            requested = self._features(clip, inputs)
        except Unscored as why:
            return planned(self._evaluator, bare(why), partial_sound=remark, stand_in=self._off_track)
        return planned(
            self._evaluator + (f" ({asked.stand_in}, stand-in)" if asked.stand_in else ""),
            partial(self._result, span, inputs, requested, verdicts),
            (*_features_in(requested), *chain.from_iterable(verdicts)),
            repeats=len(verdicts),
            note=asked.note,
            partial_sound=_partial_sound(job) if tracked and self._on_media and tracked.hears else remark,
            stand_in=self._off_track or definition.is_own or bool(asked.stand_in),
            depends_on=tracked.code.depends_on if tracked and definition.is_own else dict,
        )

    def _require_needs(self, clip: Clip) -> None:
        options = self._definition.options
        if "sound" in options.needs:
            require_sound(self._job, clip.span)
        if "prompt" in options.needs and not clip.prompt:
            raise NotApplicable(NO_PROMPT)
        try:
            reason = options.skip and options.skip(clip)
        except Exception as error:
            raise Unscored(explain(error)) from None
        if reason:
            raise NotApplicable(reason if isinstance(reason, str) else "skipped by the metric")

    def _questions(self, clip: Clip, part: str) -> tuple[Asked, list[list[Feature]]]:
        """Return a clip's questions, and the features that hold their verdicts: a list for each repeat."""
        job, asking = self._job, self._definition.options.ask
        if not asking:
            return Asked([]), [[]]
        if isinstance(asking, str):
            asking = partial(plain_question, self._definition)
        if (key := (asking, part, clip.span)) not in self._requests:
            asked = asking(clip)
            asked = asked if isinstance(asked, Asked) else Asked([asked])
            repeats = range(settings_of(job.tools).repeats if asked.questions else 1)
            verdicts = [[ask(job, question, repeat) for question in asked.questions] for repeat in repeats]
            self._requests[key] = asked, verdicts
        return self._requests[key]

    def _features(self, clip: Clip, inputs: KnownInputs) -> Any:
        if self._tracked and self._on_media:
            return self._tracked.on_media(clip.span, inputs)
        if self._tracked and self._uncached:
            return self._tracked.on_uncached(clip.span, inputs, self._uncached(clip))
        if (key := (self._extractor, inputs.part, inputs.span, inputs.lead_in)) not in self._requests:
            self._requests[key] = self._extractor.request(clip, *self._models)
        return self._requests[key]

    def _result(
        self,
        span: Span,
        inputs: Inputs,
        requested: Any,
        verdicts: list[list[Feature]],
        values: Values,
        repeat: int,
    ) -> Result:
        """Run the metric on one part, now that its features have values."""
        definition, extractor = self._definition, self._extractor
        if self._on_media or self._uncached:  # the feature has run it already
            return as_result(definition, values(requested))
        given = self._supplied(Clip(span, inputs), _with_values(requested, values))
        if replies := [VerdictFields(values(feature)["verdict"]) for feature in verdicts[repeat]]:
            given |= {"verdict": replies[0], "verdicts": replies}
        plain_reply = replies[0] if isinstance(definition.options.ask, str) else None
        if plain_reply and plain_reply.score is None:
            raise NotApplicable(plain_reply.reason)
        inputs = {**inputs, **{name: partial(given.get, name) for name in given}}
        if self._tracked:
            answer = self._tracked.on_features(span, inputs, list(_features_in(requested)))
        else:
            function = partial(extractor.answer, definition) if extractor.answer else definition.function
            answer = call(function, definition.name, span, inputs)
        return as_result(definition, answer, plain_reply.reason if plain_reply else "")

    def _supplied(self, clip: Clip, features: Any) -> dict[str, Any]:
        if self._extractor.supply:
            return self._extractor.supply(clip, features)
        return {"features": features} if self._definition.options.features else {}


def _features_in(request: Any) -> Iterator[Feature]:
    """Yield the features among nested lists, tuples and dicts."""
    if isinstance(request, Feature):
        yield request
    elif type(request) in (list, tuple, dict):
        for item in request.values() if isinstance(request, dict) else request:
            yield from _features_in(item)


def _with_values(request: Any, values: Values) -> Any:
    """Return nested lists, tuples and dicts with each feature replaced by its value."""
    if isinstance(request, Feature):
        return values(request)
    if type(request) is dict:
        return {name: _with_values(item, values) for name, item in request.items()}
    return [_with_values(item, values) for item in request] if type(request) in (list, tuple) else request


def _partial_sound(job: Job) -> str:
    """Return a remark on how little of the video its sound covers, or "" if it covers all or there is none."""
    audio, length_s = job.media.audio, job.scored_end_s
    if not audio or (audio.start_s <= TOLERANCE_S and audio.end_s >= length_s - TOLERANCE_S):
        return ""
    covered = f"{max(audio.start_s, 0):.1f} to {min(audio.end_s, length_s):.1f} s"
    return f"the sound covers only {covered} of {length_s:.1f} s"
