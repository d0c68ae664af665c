#pragma once

#include <span>

#include "racktwin/facility/rack_thermal.hpp"
#include "racktwin/reliability/fault_report.hpp"
#include "racktwin/serving/worker/model.hpp"

namespace racktwin {

// What power and cooling allow the GPUs of a rack.
struct RackLimit {
  bool is_up = true;
  double clock = 1;                // of its hottest GPU
  std::optional<Watts> power_cap;  // for each GPU

  friend bool operator==(const RackLimit&, const RackLimit&) = default;
};

struct PoweredRound {
  Round round;
  Watts gpu_power;
  double clock = 1;
};

// The power and cooling of the racks that some fault of a pump, a CDU or a shelf will reach.
class Plant {
 public:
  virtual ~Plant() = default;

  virtual std::span<const int> racks() const = 0;
  // Runs on to `now`, after which `health` holds. `gpu_power` has, for each GPU of racks() in turn, its mean
  // draw since the last call, if it had power. Adds what is worth telling to the report.
  virtual void advance(Seconds now, std::span<const Watts> gpu_power, const Health& health,
                       FaultReport& report) = 0;
  virtual RackLimit limit(int rack) const = 0;
  // When a rack will be up again. Empty unless it is booting.
  virtual std::optional<Seconds> booted(int rack) const = 0;
  // What a GPU's own temperature allows it.
  virtual double clock(int gpu) const = 0;
  // Of a rack that may overheat.
  virtual const RackThermal& thermal(int rack) const = 0;
  // Such a GPU's share of a rack's power at the wall.
  virtual Watts wall_power(Watts gpu_power) const = 0;
  // How long its limits are sure to hold, unless a part fails or is repaired. Empty for ever.
  virtual std::optional<Seconds> holds_for() const = 0;
  // A round that was priced without limits, as it goes under them.
  virtual PoweredRound run(const Round& round, int stages, const RackLimit& limit) const = 0;
};

}  // namespace racktwin
