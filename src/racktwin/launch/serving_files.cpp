#include "racktwin/launch/serving_files.hpp"

#include <algorithm>
#include <cmath>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/seating.hpp"
#include "racktwin/launch/slurm.hpp"
#include "racktwin/training/question.hpp"

namespace racktwin::launch {
namespace {

constexpr int kFrontPort = 8000;
constexpr const char* kEndpointsFile = "endpoints.txt";

// Workers that share a node differ in their first GPU. Engines take a few ports after each that they are
// given.
int port_of(bool is_prefill, int first_gpu) {
  return 8100 + 200 * first_gpu + (is_prefill ? 100 : 0);
}

std::string host_of(int node) {
  return fmt::format("${{node[{}]}}", node);
}

const Writer& writer_for(const Service& service, const Deployment& deployment) {
  const Engine& engine = service.platform.engine;
  const Writer* writer = writer_of(engine);
  if (writer == nullptr)
    throw InputError("the flags of {} are not known; use a profile based on trtllm, sglang or vllm",
                     engine.name);
  std::int64_t workers = 0;
  for (const Pool& pool : deployment.shapes()) {
    workers += std::int64_t{pool.workers} * deployment.replicas;
  }
  if (workers > kMostExportedWorkers)
    throw InputError("{} workers are too many for one job; export a part with up to {}", show_count(workers),
                     show_count(kMostExportedWorkers));
  return *writer;
}

class ServingWriter {
 public:
  explicit ServingWriter(const ServingOrder& order)
      : order_(order),
        service_(order.service),
        system_(service_.platform.system),
        writer_(writer_for(service_, order.deployment)),
        seating_(seat_job(order.deployment, system_)) {}

  Bundle write() {
    for (const PoolSettings& pool : order_.deployment.pools) add_worker(pool, pool.role);
    add_job();
    add_benchmark();
    return std::move(bundle_);
  }

 private:
  std::string stem_of(bool is_prefill) const {
    return is_prefill ? "prefill" : order_.deployment.is_split() ? "decode" : "worker";
  }
  const Layout& layout_of(const WorkerSeat& seat) const {
    return (seat.is_prefill ? order_.deployment.entry() : order_.deployment.decoding()).pool.layout;
  }
  void caveat(std::string_view line) { add_once(bundle_.caveats, line); }

  std::string opening(std::string_view purpose) const {
    return script_header(purpose, writer_.version) + "cd \"$(dirname \"$0\")\"\n\n";
  }

  std::string model_lines() const {
    return fmt::format("checkpoint={}\nMODEL=${{MODEL:-$checkpoint}}\n", shell_word(order_.checkpoint));
  }

  void add_worker(const PoolSettings& settings, WorkerRole role) {
    const ServingOptions& options = service_.options;
    const Layout& layout = settings.pool.layout;
    const bool is_prefill = role == WorkerRole::prefill;
    const std::string stem = stem_of(is_prefill);
    const int experts = training::expert_count(service_.model);
    const int slots = layout.ep > 1 ? round_up(experts + options.redundant_experts, layout.ep) : experts;
    const WorkerOrder order{
        .worker = {.role = role,
                   .settings = settings,
                   .chunks_prefill = options.chunked_prefill,
                   .caches_prefixes = options.tiers.local,
                   .max_context = order_.max_context,
                   .cache = service_.cache_format,
                   .memory_utilization = options.memory_utilization,
                   .spec_tokens = options.spec_tokens,
                   .redundant_experts = slots - experts,
                   .expert_slots = slots},
        .nodes = static_cast<int>(
            std::ranges::find(seating_.workers, is_prefill, &WorkerSeat::is_prefill)->nodes.size()),
        .has_rack_nvlink = system_.nvlink.compute_trays > 1,
        .config_name = stem + ".yaml"};
    const WorkerText text = writer_.write_worker(order);
    std::string script = opening(fmt::format(
        "One {} worker, {}, on {}. Further arguments go to the server.", name_of(role), to_string(layout),
        order.nodes == 1 ? "one node" : fmt::format("{} nodes that each run this", order.nodes)));
    script += model_lines() + fmt::format("PORT=${{PORT:-{}}}\n", port_of(is_prefill, 0));
    if (text.script.find("NODE_RANK") != std::string::npos)
      script += "HEAD=${HEAD:?give the name of the first node}\nNODE_RANK=${NODE_RANK:-${SLURM_NODEID:-0}}\n";
    bundle_.files.push_back({stem + ".sh", script + text.script});
    if (!text.config.empty())
      bundle_.files.push_back({order.config_name, comment(provenance(writer_.version)) + text.config});
    for (const std::string& line : text.caveats) caveat(line);
    if (settings.max_batch.value_or(0) % layout.dp != 0)
      caveat(fmt::format("the engine limits each rank's batch, so {} for {} ranks is not kept exactly",
                         *settings.max_batch, layout.dp));
    if (order.nodes > divide_up(layout.gpus(), system_.tray.gpus))
      caveat(fmt::format("{} is spread over {} nodes, to have as many GPUs on each and leave no gaps",
                         to_string(layout), order.nodes));
    if (slots > experts)
      caveat(fmt::format(
          "{} has {} slots for {} experts, which needs the engine's expert balancer to support this model",
          to_string(layout), slots, experts));
  }

  std::string start_line(const WorkerSeat& seat) const {
    const int nodes = static_cast<int>(seat.nodes.size());
    const int gpus = layout_of(seat).gpus() / nodes;
    const int tasks = writer_.has_a_task_for_each_gpu ? gpus : 1;
    std::vector<std::string> hosts;
    std::vector<std::string> devices;
    hosts.reserve(nodes);
    devices.reserve(gpus);
    for (const int node : seat.nodes) hosts.push_back(host_of(node));
    for (int gpu = 0; gpu < gpus; ++gpu) devices.push_back(std::to_string(seat.first_gpu + gpu));
    return fmt::format(
        "srun \"${{step[@]}}\" {}--nodes={} --ntasks={} --ntasks-per-node={} --nodelist=\"{}\" \\\n"
        "  env CUDA_VISIBLE_DEVICES={} {}PORT={} bash {}.sh &\n",
        writer_.has_a_task_for_each_gpu ? "--mpi=pmix " : "", nodes, nodes * tasks, tasks, join(hosts, ","),
        join(devices, ","),
        nodes > 1 && !writer_.has_a_task_for_each_gpu ? fmt::format("HEAD=\"{}\" ", hosts.front()) : "",
        port_of(seat.is_prefill, seat.first_gpu), stem_of(seat.is_prefill));
  }

  // Starts some workers and their front end, and lists the addresses that take requests.
  std::string start_group(std::span<const WorkerSeat> seats, int number, std::vector<Address>& endpoints) {
    const std::string host = host_of(seats.front().nodes.front());
    FrontEndOrder front{
        .port = kFrontPort + seats.front().first_gpu,
        .policy = service_.options.router,
        .launcher = fmt::format(R"(srun "${{step[@]}}" --nodes=1 --ntasks=1 --nodelist="{}")", host),
        .name = fmt::format("front-end-{}", number)};
    std::string lines;
    for (const WorkerSeat& seat : seats) {
      lines += start_line(seat);
      (seat.is_prefill ? front.prefill : front.decode)
          .push_back({host_of(seat.nodes.front()), port_of(seat.is_prefill, seat.first_gpu)});
    }
    const std::string command = seats.size() > 1 ? writer_.write_front_end(front) : "";
    if (command.empty()) {
      endpoints.insert(endpoints.end(), front.decode.begin(), front.decode.end());
    } else {
      endpoints.push_back({host, front.port});
      lines += command + " &\n";
    }
    if (command.find("power_of_two") != std::string::npos)
      caveat(
          "requests were priced as going to the least loaded worker; the router's nearest policy is "
          "power_of_two");
    if (!order_.deployment.is_split()) benchmarked_ = front.decode.front();
    return lines + "\n";
  }

  void add_job() {
    const Deployment& deployment = order_.deployment;
    const std::size_t groups = deployment.is_split() ? deployment.replicas : 1;
    const std::size_t each = seating_.workers.size() / groups;
    std::vector<Address> endpoints;
    std::string body;
    for (std::size_t group = 0; group < groups; ++group)
      body += start_group(std::span(seating_.workers).subspan(group * each, each),
                          static_cast<int>(group) + 1, endpoints);
    if (deployment.is_split()) benchmarked_ = endpoints.front();
    CommandText listing("printf 'http://%s\\n'");
    for (const Address& address : endpoints)
      listing.add(fmt::format("\"{}:{}\"", address.host, address.port));
    body += fmt::format(
        "{} >{}\necho \"http://{}:{}\" >benchmark-url.txt\n\n# The job ends when any server does.\nwait -n\n",
        listing.text(), kEndpointsFile, benchmarked_.host, benchmarked_.port);
    add_slurm_files(bundle_, system_, {seating_.nodes, seating_.segment, system_.tray.gpus}, writer_.version,
                    body);
    if (seating_.crosses_more_domains)
      caveat(
          "a worker or replica that was priced inside one NVLink domain spans several, as its GPUs do not "
          "share out evenly over one domain's nodes");
    if (endpoints.size() > 1)
      caveat(
          fmt::format("the load was priced as shared over {} endpoints, which the job lists in {}; put your "
                      "own balancer before them",
                      endpoints.size(), kEndpointsFile));
    if (const int least = divide_up(deployment.gpus(), system_.tray.gpus); seating_.nodes > least)
      caveat(
          fmt::format("the job takes {} nodes where its GPUs would fill {}, as a worker's nodes, and Slurm's "
                      "segments, must be of one size",
                      seating_.nodes, least));
  }

  // As many loads as `calibrate` needs, the predicted one first.
  std::vector<double> benchmark_loads() const {
    const BenchmarkLoad& first = order_.benchmark;
    std::vector<double> loads;
    for (const double share : {1.0, 0.8, 0.6, 0.4, 0.25, 0.125}) {
      double load = first.order.is_rate ? first.load * share : std::ceil(first.load * share);
      while (std::ranges::count(loads, load) > 0) ++load;
      loads.push_back(load);
    }
    return loads;
  }

  void add_benchmark() {
    constexpr double kRoundsOfClients = 10, kSecondsOfArrivals = 180, kFewestRequests = 20;
    const bool is_rate = order_.benchmark.order.is_rate;
    const BenchmarkText client = writer_.write_benchmark(order_.benchmark.order);
    std::string command;
    for (const std::string_view line : split(client.command, '\n')) command += fmt::format("  {}\n", line);
    std::string script =
        opening(fmt::format("Benchmarks one {} of the running job: at its share of the predicted load, then "
                            "at five more for calibrate.sh.",
                            order_.deployment.is_split() ? "replica" : "worker"));
    script += model_lines() +
              fmt::format(
                  "URL=${{URL:-$(cat benchmark-url.txt)}}\nmkdir -p results\n\n# Number, {}, requests.\n"
                  "measure() {{\n  local run=$1 load=$2 requests=$3\n{}}}\n\n",
                  is_rate ? "requests a second" : "clients", command);
    int run = 0;
    for (const double load : benchmark_loads()) {
      script +=
          fmt::format("measure {} {} {:.0f}\n", ++run,
                      is_rate ? fmt::format("{:.4g}", load) : fmt::format("{:.0f}", load),
                      std::max(kFewestRequests, load * (is_rate ? kSecondsOfArrivals : kRoundsOfClients)));
    }
    bundle_.files.push_back({"benchmark.sh", script});

    std::string calibrate = "exec racktwin calibrate " + client.results;
    for (const std::string& argument : order_.calibrate_arguments)
      calibrate += (argument.starts_with("--") ? " \\\n  " : " ") + shell_word(argument);
    bundle_.files.push_back({"calibrate.sh", opening("Scores the prediction against benchmark.sh's results, "
                                                     "and refits the engine's timing to them.") +
                                                 calibrate + " \\\n  \"$@\"\n"});
  }

  const ServingOrder& order_;
  const Service& service_;
  const System& system_;
  const Writer& writer_;
  JobSeating seating_;
  Address benchmarked_;
  Bundle bundle_;
};

}  // namespace

Bundle serving_files(const ServingOrder& order) {
  return ServingWriter(order).write();
}

}  // namespace racktwin::launch
