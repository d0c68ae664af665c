#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace racktwin::cli {

// To standard output.
void print(std::string_view text);
// One line to standard error.
void warn(std::string_view line);

// While it lives, what this thread prints and warns goes to these instead, without colour.
class Capture {
 public:
  Capture(std::string& text, std::vector<std::string>& warnings);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  std::string& text;
  std::vector<std::string>& warnings;

 private:
  const Capture* outer_;
};

// In colour only on a terminal.
std::string bold(std::string_view text);
std::string dim(std::string_view text);

// A blank line and a bold title.
void print_heading(std::string_view title);
// A heading and a dashed list. Nothing if there are no items.
void print_list(std::string_view title, const std::vector<std::string>& items);

// A bar on standard error, drawn only on a terminal and only once the work has proved slow. `done` is in
// [0, 1], and 1 clears the bar. Safe from any thread.
void show_progress(std::string_view label, double done);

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

}  // namespace racktwin::cli
