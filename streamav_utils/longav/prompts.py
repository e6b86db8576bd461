"""What each kind of system is given for a case (paper, Appendix D), as files that `streamav generate` reads."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import pandas as pd

from streamav_utils.cases import Case, Script, ScriptEvent, Update
from streamav_utils.errors import InputError
from streamav_utils.files import safe_name
from streamav_utils.inputs import case_record
from streamav_utils.longav.cases import load_scripts, script_record
from streamav_utils.own_files import OwnFiles
from streamav_utils.store.tables import write_own_csv
from streamav_utils.timeline import Span

KINDS = ("end-to-end", "pipeline", "agent", "streaming")
"""The paper's three, and ours for systems that take a new prompt while they run."""

_LEADS = {
    "V2AV": (
        "Continue the reference video from its last frame, with the same subjects, place and style.",
        "Continue the reference video's sound.",
    )
}


def video_prompt(script: Script, timed: bool = True) -> str:
    """Return the global description and, if `timed`, a line for each event."""
    lines = [f"[{span.start_s:g}-{span.end_s:g}s] {e.text}" for e, span in _own_times(script) if timed]
    return "\n".join([_description(script), *lines])


def audio_prompt(script: Script) -> str:
    """Return the events' audio expectations, joined by semicolons."""
    sounds = "; ".join(e.audio_expectation.rstrip(".;。； ") for e in script.events if e.audio_expectation)
    return f"{_LEADS.get(script.task, ('', ''))[1]} {sounds}".strip()


def agent_prompt(script: Script) -> str:
    """Return the event list as JSON, for a system that plans its own shots."""
    events = [
        {"event_id": e.event_id, "start_sec": span.start_s, "end_sec": span.end_s}
        | {"visual_description": e.text, "audio_expectation": e.audio_expectation}
        for e, span in _own_times(script)
    ]
    return json.dumps({"global_description": _description(script), "events": events}, ensure_ascii=False)


def to_case(script: Script, kind: str = "end-to-end", timed: bool = True) -> Case:
    """Return a case for `generation.generate`. It carries the script, so that its rollouts need no `--cases`."""
    taxonomy, sound = script_record(script), audio_prompt(script)
    if script.reference:
        taxonomy["reference_image" if script.task == "I2AV" else "reference_video"] = script.reference
    prompt = video_prompt(script, timed)
    updates: tuple[Update, ...] = ()
    if kind == "end-to-end" and sound:
        prompt += f"\nSound: {sound}"
    elif kind == "pipeline" and sound:
        taxonomy["audio_prompt"] = sound
    elif kind == "agent":
        prompt = agent_prompt(script)
    elif kind == "streaming":
        if any(b.span.start_s <= a.span.start_s for a, b in pairwise(script.events)):
            raise InputError(f"case {script.case_id} cannot be streamed: {script.overlap()}")
        prompt = f"{_description(script)} {_spoken(script.events[0])}"
        later = enumerate(script.events[1:], start=1)
        updates = tuple(Update(f"P{number}", event.span.start_s, _spoken(event)) for number, event in later)
    return Case(script.case_id, prompt, updates, script.events[-1].span.end_s, taxonomy=taxonomy)


def export_prompts(cases: str | Path, out: str | Path, timed: bool = True) -> pd.DataFrame:
    """Write `<kind>.jsonl` for `streamav generate --cases`, and `prompts.csv` for hosted systems.

    `cases` is what `load_scripts` reads. Without `timed`, a video prompt is the global description alone.
    The sheet, which is returned, names a copy of each reference and where to save each video.
    """
    scripts, out = list(load_scripts(cases).values()), Path(out).expanduser()
    if bare := [script.case_id for script in scripts if script.task != "T2AV" and not script.reference]:
        raise InputError(
            *(f"case {name}: its reference was not found in images/ or videos/" for name in bare)
        )
    for kind in KINDS:
        records = [case_record(to_case(script, kind, timed)) for script in scripts]
        OwnFiles(out).write(
            out / f"{kind}.jsonl", "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records)
        )
    sheet = pd.DataFrame(
        {
            "case_id": script.case_id,
            "task": script.task,
            "duration_s": script.events[-1].span.end_s - _lead_s(script),
            "reference": _copy_reference(script, out),
            "end_to_end_prompt": to_case(script, "end-to-end", timed).prompt,
            "video_prompt": video_prompt(script, timed),
            "audio_prompt": audio_prompt(script),
            "agent_prompt": agent_prompt(script),
            "save_as": f"<Model>_{script.task}/{script.category}/{script.source_id}/full_video.mp4",
        }
        for script in scripts
    )
    write_own_csv(sheet, out / "prompts.csv", out)
    return sheet


def _own_times(script: Script) -> list[tuple[ScriptEvent, Span]]:
    """Return each event on the system's own clock, which in V2AV starts where the reference ends."""
    lead_s = _lead_s(script)
    return [(event, Span(*(round(time_s - lead_s, 6) for time_s in event.span))) for event in script.events]


def _lead_s(script: Script) -> float:
    return script.events[0].span.start_s if script.task == "V2AV" else 0


def _description(script: Script) -> str:
    return f"{_LEADS.get(script.task, ('', ''))[0]} {script.prompt}".strip()


def _spoken(event: ScriptEvent) -> str:
    return f"{event.text} {event.audio_expectation}".strip()


def _copy_reference(script: Script, out: Path) -> str:
    if not script.reference:
        return ""
    name = f"references/{safe_name(script.case_id)}{Path(script.reference).suffix}"
    with OwnFiles(out).writing(out / name) as scratch:
        shutil.copyfile(script.reference, scratch)
    return name
