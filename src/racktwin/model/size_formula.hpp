#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "racktwin/io/json.hpp"
#include "racktwin/io/settings.hpp"

namespace racktwin {

// Works out the sizes in a tower's file, which are numbers or formulas such as
//   "vision.intermediate_size or 4 * hidden"
// A plain name is another key at the top of the file, or `text`, the text model's width. A dotted name is
// a path into `sources`, and may be absent, as is then whatever is made from it: `or` takes the first
// side that is not. `PATH = word` is 1 or 0, and count(PATH) is the length of a list.
class SizeFormulas {
 public:
  // Both must outlive this.
  SizeFormulas(const Settings& file, const Json& sources, int text_width)
      : file_(&file), sources_(&sources), text_width_(text_width) {}

  std::optional<double> value_of(std::string_view formula) const;
  double number(const Settings& table, std::string_view key, double least, double most) const;
  // Rounded down.
  int whole(const Settings& table, std::string_view key, int least, int most) const;
  bool flag(const Settings& table, std::string_view key) const { return whole(table, key, 0, 1) == 1; }

  // Null if it is absent, or null.
  const Json* find(std::string_view path) const { return find_path(*sources_, path); }

 private:
  class Reader;

  const Settings* file_;
  const Json* sources_;
  int text_width_;
};

}  // namespace racktwin
