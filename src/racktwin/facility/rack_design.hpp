#pragma once

#include <optional>
#include <string>
#include <vector>

#include "racktwin/core/plant_units.hpp"
#include "racktwin/hardware/system.hpp"

// What a building needs to know of a rack: a file in data/facility.
namespace racktwin {

// In the hall, where no site says.
inline constexpr Temperature kUsualAir{25};

// One share for each kind of part beside the GPUs.
struct PartShares {
  double cpu = 0;
  double tray = 0;  // NICs, drives and fans
  double switches = 0;
};

struct PowerDesign {
  PartShares idle;          // of the rated power
  double no_load_loss = 0;  // the share of the full-load conversion loss that is there at any load
  double peak_ratio = 1;    // of the rack's brief peak to its sustained draw
  int shelves = 0;          // half on each of two feeds; none where servers have their own supplies
  Watts shelf_rating;       // DC
  Voltage least_voltage;    // line to line
  Voltage most_voltage;
  Joules storage_per_gpu;
};

struct ThermalLimits {
  Temperature throttle;
  Temperature shutdown;
  double junction_k_per_w = 0;  // to the coolant at the reference flow, or to the inlet air
  double gpu_j_per_k = 0;       // with its cold plate or heat sink
  Temperature most_air_inlet;
};

// A coolant distribution unit: pumps in parallel, and a counterflow exchanger to the facility's water.
struct Cdu {
  int racks = 1;
  int pumps = 2;  // one of them spare
  // The rating, with the spare pump at rest and the same flow on both sides.
  Watts rated_heat;
  Kelvins rated_approach;
  Flow rated_flow;
  Pressure rated_head;
  Watts pump_power;
};

struct LiquidDesign {
  PartShares to_liquid;
  Temperature usual_supply;
  Temperature most_supply;
  Temperature design_return;  // the flow is set to give this at full load
  Temperature most_return;
  Flow reference_flow;
  Pressure reference_drop;
  double film_share = 0;  // of the junction's resistance, at the reference flow
  double rack_j_per_k = 0;
  double loop_j_per_k = 0;
  Seconds coast_down;
  Cdu cdu;
};

struct Frame {
  Mass mass;
  Length height, width, depth;
  Length front_aisle, rear_aisle;
};

struct RackDesign {
  std::string name;
  PowerDesign power;
  ThermalLimits thermal;
  std::optional<LiquidDesign> liquid;  // empty for an air-cooled rack
  Frame frame;
  Dollars price_per_gpu;
  std::vector<Figure> figures;
};

// The file of the system's name. Failing that, an NVL72's for a system with switch trays and an HGX
// server's for one without, of the GPU that `gpu.kernels` names if there is one, scaled to the rack's GPUs.
RackDesign rack_design(const System& system);

// A name in data/facility, or a TOML file.
RackDesign load_rack_design(const std::string& name_or_path, const System& system);

// The keys that `table` has replace those of `cdu`.
Cdu read_cdu(const Settings& table, Cdu cdu);

}  // namespace racktwin
