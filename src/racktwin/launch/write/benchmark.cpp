#include <algorithm>
#include <cmath>

#include "racktwin/core/text.hpp"
#include "racktwin/launch/write/formats.hpp"
#include "racktwin/launch/write/load_file.hpp"

// benchmark.sh, which sends the planned load and the runs that `calibrate` takes, and calibrate.sh.
namespace racktwin::launch {
namespace benchmark_writer {
namespace {

constexpr std::string_view kCachedTokenizer = R"sh(
# AIPerf 0.13 builds shared prefixes only with a tokenizer from the Hub's cache, so a folder gets an entry in one.
tokenizer=$MODEL hub=()
if [[ -d $MODEL ]]; then
  entry=$PWD/results/hub/models--local--tokenizer revision=$(printf %040d 0)
  mkdir -p "$entry/refs" "$entry/snapshots"
  printf %s "$revision" >"$entry/refs/main"
  ln -sfn "$(realpath "$MODEL")" "$entry/snapshots/$revision"
  tokenizer=local/tokenizer hub=(HF_HUB_CACHE="$PWD/results/hub" HF_HUB_OFFLINE=1)
fi
env "${hub[@]}" )sh";

CommandText aiperf(const ServingOrder& order, std::string_view target, bool is_chat) {
  const bool is_own_server = order.format == ExportFormat::slurm;
  CommandText command(fmt::format("${{API_KEY:+python3 with_key.py -m}} aiperf profile --model {} {}",
                                  is_own_server ? R"("$MODEL")" : shell_word(served_name(order)), target));
  command.add("--endpoint-type", is_chat ? "chat" : "completions")
      .add("--streaming --extra-inputs ignore_eos:true")
      .add_if(order.benchmark.order.trusts_code, "--tokenizer-trust-remote-code");
  return command;
}

BenchmarkText aiperf_run(const ServingOrder& order) {
  const BenchmarkOrder& run = order.benchmark.order;
  CommandText command = aiperf(order,
                               order.format == ExportFormat::slurm
                                   ? R"(--url "$URL" --random-seed "$run")"
                                   : R"(--tokenizer "$MODEL" --url "$URL" --random-seed "$run")",
                               false);
  command.add(fmt::format("--synthetic-input-tokens-mean {} --synthetic-input-tokens-stddev 0", run.input))
      .add(fmt::format("--output-tokens-mean {} --output-tokens-stddev 0", run.output))
      .add(run.is_rate ? "--request-rate" : "--concurrency",
           R"("$load" --request-count "$requests" --num-dataset-entries "$requests")")
      .add(R"(--artifact-dir "results/run-$run")");
  return {command.text(), "results/run-*/profile_export_aiperf.json"};
}

// All of the load, to all of the entry points. A session stays with one.
std::string planned_run(Bundle& bundle, const DecidedLaunch& launch) {
  const ServingOrder& order = launch.order;
  const Workload& load = order.load;
  LoadFile file = load_file(load);
  CommandText command =
      aiperf(order, R"(--tokenizer "$tokenizer" "${endpoints[@]/#/--url=}")", load.has_turns());
  command.add("--input-file load.jsonl --custom-dataset-type mooncake_trace");
  if (file.block_tokens > 0) command.add("--isl-block-size", file.block_tokens);
  if (file.is_timed) {
    command.add("--fixed-schedule");
  } else {
    command.add(fmt::format("--concurrency {} --conversation-num {}", *load.concurrency, file.sessions));
    // The client's rate counts every turn.
    if (load.rate) command.add("--request-rate", load.rate->value() * load.mean_turns());
  }
  bundle.files.push_back({"load.jsonl", std::move(file.text)});
  const std::string_view endpoints = order.format == ExportFormat::slurm ? ":-$(xargs <endpoints.txt)"
                                     : launch.entry_points() == 1 ? ":-$URL"
                                                                  : ":?list the URLs of all front ends";
  return fmt::format(
      "# The planned load, whole.\nENDPOINTS=${{ENDPOINTS{}}}\nread -ra endpoints <<<\"$ENDPOINTS\"{}{}\n\n",
      endpoints, kCachedTokenizer, command.add("--artifact-dir results/planned").text());
}

// As many loads as `calibrate` needs, the predicted one first.
std::vector<double> calibration_loads(const BenchmarkLoad& first) {
  std::vector<double> loads;
  for (const double share : {1.0, 0.8, 0.6, 0.4, 0.25, 0.125}) {
    double load = first.order.is_rate ? first.load * share : std::ceil(first.load * share);
    while (std::ranges::count(loads, load) > 0) ++load;
    loads.push_back(load);
  }
  return loads;
}

std::string calibration_runs(const BenchmarkLoad& first, const std::string& command) {
  const bool is_rate = first.order.is_rate;
  std::string script =
      fmt::format("# Number, {}, requests.\nmeasure() {{\n  local run=$1 load=$2 requests=$3\n",
                  is_rate ? "requests a second" : "clients");
  for (const std::string_view line : split(command, '\n')) script += fmt::format("  {}\n", line);
  script += "}\n\n";
  int run = 0;
  for (const double load : calibration_loads(first)) {
    script += fmt::format(
        "measure {} {} {:.0f}\n", ++run, is_rate ? fmt::format("{:.4g}", load) : fmt::format("{:.0f}", load),
        std::max(kFewestRequests, load * (is_rate ? kSecondsOfArrivals : kRoundsOfClients)));
  }
  return script;
}

}  // namespace
}  // namespace benchmark_writer

bool is_plain_load(const Workload& load) {
  return !load.recording && load.input.is_fixed() && load.output.is_fixed() && load.prefix_tokens == 0 &&
         load.visual.tokens == 0 && !load.has_turns() && !(load.rate && load.concurrency);
}

void add_benchmark(Bundle& bundle, const DecidedLaunch& launch) {
  const ServingOrder& order = launch.order;
  const bool is_own_server = order.format == ExportFormat::slurm;
  const bool has_own_client = is_own_server && launch.writer.write_benchmark != nullptr;
  const BenchmarkText client = has_own_client ? launch.writer.write_benchmark(order.benchmark.order)
                                              : benchmark_writer::aiperf_run(order);
  const std::string_view copy = order.deployment.is_split() ? "one replica"
                                : is_own_server             ? "one worker"
                                                            : "the workers";
  const std::string purpose =
      is_plain_load(order.load)
          ? fmt::format("measures {} under six loads. The first is as predicted.", copy)
          : fmt::format(
                "sends the planned load, in load.jsonl. It then measures {} under six loads of the mean "
                "lengths, with nothing shared.",
                copy);
  std::string script =
      launch.opening("Benchmarks the running servers, as README.md says.") + launch.model_lines();
  script += is_own_server ? "URL=${URL:-$(cat benchmark-url.txt)}\n"
                          : "URL=${URL:?give the URL of the front end}\n";
  if (has_own_client) script += "export OPENAI_API_KEY=${API_KEY:-}\n";
  script += "mkdir -p results\n\n";
  if (!is_plain_load(order.load)) script += benchmark_writer::planned_run(bundle, launch);
  bundle.files.push_back(
      {"benchmark.sh", script + benchmark_writer::calibration_runs(order.benchmark, client.command)});

  std::string calibrate = "exec racktwin calibrate " + client.results;
  for (const std::string& argument : order.calibrate_arguments)
    calibrate += (argument.starts_with("--") ? " \\\n  " : " ") + shell_word(argument);
  bundle.files.push_back(
      {"calibrate.sh", launch.opening("Scores the prediction against benchmark.sh's six runs, "
                                      "and refits the engine's timing to them.") +
                           calibrate + " \\\n  \"$@\"\n"});
  bundle.steps = fmt::format(
      "1. {}\n2. `{}./benchmark.sh` {}\n3. `./calibrate.sh` prints the prediction's error on those six, and "
      "writes a profile for `--engine`.\n",
      bundle.steps, is_own_server ? "" : "URL=http://HOST:8000 ", purpose);
}

}  // namespace racktwin::launch
