"""What the judge is asked for each metric. No question holds a system's name or a file's."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streamav_utils._evaluators.judged_parts import Asked
from streamav_utils._evaluators.judged_questions import FLAGS
from streamav_utils.cache import Value
from streamav_utils.features import Tools, require_sound
from streamav_utils.judge.asking import settings_of, text_key, written
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    WORDS,
    Excerpt,
    Image,
    Question,
    Schema,
    Still,
    choice,
    each_once,
    fields,
    one_each,
)
from streamav_utils.judge.rubric_files import Rubric, load_rubrics
from streamav_utils.longav import signals
from streamav_utils.longav.cases import Event, EventQuestion, Script
from streamav_utils.longav.formulas import WEIGHTS
from streamav_utils.longav.job import Boundary, EventJob
from streamav_utils.timeline import Span

TRANSITION_FLAGS = FLAGS["PVC"]
ANSWERS = ("yes", "partial", "no")
QUESTION_KINDS = ("subject", "action", "detail")

_SHIPPED = Path(__file__).with_name("rubrics")
_MOST_QUESTIONS = 3
_MOST_FPS = 24  # Gemini's limit
_OPENING_S = 4
_SOURCE_NOTES = {"judge": "model-written questions", "generic": "no questions, so one generic one"}

_muted = partial(Excerpt, kind="V", crf=32)
_heard = partial(Excerpt, kind="AV", crf=32, sound_rate=16_000, mono=True, sound_bit_rate=96_000)


def rubrics(tools: Tools) -> dict[str, Rubric]:
    return tools.once("longav rubrics", lambda: load_rubrics(tools.profile.longav.rubrics, _SHIPPED))


def question(
    tools: Tools, name: str, schema: Schema, *media: Excerpt | Still | Image, **context: Any
) -> Question:
    return rubrics(tools)[name].question(f"LongAV {name}", schema, *media, context=context, temperature=0)


def _ratings(*items: str) -> Schema:
    return fields(reason=TEXT, **dict.fromkeys(items, SCORE))


def checklist(job: EventJob, event: Event) -> tuple[tuple[EventQuestion, ...], str]:
    """An event's first three questions and their source: the case's, else the judge's, else a generic one."""
    if event.questions:
        return event.questions[:_MOST_QUESTIONS], job.script.questions_from
    asked = _request_for_questions(job.tools, job.script)
    if asked and (reply := written(job, asked, "the case has no questions, and none could be written")):
        entry = next(entry for entry in reply["events"] if entry["event_id"] == event.event_id)
        numbered = enumerate(QUESTION_KINDS, start=1)
        return tuple(EventQuestion(f"{event.event_id}_q{n}", entry[kind]) for n, kind in numbered), "judge"
    return (EventQuestion(f"{event.event_id}_q1", f"Does the clip show this? {event.text}"),), "generic"


def _request_for_questions(tools: Tools, script: Script) -> Question | None:
    """None if the case has questions of its own, or the judge cannot write."""
    if any(event.questions for event in script.events) or not settings_of(tools).can("writes"):
        return None
    events = {event.event_id: event.text for event in script.events}
    entries = one_each("event_id", list(events), **dict.fromkeys(QUESTION_KINDS, WORDS))
    asked = question(tools, "questions", fields(events=entries), description=script.prompt, events=events)
    return replace(asked, check=each_once("events", "event_id", list(events)))


def written_questions(tools: Tools, script: Script) -> dict[str, Value]:
    """The judge's reply with a case's questions, under its cache key. Empty if it has written none."""
    if not (tools.profile.judge and (asked := _request_for_questions(tools, script))):
        return {}
    key = text_key(tools, asked)
    return {key: reply} if (reply := tools.cache.get(key)) else {}


def fulfilment(job: EventJob, event: Event, span: Span) -> Asked:
    """In `official` mode a reply may skip a question or answer in other words; in `corrected` it may not."""
    questions, source = checklist(job, event)
    ids = [asked.id for asked in questions]
    listed = [{"id": asked.id, "question": asked.question} for asked in questions]
    if job.official:
        listed = [
            item | {"expected_answer": q.expected_answer} for item, q in zip(listed, questions, strict=True)
        ]
        answers: dict[str, object] = {"type": "array", "items": fields(id=TEXT, reason=TEXT, answer=TEXT)}
    else:
        answers = one_each("id", ids, reason=TEXT, answer=choice(ANSWERS))
    clip = _muted(span, fps=4, max_width=512)
    answering = replace(
        question(job.tools, "VQA", fields(answers=answers), clip, event=event.text, questions=listed),
        check=None if job.official else each_once("answers", "id", ids),
    )
    return Asked([answering], _SOURCE_NOTES.get(source, ""))


def visual_quality(job: EventJob, event: Event, span: Span) -> Asked:
    clip, schema = _muted(span, fps=4, max_width=512), _ratings(*WEIGHTS["VQ"])
    return Asked([question(job.tools, "VQ", schema, clip, description=job.script.prompt, event=event.text)])


def _of_whole(job: EventJob, name: str, items: list[str], **context: str) -> Asked:
    clip = _muted(job.timeline.whole, fps=3, max_width=480)
    story = {"description": job.script.prompt, "events": job.event_lines}
    return Asked([question(job.tools, name, _ratings(*items), clip, **context, **story)])


def continuity(job: EventJob) -> Asked:
    return _of_whole(job, "Cont", list(WEIGHTS["Cont"]))


def presentation(job: EventJob) -> Asked:
    if job.official:
        return _of_whole(job, "Hol-advert", list(WEIGHTS["Hol"]))
    items = [item.removeprefix("commercial_") for item in WEIGHTS["Hol"]]
    return _of_whole(job, "Hol", items, kind=job.script.category)


def transition(job: EventJob, boundary: Boundary) -> Asked:
    schema = fields(reason=TEXT, **dict.fromkeys(TRANSITION_FLAGS, FLAG), transition_stability=SCORE)
    clip = _muted(boundary.span, fps=6, max_width=480)
    asked = question(job.tools, "Trans", schema, clip, before=boundary.left.text, after=boundary.right.text)
    return Asked([asked], features=(signals.boundary(job, boundary.span),))


def event_audio(job: EventJob, event: Event, span: Span) -> Asked:
    """AVS and AudQ share this call."""
    require_sound(job, span)  # First, so that a silent system is `not_applicable` even with no judge.
    clip = _heard(span, fps=min(round(job.media.fps, 3), _MOST_FPS), max_width=512, crf=30)
    schema = _ratings("av_sync", *WEIGHTS["AudQ"])
    asked = question(job.tools, "event-audio", schema, clip, event=event.text, sound=event.audio_expectation)
    return Asked([asked], features=(signals.event_sound(job, span),))


def long_audio(job: EventJob) -> Asked:
    require_sound(job, job.timeline.whole)
    clip = _heard(job.timeline.whole, fps=3, max_width=480)
    sounds = {event.event_id: event.audio_expectation for event in job.script.events}
    schema = _ratings(*WEIGHTS["AudL"])
    asked = question(job.tools, "AudL", schema, clip, description=job.script.prompt, sounds=sounds)
    return Asked([asked], features=(signals.whole_sound(job),))


def anchoring(job: EventJob) -> Asked:
    still, schema = Still(opening(job).start_s, max_width=768), _ratings("first_frame_anchoring")
    return Asked([question(job.tools, "IV1", schema, job.reference_image(), still)])


def opening(job: EventJob) -> Span:
    """The first seconds of the first event. In V2AV, they are the first that the system made itself."""
    first = job.events[0][1]
    return Span(first.start_s, min(first.end_s, first.start_s + _OPENING_S))


def continuation(job: EventJob) -> Asked:
    media: tuple[Excerpt | Image, ...] = (*job.reference_ending(), _muted(opening(job), fps=4, max_width=512))
    schema = _ratings(*WEIGHTS["Continuation"])
    return Asked([question(job.tools, "Continuation", schema, *media, event=job.script.events[0].text)])
