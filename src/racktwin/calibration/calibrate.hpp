#pragma once

#include "racktwin/calibration/engine_calibration.hpp"
#include "racktwin/options/schema.hpp"
#include "racktwin/questions/machine.hpp"
#include "racktwin/questions/serving_setup.hpp"
#include "racktwin/questions/subject.hpp"

namespace racktwin {

// All but the files and `out` say what a benchmark client's file does not. A table's own columns come first.
struct CalibrateRequest {
  std::vector<std::string> files;
  std::string out;  // default: ENGINE-calibrated.toml
  ServingSetup setup{.engine = ""};

  std::optional<int> concurrency;
  std::optional<PerSecond> rate;
};
void declare(Schema& schema, CalibrateRequest& request);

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

  Outcome outcome() const;
};

CalibrateResult calibrate(const CalibrateRequest& request);

}  // namespace racktwin
