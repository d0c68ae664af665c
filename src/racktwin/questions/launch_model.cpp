#include "racktwin/questions/launch_model.hpp"

#include "racktwin/core/text.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/launch/checkpoint_name.hpp"
#include "racktwin/model/load.hpp"
#include "racktwin/model/tensors.hpp"

namespace racktwin {
namespace {

struct FoundModel {
  Model model;
  // Whether it is the checkpoint that the launch loads, and not only of its shape.
  bool is_exact = false;
};

// A path is often on another machine. Its name, or the name that it is served under, may still say which
// model it is.
FoundModel find_launched_model(launch::Launch& launch, std::string& chosen) {
  if (!chosen.empty()) return {load_model(chosen)};
  const launch::Word& named = launch.common.model;
  std::string failure = named.text.empty() ? "it names no model" : quote(named.text) + " is not known here";
  if (named.is_known && !named.text.empty()) {
    try {
      FoundModel found{load_model(named.text),
                       named.text.find('/') != std::string::npos || is_folder(named.text)};
      chosen = named.text;
      return found;
    } catch (const InputError& error) {
      if (is_file(named.text + "/config.json")) throw;
      failure = error.what();
    }
  }
  const char* by = "its name";
  chosen = launch::parse_checkpoint_name(named.text).catalog_name;
  if (chosen.empty() && !launch.common.served_names.empty()) {
    by = "the name that it is served under";
    chosen = launch::parse_checkpoint_name(launch.common.served_names.front()).catalog_name;
  }
  if (chosen.empty()) throw InputError("--launch: give MODEL beside it, since {}", failure);
  launch.notes.push_back(
      fmt::format("{} could not be opened; by {}, it is taken as {}", quote(named.text), by, chosen));
  return {load_model(chosen)};
}

std::optional<Format> format_by_names(launch::Launch& launch, Format own) {
  const launch::Worker& worker = launch.common;
  const char* by = "the checkpoint's name";
  std::optional<Format> format = launch::parse_checkpoint_name(worker.model.text).weights;
  if (!format && !launch.precision.empty()) {
    by = "the recipe's model.precision";
    if (same_name(launch.precision, "fp4") && own == Format::mxfp4) return own;
    format = launch::parse_checkpoint_name("-" + launch.precision).weights;
  }
  if (!format && !worker.served_names.empty()) {
    by = "the name that they are served under";
    format = launch::parse_checkpoint_name(worker.served_names.front()).weights;
  }
  if (format)
    launch.notes.push_back(
        fmt::format("the weights are taken as {}, by {}; set --precision", name_of(*format), by));
  return format;
}

// Neither --quantization nor --dtype widens a quantised checkpoint.
std::optional<Format> launched_format(launch::Launch& launch, const FoundModel& found) {
  const launch::Worker& worker = launch.common;
  const Format own = main_format(found.model);
  const auto bits = [](Format format) { return traits(format).element_bits; };
  if (worker.weights && bits(*worker.weights) <= bits(own)) return worker.weights;
  const std::optional<Format> named = found.is_exact ? std::nullopt : format_by_names(launch, own);
  return worker.dtype && bits(named.value_or(own)) >= 16 && bits(*worker.dtype) != bits(named.value_or(own))
             ? worker.dtype
             : named;
}

}  // namespace

Model choose_launched_model(launch::Launch& launch, ModelChoice& choice) {
  FoundModel found = find_launched_model(launch, choice.model);
  if (!choice.precision.empty()) return std::move(found.model);
  const std::optional<Format> weights = launched_format(launch, found);
  if (weights && weights != main_format(found.model)) choice.precision = name_of(*weights);
  if (launch.common.dtype == Format::fp32 &&
      traits(weights.value_or(main_format(found.model))).element_bits >= 16) {
    choice.precision = name_of(Format::fp32);
    launch.notes.emplace_back(
        "the weights are in fp32, but the cache and the activations are priced at 16 bits");
  }
  return std::move(found.model);
}

std::string find_launched_drafter(launch::Launch& launch) {
  const std::string& named = launch.common.draft_model;
  try {
    load_model(named);
    return named;
  } catch (const InputError&) {
    if (is_file(named + "/config.json")) throw;
  }
  std::string known = launch::parse_checkpoint_name(named).catalog_name;
  if (known.empty())
    throw InputError(
        "--launch: give --spec-draft-model beside it, since its draft model {} is not known here",
        quote(named));
  launch.notes.push_back(
      fmt::format("{} could not be opened; by its name, it is taken as {}", quote(named), known));
  return known;
}

}  // namespace racktwin
