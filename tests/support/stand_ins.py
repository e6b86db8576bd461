"""Checkouts whose scripts stand in for real generators: they enforce each interface, and hold no model."""

import json
import sys
from pathlib import Path

import yaml

from streamav_utils.cases import Case, Update
from streamav_utils.systems import load_system

_OMNI = "LTX-2/packages/ltx-distillation/scripts/omniforcing_causal_inference.py"
_ROPE = ({"inference.py": "infinity_rope"}, ["self_forcing_dmd.yaml"])
_TWO = {"inference.py": "longlive", "interactive_inference.py": "longlive_interactive"}
# Each repository's scripts, with the stand-in behind each, and its stock configurations.
_REPOSITORIES = {
    "self-forcing": _ROPE,
    "causal-forcing": _ROPE,
    "rolling-forcing": ({"inference.py": "rolling_forcing"}, ["rolling_forcing_dmd.yaml"]),
    "deep-forcing": ({"inference.py": "deep_forcing"}, ["self_forcing_dmd/self_forcing_dmd_sink10.yaml"]),
    "longlive": (_TWO, ["longlive_inference.yaml", "longlive_interactive_inference.yaml"]),
    "memflow": (_TWO | {"inference.py": "memflow"}, ["inference.yaml", "interactive_inference.yaml"]),
    "swift": ({"interactive_inference.py": "longlive_interactive"}, ["longlive_interactive_inference.yaml"]),
    "iamflow": ({"iamflow/run_iamflow.py": "iamflow"}, ["iamflow.yaml"]),
    "helios": ({"infer_helios.py": "helios"}, []),
    "omniforcing": ({_OMNI: "omniforcing"}, []),
    "ltx-2.3": ({"ltx_pipelines/ti2vid_two_stages.py": "ltx"}, []),
    "hunyuanvideo-1.5": ({"generate.py": "hunyuan_video", "torch/distributed/run.py": "torchrun"}, []),
    "hunyuanvideo-foley": ({"infer.py": "foley"}, []),
}


def _checkout(name, folder, paths):
    scripts, configs = _REPOSITORIES[name]
    files = {str(path or f"weights/{key}"): "" for key, path in paths.items()}
    for script, function in scripts.items():
        files[script] = (
            f"import sys\nsys.path.insert(0, {str(Path(__file__).parents[1])!r})\n"
            f"from support.stand_ins_scripts import {function}\n{function}()\n"
        )
        if script.startswith("torch/"):
            files["torch/__init__.py"] = ""
    for config in configs:
        stock = {"model_kwargs": {"local_attn_size": 12}, "seed": 1, "num_output_frames": 240}
        files[f"configs/{config}"] = yaml.safe_dump(stock | {"switch_frame_indices": "40, 80"})
    for path, text in files.items():
        (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / name / path).write_text(text)
    filled = {key: path or f"weights/{key}" for key, path in paths.items()}
    return {"checkout": str(folder / name), "python": sys.executable, "paths": filled}


def foley(folder, **settings):
    return _checkout("hunyuanvideo-foley", folder, {"weights": None}) | settings


def system(name, folder, **recipe):
    """The shipped file's fields with its paths filled in, as a user would. Silent unless given `foley`."""
    fields = load_system(name).model_dump(mode="json", exclude_none=True)
    filled = _checkout(name, folder, fields["recipe"].get("paths", {}))
    return fields | {"recipe": fields["recipe"] | filled | {"foley": None} | recipe}


def calls(folder, name):
    """What a stand-in understood, for each time that it ran."""
    path = folder / name / "calls.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def case(case_id, seconds, *prompts, every=None, **taxonomy):
    step = every or seconds / len(prompts)
    updates = tuple(Update(f"P{k}", k * step, text) for k, text in enumerate(prompts[1:], start=1))
    return Case(case_id, prompts[0], updates, seconds, taxonomy=taxonomy)
