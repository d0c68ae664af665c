#pragma once

#include <vector>

#include "racktwin/serving/measurement.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

// How far the population grew, over what chance explains: that of a stable queue wanders by about the root of
// its size.
double climb_of(const Measurement& run);

// Of arrivals at a rate: generations pass until the population stops growing, and a whole multiple of it is
// then measured. A generation is as many requests as are in the system.
class OpenLoopWindow : public Window {
 public:
  struct TooMany {
    double running, waiting;
  };
  // A steady start finds `under_way` requests once `lead_in` others have ended.
  struct Start {
    int under_way = 0;
    int lead_in = 0;
    bool is_full = false;  // of all that the workers can hold
  };
  // With `is_hopeless`, `too_many` end the warm-up.
  OpenLoopWindow(Hopeless is_hopeless, TooMany too_many, Start start)
      : is_hopeless_(std::move(is_hopeless)), too_many_(too_many), start_(start), marked_(start.lead_in) {}

  void warmed_by(const Request& /*request*/) override { ++warmed_; }
  bool opens(Population population) override;
  bool closes(const Measurement& so_far) override;
  bool has_given_up() const { return has_given_up_; }
  bool has_levelled() const { return has_levelled_; }
  bool was_hurried() const { return was_hurried_; }

 private:
  bool starts_steady() const { return start_.under_way > 0; }

  Hopeless is_hopeless_;
  TooMany too_many_;
  Start start_;
  double warmed_ = 0;
  // At the end of the last generation.
  double marked_;
  double marked_population_ = 0;
  double marked_waiting_ = 0;

  int generations_ = 0;
  bool has_levelled_ = false;
  bool was_hurried_ = false;
  double wanted_ = 0;
  int checks_ = 0;
  int doublings_ = 0;
  bool has_given_up_ = false;
};

// Of clients that start together: their opening burst passes, and the run goes on until it has settled. That
// is judged by batch means (Law, Simulation Modeling and Analysis, 9.5.3). A wave is a request for each
// client.
class ClosedLoopWindow : public Window {
 public:
  ClosedLoopWindow(int clients, Hopeless is_hopeless);

  void warmed_by(const Request& request) override;
  bool opens(Population population) override;
  bool closes(const Measurement& so_far) override;

  bool has_settled() const { return has_settled_; }
  // Once it has closed: whether more runs are needed to average out chance. If so, it is ready for the next.
  bool reopens();

 private:
  // Sums from the window's start to the end of a wave.
  struct Mark {
    double completed = 0;
    double output_tokens = 0;
    double seconds = 0;
    double ttft_seconds = 0;
  };

  bool is_steady(double Mark::* amount, double Mark::* over, double tolerance) const;

  int clients_;
  Hopeless is_hopeless_;
  double least_waves_;
  double waves_of_a_run_;
  int runs_ = 1;
  int burst_left_;
  double warmed_ = 0;
  std::vector<Mark> marks_ = {{}};
  bool has_settled_ = false;
  bool has_given_up_ = false;
};

// Of sessions that start in the steady state of some response time. If their requests take another, the run
// is given up, to be started again from that one.
class SessionWindow : public Window {
 public:
  struct Start {
    bool is_guess = false;
    bool is_last = false;  // and so not given up
  };
  SessionWindow(const Workload& load, Seconds response, Start start, Hopeless is_hopeless);

  void warmed_by(const Request& /*request*/) override { ++warmed_; }
  bool opens(Population population) override;
  bool closes(const Measurement& so_far) override;

  // The response time that was found, where it is not the one that the run started from.
  std::optional<Seconds> other_response() const { return other_response_; }

 private:
  const Sessions::Means& means_;
  Seconds response_;
  double least_warm_up_;
  bool is_closed_;
  Start start_;
  Hopeless is_hopeless_;
  double warmed_ = 0;
  double wanted_ = 0;
  int checks_ = 0;
  std::optional<Seconds> other_response_;
  bool has_given_up_ = false;
};

// Of a whole trace, unless it is hopeless before that.
class ReplayWindow : public Window {
 public:
  ReplayWindow(double requests, Hopeless is_hopeless)
      : requests_(requests), is_hopeless_(std::move(is_hopeless)) {}

  bool is_open_at_first() const override { return true; }
  void warmed_by(const Request& /*request*/) override {}
  bool opens(Population /*population*/) override { return true; }
  bool closes(const Measurement& so_far) override;

 private:
  double requests_;
  Hopeless is_hopeless_;
  int checks_ = 0;
};

}  // namespace racktwin
