"""From a question to a cached verdict, on whichever back end the profile names."""

from dataclasses import replace
from functools import partial
from typing import Any

from streamav_utils.cache import Value
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Feature, Job, Tools, require_sound
from streamav_utils.files import digest
from streamav_utils.judge.attachments import media_taps
from streamav_utils.judge.calls import FORMAT, Call, Caveat
from streamav_utils.judge.questions import Excerpt, Question, Schema, Verdict
from streamav_utils.judge.remote import RemoteJudge
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.messages import no_judge


def settings_of(tools: Tools) -> JudgeSettings:
    if tools.profile.judge is None:
        raise Unavailable(no_judge(tools.profile.name))
    return tools.profile.judge


def backend(tools: Tools) -> RemoteJudge:
    """The profile's judge. Making it opens no connection."""
    settings = settings_of(tools)
    return tools.once("judge", lambda: RemoteJudge(tools, settings))


def evaluator(tools: Tools) -> str:
    """The judge's name, for `Planned.evaluator`."""
    return tools.profile.judge.model if tools.profile.judge else "no judge"


def question(tools: Tools, name: str, schema: Schema, *media: Excerpt, **rest: Any) -> Question:
    """Return a question with the profile's rubric of this name. `rest` sets its other fields."""
    return settings_of(tools).loaded_rubrics[name].question(name, schema, *media, **rest)


def ask(job: Job, question: Question, repeat: int = 0) -> Feature:
    """A feature whose value holds `verdict`, with `request`, `reply`, `model_version` and `usage`.

    Raises `NotApplicable` if the rollout lacks the sound, and `Unavailable` if the judge lacks the sense.
    """
    heard = [item for item in question.media if isinstance(item, Excerpt) and item.kind != "V"]
    for clip in heard:
        require_sound(job, clip.span)
    settings, judge = settings_of(job.tools), backend(job.tools)
    if heard and not settings.can("hears"):
        hint = "set judge.hears if it does" if settings.backend == "openai" else "use a judge that does"
        raise Unavailable(f"the judge {settings.model} does not hear; {hint}")
    if not settings.can("sees") and not all(isinstance(m, Excerpt) and m.kind == "A" for m in question.media):
        raise Unavailable(f"the judge {settings.model} does not see; use a judge that does")
    question = _tempered(question, settings)
    identity, *earlier = ({"judge": FORMAT, "repeat": repeat} | one for one in judge.identities(question))
    taps = tuple(media_taps(question, job.media, settings))
    # A call needs its feature's keys, so `dict` holds its place until then.
    feature = Feature(identity, taps, dict, remote=True, verdict=True)
    keys = [feature.key(job.media, one) for one in (identity, *earlier)]
    call = Call(job, question, judge, repeat, *keys)
    if not job.dry:
        judge.receive(call)
    kept = () if settings.reask_earlier else tuple(earlier)
    return replace(feature, compute=call, prepare=partial(judge.ready, call), earlier=kept)


def caveat(feature: Feature, value: Value) -> Caveat | None:
    """Why a score from a feature's value must be marked, if the feature is a verdict."""
    call = feature.compute
    return call.judge.caveat(call, value) if isinstance(call, Call) else None


def text_key(tools: Tools, question: Question, repeat: int = 0) -> str:
    identity = backend(tools).identities(_tempered(question, settings_of(tools)))[0]
    return digest(["judge text", FORMAT, repeat, identity])


def write(tools: Tools, question: Question, repeat: int = 0) -> Verdict:
    """The validated reply to a question with no media, from the cache or one call. May raise `Unscored`."""
    settings = settings_of(tools)
    if not settings.can("writes"):
        raise Unavailable(f"the judge {settings.model} cannot write text; use Gemini or a server")
    key = text_key(tools, question, repeat)
    call = Call(None, _tempered(question, settings), backend(tools), repeat)
    if (value := tools.cache.get(key)) is None:
        value = call.judge.paying_once(key, call)
        tools.cache.put(key, value)
    return value["verdict"]


def cached_text(tools: Tools, question: Question) -> Verdict | None:
    value = tools.cache.get(text_key(tools, question))
    return value and value["verdict"]


def written(job: Job, question: Question, failure: str) -> Verdict | None:
    """`write`, for a planner. `failure` leads the reason if nothing could be written.

    A dry run gets None in place of a call, and the estimate counts that call.
    """
    tools, key = job.tools, text_key(job.tools, question)
    if job.dry:
        unwritten(job)[key] = question
        return cached_text(tools, question)
    try:
        # `once` remembers a failure too, so that each row does not pay for it.
        return tools.once(key, lambda: write(tools, question))
    except Unscored as why:
        raise type(why)(f"{failure}: {why}") from None


def unwritten(job: Job) -> dict[str, Question]:
    """The text questions that a job's dry plan needed, by key."""
    return job.tools.once(("text questions", job.rollout.case.case_id, job.metrics), dict)


def _tempered(question: Question, settings: JudgeSettings) -> Question:
    """The question at the profile's temperature, if that sets one."""
    if settings.temperature is None:
        return question
    return replace(question, temperature=settings.temperature)
