#include "racktwin/commands/fleet_file.hpp"

#include <algorithm>
#include <filesystem>

#include "racktwin/core/text.hpp"
#include "racktwin/facility/site.hpp"
#include "racktwin/io/files.hpp"
#include "racktwin/io/format_version.hpp"
#include "racktwin/questions/reserves.hpp"

namespace racktwin {
namespace {

constexpr std::size_t kMostServices = 1000;
constexpr std::size_t kMostFillers = 20;
constexpr int kHighestPriority = 1'000'000'000;
constexpr int kMostFleetRacks = 10'000;

using Names = Schema::Names;
// Of `plan`'s options, those that a fleet has of its own, or has no use for.
const Names kNotOfServices = {"--fail",    "--link-failure",  "--site-power",
                              "--details", "--brief",         "--export",
                              "--force",   "--export-format", "--trust-remote-code"};
const Names kMachineOptions = {"--system", "--per-domain", "--power-cap", "--gpu-hour-price"};
const Names kFromTheFleet = {"--system",   "--gpus",        "--racks", "--gpu-hour-price", "--site",
                             "--estimate", "--utilization", "--load",  "--power-cap",      "--csv"};

GivenRacks parse_given_racks(const std::string& text) {
  const std::size_t start = text.rfind('=') + 1;
  return {text.substr(0, std::max<std::size_t>(start, 1) - 1),
          static_cast<int>(parse_count(text.substr(start), 1, kMostFleetRacks))};
}

bool is_among(const Names& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

MachineChoice& machine_of(PlanRequest& request) {
  return request.setup.machine;
}
MachineChoice& machine_of(TrainRequest& request) {
  return request.machine;
}

class FleetReader {
 public:
  explicit FleetReader(const std::string& path)
      : path_(path), top_(Settings::parse(read_text_file(path), path)) {
    check_format_version(top_);
  }

  FleetFile read(const FleetChoice& flags, const std::vector<Given>& for_all) {
    FleetFile file{.choice = read_choice(flags)};
    gather_shared(file.choice, for_all);
    std::vector<std::string> names;
    const std::vector<Settings> services = top_.tables("service");
    if (services.empty() || services.size() > kMostServices)
      throw InputError("{} has {} services; give 1 to {}, each under [[service]]", quote(path_),
                       services.size(), kMostServices);
    for (const Settings& table : services) file.services.push_back(read_service(table, names));

    for (const Settings& table : top_.tables("training"))
      file.fillers.push_back(read_filler<TrainRequest>(table, names));
    for (const Settings& table : top_.tables("batch"))
      file.fillers.push_back(read_filler<PlanRequest>(table, names));
    if (file.fillers.size() > kMostFillers)
      throw InputError("{} has {} fillers; give at most {}", quote(path_), file.fillers.size(), kMostFillers);
    if (top_.has("cost")) {
      Schema schema;
      declare(schema, file.cost);
      schema.read(givens_of(schema, top_.table("cost"), kFromTheFleet));
    }
    top_.reject_unknown_keys();
    return file;
  }

 private:
  // A name with a dot or a slash may be a file's, and that of a column has it before a colon.
  std::string located(const std::string& text) const {
    const std::filesystem::path folder = std::filesystem::path(path_).parent_path();
    const std::string file = folder / text.substr(0, text.rfind(':'));
    const bool is_beside =
        text.find_first_of("./") != std::string::npos && (is_file(file) || is_folder(file));
    return is_beside ? (folder / text).lexically_normal().string() : text;
  }

  std::vector<Given> givens_of(const Schema& schema, const Settings& table, const Names& but) const {
    std::vector<Given> givens;
    for (const Schema::Option& option : schema.options()) {
      const std::string key = keyword_of(option.name);
      if (is_among(but, option.name)) continue;
      const Names texts = table.texts(key);
      if (texts.size() > 1 && !option.is_repeatable) table.fail(key, "takes one value, not a list");
      for (const std::string& text : texts) givens.push_back({option.name, located(text), table.where(key)});
    }
    return givens;
  }

  FleetChoice read_choice(const FleetChoice& flags) const {
    FleetChoice choice;
    Schema schema;
    declare_fleet_choice(schema, choice);
    schema.read(givens_of(schema, top_, {}));
    const auto replace = [&](auto FleetChoice::* field) {
      if (flags.*field) choice.*field = flags.*field;
    };
    replace(&FleetChoice::rack_power);
    replace(&FleetChoice::survives);
    replace(&FleetChoice::scale_margin);
    replace(&FleetChoice::growth);
    replace(&FleetChoice::site);
    if (!flags.racks.empty()) choice.racks = flags.racks;
    if (!flags.faults.empty()) choice.faults = flags.faults;
    return choice;
  }

  void gather_shared(const FleetChoice& choice, const std::vector<Given>& for_all) {
    PlanRequest unused;
    Schema schema;
    declare(schema, unused);
    Names but = kNotOfServices;
    but.insert(but.end(), {"--racks", "--survive"});
    shared_ = givens_of(schema, top_, but);
    for (const Given& flag : for_all)
      std::erase_if(shared_, [&](const Given& each) { return each.name == flag.name; });
    shared_.insert(shared_.end(), for_all.begin(), for_all.end());
    if (choice.site) hall_cap_ = read_site(*choice.site).power_cap;
  }

  // The table's own keys, over those from the top that can go with them.
  template <typename Request>
  Request read_request(const Settings& table, const std::string& origin, const Names& only = {}) const {
    Request request;
    Schema schema;
    declare(schema, request);
    const std::vector<Given> own = givens_of(schema, table, kNotOfServices);
    std::vector<Given> all;
    std::ranges::copy_if(shared_, std::back_inserter(all), [&](const Given& shared) {
      const auto displaces = [&](const Given& each) {
        return each.name == shared.name || is_among(schema.find(each.name)->excluded, shared.name) ||
               is_among(schema.find(shared.name)->excluded, each.name);
      };
      return (only.empty() || is_among(only, shared.name)) && std::ranges::none_of(own, displaces);
    });
    all.insert(all.end(), own.begin(), own.end());
    if (std::ranges::count(all, "MODEL", &Given::name) == 0)
      throw InputError("{} has no model; add one, as in model = \"deepseek-r1\"", origin);
    with_origin(origin, [&] { schema.read(all); });
    // GPUs make no tokens beyond the cap that their hall sets.
    std::optional<Watts>& cap = machine_of(request).power_cap;
    if (hall_cap_) cap = std::min(*hall_cap_, cap.value_or(*hall_cap_));
    return request;
  }

  ServiceEntry read_service(const Settings& table, Names& names) const {
    ServiceEntry entry{.name = read_new_name(table, names)};
    entry.origin = "service " + quote(entry.name);
    entry.request = read_request<PlanRequest>(table, entry.origin);
    entry.request.is_bare = true;
    if (entry.request.setup.machine.billing == BillingUnit::rack)
      throw InputError(
          "{}: a fleet pays for whole racks, and its services for their part; set billing_unit to node or "
          "gpu",
          entry.origin);
    const auto holder = [&](const char* key) -> const Settings& {
      return top_.has(key) && !table.has(key) ? top_ : table;
    };
    if (holder("priority").has("priority"))
      entry.priority =
          static_cast<int>(holder("priority").count("priority", -kHighestPriority, kHighestPriority));
    if (table.has("autoscale") || top_.has("autoscale"))
      entry.scales = table.flag("autoscale", top_.flag("autoscale", true));
    entry.tenants =
        read_tenants(table, top_, entry.request, [&](const std::string& text) { return located(text); });
    return entry;
  }

  template <typename Request>
  FillerEntry read_filler(const Settings& table, Names& names) const {
    const std::string name = read_new_name(table, names), origin = "filler " + quote(name);
    if (!table.has("gpus") && !table.has("racks"))
      throw InputError("{} has no size; give the GPUs of one copy, as in gpus = 8", origin);
    return {name, origin, read_request<Request>(table, origin, kMachineOptions)};
  }

  std::string path_;
  Settings top_;
  std::vector<Given> shared_;
  std::optional<Watts> hall_cap_;
};

}  // namespace

void declare_fleet_choice(Schema& schema, FleetChoice& choice) {
  schema.add("--racks", "[SYSTEM=]N", "The racks that there are; repeatable (default: the fewest that do)",
             choice.racks, parse_given_racks, [](const GivenRacks& given) {
               return fmt::format("{}{}{}", given.system, given.system.empty() ? "" : "=", given.racks);
             });
  schema.add("--rack-power", "POWER", "The most that one rack's work may draw, such as 100kW",
             choice.rack_power, parse_positive<Watts>);
  schema.add("--survive", "PART", "Keep spares that all services share, for the loss of any one tray or rack",
             choice.survives, parse_failing_part);
  schema.text("--fail", "[SYSTEM=]PART", "gpu:17, tray:3, leak:3 or rack:1, for the whole period; repeatable",
              choice.faults);
  schema.add("--scale-margin", "SHARE", "Load that the autoscaler keeps to spare (default 20%)",
             choice.scale_margin, share_within(0, 10), written_share);
  schema.text("--site", "FILE", "The hall, as `site` reads it", choice.site);
  schema.add("--growth", "SHARE", "Of every load in a year, such as 50%", choice.growth,
             share_within(0.001, 100), written_share);
}

std::string read_new_name(const Settings& table, std::vector<std::string>& taken) {
  constexpr std::size_t kLongestName = 200;
  std::string name(trim(table.text("name")));
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  if (name.empty() || name.size() > kLongestName || std::ranges::any_of(name, is_control))
    table.fail("name", fmt::format("give one line of 1 to {} characters", kLongestName));
  if (is_among(taken, name)) table.fail("name", quote(name) + " is taken; give each its own");
  return taken.emplace_back(std::move(name));
}

FleetFile read_fleet(const std::string& path, const FleetChoice& flags, const std::vector<Given>& for_all) {
  return FleetReader(path).read(flags, for_all);
}

}  // namespace racktwin
