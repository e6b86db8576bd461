"""New cases, written by the profile's judge from a template, an image or a video (paper, Appendix A.1)."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from streamav_utils.cache import Cache
from streamav_utils.cases import Case
from streamav_utils.errors import InputError, Unscored
from streamav_utils.features import Job, Planned, Tools
from streamav_utils.files import atomic, write_json
from streamav_utils.inputs import read_yaml, validate
from streamav_utils.judge.asking import ask, settings_of, write
from streamav_utils.judge.attachments import open_image
from streamav_utils.judge.questions import WORDS, Excerpt, Image, Question, Verdict, array, fields
from streamav_utils.longav.cases import parse_script
from streamav_utils.media import MediaInfo, probe
from streamav_utils.metrics.clip import Result
from streamav_utils.metrics.longav_parts import question
from streamav_utils.metrics.longav_video import QUESTION_KINDS
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.execution import Execution
from streamav_utils.scoring.workers import Workers
from streamav_utils.timeline import TOLERANCE_S, Span, Timeline

_LEVELS = {
    "L1": (3, "one subject in one place, with simple actions"),
    "L2": (5, "one or two subjects, with some change of place or viewpoint"),
    "L3": (7, "several subjects or places, where later events follow from earlier ones"),
    "L4": (
        10,
        "several subjects who interact, fine handling of objects, and states that must hold to the end",
    ),
}
_LIST = {"type": "array", "items": WORDS}
_PRIOR = fields(
    subjects=_LIST,
    objects=_LIST,
    composition=WORDS,
    lighting=WORDS,
    motion_potential=_LIST,
    consistency_constraints=_LIST,
)
_EVENT = fields(
    start_sec={"type": "number", "minimum": 0},
    end_sec={"type": "number", "minimum": 0},
    visual_description=WORDS,
    shots=_LIST | {"minItems": 2, "maxItems": 4},
    audio_expectation=WORDS,
    completion_flag=WORDS,
    questions=fields(**dict.fromkeys(QUESTION_KINDS, WORDS)),
)


class Template(BaseModel):
    """What to write. An `image` makes it I2AV. A `video` is continued (V2AV), or with `task: T2AV` described."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    id: str = Field(pattern=r"^\w[\w.-]{0,99}$")
    scenario: str = Field(pattern=r"^\w[\w .-]{0,99}$")
    level: Literal["L1", "L2", "L3", "L4"] = "L2"
    language: str = "English"
    idea: str = ""
    events: int | None = Field(None, ge=1, le=30)
    duration_s: float = Field(60, ge=1, le=3600)
    image: Path | None = None
    video: Path | None = None
    task: Literal["T2AV", "I2AV", "V2AV"] | None = None

    @property
    def tasks(self) -> tuple[str, ...]:
        """Those that its media allow, the default first."""
        return ("I2AV",) if self.image else ("V2AV", "T2AV") if self.video else ("T2AV",)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.image and self.video:
            raise ValueError("give an image or a video, not both")
        if self.task not in (None, *self.tasks):
            raise ValueError("I2AV needs an image, V2AV needs a video, and T2AV takes no image")
        return self


def build_case(
    template: str | Path | dict[str, Any],
    out: str | Path,
    profile: str | Path | dict[str, Any] | Profile = "paper",
    cache: str | Path | None = None,
) -> Path:
    """Write a case and its reference into a dataset folder, and return the case's file.

    `template` is a `Template`'s fields, or a YAML file of them whose paths start at its own folder.
    A case that exists is never replaced. Raises `Unscored` if the judge cannot write one.
    """
    given, folder = template, Path()
    if not isinstance(template, dict):
        given, folder = read_yaml(Path(template).expanduser()), Path(template).expanduser().parent
    wanted = validate(Template, given, "template" if isinstance(template, dict) else str(template))
    task, source = wanted.task or wanted.tasks[0], wanted.image or wanted.video
    source = source and folder / source.expanduser()
    path = Path(out).expanduser() / task / "final_json" / f"{wanted.id}.json"
    if path.exists():
        raise InputError(f"{path} exists; choose another id, or delete it")
    chosen = load_profile(profile)
    if chosen.judge and chosen.judge.route == "batch":  # One case is not worth a day's wait.
        chosen = chosen.model_copy(update={"judge": chosen.judge.model_copy(update={"route": "standard"})})
    tools = Tools(chosen, Cache(cache))
    if not settings_of(tools).can("writes"):
        raise InputError(f"the judge {settings_of(tools).model} cannot write cases; use Gemini or a server")
    record = _write(tools, wanted, task, source)
    if source and task != "T2AV":
        name = f"{'images' if task == 'I2AV' else 'videos'}/{wanted.id}{source.suffix.lower()}"
        with atomic(path.parent.parent / name) as scratch:
            shutil.copyfile(source, scratch)
        record["reference_image" if task == "I2AV" else "reference_video"] = f"../{name}"
    write_json(path, record)
    return path


def _write(tools: Tools, wanted: Template, task: str, source: Path | None) -> dict[str, Any]:
    usual_count, complexity = _LEVELS[wanted.level]
    count, span = wanted.events or usual_count, Span(0, wanted.duration_s)
    context: dict[str, Any] = {"source": "template"}
    image, media = _open(source, tools, as_image=task == "I2AV")
    if image:
        context = {
            "source": "image",
            "image_prior": write(tools, question(tools, "image-prior", _PRIOR, image)),
        }
    elif media and task == "T2AV":
        context, span = {"source": "video to describe"}, Span(0, round(media.duration_s, 2))
    elif media:
        context, span = {"source": "video to continue"}, Span(round(media.duration_s, 2), wanted.duration_s)
    if span.duration_s < count * TOLERANCE_S:
        raise InputError(
            f"{wanted.id}: {max(span.duration_s, 0):g} s are left for {count} events; raise duration_s"
        )
    context |= wanted.model_dump(include={"id", "scenario", "language", "idea"})
    context |= {
        "task": task,
        "complexity": complexity,
        "events": count,
        "start_sec": span[0],
        "end_sec": span[1],
    }
    schema = fields(
        global_description=WORDS,
        identity_constraints=_LIST,
        physical_constraints=_LIST,
        events=array(_EVENT, count, count),
    )
    about = {"task": task, "category": wanted.scenario, "sample_id": wanted.id}
    about["written_by"] = f"model-written: {settings_of(tools).model}"
    asked = replace(
        question(tools, "script", schema, **context), temperature=None, check=partial(_check, span)
    )
    verdict = _watch(tools, media, asked) if media else write(tools, asked)
    prior = {"image_prior": context["image_prior"]} if image else {}
    return about | prior | {"stage1": {"Level": wanted.level} | _official(verdict)}


def _open(source: Path | None, tools: Tools, as_image: bool) -> tuple[Image | None, MediaInfo | None]:
    try:
        if source and as_image:
            open_image(image := Image(source.read_bytes()))
            return image, None
        return None, probe(source, cache=tools.cache) if source else None
    except (OSError, Unscored):
        raise InputError(f"{source} is missing, or is not {'an image' if as_image else 'a video'}") from None


def _watch(tools: Tools, media: MediaInfo, asked: Question) -> Verdict:
    whole = Span(0, media.duration_s)
    job = Job(Rollout("", Case(""), media.video_path), media, Timeline((whole,), {}), frozenset(), tools)
    heard = media.audio and settings_of(tools).can("hears")
    feature = ask(job, replace(asked, media=(Excerpt(whole, "AV" if heard else "V", max_width=512),)))
    with Workers(1) as workers:
        done = Execution(
            job, [Planned("script", "whole", whole, "judge", lambda *_: Result(0), (feature,))], workers
        ).finish()
    if not done.verdicts:
        raise Unscored(done.observations["reason"].iloc[0])
    return done.verdicts[feature.cached_key(media, tools.cache)]["verdict"]


def _official(verdict: Verdict) -> dict[str, Any]:
    events = [
        {"event_id": f"e{number}", "time_range": f"{event['start_sec']:g}-{event['end_sec']:g}s"}
        | {name: value for name, value in event.items() if not name.endswith("_sec")}
        | {
            "questions": [
                {"dimension": kind, "question": event["questions"][kind]} for kind in QUESTION_KINDS
            ]
        }
        for number, event in enumerate(verdict["events"], start=1)
    ]
    return verdict | {"events": events}


def _check(span: Span, verdict: Verdict) -> None:
    """Raise `ValueError` for a script that could not be read back or misses its times, so it is asked for again."""
    script = parse_script({"task": "T2AV"} | _official(verdict), Path("reply"))
    if overlap := script.overlap():
        raise ValueError(overlap)
    events = script.events
    if max(abs(events[0].span.start_s - span.start_s), abs(events[-1].span.end_s - span.end_s)) > TOLERANCE_S:
        raise ValueError(f"the events must run from {span.start_s:g} s to {span.end_s:g} s")
