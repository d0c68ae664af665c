#pragma once

#include "racktwin/io/settings.hpp"

namespace racktwin {

// Of every TOML file that we read or write. A file without `format` is of version 1.
inline constexpr int kFormatVersion = 1;

// Call before reading anything else, since a newer file's keys may be unknown or mean something else.
void check_format_version(const Settings& file);

}  // namespace racktwin
