#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "racktwin/core/arithmetic.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/seating.hpp"
#include "racktwin/launch/write/formats.hpp"
#include "racktwin/launch/write/keys.hpp"
#include "racktwin/launch/write/tuning.hpp"

// Dynamo on Kubernetes. Its operator adds the addresses and the flags for several nodes.
namespace racktwin::launch {
namespace manifest_writer {
namespace {

constexpr const char* kClaim = "compute-domain-channel";
constexpr const char* kReplicaLabel = "racktwin/replica";
constexpr const char* kEngineFolder = "/etc/racktwin";
constexpr const char* kInnerPort = "8001";

bool is_local(const std::string& checkpoint) {
  return checkpoint.starts_with('/') || checkpoint.starts_with("./");
}

// A pod has no exported folder for a path to start in.
std::string path_in_pod(const std::string& checkpoint) {
  return checkpoint.starts_with("./") ? checkpoint.substr(1) : checkpoint;
}

// Kubernetes expands $(NAME) in an argument, and reads $$ as $.
std::string literal(std::string_view text) {
  std::string escaped;
  for (const char letter : text) escaped.append(letter == '$' ? 2 : 1, letter);
  return escaped;
}

class ManifestWriter {
 public:
  ManifestWriter(Bundle& bundle, const DecidedLaunch& launch)
      : bundle_(bundle),
        launch_(launch),
        order_(launch.order),
        data_(export_data(launch.writer.name).table("dynamo")),
        image_(dynamo_image(bundle, launch)) {
    const System& system = launch.system();
    for (const WorkerOrder& pool : order_.pools)
      nodes_.push_back(pool.layout.gpus() / gpus_per_node(pool.layout, system));
    needs_domain_ = system.nvlink.compute_trays > 1 && (order_.deployment.is_split() || nodes_.front() > 1);
    fits_domain_ = order_.deployment.gpus() / launch.entry_points() <= system.gpus_per_domain();
  }

  void write() {
    text_ = comment(provenance(launch_.written_for + " and Dynamo on Kubernetes"));
    add(config_map());
    for (int copy = 1; copy <= launch_.entry_points(); ++copy) {
      const std::string name = copy == 1 ? "racktwin" : fmt::format("racktwin-{}", copy);
      if (needs_domain_) add(compute_domain(name));
      Json components = Json::array({front_end()});
      for (std::size_t pool = 0; pool < order_.pools.size(); ++pool)
        components.push_back(workers(pool, name));
      add({{"apiVersion", "nvidia.com/v1beta1"},
           {"kind", "DynamoGraphDeployment"},
           {"metadata", {{"name", name}}},
           {"spec", {{"backendFramework", launch_.writer.name}, {"components", components}}}});
    }
    bundle_.files.push_back({"deploy.yaml", text_});
    bundle_.gpus = order_.deployment.gpus();
    describe();
  }

 private:
  void add(const Json& document) { text_ += "---\n" + yaml_text(document); }

  Json config_map() const {
    Json files = {{"gate.sh", gate_script(launch_.written_for).text}};
    for (std::size_t pool = 0; launch_.writer.takes_yaml && pool < order_.pools.size(); ++pool)
      files[fmt::format("{}.yaml", stem_of(order_.pools[pool].role))] =
          yaml_text(launch_.settings[pool].option_tree());
    return {
        {"apiVersion", "v1"}, {"kind", "ConfigMap"}, {"metadata", {{"name", "racktwin"}}}, {"data", files}};
  }

  bool shares_nodes() const {
    for (std::size_t pool = 0; pool < nodes_.size(); ++pool) {
      if (order_.pools[pool].layout.gpus() < nodes_[pool] * launch_.system().tray.gpus) return true;
    }
    return false;
  }

  // Prefill and decode share it. With no count, pods do not wait for nodes that packing made needless.
  Json compute_domain(const std::string& name) const {
    const int nodes = order_.deployment.gpus() / launch_.entry_points() / launch_.system().tray.gpus;
    return {{"apiVersion", "resource.nvidia.com/v1beta1"},
            {"kind", "ComputeDomain"},
            {"metadata", {{"name", name}}},
            {"spec",
             {{"numNodes", shares_nodes() ? 0 : nodes},
              {"channel", {{"resourceClaimTemplate", {{"name", name + "-channel"}}}}}}}};
  }

  // The front end reads the checkpoint too, for its tokenizer.
  Json pod(const std::string& module, const std::vector<std::string>& arguments) const {
    Json main = {
        {"name", "main"},
        {"image", image_},
        {"command", Json::array({"python3", "-m", "dynamo." + module})},
        {"args", arguments},
        {"envFrom", Json::array({{{"secretRef", {{"name", "hf-token-secret"}, {"optional", true}}}}})}};
    Json spec = {{"containers", Json::array({main})}};
    if (is_local(order_.checkpoint))
      mount(spec, {{"name", "checkpoint"}, {"persistentVolumeClaim", {{"claimName", "checkpoint"}}}},
            path_in_pod(order_.checkpoint));
    return spec;
  }

  // In the last container.
  static void mount(Json& spec, const Json& volume, const std::string& path) {
    spec["containers"].back()["volumeMounts"].push_back(
        {{"name", volume["name"]}, {"mountPath", path}, {"readOnly", true}});
    spec["volumes"].push_back(volume);
  }

  // It cannot check a key, so a gate has the port that the operator's service and probes go to.
  Json front_end() const {
    EngineSettings settings = dynamo_front_end(launch_);
    settings.set("http-host", "127.0.0.1");
    settings.set("http-port", kInnerPort);
    Json spec = pod("frontend", settings.arguments());
    const Json key = {{"secretKeyRef", {{"name", "racktwin"}, {"key", "API_KEY"}}}};
    spec["containers"].push_back({{"name", "gate"},
                                  {"image", export_data("common").text("gate_image")},
                                  {"command", Json::array({"bash", fmt::format("{}/gate.sh", kEngineFolder),
                                                           "8000", kInnerPort, "/live", "/health"})},
                                  {"env", Json::array({{{"name", "API_KEY"}, {"valueFrom", key}}})}});
    mount(spec, {{"name", "gate"}, {"configMap", {{"name", "racktwin"}}}}, kEngineFolder);
    return {{"name", "frontend"}, {"type", "frontend"}, {"replicas", 1}, {"podTemplate", {{"spec", spec}}}};
  }

  std::vector<std::string> arguments(std::size_t pool) const {
    const WorkerRole role = order_.pools[pool].role;
    const std::string model = path_in_pod(order_.checkpoint);
    EngineSettings settings = launch_.settings[pool];
    if (launch_.writer.takes_yaml)
      settings.options = {{"extra-engine-args", fmt::format("{}/{}.yaml", kEngineFolder, stem_of(role))}};
    if (role != WorkerRole::aggregated) settings.set("disaggregation-mode", name_of(role));
    std::vector<std::string> words = {data_.text("model_flag"), model, "--served-model-name", model};
    std::ranges::copy(settings.arguments(), std::back_inserter(words));
    if (role != WorkerRole::aggregated)
      std::ranges::copy(data_.texts("split_arguments"), std::back_inserter(words));
    std::ranges::transform(words, words.begin(), literal);
    return words;
  }

  Json workers(std::size_t pool, const std::string& name) const {
    const WorkerRole role = order_.pools[pool].role;
    const int gpus = order_.pools[pool].layout.gpus() / nodes_[pool];
    Json spec = pod(std::string(launch_.writer.name), arguments(pool));
    for (const auto& [variable, value] : launch_.settings[pool].variables)
      spec["containers"][0]["env"].push_back({{"name", variable}, {"value", literal(value)}});
    if (role != WorkerRole::aggregated && data_.has("address_variable"))
      spec["containers"][0]["env"].push_back(
          {{"name", data_.text("address_variable")},
           {"valueFrom", {{"fieldRef", {{"fieldPath", "status.podIP"}}}}}});
    spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = std::to_string(gpus);
    if (launch_.writer.takes_yaml)
      mount(spec, {{"name", "engine"}, {"configMap", {{"name", "racktwin"}}}}, kEngineFolder);
    const Json labels = {{kReplicaLabel, name}};
    if (needs_domain_) {
      spec["containers"][0]["resources"]["claims"].push_back({{"name", kClaim}});
      spec["resourceClaims"].push_back({{"name", kClaim}, {"resourceClaimTemplateName", name + "-channel"}});
    }
    // A ComputeDomain joins pods, but does not place them. A clique is one NVLink domain.
    if (needs_domain_ && fits_domain_)
      spec["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].push_back(
          {{"labelSelector", {{"matchLabels", labels}}}, {"topologyKey", "nvidia.com/gpu.clique"}});
    const Bytes shared = export_data("common").quantity<Bytes>("shared_memory_per_gpu") * gpus;
    Json component = {{"name", stem_of(role)},
                      {"type", stem_of(role)},
                      {"replicas", launch_.workers(pool)},
                      {"sharedMemorySize", fmt::format("{:.0f}Gi", shared / kGibibyte)}};
    if (nodes_[pool] > 1) component["multinode"]["nodeCount"] = nodes_[pool];
    component["podTemplate"] = {{"metadata", {{"labels", labels}}}, {"spec", spec}};
    return component;
  }

  void describe() {
    bundle_.steps = fmt::format(
        "`printf API_KEY=%s \"$API_KEY\" | kubectl create secret generic racktwin "
        "--from-env-file=/dev/stdin` sets the key\n   that clients must give. "
        "`kubectl apply -f deploy.yaml` then starts every server, under Dynamo's operator.\n   {}\n   The "
        "service racktwin-frontend takes requests on port 8000, inside the cluster.",
        is_local(order_.checkpoint) ? "The volume claim `checkpoint` must hold the model."
                                    : "A gated model needs HF_TOKEN in the secret `hf-token-secret`.");
    if (needs_domain_ && shares_nodes())
      bundle_.caveats.emplace_back(
          "pods that share a node cannot each claim its NVLink channel; give them one ResourceClaim, or use "
          "workers of whole nodes");
    if (needs_domain_ && !fits_domain_)
      bundle_.caveats.emplace_back(
          "the pods fill more than one NVLink domain, and nothing here keeps a worker inside one, as was "
          "priced; add your scheduler's topology constraint");
  }

  Bundle& bundle_;
  const DecidedLaunch& launch_;
  const ServingOrder& order_;
  Settings data_;
  std::string image_;
  std::vector<int> nodes_;  // of a worker of each pool
  bool needs_domain_ = false;
  bool fits_domain_ = false;
  std::string text_;
};

}  // namespace
}  // namespace manifest_writer

// The router follows its own choices, so that workers need publish no cache events.
EngineSettings dynamo_front_end(const DecidedLaunch& launch) {
  const std::string& policy = launch.order.service.options.router;
  EngineSettings settings;
  settings.set("router-mode", policy == "cache-aware" ? "kv" : policy);
  settings.turn_on_if(policy == "cache-aware", "no-router-kv-events");
  return settings;
}

std::string dynamo_image(Bundle& bundle, const DecidedLaunch& launch) {
  const Settings data = export_data(launch.writer.name).table("dynamo");
  if (data.text("holds") != launch.order.service.platform.engine.version)
    bundle.caveats.push_back(
        fmt::format("the settings are for {}, and Dynamo's image holds {}; name your own "
                    "image, or export with --engine {}@{}",
                    launch.written_for, data.text("holds"), launch.writer.name, data.text("holds")));
  if (launch.entry_points() > 1)
    bundle.caveats.push_back(
        fmt::format("the load was priced as shared over {} front ends; put your own balancer before them",
                    launch.entry_points()));
  return data.text("image");
}

std::string served_name(const ServingOrder& order) {
  return order.format == ExportFormat::dynamo ? manifest_writer::path_in_pod(order.checkpoint)
                                              : std::filesystem::path(order.checkpoint).filename().string();
}

void add_dynamo_manifest(Bundle& bundle, const DecidedLaunch& launch) {
  manifest_writer::ManifestWriter(bundle, launch).write();
}

}  // namespace racktwin::launch
