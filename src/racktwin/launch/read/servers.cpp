#include "racktwin/launch/read/servers.hpp"

#include <algorithm>
#include <cctype>

#include "racktwin/core/error.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/hardware/system.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostServers = 10'000;
constexpr std::size_t kMostListed = 500;

bool has_port(const std::vector<std::string>& urls, const std::string& port) {
  return std::ranges::any_of(urls, [&](std::string_view url) {
    if (url.ends_with('/')) url.remove_suffix(1);
    return url.ends_with(":" + port);
  });
}

// By words such as those of ctx_config.yaml.
WorkerRole role_in_name(const std::string& path) {
  std::string name = lower_case(path.substr(path.rfind('/') + 1));
  std::ranges::replace_if(name, [](unsigned char letter) { return std::isalpha(letter) == 0; }, ' ');
  for (const std::string_view word : split(name, ' ')) {
    if (word == "ctx" || word == "context" || word == "prefill") return WorkerRole::prefill;
    if (word == "gen" || word == "generation" || word == "decode") return WorkerRole::decode;
  }
  return WorkerRole::aggregated;
}

// A variable in the model's place might as well hold flags.
bool may_be_a_model(const Word& word) {
  static const Regex kModel(R"((?i)model|ckpt|checkpoint|weights|repo|path|dir|/|^\$1$)");
  return word.is_known || kModel.find(word.text, 0).first < word.text.size();
}

}  // namespace

void Servers::note(std::string_view line) {
  if (launch_.notes.size() < kMostListed) add_once(launch_.notes, line);
}

void Servers::add_image(std::string_view word) {
  static const Regex kVersion(R"(:v?\K\d+\.\d+[\w.-]{0,40}$)");
  if (word.find(':') == std::string_view::npos) return;
  const auto [from, to] = kVersion.find(word, 0);
  if (from == to) return;
  const std::string_view tag = word.substr(from, to - from);
  for (const Dialect* dialect : dialects()) {
    const auto line = flag_table(dialect->name).look_up("images", word.substr(0, word.rfind(':')));
    if (!line) continue;
    // After an engine's own version come marks such as -cu130.
    const std::string version = *line + std::string(line->empty() ? tag.substr(0, tag.find('-')) : tag);
    versions_[dialect->name].insert(flag_table(dialect->name).look_up("holds", version).value_or(version));
  }
}

std::string Servers::stated_version(const Dialect& dialect) const {
  const auto found = versions_.find(dialect.name);
  return found != versions_.end() && found->second.size() == 1 ? *found->second.begin() : least_version_;
}

void Servers::add(const Dialect& dialect, Options& options, Invocation invocation,
                  const ServerContext& context) {
  invocation.role = context.role;
  for (const Setting& setting : options.unread())
    least_version_ = flag_table(dialect.name).look_up("since", setting.name).value_or(least_version_);
  invocation.version = typed_version_.empty() ? stated_version(dialect) : typed_version_;
  Described found = dialect.read(options, invocation);
  std::vector<Setting> unread = options.unread();
  if (found.front_end) {
    listed_ += found.front_end->prefill_urls.size() + found.front_end->decode_urls.size();
    front_ends_.push_back(*found.front_end);
    std::ranges::move(std::exchange(unread, {}), std::back_inserter(unread_));
  }
  for (Worker& worker : found.workers) {
    if (launch_.dialect != nullptr && launch_.dialect != &dialect)
      throw InputError("this is {}'s, and an earlier worker {}'s; give one deployment", dialect.name,
                       launch_.dialect->name);
    launch_.dialect = &dialect;
    worker.served_names = options.peek_all({"served-model-name"});
    apply_context(worker, context);
    if (!may_be_a_model(worker.model)) unread.push_back({"", worker.model.text, worker.model});
    // A front end's own account of the workers stands only where no command starts them.
    (found.front_end ? described_ : servers_)
        .push_back({std::move(worker), options.peek({"port"}), context.is_conditional,
                    invocation.program.is_dynamo, unread});
  }
  if (std::max(listed_, front_ends_.size() + servers_.size()) > kMostServers)
    throw InputError("it starts over 10,000 servers; give one copy, and --replicas");
  for (const std::string& line : options.notes) note(line);
}

void Servers::add_finder(const FrontEnd& front_end, const Options& options) {
  if (!std::exchange(has_finder_, true)) front_ends_.push_back(front_end);
  std::ranges::move(options.unread(), std::back_inserter(unread_));
}

void Servers::apply_context(Worker& worker, const ServerContext& context) {
  if (!context.model.empty()) worker.model = {context.model};
  if (worker.config_name.empty()) worker.config_name = context.file_name;
  if (worker.role == WorkerRole::aggregated) worker.role = context.role;
  if (context.role != WorkerRole::aggregated && context.role != worker.role)
    throw InputError("a {} worker has the settings of a {} worker; change either", name_of(context.role),
                     name_of(worker.role));
  Pool& pool = worker.settings.pool;
  if (context.gpus && pool.gpus() > *context.gpus)
    throw InputError("{} needs {} GPUs, and is given {}; change either", to_string(pool), pool.gpus(),
                     *context.gpus);
  if (context.gpus && pool.gpus() < *context.gpus)
    note(fmt::format("{} is given {} GPUs; the idle ones are not counted", to_string(pool), *context.gpus));
  pool.workers =
      static_cast<int>(std::min<std::int64_t>(std::int64_t{pool.workers} * context.copies, kMostGpus + 1));
}

// A lone worker is the deployment whether or not its condition holds.
void Servers::check_conditions() const {
  int heads = 0;
  bool is_in_doubt = false;
  for (const Server& server : servers_) {
    if (server.worker.is_follower) continue;
    ++heads;
    is_in_doubt = is_in_doubt || server.is_conditional;
  }
  if (is_in_doubt && heads > 1)
    throw InputError(
        "a server's command stands under a condition, so only a running shell would know how many start; "
        "give the commands that run");
}

// vLLM's kv_both and TensorRT-LLM's workers take their roles from the front end. Dynamo's decode beside
// prefill.
void Servers::settle_roles() {
  std::map<std::string, WorkerRole> by_port;
  const bool has_prefill = std::ranges::any_of(
      servers_, [](const Server& server) { return server.worker.role == WorkerRole::prefill; });
  for (Server& server : servers_) {
    WorkerRole& role = server.worker.role;
    if (server.is_dynamo && has_prefill && role == WorkerRole::aggregated) role = WorkerRole::decode;
    if (!server.worker.hands_off || role != WorkerRole::aggregated) continue;
    const auto [known, is_new] = by_port.emplace(server.port, role);
    if (is_new && !front_ends_.empty() && by_port.size() < kMostListed) {
      const auto lists = [&](auto urls) {
        return std::ranges::any_of(front_ends_,
                                   [&](const FrontEnd& front) { return has_port(front.*urls, server.port); });
      };
      const bool prefills = lists(&FrontEnd::prefill_urls);
      if (is_split() && prefills != lists(&FrontEnd::decode_urls))
        known->second = prefills ? WorkerRole::prefill : WorkerRole::decode;
    }
    role = known->second != WorkerRole::aggregated ? known->second : role_in_name(server.worker.config_name);
    if (role != known->second)
      note(fmt::format("{} is taken as the {} workers', by its name", quote(server.worker.config_name),
                       name_of(role)));
    if (role != WorkerRole::aggregated) continue;
    if (servers_.size() > 1 && is_split())
      throw InputError(
          "the front end does not tell the workers' roles apart; give prefill and decode workers different "
          "ports");
    note(
        "a worker that can hand caches off, but has no role, is priced as doing both phases; add its front "
        "end's command");
  }
}

bool Servers::is_split() const {
  return std::ranges::any_of(front_ends_, [](const FrontEnd& front) { return !front.prefill_urls.empty(); });
}

// The first of the role's workers, with the count of all.
std::optional<Worker> Servers::pool_of(WorkerRole role) const {
  std::optional<Worker> first;
  std::int64_t heads = 0;
  for (const Server& server : servers_) {
    const Worker& worker = server.worker;
    if (worker.role != role) continue;
    if (!first) first = worker;
    const auto kind = [](const Worker& each) {
      return std::tuple(each.layout(), each.settings.max_batch, each.settings.max_step_tokens,
                        each.model.text, each.cache, each.spec_tokens, each.weights, each.memory_utilization,
                        each.max_context, each.max_cache_tokens, each.caches_prefixes, each.is_eager,
                        each.offloaded_weights, each.cache_shards, each.adapters);
    };
    if (kind(worker) != kind(*first)) {
      throw InputError(
          "two {} workers differ in model, layout or limits ({} and {}); a pool's workers are alike, so "
          "give one kind",
          name_of(role), to_string(first->layout()), to_string(worker.layout()));
    }
    heads += worker.is_follower ? 0 : worker.settings.pool.workers;
  }
  if (first)
    first->settings.pool.workers = static_cast<int>(std::clamp<std::int64_t>(heads, 1, kMostGpus + 1));
  return first;
}

void Servers::merge_prefill(const Worker& prefill) {
  Worker& common = launch_.common;
  const auto compare = [&](const char* what, auto Worker::* member) {
    if (prefill.*member != common.*member)
      note(fmt::format("the pools differ in {}; the decode workers' is taken for both", what));
  };
  if (prefill.model.text != common.model.text)
    note("the pools name different models; the decode workers' is taken for both");
  compare("weight format", &Worker::weights);
  compare("cache format", &Worker::cache);
  compare("draft tokens", &Worker::spec_tokens);
  compare("adapters", &Worker::adapters);
  compare("offloaded weights", &Worker::offloaded_weights);
  common.chunks_prefill = prefill.chunks_prefill;
  common.caches_prefixes = prefill.caches_prefixes;
  common.host_cache = prefill.host_cache;
}

// Each front end of split pools is a replica. It may list more workers than there are commands.
void Servers::count_workers() {
  Deployment& deployment = launch_.deployment;
  std::size_t prefill = 0;
  std::size_t decode = 0;
  for (const FrontEnd& front : front_ends_) {
    prefill += front.prefill_urls.size();
    decode += front.decode_urls.size();
    launch_.router = front.policy;
  }
  if (is_split() && !deployment.is_split())
    throw InputError("the front end has prefill workers, but no command starts one; add their command");
  if (deployment.is_split()) deployment.replicas = std::max(1, static_cast<int>(front_ends_.size()));
  const auto share = [&](Pool& pool, std::size_t listed) {
    const int workers = std::max(pool.workers, static_cast<int>(listed));
    if (workers % deployment.replicas != 0)
      throw InputError("{} workers do not share out over {} front ends; give one front end and its workers",
                       workers, deployment.replicas);
    pool.workers = workers / deployment.replicas;
    check_sizes(pool);
  };
  if (deployment.is_split()) share(deployment.entry().pool, prefill);
  share(deployment.decoding().pool, decode);
}

Launch Servers::finish() {
  if (servers_.empty()) servers_ = std::move(described_);
  if (servers_.empty()) {
    throw InputError(
        "no server's command was found; give `vllm serve ...`, `python -m sglang.launch_server ...`, "
        "`trtllm-serve ...` or its YAML, `python -m dynamo...`, or a script, recipe, manifest or folder that "
        "exists");
  }
  check_conditions();
  settle_roles();
  const std::optional<Worker> prefill = pool_of(WorkerRole::prefill);
  const std::optional<Worker> decode = pool_of(WorkerRole::decode);
  const std::optional<Worker> both = pool_of(WorkerRole::aggregated);
  if (both ? prefill || decode : !prefill || !decode) {
    throw InputError(
        "{}; give prefill and decode workers together, in one script or with --launch for each, or neither",
        both      ? "some workers have a role and some do not"
        : prefill ? "there is no decode worker"
                  : "there is no prefill worker");
  }
  launch_.prefill = prefill;
  launch_.common = both ? *both : *decode;
  launch_.deployment = Deployment::aggregated(launch_.common.settings);
  if (prefill) {
    launch_.deployment = Deployment::split(prefill->settings, launch_.common.settings);
    merge_prefill(*prefill);
  }
  count_workers();
  launch_.version = stated_version(*launch_.dialect);
  const FlagTable& table = flag_table(launch_.dialect->name);
  for (const Server& server : servers_) leftovers_.add(table, server.unread, server.worker.role);
  leftovers_.add(table, unread_);
  launch_.leftovers = leftovers_.finish();
  return std::move(launch_);
}

}  // namespace racktwin::launch
