#include "racktwin/model/tensors.hpp"

#include <algorithm>
#include <map>
#include "racktwin/model/tower.hpp"

namespace racktwin {
namespace {

using Tensors = std::vector<TensorShape>;

// Unless its heads choose for themselves, a weight for each of them comes with the keys.
void add_indexer(Tensors& tensors, const Indexer& indexer, int query_inputs, int key_vectors, int hidden) {
  if (!indexer.runs()) return;
  const int keys = indexer.shares_keys ? 0 : key_vectors * indexer.head_dim;
  tensors.push_back({Role::index_query, indexer.heads * indexer.head_dim, query_inputs});
  tensors.push_back({Role::index_key, keys + (indexer.block > 1 ? 0 : indexer.heads), hidden});
  if (indexer.block > 1) tensors.push_back({Role::index_query_norm, indexer.head_dim, 1});
  if (indexer.keeps_keys()) tensors.push_back({Role::index_norm, indexer.head_dim, 1});
}

Tensors own_tensors(const Attention& block, int hidden) {
  const int queries = block.heads * block.head_dim;
  const int keys = block.kv_heads * block.head_dim;
  const int results = block.heads * block.value_width();
  const bool projects_keys = block.keys != Attention::Keys::earlier_layer;
  Tensors tensors = {{Role::query, queries, hidden}};
  if (projects_keys) tensors.push_back({Role::key, keys, hidden});
  if (projects_keys && !block.shared_kv)
    tensors.push_back({Role::value, block.kv_heads * block.value_width(), hidden});
  if (block.output_gate)
    tensors.push_back({Role::attention_gate, block.gates_whole_heads ? block.heads : results, hidden});
  if (block.qk_norm)
    tensors.push_back({Role::query_norm, block.norm_spans_heads ? queries : block.head_dim, 1});
  if (block.qk_norm) tensors.push_back({Role::key_norm, block.norm_spans_heads ? keys : block.head_dim, 1});
  if (block.sinks) tensors.push_back({Role::sinks, block.heads, 1});
  tensors.push_back({Role::attention_output, hidden, results});
  add_indexer(tensors, block.indexer, hidden, 1, hidden);
  return tensors;
}

Tensors own_tensors(const LatentAttention& block, int hidden) {
  const int queries = block.heads * (block.nope_dim + block.rope_dim);
  Tensors tensors = {{Role::kv_down, block.kv_rank + block.rope_dim, hidden},
                     {Role::key_norm, block.kv_rank, 1},
                     {Role::kv_up, block.heads * (block.nope_dim + block.value_dim), block.kv_rank},
                     {Role::attention_output, hidden, block.heads * block.value_dim}};
  if (block.query_rank > 0) {
    tensors.push_back({Role::query_down, block.query_rank, hidden});
    tensors.push_back({Role::query_norm, block.query_rank, 1});
    tensors.push_back({Role::query_up, queries, block.query_rank});
  } else {
    tensors.push_back({Role::query, queries, hidden});
  }
  if (block.output_gate) tensors.push_back({Role::attention_gate, block.heads * block.value_dim, hidden});
  // Pooled keys come with a gate.
  add_indexer(tensors, block.indexer, block.query_rank > 0 ? block.query_rank : hidden,
              block.indexer.pool > 1 ? 2 : 1, hidden);
  if (block.indexer.keeps_keys() && block.indexer.pool > 1)
    tensors.push_back({Role::index_bias, block.indexer.pool, block.indexer.head_dim});
  return tensors;
}

Tensors own_tensors(const CompressedAttention& block, int hidden) {
  const int queries = block.heads * block.head_dim;
  const int grouped = block.output_groups * block.output_rank;
  // A compressor projects a value and a gate, for each entry that a token is in.
  const int compressor_vectors = (block.ratio > 1 ? 2 : 1) * block.overlap();
  Tensors tensors = {{Role::query_down, block.query_rank, hidden},
                     {Role::query_norm, block.query_rank, 1},
                     {Role::query_up, queries, block.query_rank},
                     {Role::kv_down, block.head_dim, hidden},
                     {Role::key_norm, block.head_dim, 1},
                     {Role::sinks, block.heads, 1},
                     {Role::output_down, grouped, queries / block.output_groups},
                     {Role::attention_output, hidden, grouped}};
  if (block.compresses()) tensors.push_back({Role::compressor, compressor_vectors * block.head_dim, hidden});
  if (block.compresses()) tensors.push_back({Role::compressor_norm, block.head_dim, 1});
  if (block.compresses() && block.ratio > 1)
    tensors.push_back({Role::compressor_bias, block.ratio, block.overlap() * block.head_dim});
  add_indexer(tensors, block.indexer, block.query_rank, compressor_vectors, hidden);
  if (block.indexer.keeps_keys() && block.ratio > 1)
    tensors.push_back({Role::index_bias, block.ratio, block.overlap() * block.indexer.head_dim});
  return tensors;
}

// Beside the convolution's channels.
int recurrent_gates(const Recurrent& block) {
  switch (block.rule) {
    case Recurrent::Rule::gated_delta:
      return block.width() + 2 * block.heads;
    case Recurrent::Rule::mamba2:
      return block.width() + block.heads;
    case Recurrent::Rule::kimi_delta:
      return (block.full_rank_gate ? block.width() : 0) + block.heads;
    case Recurrent::Rule::mamba:
      return block.width();
    case Recurrent::Rule::convolution:
      break;
  }
  return 2 * block.width();
}

Tensors own_tensors(const Recurrent& block, int hidden) {
  const int width = block.width();
  Tensors tensors = {{Role::recurrent_input, block.conv_channels() + recurrent_gates(block), hidden},
                     {Role::convolution, block.conv_channels(), block.conv_kernel},
                     {Role::recurrent_output, hidden, width}};
  if (block.rule == Recurrent::Rule::kimi_delta) {
    const int gates = block.full_rank_gate ? 1 : 2;
    tensors.push_back({Role::decay_down, gates * block.gate_rank, hidden});
    tensors.push_back({Role::decay_up, gates * width, block.gate_rank});
  } else if (block.rule == Recurrent::Rule::mamba) {
    // B and C come with the step's low rank, and the matrix A with its projection.
    tensors.push_back({Role::decay_down, block.gate_rank + 2 * block.state_dim, width});
    tensors.push_back({Role::decay_up, width, block.gate_rank + block.state_dim});
  }
  if (block.rule == Recurrent::Rule::mamba || block.rule == Recurrent::Rule::convolution) return tensors;
  const bool is_mamba = block.rule == Recurrent::Rule::mamba2;
  tensors.push_back({Role::decay_rate, block.heads, 1});
  tensors.push_back({Role::decay_bias, block.rule == Recurrent::Rule::kimi_delta ? width : block.heads, 1});
  tensors.push_back({Role::recurrent_norm, is_mamba ? width : block.head_dim, 1});
  if (is_mamba) tensors.push_back({Role::skip, block.heads, 1});
  return tensors;
}

Tensors own_tensors(const Lookup& block, int hidden) {
  const int read = block.reads * block.width;
  // A row found by its id is gated by the stream, and joined by a projection of the embedding.
  const TensorShape gate = block.ngram > 1 ? TensorShape{Role::lookup_gate, block.keys * hidden, read}
                                           : TensorShape{Role::lookup_gate, 2 * read, hidden};
  return {{Role::lookup_table, block.rows, block.width}, gate, {Role::lookup_output, hidden, read}};
}

Tensors own_tensors(const DenseFfn& block, int hidden) {
  Tensors tensors = {{Role::up, block.width, hidden}, {Role::down, hidden, block.width}};
  if (block.gated) tensors.push_back({Role::gate, block.width, hidden});
  return tensors;
}

Tensors own_tensors(const Experts& block, int hidden) {
  const int inputs = block.latent_dim > 0 ? block.latent_dim : hidden;
  Tensors tensors;
  if (block.shared_width > 0) tensors = own_tensors(DenseFfn{block.shared_width, block.gated}, hidden);
  if (block.shared_gate) tensors.push_back({Role::shared_gate, 1, hidden});
  tensors.push_back({Role::router, block.count, hidden});
  if (block.routing.biased) tensors.push_back({Role::router_bias, block.count, 1});
  if (block.gated) tensors.push_back({Role::expert_gate, block.width, inputs, block.count});
  tensors.push_back({Role::expert_up, block.width, inputs, block.count});
  tensors.push_back({Role::expert_down, inputs, block.width, block.count});
  if (block.latent_dim > 0) tensors.push_back({Role::latent_down, inputs, hidden});
  if (block.latent_dim > 0) tensors.push_back({Role::latent_up, hidden, inputs});
  return tensors;
}

bool runs_beside_dense(const BlockShape& shape) {
  const auto* experts = std::get_if<Experts>(&shape);
  return experts != nullptr && experts->beside_dense;
}

// As Gemma 4 has them.
void add_output_norms(Tensors& tensors, const BlockShape& shape, const Model& model) {
  tensors.push_back({Role::output_norm, model.hidden, 1});
  const auto* experts = std::get_if<Experts>(&shape);
  const bool ends_layer = experts != nullptr || (std::holds_alternative<DenseFfn>(shape) &&
                                                 !runs_beside_dense(model.blocks.back().shape));
  if (ends_layer) tensors.push_back({Role::layer_scale, 1, 1});
  if (!runs_beside_dense(shape)) return;
  tensors.push_back({Role::joint_norm, model.hidden, 1});
  tensors.push_back({Role::expert_scales, experts->count, 1});
  if (experts->shared_width == 0) tensors.push_back({Role::router_norm, model.hidden, 1});
}

double indexed_width(const Indexer& indexer) {
  return indexer.keeps_keys() ? 1.0 * indexer.head_dim / indexer.pool : 0;
}

CacheShape own_cache(const Attention& block, Bytes value) {
  if (!block.keeps_cache()) return {};
  const Bytes token =
      (1.0 * block.kv_heads * (block.head_dim + block.value_width()) + indexed_width(block.indexer)) * value;
  return block.window > 0 ? CacheShape{.per_window_token = token, .window = block.window}
                          : CacheShape{.per_token = token};
}

CacheShape own_cache(const LatentAttention& block, Bytes value) {
  return {.per_token = (block.kv_rank + block.rope_dim + indexed_width(block.indexer)) * value};
}

CacheShape own_cache(const CompressedAttention& block, Bytes value) {
  const Bytes entry = (block.head_dim + indexed_width(block.indexer)) * value;
  return {.per_token = block.compresses() ? entry / block.ratio : Bytes(),
          .per_window_token = block.head_dim * value,
          .window = block.window};
}

CacheShape own_cache(const Recurrent& block, Bytes /*value*/) {
  const Bytes state = bytes_per_element(Format::fp32) * block.heads * block.head_dim * block.state_dim;
  return {.fixed = state + bytes_per_element(Format::bf16) * block.conv_channels() * (block.conv_kernel - 1)};
}

CacheShape own_cache(const auto& /*feed_forward*/, Bytes /*value*/) {
  return {};
}

// Calls `visit(tensor, format, block)` for all but the draft layer. `block` is null for the model's own.
template <typename Visit>
void for_each_tensor(const Model& model, Visit visit) {
  for (const TensorShape& tensor : tensors_of(model)) visit(tensor, model.formats[tensor.role], nullptr);
  for (const Block& block : model.blocks) {
    for (const TensorShape& tensor : tensors_of(block.shape, model)) {
      visit(tensor, block.formats[tensor.role], &block);
    }
  }
}

}  // namespace

std::vector<TensorShape> tensors_of(const BlockShape& shape, int hidden) {
  Tensors tensors = std::visit([&](const auto& block) { return own_tensors(block, hidden); }, shape);
  tensors.push_back({Role::input_norm, hidden, 1});
  return tensors;
}

std::vector<TensorShape> tensors_of(const BlockShape& shape, const Model& model) {
  Tensors tensors = tensors_of(shape, model.hidden);
  const int streams = model.residual_streams;
  if (model.output_norms) add_output_norms(tensors, shape, model);
  if (const auto* experts = std::get_if<Experts>(&shape); experts != nullptr && experts->routing.hashed)
    tensors.push_back({Role::expert_table, model.vocabulary, experts->top_k});
  if (streams > 1) tensors.push_back({Role::stream_mix, streams * (streams + 2), streams * model.hidden});
  if (streams > 1) tensors.push_back({Role::stream_bias, streams * (streams + 2) + 3, 1});
  return tensors;
}

std::vector<TensorPart> input_parts(const Recurrent& block) {
  const bool is_kimi = block.rule == Recurrent::Rule::kimi_delta;
  return {{"q", block.groups, block.state_dim},
          {"k", block.groups, block.state_dim},
          {"v", block.heads, block.head_dim},
          {"b", block.heads, block.rule == Recurrent::Rule::mamba2 ? 0 : 1},
          {"a", block.heads, is_kimi ? 0 : 1},
          {"z", block.heads, is_kimi && !block.full_rank_gate ? 0 : block.head_dim}};
}

std::vector<TensorShape> tensors_of(const Model& model) {
  if (model.joined_states > 0) {
    Tensors own = {{Role::draft_input, model.hidden, model.joined_states * model.hidden},
                   {Role::final_norm, model.hidden, 1}};
    if (model.draft_vocabulary > 0) own.push_back({Role::head, model.draft_vocabulary, model.hidden});
    return own;
  }
  Tensors own = {{Role::embedding, model.vocabulary, model.hidden}, {Role::final_norm, model.hidden, 1}};
  if (!model.tied_embeddings) own.push_back({Role::head, model.vocabulary, model.hidden});
  if (const int streams = model.residual_streams; streams > 1) {
    own.push_back({Role::stream_mix, streams, streams * model.hidden});
    own.push_back({Role::stream_bias, streams + 1, 1});
  }
  return own;
}

Bytes CacheShape::at(double tokens) const {
  return per_token * tokens + per_window_token * std::min<double>(tokens, window) + fixed;
}

CacheShape cache_of(const BlockShape& shape, Format cache_format) {
  return std::visit([&](const auto& block) { return own_cache(block, bytes_per_element(cache_format)); },
                    shape);
}

std::int64_t parameters(const Tower& tower) {
  std::int64_t total = tower.small_parameters + std::int64_t{tower.hidden} * tower.patch_inputs;
  for (const Block& block : tower.blocks) {
    for (const TensorShape& tensor : tensors_of(block.shape, tower.hidden)) total += tensor.elements();
  }
  for (const Projection& each : tower.projector) total += std::int64_t{each.outputs} * each.inputs;
  return total;
}

std::int64_t parameters(const Model& model) {
  std::int64_t total = model.small_parameters;
  for_each_tensor(model,
                  [&](const TensorShape& tensor, WeightFormat, const Block*) { total += tensor.elements(); });
  return total;
}

std::int64_t active_parameters(const Model& model) {
  std::int64_t total = model.small_parameters;
  for_each_tensor(model, [&](TensorShape tensor, WeightFormat, const Block* block) {
    if (tensor.copies > 1) tensor.copies = std::get<Experts>(block->shape).top_k;
    if (tensor.role == Role::lookup_table) tensor.outputs = std::get<Lookup>(block->shape).reads;
    total += tensor.elements();
  });
  return total;
}

Bytes weight_bytes(const Model& model) {
  Bytes total =
      static_cast<double>(model.small_parameters) * bytes_per_element(model.formats[Role::final_norm].format);
  for_each_tensor(model, [&](const TensorShape& tensor, WeightFormat format, const Block*) {
    total += static_cast<double>(tensor.elements()) * bytes_per_element(format);
  });
  return total;
}

Bytes cache_bytes(const Model& model, double tokens, Format cache_format) {
  Bytes total;
  for (const Block& block : model.blocks) total += cache_of(block.shape, cache_format).at(tokens);
  return total;
}

Format main_format(const Model& model) {
  std::map<Format, std::int64_t> elements;
  for_each_tensor(model, [&](const TensorShape& tensor, WeightFormat format, const Block* block) {
    if (block != nullptr && tensor.role != Role::lookup_table) elements[format.format] += tensor.elements();
  });
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace racktwin
