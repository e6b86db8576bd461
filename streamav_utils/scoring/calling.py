"""Calling a metric's function on its features' values, and making a row of the results from its answer."""

import json
import math
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import fmean, variance
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Status, Stopped, Unscored, attempt
from streamav_utils.features import Feature, Planned, Values
from streamav_utils.judge.asking import caveat
from streamav_utils.media import NO_SOUND
from streamav_utils.metrics.clip import Clip, Inputs, Result
from streamav_utils.metrics.definition import Definition
from streamav_utils.metrics.extractors import NO_LAYOUT
from streamav_utils.models.torch_state import as_array, torch_defaults
from streamav_utils.timeline import Span
from streamav_utils.usercode.files import explain

NO_PROMPT = "the video has no prompt; give --cases"
_ABSENT = {"sound": NO_SOUND, "sample_rate": NO_SOUND, "prompt": NO_PROMPT, "boundaries": NO_LAYOUT}


def call(function: Callable[[Clip], Any], name: str, span: Span, inputs: Inputs, mono: bool = True) -> Value:
    """Run a metric's function on a clip, and return its answer in a form that the cache can hold.

    A function that fails because a sound or prompt is None did not apply, so it need not check for one.
    """
    clip = Clip(span, inputs)
    result, fault = _try(function, name, clip)
    if fault and (absent := _absent(clip)):
        # None is the cause only if the fault repeats, and then goes away with something in its place.
        stand_ins = _stand_ins(span, mono)
        filled = {
            **inputs,
            **{key: stand_ins[key] for key in _ABSENT if key in inputs and inputs[key]() is None},
        }
        if (
            _try(function, name, Clip(span, inputs))[1]
            == fault
            != _try(function, name, Clip(span, filled))[1]
        ):
            raise NotApplicable(absent)
    if isinstance(result, Unscored):
        raise result
    if result.value is None:
        return {"value": None, "reason": result.reason or _absent(clip) or f"{name} gave no value here"}
    events = {"events": [_event(name, *event) for event in result.events]} if len(result.events) else {}
    curves = result.curve if isinstance(result.curve, dict) else {name: result.curve}
    return {
        "value": _number(name, result.value),
        "reason": str(result.reason),
        "flag": str(result.flag),
        "detail": json.loads(json.dumps(result.detail | events, default=lambda array: array.tolist())),
        **{f"curve {key}": _curve(name, curve, clip) for key, curve in curves.items() if curve is not None},
    }


def _try(function: Callable[[Clip], Any], name: str, clip: Clip) -> tuple[Result | Unscored, object]:
    """Return a function's answer or its failure, and what tells that fault from another. NaN is a fault too."""
    try:
        with torch_defaults():
            answer = function(clip)
    except NotApplicable as why:
        answer = Result(None, reason=str(why))
    except Unscored:
        raise
    except (Exception, SystemExit) as error:
        steps = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        return Unscored(explain(error)), (type(error), steps)
    result = answer if isinstance(answer, Result) else Result(answer)
    return result, result.value is not None and math.isnan(_number(name, result.value))


def _stand_ins(span: Span, mono: bool) -> Inputs:
    """Return a harmless value for each input that can be None."""
    rate = 16_000

    def tone() -> np.ndarray:
        samples = np.sin(np.arange(int(span.duration_s * rate), dtype=np.float32)) / 2
        return samples if mono else np.stack([samples, samples])

    return {
        "sound": tone,
        "sample_rate": lambda: rate,
        "prompt": str,
        "boundaries": lambda: np.array(span[:1]),
    }


def as_result(definition: Definition, answer: Value, reason: str = "") -> Result:
    """Return what `call` gave as a result with (times, values) curves by name. `reason` serves if it has none."""
    value, (low, high) = answer["value"], definition.options.range
    if value is None:
        raise NotApplicable(answer["reason"])
    # The margin is for rounding, as in a cosine of 1.0000001. A benchmark's own values stand as they are.
    outside = (low is not None and value < low - 1e-4) or (high is not None and value > high + 1e-4)
    if outside and definition.is_own:
        raise Unscored(f"{definition.name} gave {value:g}, which is outside its range {(low, high)}")
    curves = {key.removeprefix("curve "): tuple(answer[key]) for key in answer if key.startswith("curve ")}
    result = Result(value, curves, answer["reason"] or reason, detail=answer["detail"], flag=answer["flag"])
    is_copy = definition.is_own and callable(definition.options.features)
    return _renamed(result, definition.name) if is_copy else result


def _renamed(result: Result, name: str) -> Result:
    """Return what a copy of a built-in metric gave, with curves and events that cannot pass for the original's."""
    curves = {
        (key if key.startswith(name) else f"{name} {key}"): curve for key, curve in result.curve.items()
    }
    events = [event | {"metric": name} for event in result.detail.get("events", ())]
    return replace(result, curve=curves, detail=result.detail | ({"events": events} if events else {}))


def _absent(clip: Clip) -> str | None:
    """Return the reason for the first input that the function read and found to be None."""
    return next((why for name, why in _ABSENT.items() if vars(clip).get(name, True) is None), None)


def _number(name: str, value: Any) -> float:
    try:
        if not isinstance(value, str):
            return as_array(value).item()
    except (TypeError, ValueError):
        pass
    given = f"{type(value).__name__}{f' of shape {tuple(value.shape)}' if hasattr(value, 'shape') else ''}"
    raise Unscored(f"{name} must return one number, None or a streamav_utils.Result, and gave a {given}")


def _curve(name: str, curve: Any, clip: Clip) -> np.ndarray:
    paired = isinstance(curve, tuple) and len(curve) == 2 and np.ndim(as_array(curve[0]))
    times, values = map(as_array, curve if paired else (clip.times, curve))
    if times.ndim != 1 or times.shape != values.shape:
        raise Unscored(f"{name}'s curve has values of shape {values.shape} for {times.size} times")
    return np.stack([times, values])


def _event(
    metric: str, kind: str, start_s: float, end_s: float, severity: float = 1, note: str = ""
) -> Value:
    numbers = {"start_s": start_s, "end_s": end_s, "severity": severity}
    rounded = {name: round(float(number), 3) for name, number in numbers.items()}
    return {"kind": kind, **rounded, "note": note, "metric": metric}


def result_of(
    item: Planned, outcome: Callable[[Feature], Any], doubts: Sequence[tuple[str, str]]
) -> Result | Unscored:
    """Return a part's result with every warning that applies to it, or the reason that it has none.

    `outcome` gives each feature's value, or why it has none. `doubts` are (flag, sentence) about the media.
    """
    failure = next((one for one in map(outcome, item.features) if isinstance(one, Unscored)), None)
    result = failure or attempt(_mean_over_repeats, item, outcome)
    if isinstance(result, Unscored):
        return result
    if not math.isfinite(result.value):
        return Unscored(f"the evaluator gave {result.value}")
    marks = dict(filter(None, (caveat(one, outcome(one)) for one in item.features if one.verdict)))
    if marks := marks | ({"bare_prompt": item.note} if item.note else {}):
        reason = f"({'; '.join(marks.values())}) {result.reason}".strip()
        result = replace(result, reason=reason, flag=next(iter(marks)))
    if item.partial_sound:  # every part says so, since their mean is over part of the video too
        reason = "; ".join(filter(None, [result.reason, item.partial_sound]))
        result = replace(result, reason=reason, flag=result.flag or "partial_sound")
    for flag, sentence in doubts:  # a result's own flag stays, since that may mark it as a guess
        own = result.flag or result.detail.get("flag")
        result = replace(result, reason="; ".join(filter(None, [sentence, result.reason])), flag=own or flag)
    return result


def _mean_over_repeats(item: Planned, values: Values) -> Result:
    """Return a part's result. Each of the judge's repeats is scored as a run of its own, and those are averaged."""
    if item.repeats == 1:
        return item.result_for(values, 0)
    results: list[Any] = []
    for repeat in range(item.repeats):
        try:
            results.append(item.result_for(values, repeat))
        except NotApplicable as why:
            results.append(None)
            refusal = str(why)
    if not (scored := [result for result in results if result]):
        raise NotApplicable(refusal)
    numbers, detail = [result.value for result in scored], dict(scored[0].detail)
    for name in detail:
        if all(isinstance(result.detail.get(name), int | float) for result in scored):
            detail[name] = fmean(result.detail[name] for result in scored)
    detail["repeats"] = [result and result.value for result in results]
    if len(numbers) > 1:
        detail["judge_variance"] = float(variance(numbers))
    return replace(scored[0], value=fmean(numbers), detail=detail)


def observation(item: Planned, result: Result | Unscored, verdicts: Collection[str] = ()) -> dict[str, Any]:
    """Return one row of the observations. `verdicts` are the cache keys of those that it rests on."""
    if isinstance(result, Result):
        value, status, reason = result.value, Status.COMPUTED, result.reason
        detail = result.detail | ({"flag": result.flag} if result.flag else {})
    else:
        value, status, reason = math.nan, result.status, str(result)
        detail = {"stopped": True} if isinstance(result, Stopped) else {}
    detail |= {"verdicts": list(verdicts)} if verdicts else {}
    read = item.depends_on() | {
        name: state for one in item.features for name, state in one.depends_on().items()
    }
    return {
        "metric": item.metric,
        "part": item.part,
        "start_s": item.span.start_s,
        "end_s": item.span.end_s,
        "value": value,
        "status": status.value,
        "reason": reason,
        "evaluator": item.evaluator,
        "detail": json.dumps(detail, ensure_ascii=False),
        "flag": detail.get("flag", ""),
        "stopped": isinstance(result, Stopped),
        "asked": bool(verdicts),
        "stand_in": item.stand_in or bool(item.partial_sound) or any(one.stand_in for one in item.features),
        "depends_on": json.dumps(read) if read else "",
    }
