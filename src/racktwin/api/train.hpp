#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "racktwin/api/budget.hpp"
#include "racktwin/api/table.hpp"
#include "racktwin/facility/billing.hpp"
#include "racktwin/planner/training_campaign.hpp"

namespace racktwin {

struct TrainRequest {
  std::string model;
  std::string precision = "bf16";
  std::optional<int> max_context;
  int global_batch = 0;
  int sequence_length = 0;
  bool with_mtp = false;
  int lora_rank = 0;
  std::optional<training::PartialSplit> layout;  // empty: search
  std::optional<int> micro_batch;
  std::string software;  // a release such as 25.11; empty: the newest

  std::vector<std::string> systems;  // empty: the default
  Budget budget;
  std::optional<int> per_domain;
  std::optional<Watts> power_cap;
  // For each GPU, by system name; under "" for every system.
  std::map<std::string, DollarsPerSecond> prices;
  BillingUnit billing = BillingUnit::node;

  training::CampaignChoice campaign;  // planned if it has tokens
  std::string failure_rates = kDefaultFailureRates;
  bool with_scaling = false;
  std::string timeline_path;  // a Perfetto trace of the first answer is written here
};

// A step with the figures that follow from it.
struct TrainPoint : training::PoweredStep {
  double tokens_per_second = 0;
  FlopsPerSecond model_rate;  // on each GPU
  double mfu = 0;             // against the dense peak of the training format

  double per_gpu() const { return tokens_per_second / step.split.gpus(); }
};

struct TrainAnswer {
  System system;
  Format precision = Format::bf16;
  TrainPoint best;
  int gpus_paid = 0;
  Price price;
  Watts power;                 // of the GPUs in use, at the wall
  std::int64_t evaluated = 0;  // by a search
  std::vector<TrainPoint> runners_up;
  std::vector<TrainPoint> scaling;  // the best on 8, 16, 32 ... GPUs, up to the budget
  std::optional<training::Campaign> campaign;
  std::vector<std::string> assumptions;

  training::Seating seating() const { return {best.step.split, system.gpus_per_domain()}; }
};

struct TrainResult {
  std::string model;
  std::string software;
  int global_batch = 0;
  int sequence_length = 0;
  std::vector<TrainAnswer> answers;  // at least one
  // Systems whose answer is no, with the reason.
  std::vector<std::pair<std::string, std::string>> refusals;
};

// Throws Infeasible if the answer is no on every system.
TrainResult train(const TrainRequest& request);
// The first answer's keys are also at the top.
std::string to_json(const TrainResult& result);

// The axes of a split that are in use: those that stay inside an NVLink domain, or those that cross.
std::vector<std::string> training_axes(const TrainAnswer& answer, bool crossing);

// Adds predicted_tokens_s_per_gpu. `system` is for rows that name none.
AnsweredTable train_table(const std::string& path, const std::string& system = kDefaultSystem);

}  // namespace racktwin
