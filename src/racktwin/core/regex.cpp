#include "racktwin/core/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "racktwin/core/error.hpp"

namespace racktwin {
namespace {

PCRE2_SPTR code_units(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.data());
}

pcre2_match_data* last_match() {
  thread_local const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr),
                                                             pcre2_match_data_free);
  return match.get();
}

[[noreturn]] void refuse_regex(const std::string& complaint, int status) {
  std::array<PCRE2_UCHAR, 256> cause{};
  pcre2_get_error_message(status, cause.data(), cause.size());
  throw InputError("{}: {}", complaint, reinterpret_cast<const char*>(cause.data()));
}

}  // namespace

Regex::Regex(const char* pattern)
    : complaint_("a string or a comment is too long to read; is it the right file?") {
  compile(pattern, PCRE2_MULTILINE);
}

Regex::Regex(std::string_view pattern, std::string complaint, bool is_literal)
    : complaint_(std::move(complaint)) {
  compile(pattern,
          PCRE2_UTF | (is_literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C));
}

void Regex::compile(std::string_view pattern, std::uint32_t options) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(), options, &status, &offset, nullptr);
  if (code == nullptr) refuse_regex(complaint_, status);
  code_.reset(code, pcre2_code_free);
  // Where there is no just-in-time compiler, the interpreter takes over.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

std::pair<std::size_t, std::size_t> Regex::find(std::string_view text, std::size_t from) const {
  pcre2_match_data* const match = last_match();
  // Checking the encoding would read the rest of the text at every match.
  const int status =
      pcre2_match(code_.get(), code_units(text), text.size(), from, PCRE2_NO_UTF_CHECK, match, nullptr);
  if (status == PCRE2_ERROR_NOMATCH) return {text.size(), text.size()};
  if (status < 0) refuse_regex(complaint_, status);
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(match);
  return {offsets[0], offsets[1]};
}

bool Regex::matches_start(std::string_view text) const {
  std::array<int, 1 << 14> states;
  const int status =
      pcre2_dfa_match(code_.get(), code_units(text), text.size(), 0, PCRE2_ANCHORED | PCRE2_DFA_SHORTEST,
                      last_match(), nullptr, states.data(), states.size());
  if (status < 0 && status != PCRE2_ERROR_NOMATCH) refuse_regex(complaint_, status);
  return status >= 0;
}

std::string Regex::replace(std::string_view text, const char* with) const {
  std::string replaced;
  if (text.empty()) return replaced;
  // Given too little room, the library says how much it needs.
  PCRE2_SIZE size = text.size() + 1;
  int status = PCRE2_ERROR_NOMEMORY;
  for (int tries = 0; tries < 2 && status == PCRE2_ERROR_NOMEMORY; ++tries) {
    replaced.resize(size);
    status = pcre2_substitute(code_.get(), code_units(text), text.size(), 0,
                              PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH, nullptr, nullptr,
                              reinterpret_cast<PCRE2_SPTR>(with), PCRE2_ZERO_TERMINATED,
                              reinterpret_cast<PCRE2_UCHAR*>(replaced.data()), &size);
  }
  if (status < 0) throw InputError("{}", complaint_);
  replaced.resize(size);
  return replaced;
}

}  // namespace racktwin
