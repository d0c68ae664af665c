#include "racktwin/commands/up_fleet.hpp"

#include <algorithm>
#include <random>

#include "racktwin/commands/fleet.hpp"
#include "racktwin/core/text.hpp"
#include "racktwin/questions/timed_faults.hpp"

namespace racktwin {
namespace {

std::vector<double> shares_among(const std::vector<Tenancy>& tenants) {
  std::vector<double> shares(tenants.size());
  std::ranges::transform(tenants, shares.begin(), &Tenancy::share);
  return shares;
}

std::string random_key() {
  std::random_device source;
  return fmt::format("rt-{:08x}{:08x}{:08x}{:08x}", source(), source(), source(), source());
}

RackSetup seated_rack(const FleetService& service, Partition partition) {
  const ServingQuestion& question = service.report->question;
  Workload load = question.load;
  load.concurrency = 0;
  if (load.trace() != nullptr) {
    const Lengths typical = typical_lengths(load);
    load.input = {typical.input, typical.input};
    load.output = {typical.output, typical.output};
  }
  return {*question.service,
          question.deployment,
          {.gpus = partition.gpus(),
           .link_failure = question.setup.link_failure,
           .rates = resolve_failure_rates(question.setup.failure_rates)},
          load,
          question.assumptions,
          std::move(partition)};
}

}  // namespace

LiveService::LiveService(std::string name, const RackSetup& setup, std::vector<Tenancy> tenants,
                         PerSecond capacity, const fleet::Rules& rules)
    : name_(std::move(name)), rack_(setup), tenants_(std::move(tenants)), capacity_(capacity) {
  if (tenants_.empty()) return;
  admission_.emplace(shares_among(tenants_), 1, capacity, rules);
  rack_.assume("the gateway counts requests, as if each had its service's usual lengths");
  for (const Figure& figure : rules.figures) {
    if (figure.key.starts_with("admission")) rack_.assume(assumption_line(figure));
  }
}

Tenancy* LiveService::tenancy(std::string_view tenant) {
  const auto found = std::ranges::find(tenants_, tenant, &Tenancy::name);
  return found == tenants_.end() ? nullptr : &*found;
}

std::optional<Seconds> LiveService::turn_away(Tenancy& tenant, int requests, Seconds least_wait) {
  admission_->note(shares_among(tenants_), rack_.running_share());
  const auto after = [&](Seconds wait) {
    std::optional<fleet::Admission> trial = admission_;
    for (int left = requests; left > 0 && trial; --left) {
      if (!trial->admits(&tenant - tenants_.data(), rack_.now() + wait)) trial.reset();
    }
    return trial;
  };
  if (std::optional<fleet::Admission> admitted = after(Seconds())) {
    admission_ = std::move(admitted);
    tenant.usage.admitted += requests;
    return std::nullopt;
  }
  tenant.usage.turned_away += requests;
  for (Seconds wait = least_wait; wait < kDay; wait = wait * 2) {
    if (after(wait)) return wait;
  }
  if (requests == 1) return kDay;
  throw InputError("{} choices are more than {} admits at once; lower n, or send fewer prompts", requests,
                   quote(name_));
}

std::vector<TenantKey> tenant_keys(const FleetResult& fleet, std::string_view operator_key) {
  std::vector<TenantKey> keys;
  for (const FleetService& service : fleet.services) {
    for (const FleetTenant& tenant : service.tenants) {
      if (!service.has_tenants()) continue;
      const auto refuse = [&](std::string_view why) {
        throw InputError("tenant {} of {}: {}", quote(tenant.name), quote(service.name), why);
      };
      auto own = std::ranges::find(keys, tenant.name, &TenantKey::tenant);
      if (own == keys.end()) own = keys.insert(own, {tenant.name});
      if (tenant.key.empty() || tenant.key == own->key) continue;
      if (!own->key.empty()) refuse("it has another key in an earlier service; give one tenant one key");
      if (std::ranges::any_of(tenant.key, [](char letter) { return letter <= ' ' || letter > '~'; }))
        refuse("its key has a space or a character beyond ASCII; choose one without");
      if (tenant.key == operator_key) refuse("its key is the operator's; give it one of its own");
      if (const auto other = std::ranges::find(keys, tenant.key, &TenantKey::key); other != keys.end())
        refuse(fmt::format("its key is also that of {}; give each its own", quote(other->tenant)));
      own->key = tenant.key;
    }
  }
  for (TenantKey& each : keys) {
    if (each.key.empty()) each = {each.tenant, random_key(), true};
  }
  return keys;
}

VirtualFleet::VirtualFleet(std::string name, const RackSetup& lone) {
  services_.emplace_back(std::move(name), lone);
}

VirtualFleet::VirtualFleet(const FleetResult& fleet) {
  if (fleet.gpus() > kMostLiveGpus) {
    throw InputError("a virtual fleet has at most {} GPUs, not {}; serve some of its services",
                     show_count(kMostLiveGpus), show_count(fleet.gpus()));
  }
  std::vector<PartCounts> before;
  for (const FleetRacks& each : fleet.racks) {
    before.push_back(parts_);
    parts_ += parts_of(each.system, each.count);
  }
  const fleet::Rules rules = fleet::load_rules();
  for (std::size_t at = 0; at < fleet.services.size(); ++at) {
    const FleetService& service = fleet.services[at];
    if (!service.report) continue;
    std::vector<Tenancy> tenants;
    for (const FleetTenant& tenant : service.tenants) {
      if (service.has_tenants()) tenants.push_back({tenant.name, tenant.demand.share});
    }
    const fleet::Seats& seats = fleet.floor.services[at];
    const int kind = seats.option.kind;
    with_origin(quote(service.name), [&] {
      services_.emplace_back(service.name,
                             seated_rack(service, {fleet.racks[kind].system, before[kind], seats.gpus()}),
                             tenants, service.peak_rate * service.capacity, rules);
    });
    VirtualRack& rack = services_.back().rack();
    rack.assume(
        "each service keeps the GPUs of its peak: none is lent, no filler runs, and a stopped worker waits "
        "for a repair, not for the fleet's spares");
    rack.assume("a GPU's temperature leaves out the heat of the other services in its rack");
  }
  if (services_.empty()) throw Infeasible("no service is seated: {}", join(fleet.shortfalls(), "; "));
}

LiveService& VirtualFleet::service(const std::optional<std::string>& name) {
  if (!name && services_.size() == 1) return services_.front();
  std::vector<std::string> names;
  for (LiveService& each : services_) {
    if (each.name() == name) return each;
    names.push_back(each.name());
  }
  if (!name) throw InputError("the fleet has several services; add \"service\": \"{}\"", names.front());
  return services_[find_name("service", *name, names)];
}

std::vector<std::string> VirtualFleet::assumptions() const {
  std::vector<std::string> lines;
  for (const LiveService& service : services_) {
    for (const std::string& line : service.rack().assumptions()) add_once(lines, line);
  }
  return lines;
}

std::vector<VirtualRack*> VirtualFleet::racks_with(const std::string& part) {
  if (is_lone()) return {&services_.front().rack()};
  std::vector<VirtualRack*> racks;
  // A part that one system lacks may be another's.
  std::vector<std::string> reasons;
  for (LiveService& service : services_) {
    try {
      if (service.rack().has_part(part)) racks.push_back(&service.rack());
    } catch (const InputError& error) {
      reasons.emplace_back(error.what());
    }
  }
  if (!racks.empty()) return racks;
  if (reasons.size() == services_.size()) throw InputError("{}", reasons.front());
  throw InputError("no service sits on {}, so it is not simulated; /racktwin/v1/state lists each one's GPUs",
                   quote(part));
}

void VirtualFleet::fail(const std::string& part, std::optional<int> xid, bool is_fatal) {
  for (VirtualRack* rack : racks_with(part)) rack->fail(part, xid, is_fatal);
}

bool VirtualFleet::repair(const std::string& part) {
  bool had_failed = false;
  for (VirtualRack* rack : racks_with(part)) had_failed = rack->repair(part) || had_failed;
  return had_failed;
}

void VirtualFleet::set_power_cap(std::optional<Watts> cap, const std::optional<std::string>& name) {
  if (name) return service(name).rack().set_power_cap(cap);
  for (const LiveService& each : services_) {
    if (cap) check_power_cap(each.rack().system().gpu, *cap);
  }
  for (LiveService& each : services_) each.rack().set_power_cap(cap);
}

std::vector<LiveFault> VirtualFleet::faults() const {
  std::vector<LiveFault> all;
  for (const LiveService& service : services_) {
    for (LiveFault& fault : service.rack().faults()) {
      if (std::ranges::find(all, fault.part, &LiveFault::part) == all.end()) all.push_back(std::move(fault));
    }
  }
  return all;
}

}  // namespace racktwin
