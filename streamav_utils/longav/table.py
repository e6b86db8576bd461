"""The table of LongAV-Compass's metrics, gathered from their functions. Its VQ is not StreamAV-Bench's."""

from functools import cache

from streamav_utils.errors import InputError
from streamav_utils.metrics import longav_audio, longav_corrected, longav_reference, longav_video
from streamav_utils.metrics.definition import Definition, Metric, metrics_among
from streamav_utils.metrics.longav_parts import AUDIO, EXTRA, IMAGE, OURS, TOTALS, VIDEO

MODES = ("official", "corrected")
_FAMILIES = (VIDEO, AUDIO, IMAGE, TOTALS, EXTRA, OURS)


@cache
def definitions(mode: str = "official") -> dict[str, Definition]:
    """Return each metric's function in a mode, in the paper's order."""
    if mode not in MODES:
        raise InputError(f"mode must be {' or '.join(MODES)}, not {mode!r}")
    files = [longav_video, longav_audio, longav_reference, *[longav_corrected] * (mode == "corrected")]
    found = metrics_among(*map(vars, files))
    return dict(sorted(found.items(), key=lambda item: _FAMILIES.index(item[1].row.family)))


def metric_table(mode: str = "official") -> dict[str, Metric]:
    """Return each metric's title, direction and range in a mode."""
    return {name: definition.row for name, definition in definitions(mode).items()}
