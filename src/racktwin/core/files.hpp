#pragma once

#include <string>
#include <string_view>

namespace racktwin {

bool is_file(const std::string& path);
bool is_folder(const std::string& path);

// A whole text file as UTF-8 without a byte-order mark, whether it was saved as UTF-8 or UTF-16.
// For settings and logs: a file over 256 MiB is refused.
std::string read_text_file(const std::string& path);

// Writes beside `path` and renames, so that a failure leaves the old file whole.
void write_file(const std::string& path, std::string_view contents);

}  // namespace racktwin
