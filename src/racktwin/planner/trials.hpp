#pragma once

#include <atomic>
#include <deque>

#include "racktwin/planner/question.hpp"

namespace racktwin {

// A sample of 4,000 arrivals comes faster than this, over the true rate, once in 40 times.
inline constexpr double kLuckyRate = 1.03;

// How a deployment did. A miss is what was measured over what is allowed.
struct TrialVerdict {
  bool holds = false;
  double first_token_miss = 0;
  double token_miss = 0;
  // Above 1 where that pool is surely too small.
  double prefill_miss = 0;
  double decode_miss = 0;
  // For each request that the pool works on; those of a small pool count for less.
  double prefill_workers_each = 0;
  double decode_workers_each = 0;
  PerSecond completed;
};

// A search's simulations of one load, at any number of arrivals, and what they have cost. None is run twice.
class Trials {
 public:
  enum class Glances {
    wary,   // leave about the margin that a confirmation takes
    bare,   // leave none
    whole,  // are the run that `estimate` makes
  };
  // Goodput is counted against `counted`, if given.
  Trials(const Service& service, const Targets& targets, Glances glances = Glances::wary,
         const std::optional<Targets>& counted = {})
      : service_(service), targets_(targets), counted_(counted.value_or(targets)), glances_(glances) {}

  // As `estimate` would.
  Plan run(const Deployment& deployment, const Workload& load);
  // On the load's own seed, in a run that ends once its verdict is sure.
  TrialVerdict glance(const Deployment& deployment, const Workload& load);
  // On other seeds too, with a margin for how far they differ.
  TrialVerdict confirm(const Deployment& deployment, const Workload& load);

  // The lowest rate at which it has failed a glance.
  std::optional<PerSecond> failed_rate(const Deployment& deployment) const;

  int count() const { return count_; }
  // Their requests, where one that uses a prefix cache counts as several.
  double cost() const { return cost_; }
  // Whether all have been so small that a search can afford to be exact.
  bool are_cheap() const { return are_cheap_; }

 private:
  struct Remembered {
    Deployment deployment;
    std::optional<PerSecond> rate;
    std::optional<int> concurrency;
    double pace = 1;
    std::optional<Measurement> whole;
    std::optional<TrialVerdict> glanced, confirmed;
  };

  Remembered& remembered(const Deployment& deployment, const Workload& load);
  TrialVerdict brief(const Deployment& deployment, const Workload& load, Glances glances);
  TrialVerdict on_other_seeds(const Deployment& deployment, const Workload& load);
  bool tips_in_a_surge(const PricedDeployment& priced, const Workload& load, const Measurement& usual);
  Measurement measure(const PricedDeployment& priced, const Workload& load, const Hopeless& is_sure = {});
  TrialVerdict verdict_on(const Deployment& deployment, const Measurement& measured,
                          bool leaves_margin = false) const;

  const Service& service_;
  Targets targets_, counted_;
  Glances glances_;
  std::deque<Remembered> remembered_;
  std::vector<std::pair<Deployment, PerSecond>> failures_;
  double response_ratio_ =
      1.15;  // of sessions, over the closed form's: as the last glance that held found it
  // A confirmation runs its seeds on several threads.
  std::atomic<int> count_ = 0;
  std::atomic<double> cost_ = 0;
  std::atomic<bool> are_cheap_ = true;
};

}  // namespace racktwin
