#include <algorithm>
#include <nlohmann/json.hpp>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/seating.hpp"
#include "racktwin/launch/slurm.hpp"
#include "racktwin/launch/write/common.hpp"
#include "racktwin/launch/write/formats.hpp"
#include "racktwin/launch/write/keys.hpp"

// The engine's own servers and routers, as steps of one Slurm job.
namespace racktwin::launch {
namespace job_writer {
namespace {

constexpr int kFrontPort = 8000;
constexpr const char* kLoopback = "127.0.0.1";

// It polls, since `wait -n` misses a step that a signal killed before the wait began.
constexpr std::string_view kWatch = R"sh(
declare -A name_of ready_at
rm -f endpoints.txt benchmark-url.txt
trap 'rm -f endpoints.txt benchmark-url.txt; kill "${!name_of[@]}" 2>/dev/null || true' EXIT

fail() {
  echo "$1" >&2
  exit "${2:-1}"
}

command -v curl >/dev/null || fail "The job needs curl, to ask the servers whether they are ready."

address_of() {
  getent ahostsv4 "$1" | awk 'NR == 1 { print $1 }'
}

# The name of the step that was just started, and the URL that answers once it is ready.
track() {
  name_of[$!]=$1
  ready_at[$!]=$2
}

# A server has failed if it has ended, whatever its status.
check_servers() {
  local pid status=0
  for pid in "${!name_of[@]}"; do
    kill -0 "$pid" 2>/dev/null && continue
    wait "$pid" || status=$?
    fail "${name_of[$pid]} ended with status $status, so the job stops." "$((status ? status : 1))"
  done
}

await_ready() {
  local pid limit=${READY_TIMEOUT:-7200} start=$SECONDS
  for pid in "${!ready_at[@]}"; do
    until curl --silent --fail --noproxy '*' --max-time 30 --output /dev/null "${ready_at[$pid]}"; do
      check_servers
      ((SECONDS - start < limit)) || fail "${name_of[$pid]} was not ready in $limit s; see its log, or raise READY_TIMEOUT."
      sleep 1
    done
  done
  check_servers
  ready_at=()
}

# The URL that benchmark.sh measures, and then those that take requests.
announce() {
  echo "$1" >benchmark-url.txt
  printf '%s\n' "${@:2}" >endpoints.part
  mv endpoints.part endpoints.txt
  echo "Ready: ${*:2}"
  [[ -n ${API_KEY:-} ]] || echo "There is no API key: whoever can reach these nodes can use the servers."
}

await_end() {
  while sleep 1; do check_servers; done
}
)sh";

// They come first, so that a node without nginx stops the job before any weights are loaded.
constexpr std::string_view kStartGates = R"sh(
# These servers cannot check a key. With one they listen on loopback, and nginx takes their ports in their place.
# Options for its steps, such as --container-image=nginx --no-container-remap-root where the nodes have none.
gate_step=(--overlap --nodes=1 --ntasks=1)
inner=${{API_KEY:+127.0.0.1}}
gates=({})
for gate in ${{API_KEY:+"${{gates[@]}}"}}; do
  IFS=, read -r host port group <<<"$gate"
  srun "${{gate_step[@]}}" ${{group:+"$group"}} --nodelist="$host" bash gate.sh "$(address_of "$host"):$port" "$port" {} &
  track "The gate on $host, port $port" "http://$host:$port{}"
done
await_ready
)sh";

// Workers that share a node differ in their first GPU. Engines take a few ports after each that they are
// given.
int port_of(bool is_prefill, int first_gpu) {
  return 8100 + 200 * first_gpu + (is_prefill ? 100 : 0);
}

std::string host_of(int node) {
  return fmt::format("${{node[{}]}}", node);
}

class JobWriter {
 public:
  JobWriter(Bundle& bundle, const DecidedLaunch& launch)
      : bundle_(bundle),
        launch_(launch),
        deployment_(launch.order.deployment),
        writer_(launch.writer),
        seating_(seat_job(deployment_, launch.system())) {}

  void write() {
    for (std::size_t pool = 0; pool < launch_.settings.size(); ++pool)
      add_worker(launch_.order.pools[pool], launch_.settings[pool]);
    const std::size_t each = seating_.workers.size() / launch_.entry_points();
    for (int group = 0; group < launch_.entry_points(); ++group)
      start_group(std::span(seating_.workers).subspan(group * each, each), group + 1);
    add_job();
    describe();
  }

 private:
  const WorkerOrder& pool_of(const WorkerSeat& seat) const {
    return seat.is_prefill ? launch_.order.pools.front() : launch_.order.pools.back();
  }
  void caveat(std::string_view line) { add_once(bundle_.caveats, line); }
  bool checks_key() const {
    return deployment_.is_split() ? writer_.checks_key_when_split : writer_.checks_key;
  }

  void add_worker(const WorkerOrder& pool, const EngineSettings& settings) {
    const bool is_prefill = pool.role == WorkerRole::prefill;
    const std::string stem(stem_of(pool.role));
    const int nodes = static_cast<int>(
        std::ranges::find(seating_.workers, is_prefill, &WorkerSeat::is_prefill)->nodes.size());
    const std::string server = writer_.write_server(pool, settings, nodes, stem);
    std::string script = launch_.opening(fmt::format(
        "One {} worker, {}, on {}. Further arguments go to the server.", name_of(pool.role),
        to_string(pool.layout), nodes == 1 ? "one node" : fmt::format("{} nodes that each run this", nodes)));
    // Each node of a worker listens on its own name.
    script += launch_.model_lines() + fmt::format("HOST=${{LISTEN:-{}}}\nPORT=${{PORT:-{}}}\n",
                                                  nodes == 1 ? kLoopback : "${SLURMD_NODENAME:-$HOSTNAME}",
                                                  port_of(is_prefill, 0));
    if (server.find("NODE_RANK") != std::string::npos)
      script += "HEAD=${HEAD:?give the name of the first node}\nNODE_RANK=${NODE_RANK:-${SLURM_NODEID:-0}}\n";
    bundle_.files.push_back({stem + ".sh", script + settings.export_lines() + server});
    if (writer_.takes_yaml)
      bundle_.files.push_back(
          {stem + ".yaml", comment(provenance(launch_.written_for)) + yaml_text(settings.option_tree())});
    if (nodes > divide_up(pool.layout.gpus(), launch_.system().tray.gpus))
      caveat(fmt::format("{} is spread over {} nodes, to have as many GPUs on each and leave no gaps",
                         to_string(pool.layout), nodes));
  }

  bool is_in_remainder(int node) const { return node >= seating_.nodes - seating_.remainder; }
  std::string srun_on(int node) const {
    return fmt::format(R"(srun "${{step[@]}}"{})", is_in_remainder(node) ? " --het-group=1" : "");
  }

  // Returns the host that an entry point listens on.
  std::string behind_gate(int node, int port) {
    if (checks_key()) return host_of(node);
    gates_.push_back(
        fmt::format("\"{},{}{}\"", host_of(node), port, is_in_remainder(node) ? ",--het-group=1" : ""));
    return fmt::format("${{inner:-{}}}", host_of(node));
  }

  void start_worker(const WorkerSeat& seat, const Address& address, bool is_entry) {
    const WorkerOrder& pool = pool_of(seat);
    const int nodes = static_cast<int>(seat.nodes.size());
    const int gpus = pool.layout.gpus() / nodes;
    const int tasks = writer_.has_a_task_for_each_gpu ? gpus : 1;
    std::vector<std::string> hosts;
    std::vector<std::string> devices;
    hosts.reserve(nodes);
    devices.reserve(gpus);
    for (const int node : seat.nodes) hosts.push_back(host_of(node));
    for (int gpu = 0; gpu < gpus; ++gpu) devices.push_back(std::to_string(seat.first_gpu + gpu));
    const std::string listened = is_entry ? behind_gate(seat.nodes.front(), address.port) : address.host;
    std::string place = nodes == 1 || listened != address.host ? fmt::format("LISTEN=\"{}\" ", listened) : "";
    if (nodes > 1 && !writer_.has_a_task_for_each_gpu) place += fmt::format("HEAD=\"{}\" ", address.host);
    workers_ += fmt::format(
        "{} {}--nodes={} --ntasks={} --ntasks-per-node={} --nodelist=\"{}\" \\\n"
        "  env CUDA_VISIBLE_DEVICES={} {}PORT={} bash {}.sh &\n"
        "track \"The {} worker on {}, port {}\" \"http://{}:{}/health\"\n",
        srun_on(seat.nodes.front()), writer_.has_a_task_for_each_gpu ? "--mpi=pmix " : "", nodes,
        nodes * tasks, tasks, join(hosts, ","), join(devices, ","), place, address.port, stem_of(pool.role),
        name_of(pool.role), hosts.front(), address.port, address.host, address.port);
  }

  // Starts some workers and their front end.
  void start_group(std::span<const WorkerSeat> seats, int number) {
    const int node = seats.front().nodes.front();
    FrontEndOrder front{
        .own = {host_of(node), kFrontPort + seats.front().first_gpu},
        .policy = launch_.order.service.options.router,
        .launcher = fmt::format(R"({} --nodes=1 --ntasks=1 --nodelist="{}")", srun_on(node), host_of(node)),
        .name = fmt::format("front-end-{}", number)};
    const bool has_front_end = seats.size() > 1 && (deployment_.is_split() || writer_.routes_aggregated);
    for (const WorkerSeat& seat : seats) {
      // In a job of one node, nothing but the front end needs a worker.
      const Address address{has_front_end && seating_.nodes == 1 ? kLoopback : host_of(seat.nodes.front()),
                            port_of(seat.is_prefill, seat.first_gpu)};
      start_worker(seat, address, !has_front_end);
      (seat.is_prefill ? front.prefill : front.decode).push_back(address);
    }
    if (number == 1) benchmarked_ = deployment_.is_split() ? front.own : front.decode.front();
    if (!has_front_end) {
      endpoints_ = front.decode;
      return;
    }
    endpoints_.push_back(front.own);
    front.own.host = behind_gate(node, front.own.port);
    const std::string command = writer_.write_front_end(front);
    front_ends_ += fmt::format("{0} &\ntrack \"The front end on {1}, port {2}\" \"http://{1}:{2}{3}\"\n",
                               command, host_of(node), front.own.port, writer_.front_end_ready);
    if (command.find("power_of_two") != std::string::npos)
      caveat(
          "requests were priced as going to the least loaded worker; the router's nearest policy is "
          "power_of_two");
  }

  void add_job() {
    CommandText listing("announce " + url_of(benchmarked_));
    for (const Address& address : endpoints_) listing.add(url_of(address));
    std::string body = "# shellcheck source=/dev/null\nsource ./watch.sh\n";
    if (!gates_.empty()) {
      body += fmt::format(kStartGates, join(gates_, " "), writer_.front_end_ready, kGateReady);
      bundle_.files.push_back(gate_script(launch_.written_for));
    }

    body += "\n" + workers_ + "await_ready\n\n";
    if (!front_ends_.empty()) body += front_ends_ + "await_ready\n\n";
    const int tray = launch_.system().tray.gpus;
    const bool shares_node = seating_.nodes == 1 && launch_.order.gpus_billed < tray;
    add_slurm_files(bundle_, launch_.system(),
                    {seating_.nodes, seating_.segment, shares_node ? deployment_.gpus() : tray,
                     seating_.remainder, shares_node},
                    launch_.written_for, body + listing.text() + "\nawait_end\n");
    bundle_.files.push_back(
        {"watch.sh",
         script_header("How job.sbatch watches its servers.", launch_.written_for) + std::string(kWatch)});
  }

  void describe() {
    bundle_.steps = fmt::format(
        "`sbatch job.sbatch` starts every server. Once all are ready it lists their addresses in "
        "endpoints.txt.\n   `MODEL` replaces the checkpoint. With `API_KEY` in its environment, clients must "
        "give that key.{}{}",
        checks_key() ? "" : "\n   nginx checks it, so the nodes need that, or `gate_step` its container.",
        benchmarked_.host == kLoopback
            ? "\n   The workers listen only to their own node, so run the benchmark there."
            : "");
    if (seating_.crosses_more_domains)
      caveat(
          "a worker or replica that was priced inside one NVLink domain spans several, as its GPUs do not "
          "share out evenly over one domain's nodes");
    if (endpoints_.size() > 1)
      caveat(fmt::format(
          "the load was priced as shared over {} endpoints, which the job lists in endpoints.txt; "
          "put your own balancer before them",
          endpoints_.size()));
  }

  Bundle& bundle_;
  const DecidedLaunch& launch_;
  const Deployment& deployment_;
  const Writer& writer_;
  JobSeating seating_;
  std::string workers_, front_ends_;  // the lines that start them
  std::vector<std::string> gates_;
  std::vector<Address> endpoints_;
  Address benchmarked_;
};

}  // namespace
}  // namespace job_writer

void add_slurm_job(Bundle& bundle, const DecidedLaunch& launch) {
  job_writer::JobWriter(bundle, launch).write();
}

}  // namespace racktwin::launch
