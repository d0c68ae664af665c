#include "racktwin/calibration/validate.hpp"

#include "racktwin/views/json.hpp"
#include "racktwin/views/views.hpp"

namespace racktwin {
namespace {

Json slice_json(const ScoredTable& table, const ScoredSlice& slice) {
  Json json = {
      {"rows", slice.rows}, {"answered", slice.answered}, {"coverage_ratio", rounded(slice.coverage())}};
  for (std::size_t metric = 0; metric < table.metrics.size(); ++metric)
    json["errors"][table.metrics[metric]] = error_json(slice.errors[metric]);
  return json;
}

std::string percent(double share) {
  return fmt::format("{:.1f}%", 100 * share);
}

void print_metric(Report& out, const ScoredTable& scored, std::size_t metric) {
  if (scored.all.errors[metric].rows == 0) return;
  TextTable table("llrrrrrr");
  table.header({"", "", "scored", "coverage", "median", "mean", "p90", "signed"});
  const auto add = [&](std::string by, const ScoredSlice& slice) {
    const ErrorSummary& error = slice.errors[metric];
    std::vector row = {std::move(by), slice.value, show_count(error.rows), percent(slice.coverage())};
    if (error.rows > 0)
      row.insert(row.end(), {percent(error.median), percent(error.mean), percent(error.p90),
                             fmt::format("{:+.1f}%", 100 * error.bias)});
    row.resize(8, "-");
    table.row(std::move(row));
  };
  add("all", scored.all);
  std::string_view last;
  for (const ScoredSlice& slice : scored.slices) {
    add(slice.by == last ? "" : slice.by, slice);
    last = slice.by;
  }
  out.heading("Error in " + scored.metrics[metric]);
  out.add(table);
}

void print_scores(Report& out, const ScoredTable& scored) {
  out.add(bold(fmt::format("{}: {} of {} {} rows answered", scored.path, show_count(scored.all.answered),
                           show_count(scored.all.rows), scored.kind)));
  out.add(
      "\nAn error is predicted / measured - 1; signed is its median. Rows that racktwin was fitted to score "
      "better than new ones.\n");
  for (std::size_t metric = 0; metric < scored.metrics.size(); ++metric) print_metric(out, scored, metric);
  if (const CacheScore& cache = scored.cache; cache.runs() + cache.hit_rates() > 0) {
    out.heading("The prefix cache");
    out.format("  {} of {} runs are on the right side of a mean TTFT of {}\n", cache.on_right_side(),
               cache.runs(), show(kCliffEdge));
    if (cache.hit_rates() > 0)
      out.format("  {} of {} hit rates are within 10 points; the median error is {:.1f} points\n",
                 cache.hit_rates_within_ten_points(), cache.hit_rates(), 100 * cache.median_hit_error());
  }
  if (scored.worst.empty()) return;
  TextTable table("rlrrl");
  table.header({"line", "", "measured", "predicted", ""});
  for (const WorstRow& row : scored.worst)
    table.row(
        {std::to_string(row.line), row.column, show(row.measured), show(row.predicted), row.description});
  out.heading("Worst rows");
  out.add(table);
}

}  // namespace

Json to_json(const ValidateResult& result) {
  Json list = Json::array();
  for (const ScoredTable& table : result.tables) {
    Json json = {{"path", table.path},   {"kind", table.kind},     {"all", slice_json(table, table.all)},
                 {"by", Json::object()}, {"worst", Json::array()}, {"rows", rows_json(table.answers)}};
    for (const ScoredSlice& slice : table.slices)
      json["by"][slice.by][slice.value] = slice_json(table, slice);
    for (const WorstRow& row : table.worst) {
      json["worst"].push_back({{"line", row.line},
                               {"description", row.description},
                               {"column", row.column},
                               {"measured", row.measured},
                               {"predicted", row.predicted}});
    }
    if (const CacheScore& cache = table.cache; cache.runs() + cache.hit_rates() > 0) {
      json["cache"] = {{"runs", cache.runs()},
                       {"on_right_side", cache.on_right_side()},
                       {"hit_rates", cache.hit_rates()},
                       {"hit_rates_within_10_points", cache.hit_rates_within_ten_points()},
                       {"median_hit_error_ratio", rounded(cache.median_hit_error())}};
    }
    list.push_back(std::move(json));
  }
  return {{"tables", list}};
}

Json error_json(const ErrorSummary& error) {
  if (error.rows == 0) return nullptr;
  return {{"rows", error.rows},
          {"median_ratio", rounded(error.median)},
          {"mean_ratio", rounded(error.mean)},
          {"p90_ratio", rounded(error.p90)},
          {"signed_ratio", rounded(error.bias)}};
}

void print_report(Report& out, const ValidateResult& result) {
  for (const ScoredTable& table : result.tables) {
    if (&table != &result.tables.front()) out.add("\n");
    if (!result.is_brief) {
      print_report(out, table.answers);
      out.add("\n");
    }
    print_scores(out, table);
  }
}

}  // namespace racktwin
