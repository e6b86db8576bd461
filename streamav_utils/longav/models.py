"""The encoders behind LongAV-Compass's metrics. The released evaluator runs CLIP in fp32 on any device."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from streamav_utils.errors import Unavailable
from streamav_utils.models import status
from streamav_utils.models.catalogue import CLIP, DINOV2_SMALL, IMAGEBIND
from streamav_utils.models.handles import Model
from streamav_utils.models.weights import Weights
from streamav_utils.profiles import Profile

_TOWERS = "streamav_utils.longav.clip"
_MULTILINGUAL = "xlm-roberta-clip-vit-b-32"
_LAION = Weights(
    f"{_MULTILINGUAL}.bin",
    (
        "laion/CLIP-ViT-B-32-xlm-roberta-base-laion5B-s13B-b90k",
        "506d40eb551f4801a1c27fc20a31c7b8f590deda",
        "open_clip_pytorch_model.bin",
    ),
    "sha256:a5412f19cca70db8d434f68361f7254bd322a553455a63dbb709bd6a650cf378",
    1465,
    "MIT",
)
_TOKENIZER = Weights(
    "xlm-roberta-tokenizer.json",
    ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", "tokenizer.json"),
    "sha256:a898ea75433890f6610f4e470b8ebeb0c21dce5c8dd61f892eb09eb5919d2e2c",
    9,
    "MIT",
)

_PICTURES = {
    **{name: replace(model, cuda_precision="fp32") for name, model in CLIP.items()},
    **{model.name: model for model in (DINOV2_SMALL, IMAGEBIND)},
    _MULTILINGUAL: Model(_MULTILINGUAL, (_LAION,), f"{_TOWERS}:laion_pictures"),
}
_TEXTS = {
    "clip-vit-b-32": replace(_PICTURES["clip-vit-b-32"], build=f"{_TOWERS}:OpenAIText"),
    _MULTILINGUAL: Model(_MULTILINGUAL, (_LAION, _TOKENIZER), f"{_TOWERS}:RobertaText"),
}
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
    return (_PICTURES[name], _TEXTS[name]) if metric == "TVAlign" else (_PICTURES[name],)


def needed_weights(
    profile: Profile, metrics: list[str] | None, mode: str, own: Mapping[str, Sequence[Model]] | None = None
) -> dict[Weights, list[str]]:
    """Each file, with the metrics that need it. None stands for all. `own` has the models of users' metrics."""
    named = [metric for metric, setting in embedded(mode).items() if getattr(profile.longav, setting)]
    used = {**{metric: models_for(profile, metric, mode) for metric in named}, **(own or {})}
    return status.needed_weights(profile, [name for name in used if metrics is None or name in metrics], used)
