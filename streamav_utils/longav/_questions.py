"""What the judge is asked for each metric. No question holds a system's name or a file's."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from streamav_utils._planning import Tools
from streamav_utils.errors import Unscored
from streamav_utils.judge._asking import settings_of, text_key, write
from streamav_utils.judge._protocol import FLAGS, each_once
from streamav_utils.judge._rubrics import Rubric, load_rubrics
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    Clip,
    Image,
    Probe,
    Question,
    Schema,
    Still,
    Verdict,
    fields,
)
from streamav_utils.longav._cases import Event, EventQuestion
from streamav_utils.longav._formulas import WEIGHTS
from streamav_utils.longav._job import Boundary, EventJob
from streamav_utils.timeline import Span

TRANSITION_FLAGS = FLAGS["PVC"]
ANSWERS = ("yes", "partial", "no")
QUESTION_KINDS = ("subject", "action", "detail")

_SHIPPED = Path(__file__).with_name("rubrics")
_MOST_QUESTIONS = 3
_MOST_FPS = 24  # Gemini's limit
_OPENING_S = 4

_muted = partial(Clip, kind="V", crf=32)
_heard = partial(Clip, kind="AV", crf=32, sound_rate=16_000, mono=True, sound_bit_rate=96_000)


def rubrics(tools: Tools) -> dict[str, Rubric]:
    return tools.once("longav rubrics", lambda: load_rubrics(tools.profile.longav.rubrics, _SHIPPED))


def question(
    tools: Tools, name: str, schema: Schema, *media: Clip | Still | Image, **context: Any
) -> Question:
    rubric = rubrics(tools)[name]
    probes = {field: Probe(text) for field, text in rubric.probes.items()}
    return Question(
        f"LongAV {name}",
        rubric.text,
        schema,
        media,
        context,
        temperature=0,
        probes=probes,
        version=rubric.version,
    )


def _ratings(*items: str) -> Schema:
    return fields(reason=TEXT, **dict.fromkeys(items, SCORE))


def checklist(job: EventJob, event: Event) -> tuple[tuple[EventQuestion, ...], str]:
    """An event's first three questions and their source: the case's, else the judge's, else a generic one."""
    if event.questions:
        return event.questions[:_MOST_QUESTIONS], job.script.questions_from
    unlisted = not any(other.questions for other in job.script.events)
    if unlisted and settings_of(job.tools).can("writes") and (written := _written(job)):
        entry = next(entry for entry in written["events"] if entry["event_id"] == event.event_id)
        numbered = enumerate(QUESTION_KINDS, start=1)
        return tuple(EventQuestion(f"{event.event_id}_q{n}", entry[kind]) for n, kind in numbered), "judge"
    return (EventQuestion(f"{event.event_id}_q1", f"Does the clip show this? {event.text}"),), "generic"


def _written(job: EventJob) -> Verdict | None:
    """None on a dry run that would need a call. A failure is kept, so that each event does not pay for it."""
    events = {event.event_id: event.text for event in job.script.events}
    entry = fields(
        event_id={"type": "string", "enum": list(events)},
        **dict.fromkeys(QUESTION_KINDS, TEXT | {"minLength": 1}),
    )
    schema = fields(
        events={"type": "array", "items": entry, "minItems": len(events), "maxItems": len(events)}
    )
    asked = question(job.tools, "questions", schema, description=job.script.prompt, events=events)
    asked = replace(asked, check=each_once("events", "event_id", list(events)))
    key = text_key(job.tools, asked)
    if job.dry:
        return (job.tools.cache.get(key) or {}).get("verdict")
    try:
        return job.tools.once(key, lambda: write(job.tools, asked))
    except Unscored as why:
        raise type(why)(f"the case has no questions, and none could be written: {why}") from None


def fulfilment(job: EventJob, event: Event, span: Span, questions: tuple[EventQuestion, ...]) -> Question:
    """In `official` mode a reply may skip a question or answer in other words; in `corrected` it may not."""
    ids = [asked.id for asked in questions]
    listed = [{"id": asked.id, "question": asked.question} for asked in questions]
    if job.official:
        listed = [
            item | {"expected_answer": q.expected_answer} for item, q in zip(listed, questions, strict=True)
        ]
        answers: dict[str, object] = {"type": "array", "items": fields(id=TEXT, reason=TEXT, answer=TEXT)}
    else:
        answer = fields(
            id={"type": "string", "enum": ids},
            reason=TEXT,
            answer={"type": "string", "enum": list(ANSWERS)},
        )
        answers = {"type": "array", "items": answer, "minItems": len(ids), "maxItems": len(ids)}
    clip = _muted(span, fps=4, max_width=512)
    return replace(
        question(job.tools, "VQA", fields(answers=answers), clip, event=event.text, questions=listed),
        check=None if job.official else each_once("answers", "id", ids),
        probes={asked.id: Probe(asked.question) for asked in questions},
        read=_read_answers,
    )


def _read_answers(readings: dict[str, float]) -> Verdict:
    """The small judge's probability of yes, in thirds."""
    answers = [
        {"id": name, "reason": f"P(yes) {p:.2f}", "answer": ANSWERS[min(int(3 * (1 - p)), 2)]}
        for name, p in readings.items()
    ]
    return {"answers": answers}


def visual_quality(job: EventJob, event: Event, span: Span) -> Question:
    clip = _muted(span, fps=4, max_width=512)
    return question(
        job.tools, "VQ", _ratings(*WEIGHTS["VQ"]), clip, description=job.script.prompt, event=event.text
    )


def _of_whole(job: EventJob, name: str, items: list[str], **context: str) -> Question:
    clip = _muted(job.timeline.whole, fps=3, max_width=480)
    story = {"description": job.script.prompt, "events": job.event_lines}
    asked = question(job.tools, name, _ratings(*items), clip, **context, **story)
    events = " ".join(event.text for event in job.script.events)
    return replace(
        asked, probes={k: Probe(p.text.replace("{events}", events)) for k, p in asked.probes.items()}
    )


def continuity(job: EventJob) -> Question:
    return _of_whole(job, "Cont", list(WEIGHTS["Cont"]))


def presentation(job: EventJob) -> Question:
    if job.official:
        return _of_whole(job, "Hol-advert", list(WEIGHTS["Hol"]))
    items = [item.removeprefix("commercial_") for item in WEIGHTS["Hol"]]
    return _of_whole(job, "Hol", items, kind=job.script.category)


def transition(job: EventJob, boundary: Boundary) -> Question:
    schema = fields(reason=TEXT, **dict.fromkeys(TRANSITION_FLAGS, FLAG), transition_stability=SCORE)
    clip = _muted(boundary.span, fps=6, max_width=480)
    return question(job.tools, "Trans", schema, clip, before=boundary.left.text, after=boundary.right.text)


def event_audio(job: EventJob, event: Event, span: Span) -> Question:
    """AVS and AudQ share this call."""
    clip = _heard(span, fps=min(round(job.media.fps, 3), _MOST_FPS), max_width=512, crf=30)
    schema = _ratings("av_sync", *WEIGHTS["AudQ"])
    return question(job.tools, "event-audio", schema, clip, event=event.text, sound=event.audio_expectation)


def long_audio(job: EventJob) -> Question:
    clip = _heard(job.timeline.whole, fps=3, max_width=480)
    sounds = {event.event_id: event.audio_expectation for event in job.script.events}
    schema = _ratings(*WEIGHTS["AudL"])
    return question(job.tools, "AudL", schema, clip, description=job.script.prompt, sounds=sounds)


def anchoring(job: EventJob) -> Question:
    opening = Still(job.events[0][1].start_s, max_width=768)
    return question(job.tools, "IV1", _ratings("first_frame_anchoring"), job.reference_image(), opening)


def opening(job: EventJob) -> Span:
    """The first seconds that a V2AV system made itself."""
    first = job.events[0][1]
    return Span(first.start_s, min(first.end_s, first.start_s + _OPENING_S))


def continuation(job: EventJob) -> Question:
    media: tuple[Clip | Image, ...] = (*job.reference_ending(), _muted(opening(job), fps=4, max_width=512))
    schema = _ratings(*WEIGHTS["Continuation"])
    return question(job.tools, "Continuation", schema, *media, event=job.script.events[0].text)
