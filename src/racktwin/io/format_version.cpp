#include "racktwin/io/format_version.hpp"

namespace racktwin {

void check_format_version(const Settings& file) {
  const std::int64_t version = file.has("format") ? file.count("format", 1, 1'000'000) : 1;
  if (version <= kFormatVersion) return;
  file.fail("format", fmt::format("this file was written for a newer racktwin (format {}, where this one "
                                  "reads up to {}); upgrade to read it",
                                  version, kFormatVersion));
}

}  // namespace racktwin
