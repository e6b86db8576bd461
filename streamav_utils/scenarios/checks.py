"""Stage 5's automatic checks: rules that a scenario must keep (errors), and doubtful wording (warnings)."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from streamav_utils.cases import CHECKLIST_FIELDS, Case, Update
from streamav_utils.scenarios.case_sets import Scripts, is_verified, read_scripts
from streamav_utils.scenarios.taxonomy import (
    AUDIO_CHANGE,
    DURATION_S,
    JOINT,
    PAPER_COUNTS,
    UPDATE_TIMES_S,
    VIDEO_ONLY,
    label,
    labels_of,
)

ERROR, WARNING = "error", "warning"

_Finding = tuple[str, str, str]
"""Where in the case, how grave, and what."""

_SOUND = re.compile(
    r"\b(sounds?|heard|audibl[ey]|loud(ly|er)?|noises?|say(s|ing)|shout(s|ing)|sing(s|ing)|whisper(s|ing)"
    r"|bark(s|ing)|hum(s|ming)|creak(s|ing)|beep(s|ing)|hiss(es|ing)|rumbl(es|ing)|thunder|music)\b",
    re.IGNORECASE,
)
_BOOKKEEPING = re.compile(r"\bP[0-5]\b|\b(?i:(previous|earlier|first|last) (prompt|update))\b")
# Words that questions and links are built from, whatever the scene.
_FILLER = re.compile(
    r"the|and|are|does|there|with|that|this|its|his|her|their|for|from|into|onto|over|has|have|while|now"
    r"|video|scene|setting|picture|style|shown?|seen|visible|sounds?|heard|audible|audio|comes?|makes?|made"
)
_LEAST_SUPPORT = 0.5


def check(cases: Iterable[Case], folder: str | Path | None = None) -> pd.DataFrame:
    """Return the findings: `case_id`, `where`, `severity` and `finding`. A built set's `folder` adds its scripts.

    An error keeps a case from being verified. Warnings match English words, and can be wrong.
    """
    scripts = read_scripts(Path(folder).expanduser()) if folder else None
    rows = []
    first_with: dict[tuple[frozenset[str], ...], str] = {}
    for case in cases:
        found = [*_case_findings(case), *_label_findings("P0", case), *_checklist_findings(case)]
        for position, update in enumerate(case.updates):
            earlier = case.updates[:position]
            found += [*_label_findings(update.prompt_id, update), *_modality_findings(update)]
            found += _dependency_findings(update, earlier)
        if scripts:
            found += _script_findings(case, scripts)
        wording = tuple(frozenset(re.findall(r"\w+", text.lower())) for _, text in _prompts(case))
        if case.prompt and (twin := first_with.setdefault(wording, case.case_id)) != case.case_id:
            found.append(("P0", ERROR, f"its prompts repeat those of {twin}"))
        rows += [(case.case_id, *finding) for finding in found]
    return pd.DataFrame(rows, columns=["case_id", "where", "severity", "finding"])


def _prompts(case: Case) -> list[tuple[str, str]]:
    return [("P0", case.prompt or ""), *((update.prompt_id, update.prompt) for update in case.updates)]


def _stems(text: str | None) -> set[str]:
    words = (
        word for word in re.findall(r"[^\W\d_]{3,}", (text or "").lower()) if not _FILLER.fullmatch(word)
    )
    return {re.sub(r"(?<=...)(ing|ed|es|e|s)$", "", word)[:4] for word in words}


def _shares_most_words(text: str | None, source: str | None) -> bool:
    own = _stems(text)
    return len(own & _stems(source)) >= _LEAST_SUPPORT * len(own)


def _case_findings(case: Case) -> Iterator[_Finding]:
    if not case.prompt:
        yield "P0", ERROR, "it has no prompt"
    if case.duration_s != DURATION_S:
        yield "P0", WARNING, "its duration is not the paper's 180 s"
    if case.updates and tuple(update.start_s for update in case.updates) != UPDATE_TIMES_S:
        yield "P0", WARNING, "its updates are not the paper's five, 30 s apart"
    if "verified_text_id" in case.taxonomy and not is_verified(case):
        yield "P0", WARNING, "it has changed since it was verified; review it again"
    for where, text in _prompts(case):
        if mention := _BOOKKEEPING.search(text):
            yield where, WARNING, f"it says {mention[0]!r}, which means nothing to a generator"


def _label_findings(where: str, labelled: Case | Update) -> Iterator[_Finding]:
    values = labels_of(labelled)
    if absent := [name for name, value in values.items() if value is None]:
        yield where, WARNING, f"it has no {', '.join(absent)}"
    for name, value in values.items():
        if value and value not in PAPER_COUNTS[name]:
            yield where, WARNING, f"its {name} {value!r} is not in the paper's taxonomy"


def _checklist_findings(case: Case) -> Iterator[_Finding]:
    if case.checklists is None:
        yield "checklists", ERROR, "it has no checklists"
        return
    for kind in CHECKLIST_FIELDS:
        questions = {name: text for name, text in case.checklists.get(kind, {}).items() if text}
        if not questions:
            yield f"checklists.{kind}", ERROR, f"it has no {kind} question"
        for name, text in questions.items():
            where = f"checklists.{kind}.{name}"
            if not text.rstrip().endswith(("?", "？")) or re.match(
                r"(?i)(what|who|which|where|why|how)\b", text
            ):
                yield where, ERROR, "it is not a yes/no question"
            # Questions on timing use words of their own: together, in turn, throughout.
            if name != "temporal_relation" and not _shares_most_words(text, case.prompt):
                yield where, WARNING, "most of its words are not in the prompt"


def _modality_findings(update: Update) -> Iterator[_Finding]:
    where = update.prompt_id
    if update.modality == VIDEO_ONLY:
        if label("interaction_type", update) == AUDIO_CHANGE:
            yield where, ERROR, "an audio change cannot be video-only"
        if sound := _SOUND.search(update.prompt):
            yield where, WARNING, f"it is video-only, yet says {sound[0]!r}"
    if update.modality != JOINT:
        return
    if not (update.visual_prompt and update.audio_prompt):
        yield where, ERROR, "it is joint, and needs both visual_prompt and audio_prompt"
    elif update.visual_prompt == update.audio_prompt:
        yield where, ERROR, "its visual_prompt and audio_prompt are the same"
    for name in ("visual_prompt", "audio_prompt"):
        if not _shares_most_words(getattr(update, name), update.prompt):
            yield where, WARNING, f"most words of its {name} are not in its prompt"


def _dependency_findings(update: Update, earlier: tuple[Update, ...]) -> Iterator[_Finding]:
    where, source = update.prompt_id, update.depends_on
    prompts = {other.prompt_id: other.prompt for other in earlier}
    previous = earlier[-1].prompt_id if earlier else None
    if update.dependency in (None, "Independent"):
        if source and update.dependency:
            yield where, ERROR, f"it is independent, yet depends on {source}"
    elif previous is None:
        yield where, ERROR, "the first update has no earlier update to depend on"
    elif update.dependency == "Adjacent" and source != previous:
        yield where, ERROR, f"it is adjacent, so it must depend on {previous}, not {source}"
    elif update.dependency == "Long-Range" and source == previous:
        yield where, ERROR, f"it is long-range, so it must skip {previous}"
    elif source not in prompts:
        yield where, WARNING, f"it depends on {source}; in the paper, the source is an earlier update"
    elif not _stems(update.prompt) & _stems(prompts[source]):
        yield where, WARNING, f"it shares no word with {source}, on which it depends"


def _script_findings(case: Case, scripts: Scripts) -> Iterator[_Finding]:
    script = scripts.scripts.get(case.case_id, {})
    for key in ("subjects", "sound_sources"):
        for entry in script.get(key, ()):
            if not _shares_most_words(entry.get("name"), case.prompt):
                yield "P0", WARNING, f"it leaves out {entry['name']!r}, one of the script's {key}"
    read = scripts.dependencies_read.get(case.case_id, {})
    for update in case.updates:
        # The reading is kept under the prompt's text, so it lapses when the update is reworded.
        if (source := read.get(update.prompt, update.depends_on)) != update.depends_on:
            said = f"depending on {source}" if source else "independent"
            yield update.prompt_id, WARNING, f"from the prompts alone, the text model reads it as {said}"
