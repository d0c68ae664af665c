#pragma once

#include <string>
#include <vector>

#include "racktwin/questions/serving_rows.hpp"
#include "racktwin/serving/evidence.hpp"

namespace racktwin {

// A deployment that is known to have started.
struct PublishedRun {
  ServingRow row;
  Evidence by;
};

// Those of measurements/ and recipes/ in a folder, on the built-in systems. Recipes that cannot be read are
// left out.
std::vector<PublishedRun> published_runs(const std::string& folder);

// Of those on GPUs with this software.
EvidenceRecord record_of(const std::vector<PublishedRun>& runs, Software software);

}  // namespace racktwin
