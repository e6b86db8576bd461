"""The checklists and update labels that the judge writes for cases that lack them (the paper's Appendix F)."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

from filelock import FileLock

from streamav_utils.cases import CHECKLIST_FIELDS, Case, Dependency, Modality, Update
from streamav_utils.errors import NotApplicable
from streamav_utils.features import Job, Tools
from streamav_utils.inputs import case_record
from streamav_utils.judge.asking import question, settings_of, text_key, write, written
from streamav_utils.judge.earlier import format_1_verdicts
from streamav_utils.judge.questions import (
    TEXT,
    Question,
    Verdict,
    choice,
    each_once,
    fields,
    nullable,
    one_each,
)
from streamav_utils.own_files import OwnFiles

FILE_NAME = "model_written_cases.json"
_REPLIES = ".model_written_replies.json"

_JOINT: Modality = "Joint Audio-Video"
_CHECKLIST_MARK, _UPDATES_MARK = "checklists_written_by", "updates_written_by"


class Criterion(NamedTuple):
    """One item of a checklist. Its field names are sent to the judge, and so are part of cache keys."""

    criterion_id: str
    dimension: str
    modality: str
    question: str


def write_checklists(tools: Tools, prompt: str) -> dict[str, dict[str, str | None]]:
    """Return checklists for a prompt, as `Case.checklists` holds them. May raise `Unscored`."""
    return _tidy_checklists(write(tools, _checklist_question(tools, prompt)))


def criteria(job: Job, modality: str) -> tuple[list[Criterion], str]:
    """Return the `video` or `audio` criteria of a job's case, and a note if they are not the user's own."""
    case, letter = job.rollout.case, modality[0].upper()
    if case.checklists is None:
        if not case.prompt:
            raise NotApplicable("the video has no prompt; give --cases")
        if not settings_of(job.tools).can("writes"):
            whole = Criterion(f"{letter}.prompt", "prompt", modality, case.prompt)
            return [whole], "this judge cannot write a checklist, so the prompt is the one criterion"
        # A dry plan is priced as if every criterion applied.
        guess = {kind: dict.fromkeys(names, case.prompt[:120]) for kind, names in CHECKLIST_FIELDS.items()}
        asking = _checklist_question(job.tools, case.prompt)
        lists = written(job, asking, "the case's checklists could not be written")
        case = _with_checklists(job.tools, case, lists or guess)
    asked = (case.checklists or {}).get(modality, {})
    found = [Criterion(f"{letter}.{name}", name, modality, text) for name, text in asked.items() if text]
    if not found:
        raise NotApplicable(f"the checklist has no {modality} criterion")
    return found, "model-written checklist" if _CHECKLIST_MARK in case.taxonomy else ""


def described(job: Job, update: Update, *needed: str) -> tuple[Update, str]:
    """Return an update with its `needed` fields (modality, dependency) filled, and a note on their source."""
    case = job.rollout.case
    if not _lacks(update, needed):
        return update, "model-written update labels" if _UPDATES_MARK in case.taxonomy else ""
    if not settings_of(job.tools).can("writes"):
        taken = replace(
            update, modality=update.modality or "Video-only", dependency=update.dependency or "Independent"
        )
        how = " and ".join(
            str(getattr(taken, name)).lower() for name in needed if getattr(update, name) is None
        )
        return taken, f"this judge cannot label updates, so this one counts as {how or 'one unsplit request'}"
    if labels := written(job, updates_question(job.tools, case), "the case's updates could not be written"):
        return _with_labels(update, labels), "model-written update labels"
    # A dry plan is priced for the dearest labels that could be written.
    dearest = replace(update, modality=update.modality or _JOINT)
    return (dearest if update.dependency else replace(dearest, dependency="Long-Range", depends_on="P0")), ""


def save_written_cases(tools: Tools, cases: Iterable[Case], out: Path) -> Path | None:
    """Save cases with what the judge has written for them, to be edited and given as `--cases`.

    Makes no call. Returns the file, or None if nothing was model-written.
    """
    cases = list(cases)
    keys = [text_key(tools, asked) for case in cases for asked in _text_questions(tools, case)]
    replies = {key: value for key in keys if (value := tools.cache.get(key))}
    if not replies:
        return None
    own_files, path = OwnFiles(out), out / FILE_NAME
    with FileLock(tools.cache.folder / "judge" / "cases.lock"):
        own_files.write(out / _REPLIES, json.dumps(_read_json(own_files.place(out / _REPLIES), {}) | replies))
        records = {record["case_id"]: record for record in _read_json(own_files.place(path), [])}
        records |= {case.case_id: case_record(_with_written_text(tools, case)) for case in cases}
        if list(records.values()) == _read_json(path, []):
            return path
        own_files.write(path, json.dumps(list(records.values()), indent=1, ensure_ascii=False) + "\n")
    return own_files.place(path)


def load_written_cases(tools: Tools, cases: Iterable[Case], out: Path) -> None:
    """Put what the judge wrote for a results folder back into a cache that lacks it."""
    replies = _read_json(out / _REPLIES, None)
    if replies is None and tools.profile.judge:
        replies = {}
        for case, verdicts in format_1_verdicts(cases, _read_json(out / FILE_NAME, []), _author(tools)):
            for asked in (one for one in _text_questions(tools, case) if one.name in verdicts):
                with suppress(ValueError):
                    replies[text_key(tools, asked)] = {
                        "verdict": asked.parse(json.dumps(verdicts[asked.name]))
                    }
    for key, value in (replies or {}).items():
        if not tools.cache.has(key):
            tools.cache.put(key, value)


def _read_json(path: Path, default: Any) -> Any:
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    return default


def _text_questions(tools: Tools, case: Case) -> Iterator[Question]:
    """Yield the questions that would fill what a case lacks, if the judge can write."""
    if tools.profile.judge and tools.profile.judge.can("writes"):
        if case.checklists is None and case.prompt:
            yield _checklist_question(tools, case.prompt)
        if any(_lacks(update, ("modality", "dependency")) for update in case.updates):
            yield updates_question(tools, case)


def _with_written_text(tools: Tools, case: Case) -> Case:
    for asked in list(_text_questions(tools, case)):
        reply = (tools.cache.get(text_key(tools, asked)) or {}).get("verdict")
        if reply and asked.name == "checklists":
            case = _with_checklists(tools, case, reply)
        elif reply:
            updates = tuple(_with_labels(update, reply) for update in case.updates)
            case = replace(case, updates=updates, taxonomy=case.taxonomy | {_UPDATES_MARK: _author(tools)})
    return case


def _lacks(update: Update, needed: Iterable[str]) -> bool:
    unsplit = update.modality == _JOINT and not (update.visual_prompt and update.audio_prompt)
    return any(getattr(update, name) is None or (name == "modality" and unsplit) for name in needed)


def _author(tools: Tools) -> str:
    return f"model-written: {settings_of(tools).model}"


def _tidy_checklists(lists: Verdict) -> dict[str, dict[str, str | None]]:
    return {
        kind: {name: (lists[kind][name] or "").strip() or None for name in names}
        for kind, names in CHECKLIST_FIELDS.items()
    }


def _with_checklists(tools: Tools, case: Case, lists: Verdict) -> Case:
    return replace(
        case, checklists=_tidy_checklists(lists), taxonomy=case.taxonomy | {_CHECKLIST_MARK: _author(tools)}
    )


def _with_labels(update: Update, labels: Verdict) -> Update:
    """Return an update with the judge's labels in the fields that the user left empty."""
    label = next(entry for entry in labels["updates"] if entry["prompt_id"] == update.prompt_id)
    update = replace(update, modality=update.modality or label["update_modality"])
    if update.modality == _JOINT:
        splits = {
            name: getattr(update, name) or (label[name] or "").strip() or update.prompt
            for name in ("visual_prompt", "audio_prompt")
        }
        update = replace(update, **splits)  # type: ignore[arg-type]
    if update.dependency is None:
        update = replace(update, dependency=label["temporal_dependency"], depends_on=label["depends_on"])
    return update


def _checklist_question(tools: Tools, prompt: str) -> Question:
    lists = {kind: fields(**dict.fromkeys(names, nullable(TEXT))) for kind, names in CHECKLIST_FIELDS.items()}
    return question(tools, "checklists", fields(**lists), context={"prompt": prompt})


def updates_question(tools: Tools, case: Case) -> Question:
    """Return the question that asks for each update's modality, split and dependency."""
    ids = [update.prompt_id for update in case.updates]
    labels = one_each(
        "prompt_id",
        ids,
        update_modality=choice(get_args(Modality)),
        visual_prompt=nullable(TEXT),
        audio_prompt=nullable(TEXT),
        temporal_dependency=choice(get_args(Dependency)),
        depends_on=nullable(choice(["P0", *ids])),
    )
    updates = [
        {"prompt_id": update.prompt_id, "prompt": update.prompt}
        | ({"update_modality": update.modality} if update.modality else {})
        for update in case.updates
    ]
    return question(
        tools,
        "updates",
        fields(updates=labels),
        context={"P0": case.prompt, "updates": updates},
        check=partial(_check_labels, ids),
    )


def _check_labels(ids: list[str], labels: Verdict) -> None:
    each_once("updates", "prompt_id", ids)(labels)
    for label in labels["updates"]:
        name = label["prompt_id"]
        earlier = ["P0", *ids[: ids.index(name)]]
        sources: Verdict = {"Independent": [None], "Adjacent": earlier[-1:], "Long-Range": earlier[:-1]}
        if label["depends_on"] not in sources[label["temporal_dependency"]]:
            raise ValueError(
                f"{name} is {label['temporal_dependency']}, yet depends on {label['depends_on']}"
            )
        if label["update_modality"] == _JOINT and not (label["visual_prompt"] and label["audio_prompt"]):
            raise ValueError(f"{name} is joint, yet is not split")
