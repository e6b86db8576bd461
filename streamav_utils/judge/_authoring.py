"""Checklists, update modalities, splits and dependencies for cases given as bare prompts (paper, F)."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from filelock import FileLock

from streamav_utils._files import write_json
from streamav_utils._inputs.case_records import case_record
from streamav_utils._inputs.json_rows import read_json_rows
from streamav_utils._planning import Job, Tools
from streamav_utils.cases import CHECKLIST_FIELDS, Case, Dependency, Modality, Update
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.judge._asking import settings_of, text_key, write
from streamav_utils.judge._protocol import WHOLE_PROMPT, Criterion, each_once, question
from streamav_utils.judge.questions import TEXT, Question, Verdict, fields, nullable

CHECKLIST_METRICS = ("VIF", "AIF", "VID", "AID", "Initial-VIF", "Initial-AIF")
UPDATE_METRICS = ("VUF", "AUF", "PVUAR", "PAUAR", "PVRL", "PARL", "HDF")
FILE_NAME = "model_written_cases.json"

_JOINT: Modality = "Joint Audio-Video"
_CHECKLIST_MARK, _UPDATES_MARK = "checklists_written_by", "updates_written_by"


def write_checklists(tools: Tools, prompt: str) -> dict[str, dict[str, str | None]]:
    """A prompt's checklists, as `Case.checklists` holds them. May raise `Unscored`."""
    return _tidy(write(tools, _checklist_question(tools, prompt)))


def criteria(job: Job, modality: str) -> tuple[list[Criterion], str]:
    """The `video` or `audio` criteria of a job's case, with a note where they are not the user's own."""
    case, letter = job.rollout.case, modality[0].upper()
    if case.checklists is None:
        if not case.prompt:
            raise NotApplicable("the video has no prompt; give --cases")
        if not settings_of(job.tools).can("writes"):
            whole = Criterion(f"{letter}.{WHOLE_PROMPT}", WHOLE_PROMPT, modality, case.prompt)
            return [whole], "this judge cannot write a checklist, so the prompt is the one criterion"
        guess = {kind: dict.fromkeys(names, case.prompt[:120]) for kind, names in CHECKLIST_FIELDS.items()}
        case = _with_checklists(
            job.tools, case, _written(job, _checklist_question(job.tools, case.prompt)) or guess
        )
    asked = (case.checklists or {}).get(modality, {})
    found = [Criterion(f"{letter}.{name}", name, modality, text) for name, text in asked.items() if text]
    if not found:
        raise NotApplicable(f"the checklist has no {modality} criterion")
    return found, "model-written checklist" if _CHECKLIST_MARK in case.taxonomy else ""


def described(job: Job, update: Update, *needed: str) -> tuple[Update, str]:
    """An update with its `needed` fields (modality, dependency) filled, and a note on their source."""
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
    if labels := _written(job, _updates_question(job.tools, case)):
        return _labelled(update, labels), "model-written update labels"
    # A dry plan is priced for the dearest labels that could be written.
    dearest = replace(update, modality=update.modality or _JOINT)
    return (dearest if update.dependency else replace(dearest, dependency="Long-Range", depends_on="P0")), ""


def unwritten(job: Job) -> list[Question]:
    """The text calls that scoring a job may make and the cache lacks."""
    case, tools, questions = job.rollout.case, job.tools, []
    if not settings_of(tools).can("writes"):
        return []
    if case.checklists is None and case.prompt and job.wants(*CHECKLIST_METRICS):
        questions.append(_checklist_question(tools, case.prompt))
    needed = ["modality"] * job.wants(*UPDATE_METRICS) + ["dependency"] * job.wants("HDF")
    if any(_lacks(update, needed) for update in case.updates):
        questions.append(_updates_question(tools, case))
    return [asked for asked in questions if _cached(tools, asked) is None]


def save_written_cases(tools: Tools, cases: Iterable[Case], folder: Path) -> Path | None:
    """Save cases with what the judge has written for them, to be edited and given as `--cases`.

    Makes no call. Cases already in the file are left as they are, since the user may have edited
    them. Returns the file, or None if nothing was model-written.
    """
    if tools.profile.judge is None or not tools.profile.judge.can("writes"):
        return None
    given = {case.case_id: case for case in cases}
    completed = {name: _completed(tools, case) for name, case in given.items()}
    if completed == given:
        return None
    path = folder / FILE_NAME
    with FileLock(tools.cache.folder / "judge" / "cases.lock"):
        problems: list[str] = []
        rows = read_json_rows(path, problems) if path.exists() else []
        if problems:
            return path
        saved = {str(record.get("case_id")): record for _, record in rows}
        for name, case in completed.items():
            saved[name] = _merged(saved.get(name, {}), case_record(case))
        write_json(path, list(saved.values()))
    return path


def _merged(saved: Verdict, fresh: Verdict) -> Verdict:
    """What is saved wins, unless the prompts have changed; it gains only what has been written since."""

    def prompts(record: Verdict) -> list[object]:
        return [record.get("prompt"), *(update.get("prompt") for update in record.get("updates") or ())]

    if prompts(saved) != prompts(fresh):
        return fresh
    pairs = zip(fresh.get("updates", ()), saved.get("updates") or (), strict=True)
    updates = [old if _UPDATES_MARK in saved else new | old for new, old in pairs]
    return fresh | saved | ({"updates": updates} if updates else {})


def _completed(tools: Tools, case: Case) -> Case:
    if (
        case.checklists is None
        and case.prompt
        and (lists := _cached(tools, _checklist_question(tools, case.prompt)))
    ):
        case = _with_checklists(tools, case, lists)
    bare = any(_lacks(update, ("modality", "dependency")) for update in case.updates)
    if bare and (labels := _cached(tools, _updates_question(tools, case))):
        updates = tuple(_labelled(update, labels) for update in case.updates)
        case = replace(case, updates=updates, taxonomy=case.taxonomy | {_UPDATES_MARK: _author(tools)})
    return case


def _lacks(update: Update, needed: Iterable[str]) -> bool:
    unsplit = update.modality == _JOINT and not (update.visual_prompt and update.audio_prompt)
    return any(getattr(update, name) is None or (name == "modality" and unsplit) for name in needed)


def _cached(tools: Tools, asked: Question) -> Verdict | None:
    value = tools.cache.get(text_key(tools, asked))
    return value and value["verdict"]


def _written(job: Job, asked: Question) -> Verdict | None:
    """None on a dry run that would need a call. A failure is kept, so that each row does not pay for it."""
    if job.dry:
        return _cached(job.tools, asked)
    failures: dict[str, Unscored] = job.tools.once("unwritten", dict)
    if (key := text_key(job.tools, asked)) not in failures:
        try:
            return write(job.tools, asked)
        except Unscored as why:
            failures[key] = why
    raise type(failures[key])(f"the case's {asked.name} could not be written: {failures[key]}")


def _author(tools: Tools) -> str:
    return f"model-written: {settings_of(tools).model}"


def _tidy(lists: Verdict) -> dict[str, dict[str, str | None]]:
    return {
        kind: {name: (lists[kind][name] or "").strip() or None for name in names}
        for kind, names in CHECKLIST_FIELDS.items()
    }


def _with_checklists(tools: Tools, case: Case, lists: Verdict) -> Case:
    return replace(case, checklists=_tidy(lists), taxonomy=case.taxonomy | {_CHECKLIST_MARK: _author(tools)})


def _labelled(update: Update, labels: Verdict) -> Update:
    """What the user stated is kept."""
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


def _updates_question(tools: Tools, case: Case) -> Question:
    ids = [update.prompt_id for update in case.updates]
    label = fields(
        prompt_id={"type": "string", "enum": ids},
        update_modality={"type": "string", "enum": list(get_args(Modality))},
        visual_prompt=nullable(TEXT),
        audio_prompt=nullable(TEXT),
        temporal_dependency={"type": "string", "enum": list(get_args(Dependency))},
        depends_on=nullable({"type": "string", "enum": ["P0", *ids]}),
    )
    updates = [
        {"prompt_id": update.prompt_id, "prompt": update.prompt}
        | ({"update_modality": update.modality} if update.modality else {})
        for update in case.updates
    ]
    return question(
        tools,
        "updates",
        fields(updates={"type": "array", "items": label, "minItems": len(ids), "maxItems": len(ids)}),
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
