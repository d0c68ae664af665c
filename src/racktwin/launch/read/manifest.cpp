#include <algorithm>
#include <filesystem>

#include "racktwin/core/error.hpp"
#include "racktwin/core/quantity_text.hpp"
#include "racktwin/core/regex.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/launch/read/sources.hpp"
#include "racktwin/launch/read/yaml.hpp"

// A DynamoGraphDeployment, as nvidia.com/v1beta1 or v1alpha1. Each component becomes the script that its pod
// runs.
namespace racktwin::launch {
namespace manifest {
namespace {

using Path = std::initializer_list<const char*>;
using Nodes = std::vector<YAML::Node>;
constexpr std::string_view kGraph = "DynamoGraphDeployment";
constexpr std::size_t kMostItems = 1000;  // aliases can multiply a small file
constexpr std::size_t kMostComponents = 64;

YAML::Node field(const YAML::Node& node, const std::string& key, int depth = 0) {
  if (!node.IsMap()) return {};
  if (const YAML::Node own = node[key]) return own;
  const YAML::Node merged = node["<<"];
  if (!merged || depth > 3) return {};
  if (!merged.IsSequence()) return field(merged, key, depth + 1);
  if (merged.size() > 8) throw InputError("a table merges over 8 others; write it out");
  for (const YAML::Node& each : merged) {
    if (const YAML::Node found = field(each, key, depth + 1); !found.IsNull()) return found;
  }
  return {};
}

// Null where it is absent.
YAML::Node at(const YAML::Node& root, Path path) {
  YAML::Node node = root;
  for (const char* key : path) node.reset(field(node, key));
  return node;
}

std::string text_at(const YAML::Node& root, Path path) {
  return at(root, path).Scalar();
}

Nodes list_at(const YAML::Node& root, Path path) {
  const YAML::Node node = at(root, path);
  if (node.IsNull()) return {};
  if (!node.IsSequence() || node.size() > kMostItems)
    throw InputError("{} is not a list of up to 1,000; write it as one", *std::rbegin(path));
  Nodes items;
  for (const YAML::Node& each : node) items.push_back(each);
  return items;
}

std::optional<int> count_at(const YAML::Node& root, Path path, int least) {
  const YAML::Node node = at(root, path);
  if (node.IsNull()) return std::nullopt;
  return static_cast<int>(
      with_origin(*std::rbegin(path), [&] { return parse_count(node.Scalar(), least, kWidestAxis); }));
}

YAML::Node named(const Nodes& nodes, std::string_view name) {
  const auto found =
      std::ranges::find(nodes, name, [](const YAML::Node& node) { return text_at(node, {"name"}); });
  return found == nodes.end() ? YAML::Node() : *found;
}

std::string normal_path(const std::string& folder, const std::string& name) {
  return (std::filesystem::path(folder) / name).lexically_normal();
}

class Component {
 public:
  Component(const YAML::Node& graph, const YAML::Node& own,
            const std::map<std::string, YAML::Node>& config_maps)
      : graph_(graph),
        own_(own),
        config_maps_(config_maps),
        pod_(at(own, {"podTemplate"}).IsNull() ? at(own, {"extraPodSpec"})
                                               : at(own, {"podTemplate", "spec"})),
        container_(at(pod_, {"mainContainer"}).IsNull() ? named(list_at(pod_, {"containers"}), "main")
                                                        : at(pod_, {"mainContainer"})) {}

  void read(const std::string& origin, const FileLookup& files, Servers& servers) const {
    const std::string type =
        with_origin(origin, [&] { return text_at(own_, {"type"}) + text_at(own_, {"componentType"}); });
    const ServerContext context = with_origin(origin, [&] { return context_of(type); });
    if (context.copies == 0) return;
    if (type == "planner")
      return servers.add_unread(flag_table("common"), {{"planner", "planner", {"true"}}});
    servers.add_image(text_at(container_, {"image"}));
    if (const std::string gpu = text_at(pod_, {"nodeSelector", "nvidia.com/gpu.product"});
        !gpu.empty() && context.gpus)
      servers.launch().gpu = gpu;
    const std::size_t before = servers.workers();
    const auto find = [&](const std::string& name) {
      const std::optional<std::string> text = mounted(normal_path(text_at(container_, {"workingDir"}), name));
      return text ? text : files(name);
    };
    read_commands({with_origin(origin, [&] { return script(type == "frontend", servers); }), origin}, find,
                  context, servers);
    if (servers.workers() == before && type != "frontend" &&
        (context.gpus || context.role != WorkerRole::aggregated))
      throw InputError(
          "{}: its container named main starts no worker that is known; use dynamo.vllm, dynamo.sglang or "
          "dynamo.trtllm",
          origin);
  }

 private:
  ServerContext context_of(const std::string& type) const {
    const std::string role = type + text_at(own_, {"subComponentType"});
    ServerContext context{.role = role.ends_with("prefill")  ? WorkerRole::prefill
                                  : role.ends_with("decode") ? WorkerRole::decode
                                                             : WorkerRole::aggregated,
                          .copies = count_at(own_, {"replicas"}, 0).value_or(1)};
    std::optional<int> gpus = count_at(container_, {"resources", "limits", "nvidia.com/gpu"}, 0);
    if (!gpus) gpus = count_at(own_, {"resources", "limits", "gpu"}, 0);
    if (gpus > 0) context.gpus = gpus.value_or(0) * count_at(own_, {"multinode", "nodeCount"}, 1).value_or(1);
    return context;
  }

  YAML::Node data_of(const std::string& config_map) const {
    const auto found = config_maps_.find(config_map);
    return found == config_maps_.end() ? YAML::Node() : at(found->second, {"data"});
  }

  std::optional<std::string> mounted(const std::string& path) const {
    for (const YAML::Node& mount : list_at(container_, {"volumeMounts"})) {
      const std::string folder = normal_path(text_at(mount, {"mountPath"}), "");
      if (!(path + "/").starts_with(folder)) continue;
      std::string key =
          path.size() < folder.size() ? text_at(mount, {"subPath"}) : path.substr(folder.size());
      const YAML::Node map = at(named(list_at(pod_, {"volumes"}), text_at(mount, {"name"})), {"configMap"});
      const Nodes items = list_at(map, {"items"});
      const auto item =
          std::ranges::find(items, key, [](const YAML::Node& each) { return text_at(each, {"path"}); });
      if (item != items.end()) key = text_at(*item, {"key"});
      if (const YAML::Node text = field(data_of(text_at(map, {"name"})), key); text.IsScalar())
        return text.Scalar();
    }
    return std::nullopt;
  }

  // What comes from a secret or the cluster is unknown.
  Variables environment(Servers& servers) const {
    Variables variables;
    for (const YAML::Node& source : list_at(container_, {"envFrom"})) {
      const std::string name = text_at(source, {"configMapRef", "name"});
      const YAML::Node data = data_of(name);
      if (!name.empty() && !data.IsMap())
        servers.add_unread(flag_table("common"), {{"config-map", name, {"true"}}});
      if (!data.IsMap()) continue;
      for (const auto& each : data)
        variables[text_at(source, {"prefix"}) + each.first.Scalar()] = {each.second.Scalar()};
    }
    for (const Nodes& list : {list_at(graph_, {"spec", "envs"}), list_at(graph_, {"spec", "env"}),
                              list_at(own_, {"envs"}), list_at(container_, {"env"})}) {
      for (const YAML::Node& each : list) {
        const YAML::Node key = at(each, {"valueFrom", "configMapKeyRef"});
        const YAML::Node value = at(each, {"valueFrom"}).IsNull()
                                     ? at(each, {"value"})
                                     : field(data_of(text_at(key, {"name"})), text_at(key, {"key"}));
        variables[text_at(each, {"name"})] = {value.Scalar(),
                                              value.IsScalar() || at(each, {"valueFrom"}).IsNull()};
      }
    }
    std::erase_if(variables, [](const auto& each) {
      return each.first.empty() || name_length(each.first) < each.first.size();
    });
    return variables;
  }

  // Kubernetes puts a variable's value in place of $(NAME), and reads $$ as $.
  static std::string expanded_word(std::string_view text, const Variables& variables) {
    static const Regex kReference(R"(\$\$|\$\(\w+\))");
    std::string word;
    while (true) {
      const auto [from, to] = kReference.find(text, 0);
      if (from == to) return word + shell_word(text);
      const std::string name(text.substr(from + 2, to - from - std::min<std::size_t>(3, to - from)));
      word += shell_word(text.substr(0, name.empty() ? from + 1 : variables.contains(name) ? from : to));
      if (variables.contains(name)) word += fmt::format("\"${{{}}}\"", name);
      text.remove_prefix(to);
    }
  }

  std::string script(bool is_front_end, Servers& servers) const {
    const Variables variables = environment(servers);
    std::string text;
    const auto add = [&](const std::string& part) {
      if (text.append(part).size() > kLargestText)
        throw InputError("its command comes to over 4 MiB; is it the right file?");
    };
    for (const auto& [name, value] : variables)
      add(fmt::format("export {}={}; ", name,
                      value.is_known ? expanded_word(value.text, variables) : "$" + name));
    const Nodes command = list_at(container_, {"command"});
    const Nodes arguments = list_at(container_, {"args"});
    // The operator's own commands.
    if (command.empty() && arguments.size() == 1 && !arguments[0].Scalar().starts_with('-')) {
      add("sh -c ");
    } else if (command.empty() && is_front_end) {
      add("python3 -m dynamo.frontend ");
    }
    for (const Nodes* words : {&command, &arguments}) {
      for (const YAML::Node& word : *words) add(expanded_word(word.Scalar(), variables) + " ");
    }
    return text;
  }

  YAML::Node graph_, own_;
  const std::map<std::string, YAML::Node>& config_maps_;
  YAML::Node pod_, container_;
};

std::vector<std::pair<std::string, YAML::Node>> components_of(const YAML::Node& graph) {
  std::vector<std::pair<std::string, YAML::Node>> components;
  for (const YAML::Node& each : list_at(graph, {"spec", "components"}))
    components.emplace_back(text_at(each, {"name"}), each);
  if (const YAML::Node services = at(graph, {"spec", "services"}); services.IsMap()) {
    for (const auto& each : services) components.emplace_back(each.first.Scalar(), each.second);
  }
  if (components.empty() || components.size() > kMostComponents)
    throw InputError("its {} has {} components; give 1 to {} under spec.components or spec.services", kGraph,
                     components.size(), kMostComponents);
  return components;
}

Nodes objects_of(const Source& source) {
  return with_origin(source.origin, [&] { return load_documents(source.text); });
}

}  // namespace
}  // namespace manifest

bool is_manifest(const Source& source) {
  return std::ranges::any_of(manifest::objects_of(source), [](const YAML::Node& object) {
    const std::string kind = manifest::text_at(object, {"kind"});
    return kind == manifest::kGraph || kind == "ConfigMap" || kind == "ComputeDomain";
  });
}

void read_manifests(std::span<const Source> sources, const FileLookup& files, Servers& servers) {
  std::map<std::string, YAML::Node> config_maps;
  std::vector<std::pair<std::string, YAML::Node>> graphs;
  for (const Source& source : sources) {
    for (const YAML::Node& object : manifest::objects_of(source)) {
      const std::string kind = manifest::text_at(object, {"kind"});
      if (kind == "ConfigMap") config_maps.emplace(manifest::text_at(object, {"metadata", "name"}), object);
      if (kind == manifest::kGraph) graphs.emplace_back(source.origin, object);
    }
  }
  for (const auto& graph : graphs) {
    servers.start_graph();
    for (const auto& [name, node] :
         with_origin(graph.first, [&] { return manifest::components_of(graph.second); }))
      manifest::Component(graph.second, node, config_maps)
          .read(fmt::format("{}, in {}", graph.first, quote(name)), files, servers);
  }
}

}  // namespace racktwin::launch
