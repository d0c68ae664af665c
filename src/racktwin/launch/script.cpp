#include "racktwin/launch/script.hpp"

#include "racktwin/core/text.hpp"

namespace racktwin::launch {

std::string shell_word(std::string_view text) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=:,./@%";
  if (!text.empty() && text.find_first_not_of(kPlain) == std::string_view::npos) return std::string(text);
  // shellcheck takes these for slips inside single quotes.
  if (text.find_first_of("'$`\\") == std::string_view::npos) return fmt::format("'{}'", text);
  std::string word = "\"";
  for (const char letter : text) {
    if (std::string_view("$`\"\\").find(letter) != std::string_view::npos) word += '\\';
    word += letter;
  }
  return word + '"';
}

std::string comment(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split(text, '\n'))
    lines += fmt::format("#{}{}\n", line.empty() ? "" : " ", line);
  return lines;
}

std::string provenance(std::string_view target) {
  return fmt::format("Written by racktwin {} for {}. It was not run on hardware.", RACKTWIN_VERSION, target);
}

std::string script_header(std::string_view purpose, std::string_view target, std::string_view directives) {
  return fmt::format("#!/usr/bin/env bash\n{}{}{}set -euo pipefail\n", comment(purpose),
                     comment(provenance(target)), directives);
}

CommandText& CommandText::add(std::string_view words) {
  text_ += fmt::format(" \\\n  {}", words);
  return *this;
}

}  // namespace racktwin::launch
