#include "racktwin/launch/read/common.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"

namespace racktwin::launch {

std::string_view program_name(const Word& word) {
  return std::string_view(word.text).substr(word.text.rfind('/') + 1);
}

bool is_subcommand(std::span<const Word> words, std::size_t at, std::string_view program,
                   std::string_view verb) {
  return program_name(words[at]) == program && at + 1 < words.size() && words[at + 1].text == verb;
}

bool is_above_zero(const Options& options, Options::Names names) {
  const std::string text = options.peek(names);
  return text.find_first_not_of("0123456789") == std::string::npos &&
         text.find_first_not_of('0') != std::string::npos;
}

int read_axis(Options& options, Options::Names names) {
  return options.count(names, 1, kWidestAxis).value_or(1);
}

std::optional<int> for_all_lanes(std::optional<int> limit, int lanes) {
  if (!limit) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(std::int64_t{*limit} * lanes, kLargestLimit));
}

std::optional<Format> read_cache_format(Options& options, Options::Names names) {
  const std::string name = lower_case(options.text(names).value_or("auto"));
  if (name == "auto") return std::nullopt;
  if (name.starts_with("fp8")) return Format::fp8;
  if (name.starts_with("nvfp4") || name.starts_with("fp4")) return Format::nvfp4;
  if (name == "bf16" || name == "bfloat16" || name == "fp16" || name == "float16") return Format::bf16;
  throw InputError("the cache format {} is not priced; use auto, bf16, fp8 or nvfp4", quote(name));
}

std::optional<Format> read_quantization(Options& options) {
  const std::string name = lower_case(options.peek({"quantization", "q"}));
  for (const auto& [mark, format] : {std::pair{"mxfp4", Format::mxfp4},
                                     {"mxfp8", Format::mxfp8},
                                     {"fp4", Format::nvfp4},
                                     {"fp8", Format::fp8},
                                     {"awq", Format::int4},
                                     {"gptq", Format::int4}}) {
    if (name.find(mark) == std::string::npos) continue;
    options.text({"quantization", "q"});
    return format;
  }
  return std::nullopt;
}

bool drafts_with_a_layer(std::string_view method) {
  const std::string name = lower_case(method);
  return name.ends_with("mtp") || name.starts_with("eagle") || name == "nextn";
}

FrontEnd read_router(Options& options) {
  const auto urls = [&](Options::Names names) {
    std::vector<std::string> found = options.peek_all(names);
    // A prefill worker's URL may be followed by its bootstrap port.
    std::erase_if(found,
                  [](const std::string& text) { return text.find_first_of(":$") == std::string::npos; });
    return found;
  };
  FrontEnd front{urls({"prefill"}), urls({"decode", "worker-urls"})};
  options.dismiss({"prefill", "decode", "worker-urls", "pd-disaggregation", "vllm-pd-disaggregation"});
  const std::string policy = options.peek({"policy"});
  front.policy = policy == "round_robin"                     ? "round-robin"
                 : policy == "power_of_two"                  ? "least-loaded"
                 : policy == "cache_aware" || policy.empty() ? "cache-aware"
                                                             : "";
  if (!front.policy.empty()) options.dismiss({"policy"});
  return front;
}

}  // namespace racktwin::launch
