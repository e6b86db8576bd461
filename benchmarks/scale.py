"""Reading, planning and merging a study of the paper's size, and one of ten times that."""

import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

from benchmarks._measure import cpu_seconds, ffmpeg
from streamav_utils import Scorer
from streamav_utils.errors import Unavailable
from streamav_utils.files import write_json, write_text
from streamav_utils.inputs import case_record, load_cases, load_rollouts
from streamav_utils.judge.estimate import estimate
from streamav_utils.models.weights import Library
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run
from streamav_utils.store import Store
from streamav_utils.systems import System

_SYSTEMS, _CASES = 13, 320
_PROFILE = {"extends": "paper", "device": "cpu", "judge": {"api_key_env": "STREAMAV_BENCHMARK_HAS_NO_KEY"}}


def _write_study(folder: Path, video: Path, systems: int) -> tuple[Path, Path]:
    """A manifest and its cases: the starter scenarios in turn, all with one small video."""
    starter = list(load_cases("params/scenarios/starter").cases.values())
    cases = [replace(starter[number % len(starter)], case_id=f"c{number}") for number in range(_CASES)]
    rows = (
        {"model_id": f"s{system}", "case_id": case.case_id, "video_path": str(video)}
        for system in range(systems)
        for case in cases
    )
    write_text(folder / "manifest.jsonl", "\n".join(map(json.dumps, rows)))
    write_json(folder / "cases.json", list(map(case_record, cases)))
    return folder / "manifest.jsonl", folder / "cases.json"


def _copy_records(scorer: Scorer, rollouts: list[Rollout], folder: Path) -> Store:
    """A store with a full-sized record for each rollout. Only the first of each track is really scored."""
    samples = {rollout.case.track: rollout for rollout in reversed(rollouts)}
    run = Run(System(name="sample"), list(samples.values()), scorer, folder / "samples")
    # With no weights and no key, the records hold every row of a real run, most of them unscored.
    with mock.patch.object(Library, "fetch", side_effect=Unavailable("the benchmark loads no model")):
        run.score()
    records = {track: run.store.file("records", rollout).read_text() for track, rollout in samples.items()}
    store = Store(folder / "results")
    for rollout in rollouts:
        sample, text = samples[rollout.case.track], records[rollout.case.track]
        text = text.replace(f'"{sample.model_id}"', f'"{rollout.model_id}"')
        text = text.replace(f'"{sample.case.case_id}"', f'"{rollout.case.case_id}"')
        write_text(store.file("records", rollout), text)
    return store


def _stages(scorer: Scorer, video: Path, folder: Path, systems: int) -> dict[str, float]:
    study = _write_study(folder, video, systems)
    rollouts: list[Rollout] = []
    return {
        "reading": cpu_seconds(lambda: rollouts.extend(load_rollouts(*study).rollouts)),
        "planning and pricing": cpu_seconds(lambda: estimate(scorer.tools, map(scorer.survey, rollouts))),
        "merging": cpu_seconds(_copy_records(scorer, rollouts, folder).publish),
    }


def measure(scratch: Path) -> dict[str, float]:
    video = scratch / "small.mp4"
    sources = ("-f", "lavfi", "-i", "testsrc=size=96x64:rate=16", "-f", "lavfi", "-i", "sine=r=8000")
    ffmpeg(*sources, "-t", 180, "-crf", 45, "-b:a", "8k", video)
    scorer = Scorer(_PROFILE, cache=scratch / "cache")
    small, large = (_stages(scorer, video, scratch / f"x{n}", n * _SYSTEMS) for n in (1, 10))
    return {f"{stage}, 13 x 320, CPU s": seconds for stage, seconds in small.items()} | {
        f"{stage}, ten times the size, times the time": large[stage] / small[stage] for stage in small
    }
