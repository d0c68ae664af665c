#pragma once

#include <vector>

#include "racktwin/serving/measurement.hpp"
#include "racktwin/workload/sessions.hpp"

namespace racktwin {

// Of arrivals at a rate: generations pass until the population stops growing, and a whole multiple of it is
// then measured. A generation is as many requests as are in the system.
class OpenLoopWindow : public Window {
 public:
  // A queue of `hopeless_queue` ends the warm-up. A steady start finds `under_way` requests once `lead_in`
  // others have ended.
  OpenLoopWindow(Hopeless is_hopeless, double hopeless_queue, int under_way, int lead_in)
      : is_hopeless_(std::move(is_hopeless)),
        hopeless_queue_(hopeless_queue),
        under_way_(under_way),
        lead_in_(lead_in),
        marked_(lead_in) {}

  void warmed_by(const Request& /*request*/) override { ++warmed_; }
  bool opens(Population population) override;
  bool closes(const Measurement& so_far) override;
  bool has_given_up() const { return has_given_up_; }

 private:
  bool starts_steady() const { return under_way_ > 0; }

  Hopeless is_hopeless_;
  double hopeless_queue_;
  double under_way_, lead_in_;
  double warmed_ = 0;
  // At the end of the last generation.
  double marked_;
  double marked_population_ = 0;
  int generations_ = 0;
  double wanted_ = 0;
  int checks_ = 0;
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
  // Starts count from 1, and the last is not given up.
  static constexpr int kMostStarts = 8;
  SessionWindow(const Workload& load, Seconds response, int start, Hopeless is_hopeless);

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
  bool is_guess_;
  bool is_last_;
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
