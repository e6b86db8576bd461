"""Every metric, defined once. Docs, plots and exports derive from this table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from streamav_utils.errors import InputError
from streamav_utils.messages import suggestion

QUALITY = "Quality and alignment"
CONTINUITY = "Streaming continuity and efficiency"
ADHERENCE = "Instruction adherence"
STABILITY = "Long-horizon stability"
RESPONSE = "Interactive response"
RETENTION = "State retention and reuse"
DENSE = "Dense coverage"
DIAGNOSTICS = "Diagnostics"
FOLLOWING = "Following the prompt"
OWN = "Your own metrics"


@dataclass(frozen=True)
class Metric:
    """`direction` names the better end, or is None for a description that has none.

    An end of `range` is None where it is open. A metric with `comes_with` is scored whenever that one is.
    `drift_of` names a drift's base. One that is not `by_default` is scored when a user or a profile names it.

    A user's metric goes stale when its `revision`, the digest of its code, changes, or an input that it `reads`.
    A built-in `@metric` function is in the file of `_evaluators` that `module` names.
    """

    name: str
    title: str
    family: str
    track: Literal["both", "progressive", "interactive"]
    direction: Literal["higher", "lower"] | None
    range: tuple[float | None, float | None]
    unit: str = "score"
    judged: bool = False
    drift_of: str | None = None
    comes_with: str | None = None
    by_default: bool = True
    reads: tuple[str, ...] = ()
    revision: str = ""
    module: str = ""

    @property
    def arrow(self) -> str:
        """What follows its name to point at the better end."""
        return {"higher": " ↑", "lower": " ↓", None: ""}[self.direction]

    @property
    def sign(self) -> int:
        """The factor that makes higher values the better ones."""
        return -1 if self.direction == "lower" else 1


def _by_name(*metrics: Metric) -> dict[str, Metric]:
    return {metric.name: metric for metric in metrics}


def _drift(base: Metric) -> Metric:
    low, high = base.range
    return replace(
        base,
        name=f"{base.name}-D",
        title=f"{base.title} drift",
        family=STABILITY,
        track="progressive",
        direction="lower",
        range=(0, None if high is None or low is None else high - low),
        drift_of=base.name,
        module="",
    )


def with_drift(base: Metric) -> list[Metric]:
    """A metric of intervals from outside the 32, and its drift `<name>-D`, which comes with it."""
    return [base, replace(_drift(base), family=base.family, comes_with=base.name)]


def _judged(name: str, title: str, family: str, comes_with: str | None = None) -> Metric:
    """A judge's score from 1 to 5."""
    track: Literal["progressive", "interactive"] = "progressive" if family == ADHERENCE else "interactive"
    return Metric(name, title, family, track, "higher", (1, 5), judged=True, comes_with=comes_with)


def _adherence_drift(name: str, title: str) -> Metric:
    return replace(_judged(name, title, ADHERENCE), direction="lower", range=(0, 4))


def _rate(name: str, title: str, family: str, comes_with: str | None = None) -> Metric:
    return replace(_judged(name, title, family, comes_with), range=(0, 1), unit="rate")


def _latency(name: str, title: str, comes_with: str | None = None) -> Metric:
    score = _judged(name, title, RESPONSE, comes_with)
    return replace(score, direction="lower", range=(0, None), unit="seconds")


_INTERVAL = _by_name(
    Metric("VA", "Visual aesthetics", QUALITY, "both", "higher", (0, 1)),
    Metric("VQ", "Visual quality", QUALITY, "both", "higher", (1, 5), judged=True),
    Metric("PQ", "Production quality", QUALITY, "both", "higher", (1, 10)),
    Metric("AQ", "Audio quality", QUALITY, "both", "higher", (1, 5), judged=True),
    Metric("AVAlign", "Audio-video alignment", QUALITY, "both", "higher", (-1, 1)),
    Metric("AVSync", "Audio-video offset", QUALITY, "both", "lower", (0, 2), "seconds"),
)

OFFICIAL = _by_name(
    *_INTERVAL.values(),
    Metric("NBC", "Native boundary continuity", CONTINUITY, "both", "higher", (0, 100)),
    Metric("FPS", "Generation speed", CONTINUITY, "both", "higher", (0, None), "frames_per_second"),
    Metric("TTFC", "Time to first chunk", CONTINUITY, "both", "lower", (0, None), "seconds"),
    _judged("VIF", "Video instruction fulfilment", ADHERENCE),
    _judged("AIF", "Audio instruction fulfilment", ADHERENCE),
    _adherence_drift("VID", "Video instruction drift"),
    _adherence_drift("AID", "Audio instruction drift"),
    *(_drift(_INTERVAL[name]) for name in ("VA", "VQ", "PQ", "AQ")),  # VA-D, VQ-D, PQ-D, AQ-D
    Metric("SC", "Subject consistency", STABILITY, "progressive", "higher", (0, 1)),
    Metric("BC", "Background consistency", STABILITY, "progressive", "higher", (0, 1)),
    *(_drift(_INTERVAL[name]) for name in ("AVAlign", "AVSync")),  # AVAlign-D, AVSync-D
    _judged("VUF", "Video update fulfilment", RESPONSE),
    _judged("AUF", "Audio update fulfilment", RESPONSE),
    _judged("PVC", "Visual continuity at updates", RESPONSE),
    _judged("PAC", "Audio continuity at updates", RESPONSE),
    _rate("PVUAR", "Visual update achievement", RESPONSE),
    _rate("PAUAR", "Audio update achievement", RESPONSE),
    _latency("PVRL", "Visual response latency"),
    _latency("PARL", "Audio response latency"),
    _judged("VSR", "Visual state retention", RETENTION),
    _judged("ASR", "Audio state retention", RETENTION),
    _judged("HDF", "History-dependency following", RETENTION),
)
"""StreamAV-Bench's 32, in the official order."""

SUPPLEMENTARY = _by_name(
    replace(_judged("PVC-Algorithm", "Detector's part of PVC", RESPONSE, "PVC"), judged=False),
    replace(_judged("Initial-VIF", "VIF of the opening prompt", ADHERENCE, "VIF"), track="interactive"),
    replace(_judged("Initial-AIF", "AIF of the opening prompt", ADHERENCE, "AIF"), track="interactive"),
    _latency("SA-PVRL", "PVRL with unachieved updates at the window's length", "PVRL"),
    _latency("SA-PARL", "PARL with unachieved updates at the window's length", "PARL"),
    _rate("Established-A", "Adjacent sources established", RETENTION, "HDF"),
    _rate("Established-L", "Long-range sources established", RETENTION, "HDF"),
    _judged("HDF-A", "HDF of adjacent updates", RETENTION, "HDF"),
    _judged("HDF-L", "HDF of long-range updates", RETENTION, "HDF"),
    _rate("CA-HDF-A", "HDF-A on 0-1, with unestablished sources at 0", RETENTION, "HDF"),
    _rate("CA-HDF-L", "HDF-L on 0-1, with unestablished sources at 0", RETENTION, "HDF"),
)
"""The paper's appendix measures."""

_DENSE = _by_name(
    replace(
        _INTERVAL["AVAlign"],
        name="AVAlign-Dense",
        title="AVAlign over every second",
        family=DENSE,
        by_default=False,
    ),
    replace(
        _INTERVAL["AVSync"],
        name="AVSync-Dense",
        title="AVSync over every second",
        family=DENSE,
        by_default=False,
    ),
)


def _fault(name: str, title: str, unit: str) -> Metric:
    limits = (0, 1 if unit in ("share", "distance") else None)
    return Metric(name, title, DIAGNOSTICS, "both", "lower", limits, unit)


_DIAGNOSTICS = _by_name(
    _fault("Seam", "Visible seams between chunks", "ratio"),
    _fault("ColourDrift", "Colour drift from the opening", "distance"),
    Metric("Motion", "Picture change in half a second", DIAGNOSTICS, "both", None, (0, 1), "level"),
    replace(_fault("DetailLoss", "Fine detail lost since the opening", "share"), by_default=False),
    _fault("IdentityDrift", "Content drift from the opening", "distance"),
    _fault("PictureLoop", "Repeated picture", "share"),
    _fault("Freeze", "Time frozen", "share"),
    _fault("Black", "Time black", "share"),
    _fault("Flashes", "White flashes", "per_minute"),
    _fault("Cuts", "Hard cuts", "per_minute"),
    _fault("Dropouts", "Sound dropouts", "share"),
    _fault("Clicks", "Clicks", "per_minute"),
    _fault("Clipping", "Clipped sound", "share"),
    _fault("LoudnessJumps", "Loudness jumps", "per_minute"),
    _fault("SoundLoop", "Repeated sound", "share"),
    _fault("AudioSeam", "Audible seams between segments", "ratio"),
)
SOUND_DIAGNOSTICS = ("Dropouts", "Clicks", "Clipping", "LoudnessJumps", "SoundLoop", "AudioSeam")

_measure = partial(Metric, family=FOLLOWING, track="both", by_default=False, module="following")
# Each system is scored on the updates that were seen in its own videos, so these rank nothing.
_of_updates = partial(_measure, track="interactive", direction=None)

MEASURES = _by_name(
    *with_drift(_measure("TextAlign", "Match to the prompt", direction="higher", range=(-1, 1))),
    _of_updates("UpdateSeen", "Update seen: 1 or unscored, so not a rate", range=(0, 1)),
    _of_updates("UpdateDelay", "Delay of updates seen", range=(0, None), unit="seconds"),
    _measure("QualityLoss", "Loss of picture quality", direction="lower", range=(None, None)),
    _measure("SpeechWER", "Word error rate of speech", direction="lower", range=(0, None), module="speech"),
)
"""Our own measures that are written with `@metric`. A profile's `metrics` makes them its defaults."""

METRICS = OFFICIAL | SUPPLEMENTARY | _DENSE | _DIAGNOSTICS | MEASURES


def family(name: str, table: Mapping[str, Metric] = METRICS) -> list[str]:
    """The names of a family's metrics."""
    return [metric.name for metric in table.values() if metric.family == name]


def select_metrics(
    names: Iterable[str] | str | None = None, table: Mapping[str, Metric] = METRICS
) -> list[str]:
    """Proper names in table order, with the metrics that come with them. None is the default ones."""
    if names is None:
        return [name for name, metric in table.items() if metric.by_default]
    typed = [name.strip() for name in (names.split(",") if isinstance(names, str) else names) if name.strip()]
    known = {name.lower(): name for name in table}
    problems = [] if typed else ["no metric was named"]
    for name in typed:
        if name.lower() not in known:
            problems.append(f"unknown metric {name!r}; {suggestion(name, table, 'choose from')}")
    if problems:
        raise InputError(*problems)
    chosen = {known[name.lower()] for name in typed}
    return [name for name, metric in table.items() if name in chosen or metric.comes_with in chosen]
