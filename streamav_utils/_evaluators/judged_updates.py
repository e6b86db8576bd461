"""The judged metrics of the interactive track, one observation for each update."""

from collections.abc import Iterator
from functools import partial

from streamav_utils._evaluators import judged_questions
from streamav_utils._evaluators.continuity import boundary_feature, window_around
from streamav_utils._evaluators.judged_parts import Asked, Scoring, judged_rows
from streamav_utils.cache import Value
from streamav_utils.cases import Update
from streamav_utils.errors import NotApplicable, Unscored
from streamav_utils.features import Job, Planned, Score, require_sound
from streamav_utils.judge import written_cases
from streamav_utils.judge.asking import settings_of
from streamav_utils.judge.questions import Excerpt, Verdict
from streamav_utils.metrics.continuity import boundary_score
from streamav_utils.metrics.response import achieved, success_adjusted_latency, visual_continuity
from streamav_utils.metrics.retention import coverage_adjusted, history_dependency_following, visual_retention
from streamav_utils.timeline import Span

_PICTURE_ONLY = "picture only"
_TARGET = "target_achievement_latency_s"
_RESPONSES = {"VUF": ("PVUAR", "PVRL", "SA-PVRL"), "AUF": ("PAUAR", "PARL", "SA-PARL")}
_DEPENDENCIES = {
    "Adjacent": ("Established-A", "HDF-A", "CA-HDF-A"),
    "Long-Range": ("Established-L", "HDF-L", "CA-HDF-L"),
}


def plan(job: Job) -> Iterator[Planned]:
    windows = list(job.timeline.windows.values())
    # Updates that start after the video ends have no window, and are left out.
    for update, previous, window in zip(job.rollout.case.updates, windows, windows[1:], strict=False):
        yield from _plan_update(job, update, previous, window)


def _plan_update(job: Job, update: Update, previous: Span, window: Span) -> Iterator[Planned]:
    rows = partial(judged_rows, job, update.prompt_id)
    for name, (share, latency, adjusted) in _RESPONSES.items():
        scores: dict[str, Scoring] = {
            name: _fulfilment,
            share: _achievement,
            latency: _latency,
            adjusted: partial(_adjusted_latency, window.duration_s),
        }
        yield from rows(window, scores, _ask_response, update, name, window)
    around = window_around(job, window.start_s)
    yield from rows(around, {"PVC": _visual_continuity}, _ask_continuity, update, "PVC", around)
    yield from rows(around, {"PAC": _audio_continuity}, _ask_continuity, update, "PAC", around)
    yield from rows(window, {"VSR": _visual_retention}, _ask_retention, update, "VSR", previous, window)
    yield from rows(window, {"ASR": _audio_retention}, _ask_retention, update, "ASR", previous, window)
    yield from rows(window, {"HDF": _following}, _ask_dependency, update, None, window)
    for kind, names in _DEPENDENCIES.items():
        scores = dict(zip(names, (_establishment, _following, _coverage), strict=True))
        yield from rows(window, scores, _ask_dependency, update, kind, window)


def _heard(job: Job, *spans: Span) -> bool:
    """Whether the spans have sound, and the judge can hear it."""
    try:
        for span in spans:
            require_sound(job, span)
    except NotApplicable:
        return False
    return settings_of(job.tools).can("hears")


def _noted(text: str, note: str) -> NotApplicable:
    return NotApplicable(f"{text} ({note})" if note else text)


def _ask_response(job: Job, update: Update, name: str, window: Span) -> Asked:
    visual = name == "VUF"
    if not visual:
        require_sound(job, window)
    update, note = written_cases.described(job, update, "modality")
    if update.modality == ("Audio-only" if visual else "Video-only"):
        raise _noted(f"the update asks nothing of the {'picture' if visual else 'sound'}", note)
    text = (update.visual_prompt if visual else update.audio_prompt) or update.prompt
    muted = visual and not _heard(job, window)
    question = judged_questions.response(job.tools, name, Excerpt(window, "V" if muted else "AV"), text)
    return Asked([question], note, _PICTURE_ONLY if muted else "")


def _ask_continuity(job: Job, update: Update, name: str, span: Span) -> Asked:
    if name == "PAC":
        require_sound(job, span)
    question = judged_questions.continuity(job.tools, name, span, update.prompt, update.start_s)
    return Asked([question], features=(boundary_feature(job, update.start_s),) if name == "PVC" else ())


def _ask_retention(job: Job, update: Update, name: str, previous: Span, window: Span) -> Asked:
    if name == "ASR":
        require_sound(job, window)
    return Asked([judged_questions.retention(job.tools, name, previous, window, update.prompt)])


def _ask_dependency(job: Job, update: Update, kind: str | None, window: Span) -> Asked:
    update, note = written_cases.described(job, update, "dependency")
    if update.dependency == "Independent" or kind not in (None, update.dependency):
        raise _noted(f"the update is {str(update.dependency).lower()}", note)
    if update.depends_on not in job.timeline.windows:
        raise Unscored(f"the update depends on {update.depends_on}, which is not an earlier prompt")
    case, source = job.rollout.case, job.timeline.windows[update.depends_on]
    texts = {update.depends_on: case.prompt_at(source.start_s) or "", update.prompt_id: update.prompt}
    muted = False
    if not _heard(job, source, window):
        pair = [
            written_cases.described(job, one, "modality") for one in case.updates if one.prompt_id in texts
        ]
        note = note or next((remark for _, remark in pair if remark), "")
        # The picture cannot stand in where the update, or the state that it relies on, is only a sound.
        if muted := all(one.modality != "Audio-only" for one, _ in pair):
            texts |= {one.prompt_id: one.visual_prompt or one.prompt for one, _ in pair}
    then, now = (Excerpt(span, "V" if muted else "AV") for span in (source, window))
    question = judged_questions.dependency(
        job.tools, then, now, texts[update.depends_on], texts[update.prompt_id]
    )
    return Asked([question], note, _PICTURE_ONLY if muted else "")


def _fulfilment(verdict: Verdict) -> Score:
    timing = {name: verdict[name] for name in ("started", "onset_latency_s", _TARGET)}
    said = dict.fromkeys(verdict[name] for name in ("evidence", "reason") if name in verdict)
    return Score(verdict["fulfillment_score"], " ".join(said), timing)


def _achievement(verdict: Verdict) -> float:
    return float(achieved(verdict[_TARGET]))


def _latency(verdict: Verdict) -> float:
    if not achieved(verdict[_TARGET]):
        raise NotApplicable("the update was not achieved")
    return verdict[_TARGET]


def _adjusted_latency(window_s: float, verdict: Verdict) -> float:
    return success_adjusted_latency(verdict[_TARGET], window_s)


def _flags(name: str, verdict: Verdict) -> dict[str, bool]:
    return {flag: verdict[flag] for flag in judged_questions.FLAGS[name]}


def _visual_continuity(samples: Value, verdict: Verdict) -> Score:
    algorithm = boundary_score(samples["luma"], samples["change"]).algorithm_score
    detail = {"algorithm_score": algorithm, "judge_score": verdict["score"]} | _flags("PVC", verdict)
    return Score(visual_continuity(algorithm, verdict["score"]), verdict["reason"], detail)


def _audio_continuity(verdict: Verdict) -> Score:
    return Score(verdict["score"], verdict["reason"], _flags("PAC", verdict))


def _visual_retention(verdict: Verdict) -> Score:
    subject, environment = verdict["subject_retention"], verdict["environment_retention"]
    return Score(
        visual_retention(subject["score"], environment["score"]),
        " ".join(dict.fromkeys([subject["reason"], environment["reason"]])),
        {"subject_retention": subject["score"], "environment_retention": environment["score"]},
    )


def _audio_retention(verdict: Verdict) -> Score:
    return Score(verdict["audio_retention_score"], verdict["reason"])


def _following(verdict: Verdict) -> Score:
    following = history_dependency_following([verdict["dependency_following_score"]])
    if following is None:
        raise NotApplicable(f"the source state was not established: {verdict['reason']}")
    return Score(following, verdict["reason"])


def _establishment(verdict: Verdict) -> Score:
    return Score(float(verdict["source_state_established"]), verdict["reason"])


def _coverage(verdict: Verdict) -> float:
    return coverage_adjusted(verdict["dependency_following_score"])
