#include "racktwin/serving/window.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace racktwin {
namespace {

constexpr int kOpenWarmUpGenerations = 3;
// A fuller batch is slower, which fills it further. Near its capacity a pool takes many generations to level
// off.
constexpr int kMostOpenWarmUpGenerations = 12;
// A search takes a crowd that is still growing after so many requests for one that will go on.
constexpr double kMostHurriedWarmUp = 300'000;
constexpr double kLevelGrowth = 0.01;
constexpr double kLevelQueueGrowth = 0.03;
constexpr double kSwampingGrowth = 0.1;
constexpr int kSmallQueue = 100;
constexpr int kOpenChecks = 8;
// Enough that chance moves the mean wait in a queue by a few per cent.
constexpr double kOpenCompletions = 4000;
constexpr double kSureClimb = 3;
constexpr int kMostDoublings = 2;

constexpr double kWarmUpWaves = 2;
// A request of the opening burst that starves is waited for no longer.
constexpr double kMostWarmUpWaves = 10;
constexpr std::size_t kBatches = 8;
// Clients can keep one pattern for dozens of waves and then fall into another, so a run that looks settled
// still goes on for as long as that is cheap.
constexpr double kLongRunWaves = 100;
constexpr double kCheapRequests = 20'000;
// A run ends at a long run's waves, settled or not, and sooner if it has very many clients.
constexpr double kMostRunRequests = 200'000;
// Chance may keep one run in one pattern to its end, so further runs tell more than a longer one would. None
// starts after this many requests.
constexpr double kRequestsAgainstChance = 100'000;
// Standard errors, as shares of the mean.
constexpr double kOutputTolerance = 0.003;
constexpr double kTtftTolerance = 0.03;
// How far the time of the requests that ended in the window may be from the time that was spent in it.
constexpr double kLittleTolerance = 0.01;

// Sessions have long tails, and one's turns resemble one another.
constexpr double kSessionCompletions = 6000;
constexpr double kLeastSessionWarmUp = 300;
constexpr double kRecoveryWaves = 3;

// By how much a wrong response time may move the flow of requests, once all are measured. One that a run
// found is off by chance, and to either side; the first guess is too short.
constexpr double kFlowTolerance = 0.05;
constexpr double kFirstFlowTolerance = 0.02;

}  // namespace

double climb_of(const Measurement& run) {
  const double population = (run.running_time + run.waiting_time) / run.duration;
  return (run.submitted - run.completed - run.all_rejected()) /
         (0.01 * run.completed + 4 * std::sqrt(population));
}

bool OpenLoopWindow::opens(Population population) {
  const double present = population.running + population.waiting;
  const double cohort = std::max(1.0, present);
  // From an empty start, requests come and go in waves of a generation.
  wanted_ = starts_steady() ? std::max(kOpenCompletions, cohort / 2)
                            : cohort * std::ceil(kOpenCompletions / cohort);
  // The requests that a steady start finds wait for a moment, as they join.
  const bool are_joining = warmed_ < start_.lead_in + start_.under_way / 10.0;
  was_hurried_ = is_hopeless_ && !are_joining &&
                 (warmed_ > kMostHurriedWarmUp + start_.under_way + start_.lead_in ||
                  population.waiting > too_many_.waiting + kSmallQueue ||
                  population.running > too_many_.running + kSmallQueue);
  if (was_hurried_) return true;
  if (starts_steady() && warmed_ < start_.lead_in) {
    marked_population_ = start_.under_way + present;
    marked_waiting_ = population.waiting;
  }
  if (warmed_ < marked_ + cohort) return false;
  marked_ = warmed_;

  const double queue_growth = population.waiting - std::exchange(marked_waiting_, population.waiting);
  const double growth = present - std::exchange(marked_population_, present);
  if (++generations_ < (starts_steady() ? 1 : kOpenWarmUpGenerations) || warmed_ < kOpenCompletions / 8)
    return false;

  const double level = kLevelGrowth * present + std::sqrt(present);
  // A queue that swamps the running requests and still climbs will not level off, nor one behind full
  // batches.
  const bool is_swamped =
      (population.waiting > population.running + kSmallQueue && growth > kSwampingGrowth * present) ||
      (start_.is_full && growth > level);
  // The queue before a steady start may be far from its own level, and too small a part of the whole to show.
  has_levelled_ =
      growth <= level &&
      (!starts_steady() || (growth >= -2 * level && queue_growth <= kLevelQueueGrowth * population.waiting +
                                                                        std::sqrt(population.waiting)));
  return is_swamped || has_levelled_ || generations_ >= kMostOpenWarmUpGenerations;
}

bool OpenLoopWindow::closes(const Measurement& so_far) {
  const double measured = so_far.completed - so_far.resumed;
  if (measured >= wanted_) {
    // Near capacity, a population that has levelled off wanders further. A true climb goes on.
    const double climb = climb_of(so_far);
    if (!has_levelled_ || climb <= 1 || climb > kSureClimb || ++doublings_ > kMostDoublings) return true;
    wanted_ *= 2;
  }
  if (measured < wanted_ * (checks_ + 1) / kOpenChecks) return false;
  ++checks_;
  has_given_up_ = is_hopeless_ && is_hopeless_(so_far, checks_);
  return has_given_up_;
}

ClosedLoopWindow::ClosedLoopWindow(int clients, Hopeless is_hopeless)
    : clients_(clients),
      is_hopeless_(std::move(is_hopeless)),
      least_waves_(std::clamp<double>(kCheapRequests / clients, kBatches, kLongRunWaves)),
      waves_of_a_run_(std::floor(std::clamp<double>(kMostRunRequests / clients, kBatches, kLongRunWaves))),
      burst_left_(clients) {}

void ClosedLoopWindow::warmed_by(const Request& request) {
  ++warmed_;
  if (request.number < clients_) --burst_left_;
}

bool ClosedLoopWindow::opens(Population /*population*/) {
  return warmed_ >= (burst_left_ == 0 ? kWarmUpWaves : kMostWarmUpWaves) * clients_;
}

bool ClosedLoopWindow::closes(const Measurement& so_far) {
  if (so_far.completed < static_cast<double>(marks_.size()) * clients_) return false;
  marks_.push_back({so_far.completed, so_far.output_tokens, so_far.duration.value(),
                    so_far.ttft.mean().value() * so_far.completed});
  const auto waves = static_cast<double>(marks_.size() - 1);
  has_given_up_ = is_hopeless_ && is_hopeless_(so_far, waves);
  if (has_given_up_) return true;
  const double last_wave = runs_ * waves_of_a_run_;
  if (waves < (runs_ == 1 ? least_waves_ : last_wave)) return false;
  const double little = so_far.e2e.mean() * so_far.completed / (so_far.running_time + so_far.waiting_time);
  const bool is_whole = std::abs(little - 1) <= kLittleTolerance;
  has_settled_ = is_whole && is_steady(&Mark::output_tokens, &Mark::seconds, kOutputTolerance) &&
                 is_steady(&Mark::ttft_seconds, &Mark::completed, kTtftTolerance);
  return has_settled_ || (waves >= last_wave && (is_whole || waves >= kLongRunWaves));
}

bool ClosedLoopWindow::reopens() {
  if (has_settled_ || has_given_up_ || marks_.back().completed >= kRequestsAgainstChance) return false;
  ++runs_;
  burst_left_ = clients_;
  warmed_ = 0;
  return true;
}

// Whether the batches agree on a ratio, and the later half with the earlier.
bool ClosedLoopWindow::is_steady(double Mark::* amount, double Mark::* over, double tolerance) const {
  const auto between = [&](std::size_t first_batch, std::size_t end_batch) {
    const Mark& from = marks_[(marks_.size() - 1) * first_batch / kBatches];
    const Mark& until = marks_[(marks_.size() - 1) * end_batch / kBatches];
    return (until.*amount - from.*amount) / (until.*over - from.*over);
  };
  const double mean = between(0, kBatches);
  double squares = 0;
  for (std::size_t batch = 0; batch < kBatches; ++batch)
    squares += std::pow(between(batch, batch + 1) - mean, 2);
  const double standard_error = std::sqrt(squares / (kBatches * (kBatches - 1)));
  const double drift = std::abs(between(kBatches / 2, kBatches) - between(0, kBatches / 2));
  return std::max(standard_error, drift / 2) <= tolerance * mean;
}

SessionWindow::SessionWindow(const Workload& load, Seconds response, Start start, Hopeless is_hopeless)
    : means_(load.sessions->means()),
      response_(response),
      least_warm_up_(load.has_lost_caches
                         ? kSessionCompletions / 2 + kRecoveryWaves * load.concurrency.value_or(0)
                         : kLeastSessionWarmUp),
      is_closed_(load.concurrency),
      start_(start),
      is_hopeless_(std::move(is_hopeless)) {}

bool SessionWindow::opens(Population population) {
  // Under arrivals at a rate, a queue may outgrow any number of completions.
  const double present = population.running + (is_closed_ ? population.waiting : 0);
  wanted_ = std::max(kSessionCompletions, present);
  return warmed_ >= std::max(least_warm_up_, kWarmUpWaves * present);
}

bool SessionWindow::closes(const Measurement& so_far) {
  if (so_far.completed < wanted_ * (checks_ + 1) / kOpenChecks) return false;
  ++checks_;
  // The answers that happened to be drawn are taken out of it.
  const Seconds first_token = so_far.ttft.mean();
  const Seconds found = first_token + (so_far.e2e.mean() - first_token) * means_.lengths.output *
                                          (so_far.completed / so_far.output_tokens);
  // Sessions in long pauses do not come back within a run, so only the brief ones make up for it.
  // And a run forgets its start once the sessions that it started with have ended.
  const double remembered =
      std::min(1.0, so_far.per_second(so_far.completed) * (means_.pause + found) * means_.turns / wanted_);
  const double drift = remembered * (found - response_) / (means_.brief_pause + found);
  const double tolerance =
      (start_.is_guess ? kFirstFlowTolerance : kFlowTolerance) * std::sqrt(1.0 * kOpenChecks / checks_);
  // A run that started from too long a response time has too much load, and proves nothing.
  has_given_up_ = (drift > -tolerance || start_.is_last) && is_hopeless_ && is_hopeless_(so_far, checks_);
  other_response_ = std::abs(drift) > tolerance && !has_given_up_ ? std::optional(found) : std::nullopt;
  return has_given_up_ || checks_ == kOpenChecks || (other_response_ && !start_.is_last);
}

bool ReplayWindow::closes(const Measurement& so_far) {
  if (so_far.completed < requests_ * (checks_ + 1) / kOpenChecks) return false;
  return is_hopeless_(so_far, ++checks_);
}

}  // namespace racktwin
