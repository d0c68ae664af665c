#include <array>

#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

struct RecalledModel {
  const char* name;
  double billions;  // of the text model, without draft layers
  const char* config;
};

// Spellings and omissions that transformers' own saved configs lack. Keys and sizes are written from memory.
constexpr auto kRecalledModels = std::to_array<RecalledModel>({
    {"GLM-4.5", 352.8,
     R"({"model_type": "glm4_moe", "hidden_size": 5120, "num_hidden_layers": 92, "num_attention_heads": 96,
      "num_key_value_heads": 8, "intermediate_size": 12288, "vocab_size": 151552,
      "max_position_embeddings": 32768, "hidden_act": "silu", "tie_word_embeddings": false,
      "attention_bias": true, "head_dim": 128, "partial_rotary_factor": 0.5,
      "moe_intermediate_size": 1536, "norm_topk_prob": true, "n_group": 1, "topk_group": 1,
      "n_routed_experts": 160, "n_shared_experts": 1, "routed_scaling_factor": 2.5,
      "num_experts_per_tok": 8, "first_k_dense_replace": 3, "num_nextn_predict_layers": 1,
      "use_qk_norm": true})"},
    {"Gemma 3 4B", 3.88,
     R"({"model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"],
      "mm_tokens_per_image": 256, "text_config": {"hidden_size": 2560, "intermediate_size": 10240,
      "model_type": "gemma3_text", "num_hidden_layers": 34, "sliding_window": 1024}})"},
    {"Phi-2", 2.78,
     R"({"model_type": "phi", "hidden_size": 2560, "num_hidden_layers": 32, "num_attention_heads": 32,
      "num_key_value_heads": 32, "intermediate_size": 10240, "vocab_size": 51200,
      "max_position_embeddings": 32768, "hidden_act": "gelu_new", "tie_word_embeddings": false,
      "embd_pdrop": 0.0, "layer_norm_eps": 1e-05, "partial_rotary_factor": 0.4,
      "qk_layernorm": false, "resid_pdrop": 0.1})"},
    {"Granite 4.0 H Small", 32.2,
     R"({"model_type": "granitemoehybrid", "hidden_size": 4096, "num_hidden_layers": 40,
      "num_attention_heads": 32, "num_key_value_heads": 8, "intermediate_size": 768,
      "vocab_size": 100352, "max_position_embeddings": 32768, "hidden_act": "silu",
      "tie_word_embeddings": true, "mamba_chunk_size": 256, "mamba_conv_bias": true,
      "mamba_d_conv": 4, "mamba_d_head": 64, "mamba_d_state": 128, "mamba_expand": 2,
      "mamba_n_groups": 1, "mamba_n_heads": 128, "mamba_proj_bias": false,
      "normalization_function": "rmsnorm", "num_experts_per_tok": 10, "num_local_experts": 72,
      "position_embedding_type": "nope", "shared_intermediate_size": 1536,
      "router_aux_loss_coef": 0.0, "attn_layer_indices": [5, 15, 25, 35]})"},
    {"LLaVA 1.5 7B", 6.74,
     R"({"model_type": "llava", "tie_word_embeddings": false, "vocab_size": 32064,
      "text_config": {"_name_or_path": "v", "architectures": ["LlamaForCausalLM"],
      "max_position_embeddings": 4096, "model_type": "llama", "vocab_size": 32064}})"},
    {"InternVL3 8B", 7.61,
     R"({"model_type": "internvl_chat", "architectures": ["InternVLChatModel"], "use_llm_lora": 0,
      "use_backbone_lora": 0, "template": "x", "tie_word_embeddings": false,
      "llm_config": {"model_type": "qwen2", "hidden_size": 3584, "num_hidden_layers": 28,
      "num_attention_heads": 28, "num_key_value_heads": 4, "intermediate_size": 18944,
      "vocab_size": 151674, "max_position_embeddings": 32768, "hidden_act": "silu",
      "tie_word_embeddings": false, "max_window_layers": 70, "sliding_window": null,
      "use_sliding_window": false, "moe_config": null, "use_bfloat16": true,
      "attn_implementation": "flash_attention_2", "_attn_implementation_autoset": true}})"},
    {"MiniCPM3", 4.07,
     R"({"model_type": "minicpm3", "hidden_size": 2560, "num_hidden_layers": 62, "num_attention_heads": 40,
      "num_key_value_heads": 40, "intermediate_size": 6400, "vocab_size": 73448,
      "max_position_embeddings": 32768, "hidden_act": "silu", "qk_nope_head_dim": 64,
      "qk_rope_head_dim": 32, "q_lora_rank": 768, "kv_lora_rank": 256, "scale_emb": 12,
      "dim_model_base": 256, "scale_depth": 1.4})"},
    {"Falcon 7B", 6.92,
     R"({"model_type": "falcon", "alibi": false, "apply_residual_connection_post_layernorm": false,
      "bias": false, "hidden_size": 4544, "multi_query": true, "new_decoder_architecture": false,
      "num_attention_heads": 71, "num_hidden_layers": 32, "parallel_attn": true,
      "vocab_size": 65024})"},
    {"Falcon 40B", 41.3,
     R"({"model_type": "falcon", "alibi": false, "bias": false, "hidden_size": 8192, "multi_query": true,
      "new_decoder_architecture": true, "num_attention_heads": 128, "num_kv_heads": 8,
      "num_hidden_layers": 60, "parallel_attn": true, "vocab_size": 65024})"},
    {"ERNIE 4.5 300B", 299.5,
     R"({"model_type": "ernie4_5_moe", "hidden_size": 8192, "num_hidden_layers": 54,
      "num_attention_heads": 64, "num_key_value_heads": 8, "intermediate_size": 28672,
      "vocab_size": 103424, "max_position_embeddings": 32768, "hidden_act": "silu",
      "tie_word_embeddings": false, "use_bias": false, "use_rmsnorm": true, "moe_num_experts": 64,
      "moe_layer_start_index": 3, "moe_intermediate_size": 3584, "moe_capacity": [64, 64, 64],
      "moe_gate": "topk", "moe_k": 8, "moe_layer_interval": 1, "moe_use_aux_free": true,
      "num_nextn_predict_layers": 1, "moe_num_shared_experts": 0, "moe_layer_end_index": 53})"},
    {"LongCat-Flash", 560.7,
     R"({"architectures": ["LongcatFlashForCausalLM"], "attention_bias": false, "vocab_size": 131072,
      "hidden_size": 6144, "ffn_hidden_size": 12288, "expert_ffn_hidden_size": 2048,
      "num_layers": 28, "num_attention_heads": 64, "kv_lora_rank": 512, "q_lora_rank": 1536,
      "qk_rope_head_dim": 64, "v_head_dim": 128, "qk_nope_head_dim": 128, "mla_scale_q_lora": true,
      "mla_scale_kv_lora": true, "routed_scaling_factor": 6.0, "n_routed_experts": 512,
      "max_position_embeddings": 131072, "attention_method": "MLA", "zero_expert_num": 256,
      "zero_expert_type": "identity", "moe_topk": 12})"},
    {"LFM2 1.2B", 1.17,
     R"({"model_type": "lfm2", "hidden_size": 2048, "num_hidden_layers": 16, "num_attention_heads": 32,
      "num_key_value_heads": 8, "vocab_size": 65536, "max_position_embeddings": 32768,
      "block_auto_adjust_ff_dim": true, "block_dim": 2048, "block_ff_dim": 12288,
      "block_ffn_dim_multiplier": 1.0, "block_mlp_init_scale": 1.0, "block_multiple_of": 256,
      "block_norm_eps": 1e-05, "block_out_init_scale": 1.0, "block_use_swiglu": true,
      "block_use_xavier_init": true, "conv_L_cache": 3, "conv_bias": false, "conv_dim": 2048,
      "conv_dim_out": 2048, "conv_use_xavier_init": true, "full_attn_idxs": [2, 5, 8, 10, 12, 14],
      "num_heads": 32, "use_pos_enc": true})"},
    {"GPT-2", 0.1244,
     R"({"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "activation_function": "gelu_new",
      "n_ctx": 1024, "n_embd": 768, "n_head": 12, "n_layer": 12, "n_positions": 1024,
      "summary_type": "cls", "task_specific_params": {"a": 1}, "vocab_size": 50257})"},
});

TEST(PublishedConfigs, LoadAtTheirSizes) {
  const testing::ScratchFolder folder;
  for (const RecalledModel& each : kRecalledModels) {
    const Model model = load_model(folder.write("config.json", each.config));
    EXPECT_NEAR(parameters(model) / 1e9, each.billions, 0.005 * each.billions) << each.name;
  }
}

}  // namespace
}  // namespace racktwin
