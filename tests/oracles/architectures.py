"""The sizes of every architecture that transformers ships, from models built without weights."""

import contextlib
import copy
import dataclasses
import json
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.cache_utils import get_layer_types_and_kwargs
from transformers.models.auto import modeling_auto

Settings = dict[str, Any]

CLASSES = [
    *modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.items(),
    *modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.items(),
]
CONTEXT = 20_000
AUDIO = re.compile(r"audio|speech|sound|whisper|vq_adaptor")
VISION = re.compile(
    r"vision|visual|video|image|img|vit\b|project(or|ion)s?(?<!layer_projection)(?<!model_projection)(?<!altup_projections)"
    r"(?<!unembed_projections)(?<!output_projection)\b|connector|merger|qformer|query_tokens|aligner|vqmodel|generation_|"
    r"grounding|patch_|resampler|view_separator|adapter|vte|perceiver|text_to_vision"
)


@dataclasses.dataclass
class Sizes:
    name: str
    config: Settings
    parameters: int
    active: int | None
    vision: int
    cached_values: float | None  # for CONTEXT tokens, without recurrent states


def text_settings(config: Settings) -> Settings:
    inner: Settings = config.get("text_config") or config
    return inner


def cached_per_token(layer: torch.nn.Module) -> float | None:
    """From the projections' shapes, which do not depend on how the config is spelt."""
    outputs: dict[str, int] = {}
    queries = 0
    for name, module in layer.named_modules():
        leaf = name.split(".")[-1]
        if not isinstance(module, torch.nn.Linear) or re.search("cross|encoder_attn|mamba|mlp", name):
            continue
        outputs[leaf + ("_index" if "indexer" in name else "")] = module.out_features
        if leaf in ("o_proj", "out_proj", "dense") and not queries:
            queries = module.in_features
    index = outputs.get("wk_index", outputs.get("k_proj_index", 0))
    index /= getattr(getattr(getattr(layer, "self_attn", None), "indexer", None), "index_kpool", 1)
    if "index_qk_proj_index" in outputs or "kv_proj" in outputs:
        return None
    if "kv_a_proj_with_mqa" in outputs:
        return (
            outputs["kv_a_proj_with_mqa"] * sum("kv_a_proj" in name for name, _ in layer.named_modules())
            + index
        )
    for key, value in (("k_proj", "v_proj"), ("key", "value")):
        if key in outputs:
            return outputs[key] + outputs.get(value, outputs[key]) + index
    fused = [outputs[name] for name in ("qkv_proj", "query_key_value", "Wqkv") if name in outputs]
    return fused[0] - queries if fused and queries else None


def cached_values(model: torch.nn.Module, config: transformers.PreTrainedConfig) -> float | None:
    kinds, settings = get_layer_types_and_kwargs(config)
    stacks = [
        module
        for name, module in model.named_modules()
        if re.search(r"\b(layers?|h|blocks)$", name) and not VISION.search(name) and not AUDIO.search(name)
    ]
    total = 0.0
    for layer, kind, own in zip(stacks[0], kinds, settings, strict=False):
        if kind in ("dummy", "linear_attention", "conv") or hasattr(layer, "cross_attn"):
            continue
        width = cached_per_token(layer)
        if width is None:
            return None
        # GPT-Neo's cache keeps what its local layers no longer read.
        is_local = getattr(getattr(layer, "attn", None), "attention_type", "") == "local"
        total += width * min(
            CONTEXT, config.window_size if is_local else own.get("sliding_window") or CONTEXT
        )
    return total


def active_parameters(model: torch.nn.Module, text: dict[str, torch.Tensor]) -> int | None:
    chosen = {module.top_k for module in model.modules() if isinstance(getattr(module, "top_k", None), int)}
    total = 0
    for name, weights in text.items():
        if re.search(r"\.experts\.\w+$", name) and weights.dim() > 1:
            if len(chosen) != 1 or hasattr(model.config, "zero_expert_num"):
                return None
            total += weights.numel() // len(weights) * min(chosen)
        else:
            total += weights.shape[1] if "embed_tokens_per_layer" in name else weights.numel()
    return total


def measure(name: str, class_name: str, config: transformers.PreTrainedConfig) -> Sizes:
    with tempfile.TemporaryDirectory() as folder:
        config.save_pretrained(folder)
        saved = json.loads((Path(folder) / "config.json").read_text())
    with torch.device("meta"):
        model = getattr(transformers, class_name)(config)
    weights = {key: value for key, value in model.named_parameters() if not AUDIO.search(key)}
    text = {key: value for key, value in weights.items() if not VISION.search(key)}
    parameters = sum(value.numel() for value in text.values())
    cache = None
    with contextlib.suppress(AttributeError, IndexError, TypeError):
        cache = cached_values(model, config.get_text_config())
    sees = any(re.search("vis(ion|ual)|vq_", key) for key in saved)
    vision = sum(value.numel() for value in weights.values()) - parameters if sees else 0
    return Sizes(name, saved, parameters, active_parameters(model, text), vision, cache)


def defaults() -> list[Sizes]:
    """Of each architecture that transformers can build from its default config."""
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    built = []
    for model_type, class_name in CLASSES:
        with contextlib.suppress(Exception):
            built.append(measure(class_name, class_name, transformers.AutoConfig.for_model(model_type)))
    return built


def resized(settings: Settings, can_tie: bool) -> Settings:
    """Other sizes, without the defaults' coincidences or the lists that transformers can work out."""
    layers_key = next((key for key in ("num_hidden_layers", "n_layer", "n_layers") if key in settings), None)
    layers = settings.get(layers_key or "", 0)
    new = {
        key: value
        for key, value in settings.items()
        if not (isinstance(value, list) and len(value) == layers)
        and key not in ("per_layer_config", "qk_head_dim")
    }
    steps = {
        r"(moe_|shared_|shared_expert_|dense_)?intermediate_size|vocab_size|ffn_dim": 192,
        r"(q|kv)_lora_rank|(v|qk_nope|index|linear|linear_value)_head_dim": 32,
        r"num_experts_per_tok(en)?|moe_k|(n|num|moe_num)_shared_experts": 1,
        r"first_k_dense_replace|num_dense_layers": 1,
        r"(n_routed|num|num_local|moe_num)_experts": 16,
    }
    for key, value in new.items():
        for pattern, step in steps.items():
            if re.fullmatch(pattern, key) and isinstance(value, int):
                new[key] += step
    if layers > 11:
        new[layers_key or ""] = 11
    if (
        "kv_lora_rank" not in new
        and "num_key_value_heads" in new
        and new.get("num_attention_heads", 1) % 4 == 0
    ):
        new["num_key_value_heads"] = 4 if new["num_key_value_heads"] == 2 else 2
    # Helium's output projection is square, whatever its heads.
    if new.get("head_dim") and "kv_lora_rank" not in new and new["model_type"] != "helium":
        new["head_dim"] = 96
    for key, value in (("sliding_window", 300), ("use_sliding_window", True), ("max_window_layers", 5)):
        if key in new:
            new[key] = value
    if "num_kv_shared_layers" in new:
        new["num_kv_shared_layers"] = 3
    if "attention_k_eq_v" in new:
        new.update(attention_k_eq_v=True, num_global_key_value_heads=1)
    for key in ("attn_layer_indices", "full_attn_idxs"):
        if key in settings:
            new[key] = [2, 7]
    new["tie_word_embeddings"] = can_tie and not settings.get("tie_word_embeddings", False)
    return new


def variants(built: list[Sizes]) -> list[Sizes]:
    """Each text model in other sizes: once as it was given to transformers, and once as that saves it."""
    found = []
    seen = set()
    for sizes in sorted(built, key=lambda each: "text_config" in each.config):
        model_type = text_settings(sizes.config).get("model_type")
        if model_type in seen:
            continue
        seen.add(model_type)
        given = resized(
            text_settings(sizes.config), bool(getattr(transformers, sizes.name)._tied_weights_keys)
        )
        if "text_config" in sizes.config:
            given = {
                **sizes.config,
                "text_config": given,
                "tie_word_embeddings": given["tie_word_embeddings"],
            }
        with contextlib.suppress(Exception):
            kind = transformers.CONFIG_MAPPING[given["model_type"]]
            saved = measure(sizes.name + " resized", sizes.name, kind.from_dict(copy.deepcopy(given)))
            found += [saved, dataclasses.replace(saved, name=sizes.name + " as given", config=given)]
    return found
