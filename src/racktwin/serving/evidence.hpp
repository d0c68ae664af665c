#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "racktwin/serving/priced_deployment.hpp"

namespace racktwin {

// What shows that an engine runs some pools, strongest first. Timing is fitted to some of the measured runs.
enum class Evidence { fitted, measured, recipe, untried };
// As results give it, where a fitted run is a measured one.
const char* name_of(Evidence evidence);

// What published runs and recipes have tried: data/measured/evidence*.toml.
struct EvidenceRecord {
  struct Tried {
    Evidence by;
    WorkerRole role;
    Layout layout;
  };

  std::map<std::string, std::vector<Tried>> pools;  // by engine
  // The reach of the fitted runs.
  std::set<std::string> systems, families;
  int longest_input = 0;
  int longest_output = 0;
  int most_drafts = 0;
  bool has_open_arrivals = false;
  bool has_shared_prefixes = false;
  bool has_long_tails = false;

  // Keeps the strongest evidence for each pool.
  void add(const std::string& engine, Tried tried);
};

const EvidenceRecord& evidence_record(Software software = Software::cuda);
std::string to_toml(const EvidenceRecord& record);

// A pool is shown where its engine has run that layout, and has run one that is split the same ways in that
// role.
Evidence evidence_for(const Service& service, WorkerRole role, const Layout& layout);
// That of its weakest pool.
Evidence evidence_for(const Service& service, const Deployment& deployment);

}  // namespace racktwin
