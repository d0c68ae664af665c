#include "racktwin/model/tensors.hpp"

#include <algorithm>
#include <map>

namespace racktwin {
namespace {

using Tensors = std::vector<TensorShape>;

Tensors own_tensors(const Attention& block, int hidden) {
  const int queries = block.heads * block.head_dim;
  const int keys = block.kv_heads * block.head_dim;
  Tensors tensors = {{Role::query, queries, hidden}, {Role::key, keys, hidden}};
  if (!block.shared_kv) tensors.push_back({Role::value, keys, hidden});
  if (block.output_gate) tensors.push_back({Role::attention_gate, queries, hidden});
  if (block.qk_norm) tensors.push_back({Role::query_norm, block.head_dim, 1});
  if (block.qk_norm) tensors.push_back({Role::key_norm, block.head_dim, 1});
  tensors.push_back({Role::attention_output, hidden, queries});
  return tensors;
}

void add_indexer(Tensors& tensors, const Indexer& indexer, int query_inputs, int key_vectors, int hidden) {
  if (!indexer.runs()) return;
  tensors.push_back({Role::index_query, indexer.heads * indexer.head_dim, query_inputs});
  tensors.push_back({Role::index_key, key_vectors * indexer.head_dim + indexer.heads, hidden});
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
  add_indexer(tensors, block.indexer, block.query_rank > 0 ? block.query_rank : hidden, 1, hidden);
  return tensors;
}

Tensors own_tensors(const CompressedAttention& block, int hidden) {
  const int queries = block.heads * block.head_dim;
  const int grouped = block.output_groups * block.output_rank;
  // A compressor projects a value and a gate; indexed layers overlap their windows, which doubles both.
  const int compressor_vectors = block.indexer.top_k > 0 ? 4 : 2;
  Tensors tensors = {{Role::query_down, block.query_rank, hidden},
                     {Role::query_norm, block.query_rank, 1},
                     {Role::query_up, queries, block.query_rank},
                     {Role::kv_down, block.head_dim, hidden},
                     {Role::output_down, grouped, queries / block.output_groups},
                     {Role::attention_output, hidden, grouped}};
  if (block.ratio > 0) tensors.push_back({Role::compressor, compressor_vectors * block.head_dim, hidden});
  add_indexer(tensors, block.indexer, block.query_rank, compressor_vectors, hidden);
  return tensors;
}

Tensors own_tensors(const Recurrent& block, int hidden) {
  const int width = block.heads * block.head_dim;
  const int gates = (block.rule == Recurrent::Rule::gated_delta ? 2 : 1) * block.heads;
  return {{Role::recurrent_input, block.conv_channels() + width + gates, hidden},
          {Role::convolution, block.conv_channels(), block.conv_kernel},
          {Role::recurrent_output, hidden, width}};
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
  tensors.push_back({Role::router, block.count, hidden});
  if (block.routing.biased) tensors.push_back({Role::router_bias, block.count, 1});
  if (block.gated) tensors.push_back({Role::expert_gate, block.width, inputs, block.count});
  tensors.push_back({Role::expert_up, block.width, inputs, block.count});
  tensors.push_back({Role::expert_down, inputs, block.width, block.count});
  if (block.latent_dim > 0) tensors.push_back({Role::latent_down, inputs, hidden});
  if (block.latent_dim > 0) tensors.push_back({Role::latent_up, hidden, inputs});
  return tensors;
}

double indexed_width(const Indexer& indexer) {
  return indexer.runs() ? indexer.head_dim : 0;
}

CacheShape own_cache(const Attention& block, Bytes value) {
  const Bytes token = 2.0 * block.kv_heads * block.head_dim * value;
  return block.window > 0 ? CacheShape{.per_window_token = token, .window = block.window}
                          : CacheShape{.per_token = token};
}

CacheShape own_cache(const LatentAttention& block, Bytes value) {
  return {.per_token = (block.kv_rank + block.rope_dim + indexed_width(block.indexer)) * value};
}

CacheShape own_cache(const CompressedAttention& block, Bytes value) {
  const Bytes entry = (block.head_dim + indexed_width(block.indexer)) * value;
  return {.per_token = block.ratio > 0 ? entry / block.ratio : Bytes(),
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
  for (const TensorShape& tensor : tensors_of(model))
    visit(tensor, model.formats[tensor.role].format, nullptr);
  for (const Block& block : model.blocks) {
    for (const TensorShape& tensor : tensors_of(block.shape, model.hidden)) {
      visit(tensor, block.formats[tensor.role].format, &block);
    }
  }
}

}  // namespace

std::vector<TensorShape> tensors_of(const BlockShape& shape, int hidden) {
  Tensors tensors = std::visit([&](const auto& block) { return own_tensors(block, hidden); }, shape);
  tensors.push_back({Role::input_norm, hidden, 1});
  return tensors;
}

std::vector<TensorShape> tensors_of(const Model& model) {
  Tensors own = {{Role::embedding, model.vocabulary, model.hidden}, {Role::final_norm, model.hidden, 1}};
  if (!model.tied_embeddings) own.push_back({Role::head, model.vocabulary, model.hidden});
  return own;
}

Bytes CacheShape::at(double tokens) const {
  return per_token * tokens + per_window_token * std::min<double>(tokens, window) + fixed;
}

CacheShape cache_of(const BlockShape& shape, Format cache_format) {
  return std::visit([&](const auto& block) { return own_cache(block, bytes_per_element(cache_format)); },
                    shape);
}

std::int64_t parameters(const Model& model) {
  std::int64_t total = 0;
  for_each_tensor(model,
                  [&](const TensorShape& tensor, Format, const Block*) { total += tensor.elements(); });
  return total;
}

std::int64_t active_parameters(const Model& model) {
  std::int64_t total = 0;
  for_each_tensor(model, [&](TensorShape tensor, Format, const Block* block) {
    if (tensor.copies > 1) tensor.copies = std::get<Experts>(block->shape).top_k;
    total += tensor.elements();
  });
  return total;
}

Bytes weight_bytes(const Model& model) {
  Bytes total;
  for_each_tensor(model, [&](const TensorShape& tensor, Format format, const Block*) {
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
  for_each_tensor(model, [&](const TensorShape& tensor, Format format, const Block* block) {
    if (block != nullptr) elements[format] += tensor.elements();
  });
  return std::ranges::max_element(elements, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace racktwin
