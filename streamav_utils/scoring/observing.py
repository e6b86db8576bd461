"""From a planned observation and its features' values to a row of the results."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from statistics import fmean, variance
from typing import Any

from streamav_utils.errors import NotApplicable, Status, Stopped, Unscored, attempt
from streamav_utils.features import Feature, Planned, Values
from streamav_utils.judge.asking import caveat
from streamav_utils.metrics.clip import Result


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
