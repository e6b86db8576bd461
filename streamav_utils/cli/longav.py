"""Score videos on LongAV-Compass; or export its prompts, or write a new case."""

import argparse
import sys
from pathlib import Path

from streamav_utils.cli import check
from streamav_utils.cli.options import add_run_options, add_scoring_options, chosen_profile
from streamav_utils.cli.scoring import agree_on_cost, conclude, score_all
from streamav_utils.cli.summary import print_summary
from streamav_utils.errors import Unscored
from streamav_utils.inputs import Source
from streamav_utils.longav import LongAVScorer, build_case, export_prompts, results
from streamav_utils.longav.run import LongAVRun
from streamav_utils.longav.sources import load_source
from streamav_utils.longav.table import MODES
from streamav_utils.messages import warn
from streamav_utils.metrics.definition import OWN
from streamav_utils.metrics.longav_parts import OURS
from streamav_utils.models.devices import device_lines
from streamav_utils.notebook.running import Call, run_all
from streamav_utils.scoring.run import STORED_ONLY
from streamav_utils.timeline import PAPER_INTERVAL_S

_NOTEBOOK = "15_longav_compass"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "source",
        type=Path,
        metavar="SOURCE",
        help="prepared samples, the official video folders, or a manifest",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the results folder")
    add_scoring_options(parser)
    add(
        "--mode",
        type=str.lower,
        choices=MODES,
        default=MODES[0],
        help="official (the default) keeps the released evaluator's quirks, and corrected mends them",
    )
    add_run_options(parser)
    add(
        "--ratings",
        type=Path,
        metavar="CSV",
        help="a table of people's ratings from 1 to 5, to compare with the metrics",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add(
        "--dry-run",
        action="store_true",
        help="check the input and estimate the judge's cost, without scoring",
    )
    add(
        "--export-prompts",
        action="store_true",
        help="write the prompts of the dataset in SOURCE, for each kind of generator",
    )
    add(
        "--build-case",
        action="store_true",
        help="have the judge write a new case from the YAML template in SOURCE",
    )


def run(args: argparse.Namespace) -> int:
    if args.interval != PAPER_INTERVAL_S or args.switch_at or args.chunks:
        warn("--interval, --switch-at and --chunks have no effect here: a case's events set the times")
    if args.export_prompts:
        sheet = export_prompts(args.source, args.out)
        print(f"The prompts of {len(sheet)} cases are in {args.out}.")
        return 0
    if args.build_case:
        return _build_case(args)
    scorer = LongAVScorer(chosen_profile(args), args.metrics, args.mode, args.cache)
    source = load_source(args.source, args.cases)
    if args.dry_run:
        return check.verdict(source, check.survey(scorer, source, args.source, args.out))
    return _score(args, scorer, source)


def _build_case(args: argparse.Namespace) -> int:
    try:
        path = build_case(args.source, args.out, chosen_profile(args) or "paper", args.cache)
        print(f"A model-written case is in {path}.")
    except Unscored as why:
        print(f"error: no case was written: {why}", file=sys.stderr)
        return 1
    return 0


def _score(args: argparse.Namespace, scorer: LongAVScorer, source: Source) -> int:
    # Bad input is refused here, before a call is paid for.
    checked = LongAVRun(source, args.source.expanduser(), scorer, args.out.expanduser())
    checked.check_choices(args.baseline, args.ratings)
    warn(*checked.warnings)
    print(*device_lines(scorer.profile), sep="\n", file=sys.stderr)
    agree_on_cost(checked)
    errors = score_all(checked, args.cluster, scorer.metrics)
    incomplete = checked.publish()
    warn(*results.cautions(results.load_results(args.out).cases))
    if not args.no_report:
        names = ("source", "cases", "mode", "metrics", "out", "cache", "baseline", "ratings")
        call = Call(
            _NOTEBOOK,
            {name: getattr(args, name) for name in names}
            | {"profile": args.profile or "paper", "system": None},
            args.out,
            args.out / f"notebooks/{_NOTEBOOK}.ipynb",
        )
        errors += run_all("report", [call], {STORED_ONLY: "1"})
    incomplete |= print_summary(checked, (OURS, OWN))
    print(f"\nLongAV-Compass, {scorer.mode} mode.")
    return conclude(args, incomplete, errors)
