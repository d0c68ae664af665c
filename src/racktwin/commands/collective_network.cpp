#include "racktwin/commands/collective_network.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/fabric/network_kind.hpp"

namespace racktwin {
namespace {

BytesPerSecond parse_nic_rate(std::string_view text) {
  const auto rate = parse_quantity<BytesPerSecond>(text);
  if (rate < 0.001 * kGigabytePerSecond || rate > 100'000 * kGigabytePerSecond)
    throw InputError("{} is out of range; give 1MB/s to 100TB/s", quote(text));
  return rate;
}

}  // namespace

void declare(Schema& schema, NetworkChoice& network) {
  constexpr int kMostOfAPart = 10'000;
  schema.group("Network between domains (default: the system's)");
  schema
      .text("--scale-out", "KIND", "infiniband, roce, efa, tcpxo, tcpx, other, or a TOML file", network.kind)
      .names("networks");
  schema.add("--nic-bandwidth", "RATE", "Of one NIC, one way: 400Gb/s", network.nic_bandwidth, parse_nic_rate,
             [](BytesPerSecond rate) { return fmt::format("{}B/s", rate.value()); });
  schema.add("--nics-per-gpu", "X", "0.5 where two GPUs share a NIC", network.nics_per_gpu,
             number_within(0.01, 64));
  schema.count("--rails", "Leaf switches that a tray's NICs are divided among; 1 for a top-of-rack switch",
               network.rails, 1, kMostOfAPart);
  schema.count("--trays-per-leaf", "Trays that fill a leaf switch, if each GPU has its own rail",
               network.trays_per_leaf, 1, kMostOfAPart);
  schema.add("--oversubscription", "X", "A leaf's bandwidth to its NICs over that to the spines",
             network.oversubscription, number_within(1, 1000));
}

NetworkChoice read_network(const TableReader& row, NetworkChoice usual) {
  Schema schema;
  declare(schema, usual);
  std::vector<Given> cells;
  for (const Schema::Option& option : schema.options()) {
    const std::string name = keyword_of(option.name);
    if (!row.has(name)) continue;
    std::string text = row.text(name);
    if (name == "scale_out") {
      if (!lower_case(text).ends_with(".toml")) text = network_kind_in(text);
    } else if (name != "nic_bandwidth") {
      text = written(row.number(name));  // the table knows its decimal mark
    }
    cells.push_back({name, text, row.where(row.column(name))});
  }
  schema.read(cells);
  return usual;
}

System with_network(System system, const NetworkChoice& network) {
  ScaleOut& scale_out = system.scale_out;
  if (!network.kind.empty()) {
    with_origin("--scale-out", [&] { return load_network_kind(network.kind); });
    scale_out.kind = network.kind;
  }
  scale_out.nic_bandwidth = network.nic_bandwidth.value_or(scale_out.nic_bandwidth);
  scale_out.nics_per_gpu = network.nics_per_gpu.value_or(scale_out.nics_per_gpu);
  scale_out.rails = network.rails.value_or(scale_out.rails);
  scale_out.trays_per_leaf = network.trays_per_leaf.value_or(scale_out.trays_per_leaf);
  scale_out.oversubscription = network.oversubscription.value_or(scale_out.oversubscription);
  if (system.tray.gpus % scale_out.rails != 0)
    throw InputError("--rails: a tray of {} has {} GPUs; give a divisor of that", system.name,
                     system.tray.gpus);
  return system;
}

}  // namespace racktwin
