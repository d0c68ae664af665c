#pragma once

#include "racktwin/api/serving_result.hpp"
#include "racktwin/reliability/fault_supervisor.hpp"

namespace racktwin {

// What --failure-rates names, or the default where it is empty.
FailureRates resolve_failure_rates(const std::string& path);

// The setup without the faults that need a clock: those with a time, and those of pumps, CDUs and shelves.
ServingSetup steady_part(ServingSetup setup);

// The faults that steady_part left out, played against one run. It does nothing where there are none.
class TimedFaults {
 public:
  // The fleet is of the steady part, resolved on `system`.
  TimedFaults(const ServingSetup& setup, const std::string& system, const std::string& failure_rates,
              const Fleet& fleet, Lengths typical);

  bool is_empty() const { return !supervisor_; }
  std::vector<Observer*> added_to(std::vector<Observer*> observers) const;
  // After the run.
  void report_in(ServingResult& result);

 private:
  std::vector<std::string> assumptions_;
  std::unique_ptr<Plant> plant_;
  std::unique_ptr<FaultSupervisor> supervisor_;
};

ResultJson faults_json(const FaultReport& report);

}  // namespace racktwin
