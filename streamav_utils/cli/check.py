"""Preview `score` without scoring: each video's prompts, any problems, missing models and the judge's cost."""

import argparse
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from streamav_utils.analysis.wording import wrong_track
from streamav_utils.cli.options import (
    add_run_options,
    add_sampling_options,
    add_scoring_options,
    add_source,
    chosen_profile,
)
from streamav_utils.errors import MediaError
from streamav_utils.features import Job, Planned
from streamav_utils.inputs import Source, check_out, load_rollouts
from streamav_utils.judge.estimate import readiness
from streamav_utils.metrics.table import OFFICIAL, SUPPLEMENTARY
from streamav_utils.models.devices import device_lines
from streamav_utils.models.weights import Library, status_lines
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run, open_store
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.timeline import PAPER_DURATION_S, TOLERANCE_S, late_switches

_OFFICIAL_CASES = {"progressive": 160, "interactive": 160}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="a results folder; its stored verdicts are left out of the cost",
    )
    add_scoring_options(parser)
    # So that `score` can be changed to `check` and nothing else.
    add_run_options(parser)
    add_sampling_options(parser)


def run(args: argparse.Namespace) -> int:
    scorer = Scorer(chosen_profile(args), args.metrics, args.interval, args.cache)
    source = load_rollouts(args.source, args.cases, args.switch_at, args.chunks)
    if args.out:
        check_out(args.source, args.out)
    jobs = survey(scorer, source, args.source, args.out)
    by_answer: dict[str, list[str]] = {}
    for name, rollouts in source.by_system().items():
        found = _obstacles(scorer, rollouts, [job for job in jobs if job.rollout.model_id == name])
        found += ["--until-settled judges only a sample"] * args.until_settled
        answer = f"no, since {'; '.join(found)}" if found else "yes, once every metric is scored"
        by_answer.setdefault(answer, []).append(name)
    section(
        "Could `streamav export` write an official StreamAV-Bench result (scoring works either way)",
        [f"{', '.join(names)}: {answer}" for answer, names in by_answer.items()],
    )
    return verdict(source, jobs)


@dataclass
class _Survey:
    """What planning some rollouts has shown. `unscored` gives the metrics that each reason leaves without a value."""

    warnings: list[str]
    jobs: list[Job] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unscored: dict[str, dict[str, None]] = field(default_factory=dict)
    computing: set[str] = field(default_factory=set)

    def plans(self, scorer: Scorer, rollouts: list[Rollout]) -> Iterator[tuple[Job, list[Planned]]]:
        """Print each rollout's line, and yield its plan. A large study's plans would not all fit in memory."""
        for rollout in rollouts:
            whose = f"{rollout.model_id} {rollout.case.case_id}"
            try:
                job, planned = scorer.survey(rollout)
            except MediaError as error:
                print(_line(rollout, "unusable"))
                self.problems.append(f"{whose}: {error}")
                continue
            self.jobs.append(job)
            media = job.media
            shape = f"{media.duration_s:.1f} s, {media.width}x{media.height}, {media.fps:.4g} fps"
            print(_line(rollout, "; ".join([shape, *media.notes()])))
            doubts = [
                late_switches(rollout.case, job.timeline),
                *(sentence for _, sentence in media.suspicions()),
            ]
            self.warnings += [f"{whose}: {doubt}" for doubt in doubts if doubt]
            self.computing.update(item.metric for item in planned if item.features)
            possible = {item.metric for item in planned if not item.refusal}
            for item in planned:
                if item.metric not in possible and item.metric not in SUPPLEMENTARY:
                    self.unscored.setdefault(str(item.refusal), {})[item.metric] = None
            yield job, planned


def survey(scorer: Scorer, source: Source, origin: Path, out: Path | None) -> list[Job]:
    """Print each file's case, what would fail or go unscored, the judge's cost and the models, for either benchmark.

    Returns the jobs of the videos that can be scored.
    """
    rollouts, found = source.rollouts, _Survey(list(source.warnings))
    if out and (out / "run.json").exists():
        store = open_store(scorer, out, origin, source.by_system())
        rollouts = Run(None, rollouts, scorer, out, store).rollouts
    with scorer.tools.run():
        due = scorer.price(found.plans(scorer, rollouts))
    on_a_track = {name for job in found.jobs for name in job.metrics}
    for name in scorer.metrics:
        if found.jobs and name not in on_a_track and name not in SUPPLEMENTARY:
            found.unscored.setdefault(wrong_track(scorer.table[name]), {})[name] = None
    section("Videos that cannot be scored (the others still will be)", found.problems)
    section("Warnings", found.warnings)
    section(
        "Will not be scored, for some or all videos",
        [f"{', '.join(names)}: {why}" for why, names in found.unscored.items()],
    )
    if scorer.judged(scorer.metrics):
        refusal = scorer.tools.withheld if due.calls else None
        section(
            "Judge",
            [
                *readiness(scorer.tools),
                str(due),
                *([f"With these options, the videos are {refusal}"] if refusal else []),
            ],
        )
    needed = scorer.weights([name for name in scorer.metrics if name in found.computing])
    weights = status_lines(needed, Library(scorer.profile.weights, scorer.tools.cache))
    section("Models", weights and [*weights, *device_lines(scorer.profile)])
    return found.jobs


def verdict(source: Source, jobs: list[Job]) -> int:
    """Print how many videos are ready, and return the exit code."""
    print(f"\n{len(jobs)} of {len(source.rollouts)} videos are ready to score.")
    return int(len(jobs) < len(source.rollouts))


def _line(rollout: Rollout, facts: str) -> str:
    case = rollout.case
    seed = "" if rollout.seed == "0" else f", seed {rollout.seed}"
    prompts = [
        (0.0, case.prompt or "(no prompt)"),
        *((update.start_s, update.prompt) for update in case.updates),
    ]
    file = rollout.video_path.name if rollout.video_path else "(no file)"
    return "\n".join(
        [
            f"{rollout.model_id}: {file} -> case {case.case_id}{seed} ({case.track}; {facts})",
            *(
                f"  {start_s:4g} s  {textwrap.shorten(text, 90, placeholder=' ...')}"
                for start_s, text in prompts
            ),
        ]
    )


def _obstacles(scorer: Scorer, rollouts: list[Rollout], jobs: list[Job]) -> list[str]:
    """Return what would keep a system from being exported."""
    whole = [job for job in jobs if job.timeline.whole.end_s == PAPER_DURATION_S]
    tracks = Counter({rollout.case.case_id: rollout.case.track for rollout in rollouts}.values())
    counts = (
        "the benchmark has 160 cases with one prompt and 160 with prompt updates, "
        f"and these videos have {tracks['progressive']} and {tracks['interactive']}"
    )
    checks = {
        "the settings are not the unmodified paper profile with 30 s intervals": not scorer.benchmark.is_paper,
        "not all of the benchmark's 32 metrics are selected": not set(OFFICIAL) <= set(scorer.metrics),
        counts: tracks != _OFFICIAL_CASES,
        "a case has more than one seed": len(rollouts) > tracks.total(),
        "a video is unusable": len(jobs) < len(rollouts),
        "a video is not 180 s long": len(whole) < len(jobs),
        "a video lacks 180 s of sound": any(
            not job.media.audio or job.media.audio.end_s < PAPER_DURATION_S - TOLERANCE_S for job in whole
        ),
    }
    return [reason for reason, applies in checks.items() if applies]


def section(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}:", *(f"  {line}" for line in lines), sep="\n")
