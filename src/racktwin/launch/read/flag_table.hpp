#pragma once

#include "racktwin/io/settings.hpp"
#include "racktwin/launch/options.hpp"
#include "racktwin/serving/deployment.hpp"

namespace racktwin::launch {

// What a setting that was not read does to the answer.
struct Verdict {
  enum class Kind { harmless, tuned, unpriced };
  Kind kind = Kind::harmless;
  std::string reason;  // why it is unpriced
};

// A file of data/launch, with the one that it includes. common.toml describes the form.
class FlagTable {
 public:
  explicit FlagTable(const std::string& name);

  Verdict judge(const Setting& setting, WorkerRole role) const;
  // In a list of [pattern, value] pairs, the value of the first pattern that `text` matches.
  std::optional<std::string> look_up(const std::string& list, std::string_view text) const;

 private:
  struct Rule {
    std::string name;
    std::vector<std::string> values;  // any, if there are none
    Verdict verdict;
    bool is_for_prefill = false;
  };

  void add(const Settings& file);
  void add_rules(const std::vector<std::string>& patterns, const Verdict& verdict,
                 bool is_for_prefill = false);

  std::vector<Rule> rules_;  // the most particular first
  std::vector<std::string> own_variables_;
  std::map<std::string, std::vector<std::pair<std::string, std::string>>> lists_;
};

// An engine's, "srt-slurm" or "common".
const FlagTable& flag_table(std::string_view name);

// As the shell matches file names, but '*' also takes a slash.
bool matches_pattern(const std::string& pattern, const std::string& text);

}  // namespace racktwin::launch
