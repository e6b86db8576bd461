"""LongAV-Compass, as the engine takes it."""

from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from streamav_utils._evaluators.selection import Selection
from streamav_utils.cases import Update
from streamav_utils.features import Job, Planned, Tools
from streamav_utils.files import digest, file_digest
from streamav_utils.longav import embedded, judged, signals
from streamav_utils.longav.cases import script_of
from streamav_utils.longav.formulas import scale_events
from streamav_utils.longav.job import EventJob
from streamav_utils.longav.means import rounded, shared_scores, task_scores
from streamav_utils.longav.questions import rubrics, written_questions
from streamav_utils.longav.table import ONLY_FOR, OURS, metric_table
from streamav_utils.longav.tables import Store
from streamav_utils.metrics.table import Metric
from streamav_utils.observations import Evaluation
from streamav_utils.profiles import Profile
from streamav_utils.scoring.benchmark import Benchmark
from streamav_utils.timeline import Span, Timeline

# A constant, since the shipped profile and rubrics can be edited like any other file.
_PAPER_PROTOCOL = "official-b0e478728d2a"


def longav_compass(tools: Tools, mode: str) -> Benchmark:
    table, settings = metric_table(mode), _settings(tools.profile)
    models = {name: value for name, value in settings.items() if name != "judge"}
    protocol = f"{mode}-{digest([settings, rubrics(tools)])[:12]}"
    return Benchmark(
        table=table,
        plan=_plan,
        timeline=partial(_by_events, mode),
        finish=partial(_finish, tools, mode),
        means=lambda cases, observations: task_scores(shared_scores(cases, observations)),
        store=Store,
        protocol=protocol,
        is_paper=protocol == _PAPER_PROTOCOL,
        settings={"judge": [settings["judge"], rubrics(tools)], "encoder": models},
        reads=partial(_reads, mode),
        parameters={"mode": mode, "interval": None},
        only_for=ONLY_FOR,
    )


def _settings(profile: Profile) -> dict[str, Any]:
    """What can change a score. StreamAV-Bench's evaluators and rubrics cannot."""
    judge = profile.identity()["judge"] | {"rubrics": profile.longav.rubrics is None}
    return profile.longav.model_dump(exclude={"rubrics"}) | {"precision": profile.precision, "judge": judge}


def _reads(mode: str, metric: Metric) -> list[str]:
    if metric.name in ("ObjVQ", "Trans-Detector"):
        return ["video", "switch times", "event times"]
    reads = ["video", "prompts", "event times", "judge" if metric.judged else "encoder"]
    reads += ["questions"] * (metric.name == "VQA")
    reads += ["category"] * (metric.name == "Hol" and mode != "official")
    return reads + ["reference"] * (metric.name in ONLY_FOR)


def _plan(job: Job, selection: Selection) -> list[Planned]:
    assert isinstance(job, EventJob)
    planners = (judged.plan, embedded.plan, signals.plan, *selection.planners)
    planned = [item for plan in planners for item in plan(job)]
    return [item for name in filter(job.wants, selection.table) for item in planned if item.metric == name]


def _by_events(mode: str, job: Job) -> EventJob:
    events = script_of(job.rollout).events
    spans = scale_events([event.span for event in events], job.media.duration_s)
    # A user's metric may read `clip.intervals`: as many as there are events, of equal length.
    edges = np.linspace(0, job.media.duration_s, len(events) + 1).tolist()
    timeline = Timeline(
        tuple(Span(*pair) for pair in pairwise(edges)),
        {event.event_id: span for event, span in zip(events, spans, strict=True)},
    )
    return EventJob(**vars(replace(job, timeline=timeline)), mode=mode)


def _finish(tools: Tools, mode: str, done: Evaluation) -> Evaluation:
    """Round as officially, and restate the script as the store and the explorer expect a case.

    Its events become timed updates, and its labels become the taxonomy.
    """
    script, windows = script_of(done.rollout), done.timeline.windows if done.timeline else {}
    updates = tuple(
        Update(
            event.event_id,
            windows.get(event.event_id, event.span).start_s,
            event.text,
            audio_prompt=event.audio_expectation or None,
        )
        for event in script.events
    )
    taxonomy = {
        "task": script.task,
        "scenario": script.category,
        "level": script.level,
        "sample_id": script.sample_id,
        "script_start_s": script.events[0].span.start_s,
        "script_end_s": script.events[-1].span.end_s,
    }
    rows, official = done.observations, [m.name for m in metric_table().values() if m.family != OURS]
    inputs: dict[str, Any] = {
        "questions": [asdict(event) for event in script.events],
        "event times": [event.span for event in script.events],
        "category": script.category,
    }
    if script.reference:
        with suppress(OSError):  # One that cannot be read now leaves the stored scores standing.
            inputs["reference"] = file_digest(Path(script.reference))
    return replace(
        done,
        rollout=replace(done.rollout, case=replace(script, updates=updates, taxonomy=taxonomy)),
        observations=rows.assign(
            value=rounded(rows["value"]), paper_protocol=rows["metric"].isin(official), mode=mode
        ),
        inputs=done.inputs | inputs,
        # A cold cache is refilled from these. New questions would need new verdicts.
        verdicts=done.verdicts | written_questions(tools, script),
    )
