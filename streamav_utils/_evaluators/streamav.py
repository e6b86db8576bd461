"""StreamAV-Bench, as the engine takes it."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from streamav_utils._evaluators.planner import plan
from streamav_utils.cases import Case
from streamav_utils.features import Tools
from streamav_utils.files import digest
from streamav_utils.judge.written_cases import load_written_cases, save_written_cases
from streamav_utils.metrics.table import DIAGNOSTICS, METRICS, Metric
from streamav_utils.observations import Evaluation
from streamav_utils.profiles import Profile
from streamav_utils.scoring.benchmark import Benchmark
from streamav_utils.store import Store
from streamav_utils.store.pooling import comparable
from streamav_utils.timeline import PAPER_DURATION_S, PAPER_INTERVAL_S, TOLERANCE_S

_PROMPTED = ["interval", "switch times", "prompts"]
# What each metric, with its drift, reads beside the video. The others read all of `_PROMPTED`.
_READS = {
    **{name: ["interval", f"{name} evaluator", "precision"] for name in ("VA", "PQ", "AVAlign", "AVSync")},
    **{name: [f"{name} evaluator", "precision"] for name in ("SC", "BC")},
    **{name: ["interval"] for name in ("VQ", "AQ")},
    **{name: ["timing"] for name in ("FPS", "TTFC")},
    **{name: ["interval", "switch times", "chunk boundaries"] for name in ("Seam", "AudioSeam")},
    "NBC": ["chunk boundaries"],
    "PVC-Algorithm": ["switch times"],
    "IdentityDrift": ["interval", "switch times", "SC evaluator", "precision"],
    **{name: [*_PROMPTED, "precision"] for name in ("TextAlign", "UpdateSeen", "UpdateDelay", "SpeechWER")},
    "QualityLoss": ["interval", "precision"],
}


def streamav_bench(profile: Profile, interval: float) -> Benchmark:
    identity = profile.identity()
    return Benchmark(
        table=METRICS,
        plan=plan,
        finish=_mark_protocol,
        means=lambda cases, observations: comparable(cases, observations).means(),
        store=Store,
        protocol=digest([identity, interval])[:12],
        is_paper=interval == PAPER_INTERVAL_S and profile.is_paper(),
        settings={
            "interval": interval,
            "precision": profile.precision,
            "judge": [identity["judge"], None if profile.judge else profile.precision],
            **{f"{name} evaluator": model for name, model in identity["evaluators"].items()},
        },
        reads=_reads,
        parameters={"interval": interval},
        before=load_written_cases,
        after=_keep_written_cases,
    )


def _reads(metric: Metric) -> list[str]:
    base = (metric.drift_of or metric.name).removesuffix("-Dense")
    usual = _PROMPTED[:2] if metric.family == DIAGNOSTICS else _PROMPTED
    reads = ["video", *_READS.get(base, usual)]
    reads += ["scored length"] * ("timing" not in reads)
    # SC and BC can be had on either track.
    reads += ["track"] * (metric.track != "both" and base not in ("SC", "BC"))
    return reads + ["judge"] * metric.judged


def _mark_protocol(done: Evaluation) -> Evaluation:
    length_s = done.timeline.whole.end_s if done.timeline else done.rollout.case.duration_s
    audio = done.media and done.media.audio
    whole = length_s == PAPER_DURATION_S and (not audio or audio.end_s >= PAPER_DURATION_S - TOLERANCE_S)
    return replace(done, observations=done.observations.assign(paper_protocol=whole))


def _keep_written_cases(tools: Tools, cases: Iterable[Case], out: Path) -> None:
    if path := save_written_cases(tools, cases, out):
        print(
            f"The judge wrote checklists for bare prompts. To change them, edit {path} and pass it as --cases."
        )
