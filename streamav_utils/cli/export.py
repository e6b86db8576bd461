"""Write the official public CSV and JSON, our deviations, and a manifest for the official evaluator."""

import argparse
import json
import os
from pathlib import Path

from streamav_utils.cli import official_files
from streamav_utils.cli.options import names
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases
from streamav_utils.messages import warn
from streamav_utils.store import load_results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="a results folder")
    add("--out", type=Path, metavar="DIR", help="default: DIR/export")
    add("--systems", type=names, metavar="A,B", help="only these systems")
    add(
        "--cases",
        metavar="PATH",
        help="the official dataset's folder; default: $STREAMAV_DATASET_ROOT, else a download",
    )


def run(args: argparse.Namespace) -> int:
    folder = args.folder.expanduser()
    results = load_results(folder)
    known = sorted(set(results.cases["model_id"]))
    chosen = sorted(set(args.systems or known))
    if not chosen:
        raise InputError(f"{folder} holds no scored system")
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"{folder} has no system {unknown[0]!r}; it has {', '.join(known)}")
    cases, observations = (
        rows[rows["model_id"].isin(chosen)] for rows in (results.cases, results.observations)
    )
    observations = observations[observations["flag"] != "off_track"]
    systems = {name: cases[cases["model_id"] == name] for name in chosen}
    _refuse(
        {
            name: list(official_files.refusals(own, observations[observations["model_id"] == name]))
            for name, own in systems.items()
        }
    )
    # Only now, since it may need the network.
    dataset = args.cases or os.environ.get("STREAMAV_DATASET_ROOT") or "official"
    official = load_cases(dataset).cases
    _refuse({name: list(official_files.other_cases(own, official)) for name, own in systems.items()})
    warnings = [
        f"{name}: {text}" for name, own in systems.items() for text in official_files.manifest_warnings(own)
    ]
    settings = json.loads((folder / "run.json").read_bytes())["systems"]
    provenance = {
        "cases_checked_against": "the published dataset"
        if dataset == "official"
        else "a local copy of the dataset",
        "libraries": {name: settings.get(name, {}).get("libraries") for name in chosen},
        "manifest_warnings": warnings,
    }
    out = (args.out or folder / "export").expanduser()
    official_files.write_export(out, cases, observations, provenance)
    warn(*warnings)
    print(f"Exported {', '.join(chosen)} to {out}. Keep deviations.json with the results.")
    return 0


def _refuse(reasons: dict[str, list[str]]) -> None:
    problems = [f"{name} cannot be exported: {reason}" for name, found in reasons.items() for reason in found]
    if problems and (ready := [name for name, found in reasons.items() if not found]):
        problems.append(f"nothing was written; to export the others, add --systems {','.join(ready)}")
    if problems:
        raise InputError(*problems)
