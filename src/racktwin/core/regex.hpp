#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

struct pcre2_real_code_8;

namespace racktwin {

// A PCRE2 pattern, in which ^ and $ match on every line. Any thread may use it.
class Regex {
 public:
  // One of our own, which matches bytes.
  explicit Regex(const char* pattern);
  // A user's, for valid UTF-8. A fault in compiling or matching is an InputError: `complaint`, and then the
  // cause.
  Regex(std::string_view pattern, std::string complaint, bool is_literal = false);

  // The first match from `from` on, as two offsets; both are the text's end where there is none.
  std::pair<std::size_t, std::size_t> find(std::string_view text, std::size_t from) const;
  // As Python's re.match, but it never backtracks, so no pattern can take exponential time.
  bool matches_start(std::string_view text) const;

  // Replaces every match. By default, with the text of the (*:text) in the branch that matched.
  std::string replace(std::string_view text, const char* with = "${*MARK}") const;

 private:
  void compile(std::string_view pattern, std::uint32_t options);

  std::string complaint_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace racktwin
