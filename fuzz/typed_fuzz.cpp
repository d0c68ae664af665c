// What people type after a flag, and the launch commands, scripts and YAML that they paste.
#include <cmath>

#include "harness.hpp"
#include "racktwin/core/plant_units.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/engine/version.hpp"
#include "racktwin/entry/catalog.hpp"
#include "racktwin/fabric/collective_names.hpp"
#include "racktwin/fabric/collective_row.hpp"
#include "racktwin/hardware/health.hpp"
#include "racktwin/io/date_time.hpp"
#include "racktwin/launch/checkpoint_name.hpp"
#include "racktwin/launch/reader.hpp"
#include "racktwin/model/layer_pattern.hpp"
#include "racktwin/model/parts.hpp"
#include "racktwin/serving/deployment.hpp"
#include "racktwin/serving/targets.hpp"
#include "racktwin/training/layout.hpp"
#include "racktwin/workload/trace/columns.hpp"
#include "racktwin/workload/trace/trace.hpp"
#include "racktwin/workload/workload.hpp"

namespace racktwin::fuzz {
namespace {

template <typename Q>
void quantity(std::string_view text) {
  const Q value = parse_quantity<Q>(text);
  require(std::isfinite(value.value()) && value >= Q(), "a quantity is finite and not negative");
}

template <typename A>
void amount(std::string_view text) {
  show(parse_amount<A>(text), UnitSystem::us);
}

void count(std::string_view text) {
  const std::int64_t value = parse_count(text, -1'000'000'000'000, 1'000'000'000'000);
  require(parse_count(show_count(value), value, value) == value, "a printed count reads back");
}

void pool(std::string_view text) {
  const Pool value = parse_pool(text);
  require(value.gpus() > 0 && parse_pool(to_string(value)) == value, "a printed layout reads back");
}

void training_split(std::string_view text) {
  const training::Split value = training::parse_split(text).split;
  require(value.gpus() > 0 && value.expert_ranks() > 0, "a split has GPUs");
  require(training::parse_split(to_string(value)).split.gpus() == value.gpus(), "a printed split reads back");
}

void fault(std::string_view text) {
  static const System system = load_system("gb200-nvl576");
  constexpr int kGpus = 1000;
  const Fault value = parse_fault(text, system, kGpus);
  require(parse_fault(to_string(value), system, kGpus).index == value.index, "a printed fault reads back");
  is_usable(system, health_after({value}), 0);
}

void launch_text(const std::string& text) {
  require(launch::read_launch(text).deployment.gpus() > 0, "a launch has GPUs");
}

// A command's name, then a line for each option with its value. An option that is added is thus fuzzed too.
void options(const std::string& text) {
  if (names_outside_path(text)) return;
  const std::vector<std::string_view> lines = split(text, '\n');
  const Command& command = find_command(answering_commands(), lines.front());
  Schema schema, again;
  const std::array requests = {command.declare(schema), command.declare(again)};
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const std::string_view name = line.substr(0, line.find(' '));
    if (const Schema::Option* option = schema.find(name))
      option->read(std::string(trim(line.substr(name.size()))));
  }
  for (const Schema::Option& option : schema.options()) {
    if (!option.write || option.write() == again.find(option.name)->write()) continue;
    const Schema::Option& copy = *again.find(option.name);
    try {
      std::ranges::for_each(option.write(), copy.read);
    } catch (const InputError&) {
      require(false, "a written option is accepted");
    }
    require(copy.write() == option.write(), "a written option reads back");
  }
}

void version(std::string_view text) {
  require(parse_version(text).is_before(parse_version(text)) != true, "no version is before itself");
}

// Text files end in a line break, which a typed value lacks.
template <typename Parser>
auto first_line(Parser parser) {
  return [parser](const std::string& text) { parser(std::string_view(text).substr(0, text.find('\n'))); };
}

}  // namespace

Parsers parsers() {
  return {
      {"launch", launch_text},
      {"options", options},
      {"version", first_line(version)},
      {"checkpoint-name",
       first_line([](std::string_view text) { launch::parse_checkpoint_name(std::string(text)); })},
      {"count", first_line(count)},
      {"fraction", first_line(parse_fraction)},
      {"seconds", first_line(quantity<Seconds>)},
      {"bytes", first_line(parse_message_size)},
      {"bandwidth", first_line(quantity<BytesPerSecond>)},
      {"watts", first_line(quantity<Watts>)},
      {"temperature", first_line(parse_temperature)},
      {"length", first_line(amount<Length>)},
      {"pressure", first_line(amount<Pressure>)},
      {"date", first_line(read_date_time)},
      {"time-unit", first_line(parse_time_unit)},
      {"pool", first_line(pool)},
      {"split", first_line(training_split)},
      {"fault", first_line(fault)},
      {"lengths", first_line([](std::string_view text) { parse_length_range(text).mean(); })},
      {"target", first_line([](std::string_view text) { to_string(parse_target(text)); })},
      {"tiers", first_line(parse_cache_tiers)},
      {"columns", first_line(trace::parse_column_choices)},
      {"layers", first_line(parse_layer_pattern)},
      {"format", first_line(parse_weight_format)},
      {"collective", first_line(parse_collective)},
  };
}

}  // namespace racktwin::fuzz
