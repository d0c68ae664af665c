#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace racktwin {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(std::span<const std::string> parts, std::string_view separator);

// Appends a line that is not empty and not yet there.
void add_once(std::vector<std::string>& lines, std::string_view line);

// A user's text made fit for a one-line message: quoted, cut short, control characters escaped.
std::string quote(std::string_view text);

// Letter case, '-', '_' and spaces do not tell names apart.
std::string fold_name(std::string_view name);
bool same_name(std::string_view a, std::string_view b);

// The candidate that `name` is most likely a slip for, if any is near.
std::optional<std::string> nearest_name(std::string_view name, std::span<const std::string> candidates);

// The index of `name`. Throws an InputError that suggests the nearest `kind`, or lists them.
std::size_t find_name(std::string_view kind, std::string_view name, std::span<const std::string> candidates);

}  // namespace racktwin
