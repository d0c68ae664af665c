#pragma once

#include <optional>

#include "racktwin/reliability/failure_rates.hpp"
#include "racktwin/training/step.hpp"

// From one step to a whole run: power, stops, checkpoints, spares and the bill.
namespace racktwin::training {

struct PoweredStep {
  Step step;
  double clock = 1;  // over the uncapped clock
  Watts gpu_power;   // the mean over the step
};

PoweredStep with_power(const System& system, Step step, std::optional<Watts> cap);

// An assumption: a parallel file system sized to the cluster.
inline constexpr BytesPerSecond kStoragePerGpu = 0.25 * kGigabytePerSecond;

struct CampaignChoice {
  double tokens = 0;
  std::optional<BytesPerSecond> storage_bandwidth;
  std::optional<Seconds> checkpoint_time;  // the pause, where checkpoints are written in the background
  std::optional<Seconds> checkpoint_interval;
  std::optional<Seconds> restart_time;
  std::optional<int> spare_trays;
};

struct CampaignBasis {
  Bytes checkpoint;
  double tokens_per_step = 0;
  int gpus_paid = 0;  // those beyond the step's own are spares already
  DollarsPerSecond price;
};

struct Campaign {
  double steps = 0;
  Seconds duration;
  double effective_time_ratio = 1;
  double stops = 0;
  Seconds mean_time_between_stops;
  Bytes checkpoint;
  Seconds checkpoint_time, checkpoint_interval;
  Seconds restart_time;  // with the load of the checkpoint and the mean wait for a repair
  BytesPerSecond storage_bandwidth, data_bandwidth;
  int spare_trays = 0;
  int gpus_paid = 0;  // spares included
  Joules energy;      // at the wall
  Dollars cost;
};

// Unless the spares are given, there are as many as make the bill least.
Campaign plan_campaign(const System& system, const FailureRates& rates, const PoweredStep& powered,
                       const CampaignBasis& basis, const CampaignChoice& choice);

}  // namespace racktwin::training
