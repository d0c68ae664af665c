#include "racktwin/calibration/kernel_rows.hpp"

#include <algorithm>

#include "racktwin/calibration/kernel_routing.hpp"
#include "racktwin/core/random.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/table_reader.hpp"

namespace racktwin {
namespace {

constexpr int kLargestSize = 1 << 22;

// The current row of a table. Every size that is read goes into the hash that decides what is held out.
class Cells {
 public:
  explicit Cells(const std::string& path) : table_(path, {"system", "engine", "time_us"}) {}

  bool next() {
    hash_ = 0;
    return table_.next();
  }
  const std::string& text(std::string_view name) { return table_.text(column(name)); }
  bool holds(std::string_view name, std::string_view part) {
    return text(name).find(part) != std::string::npos;
  }
  int size(std::string_view name, int least = 1, int most = kLargestSize) {
    const auto value = table_.count(column(name), least, most);
    hash_ = Random::mix(hash_ + value + 1);
    return static_cast<int>(value);
  }
  Format format(std::string_view name) {
    const std::string& written = text(name);
    const auto known = formats_.find(written);
    return known != formats_.end() ? known->second : formats_[written] = parse_format(written);
  }
  Seconds time() {
    const double microseconds = table_.number(column("time_us"));
    if (!(microseconds > 0)) throw InputError("time_us must be above zero");
    return microseconds * kMicrosecond;
  }
  bool held_out() const { return hash_ % 5 == 0; }
  std::string where() const { return table_.where(); }

  BenchmarkRouting routing;

 private:
  TableReader::Column column(std::string_view name) {
    for (const auto& [known, column] : columns_) {
      if (known == name) return column;
    }
    return columns_.emplace_back(name, table_.column(name)).second;
  }

  TableReader table_;
  std::vector<std::pair<std::string_view, TableReader::Column>> columns_;
  std::map<std::string, Format> formats_;
  std::uint64_t hash_ = 0;
};

// In decode tables `isl` is 1. In both kinds `step` is the cached length.
Sequences read_batch(Cells& cells) {
  return {1.0 * cells.size("batch_size"), 1.0 * cells.size("isl"), 1.0 * cells.size("step", 0)};
}

void read_gemm(Cells& cells, const Gpu& gpu, KernelRow& row) {
  const GemmShape shape{
      1.0 * cells.size("m"), cells.size("n"), cells.size("k"), {cells.format("gemm_dtype")}};
  row.call = shape;
  row.key.format = weight_key(gpu, shape.weights);
  // These were timed outside a CUDA graph: the smallest takes 60 to 270 us of host time.
  row.served = row.key.libraries != "vllm" || shape.weights.format != Format::fp8_block;
}

WeightFormat expert_weights(Cells& cells) {
  const std::string& name = cells.text("moe_dtype");
  if (name == "w4a16_mxfp4") return {Format::mxfp4, true};
  if (name == "w4a8_mxfp4_mxfp8") return {Format::mxfp4};
  if (name == "int4_wo") return {Format::int4};
  return {cells.format("moe_dtype")};
}

void read_experts(Cells& cells, const Gpu& gpu, KernelRow& row) {
  constexpr int kMostExperts = 4096;
  const int tokens = cells.size("num_tokens", 1, kLargestSize / 64);
  ExpertSpread spread{.experts = cells.size("num_experts", 1, kMostExperts)};
  spread.top_k = cells.size("topk", 1, spread.experts);
  spread.ranks = cells.size("moe_ep_size", 1, spread.experts);
  ExpertShape shape{.hidden = cells.size("hidden_size"), .width = cells.size("inter_size")};
  // The table does not say which experts have two matrices. They are Nemotron 3's, known by these sizes.
  shape.gated = spread.top_k != 22 && shape.width != 1856;
  shape.width /= cells.size("moe_tp_size");
  shape.weights = expert_weights(cells);
  const std::string& routing = cells.text("distribution");
  if (routing == "balanced") {
    shape.load = BenchmarkRouting::balanced(spread, tokens);
  } else if (routing == "power_law_1.01" || routing == "power_law_1.2") {
    shape.load = cells.routing.power_law(spread, tokens, routing.ends_with("1.2") ? 1.2 : 1.01);
  } else {
    throw InputError("distribution {} is not known to the fitter", quote(routing));
  }
  row.call = shape;
  row.key.format = weight_key(gpu, shape.weights);
  const auto from = [&](std::string_view source) { return cells.holds("kernel_source", source); };
  if (from("min_latency")) row.key.kind = "low_latency_experts";
  // Portable kernels, which take the few shapes and activations that the tuned ones refuse.
  row.served = !from("situ_as_silu") &&
               (gpu.generation < Generation::blackwell || (!from("triton") && !from("flashinfer_cutlass")));
}

void read_attention(Cells& cells, const Gpu&, KernelRow& row) {
  AttentionShape shape{read_batch(cells), cells.size("num_heads"), cells.size("num_key_value_heads")};
  shape.key_dim = shape.value_dim = cells.size("head_dim");
  shape.window = cells.size("window_size", 0);
  shape.cache = cells.format("kv_cache_dtype");
  row.call = shape;
  row.key.format = name_of(shape.cache);
  // Triton takes the few head widths that the tuned kernels refuse.
  row.served = !cells.holds("kernel_source", "triton");
}

void read_latent(Cells& cells, const Gpu&, KernelRow& row) {
  const Sequences batch = read_batch(cells);
  const int heads = cells.size("num_heads");
  const Format cache = cells.format("kv_cache_dtype");
  row.key.format = name_of(cache);
  if (row.phase == Phase::decode) {
    row.call = LatentShape{batch, heads, 576, 512, cache};
    return;
  }
  row.call = AttentionShape{batch, heads, heads, 192, 128, 0, cache};
  // These take three times as long as the same library's ordinary prefill, as the decode form would.
  row.served = cells.text("kernel_source") != "flash_attention";
}

void read_scan(Cells& cells, KernelRow& row, Recurrent::Rule rule) {
  constexpr int kMost = 1024;
  const Recurrent block{rule,
                        cells.size("num_v_heads", 1, kMost),
                        cells.size("head_v_dim", 1, kMost),
                        cells.size("num_k_heads", 1, kMost),
                        cells.size("head_k_dim", 1, kMost),
                        cells.size("d_conv")};
  const bool one_token = cells.text("phase") == "generation";
  row.phase = one_token || cells.text("phase") == "verify" ? Phase::decode : Phase::prefill;
  const double sequences = cells.size("batch_size");
  row.call = ScanShape{{sequences, one_token ? 1.0 : cells.size("seq_len"), 0}, block};
  row.key.kind = cells.holds("kernel_source", "conv1d") ? "convolution" : "recurrence";
  row.key.kind += row.phase == Phase::decode ? "_decode" : "_prefill";
  row.key.format = "bf16";
}

void read_gated_delta(Cells& cells, const Gpu&, KernelRow& row) {
  read_scan(cells, row, Recurrent::Rule::gated_delta);
  // Its largest convolutions are timed at several times the bandwidth of HBM.
  row.served = !(row.key.libraries == "trtllm" && row.key.kind.starts_with("convolution"));
}

void read_kimi_delta(Cells& cells, const Gpu&, KernelRow& row) {
  read_scan(cells, row, Recurrent::Rule::kimi_delta);
  // The smallest takes a millisecond, which is the host's.
  row.served = !(row.key.libraries == "vllm" && row.key.kind == "convolution_prefill");
  row.key.kind.insert(0, "per_channel_");
  row.fused = cells.holds("kernel_source", "fused_kda_decode") || cells.holds("kernel_source", "kda_fused");
}

// A row times `num_sites` calls: a layer's attention and its feed-forward each have one.
void read_streams(Cells& cells, const Gpu&, KernelRow& row) {
  const StreamsShape shape{1.0 * cells.size("num_tokens"), cells.size("hidden_size"),
                           cells.size("hc_mult", 1, 64), cells.text("op_name") == "post"};
  row.call = shape;
  row.time = row.time / cells.size("num_sites");
  row.key.kind = shape.writes ? "streams_write" : "streams_read";
  row.key.format = "bf16";
}

void read_encoder(Cells& cells, const Gpu&, KernelRow& row) {
  EncoderShape shape{1.0 * cells.size("batch_size"), 1.0 * cells.size("isl")};
  shape.heads = shape.kv_heads = cells.size("num_heads");
  shape.key_dim = shape.value_dim = cells.size("head_dim");
  row.call = shape;
  if (!shape.is_aligned()) row.key.kind += "_unaligned";
  row.key.format = name_of(cells.format("attn_dtype"));
}

void read_block(Cells& cells, KernelRow& row, int ratio, bool indexed) {
  const BlockSetup setup{.model = cells.text("model"),
                         .batch = read_batch(cells),
                         .heads = cells.size("num_heads", 1, 1024),
                         .ratio = ratio,
                         .indexed = indexed,
                         .weights = {cells.format("gemm_type")},
                         .cache = cells.format("kv_cache_dtype")};
  row.call = block_call(setup);
  row.key.format = name_of(setup.cache);
}

void read_sparse(Cells& cells, const Gpu&, KernelRow& row) {
  read_block(cells, row, 1, !cells.holds("op_name", "skip_indexer"));
  // Short prompts take ordinary attention, which is fitted from its own table.
  row.served = !cells.holds("kernel_source", "dense_mha");
}

void read_compressed(Cells& cells, const Gpu&, KernelRow& row) {
  read_block(cells, row, cells.size("compress_ratio"), cells.holds("op_name", "csa"));
}

void read_block_sparse(Cells& cells, const Gpu&, KernelRow& row) {
  constexpr int kLargestGraph = 256;
  read_block(cells, row, 1, true);
  const auto* sparse = std::get_if<BlockSparseShape>(&std::get<BlockCall>(row.call).attention);
  if (sparse == nullptr) throw InputError("this model has no block-sparse attention");
  const AttentionShape& shape = sparse->attention;
  // TensorRT-LLM's prefill is the host's time, up to half a second. It shards its index heads only with
  // fuse_qkv_index_projection (TensorRT-LLM#18205), and four of them on one KV head take another kernel.
  if (cells.holds("kernel_source", "msa_fmha")) {
    row.served = row.phase == Phase::decode;
    if (row.served && shape.kv_heads == 1) row.key.kind = "block_unsharded_index_decode";
  }
  if (row.key.libraries == "sglang" && row.phase == Phase::decode)
    row.served = shape.batch.sequences <= kLargestGraph;
}

struct Table {
  std::string name;
  std::vector<std::string_view> files;
  Phase phase;
  void (*read)(Cells&, const Gpu&, KernelRow&);
};

const std::vector<Table>& tables() {
  static const std::vector<Table> all = {
      {"gemm", {"gemm"}, Phase::decode, read_gemm},
      {"experts", {"moe"}, Phase::decode, read_experts},
      {"attention_decode", {"attention_decode"}, Phase::decode, read_attention},
      {"attention_prefill", {"attention_prefill"}, Phase::prefill, read_attention},
      {"latent_decode", {"mla_decode"}, Phase::decode, read_latent},
      {"latent_prefill", {"mla_prefill"}, Phase::prefill, read_latent},
      {"scan", {"gated_delta"}, Phase::decode, read_gated_delta},
      {"sparse_decode", {"dsa_block_decode"}, Phase::decode, read_sparse},
      {"sparse_prefill", {"dsa_block_prefill"}, Phase::prefill, read_sparse},
      {"compressed_decode", {"csa_block_decode", "hca_block_decode"}, Phase::decode, read_compressed},
      {"compressed_prefill", {"csa_block_prefill", "hca_block_prefill"}, Phase::prefill, read_compressed},
      {"block_sparse_decode", {"msa_block_decode"}, Phase::decode, read_block_sparse},
      {"block_sparse_prefill", {"msa_block_prefill"}, Phase::prefill, read_block_sparse},
      {"kimi_delta", {"kda"}, Phase::decode, read_kimi_delta},
      {"streams", {"hyper_connections"}, Phase::decode, read_streams},
      {"encoder_attention", {"encoder_attention"}, Phase::prefill, read_encoder},
  };
  return all;
}

void read_file(const std::string& path, const Table& table, std::vector<MeasuredGpu>& gpus) {
  Cells cells(path);
  while (cells.next()) {
    const auto measured = std::ranges::find(gpus, cells.text("system"), &MeasuredGpu::system);
    if (measured == gpus.end()) continue;
    KernelRow row{.key = {cells.text("engine"), table.name}, .phase = table.phase};
    try {
      row.time = cells.time();
      table.read(cells, measured->gpu, row);
    } catch (const InputError& error) {
      if (std::string_view(error.what()).starts_with(path)) throw;
      throw InputError("{}: {}", cells.where(), error.what());
    }
    row.held_out = cells.held_out();
    measured->rows.push_back(std::move(row));
  }
}

bool within(double value, double least, double most) {
  return least <= value && value <= most;
}

struct IsTypical {
  Phase phase;

  bool fits_a_step(const Sequences& batch) const {
    return batch.sequences * batch.queries <= 32768 && (phase == Phase::decode || batch.queries >= 512);
  }
  bool operator()(const Sequences& batch) const {
    return fits_a_step(batch) && within(batch.cached + batch.queries, 512, 17000);
  }
  bool operator()(const GemmShape& shape) const {
    return within(shape.outputs, 512, 16384) && within(shape.inputs, 512, 16384);
  }
  bool operator()(const ExpertShape& shape) const {
    return within(shape.width, 128, 3072) && shape.load.choices >= 4 * shape.load.tokens;
  }
  // Grouped queries, or latent attention expanded for every head.
  bool operator()(const AttentionShape& shape) const {
    const bool grouped = within(1.0 * shape.heads / shape.kv_heads, 4, 16) && shape.key_dim <= 256;
    return (*this)(shape.batch) && (shape.key_dim > shape.value_dim ? shape.heads >= 8 : grouped);
  }
  bool operator()(const LatentShape& shape) const { return (*this)(shape.batch) && shape.heads >= 8; }
  bool operator()(const ScanShape& shape) const { return fits_a_step(shape.batch); }
  bool operator()(const SparseShape& shape) const { return (*this)(shape.latent); }
  bool operator()(const BlockSparseShape& shape) const { return (*this)(shape.attention); }
  bool operator()(const BlockCall& block) const { return std::visit(*this, block.attention); }
  bool operator()(const StreamsShape& shape) const { return shape.tokens <= 32768; }
  bool operator()(const EncoderShape& shape) const {
    return within(shape.patches, 64, 17000) && within(shape.pieces * shape.patches, 512, 65536);
  }
};

}  // namespace

bool is_typical(const KernelRow& row) {
  return std::visit(IsTypical{row.phase}, row.call);
}

std::vector<MeasuredGpu> measured_gpus() {
  std::vector<MeasuredGpu> gpus;
  for (const std::string& name : system_names()) gpus.push_back({name, load_system(name).gpu, {}});
  std::erase_if(gpus, [](const MeasuredGpu& each) { return each.gpu.software != Software::cuda; });
  return gpus;
}

std::vector<std::string> kernel_tables() {
  std::vector<std::string> names;
  for (const Table& table : tables()) names.push_back(table.name);
  return names;
}

void read_kernel_table(const std::string& folder, const std::string& table, std::vector<MeasuredGpu>& gpus) {
  const Table& found = tables()[find_name("kernel table", table, kernel_tables())];
  for (MeasuredGpu& each : gpus) each.rows.clear();
  for (const std::string_view file : found.files)
    read_file(fmt::format("{}/{}.csv.gz", folder, file), found, gpus);
}

}  // namespace racktwin
