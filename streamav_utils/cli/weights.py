"""Fetch a profile's model weights ahead of time, and check them on their authors' examples."""

import argparse
from pathlib import Path

from streamav_utils.errors import InputError, Unscored
from streamav_utils.longav import LongAVScorer
from streamav_utils.longav.table import MODES
from streamav_utils.models.weights import Library, Weights, describe, status_lines
from streamav_utils.scoring.planning import models_of
from streamav_utils.scoring.scorer import Scorer
from streamav_utils.validity.self_check import EXAMPLES, self_check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--profile", default="paper", help="paper (the default), omni, laptop, or a YAML file"
    )
    parser.add_argument("--metrics", metavar="A,B", help="fetch only what these metrics need")
    parser.add_argument(
        "--to", type=Path, metavar="FOLDER", help="also copy the files here, for an offline machine"
    )
    parser.add_argument("--longav", action="store_true", help="also fetch what `streamav longav` needs")
    parser.add_argument(
        "--list", action="store_true", help="show which files are present, without downloading"
    )
    parser.add_argument(
        "--self-check", action="store_true", help="run CLIP, ImageBind and Synchformer on published examples"
    )


def run(args: argparse.Namespace) -> int:
    scorer = Scorer(args.profile, args.metrics or None)
    profile, needed = scorer.profile, scorer.weights(scorer.metrics)
    library = Library(profile.weights, scorer.tools.cache)
    for mode in MODES if args.longav else ():
        other = LongAVScorer(profile, mode=mode)
        for weights, names in other.weights(other.benchmark.metrics).items():
            needed[weights] = list(dict.fromkeys([*needed.get(weights, ()), *names]))
    files = list(needed)
    used = {
        model for name in scorer.metrics for model in models_of(scorer.selection.definitions[name], profile)
    }
    checked = [model for model in EXAMPLES if model in used]
    if args.self_check and not checked:
        raise InputError(
            "the self-check is for CLIP ViT-L/14, ImageBind and Synchformer, which this profile and these metrics lack"
        )
    print(
        "\n".join(status_lines(needed, library)) or "These metrics need no expert model.",
        flush=True,
    )
    if args.list:
        return 0
    folder = args.to and args.to.expanduser()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        files += [example for model in checked for example in EXAMPLES[model]]
    passed = [_fetch(library, weights, folder) for weights in files]
    for model in checked if args.self_check else ():
        try:
            outcome = self_check(scorer.tools, model)
            print(f"{model.name} {'passes' if outcome.passed else 'FAILS'} its self-check: {outcome.found}")
            passed.append(outcome.passed)
        except Unscored as why:
            print(f"{model.name} was not checked: {why}")
            passed.append(False)
    if folder and all(passed):
        print(f"Where you score, set STREAMAV_WEIGHTS to {folder.absolute()} or to a copy of it.")
    return 0 if all(passed) else 1


def _fetch(library: Library, weights: Weights, folder: Path | None) -> bool:
    absent = not library.find(weights)
    try:
        library.fetch(weights)
        if folder:
            library.copy(weights, folder)
    except Unscored as why:
        print(why)
        return False
    if absent:
        print(f"{weights.file}: {describe(weights, library)}")
    return True
