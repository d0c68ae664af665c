#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "racktwin/core/regex.hpp"
#include "racktwin/emulator/tokenizer_file.hpp"

namespace racktwin {

// Each ill-formed sequence becomes U+FFFD, as in Python's errors="replace".
std::string valid_utf8(std::string_view bytes);

// The rest take valid UTF-8.
std::string to_nfc(std::string_view text);
std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

class Splitter {
 public:
  explicit Splitter(SplitRule rule);
  // Calls `take` with each piece, in order. None is empty.
  void split(std::string_view text, const std::function<void(std::string_view)>& take) const;

 private:
  SplitRule rule_;
  std::optional<Regex> regex_;
};

}  // namespace racktwin
