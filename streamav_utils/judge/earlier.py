"""What earlier releases stored, so that their paid verdicts and their results folders still serve.

The first release asked for the reason before the scores, and sent a server no frame rate. Nothing here is
sent to a judge. It rebuilds stored cache keys and protocols, so its schemas and values must not change.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from streamav_utils.cases import Case
from streamav_utils.files import digest
from streamav_utils.inputs import parse_case
from streamav_utils.judge import rubric_files
from streamav_utils.judge.questions import (
    FLAG,
    SCORE,
    TEXT,
    Question,
    Schema,
    Verdict,
    choice,
    fields,
    nullable,
    one_each,
)
from streamav_utils.judge.rubric_files import Rubric

# What stands for no judge in a protocol. Stored `laptop` results were hashed with it, and new scores join them.
NO_JUDGE = {
    "backend": "transformers",
    "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct",
    "revision": None,
    "max_frames": 64,
    "frames_per_interval": 2,
    "image_size": 512,
    "rubrics": "518adf0df680210a",
    "repeats": 1,
    "temperature": None,
    "abilities": [True, False, False],
}

_RATING = fields(reason=TEXT, score=SCORE)
_FIXED_SCHEMAS = {
    "VQ": fields(
        reason=TEXT,
        visual_fidelity=SCORE,
        subject_integrity=SCORE,
        motion_naturalness=SCORE,
        visual_artifacts=SCORE,
    ),
    "AQ": fields(reason=TEXT, audio_naturalness=SCORE, audio_artifacts=SCORE),
    "PVC": fields(reason=TEXT, generation_break=FLAG, deformation=FLAG, object_disappear=FLAG, score=SCORE),
    "PAC": fields(reason=TEXT, audio_break=FLAG, audio_artifact=FLAG, score=SCORE),
    "VSR": fields(subject_retention=_RATING, environment_retention=_RATING),
    "ASR": fields(reason=TEXT, audio_retention_score=SCORE),
    "HDF": fields(reason=TEXT, source_state_established=FLAG, dependency_following_score=nullable(SCORE)),
}


def first_rubric(name: str, rubric: Rubric) -> Rubric:
    """Return a shipped rubric as the first release worded it. An edited one is returned as it is."""
    shipped = rubric_files.SHIPPED
    path, released = shipped / "earlier" / f"{name}.txt", rubric_files.released_rubrics(shipped)[name]
    unedited = digest([rubric.version, rubric.text]).startswith(released["digest"])
    return rubric_files.read_rubric(path, rubric.small_model) if unedited and path.exists() else rubric


def first_identity(
    identity: dict[str, Any], question: Question, first_rubrics: Mapping[str, Rubric]
) -> dict[str, Any] | None:
    """Return the identity that the first release cached a verdict under, or None if it is unchanged."""
    first = identity.copy()
    first.pop("frame_rate_sent", None)
    if schema := _first_schema(question):
        context = question.instruction.removeprefix(question.rubric)
        first |= {"system": first_rubrics[question.name].text + context, "schema": schema}
    return None if first == identity else first


def how_it_was_asked(question: Question) -> str:
    """Return the words for how the first release's form of a question differs."""
    return "with the earlier field order" if _first_schema(question) else "without the frame rate"


def estimate_note(counts: Counter[str], backend: str, reask: bool) -> str:
    """Return the estimate's line on the first release's verdicts, which `counts` gives by question."""
    if not counts:
        return ""
    which = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    fate = "are asked again" if reask else "are kept and marked; judge.reask_earlier asks them again"
    how = "with the earlier field order" + " or without the frame rate" * (backend == "openai")
    return f"{counts.total():,} stored verdicts were asked {how} ({which}). They {fate}"


def format_1_verdicts(
    cases: Iterable[Case], saved: Any, author: str
) -> Iterator[tuple[Case, dict[str, Verdict]]]:
    """Yield each case with what `author` wrote for it, by question name.

    Format 1 kept no replies, so they are worked out from `saved`, the JSON of its completed cases.
    """
    completed: dict[str, Case] = {}
    with suppress(ValueError, TypeError, AttributeError):  # The user may have edited it into anything.
        completed = {one.case_id: one for one in (parse_case(row, "") for row in saved)}
    for case in cases:
        if (old := completed.get(case.case_id)) is None or _prompts(old) != _prompts(case):
            continue
        labels = [
            {
                "prompt_id": update.prompt_id,
                "update_modality": update.modality,
                "visual_prompt": update.visual_prompt,
                "audio_prompt": update.audio_prompt,
                "temporal_dependency": update.dependency,
                "depends_on": update.depends_on,
            }
            for update in old.updates
        ]
        verdicts: dict[str, Any] = {"checklists": old.checklists, "updates": {"updates": labels}}
        yield (
            case,
            {name: one for name, one in verdicts.items() if old.taxonomy.get(f"{name}_written_by") == author},
        )


def _prompts(case: Case) -> list[str | None]:
    return [case.prompt, *(update.prompt for update in case.updates)]


def _first_schema(question: Question) -> Schema | None:
    """Return the reply schema that the first release asked a question with, or None if it is unchanged."""
    context = question.context
    if question.name in ("VIF", "AIF", "VID", "AID"):
        ids = [criterion["criterion_id"] for criterion in context["criteria"]]
        return fields(answers=one_each("id", ids, reason=TEXT, score=SCORE))
    if question.name in ("VUF", "AUF"):
        seconds = nullable({"type": "number", "minimum": 0, "maximum": context["latest_time_s"]})
        return fields(
            metric=choice([question.name]),
            evidence=TEXT,
            started=FLAG,
            onset_latency_s=seconds,
            target_achievement_latency_s=seconds,
            fulfillment_score=SCORE,
        )
    return _FIXED_SCHEMAS.get(question.name)
