"""Show each file's case and prompt, what would fail, what is missing, the cost, and whether it could be exported."""

import argparse
import textwrap
from collections import Counter

from streamav_utils import models
from streamav_utils._commands._options import add_scoring_options, add_source
from streamav_utils._inputs.sources import load_rollouts
from streamav_utils.errors import MediaError
from streamav_utils.judge._estimate import estimate, readiness
from streamav_utils.metrics.table import METRICS, OFFICIAL, SUPPLEMENTARY
from streamav_utils.rollouts import Rollout
from streamav_utils.scorer import Scorer
from streamav_utils.timeline import PAPER_DURATION_S, TOLERANCE_S

_OFFICIAL_CASES = {"progressive": 160, "interactive": 160}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source(parser)
    add_scoring_options(parser)
    for ignored in ("--out", "--cluster"):  # so that `score` can be changed to `check` and nothing else
        parser.add_argument(ignored, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    scorer = Scorer(args.profile, args.metrics, args.interval, args.cache)
    source = load_rollouts(args.source, args.cases, args.switch_at, args.chunks)
    problems: list[str] = []
    unscored: dict[str, dict[str, None]] = {}
    obstacles = {name: _obstacles(scorer, rollouts) for name, rollouts in source.by_system().items()}
    plans = []
    for rollout in source.rollouts:
        try:
            job, planned = scorer._plan(rollout)
        except MediaError as error:
            print(_line(rollout, "unusable"))
            problems.append(f"{rollout.model_id} {rollout.case.case_id}: {error}")
            obstacles[rollout.model_id]["a video is unusable"] = None
            continue
        plans.append((job, planned))
        media, whole = job.media, job.timeline.whole
        shape = f"{media.duration_s:.1f} s, {media.width}x{media.height}, {media.fps:.4g} fps"
        print(_line(rollout, "; ".join([shape, *media.notes(whole)])))
        if whole.end_s != PAPER_DURATION_S:
            obstacles[rollout.model_id]["a video is not 180 s long"] = None
        elif not media.audio or media.audio.end_s < PAPER_DURATION_S - TOLERANCE_S:
            obstacles[rollout.model_id]["a video lacks 180 s of sound"] = None
        possible = {item.metric for item in planned if not item.refusal}
        for item in planned:
            if item.metric not in possible and item.metric not in SUPPLEMENTARY:
                unscored.setdefault(str(item.refusal), {})[item.metric] = None
    judged = any(METRICS[name].judged for name in scorer.metrics)
    slow = models.cpu_warning(
        scorer.profile, scorer.metrics, sum(len(job.timeline.intervals) for job, _ in plans)
    )
    _section("Problems (each fails its case alone)", problems)
    _section("Warnings", [*source.warnings, *filter(None, [slow])])
    _section(
        "Will not be scored, for some or all videos",
        [f"{', '.join(names)}: {why}" for why, names in unscored.items()],
    )
    _section("Models", models.weights_status(scorer.profile, scorer.metrics, args.cache))
    _section("Judge", [*readiness(scorer._tools), str(estimate(scorer._tools, plans))] if judged else [])
    verdicts = {
        name: f"no: {'; '.join(found)}" if found else "yes, once every metric is scored"
        for name, found in obstacles.items()
    }
    _section("Could be exported", [f"{name}: {verdict}" for name, verdict in verdicts.items()])
    print(f"\n{len(source.rollouts) - len(problems)} of {len(source.rollouts)} videos are ready to score.")
    return 1 if problems else 0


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


def _obstacles(scorer: Scorer, rollouts: list[Rollout]) -> dict[str, None]:
    """What would keep a system from being exported, as far as is known without opening its videos."""
    tracks = Counter({rollout.case.case_id: rollout.case.track for rollout in rollouts}.values())
    counts = f"{tracks['progressive']} + {tracks['interactive']}"
    checks = {
        "not the unmodified paper profile with 30 s intervals": not scorer._is_paper,
        "not all 32 metrics are selected": not set(OFFICIAL) <= set(scorer.metrics),
        f"{counts} cases, not 160 a track": tracks != _OFFICIAL_CASES,
        "a case has more than one seed": len(rollouts) > tracks.total(),
    }
    return dict.fromkeys(reason for reason, applies in checks.items() if applies)


def _section(title: str, lines: list[str]) -> None:
    if lines:
        print(f"\n{title}:", *(f"  {line}" for line in lines), sep="\n")
