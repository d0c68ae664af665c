#include <string>
#include <utility>

#include "racktwin/io/table_reader.hpp"
#include "racktwin/workload/trace/row_source.hpp"

namespace racktwin::trace {
namespace {

TableReader open_table(LineReader lines, const ColumnChoices& choices) {
  try {
    return {std::move(lines), header_names(choices)};
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find("no header row") == std::string_view::npos) throw;
    throw InputError("{}, or give their names with --columns time=NAME,input=NAME,output=NAME", error.what());
  }
}

class TableRows : public RowSource {
 public:
  TableRows(LineReader lines, const ColumnChoices& choices)
      : table_(open_table(std::move(lines), choices)),
        columns_(with_origin(table_.where(), [&] { return find_columns(table_.header(), choices, false); })) {
  }

  const Columns& columns() const override { return columns_; }
  bool next() override { return table_.next(); }
  std::int64_t line() const override { return table_.line_number(); }
  std::string_view fault() const override {
    return table_.is_overfull() ? "row has more cells than the header" : "";
  }

  std::string_view text(Field field) const override {
    const auto place = columns_.places.of(field);
    return !place || table_.is_blank(*place) ? std::string_view() : table_.text(*place);
  }

  std::optional<double> number(Field field) const override {
    return table_.try_number(*columns_.places.of(field), !is_time(field));
  }

 private:
  TableReader table_;
  Columns columns_;
};

}  // namespace

std::unique_ptr<RowSource> table_rows(LineReader lines, const ColumnChoices& choices) {
  return std::make_unique<TableRows>(std::move(lines), choices);
}

}  // namespace racktwin::trace
