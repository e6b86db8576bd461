"""Generate videos with three procedural toy systems, and score them with the laptop profile."""

import argparse
from pathlib import Path

from streamav_utils.cli import score
from streamav_utils.files import bundled
from streamav_utils.generation import generate
from streamav_utils.inputs import load_cases
from streamav_utils.systems import load_system

_TOYS = ("toy-steady", "toy-drifting", "toy-glitchy")
# One of each track. The models take over half a minute for each video on a CPU.
_CASES = ("I-0001", "P-0002")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("outputs/demo"),
        metavar="DIR",
        help="the results folder (default: outputs/demo)",
    )


def run(args: argparse.Namespace) -> int:
    """Generate the toy systems' videos, and run `streamav score` on them."""
    print("The toy systems are procedural animations, not generative models.")
    rollouts = args.out / "rollouts"
    cases = load_cases(bundled("params/scenarios/toy")).cases
    for name in _TOYS:
        generate(
            load_system(bundled(f"params/systems/{name}.yaml")),
            [cases[one] for one in _CASES],
            rollouts / name,
        )
    parser = argparse.ArgumentParser()
    score.add_arguments(parser)
    options = [f"--out={args.out}", "--profile=laptop", "--interval=5", "--", str(rollouts)]
    return score.run(parser.parse_args(options), simulate_raters=True)
