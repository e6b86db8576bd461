"""Synthetic weights in the official files' layouts. They yield no meaningful score.

write_weights(folder)                 # then STREAMAV_WEIGHTS=folder, or the profile's `weights`
with small_dreamsim(): ...            # only where DreamSim's shrunken file is loaded
"""

import collections
import contextlib
import functools
import json
import math
import zipfile
import zlib
from unittest.mock import patch

import numpy as np
import safetensors.torch
import torch
import yaml

WIDTH = 48
_PROJECTIONS = ("in_proj_weight", "qkv.weight", "query.weight", "key.weight", "value.weight")


def noise(name, shape):
    """Uniform in [-1, 1), seeded by a name."""
    return 2 * np.random.default_rng(zlib.crc32(name.encode())).random(shape) - 1


def fill(shapes):
    """Tensors by name, scaled so that a deep network neither dies nor saturates."""
    return {
        name: torch.from_numpy(np.asarray(_filled(name, shape), np.float32)) for name, shape in shapes.items()
    }


def shapes_of(module, prefix=""):
    return {prefix + name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}


def _filled(name, shape):
    if not shape:
        return math.log(20)
    values = noise(name, shape)
    if len(shape) == 1:
        return 1 + 0.1 * values if name.endswith("weight") else 0.05 * values
    if name.endswith("weight"):
        return values * ((1.5 if name.endswith(_PROJECTIONS) else 1) * math.sqrt(3 / math.prod(shape[1:])))
    return 0.5 * values


def _layer(name, *shape, joint="."):
    return {f"{name}{joint}weight": shape, f"{name}{joint}bias": shape[:1]}


def _block(prefix, width, norms, qkv, others):
    """`qkv` names fused layers, or ends in {} for separate ones; `others` names output layers, then the MLP's."""
    shapes = {}
    for name in norms.split():
        shapes |= _layer(prefix + name, width)
    for name in qkv.split():
        if name.endswith("{}"):
            for part in ("query", "key", "value"):
                shapes |= _layer(prefix + name.format(part), width, width)
        else:
            shapes |= _layer(prefix + name, 3 * width, width, joint="_" if name.endswith("in_proj") else ".")
    *outputs, widen, narrow = others.split()
    for name in outputs:
        shapes |= _layer(prefix + name, width, width)
    return shapes | _layer(prefix + widen, 4 * width, width) | _layer(prefix + narrow, width, 4 * width)


def _stack(prefix, layers, *block):
    return {name: shape for i in range(layers) for name, shape in _block(f"{prefix}.{i}.", *block).items()}


def imagebind_shapes(vision=(WIDTH, 1), audio=(WIDTH, 1), size=32):
    """Each tower is (width, layers)."""
    shapes = {"modality_postprocessors.audio.1.log_logit_scale": ()}
    for tower, (width, layers), tokens in (("vision", vision, 257), ("audio", audio, 229)):
        shapes[f"modality_preprocessors.{tower}.cls_token"] = (1, 1, width)
        shapes[f"modality_preprocessors.{tower}.pos_embedding_helper.pos_embed"] = (1, tokens, width)
        block = ("norm_1 norm_2", "attn.in_proj", "attn.out_proj mlp.fc1 mlp.fc2")
        shapes |= _stack(f"modality_trunks.{tower}.blocks", layers, width, *block)
        shapes |= _layer(f"modality_heads.{tower}.0", width)
        shapes[f"modality_heads.{tower}.2.weight"] = (size, width)
    shapes["modality_preprocessors.vision.rgbt_stem.proj.1.weight"] = (vision[0], 3, 2, 14, 14)
    shapes["modality_preprocessors.audio.rgbt_stem.proj.weight"] = (audio[0], 1, 16, 16)
    shapes |= _layer("modality_trunks.vision.pre_transformer_layer.0", vision[0])
    shapes |= _layer("modality_preprocessors.audio.rgbt_stem.norm_layer", audio[0])
    for i in range(audio[1]):
        shapes |= {f"modality_trunks.audio.blocks.{i}.attn.bias_{x}": (1, 1, audio[0]) for x in "kv"}
    return shapes


def synchformer_shapes(width=WIDTH, layers=1, fusion_layers=1):
    visual, audio, embeddings = "vfeat_extractor", "afeat_extractor", "afeat_extractor.ast.embeddings"
    tokens = {
        **{f"{visual}.cls_token": 1, f"{visual}.pos_embed": 197, f"{visual}.temp_embed": 8},
        **{f"{embeddings}.cls_token": 1, f"{embeddings}.distillation_token": 1},
        **{f"{embeddings}.position_embeddings": 74, "transformer.pos_emb_cfg.pos_emb": 198},
        **{"transformer.OFF_tok": 1, "transformer.MOD_tok": 1},
    }
    shapes = {name: (1, count, width) for name, count in tokens.items()}
    shapes |= _layer(f"{visual}.patch_embed.proj", width, 3, 16, 16)
    shapes |= _layer(f"{visual}.patch_embed_3d.proj", width, 3, 2, 16, 16)
    shapes |= _layer(f"{embeddings}.patch_embeddings.projection", width, 1, 16, 16)
    divided = ("norm1 norm2 norm3", "attn.qkv timeattn.qkv", "attn.proj timeattn.proj mlp.fc1 mlp.fc2")
    shapes |= _stack(f"{visual}.blocks", layers, width, *divided)
    outputs = "attention.output.dense intermediate.dense output.dense"
    spectral = ("layernorm_before layernorm_after", "attention.attention.{}", outputs)
    shapes |= _stack(f"{audio}.ast.encoder.layer", layers, width, *spectral)
    shapes |= _stack(
        "transformer.blocks", fusion_layers, width, "ln1 ln2", "attn.{}", "attn.proj mlp.0 mlp.2"
    )
    for pool in (f"{visual}.spatial_attn_agg.", f"{audio}.freq_attn_agg."):
        shapes |= _block(
            pool, width, "norm1 norm2", "self_attn.in_proj", "self_attn.out_proj linear1 linear2"
        )
        shapes[f"{pool}cls_token"] = (1, 1, width)
    fusion_norms = [f"transformer.{name}" for name in ("vis_in_lnorm", "aud_in_lnorm", "ln_f")]
    for name in (f"{visual}.norm", f"{audio}.ast.layernorm", *fusion_norms):
        shapes |= _layer(name, width)
    shapes |= _layer("vproj", width, width) | _layer("aproj", width, width)
    return shapes | _layer("transformer.off_head", 21, width)


def dino_shapes(width=WIDTH, layers=12):
    shapes = {"cls_token": (1, 1, width), "pos_embed": (1, 197, width)} | _layer("norm", width)
    shapes |= _layer("patch_embed.proj", width, 3, 16, 16)
    return shapes | _stack("blocks", layers, width, "norm1 norm2", "attn.qkv", "attn.proj mlp.fc1 mlp.fc2")


def dinov2_shapes(width=WIDTH, layers=1):
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.mask_token": (1, width)}
    shapes |= {"embeddings.position_embeddings": (1, 1370, width)} | _layer("layernorm", width)
    shapes |= _layer("embeddings.patch_embeddings.projection", width, 3, 14, 14)
    shapes |= {f"encoder.layer.{n}.layer_scale{i}.lambda1": (width,) for n in range(layers) for i in (1, 2)}
    block = ("norm1 norm2", "attention.attention.{}", "attention.output.dense mlp.fc1 mlp.fc2")
    return shapes | _stack("encoder.layer", layers, width, *block)


def clip_shapes(patch, size, width=64, layers=1):
    """open_clip's layout, with a text tower of one layer and width 64."""
    block = ("ln_1 ln_2", "attn.in_proj", "attn.out_proj mlp.c_fc mlp.c_proj")
    shapes = {"visual.class_embedding": (width,), "visual.conv1.weight": (width, 3, patch, patch)}
    shapes |= {"visual.positional_embedding": (1 + (224 // patch) ** 2, width), "visual.proj": (width, size)}
    shapes |= _layer("visual.ln_pre", width) | _layer("visual.ln_post", width)
    shapes |= _stack("visual.transformer.resblocks", layers, width, *block)
    shapes |= {"token_embedding.weight": (49408, 64), "positional_embedding": (77, 64), "logit_scale": ()}
    shapes |= {"text_projection": (64, size)} | _layer("ln_final", 64)
    return shapes | _stack("transformer.resblocks", 1, 64, *block)


class TrainingConfig:
    """Stands where Synchformer's checkpoint has a pickled OmegaConf."""

    def __init__(self):
        self.content = {"lr": np.float64(1e-4), "kind": dict}
        self.resolver_cache = collections.defaultdict(dict, add={})


def save_synchformer(state, path, config=None):
    training = {"args": config or TrainingConfig(), "loss": np.float64(1.5), "epoch": 3, "model_type": "x"}
    torch.save(training | {"model": collections.OrderedDict(state)}, path)


def save_dreamsim(path, width=WIDTH, rank=4, size=16):
    """Three backbones of 12 layers, as the package demands, and their adapter."""
    head = {name: shape for i in (0, 2, 4) for name, shape in _layer(f"module.head.mlp.{i}", 2, 2).items()}
    saved = {"dino_vitb16_pretrain.pth": {"student": fill(head | {"module.head.last_layer.weight": (2, 2)})}}
    clip = dino_shapes(width) | _layer("pos_drop", width) | {"proj": (width, size)}
    for name in ("clip", "open_clip"):
        state = fill({f"{name}/{key}": shape for key, shape in clip.items()})
        saved[f"{name}_vitb16_pretrain.pth.tar"] = {
            "state_dict": {k.split("/")[1]: v for k, v in state.items()}
        }
    adapter = {
        f"base_model.model.extractor_list.{tower}.model.blocks.{layer}.attn.qkv.lora_{side}.weight": shape
        for tower in range(3)
        for layer in range(12)
        for side, shape in (("A", (rank, width)), ("B", (3 * width, rank)))
    }
    config = {"r": rank, "lora_alpha": 1, "lora_dropout": 0.3, "bias": "none", "target_modules": ["qkv"]}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in saved.items():
            with archive.open(name, "w") as file:
                torch.save(content, file)
        archive.writestr("ensemble_lora/adapter_config.json", json.dumps(config | {"peft_type": "LORA"}))
        archive.writestr("ensemble_lora/adapter_model.safetensors", safetensors.torch.save(fill(adapter)))


@contextlib.contextmanager
def small_dreamsim():
    """The package fixes its backbones at ViT-B; this narrows them to WIDTH."""
    from dreamsim.feature_extraction import load_clip_as_dino, load_open_clip_as_dino, vision_transformer

    norm = functools.partial(torch.nn.LayerNorm, eps=1e-6)
    narrow = functools.partial(
        vision_transformer.VisionTransformer, embed_dim=WIDTH, num_heads=1, qkv_bias=True, norm_layer=norm
    )
    with contextlib.ExitStack() as patches:
        for module in (load_clip_as_dino, load_open_clip_as_dino, vision_transformer):
            patches.enter_context(patch.object(module, "vit_base", narrow))
        yield


def write_weights(folder):
    """Every file of the `paper` profile but Audiobox's, shrunken, and the `laptop` profile's VA."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, patch_size, size in (("l-14", 14, 768), ("b-32", 32, 512)):
        safetensors.torch.save_file(
            fill(clip_shapes(patch_size, size)), folder / f"clip-vit-{name}.safetensors"
        )
        head = {"weight": torch.from_numpy(noise(name, (1, size))).float(), "bias": torch.tensor([5.0])}
        torch.save(head, folder / f"sa_0_4_vit_{name.replace('-', '_')}_linear.pth")
    torch.save(fill(dino_shapes()), folder / "dino_vitbase16_pretrain.pth")
    safetensors.torch.save_file(fill(dinov2_shapes()), folder / "dinov2-base.safetensors")
    save_dreamsim(folder / "dreamsim_ensemble_checkpoint.zip")
    for name, power in (("subject", 0.5), ("background", 0.25)):
        table = {step / 100: (step / 100) ** power for step in range(101)}
        (folder / f"{name}_mapping_table.yaml").write_text(yaml.safe_dump(table))
    unused = {"modality_heads.text.proj.0.weight": (4,), "modality_preprocessors.imu.pos_embed": (1, 2, 4)}
    torch.save(fill(imagebind_shapes() | unused), folder / "imagebind_huge.pth")
    save_synchformer(fill(synchformer_shapes()), folder / "24-01-04T16-39-21.pt")
    return folder
