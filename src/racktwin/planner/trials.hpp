#pragma once

#include <algorithm>
#include <atomic>

#include "racktwin/planner/question.hpp"

namespace racktwin {

// How a deployment did. A pool's miss is above 1 where that pool is surely too small.
struct TrialVerdict {
  bool holds = false;
  double prefill_miss = 0;
  double decode_miss = 0;
  double strain = 0;  // the two latencies, each over its target
  PerSecond completed;
  bool is_long = false;  // the run, in requests
};

// A search's simulations, and what they have cost.
class Trials {
 public:
  // A glance at sessions is half as long where it is rough. Where it is wary, it leaves about the margin that
  // a confirmation will take.
  enum class Glances { plain, rough, wary };
  Trials(const Service& service, const Targets& targets, Glances glances = Glances::plain)
      : service_(service), targets_(targets), glances_(glances) {}

  // As `estimate` would.
  Plan run(const Deployment& deployment, const Workload& load);
  // These two remember their verdicts, by the deployment and the rate.
  // On the load's own seed, in a run that may be cut short.
  TrialVerdict glance(const Deployment& deployment, const Workload& load);
  // After a glance: on other seeds, with a margin for how far they differ.
  bool confirms(const Deployment& deployment, const Workload& load);

  // Whether the last confirmation of sessions that was run failed because a surge tipped their cache over.
  bool has_tipped() const { return has_tipped_; }

  int count() const { return count_; }
  // Whether each has been so long that a search should take larger strides.
  bool are_costly() const { return requests_ > 200'000.0 * std::max(1, count_.load()); }
  // Their requests, as a share of what a search may simulate: some seconds' worth.
  double effort() const { return requests_ / 6e6; }

 private:
  struct Remembered {
    Deployment deployment;
    std::optional<PerSecond> rate;
    std::optional<TrialVerdict> glanced;
    std::optional<bool> confirmed;
  };

  Remembered& remembered(const Deployment& deployment, const Workload& load);
  bool holds_on_other_seeds(const PricedDeployment& priced, const Workload& load, bool is_long);
  Measurement measure(const PricedDeployment& priced, const Workload& load, const Hopeless& is_hopeless);
  TrialVerdict verdict_on(const PricedDeployment& priced, const Measurement& measured,
                          bool is_wary = false) const;

  const Service& service_;
  Targets targets_;
  Glances glances_;
  bool has_tipped_ = false;
  std::vector<Remembered> remembered_;
  std::optional<Seconds> last_response_;  // of a glance that held
  // A confirmation runs its seeds on several threads.
  std::atomic<int> count_ = 0;
  std::atomic<double> requests_ = 0;
};

// The largest of 0 to `most` for which `passes` holds, where it holds for 0 and, once it fails, keeps
// failing.
int furthest(int most, const std::function<bool(int)>& passes);

}  // namespace racktwin
