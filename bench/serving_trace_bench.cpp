#include <benchmark/benchmark.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "racktwin/core/random.hpp"
#include "racktwin/workload/trace/trace.hpp"

namespace racktwin {
namespace {

enum class Shape { seconds, shuffled, dates, mooncake };

// Requests 2 ms apart. Mooncake's have 24 block ids, as its conversation trace does on average.
void write_trace(const std::string& path, Shape shape, int rows) {
  std::ofstream file(path);
  Random random(0, "trace");
  if (shape != Shape::mooncake) file << "timestamp_s,input_tokens,output_tokens\n";
  for (int row = 0; row < rows; ++row) {
    const int ms = 2 * (shape == Shape::shuffled ? random.between(0, rows) : row);
    const int input = random.between(23 * 512 + 1, 24 * 512);
    const int output = random.between(1, 1000);
    if (shape == Shape::mooncake) {
      file << fmt::format(R"({{"timestamp": {}, "input_length": {}, "output_length": {}, "hash_ids": [0)", ms,
                          input, output);
      for (int block = 1; block < 24; ++block) file << ", " << row + block;
      file << "]}\n";
    } else if (shape == Shape::dates) {
      file << fmt::format("2023-11-16 {:02}:{:02}:{:02}.{:03}0000,{},{}\n", ms / 3'600'000, ms / 60'000 % 60,
                          ms / 1000 % 60, ms % 1000, input, output);
    } else {
      file << fmt::format("{}.{:03},{},{}\n", ms / 1000, ms % 1000, input, output);
    }
  }
}

void read_trace(benchmark::State& state, Shape shape) {
  const std::string path =
      std::filesystem::temp_directory_path() / fmt::format("racktwin-trace-{}", getpid());
  write_trace(path, shape, static_cast<int>(state.range(0)));
  while (state.KeepRunning()) {
    TraceReader reader({.path = path});
    while (auto arrival = reader.next()) benchmark::DoNotOptimize(arrival);
  }
  std::filesystem::remove(path);
  state.SetItemsProcessed(state.iterations() * state.range(0));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

BENCHMARK_CAPTURE(read_trace, seconds, Shape::seconds)->Arg(100'000)->Arg(10'000'000)->Iterations(1);
BENCHMARK_CAPTURE(read_trace, dates, Shape::dates)->Arg(1'000'000)->Iterations(1);
BENCHMARK_CAPTURE(read_trace, shuffled, Shape::shuffled)->Arg(10'000'000)->Iterations(1);
BENCHMARK_CAPTURE(read_trace, mooncake, Shape::mooncake)->Arg(500'000)->Iterations(1);

}  // namespace
}  // namespace racktwin
