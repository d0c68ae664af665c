#include "racktwin/training/layout.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/sharding/layout.hpp"

namespace racktwin::training {
namespace {

constexpr std::string_view kSpelling =
    "write as in tp=4,pp=8,cp=2,vp=8, with any of tp, cp, dp, pp, vp, ep, etp, fsdp, recompute and offload";
constexpr int kWidestGroup = 4096;

struct Axis {
  std::string_view name;
  int Split::* size;
  int most;
};

constexpr std::array<Axis, 7> kAxes = {{{"tp", &Split::tp, kWidestGroup},
                                        {"cp", &Split::cp, kWidestGroup},
                                        {"pp", &Split::pp, kMostStages},
                                        {"vp", &Split::vp, kMostStages},
                                        {"ep", &Split::ep, kWidestGroup},
                                        {"etp", &Split::etp, kWidestGroup},
                                        {"dp", &Split::dp, kMostGpus}}};

std::vector<std::string> recompute_names() {
  return {"none", "selective", "full"};
}

std::vector<std::string> offload_names() {
  return {"none", "activations", "optimizer", "both"};
}

class SplitReader {
 public:
  void read(std::string_view term) {
    const std::size_t name_end = std::min(term.find_first_of("=-0123456789"), term.size());
    const std::string_view name = trim(term.substr(0, name_end));
    std::string_view value = term.substr(name_end);
    if (value.starts_with('=')) value = trim(value.substr(1));
    if (value.empty()) throw InputError("{} is no layout; {}", quote(term), kSpelling);
    if (name == "tep" || name == "dep") set("ep", value);
    // Data parallelism fills the budget, so dep32 says no more than ep=32.
    if (name != "dep") set(name == "tep" ? "tp" : name, value);
  }

  PartialSplit finish() {
    const auto has = [&](std::string_view name) { return std::ranges::find(given_, name) != given_.end(); };
    if (1.0 * split_.tp * split_.cp * split_.dp * split_.pp > kMostGpus)
      throw InputError("tp x cp x dp x pp is over {} GPUs; lower one of them", show_count(kMostGpus));
    return {split_, has("dp"), false, has("fsdp"), has("recompute"), has("offload")};
  }

 private:
  void set(std::string_view name, std::string_view value) {
    if (std::ranges::find(given_, name) != given_.end()) throw InputError("{} is set twice; keep one", name);
    given_.emplace_back(name);
    if (const auto* axis = std::ranges::find(kAxes, name, &Axis::name); axis != kAxes.end()) {
      split_.*axis->size =
          static_cast<int>(with_origin(name, [&] { return parse_count(value, 1, axis->most); }));
    } else if (name == "fsdp") {
      split_.fsdp = with_origin(name, [&] { return parse_switch(value); });
    } else if (name == "recompute") {
      split_.recompute = parse_recompute(value);
    } else if (name == "offload") {
      split_.offload = static_cast<Offload>(find_name("offload setting", value, offload_names()));
    } else {
      throw InputError("{} is no part of a layout; {}", quote(name), kSpelling);
    }
  }

  Split split_;
  std::vector<std::string> given_;
};

}  // namespace

PartialSplit parse_split(std::string_view text) {
  const std::string lowered = lower_case(text);
  SplitReader reader;
  for (const std::string_view term : split(lowered, ',')) reader.read(trim(term));
  return reader.finish();
}

std::string to_string(const Split& split) {
  std::vector<std::string> terms;
  for (const Axis& axis : kAxes) {
    if (split.*axis.size > 1 || axis.name == "tp" || axis.name == "dp")
      terms.push_back(fmt::format("{}={}", axis.name, split.*axis.size));
  }
  if (split.fsdp) terms.emplace_back("fsdp=1");
  if (split.recompute != Recompute::none) terms.push_back("recompute=" + to_string(split.recompute));
  if (split.offload != Offload::none) terms.push_back("offload=" + to_string(split.offload));
  return join(terms, ",");
}

Recompute parse_recompute(std::string_view name) {
  return static_cast<Recompute>(find_name("recompute setting", name, recompute_names()));
}

bool parse_switch(std::string_view text) {
  if (text == "1" || text == "1.0" || same_name(text, "true") || same_name(text, "yes")) return true;
  if (text == "0" || text == "0.0" || same_name(text, "false") || same_name(text, "no")) return false;
  throw InputError("{} is neither on nor off; write 1 or 0", quote(text));
}

std::string to_string(Recompute recompute) {
  return recompute_names()[static_cast<std::size_t>(recompute)];
}

std::string to_string(Offload offload) {
  return offload_names()[static_cast<std::size_t>(offload)];
}

}  // namespace racktwin::training
