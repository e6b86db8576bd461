"""Converting cases to and from the official dataset's JSON records, and comparing names as people type them."""

import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from streamav_utils.cases import CHECKLIST_FIELDS, Case, Dependency, Modality, Track, Update
from streamav_utils.errors import gathering
from streamav_utils.files import write_json
from streamav_utils.inputs.text_files import validate

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".ts", ".mpg", ".mpeg", ".flv", ".ogv", ".wmv"),
    *(".gif", ".webp", ".apng"),
}

# macOS spells the accents in file names otherwise than keyboards do.
Text = Annotated[str, Field(min_length=1), AfterValidator(lambda text: unicodedata.normalize("NFC", text))]
Seconds = Annotated[FiniteFloat, Field(gt=0)]


def plain_name(name: str) -> str:
    """Return a name without what keyboards and pasting change: case, width, kinds of space, dash and apostrophe."""
    text = re.sub("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]", "", name)  # these are invisible
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text)).replace("’", "'")
    return " ".join(text.casefold().split())


def respellings(names: Iterable[str]) -> list[str]:
    """Return a phrase for each pair of names that have the same `plain_name`."""
    seen: dict[str, str] = {}
    return [
        f"{first!r} and {name!r} differ only in letter case or in the form of a character"
        for name in dict.fromkeys(names)
        if (first := seen.setdefault(plain_name(name), name)) != name
    ]


def loose_id(name: str) -> str:
    """Return an id's `plain_name`, without a video's suffix or a number's leading zeros."""
    stem, dot, suffix = plain_name(name).rpartition(".")
    plain = stem if dot + suffix in VIDEO_SUFFIXES else stem + dot + suffix
    return str(int(plain)) if plain.isascii() and plain.isdigit() else plain


def _any_spelling(choices: Any, **synonyms: str) -> BeforeValidator:
    """Return a validator that accepts a choice whatever its letter case and punctuation."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower())

    known = {letters(choice): choice for choice in get_args(choices)} | synonyms
    return BeforeValidator(
        lambda value: known.get(letters(value), value) if isinstance(value, str) else value
    )


TypedTrack = Annotated[Track | None, _any_spelling(Track)]
_MODALITY = _any_spelling(Modality, video="Video-only", audio="Audio-only", joint="Joint Audio-Video")


class OpenRecord(BaseModel):
    """A record in a user's file. It may have fields of their own, and a number counts as text."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, str_strip_whitespace=True)


class _UpdateRecord(OpenRecord):
    prompt_id: Text | None = None
    activation_time_seconds: Seconds
    prompt: Text
    update_modality: Annotated[Modality | None, _MODALITY] = None
    visual_prompt: str | None = None
    audio_prompt: str | None = None
    temporal_dependency: Annotated[Dependency | None, _any_spelling(Dependency)] = None
    depends_on: str | None = None


class _CaseRecord(OpenRecord):
    case_id: Text
    track: TypedTrack = None
    duration_seconds: Seconds | None = None
    prompt: Text | None
    checklists: dict[str, dict[str, str | None]] | None = None
    updates: list[_UpdateRecord] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "_CaseRecord":
        problems = []
        if self.track and (self.track == "interactive") != bool(self.updates):
            problems.append(f"its track is {self.track}, but it has {len(self.updates or ())} updates")
        for kind, questions in (self.checklists or {}).items():
            if unknown := set(questions) - set(CHECKLIST_FIELDS.get(kind, ())):
                problems.append(f"checklists.{kind} has the unknown field {', '.join(sorted(unknown))}")
        earlier, previous_s = ["P0"], 0.0
        for number, update in enumerate(self.updates or (), start=1):
            name = update.prompt_id = update.prompt_id or f"P{number}"
            if name in earlier:
                problems.append(f"the prompt id {name} is used twice")
            if update.activation_time_seconds <= previous_s:
                problems.append(f"{name} does not start after the prompt before it")
            if self.duration_seconds and update.activation_time_seconds >= self.duration_seconds:
                problems.append(f"{name} starts after the case ends")
            if update.temporal_dependency == "Adjacent":
                update.depends_on = update.depends_on or earlier[-1]
            if update.temporal_dependency in ("Adjacent", "Long-Range") and update.depends_on not in earlier:
                problems.append(f"{name} needs depends_on to name an earlier prompt ({', '.join(earlier)})")
            earlier.append(name)
            previous_s = update.activation_time_seconds
        if problems:
            raise ValueError("; ".join(problems))
        return self


def parse_case(record: Any, where: str) -> Case:
    """Return the case in a record. Keys that scoring does not read become its taxonomy."""
    parsed = validate(_CaseRecord, record, where)
    checklists = parsed.checklists and {
        kind: {name: parsed.checklists.get(kind, {}).get(name) or None for name in names}
        for kind, names in CHECKLIST_FIELDS.items()
    }
    updates = tuple(
        Update(
            str(update.prompt_id),
            update.activation_time_seconds,
            update.prompt,
            update.update_modality,
            update.visual_prompt or None,
            update.audio_prompt or None,
            update.temporal_dependency,
            update.depends_on or None,
            _flatten(update.model_extra or {}),
        )
        for update in parsed.updates or ()
    )
    taxonomy = _flatten(parsed.model_extra or {})
    return Case(parsed.case_id, parsed.prompt, updates, parsed.duration_seconds, checklists or None, taxonomy)


def parse_cases(
    records: Iterable[tuple[str, dict[str, Any]]], problems: list[str]
) -> dict[str, tuple[Case, dict[str, Any]]]:
    """Return each valid case with its record, by id. Each of `records` comes with its file and line."""
    found: dict[str, tuple[Case, dict[str, Any]]] = {}
    for where, record in records:
        with gathering(problems):
            case = parse_case(record, where)
            if found.setdefault(case.case_id, (case, record))[0] is not case:
                problems.append(f"{where}: the case id {case.case_id!r} is used twice")
    return found


def write_cases(folder: Path, records: Iterable[tuple[Case, dict[str, Any]]]) -> None:
    """Write each case's record into a folder in the official layout, which has one file for each track."""
    records = list(records)
    for track in get_args(Track):
        own = [record for case, record in records if case.track == track]
        write_json(folder / "data" / f"{track}.json", own)


def case_record(case: Case) -> dict[str, Any]:
    """Return the record that `parse_case` reads back as this case."""

    def stated(**fields: Any) -> dict[str, Any]:
        whole = {name: int(v) for name, v in fields.items() if isinstance(v, float) and v.is_integer()}
        return {name: value for name, value in (fields | whole).items() if value is not None}

    updates = [
        stated(
            prompt_id=update.prompt_id,
            activation_time_seconds=update.start_s,
            prompt=update.prompt,
            update_modality=update.modality,
            visual_prompt=update.visual_prompt,
            audio_prompt=update.audio_prompt,
            temporal_dependency=update.dependency,
            depends_on=update.depends_on,
        )
        | update.taxonomy
        for update in case.updates
    ]
    return (
        stated(case_id=case.case_id, track=case.track, duration_seconds=case.duration_s)
        | {"prompt": case.prompt}
        | case.taxonomy
        | stated(checklists=case.checklists, updates=updates or None)
    )


def _flatten(fields: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in fields.items():
        flat |= _flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {f"{prefix}{name}": value}
    return flat
