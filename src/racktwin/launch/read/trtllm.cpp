#include <limits>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/engine/version.hpp"
#include "racktwin/hardware/system.hpp"
#include "racktwin/launch/read/common.hpp"

// tensor_parallel_size is a whole stage, and the limits are for each attention-DP rank.
namespace racktwin::launch {
namespace trtllm {
namespace {

std::optional<Program> program_at(std::span<const Word> words, std::size_t at) {
  if (words[at].text == "dynamo.trtllm") return Program{.arguments = at + 1, .is_dynamo = true};
  if (program_name(words[at]) != "trtllm-serve" && words[at].text != "tensorrt_llm.commands.serve")
    return std::nullopt;
  const std::string_view verb = at + 1 < words.size() ? words[at + 1].text : std::string_view();
  const bool is_front_end = verb.starts_with("disaggregated");
  return Program{at + (is_front_end || verb == "serve" ? 2 : 1), is_front_end};
}

bool knows(const Options& file) {
  return file.has({"tensor-parallel-size", "pipeline-parallel-size", "moe-expert-parallel-size",
                   "enable-attention-dp", "max-batch-size", "max-num-tokens", "kv-cache-config.dtype",
                   "kv-cache-config.free-gpu-memory-fraction", "context-servers.num-instances",
                   "context-servers.urls"});
}

Layout read_layout(Options& options) {
  const int ranks = read_axis(options, {"tensor-parallel-size", "tp-size"});
  const bool has_lanes = options.toggle("enable-attention-dp").value_or(false);
  Layout layout{.tp = has_lanes ? 1 : ranks,
                .dp = has_lanes ? ranks : 1,
                .cp = read_axis(options, {"context-parallel-size", "cp-size"}),
                .pp = read_axis(options, {"pipeline-parallel-size", "pp-size"})};
  check_sizes({1, layout});
  // Either size follows from the other; -1 leaves one open.
  const int spread =
      options.count({"moe-expert-parallel-size", "expert-parallel-size", "ep-size"}, -1, kWidestAxis)
          .value_or(0);
  const int cut = options.count({"moe-tensor-parallel-size"}, -1, kWidestAxis).value_or(0);
  layout.ep = spread > 0 ? spread : cut > 0 ? std::max(1, layout.stage_ranks() / cut) : 1;
  check_sizes({1, layout});
  if (cut > 0 && cut != layout.expert_tp())
    throw InputError(
        "moe_tensor_parallel_size {} times moe_expert_parallel_size {} is not the stage's {} GPUs", cut,
        layout.ep, layout.stage_ranks());
  return layout;
}

// The balancer's settings may be in a file of their own, whose name often ends in the count of slots.
int read_slots(Options& options, const Invocation& invocation) {
  const Options::Names balancer = {"moe-config.load-balancer"};
  const std::string name = options.peek(balancer);
  if (const std::optional<Word> text = name.empty() ? std::nullopt : invocation.file(name)) {
    options.dismiss(balancer);
    options.append(Options::from_yaml(*text, quote(name), "moe_config.load_balancer"));
  } else if (const auto [from, to] = Regex(R"((slots|_)\K[1-9]\d\d(?=\.ya?ml$))").find(name, 0); from < to) {
    options.dismiss(balancer);
    options.notes.push_back(fmt::format("{} was not found; by its name, it gives {} slots for experts",
                                        quote(name), name.substr(from, to - from)));
    return std::stoi(name.substr(from, to - from));
  }
  return options.count({"moe-config.load-balancer.num-slots"}, 0, kMostGpus).value_or(0);
}

Worker read_worker(Options& options, const Invocation& invocation) {
  Worker worker;
  worker.settings.pool.layout = read_layout(options);
  worker.settings.max_batch =
      for_all_lanes(options.count({"max-batch-size"}, 1, kLargestLimit), worker.layout().dp);
  worker.settings.max_step_tokens = options.count({"max-num-tokens"}, 1, kLargestLimit);
  worker.chunks_prefill = options.toggle("enable-chunked-prefill").value_or(false);
  worker.max_context = options.count({"max-seq-len"}, 1, kLongestSequence);
  worker.cache = read_cache_format(options, {"kv-cache-config.dtype", "kv-cache-dtype"});
  worker.memory_utilization =
      options.share({"kv-cache-config.free-gpu-memory-fraction", "kv-cache-free-gpu-memory-fraction",
                     "free-gpu-memory-fraction"});
  worker.caches_prefixes = options.toggle("kv-cache-config.enable-block-reuse").value_or(true);
  if (read_drafter(options, {"speculative-config.decoding-type"}, worker)) {
    worker.spec_tokens =
        options
            .count({"speculative-config.max-draft-len", "speculative-config.num-nextn-predict-layers"}, 0,
                   kMostDraftTokens)
            .value_or(1);
  }
  worker.expert_slots = read_slots(options, invocation);
  worker.max_cache_tokens = options.count({"kv-cache-config.max-tokens"}, 1, std::numeric_limits<int>::max());
  worker.largest_graph =
      options.largest({"cuda-graph-config.max-batch-size", "cuda-graph-config.batch-sizes"});
  if (worker.largest_graph == 0) worker.largest_graph.reset();
  worker.is_eager = options.is_null("cuda-graph-config");
  worker.host_cache = read_size(options, "kv-cache-config.host-cache-size", "B");
  worker.draft_model =
      options.peek({"speculative-config.speculative-model", "speculative-config.speculative-model-dir"});
  worker.dtype = read_dtype(options);
  worker.layers = options.count({"$tllm-override-layer-num"}, 1, kWidestAxis);
  worker.hands_off = options.has({"cache-transceiver-config.backend"});
  worker.role = read_mode(options);
  const std::string role = options.text({"server-role"}).value_or("");
  if (same_name(role, "context")) worker.role = WorkerRole::prefill;
  if (same_name(role, "generation")) worker.role = WorkerRole::decode;
  const std::optional<Word> named = options.word({"model", "model-path"});
  const std::optional<Word> first = invocation.program.is_dynamo ? std::nullopt : options.take_positional();
  worker.model = first.value_or(named.value_or(Word()));
  return worker;
}

// Its file may also hold the workers' own settings, for a launch under MPI.
Described read_front_end(Options& options, const Invocation& invocation) {
  Described found{.front_end = FrontEnd()};
  const Word model = options.word({"model"}).value_or(Word());
  for (const WorkerRole role : {WorkerRole::prefill, WorkerRole::decode}) {
    const bool is_prefill = role == WorkerRole::prefill;
    Options pool = options.take_table(is_prefill ? "context-servers" : "generation-servers");
    std::vector<std::string>& urls =
        is_prefill ? found.front_end->prefill_urls : found.front_end->decode_urls;
    urls = pool.peek_all({"urls"});
    urls.resize(
        pool.count({"num-instances"}, 1, kWidestAxis).value_or(std::max(1, static_cast<int>(urls.size()))));
    pool.dismiss({"urls"});
    const std::string policy = read_policy(pool, {"router.type"}, "round_robin");
    if (is_prefill) {
      found.front_end->policy = policy;
      pool.dismiss({"disable-overlap-scheduler"});
    }
    if (knows(pool)) {
      Worker& worker = found.workers.emplace_back(read_worker(pool, invocation));
      worker.model = model;
      worker.role = role;
    }
    options.append(std::move(pool));
  }
  return found;
}

// Typed flags win over the file since June 2026 (TensorRT-LLM#14812), but not under Dynamo.
Described read(Options& options, const Invocation& invocation) {
  const bool is_older = parse_version(invocation.version).is_before(parse_version("1.3")).value_or(false);
  const std::string config_name =
      add_config(options, {"config", "config-file", "extra-llm-api-options", "extra-engine-args", "c"},
                 invocation, invocation.program.is_dynamo || is_older);
  if (const std::optional<Word> json = options.word({"override-engine-args"}))
    options.append(Options::from_yaml(*json, "--override-engine-args"));
  for (std::string pair : options.peek_all({"set"})) {
    if (const std::size_t equals = pair.find('='); equals != std::string::npos) pair.replace(equals, 1, ": ");
    options.append(Options::from_yaml({pair, false}, "--set"));
  }
  options.dismiss({"set"});
  if (invocation.program.is_front_end ||
      options.has({"context-servers.num-instances", "context-servers.urls"}))
    return read_front_end(options, invocation);
  Worker worker = read_worker(options, invocation);
  worker.config_name = config_name;
  return {{worker}};
}

}  // namespace
}  // namespace trtllm

extern const Dialect kTrtllm = {
    .name = "trtllm", .program_at = trtllm::program_at, .knows = trtllm::knows, .read = trtllm::read};

}  // namespace racktwin::launch
