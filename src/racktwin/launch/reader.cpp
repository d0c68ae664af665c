#include "racktwin/launch/reader.hpp"

#include <algorithm>
#include <cctype>

#include "racktwin/core/error.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/core/typography.hpp"
#include "racktwin/hardware/system.hpp"

namespace racktwin::launch {
namespace {

constexpr std::size_t kMostServers = 10'000;
constexpr std::size_t kMostListed = 500;

struct Server {
  Worker worker;
  std::string port;
  std::string config_name;
};

// Whether the first line that is no comment opens a YAML or JSON table.
bool is_yaml(std::string_view text) {
  for (const std::string_view raw : split(text, '\n')) {
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t end = std::min(line.find_first_of(": =$"), line.size());
    return line == "---" || line.starts_with('{') || line.substr(end) == ":" ||
           line.substr(end).starts_with(": ");
  }
  return false;
}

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

class Reader {
 public:
  explicit Reader(const FileLookup& files)
      : shell_(files, [this](const ShellCommand& command) { return read_command(command); }) {}

  void read(const Source& source) {
    if (source.text.size() > kLargestText)
      throw InputError("{} is over 4 MiB; is it the right file?", source.origin);
    if (!is_yaml(plain_lines(source.text))) return shell_.read(source.text, source.origin);
    Options options = Options::from_yaml(source.text, source.origin);
    const auto all = dialects();
    const auto known =
        std::ranges::find_if(all, [&](const Dialect* dialect) { return dialect->knows(options); });
    if (known == all.end())
      throw InputError("{} has no key that sets a worker's layout or limits; give the server's command",
                       source.origin);
    note(fmt::format("{} is read as {}'s settings", source.origin, (*known)->name));
    with_origin(source.origin, [&] { add(**known, options, false, source.origin); });
  }

  Launch finish() {
    if (servers_.empty()) servers_ = std::move(described_);
    if (servers_.empty()) {
      throw InputError(
          "no server's command was found; give `vllm serve ...`, `python -m sglang.launch_server ...`, "
          "`trtllm-serve ...` or its YAML, or a script or folder that exists");
    }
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
    launch_.common = both ? *both : *decode;
    launch_.deployment = Deployment::aggregated(launch_.common.settings);
    if (prefill) {
      launch_.deployment = Deployment::split(prefill->settings, launch_.common.settings);
      merge_prefill(*prefill);
    }
    count_workers();
    ignore(shell_.unread());
    return std::move(launch_);
  }

 private:
  void note(std::string_view line) {
    if (launch_.notes.size() < kMostListed) add_once(launch_.notes, line);
  }

  void ignore(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      const bool is_plain =
          name.size() < 80 && std::ranges::all_of(name, [](unsigned char c) { return std::isgraph(c) != 0; });
      if (launch_.ignored.size() < kMostListed) add_once(launch_.ignored, is_plain ? name : quote(name));
    }
  }

  // The last program counts: before it may stand a container's name, or its image.
  bool read_command(const ShellCommand& command) {
    for (std::size_t at = command.words.size(); at-- > 0;) {
      for (const Dialect* dialect : dialects()) {
        const std::optional<Program> program = dialect->program_at(command.words, at);
        if (!program) continue;
        Options options(std::span(command.words).subspan(program->arguments));
        if (options.has({"help", "version"})) return true;
        const std::string config_name = add_config(*dialect, options);
        add(*dialect, options, program->is_front_end, config_name);
        if (command.is_doubtful)
          note("conditions and functions are not run: each server's command in them counts once");
        return true;
      }
    }
    return false;
  }

  std::string add_config(const Dialect& dialect, Options& options) {
    const std::optional<Word> name = options.word({"config", "config-file", "extra-llm-api-options", "c"});
    if (!name) return {};
    const std::optional<std::string> text = shell_.file(name->text);
    if (!text)
      throw InputError("cannot find {}, which holds settings; put it beside the script, or in this folder",
                       quote(name->text));
    Options file = Options::from_yaml(*text, quote(name->text));
    if (!dialect.file_overrides_flags) std::swap(options, file);
    options.append(std::move(file));
    return name->text;
  }

  void add(const Dialect& dialect, Options& options, bool is_front_end, const std::string& config_name) {
    Described found = dialect.read(options, is_front_end);
    if (found.front_end) {
      listed_ += found.front_end->prefill_urls.size() + found.front_end->decode_urls.size();
      front_ends_.push_back(*found.front_end);
    }
    for (Worker& worker : found.workers) {
      if (launch_.dialect != nullptr && launch_.dialect != &dialect)
        throw InputError("this is {}'s, and an earlier worker {}'s; give one deployment", dialect.name,
                         launch_.dialect->name);
      launch_.dialect = &dialect;
      // A front end's own account of the workers stands only where no command starts them.
      (found.front_end ? described_ : servers_)
          .push_back({std::move(worker), options.peek({"port"}), config_name});
    }
    if (std::max(listed_, front_ends_.size() + servers_.size()) > kMostServers)
      throw InputError("it starts over 10,000 servers; give one copy, and --replicas");
    for (const std::string& line : options.notes) note(line);
    ignore(options.unread());
  }

  // vLLM's kv_both and TensorRT-LLM's workers take their roles from the front end.
  void settle_roles() {
    std::map<std::string, WorkerRole> by_port;
    for (Server& server : servers_) {
      WorkerRole& role = server.worker.role;
      if (!server.worker.hands_off || role != WorkerRole::aggregated) continue;
      const auto [known, is_new] = by_port.emplace(server.port, role);
      if (is_new && !front_ends_.empty() && by_port.size() < kMostListed) {
        const auto lists = [&](auto urls) {
          return std::ranges::any_of(
              front_ends_, [&](const FrontEnd& front) { return has_port(front.*urls, server.port); });
        };
        const bool prefills = lists(&FrontEnd::prefill_urls);
        if (is_split() && prefills != lists(&FrontEnd::decode_urls))
          known->second = prefills ? WorkerRole::prefill : WorkerRole::decode;
      }
      role = known->second != WorkerRole::aggregated ? known->second : role_in_name(server.config_name);
      if (role != known->second)
        note(fmt::format("{} is taken as the {} workers', by its name", quote(server.config_name),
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

  bool is_split() const {
    return std::ranges::any_of(front_ends_,
                               [](const FrontEnd& front) { return !front.prefill_urls.empty(); });
  }

  // The first of the role's workers, with the count of all.
  std::optional<Worker> pool_of(WorkerRole role) const {
    std::optional<Worker> first;
    std::int64_t heads = 0;
    for (const Server& server : servers_) {
      const Worker& worker = server.worker;
      if (worker.role != role) continue;
      if (!first) first = worker;
      const auto kind = [](const Worker& each) {
        return std::tuple(each.layout(), each.settings.max_batch, each.settings.max_step_tokens,
                          each.model.text, each.cache, each.spec_tokens);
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

  void merge_prefill(const Worker& prefill) {
    Worker& common = launch_.common;
    const auto compare = [&](const char* what, auto Worker::* member) {
      if (prefill.*member != common.*member)
        note(fmt::format("the pools differ in {}; the decode workers' is taken for both", what));
    };
    if (prefill.model.text != common.model.text)
      note("the pools name different models; the decode workers' is taken for both");
    compare("cache format", &Worker::cache);
    compare("memory fraction", &Worker::memory_utilization);
    compare("draft tokens", &Worker::spec_tokens);
    compare("context limit", &Worker::max_context);
    common.chunks_prefill = prefill.chunks_prefill;
    common.caches_prefixes = prefill.caches_prefixes;
    // Slots are rounded up to each pool's ranks, so the smaller number gives both pools theirs.
    for (int Worker::* slots : {&Worker::redundant_experts, &Worker::expert_slots}) {
      if (prefill.layout().ep > 1)
        common.*slots = common.layout().ep > 1 ? std::min(common.*slots, prefill.*slots) : prefill.*slots;
    }
  }

  // Each front end of split pools is a replica. It may list more workers than there are commands.
  void count_workers() {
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

  ShellReader shell_;
  Launch launch_;
  std::vector<Server> servers_, described_;
  std::vector<FrontEnd> front_ends_;
  std::size_t listed_ = 0;  // the workers of all front ends
};

}  // namespace

Launch read_launch(std::span<const Source> sources, const FileLookup& files) {
  Reader reader(files);
  for (const Source& source : sources) reader.read(source);
  return with_origin("--launch", [&] { return reader.finish(); });
}

Launch read_launch(std::string_view text) {
  const Source source{std::string(text)};
  return read_launch({&source, 1}, [](const std::string&) { return std::nullopt; });
}

}  // namespace racktwin::launch
