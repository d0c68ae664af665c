#pragma once

#include "racktwin/live/partition.hpp"
#include "racktwin/live/sensors.hpp"

// Each part's state, why, and when it changes. Faults and GPUs are indexed as in the cluster. A time is empty
// where it hangs on a repair that nobody has scheduled, or on cooling down.
namespace racktwin {

enum class RackPhase { up, throttled, overheated, cooling, unpowered, booting };
enum class WorkerPhase { serving, loading, waiting };

const char* name_of(RackPhase phase);
const char* name_of(WorkerPhase phase);

struct RackOutlook {
  RackPhase phase = RackPhase::up;
  std::vector<Fault> causes;
  std::optional<Instant> back;
  std::optional<Watts> supply_cap;  // on each GPU, by its shelves
};

struct WorkerOutlook {
  WorkerPhase phase = WorkerPhase::serving;
  std::vector<Fault> causes;
  std::optional<Instant> back;
  Seconds start_time;
  std::vector<int> gpus;  // its last, while it waits
};

struct GpuOutlook {
  std::vector<Fault> causes;      // that keep it from working
  std::optional<int> awaited_by;  // the stopped worker that last had it
};

struct Outlook {
  Seconds boot_time;
  std::vector<RackOutlook> racks;
  std::vector<WorkerOutlook> workers;
  std::vector<GpuOutlook> gpus;
};

// Follows the controller's news, for what its present state does not tell.
class Lookout {
 public:
  Lookout(const PricedDeployment& priced, const FaultScenario& scenario, const Partition& partition,
          const FaultController& controller, const Plant& plant, const Sensors& sensors);

  // After each sample of the sensors.
  void note(Instant now, std::span<const FaultEvent> news);
  Outlook outlook() const;
  // Of a part that has failed.
  std::optional<Instant> repair_of(const Fault& fault) const;

 private:
  std::vector<Fault> own_faults() const;
  RackPhase phase_of(int rack, const Health& health) const;
  bool serves(const Fault& fault, int rack) const;
  std::vector<Fault> causes_for(std::span<const int> gpus, std::span<const Fault> faults) const;
  std::optional<Instant> working_again(std::span<const int> gpus, const Outlook& outlook) const;

  const System& system_;
  const FaultScenario& scenario_;
  const Partition& partition_;
  const FaultController& controller_;
  const Plant& plant_;
  const Sensors& sensors_;
  Instant now_;
  std::vector<WorkerOutlook> workers_;
  std::vector<Instant> stopped_;  // by worker
};

}  // namespace racktwin
