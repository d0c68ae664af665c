#include <nlohmann/json.hpp>

#include "racktwin/io/json.hpp"
#include "racktwin/model/family.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/tensors.hpp"
#include "support/support.hpp"

namespace racktwin {
namespace {

using testing::refuses;

constexpr const char* kLlama = R"({"model_type": "llama", "hidden_size": 256, "vocab_size": 1000,
  "num_hidden_layers": 12, "num_attention_heads": 8, "num_key_value_heads": 2, "intermediate_size": 512,
  "max_position_embeddings": 4096})";

constexpr const char* kDeepSeek = R"("model_type": "deepseek_v3", "q_lora_rank": null, "kv_lora_rank": 64,
  "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 32, "first_k_dense_replace": 1,
  "n_routed_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 128, "n_shared_experts": 2,
  "n_group": 4, "topk_group": 2, "routed_scaling_factor": 2.5)";

constexpr const char* kUnlisted =
    R"("model_type": "novel", "hidden_act": "silu", "tie_word_embeddings": false)";

// A small Llama with `changes`, and `more`, laid over it.
Model load_with(const std::string& changes, const std::string& more = "") {
  Json config = parse_json(kLlama, "test");
  for (const std::string& each : {changes, more}) config.update(parse_json("{" + each + "}", "test"));
  const testing::ScratchFolder folder;
  return load_model(folder.write("config.json", config.dump()));
}

const Attention& attention_of(const Model& model, int layer) {
  return std::get<Attention>(model.blocks[2 * layer].shape);
}

Model quantised(const std::string& settings) {
  return load_with(R"("quantization_config": {)" + settings + "}");
}

TEST(Config, EveryFamilyFileIsValid) {
  for (const std::string& name : family_names()) EXPECT_TRUE(find_family(name).has_value()) << name;
}

TEST(Config, FillsInWhatTransformersWould) {
  const Model model = load_with(R"("num_key_value_heads": null, "dtype": "float16")");
  EXPECT_EQ(attention_of(model, 0), (Attention{.heads = 8, .kv_heads = 8, .head_dim = 32}));
  EXPECT_EQ(main_format(model), Format::fp16);
  EXPECT_EQ(parameters(model), 2 * 1000 * 256 + 256 + 12 * (4 * 256 * 256 + 3 * 256 * 512 + 2 * 256));
}

TEST(Config, WindowsFollowEachFamilysKeys) {
  const std::string window = R"("sliding_window": 64, "max_window_layers": 10)";
  EXPECT_EQ(attention_of(load_with(R"("model_type": "mistral", "sliding_window": 64)"), 0).window, 64);
  EXPECT_EQ(attention_of(load_with(window, R"("model_type": "qwen2")"), 11).window, 0);
  const Model late = load_with(window, R"("model_type": "qwen3", "use_sliding_window": true)");
  EXPECT_EQ(attention_of(late, 9).window, 0);
  EXPECT_EQ(attention_of(late, 10).window, 64);
  const Model listed = load_with(window, R"("model_type": "qwen3", "num_hidden_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"])");
  EXPECT_EQ(attention_of(listed, 0).window, 64);
  EXPECT_EQ(attention_of(listed, 1).window, 0);
}

TEST(Config, YarnStretchesTheContext) {
  const Model model = load_with(
      R"("rope_parameters": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 4096})");
  EXPECT_EQ(model.max_context, 16'384);
}

TEST(Config, ReadsDeepSeekWithoutAQueryRank) {
  const Model model = load_with(kDeepSeek, R"("num_nextn_predict_layers": 1)");
  EXPECT_EQ(std::get<LatentAttention>(model.blocks[0].shape).query_rank, 0);
  EXPECT_TRUE(std::holds_alternative<DenseFfn>(model.blocks[1].shape));
  const auto& experts = std::get<Experts>(model.blocks[3].shape);
  EXPECT_EQ(experts.shared_width, 256);
  EXPECT_EQ(experts.routing, (Routing{Routing::Score::sigmoid, true, true, 2.5, 4, 2}));
  ASSERT_EQ(model.draft_blocks.size(), 2U);
  EXPECT_EQ(model.draft_blocks[1].layer, 12);
}

TEST(Config, PlacesQwensDenseLayers) {
  const Model model = load_with(R"("model_type": "qwen3_moe", "num_experts": 8, "num_experts_per_tok": 2,
    "moe_intermediate_size": 64, "decoder_sparse_step": 2, "mlp_only_layers": [3], "num_hidden_layers": 6)");
  std::string kinds;
  for (const Block& block : model.blocks) kinds += block_kinds()[block.shape.index()][0];
  EXPECT_EQ(kinds, "adaeadadadae");
  EXPECT_FALSE(std::get<Experts>(model.blocks[3].shape).routing.normalised);
}

TEST(Config, ExclusionsAreNamesGlobsOrExpressions) {
  // Each leaves out layer 1's attention, and neither layer 11's nor an FFN.
  for (const std::string exclusion : {
           R"("modules_to_not_convert": ["model.layers.1.self_attn", "gate", "mtp.layers.11"])",
           R"("ignored_layers": ["model.layers.1.self_attn.q_proj"])",
           R"("ignore": ["language_model.model.layers.1.self*"])",
           R"("exclude_modules": ["*.1.self_attn"])",
           R"("ignore": ["re:model\\.layers\\.\\d\\.(?!mlp).*", "re:(.*)*x"])",
       }) {
    const Model model = quantised(R"("quant_method": "fp8", )" + exclusion);
    EXPECT_EQ(model.blocks[2].formats[Role::query].format, Format::bf16) << exclusion;
    EXPECT_EQ(model.blocks[3].formats[Role::gate].format, Format::fp8) << exclusion;
    EXPECT_EQ(model.blocks[22].formats[Role::query].format, Format::fp8) << exclusion;
    EXPECT_EQ(model.formats[Role::head].format, Format::bf16) << exclusion;
  }
}

TEST(Config, ReadsCompressedTensorsGroups) {
  const Model model = quantised(R"("quant_method": "compressed-tensors", "config_groups": {
    "a": {"targets": ["re:.*down_proj"], "input_activations": {},
          "weights": {"type": "float", "num_bits": 8, "block_structure": [128, 128]}},
    "b": {"targets": ["Linear"], "weights": {"type": "float", "num_bits": 4, "group_size": 16}}})");
  EXPECT_EQ(name_of(model.blocks[1].formats[Role::down]), "fp8_block");
  EXPECT_EQ(name_of(model.blocks[1].formats[Role::up]), "nvfp4-weight-only");
}

TEST(Config, ScalesAreCountedByTheCheckpointsOwnGroups) {
  const std::string tensors = R"("quant_method": "compressed-tensors", "config_groups": {"a": {
    "targets": ["Linear"], "weights": {"type": "int", "num_bits": 4)";
  for (const auto& [settings, bits] : std::vector<std::pair<std::string, double>>{
           {R"("quant_method": "awq", "bits": 4, "group_size": 128)", 4 + (16 + 4) / 128.0},
           {R"("quant_method": "gptq", "bits": 4, "group_size": 64)", 4 + (16 + 4) / 64.0},
           {R"("quant_method": "gptq", "bits": 4, "group_size": -1)", 4},
           {R"("quant_algo": "W4A16_AWQ", "group_size": 128, "has_zero_point": false)", 4 + 16 / 128.0},
           {tensors + R"(, "group_size": 32, "symmetric": true}}})", 4 + 16 / 32.0},
           {tensors + R"(, "group_size": 128, "symmetric": false}}})", 4 + (16 + 4) / 128.0},
           {tensors + R"(, "group_size": null}}})", 4},
           {R"("quant_method": "fp8", "weight_block_size": [128, 128])", 8 + 32 / 16384.0},
           {R"("quant_method": "fp8", "weight_block_size": [32, 32])", 8 + 8 / 32.0},
       }) {
    EXPECT_NEAR(8 * bytes_per_element(quantised(settings).blocks[1].formats[Role::up]).value(), bits, 1e-3)
        << settings;
  }
}

TEST(Config, SaysWhereFormatsAreInexact) {
  EXPECT_TRUE(testing::contains(quantised(R"("quant_method": "fp8", "ignore": ["*"])").assumptions.at(0),
                                "unquantised"));
}

TEST(Config, ReadsEachSpellingOfInt8) {
  const std::string tensors = R"("quant_method": "compressed-tensors", "config_groups": {"a": {
    "targets": ["Linear"], "weights": {"type": "int", "num_bits": 8})";
  for (const auto& [settings, name] : std::vector<std::pair<std::string, std::string>>{
           {tensors + R"(, "input_activations": {"num_bits": 8}}})", "int8"},
           {tensors + "}}", "int8-weight-only"},
           {R"("quant_method": "gptq", "bits": 8)", "int8-weight-only"},
           {R"("quant_algo": "INT8_SQ")", "int8"},
       }) {
    EXPECT_EQ(name_of(quantised(settings).blocks[1].formats[Role::up]), name) << settings;
  }
}

TEST(Config, AFamilyThatIsNotListedIsReadByItsShapes) {
  const Model model = load_with(kUnlisted, R"("kv_dropout": 0.1, "unheard_of": null)");
  EXPECT_TRUE(model.blocks == load_with("").blocks);
  EXPECT_TRUE(
      testing::contains(model.assumptions.at(0), "'novel' is not listed, so it was read by its shapes"));
  const Model plain = load_with(kUnlisted, R"("hidden_act": "relu2", "mlp_gated": false)");
  EXPECT_EQ(std::get<DenseFfn>(plain.blocks[1].shape), (DenseFfn{512, false}));
  const Model by_class = load_with(R"("model_type": "novel", "architectures": ["ArceeForCausalLM"])");
  EXPECT_TRUE(by_class.blocks == plain.blocks);
}

TEST(Config, WhatShapesCannotTellIsRefused) {
  for (const auto& [changes, named] : std::vector<std::pair<std::string, const char*>>{
           {R"("tie_word_embeddings": null)", "tie_word_embeddings"},
           {R"("hidden_act": "gelu")", "mlp_gated"},
           {R"("sliding_window": 64)", "add layer_types"},
           {R"("num_experts_per_tok": 2)", "num_experts_per_tok"},
           {R"("mamba_d_state": 16)", "mamba_d_state"},
           {R"("num_experts": 8, "moe_intermediate_size": 64)", "first_k_dense_replace"},
           {R"("linear_num_value_heads": 8)", "attn_output_gate"},
           {R"("mask_token_id": 5)", "mask_token_id"},
           {R"("vision_expert_width": 64)", "vision_expert_width"},
           {R"("use_ffn": false)", "use_ffn"},
       }) {
    const std::string text = changes;
    EXPECT_TRUE(refuses([&] { load_with(kUnlisted, text); }, named)) << text;
  }
}

TEST(Config, LooksInsideWrappers) {
  const testing::ScratchFolder folder;
  const auto wrapped = [&](const std::string& before, const std::string& after) {
    return load_model(folder.write("config.json", R"({"model_type": "eyes", )" + before + kLlama + after));
  };
  EXPECT_TRUE(wrapped(R"("downsample_ratio": 0.5, "llm_config": )", "}").blocks == load_with("").blocks);
  EXPECT_EQ(main_format(wrapped(R"("dtype": "float16", "thinker_config": {"text_config": )", "}}")),
            Format::fp16);
  EXPECT_TRUE(wrapped(R"("tie_word_embeddings": true, "text_config": )", "}").tied_embeddings);
  EXPECT_TRUE(
      refuses([&] { wrapped(R"("cross_attn_every": 4, "text_config": )", "}"); }, "cross_attn_every"));
}

TEST(Config, ReadsSearchedBlocks) {
  const Model model =
      load_with(R"("model_type": "nemotron-nas", "num_hidden_layers": 3, "intermediate_size": null,
    "num_key_value_heads": null, "block_configs": [
    {"attention": {"n_heads_in_group": 4, "no_op": false, "sparsify": null}, "ffn": {"ffn_mult": 5.25}},
    {"attention": {"no_op": true}, "ffn": {"ffn_mult": 1.0}},
    {"attention": {"replace_with_linear": true}, "ffn": {"no_op": true}}])");
  // The widths 896 and 170 are rounded up to 256s.
  const int blocks = (2 * 256 * 256 + 2 * 256 * 64) + 3 * 256 * 1024 + 3 * 256 * 256 + 256 * 256;
  EXPECT_EQ(parameters(model), 2 * 1000 * 256 + blocks + 5 * 256);
  EXPECT_EQ(cache_bytes(model, 1, Format::bf16).value(), 2 * 64 * 2);
}

TEST(Config, ReadsEagleHeads) {
  const std::string layer = R"("num_hidden_layers": 1)";
  const int attention = 2 * 256 * 256 + 2 * 256 * 64;
  const int blocks = attention + 3 * 256 * 512 + 2 * 256;
  const Model first = load_with(layer, R"("architectures": ["LlamaForCausalLMEagle"])");
  EXPECT_EQ(parameters(first), 2 * 256 * 256 + blocks + 256);
  const testing::ScratchFolder folder;
  Json inner = parse_json(kLlama, "test");
  inner["num_hidden_layers"] = 1;
  EXPECT_EQ(load_model(folder.write("EAGLE-llama.json", inner.dump())).joined_states, 2);
  const Json speculator = {
      {"speculators_model_type", "eagle3"}, {"draft_vocab_size", 300}, {"transformer_layer_config", inner}};
  for (const Model& third : {load_with(layer, R"("draft_vocab_size": 300)"),
                             load_model(folder.write("a.json", speculator.dump()))}) {
    EXPECT_EQ(third.joined_states, 3);
    EXPECT_EQ(parameters(third), 3 * 256 * 256 + blocks + (256 + 2 * 64) * 256 + 300 * 256 + 2 * 256);
  }
  EXPECT_EQ(load_with(layer).joined_states, 0);
}

TEST(Config, HoldsTheSizeToTheCheckpoints) {
  const testing::ScratchFolder folder;
  Json config = parse_json(kLlama, "test");
  config.update(parse_json(std::string("{") + kUnlisted + "}", "test"));
  folder.write("config.json", config.dump());
  const std::int64_t count = 2 * 1000 * 256 + 256 + 12 * (2 * 256 * 320 + 3 * 256 * 512 + 2 * 256);
  const auto write_index = [&](std::int64_t bytes) {
    const Json index = {{"metadata", {{"total_size", bytes}}}, {"weight_map", {{"all", "a.safetensors"}}}};
    folder.write("model.safetensors.index.json", index.dump());
  };
  const auto write_header = [&](std::int64_t elements) {
    const auto tensor = [](std::int64_t size) {
      return Json{{"dtype", "BF16"}, {"shape", Json::array({size})}};
    };
    const std::string header = Json{
        {"all", tensor(elements)},
        {"visual.all", tensor(count)},
        {"model.layers.12.draft",
         tensor(count)}}.dump();
    folder.write("a.safetensors",
                 std::string(1, static_cast<char>(header.size())) + std::string(7, '\0') + header);
  };
  write_index(2 * count);
  EXPECT_EQ(parameters(load_model(folder.path())), count);
  write_index(2 * count + count / 10);
  EXPECT_TRUE(refuses([&] { load_model(folder.path()); }, "index.json lists"));
  write_header(count);
  EXPECT_EQ(parameters(load_model(folder.path())), count);
  write_header(count + count / 100);
  EXPECT_TRUE(refuses([&] { load_model(folder.path()); }, "the checkpoint's text model has"));
  folder.write("config.json", kLlama);
  EXPECT_TRUE(
      testing::contains(load_model(folder.path()).assumptions.at(0), "the checkpoint's text model has"));
  folder.write("modules.json", "[]");
  EXPECT_TRUE(refuses([&] { load_model(folder.path()); }, "an embedding model"));
}

TEST(Config, RefusesByKey) {
  for (const auto& [changes, named] : std::vector<std::pair<const char*, const char*>>{
           {R"("model_type": "rwkv")", "'rwkv' is not modelled"},
           {R"("text_config": {"model_type": "rwkv"})", "'rwkv' is not modelled"},
           {R"("loops": 4)", "'loops': this key is not understood"},
           {R"("num_local_experts": 8)", "num_local_experts: llama is not known to have"},
           {R"("n_embd": 128)", "n_embd: this differs from hidden_size"},
           {R"("use_cla": true)", "use_cla"},
           {R"("architectures": ["LlamaForSequenceClassification"])", "embeds, scores"},
           {R"("architectures": ["LlamaModel"])", "embeds, scores"},
           {R"("is_encoder_decoder": true)", "encoder-decoder"},
           {R"("is_causal": false)", "an encoder"},
           {R"("text_config": 3)", "text_config"},
           {R"("model_type": null)", "model_type is missing"},
           {R"("hidden_size": null)", "hidden_size is missing"},
           {R"("hidden_size": -256)", "hidden_size"},
           {R"("hidden_size": "256")", "hidden_size"},
           {R"("hidden_size": 256.5)", "hidden_size"},
           {R"("vocab_size": Infinity)", "vocab_size"},
           {R"("num_hidden_layers": 1000000000000)", "num_hidden_layers"},
           {R"("num_attention_heads": 0)", "num_attention_heads"},
           {R"("num_attention_heads": 6)", "head_dim"},
           {R"("num_key_value_heads": 3)", "num_key_value_heads: 3 does not divide"},
           {R"("tie_word_embeddings": "no")", "tie_word_embeddings"},
           {R"("layer_types": ["full_attention"])", "layer_types: 1 entries"},
           {R"("num_hidden_layers": 1, "layer_types": ["hyena"])", "hyena"},
           {R"("num_kv_shared_layers": 4)", "num_kv_shared_layers"},
           {R"("hidden_size_per_layer_input": 256)", "hidden_size_per_layer_input"},
           {R"("block_configs": [{}])", "block_configs"},
           {R"("model_type": "qwen3_moe")", "moe_intermediate_size is missing"},
           {R"("model_type": "nemotron_h", "hybrid_override_pattern": "*?")", "unknown layer '?'"},
           {R"("model_type": "nemotron_h", "hybrid_override_pattern": "*-")", "lists 2 layers"},
           {R"("model_type": "llama4", "intermediate_size_mlp": 8)", "attention_chunk_size is missing"},
           {R"("model_type": "nemotron_h", "hybrid_override_pattern": "E")", "moe_intermediate_size"},
           {R"("torch_dtype": "int8")", "torch_dtype"},
           {R"("quantization_config": {"quant_method": "bitsandbytes"})", "bitsandbytes"},
           {R"("quantization_config": {"quant_algo": "INT3_SQ"})", "INT3_SQ"},
           {R"("quantization_config": {"quant_method": "fp8", "ignore": ["re:("]})", "ignore"},
       }) {
    const std::string text = changes;
    EXPECT_TRUE(refuses([&] { load_with(text); }, named)) << text;
  }
  EXPECT_TRUE(refuses([] { load_with(kDeepSeek, R"("num_experts_per_tok": 9)"); }, "num_experts_per_tok"));
  EXPECT_TRUE(refuses([] { load_with(kDeepSeek, R"("n_group": 5)"); }, "n_group"));
  const std::string huge =
      R"("n_routed_experts": 65536, "moe_intermediate_size": 1048576, "hidden_size": 131072)";
  EXPECT_TRUE(refuses([&] { load_with(kDeepSeek, huge); }, "parameters"));
}

TEST(Config, RefusesWhatIsNoConfig) {
  const testing::ScratchFolder folder;
  EXPECT_TRUE(refuses([&] { load_model(folder.path()); }, "no config.json"));
  EXPECT_TRUE(refuses([&] { load_model(folder.write("a.json", "[1]")); }, "not an object"));
  EXPECT_TRUE(refuses([&] { load_model(folder.write("b.json", "{\n\"a\":")); }, "b.json:2"));
  EXPECT_TRUE(refuses([&] { load_model(folder.write("model.gguf", "GGUF")); }, "not a .json or .toml"));
  folder.write("config.json", kLlama);
  folder.write("hf_quant_config.json", "{}");
  EXPECT_TRUE(refuses([&] { load_model(folder.path()); }, "hf_quant_config.json: quant_algo"));
}

}  // namespace
}  // namespace racktwin
