#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace racktwin {

// A PCRE2 pattern, for valid UTF-8. Any thread may use it.
class Regex {
 public:
  // A fault in compiling or matching is an InputError: `complaint`, and then the cause.
  Regex(std::string_view pattern, std::string complaint, bool is_literal = false);

  // The first match from `from` on, as two offsets; both are the text's end where there is none.
  std::pair<std::size_t, std::size_t> find(std::string_view text, std::size_t from) const;
  // As Python's re.match, but it never backtracks, so no pattern can take exponential time.
  bool matches_start(std::string_view text) const;

 private:
  std::string complaint_;
  std::shared_ptr<void> code_;
};

}  // namespace racktwin
