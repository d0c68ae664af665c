#include "racktwin/core/progress.hpp"

namespace racktwin {
namespace {

ProgressSink progress_sink = nullptr;

}  // namespace

void set_progress_sink(ProgressSink sink) {
  progress_sink = sink;
}

void report_progress(std::string_view label, double done) {
  if (progress_sink != nullptr) progress_sink(label, done);
}

}  // namespace racktwin
