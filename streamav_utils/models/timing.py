"""How long the local models would take over the work that the cache lacks."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence

from streamav_utils.features import Feature, Job, Planned
from streamav_utils.models.devices import device_type

# Core-seconds in fp32 for one frame, and for one second of sound: see docs/models.md.
_CORE_S = {
    "clip-vit-l-14": (2.6, 0),
    "clip-vit-b-32": (0.15, 0),
    "xlm-roberta-clip-vit-b-32": (0.15, 0),
    "dino-vit-b-16": (0.95, 0),
    "dinov2-small": (0.2, 0),
    "dinov2-base": (0.75, 0),
    "dreamsim": (1.7, 0),
    "siglip2-base": (0.57, 0),
    "imagebind-huge": (8.0, 0.3),
    "synchformer": (0.65, 0.6),
    "audiobox-aesthetics": (0, 0.22),
    "whisper-base": (0, 0.15),
}
_BF16_GAIN = 2.3
# More cores than this make a batch no faster.
_MOST_CORES = 16
_GPU_IN_CORES = {"cuda": 300, "mps": 20}


def local_time(plans: Iterable[tuple[Job, Sequence[Planned]]]) -> list[str]:
    """A line for `streamav check`, or none if no local model would run. It loads nothing."""
    core_s: dict[str, float] = defaultdict(float)
    seen, kind = set(), "cpu"
    for job, planned in plans:
        for feature in {id(one): one for item in planned for one in item.features}.values():
            if feature.identity.get("model") in _CORE_S:
                kind, key = (
                    device_type(job.tools.profile.device),
                    feature.cached_key(job.media, job.tools.cache),
                )
                if key not in seen and not job.tools.cache.has(key):
                    core_s[feature.identity["model"]] += _cost(feature)
                seen.add(key)
    if not any(core_s.values()):
        return ["Their features are all in the cache."] if seen else []
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    speed = _GPU_IN_CORES.get(kind) or min(cores, _MOST_CORES)
    where = f"{speed} CPU core{'s' * (speed > 1)}" if kind == "cpu" else "the GPU"
    costs = sorted(((cost / speed, name) for name, cost in core_s.items() if cost), reverse=True)
    shares = ", ".join(f"{name} {_duration(cost)}" for cost, name in costs)
    total = _duration(sum(core_s.values()) / speed)
    return [f"The local models will take about {total} on {where}: {shares}."]


def _cost(feature: Feature) -> float:
    frame_s, second_s = _CORE_S[feature.identity["model"]]
    frames = sum(len(getattr(tap, "indices", ())) for tap in feature.taps)
    seconds = sum(tap.span.duration_s for tap in feature.taps if hasattr(tap, "span"))
    return (frames * frame_s + seconds * second_s) / (
        _BF16_GAIN if feature.identity["precision"] == "bf16" else 1
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
