#include "racktwin/model/tower_file.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/io/builtin_data.hpp"
#include "racktwin/model/family.hpp"
#include "racktwin/model/limits.hpp"
#include "racktwin/model/size_formula.hpp"

namespace racktwin {
namespace {

constexpr int kWidestPatch = 1024;
constexpr int kMostTiles = 1024;
constexpr int kMostMarks = 1 << 16;  // tokens of a tile, or around it
constexpr double kLargestBudget = 1e15;

// What the file itself says, never its base.
std::vector<std::string> own_texts(const BuiltinFile& file, std::string_view key) {
  return Settings::parse(file.text, std::string(file.name)).texts(key);
}

void check_requirements(const Settings& table, const SizeFormulas& sizes) {
  for (const std::string& formula : table.texts("requires")) {
    if (with_origin(table.where("requires"), [&] { return sizes.value_of(formula); }) == 0)
      throw InputError("only {} is understood", formula);
  }
}

// A wrapper such as LLaVA takes its encoder from the file that vision_config's model_type names.
void inherit_encoder(Settings& file, const SizeFormulas& sizes) {
  const std::vector<std::string> encoders = file.texts("encoders");
  if (encoders.empty()) return;
  const Json* type = sizes.find("vision.model_type");
  const auto found = type == nullptr ? encoders.begin()
                                     : std::ranges::find(encoders, *type,
                                                         [](const std::string& name) { return Json(name); });
  if (found == encoders.end()) throw InputError("its encoder {} is not understood", quote(type->dump()));
  file.inherit(open_settings("towers", "tower", *found));
}

bool attends_everywhere(const SizeFormulas& sizes, int layer, int layers, int period) {
  if (const Json* listed = sizes.find("vision.fullatt_block_indexes"))
    return std::find(listed->begin(), listed->end(), layer) != listed->end();
  if (const Json* types = sizes.find("vision.layer_types"); types != nullptr && types->is_array()) {
    if (std::ssize(*types) != layers) throw InputError("vision.layer_types does not list {} layers", layers);
    return (*types)[static_cast<std::size_t>(layer)] == "full_attention";
  }
  return period > 0 && ((layer + 1) % period == 0 || layer + 1 == layers);
}

void read_tower_blocks(const Settings& file, const SizeFormulas& sizes, Tower& tower) {
  const int layers = sizes.whole(file, "layers", 0, kMostLayers);
  const int window = sizes.whole(file, "window", 0, kLongestContext);
  const int period = sizes.whole(file, "full_every", 0, kMostLayers);
  Attention attention{.heads = sizes.whole(file, "heads", 1, kMostHeads),
                      .kv_heads = sizes.whole(file, "kv_heads", 1, kMostHeads),
                      .head_dim = sizes.whole(file, "head_dim", 1, kWidestHead),
                      .qk_norm = sizes.flag(file, "qk_norm"),
                      .causal = false};
  if (const auto flaw = flaw_in(attention)) file.fail(flaw->field, flaw->message);
  const DenseFfn dense{.width = sizes.whole(file, "width", 1, kWidestFfn),
                       .gated = sizes.flag(file, "gated")};
  for (int layer = 0; layer < layers; ++layer) {
    attention.chunked = window > 0 && !attends_everywhere(sizes, layer, layers, period);
    attention.window = attention.chunked ? window : 0;
    tower.blocks.push_back({attention, layer});
    tower.blocks.push_back({dense, layer});
  }
  if (!sizes.flag(file, "biases")) return;
  // Of queries, keys and values; of the way up; and of two ways back and two norms.
  const int each = (attention.heads + 2 * attention.kv_heads) * attention.head_dim +
                   (dense.gated ? 2 : 1) * dense.width + 4 * tower.hidden;
  tower.small_parameters += std::int64_t{layers} * each;
}

void read_projector(const Settings& file, const SizeFormulas& sizes, Tower& tower) {
  constexpr std::size_t kMostProjections = 256;
  for (const Settings& table : file.tables("projector")) {
    const Projection matrix{.inputs = sizes.whole(table, "inputs", 1, kWidestFfn),
                            .outputs = sizes.whole(table, "outputs", 1, kWidestFfn),
                            .merged = table.flag("merged", true)};
    const int copies = table.has("copies") ? sizes.whole(table, "copies", 0, kMostSmall) : 1;
    tower.projector.insert(tower.projector.end(), static_cast<std::size_t>(copies), matrix);
    if (tower.projector.size() > kMostProjections)
      file.fail("projector", fmt::format("give at most {} matrices", kMostProjections));
  }
  if (tower.projector.empty())
    file.fail("projector", R"(this is missing; add such as [{ inputs = "merged", outputs = "text" }])");
  if (!sizes.flag(file, "projector_biases")) return;
  for (const Projection& matrix : tower.projector) tower.small_parameters += matrix.outputs;
}

// From a list of [height, width] in pixels.
std::vector<TileGrid> read_grids(const Settings& table, const SizeFormulas& sizes, int side) {
  for (const std::string& path : table.texts("grids")) {
    const Json* list = sizes.find(path);
    if (list == nullptr) continue;
    const auto tiles = [&](const Json& pair, std::size_t index) {
      const bool is_pair = pair.is_array() && pair.size() == 2 && pair[index].is_number();
      const double count = is_pair ? pair[index].get<double>() / side : 0;
      if (count < 1 || count > kMostTiles || count != std::floor(count) || list->size() > kMostTiles)
        throw InputError("{} is not a short list of sizes in whole tiles of {} pixels", path, side);
      return static_cast<int>(count);
    };
    std::vector<TileGrid> grids;
    for (const Json& pair : *list) grids.push_back({tiles(pair, 0), tiles(pair, 1)});
    return grids;
  }
  return {};
}

PictureRule read_picture_rule(const Settings& table, const SizeFormulas& sizes, int patch) {
  using Kind = PictureRule::Kind;
  check_requirements(table, sizes);
  PictureRule rule{.kind = read_choice<Kind>(table, "rule",
                                             {"square", "round", "round_frames", "pad", "pad_patches",
                                              "pad_side", "pad_rows", "keep_ratio", "fill", "tiles_scale",
                                              "tiles_ratio", "tiles_detail", "tiles_trimmed", "tiles_long"}),
                   .merge = sizes.whole(table, "merge", 1, kMostSmall),
                   .refusal = table.text("refusal")};
  if (!table.has("rule") && rule.refusal.empty()) {
    rule.refusal =
        "how this model's processor counts them is not known; give the tokens as text, or a rule in a model "
        "file "
        "(docs/images.md)";
  }
  const bool is_tiled = rule.kind >= Kind::tiles_scale;
  const bool has_tiles = rule.refusal.empty() && (is_tiled || rule.kind == Kind::square);
  const bool has_side = has_tiles || rule.kind == Kind::pad_patches || rule.kind == Kind::pad_side;
  rule.side = sizes.whole(table, "side", has_side ? patch : 0, kLongestImageSide);
  rule.grids = read_grids(table, sizes, std::max(1, rule.side));
  if (rule.kind == Kind::tiles_trimmed && rule.grids.empty())
    table.fail("rule", "this rule needs a config that lists its grids; use tiles_detail");
  const bool has_budget = rule.kind != Kind::square && rule.kind != Kind::pad_side && rule.grids.empty();
  rule.most = sizes.number(table, "most", has_budget ? 1 : 0, is_tiled ? kMostTiles : kLargestBudget);
  rule.least = sizes.number(table, "least", 0, is_tiled ? std::max(1.0, rule.most) : kLargestBudget);
  rule.tile_tokens = sizes.whole(table, "tile_tokens", has_tiles ? 1 : 0, kLongestContext / 2);
  rule.class_patches = sizes.whole(table, "class_patches", 0, kMostMarks);
  rule.separator_tokens = sizes.whole(table, "separator_tokens", 0, kMostMarks);
  rule.row_tokens = sizes.whole(table, "row_tokens", 0, kMostMarks);
  rule.extra_tokens = sizes.whole(table, "extra_tokens", 0, kMostMarks);
  return rule;
}

FrameRule read_frame_rule(const Settings& table, const SizeFormulas& sizes) {
  return {.least = sizes.whole(table, "least_frames", 1, kMostMarks),
          .most = sizes.whole(table, "most_frames", 0, kLongestContext),
          .longest = Seconds(sizes.number(table, "most_seconds", 0, kLargestBudget)),
          .group = sizes.whole(table, "group", 1, kMostSmall),
          .whole_groups = sizes.flag(table, "whole_groups"),
          .groups_in_piece = sizes.whole(table, "groups_in_piece", 1, kMostMarks),
          .most_in_all = sizes.number(table, "most_in_all", 0, kLargestBudget),
          .stamp_tokens = sizes.whole(table, "stamp_tokens", 0, kMostMarks),
          .digits_per_token = sizes.whole(table, "digits_per_token", 0, kMostSmall),
          .extra_tokens = sizes.whole(table, "clip_tokens", -1, kMostMarks)};
}

// A checkpoint's tower still takes memory where its processor cannot be followed.
void read_or_refuse(PictureRule& rule, std::string_view things, bool is_checkpoint, auto read) {
  try {
    read();
  } catch (const InputError& error) {
    if (!is_checkpoint) throw;
    rule.refusal = error.what();
  }
  if (!rule.refusal.empty()) rule.refusal = fmt::format("{} cannot be counted: {}", things, rule.refusal);
}

ImageProcessor read_processor(const Settings& file, const SizeFormulas& sizes) {
  const Settings images = file.table("images");
  Settings clips = file.table("clips");
  clips.inherit(images);
  ImageProcessor processor{.patch = sizes.whole(file, "patch", 1, kWidestPatch),
                           .patch_frames = sizes.whole(file, "patch_frames", 1, kMostSmall),
                           .assumption = images.text("assumption"),
                           .clip_assumption = clips.text("assumption")};
  const bool is_checkpoint = sizes.find("config") != nullptr;
  read_or_refuse(processor.image, "images", is_checkpoint,
                 [&] { processor.image = read_picture_rule(images, sizes, processor.patch); });
  read_or_refuse(processor.frame, "clips", is_checkpoint, [&] {
    processor.frame = read_picture_rule(clips, sizes, processor.patch);
    processor.clip = read_frame_rule(clips, sizes);
  });
  return processor;
}

}  // namespace

std::optional<Settings> find_tower_file(const std::string& model_type) {
  for (const BuiltinFile& file : builtin_files()) {
    // Searching the text first spares parsing every file.
    if (file.folder != "towers" || file.text.find('"' + model_type + '"') == std::string_view::npos) continue;
    if (std::ranges::count(own_texts(file, "model_types"), model_type) > 0)
      return open_settings("towers", "tower", std::string(file.name));
  }
  return {};
}

std::vector<std::string> tower_names() {
  std::vector<std::string> names;
  for (const BuiltinFile& file : builtin_files()) {
    if (file.folder == "towers" && file.text.find("\ncheckpoint = ") != std::string_view::npos)
      names.emplace_back(file.name);
  }
  return names;
}

Tower read_tower_file(Settings& file, const Json& sources, int text_width) {
  const SizeFormulas sizes(file, sources, text_width);
  inherit_encoder(file, sizes);
  file.inherit(open_settings("towers", "tower", "defaults"));
  check_requirements(file, sizes);

  Tower tower{.hidden = sizes.whole(file, "hidden", 1, kWidestHidden),
              .patch_inputs = sizes.whole(file, "patch_inputs", 1, kWidestFfn),
              .small_parameters = static_cast<std::int64_t>(sizes.number(file, "small_parameters", 0, 1e12))};
  read_tower_blocks(file, sizes, tower);
  read_projector(file, sizes, tower);
  tower.processor = read_processor(file, sizes);
  // These are for other formulas, and for finding the file.
  for (const char* key : {"merge", "merged", "side", "grid", "class_patches", "inner", "output",
                          "model_types", "checkpoint", "implied"})
    file.texts(key);
  return tower;
}

}  // namespace racktwin
