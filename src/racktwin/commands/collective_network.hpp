#pragma once

#include <optional>
#include <string>

#include "racktwin/hardware/system.hpp"
#include "racktwin/io/table_reader.hpp"
#include "racktwin/options/schema.hpp"

namespace racktwin {

// What a question states of its site's network, in place of the system file's keys.
struct NetworkChoice {
  std::string kind;
  std::optional<BytesPerSecond> nic_bandwidth;
  std::optional<double> nics_per_gpu, oversubscription;
  std::optional<int> rails, trays_per_leaf;

  friend auto operator<=>(const NetworkChoice&, const NetworkChoice&) = default;
};
void declare(Schema& schema, NetworkChoice& network);

// `usual`, with what the row's columns of the same names state. Its scale_out may be a description.
NetworkChoice read_network(const TableReader& row, NetworkChoice usual = {});

System with_network(System system, const NetworkChoice& network);

}  // namespace racktwin
