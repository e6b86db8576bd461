"""The models that hold a video to its prompt: SigLIP 2 for the picture, and Whisper for speech."""

from streamav_utils.models.handles import Model
from streamav_utils.models.weights import Weights

_SIGLIP = ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
_WHISPER = ("openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb")


def _file(repository: tuple[str, str], name: str, size_mb: float, sha256: str) -> Weights:
    model = repository[0].partition("/")[2]
    return Weights(f"{model}-{name}", (*repository, name), f"sha256:{sha256}", size_mb, "Apache-2.0")


_SIGLIP_FILES = (
    _file(
        _SIGLIP, "model.safetensors", 1501, "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"
    ),
    _file(_SIGLIP, "config.json", 0.001, "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7"),
)
_SIGLIP_TOKENIZER = _file(
    _SIGLIP, "tokenizer.json", 34, "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322"
)
_WHISPER_FILES = (
    _file(
        _WHISPER, "model.safetensors", 290, "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b"
    ),
    _file(_WHISPER, "config.json", 0.002, "a153c53883a6799b6f056b4a8d1a515c9926d03994682ba88a7616618d7da0c1"),
    _file(
        _WHISPER,
        "generation_config.json",
        0.004,
        "444b3f636d2fff89dd9ecf549e2a085b61f7ff0fa0246d4628bac6a3b8cc9ba4",
    ),
    _file(
        _WHISPER, "tokenizer.json", 2.5, "27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566"
    ),
    _file(
        _WHISPER, "normalizer.json", 0.053, "bf1c507dc8724ca9cf9903640dacfb69dae2f00edee4f21ceba106a7392f26dd"
    ),
)

SIGLIP = Model("siglip2-base", _SIGLIP_FILES, "streamav_utils.models.siglip:Pictures")
SIGLIP_TEXT = Model("siglip2-text", (*_SIGLIP_FILES, _SIGLIP_TOKENIZER), "streamav_utils.models.siglip:Texts")
WHISPER = Model("whisper-base", _WHISPER_FILES, "streamav_utils.models.whisper:Whisper", fast_in_bf16=False)
