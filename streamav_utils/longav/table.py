"""LongAV-Compass's metrics, defined once. Its VQ is not StreamAV-Bench's."""

from dataclasses import replace

from streamav_utils.errors import InputError
from streamav_utils.metrics.table import Metric

TASKS = ("T2AV", "I2AV", "V2AV")
MODES = ("official", "corrected")

VIDEO = "Video"
AUDIO = "Audio"
IMAGE = "Reference image"
TOTALS = "Totals"
EXTRA = "Extras of the released evaluator"
OURS = "Our own formulas"


def _rating(name: str, title: str, family: str) -> Metric:
    return Metric(name, title, family, "both", "higher", (1, 5), judged=True)


def _measure(name: str, title: str, family: str, low: float = 0, high: float = 1) -> Metric:
    return Metric(name, title, family, "both", "higher", (low, high))


_OFFICIAL = (
    replace(_measure("VQA", "Event fulfilment", VIDEO), judged=True),
    _rating("VQ", "Visual quality of events", VIDEO),
    _rating("Cont", "Long-form continuity", VIDEO),
    _rating("Trans", "Transition stability", VIDEO),
    _rating("Hol", "Holistic presentation", VIDEO),
    _measure("TVAlign", "Text-video alignment", VIDEO),
    _rating("AVS", "Audio-video synchronisation", AUDIO),
    _rating("AudQ", "Audio quality of events", AUDIO),
    _rating("AudL", "Long-range audio coherence", AUDIO),
    _measure("IV1", "First-frame anchoring", IMAGE),
    _measure("ImgAlign", "Image alignment", IMAGE),
    _measure("Balanced", "Balanced score", TOTALS, high=100),
    _measure("Audio", "Audio score", TOTALS, high=100),
    replace(_measure("Trans-Detector", "Detector's part of Trans", EXTRA, high=100), comes_with="Trans"),
    _measure("ObjVQ", "Objective video quality", EXTRA),
    _rating("Continuation", "Continuation of the reference video (ours)", OURS),
    _measure("Style", "Style consistency with the reference video (ours)", OURS, low=-1),
    _measure("Identity", "Subject consistency across events (ours)", OURS, low=-1),
    _measure("EventAV", "Audio-video agreement per event (ours)", OURS, low=-1),
)

TOTAL_OF = {"Balanced": ("VQA", "VQ", "Cont", "Trans", "Hol", "TVAlign"), "Audio": ("AVS", "AudQ", "AudL")}
ONLY_FOR = {"IV1": "I2AV", "ImgAlign": "I2AV", "Continuation": "V2AV", "Style": "V2AV"}
BY_DURATION = ("VQA", "VQ", "AVS", "AudQ", "ImgAlign", "Style", "Identity", "EventAV")
"""The metrics whose events are weighted by their length. The others' parts weigh the same."""


def metric_table(mode: str = "official") -> dict[str, Metric]:
    """IV1 is a cosine in `official` mode, and a judge's rating in `corrected`."""
    if mode not in MODES:
        raise InputError(f"mode must be {' or '.join(MODES)}, not {mode!r}")
    table = {metric.name: metric for metric in _OFFICIAL}
    return table if mode == "official" else table | {"IV1": _rating("IV1", table["IV1"].title, IMAGE)}
