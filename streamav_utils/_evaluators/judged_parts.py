"""Planning that every judged observation shares: refusals, notes, stand-ins and repeats."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, variance
from typing import Any

from streamav_utils.cache import Value
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Feature, Job, Planned, Score, unscored
from streamav_utils.judge.asking import ask, caveat, evaluator, settings_of
from streamav_utils.judge.questions import Question
from streamav_utils.timeline import Span

Scoring = Callable[..., Score | float]
"""Takes the values of `Asked.features`, then one verdict for each question."""


@dataclass(frozen=True)
class Asked:
    """`note` leads each score's reason. `stand_in` says how the questions fall short of the protocol."""

    questions: Sequence[Question]
    note: str = ""
    stand_in: str = ""
    features: tuple[Feature, ...] = ()


def judged_rows(
    job: Job, part: str, span: Span, scores: Mapping[str, Scoring], asking: Callable[..., Asked], *about: Any
) -> list[Planned]:
    """An observation for each metric in `scores` that the job wants, all from the same verdicts.

    `asking(job, *about)` makes the questions, and may raise `Unscored`.
    """
    scores = {metric: score for metric, score in scores.items() if job.wants(metric)}
    if not scores:
        return []
    name = evaluator(job.tools)
    try:
        asked = asking(job, *about)
        repeats = settings_of(job.tools).repeats
        verdicts = [ask(job, question, repeat) for repeat in range(repeats) for question in asked.questions]
    except Unscored as why:
        return [unscored(metric, span, name, why, part) for metric in scores]
    name += f" ({asked.stand_in}, stand-in)" if asked.stand_in else ""
    features = (*asked.features, *verdicts)
    return [
        Planned(
            metric,
            part,
            span,
            name,
            features,
            partial(_marked, asked, features, score),
            stand_in=bool(asked.stand_in),
        )
        for metric, score in scores.items()
    ]


def _marked(asked: Asked, features: tuple[Feature, ...], score: Scoring, *values: Value) -> Score:
    """The score, with the judge's caveats and the note before its reason. The first of them is its flag."""
    result = _over_repeats(asked, score, *values)
    marks = dict(filter(None, map(caveat, features, values)))
    if asked.note:
        marks["bare_prompt"] = asked.note
    if not marks:
        return result
    return replace(
        result, reason=f"({'; '.join(marks.values())}) {result.reason}".strip(), flag=next(iter(marks))
    )


def _over_repeats(asked: Asked, score: Scoring, *values: Value) -> Score:
    """Each repeat is scored as a run of its own, so more repeats lower the noise and not the mean."""
    others, count = values[: len(asked.features)], len(asked.questions)
    verdicts = [value["verdict"] for value in values[len(others) :]]
    results: list[Score | None] = []
    for first in range(0, len(verdicts), count):
        try:
            result = score(*others, *verdicts[first : first + count])
            results.append(result if isinstance(result, Score) else Score(result))
        except NotApplicable as why:
            results.append(None)
            refusal = str(why)
    scored = [result for result in results if result]
    if not scored:
        raise NotApplicable(refusal)
    numbers, detail = [result.value for result in scored], dict(scored[0].detail)
    if len(results) > 1:
        for name, item in detail.items():
            if isinstance(item, int | float) and all(result.detail[name] is not None for result in scored):
                detail[name] = fmean(result.detail[name] for result in scored)
        detail["repeats"] = [result and result.value for result in results]
    if len(numbers) > 1:
        detail["judge_variance"] = float(variance(numbers))
    return replace(scored[0], value=fmean(numbers), detail=detail)
