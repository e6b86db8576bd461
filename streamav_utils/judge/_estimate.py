"""What judging would cost, and whether it can start, with no call made."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from streamav_utils._planning import Job, Planned, Tools
from streamav_utils.errors import Stopped
from streamav_utils.judge._asking import Call, text_key
from streamav_utils.judge._attachments import input_tokens
from streamav_utils.judge._authoring import unwritten
from streamav_utils.judge._ledger import Ledger
from streamav_utils.judge._remote import key_problem
from streamav_utils.judge.questions import Question


@dataclass(frozen=True)
class Estimate:
    """`calls` are those still to make, of which `text_calls` write checklists and update labels.

    Until those are written, every criterion is taken to apply and every update to be joint and
    dependent, so the count is then an upper bound.
    """

    calls: int
    text_calls: int
    cached: int
    input_tokens: int
    output_tokens: int
    cost_usd: float
    cap_left_usd: float | None

    def __str__(self) -> str:
        text = f"{'at most ' if self.text_calls else ''}{self.calls:,} judge calls ({self.cached:,} cached)"
        if self.text_calls:
            text += f", {self.text_calls:,} of them to write checklists and update labels"
        if self.input_tokens:
            text += f"; about {self.input_tokens:,} input and {self.output_tokens:,} output tokens"
        text += f"; about ${self.cost_usd:,.2f} at the profile's prices" if self.cost_usd else "; no cost"
        if self.cap_left_usd is not None:
            enough = "" if self.cost_usd <= self.cap_left_usd else ", so the run would stop early"
            text += f"; ${self.cap_left_usd:,.2f} of the cap is left{enough}"
        return text


def estimate(tools: Tools, plans: Iterable[tuple[Job, Sequence[Planned]]]) -> Estimate:
    """Price dry plans. A call that several rows or identical videos share is counted once."""
    settings = tools.profile.judge
    if settings is None:
        return Estimate(0, 0, 0, 0, 0, 0.0, None)
    calls: dict[str, Question] = {}
    texts: dict[str, Question] = {}
    for job, planned in plans:
        texts |= {text_key(tools, question): question for question in unwritten(job)}
        for feature in {id(feature): feature for item in planned for feature in item.features}.values():
            if isinstance(feature.compute, Call):
                calls[feature.key(job.media)] = feature.compute.question
    missing = [question for key, question in calls.items() if tools.cache.get(key) is None]
    due = [*missing, *texts.values()]
    billed = due if settings.remote else []
    tokens_in = round(sum(input_tokens(question, settings) for question in billed))
    tokens_out = round(len(billed) * settings.output_tokens_per_call)
    cap_left_usd = None
    if settings.max_cost_usd is not None:
        with suppress(Stopped):  # `readiness` says why
            cap_left_usd = max(settings.max_cost_usd - Ledger(tools.cache.folder, settings).spent_usd(), 0)
    return Estimate(
        calls=len(due),
        text_calls=len(texts),
        cached=len(calls) - len(missing),
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cost_usd=settings.cost_usd(tokens_in, tokens_out),
        cap_left_usd=cap_left_usd,
    )


def readiness(tools: Tools) -> list[str]:
    """What would keep the judge from answering, one line each. Sends nothing and loads no model."""
    settings = tools.profile.judge
    if settings is None:
        return [f"the profile {tools.profile.name} has no judge"]
    problems = [key_problem(settings)] if settings.remote else []
    if settings.max_cost_usd is not None:
        try:
            Ledger(tools.cache.folder, settings).spent_usd()
        except Stopped as damage:
            problems.append(str(damage))
    return list(filter(None, problems))
