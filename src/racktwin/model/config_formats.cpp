#include "racktwin/model/config_formats.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "racktwin/model/module_patterns.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/model/precision.hpp"

namespace racktwin {
namespace {

constexpr WeightFormat kInt4 = {Format::int4, true};
constexpr int kAwqGroup = 128;  // and GPTQ's
constexpr int kWholeRow = 65'535;

// Model Optimizer's quant_algo.
constexpr auto kAlgorithms = std::to_array<std::pair<std::string_view, WeightFormat>>({
    {"FP8", {Format::fp8}},
    {"FP8_PER_CHANNEL_PER_TOKEN", {Format::fp8}},
    // Engines quantise this one's activations as they run.
    {"FP8_PB_WO", {Format::fp8_block}},
    {"FP8_BLOCK_SCALES", {Format::fp8_block}},
    {"MXFP8", {Format::mxfp8}},
    {"NVFP4", {Format::nvfp4}},
    {"NVFP4_AWQ", {Format::nvfp4}},
    {"W4A16_NVFP4", {Format::nvfp4, true}},
    {"MXFP4", {Format::mxfp4}},
    {"W4A8_MXFP4_FP8", {Format::mxfp4}},
    {"W4A8_MXFP4_MXFP8", {Format::mxfp4}},
    {"W4A16_MXFP4", {Format::mxfp4, true}},
    {"W4A16_AWQ", kInt4},
    {"INT8", {Format::int8}},
    {"INT8_SQ", {Format::int8}},
    {"W8A8_SQ_PER_CHANNEL", {Format::int8}},
    {"INT8_WO", {Format::int8, true}},
    {"W8A16", {Format::int8, true}},
    {"W8A16_GPTQ", {Format::int8, true}},
});

[[noreturn]] void refuse(const Config& settings, std::string_view key, std::string_view what) {
  settings.fail(
      key, fmt::format("{} is not a format that is modelled; name the unquantised model, with --precision",
                       quote(what)));
}

ModulePatterns read_patterns(const Config& settings, std::initializer_list<std::string_view> keys) {
  std::vector<std::string> patterns;
  for (const std::string_view key : keys) {
    const std::vector<std::string> listed = settings.texts(key);
    patterns.insert(patterns.end(), listed.begin(), listed.end());
  }
  return with_origin(settings.where(settings.first_of(keys)), [&] { return ModulePatterns(patterns); });
}

// Gives formats to the weights that are not excluded.
struct Quantiser {
  Model& model;
  const Family::Modules& modules;
  ModulePatterns excluded;

  // Null `targets` means every matrix of the blocks. The head is quantised only where it is named.
  void apply(WeightFormat format, const ModulePatterns* targets = nullptr) const {
    const auto chosen = [&](const std::vector<std::string>& names) {
      return (targets == nullptr || targets->covers(names)) && !excluded.covers(names);
    };
    for (auto* blocks : {&model.blocks, &model.draft_blocks}) {
      for (Block& block : *blocks) {
        for (const Role role : quantisable_roles(block.shape)) {
          if (chosen(module_names(modules, block, role, blocks != &model.blocks)))
            block.formats[role] = format;
        }
      }
    }
    for (const std::string& part : modules.unquantised)
      set_format(model, part, model.formats[Role::embedding]);
    widen_layer_embeddings(model);
    if (targets != nullptr && chosen({"lm_head", "head"})) set_format(model, "head", format);
  }
};

// A group of -1, or none, is a whole row, whose scale is as good as nothing.
WeightFormat read_int4(const Config& settings, int usual_group, bool has_zero_points) {
  const int group =
      settings.equals("group_size", -1) ? kWholeRow : settings.count_or("group_size", kWholeRow, usual_group);
  if (group == traits(Format::int4).block_columns && !has_zero_points) return kInt4;
  return {Format::int4, true, has_zero_points, static_cast<std::uint16_t>(group)};
}

// Engines run FP8 in blocks 32 wide as MXFP8, repeating each scale for its rows (vLLM's DeepseekV4FP8Config).
Format fp8_in_blocks(const Config& settings, std::string_view key) {
  const std::vector<int> sides = settings.counts(key, kWholeRow);
  const bool is_narrow = !sides.empty() && sides.back() == traits(Format::mxfp8).block_columns;
  return is_narrow ? Format::mxfp8 : Format::fp8_block;
}

WeightFormat read_algorithm(const Config& settings) {
  const std::string name = settings.text("quant_algo");
  for (const auto& [known, format] : kAlgorithms) {
    if (same_name(name, known))
      return format == kInt4 ? read_int4(settings, kAwqGroup, settings.is_on("has_zero_point")) : format;
  }
  refuse(settings, "quant_algo", name);
}

// One of compressed-tensors' config_groups.
WeightFormat read_scheme(const Config& group) {
  const Config weights = group.child("weights");
  const std::string type = fmt::format("{}{}", weights.text("type", "int"), weights.count("num_bits", 64));
  const bool weight_only = !group.has("input_activations");
  const bool microscaled = weights.equals("group_size", traits(Format::mxfp4).block_columns);
  if (type == "float4") return {microscaled ? Format::mxfp4 : Format::nvfp4, weight_only};
  if (type == "float8" && weights.has("block_structure"))
    return {fp8_in_blocks(weights, "block_structure"), weight_only};
  if (type == "float8") return {microscaled ? Format::mxfp8 : Format::fp8, weight_only};
  if (type == "int8") return {Format::int8, weight_only};
  if (type != "int4") refuse(weights, "num_bits", type);
  return read_int4(weights, kWholeRow, weights.has("symmetric") && !weights.is_on("symmetric"));
}

void read_compressed_tensors(const Config& settings, const Quantiser& quantiser) {
  if (!settings.has("config_groups") && !settings.has("kv_cache_scheme"))
    settings.fail_missing("config_groups");
  // A group that names its modules wins over one that takes every Linear.
  for (const bool general : {true, false}) {
    for (const auto& [name, group] : settings.children("config_groups")) {
      const std::vector<std::string> targets = group.texts("targets");
      if (general != (targets.empty() || std::ranges::count(targets, "Linear") > 0)) continue;
      const ModulePatterns named = read_patterns(group, {"targets"});
      quantiser.apply(read_scheme(group), general ? nullptr : &named);
    }
  }
}

void read_cache_format(const Config& settings, Model& model) {
  const auto key = settings.first_of({"kv_cache_quant_algo", "kv_cache_scheme"});
  const std::string name = settings.has_child(key)
                               ? fmt::format("fp{}", settings.child(key).count("num_bits", 64))
                               : lower_case(settings.text(key, ""));
  if (name == "fp8" || name == "fp4" || name == "nvfp4") model.cache_format = parse_format(name);
}

void read_method(const Config& settings, const Family::Modules& modules, Model& model) {
  const std::string method = lower_case(settings.text("quant_method"));
  if (method.starts_with("modelopt")) {
    if (settings.has("config_groups") && !settings.has("quant_algo")) settings.fail_missing("quant_algo");
    return;
  }
  // Beside quant_algo, `ignore` belongs to that second quantisation.
  const Quantiser quantiser{model, modules,
                            settings.has("quant_algo")
                                ? read_patterns(settings, {"modules_to_not_convert", "ignored_layers"})
                                : read_patterns(settings, {"modules_to_not_convert", "ignored_layers",
                                                           "ignore", "exclude_modules"})};
  if (method == "fp8" || method == "fbgemm_fp8") {
    quantiser.apply(
        {settings.has("weight_block_size") ? fp8_in_blocks(settings, "weight_block_size") : Format::fp8});
  } else if (method == "mxfp4" || method == "mxfp8") {
    quantiser.apply({parse_format(method)});
  } else if (method == "awq" || method == "gptq") {
    const int bits = settings.count_or("bits", 64, 4);
    if (bits != 4 && bits != 8) refuse(settings, "bits", fmt::format("int{}", bits));
    quantiser.apply(bits == 4 ? read_int4(settings, kAwqGroup, true) : WeightFormat{Format::int8, true});
  } else if (method == "w8a8_int8" || method == "blockwise_int8") {
    quantiser.apply({Format::int8});
  } else if (same_name(method, "compressed-tensors")) {
    read_compressed_tensors(settings, quantiser);
  } else {
    refuse(settings, "quant_method", method);
  }
}

Format read_dtype(const Config& config, std::string_view key) {
  const std::string name = config.text(key, "bfloat16");
  return with_origin(config.where(key), [&] { return parse_format(name); });
}

}  // namespace

void read_formats(const Config& config, const Family::Modules& modules, Model& model) {
  const auto dtype_key = config.first_of({"dtype", "torch_dtype"});
  const Format dtype = read_dtype(config, dtype_key);
  if (traits(dtype).element_bits < 16) config.fail(dtype_key, "give bfloat16, float16 or float32");
  set_every_format(model, dtype);

  const auto key = config.first_of({"quantization_config", "compression_config"});
  const std::optional<Config> settings = config.has(key) ? std::optional(config.child(key)) : std::nullopt;
  const bool has_algorithm = settings && settings->has("quant_algo");
  if (settings && (settings->has("quant_method") || !has_algorithm)) read_method(*settings, modules, model);
  const Config& holder = settings && settings->has("expert_dtype") ? *settings : config;
  if (holder.has("expert_dtype")) {
    // These FP4 experts have a power-of-two scale for every 32 weights.
    const std::string name = holder.text("expert_dtype");
    const Format format = name == "fp4"   ? Format::mxfp4
                          : name == "fp8" ? model.recipe.fp8
                                          : read_dtype(holder, "expert_dtype");
    set_format(model, "experts", {format});
  }
  if (settings) read_modelopt_formats(*settings, modules, model);
}

void read_modelopt_formats(const Config& settings, const Family::Modules& modules, Model& model) {
  read_cache_format(settings, model);
  if (!settings.has("quant_algo")) return;
  const Quantiser quantiser{model, modules, read_patterns(settings, {"exclude_modules", "ignore"})};
  if (!same_name(settings.text("quant_algo"), "MIXED_PRECISION")) {
    quantiser.apply(read_algorithm(settings));
    return;
  }
  settings.need("quantized_layers");
  std::map<WeightFormat, std::vector<std::string>> layers;
  for (const auto& [name, layer] : settings.children("quantized_layers"))
    layers[read_algorithm(layer)].push_back(name);
  for (const auto& [format, names] : layers) {
    const ModulePatterns targets(names);
    quantiser.apply(format, &targets);
  }
}

}  // namespace racktwin
