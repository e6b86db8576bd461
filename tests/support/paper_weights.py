"""Synthetic weights for every model of a default `paper` run, which then downloads nothing.

They yield no meaningful score. At full size they take 6 GB, and cost as much to run as the real ones.
"""

import json
import warnings

import safetensors.torch
import torch
from support import weights
from tokenizers import Tokenizer, models, pre_tokenizers, processors

_WORDS = ("<s>", "<pad>", "<eos>", "<unk>", "a", "photo", "good", "bad", "sharp", "blurry")


def _save_like(make, path):
    """Save synthetic tensors under the names and shapes of the module that `make` builds."""
    with warnings.catch_warnings(action="ignore"):
        shapes = weights.shapes_of(make())
    safetensors.torch.save_file(weights.fill(shapes), path)


def _write_audiobox(folder):
    from audiobox_aesthetics.model.aes import AesMultiOutput

    _save_like(
        lambda: AesMultiOutput(proj_num_layer=5, proj_ln=True), folder / "audiobox-aesthetics.safetensors"
    )


def _write_tokenizer(path):
    """Its vocabulary is only ten words, since a lookup costs the same in a table of any size."""
    tokenizer = Tokenizer(models.WordLevel({word: place for place, word in enumerate(_WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=[("<eos>", 2)])
    tokenizer.save(str(path))


def _write_siglip(folder, **sizes):
    from transformers import SiglipConfig, SiglipModel

    name = "siglip2-base-patch16-224"
    text = {"vocab_size": len(_WORDS), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    settings = {"text_config": sizes | text, "vision_config": sizes}
    (folder / f"{name}-config.json").write_text(json.dumps(settings))
    _save_like(lambda: SiglipModel(SiglipConfig(**settings)), folder / f"{name}-model.safetensors")
    _write_tokenizer(folder / f"{name}-tokenizer.json")


def write_multilingual_clip(folder):
    """LongAV-Compass's CLIP, shrunken."""
    from transformers import XLMRobertaConfig, XLMRobertaModel

    sizes = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 1}
    config = XLMRobertaConfig(**sizes, vocab_size=len(_WORDS), max_position_embeddings=514, type_vocab_size=1)
    shapes = weights.shapes_of(XLMRobertaModel(config, add_pooling_layer=False), "text.transformer.")
    shapes |= {"text.proj.0.weight": (48, 64), "text.proj.2.weight": (32, 48)}
    torch.save(weights.fill(weights.clip_shapes(32, 32) | shapes), folder / "xlm-roberta-clip-vit-b-32.bin")
    _write_tokenizer(folder / "xlm-roberta-tokenizer.json")
    return folder


def write_small(folder):
    """Shrunken networks, but for Audiobox, whose package fixes its size. DreamSim needs `small_dreamsim`."""
    weights.write_weights(folder)
    _write_audiobox(folder)
    _write_siglip(folder, hidden_size=weights.WIDTH, intermediate_size=64, num_hidden_layers=1)
    return folder


def write_full_size(folder):
    """Networks of the official widths and depths. CLIP's text towers, which no default metric runs, stay small."""
    write_small(folder)
    _write_siglip(folder)
    for name, shapes in (
        ("clip-vit-l-14", weights.clip_shapes(14, 768, 1024, 24)),
        ("clip-vit-b-32", weights.clip_shapes(32, 512, 768, 12)),
        ("dinov2-base", weights.dinov2_shapes(768, 12)),
    ):
        safetensors.torch.save_file(weights.fill(shapes), folder / f"{name}.safetensors")
    torch.save(weights.fill(weights.dino_shapes(768)), folder / "dino_vitbase16_pretrain.pth")
    weights.save_dreamsim(folder / "dreamsim_ensemble_checkpoint.zip", width=768, rank=16, size=512)
    imagebind = weights.imagebind_shapes(vision=(1280, 32), audio=(768, 12), size=1024)
    torch.save(weights.fill(imagebind), folder / "imagebind_huge.pth")
    synchformer = weights.synchformer_shapes(768, layers=12, fusion_layers=3)
    weights.save_synchformer(weights.fill(synchformer), folder / "24-01-04T16-39-21.pt")
    return folder
