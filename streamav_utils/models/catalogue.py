"""One record for each weights file, and the models made from them."""

from dataclasses import replace

from streamav_utils.models.handles import Model
from streamav_utils.models.weights import Weights

GITHUB = "https://raw.githubusercontent.com"
_LAION = f"{GITHUB}/LAION-AI/aesthetic-predictor/6d122adad522ab246644d9dc1c6d7a3810ee255f"
_VBENCH = f"{GITHUB}/Vchitect/VBench/45e79ec14e69a2187202c675d2dbce1a71843d53/vbench2_beta_long/configs"
_HERE = "streamav_utils.models"


def _laion_head(name: str, size_mb: float, sha256: str) -> Weights:
    return Weights(name, f"{_LAION}/{name}", f"sha256:{sha256}", size_mb, "MIT")


def _vbench_table(name: str, size_mb: float, sha256: str) -> Weights:
    return Weights(name, f"{_VBENCH}/{name}", f"sha256:{sha256}", size_mb, "Apache-2.0")


_CLIP_L = Weights(
    "clip-vit-l-14.safetensors",
    (
        "timm/vit_large_patch14_clip_224.openai",
        "18d0535469bb561bf468d76c1d73aa35156c922b",
        "open_clip_model.safetensors",
    ),
    "sha256:9ce2e8a8ebfff3793d7d375ad6d3c35cb9aebf3de7ace0fc7308accab7cd207e",
    1711,
    "MIT",
)
_CLIP_B = Weights(
    "clip-vit-b-32.safetensors",
    (
        "timm/vit_base_patch32_clip_224.openai",
        "a6f597a30f7b82c51704746581f9a4e41421e878",
        "open_clip_model.safetensors",
    ),
    "sha256:e6d1bd7789aa45192b3bf90570a789b478bae1b74ebcce7eddd908e83a2b7c31",
    605,
    "MIT",
)
_HEAD_L = _laion_head(
    "sa_0_4_vit_l_14_linear.pth", 0.004, "2cd4e60f4f24ae3bcd57b847b13c1f3ba27edc28cc1a7f9ce74ee9f421243cba"
)
_HEAD_B = _laion_head(
    "sa_0_4_vit_b_32_linear.pth", 0.003, "c7b14cead230694acc7b9447974d3cad78003c72da032e402a303b6c2429e85f"
)
_AUDIOBOX = Weights(
    "audiobox-aesthetics.safetensors",
    ("facebook/audiobox-aesthetics", "9b1dd8e5df9af7216e836a98974fe3b82c56ded6", "model.safetensors"),
    "sha256:a5a3c2412649cc2384ec525ffd5180ce6c4778f43bed6108e0a1303de04d014e",
    415,
    "CC BY 4.0",
)
_DINO = Weights(
    "dino_vitbase16_pretrain.pth",
    "https://dl.fbaipublicfiles.com/dino/dino_vitbase16_pretrain/dino_vitbase16_pretrain.pth",
    "sha256:bf34ad0f424b9029b593e8dc3ed553bf26e88bcba0d32bf3e62a6209cb64c85e",
    343,
    "Apache-2.0",
)
_DINOV2_SMALL = Weights(
    "dinov2-small.safetensors",
    ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "model.safetensors"),
    "sha256:ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    88,
    "Apache-2.0",
)
_DINOV2_BASE = Weights(
    "dinov2-base.safetensors",
    ("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415", "model.safetensors"),
    "sha256:d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    346,
    "Apache-2.0",
)
_DREAMSIM = Weights(
    "dreamsim_ensemble_checkpoint.zip",
    "https://github.com/ssundaram21/dreamsim/releases/download/v0.2.0-checkpoints/"
    "dreamsim_ensemble_checkpoint.zip",
    None,
    1200,
    "MIT",
)
_SUBJECT_TABLE = _vbench_table(
    "subject_mapping_table.yaml", 0.002, "ad6c730b772577d573594ce1ace40e7a70c29ed6b026325589697061cdb86269"
)
_BACKGROUND_TABLE = _vbench_table(
    "background_mapping_table.yaml", 0.002, "47cc19bd7f22907e7c6515f0181d2c032187842d5d1686a238d0341ac2e5a440"
)
_IMAGEBIND = Weights(
    "imagebind_huge.pth",
    "https://dl.fbaipublicfiles.com/imagebind/imagebind_huge.pth",
    "sha256:d6f6c22bedcc90708448d5d2fbb7b2db9c73f505dc89bd0b2e09b23af1b62157",
    4804,
    "CC BY-NC-SA 4.0: non-commercial use only",
    mirrors=(
        (
            "PKU-Alignment/AnyRewardModel",
            "40c7e2ade237848a194b2b77517da024c4ec8532",
            "imagebind/imagebind_huge.pth",
        ),
        ("seung275/imagebind_huge.pth", "b17ac77b71715c0dcefe5600b6a4b25f7cbc8012", "imagebind_huge.pth"),
    ),
)
_SYNCHFORMER = Weights(
    "24-01-04T16-39-21.pt",
    "https://a3s.fi/swift/v1/AUTH_a235c0f452d648828f745589cde1219a/sync/sync_models/"
    "24-01-04T16-39-21/24-01-04T16-39-21.pt",
    "md5:54037d2",
    1100,
    "MIT, by its repository",
)
_RAFT = Weights(
    "raft_large_C_T_V1-22a6c225.pth",
    "https://download.pytorch.org/models/raft_large_C_T_V1-22a6c225.pth",
    "sha256:22a6c225",
    21,
    "BSD-3-Clause",
)
_AMT = Weights(
    "amt-s.pth",
    ("lalala125/AMT", "main", "amt-s.pth"),
    "sha256:07e7e03405c213fe4405678db9b42d05671e48c56faf6a441b99bb0047d3cf77",
    12,
    "CC BY-NC 4.0: non-commercial use only",
)
_MUSIQ = Weights(
    "musiq_spaq_ckpt-358bb6af.pth",
    ("chaofengc/IQA-PyTorch-Weights", "main", "musiq_spaq_ckpt-358bb6af.pth"),
    "sha256:358bb6af275e28ea56821d44fb55c6cb83645db11f394d3ad65b2d149965ab50",
    109,
    "PolyForm Noncommercial 1.0.0, by pyiqa: non-commercial use only",
    mirrors=(
        "https://github.com/chaofengc/IQA-PyTorch/releases/download/v0.1-weights/musiq_spaq_ckpt-358bb6af.pth",
    ),
)
_MULTILINGUAL = "xlm-roberta-clip-vit-b-32"
_MULTILINGUAL_CLIP = Weights(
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
_MULTILINGUAL_TOKENIZER = Weights(
    "xlm-roberta-tokenizer.json",
    ("FacebookAI/xlm-roberta-base", "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089", "tokenizer.json"),
    "sha256:a898ea75433890f6610f4e470b8ebeb0c21dce5c8dd61f892eb09eb5919d2e2c",
    9,
    "MIT",
)

_SIGLIP = ("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2")
_WHISPER = ("openai/whisper-base", "e37978b90ca9030d5170a5c07aadb050351a65bb")


def _apache_hub_file(repository: tuple[str, str], name: str, size_mb: float, sha256: str) -> Weights:
    model = repository[0].partition("/")[2]
    return Weights(f"{model}-{name}", (*repository, name), f"sha256:{sha256}", size_mb, "Apache-2.0")


_SIGLIP_FILES = (
    _apache_hub_file(
        _SIGLIP, "model.safetensors", 1501, "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b"
    ),
    _apache_hub_file(
        _SIGLIP, "config.json", 0.001, "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7"
    ),
)
_SIGLIP_TOKENIZER = _apache_hub_file(
    _SIGLIP, "tokenizer.json", 34, "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322"
)
_WHISPER_FILES = (
    _apache_hub_file(
        _WHISPER, "model.safetensors", 290, "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b"
    ),
    _apache_hub_file(
        _WHISPER, "config.json", 0.002, "a153c53883a6799b6f056b4a8d1a515c9926d03994682ba88a7616618d7da0c1"
    ),
    _apache_hub_file(
        _WHISPER,
        "generation_config.json",
        0.004,
        "444b3f636d2fff89dd9ecf549e2a085b61f7ff0fa0246d4628bac6a3b8cc9ba4",
    ),
    _apache_hub_file(
        _WHISPER, "tokenizer.json", 2.5, "27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566"
    ),
    _apache_hub_file(
        _WHISPER, "normalizer.json", 0.053, "bf1c507dc8724ca9cf9903640dacfb69dae2f00edee4f21ceba106a7392f26dd"
    ),
)

CLIP = {
    "clip-vit-l-14": Model(
        "clip-vit-l-14", (_CLIP_L,), f"{_HERE}.clip:load_openai_pictures", cuda_precision="fp16"
    ),
    "clip-vit-b-32": Model(
        "clip-vit-b-32", (_CLIP_B,), f"{_HERE}.clip:load_openai_pictures", cuda_precision="fp16"
    ),
}
CLIP_TEXT = {name: replace(model, build=f"{_HERE}.clip:OpenAIText") for name, model in CLIP.items()}
AESTHETIC_HEADS = {
    name: Model("laion-head", (head,), f"{_HERE}.checkpoints:read_aesthetic_head", network=False)
    for name, head in (("clip-vit-l-14", _HEAD_L), ("clip-vit-b-32", _HEAD_B))
}
AUDIOBOX = Model("audiobox-aesthetics", (_AUDIOBOX,), f"{_HERE}.audiobox:load_audiobox", fast_in_bf16=False)
DINO = Model("dino-vit-b-16", (_DINO,), f"{_HERE}.dino:load_dino")
DINOV2_SMALL = Model("dinov2-small", (_DINOV2_SMALL,), f"{_HERE}.dino:load_dinov2")
DINOV2_BASE = Model("dinov2-base", (_DINOV2_BASE,), f"{_HERE}.dino:load_dinov2")
DREAMSIM = Model("dreamsim", (_DINO, _DREAMSIM), f"{_HERE}.dreamsim:load_dreamsim")
IMAGEBIND = Model("imagebind-huge", (_IMAGEBIND,), f"{_HERE}.imagebind:load_imagebind")
SYNCHFORMER = Model(
    "synchformer", (_SYNCHFORMER,), f"{_HERE}.synchformer:load_synchformer", cuda_precision="fp16"
)
SIGLIP = Model("siglip2-base", _SIGLIP_FILES, f"{_HERE}.siglip:SiglipPictures")
SIGLIP_TEXT = Model("siglip2-text", (*_SIGLIP_FILES, _SIGLIP_TOKENIZER), f"{_HERE}.siglip:SiglipText")
WHISPER = Model("whisper-base", _WHISPER_FILES, f"{_HERE}.whisper:Whisper", fast_in_bf16=False)
RAFT = Model("raft-things", (_RAFT,), f"{_HERE}.raft:FastestFlow", fast_in_bf16=False)
AMT = Model("amt-s", (_AMT,), f"{_HERE}.amt:InterpolationError", fast_in_bf16=False)
MUSIQ = Model("musiq-spaq", (_MUSIQ,), f"{_HERE}.musiq:ImageQuality", fast_in_bf16=False)

# LongAV-Compass's released evaluator runs CLIP in fp32 on any device.
LONGAV_PICTURES = {
    **{name: replace(model, cuda_precision="fp32") for name, model in CLIP.items()},
    **{model.name: model for model in (DINOV2_SMALL, IMAGEBIND)},
    _MULTILINGUAL: Model(_MULTILINGUAL, (_MULTILINGUAL_CLIP,), f"{_HERE}.clip:load_laion_pictures"),
}
LONGAV_TEXTS = {
    "clip-vit-b-32": replace(LONGAV_PICTURES["clip-vit-b-32"], build=f"{_HERE}.clip:OpenAIText"),
    _MULTILINGUAL: Model(
        _MULTILINGUAL, (_MULTILINGUAL_CLIP, _MULTILINGUAL_TOKENIZER), f"{_HERE}.clip:RobertaText"
    ),
}

VBENCH_LONG = {
    "SC": (
        DINO,
        DINOV2_BASE,
        Model("vbench-mapping", (_SUBJECT_TABLE,), f"{_HERE}.checkpoints:read_vbench_mapping", network=False),
    ),
    "BC": (
        CLIP["clip-vit-b-32"],
        DREAMSIM,
        Model(
            "vbench-mapping", (_BACKGROUND_TABLE,), f"{_HERE}.checkpoints:read_vbench_mapping", network=False
        ),
    ),
}
"""The encoder within clips, the encoder across clips, and the table that maps the second's score."""


def never_bf16(*models: Model) -> tuple[Model, ...]:
    """Return models that `fast` precision leaves in fp32, for scores that must match another tool's."""
    return tuple(replace(model, fast_in_bf16=False) for model in models)
