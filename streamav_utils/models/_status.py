"""What `streamav check` says about a profile's models. Nothing is downloaded or loaded."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from streamav_utils._disk import Cache
from streamav_utils.models._catalogue import IMAGEBIND, SYNCHFORMER, models_for
from streamav_utils.models._devices import device_type
from streamav_utils.models._model import Model
from streamav_utils.models._weights import Library, Weights

if TYPE_CHECKING:
    from streamav_utils.profiles import Profile

# Upstream's core-seconds for one 30 s interval in fp32, with the dense forms' extra windows.
_CPU_S = {"AVAlign": 90, "AVSync": 240, "AVAlign-Dense": 270, "AVSync-Dense": 840}


def needed_weights(
    profile: "Profile", metrics: Iterable[str], others: Mapping[str, Sequence[Model]] | None = None
) -> dict[Weights, list[str]]:
    """Each file, with the metrics that need it. `others` gives the models of decorated functions."""
    needed: dict[Weights, list[str]] = {}
    for metric in metrics:
        models = (others or {}).get(metric.removesuffix("-D")) or models_for(profile, metric)
        for weights in dict.fromkeys(file for model in models for file in model.weights):
            needed.setdefault(weights, []).append(metric)
    return needed


def describe(weights: Weights, library: Library) -> str:
    if library.substitute(weights):
        return f"unofficial: {library.find(weights)} is not the known file, so its scores cannot be exported"
    return "present" if library.find(weights) else f"to download ({weights.terms})"


def weights_status(
    profile: "Profile",
    metrics: Iterable[str],
    cache: str | Path | None = None,
    others: Mapping[str, Sequence[Model]] | None = None,
) -> list[str]:
    """A line for each weights file: its metrics, and whether it is present, unofficial or to download."""
    return status_lines(needed_weights(profile, metrics, others), Library(profile.weights, Cache(cache)))


def status_lines(needed: dict[Weights, list[str]], library: Library) -> list[str]:
    lines = [f"{file.file} ({', '.join(names)}): {describe(file, library)}" for file, names in needed.items()]
    if lines and library.folder and not library.folder.is_dir():
        lines.insert(0, f"the weights folder {library.folder} does not exist")
    return lines


def cpu_warning(profile: "Profile", metrics: Iterable[str], intervals: int) -> str | None:
    """A warning if ImageBind or Synchformer would score this many intervals on a CPU."""
    slow = {
        metric.removesuffix("-D")
        for metric in metrics
        if {IMAGEBIND, SYNCHFORMER}.intersection(models_for(profile, metric))
    }
    if not (slow and intervals):
        return None
    if device_type(profile.device) != "cpu":
        return None
    minutes = sum(_CPU_S[metric] for metric in slow) / 2 / 60
    return (
        f"{' and '.join(sorted(slow))} will run on the CPU: about {minutes:.1f} min for each 30 s interval on two "
        f"cores in fp32, so {minutes * intervals / 60:.1f} h for these {intervals}; use a GPU, or leave them out "
        "with --metrics"
    )
