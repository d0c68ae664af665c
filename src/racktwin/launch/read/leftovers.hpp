#pragma once

#include <map>
#include <set>

#include "racktwin/launch/read/flag_table.hpp"

namespace racktwin::launch {

// The settings that no reader took, as they were spelt and without their values.
struct Leftovers {
  std::vector<std::string> harmless;
  std::vector<std::string> tuned;  // priced as the fitted runs set them, whatever their values
  std::vector<std::string> waved;  // not priced, and let through by the user
};

class LeftoverSorter {
 public:
  // `waved` has names, or patterns of names.
  explicit LeftoverSorter(std::span<const std::string> waved);

  void add(const FlagTable& table, const std::vector<Setting>& settings,
           WorkerRole role = WorkerRole::aggregated);
  // Throws InputError, naming all that are not priced and not waved through.
  Leftovers finish();

 private:
  std::vector<std::string> waved_;
  std::set<std::tuple<std::string, std::string, WorkerRole>> seen_;
  Leftovers sorted_;
  std::map<std::string, std::vector<std::string>> refused_;  // by reason
  std::vector<std::string> refused_names_;
};

}  // namespace racktwin::launch
