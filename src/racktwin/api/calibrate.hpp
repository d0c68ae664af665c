#pragma once

#include "racktwin/api/budget.hpp"
#include "racktwin/api/subject.hpp"
#include "racktwin/calibration/engine_calibration.hpp"

namespace racktwin {

// All but the files and `out` say what a benchmark client's file does not. A table's own columns come first.
struct CalibrateRequest {
  std::vector<std::string> files;
  std::string out;  // default: ENGINE-calibrated.toml
  std::string system = kDefaultSystem;
  std::string engine;
  ModelChoice model;
  std::optional<Deployment> deployment;
  // Of these, speculation, chunking, the memory fraction and spare expert slots are taken.
  ServingOptions options;
  std::optional<int> concurrency;
  std::optional<PerSecond> rate;
  std::function<void(double)> progress = [](double) {};
};

struct CalibrateResult {
  struct Change {
    std::string key;
    double before = 0;
    double after = 0;
  };

  std::string engine;
  Calibration calibration;
  std::vector<Change> changes;  // the coefficients that moved by more than a little
  std::string profile;          // the file that was written, if one was
  std::string refusal;          // otherwise why not
  std::vector<std::string> warnings;
  std::vector<std::string> assumptions;
};

CalibrateResult calibrate(const CalibrateRequest& request);
std::string to_json(const CalibrateResult& result);

}  // namespace racktwin
