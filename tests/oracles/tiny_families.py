"""Tiny seeded checkpoints of each family that the emulator computes, as transformers saves them."""

from pathlib import Path
from typing import Any

import torch
import transformers

SIZES = {
    "vocab_size": 101,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 8.0, "original_max_position_embeddings": 32}
LLAMA_3 = {**YARN, "rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LATENT = {
    "num_key_value_heads": 4,
    "q_lora_rank": 24,
    "kv_lora_rank": 16,
    "qk_nope_head_dim": 12,
    "qk_rope_head_dim": 8,
    "v_head_dim": 10,
    "first_k_dense_replace": 1,
    "moe_intermediate_size": 20,
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "n_shared_experts": 2,
}
QWEN_EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 24, "head_dim": 32}
# With few heads, ReLU leaves many entries a score of exactly zero, and no rule says which of those are read.
INDEXER = {"index_n_heads": 16, "index_head_dim": 12, "index_topk": 6}
DELTA = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 6,
    "linear_value_head_dim": 10,
}
DELTA_EXPERTS = {**DELTA, **QWEN_EXPERTS, "shared_expert_intermediate_size": 28}
MAMBA = {
    "num_hidden_layers": 5,
    "hybrid_override_pattern": "ME*M-",
    "head_dim": 16,
    "mamba_num_heads": 8,
    "mamba_head_dim": 6,
    "n_groups": 2,
    "ssm_state_size": 5,
    "chunk_size": 8,
    "n_routed_experts": 6,
    "moe_intermediate_size": 20,
    "moe_shared_expert_intermediate_size": 28,
}
LLAMA_4 = {
    "head_dim": 16,
    "intermediate_size": 24,
    "intermediate_size_mlp": 96,
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "moe_layers": [0, 2],
    "no_rope_layers": [1, 0, 1],
    "attention_chunk_size": 5,
    "floor_scale": 4,
    "attn_scale": 0.5,
    "rope_parameters": LLAMA_3,
}
GEMMA_4 = {
    "head_dim": 16,
    "global_head_dim": 32,
    "num_global_key_value_heads": 1,
    "attention_k_eq_v": True,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
    "sliding_window": 6,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 3.0,
}
DEEPSEEK_4 = {
    **INDEXER,
    "num_hidden_layers": 4,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "qk_rope_head_dim": 8,
    "q_lora_rank": 24,
    "o_groups": 4,
    "o_lora_rank": 6,
    "sliding_window": 5,
    "index_topk": 3,
    "compress_ratios": [0, 4, 128, 4],
    "compress_rate_hca": 6,
    "rope_parameters": YARN,
    "compress_rope_theta": 900.0,
    "num_hash_layers": 1,
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "intermediate_size": 20,
    "moe_intermediate_size": 20,
    "swiglu_limit": 1.0,
}
KIMI_DELTA = {**LATENT, "linear_num_heads": 4, "linear_head_dim": 6, "n_group": 1, "topk_group": 1}
KIMI_LINEAR = {**KIMI_DELTA, "num_local_experts": 12, "layer_types": DELTA["layer_types"]}
GLM_NEXT = {
    **KIMI_DELTA,
    **INDEXER,
    "num_hidden_layers": 4,
    "layer_types": ["linear_attention", "indexed_attention", "indexed_attention", "linear_attention"],
    "indexer_types": ["full", "full", "shared", "full"],
    "mlp_layer_types": ["dense", "sparse", "sparse", "sparse"],
    "qk_rope_head_dim": 0,
    "index_kpool": 3,
    "swiglu_limit": 1.0,
}
MINIMAX_3 = {
    "head_dim": 16,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "partial_rotary_factor": 0.5},
    "rotary_dim": 8,
    "layer_types": ["full_attention", "indexed_attention", "indexed_attention"],
    "mlp_layer_types": ["dense", "sparse", "sparse"],
    "num_local_experts": 6,
    "num_experts_per_tok": 2,
    "intermediate_size": 20,
    "dense_intermediate_size": 96,
    "shared_intermediate_size": 28,
    "index_n_heads": 2,
    "index_head_dim": 12,
    "index_block_size": 3,
    "index_topk_blocks": 3,
    "swiglu_limit": 1.0,
}
CLIP = {
    "model_type": "clip_vision_model",
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "image_size": 12,
    "patch_size": 4,
}
IMAGE_TOKEN = 100
SMALL_TOWER = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 16}

# A name that ends in "fused" is saved as transformers holds it, and any other as its maker released it.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {"rope_parameters": LLAMA_3, "attention_bias": True, "mlp_bias": True}),
    "llama-linear": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 99.0, "factor": 3.0}},
    ),
    "mistral": ("mistral", {"sliding_window": 7}),
    "qwen2": ("qwen2", {}),
    "qwen3": (
        "qwen3",
        {"head_dim": 24, "rope_parameters": YARN, "tie_word_embeddings": True, "rms_norm_eps": 0.01},
    ),
    "qwen3-vl": ("qwen3_vl", {"head_dim": 24}),
    "qwen3-window": ("qwen3", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "mixtral": ("mixtral", {"num_local_experts": 5, "sliding_window": 7}),
    "qwen3-moe": ("qwen3_moe", {**QWEN_EXPERTS, "mlp_only_layers": [1]}),
    "qwen3-moe-fused": ("qwen3_moe", {**QWEN_EXPERTS, "norm_topk_prob": True}),
    "mixtral-fused": ("mixtral", {"num_local_experts": 4}),
    "deepseek": (
        "deepseek_v3",
        {**LATENT, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 0.7}},
    ),
    "deepseek-fused": (
        "deepseek_v3",
        {
            **LATENT,
            "q_lora_rank": None,
            "rope_interleave": False,
            "attention_bias": True,
            "rms_norm_eps": 0.01,
        },
    ),
    "gpt-oss": (
        "gpt_oss",
        {"head_dim": 16, "num_local_experts": 6, "sliding_window": 6, "swiglu_limit": 1.0},
    ),
    "qwen3.5": ("qwen3_5_text", DELTA),
    "qwen3.5-moe": ("qwen3_5_moe_text", DELTA_EXPERTS),
    "qwen3-next": ("qwen3_next", DELTA_EXPERTS),
    "nemotron": ("nemotron_h", {**MAMBA, "moe_latent_size": 16}),
    "nemotron-fused": ("nemotron_h", {**MAMBA, "n_groups": 4}),
    "deepseek-3.2": (
        "deepseek_v32",
        {**LATENT, **INDEXER, "rope_parameters": {**YARN, "mscale": 1.0, "mscale_all_dim": 1.0}},
    ),
    "glm-5": (
        "glm_moe_dsa",
        {**LATENT, **INDEXER, "num_hidden_layers": 4, "indexer_types": ["full", "full", "shared", "shared"]},
    ),
    "llama4": ("llama4_text", LLAMA_4),
    "minimax-m2": (
        "minimax_m2",
        {"head_dim": 16, "rotary_dim": 8, "num_local_experts": 6, "num_experts_per_tok": 2},
    ),
    "gemma4": ("gemma4_text", GEMMA_4),
    "gemma4-moe": (
        "gemma4_text",
        {
            **GEMMA_4,
            "enable_moe_block": True,
            "num_experts": 6,
            "top_k_experts": 2,
            "moe_intermediate_size": 20,
        },
    ),
    "deepseek-4": ("deepseek_v4", DEEPSEEK_4),
    "deepseek-4-fused": ("deepseek_v4", DEEPSEEK_4),
    "kimi-linear": ("kimi_linear", KIMI_LINEAR),
    "kimi-linear-fused": ("kimi_linear", KIMI_LINEAR),
    "glm5-next": ("glm5_next", GLM_NEXT),
    "minimax-m3": ("minimax_m3_vl_text", MINIMAX_3),
    "minimax-m3-wrapped": ("minimax_m3_vl", MINIMAX_3),
    "muse-glimmer": ("muse_glimmer", {"head_dim": 16, "sliding_window": 6, "post_norm_eps": 0.01}),
    "kimi-k2.5": ("kimi_k25", LATENT),
    "llava": ("llava", {"model_type": "llama"}),
}
# The towers of the families that wrap a text model. Only LLaVA's is computed.
TOWERS: dict[str, dict[str, Any]] = {
    "glm5_next": {
        "vision_config": {
            "depth": 1,
            "hidden_size": 16,
            "num_heads": 2,
            "intermediate_size": 16,
            "out_hidden_size": 64,
            "projection_intermediate_size": 16,
        }
    },
    "muse_glimmer": {"vision_config": SMALL_TOWER, "out_hidden_size": 64, "projector_hidden_size": 16},
    "kimi_k25": {"vision_config": SMALL_TOWER, "projection_hidden_size": 16, "tie_word_embeddings": False},
    "minimax_m3_vl": {"vision_config": SMALL_TOWER, "projector_hidden_size": 16},
    "qwen3_vl": {
        "vision_config": {
            "depth": 1,
            "hidden_size": 16,
            "num_heads": 2,
            "intermediate_size": 16,
            "out_hidden_size": 64,
            "deepstack_visual_indexes": [],
        }
    },
    "llava": {"vision_config": CLIP, "image_token_index": IMAGE_TOKEN},
}


def make_model(name: str, folder: Path) -> Any:
    family, settings = MODELS[name]
    torch.manual_seed(0)
    if family in TOWERS:
        config = transformers.AutoConfig.for_model(
            family, text_config={**SIZES, **settings}, **TOWERS[family]
        )
        model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    else:
        config = transformers.AutoConfig.for_model(family, **{**SIZES, **settings})
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
    # Fresh models have unit norms, zero biases and weights too small for attention or routing to matter.
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.normal_(1 if "norm" in key or key.endswith(("scale", "scalar")) else 0, 0.15)
        else:
            tensor.copy_(torch.rand(len(tensor), config.n_routed_experts).argsort()[:, : tensor.shape[1]])
    if family == "llava":  # so that it never writes a placeholder itself
        model.lm_head.weight.data[IMAGE_TOKEN] = 0
    model.save_pretrained(folder, save_original_format=not name.endswith("fused"))
    return model
