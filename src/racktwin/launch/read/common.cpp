#include "racktwin/launch/read/common.hpp"

#include <algorithm>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/read/flag_table.hpp"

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
  const std::optional<std::string> format =
      flag_table("common").look_up("quantization", options.peek({"quantization", "q"}));
  if (!format) return std::nullopt;
  options.text({"quantization", "q"});
  return format->empty() ? std::nullopt : std::optional(parse_format(*format));
}

std::optional<Format> read_dtype(Options& options) {
  const std::string name = lower_case(options.text({"dtype"}).value_or("auto"));
  if (name == "auto") return std::nullopt;
  if (name == "float" || name == "float32") return Format::fp32;
  if (name == "half" || name == "float16" || name == "bfloat16") return Format::bf16;
  throw InputError("the dtype {} is not known; use auto, bfloat16, float16 or float32", quote(name));
}

Bytes read_size(Options& options, std::string_view name, const char* unit) {
  const std::string size = options.text({name}).value_or("0");
  return with_origin(name, [&] { return parse_quantity<Bytes>(size + unit); });
}

int read_cache_shards(Options& options, int tp) {
  const int shards = read_axis(options, {"decode-context-parallel-size", "dcp-size", "dcp"});
  if (tp % shards != 0)
    throw InputError("decode context parallelism of {} does not divide the attention TP of {}; change either",
                     shards, tp);
  return shards;
}

WorkerRole read_mode(Options& options) {
  const std::string mode = lower_case(options.text({"disaggregation-mode"}).value_or("null"));
  if (mode == "prefill" || options.toggle("is-prefill-worker") == true) return WorkerRole::prefill;
  if (mode == "decode" || options.toggle("is-decode-worker") == true) return WorkerRole::decode;
  if (mode == "null" || mode.starts_with("agg") || mode == "pd" || mode == "prefill_and_decode")
    return WorkerRole::aggregated;
  throw InputError("a worker of --disaggregation-mode {} is not priced; give prefill and decode workers only",
                   quote(mode));
}

std::string add_config(Options& options, Options::Names names, const Invocation& invocation, bool file_wins) {
  const std::optional<Word> name = options.word(names);
  if (!name || name->text.empty()) return {};
  const std::optional<Word> text = invocation.file(name->text);
  if (!text)
    throw InputError(
        "cannot find {}, which holds settings; put it beside the launch or in this folder, or give its "
        "ConfigMap",
        quote(name->text));
  Options file = Options::from_yaml(*text, quote(name->text));
  if (!file_wins) std::swap(options, file);
  options.append(std::move(file));
  return name->text;
}

bool read_drafter(Options& options, Options::Names method, Worker& worker) {
  const std::string name = setting_name(options.peek(method));
  if (name == "draft-model" || name == "standalone" || name == "drafttarget" || name == "draft-target") {
    worker.drafter = Drafter::model;
  } else if (name == "eagle3") {
    worker.drafter = Drafter::head;
  } else if (!name.ends_with("mtp") && !name.starts_with("eagle") && name != "nextn") {
    return false;
  }
  options.dismiss(method);
  return true;
}

AdapterOptions read_adapters(Options& options, const AdapterFlags& flags) {
  constexpr int kMostSlots = 4096;
  constexpr int kHighestRank = 512;
  if (!options.has({flags.slots, flags.kept, flags.listed})) return {};
  const auto listed = std::min<std::size_t>(options.peek_all({flags.listed}).size(), kMostAdapters);
  if (!options.toggle("enable-lora").value_or(listed > 0)) return {};
  options.dismiss({flags.listed});
  AdapterOptions adapters;
  adapters.rank = options.count({"max-lora-rank"}, 1, kHighestRank).value_or(adapters.rank);
  const int slots = options.count({flags.slots}, 1, kMostSlots).value_or(flags.usual_slots);
  const int kept = options.count({flags.kept}, 1, kMostAdapters).value_or(slots);
  adapters.slots = slots;
  adapters.count = listed > 0 ? static_cast<int>(listed) : kept;
  return adapters;
}

std::string read_policy(Options& options, Options::Names names, const std::string& usual) {
  const std::optional<std::string> policy =
      flag_table("common").look_up("policies", options.has(names) ? options.peek(names) : usual);
  if (policy) options.dismiss(names);
  return policy.value_or("");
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
  front.policy = read_policy(options, {"policy"}, "cache_aware");
  return front;
}

FrontEnd read_dynamo_front_end(Options& options) {
  const Options::Names flag = {"router-mode"};
  const Options::Names variable = {"$dyn-router-mode"};
  if (options.has(flag)) options.dismiss(variable);
  return {.policy = read_policy(options, options.has(flag) ? flag : variable, "round-robin")};
}

}  // namespace racktwin::launch
