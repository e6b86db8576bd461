"""Putting a question to the profile's judge, as a feature of a rollout or as a request for text."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from streamav_utils.cache import Value
from streamav_utils.errors import Unavailable, Unscored
from streamav_utils.features import Feature, Job, Tools, feature_key, require_sound
from streamav_utils.files import digest
from streamav_utils.judge.attachments import (
    VLLM_FRAMES,
    frame_count,
    media_record,
    media_taps,
    server_video_frames,
)
from streamav_utils.judge.earlier import first_identity, how_it_was_asked
from streamav_utils.judge.questions import Excerpt, Question, Schema, Verdict
from streamav_utils.judge.remote import VERDICT_FORMAT, JudgeCall, RemoteJudge
from streamav_utils.judge.settings import JudgeSettings
from streamav_utils.judge.transport import user_turn
from streamav_utils.messages import no_judge


class Caveat(NamedTuple):
    """A warning about a score: its flag, and the words that explain it."""

    flag: str
    text: str


def settings_of(tools: Tools) -> JudgeSettings:
    """Return the profile's judge settings. Raises `Unavailable` if it has no judge."""
    if tools.profile.judge is None:
        raise Unavailable(no_judge(tools.profile.name))
    return tools.profile.judge


def evaluator(tools: Tools) -> str:
    """Return the judge's name, as observations give it."""
    return tools.profile.judge.model if tools.profile.judge else "no judge"


def question(tools: Tools, name: str, schema: Schema, *media: Excerpt, **rest: Any) -> Question:
    """Return a question with the profile's rubric of this name. `rest` sets its other fields."""
    return settings_of(tools).loaded_rubrics[name].question(name, schema, *media, **rest)


def ask(job: Job, question: Question, repeat: int = 0) -> Feature:
    """Return the feature whose value holds the `verdict`, with `request`, `reply`, `model_version` and `usage`.

    Raises `NotApplicable` if the rollout lacks the sound, and `Unavailable` if the judge lacks the sense.
    """
    settings = _require_senses(job, question)
    judge, question = _judge(job.tools), _at_profile_temperature(question, settings)
    request = _request_record(question, settings)
    identity = {"judge": VERDICT_FORMAT, "repeat": repeat} | request
    earlier = first_identity(identity, question, settings.first_rubrics)
    taps = tuple(media_taps(question, job.media, settings))
    key = feature_key(job.media, taps, identity)
    earlier_key = partial(feature_key, job.media, taps, earlier) if earlier else None
    call = JudgeCall(judge, question, request, repeat, key, job.media.content_hash, earlier_key)
    if not job.dry:
        judge.receive(call)
    kept = (earlier,) if earlier and not settings.reask_earlier else ()
    return Feature(identity, taps, call, partial(judge.ready, call), remote=True, verdict=True, earlier=kept)


def caveat(feature: Feature, value: Value) -> Caveat | None:
    """Return the warning that a score from this verdict must carry, or None. Other features have none."""
    call = feature.compute
    if not isinstance(call, JudgeCall):
        return None
    settings, needed = call.judge.settings, frame_count(call.question)
    again = "set judge.reask_earlier to ask again"
    earlier = digest(value["request"]) != digest(call.request)
    if needed > (settings.frame_limit or needed):
        return Caveat("few_frames", f"shown {settings.max_frames} of {needed} frames; raise judge.max_frames")
    if server_video_frames(call.question, settings) > VLLM_FRAMES and not value.get("all_frames_seen"):
        why = again if earlier else "it does not count their tokens"
        return Caveat("few_frames", f"the server may have kept only {VLLM_FRAMES} of {needed} frames; {why}")
    if earlier:
        return Caveat("earlier_question", f"asked {how_it_was_asked(call.question)}; {again}")
    return None


def text_key(tools: Tools, question: Question, repeat: int = 0) -> str:
    """Return the cache key of the reply to a question with no media."""
    return _text_call(tools, question, repeat).key


def write(tools: Tools, question: Question, repeat: int = 0) -> Verdict:
    """Return the checked reply to a question that shows no rollout, from the cache or a call. May raise `Unscored`."""
    settings = settings_of(tools)
    if not settings.can("writes"):
        raise Unavailable(f"the judge {settings.model} cannot write text; use Gemini or a server")
    call = _text_call(tools, question, repeat)
    if (value := tools.cache.get(call.key)) is None:
        value = call.judge.answer_text(call)
        tools.cache.put(call.key, value)
    return value["verdict"]


def written(job: Job, question: Question, failure: str) -> Verdict | None:
    """Return the reply to a text question that a plan needs. If none can be had, `failure` leads the reason.

    A dry plan gets None in place of a call, and the estimate counts that call.
    """
    tools, key = job.tools, text_key(job.tools, question)
    if job.dry:
        text_questions_of(job)[key] = question
        return (tools.cache.get(key) or {}).get("verdict")
    try:
        # `once` remembers a failure too, so that each row does not pay for it.
        return tools.once(key, lambda: write(tools, question))
    except Unscored as why:
        raise type(why)(f"{failure}: {why}") from None


def text_questions_of(job: Job) -> dict[str, Question]:
    """Return the text questions that a job's dry plan has needed, by cache key."""
    return job.tools.once(("text questions", job.rollout.case.case_id, job.metrics), dict)


def _judge(tools: Tools) -> RemoteJudge:
    return tools.once("judge", lambda: RemoteJudge(tools, settings_of(tools)))


def _require_senses(job: Job, question: Question) -> JudgeSettings:
    """Return the judge's settings. Raise if the rollout lacks the sound, or the judge a needed sense."""
    heard = [item for item in question.media if isinstance(item, Excerpt) and item.kind != "V"]
    for clip in heard:
        require_sound(job, clip.span)
    settings = settings_of(job.tools)
    if heard and not settings.can("hears"):
        hint = "set judge.hears if it does" if settings.backend == "openai" else "use a judge that does"
        raise Unavailable(f"the judge {settings.model} does not hear; {hint}")
    if not settings.can("sees") and not all(isinstance(m, Excerpt) and m.kind == "A" for m in question.media):
        raise Unavailable(f"the judge {settings.model} does not see; use a judge that does")
    return settings


def _text_call(tools: Tools, question: Question, repeat: int) -> JudgeCall:
    settings = settings_of(tools)
    question = _at_profile_temperature(question, settings)
    request = _request_record(question, settings)
    key = digest(["judge text", VERDICT_FORMAT, repeat, request])
    return JudgeCall(_judge(tools), question, request, repeat, key)


def _request_record(question: Question, settings: JudgeSettings) -> dict[str, Any]:
    """Return as JSON all that can change a verdict, but for the rollout's own media. Cache keys hash it."""
    request = settings.model_identity() | {
        "system": question.instruction,
        "user": user_turn(question),
        "media": [media_record(item) for item in question.media],
        "schema": question.schema,
        "temperature": question.temperature,
    }
    return request | {"frame_rate_sent": True} if server_video_frames(question, settings) else request


def _at_profile_temperature(question: Question, settings: JudgeSettings) -> Question:
    if settings.temperature is None:
        return question
    return replace(question, temperature=settings.temperature)
