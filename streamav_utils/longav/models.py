"""The encoders behind LongAV-Compass's metrics. The released evaluator runs CLIP in fp32 on any device."""

from collections.abc import Mapping, Sequence

from streamav_utils.errors import Unavailable
from streamav_utils.models import status
from streamav_utils.models.catalogue import LONGAV_PICTURES, LONGAV_TEXTS
from streamav_utils.models.handles import Model
from streamav_utils.models.weights import Weights
from streamav_utils.profiles import Profile

_SETTINGS = {
    "official": {"TVAlign": "clip", "IV1": "clip", "ImgAlign": "clip"},
    "corrected": {"TVAlign": "clip", "ImgAlign": "image_clip"},
}
_OURS = {"Style": "clip", "Identity": "identity", "EventAV": "agreement"}


def embedded(mode: str) -> dict[str, str]:
    """The metrics that an encoder gives in a mode, each with the field of `Profile.longav` that names it."""
    return _SETTINGS[mode] | _OURS


def models_for(profile: Profile, metric: str, mode: str) -> tuple[Model, ...]:
    """A metric's picture encoder, and for TVAlign its text encoder too. Raises `Unavailable` if none is named."""
    setting = embedded(mode)[metric]
    if (name := getattr(profile.longav, setting)) is None:
        raise Unavailable(f"the profile {profile.name} names no model as longav.{setting}")
    return (LONGAV_PICTURES[name], LONGAV_TEXTS[name]) if metric == "TVAlign" else (LONGAV_PICTURES[name],)


def needed_weights(
    profile: Profile, metrics: list[str] | None, mode: str, own: Mapping[str, Sequence[Model]] | None = None
) -> dict[Weights, list[str]]:
    """Each file, with the metrics that need it. None stands for all. `own` has the models of users' metrics."""
    named = [metric for metric, setting in embedded(mode).items() if getattr(profile.longav, setting)]
    used = {**{metric: models_for(profile, metric, mode) for metric in named}, **(own or {})}
    return status.needed_weights(profile, [name for name in used if metrics is None or name in metrics], used)
