#pragma once

#include "racktwin/api/serving_result.hpp"
#include "racktwin/reliability/fault_controller.hpp"

namespace racktwin {

// What --failure-rates names, or the default where it is empty.
FailureRates resolve_failure_rates(const std::string& path);

// The setup without the faults that need a clock: those with a time, and those of pumps, CDUs and shelves.
ServingSetup steady_part(ServingSetup setup);

// The faults that steady_part left out, played against one run. It does nothing where there are none.
class TimedFaults {
 public:
  // The deployment is of the steady part, resolved on `system`.
  TimedFaults(const ServingSetup& setup, const std::string& system, const std::string& failure_rates,
              const PricedDeployment& priced, Lengths typical);

  bool is_empty() const { return !controller_; }
  std::vector<Observer*> added_to(std::vector<Observer*> observers) const;
  // After the run.
  void report_in(ServingResult& result);

 private:
  std::vector<std::string> assumptions_;
  std::unique_ptr<Plant> plant_;
  std::unique_ptr<FaultController> controller_;
};

ResultJson faults_json(const FaultReport& report);

}  // namespace racktwin
