"""Run a generator on a set of cases, and write its videos with a manifest that is ready to score."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "system", metavar="SYSTEM.yaml", help="a system's file, or its name in params/systems"
    )
    parser.add_argument(
        "--cases",
        metavar="PATH",
        help="the prompts, in any form that `score` takes (default: the system's own)",
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="where the videos go (default: outputs/rollouts/<name>)"
    )
    parser.add_argument("--track", choices=("progressive", "interactive"), help="make only this track")
    parser.add_argument(
        "--videos",
        metavar="PATH",
        type=Path,
        help="a web system's recordings or, for any other system, silent videos to add sound to",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print every file and command without running anything"
    )


def run(args: argparse.Namespace) -> int:
    """Run the generation notebook, or print its plan. Return 1 if a case failed or was refused."""
    from streamav_utils import generation
    from streamav_utils.notebook.running import run_notebook

    parameters = {name: getattr(args, name) for name in ("system", "cases", "out", "track", "videos")}
    plan = generation.plan(**parameters)
    if args.dry_run:
        print("\n\n".join(filter(None, ["\n".join(plan.notes), plan.describe(), "\n".join(plan.to_fill_in)])))
        return 0
    plan.check()
    run_notebook("02_generate", parameters, plan.out / "02_generate.ipynb", show_output=True)
    counts = plan.status().status.value_counts()
    print(f"{plan.system.name}: " + ", ".join(f"{count} {state}" for state, count in counts.items()))
    if "made" in counts:
        print(f"Next: streamav score {shlex.quote(str(plan.manifest))} --out DIR")
    return int("failed" in counts or "refused" in counts)
