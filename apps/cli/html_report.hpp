#pragma once

#include "cli/flags.hpp"

namespace racktwin::cli {

// --html FILE: a result's JSON inside the page that draws it.
class HtmlReport {
 public:
  // The flag refuses, before any work is done, a report that could not be written.
  void declare(Flags& flags, std::string_view command);
  // Adds a flag's values to the command line that the report quotes.
  void note(const Flag& flag, const std::vector<std::string>& values);

  bool is_wanted() const { return !path_.empty(); }
  void write(std::string_view json) const;

 private:
  std::string path_;
  std::vector<std::string> arguments_;  // the first names the command
};

}  // namespace racktwin::cli
