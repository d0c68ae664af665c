#pragma once

#include <string_view>

namespace racktwin::cli {

// While it lives, and if standard error is a terminal, work that proves slow has a line there: the time
// taken, and a bar where the work reports its share. Ctrl-C wipes it. There is one at a time.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { end(); }

  // Wipes it for good, before an answer is printed.
  static void end();
  // To standard error, in its place.
  static void write_over(std::string_view text);
};

}  // namespace racktwin::cli
