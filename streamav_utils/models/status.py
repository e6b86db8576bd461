"""Which weights a run needs, and which of them are here. Nothing is downloaded or loaded."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from streamav_utils.features import Job, Planned
from streamav_utils.models.handles import Model
from streamav_utils.models.weights import Library, Weights


def needed_weights(models: Mapping[str, Iterable[Model]]) -> dict[Weights, list[str]]:
    """Return each file of some metrics' models, with the metrics that need it."""
    needed: dict[Weights, list[str]] = {}
    for metric, own in models.items():
        for weights in dict.fromkeys(file for model in own for file in model.weights):
            needed.setdefault(weights, []).append(metric)
    return needed


def describe(weights: Weights, library: Library) -> str:
    """Return whether a file is present, is not the known one, or is still to download."""
    if library.substitute(weights):
        return f"unofficial: {library.find(weights)} is not the known file, so its scores cannot be exported"
    return "present" if library.find(weights) else f"to download ({weights.terms})"


def uncached_metrics(plans: Iterable[tuple[Job, Sequence[Planned]]]) -> set[str]:
    """Return the metrics that would compute something on these videos, and so load their models."""
    return {
        item.metric
        for job, planned in plans
        for item in planned
        if not all(job.tools.cache.has(one.cached_key(job.media, job.tools.cache)) for one in item.features)
    }


def download_line(files: Collection[Weights]) -> str:
    total_mb = sum(file.size_mb for file in files)
    total = f"{total_mb / 1000:.1f} GB" if total_mb >= 1000 else f"{max(total_mb, 1):.0f} MB"
    return f"To download, once: {total} of model weights, in {len(files)} file{'s' * (len(files) > 1)}."


def status_lines(needed: dict[Weights, list[str]], library: Library) -> list[str]:
    lines = [f"{file.file} ({', '.join(names)}): {describe(file, library)}" for file, names in needed.items()]
    if lines and library.folder and not library.folder.is_dir():
        lines.insert(0, f"the weights folder {library.folder} does not exist")
    absent = [file for file in needed if not library.find(file)]
    return [*lines, download_line(absent)] if absent else lines
