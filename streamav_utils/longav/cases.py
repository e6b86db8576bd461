"""A LongAV-Compass case, and the official files that hold one."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamav_utils.cases import TASKS, EventQuestion, Script, ScriptEvent
from streamav_utils.errors import InputError, gathering
from streamav_utils.inputs import parse_seconds, read_json_rows
from streamav_utils.rollouts import Rollout
from streamav_utils.timeline import Span

_Record = dict[str, Any]
_REFERENCES = {
    "I2AV": ("image", "images", (".jpg", ".jpeg", ".png", ".webp")),
    "V2AV": ("video", "videos", (".mp4", ".mov", ".mkv", ".webm")),
}
_CLOCK = r"\s*(\d+(?:[:：]\d+){0,2}(?:[.,]\d+)?)\s*(?:s|secs?|seconds?|秒)?\s*"
_RANGE = re.compile(rf"{_CLOCK}(?:[-–—−~]|to){_CLOCK}", re.IGNORECASE)


def script_record(script: Script) -> _Record:
    """Return a case in the official raw form, which `parse_script` reads back."""
    events = [
        {
            "event_id": event.event_id,
            "time_range": f"{event.span.start_s:.10g}-{event.span.end_s:.10g}s",
            "visual_description": event.text,
            "audio_expectation": event.audio_expectation,
            "questions": [vars(question) for question in event.questions],
        }
        for event in script.events
    ]
    about = {"task": script.task, "category": script.category, "sample_id": script.source_id}
    return about | {"level": script.level, "global_description": script.prompt, "events": events}


def script_of(rollout: Rollout) -> Script:
    assert isinstance(rollout.case, Script)
    return rollout.case


def load_scripts(source: str | Path) -> dict[str, Script]:
    """Return the cases of a dataset folder (`<task>/final_json/*.json`), a folder of case files, or one file."""
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"no LongAV-Compass cases at {source}: name the dataset's folder or a case's file")
    files = (dataset_files(path) or sorted(path.glob("[!.]*.json"))) if path.is_dir() else [path]
    scripts: list[Script] = []
    problems: list[str] = []
    for file in files:
        with gathering(problems):
            scripts.append(parse_script(_read_object(file), file.absolute()))
    if problems or not scripts:
        raise InputError(*problems or [f"{path} holds no case files, such as T2AV/final_json/T2AV_001.json"])
    return {script.case_id: script for script in named_apart(scripts)}


def dataset_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("[!.]*/final_json/[!.]*.json"), *folder.glob("final_json/[!.]*.json")])


def load_prepared(folder: Path) -> Script:
    """Return the case of an official prepared-sample folder, which needs only `canonical_events.json`."""
    path = folder / "canonical_events.json"
    record = _read_object(path)
    named = folder.name.split("__", 2)
    defaults = dict(zip(("task", "category", "sample_id"), named, strict=True)) if len(named) == 3 else {}
    index = _read_object(index_path) if (index_path := folder / "sample_index.json").is_file() else {}
    index = {name: index.get(name) for name in ("task", "category", "source_sample_id", "reference")}
    stated = {name: value for name, value in (*index.items(), *record.items()) if value}
    script = parse_script({"sample_id": folder.name} | defaults | stated, path)
    for name, origin in (("event_checklists.json", "local_file"), ("source_prompt.json", "case")):
        if (folder / name).is_file():
            listed = _with_questions(script, _body(_read_object(folder / name)), folder / name)
            if any(event.questions for event in listed.events):
                return replace(listed, questions_from=origin)
    return script


def with_questions_of(original: Script, prepared: Script, folder: Path) -> Script:
    """Return a prepared case, with the questions of the dataset's case if it has none of its own."""
    if any(event.questions for event in prepared.events):
        return prepared
    return _with_questions(prepared, script_record(original), folder)


def named_apart(scripts: Iterable[Script]) -> list[Script]:
    scripts = list(scripts)
    if twice := [name for name, count in Counter(s.sample_id for s in scripts).items() if count > 1]:
        raise InputError(*(f"the case {name} is given twice" for name in twice))
    counts = Counter(script.source_id for script in scripts)
    return [replace(s, case_id=s.sample_id) if counts[s.source_id] > 1 else s for s in scripts]


def parse_script(record: _Record, path: Path) -> Script:
    """Return a case from its raw or canonical record. Its file's `path` supplies a missing id, task or reference."""
    body = _body(record)
    source_id = _text(body, "source_sample_id", "sample_id") or path.stem
    where, problems = f"{path}: case {source_id}", []
    hints = [_text(body, "task")]
    if not hints[0]:
        given = [task for task, (kind, *_) in _REFERENCES.items() if _stated_reference(body, kind)]
        hints = [source_id, path.parent.parent.name, *given, TASKS[0]]
    task = next((task for hint in hints for task in TASKS if hint.upper().startswith(task)), "")
    if not task:
        problems.append(f"{where}: its task must be one of {', '.join(TASKS)}")
    if not (description := _text(body, "global_description", "video_prompt")):
        problems.append(f"{where}: it has no global_description")
    events = _events(body.get("events"), where, problems)
    if problems:
        raise InputError(*problems)
    level = _text(body, "Level", "level")
    return Script(
        source_id,
        description,
        task=task,
        category=_text(body, "category") or Script.category,
        level=f"L{digit[1]}" if (digit := re.match(r"(?i)(?:l|level)?\s*([1-4])(?!\d)", level)) else level,
        source_id=source_id,
        events=events,
        reference=_reference(body, task, source_id, path),
    )


def _read_object(path: Path) -> _Record:
    problems: list[str] = []
    rows = read_json_rows(path, problems)
    if problems or len(rows) != 1:
        raise InputError(*problems[:1] or [f"{path}: expected one JSON object"])
    return rows[0][1]


def _body(record: _Record) -> _Record:
    staged = record.get("stage1")
    return record | {k: v for k, v in staged.items() if v} if isinstance(staged, dict) else record


def _text(record: _Record, *names: str) -> str:
    """Return the first of the fields that is filled in. A list of phrases is joined."""
    for name in names:
        parts = value if isinstance(value := record.get(name), list) else [value]
        if text := "; ".join(str(part).strip() for part in parts if isinstance(part, str | int | float)):
            return text
    return ""


def _events(records: Any, where: str, problems: list[str]) -> tuple[ScriptEvent, ...]:
    if not (isinstance(records, list) and records and all(isinstance(item, dict) for item in records)):
        problems.append(f"{where}: events must be a list of objects, with at least one")
        return ()
    events: list[ScriptEvent] = []
    for number, record in enumerate(records, start=1):
        name = _text(record, "event_id") or f"e{number}"
        here = f"{where}, event {name}"
        if not (text := _text(record, "visual_description", "action", "text")):
            problems.append(f"{here}: it has no visual_description")
        if any(_same_event(name, event.event_id) for event in events):
            problems.append(f"{here}: its id is used twice")
        try:
            span = _span(record)
        except ValueError as error:
            problems.append(f"{here}: {error}")
            continue
        questions = _questions(record, name, here, problems)
        events.append(ScriptEvent(name, span, text, _text(record, "audio_expectation"), questions))
    return tuple(events)


def _span(record: _Record) -> Span:
    typed = record.get("time_range", record.get("timeRange"))
    if "start_sec" in record or "end_sec" in record:
        typed = [record.get("start_sec"), record.get("end_sec")]
    if typed is None:
        raise ValueError("it has no time_range")
    text = "-".join(map(str, typed)) if isinstance(typed, list) else str(typed)
    if not (found := _RANGE.fullmatch(text)):
        raise ValueError(f"its time range {text[:60]!r} is not like 8-13s or 0:08-0:13")
    span = Span(*(parse_seconds(time.replace("：", ":")) for time in found.groups()))
    if not 0 < span.duration_s < math.inf:
        raise ValueError(f"its time range {text[:60]!r} does not end after it starts")
    return span


def _questions(record: _Record, event_id: str, where: str, problems: list[str]) -> tuple[EventQuestion, ...]:
    listed = record.get("questions") or []
    questions: list[EventQuestion] = []
    for number, item in enumerate(listed if isinstance(listed, list) else [listed], start=1):
        entry = item if isinstance(item, dict) else {"question": item}
        name, text = _text(entry, "id") or f"{event_id}_q{number}", _text(entry, "question")
        weight = _text(entry, "weight") or "1"
        if not text:
            problems.append(f"{where}: its question {number} has no text")
        elif not re.fullmatch(r"\d{1,9}(\.\d+)?", weight):
            problems.append(f"{where}: the weight of its question {number} must be a number, 0 or more")
        elif any(name == question.id for question in questions):
            problems.append(f"{where}: the question id {name} is used twice")
        else:
            expected = _text(entry, "expected_answer", "answer").lower() or "yes"
            expected = {"true": "yes", "false": "no"}.get(expected, expected)
            questions.append(EventQuestion(name, text, expected, float(weight)))
    return tuple(questions)


def _same_event(one: str, other: str) -> bool:
    """Return whether two ids name the same event, as `1` and `e1` do."""
    return one.lower().removeprefix("e") == other.lower().removeprefix("e")


def _with_questions(script: Script, body: _Record, path: Path) -> Script:
    listed = body.get("events") or []
    problems: list[str] = []
    if not (isinstance(listed, list) and all(isinstance(item, dict) for item in listed)):
        raise InputError(f"{path}: case {script.case_id}: events must be a list of objects")
    events = [replace(event, questions=()) for event in script.events]
    for number, record in enumerate(listed, start=1):
        name = _text(record, "event_id") or f"e{number}"
        where = f"{path}: case {script.case_id}, event {name}"
        place = next((i for i, event in enumerate(events) if _same_event(event.event_id, name)), None)
        if place is not None:
            questions = _questions(record, events[place].event_id, where, problems)
            events[place] = replace(events[place], questions=questions)
        elif record.get("questions"):
            problems.append(f"{where}: canonical_events.json has no such event")
    if problems:
        raise InputError(*problems)
    return replace(script, events=tuple(events))


def _reference(body: _Record, task: str, source_id: str, path: Path) -> str | None:
    """Return a case's reference file: the stated one, else one of its name beside the case, else the dataset's."""
    if task not in _REFERENCES:
        return None
    kind, folder, suffixes = _REFERENCES[task]
    stated = Path(_stated_reference(body, kind))
    places = [path.parent / stated, path.parent / stated.name]
    places += [
        path.parent.parent / folder / f"{name}{end}" for name in (source_id, path.stem) for end in suffixes
    ]
    return next((str(place) for place in places if os.path.isfile(place)), None)  # noqa: PTH113 - any length


def _stated_reference(body: _Record, kind: str) -> str:
    nested = body["reference"] if isinstance(body.get("reference"), dict) else {}
    return (_text(nested, f"{kind}_path") or _text(body, f"reference_{kind}")).replace("\\", "/")
