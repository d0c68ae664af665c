#include "racktwin/cost/traffic.hpp"

namespace racktwin {

Bytes row_bytes(const Op& op, Format activations) {
  if (const auto* collective = std::get_if<Communicate>(&op.action)) {
    return collective->whole_width * bytes_per_element(activations);
  }
  if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
    // A token's scales cover one row, however many rows share a scale in the weights.
    const FormatTraits& format = traits(exchange->format);
    return Bytes(
        (op.width * format.element_bits + divide_up(op.width, format.block_columns) * format.scale_bits) /
        8.0);
  }
  const auto* relay = std::get_if<Relay>(&op.action);
  const bool sends = relay != nullptr && relay->direction == Relay::Direction::to_next_stage;
  return sends ? op.width * bytes_per_element(activations) : Bytes();
}

Bytes fabric_bytes(const Op& op, const Layout& layout, Format activations, double rows, Algorithm algorithm) {
  const Bytes size = rows * row_bytes(op, activations);
  const auto* collective = std::get_if<Communicate>(&op.action);
  if (collective == nullptr) return size;
  return bytes_sent(collective->collective, algorithm, size, group_size(layout, collective->group));
}

}  // namespace racktwin
