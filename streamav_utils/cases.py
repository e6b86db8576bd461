"""What was asked of a system: a prompt with any timed updates, or a script of events."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from streamav_utils.timeline import Span

Track = Literal["progressive", "interactive"]
Modality = Literal["Video-only", "Audio-only", "Joint Audio-Video"]
Dependency = Literal["Independent", "Adjacent", "Long-Range"]

TASKS = ("T2AV", "I2AV", "V2AV")
CHECKLIST_FIELDS = {
    "video": ("scene", "visual_style", "subjects", "activity"),
    "audio": ("sound_source", "sound_content", "temporal_relation"),
}


@dataclass(frozen=True)
class Update:
    """A prompt switch. Modality and dependency are None where the case is only bare prompts."""

    prompt_id: str
    start_s: float
    prompt: str
    modality: Modality | None = None
    visual_prompt: str | None = None
    audio_prompt: str | None = None
    dependency: Dependency | None = None
    depends_on: str | None = None
    taxonomy: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """One scenario. `checklists` maps `video` and `audio` to CHECKLIST_FIELDS' questions or None.

    `taxonomy` keeps the keys that scoring does not read, nested ones joined by dots.
    """

    case_id: str
    prompt: str | None = None
    updates: tuple[Update, ...] = ()
    duration_s: float | None = None
    checklists: dict[str, dict[str, str | None]] | None = None
    taxonomy: dict[str, Any] = field(default_factory=dict)

    @property
    def track(self) -> Track:
        return "interactive" if self.updates else "progressive"

    def prompt_at(self, time_s: float) -> str | None:
        """Return the prompt that is active at a time."""
        started = [update.prompt for update in self.updates if update.start_s <= time_s]
        return started[-1] if started else self.prompt


@dataclass(frozen=True)
class EventQuestion:
    """A yes-or-no question about one event."""

    id: str
    question: str
    expected_answer: str = "yes"
    weight: float = 1.0


@dataclass(frozen=True)
class ScriptEvent:
    """One event of a LongAV-Compass case. `span` is the script's time, before it is scaled to a video."""

    event_id: str
    span: "Span"
    text: str
    audio_expectation: str = ""
    questions: tuple[EventQuestion, ...] = ()


@dataclass(frozen=True)
class Script(Case):
    """A LongAV-Compass case, whose `prompt` is its global description, and whose track is its task.

    `reference` is the path of an I2AV case's image or a V2AV case's video. `case_id` is `source_id`
    unless several cases share that, and is then `sample_id`.
    """

    task: str = "T2AV"
    category: str = "uncategorised"
    level: str = ""
    source_id: str = ""
    events: tuple[ScriptEvent, ...] = ()
    reference: str | None = None
    questions_from: str = "case"

    @property
    def track(self) -> Any:
        return self.task

    @property
    def sample_id(self) -> str:
        """The official name of the case's prepared folder."""
        return f"{self.task.lower()}__{self.category}__{self.source_id}"

    def overlap(self) -> str:
        """Return which event first starts before the one before it ends, or "". The official reader allows that."""
        for before, event in pairwise(self.events):
            if event.span.start_s < before.span.end_s - 1e-6:
                return (
                    f"event {event.event_id} starts at {event.span.start_s:g} s, and so overlaps "
                    f"event {before.event_id}, which ends at {before.span.end_s:g} s"
                )
        return ""
