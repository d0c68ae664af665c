"""Vision towers' sizes against the models that transformers builds, without weights."""

import json
import random
import re

import pytest
import torch
import transformers as hf
from probe import probe
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES as CLASSES

NOT_THE_TOWER = re.compile(
    r"language_model|lm_head|text_model|audio|embed_tokens|^model\.(layers|norm|decoder)\b"
)

# Default configs that have no tower, or that transformers cannot build as they are.
MENDS = {
    "aya_vision": {"vision_config": {"num_attention_heads": 16}},
    "gemma4": {"vision_config": {}},
    "gemma4_unified": {"vision_config": {}},
    "diffusion_gemma": {"text_config": {"num_experts": 4, "top_k_experts": 2, "moe_intermediate_size": 64}},
    "cohere_compass": {
        "text_config": {"rope_parameters": {"full_attention": None, "sliding_attention": None}}
    },
    "qwen4_exp": {"text_config": {"num_hidden_layers": 1, "layer_types": ["linear_attention"]}},
    "hunyuan_vl": {"text_config": {"head_dim": 128}},
}
# Text or proteins alone, or a pair of encoder and decoder.
NO_TOWER = {"evolla", "mistral4", "t5gemma2", "vision-encoder-decoder"}
NOT_UNDERSTOOD = {
    "apertus1p5", "blip", "blip-2", "chameleon", "deepseek_ocr2", "deepseek_vl_hybrid", "dots3_note",
    "emu3", "fast_vlm", "florence2", "fuyu", "gemma3n", "git", "granite4_vision", "granite_docling",
    "idefics", "idefics2", "inkling_mm_model", "instructblip", "instructblipvideo", "janus", "kosmos-2",
    "kosmos-2.5", "lfm3_vl", "molmo2", "molmo3", "perception_lm", "pi0", "pi05", "pix2struct",
    "pp_formulanet", "udop", "unlimited_ocr",
}  # fmt: skip

WIDTHS = {
    "hidden_size", "embed_dim", "intermediate_size", "out_hidden_size", "projector_hidden_size",
    "projection_intermediate_size", "alignment_intermediate_size", "projector_input_dim",
    "projector_output_dim", "vision_output_dim", "projection_dim", "projection_hidden_dim",
    "num_position_embeddings", "position_embedding_size", "mm_embed_dim", "vocab_size",
}  # fmt: skip


def settings_of(model_type):
    settings = hf.AutoConfig.for_model(model_type).to_dict()
    for part, values in MENDS.get(model_type, {}).items():
        settings[part] = {**(settings[part] or {}), **values}
    return settings


def changed(settings, draw):
    """With other widths, depth and patches in the tower and its projector."""
    vision = settings["vision_config"]
    for part in (settings, vision):
        for key in sorted(WIDTHS):
            if isinstance(part.get(key), int) and (
                part is vision or key not in ("hidden_size", "vocab_size")
            ):
                part[key] *= draw.choice([2, 3])
    if settings["model_type"] == "llava_onevision1_5":
        settings["text_config"]["hidden_size"] = vision["out_hidden_size"]
    for key in ("depth", "num_hidden_layers"):
        if key in vision:
            vision[key] += draw.randint(1, 5)
            vision.pop("layer_types", None)
    for key in (
        "spatial_merge_size",
        "temporal_patch_size",
        "patch_size",
        "downsample_factor",
        "scale_factor",
    ):
        for part in (settings, vision):
            if isinstance(part.get(key), int):
                part[key] *= 2
    return settings


def ours(folder, config):
    config.to_json_file(folder / "config.json")
    return json.loads(
        probe("images", folder, getattr(config.get_text_config(), "hidden_size", 1), data=b"[]")
    )


def theirs(model_type, config):
    with torch.device("meta"):
        model = getattr(hf, CLASSES[model_type])(config)
    return sum(
        weights.numel() for name, weights in model.named_parameters() if not NOT_THE_TOWER.search(name)
    )


@pytest.mark.parametrize("model_type", sorted(set(CLASSES) - NO_TOWER))
def test_a_tower_has_transformers_parameters_or_is_left_out_by_cause(tmp_path, model_type):
    make = hf.CONFIG_MAPPING[model_type].from_dict
    config = make(settings_of(model_type))
    found = ours(tmp_path, config)
    if model_type in NOT_UNDERSTOOD:
        assert found["parameters"] is None
        assert f"the vision tower is not modelled: that of '{model_type}'" in found["assumptions"][0]
        return
    assert found["parameters"] == pytest.approx(theirs(model_type, config), rel=0.005)
    config = make(changed(config.to_dict(), random.Random(model_type)))
    assert ours(tmp_path, config)["parameters"] == pytest.approx(theirs(model_type, config), rel=0.005)
