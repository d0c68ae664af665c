#include "racktwin/core/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "racktwin/core/error.hpp"

namespace racktwin {

Regex::Regex(const char* pattern) {
  int failure = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern), PCRE2_ZERO_TERMINATED, PCRE2_MULTILINE,
                            &failure, &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw std::logic_error(fmt::format("the pattern {} is wrong at {}", pattern, offset));
  // Where there is no just-in-time compiler, the interpreter takes over.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::string Regex::replace(std::string_view text, const char* with) const {
  std::string replaced;
  if (text.empty()) return replaced;
  // Given too little room, the library says how much it needs.
  PCRE2_SIZE size = text.size() + 1;
  int status = PCRE2_ERROR_NOMEMORY;
  for (int tries = 0; tries < 2 && status == PCRE2_ERROR_NOMEMORY; ++tries) {
    replaced.resize(size);
    status = pcre2_substitute(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0,
                              PCRE2_SUBSTITUTE_GLOBAL | PCRE2_SUBSTITUTE_OVERFLOW_LENGTH, nullptr, nullptr,
                              reinterpret_cast<PCRE2_SPTR>(with), PCRE2_ZERO_TERMINATED,
                              reinterpret_cast<PCRE2_UCHAR*>(replaced.data()), &size);
  }
  if (status < 0) throw InputError("a string or a comment is too long to read; is it the right file?");
  replaced.resize(size);
  return replaced;
}

}  // namespace racktwin
