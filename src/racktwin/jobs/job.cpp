#include "racktwin/jobs/job.hpp"

#include <algorithm>

#include "racktwin/core/text.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/io/builtin_data.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"

namespace racktwin::job {
namespace {

constexpr int kLargest = 1'000'000'000;
constexpr Bytes kLargestSize{1e18};
constexpr std::size_t kMostData = 1000;

template <typename Names>
std::size_t choice(const Settings& table, std::string_view key, const Names& names) {
  const std::vector<std::string> known(names.begin(), names.end());
  return table.parsed(key, [&](const std::string& name) { return find_name(key, name, known); });
}

std::optional<int> count_if_given(const Settings& table, std::string_view key, int most = kLargest) {
  if (!table.has(key)) return std::nullopt;
  return static_cast<int>(table.count(key, 1, most));
}

Bytes read_size(const Settings& table, std::string_view key) {
  const auto size = table.positive<Bytes>(key);
  if (size > kLargestSize) table.fail(key, "this is over an exabyte; check its unit");
  return size;
}

Precision read_precision(const Settings& table, std::string_view fallback) {
  const std::string name = table.text("precision", fallback);
  if (same_name(name, "fp64") || same_name(name, "float64")) return {.is_fp64 = true};
  try {
    return {parse_format(name)};
  } catch (const InputError&) {
    table.fail(
        "precision",
        quote(name) + " is no number format; use fp64, fp32, fp16, bf16, fp8, mxfp8, nvfp4, mxfp4 or int4");
  }
}

Amount read_amount(const Settings& table) {
  if (!table.has("size") && !table.has("size_per_item"))
    table.fail("kind", R"(this op has no size; add size = "1GB" or size_per_item = "512B")");
  return {table.has("size") ? read_size(table, "size") : Bytes(),
          table.has("size_per_item") ? read_size(table, "size_per_item") : Bytes()};
}

std::optional<int> read_data_name(const Settings& table, const std::vector<Data>& data) {
  if (!table.has("data")) return std::nullopt;
  if (data.empty()) table.fail("data", "the file has no [[data]] table; add one of this name");
  std::vector<std::string> names(data.size());
  std::ranges::transform(data, names.begin(), &Data::name);
  return static_cast<int>(choice(table, "data", names));
}

Halo read_halo(const Settings& table) {
  Halo halo{.cell = read_size(table, "cell_size"), .depth = count_if_given(table, "depth").value_or(1)};
  const std::vector<std::string> sides = table.texts("grid");
  if (sides.empty() || sides.size() > halo.grid.size())
    table.fail(table.has("grid") ? "grid" : "kind",
               "a halo needs one to three sides, as in grid = [1024, 1024, 128]");
  for (std::size_t axis = 0; axis < sides.size(); ++axis) {
    halo.grid[axis] = static_cast<double>(
        with_origin(table.where("grid"), [&] { return parse_count(sides[axis], 1, kLargest); }));
  }
  return halo;
}

Action read_action(const Settings& table, const std::vector<Data>& data) {
  const std::string_view kind = kKindNames[choice(table, "kind", kKindNames)];
  if (kind == "matmul") {
    return Matmul{count_if_given(table, "rows"), static_cast<int>(table.count("inputs", 1, kLargest)),
                  static_cast<int>(table.count("outputs", 1, kLargest)), read_precision(table, "bf16"),
                  table.flag("backward", false)};
  }
  if (kind == "stream") {
    const double flops = table.has("flops_per_item") ? table.number("flops_per_item", 0, 1e18) : 0;
    return Stream{read_amount(table), flops, read_precision(table, "fp32"), read_data_name(table, data)};
  }
  if (kind == "lookup") {
    return Lookup{table.number("rows_per_item", 0, kLargest), read_size(table, "row_size"),
                  count_if_given(table, "passes").value_or(1), read_data_name(table, data)};
  }
  if (kind == "collective") {
    return Transfer{table.parsed("collective", parse_collective), read_amount(table),
                    count_if_given(table, "group", kMostGpus)};
  }
  return read_halo(table);
}

Data read_data(const Settings& table, const std::vector<Data>& earlier) {
  if (earlier.size() == kMostData) table.fail("name", "the job has over 1,000 [[data]] tables; join some");
  Data data{table.text("name"), read_size(table, "size"),
            table.has("place") ? static_cast<Place>(choice(table, "place", kPlaceNames)) : Place::hbm,
            table.flag("replicated", false)};
  if (std::ranges::any_of(earlier, [&](const Data& other) { return same_name(other.name, data.name); }))
    table.fail("name", "other data has this name; rename one");
  if (data.replicated && data.place == Place::pooled)
    table.fail("replicated", "pooled data is held once in each domain; leave this out");
  return data;
}

}  // namespace

Job read_job(const std::string& path) {
  const Settings file = Settings::parse(read_text_file(path), path);
  check_format_version(file);
  Job job{.name = own_name(file, path),
          .description = file.text("description", ""),
          .system = file.text("system", ""),
          .gpus = count_if_given(file, "gpus", kMostGpus),
          .gpus_per_copy = count_if_given(file, "gpus_per_copy", kMostGpus),
          .batch = file.has("batch") ? file.count("batch", 1, kMostItems) : 1,
          .items = file.text("items", "items"),
          .validation = file.text("validation", "")};
  for (const Settings& table : file.tables("data")) job.data.push_back(read_data(table, job.data));
  for (const Settings& table : file.tables("op")) {
    const Action action = read_action(table, job.data);
    job.ops.push_back({table.text("name", kKindNames[action.index()]), action,
                       count_if_given(table, "repeats").value_or(1), table.flag("overlap", false)});
  }
  file.reject_unknown_keys();
  if (job.ops.empty())
    throw InputError("{}: the job has no ops; add an [[op]] table, as in examples/jobs", path);
  return job;
}

}  // namespace racktwin::job
