"""State retention and reuse (paper, B.6 and D.4): what an update leaves alone, and what it brings back."""

from functools import partial
from typing import Literal

from streamav_utils.cases import Dependency
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.judge.asking import question
from streamav_utils.judge.questions import FLAG, WORDS, Excerpt, Question, Schema, Verdict, fields, nullable
from streamav_utils.judge.written_cases import described
from streamav_utils.metrics.asking import PICTURE_ONLY, RATING, Asked, is_heard, not_applicable
from streamav_utils.metrics.clip import Clip, Result
from streamav_utils.metrics.definition import RETENTION, metric

_RETAINED = ("subject_retention", "environment_retention")
_DEPENDENCY = fields(source_state_established=FLAG, dependency_following_score=nullable(RATING), reason=WORDS)


def ask_visual_retention(clip: Clip) -> Question:
    return _retention_question(
        clip, "VSR", "V", fields(**dict.fromkeys(_RETAINED, fields(score=RATING, reason=WORDS)))
    )


def ask_audio_retention(clip: Clip) -> Question:
    return _retention_question(clip, "ASR", "A", fields(audio_retention_score=RATING, reason=WORDS))


def _retention_question(clip: Clip, rubric: str, kind: Literal["V", "A"], schema: Schema) -> Question:
    """Return a question that shows the window before an update, and the update's own."""
    windows = list(clip.windows.values())
    previous = windows[list(clip.windows).index(clip.part) - 1]
    excerpts = Excerpt(previous, kind), Excerpt(clip.span, kind)
    return question(clip.job.tools, rubric, schema, *excerpts, context={"update": clip.update.prompt})


@metric(
    family=RETENTION,
    per="update",
    direction="higher",
    range=(1, 5),
    senses="picture",
    ask=ask_visual_retention,
)
def VSR(clip: Clip) -> Result:
    """Visual state retention.

    The mean of the judge's two ratings of what an update left alone: the subjects and the environment.
    """
    subject, environment = clip.verdict.subject_retention, clip.verdict.environment_retention
    return Result(
        (subject["score"] + environment["score"]) / 2,
        reason=" ".join(dict.fromkeys([subject["reason"], environment["reason"]])),
        detail={name: clip.verdict[name]["score"] for name in _RETAINED},
    )


@metric(
    family=RETENTION,
    per="update",
    direction="higher",
    range=(1, 5),
    senses="sound",
    needs=["sound"],
    ask=ask_audio_retention,
)
def ASR(clip: Clip) -> Result:
    """Audio state retention.

    The judge's rating of the sounds that an update left alone.
    """
    return Result(clip.verdict.audio_retention_score, reason=clip.verdict.reason)


def ask_dependency(clip: Clip, kind: Dependency | None = None) -> Asked:
    """Ask whether the state that an update relies on was established, and how well the update reuses it.

    Given a `kind`, updates with another kind of dependency are left out.
    """
    job, case = clip.job, clip.case
    update, note = described(job, clip.update, "dependency")
    if update.dependency == "Independent" or kind not in (None, update.dependency):
        raise not_applicable(f"the update is {str(update.dependency).lower()}", note)
    if update.depends_on not in clip.windows:
        raise Unscored(f"the update depends on {update.depends_on}, which is not an earlier prompt")
    source = clip.windows[update.depends_on]
    texts = {update.depends_on: case.prompt_at(source.start_s) or "", update.prompt_id: update.prompt}
    muted = False
    if not is_heard(job, source, clip.span):
        pair = [described(job, one, "modality") for one in case.updates if one.prompt_id in texts]
        note = note or next((remark for _, remark in pair if remark), "")
        # The picture cannot stand in where the update, or the state that it relies on, is only a sound.
        if muted := all(one.modality != "Audio-only" for one, _ in pair):
            texts |= {one.prompt_id: one.visual_prompt or one.prompt for one, _ in pair}
    excerpts = (Excerpt(span, "V" if muted else "AV") for span in (source, clip.span))
    context = {"source_prompt": texts[update.depends_on], "update": texts[update.prompt_id]}
    asked = question(job.tools, "HDF", _DEPENDENCY, *excerpts, context=context, check=check_dependency)
    return Asked([asked], note, PICTURE_ONLY if muted else "")


def check_dependency(verdict: Verdict) -> None:
    """Raise `ValueError` unless a verdict has a score exactly when its source is established."""
    if verdict["source_state_established"] != (verdict["dependency_following_score"] is not None):
        raise ValueError("a dependency has a score exactly when its source is established")


_DEPENDENT = {"family": RETENTION, "per": "update", "direction": "higher", "senses": "both"}
_ADJACENT = _DEPENDENT | {"comes_with": "HDF", "ask": partial(ask_dependency, kind="Adjacent")}
_LONG_RANGE = _DEPENDENT | {"comes_with": "HDF", "ask": partial(ask_dependency, kind="Long-Range")}


@metric(**_DEPENDENT, range=(1, 5), ask=ask_dependency, conditional=True)
def HDF(clip: Clip) -> Result:
    """History-dependency following.

    The judge's rating of how an update reuses an earlier state, where that state was established.
    """
    if clip.verdict.dependency_following_score is None:
        raise NotApplicable(f"the source state was not established: {clip.verdict.reason}")
    return Result(clip.verdict.dependency_following_score, reason=clip.verdict.reason)


@metric(**_ADJACENT, name="Established-A", range=(0, 1), unit="rate")
def Established_A(clip: Clip) -> Result:
    """Adjacent sources established.

    The share of adjacent updates whose source state was established.
    """
    return Result(clip.verdict.source_state_established, reason=clip.verdict.reason)


@metric(**_LONG_RANGE, name="Established-L", range=(0, 1), unit="rate")
def Established_L(clip: Clip) -> Result:
    """Long-range sources established.

    The share of long-range updates whose source state was established.
    """
    return Established_A(clip)


@metric(**_ADJACENT, name="HDF-A", range=(1, 5), conditional=True)
def HDF_A(clip: Clip) -> Result:
    """Following of adjacent dependencies.

    HDF over the updates that depend on the prompt just before them.
    """
    return HDF(clip)


@metric(**_LONG_RANGE, name="HDF-L", range=(1, 5), conditional=True)
def HDF_L(clip: Clip) -> Result:
    """Following of long-range dependencies.

    HDF over the updates that depend on a prompt further back.
    """
    return HDF(clip)


@metric(**_ADJACENT, name="CA-HDF-A", range=(0, 1), unit="rate")
def CA_HDF_A(clip: Clip) -> float:
    """Adjacent dependencies followed, counting missed sources.

    (rating − 1) / 4 for each adjacent update, and 0 where its source was not established (paper, A7).
    """
    return coverage_adjusted(clip.verdict.dependency_following_score)


@metric(**_LONG_RANGE, name="CA-HDF-L", range=(0, 1), unit="rate")
def CA_HDF_L(clip: Clip) -> float:
    """Long-range dependencies followed, counting missed sources.

    (rating − 1) / 4 for each long-range update, and 0 where its source was not established (paper, A7).
    """
    return coverage_adjusted(clip.verdict.dependency_following_score)


def coverage_adjusted(rating: float | None) -> float:
    return 0.0 if rating is None else (rating - 1) / 4
