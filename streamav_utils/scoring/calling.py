"""Calling a metric's function: its answer becomes a value for the cache, and its error a reason."""

import json
import math
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.media import NO_SOUND
from streamav_utils.metrics.clip import Clip, Inputs, Result
from streamav_utils.metrics.definition import Definition
from streamav_utils.metrics.extractors import NO_LAYOUT
from streamav_utils.models.torch_state import torch_defaults
from streamav_utils.models.user_models import as_array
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
    return Result(value, curves, answer["reason"] or reason, detail=answer["detail"], flag=answer["flag"])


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
