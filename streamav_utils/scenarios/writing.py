"""Stages 2 to 4: what the text model is asked for themes, scripts, prompts, checklists and splits."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamav_utils.cases import Case
from streamav_utils.features import Tools
from streamav_utils.judge.asking import write
from streamav_utils.judge.questions import TEXT, Question, Schema, Verdict, array, fields, nullable, one_each
from streamav_utils.judge.written_cases import updates_question, write_checklists
from streamav_utils.scenarios.allocation import THEME_DIMENSIONS
from streamav_utils.scenarios.taxonomy import AUDIO_ONLY, JOINT, VIDEO_ONLY, label, labels_of

_INSTRUCTIONS = Path(__file__).with_name("instructions")
# Level: fewest and most entries. The upper limits of Dense, Concurrent and the sounds are ours.
_SUBJECTS = {"Single": (1, 1), "Multi": (2, 3), "Dense": (4, 6)}
_ACTIVITIES = {"Atomic": (1, 1), "Relational": (1, 1), "Concurrent": (2, 4)}
_SOURCES = {"Single-Source": (1, 1), "Multi-Source": (2, 4), "Overlapping": (2, 4)}


def _question(
    name: str, schema: Schema, context: dict[str, Any], check: Callable[[Verdict], None]
) -> Question:
    def checked(reply: Verdict) -> None:
        _refuse_blanks(reply)
        check(reply)

    instruction = (_INSTRUCTIONS / f"{name}.txt").read_text(encoding="utf-8").strip()
    stated = {key: value for key, value in context.items() if value not in (None, [])}
    return Question(name, instruction, schema, context=stated, check=checked)


def _refuse_blanks(value: Any, name: str = "") -> None:
    if isinstance(value, str) and not value.strip():
        raise ValueError(f"{name} is empty")
    if isinstance(value, dict):
        for key, inner in value.items():
            _refuse_blanks(inner, key)
    if isinstance(value, list):
        for inner in value:
            _refuse_blanks(inner, name)


def _require_order(entries: Sequence[Verdict], key: str, ids: Sequence[str]) -> None:
    if [entry[key] for entry in entries] != list(ids):
        raise ValueError(f"{', '.join(ids)} must each be written once, in order")


def themes_question(
    wanted: dict[str, list[Case]], taken: Sequence[str], seed: int, guidance: str | None
) -> Question:
    """Return the question for several themes. It lists those `taken`, so that they are not repeated."""

    def check(reply: Verdict) -> None:
        _require_order(reply["themes"], "theme_id", list(wanted))
        texts = [text.strip().casefold() for text in (*taken, *(entry["theme"] for entry in reply["themes"]))]
        if len(set(texts)) < len(texts):
            raise ValueError("a theme is used twice")

    own = ("subject_category", "entity_complexity")
    entries = [
        {"theme_id": theme_id}
        | {name: label(name, pair[0]) for name in THEME_DIMENSIONS}
        | {"scenarios": [{name: label(name, case) for name in own} for case in pair]}
        for theme_id, pair in wanted.items()
    ]
    context = {"wanted": entries, "taken": list(taken), "guidance": guidance, "variation": seed}
    return _question("themes", fields(themes=one_each("theme_id", list(wanted), theme=TEXT)), context, check)


def script_question(
    case: Case, theme: str, guidance: str | None = None, revision: dict[str, Any] | None = None
) -> Question:
    """Return the question for a case's script (stage 2), whose reply must fit the case's labels."""
    labels = {name: str(value) for name, value in labels_of(case).items()}
    ids = [update.prompt_id for update in case.updates]
    properties = {
        "scene": TEXT,
        "visual_style": TEXT,
        "subjects": array(fields(name=TEXT, looks=TEXT), *_SUBJECTS[labels["entity_complexity"]]),
        "activities": array(TEXT, *_ACTIVITIES[labels["activity_complexity"]]),
        "sound_sources": array(fields(name=TEXT, sound=TEXT), *_SOURCES[labels["audio_complexity"]]),
        "sound_timing": TEXT,
    }
    if ids:
        maybe = nullable(TEXT)
        properties["updates"] = one_each(
            "prompt_id", ids, uses=maybe, seen=maybe, heard=maybe, state_after=TEXT
        )

    def check(script: Verdict) -> None:
        _require_order(script.get("updates", ()), "prompt_id", ids)
        for update, planned in zip(case.updates, script.get("updates", ()), strict=True):
            due = {
                "seen": update.modality != AUDIO_ONLY,
                "heard": update.modality != VIDEO_ONLY,
                "uses": update.depends_on is not None,
            }
            for name, needed in due.items():
                if (planned[name] is not None) != needed:
                    raise ValueError(
                        f"{update.prompt_id} is {update.modality} and {update.dependency}, "
                        f"so `{name}` must {'not ' * needed}be null"
                    )

    updates = [
        {"prompt_id": update.prompt_id, "start_s": update.start_s}
        | labels_of(update)
        | {"depends_on": update.depends_on}
        for update in case.updates
    ]
    context = {
        "theme": theme,
        "labels": labels,
        "updates": updates,
        "guidance": guidance,
        "revision": revision,
    }
    return _question("script", fields(**properties), context, check)


def with_prompts(tools: Tools, case: Case, script: Verdict, notes: str | None = None) -> Case:
    """Return the case with prompts written from its script (stage 3)."""
    ids = [update.prompt_id for update in case.updates]
    schema = fields(prompt=TEXT, **({"updates": one_each("prompt_id", ids, prompt=TEXT)} if ids else {}))
    asked = _question(
        "prompts",
        schema,
        {"script": script, "notes": notes},
        lambda reply: _require_order(reply.get("updates", ()), "prompt_id", ids),
    )
    reply = write(tools, asked)
    pairs = zip(case.updates, reply.get("updates", ()), strict=True)
    updates = tuple(replace(update, prompt=written["prompt"].strip()) for update, written in pairs)
    return replace(case, prompt=reply["prompt"].strip(), updates=updates)


def with_checklists(tools: Tools, case: Case) -> tuple[Case, dict[str, str | None]]:
    """Return the case with checklists and splits, written from its prompts alone (stage 4).

    Also return, by each update's prompt, the earlier prompt that the model takes it to depend on.
    """
    case = replace(case, checklists=write_checklists(tools, str(case.prompt)))
    if not case.updates:
        return case, {}
    asked = updates_question(tools, case)
    joint = {update.prompt_id for update in case.updates if update.modality == JOINT}

    def check(reply: Verdict) -> None:
        if asked.check:
            asked.check(reply)
        for entry in reply["updates"]:
            halves = {(entry[name] or "").strip() for name in ("visual_prompt", "audio_prompt")}
            if entry["prompt_id"] in joint and len(halves - {""}) < 2:
                raise ValueError(f"{entry['prompt_id']} is joint, yet is not split")

    read = {entry["prompt_id"]: entry for entry in write(tools, replace(asked, check=check))["updates"]}
    updates = tuple(
        replace(
            update,
            visual_prompt=read[update.prompt_id]["visual_prompt"].strip(),
            audio_prompt=read[update.prompt_id]["audio_prompt"].strip(),
        )
        if update.prompt_id in joint
        else update
        for update in case.updates
    )
    sources = {update.prompt: read[update.prompt_id]["depends_on"] for update in updates}
    return replace(case, updates=updates), sources
