"""LongAV-Compass's metrics of the picture, as its released evaluator computes them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streamav_utils.cache import Value
from streamav_utils.cases import EventQuestion, Script
from streamav_utils.features import Feature, Job, Tools
from streamav_utils.files import digest
from streamav_utils.judge.asking import settings_of, text_key, written
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    WORDS,
    Question,
    Schema,
    each_once,
    fields,
    one_each,
)
from streamav_utils.media import BoundaryWindow
from streamav_utils.metrics.asking import Asked
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.continuity import boundary_score
from streamav_utils.metrics.definition import metric
from streamav_utils.metrics.extractors import DETECTOR, Extractor, embed_pictures, joined
from streamav_utils.metrics.longav_parts import (
    ENCODED,
    EXTRA,
    JUDGED,
    TOTALS,
    VIDEO,
    around_transitions,
    as_rating,
    cosines,
    each_second,
    encoded,
    event_lines,
    event_of,
    muted,
    opening_embeddings,
    pool,
    question,
    ratings_of,
    script_of,
    transitions,
    weighted_rating,
)
from streamav_utils.metrics.response import PICTURE_BREAKS
from streamav_utils.models.handles import Handle
from streamav_utils.timeline import Span

ANSWERS = ("yes", "partial", "no")
QUESTION_KINDS = ("subject", "action", "detail")
VQ_WEIGHTS = {
    "motion_naturalness": 0.3,
    "subject_integrity": 0.25,
    "artifact_control": 0.25,
    "visual_quality": 0.2,
}
CONT_WEIGHTS = {
    "event_order_correctness": 0.3,
    "coverage_balance": 0.25,
    "pacing_consistency": 0.25,
    "cross_event_continuity": 0.2,
}
HOL_WEIGHTS = dict.fromkeys(
    ("style_consistency", "visual_appeal", "commercial_completeness", "overall_watchability"), 0.25
)
TO_100 = {"VQA": 100, "VQ": 20, "Cont": 20, "Trans": 20, "Hol": 20, "TVAlign": 100}
"""The factor that puts each metric of the balanced score on a scale that ends at 100."""

RATED = {"family": VIDEO, "direction": "higher", "range": (1, 5), "reads": JUDGED}
OF_SIGNALS = {"family": EXTRA, "direction": "higher", "reads": ("switch times", "event times")}
NO_BOUNDARY = "the script has one event, so there is no transition to score"
_SOURCE_NOTES = {"judge": "model-written questions", "generic": "no questions, so one generic one"}
_MOST_QUESTIONS, _JUDGE_CLIP_FPS, _TEXT_FRAMES, _LONGEST_PIECE = 3, 6, 24, 220


def event_questions(clip: Clip) -> tuple[tuple[EventQuestion, ...], str]:
    """Return an event's first three questions and their source: the case, else the judge, else a generic one."""
    event, script = event_of(clip), script_of(clip.job)
    if event.questions:
        return event.questions[:_MOST_QUESTIONS], script.questions_from
    asked = _request_for_questions(clip.job.tools, script)
    if asked and (reply := written(clip.job, asked, "the case has no questions, and none could be written")):
        entry = next(entry for entry in reply["events"] if entry["event_id"] == event.event_id)
        numbered = enumerate(QUESTION_KINDS, start=1)
        return tuple(EventQuestion(f"{event.event_id}_q{n}", entry[kind]) for n, kind in numbered), "judge"
    return (EventQuestion(f"{event.event_id}_q1", f"Does the clip show this? {event.text}"),), "generic"


def _request_for_questions(tools: Tools, script: Script) -> Question | None:
    """Return the request to write a case's questions, or None if it has some or the judge cannot write."""
    if any(event.questions for event in script.events) or not settings_of(tools).can("writes"):
        return None
    events = {event.event_id: event.text for event in script.events}
    entries = one_each("event_id", list(events), **dict.fromkeys(QUESTION_KINDS, WORDS))
    asked = question(tools, "questions", fields(events=entries), description=script.prompt, events=events)
    return replace(asked, check=each_once("events", "event_id", list(events)))


def written_questions(tools: Tools, script: Script) -> dict[str, Value]:
    """Return the judge's reply with a case's questions under its cache key, or nothing if it has written none."""
    if not (tools.profile.judge and (asked := _request_for_questions(tools, script))):
        return {}
    key = text_key(tools, asked)
    return {key: reply} if (reply := tools.cache.get(key)) else {}


def questions_to_answer(
    clip: Clip,
    listed: list[dict[str, str]],
    answers: Schema,
    source: str,
    check: Callable[..., None] | None = None,
) -> Asked:
    """Ask the judge to answer an event's questions from its muted picture."""
    excerpt, event = muted(clip.span, fps=4, max_width=512), event_of(clip).text
    asked = question(clip.job.tools, "VQA", fields(answers=answers), excerpt, event=event, questions=listed)
    return Asked([replace(asked, check=check)], _SOURCE_NOTES.get(source, ""))


def ask_fulfilment(clip: Clip) -> Asked:
    """Ask an event's questions. As officially, a reply may skip one or answer in other words."""
    questions, source = event_questions(clip)
    listed = [
        {"id": one.id, "question": one.question, "expected_answer": one.expected_answer} for one in questions
    ]
    answers = {"type": "array", "items": fields(id=TEXT, reason=TEXT, answer=TEXT)}
    return questions_to_answer(clip, listed, answers, source)


@metric(
    family=VIDEO,
    direction="higher",
    range=(0, 1),
    by_duration=True,
    ask=ask_fulfilment,
    reads=[*JUDGED, "questions"],
)
def VQA(clip: Clip, expecting: Callable[[EventQuestion], str] = lambda _: "yes") -> Result:
    """Event fulfilment.

    The weighted mean credit of the judge's answers to an event's questions: 1 for yes, 0 for no, else 0.5.
    """
    questions, source = event_questions(clip)
    replies = {reply["id"].strip(): reply for reply in clip.verdict.answers}
    rows: list[dict[str, Any]] = []
    reasons = []
    for asked in questions:
        reply = replies.get(asked.id, {"answer": "unanswered", "reason": "left out of the reply"})
        rows.append(
            vars(asked) | {"answer": reply["answer"], "credit": credit(reply["answer"], expecting(asked))}
        )
        reasons.append(f"{asked.question} {reply['answer']} ({reply['reason']})")
    weights = [row["weight"] for row in rows]
    value = np.average([row["credit"] for row in rows], weights=weights if any(weights) else None)
    if unanswered := any(row["answer"].strip().lower() not in ANSWERS for row in rows):
        reasons.insert(0, "a question without a proper answer earned 0.5, as officially")
    detail = {"questions": rows, "questions_from": source}
    return Result(
        float(value), reason="; ".join(reasons), detail=detail, flag="unanswered" if unanswered else ""
    )


def credit(answer: str, expected: str) -> float:
    """Return 1 for yes and 0 for no, or the reverse where no is expected. Any other answer earns 0.5."""
    earned = {"yes": 1.0, "no": 0.0}.get(answer.strip().lower(), 0.5)
    return 1 - earned if expected == "no" else earned


def ask_visual_quality(clip: Clip) -> Question:
    excerpt, context = muted(clip.span, fps=4, max_width=512), {"description": clip.case.prompt}
    return question(
        clip.job.tools, "VQ", ratings_of(*VQ_WEIGHTS), excerpt, **context, event=event_of(clip).text
    )


@metric(**RATED, by_duration=True, ask=ask_visual_quality)
def VQ(clip: Clip) -> Result:
    """Visual quality of events.

    The judge's weighted rating of an event's motion, subjects, artefacts and picture.
    """
    return weighted_rating(clip.verdict, VQ_WEIGHTS)


def ask_of_the_story(rubric: str, items: Sequence[str], clip: Clip, **context: str) -> Question:
    """Ask for ratings of the whole muted video, given its description and events."""
    story = {"description": clip.case.prompt, "events": event_lines(clip.job)}
    excerpt = muted(clip.span, fps=3, max_width=480)
    return question(clip.job.tools, rubric, ratings_of(*items), excerpt, **context, **story)


@metric(**RATED, per="whole", ask=partial(ask_of_the_story, "Cont", list(CONT_WEIGHTS)))
def Cont(clip: Clip) -> Result:
    """Long-form continuity.

    The judge's weighted rating of the events' order, coverage, pacing and continuity.
    """
    return weighted_rating(clip.verdict, CONT_WEIGHTS)


def ask_transition(clip: Clip) -> Asked:
    """Ask how stable the picture is between two events. A video of one event needs no question."""
    if clip.part == "whole":
        return Asked([])
    left, right = transitions(clip.job)[clip.part]
    schema = fields(reason=TEXT, **dict.fromkeys(PICTURE_BREAKS, FLAG), transition_stability=SCORE)
    excerpt = muted(clip.span, fps=_JUDGE_CLIP_FPS, max_width=480)
    return Asked([question(clip.job.tools, "Trans", schema, excerpt, before=left.text, after=right.text)])


def transition_samples(fps: int | None) -> Extractor:
    """Return the boundary detector's samples between two events, taken from a copy at `fps` if that is given."""

    def request(clip: Clip) -> Feature | None:
        return (
            None
            if clip.part == "whole"
            else Feature({"feature": DETECTOR}, (BoundaryWindow(clip.span, fps),), dict)
        )

    return Extractor(request, method=DETECTOR)


# Officially the detector reads the judge's 6 fps clip at 8 fps, and so finds duplicates in any video.
OFFICIAL_SAMPLES = transition_samples(_JUDGE_CLIP_FPS)


@metric(**RATED, per=around_transitions, features=OFFICIAL_SAMPLES, ask=ask_transition)
def Trans(clip: Clip) -> Result:
    """Transition stability.

    0.7 × the boundary detector's score, put on 1 to 5, + 0.3 × the judge's rating, within ±2 s of a boundary.
    """
    if clip.features is None:
        return Result(5, reason=NO_BOUNDARY, flag="no boundary")
    detector, rating = Trans_Detector(clip).value, clip.verdict.transition_stability
    detail = {"detector": detector, "rating": rating} | {name: clip.verdict[name] for name in PICTURE_BREAKS}
    return Result(0.7 * as_rating(detector) + 0.3 * rating, reason=clip.verdict.reason, detail=detail)


@metric(**RATED, per="whole", ask=partial(ask_of_the_story, "Hol-advert", list(HOL_WEIGHTS)))
def Hol(clip: Clip) -> Result:
    """Holistic presentation.

    The mean of the judge's ratings of style, appeal, completeness as an advert, and watchability.
    """
    return weighted_rating(clip.verdict, HOL_WEIGHTS)


def first_24_seconds(job: Job) -> dict[str, Span]:
    return {"whole": Span(0.0, min(job.timeline.whole.end_s, _TEXT_FRAMES))}


def opening_and_text(clip: Clip, pictures: Handle, words: Handle) -> dict[str, Any]:
    texts = official_pieces("\n".join([str(clip.case.prompt), *event_lines(clip.job)]))
    said = words.feature(
        f"longav text {digest(texts)}", [], lambda run: embed_pictures(run, run.network.tokenize(texts))
    )
    shown = [opening_embeddings(clip.job, pictures, clip.job.timeline.whole, _TEXT_FRAMES)]
    return {"texts": texts, "said": said, "shown": shown}


@metric(
    family=VIDEO,
    direction="higher",
    range=(0, 1),
    per=first_24_seconds,
    features=partial(encoded, "clip", opening_and_text, with_text=True),
    reads=ENCODED,
)
def TVAlign(clip: Clip) -> Result:
    """Text-video alignment.

    2.5 × each frame's best CLIP cosine with a piece of the script, pooled over the first 24 s at 1 fps.
    """
    frames, texts = joined(clip.features["shown"]), clip.features["said"]["embeddings"]
    value = pool(2.5 * cosines(frames, texts).max(axis=1))
    return Result(value, detail={"frames": len(frames), "texts": clip.features["texts"]})


def official_pieces(text: str) -> list[str]:
    """Return at most 16 pieces, split at the first of `。 . ; ；` that the text has: decimal points included."""
    text = " ".join(text.split())
    mark = next((mark for mark in "。.;；" if mark in text), None)
    return short_pieces(text.split(mark) if mark else [text])[:16] or [text]


def short_pieces(pieces: list[str]) -> list[str]:
    """Return the pieces that are not empty. A long one goes on in further pieces, since CLIP reads 77 tokens."""
    short = []
    for piece in pieces:
        while piece := piece.strip():
            short.append(piece[:_LONGEST_PIECE].strip())
            piece = piece[_LONGEST_PIECE:]
    return short


@metric(family=TOTALS, direction="higher", range=(0, 100), total_of=list(TO_100), reads=ENCODED)
def Balanced(scores: Mapping[str, float]) -> float:
    """Balanced score.

    The mean of the six video metrics, each put on a scale that ends at 100.
    """
    return round(sum(scale * scores[name] for name, scale in TO_100.items()) / len(TO_100), 6)


def without_a_boundary(clip: Clip) -> str | None:
    return NO_BOUNDARY if clip.part == "whole" else None


@metric(
    **OF_SIGNALS,
    name="Trans-Detector",
    range=(0, 100),
    per=around_transitions,
    features=OFFICIAL_SAMPLES,
    skip=without_a_boundary,
    comes_with="Trans",
)
def Trans_Detector(clip: Clip) -> Result:
    """Transition stability, without the judge.

    The boundary detector's score within ±2 s of a boundary between events, as in StreamAV-Bench's NBC.
    """
    found = boundary_score(clip.features["luma"], clip.features["change"])
    return Result(found.score, detail=found._asdict())


def objective_quality(frames: np.ndarray) -> dict[str, float]:
    """Return the sharpness, contrast, exposure and colour of (frames, height, width, 3) uint8 as a `score` on 0-1."""
    rgb = frames / 255
    grey = rgb @ [0.299, 0.587, 0.114]
    each = (1, 2)
    contrast = np.clip(4 * grey.std(axis=each), 0, 1)
    exposure = 1 - 2 * np.abs(grey.mean(axis=each) - 0.5)
    detail = np.clip(12 * sum(np.diff(grey, axis=axis).var(axis=each) for axis in each), 0, 1)
    colour = np.clip(2.5 * np.ptp(rgb, axis=3).mean(axis=each), 0, 1)
    technical = float(np.mean(0.45 * detail + 0.3 * contrast + 0.25 * exposure))
    look = float(np.mean(0.35 * contrast + 0.35 * exposure + 0.3 * colour))
    return {"score": 0.6 * technical + 0.4 * look, "technical": technical, "look": look}


def frame_statistics(clip: Clip) -> Feature:
    return Feature(
        {"longav look": 1}, (each_second(clip.job.media, clip.span, 256, most=12),), objective_quality
    )


@metric(
    **OF_SIGNALS, range=(0, 1), per="whole", features=Extractor(frame_statistics, method="frame-statistics")
)
def ObjVQ(clip: Clip) -> Result:
    """Objective video quality.

    A blend of the sharpness, contrast, exposure and colour of the first 12 s at 1 fps.
    """
    return Result(
        clip.features["score"], detail={name: clip.features[name] for name in ("technical", "look")}
    )
