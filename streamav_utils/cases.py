"""What was asked of a system: a prompt and, on the interactive track, its timed updates."""

from dataclasses import dataclass, field
from typing import Any, Literal

Track = Literal["progressive", "interactive"]
Modality = Literal["Video-only", "Audio-only", "Joint Audio-Video"]
Dependency = Literal["Independent", "Adjacent", "Long-Range"]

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
        """The prompt that is active at a time."""
        started = [update.prompt for update in self.updates if update.start_s <= time_s]
        return started[-1] if started else self.prompt
