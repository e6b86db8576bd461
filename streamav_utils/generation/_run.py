"""Making the rollouts that are missing, and the manifest that lists them all."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from filelock import FileLock

from streamav_utils._files import digest, safe_name, write_json, write_text
from streamav_utils._inputs.params import validate
from streamav_utils.cases import Case
from streamav_utils.generation._in_process import ToyRecipe
from streamav_utils.generation._recipe import Job
from streamav_utils.systems import System


def generate(system: System, cases: Iterable[Case], out: Path) -> Path:
    """Make the rollouts that `out` lacks, and return the path of its manifest."""
    from streamav_utils._inputs.case_files import case_record

    recipe = validate(ToyRecipe, system.recipe, f"{system.name}: recipe")
    cases = [replace(case, duration_s=case.duration_s or recipe.duration_s) for case in cases]
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    with FileLock(out / ".lock"):
        for case in cases:
            for seed in recipe.seeds:
                name = f"{seed}/{safe_name(case.case_id)}"
                job = Job(
                    case, seed, out / f"videos/{name}.mp4", out / "work" / name, out / f"logs/{name}.log"
                )
                key, note = digest([recipe.identity(job), asdict(case)]), out / f"logs/{name}.json"
                if not (job.video.exists() and note.exists() and json.loads(note.read_text())["key"] == key):
                    write_json(note, {"key": key} | asdict(recipe.make(job)))
                made = json.loads(note.read_text())
                rows.append(
                    {"model_id": system.name, "case_id": case.case_id, "video_path": f"videos/{name}.mp4"}
                    | {"seed": seed, "runtime": made["runtime"], "boundaries_seconds": made["boundaries_s"]}
                )
        for track in ("progressive", "interactive"):
            write_json(out / f"cases/data/{track}.json", [case_record(c) for c in cases if c.track == track])
        write_text(out / "manifest.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return out / "manifest.jsonl"
