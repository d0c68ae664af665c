#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace racktwin {

// One of our own patterns, in PCRE2's syntax. It matches bytes, and ^ and $ match on every line.
class Regex {
 public:
  explicit Regex(const char* pattern);

  // Replaces every match. By default, with the text of the (*:text) in the branch that matched.
  std::string replace(std::string_view text, const char* with = "${*MARK}") const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace racktwin
