#include "racktwin/calibration/validate.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include "racktwin/calibration/validate_kinds.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/questions/session_rows.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kWorstRows = 5;

struct Comparison {
  std::string column;
  double measured = 0;
  double predicted = 0;
  double error = 0;
};

struct ScoredRow {
  std::int64_t line = 0;
  bool is_answered = false;
  std::vector<std::string> properties;
  std::vector<std::optional<Comparison>> metrics;
};

TableReader open_scored_table(const std::string& path) {
  std::vector<std::string> marks;
  for (const TableKind& kind : table_kinds()) marks.insert(marks.end(), kind.marks.begin(), kind.marks.end());
  TableReader reader(path, marks);
  if (!is_file(path)) throw InputError("{} cannot be read twice; save it as a file", path);
  return reader;
}

const TableKind& kind_of(const TableReader& reader, const std::string& path) {
  std::vector<std::string> choices;
  for (const TableKind& kind : table_kinds()) {
    if (std::ranges::all_of(kind.marks,
                            [&](const std::string& mark) { return reader.find(mark).has_value(); }))
      return kind;
    choices.push_back(fmt::format("{} for {}", join(kind.marks, " and "), kind.name));
  }
  throw InputError("{} is no kind of table that can be scored; give it the columns {}", path,
                   join(choices, ", or "));
}

double answer_in(const AnsweredTable& table, std::size_t row, const std::string& column) {
  const std::string& cell =
      table.rows[row][std::ranges::find(table.header, "predicted_" + column) - table.header.begin()];
  double number = 0;
  std::from_chars(cell.data(), cell.data() + cell.size(), number);
  return number;
}

std::optional<Comparison> compare(const TableReader& row, const AnsweredTable& answers, std::size_t at,
                                  const TableKind::Metric& metric) {
  const bool is_inverse = !row.has(metric.column);
  const std::string& column = is_inverse ? metric.inverse_column : metric.column;
  if (column.empty() || !row.has(column)) return std::nullopt;
  const double measured = row.number(column);
  const double predicted = answer_in(answers, at, column);
  if (measured <= 0 || predicted <= 0) return std::nullopt;
  return Comparison{column, measured, predicted,
                    (is_inverse ? measured / predicted : predicted / measured) - 1};
}

void score_cache(CacheScore& score, const TableReader& row, const AnsweredTable& answers, std::size_t at) {
  if (row.has("ttft_ms"))
    score.add_ttft(row.number("ttft_ms") * kMillisecond, answer_in(answers, at, "ttft_ms") * kMillisecond);
  for (const char* column : {"gpu_hit_rate", "offload_hit_rate"}) {
    if (row.has(column)) score.add_hit_rate(row.number(column), answer_in(answers, at, column));
  }
}

std::vector<ScoredRow> score_rows(TableReader& reader, const TableKind& kind, const AnsweredTable& answers,
                                  CacheScore& cache) {
  std::vector<ScoredRow> rows;
  while (rows.size() < answers.rows.size() && reader.next()) {
    const std::size_t at = rows.size();
    ScoredRow& row = rows.emplace_back(ScoredRow{reader.line_number(), answers.rows[at].back().empty()});
    if (row.is_answered && reader.find("isl") && describes_sessions(reader))
      score_cache(cache, reader, answers, at);
    for (const TableKind::Property& property : kind.properties) row.properties.push_back(property.of(reader));
    for (const TableKind::Metric& metric : kind.metrics)
      row.metrics.push_back(row.is_answered ? compare(reader, answers, at, metric) : std::nullopt);
  }
  return rows;
}

ScoredSlice score_slice(ScoredSlice slice, const std::vector<const ScoredRow*>& rows) {
  std::vector<std::vector<double>> errors(rows.front()->metrics.size());
  for (const ScoredRow* row : rows) {
    ++slice.rows;
    slice.answered += row->is_answered ? 1 : 0;
    for (std::size_t metric = 0; metric < errors.size(); ++metric) {
      if (const auto& each = row->metrics[metric]) errors[metric].push_back(each->error);
    }
  }
  std::ranges::transform(errors, std::back_inserter(slice.errors), summarise_errors);
  return slice;
}

void add_slices(ScoredTable& table, const TableKind& kind, const std::vector<ScoredRow>& rows) {
  std::vector<const ScoredRow*> all(rows.size());
  std::ranges::transform(rows, all.begin(), [](const ScoredRow& row) { return &row; });
  table.all = score_slice({}, all);
  for (std::size_t property = 0; property < kind.properties.size(); ++property) {
    const std::vector<std::string>& bands = kind.properties[property].bands;
    // In the order of the bands, or else of the alphabet.
    std::map<std::pair<std::ptrdiff_t, std::string>, std::vector<const ScoredRow*>> groups;
    for (const ScoredRow& row : rows) {
      const std::string& value = row.properties[property];
      if (!value.empty()) groups[{std::ranges::find(bands, value) - bands.begin(), value}].push_back(&row);
    }
    for (const auto& [key, members] : groups)
      table.slices.push_back(score_slice({kind.properties[property].name, key.second}, members));
  }
}

// Too fast by half is as bad as too slow by double.
void add_worst(ScoredTable& table, std::size_t metric, const std::vector<ScoredRow>& rows) {
  std::multimap<double, WorstRow, std::greater<>> by_error;
  for (const ScoredRow& row : rows) {
    const auto& each = row.metrics[metric];
    if (!each) continue;
    std::vector<std::string> known = row.properties;
    std::erase(known, "");
    by_error.emplace(std::abs(std::log1p(each->error)),
                     WorstRow{row.line, join(known, ", "), each->column, each->measured, each->predicted});
    if (by_error.size() > kWorstRows) by_error.erase(std::prev(by_error.end()));
  }
  for (const auto& [size, row] : by_error) table.worst.push_back(row);
}

ScoredTable score_table(const std::string& path, const ValidateRequest& request) {
  TableReader reader = open_scored_table(path);
  const TableKind& kind = kind_of(reader, path);
  ScoredTable table{.path = path, .kind = kind.name};
  for (const TableKind::Metric& metric : kind.metrics) table.metrics.push_back(metric.column);
  const auto is_given = [&](const TableKind::Metric& metric) {
    return reader.find(metric.column) ||
           (!metric.inverse_column.empty() && reader.find(metric.inverse_column));
  };
  if (std::ranges::none_of(kind.metrics, is_given))
    throw InputError("{} has no measurements to score against; add the column {}", path,
                     join(table.metrics, " or "));
  table.answers = kind.answer(path, request);
  const std::vector<ScoredRow> rows = score_rows(reader, kind, table.answers, table.cache);
  if (rows.empty()) throw InputError("{} changed while it was read; try again", path);
  add_slices(table, kind, rows);
  for (std::size_t metric = 0; metric < kind.metrics.size(); ++metric) add_worst(table, metric, rows);
  return table;
}

}  // namespace

void declare(Schema& schema, ValidateRequest& request) {
  schema.about("Score predictions against tables of measurements", "racktwin validate runs.csv --brief");
  schema
      .text("TABLE", "", "CSV tables of measured serving runs, collectives or training runs", request.tables)
      .required();
  schema.toggle("--brief", "Print only the error statistics, without the answered rows", request.is_brief)
      .excludes({"--json"});
  declare_system(schema, request.system);
  schema
      .text("--engine", "NAME", "For rows that name none; a calibrated file also replaces its own engine",
            request.engine)
      .names("engines");
}

ValidateResult validate(const ValidateRequest& request) {
  ValidateResult result{.is_brief = request.is_brief};
  for (const std::string& path : request.tables) result.tables.push_back(score_table(path, request));
  return result;
}

Outcome ValidateResult::outcome() const {
  Outcome outcome;
  for (const ScoredTable& table : tables) {
    const auto& rows = table.answers.rows;
    const auto failed = std::ranges::find_if(rows, [](const auto& row) { return !row.back().empty(); });
    if (failed == rows.end()) continue;
    outcome.warnings.push_back(fmt::format("{} of {} rows have no answer; the first: {}",
                                           table.answers.unanswered, rows.size(), failed->back()));
  }
  return outcome;
}

}  // namespace racktwin
