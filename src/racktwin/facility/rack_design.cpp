#include "racktwin/facility/rack_design.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/io/builtin_data.hpp"

namespace racktwin {
namespace {

template <typename A>
A amount(const Settings& table, std::string_view key) {
  return table.parsed(key, parse_amount<A>);
}

PartShares read_shares(const Settings& table) {
  return {table.number("cpu", 0, 1), table.number("tray", 0, 1), table.number("switches", 0, 1)};
}

PowerDesign read_power(const Settings& table, double scale) {
  const auto shelves = static_cast<double>(table.count("shelves", 0, 100));
  return {.idle = read_shares(table.table("idle_share")),
          .no_load_loss = table.number("no_load_loss_share", 0, 1),
          .peak_ratio = table.number("peak_ratio", 1, 3),
          .shelves = 2 * static_cast<int>(std::ceil(shelves * scale / 2)),
          .shelf_rating = shelves > 0 ? table.positive<Watts>("shelf_rating") : Watts(),
          .least_voltage = amount<Voltage>(table, "least_voltage"),
          .most_voltage = amount<Voltage>(table, "most_voltage"),
          .storage_per_gpu = Joules(table.number("storage_joules_per_gpu", 0, 1e6))};
}

ThermalLimits read_thermal(const Settings& table) {
  const ThermalLimits limits{.throttle = table.parsed("throttle", parse_temperature),
                             .shutdown = table.parsed("shutdown", parse_temperature),
                             .junction_k_per_w = table.number("junction_k_per_w", 1e-3, 1),
                             .gpu_j_per_k = table.number("gpu_j_per_k", 10, 1e6),
                             .most_air_inlet = table.parsed("most_air_inlet", parse_temperature)};
  if (limits.shutdown <= limits.throttle) table.fail("shutdown", "this must lie above throttle; raise it");
  return limits;
}

LiquidDesign read_liquid(const Settings& table, double scale) {
  const Settings cdu = table.table("cdu");
  for (const char* required : {"heat", "approach", "flow", "head"}) cdu.text(required);
  const LiquidDesign liquid{.to_liquid = read_shares(table.table("heat_share")),
                            .usual_supply = table.parsed("usual_supply", parse_temperature),
                            .most_supply = table.parsed("most_supply", parse_temperature),
                            .design_return = table.parsed("design_return", parse_temperature),
                            .most_return = table.parsed("most_return", parse_temperature),
                            .reference_flow = amount<Flow>(table, "reference_flow") * scale,
                            .reference_drop = amount<Pressure>(table, "reference_drop"),
                            .film_share = table.number("film_share", 0.01, 1),
                            .rack_j_per_k = table.number("rack_j_per_k", 1e4, 1e9) * scale,
                            .loop_j_per_k = table.number("loop_j_per_k", 1e4, 1e9) * scale,
                            .coast_down = table.positive<Seconds>("coast_down"),
                            .cdu = read_cdu(cdu, {})};
  if (liquid.design_return <= liquid.most_supply)
    table.fail("design_return", "this must lie above most_supply; raise it");
  return liquid;
}

Frame read_frame(const Settings& table, double scale) {
  return {.mass = amount<Mass>(table, "mass") * scale,
          .height = amount<Length>(table, "height"),
          .width = amount<Length>(table, "width"),
          .depth = amount<Length>(table, "depth"),
          .front_aisle = amount<Length>(table, "front_aisle"),
          .rear_aisle = amount<Length>(table, "rear_aisle")};
}

}  // namespace

Cdu read_cdu(const Settings& table, Cdu cdu) {
  if (table.has("racks")) cdu.racks = static_cast<int>(table.count("racks", 1, 1000));
  if (table.has("pumps")) cdu.pumps = static_cast<int>(table.count("pumps", 1, 16));
  if (table.has("heat")) cdu.rated_heat = table.positive<Watts>("heat");
  if (table.has("approach")) cdu.rated_approach = amount<Kelvins>(table, "approach");
  if (table.has("flow")) cdu.rated_flow = amount<Flow>(table, "flow");
  if (table.has("head")) cdu.rated_head = amount<Pressure>(table, "head");
  if (table.has("pump_power")) cdu.pump_power = table.quantity<Watts>("pump_power");
  return cdu;
}

RackDesign load_rack_design(const std::string& name_or_path, const System& system) {
  const Settings file = open_settings("facility", "rack design", name_or_path);
  const double scale = system.gpus_per_rack() / static_cast<double>(file.count("gpus", 1, kMostGpus));
  RackDesign design{.name = own_name(file, name_or_path),
                    .power = read_power(file.table("power"), scale),
                    .thermal = read_thermal(file.table("thermal")),
                    .frame = read_frame(file.table("frame"), scale),
                    .price_per_gpu = Dollars(file.table("price").number("usd_per_gpu", 0, 1e9)),
                    .figures = file.figures()};
  if (file.has("liquid")) design.liquid = read_liquid(file.table("liquid"), scale);
  file.reject_unknown_keys();
  return design;
}

RackDesign rack_design(const System& system) {
  const std::vector<std::string> names = builtin_names("facility");
  const bool is_rack_scale = system.nvlink.switch_trays > 0;
  const std::string kin = is_rack_scale ? system.gpu.kernels + "-nvl72" : "hgx-" + system.gpu.kernels;
  for (const std::string& name : {system.name, kin, system.gpu.kernels}) {
    if (std::ranges::count(names, name) > 0) return load_rack_design(name, system);
  }
  return load_rack_design(is_rack_scale ? "gb200-nvl72" : "hgx-b200", system);
}

}  // namespace racktwin
