#pragma once

#include <fmt/core.h>
#include <string>
#include <string_view>
#include <vector>

#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin {

class TextTable {
 public:
  // One letter for each column: 'l' or 'r'.
  explicit TextTable(std::string alignment) : alignment_(std::move(alignment)) {}

  void header(std::vector<std::string> cells);
  void row(std::vector<std::string> cells);
  std::string text() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
  std::size_t header_rows_ = 0;
};

std::string bold(std::string_view text);
std::string dim(std::string_view text);
// Without the marks that those two leave.
std::string unstyled(std::string text);

// Such as "2 racks".
std::string counted(std::int64_t count, std::string_view noun);

// Each bar shows the largest of the values that it stands for. There is at least one.
std::string sparkline(const std::vector<double>& values);

// A readable report, as it is written.
class Report {
 public:
  void add(std::string_view text) { text_ += text; }
  void add(const TextTable& table) { text_ += table.text(); }
  template <typename... Args>
  void format(fmt::format_string<Args...> pattern, Args&&... args) {
    text_ += fmt::format(pattern, std::forward<Args>(args)...);
  }
  // A blank line and a bold title.
  void heading(std::string_view title);
  // A heading and a dashed list. Nothing if there are no items.
  void list(std::string_view title, const std::vector<std::string>& items);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace racktwin
