"""What the judged metrics share, and the question that a plain `ask=` becomes."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamav_utils.errors import NotApplicable
from streamav_utils.features import Job, require_sound
from streamav_utils.judge.asking import settings_of
from streamav_utils.judge.questions import WORDS, Excerpt, Question, Schema, fields, nullable
from streamav_utils.metrics.clip import Clip
from streamav_utils.metrics.definition import Definition
from streamav_utils.timeline import Span

RATING: Schema = {"type": "integer", "enum": [1, 2, 3, 4, 5]}
PICTURE_ONLY = "picture only"


@dataclass(frozen=True)
class Asked:
    """The questions for one clip. `note` leads the score's reason.

    `stand_in` says how the questions fall short of the paper's protocol, if they do.
    """

    questions: Sequence[Question]
    note: str = ""
    stand_in: str = ""


def is_heard(job: Job, *spans: Span) -> bool:
    """Return whether the spans have sound, and the judge can hear it."""
    try:
        for span in spans:
            require_sound(job, span)
    except NotApplicable:
        return False
    return settings_of(job.tools).can("hears")


def not_applicable(reason: str, note: str) -> NotApplicable:
    """Return a refusal that names the source of the label which it rests on, if that is not the user."""
    return NotApplicable(f"{reason} ({note})" if note else reason)


def plain_question(definition: Definition, clip: Clip) -> Question:
    """Return the request for `@metric(ask="...")`: the clip, with its sound if possible, and the question."""
    options, span = definition.options, clip.read_span
    low, high = options.range
    rubric = (
        "You are assessing a clip of generated video. Answer the question below, and judge nothing else.\n"
        f"First give your reason, in a sentence or two about what you observe. Then give a score from {low:g} to "
        f"{high:g}. Unless the question defines the scale, a larger score means more of what it asks about.\n"
        "If the clip holds nothing that the question could apply to, say so, and give null as the score.\n\n"
        f"The question:\n{options.ask.strip()}"
    )
    schema = fields(reason=WORDS, score=nullable({"type": "number", "minimum": low, "maximum": high}))
    excerpt = Excerpt(span, "AV" if "sound" in options.needs or is_heard(clip.job, span) else "V")
    context = {"prompt": clip.prompt} if "prompt" in options.needs else {}
    if context and options.per == "update":
        context["previous_prompt"] = clip.previous_prompt or ""
    return Question(f"Your {definition.name}", rubric, schema, (excerpt,), context)
